"""Which of the plan's clusters answer. Each is asked once for all its jobs, so a dead one holds no slot."""

from functools import partial

from tenacity import Retrying, retry_if_exception, stop_before_delay, wait_fixed

from harness.model.errors import HarnessError
from harness.nightly.background import Background

_OUTAGE_SECONDS = 120  # for a cluster that has answered tonight: its API server may only be restarting
_PAUSE_SECONDS = 5


class Clusters:
    def __init__(self, background: Background) -> None:
        self._background = background
        self._asked: set[str] = set()
        self._answers: dict[str, HarnessError | None] = {}

    def answers(self, context: str) -> bool:
        """False while it is being asked. Raises if it gave no answer."""
        if context not in self._asked:
            self._ask(context, 0)
        if error := self._answers.get(context):
            raise error
        return context in self._answers

    def doubt(self, context: str) -> None:
        """A job on it could not tell, perhaps because it has just died."""
        if context in self._answers and self._answers[context] is None:
            del self._answers[context]
            self._ask(context, _OUTAGE_SECONDS)

    def _ask(self, context: str, patience: float) -> None:
        self._asked.add(context)
        then = partial(self._answers.__setitem__, context)
        self._background.start(f"contacting {context}", partial(_contact, context, patience), then)


def _contact(context: str, patience: float) -> None:
    from harness.cluster.connection import ClusterError, connect

    policy = Retrying(
        retry=retry_if_exception(lambda error: isinstance(error, ClusterError) and error.is_transient),
        stop=stop_before_delay(patience),
        wait=wait_fixed(_PAUSE_SECONDS),
        reraise=True,
    )
    policy(connect, context).close()
