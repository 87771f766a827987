"""`config`: what the image's metadata says."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Self

from pydantic import AfterValidator, ValidatorFunctionWrapHandler, WrapValidator, model_validator

from harness.checks import patterns
from harness.checks.base import Check, Context, Outcome, judged
from harness.model.image import ImageConfig
from harness.model.report import Finding, Status
from harness.model.secrets import MASK, is_secret_name
from harness.model.spec import ImagePath, Many, Regex, Spec, Text, Variables, image_path

_REMOVE = "remove it from the final stage and its base"


def _port(text: str) -> str:
    if not re.fullmatch(r"[1-9]\d{0,4}(/(tcp|udp|sctp))?", text, re.ASCII):
        raise ValueError(f"'{text}' is not a port; write 8080, or 53/udp")
    return text


class Patterns(Spec):
    matches: Many[Regex] = ()
    not_matches: Many[Regex] = ()

    @model_validator(mode="after")
    def _checks_something(self) -> Self:
        if not self.matches and not self.not_matches:
            raise ValueError("needs `matches` or `not_matches`")
        return self


def _text_or_patterns(value: object, handler: ValidatorFunctionWrapHandler) -> object:
    """Chosen by its shape, so that a mistake is told once and not for each member of the union."""
    if isinstance(value, list):
        raise ValueError("expected a single value, null, or a mapping with `matches` or `not_matches`")
    return Patterns.model_validate(value) if isinstance(value, dict) else handler(value)


Wanted = Annotated[str | Patterns | None, WrapValidator(_text_or_patterns)]
Ports = Many[Annotated[str, AfterValidator(_port)]]


class ConfigCheck(Check):
    kind: str = "config"
    user: str | None = None
    not_user: Many[str] = ()
    workdir: ImagePath | None = None
    env: Variables[Wanted] = {}
    labels: dict[str, Wanted] = {}
    entrypoint: Many[str] | None = None
    cmd: Many[str] | None = None
    ports: Ports = ()
    not_ports: Ports = ()
    volumes: Many[ImagePath] = ()
    not_volumes: Many[ImagePath] = ()
    platform: Text | None = None
    exact: bool = False

    @model_validator(mode="after")
    def _checks_something(self) -> Self:
        if not self._given:
            raise ValueError(f"a `config` check needs at least one of: {', '.join(_KEYS)}")
        return self

    @property
    def _given(self) -> list[str]:
        return [key for key in _KEYS if getattr(self, key) != ConfigCheck.model_fields[key].default]

    def variables(self) -> Mapping[str, str | None]:
        return {name: value for name, value in {**self.labels, **self.env}.items() if isinstance(value, str)}

    def run(self, context: Context) -> Outcome:
        config = context.config
        if config is None:
            hint = "run this check on the docker target"
            return Outcome(Status.SKIPPED, "this target has no image, so no image config", hint=hint)
        if config.ports is None and (self.ports or self.not_ports):
            return Outcome(Status.SKIPPED, "this target does not tell the image's ports")
        shown = {key.removeprefix("not_") for key in self._given} - {"env", "labels"}
        with patterns.within(self.limit):
            problems = list(self._judge(config))
        return judged(
            problems,
            f"{', '.join(self._given)} as expected",
            facts={key: getattr(config, key) for key in sorted(shown)},
            rerun=context.session.inspect_command(),
        )

    def _judge(self, config: ImageConfig) -> Iterator[Finding]:
        user = config.user or "root (no USER)"
        if self.user is not None and not self._is_user(self.user, config):
            yield _problem("the user", self.user or "root", user, f"USER {self.user or 'root'}")
        for unwanted in (name for name in self.not_user if self._is_user(name, config)):
            yield _problem("the user", f"not {unwanted or 'root'}", user, "USER, with another account")
        if self.workdir is not None and self.workdir.rstrip("/") != config.workdir.rstrip("/"):
            yield _problem("the workdir", self.workdir, config.workdir, f"WORKDIR {self.workdir}")
        for word, wanted, actual in (("ENV", self.env, config.env), ("LABEL", self.labels, config.labels)):
            for name, value in wanted.items():
                yield from _judge_value(word, name, value, actual)
        for word, words, has in (
            ("ENTRYPOINT", self.entrypoint, config.entrypoint),
            ("CMD", self.cmd, config.cmd),
        ):
            # One string also stands for the shell form, which the builder stores behind /bin/sh -c.
            is_shell_form = not self.exact and len(words or ()) == 1 and has == ("/bin/sh", "-c", *(words or ()))
            if words is not None and has != words and not is_shell_form:
                expected = json.dumps(words, ensure_ascii=False)
                yield _problem(word, expected, json.dumps(has, ensure_ascii=False), f"{word} {expected}")
        ports, volumes = config.ports or (), [image_path(f"/{path}") for path in config.volumes]
        numbers = [port.partition("/")[0] for port in ports]
        yield from _judge_members("EXPOSE", self.ports, self.not_ports, ports, numbers)
        yield from _judge_members("VOLUME", self.volumes, self.not_volumes, volumes)
        if self.platform and not f"{config.platform}/".startswith(f"{self.platform}/"):
            problem = _problem("the platform", self.platform, config.platform, None)
            yield problem.model_copy(update={"fix": f"build with --platform {self.platform}"})

    def _is_user(self, name: str, config: ImageConfig) -> bool:
        return name == config.user if self.exact else _same_user(name, config.user)


_KEYS = [key for key in ConfigCheck.model_fields if key not in (*Check.model_fields, "exact")]


def _judge_value(word: str, name: str, wanted: str | Patterns | None, actual: Mapping[str, str]) -> Iterator[Finding]:
    value = actual.get(name)
    if wanted is None:
        for key in (key for key in actual if key == name or fnmatchcase(key, name)):
            yield _problem(f"{word} {key}", "not set", _shown(key, actual[key]), None)
    elif isinstance(wanted, Patterns):
        broken = [f"/{each}/" for each in wanted.matches if value is None or not patterns.search(each, value)]
        broken += [f"no /{each}/" for each in wanted.not_matches if value is not None and patterns.search(each, value)]
        for expected in broken:
            yield _problem(f"{word} {name}", expected, _shown(name, value), f"{word} {name}=, with a value that fits")
    elif value != wanted:
        expected = _shown(name, wanted)
        yield _problem(f"{word} {name}", expected, _shown(name, value), f"{word} {name}={expected}")


def _judge_members(
    word: str, wanted: Sequence[str], unwanted: Sequence[str], actual: Sequence[str], aliases: Sequence[str] = ()
) -> Iterator[Finding]:
    found = ", ".join(actual) or "none"
    for item in (item for item in wanted if item not in (*actual, *aliases)):
        fix = f"put this in the final stage: {word} {item}"
        yield Finding(
            code="config.mismatch",
            subject=item,
            summary=f"there is no {word} {item}",
            expected=f"{word} {item}",
            found=found,
            fix=fix,
        )
    for item in (item for item in unwanted if item in (*actual, *aliases)):
        yield Finding(
            code="config.mismatch",
            subject=item,
            summary=f"there is {word} {item}",
            expected=f"no {word} {item}",
            found=found,
            fix=_REMOVE,
        )


def _same_user(expected: str, actual: str) -> bool:
    """The group counts only if the scenario gives one. No USER, root and 0 are the same."""
    wanted, found = (["root" if part in ("", "0") else part for part in text.split(":")] for text in (expected, actual))
    return found[: len(wanted)] == wanted


def _shown(name: str, value: str | None) -> str:
    return "not set" if value is None else f'"{MASK if is_secret_name(name) else value}"'


def _problem(what: str, expected: str, found: str, line: str | None) -> Finding:
    fix = f"put this in the final stage: {line}" if line else _REMOVE
    return Finding(
        code="config.mismatch",
        subject=what.removeprefix("the ").removeprefix("ENV ").removeprefix("LABEL "),
        summary=f"{what} is {found}, expected {expected}",
        expected=expected,
        found=found,
        fix=fix,
    )
