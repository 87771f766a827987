"""What an image says of itself, and how a scenario says to build one."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from harness.model.errors import InputError
from harness.model.spec import HostPath, Many, Spec, Text, Variables, derived


@dataclass(frozen=True)
class HealthCheck:
    argv: tuple[str, ...]
    timeout: float
    patience: float  # the seconds of failures after which an engine calls the container unhealthy


@dataclass(frozen=True)
class ImageConfig:
    user: str
    workdir: str
    env: Mapping[str, str]
    labels: Mapping[str, str]
    entrypoint: tuple[str, ...]
    cmd: tuple[str, ...]
    volumes: tuple[str, ...]
    platform: str
    ports: tuple[str, ...] | None = None  # like 8080/tcp; None where the target cannot tell
    health_check: HealthCheck | None = None
    stop_signal: str = "SIGTERM"

    @classmethod
    def of(cls, config: Mapping[str, Any], platform: str) -> Self:
        """From an engine or a registry. Raises AttributeError or TypeError if it is malformed."""
        return cls(
            user=str(config.get("User") or ""),
            workdir=str(config.get("WorkingDir") or "/"),
            env={name: value for name, _, value in (item.partition("=") for item in config.get("Env") or [])},
            labels={name: str(value) for name, value in (config.get("Labels") or {}).items()},
            entrypoint=tuple(map(str, config.get("Entrypoint") or ())),
            cmd=tuple(map(str, config.get("Cmd") or ())),
            volumes=tuple(config.get("Volumes") or ()),
            ports=tuple(config.get("ExposedPorts") or ()),
            platform=platform,
            health_check=_health_check(config.get("Healthcheck") or {}, config.get("Shell") or ("/bin/sh", "-c")),
            stop_signal=str(config.get("StopSignal") or "SIGTERM"),
        )

    def command(self, entrypoint: Sequence[str] | None = None, args: Sequence[str] | None = None) -> tuple[str, ...]:
        """What a container runs, with either part replaced."""
        first = self.entrypoint if entrypoint is None else entrypoint
        return (*(first if any(first) else ()), *(self.cmd if args is None else args))


def _health_check(given: Mapping[str, Any], shell: Sequence[str]) -> HealthCheck | None:
    form, *words = map(str, given.get("Test") or ["NONE"])
    if form not in ("CMD", "CMD-SHELL") or not words:
        return None
    timeout, interval = ((given.get(key) or 30e9) / 1e9 for key in ("Timeout", "Interval"))
    patience = (given.get("StartPeriod") or 0) / 1e9 + interval * (given.get("Retries") or 3)
    return HealthCheck((*(map(str, shell) if form == "CMD-SHELL" else ()), *words), timeout, patience)


def steps_with_layers(history: object, layers: int) -> list[tuple[int, str]]:
    """The number and command of the build step behind each layer, by the `history` of an image's config."""
    steps = enumerate(history if isinstance(history, list) else (), 1)
    found = [(n, str(s.get("created_by") or "")) for n, s in steps if isinstance(s, dict) and not s.get("empty_layer")]
    return found if len(found) == layers else [(number + 1, "") for number in range(layers)]


class BuildSecret(Spec):
    id: Text
    env: Text | None = None
    src: HostPath | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.env is None) == (self.src is None):
            raise ValueError("a secret takes either `env` (a variable's name) or `src` (a file)")
        return self

    def value(self) -> str:
        if self.env is not None:
            if self.env not in os.environ:
                raise InputError(f"the build secret '{self.id}' needs the variable {self.env}, which is not set")
            return os.environ[self.env]
        try:
            with open(str(self.src), encoding="utf-8", errors="replace") as file:
                return file.read(1 << 20)
        except OSError as error:
            raise InputError(f"the build secret '{self.id}' needs {self.src}: {error.strerror}") from None


def _flag_spelling(value: object) -> object:
    """As docker build takes it: id=token,env=TOKEN."""
    if isinstance(value, str) and all("=" in part for part in value.split(",")):
        return {key: derived(text, value) for key, text in (part.split("=", 1) for part in value.split(","))}
    return value


class Build(Spec):
    context: HostPath
    dockerfile: Text = "Dockerfile"
    args: Variables[str] = {}
    target: Text | None = None
    network: Text | None = None
    secrets: Many[Annotated[BuildSecret, BeforeValidator(_flag_spelling)]] = ()
    builder: Text = "auto"  # auto, buildkit, classic, or the name of a buildx builder
    cache_from: Many[Text] = ()
    cache_to: Many[Text] = ()
    push: bool = False

    @property
    def dockerfile_path(self) -> Path:
        return self.context / self.dockerfile
