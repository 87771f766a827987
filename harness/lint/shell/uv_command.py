"""uv: what a sync leaves in the cache, and beside the project."""

import posixpath
from collections.abc import Sequence
from dataclasses import replace

from packaging.utils import canonicalize_name

from harness.lint.files import Doubt, Node, Warming, ensured, opened
from harness.lint.finding import LineFinding
from harness.lint.selection import EVERY, Selection
from harness.lint.shell.process import Arguments, NotUnderstood, Process
from harness.lint.stage import CACHE_TAG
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
)  # fmt: skip
_AS_VARIABLES = {
    "UV_CACHE_DIR": ("--cache-dir",),
    "UV_PYTHON": ("--python", "-p"),
    "UV_CONFIG_FILE": ("--config-file",),
}
_ANOTHER_SELECTION = ("--package", "--all-packages", "--script", "--python-platform")
_READS_ONLY = ("help", "version", "self", "tree", "")


def uv(process: Process, words: Sequence[str]) -> None:
    arguments, env = Arguments.of(words, _VALUED), process.env
    process.cwd = process.path(arguments.value("--directory") or env.get("UV_WORKING_DIR") or ".")
    env |= {name: value for name, options in _AS_VARIABLES.items() if (value := arguments.value(*options))}
    project = _project(process, process.path(arguments.value("--project") or env.get("UV_PROJECT") or "."))
    settings = UvSettings(process.stage.files, project, env)
    command, second = [*arguments.operands, "", ""][:2]
    if command == "sync" and not arguments.has("--dry-run", "--check"):
        _sync(process, arguments, settings)
    elif command == "run":
        if not arguments.has("--no-sync", "--no-project") and not settings.switch("UV_NO_SYNC"):
            _sync(process, arguments, settings)
        raise NotUnderstood
    elif command in ("lock", "export"):
        _lock(process, arguments, settings)
        for output in arguments.all("-o", "--output-file"):
            process.write(output)
    elif command == "venv":
        _venv(process, second or ".venv")
    elif command == "cache":
        if second == "clean" and arguments.operands[2:]:
            process.doubt(f"{settings.cache}/{CACHE_TAG}", "this RUN cleans some packages out of the cache")
        elif second == "clean":
            process.put(settings.cache, None)
        elif second == "prune" and arguments.has("--ci"):  # it drops every wheel that was downloaded
            process.put(f"{settings.cache}/{CACHE_TAG}", None)
    elif command in ("pip", "python", "tool"):
        cause = f"uv {command} may write there"
        named = (env.get(name, UNKNOWN) for name in ("UV_PYTHON_INSTALL_DIR", "UV_TOOL_DIR", "VIRTUAL_ENV"))
        process.may_add_to([*named, "/usr/local/lib", "/usr/local/bin", f"{env.get('HOME', UNKNOWN)}/.local"], cause)
        process.doubt_named((word for word in words if not word.endswith((".txt", ".toml"))), cause)
        if (command, second) == ("python", "pin"):
            process.write(".python-version")
        elif command == "pip":
            may_warm(process, settings)
    elif command not in (*_READS_ONLY, "sync"):
        raise NotUnderstood


def may_warm(process: Process, settings: UvSettings) -> None:
    """For a command that may fill the cache with anything."""
    if not settings.switch("UV_NO_CACHE") and UNKNOWN not in (cache := process.path(settings.cache)):
        _fill(process, Warming(process.line, cache, by_default=not settings.named_cache))


def _project(process: Process, start: str) -> str:
    folder = start
    while not process.get(f"{folder}/pyproject.toml") and folder != "/":
        folder = posixpath.dirname(folder)
    return folder if process.get(f"{folder}/pyproject.toml") else start


