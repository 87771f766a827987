"""`config`: what the image's metadata says."""

import json
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Annotated, Self

from pydantic import AfterValidator, ValidatorFunctionWrapHandler, WrapValidator, model_validator

from harness.checks import patterns
from harness.checks.base import Check, Context, Outcome, judged
from harness.checks.files import negative_globs
from harness.model.image import ImageConfig
from harness.model.report import Finding, Status
from harness.model.secrets import MASK, is_secret_name
from harness.model.spec import ImagePath, Many, Regex, Spec, Text, Variables
from harness.probe.files.globs import name_matches
from harness.targets.queries import Account

_REMOVE = "remove it from the final stage and its base"


def _port(text: str) -> str:
    if not re.fullmatch(r"[1-9]\d{0,4}(/(tcp|udp|sctp))?", text, re.ASCII):
        raise ValueError(f"'{text}' is not a port; write 8080, or 53/udp")
    return text


def _account(text: str) -> str:
    if not re.fullmatch(r"[\w.@+-]*(:[\w.@+-]*)?", text):
        raise ValueError(f"{text!r} is not an account; write a list of names or numbers, with no glob or variable")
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
NumberOf = Callable[[str, str], int | None]  # of a "user" or a "group" in the image, by name
Ports = Many[Annotated[str, AfterValidator(_port)]]


class ConfigCheck(Check):
    kind: str = "config"
    user: str | None = None
    not_user: Many[Annotated[str, AfterValidator(_account)]] = ()
    workdir: ImagePath | None = None
    env: Variables[Wanted] = {}
    labels: dict[str, Wanted] = {}
    entrypoint: Many[str] | None = None
    cmd: Many[str] | None = None
    ports: Ports = ()
    not_ports: Ports = ()
    volumes: Many[ImagePath] = ()
    not_volumes: Many[Annotated[ImagePath, AfterValidator(negative_globs.checked)]] = ()
    platform: Text | None = None
    exact: bool = False

    @model_validator(mode="after")
    def _checks_something(self) -> Self:
        if not self._given:
            raise ValueError(f"a `config` check needs at least one of: {', '.join(_KEYS)}")
        for name, wanted in (*self.env.items(), *self.labels.items()):
            if is_negative(wanted):
                negative_globs.checked(name)
                if re.search(r"(?<!\[)[ ,]", name):
                    raise ValueError(f"{name!r} looks like several names; give each a key of its own")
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
        problems = list(self._judge(config, lambda table, name: context.session.ask(Account(table, name))))
        return judged(
            problems,
            f"{', '.join(self._given)} as expected",
            facts={key: getattr(config, key) for key in sorted(shown)},
            rerun=context.session.inspect_command(),
        )

    def _judge(self, config: ImageConfig, number_of: NumberOf) -> Iterator[Finding]:
        user = config.user or "root (no USER)"
        if self.user is not None and not self._is_user(self.user, config):
            yield _problem("the user", self.user or "root", user, f"USER {self.user or 'root'}")
        for unwanted in (name for name in self.not_user if same_account(name, config.user, number_of)):
            yield _problem("the user", f"not {unwanted or 'root'}", user, "USER, with another account")
        if self.workdir is not None and self.workdir.rstrip("/") != config.workdir.rstrip("/"):
            yield _problem("the workdir", self.workdir, config.workdir, f"WORKDIR {self.workdir}")
        for word, wanted, actual in (("ENV", self.env, config.env), ("LABEL", self.labels, config.labels)):
            for name, value in wanted.items():
                yield from _judge_value(word, name, value, actual, self.limit)
        for word, words, has in (
            ("ENTRYPOINT", self.entrypoint, config.entrypoint),
            ("CMD", self.cmd, config.cmd),
        ):
            # One string also stands for the shell form, which the builder stores behind /bin/sh -c.
            is_shell_form = not self.exact and len(words or ()) == 1 and has == ("/bin/sh", "-c", *(words or ()))
            if words is not None and has != words and not is_shell_form:
                expected = json.dumps(words, ensure_ascii=False)
                yield _problem(word, expected, json.dumps(has, ensure_ascii=False), f"{word} {expected}")
        ports, volumes = config.ports or (), [posixpath.normpath(f"/{path.lstrip('/')}") for path in config.volumes]
        yield from _judge_members("EXPOSE", self.ports, self.not_ports, ports, _is_port)
        yield from _judge_members("VOLUME", self.volumes, self.not_volumes, volumes, _is_volume)
        if self.platform and not f"{config.platform}/".startswith(f"{self.platform}/"):
            problem = _problem("the platform", self.platform, config.platform, None)
            yield problem.model_copy(update={"fix": f"build with --platform {self.platform}"})

    def _is_user(self, name: str, config: ImageConfig) -> bool:
        return name == config.user if self.exact else _same_user(name, config.user)


