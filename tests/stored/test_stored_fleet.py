"""What an earlier release's prewarm and clean printed still opens, whole."""

import json

import pytest

from harness.clean.record import Cleaned
from harness.prewarm.record import Prewarmed
from tests.stored.test_stored_data import HERE, holds


@pytest.mark.parametrize(("file", "kind", "code"), [("prewarm-1.json", Prewarmed, 1), ("clean-1.json", Cleaned, 2)])
def test_version_1(file, kind, code):
    stored = json.loads((HERE / file).read_text())
    record = kind.model_validate({**stored, "later": True})
    assert holds(record.model_dump(mode="json", by_alias=True), stored)
    assert record.exit_code == code
