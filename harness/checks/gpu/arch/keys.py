"""The keys of `gpu-arch`."""

from typing import Annotated

from pydantic import AfterValidator

from harness.binaries.device_code.compatibility import architecture
from harness.checks.keys import KeysOnly
from harness.checks.native.keys import NativeKeys
from harness.model.spec import Many


class GpuArchKeys(KeysOnly, NativeKeys):
    kind: str = "gpu-arch"
    requires: Many[Annotated[str, AfterValidator(architecture)]] = ()
