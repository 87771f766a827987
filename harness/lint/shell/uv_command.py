"""uv: what a sync leaves in the cache, and beside the project."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from packaging.utils import canonicalize_name

from harness.lint.files import Content, Doubt, Node, Warming, and_above, ensured
from harness.lint.finding import LineFinding
from harness.lint.selection import EVERY, Selection
from harness.lint.shell.file_commands import damage_cache, rm
from harness.lint.shell.process import Arguments, NotUnderstood, Process
from harness.lint.stage import CACHE_TAG, LockUse, Synced
from harness.lint.uv_settings import UvSettings
from harness.shell.expansion import UNKNOWN

_VALUED = (
    "--extra", "--no-extra", "--group", "--no-group", "--only-group", "--no-install-package", "--package", "--script",
    "--python", "-p", "--python-platform", "--python-preference", "--cache-dir", "--directory", "--project",
    "--config-file", "--link-mode", "--color", "--index", "--default-index", "--index-url", "-i", "--extra-index-url",
    "--find-links", "-f", "--index-strategy", "--keyring-provider", "--upgrade-package", "-P", "--resolution",
    "--prerelease", "--fork-strategy", "--exclude-newer", "--reinstall-package", "--config-setting", "-C",
    "--no-build-isolation-package", "--no-build-package", "--no-binary-package", "--refresh-package",
    "--allow-insecure-host", "--output-format", "--output-file", "-o", "--format", "--with", "--preview-features",
    "-r", "--requirement", "--requirements", "-c", "--constraint", "--constraints", "--torch-backend", "--target",
    "--prefix", "--install-dir", "--prompt",
)  # fmt: skip
_AS_VARIABLES = {
    "UV_CACHE_DIR": ("--cache-dir",),
    "UV_PYTHON": ("--python", "-p"),
    "UV_CONFIG_FILE": ("--config-file",),
}
_ANOTHER_SELECTION = ("--script", "--python-platform")
_NO_CACHE = ("--no-cache", "--no-cache-dir", "-n")
_BASE_WORKDIR = "/workspace"  # of NVIDIA's and PyTorch's images
_READS_ONLY = ("help", "version", "self", "tree", "")


class _Python(NamedTuple):
    request: str | None


def uv(process: Process, words: Sequence[str]) -> None:
    arguments, env = Arguments.of(words, _VALUED), process.env
    process.cwd = process.path(arguments.value("--directory") or env.get("UV_WORKING_DIR") or ".")
    env |= {name: value for name, options in _AS_VARIABLES.items() if (value := arguments.value(*options))}
    command, second = [*arguments.operands, "", ""][:2]
    if command == "sync" and _needs_the_base_workdir(process):
        process.cwd = _BASE_WORKDIR
    project = _project(process, process.path(arguments.value("--project") or env.get("UV_PROJECT") or "."))
    settings = UvSettings(process.stage.files, project, env)
    if command == "sync" and not arguments.has("--dry-run", "--check"):
        _sync(process, arguments, settings)
    elif command == "run":
        if not arguments.has("--no-sync", "--no-project") and not settings.switch("UV_NO_SYNC"):
            _sync(process, arguments, settings)
        raise NotUnderstood
    elif command in ("lock", "export"):
        _lock(process, arguments, settings)
        if command == "export" and not arguments.has("--script"):  # what it writes is then installed
            _note_sync(process, project, _how(arguments, settings), None)
        for output in arguments.all("-o", "--output-file"):
            process.write(output)
    elif command == "venv":
        _venv(process, second or env.get("UV_PROJECT_ENVIRONMENT") or ".venv", settings.python)
    elif command == "cache":
        if second == "clean" and arguments.operands[2:]:
            damage_cache(process, settings.cache)
        elif second == "clean":
            rm(process, ["-r", "--", settings.cache])
        elif second == "prune" and arguments.has("--ci"):  # it drops every wheel that was downloaded
            rm(process, ["--", f"{settings.cache}/{CACHE_TAG}"])
    elif (command, second) == ("python", "pin"):
        version = "".join(arguments.operands[2:3])
        process.write(".python-version", Content(version.encode()) if version and UNKNOWN not in version else None)
    elif command in ("pip", "python", "tool"):
        _install(process, arguments, settings)
    elif command not in (*_READS_ONLY, "sync"):
        raise NotUnderstood


def _needs_the_base_workdir(process: Process) -> bool:
    """Whether a sync can succeed only because the base starts it in another folder than /."""
    is_unplaced = process.cwd == "/" and "WORKDIR" not in process.stage.set_at
    return is_unplaced and not _holds_project(process, "/") and _holds_project(process, _BASE_WORKDIR)


def _install(process: Process, arguments: Arguments, settings: UvSettings) -> None:
    command, action, *operands = [*arguments.operands, ""] if not arguments.operands[1:] else arguments.operands
    if action in ("list", "freeze", "show", "check", "tree", "find", "dir"):
        return
    cause, env = f"uv {command} may write there", settings.env
    named = [env.get(name, UNKNOWN) for name in ("UV_PYTHON_INSTALL_DIR", "UV_TOOL_DIR", "VIRTUAL_ENV")]
    named += arguments.all("--target", "--prefix", "--install-dir")
    process.may_add_to([*named, "/usr/local/lib", "/usr/local/bin", f"{env.get('HOME', UNKNOWN)}/.local"], cause)
    for output in arguments.all("-o", "--output-file"):
        process.write(output)
    if command != "pip" or action not in ("install", "sync"):
        return
    build_local(process, operands)
    if not arguments.has(*_NO_CACHE):
        names = [re.match(r"\w[\w.-]*(?=$|[=<>~!\[@ ;])", word) for word in operands if not word.endswith(".whl")]
        is_plain = all(names) and action == "install" and not arguments.has("-r", "--requirement", "--requirements")
        _may_warm(process, settings, frozenset(canonicalize_name(n[0]) for n in names if n) if is_plain else None)


def build_local(process: Process, requirements: Sequence[str]) -> None:
    """Of those that pip is given, a folder is built in place."""
    for folder in (word.partition("[")[0] for word in requirements if word.startswith((".", "/"))):
        if (node := process.get(folder)) and node.kind == "directory":
            process.may_fill(folder, "building the project may leave files there")


def may_warm_by_script(process: Process, words: Sequence[str], surely: bool, only_if_none: bool) -> None:
    """One that neither runs in a project nor names one is taken to sync only if nothing else does."""
    folders = [process.cwd, *(process.path(word) for word in words[:20] if word.startswith(("/", ".")))]
    is_near = not only_if_none and any(_holds_project(process, _project(process, folder)) for folder in folders)
    settings = UvSettings(process.stage.files, process.cwd, process.env)
    _may_warm(process, settings, None if surely or is_near else frozenset())


def _may_warm(process: Process, settings: UvSettings, requested: frozenset[str] | None) -> None:
    if not settings.switch("UV_NO_CACHE") and UNKNOWN not in (cache := process.path(settings.cache)):
        _fill(process, Warming(process.line, cache, by_default=not settings.named_cache, requested=requested))


def _holds_project(process: Process, folder: str) -> bool:
    """Whether the Dockerfile has put one there, as opposed to a folder that may hold anything."""
    return bool((node := process.get(folder)) and "pyproject.toml" in node.children)


def _project(process: Process, start: str) -> str:
    return next((folder for folder in and_above(start)[::-1] if process.get(f"{folder}/pyproject.toml")), start)


def _workspace(process: Process, project: str) -> str:
    """The folder with the lock: a member of a workspace has none of its own."""
    for folder in () if process.get(f"{project}/uv.lock") else and_above(project)[-2::-1]:
        if process.get(f"{folder}/uv.lock") and UvSettings(process.stage.files, folder, {}).may_be_a_workspace:
            return folder
    return project


def _how(arguments: Arguments, settings: UvSettings) -> LockUse:
    if arguments.has("--frozen", "--check-exists", "--dry-run") or settings.switch("UV_FROZEN"):
        return "locked" if arguments.has("--locked") else "frozen"
    return "locked" if arguments.has("--locked", "--check") or settings.switch("UV_LOCKED") else "relocks"


def _require_project(process: Process, project: str, name: str) -> None:
    stage, path = process.stage, f"{project}/{name}"
    # With no WORKDIR of the Dockerfile's, the base may have one.
    is_ours = (folder := process.get(project)) and folder.line and stage.set_at.get("WORKDIR")
    if process.is_sure and is_ours and not stage.is_finished and not stage.maker_of(path):
        summary, fix = f"uv sync finds no {name} in {project}", "COPY or bind-mount it there before this RUN"
        code = "dockerfile.missing-project"
        stage.findings.append(LineFinding(process.line, summary, path, "nothing there", fix, code=code, subject=path))


def _sync(process: Process, arguments: Arguments, settings: UvSettings) -> None:
    stage, member, how = process.stage, settings.project, _how(arguments, settings)
    project = _workspace(process, member)
    _lock(process, arguments, replace(settings, project=project))
    pyproject, lock = (process.get(f"{project}/{name}") for name in ("pyproject.toml", "uv.lock"))
    stage.has_own_project |= _holds_project(process, project)
    is_enough = lock and (pyproject or how == "frozen")
    if not is_enough and arguments.operands[0] == "sync" and not arguments.has("--script"):
        _require_project(process, project, "uv.lock" if pyproject else "pyproject.toml")
    is_plain = not arguments.has(*_ANOTHER_SELECTION) and UNKNOWN not in "".join([project, *arguments.operands])
    selection = _selection(arguments, settings, settings.name if member != project else None) if is_plain else None
    if not arguments.has("--script"):
        _note_sync(process, project, how, selection if process.is_sure else None)
    active = settings.env.get("VIRTUAL_ENV") if arguments.has("--active") else None
    venv = posixpath.join(project, active or settings.env.get("UV_PROJECT_ENVIRONMENT") or ".venv")
    python = settings.python or _python_of(process, venv)
    warming = Warming(
        process.line,
        process.path(settings.cache),
        selection if process.is_sure else None,
        pyproject.content if pyproject else None,
        lock.content if lock else None,
        python,
        process.stage.base,
        by_default=not settings.named_cache,
        possible=None if process.is_sure else selection,
    )
    if arguments.has(*_NO_CACHE) or settings.switch("UV_NO_CACHE"):
        process.stage.note_warming(warming)
        process.stage.lost[warming] = (process.line, "uv runs with --no-cache or UV_NO_CACHE")
    else:
        _fill(process, warming)
    _venv(process, venv, python)
    installs = not arguments.has("--no-install-project", "--no-install-workspace", "--no-install-local")
    source = pyproject.content.read() if pyproject else None
    if installs and process.get(project) and (source is None or b"setuptools" in source):
        process.may_fill(project, "building the project may leave files there")


def _note_sync(process: Process, project: str, how: LockUse, selection: Selection | None) -> None:
    pyproject, lock = (process.get(f"{project}/{name}") for name in ("pyproject.toml", "uv.lock"))
    if pyproject and lock and pyproject.content.is_known and lock.content.is_known:
        how = "relocks" if lock.content.relocked_at else how
        synced = Synced(process.line, project, pyproject, lock, how, selection, process.stage.files)
        process.stage.syncs.setdefault((pyproject.content, lock.content, how, selection), synced)


def _selection(arguments: Arguments, settings: UvSettings, member: str | None) -> Selection | None:
    def names(*options: str) -> set[str]:
        return {canonicalize_name(name) for value in arguments.all(*options) for name in value.split(",")}

    only = names("--only-group") | ({"dev"} if arguments.has("--only-dev") else set())
    no_defaults = only or arguments.has("--no-default-groups") or settings.switch("UV_NO_DEFAULT_GROUPS")
    groups = only | names("--group") | (set() if no_defaults else settings.default_groups)
    groups |= {name for option, name in (("--all-groups", EVERY), ("--dev", "dev")) if arguments.has(option)}
    no_dev = arguments.has("--no-dev") or (settings.switch("UV_NO_DEV") and not arguments.has("--dev"))
    no_groups = names("--no-group") | set(settings.env.get("UV_NO_GROUP", "").split()) | ({"dev"} if no_dev else set())
    extras = names("--extra") | ({EVERY} if arguments.has("--all-extras") else set())
    members = {EVERY} if arguments.has("--all-packages") else names("--package") or set(filter(None, [member]))
    sets = (extras, groups, names("--no-extra"), no_groups, names("--no-install-package"), members)
    # An ARG that was not given leaves an option with no value, or with the next option for one.
    if any(UNKNOWN in name or name[:1] in ("", "-") for names_ in sets for name in names_):
        return None
    return Selection(not only, *map(frozenset, sets))


def _lock(process: Process, arguments: Arguments, settings: UvSettings) -> None:
    if _how(arguments, settings) != "relocks":
        return
    path = f"{settings.project}/uv.lock"
    if (old := process.get(path)) is None or old.maybe or arguments.has("-U", "--upgrade", "-P", "--upgrade-package"):
        process.write(path)
    else:
        files, relocked = process.stage.files, replace(old, content=replace(old.content, relocked_at=process.line))
        process.stage.files = files.put(files.real(path), relocked)


def _filled_folder(process: Process, word: str, cause: str) -> Node:
    """A folder in which uv makes files that are not listed here."""
    fresh = process.new(is_folder=True)
    old = process.get(word)
    folder = replace(ensured(old, fresh), kind="directory")
    rest = Node(None, process.line, fresh.owner, fresh.group, maybe=True, doubt=Doubt(process.line, cause))
    if old and old.rest and (old.rest.owner, old.rest.group) != (rest.owner, rest.group):
        rest = replace(rest, owner=None, group=None)
    return replace(folder, rest=rest)


def _venv(process: Process, word: str, python: str | None) -> None:
    """A later sync that names no Python takes the venv's, so it is kept, as the origin of the venv's settings."""
    folder = _filled_folder(process, word, "uv fills this venv")
    settings = folder.children.get("pyvenv.cfg") or process.new(is_folder=False)
    process.put(word, folder.updated({"pyvenv.cfg": replace(settings, content=Content(_Python(python)))}), follow=True)


def _python_of(process: Process, venv: str) -> str | None:
    origin = settings.content.origin if (settings := process.get(f"{venv}/pyvenv.cfg")) else None
    return origin.request if isinstance(origin, _Python) else None


def _fill(process: Process, warming: Warming) -> None:
    process.stage.note_warming(warming)
    if UNKNOWN in warming.cache:
        return
    old, folder = process.get(warming.cache), _filled_folder(process, warming.cache, "uv fills this cache")
    known = folder.children.get(CACHE_TAG)
    is_new = known is None or known.maybe
    tag = known if known and not is_new else replace(process.new(is_folder=False), warmed=_vague(known))
    tag = replace(tag, warmed=(*tag.warmed, warming))
    if warming.selection is None and is_new:
        doubt = Doubt(process.line, "this RUN may fill the cache", "script" if warming.is_unlikely else "filling")
        tag = replace(tag, maybe=True, doubt=doubt)
        folder = replace(folder, maybe=old is None or old.maybe, doubt=doubt)
    files = process.stage.files
    made = replace(process.new(is_folder=True), maybe=folder.maybe)
    process.stage.files = files.put(files.real(warming.cache), folder.updated({CACHE_TAG: tag}), made)


def _vague(tag: Node | None) -> tuple[Warming, ...]:
    """Once something else may have changed the cache, the first stands for all that it may hold."""
    if tag and tag.doubt and tag.doubt.source in ("filling", "script"):
        return tag.warmed
    return tuple(replace(w, selection=None, possible=None, requested=None) for w in tag.warmed[:1]) if tag else ()
