"""The `pytest` kind: a suite as part of `qualify`."""

import signal
from pathlib import Path

import pytest

from harness.model.errors import InputError
from harness.scenario.load import load_scenario
from tests.support.cli import eventually
from tests.support.cluster import cluster, namespace  # noqa: F401
from tests.support.images import PROJECT

PASSES = "def test_fine(host):\n    assert host.file('/').is_directory\n"


def rows(run, check_id):
    return {
        name.partition("::")[2]: status for name, status in run.statuses.items() if name.startswith(f"{check_id}::")
    }


def test_each_test_is_a_row_about_the_runs_own_container(harness, images):
    harness.write(
        "image/test_image.py",
        """
        import os, pytest

        def test_same_container(host):
            assert host.file("/tmp/left-by-a-check").content_string == "sky\\n"

        def test_venv(host, synced_venv):
            assert host.check_output("python -c 'import fastmath, sys; print(sys.prefix)'") == synced_venv.path

        def test_lock_owner(host):
            assert host.file("/opt/app/uv.lock").user == "sky"

        @pytest.mark.parametrize("word", ["a/b", os.environ["HUB_TOKEN"], "\\x1b[2J"])
        def test_word(host, word):
            assert host.check_output("printf %%s %s", word) == word

        @pytest.mark.gpu
        def test_kernel(host):
            assert False
        """,
    )
    checks = f"""
        - {{id: sync, kind: uv-sync, project: {PROJECT}}}
        - {{id: before, kind: command, venv_from: sync, run: whoami > /tmp/left-by-a-check}}
        - {{id: suite, kind: pytest, path: image, venv_from: sync}}
        - {{id: after, kind: command, venv_from: sync, run: "true"}}
    """
    env = {"HUB_TOKEN": "hunter2-hunter2", "PYTEST_ADDOPTS": "-k 'not lock'"}
    run = harness.qualify(images.derive(f"RUN chown root {PROJECT}/uv.lock"), checks, env=env).expect(1)
    test = "suite::image/test_image.py::test_"
    assert list(run.statuses.items())[2:] == [
        ("suite", "failed"),
        (f"{test}same_container", "passed"),
        (f"{test}venv", "passed"),
        (f"{test}lock_owner", "failed"),
        (f"{test}word[a/b]", "passed"),
        (f"{test}word[***]", "passed"),
        (f"{test}word[\\x1b[2J]", "passed"),
        (f"{test}kernel", "skipped"),
        ("after", "passed"),
    ]
    assert "assert 'root' == 'sky'" in run.says(f"{test}lock_owner")
    assert run[f"{test}kernel"]["needs_gpu"]
    assert "hunter2" not in run.everything()
    assert images.leftovers(run.report["run_id"]) == []


def test_suite_reaches_the_runs_pod(harness, images, cluster, namespace):  # noqa: F811
    harness.write(
        "test_pod.py",
        """
        def test_root(host):
            host.get_host("harness://root@container").run("true")

        def test_state(host):
            host.check_output("seq 1000000 > /tmp/numbers")
            assert host.file("/tmp/numbers").user == "sky"
            assert host.file("/tmp/numbers").content.split() == [b"%d" % n for n in range(1, 1000001)]
        """,
    )
    checks = "- {id: suite, kind: pytest, path: test_pod.py}"
    run = harness.qualify(cluster.push(images.working), checks, "--target=k8s:test", env=namespace.env).expect(2)
    assert rows(run, "suite") == {"test_pod.py::test_root": "error", "test_pod.py::test_state": "passed"}
    assert "runs nothing as anyone but uid 1000" in run.says("suite::test_pod.py::test_root")
    assert namespace.pods() == []


SUITES = {
    "empty": "def helper(): ...",
    "skips": "import pytest\ndef test_it(host):\n    pytest.skip('not Alpine')",
    "elsewhere": "def test_it():\n    assert True",
    "broken": "import no_such_module",
    "crash": f"import os\n{PASSES}def test_it():\n    os.abort()\ndef test_later(): ...",
    "exits": f"import pytest\n{PASSES}def test_it():\n    pytest.exit('enough', 0)\ndef test_later(): ...",
    "fixture": "import pytest\n@pytest.fixture\ndef late():\n    yield\n    1 / 0\ndef test_it(host, late): ...\ndef test_venv(synced_venv): ...",
    "allowed": f"import pytest\n{PASSES}@pytest.mark.skip\ndef test_it(): ...\n@pytest.mark.xfail\ndef test_known():\n    assert 0",
}


