"""Whether the reports, taken together, are about this image and prove all that the policy asks of it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from harness.model.comparable import ran_on
from harness.model.errors import did_you_mean
from harness.model.gpu_names import model_of
from harness.model.report import Gpu, Status, Subject
from harness.model.units import listing
from harness.registry.platform import canonical, family
from harness.release.evidence import Evidence
from harness.release.outcome import Refusal, refusal
from harness.release.policy import Policy
from harness.release.targets import is_target


@dataclass(frozen=True)
class Runnable:
    """One image that an engine could get from the digest. A local one has no manifest until it is exported."""

    platform: str
    built_for: str
    digest: str | None
    config_digest: str | None


@dataclass(frozen=True)
class Shipment:
    name: str
    digest: str | None
    images: tuple[Runnable, ...]
    was_named: bool = False  # by --from, and not by the reports


def gaps_in(shipment: Shipment | None, reports: Sequence[Evidence], policy: Policy) -> list[Refusal]:
    """With no shipment, because the image was not found, only what needs no digest is judged."""
    if shipment is None:
        gaps = [*_scenarios(reports, policy, None, ""), *_checks(reports, policy, "")]
        return [*gaps, *_targets(reports, policy, None, ""), *_gpus(reports, policy)]
    about = {evidence.name: _images_tested(evidence.report.subject, shipment) for evidence in reports}
    gaps = [gap for evidence in reports for gap in _identity(evidence, about[evidence.name], shipment)]
    gaps += _absent_platforms(shipment, policy)
    for image in needed(shipment, policy):
        own = [evidence for evidence in reports if image in about[evidence.name]]
        where = f" on {image.platform}" if len(shipment.images) > 1 else ""
        missing = list(_scenarios(own, policy, image.platform, where))
        if not missing and not _counted(own, policy) and (where or own):
            fix = f"qualify it on a {image.platform} runner, or name fewer `platforms` in the policy"
            expected, found = f"a report for {image.digest or shipment.name}", "none" if not own else "none that counts"
            missing = [refusal("platform", f"{image.platform} has no report", expected, found, fix)]
        gaps += [*missing, *_checks(own, policy, where), *_targets(own, policy, image.platform, where)]
    gaps += _gpus([evidence for evidence in reports if about[evidence.name]], policy)
    return list(dict.fromkeys(gaps))


def needed(shipment: Shipment, policy: Policy) -> list[Runnable]:
    return [image for image in shipment.images if _is_among(image.platform, policy.platforms)]


def untested(shipment: Shipment, reports: Sequence[Evidence]) -> list[Runnable]:
    tested = {image for evidence in reports for image in _images_tested(evidence.report.subject, shipment)}
    return [image for image in shipment.images if image not in tested]


def _is_among(platform: str, platforms: Sequence[str]) -> bool:
    """linux/amd64 covers linux/amd64/v3, which an engine of that platform may pick."""
    return not platforms or platform in platforms or family(platform) in platforms


def _images_tested(subject: Subject, shipment: Shipment) -> list[Runnable]:
    """Every digest that the report has must agree."""

    def agrees(image: Runnable) -> bool:
        # An index that was put together after the runs holds the same manifests under a new digest.
        is_reindexed = shipment.was_named and image.digest is not None and subject.manifest_digest == image.digest
        return (
            (subject.digest in (None, shipment.digest, image.digest) or is_reindexed)
            and subject.manifest_digest in (None, image.digest)
            and subject.config_digest in (None, image.config_digest)
        )

    found = [image for image in shipment.images if agrees(image)]
    if len({image.digest for image in found}) > 1:
        platform = canonical(subject.platform or "")
        # An engine tells the config's platform, and the configs of an index's variants may all say the same.
        found = [image for image in found if platform in (image.platform, image.built_for)]
    return found if len({image.digest for image in found}) == 1 or subject.config_digest else []


def _identity(evidence: Evidence, tested: Sequence[Runnable], shipment: Shipment) -> Iterator[Refusal]:
    subject = evidence.report.subject
    is_bare = not (subject.manifest_digest or subject.config_digest)
    if not tested and is_bare and subject.digest == shipment.digest and shipment.images:
        expected = f"exactly one image for it among {listing(image.platform for image in shipment.images)}"
        summary, fix = "is about another platform", "qualify the image again, pulling it by digest"
        yield refusal("platform", summary, expected, subject.platform or "no platform", fix, evidence.name)
    elif not tested:
        digests = {"digest": subject.digest, "manifest": subject.manifest_digest, "config": subject.config_digest}
        found = "\n".join(f"{key} {value}" for key, value in digests.items() if value)
        configs = [f"config {image.config_digest} ({image.platform})" for image in shipment.images[:8]]
        fix = "give only the reports of one digest, or qualify this one"
        yield refusal(
            "digest", "is about another digest", "\n".join([shipment.name, *configs]), found, fix, evidence.name
        )
    for image in tested:
        if family(image.platform) != family(image.built_for):
            summary, fix = f"the index offers a {image.built_for} image as {image.platform}", "build the index again"
            yield refusal("platform", summary, image.platform, f"{image.built_for} in {image.digest}", fix)
        elif not subject.platform or family(subject.platform) != family(image.platform):
            summary, fix = "is about another platform", f"qualify the image on a {image.platform} runner"
            yield refusal("platform", summary, image.platform, subject.platform or "no platform", fix, evidence.name)


def _absent_platforms(shipment: Shipment, policy: Policy) -> Iterator[Refusal]:
    offered = listing(image.platform for image in shipment.images)
    if not offered:
        yield refusal("platform", f"{shipment.name} holds no image", "an image", "an artifact", "name an image")
        return
    for platform in policy.platforms:
        if not any(_is_among(image.platform, [platform]) for image in shipment.images):
            fix = "build the image for it, or take it out of the policy's `platforms`"
            yield refusal("platform", f"the image is not for {platform}", platform, offered, fix)
    for scenario in policy.scenarios:
        if scenario.platforms and not any(_is_among(i.platform, scenario.platforms) for i in needed(shipment, policy)):
            summary, fix = f"the scenario {scenario.name} applies to no platform", "fix its `platforms` in the policy"
            yield refusal("platform", summary, listing(scenario.platforms), offered, fix)


def _counted(reports: Sequence[Evidence], policy: Policy) -> list[Evidence]:
    """A scenario that the policy does not name could give any check a required id."""
    return [evidence for evidence in reports if not policy.scenarios or policy.scenario(evidence.scenario)]


def _scenarios(reports: Sequence[Evidence], policy: Policy, platform: str | None, where: str) -> Iterator[Refusal]:
    given = list(dict.fromkeys(evidence.scenario for evidence in reports))
    for scenario in policy.scenarios:
        if scenario.name not in given and (platform is None or _is_among(platform, scenario.platforms)):
            summary, found = f"the scenario {scenario.name} has no report{where}", listing(given) or "none"
            fix = "qualify this digest with it, and add that --report"
            fix += ", or name fewer `platforms` in the policy" if where else ""
            yield refusal("scenario", summary, f"a report of {scenario.name}", found, fix)


def _checks(reports: Sequence[Evidence], policy: Policy, where: str) -> Iterator[Refusal]:
    demands = [(check_id, _counted(reports, policy), where) for check_id in policy.checks]
    for scenario in policy.scenarios:
        own = [evidence for evidence in reports if evidence.scenario == scenario.name]
        demands += [(check_id, own, f" in {scenario.name}{where}") for check_id in scenario.checks]
    for check_id, among, place in demands:
        # What lint said before a build is no evidence about the image.
        checks = [(each.name, check) for each in among for check in each.report.checks if check.kind != "lint"]
        named = [(name, check) for name, check in checks if check.id == check_id]
        statuses = {check.status for _, check in named}
        if not among or statuses - {Status.SKIPPED} == {Status.PASSED}:
            continue  # with no report at all, that is the refusal
        summary = f"the check {check_id} did not pass{place}"
        if others := [f"{c.status} in {name}: {c.summary}" for name, c in named if c.status is not Status.PASSED]:
            yield refusal("check", summary, "passed", "\n".join(others[:4]), "make it run and pass, and qualify again")
        else:
            found = f"no check has that id; {did_you_mean(check_id, list({c.id: 0 for _, c in checks})[:40])}"
            yield refusal("check", summary, "passed", found, "add it to the scenario, or fix the policy's `checks`")


def _targets(reports: Sequence[Evidence], policy: Policy, platform: str | None, where: str) -> Iterator[Refusal]:
    demands = [(target, _counted(reports, policy), "the image") for target in policy.targets]
    for scenario in policy.scenarios:
        if platform is None or _is_among(platform, scenario.platforms):
            own = [evidence for evidence in reports if evidence.scenario == scenario.name]
            demands += [(target, own, f"the scenario {scenario.name}") for target in scenario.targets]
    for target, among, what in demands:
        found = list(dict.fromkeys(ran_on(each.report) for each in among))
        if among and not any(is_target(each, target) for each in found):  # with no report at all, that is the refusal
            option = f"--target {target}{':CONTEXT' * (target == 'k8s')}"
            summary, fix = f"{what} has no report from {target}{where}", f"qualify this digest with {option}"
            fix += ", and add that --report"
            yield refusal("target", summary, f"a report from {target}", f"reports from {listing(found)}", fix)


def _gpus(reports: Sequence[Evidence], policy: Policy) -> Iterator[Refusal]:
    demands = [(model, _counted(reports, policy), "the image") for model in policy.gpus]
    for scenario in policy.scenarios:
        own = [evidence for evidence in reports if evidence.scenario == scenario.name]
        demands += [(model, own, f"the scenario {scenario.name}") for model in scenario.gpus]
    for model, among, what in demands:
        gpus = [gpu for each in among if each.report.scope == "gpu" for gpu in each.report.runner.gpus]
        if not any(_is_gpu(gpu, model) for gpu in gpus):
            found = listing(dict.fromkeys(map(_described, gpus))) or "no kernel ran"
            fix = f"qualify this digest on {model}, and add that --report"
            yield refusal("gpu", f"{what} was not qualified on {model}", f"a kernel run on {model}", found, fix)


def _is_gpu(gpu: Gpu, model: str) -> bool:
    """An architecture does not tell the model: an MI325X is a gfx942 too."""
    codes = (code for code in (gpu.architecture, gpu.pci_id) if code)
    names = (name for name in (gpu.name, model_of(gpu.pci_id)) if name)
    return any(fnmatchcase(code, model.lower()) for code in codes) or any(is_model(name, model) for name in names)


def _described(gpu: Gpu) -> str:
    codes = ", ".join(filter(None, (gpu.architecture, gpu.pci_id)))
    return (model_of(gpu.pci_id) or gpu.name) + (f" ({codes})" if codes else "")


def is_model(name: str, model: str) -> bool:
    """By whole words, so that L4 is not L40S, nor A10 A100. A * stands for the rest of a word."""
    words = [re.escape(word).replace(r"\*", "[a-z0-9]*") for word in re.findall(r"[a-z0-9*]+", model.lower())]
    pattern = rf"(?<![a-z0-9]){'[^a-z0-9]+'.join(words)}(?![a-z0-9])"
    return bool(words and re.search(pattern, name[:200].lower()))
