"""Judges what the libraries hold against the architectures that they must run on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from harness.binaries.device_code.code import DeviceCode, Form, Vendor
from harness.binaries.device_code.compatibility import Support, doubts, support, vendor_of
from harness.binaries.device_code.kpack import ANY_GPU
from harness.checks.gpu.arch.contents import Scanned
from harness.checks.native import libraries
from harness.model.report import Finding
from harness.model.units import count, listing

_VENDORS = {"cuda": "NVIDIA", "rocm": "AMD"}
_MOST_LINES = 6


def is_judged(each: Scanned) -> bool:
    return each.choice.by_path or not libraries.packs_its_kernels(each.shown)


def is_required(each: Scanned) -> bool:
    return each.choice.by_path or (each.choice.is_required and not each.is_specialised)


def contents(code: DeviceCode) -> str:
    native, ptx = code.architectures(), code.architectures(Form.PTX)
    parts = [listing(native, 30), f"PTX for {listing(ptx, 30)}" if ptx else ""]
    return " and ".join(filter(None, parts)) or "no code that the driver loads"


def against(held: Sequence[Scanned], architecture: str, optional_too: bool) -> Iterator[Finding]:
    """A library with only the other vendor's code is for another GPU; `other_vendor` speaks when all are."""
    own = [h for h in held if is_judged(h) and vendor_of(architecture) in h.code.vendors]
    # Of several builds, the package can load only those whose libraries are in the image.
    loadable = {h.choice.family for h in own if h.loads}
    own = [h for h in own if h.loads or h.choice.family not in loadable]
    answers = {h: support(h.code, architecture) for h in own}
    served = {h.choice.family for h in own if answers[h] is not Support.NONE} - {None}
    groups: dict[tuple[Support, bool, str], list[Scanned]] = {}
    for each, answer in answers.items():
        if answer is not Support.NATIVE:
            matters = is_required(each) and each.choice.family not in served
            groups.setdefault((answer, matters, each.choice.library.owner), []).append(each)
    for (answer, matters, owner), group in groups.items():
        if matters or optional_too:
            yield _remark(group, architecture, answer, matters, owner)


def _remark(group: Sequence[Scanned], architecture: str, answer: Support, matters: bool, owner: str) -> Finding:
    who = group[0].shown if len(group) == 1 else f"{len(group)} libraries of {owner}"
    has = "has" if len(group) == 1 else "have"
    found, expected = _lines(group), f"native code for {architecture}"
    fix = _install(architecture, group[0]) if group[0].code.archives else _rebuild(architecture, owner)
    severity: Literal["warning", "unknown"] | None
    code, severity = "gpu-arch.missing", None if matters else "warning"
    if answer is Support.PTX:
        code, severity = "gpu-arch.only-ptx", "warning"
        summary = f"{who} {has} only PTX for {architecture}, which the driver must compile at first use"
        fix = f"expect a slow start, and a failure under a driver older than its toolkit; or {fix}"
    elif answer is Support.UNKNOWN:
        code, severity = "gpu-arch.not-checked", "unknown" if matters else "warning"
        summary, fix = f"could not tell whether {who} can run on {architecture}", "run a `gpu` check on such a GPU"
        found = "\n".join([found, *doubts(group[0].code, architecture)[:2]])
    elif matters:
        summary = f"{who} {has} no code for {architecture}"
    else:
        why = "one of several builds" if group[0].choice.family else "optional"
        summary = f"{who} {has} no code for {architecture} ({why})"
        fix = f"if the job needs it: {fix}. If not, `exclude` it"
    return Finding(
        code=code, subject=owner, severity=severity, summary=summary, expected=expected, found=found, fix=fix
    )


def _lines(group: Sequence[Scanned]) -> str:
    lines = [f"{each.shown} has {contents(each.code)}" for each in group]
    return "\n".join([*lines[:_MOST_LINES], *([f"and {len(lines) - _MOST_LINES} more"] if lines[_MOST_LINES:] else [])])


def _install(architecture: str, each: Scanned) -> str:
    processor = architecture.partition(":")[0]
    wheels = f"the extra device-{processor} of rocm, and of torch"
    return f"install the package that brings {(each.code.archives or '').replace(ANY_GPU, processor)}, such as {wheels}"


