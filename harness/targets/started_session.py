"""A session in a started container. No probe is added to it, so its own shell and tools answer, as its user."""

import re
import secrets
import shlex
import stat
import time
from collections.abc import Mapping, Sequence
from typing import Any

from harness.model import passwd
from harness.model.errors import HarnessError, ImageFault
from harness.model.units import format_duration, format_size, last_lines
from harness.probe.files.globs import is_glob
from harness.probe.files.paths import type_of_mode
from harness.probe.output import KEPT_AT_EACH_END
from harness.targets.answers import Entry, Output, Ran, Rights
from harness.targets.channel import Reply
from harness.targets.protocol import Session, shell_words
from harness.targets.queries import Access, Account, Entries, Query, Read, Run
from harness.targets.started import Started

_MOST_OUTPUT = 2 * KEPT_AT_EACH_END
# A started container has one stream for both. This prints stdout, a mark, stderr, the mark, and the exit code.
_APART = """{{ rest=$(exec 2>&1; (eval "exec $(printf "$1")") >&3 3>&- </dev/null; echo "{mark}$?"); }} 3>&1
printf "{mark}%s" "$rest\""""
# With no other program, and without this shell or the probe that may have started it.
_NAMES = """for each in /proc/[0-9]*; do case $each in /proc/$$ | /proc/$PPID) continue; esac
{{ IFS= read -r name <"$each/comm" && printf '%s\\n' "$name"; }} 2>/dev/null; done; printf {mark}"""
_STATUS = re.compile(r"([0-9a-f]{1,4}):(\d{1,10}):(\d{1,10}):(\d{1,20}):([^:]*):([^:]*)\n", re.ASCII)
_ABSENT = ("No such file or directory", "Not a directory")
_ONE_CHARACTER = re.compile(r"\[([^!^])\]", re.DOTALL)


def only_path(pattern: str) -> str | None:
    """The path that a glob spells out. None if it can match several."""
    return None if is_glob(_ONE_CHARACTER.sub("", pattern)) else _ONE_CHARACTER.sub(r"\1", pattern)


