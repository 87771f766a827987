"""`harness.qualify()`."""

import inspect
import os
import pkgutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import harness as package
from harness.cli.qualify import qualify as command
from tests.support.cli import eventually
from tests.support.sharing import ROOT

qualify = package.qualify


def test_no_module_hides_a_public_name():
    assert not {module.name for module in pkgutil.iter_modules(package.__path__)} & set(package.__all__)


def test_report_comes_back_in_any_thread_and_nothing_else_is_touched(harness, monkeypatch, capfd):
    monkeypatch.chdir(harness.folder)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    endless = f"- {{kind: command, run: 'echo {'a' * 60}${{END}}', stdout: '^(a|aa)+$', timeout: 3s}}"
    scenario, seen = harness.scenario(endless), []
    handlers = {number: signal.getsignal(number) for number in signal.Signals}

    def run(end, **more):
        return qualify(scenario=scenario, target="local", gpu="off", variables={"END": end}, **more)

    with ThreadPoolExecutor(1) as pool:
        stuck = pool.submit(run, "b")
        report = run("a", on_check=seen.append, out="kept")
    assert (report.verdict, seen) == (package.Verdict.QUALIFIED, list(report.checks))
    assert report == package.Report.model_validate_json((harness.folder / "kept/report.json").read_text())
    assert (stuck.result().verdict, "patterns took over" in stuck.result().checks[0].summary) == ("error", True)
    assert handlers == {number: signal.getsignal(number) for number in signal.Signals}
    assert (sorted(os.listdir()), capfd.readouterr()) == (["kept", scenario.name], ("", ""))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"gpu": "maybe"}, "gpu: Input should be"),
        ({"scenario": "none.yaml"}, "cannot be read"),
        ({"stall_timeout": -1}, "stall_timeout: Input should be greater than 0"),
        ({"variables": {"A": "\udcff"}}, "needs a scenario"),
    ],
)
def test_bad_input_raises(arguments, message):
    with pytest.raises(package.InputError, match=message):
        qualify("sha256:0", **arguments)  # an ID is never pulled


def test_it_takes_every_option_of_the_command():
    options = inspect.signature(command).parameters.keys() - {"context"}
    assert options - inspect.signature(qualify).parameters.keys() == set()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_caller_that_is_stopped_leaves_no_container(harness, images, number):
    scenario = harness.scenario("- {kind: file, path: /}\n- {kind: command, run: sleep 600}")
    call = (
        f"harness.qualify({images.base!r}, {str(scenario)!r}, out='harness-out', on_check=lambda _: print(flush=True))"
    )
    harness.command = [
        sys.executable,
        "-c",
        f"import harness, signal; signal.signal(2, signal.default_int_handler); {call}",
    ]
    process = harness.start(env={"TMPDIR": str(harness.folder)})
    process.stdout.readline()
    process.send_signal(number)
    run = harness.finish(process)
    if number == signal.SIGKILL:
        eventually(lambda: "interrupted" in (run.out / "report.json").read_text())
    else:
        assert "KeyboardInterrupt" in run.stderr
    assert (run.report["verdict"], images.leftovers(run.report["run_id"])) == ("error", [])
    assert "interrupted" in run.report["error"]["summary"]


def test_importing_the_package_loads_nothing_else():
    code = "import sys, harness; print([name for name in sys.modules if name.startswith(('harness.', 'pydantic'))])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


def test_type_checkers_see_the_names_that_there_are():
    stub = {}
    exec((ROOT / "harness/__init__.pyi").read_text(), stub)
    assert sorted(stub["__all__"]) == sorted(package.__all__)
    assert all(package.__getattr__(name) is stub[name] for name in package.__all__)
