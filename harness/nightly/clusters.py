"""Which of the plan's targets answer. Each is asked once for all its jobs, so a dead one holds no slot."""

from functools import partial

from tenacity import Retrying, retry_if_exception, retry_if_exception_type, stop_before_delay, wait_fixed

from harness.model.errors import HarnessError
from harness.model.kubernetes import context_of
from harness.nightly.background import Background
from harness.nightly.plan import APPTAINER
from harness.targets.apptainer.program import Apptainer
from harness.targets.slurm import partitions

_OUTAGE_SECONDS = 120  # for a cluster that has answered tonight: its API server or controller may only be restarting
_PAUSE_SECONDS = 5


class Clusters:
    """Every target but Docker, each as --target spells it."""

    def __init__(self, background: Background) -> None:
        self._background = background
        self._asked: set[str] = set()
        self._answers: dict[str, HarnessError | None] = {}

    def answers(self, target: str) -> bool:
        """False while it is being asked. Raises if it gave no answer."""
        if target not in self._asked:
            self._ask(target, 0)
        if error := self._answers.get(target):
            raise error
        return target in self._answers

    def doubt(self, target: str) -> None:
        """A job on it could not tell, perhaps because it has just died."""
        if target in self._answers and self._answers[target] is None:
            del self._answers[target]
            self._ask(target, _OUTAGE_SECONDS)

    def _ask(self, target: str, patience: float) -> None:
        self._asked.add(target)
        then = partial(self._answers.__setitem__, target)
        self._background.start(f"contacting {context_of(target) or target}", partial(_contact, target, patience), then)


def _contact(target: str, patience: float) -> None:
    retrying = partial(Retrying, stop=stop_before_delay(patience), wait=wait_fixed(_PAUSE_SECONDS), reraise=True)
    if context := context_of(target):
        from harness.cluster.connection import ClusterError, connect

        is_transient = retry_if_exception(lambda error: isinstance(error, ClusterError) and error.is_transient)
        retrying(retry=is_transient)(connect, context).close()
        return
    Apptainer.find()
    if target != APPTAINER:
        retrying(retry=retry_if_exception_type(HarnessError))(partitions.survey, target.partition(":")[2] or None)
