"""Each file here has a reader, so that no sample lies unread."""

import ast
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from harness.clean.record import Cleaned
from harness.evidence.reading import open_record
from harness.history.store import Filter, History
from harness.nightly.load import load_plan
from harness.prewarm.record import Prewarmed
from harness.release.evidence import read_evidence
from harness.release.outcome import Outcome
from harness.release.policy import load_policy
from harness.run.pod_settings import pod_settings
from harness.scenario.load import load_scenario

HERE = Path(__file__).parent
SAMPLES = sorted(
    str(path.relative_to(HERE))
    for path in HERE.rglob("*")
    if path.is_file() and "__pycache__" not in path.parts and not path.match("stored/test_*.py")
)


def runs_in(dump):
    with closing(sqlite3.connect("history.db")) as connection:
        connection.executescript(dump.read_text())
    return History(Path("history.db").absolute()).runs(Filter(), None)


# The first pattern that matches.
READERS = {
    "clean-*.json": lambda path: Cleaned.model_validate_json(path.read_text()),
    "extending-*/*.yaml": lambda path: load_scenario(path, {}),
    "history-*.sql": runs_in,
    "key-types-*/*.dsse.json": open_record,  # release/test_cosign.py promotes them
    "key-types-*/*.pub": lambda path: load_pem_public_key(path.read_bytes()),
    "night-*.json": open_record,
    "plan-*-scenario.yaml": lambda path: load_scenario(path, {"FOLDER": "/srv"}),
    "plan-*.yaml": lambda path: load_plan(path, {}),
    "pod-*.yaml": pod_settings,
    "policy-*.yaml": load_policy,
    "prewarm-*.json": lambda path: Prewarmed.model_validate_json(path.read_text()),
    "program-*/*.py": lambda path: ast.parse(path.read_text()),  # test_stored_program.py runs them
    "promotion-*.json": lambda path: Outcome.model_validate_json(path.read_text()),
    "report-*.json": open_record,
    "scenario-*.yaml": lambda path: load_scenario(path, {}),
    "signed-*.dsse.json": lambda path: read_evidence([path], load_policy(HERE / "policy-1.yaml"))[0],
    "signer-*.pub": lambda path: load_pem_public_key(path.read_bytes()),
}


@pytest.mark.parametrize("sample", SAMPLES)
def test_sample_opens(sample, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    readers = [reader for pattern, reader in READERS.items() if Path(sample).match(pattern)]
    assert readers, "add its reader to READERS"
    assert readers[0](HERE / sample)


def test_no_kind_of_sample_has_gone():
    assert [pattern for pattern in READERS if not any(Path(sample).match(pattern) for sample in SAMPLES)] == []
