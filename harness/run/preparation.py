"""Settles what to run, and where, before anything is written or started."""

import os
from dataclasses import dataclass
from pathlib import Path

from harness.model.errors import InputError, did_you_mean
from harness.model.journal import Journal
from harness.model.report import ScenarioRecord
from harness.model.request import Baseline, Request, Selection
from harness.model.secrets import Secrets
from harness.run.baseline import read_baseline, with_baseline_check
from harness.scenario.load import DEFAULT_SCENARIO, load_scenario
from harness.scenario.schema import VERSION, Scenario, valid_reference
from harness.targets.base import Job, Target
from harness.targets.kinds import Start, target_named
from harness.targets.protocol import Purpose


@dataclass(frozen=True)
class Prepared:
    scenario: Scenario  # with `discover`, if there is no file
    record: ScenarioRecord
    files: tuple[Path, ...]  # that it was read from
    job: Job
    kind: type[Target]
    baseline: Baseline | None = None

    def open(self, start: Start, journal: Journal) -> Target:
        return self.kind(self.job, start, journal)


def prepare(request: Request, secrets: Secrets, runs_code: bool = False) -> Prepared:
    """Raises InputError. `runs_code` is for a caller with work of its own, whatever the scenario's checks are."""
    kind = target_named(request.target)
    _require_agreement(request, kind)
    has_default = not request.discover and os.path.lexists(DEFAULT_SCENARIO)
    path = request.scenario or (DEFAULT_SCENARIO if has_default else None)
    loaded = load_scenario(path, request.variables, known=secrets) if path else None
    scenario = loaded.scenario if loaded else Scenario(version=VERSION, name="discovered", discover=True)
    baseline, baseline_files = read_baseline(request)
    scenario = with_baseline_check(scenario) if baseline else scenario
    for variables in (os.environ, *scenario.named_values):
        secrets.add_named(variables)
    if not scenario.discover:
        require_known(request, scenario)
    if request.variables and not loaded:
        raise InputError("--set needs a scenario whose variables it sets", "add --scenario FILE")
    reference, build = request.image or scenario.image, None if request.image else scenario.build
    if kind.has_image and not (reference or build):
        raise InputError("there is no image to qualify", "give --image, or a scenario with `image` or `build`")
    job = Job(request, reference, build, scenario.name, scenario.container, _gpus(request, scenario, runs_code))
    kind.validate(job)
    record = ScenarioRecord(name=scenario.name, sha256=loaded.sha256 if loaded else None, discovered=scenario.discover)
    return Prepared(scenario, record, (*(loaded.files if loaded else ()), *baseline_files), job, kind, baseline)


def require_known(request: Request, scenario: Scenario) -> None:
    for name in request.only:
        if name not in scenario.kinds:
            raise InputError(f"--only {name}: no check has that id; {did_you_mean(name, scenario.kinds)}")


def _require_agreement(request: Request, kind: type[Target]) -> None:
    target = f"--target {request.target}"
    if request.gpu == "off" and request.gpus != Selection():
        raise InputError("--gpus picks GPUs, and --gpu off uses none", "drop one of them")
    if request.sign_key and not kind.has_image:
        raise InputError(f"--sign-key vouches for an image, and {target} has none", "drop one of them")
    if request.pod.model_fields_set and not kind.takes_cluster_options:
        raise InputError(
            f"pod settings are for a cluster, and the target is {request.target}", "add --target k8s:CONTEXT"
        )
    if request.plain_http and not kind.reads_registries:
        fix = "add --target k8s:CONTEXT, apptainer or slurm"
        raise InputError(f"--plain-http is for a cluster, and the target is {request.target}", fix)
    if request.srun_args and not kind.takes_srun_args:
        raise InputError(f"--srun-arg is for Slurm, and the target is {request.target}", "add --target slurm")
    if request.image is not None:
        if not kind.has_image:
            raise InputError(f"{target} checks this machine, not an image", "drop --image or --target")
        if request.image.endswith(".sif") and (kind.takes_sif or os.path.isfile(request.image)):
            if not kind.takes_sif:
                raise InputError(f"{target} cannot run a .sif file", "add --target apptainer")
            if not os.path.isfile(request.image):
                raise InputError(f"--image: there is no file {request.image}")
            return
        if request.image.startswith("docker://"):
            raise InputError("--image takes a plain reference", "leave out docker://")
        try:
            valid_reference(request.image)
        except ValueError as error:
            raise InputError(f"--image: {error}") from None


def _gpus(request: Request, scenario: Scenario, runs_code: bool) -> int:
    """The fewest that will do, since each may be queued for. A run that only reads files takes none."""
    if request.gpu == "off" or (request.accelerator or scenario.accelerator) == "none":
        return 0
    checks = [] if runs_code else scenario.chosen(request.only)
    uses_one = runs_code or scenario.discover or any(c.needs_gpu or c.purpose is not Purpose.INSPECT for c in checks)
    if not (uses_one or request.gpu == "require" or request.gpus.count):
        return 0
    given = request.gpus.count or request.pod.gpus or request.job_gpus
    return given or max((check.fewest_gpus for check in checks), default=1)