_KEYS = [key for key in ConfigCheck.model_fields if key not in (*Check.model_fields, "exact")]


def is_negative(wanted: str | Patterns | None) -> bool:
    """Then a name that the image lacks passes, and it may be a glob."""
    return wanted is None or (isinstance(wanted, Patterns) and not wanted.matches)


def _judge_value(
    word: str, name: str, wanted: str | Patterns | None, actual: Mapping[str, str], timeout: float
) -> Iterator[Finding]:
    value = actual.get(name)
    if wanted is None:
        for key in (key for key in actual if name_matches(key, name)):
            yield _problem(f"{word} {key}", "not set", _shown(key, actual[key]), None)
    elif isinstance(wanted, Patterns):
        broken = [
            (name, f"/{each}/") for each in wanted.matches if value is None or not patterns.search(each, value, timeout)
        ]
        for key in (key for key in actual if name_matches(key, name)):
            broken += [
                (key, f"no /{p}/") for p in wanted.not_matches if patterns.search_unwanted(p, actual[key], timeout)
            ]
        for key, expected in broken:
            found = _shown(key, actual.get(key))
            yield _problem(f"{word} {key}", expected, found, f"{word} {key}=, with a value that fits")
    elif value != wanted:
        expected = _shown(name, wanted)
        yield _problem(f"{word} {name}", expected, _shown(name, value), f"{word} {name}={expected}")


def _judge_members(
    word: str, wanted: Sequence[str], unwanted: Sequence[str], actual: Sequence[str], same: Callable[[str, str], bool]
) -> Iterator[Finding]:
    found = ", ".join(actual) or "none"
    for item in (item for item in wanted if not any(same(item, each) for each in actual)):
        fix = f"put this in the final stage: {word} {item}"
        yield Finding(
            code="config.mismatch",
            subject=item,
            summary=f"there is no {word} {item}",
            expected=f"{word} {item}",
            found=found,
            fix=fix,
        )
    for item in (item for item in unwanted if any(same(item, each) for each in actual)):
        yield Finding(
            code="config.mismatch",
            subject=item,
            summary=f"there is {word} {item}",
            expected=f"no {word} {item}",
            found=found,
            fix=_REMOVE,
        )


def _is_port(written: str, exposed: str) -> bool:
    """Other builders than Docker's store 22, 22/TCP or 20-30/tcp."""
    number, _, protocol = written.partition("/")
    found = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?(?:/(\w+))?", exposed.lower(), re.ASCII)
    if found is None or protocol not in ("", found[3] or "tcp"):
        return False
    return int(found[1]) <= int(number) <= int(found[2] or found[1])


def _is_volume(written: str, path: str) -> bool:
    return name_matches(path, posixpath.normpath(written))


def same_account(written: str, user: str, number_of: NumberOf) -> bool:
    """By number, as the kernel sees it. Where USER names no group, any group may be its own."""

    def number(table: str, name: str) -> int | str:
        if re.fullmatch(r"\+?[0-9]{0,20}|root", name):
            return int(name.strip("+rot") or 0)
        return name if (found := number_of(table, name)) is None else found

    (name, _, group), (has_name, _, has_group) = written.partition(":"), user.partition(":")
    is_its_group = not (group and has_group) or number("group", group) == number("group", has_group)
    return number("user", name) == number("user", has_name) and is_its_group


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
