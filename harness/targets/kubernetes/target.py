"""`--target k8s:CONTEXT`: reaches the cluster, then the registry, and pins the image."""

from harness.cluster import admission, nodes
from harness.cluster.connection import connect
from harness.model.errors import InputError
from harness.model.report import Gpu, Subject
from harness.registry.connection import Settings
from harness.registry.errors import RegistryError
from harness.registry.reference import is_image_id
from harness.targets.base import Job, Target
from harness.targets.kubernetes import image
from harness.targets.kubernetes.backend import GpuWish, KubernetesBackend

_REGISTRY_RETRIES = 2  # the nodes may reach a registry that this machine does not


class KubernetesTarget(Target):
    takes_cluster_options = True
    reads_registries = True

    @classmethod
    def validate(cls, job: Job) -> None:
        if job.request.gpus.names or job.request.passthrough:
            fix = "give only a count, as in --gpus 2"
            raise InputError("a cluster picks a pod's GPUs and passes them itself", fix)
        if job.build and not (job.reference and job.build.push):
            cause = "a cluster pulls from a registry, and the scenario builds an image that it does not push"
            raise InputError(cause, "set `image` and `build.push: true` in the scenario, or give --image")

    def connect(self) -> KubernetesBackend:
        job, request, journal = self._job, self._job.request, self._journal
        context, reference = request.target.partition(":")[2], job.reference or ""
        with journal.step("connect") as step:
            cluster = connect(context, request.pod.namespace)
            self._learn(engine=cluster.version, namespace=cluster.namespace)
            step.text = f"{context} is Kubernetes {cluster.version}, namespace {cluster.namespace}"
            admission.require_permissions(cluster)
            offer = nodes.survey(cluster, request.pod, bool(job.gpus))
        if is_image_id(reference):
            raise InputError(f"{reference[:19]} names an image only to one engine", "push it, and give its reference")
        reference = self._built_and_pushed(reference) if job.build else reference
        with journal.step("pin") as step:
            try:
                pinned = image.pin(reference, offer.architectures, Settings(request.plain_http, _REGISTRY_RETRIES))
                step.text = f"{reference} is {str(pinned.subject.digest)[:19]}, {pinned.subject.platform}"
            except RegistryError as error:
                pinned, step.text = image.unread(reference, offer.architectures), "left to the node"
                doubt = "the image's config is unknown, and a tag is what the node takes it for"
                journal.note(f"{doubt}: {error.message}")
        self.pinned(pinned.subject)
        wish = GpuWish(job.gpus, request.gpu == "require")
        return KubernetesBackend(cluster, pinned, job.container, request.pod, offer, wish, self._start.run_id, self)

    def _built_and_pushed(self, reference: str) -> str:
        """By digest: the tag may move before the cluster pulls it."""
        from harness.image.engine import Engine
        from harness.image.obtain import obtain

        job = self._job
        built = obtain(Engine("give --image"), reference, job.build, job.request.stall_seconds, self._journal).subject
        return f"{built.repository}@{built.digest}" if built.digest else built.reference or ""

    # The backend learns these only as its pods start.

    def progress(self, detail: str) -> None:
        self._journal.progress(detail)

    def note(self, note: str) -> None:
        self._journal.note(note)

    def gap(self, gap: str) -> None:
        self.gaps.append(gap)

    def pinned(self, subject: Subject) -> None:
        self.subject = subject.model_copy(update={"reference": self._job.reference})

    def placed(self, node: str) -> None:
        self._learn(node=node)

    def given(self, gpus: tuple[Gpu, ...], driver: str | None) -> None:
        self._learn(gpus=gpus, driver=driver)
