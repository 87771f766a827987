"""One `uv sync`, with the image's own uv and settings, into a venv that did not exist."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from harness.checks.uv.sync import log
from harness.model.errors import ImageFault
from harness.targets.answers import Ran
from harness.targets.protocol import Session, shell_words
from harness.targets.queries import Run, Which, as_env

_PLACES = ("uv", "~/.local/bin/uv", "~/.cargo/bin/uv", "/usr/local/bin/uv", "/usr/bin/uv", "/bin/uv", "/uv")
# These change only how uv talks.
_LEGIBLE = {"RUST_LOG": "uv=debug", "UV_NO_WRAP": "1", "UV_LOG_CONTEXT": None}


def find_uv(session: Session, given: str | None, variables: Mapping[str, str | None]) -> str:
    if found := session.ask(Which((given,) if given else _PLACES, as_env(variables))):
        return found
    raise ImageFault(
        f"there is no {given or 'uv on PATH'} that {session.identity.name} can run",
        "the image's own uv",
        "COPY uv to /usr/local/bin/uv in the final stage, or name it with `uv`",
        code="uv-sync.no-uv",
        subject=given or "uv",
    )


@dataclass(frozen=True)
class Invocation:
    uv: str
    project: str
    venv: str
    options: Sequence[str]
    variables: Mapping[str, str | None]

    @property
    def argv(self) -> tuple[str, ...]:
        fixed = ("--frozen", "--no-install-project", "--offline")
        return (self.uv, "sync", "--project", self.project, *fixed, *self.options)

    def env(self, session: Session) -> dict[str, str | None]:
        # uv refuses UV_LOCKED beside --frozen.
        unset = {"UV_LOCKED": None} if "UV_LOCKED" in session.identity.env else {}
        return {**self.variables, **unset, "UV_PROJECT_ENVIRONMENT": self.venv}

    def environment(self, session: Session) -> dict[str, str | None]:
        """All that uv sees, where `env` is only the changes."""
        return {**session.identity.env, **self.env(session)}

    def shell_command(self, session: Session) -> str:
        return shlex.join(shell_words(self.argv, self.env(session)))

    def run(self, session: Session, timeout: float, allow_build: Sequence[str] = ()) -> tuple[Ran, log.SyncLog]:
        ran = session.ask(
            Run(
                (*self.argv, "--verbose", "--color", "never"),
                as_env({**self.env(session), **_LEGIBLE}),
                stop_on=log.build_alarm(allow_build),
                deny_network=not session.has_no_network,
                timeout=timeout,
            )
        )
        return ran, log.parse(ran.stderr.text)

    def cache_dir(self, session: Session) -> str | None:
        ran = session.ask(
            Run(
                (self.uv, "cache", "dir", "--project", self.project, "--color", "never"),
                as_env(self.variables),
            )
        )
        return ran.stdout.text.strip()[:1000] if ran.succeeded else None
