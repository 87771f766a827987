"""A run's GPUs: one pod queues for them once, and lends them to one fresh container after another.

Two containers cannot share a GPU. A pod for each would wait for one GPU while it held another, and
jobs that do so block each other for ever. So the containers are the init containers of a single pod.
"""

from dataclasses import replace

from harness.model.errors import HarnessError
from harness.targets.kubernetes.launcher import Launcher
from harness.targets.kubernetes.pod_template import PodTemplate
from harness.targets.kubernetes.probes import Probe
from harness.targets.kubernetes.reasons import Disrupted

_TURNS = 8  # in one pod; the ninth container queues again, with nothing held


class Turns:
    def __init__(self, launcher: Launcher, template: PodTemplate) -> None:
        self.template = template
        self.are_lent = False
        self._launcher = launcher
        self._pod: str | None = None
        self._left: list[str] = []
        self._waiting: Probe | None = None

    def peek(self) -> Probe:
        """The next container's probe, which stays unused."""
        self._waiting = self._waiting or self._next()
        return self._waiting

    def take(self) -> Probe:
        probe, self._waiting, self.are_lent = self.peek(), None, True
        return probe

    def give_back(self, probe: Probe) -> None:
        self.are_lent = False
        if probe.alive and self._left and not self._launcher.via_root:  # only root could dismiss root's process 1
            probe.pass_the_turn()
        else:
            probe.close()
            self._drop()

    def release(self) -> None:
        """Frees the GPUs for a pod that cannot take turns. The next container queues again."""
        if waiting := self._waiting:
            self._waiting = None
            waiting.close()
        self._drop()

    def _next(self) -> Probe:
        pods = self._launcher.pods
        if self._pod:
            try:
                return self._launcher.enter(self._pod, self._left.pop(0), self.template)
            except Disrupted:
                raise
            except HarnessError:  # a pod ends early once a container has waited too long, or met its memory limit
                self._drop()
        pods.settle()
        self._left = [f"turn-{number}" for number in range(1, (_TURNS if self.template.takes_turns else 1) + 1)]
        self._pod = self._launcher.create_in_turns(self.template, self._left)
        probe = self._launcher.enter(self._pod, self._left.pop(0), self.template)
        self.template = replace(self.template, node=self._launcher.last_node)
        return probe

    def _drop(self) -> None:
        if self._pod:
            self._launcher.pods.remove(self._pod)
        self._pod = None
