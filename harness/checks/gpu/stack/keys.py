"""The keys of `gpu-stack`."""

import re
from typing import Annotated

from pydantic import AfterValidator

from harness.checks.base import Severity
from harness.checks.code import CodeCheck
from harness.checks.keys import KeysOnly
from harness.model.report import Accelerator
from harness.model.spec import Many, Text


def _driver_version(text: str) -> str:
    if not re.fullmatch(r"[1-9]\d{2,3}(\.\d{1,4}){0,2}", text, re.ASCII):
        raise ValueError(f"'{text}' is not a driver's version; write NVIDIA's, like 535 or 535.104.05, and not CUDA's")
    return text


class GpuStackKeys(KeysOnly, CodeCheck):
    kind: str = "gpu-stack"
    driver: Annotated[str, AfterValidator(_driver_version)] | None = None
    accelerator: Accelerator | None = None
    nvidia_runtime: bool = False
    triton: bool = True
    suspicious: Severity = "error"
    ignore: Many[Text] = ()
