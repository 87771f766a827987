"""Turns a scenario file into a valid Scenario, or into a list of all that is wrong with it."""

import hashlib
import itertools
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from harness.checks.base import Check
from harness.checks.kinds import KINDS, keys_named, kind_named
from harness.documents.document import DocumentError, KeyPath, Value
from harness.documents.dotenv import load_dotenv
from harness.model import accounts
from harness.model.errors import InputError, did_you_mean
from harness.model.secrets import Secrets, is_secret_name, storable
from harness.scenario import secrets
from harness.scenario.family import read_family
from harness.scenario.merge import merge
from harness.scenario.order import Cycle, with_needs
from harness.scenario.schema import Budget, Scenario
from harness.scenario.validation import Mistakes
from harness.scenario.variables import substitute
from harness.targets.protocol import Purpose

DEFAULT_SCENARIO = Path("harness.yaml")

Named = TypeVar("Named", Check, Budget)


@dataclass(frozen=True)
class Loaded:
    scenario: Scenario
    sha256: str  # of its meaning: the values after --set, the files that it extends or that checks refer to; no secret
    files: tuple[Path, ...] = ()  # on the host: it, its parents and what they name


def load_scenario(
    path: Path,
    overrides: Mapping[str, str],
    with_secrets: bool = True,
    known: Secrets | None = None,
    keys_only: bool = False,
) -> Loaded:
    """`known` learns its secrets. Without `with_secrets` they need not be set, which suits work that runs nothing.

    With `keys_only` it loads sooner, and its checks cannot be run.
    """
    layers = read_family(path)
    document, written = merge(layers)
    mistakes = Mistakes(document, layers[-1].folder, known)
    found = secrets.look_up(written, overrides, mistakes, required=with_secrets)
    data = public = substitute(document, written, overrides, found.stand_ins)
    if found.values:
        secrets.refuse_in_names(public, found, mistakes)
        needed = {key: secrets.without_unset(value, found.unset) for key, value in written.items()}
        data = substitute(document, needed, overrides, found.values)
    top = {"name": path.stem, **{key: value for key, value in data.items() if key != "checks"}}
    scenario = mistakes.validate(Scenario, top, ())
    checks = _checks(data.get("checks") or [], mistakes, keys_named if keys_only else kind_named)
    mistakes.raise_if_any()
    if scenario is None:
        raise InputError(f"{path}: not a valid scenario")
    taken = {check.id for check in checks} | {budget.id for budget in scenario.budgets}
    named = {"checks": _named(checks, taken), "budgets": _named(scenario.budgets, taken)}
    scenario = scenario.model_copy(update={"name": storable(scenario.name), **named})
    _cross_check(scenario, mistakes)
    from_file = _env_file(scenario.container.env_file, mistakes, with_secrets)
    files = [public, *(layer.data for layer in layers[:-1]), *([_without_secrets(from_file)] if from_file else [])]
    digest = _fingerprint(files, scenario, mistakes)
    mistakes.raise_if_any()
    files_read = (*(Path(layer.document.name) for layer in layers), *_named_files(scenario))
    return Loaded(scenario if from_file is None else _with_env(scenario, from_file), digest, files_read)


def _named_files(scenario: Scenario) -> Iterator[Path]:
    container, build = scenario.container, scenario.build
    yield from filter(None, (container.env_file, *(mount.source for mount in container.mounts)))
    if build:
        yield from filter(None, (build.dockerfile_path, *(secret.src for secret in build.secrets)))
    yield from (path for check in scenario.checks for paths in check.host_files().values() for path in paths)


def _env_file(path: Path | None, mistakes: Mistakes, required: bool) -> dict[str, str] | None:
    if path is None or not (required or os.path.exists(path)):
        return None
    try:
        return load_dotenv(path)
    except DocumentError as error:
        mistakes.add(("container", "env_file"), str(error))
        return None


def _without_secrets(env: Mapping[str, str]) -> dict[str, Value]:
    """A rotated token must not void a report, nor the hash help to guess it."""
    return {name: None if is_secret_name(name) else accounts.replaced(value, "") for name, value in env.items()}


