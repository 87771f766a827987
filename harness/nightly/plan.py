"""The keys of a nightly plan."""

import re
from collections.abc import Callable
from typing import Annotated, Final, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from harness.history.slowness import Sensitivity
from harness.model.errors import InputError
from harness.model.kubernetes import PodSettings, context_of
from harness.model.request import GpuMode
from harness.model.spec import Duration, HostPath, Many, Size, Spec, Text
from harness.nightly.wording import in_plan_terms
from harness.release.tag import parse_destination
from harness.run import selection
from harness.scenario.schema import valid_reference
from harness.targets.slurm import options

VERSION: Final = "1"
DOCKER: Final = "docker"
APPTAINER: Final = "apptainer"
SLURM: Final = "slurm"
K8S: Final = "k8s"
_KEYS_OF_SOME = {
    "devices": (DOCKER, APPTAINER),
    "pod": (K8S,),
    "pools": (K8S,),
    "srun_args": (SLURM,),
    "queue_timeout": (SLURM,),
    "retries": (SLURM,),
}


def _name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,127}", text):
        raise ValueError(f"'{text}' is not a name: up to 128 letters, digits, '_', '.' and '-'")
    return text


def _target(text: str) -> str:
    if not (context_of(text) or re.fullmatch(r"docker|apptainer|slurm(:[^\s,:]+(,[^\s,:]+)*)?", text)):
        raise ValueError(f"'{text}' is not a target; write docker, k8s:CONTEXT, apptainer or slurm[:PARTITION]")
    return text


def _srun_arg(text: str) -> str:
    if re.search(r"\s--?[A-Za-z]", text):
        raise ValueError(f"'{text}' holds several options; write a list, like [--account=ml, --time=30]")
    try:
        options.require_usable(words := options.as_words([text]))
    except InputError as error:
        raise ValueError(f"{error.message.removeprefix('--srun-arg: ')}; {in_plan_terms(error.fix)}") from None
    return words[0]


def _destination(text: str) -> str:
    try:
        parse_destination(text)
    except InputError as error:
        raise ValueError("; ".join(filter(None, (error.message.removeprefix("--to: "), error.fix)))) from None
    return text


def _device(text: str) -> str:
    try:
        (name,) = selection.parse(f"device={text}").names
    except (InputError, ValueError):
        raise ValueError(f"'{text}' does not name a GPU; write its index or its UUID") from None
    return name


def _short_for(key: str) -> Callable[[object], object]:
    return lambda value: {key: value} if isinstance(value, str) else value


def _listed(value: object) -> object:
    return [value] if isinstance(value, dict) else value


Name = Annotated[str, AfterValidator(_name)]
Count = Annotated[int, Field(ge=1, le=256)]
SrunArgs = Many[Annotated[str, AfterValidator(_srun_arg)]]
_NO_SETTINGS = PodSettings.model_construct()


class PlanScenario(Spec):
    file: HostPath
    name: Name | None = Field(default=None, description="Default: the file's name without its extension.")
    set: dict[str, str] = Field(default={}, description="Variables of the scenario, as with qualify's --set.")
    gpu: GpuMode | None = Field(default=None, description="Replaces the plan's.")
    gpus: Count | None = Field(default=None, description="GPUs for each job. Default: the most that a check asks for.")
    disk: Size = Field(default=0, description="What a job writes to the engine's disk, such as its venv.")
    timeout: Duration | None = Field(default=None, description="Replaces the plan's.")


