import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.checks import patterns
from harness.model.child import Child
from harness.model.errors import HarnessError
from harness.model.secrets import Secrets
from tests.support.sharing import ROOT


def work(send, words, is_deaf=False):
    if is_deaf:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    for word in words:
        send(word)
    time.sleep(600 * (not words or words[-1] == "wait"))
    return 7


@pytest.fixture
def start(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.fspath(ROOT))
    return lambda *arguments, grace=60: Child("tests.model.test_child:work", *arguments, grace=grace)


def test_events_and_the_exit_code_come_back(start):
    child = start(["a", "b" * 200_000])
    assert [len(event) for event in child.events()] == [1, 200_000]
    assert (child.wait(), child.timed_out) == (7, False)


@pytest.mark.parametrize(
    ("is_deaf", "grace", "status"), [(False, 60, 128 + signal.SIGTERM), (True, 0.2, -signal.SIGKILL)]
)
def test_deadline_holds_off_the_main_thread(start, is_deaf, grace, status):
    def run():
        child = start(["wait"], is_deaf, grace=grace)
        next(child.events())
        return child.wait(0.01), child.timed_out

    with ThreadPoolExecutor() as pool:
        assert pool.submit(run).result() == (status, True)


def test_pattern_is_held_to_its_time_off_the_main_thread():
    with ThreadPoolExecutor() as pool, pytest.raises(HarnessError, match="took over"):
        pool.submit(patterns.search, r"^(a|aa)+$", "a" * 80 + "b", 0.05).result()


def test_secrets_of_one_run_are_unknown_to_another():
    one, other = Secrets(), Secrets()
    one.declare("hunter2")
    assert (one.mask("hunter2"), other.mask("hunter2")) == ("***", "hunter2")
