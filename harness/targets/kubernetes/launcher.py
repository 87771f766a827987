"""Starts pods of the pinned image, with whatever Python it has, and confirms what each one runs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from harness.cluster import nodes
from harness.cluster.connection import ClusterError
from harness.model.errors import HarnessError, ImageFault
from harness.targets.kubernetes import reasons
from harness.targets.kubernetes.image import PodImage
from harness.targets.kubernetes.pod_template import MAIN, ROOT, PodTemplate, keeper_command
from harness.targets.kubernetes.pods import Pods
from harness.targets.kubernetes.probes import Probe
from harness.targets.kubernetes.reasons import NotAProgram, NotPulled
from harness.targets.queries import Become


class Launcher:
    def __init__(self, pods: Pods, image: PodImage) -> None:
        self.pods = pods
        self.image = image  # a tag that no registry resolved is pinned by the first pod
        self.python = "python3"
        self.via_root = False  # only root can start that Python, and the probe then becomes the user
        self.why_no_root: str | None = None
        self.last_node: str | None = None

    def first(self, template: PodTemplate) -> tuple[Probe, Probe | None] | None:
        """The user's probe and root's, or None for an image with no Python."""
        if template.settings.security_context.run_as_non_root:
            self.why_no_root = "the pod settings say run_as_non_root"
        for python, via_root in self._candidates(template):
            self.python, self.via_root = python, via_root
            with suppress(NotAProgram):
                return self._with_newest_image(self._beside_the_last(template))
        return None

    def _candidates(self, template: PodTemplate) -> Iterator[tuple[str, bool]]:
        yield self.python, self.via_root
        found = self._search(self._beside_the_last(template))
        ways = (False, True) if not self.why_no_root and template.user_text else (False,)
        yield from ((python, via_root) for via_root in ways for python in found)

    def _beside_the_last(self, template: PodTemplate) -> PodTemplate:
        """That node already has the image."""
        return replace(template, node=self.last_node or template.node)

    def _search(self, template: PodTemplate) -> list[str]:
        from harness.targets.docker import interpreters

        script = ["/bin/sh", "-c", f"exec >/dev/termination-log\n{interpreters.SEARCH}"]
        template = replace(template if self.why_no_root else template.as_root(), image=self.image)
        pod = self.pods.create(template.spec(script))
        try:
            ended = reasons.state_of(self.pods.startup.wait(pod, MAIN, to_its_end=True), MAIN, "terminated")
        except NotAProgram:
            return []
        finally:
            self.pods.remove(pod)
        return interpreters.likeliest((ended or {}).get("message", "").splitlines())

    def _with_newest_image(self, template: PodTemplate) -> tuple[Probe, Probe | None]:
        if not self.image.subject.id:
            with suppress(NotPulled):  # the image may be on the node and in no registry, as under kind
                return self._with_root(replace(template, pull_policy="Always"))
        return self._with_root(self._beside_the_last(template))

    def _with_root(self, template: PodTemplate) -> tuple[Probe, Probe | None]:
        started = self._as_started(template)
        if self.why_no_root or (started.user_text or "").partition(":")[0] in ("0", "root"):
            probe = self.start(template)
            if probe.identity.uid and not self.via_root:
                self.why_no_root = self.why_no_root or f"the cluster ran it as uid {probe.identity.uid}"
            return probe, Probe(self.pods, probe.pod, MAIN, self.python) if self.via_root else None
        try:
            pod = self.pods.create(started.spec(keeper_command(self.python), with_root=True))
        except ClusterError as error:
            if not error.is_by_policy:
                raise
            self.why_no_root = f"the cluster refused one: {error.said.partition('is forbidden: ')[2] or error.said}"
            return self._with_root(template)
        with self._removing_on_failure(pod):
            probe = self.enter(pod, MAIN, template)
            try:
                root = self._probe(pod, ROOT)
            except (reasons.Disrupted, NotAProgram) as error:
                if reasons.disruption(self.pods.latest(pod)):
                    raise
                self.why_no_root = str(error)
                return probe, None
        if root.identity.uid:
            self.why_no_root = f"the cluster ran it as uid {root.identity.uid}"
            root.close()
        return probe, root if root.alive else None

    def start(self, template: PodTemplate) -> Probe:
        pod = self.pods.create(self._as_started(template).spec(keeper_command(self.python)))
        with self._removing_on_failure(pod):
            return self.enter(pod, MAIN, template)

    def start_as_shipped(self, template: PodTemplate, args: Sequence[str] | None) -> str:
        """A pod of the image's own command, which is running or has already ended."""
        pod = self.pods.create(replace(template, image=self.image).spec_as_shipped(args), template.claim)
        with self._removing_on_failure(pod):
            try:
                self.pods.startup.wait(pod, MAIN)
            except (NotAProgram, HarnessError) as error:
                has_run = reasons.state_of(self.pods.latest(pod), MAIN, "terminated")
                if not has_run or isinstance(error, reasons.Disrupted | ImageFault):
                    raise HarnessError(str(error)) if isinstance(error, NotAProgram) else error from None
            self._confirm(pod, MAIN)
        return pod

    def create_in_turns(self, template: PodTemplate, names: list[str]) -> str:
        spec = self._as_started(template).spec_in_turns(keeper_command(self.python), names)
        return self.pods.create(spec, template.claim)

    def enter(self, pod: str, container: str, template: PodTemplate) -> Probe:
        probe = self._probe(pod, container)
        if self.via_root:
            keep_home = "HOME" in (self.image.config.env if self.image.config else ())
            probe.identity = probe.ask(Become(template.user_text or "0", (), keep_home))
        return probe

    def _probe(self, pod: str, container: str) -> Probe:
        try:
            self.pods.startup.wait(pod, container)
        except (NotAProgram, HarnessError):
            self._confirm(pod, container, if_it_is_known=True)  # no fault may be laid on another image
            raise
        self._confirm(pod, container)
        return Probe(self.pods, pod, container, self.python)

    def _confirm(self, pod: str, container: str, if_it_is_known: bool = False) -> None:
        self.last_node = self.pods.latest(pod)["spec"].get("nodeName") or self.last_node
        status = reasons.container_status(self.pods.latest(pod), container)
        if status.get("imageID") or not if_it_is_known:
            self.image = self.image.confirmed(status, partial(self._is_alias, pod, container))

    def _is_alias(self, pod: str, container: str, digest: str) -> bool:
        """A runtime reports any one of an image's digests, which no registry that we can read need know."""
        spec, pulled = self.pods.latest(pod)["spec"], self.image.name.rpartition("@")[2]
        images = {one["name"]: one["image"] for one in (*spec.get("initContainers", ()), *spec["containers"])}
        if not images[container].endswith(f"@{pulled}"):
            return False  # a webhook replaced it, so the node will never list it
        return nodes.lists_as_one(self.pods.cluster, spec["nodeName"], pulled, digest)

    def _as_started(self, template: PodTemplate) -> PodTemplate:
        return replace(template.as_root() if self.via_root else template, image=self.image)

    @contextmanager
    def _removing_on_failure(self, pod: str) -> Iterator[None]:
        try:
            yield
        except (HarnessError, NotAProgram):
            self.pods.remove(pod)
            raise
