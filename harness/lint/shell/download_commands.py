"""curl, wget, git, tar and unzip, which write where they run unless they are told of another place."""

import posixpath
import re
from collections.abc import Iterable, Sequence

from harness.lint.shell.process import Arguments, NotUnderstood, Process
from harness.shell.expansion import UNKNOWN

_CURL_WRITES = ("-o", "--output", "-D", "--dump-header", "-c", "--cookie-jar")
_CLONE_OPTIONS = ("-b", "--branch", "--depth", "-j", "--jobs", "-o", "--origin", "--filter", "--config", "--revision")
_GIT_LEAVES_FILES = ("config", "lfs", "fetch", "remote", "init", "rev-parse", "describe", "log", "status", "version")
# Installers that are piped to a shell, and fill only these folders. `~` is the home.
_INSTALLERS = {
    "https://astral.sh/": ("~/.local/bin", "~/.cargo/bin", "~/.config/uv"),
    "https://github.com/astral-sh/uv/releases/": ("~/.local/bin", "~/.cargo/bin", "~/.config/uv"),
    "https://sh.rustup.rs": ("~/.cargo", "~/.rustup"),
    "https://deb.nodesource.com/": ("/etc", "/usr", "/var"),
}
_INSTALL_VARIABLES = ("UV_INSTALL_DIR", "UV_UNMANAGED_INSTALL", "XDG_BIN_HOME", "CARGO_HOME", "RUSTUP_HOME")


def curl(process: Process, words: Sequence[str]) -> None:
    arguments = Arguments.of(words, (*_CURL_WRITES, "--output-dir", "-H", "-u", "-X"))
    names = arguments.all(*_CURL_WRITES)
    if arguments.has("-O", "--remote-name", "--remote-name-all"):
        names += [UNKNOWN] if arguments.has("-J", "--remote-header-name") else _remote_names(arguments.operands)
    _save(process, arguments.value("--output-dir"), names)


def wget(process: Process, words: Sequence[str]) -> None:
    arguments = Arguments.of(words, ("-O", "--output-document", "-P", "--directory-prefix", "-i", "--input-file"))
    folder = arguments.value("-P", "--directory-prefix")
    if names := arguments.all("-O", "--output-document"):
        _save(process, None, names)
    elif arguments.has("-r", "--recursive", "-m", "--mirror", "-i", "--input-file", "--content-disposition"):
        _unpack(process, folder, "wget")
    elif not arguments.has("--spider"):
        _save(process, folder, _remote_names(arguments.operands))


def git(process: Process, words: Sequence[str]) -> None:
    common = Arguments.of(words, ("-C", "-c"), first_only=True)
    process.cwd = process.path(common.value("-C") or ".")
    match common.operands:
        case ["clone", *rest] if operands := Arguments.of(rest, ("-c", *_CLONE_OPTIONS)).operands:
            name = posixpath.basename(operands[0].rstrip("/")).removesuffix(".git")
            process.doubt(operands[-1] if operands[1:] else f"./{name}", "git clones a repository there")
        case ["submodule", *_]:
            _unpack(process, None, "git")
        case [command, *_] if command not in _GIT_LEAVES_FILES:
            process.doubt(".", f"git {command[:40]} may change it")
        case _:
            for folder in (".git", f"{process.env.get('HOME', UNKNOWN)}/.gitconfig", "/etc/gitconfig"):
                process.may_create(folder, "git may make it")


def tar(process: Process, words: Sequence[str]) -> None:
    if words and not words[0].startswith("-"):  # as in `tar xzf`
        words = [f"-{words[0]}", *words[1:]]
    arguments = Arguments.of(words, ("-f", "--file", "-C", "--directory"))
    if arguments.has("-x", "--extract", "--get"):
        _unpack(process, arguments.value("-C", "--directory"), "tar")
    elif arguments.has("-c", "--create") and not arguments.has("--remove-files"):
        _save(process, None, arguments.all("-f", "--file"))
    elif not arguments.has("-t", "--list"):
        raise NotUnderstood


def unzip(process: Process, words: Sequence[str]) -> None:
    _unpack(process, Arguments.of(words, ("-d",)).value("-d"), "unzip")


def ran_known_installer(process: Process, download: Sequence[str], shell: Sequence[str]) -> bool:
    """For `curl URL | sh`, with the words on each side of the pipe."""
    known = [folders for start, folders in _INSTALLERS.items() if any(word.startswith(start) for word in download)]
    if not known or download[0] not in ("curl", "wget") or {"sh", "bash"}.isdisjoint(shell):
        return False
    env, home = process.env.new_child(dict(word.split("=", 1) for word in shell if "=" in word)), process.user.home
    folders = [folder.replace("~", env.get("HOME", home)) for folder in known[0]]
    process.may_add_to([*folders, *filter(None, map(env.get, _INSTALL_VARIABLES))], "an installer may put it there")
    return True


def _remote_names(operands: Iterable[str]) -> list[str]:
    urls = (re.split(r"[?#]", word)[0] for word in operands if "://" in word or UNKNOWN in word)
    return [posixpath.basename(url) or "index.html" for url in urls]


def _save(process: Process, folder: str | None, names: Iterable[str]) -> None:
    for name in names:
        if name != "-":
            process.write(posixpath.join(folder, name) if folder else name)


def _unpack(process: Process, folder: str | None, program: str) -> None:
    """What is there may be overwritten only in a folder that it names."""
    cause = f"{program} may put it there"
    if process.is_of_the_base(folder or "."):
        process.may_create(folder or ".", cause)
    elif folder:
        process.doubt(folder, cause, may_vanish=False)
    else:
        process.may_fill(".", cause)
