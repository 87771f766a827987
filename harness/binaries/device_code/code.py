"""The device code that a library holds."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

Vendor = Literal["cuda", "rocm"]


class Form(StrEnum):
    NATIVE = "native"  # a cubin, or an AMD code object
    PTX = "ptx"  # compiled by the driver at first use; AMD's SPIR-V too
    OTHER = "other"  # such as LTO IR, which only the library itself knows how to use


@dataclass(frozen=True, order=True)
class Build:
    """Code in one form for one architecture."""

    vendor: Vendor
    architecture: str  # sm_90, sm_90a, gfx90a:xnack-, gfx11-generic
    form: Form = Form.NATIVE
    relocatable: bool = False  # the device linker's input, from __nv_relfatbin


@dataclass(frozen=True)
class DeviceCode:
    builds: frozenset[Build] = frozenset()
    entries: int = 0
    undecoded: tuple[tuple[Vendor, str], ...] = ()  # why there may be more code than `builds`
    stopped_early: bool = False  # by the caller's `until`
    archives: str | None = None  # where it looks for its code, if that is in ROCm's .kpack files

    def __bool__(self) -> bool:
        return bool(self.builds or self.undecoded or self.archives)

    @property
    def vendors(self) -> frozenset[Vendor]:
        seen = frozenset(build.vendor for build in self.builds).union(vendor for vendor, _ in self.undecoded)
        return seen | {"rocm"} if self.archives else seen

    def architectures(self, form: Form = Form.NATIVE, relocatable: bool = False) -> list[str]:
        """Oldest first."""
        names = {b.architecture for b in self.builds if (b.form, b.relocatable) == (form, relocatable)}
        return sorted(names, key=_age)


def _age(name: str) -> tuple[int, str]:
    number = name.rstrip("af") if name.startswith("sm_") else name.partition(":")[0]
    return len(number), name
