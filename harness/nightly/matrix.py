"""Images x scenarios x targets."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from harness.documents.document import KeyPath
from harness.model.errors import InputError, did_you_mean
from harness.model.kubernetes import PodSettings, context_of
from harness.model.report import Accelerator, ScenarioRecord
from harness.model.request import GpuMode
from harness.model.secrets import Secrets
from harness.nightly.names import by_name, chosen, slug
from harness.nightly.plan import APPTAINER, DOCKER, K8S, SLURM, Plan, PlanImage, PlanScenario, PlanTarget
from harness.scenario.family import read_family
from harness.scenario.load import Loaded, load_scenario
from harness.scenario.merge import merge
from harness.scenario.validation import Mistakes

MOST_JOBS = 1000
_DISCOVERED = ScenarioRecord(name="discovered", discovered=True)


@dataclass(frozen=True)
class Destination:
    """A target of the plan, or one of its pools."""

    name: str
    group: str
    spec: PlanTarget
    pod: PodSettings
    place: KeyPath
    srun_args: tuple[str, ...] = ()

    @property
    def kind(self) -> str:
        return self.spec.kind

    @property
    def uses_apptainer(self) -> bool:
        return self.kind in (APPTAINER, SLURM)


@dataclass(frozen=True, eq=False)
class PlannedJob:
    image: str
    scenario: str
    where: Destination
    file: Path | None  # None to discover
    scenario_record: ScenarioRecord
    variables: Mapping[str, str]
    gpu: GpuMode
    accelerator: Accelerator | None
    gpus: int
    disk: int
    timeout: float
    has_baseline: bool

    @property
    def name(self) -> str:
        return f"{self.image}/{self.scenario}/{self.where.name}"

    @property
    def meaning(self) -> list[object]:
        pod = self.where.pod.model_dump(mode="json", exclude_defaults=True)
        target = [self.where.spec.target, pod, *self.where.srun_args]
        return [self.scenario_record.sha256, *target, self.gpu, self.accelerator, self.gpus]

    @property
    def most_seconds(self) -> float:
        return self.timeout + (self.where.spec.queue_timeout if self.where.kind == SLURM else 0)


def expand(
    plan: Plan, images: Mapping[str, PlanImage], gpu: GpuMode | None, mistakes: Mistakes
) -> tuple[PlannedJob, ...]:
    """Image by image, so that each can leave the disk early."""
    entries = ((s.name or slug(s.file.stem), ("scenarios", index), s) for index, s in enumerate(plan.scenarios))
    scenarios = by_name(entries, mistakes)
    destinations = by_name(((where.name, where.place, where) for where in _destinations(plan)), mistakes)
    groups = {name: where.group for name, where in destinations.items()}
    expansion = _Expansion(plan, scenarios, gpu, mistakes)
    jobs: list[PlannedJob] = []
    for index, (name, image) in enumerate(images.items()):
        place: KeyPath = ("images", index)
        targets = [destinations[name] for name in chosen(image.targets, groups, (*place, "targets"), mistakes)]
        if image.image.endswith(".sif") and any(where.uses_apptainer for where in targets):
            mistakes.add(place, "a .sif file has no digest to pin or promote; name the image in its registry")
        wanted = chosen(image.scenarios, {name: name for name in scenarios}, (*place, "scenarios"), mistakes)
        if len(jobs) + len(targets) * max(len(wanted), 1) > MOST_JOBS:
            mistakes.add(("images",), f"the plan has more than the limit of {MOST_JOBS} jobs; split it")
            break
        for scenario in wanted if scenarios else [_DISCOVERED.name]:
            made = [expansion.job(name, image, place, scenario, where) for where in targets]
            suited = [job for job in made if job and _suits(job)]
            if made and all(made) and not suited:
                mistakes.add(place, f"none of its targets has the accelerator of the scenario '{scenario}'")
            jobs += suited
    mistakes.raise_if_any()
    expansion.refuse_unused_variables()
    return tuple(jobs)


def _suits(job: PlannedJob) -> bool:
    return job.where.spec.accelerator is None or job.accelerator in (job.where.spec.accelerator, "none")


def _destinations(plan: Plan) -> Iterator[Destination]:
    for index, spec in enumerate(plan.targets or [PlanTarget(target=DOCKER)]):
        # The end of an EKS context is the cluster's name.
        name = spec.name or slug((context_of(spec.target) or spec.target).rpartition("/")[2])
        pod = plan.pod.overlaid(spec.pod) if spec.kind == K8S else spec.pod
        srun_args = (*plan.srun_args, *spec.srun_args) if spec.kind == SLURM else ()
        for pool, settings in spec.pools.items():
            yield Destination(f"{name}-{pool}", name, spec, pod.overlaid(settings), ("targets", index))
        if not spec.pools:
            yield Destination(name, name, spec, pod, ("targets", index), srun_args)


class _Expansion:
    def __init__(
        self, plan: Plan, scenarios: Mapping[str, PlanScenario], gpu: GpuMode | None, mistakes: Mistakes
    ) -> None:
        self._plan = plan
        self._scenarios = scenarios
        self._gpu = gpu
        self._mistakes = mistakes
        self._offered: dict[KeyPath, set[str]] = {}  # for each variable that is set, those of the scenarios it reaches
        self._load, self._variables_of = cache(partial(_load, mistakes.secrets)), cache(_variables_of)

    def job(self, name: str, image: PlanImage, place: KeyPath, scenario: str, where: Destination) -> PlannedJob | None:
        plan, spec = self._plan, self._scenarios.get(scenario)
        own: KeyPath = ("scenarios", list(self._scenarios).index(scenario)) if spec else ()
        layers = [((), plan.set), (place, image.set), (own, spec.set if spec else {}), (where.place, where.spec.set)]
        known = self._variables_of(spec.file) if spec else frozenset()
        for at, variables in layers:
            for variable in variables:
                self._offered.setdefault((*at, "set", variable), set()).update(known)
        given = {variable: value for _, layer in layers for variable, value in layer.items() if variable in known}
        loaded = self._load(spec.file, tuple(given.items())) if spec else None
        if isinstance(loaded, InputError):
            for line in loaded.message.splitlines():
                self._mistakes.add(own, line)
            return None
        asked = max((check.fewest_gpus for check in loaded.scenario.checks), default=1) if loaded else 1
        accelerator = (loaded.scenario.accelerator if loaded else None) or where.spec.accelerator
        modes = (spec.gpu if spec else None, where.spec.gpu)
        gpu = "off" if "off" in modes else self._gpu or modes[0] or modes[1] or plan.gpu
        return PlannedJob(
            image=name,
            scenario=scenario,
            where=where,
            file=spec.file if spec else None,
            scenario_record=ScenarioRecord(name=loaded.scenario.name, sha256=loaded.sha256) if loaded else _DISCOVERED,
            variables=given,
            gpu=gpu,
            accelerator=accelerator,
            gpus=0 if gpu == "off" or accelerator == "none" else (spec and spec.gpus) or where.pod.gpus or asked,
            disk=spec.disk if spec else 0,
            timeout=(spec and spec.timeout) or plan.timeout,
            has_baseline=bool(loaded and "baseline" in loaded.scenario.kinds.values()),
        )

    def refuse_unused_variables(self) -> None:
        """One image's scenarios seldom share all their variables, so a value goes only to those that have it."""
        for place, known in self._offered.items():
            if place[-1] not in known:
                nearest = did_you_mean(str(place[-1]), known)
                self._mistakes.add(place, f"no scenario that this applies to has such a variable; {nearest}")


def _load(known: Secrets, file: Path, variables: tuple[tuple[str, str], ...]) -> Loaded | InputError:
    try:
        return load_scenario(file, dict(variables), known=known)
    except InputError as error:
        return error


def _variables_of(file: Path) -> frozenset[str]:
    try:
        _, data = merge(read_family(file))
    except InputError:
        return frozenset()  # loading it as a scenario says why
    declared = data.get("vars")
    used = re.findall(r"\$\$\{|\$\{(\w+)\}", json.dumps(data))
    return frozenset((*(declared if isinstance(declared, dict) else ()), *filter(None, used)))
