"""A probe in one container of a pod. Whatever ends it is explained with the cluster's reason."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeVar

from harness.model.errors import HarnessError, ImageFault
from harness.model.units import last_lines
from harness.targets.channel import Channel, ChannelLost, Reply
from harness.targets.kubernetes import reasons
from harness.targets.kubernetes.pods import Pods
from harness.targets.kubernetes.queries import Alive, HandOver, Leave
from harness.targets.kubernetes.stream import Stream
from harness.targets.launch import probe_command
from harness.targets.queries import Query

T = TypeVar("T")

BOOT_SECONDS = 60


class Probe:
    def __init__(self, pods: Pods, pod: str, container: str, python: str) -> None:
        """The container must be running. Raises NotAProgram if its Python turns out to be unfit."""
        self.pod = pod
        self.alive = True
        self._pods = pods
        self._container = container
        self._python = python
        try:
            self._stream = Stream(
                pods.cluster, pod, container, probe_command(python), lambda: pods.has_ended(pod, container)
            )
            self._channel = Channel(self._stream, BOOT_SECONDS)
        except ChannelLost as lost:
            error = pods.explain_death(pod, container, lost)
            if not isinstance(error, reasons.Disrupted):
                reasons.raise_if_it_cannot_start(pods.latest(pod), container)
            raise error from None
        self.identity = self._channel.identity

    def exchange(self, queries: Sequence[Query[Any]]) -> list[Reply]:
        if not self.alive:
            raise self._pods.disruption or HarnessError(
                "its container is gone", "see the check that was running when it died"
            )
        try:
            replies = self._channel.exchange(queries)
            if any(query.keeps_its_own_time for query in queries):
                # As a container is killed, its probe may live just long enough to report a command that "failed".
                self._channel.exchange([Alive()])
        except ChannelLost as lost:
            self.alive = False
            raise self._pods.explain_death(self.pod, self._container, lost) from None
        return replies

    def ask(self, query: Query[T]) -> T:
        (reply,) = self.exchange([query])
        if reply.error:
            raise reply.error
        answer: T = reply.value
        return answer

    def restart_behind(self, entrypoint: Sequence[str]) -> None:
        self.ask(HandOver((*entrypoint, *probe_command(self._python))))
        try:
            self._channel = Channel(self._stream, BOOT_SECONDS)
        except ChannelLost as lost:
            self.alive = False
            cause = self._pods.explain_death(self.pod, self._container, lost)
            if self._stream.was_cut or not reasons.was_abandoned(self._pods.latest(self.pod), self._container):
                raise cause from None
            raise ImageFault(
                f"the entrypoint did not run its arguments: {' '.join(entrypoint)[:200]}",
                "an entrypoint that runs the command",
                'end the entrypoint with exec "$@", or drop `container.entrypoint: keep`',
                last_lines(lost.detail),
                code="boot.entrypoint",
                subject=" ".join(entrypoint)[:200],
            ) from None
        self.identity = self._channel.identity

    def pass_the_turn(self) -> None:
        if self.alive:
            with suppress(ChannelLost):  # the usual answer, since this ends the container
                self._channel.exchange([Leave()])
        self.close()

    def close(self) -> None:
        self.alive = False
        self._channel.close()
