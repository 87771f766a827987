"""One sync in one session, with the cache marked before it so that its writes can be counted after."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from harness.checks.uv.sync.invocation import Invocation
from harness.checks.uv.sync.keys import Verify
from harness.checks.uv.sync.log import SyncLog
from harness.checks.uv.sync.measurement import Mark, Measure, Measured, Release
from harness.model.errors import ImageFault
from harness.targets.answers import Ran
from harness.targets.channel import Unanswered
from harness.targets.protocol import Session


@dataclass(frozen=True)
class Attempt:
    session: Session
    sync: Invocation
    cache_dir: str | None
    buckets: Sequence[str]  # of the cache, before the sync
    ran: Ran
    log: SyncLog

    def measure(self, timeout: float, verify: Verify = "none", exclude: Sequence[str] = ()) -> Measured:
        prepared = bool(self.log.uncached or self.log.building)
        cache = self.cache_dir or os.devnull
        try:
            return self.session.ask(Measure(self.sync.venv, cache, prepared, verify, tuple(exclude), timeout=timeout))
        except Unanswered as error:
            if error.fault != "denied":
                raise
            user, fix = self.session.identity.name, "COPY --chown the whole cache to this user"
            raise ImageFault(
                f"{user} cannot read the new venv: {error.cause}",
                "readable files",
                fix,
                code="uv-sync.venv",
                subject=self.sync.project,
            ) from None

    def discard(self, timeout: float) -> None:
        if self.session.alive:
            self.session.ask(Release(timeout=timeout))


def attempt(session: Session, sync: Invocation, timeout: float, allow_build: Sequence[str]) -> Attempt:
    cache_dir = sync.cache_dir(session)
    buckets = session.ask(Mark(cache_dir or os.devnull))
    return Attempt(session, sync, cache_dir, buckets, *sync.run(session, timeout, allow_build))
