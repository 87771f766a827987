"""The keys of `imports`."""

from typing import Annotated

from pydantic import AfterValidator, Field

from harness.checks.base import Severity
from harness.checks.code import CodeCheck
from harness.checks.keys import KeysOnly
from harness.model.spec import Many


def _module_name(name: str) -> str:
    if not all(part.isidentifier() for part in name.split(".")):
        raise ValueError(f"'{name}' is not a module's name; write it as `import` takes it, like yaml for PyYAML")
    return name


Modules = Many[Annotated[str, AfterValidator(_module_name)]]


class ImportsKeys(KeysOnly, CodeCheck):
    kind: str = "imports"
    modules: Annotated[Modules, Field(min_length=1)] = ("auto",)
    preload: Modules = ()
    abi_warnings: Severity = "warning"
