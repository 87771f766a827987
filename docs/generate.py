"""Writes the pages of docs/reference that come from the code. `make docs` runs it."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import typer
import yaml
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from harness import Report
from harness.checks.base import Check
from harness.checks.code import CodeCheck
from harness.checks.kinds import KINDS, kind_named
from harness.cli.app import COMMANDS
from harness.model.codes import codes
from harness.model.kubernetes import PodSettings
from harness.nightly.plan import Plan
from harness.release.policy import Policy
from harness.scenario.descriptions import of_key, of_kind
from harness.scenario.schema import Scenario

ROOT = Path(__file__).resolve().parent.parent
FOLDER = ROOT / "docs/reference"
_DESCRIPTIONS = "harness/scenario/descriptions.toml"

Model = type[BaseModel]


def pages() -> dict[str, str]:
    """By the name of its file, the text of each generated page."""
    descriptions = tomllib.loads((ROOT / _DESCRIPTIONS).read_text("utf-8"))
    models = f"the models and `{_DESCRIPTIONS}`"
    return {
        "commands.md": _page("Commands and options", "the commands' own help", _commands()),
        "scenario-keys.md": _page("Scenario keys", models, _scenario()),
        "check-keys.md": _page("Keys and facts of checks", models, _checks(descriptions["facts"])),
        "settings.md": _page("Keys of policies, plans and pod settings", models, _settings()),
        "outputs.md": _page("report.json and other JSON", models, _outputs(descriptions["output"])),
        "codes.md": _page("Finding codes", "`harness/model/codes.toml`", _codes()),
        "action.md": _page("The GitHub Action", "`action.yml`", _action()),
    }


def _page(title: str, source: str, blocks: Iterable[str]) -> str:
    return "\n\n".join([f"# {title}", f"`make docs` generates this page from {source}.", *blocks]) + "\n"


def _commands() -> Iterator[str]:
    yield "[Runs](runs.md#the-command-line) has the rules that hold for every command."
    for name in COMMANDS:
        app = typer.Typer(add_completion=False, rich_markup_mode=None)
        app.command(name)(getattr(import_module(f"harness.cli.{name}"), name))
        command = typer.main.get_command(app)
        context = typer.Context(command)
        yield f"## harness {name}"
        yield from (_plain(" ".join(paragraph.split())) for paragraph in (command.help or "").split("\n\n"))
        records = filter(None, (parameter.get_help_record(context) for parameter in command.params))
        # An argument is followed by its type, which says nothing that its name does not.
        rows = ((usage if usage.startswith("-") else usage.split()[0], text) for usage, text in records)
        yield _table(["option", "meaning"], ([f"`{usage}`", " ".join(text.split())] for usage, text in rows))


def _scenario() -> Iterator[str]:
    yield "[Scenario rules](scenario-rules.md) says how values are read. Checks have [their own keys](check-keys.md)."
    yield from _format("Top level", Scenario, "", known={Check})


def _checks(facts: dict[str, dict[str, str]]) -> Iterator[str]:
    yield "[Check rules](check-rules.md) says how each kind reaches its result."
    yield "## Every check"
    yield _keys(Check)
    yield "## Checks that run code"
    yield _keys(CodeCheck, Check)
    for name in KINDS:
        kind = kind_named(name)
        base = CodeCheck if issubclass(kind, CodeCheck) else Check
        yield f"## {name}"
        yield _plain(of_kind(name)) + (" It [runs code](#checks-that-run-code)." if base is CodeCheck else "")
        yield _keys(kind, base)
        yield from _nested(kind, f"{name}: ", set())
        if name in facts:
            yield _listed("fact", facts[name])


def _settings() -> Iterator[str]:
    yield "Values are written [as in scenarios](scenario-rules.md#values), and paths are relative to their file."
    yield from _format("Policy", Policy, "policy: ")
    yield from _format("Plan", Plan, "plan: ", known={PodSettings})
    yield from _format("Pod settings", PodSettings, "pod: ")


def _outputs(others: dict[str, dict[str, str]]) -> Iterator[str]:
    yield "Each format is at version 1. Readers must ignore fields that they do not know."
    yield from _format("report.json", Report, "report: ")
    for title, fields in others.items():
        yield f"## {title}"
        yield _listed("field", fields)


def _codes() -> Iterator[str]:
    yield "`harness explain CODE` prints one row. [Findings](../guides/findings.md) says how to accept one."
    rows = (
        [f"`{code.name}`", " ".join(filter(None, [code.means, code.if_accepted])), code.subject, code.fix]
        for code in codes().values()
    )
    yield _table(["code", "means", "subject", "fix"], rows)


def _action() -> Iterator[str]:
    action = yaml.safe_load((ROOT / "action.yml").read_text("utf-8"))
    yield "[The guide](../guides/ci.md) shows it in use. A meaning begins with the commands that it applies to."
    for part in ("input", "output"):
        yield f"## {part.capitalize()}s"
        rows = (
            [f"`{name}`", each["description"], each.get("default", "")] for name, each in action[f"{part}s"].items()
        )
        yield _table([part, "meaning", "default"], rows)


def _format(title: str, model: Model, prefix: str, known: Iterable[Model] = ()) -> Iterator[str]:
    yield f"## {title}"
    yield _keys(model)
    yield from _nested(model, prefix, set(known))


def _nested(model: Model, prefix: str, seen: set[Model]) -> Iterator[str]:
    """A section for each mapping within the model, under the keys that lead to it."""
    for inner, keys in _inner_models(model).items():
        if inner not in seen:
            seen.add(inner)
            yield "### " + prefix + ", ".join(keys)
            yield _keys(inner)
            yield from _nested(inner, f"{prefix}{keys[0]}.", seen)


def _inner_models(model: Model) -> dict[Model, list[str]]:
    found: dict[Model, list[str]] = {}
    for name, field in model.model_fields.items():
        for each in _types_in(field.annotation):
            if isinstance(each, type) and issubclass(each, BaseModel):
                found.setdefault(each, []).append(field.alias or name)
    return found


def _types_in(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in get_args(annotation):
        yield from _types_in(argument)


def _keys(model: Model, base: Model = BaseModel) -> str:
    """Without the keys that it takes from `base` and describes no differently."""
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    inherited = base.model_fields if base is not BaseModel else {}
    own = [key for key in fields if key not in inherited or of_key(model, key) != of_key(base, key)]
    return _table(["key", "meaning"], ([f"`{key}`", _meaning(model, key, fields[key])] for key in own))


def _meaning(model: Model, key: str, field: FieldInfo) -> str:
    if not (text := " ".join(filter(None, [field.description, of_key(model, key)]))):
        raise LookupError(f"{model.__name__}.{key} has no description; add one to {_DESCRIPTIONS}")
    if len(choices := _choices(field.annotation)) > 1:
        text += " Values: " + ", ".join(f"`{choice}`" for choice in choices) + "."
    is_written_by_people = model.model_config.get("extra") == "forbid"
    if not is_written_by_people or "Default" in text:
        return text
    if field.is_required():
        return f"Required. {text}"
    if isinstance(field.default, str | int | float) and field.default != "":
        return f"{text} Default: {str(field.default).lower() if isinstance(field.default, bool) else field.default}."
    return text


def _choices(annotation: Any) -> list[Any]:
    choices: list[Any] = []
    for each in _types_in(annotation):
        if get_origin(each) is Literal:
            choices += get_args(each)
        elif isinstance(each, type) and issubclass(each, Enum):
            choices += [member.value for member in each]
    return choices


def _listed(heading: str, meanings: dict[str, str]) -> str:
    rows = ([re.sub(r"[\w-]+", r"`\g<0>`", names), text] for names, text in meanings.items())
    return _table([heading, "meaning"], rows)


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    first, *rest = ("| " + " | ".join(_plain(cell).replace("|", "\\|") for cell in row) + " |" for row in (head, *rows))
    return "\n".join([first, "|" + "---|" * len(head), *rest])


def _plain(text: str) -> str:
    """Escapes what Markdown would take for markup, outside code spans."""
    return re.sub(r"`[^`]*`|[*<$]", lambda found: found[0] if found[0][0] == "`" else f"\\{found[0]}", text)


if __name__ == "__main__":
    for file, page in pages().items():
        (FOLDER / file).write_text(page, "utf-8")
