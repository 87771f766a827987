"""`shm`: /dev/shm is large enough for data loaders and NCCL."""

from typing import ClassVar

from harness.checks.base import Check, Context, Outcome, failed
from harness.checks.deployment.queries import Capacity, Unwritable
from harness.model.report import Finding, Status
from harness.model.spec import Size
from harness.targets.protocol import Purpose

_SHM = "/dev/shm"
_DEFAULT = 64 << 20


class ShmCheck(Check):
    purpose: ClassVar[Purpose] = Purpose.WORK

    kind: str = "shm"
    min_size: Size = 1 << 30

    def run(self, context: Context) -> Outcome:
        session = context.session
        size = session.ask(Capacity(_SHM, timeout=self.limit))
        facts, wanted = {"size": size}, _binary(self.min_size)
        if size is None or session.ask(Unwritable((_SHM,), timeout=self.limit)):
            found = "missing" if size is None else f"not writable by {session.identity.name}"
        elif 0 < size < self.min_size:
            found = _binary(size) + (", the default of Docker and Kubernetes" if size == _DEFAULT else "")
        else:
            return Outcome(Status.PASSED, f"{_SHM} has {_binary(size) if size else 'no limit'}", facts=facts)
        problem = Finding(
            code="shm.too-small",
            subject=_SHM,
            summary=f"{_SHM} is {found}",
            expected=f"at least {wanted}: with less, data loaders and NCCL end in a bus error",
            found=found,
            fix=f"no image can set it: run with --shm-size {-(-self.min_size >> 20)}m (`container.shm_size` in a "
            f"scenario); in a pod, mount an emptyDir with medium Memory at {_SHM}",
        )
        return failed(problem, facts=facts)


def _binary(size: int) -> str:
    """As the settings for it are written."""
    return f"{size / (1 << 30):.4g}GiB" if size >= 1 << 30 else f"{size / (1 << 20):.4g}MiB"
