"""JSON Schemas of the files that people write, and of the report.

An editor types a YAML scalar before it validates it, and the harness reads every scalar as text. So these
accept what people write (3.11 for text, `yes`, a variable for a number), and are strict about keys.
"""

import json
from pkgutil import resolve_name
from typing import Any

from pydantic import BaseModel
from pydantic.alias_generators import to_camel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core import core_schema

from harness.checks.kinds import KINDS, kind_named
from harness.scenario.descriptions import of_key, of_kind

_MODELS = {
    "scenario": "harness.scenario.schema:Scenario",
    "report": "harness.model.report:Report",
    "plan": "harness.nightly.plan:Plan",
    "policy": "harness.release.policy:Policy",
    "pod": "harness.model.kubernetes:PodSettings",
}
_DRAFT = "http://json-schema.org/draft-07/schema#"  # the newest that every YAML editor knows
_SCALAR = ["string", "number", "boolean"]
_VARIABLE = r"\$\{"
_TRUTH = "[Yy](es|ES)?|[Nn][Oo]?|[Oo](n|N|ff|FF)|[Tt](rue|RUE)?|[Ff](alse|ALSE)?|[01]"


def json_schema(name: str) -> JsonSchemaValue:
    model: type[BaseModel] = resolve_name(_MODELS[name])
    kinds = {kind: kind_named(kind) for kind in KINDS} if name == "scenario" else {}
    references, shared = models_json_schema(
        [(each, "validation") for each in (model, *kinds.values())],
        ref_template="#/definitions/{model}",
        schema_generator=_Described if name == "report" else _AsWritten,
    )
    definitions = shared["$defs"]

    def name_of(each: type[BaseModel]) -> str:
        return str(references[each, "validation"]["$ref"].rpartition("/")[2])

    schema: JsonSchemaValue = definitions.pop(name_of(model))
    if name != "report":
        schema["properties"]["version"] = {"enum": [1, "1", "1.0"], "description": of_key(model, "version")}
        schema["required"] = [key for key in schema.get("required", ()) if key != "name"]  # the file's name will do
    if kinds:
        _add_kinds(schema, definitions, {kind: name_of(each) for kind, each in kinds.items()})
    text = json.dumps([schema, definitions])
    used = {key: value for key, value in definitions.items() if f'"#/definitions/{key}"' in text}
    return {"$schema": _DRAFT, **schema, "title": f"harness {name}", "definitions": used}


def _add_kinds(scenario: JsonSchemaValue, definitions: JsonSchemaValue, kinds: dict[str, str]) -> None:
    """With if and then, an editor names the wrong key; with oneOf it would list every kind that does not fit."""
    for kind, name in kinds.items():
        definitions[name]["properties"]["kind"] = {"const": kind, "description": of_kind(kind)}
    keys = sorted({key for name in kinds.values() for key in definitions[name]["properties"]})
    by_kind = [
        {
            "if": {"properties": {"kind": {"const": kind}}, "required": ["kind"]},
            "then": {"$ref": f"#/definitions/{name}"},
        }
        for kind, name in kinds.items()
    ]
    amendment = {"if": {"required": ["kind"]}, "else": {"required": ["id"], "propertyNames": {"enum": keys}}}
    choice = {"enum": list(kinds), "enumDescriptions": [of_kind(kind) for kind in kinds]}
    scenario["properties"]["checks"] = {
        "description": scenario["properties"]["checks"]["description"],
        "type": "array",
        "items": {
            "type": "object",
            "properties": {"kind": {**choice, "description": "What is checked."}},
            "allOf": [amendment, *by_kind],
        },
    }
    # A file that extends another may give only the keys that it changes.
    build, budget = ({"required": definitions[name].pop("required")} for name in ("Build", "Budget"))
    scenario["if"] = {"required": ["extends"]}
    scenario["else"] = {
        "properties": {
            "build": build,
            "budgets": {"items": budget},
            "checks": {"items": {"required": ["kind"]}},
        }
    }


class _Described(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        described = super().model_schema(schema)
        for key, value in described.get("properties", {}).items():
            if text := of_key(schema["cls"], key):
                value.setdefault("description", text)
        return described


class _AsWritten(_Described):
    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        return {"type": _SCALAR}

    def bool_schema(self, schema: core_schema.BoolSchema) -> JsonSchemaValue:
        return {"anyOf": [{"type": "boolean"}, {"enum": [0, 1]}, _text(_TRUTH)]}

    def int_schema(self, schema: core_schema.IntSchema) -> JsonSchemaValue:
        return {"anyOf": [super().int_schema(schema), _text("[-+]?[0-9_]+")]}

    def float_schema(self, schema: core_schema.FloatSchema) -> JsonSchemaValue:
        return {"anyOf": [super().float_schema(schema), _text("[-+]?[0-9_.e]+")]}

    def literal_schema(self, schema: core_schema.LiteralSchema) -> JsonSchemaValue:
        words = [word for word in schema["expected"] if isinstance(word, str)]
        typed = [word == "on" for word in words if word in ("on", "off")]  # as YAML 1.1 reads them
        return {"anyOf": [{"enum": [*schema["expected"], *typed]}, {"type": "string", "pattern": _VARIABLE}]}

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        """A key that is None by default still needs a value where it is written. Defaults are in its description."""
        inner: Any = schema["schema"]
        return self.generate_inner(inner["schema"] if inner["type"] == "nullable" else inner)

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        described = super().model_schema(schema)
        if hasattr(schema["cls"], "manifest"):  # these also take their keys as Kubernetes spells them
            keys = described["properties"]
            keys |= {to_camel(key): value for key, value in keys.items()}
        return described

    def function_wrap_schema(self, schema: core_schema.WrapValidatorFunctionSchema) -> JsonSchemaValue:
        """A list may be one item there too."""
        full = self.generate_inner(schema["schema"])
        return {"anyOf": [full, {"type": _SCALAR}]} if full.get("type") == "array" else full

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> JsonSchemaValue:
        """Each of these reads a short form: one item for a list, NAME=value for a mapping, a word for the rest."""
        full = self.generate_inner(schema["schema"])
        if "properties" in full:  # a validator of a whole model, which adds no short form
            return full
        if full.get("type") == "array":
            return {"anyOf": [full, {"allOf": [full.get("items", {}), {"type": [*_SCALAR, "object"]}]}]}
        if full.get("type") == "object":
            return {"anyOf": [full, {"type": "array", "items": {"type": "string", "pattern": "="}}]}
        return {"anyOf": [full, {"type": [*_SCALAR, "array"], "items": {"type": _SCALAR}}]}


def _text(pattern: str) -> JsonSchemaValue:
    return {"type": "string", "pattern": f"^({pattern})$|{_VARIABLE}"}
