"""The environment that an ENTRYPOINT builds before it runs its arguments."""

import posixpath
import re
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
    r"""(^|[;&|({]|\s--|\b(exec|eval|then|else|do|tini|dumb-init|(gosu|su-exec) +\S+|(setpriv|env) [^\n]{0,200}?"""
    r"""|(conda|mamba|uv|poetry|pipenv|pixi|pdm) run\b[^\n]{0,200}?))[ \t]*"?\$\{?[@*]""",
    re.MULTILINE,
)
_RUNNERS = ("conda", "mamba", "micromamba", "uv", "poetry", "pipenv", "pixi", "pdm")
# They tell of that one container. In particular it had no GPU, and the checks may have one.
_NOT_CARRIED = re.compile(r"HOSTNAME|PWD|OLDPWD|SHLVL|_|PS1|BASH_FUNC_.*|\w+_VISIBLE_DEVICES|")


def is_bare(argv: tuple[str, ...]) -> bool:
    """A shell or an interpreter with nothing to run."""
    name = words.name_of(argv[0]) if argv else "sh"
    if (text := words.shell_text(argv) if argv else None) and " " not in text.strip():
        return is_bare((text.strip(),))
    is_interpreter = name in (*words.SHELLS, "node", "ipython") or words.PYTHON.fullmatch(name)
    return bool(is_interpreter) and all(re.fullmatch(r"-[ilu]+|--login", word) for word in argv[1:])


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
    changed = {
        name: value for name, value in found.items() if value != own.get(name) and not _NOT_CARRIED.fullmatch(name)
    }
    # A scenario's value stands, and a file that the wrapper made went with its container.
    return {
        name: value
        for name, value in changed.items()
        if (own.get(name) == config.env.get(name) or name == "HOME") and not _is_gone(name, value, session)
    }


def _is_gone(name: str, value: str, session: Session) -> bool:
    is_one_path = re.fullmatch(r"/[\w./+@-]{1,1000}", value) and not name.endswith("PATH")
    return bool(is_one_path) and not session.ask(Entries(value))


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
        return bool(_RUNS_ARGUMENTS.search("\n".join(argv)[: 1 << 16]))
    script = words.script_of(argv) or argv[0]
    path = (
        posixpath.join(config.workdir, script) if "/" in script or script != argv[0] else session.ask(Which((script,)))
    )
    with suppress(HarnessError):
        return bool(path and _RUNS_ARGUMENTS.search((session.ask(Read(path, 1 << 16)) or b"").decode(errors="replace")))
    return False
