"""Which GPUs a pod was given: by what its container sees, and failing that by its node's labels."""

import os
from collections.abc import Mapping

from harness.model.errors import HarnessError
from harness.model.report import Gpu
from harness.probe.gpu import hardware
from harness.targets import devices
from harness.targets.kubernetes.probes import Probe
from harness.targets.protocol import HOST_ROOT_VARIABLE
from harness.targets.queries import Hardware

_PRODUCT = {"cuda": "nvidia.com/gpu.product", "rocm": "amd.com/gpu.product-name"}
_DRIVER = {"cuda": "nvidia.com/cuda.driver-version.full", "rocm": "amd.com/gpu.driver-version"}


def gpus_given(
    probe: Probe, accelerator: str, count: int, node: str, labels: Mapping[str, str]
) -> tuple[tuple[Gpu, ...], str | None]:
    """With the driver's version. A pod that was granted GPUs and has none is the node's fault."""
    if root := os.environ.get(HOST_ROOT_VARIABLE):
        vendors, nodes = Hardware().parse(hardware.detect(root)), devices.Nodes().parse(hardware.nodes(root))
    else:
        vendors, nodes = probe.ask(Hardware()), probe.ask(devices.Nodes())
    if not (vendor := vendors[accelerator]).has_nodes:
        fix = (
            "set `runtime_class` (often `nvidia`), or check the GPU's plugin and the container toolkit there;"
            " claimed GPUs need CDI turned on in the node's runtime"
        )
        raise HarnessError(f"{node} granted the pod its GPUs, but the container has no GPU device", fix)
    seen = devices.given(accelerator, vendor.gpus, nodes, {})
    if len(seen) != count:  # the kernel's files do not say which are this pod's; a `gpu` check will
        names = {gpu.name for gpu in seen}
        seen = (Gpu(name=names.pop() if len(names) == 1 else labels.get(_PRODUCT[accelerator], "GPU")),) * count
    return seen, vendor.driver or labels.get(_DRIVER[accelerator])
