"""The keys of `gpu`."""

from typing import Annotated, Literal

from pydantic import Field

from harness.checks.code import CodeCheck
from harness.checks.keys import KeysOnly
from harness.model.spec import Many, Regex, Size

Framework = Literal["torch", "cupy", "jax", "onnxruntime"]


class GpuKeys(KeysOnly, CodeCheck):
    kind: str = "gpu"
    needs_gpu: bool = True
    count: Annotated[int, Field(ge=1, le=256)] = 1
    min_memory: Size | None = None
    name: Regex | None = None
    frameworks: Many[Framework] = ()
    collective: bool = False