def _rebuild(architecture: str, owner: str) -> str:
    if vendor_of(architecture) == "cuda":
        digits = architecture.removeprefix("sm_").rstrip("af")
        setting = f"{digits[:-1]}.{digits[-1]} in TORCH_CUDA_ARCH_LIST (or {digits} in CMAKE_CUDA_ARCHITECTURES)"
    else:
        setting = f"{architecture} in PYTORCH_ROCM_ARCH (or GPU_TARGETS)"
    return f"lock a build of {owner} for {architecture}, or rebuild it with {setting} and a clean uv cache"


def no_code(scope: str, wanted: Sequence[str]) -> Finding:
    return Finding(
        code="gpu-arch.no-code",
        subject=scope,
        summary=f"{scope} has no device code" + (f", so none for {listing(wanted)}" if wanted else ""),
        expected=f"code for {listing(wanted) or 'a GPU'}",
        found="no CUDA fatbin and no HIP bundle",
        fix="lock the GPU build in place of this one; code that is compiled at run time needs a `gpu` check",
    )


def other_vendor(scope: str, held: Sequence[Scanned], vendor: Vendor, wanted: Sequence[str]) -> Finding:
    gpus = listing(name for name in wanted if vendor_of(name) == vendor) or f"{_VENDORS[vendor]} GPUs"
    return Finding(
        code="gpu-arch.other-vendor",
        subject=scope,
        summary=f"{scope} has no code for {gpus}: it is built for {_VENDORS[min(held[0].code.vendors)]} GPUs",
        expected=f"code for {gpus}",
        found=_lines(held),
        fix=f"lock the {vendor} build of {listing(dict.fromkeys(h.choice.library.owner for h in held), 4)}",
    )


def shared(held: Sequence[Scanned], vendor: Vendor) -> list[str] | None:
    """The architectures that all required libraries are seen to run on. None if no required one has such code."""
    own = [h for h in held if is_judged(h) and is_required(h) and vendor in h.code.vendors and not h.choice.family]
    builds = frozenset(replace(b, form=Form.NATIVE) for h in own for b in h.code.builds if b.vendor == vendor)
    names = [name.rstrip("af") if vendor == "cuda" else name for name in DeviceCode(builds).architectures()]
    names = [name for name in dict.fromkeys(names) if name.startswith(("sm_", "gfx")) and "generic" not in name]
    runs = (Support.NATIVE, Support.PTX)
    return [name for name in names if all(support(h.code, name) in runs for h in own)] if names else None


def suspicious(held: Sequence[Scanned]) -> Iterator[Finding]:
    """With no architecture to hold them to, libraries can still contradict each other."""
    bare = [h for h in held if h.code.archives and not (h.code.builds or h.code.undecoded)]
    rest = [h for h in held if h not in bare]
    for vendor in sorted({vendor for each in rest for vendor in each.code.vendors}):
        if shared(rest, vendor) == []:
            own = [h for h in rest if is_judged(h) and is_required(h) and vendor in h.code.vendors]
            yield Finding(
                code="gpu-arch.no-common-gpu",
                subject=vendor,
                severity="warning",
                summary=f"no {_VENDORS[vendor]} GPU is seen to run all of {count(len(own), 'file')} with device code",
                expected="an architecture that all have code for",
                found=_lines(sorted(own, key=lambda each: len(each.code.builds))),
                fix="build them for the same GPUs, and name those in `requires`",
            )
    for owner, each in {h.choice.library.owner: h for h in bare if is_required(h)}.items():
        yield Finding(
            code="gpu-arch.no-code",
            subject=owner,
            severity="warning",
            summary=f"{each.shown} keeps its device code in .kpack archives, and the image has none for it",
            expected="an archive for each GPU of the fleet",
            found=f"no code in {each.code.archives}",
            fix=_install("<gfx target>", each),
        )
    for each in held:
        if each.code.undecoded and is_required(each):
            summary = f"some device code of {each.shown} could not be read"
            why = each.code.undecoded[0][1]
            yield Finding(
                code="gpu-arch.not-checked",
                subject=each.shown,
                severity="warning",
                summary=summary,
                found=why,
                fix="run a `gpu` check on a real device",
            )
