"""Whether device code runs on a GPU of a given architecture."""

import re
from enum import StrEnum

from harness.binaries.device_code.code import Build, DeviceCode, Form, Vendor

_SM = re.compile(r"sm_([1-9]\d?)(\d)([af]?)", re.ASCII)
_GFX = re.compile(r"gfx[1-9]\d?[0-9a-f]{2}(:(sramecc|xnack)[+-]){0,2}", re.ASCII)
# The processors that each of LLVM's generic targets covers.
_GENERIC = {
    "gfx9-generic": r"gfx90[02469c]",
    "gfx9-4-generic": r"gfx9(4[0-2]|50)",
    "gfx10-1-generic": r"gfx101\d",
    "gfx10-3-generic": r"gfx103\d",
    "gfx11-generic": r"gfx11[05]\d",
    "gfx12-generic": r"gfx120\d",
}
_RENAMED = {(10, 1): (11, 0)}  # Jetson Thor, by CUDA 13
# A cubin for one of these runs on no other GPU, and NVIDIA does not promise that they run any other's.
_JETSONS = {(5, 3), (6, 2), (7, 2), (8, 7)}
# These do run a lower minor's cubins under some JetPack releases, and the image does not say which the device has.
_LATER_JETSONS = {(7, 2), (8, 7)}


class Support(StrEnum):
    NATIVE = "native"
    PTX = "ptx"  # compiled at first use, by a driver that is new enough
    UNKNOWN = "unknown"
    NONE = "none"


def architecture(name: str) -> str:
    """Validates the name of a GPU's architecture, and returns it."""
    if _SM.fullmatch(name) or (_GFX.fullmatch(name) and len(_features(name)) == name.count(":")):
        return name
    guess = re.fullmatch(r"(?:sm|compute)?[_-]?([1-9]\d?)\.?(\d[af]?)", name.lower(), re.ASCII)
    advice = f"did you mean sm_{guess[1]}{guess[2]}?" if guess else "write it like sm_90, gfx942 or gfx90a:xnack-"
    raise ValueError(f"'{name}' is not a GPU architecture; {advice}")


def vendor_of(name: str) -> Vendor:
    return "cuda" if name.startswith("sm_") else "rocm"


def support(code: DeviceCode, architecture: str) -> Support:
    """The best that any part of the library offers. As the name of a GPU, sm_90a is sm_90."""
    forms = {build.form for build in code.builds if not build.relocatable and _fits(build, architecture)}
    if Form.NATIVE in forms:
        return Support.NATIVE
    if Form.PTX in forms:
        return Support.PTX
    return Support.UNKNOWN if doubts(code, architecture) else Support.NONE


def doubts(code: DeviceCode, architecture: str) -> list[str]:
    """Why the library may run on this GPU although nothing in it is known to."""
    vendor = vendor_of(architecture)
    found = [why for whose, why in code.undecoded if whose == vendor]
    for build in sorted(code.builds):
        processor = build.architecture.partition(":")[0]
        if build.vendor == vendor and processor.endswith("-generic") and processor not in _GENERIC:
            found.append(f"it is not known which GPUs {processor} covers")
        elif _fits(build, architecture) and build.relocatable:
            found.append(f"{build.architecture} ({build.form}) is only in __nv_relfatbin, the device linker's input")
        elif _fits(build, architecture) and build.form is Form.OTHER:
            found.append(f"{build.architecture} is in a form that the driver does not load, such as LTO IR")
        elif _depends_on_jetpack(build, architecture):
            found.append(f"a Jetson is sure to run a cubin for {build.architecture} only with CUDA 13.2 or later")
    return [*found, "the scan stopped early"] if code.stopped_early else found


def _fits(build: Build, gpu: str) -> bool:
    if build.vendor != vendor_of(gpu):
        return False
    return _fits_nvidia(build, gpu) if build.vendor == "cuda" else _fits_amd(build, gpu)


def _fits_nvidia(build: Build, gpu: str) -> bool:
    (built, suffix), (wanted, _) = _capability(build.architecture), _capability(gpu)
    if suffix == "a" or (build.form is Form.NATIVE and _JETSONS & {built, wanted}):
        return built == wanted
    if suffix == "f" or build.form is Form.NATIVE:
        return built[0] == wanted[0] and built <= wanted
    return built <= wanted


def _depends_on_jetpack(build: Build, gpu: str) -> bool:
    if {build.vendor, vendor_of(gpu)} != {"cuda"} or build.form is not Form.NATIVE or build.relocatable:
        return False
    (built, suffix), (wanted, _) = _capability(build.architecture), _capability(gpu)
    return wanted in _LATER_JETSONS and not suffix and built[0] == wanted[0] and built < wanted


def _capability(name: str) -> tuple[tuple[int, int], str]:
    if not (match := _SM.fullmatch(name)):
        raise ValueError(f"'{name}' is not a CUDA architecture")
    number = int(match[1]), int(match[2])
    return _RENAMED.get(number, number), match[3]


def _fits_amd(build: Build, gpu: str) -> bool:
    if build.form is Form.PTX:
        return True
    built, wanted = build.architecture.partition(":")[0], gpu.partition(":")[0]
    if built != wanted and not (built in _GENERIC and re.fullmatch(_GENERIC[built], wanted)):
        return False
    stated = _features(gpu)
    return all(stated.get(feature, sign) == sign for feature, sign in _features(build.architecture).items())


def _features(name: str) -> dict[str, str]:
    return {feature[:-1]: feature[-1] for feature in name.split(":")[1:]}
