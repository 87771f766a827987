"""Policies, reports and options that cannot be used. No registry is reached."""

import re

import pytest

from harness.documents.yaml_loader import load_yaml
from harness.model.errors import InputError
from harness.release.coverage import is_model
from harness.release.evidence import read_evidence
from harness.release.policy import Policy, RequiredScenario, default_policy, load_policy
from harness.release.tag import parse_destination
from tests.support.sharing import ROOT


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("max-age: 1h", r"yaml:2:1: max-age: unknown key 'max-age'; did you mean 'max_age'\?"),
        ("max_age: 24", "not a duration"),
        ("scope: cpu", "expected 'gpu' or 'cpu-only'"),
        ("keys:", "has no value"),
        ("keys: []", "keys: is empty"),
        ("platforms: []", "platforms: is empty"),
        ("platforms: amd64", "not a platform"),
        ("scenarios: [{name: a, sha256: abc}]", "not a scenario's hash"),
        ("scenarios: [{name: a, sha256: }]", "has no value"),
        ("scenarios: {name: a, sha256: }", "has no value"),
        ("scenarios: [{name: a, check: b}]", r"did you mean 'checks'\?"),
        ("scenarios: [a, a]", "duplicate scenario 'a'"),
        (f"scenarios: [{{name: discovered, sha256: {'a' * 64}}}]", "has no hash"),
        ("targets: local", "'local' is not a target whose reports are evidence; write docker, apptainer, slurm"),
        ("targets: 'slurm:gpu,cpu'", "one partition"),
        ("scenarios: {name: a, targets: 'k8s:'}", "'k8s:' is not a target"),
        ("immutable: true", "write a glob"),
        ("immutable: ['^v[0-9]+$']", "can match no tag"),
        ("immutable: [trainer:v1]", "can match no tag"),
    ],
)
def test_policy_that_would_ask_less_than_it_seems_to(desk, text, cause):
    with pytest.raises(InputError, match=cause):
        desk.policy(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "it is empty"), ("scope: gpu", "version: this key is required"), ("version: 2", "reads version 1, not 2")],
)
def test_policy_needs_its_version(harness, text, cause):
    with pytest.raises(InputError, match=cause):
        load_policy(harness.write("policy.yaml", text))


def test_shipped_policy_names_checks_that_the_reference_scenario_has():
    policy = load_policy(ROOT / "scenarios/policy.yaml")
    scenario = load_yaml(ROOT / "scenarios/trainer-cuda.yaml").data
    assert [each.name for each in policy.scenarios] == [scenario["name"]]
    assert set(policy.checks) < {each["id"] for each in (*scenario["checks"], *scenario["budgets"])}


def test_manual_has_every_key_and_its_examples_load(harness):
    manual = (ROOT / "docs/guides/promote.md").read_text() + (ROOT / "docs/reference/settings.md").read_text()
    assert [key for key in (*Policy.model_fields, *RequiredScenario.model_fields) if f"`{key}`" not in manual] == []
    examples = re.findall(r"```yaml\n(# policy\.yaml.*?)```", manual, re.DOTALL)
    policies = [load_policy(harness.write("policy.yaml", example)) for example in examples]
    assert [bool(policy.scenarios or policy.targets) for policy in policies] == [True] * 3


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b'{"verdict": ', r"report\.json:1:13: not valid JSON"),
        (b"\xff\xff\xff", "not valid UTF-8"),
        (b"[" * 100_000, "nested too deeply"),
        (b"[]", "not a report"),
        (b'{"schema": 2, "verdict": "qualified"}', "reads schema 1, not 2"),
        (b'{"verdict": "fine"}', "not a valid report: verdict"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_file_that_is_no_report(harness, content, cause):
    with pytest.raises(InputError, match=cause):
        read_evidence([harness.write("report.json", content)], default_policy())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("r.example/a", "names no tag"),
        (f"r.example/a:b@sha256:{'1' * 64}", "names a digest"),
        ("r.example/A:b", "lower-case"),
        ("r.example/a:rollback-v1-b-1", "rollback records"),
    ],
)
def test_destination_is_a_tag_of_the_users(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_destination(text)


def test_bad_input_is_exit_2_and_json_says_so_too(harness):
    run = harness.run("promote", "--rollback", "--report", "a.json", "--to", "not a tag", "--json").expect(2)
    assert '"result": "error"' in run.stdout
    assert "--rollback takes neither" in run.stderr


def test_gpu_models_match_by_whole_words():
    assert all(
        is_model(*pair)
        for pair in [
            ("NVIDIA A100-SXM4-80GB", "a100 sxm4"),
            ("AMD Instinct MI300X", "MI3*"),
            ("NVIDIA L4", "NVIDIA L4"),
        ]
    )
    assert not any(
        is_model(*pair) for pair in [("NVIDIA A100-SXM4-80GB", "A10"), ("NVIDIA GH200", "H200"), ("NVIDIA L4", "-")]
    )
