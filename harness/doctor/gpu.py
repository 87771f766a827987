"""The runner's GPUs: whether a driver serves them, and whether the engine passes them into a container."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import JsonValue

from harness.doctor import trial
from harness.doctor.engine import is_local
from harness.doctor.findings import Finding, failed, passed, problem, skipped, warned
from harness.doctor.options import Options
from harness.image.engine import Engine
from harness.model.errors import HarnessError
from harness.model.report import Problem
from harness.model.units import count
from harness.probe.gpu import hardware
from harness.run.accelerator import passthrough_for
from harness.targets.answers import Vendor
from harness.targets.docker.nvidia import requests_for
from harness.targets.protocol import HOST_ROOT_VARIABLE, Passthrough
from harness.targets.queries import Hardware

_DRIVERS = {"cuda": ("NVIDIA", "nvidia"), "rocm": ("AMD", "amdgpu")}  # the maker, and its kernel module
_PROVE_IT = "prove it with a real image: harness qualify --image REF --gpu require"
_FIXES = (  # by what the engine said; the first that matches
    ("version mismatch", "the driver was upgraded under its loaded kernel module: reboot the runner"),
    (
        "could not select device driver",
        "install the NVIDIA Container Toolkit, run `nvidia-ctk runtime configure`, and restart Docker",
    ),
    ("took the request", "use Docker with the NVIDIA Container Toolkit: Podman's Docker API drops GPU requests"),
    ("CDI", "write the CDI spec again: nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml"),
    ("adding custom device", "restore the device node on the engine's host: udevadm trigger, or reload amdgpu"),
    ("", "see whether nvidia-smi or rocm-smi works on the host, and read the engine's log: journalctl -u docker"),
)


@dataclass(frozen=True)
class Gpus:
    vendors: dict[str, Vendor]
    served: tuple[Passthrough, ...]
    driverless: tuple[str, ...]


def detect(options: Options) -> Gpus:
    vendors = Hardware().parse(hardware.detect(_host_root()))
    served, driverless = [], []
    for kind in (options.accelerator,) if options.accelerator else ("cuda", "rocm"):
        try:
            served.append(passthrough_for(kind, vendors))
        except HarnessError:
            driverless.append(kind)
    return Gpus(vendors, tuple(filter(None, served)), tuple(driverless))


def check_driver(gpus: Gpus, options: Options) -> Finding:
    first = gpus.served[0] if gpus.served else None
    facts: dict[str, JsonValue] = {
        "accelerator": first.accelerator if first else None,
        "driver": first.driver if first else None,
        "gpus": [gpu.name for found in gpus.served for gpu in found.gpus],
    }
    if gpus.driverless:
        return failed([_no_driver(kind, gpus.vendors[kind]) for kind in gpus.driverless], facts)
    if not gpus.served:
        none = f"this runner has no {options.accelerator + ' ' if options.accelerator else ''}GPU"
        if options.gpu == "require":
            fix = "send the job to a GPU runner; if this is one, see whether lspci lists the GPU"
            return failed(problem(none, "a GPU (--gpu require)", "none on the PCI bus, and no driver", fix), facts)
        return skipped(none, facts)
    lost = [found for found in gpus.served if 0 < len(found.gpus) < gpus.vendors[found.accelerator].on_bus]
    if lost:
        return warned([_lost(found, gpus.vendors[found.accelerator]) for found in lost], facts)
    return passed("; ".join(map(_described, gpus.served)), facts)


def check_runtime(engine: Engine, gpus: Gpus, options: Options) -> Finding:
    broken, unproven, working = [], [], []
    for found in gpus.served:
        refusals = {}
        for flags, tried in _trials(engine, found):
            if tried.refusal is None:
                working.append(flags)
                break
            refusals[flags] = tried
        else:
            expected = f"a container starts with {' or with '.join(refusals)}"
            said = "\n".join(f"{tried.refusal}" for tried in refusals.values())
            if any(tried.proves_nothing for tried in refusals.values()):
                unproven.append(problem("GPU passthrough could not be tried", expected, said, _PROVE_IT))
            else:
                summary = f"the engine cannot pass the {_DRIVERS[found.accelerator][0]} GPU through"
                broken.append(problem(summary, expected, said, next(fix for words, fix in _FIXES if words in said)))
    facts: dict[str, JsonValue] = {"passed_through": not broken and not unproven, "flags": [*working]}
    if broken or unproven:
        return (failed if broken or options.gpu == "require" else warned)([*broken, *unproven], facts)
    return passed(f"the GPU reaches a container with {' and with '.join(working)}", facts)


def check_elsewhere(engine: Engine, options: Options) -> Finding | None:
    """This kernel says nothing of the GPUs of an engine on another machine."""
    if is_local(engine):
        return None
    summary = "the engine is on another machine, whose GPUs cannot be seen from here"
    unseen = problem(summary, "an engine on this machine", engine.address, "run doctor on the engine's own host")
    return (failed if options.gpu == "require" else warned)(unseen)


def _trials(engine: Engine, found: Passthrough) -> Iterator[tuple[str, trial.Trial]]:
    """Each way that `qualify` would try, in its order, with its `docker run` flags."""
    if found.accelerator == "cuda":
        node = "/dev/nvidiactl" if found.gpus else None  # WSL lists no GPU, and has another node
        for request in requests_for(found, engine.info):
            yield " ".join(request.flags), trial.start(engine, request, node=node)
    else:
        nodes = ["/dev/kfd", *(gpu.node for gpu in found.gpus if gpu.node)]
        devices = [f"{_host_root()}{node}:{node}" for node in nodes]
        yield " ".join(f"--device {node}" for node in nodes), trial.start(engine, devices=devices, node="/dev/kfd")


def _described(found: Passthrough) -> str:
    names = ", ".join(f"{number} x {name}" for name, number in Counter(gpu.name for gpu in found.gpus).items())
    driver = f"driver {found.driver}" if found.driver else "a driver that tells no version"
    return f"{names or 'a ' + found.accelerator + ' device'}, with {driver}"


def _no_driver(kind: str, vendor: Vendor) -> Problem:
    maker, module = _DRIVERS[kind]
    return problem(
        f"this runner has an {maker} GPU, but no driver that serves it",
        f"the {module} kernel module, with a GPU bound to it",
        f"{count(vendor.on_bus, 'GPU')} on the PCI bus, and none known to the driver",
        f"load it (modprobe {module}) and read dmesg; for a CPU-only runner, use --gpu off",
    )


def _lost(found: Passthrough, vendor: Vendor) -> Problem:
    return problem(
        f"the driver serves {len(found.gpus)} of {vendor.on_bus} GPUs",
        f"{count(vendor.on_bus, 'GPU')}, as on the PCI bus",
        _described(found),
        "look in dmesg for a GPU that failed, and in `lspci -k` for one bound to another driver",
    )


def _host_root() -> str:
    return os.environ.get(HOST_ROOT_VARIABLE, "").rstrip("/")
