"""How pods are placed and confined. It describes a cluster, not an image, so it is no part of a scenario."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator
from pydantic.alias_generators import to_camel, to_snake

from harness.model.spec import Duration, Many, Spec, Text

TARGET_PREFIX = "k8s:"
GPU_RESOURCES = {"cuda": "nvidia.com/gpu", "rocm": "amd.com/gpu"}

_DURATIONS = ("queue_timeout", "start_timeout", "deadline")
_WORD = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_DOMAIN = r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?"
_LABEL = r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?"
_QUANTITY = r"(\d{1,18}(\.\d{0,9})?|\.\d{1,9})([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d{1,2})?"


def _like(pattern: str, what: str) -> Callable[[str], str]:
    def checked(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"'{text[:80]}' is not {what}")
        return text

    return checked


Namespace = Annotated[str, AfterValidator(_like(_WORD, "a namespace: up to 63 lower-case letters, digits and -"))]
Name = Annotated[str, AfterValidator(_like(_DOMAIN, "a Kubernetes name: lower-case letters, digits, - and ."))]
Key = Annotated[str, AfterValidator(_like(f"({_DOMAIN}/)?{_LABEL}", "a key like pool or nvidia.com/gpu.product"))]
Value = Annotated[str, AfterValidator(_like(f"({_LABEL})?", "a label's value: up to 63 letters, digits, -, _ and ."))]
Quantity = Annotated[str, AfterValidator(_like(_QUANTITY, "a Kubernetes quantity, like 2, 500m or 16Gi"))]
Id = Annotated[int, Field(ge=0, lt=1 << 31)]


class _Manifest(Spec):
    """Also takes its keys as a pod's manifest spells them, so that a block can be pasted from one."""

    @model_validator(mode="before")
    @classmethod
    def _either_spelling(cls, value: object) -> object:
        if not isinstance(value, dict):
            return value
        ours = {key: to_snake(key) for key in value if isinstance(key, str) and to_snake(key) in cls.model_fields}
        renamed = {ours.get(key, key): item for key, item in value.items()}
        if len(renamed) < len(value):
            raise ValueError("a key is given twice, in two spellings")
        return renamed

    def manifest(self) -> dict[str, Any]:
        """As the API takes it."""
        given = {to_camel(name): value for name, value in self if value not in (None, (), {})}
        return {key: value.manifest() if isinstance(value, _Manifest) else value for key, value in given.items()}


class Toleration(_Manifest):
    key: Key | None = None
    operator: Literal["Equal", "Exists"] | None = None
    value: Value | None = None
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    toleration_seconds: int | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.operator == "Exists" and self.value:
            raise ValueError("a toleration with the operator Exists takes no value")
        if self.operator != "Exists" and not self.key:
            raise ValueError("a toleration needs a `key`, or the operator Exists to tolerate every taint")
        return self


def _taint_spelling(value: object) -> object:
    """As kubectl taint takes it: key[=value][:effect]."""
    if not isinstance(value, str):
        return value
    rest, _, effect = value.partition(":")
    key, equals, wanted = rest.partition("=")
    return {"key": key, "effect": effect or None, **({"value": wanted} if equals else {"operator": "Exists"})}


def _reference_spelling(value: object) -> object:
    return value["name"] if isinstance(value, dict) and list(value) == ["name"] else value


class Capabilities(_Manifest):
    add: Many[Text] = ()
    drop: Many[Text] = ()


class Profile(_Manifest):
    type: Literal["RuntimeDefault", "Unconfined", "Localhost"]
    localhost_profile: Text | None = None


class SeLinux(_Manifest):
    user: Text | None = None
    role: Text | None = None
    type: Text | None = None
    level: Text | None = None


class SecurityContext(_Manifest):
    """A pod's and a container's in one; each key goes where Kubernetes wants it."""

    run_as_user: Id | None = None
    run_as_group: Id | None = None
    run_as_non_root: bool | None = None
    fs_group: Id | None = None
    supplemental_groups: Many[Id] = ()
    read_only_root_filesystem: bool | None = None
    allow_privilege_escalation: bool | None = None
    capabilities: Capabilities | None = None
    seccomp_profile: Profile | None = None
    app_armor_profile: Profile | None = None
    se_linux_options: SeLinux | None = None


class Resources(_Manifest):
    requests: dict[Key, Quantity] = {}
    limits: dict[Key, Quantity] = {}

    @model_validator(mode="after")
    def _leaves_gpus_to_the_run(self) -> Self:
        for name in (*self.requests, *self.limits):
            if name.startswith(("nvidia.com/", "amd.com/")):
                raise ValueError(f"{name} does not belong here: `gpus` says how many, and `gpu_resource` of which kind")
        return self


def _known_version(version: int) -> int:
    if version != 1:
        raise ValueError(f"this release reads version 1, not {version}")
    return version


class PodSettings(_Manifest):
    version: Annotated[int, AfterValidator(_known_version)] = 1
    namespace: Namespace | None = None  # the context's own by default
    node_selector: dict[Key, Value] = {}
    tolerations: Many[Annotated[Toleration, BeforeValidator(_taint_spelling)]] = ()
    runtime_class: Name | None = None
    priority_class: Name | None = None
    pull_secrets: Many[Annotated[Name, BeforeValidator(_reference_spelling)]] = ()
    service_account: Name | None = None
    labels: dict[Key, Value] = {}
    annotations: dict[Key, str] = {}
    security_context: SecurityContext = SecurityContext.model_construct()
    resources: Resources = Resources.model_construct()
    gpus: Annotated[int, Field(ge=1, le=999)] | None = None  # by default, the most that a check asks for
    gpu_resource: Key | None = None  # a MIG or shared resource, in place of the vendor's plain one
    device_class: Name | None = None  # claims the GPUs by dynamic resource allocation, even beside a device plugin
    autoscaled: bool = False  # nodes are added on demand, so none need fit yet
    queue_timeout: Duration = 900  # for a busy node or quota to have room
    start_timeout: Duration = 1800  # for a placed pod to pull its image and start
    deadline: Duration = 7200  # the longest that a pod lives

    def overlaid(self, other: "PodSettings") -> "PodSettings":
        """With each key that `other` sets; selectors, labels and annotations are merged."""
        changes = {name: getattr(other, name) for name in other.model_fields_set}
        for name in changes.keys() & {"node_selector", "labels", "annotations"}:
            changes[name] = {**getattr(self, name), **changes[name]}
        return self.model_copy(update=changes)

    def document(self) -> dict[str, Any]:
        """What is set, as JSON that reads back the same from a file."""
        given = self.model_dump(mode="json", exclude_unset=True, exclude_none=True)
        return {name: f"{value:f}s" if name in _DURATIONS else value for name, value in given.items()}


def context_of(target: str) -> str | None:
    """The context that `--target` names, if it names a cluster."""
    return target.removeprefix(TARGET_PREFIX) if target.startswith(TARGET_PREFIX) else None
