"""Turns a plan's file into its jobs, or into a list of all that is wrong with it. Nothing is contacted."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from harness.documents.document import Document, Value
from harness.model.errors import InputError
from harness.model.request import GpuMode
from harness.model.secrets import Secrets, is_secret_name
from harness.nightly import matrix
from harness.nightly.matrix import PlannedJob
from harness.nightly.names import image_names, slug
from harness.nightly.plan import VERSION, Plan, PlanImage
from harness.registry.reference import Reference, parse_reference
from harness.release.policy import Policy, default_policy, load_policy
from harness.release.targets import may_be_target
from harness.scenario.validation import Mistakes
from harness.scenario.variables import substitute
from harness.scenario.versioned import read_document, top_level


@dataclass(frozen=True)
class LoadedPlan:
    plan: Plan
    images: Mapping[str, PlanImage]
    jobs: tuple[PlannedJob, ...]
    policies: Mapping[str, Policy]  # by image
    sha256: str  # of what decides the jobs' results. Limits, promotion and layout may change within a night.

    @property
    def secrets(self) -> list[str]:
        """The values that the plan knows by a secret's name. A short one, like `true`, is taken for a setting."""
        return [value for name, value in self.plan.vars.items() if is_secret_name(name) and len(value.strip()) > 5]


def load_plan(
    path: Path, overrides: Mapping[str, str], gpu: GpuMode | None = None, known: Secrets | None = None
) -> LoadedPlan:
    """`known` learns the secrets of its scenarios."""
    document = read_document(path)
    mistakes = Mistakes(document, path.absolute().parent, known)
    plan = mistakes.validate(Plan, {"name": slug(path.stem), **substitute(document, _top(document), overrides)}, ())
    mistakes.raise_if_any()
    if plan is None:
        raise InputError(f"{path}: not a valid plan")
    images = image_names(plan.images, mistakes)
    jobs = matrix.expand(plan, images, gpu, mistakes)
    policies = _policies(images, jobs, mistakes)
    mistakes.raise_if_any()
    meaning = [[job.name, *images[job.image].source, *job.meaning] for job in jobs]
    digest = hashlib.sha256(json.dumps([plan.name, sorted(meaning, key=str)], sort_keys=True).encode())
    return LoadedPlan(plan, images, jobs, policies, digest.hexdigest())


def _top(document: Document) -> dict[str, Value]:
    data = top_level(document, "plan", VERSION, "images")
    if "checks" in data:
        fix = f"begin with `version: {VERSION}` and `images:`"
        raise InputError(document.describe((), "not a plan: it is a scenario"), fix)
    return data


def _policies(images: Mapping[str, PlanImage], jobs: tuple[PlannedJob, ...], mistakes: Mistakes) -> dict[str, Policy]:
    """A promotion that cannot succeed is better named now than in the morning."""
    policies: dict[str, Policy] = {}
    destinations: dict[Reference, str] = {}
    for index, (name, image) in enumerate(images.items()):
        if not image.promote:
            continue
        place = ("images", index, "promote")
        if (other := destinations.setdefault(parse_reference(image.promote.to), name)) != name:
            mistakes.add((*place, "to"), f"the image '{other}' is promoted to the same tag")
        try:
            policies[name] = load_policy(image.promote.policy) if image.promote.policy else default_policy()
        except InputError as error:
            mistakes.add((*place, "policy"), error.message)
            continue
        run = {job.scenario_record.name for job in jobs if job.image == name}
        if run and (lacking := [wanted.name for wanted in policies[name].scenarios if wanted.name not in run]):
            cause = f"it requires the scenario '{lacking[0]}', and this image runs only {', '.join(sorted(run))}"
            mistakes.add((*place, "policy"), cause)
        elif run:
            for cause in _unreached_targets(policies[name], [job for job in jobs if job.image == name]):
                mistakes.add((*place, "policy"), cause)
    return policies


def _unreached_targets(policy: Policy, jobs: list[PlannedJob]) -> Iterator[str]:
    counted = [job for job in jobs if not policy.scenarios or policy.scenario(job.scenario_record.name)]
    demands = [(policy.targets, counted, "this image")]
    for scenario in policy.scenarios:
        own = [job for job in jobs if job.scenario_record.name == scenario.name]
        demands.append((scenario.targets, own, f"the scenario '{scenario.name}'"))
    for targets, among, what in demands:
        planned = sorted({job.where.spec.target for job in among})
        for target in targets:
            if not any(may_be_target(each, target) for each in planned):
                yield f"it requires a report from {target}, and {what} runs only on {', '.join(planned)}"
