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
from harness.lint.workflow.scope import BY_DEFAULT, Setting, TooLarge
from harness.lint.workflow.words import Words
from harness.model.errors import InputError

DEFAULT_NAMES = ("*UV_CACHE_DIR",)
DEFAULT_ROOTS = ("$RUNNER_WORKSPACE", "$GITHUB_WORKSPACE")
_RANKS = {"passed": 0, "warned": 1, "failed": 2}
_UV_DEFAULT = f"{variable('HOME')}/.cache/uv"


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
            seen |= set() if setting.way == BY_DEFAULT else {setting.name}
            if run.hosting is Hosting.GITHUB or not any(fnmatchcase(setting.name, name) for name in patterns):
                continue
            for value in setting.texts:
                finding = _on_runner(_judge(setting, value, folders), run.name, run.hosting)
                key = (setting.line, setting.name)
                worst[key] = max(worst.get(key, finding), finding, key=lambda found: _RANKS[found.status])
    jobs_line = document.position(("jobs",))[0]
    unmatched = [name for name in dict.fromkeys(names) if not any(fnmatchcase(known, name) for known in seen)]
    found = [worst[key] for key in sorted(worst)] + [
        _unmatched(name, jobs_line, seen, folders[0]) for name in unmatched
    ]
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
    fix = _fix(setting, roots[0])
    failed = Judged(setting.line, "failed", f"{name} is not within {allowed}", f"a path within {allowed}", found, fix)
    placeholder = leading_placeholder(value)
    if any(is_within(value, root) for root in roots):
        if _needs_a_step(setting):
            summary = f"{name} uses the `runner` context, which GitHub offers only within a step"
            return replace(failed, status="warned", summary=summary)
        return Judged(setting.line, "passed", f"{name} is {show(value)}", found=found)
    if placeholder and placeholder[0] == "?":
        return replace(failed, status="warned", summary=f"only a run can tell where {name} points")
    if setting.way == BY_DEFAULT or is_within(value, _UV_DEFAULT):
        # Named or not, it is on the workspace's filesystem on most runners, and a runner may have its own setting.
        return replace(failed, status="warned", summary=f"uv's default cache is not within {allowed}")
    if value.startswith("$"):
        why = "`env:` does not expand $NAME" if setting.way.endswith("env") else "quoting keeps $NAME from expanding"
        return replace(failed, summary=f"{name} holds a literal $, because {why}")
    if ".." in value.split("/") and any(is_within(value.partition("/..")[0], root) for root in roots):
        return replace(failed, summary=f"{name} leaves {allowed} through `..`")
    if placeholder and placeholder[1] not in RUNNER_FOLDERS:
        return replace(failed, summary=f"{name} derives from ${placeholder[1]}, which the workflow has not set by then")
    return failed


def _needs_a_step(setting: Setting) -> bool:
    is_outside = setting.way in ("the workflow's env", "the job's env")
    return is_outside and any(text.startswith("\0$RUNNER_") for text in setting.texts)


def _fix(setting: Setting, root: str) -> str:
    """A value from an earlier step would not help where the job sets another after it."""
    folder, line = _folder(setting.name, root), setting.line
    match setting.way:
        case "export":
            return f'change the export on line {line} to: export {setting.name}="{folder}"'
        case "the script":
            return f'change the assignment on line {line} to: {setting.name}="{folder}"'
        case "$GITHUB_ENV":
            return f'change the write on line {line} to: echo "{setting.name}={folder}" >> "$GITHUB_ENV"'
    first_step = _first_step(setting.name, root)
    # Other jobs may need the workflow's own, unless GitHub refuses it.
    is_overridden = setting.way in (BY_DEFAULT, "the workflow's env") and not _needs_a_step(setting)
    removed = "cache-local-path" if setting.way == "setup-uv" else setting.name
    return first_step if is_overridden else f"remove {removed} from line {line}, and {first_step}"


def _folder(name: str, root: str) -> str:
    return f"{show(root).rstrip('/')}/{name.lower().removesuffix('_dir')}"


def _first_step(name: str, root: str) -> str:
    return f'begin each self-hosted job with a bash step: echo "{name}={_folder(name, root)}" >> "$GITHUB_ENV"'


def _on_runner(finding: Judged, job: str, hosting: Hosting) -> Judged:
    if finding.status == "passed":
        return finding
    if hosting is Hosting.UNKNOWN:
        summary = f"{finding.summary} (job {job}; only a run can tell whether its runner is self-hosted)"
        return replace(finding, status="warned", summary=summary)
    return replace(finding, summary=f"{finding.summary} (job {job})")


def _unmatched(name: str, line: int, seen: set[str], root: str) -> Judged:
    caches = sorted(known for known in seen if "CACHE" in known.upper())
    return Judged(
        line,
        "failed",
        f"no variable matches {name}",
        f"a job that sets {name}",
        f"the cache variables {', '.join(caches[:10])}" if caches else "no cache variable",
        f"correct the name, or {_first_step(name.replace('*', '') or 'UV_CACHE_DIR', root)}",
    )
