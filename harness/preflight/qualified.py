"""For --qualified: whether the reports in a folder say that an image is qualified."""

import os
from collections.abc import Sequence
from pathlib import Path

from harness.evidence.search import find_reports
from harness.evidence.validity import checked_verdict, is_image_run, not_evidence_because
from harness.model.errors import InputError
from harness.model.report import Report, Verdict
from harness.preflight.problems import Finding, Kind, listed
from harness.registry.reference import parse_reference

Named = tuple[str, Report]


class QualifiedImages:
    def __init__(self, folder: Path) -> None:
        if not os.path.isdir(folder):
            raise InputError(f"--qualified: {folder} is not a folder", "name the folder that holds qualify's reports")
        self._folder = folder
        found, self._unread = find_reports(folder)
        self._reports: dict[str | None, list[Named]] = {}  # None: the run ended before it named an image
        self._known: dict[str, list[Finding]] = {}
        checked = [(name, _with_checked_verdict(report)) for name, report in reversed(found.items())]
        for name, report in sorted(checked, key=_order):
            for image in _names(report) or [None]:
                self._reports.setdefault(image, []).append((name, report))

    def findings(self, image: object) -> list[Finding]:
        name = str(image)
        if name not in self._known:
            why = self._why_not(name)
            self._known[name] = [Finding(Kind.UNQUALIFIED_IMAGE, "image", name, None, why)] if why else []
        return self._known[name]

    def _why_not(self, image: str) -> str | None:
        plain = image.removeprefix("docker://").replace("#", "/", 1)
        fix = f"run: harness qualify --image {plain}"
        unread = f"not readable as reports: {listed(self._unread)}"
        if not (named := self._reports.get(_canonical(plain))):
            return f"{self._folder} has no report for it{f' ({unread})' if self._unread else ''}; {fix}"
        pinned = [(name, report) for name, report in named if is_image_run(report) and _identities(report)]
        name, last = (pinned or named)[-1]
        if not pinned:  # an ID will do here, unlike in a promotion, which must find the image by a digest
            return f"{name} is not evidence ({not_evidence_because(last)}); {fix}"
        # A tag may have moved: only the reports on the image that it named last still count.
        newest = _identities(last)
        runs = [(name, run) for name, run in named if is_image_run(run) and (_identities(run) or newest) & newest]
        decided = {_series(run): (name, run) for name, run in runs if _is_decisive(run)}
        for name, report in decided.values():
            if report.verdict is Verdict.REJECTED:
                return f"{name} says that it was rejected, in scenario {report.scenario.name}"
        scenarios = {scenario for scenario, _ in decided}
        runs += [
            each for each in self._reports.get(None, ()) if is_image_run(each[1]) and each[1].scenario.name in scenarios
        ]
        for name, report in sorted(runs, key=_order, reverse=True):
            if report.verdict is not Verdict.QUALIFIED and not _is_superseded((name, report), list(decided.values())):
                why = f" ({listed([report.reason])})" if report.reason else ""
                return f"its newest report, {name}, has the verdict {report.verdict}{why}; {fix}"
        if self._unread:
            return f"a newer run may have rejected it; {unread}; restore or remove what cannot be read"
        return None


def _with_checked_verdict(report: Report) -> Report:
    verdict, reason = checked_verdict(report)
    return report.model_copy(update={"verdict": verdict, "reason": reason})


def _is_decisive(report: Report) -> bool:
    return report.verdict in (Verdict.QUALIFIED, Verdict.REJECTED) and bool(_identities(report))


def _order(named: Named) -> tuple[str, bool]:
    """Of two runs in one second, the one that qualified counts as the older."""
    return named[1].started_at, named[1].verdict is not Verdict.QUALIFIED


def _series(report: Report) -> tuple[str, str | None]:
    return report.scenario.name, report.runner.accelerator


def _is_superseded(run: Named, qualified: Sequence[Named]) -> bool:
    """By a later run of its series. One that ended early may not have known its accelerator, or its scenario."""
    scenario, accelerator = _series(run[1])
    alike = [each for each in qualified if each[1].scenario.name == scenario] or qualified
    if accelerator:
        alike = [each for each in alike if each[1].runner.accelerator == accelerator] or alike
    return any(_order(each) > _order(run) for each in alike)


def _identities(report: Report) -> set[str]:
    subject = report.subject
    return set(filter(None, (subject.id, subject.config_digest, subject.digest, subject.manifest_digest)))


def _names(report: Report) -> set[str]:
    subject = report.subject
    # The containerd image store tells an image's digest, but not whether it came from its name's repository.
    place = subject.repository or (subject.reference or "").partition("@")[0]
    digests = filter(None, (subject.digest, subject.manifest_digest)) if place else ()
    names = [subject.reference, *(f"{place}@{digest}" for digest in digests)]
    return {_canonical(name) for name in names if name}


def _canonical(image: str) -> str:
    """As for an engine, a digest outranks the tag beside it."""
    try:
        reference = parse_reference(image)
    except ValueError:
        return image
    return f"{reference.repository}@{reference.version}"
