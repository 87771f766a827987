"""The schemas, used as an editor uses them: on YAML whose scalars have been given types."""

import json
import re
from functools import cache

import pytest
import yaml
from jsonschema import Draft7Validator

from harness.api.schemas import json_schema
from tests.scenario.test_extending import BASE, CHILD
from tests.scenario.test_reading import TEXT
from tests.support.docs import PAGES
from tests.support.sharing import ROOT

SHORT_FORMS = """
    version: "1"
    secrets: [A, {name: B, optional: yes}]
    build: {context: ., args: [A=1], secrets: "id=a,env=A", push: "${PUSH}"}
    container: {cpus: "${N}", ulimits: {nofile: 1024, stack: unlimited}, mounts: [{target: /a, tmpfs: 1GiB}], shm_size: 1024}
    checks:
      - {kind: file, path: /a, type: dir, mode: 644, owner: 0, contains: 3.10, timeout: "${TIME}", severity: "${HOW}"}
      - {kind: config, env: {A: 1, B: null, C: {matches: x}}, ports: 80, cmd: []}
      - {kind: command, run: [sleep, 1], env: {A: null}, setup: [a, [b, 2], {run: c}], needs: a}
"""


@cache
def validator(name):
    Draft7Validator.check_schema(schema := json_schema(name))
    return Draft7Validator(schema)


def complaints(name, data):
    return [f"{error.json_path}: {error.message}" for error in validator(name).iter_errors(data)]


def written():
    files = [*ROOT.glob("scenarios/*.yaml"), *ROOT.glob("images/*/harness.yaml"), *ROOT.glob("tests/stored/*.yaml")]
    pages = "\n".join((ROOT / page).read_text() for page in PAGES)
    texts = [*(path.read_text() for path in sorted(files)), *re.findall(r"```yaml\n(.*?)```", pages, re.DOTALL)]
    return [text for text in texts if re.search(r"^version: 1\b", text, re.MULTILINE)]


def format_of(data):
    is_scenario = "extends" in data or any(isinstance(check, dict) for check in data.get("checks", ()))
    other = "pod" if {"tolerations", "device_class"} & data.keys() else "policy"
    return "plan" if "images" in data else "scenario" if is_scenario else other


@pytest.mark.parametrize("text", [*written(), TEXT, BASE, CHILD, SHORT_FORMS], ids=lambda text: "")
def test_what_people_write_is_accepted(text):
    data = yaml.safe_load(text)
    assert complaints(format_of(data), data) == []


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("scenario", "check: []", "'check' was unexpected"),
        ("scenario", "checks: [{kind: file, path: /a, ownr: b}]", "'ownr' was unexpected"),
        ("scenario", "checks: [{kind: file, path: /a, stdout: b}]", "'stdout' was unexpected"),
        ("scenario", "checks: [{kind: fiel, path: /a}]", "'fiel' is not one of"),
        ("scenario", "checks: [{kind: file}]", "'path' is a required property"),
        ("scenario", "checks: [{id: a, path: /a}]", "'kind' is a required property"),
        ("scenario", "extends: a\nchecks: [{id: a, ownr: b}]", "'ownr' is not one of"),
        ("scenario", "checks: [{kind: file, path: /a, owner: }]", "None is not of type"),
        ("scenario", "checks: [{kind: file, path: /a, timeout: 30}]", "30 is not of type"),
        ("scenario", "checks: [{kind: file, path: /a, max_size: 1g}]", "'1g' does not match"),
        ("scenario", "checks: [{kind: file, path: /a, exists: maybe}]", "exists"),
        ("scenario", "checks: [{kind: config, env: {A: {match: b}}}]", "match"),
        ("scenario", "checks: [{kind: command, run: a, setup: [{rn: b}]}]", "rn"),
        ("scenario", "container: {mounts: [{target: /a, sorce: b}]}", "'sorce' was unexpected"),
        ("scenario", "build: {args: {}}", "'context' is a required property"),
        ("policy", "max_ages: 1h", "'max_ages' was unexpected"),
        ("policy", "scenarios: [{name: a, scop: gpu}]", "scop"),
        ("plan", "images: [{image: a, promot: b}]", "promot"),
    ],
)
def test_mistake_is_rejected(name, text, complaint):
    assert complaint in "\n".join(complaints(name, yaml.safe_load(f"version: 1\n{text}")))


@pytest.mark.parametrize("name", ["scenario", "policy"])
def test_every_key_is_described(name):
    schema = validator(name).schema
    models = {name: schema, **schema["definitions"]}
    keys = ((model, key, value) for model, each in models.items() for key, value in each.get("properties", {}).items())
    assert [f"{model}.{key}" for model, key, value in keys if "description" not in value] == [], "see descriptions.toml"


def test_command_prints_a_schema_that_stored_reports_meet(harness):
    schema = Draft7Validator(json.loads(harness.run("schema", "report").expect(0).stdout))
    report = json.loads((ROOT / "tests/stored/report-1.json").read_text())
    assert schema.is_valid({**report, "from_a_later_release": 1})
    assert not schema.is_valid({**report, "verdict": "fine"})