def _sync(process: Process, arguments: Arguments, settings: UvSettings) -> None:
    project = settings.project
    _lock(process, arguments, settings)
    pyproject, lock = (process.get(f"{project}/{name}") for name in ("pyproject.toml", "uv.lock"))
    folder = process.get(project)
    if process.is_sure and folder and folder.line and not (pyproject and lock) and not arguments.has("--script"):
        name = "uv.lock" if pyproject else "pyproject.toml"
        if arguments.operands[0] == "sync" and process.stage.set_at.get("WORKDIR"):  # or else the base may have one
            summary, fix = f"uv sync finds no {name} in {project}", "COPY or bind-mount it there before this RUN"
            process.stage.findings.append(
                LineFinding(
                    process.line,
                    summary,
                    f"{project}/{name}",
                    "nothing there",
                    fix,
                    code="dockerfile.missing-project",
                    subject=f"{project}/{name}",
                )
            )
    is_plain = process.is_sure and not arguments.has(*_ANOTHER_SELECTION) and UNKNOWN not in project
    is_plain = is_plain and not any(UNKNOWN in word for word in arguments.operands)
    selection = _selection(arguments, settings) if is_plain else None
    warming = Warming(
        process.line,
        process.path(settings.cache),
        selection,
        pyproject.content if pyproject else None,
        lock.content if lock else None,
        settings.python,
        process.stage.base,
        by_default=not settings.named_cache,
    )
    if arguments.has("--no-cache", "-n") or settings.switch("UV_NO_CACHE"):
        process.stage.note_warming(warming)
        process.stage.lost[warming] = (process.line, "uv runs with --no-cache or UV_NO_CACHE")
    else:
        _fill(process, warming)
    active = settings.env.get("VIRTUAL_ENV") if arguments.has("--active") else None
    _venv(process, posixpath.join(project, active or settings.env.get("UV_PROJECT_ENVIRONMENT") or ".venv"))
    installs = not arguments.has("--no-install-project", "--no-install-workspace", "--no-install-local")
    source = pyproject.content.read() if pyproject else None
    if installs and (folder := process.get(project)) and (source is None or b"setuptools" in source):
        process.put(project, opened(folder, Doubt(process.line, "building the project may leave files there")))


def _selection(arguments: Arguments, settings: UvSettings) -> Selection | None:
    def names(*options: str) -> set[str]:
        return {canonicalize_name(name) for value in arguments.all(*options) for name in value.split(",")}

    only = names("--only-group") | ({"dev"} if arguments.has("--only-dev") else set())
    no_defaults = only or arguments.has("--no-default-groups") or settings.switch("UV_NO_DEFAULT_GROUPS")
    groups = only | names("--group") | (set() if no_defaults else settings.default_groups)
    groups |= {name for option, name in (("--all-groups", EVERY), ("--dev", "dev")) if arguments.has(option)}
    no_dev = arguments.has("--no-dev") or (settings.switch("UV_NO_DEV") and not arguments.has("--dev"))
    no_groups = names("--no-group") | set(settings.env.get("UV_NO_GROUP", "").split()) | ({"dev"} if no_dev else set())
    extras = names("--extra") | ({EVERY} if arguments.has("--all-extras") else set())
    sets = (extras, groups, names("--no-extra"), no_groups, names("--no-install-package"))
    if any(UNKNOWN in name for names_ in sets for name in names_):
        return None
    return Selection(not only, *map(frozenset, sets))


def _lock(process: Process, arguments: Arguments, settings: UvSettings) -> None:
    if arguments.has("--frozen", "--locked", "--check", "--check-exists", "--dry-run"):
        return
    if settings.switch("UV_FROZEN") or settings.switch("UV_LOCKED"):
        return
    path = f"{settings.project}/uv.lock"
    if (old := process.get(path)) is None or old.maybe or arguments.has("-U", "--upgrade", "-P", "--upgrade-package"):
        process.write(path)
    else:
        process.put(path, replace(old, content=replace(old.content, relocked_at=process.line)), follow=True)


def _filled_folder(process: Process, word: str, cause: str) -> Node:
    """A folder in which uv makes files that are not listed here."""
    fresh = process.new(is_folder=True)
    old = process.get(word)
    folder = replace(ensured(old, fresh), kind="directory")
    rest = Node(None, process.line, fresh.owner, fresh.group, maybe=True, doubt=Doubt(process.line, cause))
    if old and old.rest and (old.rest.owner, old.rest.group) != (rest.owner, rest.group):
        rest = replace(rest, owner=None, group=None)
    return replace(folder, rest=rest)


def _venv(process: Process, word: str) -> None:
    folder = _filled_folder(process, word, "uv fills this venv")
    settings = folder.children.get("pyvenv.cfg") or process.new(is_folder=False)
    process.put(word, folder.updated({"pyvenv.cfg": settings}), follow=True)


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
        doubt = Doubt(process.line, "this RUN may fill the cache")
        tag = replace(tag, maybe=True, doubt=doubt)
        folder = replace(folder, maybe=old is None or old.maybe, doubt=doubt)
    files = process.stage.files
    made = replace(process.new(is_folder=True), maybe=folder.maybe)
    process.stage.files = files.put(files.real(warming.cache), folder.updated({CACHE_TAG: tag}), made)


def _vague(tag: Node | None) -> tuple[Warming, ...]:
    """Of those that may have filled it with anything, only the first is ever told of."""
    return tuple(replace(warming, selection=None) for warming in tag.warmed[:1]) if tag else ()
