"""The environment that an ENTRYPOINT builds before it runs its arguments."""

import posixpath
import re
import shlex
from collections.abc import Mapping
from contextlib import closing, suppress

from harness.checks.workload.entrypoint import words
from harness.checks.workload.start.log import Log
from harness.checks.workload.start.watch import Watch
from harness.model.errors import HarnessError
from harness.model.image import ImageConfig
from harness.targets.protocol import Backend, Session
from harness.targets.queries import Entries, Read, Which
from harness.targets.started import Command

_SECONDS = 60
_MARK = "harness-environment "
# From /proc, since Python adds to its own. In short lines, which stay whole where another process prints too.
_PRINT = f"""
print()
for item in open('/proc/self/environ', 'rb').read().split(b'\\0'): print({_MARK!r} + item.hex(), flush=True)
print({_MARK!r} + 'end', flush=True)
"""
_RUNS_ARGUMENTS = re.compile(
    r"""(^|[;&|{]|(?<!=)\(|\s--|sh +-\w*c|entry[\w.-]{0,30}|\b(exec|eval|then|else|do|tini|dumb-init"""
    r"""|(gosu|su-exec) +\S+|(setpriv|env)( +(-\S+|\w+=\S*)){1,20}"""
    r"""|(conda|mamba|uv|poetry|pipenv|pixi|pdm) run( +(-[npe] \S+|--(name|prefix) \S+|-\S+)){0,10}))"""
    r"""[ \t]*"?\$\{?[@*]""",
    re.MULTILINE,
)
_RUNNERS = ("conda", "mamba", "micromamba", "uv", "poetry", "pipenv", "pixi", "pdm")
# They tell of that one container. In particular it had no GPU, and the checks may have one.
_NOT_CARRIED = re.compile(r"HOSTNAME|PWD|OLDPWD|SHLVL|_|PS1|BASH_FUNC_.*|\w+_VISIBLE_DEVICES|")


def is_bare(argv: tuple[str, ...]) -> bool:
    """A shell or an interpreter with nothing to run."""
    if not argv or (words.is_init(argv[0]) and not words.wrapped(argv)):
        return True
    if (text := words.shell_text(argv)) is not None:
        return len(text) < 100 and is_bare(tuple(text.split()))
    name = words.name_of(argv[0])
    is_interpreter = name in (*words.SHELLS, "node", "ipython") or words.PYTHON.fullmatch(name)
    return bool(is_interpreter) and all(re.fullmatch(r"-[ilu]+|--(login|norc|noprofile)", word) for word in argv[1:])


def environment(backend: Backend, config: ImageConfig, session: Session) -> dict[str, str]:
    """What differs from the image's own variables. Empty if it is no wrapper, or never runs its arguments."""
    if not (python := session.identity.python) or not _is_wrapper(config, session):
        return {}
    log = Log(f"^{_MARK}end$")
    command = Command((python, "-I", "-S", "-c", _PRINT), is_isolated=True)
    with suppress(HarnessError), closing(backend.start(command, log.add)) as started:  # `start` tells what is wrong
        watch = Watch(started, log, _SECONDS, lambda: None)
        watch.until(lambda: log.has_match or watch.is_idle())
    printed = re.findall(rf"^{_MARK}((?:[0-9a-f]{{2}})+)$", log.text if log.has_match else "", re.MULTILINE)
    found = dict(bytes.fromhex(item).decode(errors="replace").partition("=")[::2] for item in printed)
    own = session.identity.env
    # Finding no GPU, a wrapper may have fallen back on the CPU, or on the driver's stub.
    found = {name: value for name, value in found.items() if value.lower() != "cpu"}
    if "/stubs" in (libraries := found.get("LD_LIBRARY_PATH", "")) and "/stubs" not in own.get("LD_LIBRARY_PATH", ""):
        found["LD_LIBRARY_PATH"] = ":".join(folder for folder in libraries.split(":") if "/stubs" not in folder)
    changed = {
        name: value for name, value in found.items() if value != own.get(name) and not _NOT_CARRIED.fullmatch(name)
    }
    # A scenario's value stands, and a file that the wrapper made went with its container.
    return {
        name: value
        for name, value in changed.items()
        if (own.get(name) == config.env.get(name) or name == "HOME") and not _is_gone(name, value, session)
    }


def through_the_entrypoint(rerun: str, wrapped: Mapping[str, str]) -> str:
    """The command with the wrapper in place of its variables, any of which may be a secret."""
    given, own = shlex.split(rerun), {f"{name}={value}" for name, value in wrapped.items()}
    if own.isdisjoint(given):
        return rerun
    pairs = zip(given, [*given[1:], ""], strict=True)
    dropped = {"--entrypoint=", *own}
    return shlex.join(word for word, after in pairs if word not in dropped and not (word == "-e" and after in own))


def _is_gone(name: str, value: str, session: Session) -> bool:
    is_one_path = re.fullmatch(r"/[\w./+@-]{1,1000}", value) and not name.endswith("PATH")
    return bool(is_one_path) and not session.ask(Entries(value))


def runs_its_arguments(script: str) -> bool:
    text = re.sub(r"(?m)^[ \t]*#.*", "", script[: 1 << 16]).replace("\\\n", " ")
    return bool(_RUNS_ARGUMENTS.search(text))


def _is_wrapper(config: ImageConfig, session: Session) -> bool:
    """Told from its text: to give a server the arguments of a wrapper would start it a second time."""
    argv = config.entrypoint
    if not any(argv) or is_bare(argv):
        return False
    while inner := tuple(words.wrapped(argv)):
        argv = inner
    name = words.name_of(argv[0])
    if name == "env":
        return True
    if words.is_init(name):
        return False
    if config.cmd and is_bare(config.cmd):
        return True
    if name in _RUNNERS and "run" in argv:
        return argv[-1].startswith("-") or argv[-1] == "run" or argv[-2] in ("-n", "--name", "-p", "--prefix", "-e")
    if name in words.SHELLS and any(re.fullmatch(r"-\w*c", word) for word in argv):
        return runs_its_arguments("\n".join(argv))
    script = words.script_of(argv) or argv[0]
    path = (
        posixpath.join(config.workdir, script) if "/" in script or script != argv[0] else session.ask(Which((script,)))
    )
    with suppress(HarnessError):
        return bool(path and runs_its_arguments((session.ask(Read(path, 1 << 16)) or b"").decode(errors="replace")))
    return False
