"""What the pages promise whatever they are given, judged with no browser."""

import os
import subprocess
import sys
from datetime import date
from enum import Enum
from html.parser import HTMLParser
from typing import Literal, get_args, get_origin, get_type_hints
from urllib.parse import urljoin

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import JsonValue

from harness.model.night import Night, PastRun
from harness.model.report import Report
from harness.report import text
from harness.report.html import render_history, render_night, render_run
from harness.report.html.markup import address, fill
from tests.support.sharing import ROOT

STORED = Report.model_validate_json((ROOT / "tests/stored/report-1.json").read_text())
TEXT = st.lists(st.sampled_from([*"<>&\"'{}/\n\r\0\x1b\u202e\ud800é a", "::", "##[", "&lt;", "<!--"])).map("".join)


class Parsed(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(markup)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, attrs))

    def handle_data(self, data):
        self.text += data


def with_checks(checks, **more):
    rows = [
        {"id": f"c{n}", "kind": "command", "status": "failed", "summary": "", **check} for n, check in enumerate(checks)
    ]
    return Report.model_validate({**STORED.model_dump(), "checks": rows, **more})


@given(TEXT)
def test_any_text_reads_back_as_it_would_print(words):
    parsed = Parsed(fill('<p title="{0}">{0}</p>', words))
    assert (parsed.tags, parsed.text) == ([("p", [("title", text.printable(words))])], text.printable(words))


@pytest.mark.parametrize("name", ["javascript:x", "//example.com", "\\\\example.com", "a?b#c", "\tdata:,"])
def test_no_name_makes_a_link_leave_the_site(name):
    assert urljoin("https://ci.example/run/", address(name)).startswith("https://ci.example/run/")


def test_only_plain_files_within_the_folder_are_quoted(tmp_path):
    (folder := tmp_path / "out").mkdir()
    (tmp_path / "outside").write_text("not for the page")
    (folder / "inside").write_text("for the page")
    (folder / "link").symlink_to(tmp_path / "outside")
    (folder / "loop").symlink_to("loop")
    os.mkfifo(folder / "pipe")
    logs = ["inside", "../outside", str(tmp_path / "outside"), "link", "loop", "pipe", "gone", "a\0b"]
    page = render_run(with_checks({"log": log} for log in logs), folder)
    assert page.count("for the page") == 1


def test_page_stays_small_whatever_failed(tmp_path):
    (tmp_path / "log").write_text("x" * 5_000_000)
    page = render_run(with_checks([{"log": "log"}] * 500), tmp_path)
    assert 300_000 < len(page) < 600_000
    assert "450 more in report.json" in page
    assert "<code>c499</code>" in page


def test_build_that_failed_shows_its_log(tmp_path):
    (tmp_path / "logs/1").mkdir(parents=True)
    (tmp_path / "logs/1/build.log").write_text("gcc: not found")
    report = with_checks([{"kind": "boot"}], run_id="1", steps=[{"name": "build", "seconds": 1}])
    assert "gcc: not found" in render_run(report, tmp_path)


def test_lint_never_reads_as_qualified():
    assert "qualified" not in render_run(with_checks([], gate="lint", verdict="qualified", reason=""))


def test_pages_with_nothing_in_them_are_not_green():
    for page in (render_history([]), render_night(Night(id="1", name="n", started_at=""), {})):
        assert "✓" not in page
        assert ("h1", []) in Parsed(page).tags


def filled(kind, words):
    """An instance of a record's type with every field set, and the words in each that takes any text."""
    if kind in (str, JsonValue):
        return words
    if kind is date:
        return date(2027, 3, 1)
    if kind in (int, float, bool):
        return kind(1)
    if isinstance(kind, type) and issubclass(kind, Enum):
        return list(kind)[1]  # failed, or rejected
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Literal:
        return parts[0]
    if origin in (tuple, dict):
        return (filled(parts[0], words),) * 2 if origin is tuple else {words: filled(parts[1], words)}
    if origin:
        return filled(parts[0], words)
    hints = get_type_hints(kind)
    return kind(**{name: filled(hints[name], words) for name in getattr(kind, "model_fields", hints)})


def test_no_field_of_any_record_can_add_markup():
    def outlines(words):
        report = filled(Report, words)
        pages = (
            render_run(report),
            render_night(filled(Night, words), {words: report}),
            render_history([filled(PastRun, words)]),
        )
        return [[(tag, [name for name, _ in attributes]) for tag, attributes in Parsed(page).tags] for page in pages]

    assert outlines("\"'><q q=") == outlines("calm")


@given(TEXT)
def test_any_text_reads_back_from_a_template_as_it_would_print(words):
    run = PastRun("1", "", None, "image", "s", "t", None, "r", "rejected", "gpu", f"({words})", 1)
    assert text.printable(f"({words})") in Parsed(render_history([run])).text


def test_page_of_a_run_does_without_jinja2():
    program = "import sys, harness.report.html.run; sys.exit('jinja2' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True, cwd=ROOT)


def test_facts_read_as_words_and_say_what_is_left_out():
    facts = {"sizes": {"a": {"files": 1, "linked": True}, "b": {"files": 2}}, "names": list("abcdefghijklmn")}
    shown = Parsed(render_run(with_checks([{"facts": facts}]))).text
    assert "a: files 1, linked true\nb: files 2" in shown
    assert "k, l, and 2 more" in shown
