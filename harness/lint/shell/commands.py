"""What each program does to files. One that is not listed changes only what it names, unless it is a script."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress

from harness.lint.shell import account_commands, download_commands, file_commands, uv_command
from harness.lint.shell.find_command import find
from harness.lint.shell.process import Arguments, NotUnderstood, Process
from harness.shell.expansion import UNKNOWN

# Their exit status steers a script, so what follows one may not run.
TESTS = frozenset({"test", "[", "[[", "!", "false", "grep", "which", "command", "type", "id", "getent", "cmp", "diff"})
_READ_ONLY = TESTS | {
    ":", "true", "echo", "printf", "cat", "ls", "du", "df", "pwd", "stat", "head", "tail", "wc", "sleep", "date",
    "uname", "whoami", "nproc", "printenv", "readlink", "realpath", "dirname", "basename", "sha256sum", "md5sum", "tr",
    "cut", "ldd", "file", "tree", "sync", "set", "shopt", "ulimit", "trap", "wait", "hash", "nvidia-smi", "chpasswd",
    "passwd", "gpasswd", "jq", "egrep", "uniq", "seq", "expr", "arch", "getconf", "hostname", "lscpu", "lsb_release",
    "free", "nm", "readelf", "objdump", "sha1sum", "sha512sum", "shasum", "base64", "yes", "mktemp", "pkg-config",
}  # fmt: skip
_SYSTEM_INSTALLERS = frozenset({
    "apt", "apt-get", "dpkg", "apk", "dnf", "microdnf", "yum", "zypper", "rpm", "ldconfig", "locale-gen",
    "update-ca-certificates", "update-alternatives", "add-apt-repository", "apt-key", "apt-mark", "apt-cache",
    "dpkg-reconfigure", "dpkg-query", "dpkg-architecture", "debconf-set-selections", "update-locale", "tdnf",
})  # fmt: skip
_BUILD_TOOLS = ("make", "just", "ninja")
_INTERPRETERS = ("python", "node", "perl", "ruby", "uv", "uvx")
_INSTALLS = frozenset({"install", "download", "add", "create", "fetch", "pull", "setup", "--install"})
_SCRIPT = re.compile(r"\S+\.(py|sh|bash|run|pl|js)")
_CONDA_READS = frozenset({"clean", "list", "info", "config", "--version"})
_PIP_WRITES = ("-t", "--target", "--prefix", "--root", "-d", "--dest", "-w", "--wheel-dir", "--python")


def _install_system_packages(process: Process, words: Sequence[str]) -> None:
    if {"download", "source", "-x", "--extract"} & set(words):
        raise NotUnderstood
    process.may_add_to(("/usr", "/etc", "/var"), "a package may put it there")


def _pip(process: Process, words: Sequence[str]) -> None:
    arguments = Arguments.of(words, (*_PIP_WRITES, "-r", "--requirement", "-c", "--constraint", "-f", "--find-links"))
    cause, env = "pip may put it there", process.env
    if {"download", "wheel"} & set(arguments.operands) and not arguments.has(*_PIP_WRITES):
        process.may_fill(".", cause)
    homes = [f"{env['HOME']}/{name}" for name in (".local", ".cache/pip") if "HOME" in env]
    process.may_add_to(("/usr/local", *homes, *filter(None, [env.get("VIRTUAL_ENV")])), cause)
    for folder in arguments.all(*_PIP_WRITES):
        process.doubt(folder, cause, may_vanish=False)
    uv_command.build_local(process, arguments.operands[1:])


def _conda(process: Process, words: Sequence[str]) -> None:
    if "run" in words[:1]:
        raise NotUnderstood
    if not _CONDA_READS.isdisjoint(words[:1]):
        return
    roots = filter(None, map(process.env.get, ("MAMBA_ROOT_PREFIX", "CONDA_PREFIX", "CONDA_DIR", "HOME")))
    for folder in roots:
        process.may_create(folder, "conda may put it there")
    for folder in Arguments.of(words, ("-p", "--prefix")).all("-p", "--prefix"):
        process.may_fill(folder, "conda may put it there")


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
        case ["-m", "compileall", *rest]:
            for folder in Arguments.of(rest, ("-j", "-x", "-o", "-r")).operands:
                process.may_fill(folder, "this RUN writes bytecode there", deep=True)
        case _:
            raise NotUnderstood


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
    "find": find,
    "rsync": file_commands.copy_somehow,
    "curl": download_commands.curl,
    "wget": download_commands.wget,
    "git": download_commands.git,
    "tar": download_commands.tar,
    "unzip": download_commands.unzip,
    **dict.fromkeys(("conda", "mamba", "micromamba"), _conda),
    **dict.fromkeys(_SYSTEM_INSTALLERS, _install_system_packages),
}


def apply(process: Process, program: str, words: Sequence[str]) -> None:
    name = re.sub(r"^(python|pip)[\d.]+$", r"\1", program.rpartition("/")[2])
    is_question = list(words) in (["--version"], ["--help"], ["-V"], ["version"])
    if name in _READ_ONLY or is_question or (name in ("awk", "sort") and {"-i", "-o"}.isdisjoint(words)):
        return None
    if name.startswith(("pip", "python")) and "/bin/" in program and not program.startswith(("/usr/", "/bin/")):
        process.may_add_to([program.rpartition("/bin/")[0]], f"{name} may write to its own venv")
    with suppress(NotUnderstood):
        if name in _MODELLED:
            return _MODELLED[name](process, words)
    with suppress(NotUnderstood):
        if name in ("cp", "ln", "install"):
            return file_commands.copy_somehow(process, words)
    unknown(process, name, [*words, process.stdin], is_script=name not in _MODELLED and _is_script(process, program))
    return None


def _is_script(process: Process, program: str) -> bool:
    """Rather than a program that the base or a package brought."""
    if UNKNOWN in program.rpartition("/")[2] or _SCRIPT.fullmatch(program) or program in _BUILD_TOOLS:
        return True
    node = process.get(program if "/" in program else f"/usr/local/bin/{program}")
    return bool(node and node.content.is_known) or ("/" in program and not re.search(r"/s?bin/[^/]+$", program))


def unknown(process: Process, name: str, words: Sequence[str], is_script: bool = False) -> None:
    """A script may also change the folder that it runs in, and make files anywhere."""
    text, said = " ".join(words), f"this RUN's `{name[:40]}`"
    runs_uv = bool(re.search(r"\buv\b.* (sync|run|pip)\b", text[:4096]))
    is_script = is_script or runs_uv or (name in _INTERPRETERS and any(map(_SCRIPT.fullmatch, words)))
    if name in _BUILD_TOOLS:
        process.cwd = process.path(Arguments.of(words, ("-C",)).value("-C") or ".")
    if is_script or name == "source" or re.search(r"user(add|del)|(add|del)user|passwd", f"{name} {text}"):
        process.stage.knows_its_users = False
    if is_script or name == "source":
        uv_command.may_warm_by_script(process, words, surely=runs_uv, only_if_none=not is_script)
    process.doubt_named(words, f"{said} names it or a folder above it")
    if is_script and not process.is_of_the_base("."):
        process.doubt(".", f"{said} is a script that runs there")
    if is_script or name in (*_INTERPRETERS, "source", "eval") or not _INSTALLS.isdisjoint(words[:3]):
        process.may_create("/", f"{said} may make it")
    elif process.cwd != "/" and name not in _MODELLED:  # every RUN with no WORKDIR is there
        process.may_create(".", f"{said} runs there, and may make it")
