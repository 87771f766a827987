"""A pod's container with a probe in it, and the stand-in for an image where no probe can run."""

import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from harness.cluster.connection import Cluster
from harness.model.errors import HarnessError
from harness.model.units import last_lines
from harness.targets.answers import Identity, Imported, Ran
from harness.targets.channel import Reply, Unanswered
from harness.targets.kubernetes.pod_template import PodTemplate
from harness.targets.kubernetes.probes import Probe
from harness.targets.kubernetes.registry_view import RegistryView
from harness.targets.protocol import Session
from harness.targets.queries import Query, Survey

# Words with which a program fails for a reason of the pod's, that reason, and its fix.
Excuse = tuple[re.Pattern[str], str, str]
NO_NEW_PRIVILEGES: Excuse = (
    re.compile(r'"no new privileges" flag|effective uid is not 0'),
    "the filter that takes a pod's network away also disables setuid programs such as sudo",
    "set `container.network: bridge`, which needs no filter",
)
NO_DRIVER: Excuse = (
    re.compile(
        r"libcuda\.so|libnvidia-|/dev/kfd|NVIDIA driver|driver version is insufficient|[Nn]o \w+(-capable)? (GPU|dev)"
    ),
    "it needs the GPU's driver, and another container of this run holds the GPUs",
    "leave that module or command out of this check, or run it on the docker target",
)


class _KubernetesSession(Session):
    is_container = True

    def __init__(self, cluster: Cluster, template: PodTemplate) -> None:
        super().__init__()
        self._cluster = cluster
        self._template = template

    def reproduce(self, argv: Sequence[str], env: Mapping[str, str | None], as_root: bool = False) -> str:
        return (self._template.as_root() if as_root else self._template).command_line(self._cluster, argv, env)

    def shell_command(self) -> str:
        return self._template.command_line(self._cluster, ["sh"], {}, terminal=True)

    def inspect_command(self) -> str:
        return shlex.join(["docker", "buildx", "imagetools", "inspect", self._template.image.name, "--format", _CONFIG])


_CONFIG = "{{json .Image}}"


class PodSession(_KubernetesSession):
    """A pod runs everything as one user, so root's view comes from a second container, where nothing ever runs."""

    def __init__(
        self,
        cluster: Cluster,
        template: PodTemplate,
        probe: Probe,
        root: Probe | None,
        layers: RegistryView,
        end: Callable[[], None],
    ) -> None:
        super().__init__(cluster, template)
        self.identity = probe.identity
        self.excuses: list[Excuse] = []
        self.is_like_roots = False  # whether nothing has run, so that its files are still the image's
        self._probe = probe
        self._root = root if probe.identity.uid else None
        self._layers = layers
        self._end = end

    def _exchange(self, queries: Sequence[Query[Any]]) -> list[Reply]:
        root = self._root if self._root and (self._root.alive or self.is_like_roots) else None
        # A survey passes over what it may not read, and is about the image and not about this container.
        roots = [q for q in queries if root and q.as_root and (self.is_like_roots or isinstance(q, Survey))]
        replies = dict(zip(roots, root.exchange(roots), strict=True)) if root and roots else {}
        if own := [query for query in queries if query not in replies]:
            self.is_like_roots &= not any(query.keeps_its_own_time for query in own)
            try:
                answers = self._probe.exchange(own)
            except HarnessError:
                self.close()
                raise
            replies.update((query, self._judged(query, reply, root)) for query, reply in zip(own, answers, strict=True))
        return [replies[query] for query in queries]

    def _judged(self, query: Query[Any], reply: Reply, root: Probe | None) -> Reply:
        if query.as_root and isinstance(reply.error, Unanswered) and reply.error.fault == "denied":
            # What the user may not read, the user has not changed. But absent there does not mean absent here.
            in_the_image = not reply.error.cause.startswith(("/proc", "/sys", "/dev"))
            again = root.exchange([query])[0] if root else self._layers.answer(query) if in_the_image else None
            if again and (again.value or self.is_like_roots):
                return again
            fix = "use a namespace that admits a container as root (Pod Security `baseline`), or the docker target"
            return replace(reply, error=HarnessError(reply.error.message, fix))
        said = _complaints(reply.value) if self.excuses else ""
        for words, cause, fix in self.excuses:
            if words.search(said):
                return replace(reply, error=HarnessError(f"could not tell: {cause}", fix, last_lines(said)))
        return reply

    def close(self) -> None:
        if self.alive:
            self.alive = False
            self._end()


def _complaints(answer: object) -> str:
    if isinstance(answer, Ran) and not answer.succeeded:
        return last_lines(answer.stderr.text)
    if isinstance(answer, Imported):
        return "\n".join(line for module in answer.modules for line in (*module.errors, *module.missing_libraries))
    return ""


class LayerSession(_KubernetesSession):
    """Files come from the image's layers. Every question that needs a process is answered with why there is none."""

    def __init__(
        self, cluster: Cluster, template: PodTemplate, layers: RegistryView, why_no_probe: HarnessError
    ) -> None:
        super().__init__(cluster, template)
        config = template.image.config
        user = template.container.user or ((config.user or "root") if config else None)
        self.identity = Identity(user=user, env={**(config.env if config else {}), **template.env})
        self._layers = layers
        self._why_no_probe = why_no_probe

    def _exchange(self, queries: Sequence[Query[Any]]) -> list[Reply]:
        return [self._layers.answer(query) or Reply(None, self._why_no_probe, 0) for query in queries]

    def close(self) -> None:
        self.alive = False
