"""When pytest is run by itself: has a container booted while tests are collected, and says what the run proved."""

import atexit
import os
import shutil
from collections import Counter
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest
from _pytest.junitxml import xml_key

from harness.checks.pytest import messages
from harness.model.child import Child
from harness.model.units import count
from harness.testing.client import Client, ContainerError
from harness.testing.marks import notes_of

_GRACE_SECONDS = 900  # to remove a large venv or a pod
_OPTIONS = ("image", "scenario", "target", "gpu", "gpus", "accelerator", "set", "sync", "srun_arg")
_ONLY_LISTING = ("collectonly", "help", "markers", "showfixtures", "show_fixtures_per_test", "setupplan", "cacheshow")


class Supervision:
    def __init__(self, config: pytest.Config) -> None:
        self._request = {name: config.getoption(f"harness_{name}") for name in _OPTIONS}
        self._is_listing = any(getattr(config.option, name, None) for name in _ONLY_LISTING)
        self._facts: dict[str, Any] = {}
        self._tally: Counter[str] = Counter()
        self._set_aside: set[str] = set()
        self._doubt: str | None = None
        self._gave_up: str | None = None
        listener, address = messages.listen()
        self.client = Client(str(address))
        # A process of its own keeps our imports and signal handlers out of the suite's, and outlives a killed
        # pytest for long enough to clean up.
        with listener:
            arguments = self._request, listener.fileno(), address.parent, self._is_listing
            self._holder = Child(
                "harness.testing.holder:hold",
                *arguments,
                grace=_GRACE_SECONDS,
                pass_fds=[listener.fileno()],
                cwd=config.invocation_params.dir,
            )
        config.add_cleanup(self._holder.ask_to_stop)
        atexit.register(self._wait_for_removal, os.getpid())  # last of all, so that it overlaps pytest's own ending

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        if not self._is_listing:
            try:
                self._facts = self.client.ask("facts")
            except ContainerError as error:
                self._give_up(str(error))
            if self._request["gpu"] == "require" and (because := self._facts["no_gpu_because"]):
                self._give_up(f"a GPU is required, but {because}")
        return (yield)

    def _give_up(self, cause: str) -> None:
        self._gave_up = cause
        pytest.exit(f"harness: {cause}", pytest.ExitCode.INTERRUPTED)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        notes = notes_of(report)
        if report.when == "call" and report.passed:
            self._tally.update(passed=1, gpu_passed=int(notes.get("is_gpu_test", False)))
        self._tally.update(no_gpu=int(report.skipped and notes.get("needs_gpu", False)))
        self._set_aside.update(filter(None, [notes.get("set_aside")]))

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._facts and session.exitstatus == pytest.ExitCode.OK:
            self._doubt, session.exitstatus = self._judge()
        if (cause := self._gave_up or self._doubt) and (junit := session.config.stash.get(xml_key, None)):
            junit.pytest_internalerror(f"harness: {cause}")  # type: ignore[arg-type]
            junit.pytest_sessionfinish()  # again: with no failed test in it, the file would read as green
        self._holder.ask_to_stop()

    def _judge(self) -> tuple[str | None, pytest.ExitCode]:
        """A run that pytest would call green, and that proved nothing."""
        try:
            facts = self.client.ask("facts")
        except ContainerError as error:
            return str(error), pytest.ExitCode.INTERRUPTED
        if facts["lost"]:
            return facts["lost"], pytest.ExitCode.INTERRUPTED
        doubts = {
            "no test passed": not self._tally["passed"],
            "no test ran anything in the container; use the `host` fixture": not facts["commands"],
            "a GPU is required, but no test marked gpu passed": (
                self._request["gpu"] == "require" and not self._tally["gpu_passed"]
            ),
        }
        doubt = next((words for words, holds in doubts.items() if holds), None)
        return doubt, pytest.ExitCode.NO_TESTS_COLLECTED if doubt else pytest.ExitCode.OK

    @pytest.hookimpl(wrapper=True, tryfirst=True, specname="pytest_sessionfinish")
    def pytest_sessionfinish_last(self, session: pytest.Session) -> Generator[None, None, None]:
        """After pytest's own summary, so that no option hides it and it is the last thing on the screen."""
        yield
        if not self._facts or not (terminal := session.config.pluginmanager.get_plugin("terminalreporter")):
            return
        terminal.write_line(f"harness: {self._facts['subject']}")
        replaced = (f"the `host` fixture in {place} was replaced by this container" for place in self._set_aside)
        for note in (*self._facts["notes"], *sorted(replaced)):
            terminal.write_line(f"harness: note: {note}")
        if skipped := self._tally["no_gpu"]:
            words = f"{count(skipped, 'GPU test')} did not run, since {self._facts['no_gpu_because']}"
            terminal.write_line(f"harness: {words}; --harness-gpu=require makes that an error", yellow=True)
        if self._doubt:
            terminal.write_line(f"harness: not a pass: {self._doubt}", red=True, bold=True)

    def _wait_for_removal(self, owner: int) -> None:
        if os.getpid() == owner:  # and not a test's fork
            self._holder.stop()
            shutil.rmtree(Path(self.client.address).parent, ignore_errors=True)
