"""Policies, signed reports and rollback records of an earlier release still work. Never edit a sample."""

import json
from pathlib import Path

from harness.release.evidence import read_evidence
from harness.release.outcome import Outcome
from harness.release.policy import load_policy
from harness.release.tag import record_name

HERE = Path(__file__).parent


def test_policy_version_1():
    policy = load_policy(HERE / "policy-1.yaml")
    assert [policy.scope_for(each.name) for each in policy.scenarios] == ["cpu-only", "gpu"]
    assert (policy.max_age, policy.platforms, policy.immutable) == (36 * 3600, ("linux/amd64", "linux/arm64"), ("v*",))


def test_signed_report_version_1_still_verifies():
    (evidence,), _ = read_evidence([HERE / "signed-1.dsse.json"], load_policy(HERE / "policy-1.yaml"))
    assert (evidence.signed_by, evidence.signature_errors, evidence.scenario) == (HERE / "signer-1.pub", (), "trainer")


def test_rollback_records_version_1_are_looked_for_under_the_same_names():
    digest = "sha256:" + "0123456789abcdef" * 4
    assert record_name("stable", digest) == "rollback-v1-stable-0123456789abcdef"
    assert record_name("t" * 97, digest) == f"rollback-v1-{'t' * 80}-aad779a1e499baaa-0123456789abcdef"


def test_outcome_version_1_keeps_its_fields():
    stored = json.loads((HERE / "promotion-1.json").read_text())
    assert Outcome.model_validate(stored).model_dump(mode="json", by_alias=True).items() >= stored.items()
