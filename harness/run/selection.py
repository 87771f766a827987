"""`--gpus`: which of the runner's GPUs a run takes, so that jobs can share a runner."""

import re
from collections.abc import Sequence
from dataclasses import replace

from harness.model.errors import HarnessError, InputError
from harness.model.report import Gpu
from harness.model.request import Selection
from harness.model.units import count, listing, shortened
from harness.targets.protocol import Passthrough

_NAME = re.compile(r"\d{1,3}(:\d{1,3})?|(GPU|MIG)-[\w/-]{1,80}|renderD\d{1,4}", re.ASCII)
_FORMS = "write all, a count such as 2, or devices: device=0 or 0,2 or GPU-<uuid>"


def parse(text: str) -> Selection:
    """As `docker run --gpus` reads it: a bare number is a count."""
    text = text.strip().strip('"')
    if text == "all":
        return Selection()
    if re.fullmatch(r"\d{1,3}", text, re.ASCII):
        if not int(text):
            raise InputError("--gpus 0 is a count of none", "write --gpus device=0 for the first GPU, or --gpu off")
        return Selection(count=int(text))
    names = tuple(name.strip() for name in text.removeprefix("device=").split(","))
    for name in names:
        if not _NAME.fullmatch(name):
            raise InputError(f"--gpus: '{shortened(name, 60)}' does not name a GPU", _FORMS)
    return Selection(names=tuple(str(int(name)) if name.isdigit() else name for name in names))


def narrowed(everything: Passthrough, selection: Selection) -> Passthrough:
    gpus, names = everything.gpus, selection.names
    if selection.count:
        if gpus and selection.count > len(gpus):
            message = f"--gpus asks for {count(selection.count, 'GPU')}, and this runner has {len(gpus)}"
            raise HarnessError(message, f"ask for fewer; for the GPU of that index, write device={selection.count}")
        names = tuple(map(str, range(selection.count)))
    if not names:
        return everything
    places = [_place(name, everything) for name in names]
    if len({name if place is None else place for name, place in zip(names, places, strict=True)}) < len(names):
        raise HarnessError(f"--gpus names one GPU twice: {','.join(names)}", "name each once")
    chosen = tuple(Gpu(name=name) if place is None else gpus[place] for name, place in zip(names, places, strict=True))
    devices = names if everything.accelerator == "cuda" else tuple(map(str, places))
    return replace(everything, gpus=chosen, devices=devices, by_count=bool(selection.count))


def _place(name: str, everything: Passthrough) -> int | None:
    """None for what only NVIDIA's driver can look up: a MIG slice, or a GPU that the kernel's files do not show."""
    gpus = everything.gpus
    for place, gpu in enumerate(gpus):
        if name in (str(place), gpu.uuid) or gpu.node == f"/dev/dri/{name}":
            return place
    is_hidden = not gpus or (name.startswith("GPU-") and not all(gpu.uuid for gpu in gpus))
    if everything.accelerator == "cuda" and (is_hidden or name.startswith("MIG-") or ":" in name):
        return None
    raise HarnessError(f"--gpus: this runner has no GPU {name}", f"choose from: {_choices(gpus)}")


def _choices(gpus: Sequence[Gpu]) -> str:
    return listing((f"{place} ({gpu.uuid or gpu.name})" for place, gpu in enumerate(gpus)), 16)
