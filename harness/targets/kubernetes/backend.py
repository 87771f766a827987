"""Runs the pinned image in pods of a cluster, for each purpose, on one node and with that node's GPUs."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Protocol

from harness.cluster import nodes
from harness.cluster.admission import NotAdmitted
from harness.cluster.connection import Cluster, ClusterError
from harness.model.container import Container, Mount
from harness.model.errors import HarnessError, ImageFault
from harness.model.kubernetes import PodSettings
from harness.model.report import Contents, Gpu, Subject
from harness.targets import restriction as rules
from harness.targets.answers import Vendor
from harness.targets.kubernetes import accounts, differences, policies, sessions
from harness.targets.kubernetes.gpus import gpus_given
from harness.targets.kubernetes.image import PodImage
from harness.targets.kubernetes.launcher import Launcher
from harness.targets.kubernetes.pod_template import PodTemplate
from harness.targets.kubernetes.pods import Pods
from harness.targets.kubernetes.probes import Probe
from harness.targets.kubernetes.queries import Place, Settle
from harness.targets.kubernetes.reasons import Disrupted, NotAProgram
from harness.targets.kubernetes.registry_view import RegistryView
from harness.targets.kubernetes.sessions import LayerSession, PodSession
from harness.targets.kubernetes.started import StartedPod
from harness.targets.kubernetes.startup import Observer
from harness.targets.kubernetes.turns import Turns
from harness.targets.protocol import Backend, NotImitated, Passthrough, Purpose, Restriction, Session
from harness.targets.started import Command, OnOutput, Started

if TYPE_CHECKING:
    from harness.image.waste import Waste


class Record(Observer, Protocol):
    """Hears what the report must say, as it becomes known."""

    def gap(self, gap: str) -> None: ...
    def pinned(self, subject: Subject) -> None: ...
    def placed(self, node: str) -> None: ...
    def given(self, gpus: tuple[Gpu, ...], driver: str | None) -> None: ...


@dataclass(frozen=True)
class GpuWish:
    count: int  # 0 where no check could use one
    is_firm: bool  # ask the scheduler even where the nodes cannot be listed


class KubernetesBackend(Backend):
    def __init__(
        self,
        cluster: Cluster,
        image: PodImage,
        container: Container,
        settings: PodSettings,
        offer: nodes.Offer,
        wish: GpuWish,
        run_id: str,
        record: Record,
    ) -> None:
        found = differences.compare(container, settings)
        if container.entrypoint == "keep" and not image.config:
            raise HarnessError("`entrypoint: keep` needs the image's config", "let this machine read its registry")
        self.config = image.config
        self.has_mounts = bool(found.container.mounts)
        self.notes = found.notes
        self.why_gpus_are_missed = offer.notes
        self._cluster = cluster
        self._offer = offer
        self._wish = wish
        self._record = record
        self._copied = tuple(found.copied)
        self._shortfall = f"a pod cannot have {', '.join(found.unmet)}" if found.unmet else None
        self._pods = Pods(cluster, settings, run_id, record)
        self._launcher = Launcher(self._pods, image)
        hosts = tuple(host for some in offer.gpu_hosts.values() for host in some)
        hosts = hosts if wish.count and offer.may_name_hosts else ()
        user = accounts.numbers(container, settings)
        self._plain = PodTemplate(image, found.container, settings, user or (None, None), preferred_hosts=hosts)
        self._user_is_known = user is not None
        self._replaced_user: str | None = None
        self._root: Probe | None = None
        self._layers = RegistryView(image, record.note)
        self._turns: Turns | None = None
        self._no_probe: HarnessError | None = None
        self._sized: Session | None = None  # the one without GPUs whose pod has the settings' requests
        self._probes: list[Probe] = []
        if self._shortfall:
            record.gap(self._shortfall)

    def open(self, purpose: Purpose) -> Session:
        if self._no_probe:
            return LayerSession(self._cluster, self._plain, self._layers, self._no_probe)
        try:
            if purpose is Purpose.INSPECT and not self._probes:
                return self._inspect()
            return self._unmounted() if purpose is Purpose.UNMOUNTED else self._open(purpose)
        except (Disrupted, NotAdmitted, ClusterError) as error:
            self._pods.disruption = self._pods.disruption or error  # the next check must not wait for the same
            raise
        except NotAProgram as error:
            raise HarnessError("the container died as it started", None, str(error)) from None

    def _inspect(self) -> Session:
        self._plain = policies.for_plain_pods(self._pods, self._plain, self._record.note)
        if (probes := self._first()) and not self._user_is_known:
            # Kubernetes takes a user only by number, and the numbers are in the image.
            self._plain = replace(self._plain, user=accounts.looked_up(self._plain.container, probes[1] or probes[0]))
            for probe in filter(None, probes):
                probe.close()
            self._pods.remove(probes[0].pod)
            probes = self._first()
        if not probes:
            fix = "qualify it on the docker target, which runs commands without one; or install Python in the image"
            self._no_probe = HarnessError("could not tell: no Python 3.8 or later starts in the pod", fix)
            self._record.note("no Python starts in the pod, so only the image's config and files can be checked")
            return self.open(Purpose.INSPECT)
        probe, self._root = probes
        self._probes += filter(None, probes)
        if probe.identity.uid and (why := self._launcher.why_no_root):
            self._record.note(f"files are read as {probe.identity.name}, with no container as root: {why}")
        if meant := accounts.replaced(self._plain.container, self.config, probe):
            self._record.note(f"the pods run as uid {probe.identity.uid}, so no check shows how {meant} fares")
            self._replaced_user = f"the pods run as uid {probe.identity.uid}, in place of {meant}"
        session = self._session(_changed(self._plain, entrypoint="ignore"), probe, lambda: self._end(probe))
        session.is_like_roots = True
        if not self.inspection_can_work():  # it only reads, which a read-only root does not hinder
            session.shortfall = self._shortfall
        return session

    def _unmounted(self) -> Session:
        template = replace(_changed(self._plain, entrypoint="ignore", mounts=()), is_small=True)
        self._pods.settle()
        if not (probes := copy(self._launcher).first(template)):  # a copy, since it may settle on another Python
            why = HarnessError("could not tell what the scenario's mounts hide: no Python starts without them")
            return LayerSession(self._cluster, template, self._layers, why)
        probe, root = probes
        self._probes += filter(None, probes)

        def end() -> None:
            for each in filter(None, (probe, root)):
                each.close()
            self._pods.remove(probe.pod)

        session = PodSession(self._cluster, template, probe, root, self._layers, end)
        session.is_like_roots = True
        return session

    def _first(self) -> tuple[Probe, Probe | None] | None:
        launcher = self._launcher
        try:
            return launcher.first(replace(self._plain, is_small=True))
        finally:
            self._plain = replace(self._plain, image=launcher.image, node=launcher.last_node)
            self._record.pinned(launcher.image.subject)
            if launcher.last_node:
                self._record.placed(launcher.last_node)

    def _open(self, purpose: Purpose) -> Session:
        changes = {Purpose.SYNC: {"network": "none"}, Purpose.INSPECT: {"entrypoint": "ignore"}}.get(purpose, {})
        turns = self._turns
        if turns and not turns.are_lent and purpose is not Purpose.INSPECT:
            probe = turns.take()
            return self._session(_changed(turns.template, **changes), probe, lambda: turns.give_back(probe))
        session = self._without_gpus(_changed(self._plain, **changes))
        if turns and purpose is not Purpose.INSPECT:
            session.shortfall = session.shortfall or "the run's GPUs were in another of its containers"
        return session

    def _without_gpus(self, template: PodTemplate, start: Callable[[PodTemplate], Probe] | None = None) -> PodSession:
        self._pods.settle()  # the last venv leaves the disk, and its pod the quota, before the next is made
        is_small = bool(self._turns or (self._sized and self._sized.alive))
        probe = (start or self._launcher.start)(replace(template, is_small=is_small))
        session = self._session(template, probe, lambda: self._end(probe))
        self._sized = self._sized if is_small else session
        return session

    def _session(self, template: PodTemplate, probe: Probe, end: Callable[[], None]) -> PodSession:
        self._probes.append(probe)
        try:
            is_isolated = self._prepare(template, probe)
        except HarnessError:
            end()
            raise
        session = PodSession(self._cluster, template, probe, self._root, self._layers, end)
        imposed = differences.imposed(template.container, template.settings)
        session.shortfall, session.stricter_since = self._shortfall or imposed, self._replaced_user or imposed
        if self._replaced_user or template.user[0] is not None:
            session.user_set_by = "the pod's security context"
        session.excuses += [sessions.NO_NEW_PRIVILEGES] if is_isolated else []
        return session

    def _prepare(self, template: PodTemplate, probe: Probe) -> bool:
        """Whether the network was taken away."""
        spec = template.container
        if self._copied:
            probe.ask(Place(self._copied))
        limits = tuple((name, limit.soft, limit.hard) for name, limit in spec.ulimits.items())
        settled = probe.ask(Settle(tuple(template.env.items()), limits, spec.network == "none"))
        probe.identity = settled.identity
        for name, why in settled.refused.items():
            self._record.note(f"a pod cannot have the ulimit {name} that the scenario asks for: {why}")
        if why_not := settled.still_connected:
            self._record.note(f"only a sync loses the network in these pods, and other checks keep it: {why_not}")
        if template.entrypoint:
            probe.restart_behind(template.entrypoint)
        return spec.network == "none" and not why_not

    def _end(self, probe: Probe) -> None:
        probe.close()
        if not (self._root and self._root.pod == probe.pod and self._root.alive and not self._launcher.via_root):
            self._pods.remove(probe.pod)

    def open_restricted(self, restriction: Restriction) -> Session | None:
        if self._no_probe or (self._launcher.via_root and not restriction.owns_files):
            return None
        own = self._plain.container
        spec = rules.restricted(own, restriction, lambda path: Mount(target=path, volume=True))
        template = replace(self._plain, container=spec)
        if restriction.like:
            self._require_imitable(restriction, spec)
            files = tuple(rules.account_files(own, restriction).items())
            template = replace(template, accounts=files, is_imitation=True, by_hand=rules.by_hand(restriction))
        if restriction.user:
            uid, _, gid = restriction.user.partition(":")
            template = replace(template, user=(int(uid), int(gid) if gid else None))
        try:
            if restriction.owns_files:
                session = self._without_gpus(template.as_root(), partial(self._start_as_caller, restriction))
            else:
                session = self._without_gpus(template)
        except NotAProgram as error:
            fix = "let any uid read and run the interpreter: chmod -R a+rX, outside a private home"
            raise ImageFault(
                "Python does not start under the restriction",
                "a Python for any uid",
                fix,
                str(error),
                code="python.broken",
                subject="python3",
            ) from None
        except ClusterError as error:
            if not error.is_by_policy:
                raise
            if restriction.like:
                raise NotImitated(error.message) from None
            self._record.note(error.message)
            return None
        session.excuses += [sessions.NO_DRIVER] if self._turns else []
        return session

    def _require_imitable(self, restriction: Restriction, spec: Container) -> None:
        if not self.config:
            raise NotImitated("the image's config could not be read from its registry")
        if restriction.ignores_volumes and spec.read_only and (volumes := rules.image_volumes(self.config, spec)):
            raise NotImitated(f"a pod cannot make the image's VOLUME {volumes[0]} read-only")
        if restriction.owns_files and (why := self._launcher.why_no_root):
            raise NotImitated(f"its pod would start as root, and {why}")

    def _start_as_caller(self, restriction: Restriction, template: PodTemplate) -> Probe:
        launcher = copy(self._launcher)  # the mounts may hide its Python, and it then settles on another
        launcher.via_root = False
        if not (probes := launcher.first(template)):
            raise rules.no_python(self._launcher.python)
        probe = probes[0]
        try:
            probe.identity = rules.become_caller(probe.ask, self._plain.container, restriction)
        except HarnessError:
            self._end(probe)
            raise
        return probe

    def start(self, command: Command, on_output: OnOutput) -> Started:
        if command.is_isolated or not self.config:
            return super().start(command, on_output)
        turns, own = self._turns, self._plain.container
        if lacking := self._shortfall or (self._copied and "a host folder cannot be copied in before a pod's command"):
            raise HarnessError(f"could not tell, since {lacking}", "run this check on Docker, or drop that setting")
        if turns and turns.are_lent:
            fix = "move the check before the sync, or after all that uses its venv"
            raise HarnessError("could not tell, since the run's GPUs were in another of its containers", fix)
        spec = own.model_copy(update={"env": {**own.env, **command.env}, "user": command.user or own.user})
        template = replace(turns.template if turns else self._plain, container=spec)
        if command.user:
            template = replace(template, user=accounts.numbers(spec, template.settings) or self._numbers_of(spec))
        self._record.note("a `start` pod keeps the cluster's network and ulimits, and has its variables in its spec")
        if turns:
            turns.release()
        self._pods.settle()
        pod = self._launcher.start_as_shipped(template, command.args)
        rerun = _changed(template, entrypoint="ignore").command_line(
            self._cluster, self.config.command(args=command.args), {}
        )
        try:
            return StartedPod(self._pods, pod, rerun, on_output)
        except HarnessError:
            self._pods.remove(pod)
            raise

    def _numbers_of(self, spec: Container) -> accounts.Numbers:
        if probe := next((probe for probe in self._probes if probe.alive), None):
            return accounts.looked_up(spec, probe)
        raise HarnessError(f"could not tell which uid {spec.user} has", "give `user` as a number")

    def history(self) -> Sequence[str] | None:
        return self._launcher.image.history

    def layers(self) -> Contents | None:
        return self._launcher.image.by_layer()

    def waste(self, timeout: float) -> "Waste | None":
        return self._launcher.image.waste(timeout)

    def hardware(self, inspection: Session) -> dict[str, Vendor]:
        """What a pod could ask for. Which GPUs it gets is known only once it has them."""
        settings, offer = self._plain.settings, self._offer
        if not self._wish.count or self._no_probe:
            return {}
        if not offer.is_known and not self._wish.is_firm and not settings.autoscaled:
            fix = "say what you want with --gpu require or --gpu off, or let the account list nodes"
            raise HarnessError("cannot tell whether the cluster has GPUs: this account may not list nodes", fix)
        for note in offer.notes:
            self._record.note(note)
        may_come = not offer.is_known or offer.may_have_more
        return {
            accelerator: Vendor(gpus=(Gpu(name=resource),) * self._wish.count, driver=None, on_bus=0, has_nodes=True)
            for accelerator, resource in nodes.gpu_resources(settings).items()
            if accelerator in offer.gpu_hosts or (may_come and (accelerator in offer.claimed or not offer.claimed))
        }

    def attach(self, passthrough: Passthrough) -> str:
        resource, inspected_on = nodes.gpu_resources(self._plain.settings)[passthrough.accelerator], self._plain.node
        self._record.given((), None)
        # Any node may give the GPUs: to wait for this one would be to queue beside idle ones. It has the image, though.
        host = nodes.labels_of(self._cluster, inspected_on or "").get(nodes.HOSTNAME, inspected_on or "")
        hosts = (host[:63],) if self._offer.may_name_hosts and not self._plain.keeps_off_gpu_nodes else ()
        asked = replace(self._plain, gpus=(resource, len(passthrough.gpus)), node=None, preferred_hosts=hosts)
        if claim := self._offer.claimed.get(passthrough.accelerator):
            asked = replace(asked, claim=replace(claim, count=len(passthrough.gpus)))
        asked = policies.for_gpu_pods(self._pods, asked, self._record.note)
        self._turns, self.gpus_are_exclusive = Turns(self._launcher, asked), True
        try:
            self._probes.append(probe := self._turns.peek())
        except NotAProgram as error:
            raise HarnessError("the container died as it started with GPUs", None, str(error)) from None
        self._plain = replace(self._plain, node=(node := self._turns.template.node or ""))
        self._record.placed(node)
        if node != inspected_on and not self._plain.keeps_off_gpu_nodes:
            self._record.note(f"the image's files were read on {inspected_on}; all that runs, runs on {node}")
        labels = nodes.labels_of(self._cluster, node)
        self._record.given(*gpus_given(probe, passthrough.accelerator, len(passthrough.gpus), node, labels))
        return claim.device_class if claim else resource

    def inspection_can_work(self) -> bool:
        resources = self._plain.settings.resources
        imposed = differences.imposed(self._plain.container, self._plain.settings)
        return not (self._turns or self._plain.entrypoint or resources.requests or resources.limits or imposed)

    def close(self) -> None:
        for probe in self._probes:
            probe.close()
        self._layers.close()
        try:
            self._pods.close()
        finally:
            self._cluster.close()


def _changed(template: PodTemplate, **changes: object) -> PodTemplate:
    return replace(template, container=template.container.model_copy(update=changes))
