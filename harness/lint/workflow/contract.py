"""The contract: on a self-hosted runner, each cache variable lies within one of the allowed roots."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from harness.documents.document import DocumentError
from harness.documents.text import read_text
from harness.documents.yaml_loader import parse_yaml
from harness.lint.workflow.jobs import job_runs, runner_context
from harness.lint.workflow.paths import RUNNER_FOLDERS, is_within, leading_placeholder, show, variable
from harness.lint.workflow.runners import Hosting
from harness.lint.workflow.scope import Setting, TooLarge
from harness.lint.workflow.words import Words
from harness.model.errors import InputError

DEFAULT_NAMES = ("*UV_CACHE_DIR",)
DEFAULT_ROOTS = ("$RUNNER_WORKSPACE", "$GITHUB_WORKSPACE")
_RANKS = {"passed": 0, "warned": 1, "failed": 2}


@dataclass(frozen=True)
class Judged:
    line: int
    status: Literal["passed", "failed", "warned"]
    summary: str
    expected: str = ""
    found: str = ""
    fix: str = ""


def findings(path: Path, names: Sequence[str] = (), roots: Sequence[str] = ()) -> list[Judged]:
    """One finding for each place that sets a cache variable, in the file's order. Never empty."""
    try:
        text = read_text(path)
        document = parse_yaml(text, str(path))
    except DocumentError as error:
        raise InputError(str(error)) from None
    if not isinstance(document.data, dict) or not isinstance(document.data.get("jobs"), dict):
        raise InputError(f"{path}: not a GitHub Actions workflow: it has no `jobs` mapping")
    folders = [_root(root) for root in roots or DEFAULT_ROOTS]
    trusted = frozenset(placeholder[1] for folder in folders if (placeholder := leading_placeholder(folder)))
    patterns = names or DEFAULT_NAMES
    worst: dict[tuple[int, str], Judged] = {}
    seen: set[str] = set()
    try:
        runs = list(job_runs(document, text.split("\n"), trusted))
    except TooLarge:
        raise InputError(f"{path}: too large to follow, with its matrices and aliases written out") from None
    for run in runs:
        for setting in run.settings:
            seen.add(setting.name)
            if run.hosting is Hosting.GITHUB or not any(fnmatchcase(setting.name, name) for name in patterns):
                continue
            for value in setting.texts:
                finding = _on_runner(_judge(setting, value, folders), run.name, run.hosting)
                key = (setting.line, setting.name)
                worst[key] = max(worst.get(key, finding), finding, key=lambda found: _RANKS[found.status])
    jobs_line = document.position(("jobs",))[0]
    unmatched = [name for name in dict.fromkeys(names) if not any(fnmatchcase(known, name) for known in seen)]
    found = [worst[key] for key in sorted(worst)] + [_unmatched(name, jobs_line, seen) for name in unmatched]
    return found or [Judged(jobs_line, "passed", f"no job on a self-hosted runner sets {' or '.join(patterns)}")]


def _root(text: str) -> str:
    spelled = re.sub(r"^(?=[A-Za-z_]\w*(/|$))", "$", text.strip())
    root = Words(lambda name: (variable(name),), runner_context).expand(spelled.replace("\0", ""))[0]
    if not root.startswith(("/", "\0$")):
        fix = "name an absolute path or a variable, like /mnt/cache or RUNNER_TEMP"
        raise InputError(f"'{text}' cannot be a cache root", fix)
    return root


def _judge(setting: Setting, value: str, roots: list[str]) -> Judged:
    name, allowed = setting.name, " or ".join(map(show, roots))
    found = f"{show(value) or 'an empty value'}, from {setting.way}"
    fix = f'in an early step: echo "{name}={show(roots[0])}/{name.lower().removesuffix("_dir")}" >> "$GITHUB_ENV"'
    failed = Judged(setting.line, "failed", f"{name} is not within {allowed}", f"a path within {allowed}", found, fix)
    placeholder = leading_placeholder(value)
    if any(is_within(value, root) for root in roots):
        if (
            placeholder
            and placeholder[1].startswith("RUNNER_")
            and setting.way in ("the workflow's env", "the job's env")
        ):
            summary = f"{name} uses the `runner` context, which GitHub offers only within a step"
            return replace(failed, status="warned", summary=summary)
        return Judged(setting.line, "passed", f"{name} is {show(value)}", found=found)
    if placeholder and placeholder[0] == "?":
        return replace(failed, status="warned", summary=f"only a run can tell where {name} points")
    if value.startswith("$"):
        why = "`env:` does not expand $NAME" if setting.way.endswith("env") else "quoting keeps $NAME from expanding"
        return replace(failed, summary=f"{name} holds a literal $, because {why}")
    if ".." in value.split("/") and any(is_within(value.partition("/..")[0], root) for root in roots):
        return replace(failed, summary=f"{name} leaves {allowed} through `..`")
    if placeholder and placeholder[1] not in RUNNER_FOLDERS:
        return replace(failed, summary=f"{name} derives from ${placeholder[1]}, which the workflow has not set by then")
    return failed


def _on_runner(finding: Judged, job: str, hosting: Hosting) -> Judged:
    if finding.status == "passed":
        return finding
    if hosting is Hosting.UNKNOWN:
        summary = f"{finding.summary} (job {job}; only a run can tell whether its runner is self-hosted)"
        return replace(finding, status="warned", summary=summary)
    return replace(finding, summary=f"{finding.summary} (job {job})")


def _unmatched(name: str, line: int, seen: set[str]) -> Judged:
    caches = sorted(known for known in seen if "CACHE" in known.upper())
    return Judged(
        line,
        "failed",
        f"no variable matches {name}",
        f"a job that sets {name}",
        f"the cache variables {', '.join(caches[:10])}" if caches else "no cache variable",
        "set it in the workflow, or correct the name; a contract that matches nothing proves nothing",
    )
