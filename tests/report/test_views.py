import contextlib
import os
import pty
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
import xmlschema
from markdown_it import MarkdownIt

from harness.report.terminal import Terminal
from tests.support.cli import eventually

HOSTILE = "\x1b[2J\x1b]0;title\x07\x00\n::error::forged\n  ::add-mask::x\n##[error]x <script>x</script> ]]> ``` | [a](b) @all \u202e"
SCHEMA = Path(__file__).with_name("junit.xsd")


@pytest.fixture(scope="module")
def run(module_harness):
    module_harness.write("said", HOSTILE.encode() + b"\xff")
    module_harness.write("files/" + HOSTILE.replace("\0", "").replace("/", ""), "")
    module_harness.write("step-summary", "earlier\n")
    checks = f"""
        - {{id: passes, kind: command, run: "true"}}
        - {{id: fails, kind: command, run: "cat said; false"}}
        - {{id: names, kind: tree, path: {module_harness.folder}/files, only: []}}
        - {{id: warns, kind: command, run: "cat said; false", severity: warning}}
        - {{id: skipped, kind: command, run: "true", needs: fails}}
    """
    return module_harness.local(checks, env={"GITHUB_STEP_SUMMARY": "step-summary"}).expect(1)


def test_failure_shows_expected_found_fix_and_rerun(run):
    block = run.stdout.partition("\nrejected ")[2].partition("✗ fails")[2].partition("✗ names")[0]
    assert re.findall(r"^    (\w+) ", block, re.MULTILINE) == ["expected", "found", "fix", "code", "rerun", "log"]


def test_findings_of_one_code_are_one_line_in_the_terminal_and_folded_in_the_page(harness):
    run = harness.local(
        "- {id: many, kind: imports, modules: [no_a, no_b, no_c]}\n- {kind: imports, python: /no/python}"
    ).expect(1)
    advice, page = run.stdout.partition("\nrejected ")[2], (run.out / "report.html").read_text()
    (line,) = [line for line in advice.splitlines() if line.startswith("✗ many")]
    assert re.fullmatch(r"✗ many: 3 findings: no_a raised .*; also no_b, no_c", line)
    assert re.search(r"<details[^>]*><summary>2 more of this code</summary>.*no_c raised", page, re.DOTALL)
    assert ("`python`" in advice, "<code>python</code>" in page, "`" in page) == (True, True, False)


def test_text_from_the_target_stays_text_in_terminals_and_logs(run):
    for text in (run.stdout, (run.out / run["fails"]["log"]).read_text()):
        assert "forged" in text
        assert not re.search(r"[\x00\x07\x1b\u202e]|^\s*::|##\[", text, re.MULTILINE)


def test_junit_validates_and_counts(run):
    xmlschema.validate(run.out / "junit.xml", SCHEMA)
    suite = ElementTree.parse(run.out / "junit.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == ["5", "2", "0", "1"]
    assert "<script>" in suite.find("testcase[@name='fails']/failure").text


def test_incomplete_run_is_not_green_in_junit(harness):
    run = harness.local("- {kind: config, user: sky}").expect(3)
    xmlschema.validate(run.out / "junit.xml", SCHEMA)
    assert ElementTree.parse(run.out / "junit.xml").getroot().get("errors") == "1"


def test_markdown_keeps_its_shape_and_is_appended_to_the_step_summary(run):
    summary = (run.out / "summary.md").read_text()
    html = MarkdownIt("commonmark").enable("table").render(summary)
    assert html.count("<td") == 5 * 5
    assert "&lt;script&gt;" in html
    assert not re.search("<script|<a ", html)
    assert (run.out.parent / "step-summary").read_text() == f"earlier\n{summary}\n"


@pytest.mark.parametrize(("env", "is_live"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_terminal_gets_live_progress_unless_no_color_is_set(harness, env, is_live):
    ours, theirs = pty.openpty()
    scenario = harness.scenario("- {id: nap, kind: command, run: sleep 1}")
    process = harness.start(
        "qualify", "--target=local", "--scenario", scenario, stdout=theirs, env={"TERM": "xterm", **env}
    )
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while data := terminal.read(4096):
            shown += data
    assert harness.finish(process).code == 0
    assert (b"\x1b[" in shown, bool(re.search("[⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏] nap", shown.decode()))) == (is_live, is_live)


def test_terminal_that_knows_only_ascii_still_gets_a_verdict(harness):
    assert "qualified" in harness.local("- {kind: file, path: /}", env={"PYTHONIOENCODING": "ascii"}).expect(0).stdout


def test_log_of_a_long_check_is_not_silent(monkeypatch, capsys):
    monkeypatch.setattr("harness.report.terminal.SILENT_SECONDS", 0.05)
    terminal = Terminal()
    with terminal.live():
        terminal.begin("imports")
        assert eventually(lambda: "  imports: still running after " in capsys.readouterr().out)
