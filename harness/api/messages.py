"""What a caller and its run say to each other, one line of JSON at a time."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from harness.model.report import Accelerator, CheckResult, Problem, Record, Report
from harness.model.spec import Duration, Many, Spec


class Request(Spec):
    image: str | None
    scenario: Path | None
    discover: bool
    gpu: Literal["require", "auto", "off"]
    gpus: str
    passthrough: Literal["auto", "request", "cdi", "runtime"]
    accelerator: Accelerator | None
    target: str
    pod: Path | None
    namespace: str | None
    node_selector: dict[str, str]
    plain_http: Many[str]
    variables: dict[str, str]
    only: Many[str]
    strict: bool
    out: Path
    sign_key: str | None
    stall_timeout: Annotated[Duration, Field(gt=0, le=365 * 86400)]  # as for text; a number is not parsed


class Event(Record):
    """One of these."""

    check: CheckResult | None = None
    report: Report | None = None
    bad_input: Problem | None = None
    error: Problem | None = None
