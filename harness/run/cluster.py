"""Makes the target of `--target k8s:CONTEXT`: reaches the cluster, then the registry, and pins the image."""

from harness.checks.gpu.compute.check import GpuCheck
from harness.cluster import admission, nodes
from harness.cluster.connection import connect
from harness.model.errors import InputError
from harness.model.report import Gpu, Subject
from harness.registry.connection import Settings
from harness.registry.errors import RegistryError
from harness.registry.reference import is_image_id
from harness.report.recorder import Recorder
from harness.run.options import Options
from harness.scenario.order import with_needs
from harness.scenario.schema import Scenario
from harness.targets.kubernetes import image
from harness.targets.kubernetes.target import GpuWish, KubernetesTarget
from harness.targets.protocol import Purpose

_REGISTRY_RETRIES = 2  # the nodes may reach a registry that this machine does not


def make_target(context: str, options: Options, scenario: Scenario, recorder: Recorder) -> KubernetesTarget:
    record, settings = _Record(recorder), options.pod
    reference = options.image or scenario.image or ""
    recorder.subject = Subject(reference=reference)
    with recorder.step("connect") as step:
        cluster = connect(context, settings.namespace)
        record.runner(engine=cluster.version, namespace=cluster.namespace)
        step.text = f"{context} is Kubernetes {cluster.version}, namespace {cluster.namespace}"
        admission.require_permissions(cluster)
        offer = nodes.survey(cluster, settings)
    if is_image_id(reference):
        raise InputError(f"{reference[:19]} names an image only to one engine", "push it, and give its reference")
    if scenario.build and scenario.build.push and not options.image:
        reference = _built_and_pushed(options, scenario, recorder)
    with recorder.step("pin") as step:
        try:
            pinned = image.pin(reference, offer.architectures, Settings(options.plain_http, _REGISTRY_RETRIES))
            step.text = f"{reference} is {str(pinned.subject.digest)[:19]}, {pinned.subject.platform}"
        except RegistryError as error:
            pinned, step.text = image.unread(reference, offer.architectures), "left to the node"
            recorder.note(f"the image's config is unknown, and a tag is what the node takes it for: {error.message}")
    record.pinned(pinned.subject)
    if pinned.config:
        recorder.secrets.add_named({**pinned.config.labels, **pinned.config.env})
    wish = GpuWish(_gpus_wanted(options, scenario, recorder.scenario.discovered), options.gpu == "require")
    return KubernetesTarget(cluster, pinned, scenario.container, settings, offer, wish, recorder.run_id, record)


def _built_and_pushed(options: Options, scenario: Scenario, recorder: Recorder) -> str:
    """By digest: the tag may move before the cluster pulls it."""
    from harness.image.engine import Engine
    from harness.run import subject

    built = subject.obtain(Engine("give --image"), options, scenario, recorder).subject
    return f"{built.repository}@{built.digest}" if built.digest else built.reference or ""


def _gpus_wanted(options: Options, scenario: Scenario, discovered: bool) -> int:
    """The fewest that will do, since each may be queued for. A run that only reads files takes none."""
    if options.gpu == "off" or (options.accelerator or scenario.accelerator) == "none":
        return 0
    wanted = {
        *options.only,
        *(name for budget in scenario.budgets if budget.id in options.only for name in budget.checks),
    }
    checks = with_needs(scenario.checks, [check.id for check in scenario.checks if not wanted or check.id in wanted])
    uses_one = discovered or any(check.needs_gpu or check.purpose is not Purpose.INSPECT for check in checks)
    if not (uses_one or options.gpu == "require" or options.gpus.count):
        return 0
    needs = (max(check.count, 2 if check.collective else 1) for check in checks if isinstance(check, GpuCheck))
    return options.gpus.count or options.pod.gpus or max(needs, default=1)


class _Record:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    def progress(self, detail: str) -> None:
        self._recorder.progress(detail)

    def note(self, note: str) -> None:
        self._recorder.note(note)

    def gap(self, gap: str) -> None:
        self._recorder.gaps.append(gap)

    def pinned(self, subject: Subject) -> None:
        self._recorder.subject = subject.model_copy(update={"reference": self._recorder.subject.reference})

    def placed(self, node: str) -> None:
        self.runner(node=node)

    def given(self, gpus: tuple[Gpu, ...], driver: str | None) -> None:
        self.runner(gpus=gpus, driver=driver)

    def runner(self, **facts: object) -> None:
        self._recorder.runner = self._recorder.runner.model_copy(update=facts)