class StartedSession(Session):
    def __init__(self, started: Started, began: float, inspection: Session) -> None:
        """Takes the container, which was started at `began` by time.monotonic()."""
        super().__init__()
        self.started, self.began = started, began
        self.identity = inspection.identity.model_copy(update={"python": None, "user": None, "uid": None})
        self.shortfall, self.stricter_since = inspection.shortfall, inspection.stricter_since
        self.runs_as_the_caller = inspection.runs_as_the_caller
        self.hides_owners = "this target shows every file as the caller's" if self.runs_as_the_caller else None

    def process_names(self, timeout: float) -> list[str]:
        if (parts := self._shell(_NAMES, (), 2, timeout)) is None:
            raise HarnessError(f"could not tell: its processes were not listed within {format_duration(timeout)}")
        return parts[0].decode(errors="replace").splitlines()

    def reproduce(self, argv: Sequence[str], env: Mapping[str, str | None], as_root: bool = False) -> str:
        return self.started.rerun

    def shell_command(self) -> str | None:
        return self.started.rerun

    def close(self) -> None:
        self.alive = False
        self.started.close()

    def _exchange(self, queries: Sequence[Query[Any]]) -> list[Reply]:
        replies = []
        for query in queries:
            try:
                replies.append(Reply(self._answer(query), None, 0))
            except HarnessError as error:
                replies.append(Reply(None, error, 0))
        return replies

    def _answer(self, query: Query[Any]) -> object:
        match query:
            case Run():
                return self._run(shell_words(query.argv, dict(query.env)), query.timeout)
            case Read(offset=0):
                return self._tool(("head", "-c", str(query.size)), query.path, query.timeout)
            case Entries():
                return self._entries(query)
            case Account():
                rows = passwd.rows(self.ask(Read(passwd.FILES[query.table], passwd.LARGEST)))
                return next((row.number for row in rows if row.name == query.name), None)
            case Access():
                path = _path(query.pattern)
                tests = (("/bin/sh", "-c", f'[ -{right} "$0" ] && [ ! -d "$0" -o -x "$0" ]', path) for right in "rw")
                readable, writable = (self._run(argv, query.timeout).succeeded for argv in tests)
                return {path: Rights(readable=readable, writable=writable)}
        raise HarnessError(f"could not tell: {query.operation} cannot be asked of a started container")

    def _entries(self, query: Entries) -> tuple[Entry, ...]:
        path, limit = _path(query.pattern), query.timeout
        if (entry := self._status(path, limit)) is None:
            return ()
        if entry.type == "symlink":
            link = (self._tool(("readlink",), path, limit) or b"").decode(errors="replace").removesuffix("\n")
            target = self._status(path, limit, "-L")
            entry = target if query.follow and target else entry
            entry = entry.model_copy(update={"link": link, "dangling": target is None})
        if entry.type == "file" and query.contains:
            data = self._tool(("cat",), path, limit) or b""
            lacks = tuple(place for place, text in enumerate(query.contains) if text.encode() not in data)
            entry = entry.model_copy(update={"lacks": lacks})
        if entry.type == "file" and query.sha256:
            digest = (self._tool(("sha256sum",), path, limit) or b"").lstrip(b"\\")[:64]
            entry = entry.model_copy(update={"sha256": digest.decode(errors="replace")})
        return (entry,)

    def _status(self, path: str, timeout: float, *options: str) -> Entry | None:
        if (said := self._tool(("stat", *options, "-c", "%f:%u:%g:%s:%U:%G"), path, timeout)) is None:
            return None
        if not (found := _STATUS.fullmatch(said.decode(errors="replace"))):
            raise HarnessError(f"could not tell: the image's stat gave no status of {path}")
        mode, (owner, group) = int(found[1], 16), (None if name == "UNKNOWN" else name for name in found.groups()[4:])
        uid, gid, size = map(int, found.groups()[1:4])
        kind, bits = type_of_mode(mode), stat.S_IMODE(mode)
        return Entry(path=path, type=kind, uid=uid, gid=gid, owner=owner, group=group, mode=bits, size=size)

    def _tool(self, argv: Sequence[str], path: str, timeout: float) -> bytes | None:
        """What it prints of a file. None only if the file is surely absent."""
        ran = self._run(("env", "LC_ALL=C", *argv, path), timeout)
        if ran.succeeded:
            return ran.stdout.head
        said = last_lines(ran.stderr.text, 1) or ran.ending
        if ran.status == 1 and said.endswith(_ABSENT):
            return None
        if ran.status == 1 and said.endswith("Permission denied"):
            message, fix = f"its user may not look at {path}", "change its owner or mode, or those of a folder above it"
            raise ImageFault(message, "a path that the user can read", fix, said, code="file.permissions", subject=path)
        raise HarnessError(f"could not tell: {argv[0]} did not read {path}: {said}", "check it without `inside`")

    def _run(self, argv: Sequence[str], timeout: float) -> Ran:
        began = time.monotonic()
        # In octal, or `pgrep -f server` would always find the shell that runs it.
        parts = self._shell(_APART, ["".join(f"\\{byte:03o}" for byte in shlex.join(argv).encode())], 3, timeout)
        seconds = time.monotonic() - began
        if parts is None:
            return Ran(timed_out=True, seconds=seconds)
        if not re.fullmatch(rb"\d{1,3}", parts[2]):
            raise HarnessError("could not tell: the image's shell gave no exit code")
        stdout, stderr = (Output.model_construct(head=part, size=len(part)) for part in parts[:2])
        return Ran(status=int(parts[2]), seconds=seconds, stdout=stdout, stderr=stderr)

    def _shell(self, script: str, words: Sequence[str], count: int, timeout: float) -> list[bytes] | None:
        """The parts between the marks. None if the time ran out."""
        mark = secrets.token_hex(8)
        # In two pieces, so that a command that lists processes does not print it.
        ran = self.started.run(("/bin/sh", "-c", script.format(mark=f'{mark[:8]}""{mark[8:]}'), "sh", *words), timeout)
        if ran.timed_out:
            return None
        if ran.stdout.size >= _MOST_OUTPUT:
            message = f"could not tell: the answer is over the limit of {format_size(_MOST_OUTPUT)} for `inside`"
            raise HarnessError(message, "use a `command` that prints less")
        if len(parts := (ran.stdout.head + ran.stdout.tail).split(mark.encode())) != count:
            said = ran.start_error or last_lines(ran.stdout.text)
            raise HarnessError("could not tell: /bin/sh does not run in the started container", "ship a shell", said)
        return parts


def _path(pattern: str) -> str:
    if (path := only_path(pattern)) is None:
        raise HarnessError(f"could not tell: {pattern} is a glob, and `inside` takes one path")
    return path
