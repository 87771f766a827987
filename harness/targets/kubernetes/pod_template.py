"""One description of a run's container, as a pod's spec and as a `kubectl run` command."""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files

from harness.cluster import claims, fitness, objects
from harness.cluster.connection import Cluster, Object
from harness.cluster.nodes import ARCHITECTURE, HOSTNAME
from harness.model.container import Container, Mount
from harness.model.kubernetes import PodSettings
from harness.targets.kubernetes.image import PodImage
from harness.targets.protocol import shell_words
from harness.targets.restriction import LOW_PORTS_CAPABILITY, LOW_PORTS_SYSCTL

MAIN, ROOT = "image", "as-root"
ANNOTATIONS = "annotations"  # a key of a spec, which goes to the pod's metadata
PATIENCE_SECONDS = 120  # how long a started container waits for its probe
VISIBLE_DEVICES = ("NVIDIA_VISIBLE_DEVICES", "AMD_VISIBLE_DEVICES")
# Needed before the probe runs: by the runtime's GPU hook, or to start Python. The rest is sent to the probe.
_NEEDED_AT_START = re.compile(r"PATH|LD_LIBRARY_PATH|NVIDIA_(DRIVER_CAPABILITIES|REQUIRE_\w+|DISABLE_REQUIRE)")
_SMALL = {"cpu": "10m", "memory": "64Mi", "ephemeral-storage": "1Mi"}
_FOR_ROOT = (("cpu", "1"), ("memory", "1Gi"))
_RERUN = "harness-rerun"
_SHARED_IPC_SHM = Mount.model_construct(target="/dev/shm", tmpfs=True)


@cache
def _keeper() -> str:
    return files("harness.probe.pod").joinpath("keeper.py").read_text(encoding="utf-8")


def keeper_command(python: str) -> list[str]:
    return [python, "-I", "-S", "-B", "-c", _keeper(), str(PATIENCE_SECONDS)]


