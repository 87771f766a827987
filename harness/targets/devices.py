"""Which of a machine's GPUs a job was given: by its device nodes, and by the vendors' variables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from harness.model.errors import HarnessError
from harness.model.report import Gpu, Record
from harness.targets.answers import Vendor
from harness.targets.protocol import Passthrough, Session
from harness.targets.queries import Hardware, Query

# In the order in which they apply: each indexes what the one before left. HIP reads only one of its two.
_FILTERS = {
    "cuda": (("CUDA_VISIBLE_DEVICES",),),
    "rocm": (("ROCR_VISIBLE_DEVICES",), ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")),
}


class Node(Record):
    state: Literal["usable", "denied", "withheld"]
    gid: int


@dataclass(frozen=True)
class Nodes(Query[dict[str, Node]]):
    operation, returns = "gpu.hardware.nodes", dict[str, Node]
    root: str = "/"


def filters(accelerator: str, env: Mapping[str, str]) -> dict[str, str]:
    """The variables that narrow which devices a process sees."""
    names = (next((name for name in choices if name in env), None) for choices in _FILTERS[accelerator])
    return {name: env[name] for name in names if name}


def given(accelerator: str, gpus: Sequence[Gpu], nodes: Mapping[str, Node], env: Mapping[str, str]) -> tuple[Gpu, ...]:
    """A node that is only `denied` was given: that is a fault to report, and no reason to go on without a GPU."""
    left = [gpu for gpu in gpus if not gpu.node or (gpu.node in nodes and nodes[gpu.node].state != "withheld")]
    for value in filters(accelerator, env).values():
        left = _visible(left, _items(value))
    return tuple(left)


def of_the_job(session: Session, root: str) -> dict[str, Vendor]:
    """A job sees all of its machine's GPUs in /proc and /sys, and has only those that it was given."""
    nodes, ours = session.ask(Nodes(root)), {}
    for name, vendor in session.ask(Hardware(root)).items():
        gpus = given(name, vendor.gpus, nodes, session.identity.env)
        if vendor.has_nodes and (gpus or not vendor.gpus):
            ours[name] = vendor.model_copy(update={"gpus": gpus})
    return ours


def _items(value: str) -> list[str]:
    return [item.strip() for item in value.split(",")]


def _visible(gpus: Sequence[Gpu], items: Sequence[str]) -> list[Gpu]:
    """As the drivers read such a list: it ends at the first item that names nothing."""
    visible = []
    for item in items:
        if item.isdecimal() and len(item) < 5 and int(item) < len(gpus):
            visible.append(gpus[int(item)])
        elif gpus and item.startswith(("GPU-", "MIG-")):
            # The kernel's files do not say which GPU a MIG slice is on, nor always a GPU's UUID.
            named = (gpu for gpu in gpus if gpu.uuid and gpu.uuid.startswith(item))
            visible.append(next(named, Gpu(name=gpus[0].name, uuid=item)))
        else:
            break
    return visible


def narrowing(passthrough: Passthrough, env: Mapping[str, str]) -> dict[str, str]:
    """The variables that leave a job only the chosen ones of its GPUs. They never give it another job's."""
    if not passthrough.devices:
        return {}
    choices = _FILTERS[passthrough.accelerator][-1]
    allowed = next((_items(env[name]) for name in choices if name in env), None)
    if allowed is None:
        order = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"} if passthrough.accelerator == "cuda" else {}
        return {choices[0]: ",".join(passthrough.devices), **order}
    known = {gpu.uuid for gpu in passthrough.gpus if gpu.node}
    chosen = []
    for device in passthrough.devices:
        if device.isdecimal() and int(device) < len(allowed):
            chosen.append(allowed[int(device)])
        elif device in allowed or device in known:
            chosen.append(device)
        else:
            raise HarnessError(f"--gpus: {device} is not among this job's GPUs, {','.join(allowed)}")
    return dict.fromkeys([choices[0], *(name for name in choices if name in env)], ",".join(chosen))
