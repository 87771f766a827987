from hypothesis import example, given
from hypothesis import strategies as st

from harness.checks.files.file import FileCheck
from harness.report.text import printable
from harness.scenario.load import load_scenario
from harness.scenario.writing import Part, write

_PIECES = st.sampled_from(
    [*"${}'\"\\#:,[]&*!|>%@`~- \n\r\t\x1b\x85\xa0\u2028\u202e\ufeff", "${A}", "$${", "null", "##[", "<<"]
)
_TEXT = st.lists(_PIECES | st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"]), max_size=3), max_size=6).map("".join)  # fmt: skip


@given(_TEXT, st.integers(1, 40))
@example("\nchecks: []\n::error::x", 1)
def test_any_text_reads_back_as_itself(tmp_path_factory, text, times):
    text *= times
    keys = {"kind": "config", "labels": {f"a{text[:50]}": text}, "cmd": [text, text]}
    written = write([text], [Part({"name": "a"}, [text])], [Part(keys, [text])])
    (path := tmp_path_factory.getbasetemp() / "written.yaml").write_text(written)
    (check,) = load_scenario(path, {}).scenario.checks
    assert (check.labels, check.cmd) == (keys["labels"], (text, text))
    assert printable(written) == written


def test_check_is_written_as_people_spell_its_values():
    keys = {"path": "/a", "mode": "0644", "timeout": "90s", "budget": "0.25s", "min_size": "1025", "max_size": "10MB"}
    assert FileCheck.model_validate({**keys, "timeout": "1m30s", "exists": "true"}).as_written() == keys
