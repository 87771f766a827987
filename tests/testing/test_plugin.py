"""`pytest --harness-image` and `--harness-scenario`, as a user runs them."""

import json
import signal
from pathlib import Path

import pytest

from harness.testing.hosts import redirected
from tests.support.cli import eventually
from tests.support.images import PROJECT

ONE_TEST = "def test_user(host):\n    assert host.user().exists\n"


def test_plugin_does_nothing_unless_asked(user):
    user.write(
        "test_other.py",
        """
        import sys, pytest

        @pytest.mark.gpu
        def test_nothing_is_loaded(host, request):
            assert request.config.pluginmanager.has_plugin("harness.testing.plugin")
            ours = {name for name in sys.modules if name.partition(".")[0] in ("harness", "docker", "pydantic", "yaml")}
            assert ours == {"harness", "harness.testing", "harness.testing.plugin"}
            assert host.backend.NAME == "local"
        """,
    )
    run = user.run("-o", "markers=gpu").expect(0)
    assert "1 passed" in run.stdout
    assert "harness:" not in run.stdout


def test_scenario_gives_settings_venv_and_one_container_to_all_workers(user, images):
    scenario = user.scenario(
        f"- {{id: cuda, kind: uv-sync, project: {PROJECT}, extras: [cuda]}}",
        f"image: {images.working}\nvars: {{STAGE: unset}}\ncontainer: {{env: {{STAGE: '${{STAGE}}'}}}}",
    )
    user.write(
        "test_image.py",
        """
        import sys, threading, pytest

        @pytest.mark.parametrize("mine, other", ["ab", "ba"])
        def test_workers_meet_in_the_container(host, mine, other):
            host.check_output(f"touch /tmp/{mine}; timeout 60 sh -c 'until test -e /tmp/{other}; do sleep 0.05; done'")

        def test_settings(host):
            assert host.check_output("echo $STAGE; whoami") == "set\\nsky"
            assert "pydantic" not in sys.modules

        def test_venv(host, synced_venv):
            assert synced_venv.check_output("python -c 'import cuda_kernels, sys; print(sys.prefix)'") == synced_venv.path
            assert synced_venv.file(synced_venv.python).exists
            assert not host.file(synced_venv.path).exists

        @pytest.mark.gpu
        def test_kernel(host):
            assert False
        """,
    )
    arguments = ("-qq", "--no-summary", "-n2", "--maxschedchunk=1", "--harness-set=STAGE=set")
    user.write("conftest.py", "def pytest_collection_modifyitems(items):\n    items.insert(2, items.pop(1))\n")
    run = user.run(f"--harness-scenario={scenario}", *arguments).expect(0)
    assert "as sky, without a GPU; scenario test" in run.stdout
    assert "1 GPU test did not run, since this runner has no GPU" in run.stdout


def test_suite_that_starts_its_own_container_is_given_ours(user, images):
    user.write(
        "conftest.py",
        """
        import pytest

        @pytest.fixture(scope="session")
        def container():
            raise AssertionError("docker run some-other-image")

        @pytest.fixture(scope="session")
        def host(container): ...
        """,
    )
    user.write(
        "test_image.py",
        """
        import pytest
        from harness.testing.client import ContainerError

        @pytest.fixture(scope="session")
        def name(host):
            return host.user().name

        def test_user(name):
            assert name == "sky"

        def test_unknown_account_is_no_exit_code(host):
            with pytest.raises(ContainerError, match="no account ghost"):
                host.get_host("harness://ghost@container").run("true")

        def test_stopped_daemon_leaves_no_zombie(host):
            pid = host.check_output("sleep 100 >/dev/null 2>&1 & echo $!")
            host.check_output("kill %s; sleep 0.2", pid)
            assert any(not host.file(f"/proc/{pid}").exists for _ in range(1000))
        """,
    )
    run = user.run(f"--harness-image={images.working}").expect(0)
    assert "the `host` fixture in conftest.py was replaced" in run.stdout