class PlanTarget(Spec):
    target: Annotated[str, AfterValidator(_target)] = Field(
        description="docker, k8s:CONTEXT, apptainer, or slurm[:PARTITION]."
    )
    name: Name | None = Field(default=None, description="Default: the context, slurm-PARTITION, or the target.")
    parallel: Count | None = Field(default=None, description="The most jobs at once on it, or on each of its pools.")
    accelerator: Literal["cuda", "rocm"] | None = Field(default=None, description="Scenarios for another are left out.")
    gpu: GpuMode | None = Field(default=None, description="Replaces the plan's.")
    set: dict[str, str] = Field(default={}, description="Variables of the scenarios that run on it.")
    devices: Many[Annotated[str, AfterValidator(_device)]] = Field(
        default=(), description="Docker, Apptainer: the GPUs that the nightly run may use, by index or UUID."
    )
    pod: PodSettings = Field(default=_NO_SETTINGS, description="Kubernetes: settings over the plan's.")
    pools: dict[Name, PodSettings] = Field(default={}, description="Kubernetes: each is a target of its own.")
    srun_args: SrunArgs = Field(default=(), description="Slurm: options for srun, after the plan's.")
    queue_timeout: Duration = Field(
        default=3600, description="Slurm: how long a job may wait in the queue, on top of its `timeout`. Default: 1h."
    )
    retries: Annotated[int, Field(ge=0, le=10)] = Field(
        default=2, description="Slurm: how often a job runs again after it was preempted, suspended or lost its node."
    )

    @property
    def kind(self) -> str:
        return self.target.partition(":")[0]

    @model_validator(mode="after")
    def _keys_suit_it(self) -> Self:
        foreign = {key for key, kinds in _KEYS_OF_SOME.items() if self.kind not in kinds}
        if given := sorted(foreign & self.model_fields_set):
            raise ValueError(f"`{given[0]}` has no meaning for the target {self.target}")
        if len(self.devices) > len({*self.devices}):
            raise ValueError("`devices` names one GPU twice")
        return self


class PlanPrewarm(Spec):
    context: Text
    pod: PodSettings = Field(
        default=_NO_SETTINGS, description="Settings over the plan's: which nodes, and the pull secrets."
    )


class Promote(Spec):
    to: Annotated[str, AfterValidator(_destination)]
    policy: HostPath | None = Field(default=None, description="Default: scope gpu, and reports of the last 24 hours.")
    prewarm: Annotated[
        Many[Annotated[PlanPrewarm, BeforeValidator(_short_for("context"))]], BeforeValidator(_listed)
    ] = Field(default=(), description="Clusters whose nodes pull the digest once it is promoted.")
    prewarm_parallel: Count = Field(default=20, description="The most nodes that pull at once.")


class PlanImage(Spec):
    image: Annotated[str, AfterValidator(valid_reference)]
    name: Name | None = Field(default=None, description="History follows it. Default: the last part of the repository.")
    scenarios: Many[Text] = Field(default=(), min_length=1, description="Names or globs. Default: all.")
    targets: Many[Text] = Field(default=(), min_length=1, description="Names or globs. Default: all.")
    set: dict[str, str] = Field(default={}, description="Variables of its scenarios.")
    pull: Literal["auto", "always", "never"] = Field(
        default="auto", description="Whether its registry or the engine says."
    )
    size: Size | None = Field(
        default=None, description="The disk that pulling it takes. Default: three times its download."
    )
    promote: Promote | None = None

    @property
    def source(self) -> tuple[str, str]:
        return self.image, self.pull


class Plan(Spec):
    version: Literal["1"]
    name: Name = Field(default="nightly", description="Default: the file's name without its extension.")
    vars: dict[str, str] = Field(default={}, description="Values for ${NAME} in this file; --set overrides them.")
    images: Annotated[Many[Annotated[PlanImage, BeforeValidator(_short_for("image"))]], Field(min_length=1)]
    scenarios: Many[Annotated[PlanScenario, BeforeValidator(_short_for("file"))]] = Field(
        default=(), min_length=1, description="Default: what is discovered in each image."
    )
    targets: Many[Annotated[PlanTarget, BeforeValidator(_short_for("target"))]] = Field(
        default=(), min_length=1, description="Default: docker."
    )
    set: dict[str, str] = Field(default={}, description="Variables of every scenario that has them.")
    pod: PodSettings = Field(default=_NO_SETTINGS, description="Settings for every Kubernetes target.")
    srun_args: SrunArgs = Field(default=(), description="Options for srun on every Slurm target, like --account=ml.")
    parallel: Count = Field(default=4, description="The most jobs at once.")
    gpu: GpuMode = "require"
    timeout: Duration = Field(default=7200, description="For each job. Default: 2h.")
    min_free: Size | None = Field(default=None, description="Left free on the engine's disk. Default: 5%, up to 10GB.")
    plain_http: Many[Text] = Field(default=(), description="Registries that may be reached without TLS.")
    resume_within: Duration = Field(
        default=12 * 3600, description="An older unfinished night is not resumed. Default: 12h."
    )
    keep: Annotated[int, Field(ge=0, le=10_000)] = Field(
        default=14, description="Earlier nights whose folders are kept."
    )
    slow: Sensitivity = Field(default=Sensitivity.model_construct(), description="When a step is flagged as slow.")
