import base64
import csv
import hashlib
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.probe.uv import file_list, records

PATHS = st.text(st.characters(exclude_characters="\r\n\0", exclude_categories=["Cs"]), min_size=1)
DIGEST = hashlib.sha256(b"body").digest()


@given(st.lists(st.tuples(PATHS, st.sampled_from(["", "sha256=a-_"]), st.none() | st.integers(0, 10**12))))
def test_record_is_read_as_the_csv_module_writes_it(rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    assert records.parse(text.getvalue()) == rows


@given(st.text())
def test_any_text_gives_at_most_a_row_for_each_line(text):
    assert len(records.parse(text)) <= text.count("\n") + 1


@pytest.mark.parametrize(
    ("line", "faults"),
    [
        (f"a.py,sha256={base64.b64encode(DIGEST).decode()},4", []),
        (f"a.py,sha256={DIGEST.hex()},4", []),
        ("./a.py,,", []),
        ("../../../lib64/python3.11/site-packages/a.py,,4", []),
        ("a-1.dist-info,,\nempty/,,\n__pycache__/a.cpython-38.pyc,sha256=x,1", []),
        ("a.py,sha256=x,4", ["hash"]),
        ("b.py,,", ["missing"]),
        ("../../../../../../etc/passwd,sha256=x,1", ["missing"]),
    ],
)
def test_what_build_tools_really_write_is_not_damage(tmp_path, line, faults):
    (info := tmp_path / "lib/python3.11/site-packages/a-1.dist-info").mkdir(parents=True)
    (info.parent / "a.py").write_text("body")
    (info / "METADATA").touch()
    (tmp_path / "lib64").symlink_to("lib")
    (info / "RECORD").write_text(f"a-1.dist-info/METADATA,,0\n{line}\n")
    found = records.verify(str(tmp_path), file_list.take(str(tmp_path)), True, ())
    assert [file["fault"] for wheel in found["damaged"] for file in wheel["sample"]] == faults


@pytest.mark.parametrize("names", [("first", "second"), ("second", "first")])
def test_symlinked_wheels_that_ship_the_same_paths_may_each_win_one(tmp_path, names):
    site = tmp_path / "venv/lib/python3.11/site-packages"
    (site / "shared").mkdir(parents=True)
    for wheel, body, wins in (("a", b"short", names[0]), ("b", b"much longer", names[1])):
        (cached := tmp_path / wheel).mkdir()
        (info := site / f"{wheel}-1.dist-info").mkdir()
        (info / "METADATA").touch()
        lines = [f"{info.name}/METADATA,,0"]
        for name in names:
            (cached / name).write_bytes(body)
            lines.append(f"shared/{name},sha256={hashlib.sha256(body).hexdigest()},{len(body)}")
        (info / "RECORD").write_text("\n".join(lines))
        (site / "shared" / wins).symlink_to(cached / wins)
    found = records.verify(str(tmp_path / "venv"), file_list.take(str(tmp_path / "venv")), True, ())
    assert (found["damaged"], found["contested"]) == ([], ["a and b"])