@pytest.mark.parametrize(
    ("suite", "options", "code", "words"),
    [
        ("def test_sum():\n    assert 1 + 1\n", [], 5, "not a pass: no test ran anything in the container"),
        ("import pytest\n@pytest.mark.gpu\ndef test_it(host): ...\n", [], 5, "not a pass: no test passed"),
        (ONE_TEST, ["--harness-gpu=require", "--harness-accelerator=none"], 2, "a GPU is required, but the accelerator is `none`"),
        (ONE_TEST, ["--harness-set=A=1"], 2, "--harness-set needs a scenario"),
    ],
)  # fmt: skip
def test_run_that_proved_nothing_is_not_green(user, suite, options, code, words):
    user.write("test_image.py", suite)
    assert words in user.run("--harness-target=local", *options).expect(code).stdout


def test_option_without_an_image_does_not_test_this_machine(user):
    user.write("test_image.py", ONE_TEST)
    assert "--harness-gpu needs --harness-image" in user.run("--harness-gpu=require").expect(4).stderr


def test_image_that_cannot_boot_runs_no_test(user, images):
    user.write("test_image.py", ONE_TEST)
    run = user.run(f"--harness-image={images.derive('USER ghost')}").expect(2)
    assert "the image cannot start as 'ghost'" in run.stdout
    assert "no tests ran" in run.stdout


def test_image_without_python_is_served_too(user, images):
    user.write("test_image.py", ONE_TEST + "    assert host.run('printf a; exit 3').stdout == 'a'\n")
    image = images.derive("RUN rm /usr/bin/python3*")
    assert "each command has its own container" in user.run(f"--harness-image={image}").expect(0).stdout


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL, "container"])
def test_nothing_is_left_however_it_ends(user, images, engine, ending):
    user.write(
        "test_image.py",
        """
        import json, os, pathlib, pytest

        @pytest.mark.xfail
        def test_long(host):
            pathlib.Path("draft").write_text(json.dumps([host.check_output("hostname"), host.backend.client.address]))
            os.rename("draft", "running")
            assert host.run("sleep 600").failed

        def test_next(host): ...
        """,
    )
    process = user.start(f"--harness-image={images.working}")
    eventually((user.folder / "running").exists)
    name, address = json.loads((user.folder / "running").read_text())
    container = engine.containers.get(name)
    container.kill() if ending == "container" else process.send_signal(ending)
    run = user.finish(process)  # it reads until the holder, which has its stderr, has ended too
    assert run.code == {signal.SIGINT: 2, signal.SIGKILL: -9, "container": 1}[ending]
    assert ending != "container" or ("the container died with status 137" in run.stdout and "passed" not in run.stdout)
    assert images.leftovers(container.labels["harness.run"]) == []
    assert not Path(address).parent.exists()


@pytest.mark.parametrize(
    ("specs", "connection", "ours"),
    [
        ([], None, ["harness://container"]),
        (["docker://web", "podman://db", "local://", "ssh://admin@box"], None, ["harness://container"]),
        (["root@web"], "docker", ["harness://root@container"]),
        (["docker://0:0@web?sudo=true&sudo_user=sky"], None, ["harness://0:0@container?sudo=True&sudo_user=sky"]),
    ],
)
def test_hosts_keep_their_user_and_lose_their_place(specs, connection, ours):
    assert redirected(specs, connection) == ours


@pytest.mark.parametrize(
    ("scenario", "test", "code"), [("checks: [{kind: fiel}]", ONE_TEST, 2), ("", "def test_nothing(): pass", 5)]
)
def test_junit_file_of_a_run_that_proved_nothing_is_not_green(user, scenario, test, code):
    user.write("test_it.py", test)
    user.write("s.yaml", f"version: 1\n{scenario}")
    user.run("--harness-target=local", "--harness-scenario=s.yaml", "--junitxml=junit.xml").expect(code)
    assert 'errors="1"' in (user.folder / "junit.xml").read_text()
