"""Says why a sync failed, in the terms of the Dockerfile that warmed the cache."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from harness.checks.uv.sync.formats import Mismatch
from harness.checks.uv.sync.log import Packages, SyncLog
from harness.model.report import Finding
from harness.model.units import count, format_duration, last_lines, listing, shortened

_BROKEN_WHEEL = re.compile(r"Failed to install: `?([\w.]{1,200})-.*\n.*(?:RECORD|dist-info|wheel is invalid)")


def rewarm(name: str) -> str:
    return f"run `uv cache clean {name}` and warm it again, and drop any step that strips or prunes files in the cache"


@dataclass(frozen=True)
class Failure:
    project: str
    log: SyncLog
    ending: str
    user: str
    cache_dir: str | None
    warm_command: str
    missing: Packages
    built: Packages
    foreign: Mismatch | None
    notes_on: Callable[[str], Sequence[str]]
    other_caches: Callable[[], Sequence[str]]
    pythons: Callable[[], Sequence[str]]

    def problems(self) -> Iterator[Finding]:
        if self.foreign:
            yield self._another_format(self.foreign)
            return
        lacking = {**self.missing, **self.built}
        if said := [line for line in self.log.undecodable if not lacking or any(name in line for name in lacking)]:
            yield self._undecodable(said)
            return
        if built := self.built:
            yield Finding(
                code="uv-sync.would-build",
                subject=next(iter(built)),
                summary=f"{listing(self._named(built))} would be built from source",
                expected="a wheel in the cache for every package",
                found="uv began to build it, and was stopped",
                fix="warm the cache with the same uv, Python and build settings (config-settings and "
                "extra-build-variables are in its key), or list the package in `allow_build`",
            )
        if self.missing:
            yield self._missing_packages()
        if not built and not self.missing:
            yield self._other()

    def _named(self, packages: Packages) -> list[str]:
        def named(name: str, version: str) -> str:
            notes = self.notes_on(name)
            return f"{name} {version}".strip() + (f" ({'; '.join(notes)})" if notes else "")

        return [named(name, version) for name, version in packages.items()]

    def _another_format(self, foreign: Mismatch) -> Finding:
        lacking = self._named({**self.missing, **self.built})
        return Finding(
            code="uv-sync.cache-format",
            subject=str(self.cache_dir),
            summary=f"the cache was written by another release of uv, and uv {self.log.uv} cannot read it",
            expected=f"a cache in this uv's format: {self.cache_dir}/{foreign.read}",
            found=f"{self.cache_dir}/{foreign.written}, so uv does not find {listing(lacking)}",
            fix="pin one version of uv: warm the cache with the binary that the final stage ships",
        )

    def _undecodable(self, said: Sequence[str]) -> Finding:
        """A newer uv may change what an entry holds, and keep the bucket's name."""
        return Finding(
            code="uv-sync.cache-format",
            subject=str(self.cache_dir),
            summary=f'uv {self.log.uv} cannot read the cache ("cache deserialization failed"): '
            "a newer release of uv wrote it, or it is damaged",
            expected=f"entries in {self.cache_dir} that this uv can read",
            found="\n".join(said[:3]),
            fix="pin one version of uv: warm the cache with the binary that the final stage ships",
        )

    def _missing_packages(self) -> Finding:
        missing, total = self.missing, len(self.log.selected)
        fix = f"warm the cache with the same flags: {self.warm_command}"
        if len(missing) == total:
            fix += f"; then ship it at {self.cache_dir} (a RUN --mount=type=cache is not shipped)"
            if others := self.other_caches():
                fix = (
                    f"there is a uv cache at {listing(others, 3)}: set ENV UV_CACHE_DIR={others[0]} in the final stage"
                )
        return Finding(
            code="uv-sync.missing-package",
            subject=next(iter(missing)),
            summary=f"the cache is missing {len(missing)} of {count(total, 'locked package')}: {listing(missing, 6)}",
            expected=f"all {total} in {self.cache_dir}, for Python {self.log.python}",
            found="missing " + ", ".join(self._named(missing)),
            fix=fix,
        )

    def _other(self) -> Finding:
        message, found = self.log.message, last_lines(self.log.message) or self.ending
        summary, fix = (
            f"uv sync failed with {self.ending}",
            "fix what uv names; the rerun command shows it again",
        )
        denied = re.search(r"Permission denied|Read-only file system|Operation not permitted", message)
        if re.search(r"No interpreter found|No Python at|Failed to (query|inspect) Python|Python downloads", message):
            summary = f"uv finds no Python that {self.user} can run and the project accepts"
            if wanted := re.search(r"No interpreter found (?:for|at) (.+?)(?: in [a-z].*)?$", message, re.MULTILINE):
                summary += f": it needs {shortened(wanted[1])}"
            found += f"\nuv can see: {listing(self.pythons()) or 'no Python'}"
            fix = (
                "ship the builder's interpreter in the final stage, outside /root, and set UV_PYTHON_INSTALL_DIR to it"
            )
        elif denied and ("initialize cache" in message or (self.cache_dir and self.cache_dir in message)):
            summary = f"the cache at {self.cache_dir} is not writable by {self.user}: {denied.group().lower()}"
            fix = "uv writes there even offline: COPY --chown the cache to this user, and keep its mount writable"
        elif not denied and (wheel := _BROKEN_WHEEL.search(message)):
            name = canonicalize_name(wheel[1])
            summary, fix = f"the cached wheel of {name} is damaged: uv cannot install it", rewarm(name)
        elif self.log.error:
            summary = f"uv sync failed: {self.log.error}"
            if "incompatible with the declared conflicts" in message:
                fix = "give each side of the conflict a `uv-sync` check of its own"
        return Finding(
            code="uv-sync.failed",
            subject=self.project,
            summary=summary,
            expected="a sync from the cache alone",
            found=found,
            fix=fix,
        )


def too_slow(project: str, log: SyncLog, limit: float) -> Finding:
    return Finding(
        code="uv-sync.timeout",
        subject=project,
        summary=f"uv sync timed out after {format_duration(limit)}",
        expected=f"an end within {format_duration(limit)}",
        found=last_lines(log.message) or "still running",
        fix="raise `timeout`, or link instead of copying: `link_mode: symlink`",
    )
