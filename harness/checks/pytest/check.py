"""The keys of `pytest`, and how its suite meets the run's container."""

import socket
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import PlainValidator, ValidationInfo

from harness.checks.base import Context, Outcome
from harness.checks.code import CodeCheck, Runtime
from harness.checks.pytest import files, process
from harness.checks.pytest.bridge import Bridge
from harness.checks.pytest.verdict import Judge
from harness.model.errors import HarnessError
from harness.model.spec import Many, Text, host_path


def _suite(value: object, info: ValidationInfo) -> files.Suite:
    try:
        return files.find(host_path(value, info), host_path(".", info))
    except OSError as error:
        raise ValueError(f"cannot read {error.filename or value}: {error.strerror}") from None


class PytestCheck(CodeCheck):
    default_timeout: ClassVar[float] = 600

    kind: str = "pytest"
    path: Annotated[files.Suite, PlainValidator(_suite, json_schema_input_type=str)]
    args: Many[Text] = ()
    allow_skips: bool = False

    def host_files(self) -> Mapping[str, Iterable[Path]]:
        return {"path": self.path.files}

    def run(self, context: Context) -> Outcome:
        runtime = self.runtime(context)

        def synced() -> Runtime:
            if runtime.venv is None:
                raise HarnessError("this check has no synced venv", "give it `venv_from`, the id of a uv-sync")
            return runtime

        def bridge_on(listener: socket.socket) -> Bridge:
            facts = {"no_gpu_because": None if context.has_gpu else context.no_gpu_because}
            return Bridge(listener, runtime, synced, context.config, facts)

        ending = process.run(self.path, self.args, self.limit, bridge_on)
        return Judge(ending, self.limit, self.allow_skips, context.session.shell_command()).outcome()
