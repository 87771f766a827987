"""The shell commands that are under way in one container."""

from dataclasses import dataclass

from pydantic import Base64Bytes

from harness.checks.code import Runtime
from harness.model.errors import HarnessError
from harness.model.report import Record
from harness.targets.queries import DEFAULT_TIMEOUT, Env, Query, Run

_WITHOUT_PROBE_SECONDS = 3600


class Progress(Record):
    job: int
    stdout: Base64Bytes = b""
    stderr: Base64Bytes = b""
    status: int | None = None  # once it has ended; negative for a signal
    refusal: str | None = None


@dataclass(frozen=True)
class Advance(Query[tuple[Progress, ...]]):
    """The timeout is how long to wait for a command to end, and ends none."""

    operation, returns, keeps_its_own_time = "process.shell.advance", tuple[Progress, ...], True
    start: tuple[tuple[int, bytes, Env, str | None], ...]
    cancel: tuple[int, ...]
    keep_home: bool

    @property
    def patience(self) -> float:
        return DEFAULT_TIMEOUT


@dataclass(frozen=True)
class AdvanceAsRoot(Advance):
    as_root = True


class Shell:
    def __init__(self, runtime: Runtime, keep_home: bool) -> None:
        """`keep_home` says that the image sets HOME, which is then the same for every user."""
        self.running: dict[int, str | None] = {}  # by job, the user that it was asked to run as
        self._runtime = runtime
        self._keep_home = keep_home
        self._has_begun = False
        self._starting: dict[int, bytes] = {}
        self._cancelled: dict[int, str | None] = {}

    @property
    def is_busy(self) -> bool:
        return bool(self.running or self._cancelled)

    def start(self, job: int, command: bytes, user: str | None) -> None:
        self._starting[job], self.running[job] = command, user

    def cancel(self, job: int) -> None:
        user = self.running.pop(job)
        if self._starting.pop(job, None) is None:
            self._cancelled[job] = user

    def advance(self, wait: float) -> list[Progress]:
        session, env = self._runtime.session, self._runtime.env
        starting = [(job, command, env, self.running[job]) for job, command in self._starting.items()]
        cancelled, self._starting, self._cancelled = self._cancelled, {}, {}
        news: list[Progress] = []
        if session.identity.python is None:
            news += (self._without_probe(*job) for job in starting)
        else:  # only root's probe can become another user
            probes = {user is not None for user in (*self.running.values(), *cancelled.values())}
            if not self._has_begun:  # until the user's probe has run something, a pod asks root in another container
                probes, self._has_begun = {False, *probes}, True
            for as_root in sorted(probes):
                start = tuple(job for job in starting if (job[3] is not None) == as_root)
                query = AdvanceAsRoot if as_root else Advance
                news += session.ask(query(start, tuple(cancelled), self._keep_home, timeout=wait))
        news = [progress for progress in news if progress.job in self.running]
        for progress in news:
            if progress.status is not None or progress.refusal:
                self.running.pop(progress.job, None)
        return news

    def _without_probe(self, job: int, command: bytes, env: Env, user: str | None) -> Progress:
        if user is not None:
            return Progress(job=job, refusal="only an image with Python can run a command as another user")
        argv = ("/bin/sh", "-c", command.decode(errors="replace"))
        ran = self._runtime.session.ask(Run(argv, env, timeout=_WITHOUT_PROBE_SECONDS))
        if ran.start_error:
            return Progress(job=job, refusal=f"/bin/sh: {ran.start_error}")
        if ran.status is None:
            raise HarnessError("could not tell how a command ended")
        if ran.stdout.dropped or ran.stderr.dropped:
            return Progress(job=job, refusal="in an image with no Python, a command may print 8 MiB at most")
        stdout, stderr = (output.head + output.tail for output in (ran.stdout, ran.stderr))
        return Progress.model_construct(job=job, stdout=stdout, stderr=stderr, status=ran.status)
