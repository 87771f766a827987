"""Which accelerator the image is for, and whether this run gets to use one."""

import re
from collections.abc import Iterable, Mapping

from harness.model.errors import HarnessError
from harness.model.report import Accelerator, CheckResult, Gpu, Runner
from harness.targets.answers import Vendor
from harness.targets.protocol import Passthrough

_SIGNS: dict[Accelerator, tuple[str, str]] = {  # in variables' names; in packages' and extras' names
    # Not amd-*, which AMD also puts before tools for CPUs and for any GPU.
    "rocm": (r"ROCM_|HIP_|HSA_|PYTORCH_ROCM_ARCH$", r"(.*-)?((rocm\d*|hip)(-|$)|amd(-gpu)?$)"),
    "cuda": (
        r"CUDA_VERSION$|NVIDIA_(VISIBLE_DEVICES|REQUIRE_CUDA)$",
        r"(.*-)?(nvidia|cuda\d*x?|cu\d\d+|cudatoolkit|cudnn|libcublas)(-|$)",
    ),
}


_ROCM_BASE = frozenset({"ROCM_PATH", "ROCM_HOME", "ROCM_VERSION"})


def of_image(variables: Iterable[str], packages: Iterable[str] = ()) -> Accelerator | None:
    """PyPI's default wheels are for CUDA, so on a ROCm base they are a fault and not the image's purpose."""
    names = set(variables)
    has_cuda_base = "CUDA_VERSION" in names
    if _ROCM_BASE & names and not has_cuda_base:
        return "rocm"
    by_names = (kind for kind, (sign, _) in _SIGNS.items() if any(re.match(sign, name) for name in names))
    return by_packages(packages) or ("cuda" if has_cuda_base else next(by_names, None))


def by_packages(names: Iterable[str]) -> Accelerator | None:
    """As `gpu-stack` tells it, where a framework speaks first. Other packages and extras go by their names."""
    if not (known := list(names)):
        return None
    from harness.checks.gpu.stack import builds, wheels

    if (built_for := wheels.accelerator_of(builds.by_names(known))) != "none":
        return built_for
    telling = [name for name in known if not builds.is_for_any_machine(name)]
    return next((kind for kind, (_, sign) in _SIGNS.items() if any(re.match(sign, name) for name in telling)), None)


def passthrough_for(wanted: Accelerator | None, hardware: Mapping[str, Vendor]) -> Passthrough | None:
    """An image that does not say what it is for gets whatever the runner has."""
    for kind in ("cuda", "rocm"):
        vendor = hardware.get(kind)
        if vendor is None or wanted not in (None, kind):
            continue
        if vendor.gpus or (vendor.has_nodes and kind == "cuda"):
            return Passthrough(kind, vendor.gpus, vendor.driver)
        if vendor.on_bus:
            driver = "NVIDIA" if kind == "cuda" else "amdgpu"
            fix = "load the kernel driver on this runner, or use --gpu off"
            raise HarnessError(f"this runner has a GPU, but no {driver} driver that serves it", fix)
    return None


def as_the_driver_saw(runner: Runner, results: Iterable[CheckResult]) -> Runner:
    """The kernel's files give little more than a name; a `gpu` check has asked the driver itself."""
    lists = [result.facts.get("devices") for result in results if result.kind == "gpu"]
    seen = max((devices for devices in lists if isinstance(devices, list)), key=len, default=[])
    kinds = {(gpu.architecture, gpu.pci_id) for gpu in runner.gpus}
    architecture, pci_id = kinds.pop() if len(kinds) == 1 else (None, None)
    alike, gpus = Gpu(name="", architecture=architecture, pci_id=pci_id), []
    for place, gpu in enumerate(map(Gpu.model_validate, seen)):
        # CUDA has an order of its own, so its devices are known by UUID. HIP keeps the kernel's order.
        in_order = runner.gpus[place : place + 1] if len(seen) == len(runner.gpus) and not gpu.uuid else ()
        known = next((other for other in runner.gpus if gpu.uuid and other.uuid == gpu.uuid), None)
        known = known or next(iter(in_order), alike)
        # HSA_OVERRIDE_GFX_VERSION changes the architecture that HIP tells, and not the kernel's.
        told = gpu.model_dump(exclude_none=True, exclude={"architecture"} if known.architecture else None)
        gpus.append(known.model_copy(update={"driver": runner.driver, **told}))
    return runner.model_copy(update={"gpus": tuple(gpus)}) if gpus else runner