@dataclass(frozen=True)
class PodTemplate:
    image: PodImage
    container: Container
    settings: PodSettings
    user: tuple[int | None, int | None] = (None, None)  # uid and gid; None leaves the image's
    gpus: tuple[str, int] | None = None  # the resource, and how many
    claim: claims.Claim | None = None  # asks for those GPUs in the resource's place
    node: str | None = None
    preferred_hosts: tuple[str, ...] = ()
    is_small: bool = False  # it requests next to nothing, so that a run never waits for room that it holds itself
    pull_policy: str = "IfNotPresent"
    keeps_off_gpu_nodes: bool = False  # unless it has GPUs; it is then tied to no node either
    takes_turns: bool = True  # its GPUs may be given to init containers
    accounts: tuple[tuple[str, str], ...] = ()  # each a path and its text, mounted from an annotation
    is_imitation: bool = False  # of another runtime: no setuid program works, and no port below 1024
    by_hand: tuple[str, ...] = ()  # in front of a rerun command

    @property
    def env(self) -> dict[str, str]:
        return {name: value for name, value in self.container.env.items() if name not in VISIBLE_DEVICES}

    @property
    def user_text(self) -> str | None:
        """As `docker run --user` takes it. None where it is the image's own, and its config is unknown."""
        if self.user[0] is not None:
            return ":".join(str(number) for number in self.user if number is not None)
        return (self.image.config.user or "0") if self.image.config else None

    @property
    def entrypoint(self) -> tuple[str, ...]:
        return self.image.config.entrypoint if self.image.config and self.container.entrypoint == "keep" else ()

    @property
    def mounts(self) -> list[Mount]:
        """Those that an emptyDir can stand for."""
        spec = self.container
        given = [m for m in spec.mounts if m.tmpfs or m.volume is True or (m.source and m.source.is_dir())]
        if any(mount.target == _SHARED_IPC_SHM.target for mount in given):
            return given
        if spec.ipc == "host":
            return [*given, _SHARED_IPC_SHM]
        return [*given, _SHARED_IPC_SHM.model_copy(update={"tmpfs": spec.shm_size})] if spec.shm_size else given

    def as_root(self) -> "PodTemplate":
        return replace(self, user=(0, 0))

    def spec(self, command: Sequence[str], with_root: bool = False) -> Object:
        """`with_root` adds a container of the same image and mounts, in which root reads files."""
        root = [self._root_container(command)] if with_root else []
        return self._pod([MAIN], containers=[self._container(MAIN, command), *root])

    def spec_as_shipped(self, args: Sequence[str] | None) -> Object:
        """With no probe to hand them over, all the variables are in the spec."""
        config = self.image.config
        container = self._container(MAIN, config.command(args=args) if config else (), self.env)
        return self._pod([MAIN], containers=[container])

    def spec_in_turns(self, command: Sequence[str], names: Sequence[str]) -> Object:
        """Init containers run one after another, and each gets the devices of the one before."""
        *first, last = (self._container(name, command) for name in names)
        return self._pod(names, initContainers=first, containers=[last])

    def _pod(self, names: Sequence[str], **containers: list[Object]) -> Object:
        spec = {**objects.pod_spec(self.settings, self.settings.deadline), **containers}
        if architecture := self.image.architecture:
            spec["nodeSelector"] = {ARCHITECTURE: architecture, **spec.get("nodeSelector", {})}
        if self.keeps_off_gpu_nodes:
            spec = objects.off_gpu_nodes(spec, self.settings, self.gpus[0] if self.gpus else None)
        if self.node and (self.gpus or not self.keeps_off_gpu_nodes):
            spec["affinity"] = objects.on_node(self.node)
        elif self.preferred_hosts:
            hosts = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": list(self.preferred_hosts)}]}
            wishes = [{"weight": 100, "preference": hosts}]
            spec["affinity"] = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": wishes}}
        if self.claim:  # for a pod that is run by hand; each of the run's own gets a claim in the template's place
            template = f"{_RERUN}-{self.claim.device_class}-{self.claim.count}"
            spec["resourceClaims"] = [{"name": claims.REQUEST, "resourceClaimTemplateName": template}]
        if mounts := list(enumerate(self.mounts)):
            spec["volumes"] = [{"name": f"{name}-{n}", "emptyDir": _empty(m)} for name in names for n, m in mounts]
        if self.is_imitation:
            sysctls = [{"name": name, "value": value} for name, value in LOW_PORTS_SYSCTL.items()]
            spec["securityContext"] = {**spec.get("securityContext", {}), "sysctls": sysctls}
        for n, (_, text) in enumerate(self.accounts):
            item = {"path": "text", "fieldRef": {"fieldPath": f"metadata.annotations['harness-accounts-{n}']"}}
            spec.setdefault("volumes", []).append({"name": f"accounts-{n}", "downwardAPI": {"items": [item]}})
            spec.setdefault(ANNOTATIONS, {})[f"harness-accounts-{n}"] = text
        return spec

    def _container(self, name: str, command: Sequence[str], more: Mapping[str, str] = {}) -> Object:
        env = {key: value for key, value in self.env.items() if key in more or _NEEDED_AT_START.fullmatch(key)}
        if not self.gpus:  # a vendor's runtime gives every GPU to an image that asks for them in its environment
            env.update(dict.fromkeys(VISIBLE_DEVICES, "void"))
        return {
            "name": name,
            "image": self.image.name,
            "imagePullPolicy": self.pull_policy,
            "command": [_literal(word) for word in command],
            "env": [{"name": key, "value": _literal(value)} for key, value in env.items()],
            "resources": self._resources(),
            "securityContext": self._security(),
            "volumeMounts": [
                {"name": f"{name}-{n}", "mountPath": mount.target, "readOnly": mount.read_only and not mount.source}
                for n, mount in enumerate(self.mounts)
            ]
            + [
                {"name": f"accounts-{n}", "mountPath": path, "subPath": "text", "readOnly": True}
                for n, (path, _) in enumerate(self.accounts)
            ],
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }

    def _root_container(self, command: Sequence[str]) -> Object:
        container = replace(self.as_root(), is_small=True, gpus=None, claim=None)._container(MAIN, command)
        # It may read everything and change nothing, within Pod Security's baseline.
        rights = {"capabilities": {"drop": ["ALL"], "add": ["DAC_OVERRIDE"]}, "allowPrivilegeEscalation": False}
        security = {**container["securityContext"], **rights, "readOnlyRootFilesystem": True}
        limits = container["resources"]["limits"]  # they count against a quota
        limits.update({key: min(limits[key], most, key=fitness.quantity) for key, most in _FOR_ROOT if key in limits})
        return {**container, "name": ROOT, "securityContext": security}

    def _resources(self) -> Object:
        spec, given = self.container, self.settings.resources
        own = {"cpu": spec.cpus and f"{max(1, round(spec.cpus * 1000))}m", "memory": spec.memory and str(spec.memory)}
        limits = {**given.limits, **{name: amount for name, amount in own.items() if amount}}
        requests = {**limits, **given.requests}
        for name, amount in requests.items():
            ceilings = (amount, limits.get(name), _SMALL.get(name) if self.is_small else None)
            requests[name] = min(filter(None, ceilings), key=fitness.quantity)
        if self.is_small:  # a device can be had only whole
            limits, requests = ({k: v for k, v in side.items() if k in _SMALL} for side in (limits, requests))
        if self.claim:
            return {"limits": limits, "requests": requests, "claims": [{"name": claims.REQUEST}]}
        gpus = {self.gpus[0]: str(self.gpus[1])} if self.gpus else {}
        return {"limits": {**limits, **gpus}, "requests": {**requests, **gpus}}

    def _security(self) -> Object:
        context = objects.container_security(self.settings)
        numbers = zip(("runAsUser", "runAsGroup"), self.user, strict=True)
        context.update({key: number for key, number in numbers if number is not None})
        if self.container.read_only:
            context["readOnlyRootFilesystem"] = True
        if self.is_imitation:
            context["allowPrivilegeEscalation"] = False
            had = context.get("capabilities", {})
            context["capabilities"] = {**had, "drop": [*had.get("drop", ()), LOW_PORTS_CAPABILITY]}
        if added := [name.upper().removeprefix("CAP_") for name in self.container.cap_add]:
            had = context.get("capabilities", {})
            context["capabilities"] = {**had, "add": [*had.get("add", ()), *added]}
        return context

    def command_line(
        self, cluster: Cluster, argv: Sequence[str], env: Mapping[str, str | None], terminal: bool = False
    ) -> str:
        words = [*self.entrypoint, *self.by_hand, *shell_words(argv, {**self.env, **env})]
        spec = replace(self, is_small=False, preferred_hosts=(), accounts=()).spec([])
        container = spec["containers"][0]
        del container["command"], container["terminationMessagePolicy"], container["name"], container["image"]
        # A JSON patch, so that the command stays readable, and its secrets can be masked.
        patch = [
            {"op": "add", "path": f"/spec{place}/{key}", "value": value}
            for place, fields in (("", spec), ("/containers/0", container))
            for key, value in fields.items()
            if key not in _OF_NO_USE_BY_HAND and value not in ([], {}, {"limits": {}, "requests": {}})
        ]
        overrides = ["--override-type=json", f"--overrides={json.dumps(patch, separators=(',', ':'))}"]
        run = ["run", _RERUN, "--rm", "-it" if terminal else "-i", "--restart=Never"]
        where = ["--context", cluster.context] if cluster.context != "in-cluster" else []
        kubectl = ["kubectl", *where, "-n", cluster.namespace]
        line = shlex.join([*kubectl, *run, f"--image={self.image.name}", *overrides, "--command", "--", *words])
        if not self.claim:
            return line
        template = {
            "apiVersion": f"{claims.GROUP}/{self.claim.version}",
            "kind": "ResourceClaimTemplate",
            "metadata": {"name": spec["resourceClaims"][0]["resourceClaimTemplateName"]},
            "spec": {"spec": self.claim.spec()},
        }
        printed = shlex.join(["printf", "%s", json.dumps(template, separators=(",", ":"))])
        return f"{printed} | {shlex.join([*kubectl, 'apply', '-f', '-'])} && {line}"


_OF_NO_USE_BY_HAND = (
    "containers",
    "restartPolicy",
    "activeDeadlineSeconds",
    "terminationGracePeriodSeconds",
    "imagePullPolicy",
)


def _empty(mount: Mount) -> Object:
    if not mount.tmpfs:
        return {}
    return {"medium": "Memory", **({} if mount.tmpfs is True else {"sizeLimit": str(mount.tmpfs)})}


def _literal(text: str) -> str:
    """The kubelet would replace $(NAME) and $$."""
    return text.replace("$", "$$")
