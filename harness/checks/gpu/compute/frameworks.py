"""Judges a framework's run. The bare kernel has passed by then, so what fails is the image's unless known not to be."""

import re
from collections.abc import Iterator

from harness.checks.gpu.compute.causes import Blamed, Cause, causes, difference
from harness.checks.gpu.compute.exercise import RunCollective, RunFramework, Told
from harness.checks.native import libraries
from harness.model.units import format_duration, format_status, last_lines, shortened

_ON_A_GPU = ("gpu", "cuda", "rocm")
_MISSING_LIBRARY = re.compile(
    r"(?P<name>lib[\w+-]{1,80}\.so[.\d]{0,20})(: cannot open shared object|[^\"\n]{0,80}\": No such)"
)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_MATCH = "lock versions of it and of its CUDA or ROCm libraries that belong together"


def of_framework(asked: RunFramework, told: Told) -> Iterator[Blamed]:
    name = f"{asked.framework} {told.version}" if told.version else asked.framework
    expected = f"{asked.framework} computes on the GPU"
    if astray := next((device for device in told.devices if device.place not in _ON_A_GPU), None):
        why = ": this build has no GPU support" if told.built_for == "cpu" else ""
        if missing := _MISSING_LIBRARY.search(told.log):
            why = f": it cannot find {missing['name']}"
        numbers = difference(astray.values or (), asked.expected(astray.index)) or "the right numbers"
        found = f"{numbers}, made on: {astray.place}\n{_said(told)}".strip()
        summary, known = f"{name} fell back to the CPU", causes().of_words(_said(told))
        if known and not why:  # a GPU that is busy makes it fall back too
            yield _known(known, summary, expected, found)
        else:
            fix = _library_fix(told.log) or causes().on_the_cpu[asked.framework]
            yield Blamed("image", summary + why, expected, found, fix)
    elif told.built_for not in (None, asked.accelerator):
        summary = f"{name} is a {told.built_for} build, on a {asked.accelerator} GPU"
        yield Blamed("image", summary, expected, told.library or "", causes().on_the_cpu[asked.framework])
    elif told.exception or not told.finished:
        yield _stopped(name, expected, told, told.exception, told.ending, asked.timeout)
    elif not told.devices:
        yield Blamed("image", f"{name} sees no GPU, though the driver has {asked.count}", expected, _said(told), _MATCH)
    else:
        yield from _wrong_numbers(name, asked, told)


def of_collective(asked: RunCollective, told: Told) -> Iterator[Blamed]:
    name, expected = "the all-reduce", f"the same sum on each of {asked.count} GPUs"
    # The rank that ended first has the cause; the others only lost their peer.
    if first := next((rank for rank in told.devices if rank.status), None):
        ending = format_status(first.status or 0)
        yield _stopped(f"{name} on GPU {first.index}", expected, told, first.exception, ending, asked.timeout)
    elif told.exception or not told.finished:
        yield _stopped(name, expected, told, told.exception, told.ending, asked.timeout)
    elif (on_gpus := sum(rank.place in _ON_A_GPU for rank in told.devices)) != asked.count:
        summary = f"{name} ran on {on_gpus} of {asked.count} GPUs"
        yield Blamed("image", summary, expected, _said(told), causes().on_the_cpu["torch"])
    else:
        yield from _wrong_numbers(name, asked, told)


def _wrong_numbers(name: str, asked: RunFramework | RunCollective, told: Told) -> Iterator[Blamed]:
    for device in told.devices:
        if wrong := difference(device.values or (), asked.expected(device.index)):
            summary = f"{name} gave wrong numbers on GPU {device.index}"
            if isinstance(asked, RunFramework):
                yield Blamed("image", summary, "the exact result", wrong, _MATCH)
            else:  # torch has just counted right on each GPU alone
                fix = "check the runner's peer-to-peer path (IOMMU, ACS); NCCL_P2P_DISABLE=1 tells whether it is that"
                yield Blamed("runner", summary, "the exact sum", wrong, fix)


def _stopped(name: str, expected: str, told: Told, exception: str | None, ending: str, timeout: float) -> Blamed:
    said = _said(told)
    if told.timed_out and not exception:
        summary = f"{name} hangs: no answer within {format_duration(timeout)}"
        if told.doing == "import":
            fix = "see where its import waits with an `imports` check; if it is only slow, raise `timeout`"
            return Blamed("image", summary, expected, said, fix)
        fix = "raise `timeout` if it compiles from PTX at first use; otherwise check the runner's GPUs and their links"
        return Blamed("runner", summary, expected, said, fix)
    headline = shortened(exception.partition("\n")[0]) if exception else ""
    summary = f"{name} raised {headline}" if exception else f"{name} crashed with {ending}"
    if known := causes().of_words(exception or ending) or causes().of_words(said):
        what = f"{name} raised {headline.partition(':')[0]}" if exception else summary
        return _known(known, what, expected, said)
    if ending == "SIGKILL":
        return Blamed("runner", summary, expected, said, "see what on the runner killed it; dmesg names the OOM killer")
    fix = _library_fix(f"{exception}\n{told.log}") or _MATCH
    if headline.startswith("ModuleNotFoundError"):
        fix = "lock it, and name its environment with `venv_from` or `python`"
    return Blamed("image", summary, expected, said, fix)


def _known(cause: Cause, what: str, expected: str, found: str) -> Blamed:
    return Blamed(
        "runner" if cause.blame == "runner" else "image", f"{what}: {cause.cause}", expected, found, cause.fix
    )


def _library_fix(text: str) -> str | None:
    if missing := _MISSING_LIBRARY.search(text):
        name = missing["name"]
        return libraries.provider_of(name) or f"install {name}, or put its folder on `library_path`"
    return None


def _said(told: Told) -> str:
    lines = _COLOUR.sub("", told.log).partition("\nExtension modules:")[0].splitlines()
    return last_lines("\n".join(line for line in lines if not line.lstrip().startswith('File "<')), 10)