@pytest.fixture(scope="module")
def troubled(module_harness):
    checks = ""
    for name, text in SUITES.items():
        module_harness.write(f"{name}/test_it.py", text)
        checks += f"- {{id: {name}, kind: pytest, path: {name}, allow_skips: {name == 'allowed'}}}\n"
    module_harness.write("broken/test_working.py", PASSES)
    module_harness.write("conftest/conftest.py", "def (")
    module_harness.write("pytest.ini", "[pytest]\naddopts = -p no:hypothesispytest -p no:xdist")
    return module_harness.local(checks + "- {id: conftest, kind: pytest, path: conftest}").expect(2)


@pytest.mark.parametrize(
    ("name", "status", "words", "of_its_tests"),
    [
        ("empty", "skipped", "collected no test", []),
        ("skips", "skipped", "no test passed", ["skipped"]),
        ("elsewhere", "skipped", "no test ran anything in the container", ["passed"]),
        ("broken", "error", "broken/test_it.py", ["passed", "error"]),
        ("conftest", "error", "could not start the suite", []),
        ("crash", "error", "pytest crashed (SIGABRT)", ["passed", "error", "skipped"]),
        ("exits", "error", "1 passed, 1 skipped, 1 error", ["passed", "error", "skipped"]),
        ("fixture", "error", "2 error", ["error", "error"]),
        ("allowed", "passed", "1 passed, 2 warned", ["passed", "warned", "warned"]),
    ],
)
def test_ways_of_not_passing_are_told_apart(troubled, name, status, words, of_its_tests):
    assert troubled[name]["status"] == status
    assert words in troubled.says(name)
    assert list(rows(troubled, name).values()) == of_its_tests


def test_rows_name_their_cause(troubled):
    assert "could not be collected: ModuleNotFoundError" in troubled.says("broken::broken/test_it.py")
    assert "teardown failed: ZeroDivisionError" in troubled.says("fixture::fixture/test_it.py::test_it")
    assert "give it `venv_from`" in troubled.says("fixture::fixture/test_it.py::test_venv")
    assert "SyntaxError" in troubled.says("conftest")


def hanging(harness):
    """A suite whose second test waits on a command, which says where it and pytest are."""
    command = "f'echo $$ {os.getpid()} {host.backend.client.address} > %s; mv %s %s; exec sleep 600'"
    draft, told = harness.folder / "draft", harness.folder / "told"
    harness.write(
        "suite/test_it.py", f"import os\n{PASSES}def test_it(host):\n    host.run({command % (draft, draft, told)})"
    )
    return told


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


def test_command_that_hangs_fails_its_test_and_is_ended(harness):
    told = hanging(harness)
    checks = f"""
        - {{id: suite, kind: pytest, path: suite, timeout: %ds}}
        - {{id: ended, kind: command, run: "read pid rest < {told} && ! grep -qs sleep /proc/$pid/cmdline"}}
    """
    # On a loaded machine, pytest may need longer to get as far as the command.
    run = next(run for seconds in (2, 10, 60) if (run := harness.local(checks % seconds)) and told.exists()).expect(1)
    assert run.failed == ["suite", "suite::suite/test_it.py::test_it"]
    assert "the suite timed out" in run.says("suite")
    assert "exec sleep 600" in run.says(run.failed[1])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_suite_ends_with_the_harness(harness, number):
    told = hanging(harness)
    process = harness.start(
        "qualify", "--target=local", "--scenario", harness.scenario("- {kind: pytest, path: suite}")
    )
    eventually(told.exists)
    process.send_signal(number)
    assert harness.finish(process).report["verdict"] == "error"
    *pids, address = told.read_text().split()
    eventually(lambda: all(map(is_gone, pids)) and not Path(address).parent.exists())


def test_hash_follows_what_the_suite_reads_and_not_what_runs_leave(harness):
    harness.write("tests/image/test_it.py", PASSES)
    scenario = harness.scenario("- {kind: pytest, path: tests/image}")

    def changes(name, text="# more"):
        before = load_scenario(scenario, {}).sha256
        harness.write(name, text)
        return load_scenario(scenario, {}).sha256 != before

    assert all(
        map(changes, ["tests/image/test_it.py", "tests/image/data/sums.txt", "tests/conftest.py", "conftest.py"])
    )
    assert not any(map(changes, ["tests/image/__pycache__/a.pyc", "tests/image/env/pyvenv.cfg", "tests/test_unit.py", "pyproject.toml"]))  # fmt: skip
    assert changes("pyproject.toml", "[tool.pytest.ini_options]\naddopts = '-k nothing'")


def test_missing_suite_is_a_mistake_in_the_scenario(harness):
    with pytest.raises(InputError, match=r"scenario-1\.yaml:\d+.*there is no .*/nowhere"):
        load_scenario(harness.scenario("- {kind: pytest, path: nowhere}"), {})
