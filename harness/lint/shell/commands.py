"""What each program does to files. One that is not listed may change whatever it names, and where it runs."""

import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from itertools import islice, pairwise, takewhile

from harness.lint.shell import account_commands, file_commands, uv_command
from harness.lint.shell.process import Arguments, NotUnderstood, Process
from harness.lint.uv_settings import UvSettings

# Their exit status steers a script, so what follows one may not run.
TESTS = frozenset({"test", "[", "[[", "!", "false", "grep", "which", "command", "type", "id", "getent", "cmp", "diff"})
_READ_ONLY = TESTS | {
    ":", "true", "echo", "printf", "cat", "ls", "du", "df", "pwd", "stat", "head", "tail", "wc", "sleep", "date",
    "uname", "whoami", "nproc", "printenv", "readlink", "realpath", "dirname", "basename", "sha256sum", "md5sum", "tr",
    "cut", "ldd", "file", "tree", "sync", "set", "shopt", "ulimit", "trap", "wait", "hash", "nvidia-smi", "chpasswd",
    "passwd", "gpasswd",
}  # fmt: skip
_SYSTEM_INSTALLERS = frozenset({
    "apt", "apt-get", "dpkg", "apk", "dnf", "microdnf", "yum", "zypper", "rpm", "ldconfig", "locale-gen",
    "update-ca-certificates", "update-alternatives", "add-apt-repository",
})  # fmt: skip
_BYTECODE = {"__pycache__", "*.pyc", "*.pyo", "*.py[co]"}  # a cache is as warm without it
_MOST_FOUND = 20_000
_PIP_WRITES = ("-t", "--target", "--prefix", "--root", "-d", "--dest", "-w", "--wheel-dir", "--python")


def _install_system_packages(process: Process, words: Sequence[str]) -> None:
    if {"download", "source", "-x", "--extract"} & set(words):
        raise NotUnderstood
    process.may_add_to(("/usr", "/etc", "/var"), "a package may put it there")


def _pip(process: Process, words: Sequence[str]) -> None:
    arguments = Arguments.of(words, (*_PIP_WRITES, "-r", "--requirement", "-c", "--constraint", "-f", "--find-links"))
    if {"download", "wheel"} & set(arguments.operands) or any(word.startswith(".") for word in arguments.operands):
        raise NotUnderstood
    cause, env = "pip may put it there", process.env
    homes = [f"{env['HOME']}/{name}" for name in (".local", ".cache/pip") if "HOME" in env]
    process.may_add_to(("/usr/local", *homes, *filter(None, [env.get("VIRTUAL_ENV")])), cause)
    for folder in arguments.all(*_PIP_WRITES):
        process.doubt(folder, cause, may_vanish=False)
    process.doubt_named((word for word in arguments.operands if not word.endswith(".whl")), cause)


def _python(process: Process, words: Sequence[str]) -> None:
    match list(words):
        case ["-m", "pip", *rest]:
            _pip(process, rest)
        case ["-m", "uv", *rest]:
            uv_command.uv(process, rest)
        case ["-m", "venv", *rest]:
            for folder in Arguments.of(rest, ("--prompt",)).operands:
                process.doubt(folder, "this RUN makes a venv there")
                process.write(f"{folder}/pyvenv.cfg")
        case ["--version" | "-V"]:
            pass
        case _:
            raise NotUnderstood


def _find(process: Process, words: Sequence[str]) -> None:
    names = [name for option, name in pairwise(words) if option == "-name"]
    removes = "-delete" in words or ("-exec", "rm") in pairwise(words)
    if removes and names and set(names) <= _BYTECODE and not {"!", "-not", "-o"} & set(words):
        for top in takewhile(lambda word: not word.startswith("-"), words):
            for path, _ in islice(folder.walk() if (folder := process.get(top)) else (), _MOST_FOUND):
                if fnmatchcase(path.rpartition("/")[2], names[0]):
                    process.doubt(f"{top}/{path}", "find may remove it")
    elif any(word.startswith(("-delete", "-exec", "-ok", "-fprint", "-fls")) for word in words):
        process.doubt_named(words if words and not words[0].startswith("-") else [".", *words], "find may change it")


_MODELLED: dict[str, Callable[[Process, Sequence[str]], None]] = {
    "rm": file_commands.rm,
    "rmdir": file_commands.rmdir,
    "mkdir": file_commands.mkdir,
    "touch": file_commands.touch,
    "tee": file_commands.tee,
    "sed": file_commands.sed,
    "chown": file_commands.chown,
    "chgrp": file_commands.chgrp,
    "chmod": file_commands.chmod,
    "ln": file_commands.ln,
    "mv": file_commands.mv,
    "cp": file_commands.cp,
    "install": file_commands.install,
    "useradd": account_commands.useradd,
    "adduser": account_commands.adduser,
    "groupadd": account_commands.groupadd,
    "addgroup": account_commands.groupadd,
    "usermod": account_commands.usermod,
    "groupmod": account_commands.usermod,
    "uv": uv_command.uv,
    "pip": _pip,
    "python": _python,
    "find": _find,
    **dict.fromkeys(_SYSTEM_INSTALLERS, _install_system_packages),
}


def apply(process: Process, program: str, words: Sequence[str]) -> None:
    name = re.sub(r"^(python|pip)[\d.]+$", r"\1", program.rpartition("/")[2])
    if name in _READ_ONLY:
        return
    try:
        if name not in _MODELLED:
            raise NotUnderstood
        _MODELLED[name](process, words)
    except NotUnderstood:
        unknown(process, name, [*words, process.stdin], is_script=name not in _MODELLED and "/" in program)
    if name.startswith(("pip", "python")) and "/bin/" in program and not program.startswith(("/usr/", "/bin/")):
        process.may_add_to([program.rpartition("/bin/")[0]], f"{name} may write to its own venv")


def unknown(process: Process, name: str, words: Sequence[str], is_script: bool = False) -> None:
    cause = f"this RUN's `{name[:40]}` names it or a folder above it, or runs there"
    text = " ".join(words)
    runs_a_script = is_script or name in ("make", "just", "sh", "bash", "source") or bool(re.search(r"\.py\b", text))
    if runs_a_script or re.search(r"user(add|del)|(add|del)user|passwd", f"{name} {text}"):
        process.stage.knows_its_users = False
    if runs_a_script or re.search(r"\buv\b.* (sync|run|pip)\b", text[:4096]):
        uv_command.may_warm(process, UvSettings(process.stage.files, process.cwd, process.env))
    process.doubt_named(words, cause)
    if process.cwd != "/":  # every RUN with no WORKDIR is there
        process.doubt(".", cause)
