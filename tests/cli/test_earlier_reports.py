"""An older green does not outlive a newer failure."""

import fcntl
import os
import shutil
import signal
import sys

import pytest

import harness as package
from tests.support.cli import Harness
from tests.support.evidence import Desk
from tests.support.nights import OUT, record, run_night, write_plan

VIEWS = {"report.json", "report.dsse.json", "junit.xml", "summary.md", "report.html"}
PASSES = "version: 1\nchecks: [{kind: file, path: /etc/passwd}]\n"


@pytest.fixture(scope="module")
def green(images, tmp_path_factory):
    """The folder of a signed run, and a night beside it."""
    harness = Harness(tmp_path_factory.mktemp("green"))
    Desk(harness.folder).key("key")
    write_plan(harness, f"gpu: 'off'\nimages: [{{image: '{images.base}', pull: never}}]\nscenarios: s.yaml", s=PASSES)
    harness.run("qualify", "--image", images.base, "--scenario", "s.yaml", "--sign-key", "key.pem").expect(0)
    run_night(harness).expect(0)
    return harness.folder


@pytest.fixture
def out(harness, green):
    shutil.copytree(green, harness.folder, dirs_exist_ok=True)
    harness.write("typo.yaml", PASSES.replace("file", "fiel"))
    harness.write("env.yaml", PASSES + "container: {env_file: s.yaml}")
    assert left(harness.folder / "harness-out") == VIEWS
    return harness.folder / "harness-out"


def left(folder):
    return {path.name for path in folder.iterdir()} - {"logs"}


@pytest.mark.parametrize(
    "line",
    [
        "qualify --image a --scenario typo.yaml",
        "qualify --image a --scenario env.yaml",
        "qualify --image a --scenario s.yaml --set A",
        "qualify --image a --no-such-option",
        "qualify --image a --gpu of --out=./harness-out/",
        "qualify --image --out harness-out",
        "qualify --image a --image b --strict",
        "qualify --image a --sign-key none.pem",
        "lint --scenario typo.yaml",
        "lint --no-such-option",
    ],
)
def test_mistake_leaves_no_earlier_report(harness, out, line):
    harness.run(*line.split()).expect(2)
    assert left(out) == set()


def test_option_before_the_command_leaves_no_earlier_report(harness, out):
    harness.run("--strict", "qualify", "--image", "a").expect(2)
    assert left(out) == set()


def test_engine_that_does_not_answer_leaves_only_its_own_error(harness, out):
    run = harness.run("qualify", "--image", "a", env={"DOCKER_HOST": f"unix://{harness.folder}/none.sock"}).expect(2)
    assert (run.report["verdict"], left(out)) == ("error", VIEWS - {"report.dsse.json"})


def test_signal_while_the_command_loads_leaves_no_earlier_report(harness, out):
    on_import = "lambda event, args: event == 'import' and args[0] == 'typer' and os.kill(os.getpid(), 15)"
    start = f"import os, sys; sys.addaudithook({on_import}); import harness.__main__"
    harness.command = [sys.executable, "-c", start]
    harness.run("qualify", "--image", "a").expect(128 + signal.SIGTERM)
    assert left(out) == set()


def test_bad_argument_of_the_api_leaves_no_earlier_report(out):
    with pytest.raises(package.InputError):
        package.qualify("a", gpu="of", out=out)
    assert left(out) == set()


@pytest.mark.parametrize(
    "line",
    ["qualify --image a --help", "lint -h", "lint --no-report", "qualify --out other", "nightly --plan a --dry-run"],
)
def test_command_that_would_not_write_there_removes_nothing(harness, out, line):
    harness.run(*line.split())
    assert (left(out), record(harness)["verdict"]) == (VIEWS, "qualified")


def test_files_of_another_tool_stay(harness):
    for name in VIEWS:
        harness.write(f"harness-out/{name}", '{"tool": "<testsuites name=\'pytest\'>"}')
    assert left(harness.run("qualify").expect(2).out) == VIEWS


def test_files_of_a_run_at_work_stay(harness, out):
    held = os.open(out, os.O_RDONLY)
    try:
        fcntl.flock(held, fcntl.LOCK_EX)
        harness.run("qualify").expect(2)
    finally:
        os.close(held)
    assert left(out) == VIEWS


@pytest.mark.parametrize("mistake", [["--set", "UNKNOWN=1"], ["--no-such-option"]])
def test_night_that_cannot_begin_archives_the_last(harness, out, mistake):
    last = record(harness)["id"]
    night = run_night(harness, *mistake).expect(2).out
    assert left(night) == {".jobs.lock", "earlier", "history.db"}
    assert left(night / "earlier" / last) == {"jobs", "night.json", "index.html", "summary.md"}


def test_night_that_is_to_be_resumed_stays(harness, out):
    run_night(harness, "--resume", "--set", "UNKNOWN=1").expect(2)
    assert (harness.folder / OUT / "night.json").exists()


def test_preflight_that_could_not_tell_leaves_no_empty_list_of_problems(harness):
    problems = harness.write("problems.json", "[]\n")
    harness.run("preflight", "--problems", problems).expect(2)
    assert not problems.exists()