def _with_env(scenario: Scenario, from_file: Mapping[str, str]) -> Scenario:
    container = scenario.container
    env = {**from_file, **container.env}
    given = {key: getattr(container, key) for key in container.model_fields_set - {"env_file", "env"}}
    return scenario.model_copy(update={"container": container.model_construct(env=env, **given)})


def _checks(items: Value, mistakes: Mistakes, named: Callable[[str], type[Check]]) -> list[Check]:
    if not isinstance(items, list):
        mistakes.add(("checks",), "expected a list; begin each check with '- '")
        return []
    checks = []
    for index, item in enumerate(items):
        path: KeyPath = ("checks", index)
        if not isinstance(item, dict):
            mistakes.add(path, "expected a mapping with a `kind`")
        elif not isinstance(kind := item.get("kind"), str):
            mistakes.add(path, f"needs a `kind`; choose from: {', '.join(KINDS)}")
        elif kind not in KINDS:
            mistakes.add((*path, "kind"), f"unknown kind '{kind}'; {did_you_mean(kind, KINDS)}")
        elif check := mistakes.validate(named(kind), item, path):
            checks.append(check)
    return checks


def _named(items: Sequence[Named], taken: set[str]) -> tuple[Named, ...]:
    """Those with no id become file-1, file-2, and so on."""
    numbers: dict[str, itertools.count[int]] = {}

    def named(item: Named) -> Named:
        kind = item.kind if isinstance(item, Check) else "budget"
        candidates = (f"{kind}-{number}" for number in numbers.setdefault(kind, itertools.count(1)))
        return item.model_copy(update={"id": next(name for name in candidates if name not in taken)})

    return tuple(item if item.id else named(item) for item in items)


def _cross_check(scenario: Scenario, mistakes: Mistakes) -> None:
    checks = {check.id: check for check in scenario.checks}
    seen: set[str] = set()
    sections: dict[str, Sequence[Check | Budget]] = {"checks": scenario.checks, "budgets": scenario.budgets}
    for key, items in sections.items():
        for index, item in enumerate(items):
            if item.id in seen:
                mistakes.add((key, index, "id"), f"duplicate id '{item.id}'")
            seen.add(item.id)
            field, names = ("needs", item.needs) if isinstance(item, Check) else ("checks", item.checks)
            for position, name in enumerate(names):
                if name not in checks and not scenario.discover:  # discovery may yet find it
                    mistakes.add(
                        (key, index, field, position),
                        f"no check has the id '{name}'; {did_you_mean(name, checks)}",
                    )
    syncs = [check.id for check in scenario.checks if check.purpose is Purpose.SYNC]
    for index, check in enumerate(scenario.checks):
        if (source := check.venv_source) and source not in syncs and (source in checks or not scenario.discover):
            mistakes.add(
                ("checks", index, "venv_from"),
                f"no uv-sync has the id '{source}'; {did_you_mean(source, syncs)}",
            )
    starts = [check.id for check in scenario.checks if check.purpose is Purpose.START]
    for index, check in enumerate(scenario.checks):
        if (source := check.start_source) and source not in starts:
            mistakes.add(("checks", index, "inside"), f"no start has the id '{source}'; {did_you_mean(source, starts)}")
        elif source and not checks[source].leaves_it_running:
            mistakes.add(("checks", index, "inside"), f"{source} ends its command, by `stop_within` or `ready.exit`")
    if scenario.build and scenario.build.push and not scenario.image:
        mistakes.add(("build", "push"), "needs `image`, the name to push to")
    mistakes.raise_if_any()
    try:
        with_needs(scenario.checks, checks)
    except Cycle as cycle:
        mistakes.add(("checks", list(checks).index(cycle.ids[0]), "needs"), str(cycle))


def _fingerprint(files: list[dict[str, Value]], scenario: Scenario, mistakes: Mistakes) -> str:
    digest = hashlib.sha256("".join(json.dumps(data, sort_keys=True) for data in files).encode())
    for index, check in enumerate(scenario.checks):
        for key, paths in check.host_files().items():
            for path in paths:
                try:
                    if path.exists() and not path.is_file():
                        raise OSError(0, "not a regular file")
                    with path.open("rb") as file:
                        digest.update(hashlib.file_digest(file, "sha256").digest())
                except OSError as error:
                    mistakes.add(("checks", index, key), f"cannot read {path}: {error.strerror}")
    return digest.hexdigest()
