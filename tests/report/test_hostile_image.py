"""One real image whose labels, file names and output are HTML, terminal escapes and workflow commands, in every view."""

import io
import json
import re
import tarfile
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from harness.model.night import Night

HOSTILE = (
    "<script>window.ran=1</script><img src=x onerror=window.ran=1>\"'></pre></samp>]]> ``` | [a](b) @all "
    "\x1b[2J\x1b]0;title\x07\x9b\r\u202e\n::error::forged\n  ::add-mask::x\n##[error]x"
)
FILE_NAME = HOSTILE.replace("/", "")
OBEYED = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]|^\s*::|##\[", re.MULTILINE)
SOURCES = ("label", "file", "output")
CHECKS = """
    - {id: label, kind: config, labels: {motto: calm}}
    - {id: file, kind: tree, path: /odd, only: []}
    - {id: output, kind: command, run: "cat /said; false"}
"""
IN_ACTIONS = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": "step-summary"}


def is_text(shown, sources=SOURCES):
    """Each piece is there to be read, and none is left that a terminal or a CI runner would obey."""
    assert not OBEYED.search(shown), shown
    for source in sources:
        assert f"{source}:<script>window.ran=1" in shown, shown
    return "\\x1b[2J" in shown and "forged" in shown


@pytest.fixture(scope="module")
def image(images):
    """Committed, because a Dockerfile cannot put a line break in a label."""
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as files:
        for name, content in (("said", f"output:{HOSTILE}\0".encode() + b"\xff"), (f"odd/file:{FILE_NAME}", b"")):
            member = tarfile.TarInfo(name)
            member.size = len(content)
            files.addfile(member, io.BytesIO(content))
    container = images.client.containers.create(images.base, ["true"], labels={"motto": f"label:{HOSTILE}"})
    try:
        container.put_archive("/", archive.getvalue())
        container.commit(images.name("hostile"))
    finally:
        container.remove()
    return images.name("hostile")


@pytest.fixture(scope="module")
def run(module_harness, image):
    return module_harness.qualify(image, CHECKS, env=IN_ACTIONS).expect(1)


@pytest.fixture(scope="module")
def night(module_harness, image):
    plan = {"version": 1, "name": "n", "gpu": "off", "min_free": "1MB", "images": [image]}
    module_harness.write("plan.yaml", json.dumps({**plan, "scenarios": [str(module_harness.scenario(CHECKS))]}))
    started = module_harness.start("nightly", "--plan=plan.yaml", "--out=night", env=IN_ACTIONS)
    return module_harness.finish(started, "night").expect(1)


def rendered(path):
    html = MarkdownIt("commonmark").enable("table").render(path.read_text())
    assert not re.search("<script|<img|<a ", html)
    return html.replace("&lt;", "<").replace("&gt;", ">")


def shown_in(browser, path):
    """The policy must have had nothing to refuse: the escaping alone keeps the page whole."""
    browser.open(path).unfold()
    assert (browser.each("script, img, [onerror]"), browser.complaints, len(browser.requests)) == ([], [], 1)
    assert not OBEYED.search(path.read_bytes().decode())
    return browser.text


def test_terminal(run):
    assert is_text(run.stdout + run.stderr)


def test_junit(run):
    assert is_text("\n".join(ElementTree.parse(run.out / "junit.xml").getroot().itertext()))


def test_markdown(run):
    assert is_text(rendered(run.out / "summary.md"))


def test_log(run):
    assert is_text((run.out / run["output"]["log"]).read_bytes().decode(), ["output"])


def test_page_of_the_run(run, browser):
    assert is_text(shown_in(browser, run.out / "report.html"))


def test_index_of_the_night(night, browser):
    assert is_text(shown_in(browser, night.out / "index.html"))


def test_terminal_and_summary_of_the_night(night):
    assert is_text(night.stdout + night.stderr, ["label"])
    assert not OBEYED.search(rendered(night.out.parent / "step-summary"))
    [job] = Night.model_validate_json((night.out / "night.json").read_text()).jobs
    logs = list((night.out / job.folder).rglob("*.log"))
    assert logs
    for log in logs:
        assert not OBEYED.search(log.read_bytes().decode())


def test_history(module_harness, run, night, browser):
    """A rejection's reason names only checks, so one run is given the words that a stopped run could have."""
    stopped = {**run.report, "verdict": "error", "reason": run["label"]["problems"][0]["found"]}
    history = ("history", "--history", night.out / "history.db")
    module_harness.run(*history, "--add", module_harness.write("stopped.json", json.dumps(stopped))).expect(0)
    assert is_text(module_harness.run(*history).expect(0).stdout, ["label"])
    module_harness.run(*history, "--html=history.html").expect(0)
    assert is_text(shown_in(browser, module_harness.folder / "history.html"), ["label"])


def test_diff(module_harness, run):
    before = module_harness.write("before.json", json.dumps({**run.report, "checks": []}))
    assert is_text(module_harness.run("diff", before, run.out).expect(0).stdout, ["label", "file"])


def test_promote(module_harness, run, registry):
    module_harness.write("docker/config.json", registry.docker_config())
    module_harness.write("policy.yaml", "{version: 1, scope: cpu-only, checks: [label, file, output]}")
    options = ("--report", run.out, "--policy=policy.yaml", "--to", f"{registry.address}/hostile:prod")
    refused = module_harness.run("promote", *options, env={"DOCKER_CONFIG": "docker"}).expect(1)
    assert is_text(refused.stdout + refused.stderr, ["label", "file"])
