"""The keys of `elf`."""

from typing import Literal

from harness.checks.keys import KeysOnly
from harness.checks.native.keys import NativeKeys
from harness.model.spec import Many, Text

CpuLevel = Literal["x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"]


class ElfKeys(KeysOnly, NativeKeys):
    kind: str = "elf"
    allow_missing: Many[Text] = ()
    cpu: CpuLevel | None = None
