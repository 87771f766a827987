"""The locks that the Dockerfile itself syncs, whether or not a scenario asks about them."""

from dataclasses import replace
from typing import Any

from harness.lint.finding import LineFinding
from harness.lint.judge import lock
from harness.lint.judge.subject import Subject
from harness.lint.stage import Synced

_CONSEQUENCES = {
    "locked": "so the build stops there",
    "frozen": "which installs the old lock without a word",
    "relocks": "which resolves again, so the image gets versions that no lock records",
}


def projects(subject: Subject) -> list[list[Synced]]:
    """The syncs of each project whose two files can be read, and that no check has compared."""
    found: dict[object, dict[object, Synced]] = {}
    for sort, synced in (pair for stage in subject.built.used for pair in stage.syncs.items()):
        if (files := (synced.pyproject.content, synced.lock.content)) not in subject.compared:
            found.setdefault(files, {}).setdefault(sort, synced)
    return [sorted(syncs.values(), key=lambda synced: synced.line) for syncs in found.values()]


def judge(syncs: list[Synced], subject: Subject) -> tuple[list[LineFinding], dict[str, Any]]:
    """The findings, and the facts."""
    worst = min(syncs, key=lambda synced: list(_CONSEQUENCES).index(synced.how))
    how = "with neither --locked nor --frozen" if worst.how == "relocks" else f"with --{worst.how}"
    project = lock.ProjectFiles(worst.folder, worst.pyproject, worst.lock, worst.files)
    found, facts = lock.judge(project, subject, as_shipped=False)
    findings = []
    for finding in found:
        if finding.code == "uv-lock.stale":
            summary = f"{finding.summary}; line {worst.line} syncs it {how}, {_CONSEQUENCES[worst.how]}"
            finding = replace(finding, summary=summary, fix="run uv lock, and commit uv.lock")
        findings.append(replace(finding, is_certain=finding.is_certain and worst.how != "relocks"))
    for synced in () if found else syncs:
        if synced.selection:
            findings += lock.undefined(synced.selection, subject.lock(synced.lock.content), synced.line)
    return findings, facts
