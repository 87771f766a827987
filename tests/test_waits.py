"""Each wait says what it is for, and ends on a signal. What is waited for never comes, so no test needs a clock."""

import fcntl
import json
import os
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from textwrap import dedent

import pytest

from tests.support.cli import eventually
from tests.support.fronts import Answer, serving
from tests.support.nights import GATED, jobs, start_night, write_plan
from tests.support.runs import past_report, save

SMOKE = "{kind: file, path: /etc/passwd}"


@pytest.fixture
def interrupted(harness):
    """Starts a command, reads until it says `words`, and signals it. Its own limits are all longer than this one."""

    def run(words, *args, start=harness.start, meanwhile=lambda: None, number=signal.SIGTERM):
        with (log := harness.folder / "said").open("w") as file:
            process = start(*args, stdout=file, stderr=subprocess.STDOUT, stdin=subprocess.DEVNULL)
        try:
            meanwhile()
            eventually(lambda: words in log.read_text() or process.poll() is not None)
            process.send_signal(number)
            assert process.wait(25) == 128 + number, log.read_text()
        finally:
            process.kill()
            process.wait()
        assert words in log.read_text()

    return run


@pytest.fixture
def history(harness):
    with closing(sqlite3.connect(harness.folder / "history.db", isolation_level=None)) as connection:
        yield connection


@pytest.fixture
def never():
    yield (event := threading.Event()).wait
    event.set()


def plan(harness, image, scenario=SMOKE):
    write_plan(harness, f"gpu: 'off'\nimages: [{{image: '{image}', pull: never}}]\nscenarios: [s.yaml]", s=scenario)


@pytest.mark.parametrize(
    ("lock", "args"),
    [
        ("BEGIN EXCLUSIVE", ["history"]),
        ("BEGIN IMMEDIATE", ["history", "--add", "report.json"]),
        ("BEGIN", ["history", "--add", "report.json"]),
        ("BEGIN EXCLUSIVE", ["nightly", "--plan", "plan.yaml"]),
    ],
    ids=["a reader", "a writer", "a commit", "a night"],
)
def test_locked_history(harness, interrupted, history, lock, args):
    plan(harness, "app:1")
    save(harness, "report.json", past_report())
    history.execute(lock)
    history.execute("SELECT * FROM sqlite_master").fetchall()
    interrupted("waiting for another process to unlock the history at history.db", *args, "--history", "history.db")


def test_history_that_is_locked_while_a_job_runs(harness, interrupted, history, images):
    plan(harness, images.base, GATED)
    (gate := harness.folder / "gate").mkdir()

    def lock_then_let_the_job_end():
        eventually((gate / "reached").exists)
        history.execute("BEGIN EXCLUSIVE")
        (gate / "open").touch()

    def start(*args, **options):
        return start_night(harness, *args, **options)

    interrupted("unlock the history", "--history", "history.db", start=start, meanwhile=lock_then_let_the_job_end)
    assert [(job["verdict"], job["history_failed"]) for job in jobs(harness).values()] == [("qualified", True)]


def test_jobs_of_a_killed_night(harness, interrupted):
    plan(harness, "app:1")
    with harness.write("harness-night/.jobs.lock", "").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        interrupted(
            "waiting for the jobs of a killed nightly run", "nightly", "--plan", "plan.yaml", number=signal.SIGINT
        )


@pytest.mark.parametrize(
    "args", [["promote", "--to", "127.0.0.1:1/a:b", "--report"], ["history", "--add"], ["lint", "--scenario"]]
)
def test_input_that_is_a_fifo(harness, interrupted, args):
    os.mkfifo(harness.folder / "pipe")
    interrupted("waiting for pipe", *args, "pipe")


def test_history_that_is_a_fifo_is_refused(harness):
    os.mkfifo(harness.folder / "pipe")
    assert "pipe is a pipe, not a history" in harness.run("history", "--history", "pipe").expect(2).stderr


def test_silent_registry(interrupted, never):
    with serving(lambda request: never() and Answer(503)) as server:
        interrupted(f"waiting for {server.address} to answer", "promote", "--rollback", "--to", f"{server.address}/a:b")


def test_retry_after_in_a_night(harness, interrupted):
    with serving(lambda request: Answer(429, {"Retry-After": "100"})) as server:
        write_plan(harness, f"gpu: 'off'\nimages: ['{server.address}/a:b']\nscenarios: [s.yaml]", s=SMOKE)
        interrupted("answered 429; trying again in", "nightly", "--plan", "plan.yaml")


def test_credential_helper(harness, interrupted):
    harness.write("bin/docker-credential-slow", "#!/bin/sh\nexec sleep 600\n").chmod(0o755)
    harness.env["DOCKER_CONFIG"] = str(harness.write("docker/config.json", '{"credsStore": "slow"}').parent)
    harness.env["PATH"] = f"{harness.folder}/bin:{harness.env['PATH']}"
    with serving(lambda request: Answer(401, {"WWW-Authenticate": "Basic"})) as server:
        interrupted("helper docker-credential-slow", "promote", "--rollback", "--to", f"{server.address}/a:b")


@pytest.mark.parametrize("command", [["clean"], ["prewarm", "--image", "127.0.0.1:1/a:b"]])
def test_cluster_that_stops_answering(harness, interrupted, never, command):
    def answer(request):
        return Answer(200, body=b"{}") if request.is_a("GET", "/version") else never() and Answer(503)

    with serving(answer) as server:
        config = {
            "clusters": [{"name": "lab", "cluster": {"server": f"http://{server.address}"}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab"}}],
        }
        harness.env["KUBECONFIG"] = str(harness.write("kubeconfig", json.dumps(config)))
        interrupted("waiting for the cluster 'lab' to answer", *command, "--context", "lab")


CLEANING_UP = """
    import os, signal, sys, threading
    from harness.cli.errors import handled
    from harness.model.interrupts import uninterrupted
    from harness.model.secrets import Secrets
    from harness.model.waits import Abandoned, wait_out

    with handled(Secrets()), uninterrupted():
        if sys.argv[1] == "before":
            signal.raise_signal(signal.SIGTERM)
        try:
            wait_out("nothing", threading.Event().wait, 0.1)
        except Abandoned as error:
            print(error.message, flush=True)
"""


def test_cleaning_up_ends_on_a_signal(harness, interrupted):
    harness.command = [sys.executable, "-c", dedent(CLEANING_UP)]
    interrupted("waiting for nothing", "during")


def test_cleaning_up_after_a_signal_has_a_limit(harness):
    harness.command = [sys.executable, "-c", dedent(CLEANING_UP)]
    assert harness.run("before").expect(128 + signal.SIGTERM).stdout == "a signal ended the wait for nothing\n"
