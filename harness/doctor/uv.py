"""Finds the runner's uv, and runs its cache commands without ever overriding or outwaiting a job."""

import os
import re
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass

from harness.model.errors import HarnessError
from harness.model.interrupts import uninterrupted
from harness.model.units import format_duration, format_status, last_lines
from harness.model.waits import waiting_for

_FIRST_TO_LOCK = (0, 8, 19)
_LONGEST_SECONDS = 3600
_LOG_LINE = re.compile(r"^(DEBUG|INFO) .*\n", re.MULTILINE)
_WAITING = re.compile(rb"^INFO Waiting to acquire .*\n\Z", re.MULTILINE)
_NAME_ONE = "put the uv that jobs use on PATH, or name it with --uv"


class CacheInUse(Exception):
    """A job took the cache's lock first. Nothing was removed."""


@dataclass(frozen=True)
class Uv:
    path: str
    version: tuple[int, ...]

    def __str__(self) -> str:
        return "uv " + ".".join(map(str, self.version))

    @property
    def locks(self) -> bool:
        return self.version >= _FIRST_TO_LOCK

    def shrink(self, cache: str, command: Sequence[str]) -> None:
        """A signal waits for the end: a half-removed wheel is one that uv would install without complaint."""
        # Older releases end `clean` by removing the folder, with its owner and mode. The dot makes that part fail.
        folder = os.path.join(os.path.realpath(cache), ".")
        env = {name: value for name, value in os.environ.items() if not name.startswith(("UV_", "RUST_LOG"))}
        what = f"`uv cache {' '.join(command)}`, which a signal does not stop halfway"
        with uninterrupted(), waiting_for(what):
            process = subprocess.Popen(
                [self.path, "cache", *command, "--cache-dir", folder, "--no-config", "--verbose"],
                cwd="/",
                env={**env, "UV_LOCK_TIMEOUT": "0", "NO_COLOR": "1"},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            said = _LOG_LINE.sub("", _finish(process).decode(errors="replace"))
        if process.returncode and "waiting for lock" in said:
            raise CacheInUse
        if process.returncode and f"failed to remove directory `{folder}`" not in said:
            message = f"`uv cache {' '.join(command)}` failed with {format_status(process.returncode)}"
            raise HarnessError(message, "run doctor as the user who owns the cache's files", last_lines(said))


def find(candidates: Sequence[str]) -> Uv:
    if not candidates:
        raise HarnessError("there is no uv to ask", _NAME_ONE, "none on PATH, outside the environment being checked")
    said = _output(candidates[0], "--version")
    if not (version := re.match(r"uv (\d+)\.(\d+)\.(\d+)", said)):
        raise HarnessError(f"{candidates[0]} is not uv", _NAME_ONE, f"its version is: {last_lines(said, 1)}")
    return Uv(candidates[0], tuple(map(int, version.groups())))


def default_cache(candidates: Sequence[str]) -> str:
    """Only uv knows what its settings files say. With no uv to ask, its documented defaults stand."""
    if named := os.environ.get("UV_CACHE_DIR"):
        return os.path.abspath(named)
    if candidates:
        return os.path.abspath(_output(candidates[0], "cache", "dir").removesuffix("\n"))
    return os.path.abspath(os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "uv"))


def _output(*argv: str) -> str:
    try:
        with waiting_for(f"`{' '.join(argv)}`"):
            done = subprocess.run(
                argv, capture_output=True, errors="surrogateescape", timeout=30, stdin=subprocess.DEVNULL
            )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise HarnessError(f"{argv[0]} does not run", _NAME_ONE, str(error)) from None
    if done.returncode:
        found = last_lines(done.stderr) or format_status(done.returncode)
        raise HarnessError(f"`{' '.join(argv)}` failed", f"fix what it names, or {_NAME_ONE}", found)
    return done.stdout


def _finish(process: "subprocess.Popen[bytes]") -> bytes:
    """Some releases wait for the lock for ever. One that waits has removed nothing, so it is safe to stop."""
    deadline = time.monotonic() + _LONGEST_SECONDS
    try:
        while time.monotonic() < deadline:
            try:
                return process.communicate(timeout=0.2)[0]
            except subprocess.TimeoutExpired as so_far:
                if _WAITING.search(so_far.output or b""):
                    raise CacheInUse from None
    finally:
        process.kill()
        process.wait()
    fix = "fix the disk, then empty the cache, which may now hold half-removed packages: uv cache clean"
    raise HarnessError("uv did not finish", fix, f"still running after {format_duration(_LONGEST_SECONDS)}")
