"""The GPU kit, built for real and run in containers with no network, against the stand-in driver."""

import json
import os
import subprocess
import sys
import zipfile

import pytest

from kit import build, summary
from tests.support.cli import Harness, eventually
from tests.support.downloads import conda_environment
from tests.support.drivers import standin_driver, standin_nvidia_smi, vendor_folder
from tests.support.hardware import amd_host, nvidia_job
from tests.support.sharing import ROOT

BASE, KIT = "harness-base:bookworm", "/a gpu kit"
RESULTS = ["junit.xml", "log.txt", "machine.json", "reports.zip", "summary.txt"]
NVIDIA = {"HARNESS_HOST_ROOT": "/machine/host", "LD_LIBRARY_PATH": "/machine/driver"}
KERNEL = "test_kernel_runs_on_each_gpu"


@pytest.fixture(scope="module")
def kit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built") / "kit"
    done = subprocess.run(["make", "gpu-kit", f"ARGS={folder}"], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    files = Harness(tmp_path_factory.mktemp("machine"))
    files.folder.chmod(0o755)
    nvidia_job(files, 2, given=range(2))
    for node in files.folder.glob("host/dev/*"):
        node.chmod(0o666)
    files.write("driver/libcuda.so.1", standin_driver("cuda"))
    files.write("bin/nvidia-smi", standin_nvidia_smi(2)).chmod(0o755)
    return files.folder


@pytest.fixture(scope="module")
def base(engine):
    subprocess.run([ROOT / "images/base/ensure", BASE], check=True)
    return BASE


@pytest.fixture
def out(tmp_path):
    (folder := tmp_path / "work/my results").mkdir(parents=True)
    for each in (folder, folder.parent):
        each.chmod(0o777)
    return folder


@pytest.fixture
def offline(base, kit, machine, out):
    """Runs a script with $KIT set, as a user with no name, where the root and the kit are read-only."""

    def run(script, env=None, options=(), tmp="exec"):
        env = {"KIT": KIT, "PATH": "/machine/bin:/usr/bin:/bin", **(env or {})}
        argv = [
            *("docker", "run", "--rm", "--network=none", "--read-only", f"--tmpfs=/tmp:{tmp}", "--user=4321"),
            *(f"--volume={kit}:{KIT}:ro", f"--volume={machine}:/machine", f"--volume={out.parent}:/work"),
            *("--workdir=/work", *(f"--env={name}={value}" for name, value in env.items()), *options, base),
            *("sh", "-c", f'{script}\nstatus=$?; ls -A /tmp | sed "s/^/left behind: /"; exit $status'),
        ]
        done = subprocess.run(argv, capture_output=True, text=True, timeout=600)
        assert "left behind" not in done.stdout
        assert "Traceback" not in done.stderr
        return done

    return run


def run_tests(options=""):
    return f'"$KIT/run" "my results" {options}'


def outcomes(out):
    return {result.test: result.outcome for result in summary.read_junit(out / "junit.xml")}


def test_kit_is_small_and_holds_no_path_of_this_machine(kit):
    files = [path for path in kit.rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 60 << 20
    with zipfile.ZipFile(next(kit.glob("wheels/gpu_image_harness-*.whl"))) as wheel:
        own = [*map(wheel.read, wheel.namelist()), *(path.read_bytes() for path in files if path.suffix != ".whl")]
    assert not any(bytes(path) in content for content in own for path in (ROOT / ".venv", ROOT / "kit", kit.parent))


def test_kit_runs_the_tests_and_keeps_their_results(offline, out):
    done = offline(run_tests(), {**NVIDIA, "MY_TOKEN": "s3cr3t-value", "PYTEST_ADDOPTS": "-k nothing"})
    assert done.returncode == 0, done.stdout + done.stderr
    assert sorted(path.name for path in out.iterdir()) == RESULTS
    text = (out / "summary.txt").read_text()
    assert text.startswith("passed\n")
    assert text in done.stdout
    for words in (
        "ran on: Stand-in 1 (sm_90",
        "may be a stand-in",
        "not run: needs a container engine",
        "has no torch",
    ):
        assert words in text
    assert {outcome for test, outcome in outcomes(out).items() if "nvidia_smi" in test or "gpu_stack" in test} == {
        "passed"
    }
    assert f"{KERNEL} PASSED" in (out / "log.txt").read_text()
    assert json.loads((out / "machine.json").read_text())["hardware"]["cuda"]["driver"] == "570.86.15"
    assert "s3cr3t" not in (out / "machine.json").read_text()
    with zipfile.ZipFile(out / "reports.zip") as reports:
        assert json.loads(reports.read("kernel0/out-1/report.json"))["scope"] == "gpu"


@pytest.mark.parametrize("version", build.PYTHONS[1:])  # the base image has the first
def test_kit_runs_on_each_later_python(offline, out, version):
    python = conda_environment(f"python={version}")
    env = {**NVIDIA, "HARNESS_KIT_PYTHON": "/python/bin/python"}
    done = offline(run_tests(f"-k '{KERNEL} or from_the_runner'"), env, [f"--volume={python}:/python:ro"])
    assert done.returncode == 0, done.stdout + done.stderr
    assert json.loads((out / "machine.json").read_text())["python"].startswith(f"{version}.")


def test_kit_runs_the_tests_on_amd(offline, out, harness):
    amd_host(harness)
    standin = harness.write("standin/libamdhip64.so.6", standin_driver("rocm")).parent
    host = harness.folder / "host"
    mounts = {standin: "/standin", vendor_folder("amd"): "/opt/rocm", host / "sys/class": "/sys/class"}
    options = [
        *(f"--volume={source}:{target}:ro" for source, target in mounts.items()),
        *(f"--device={host}/dev/{node}:/dev/{node}" for node in ("kfd", "dri/renderD128")),
        "--group-add=4242",
    ]
    done = offline(run_tests(), {"LD_LIBRARY_PATH": "/standin", "STANDIN_GPUS": "1"}, options)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "ran on: Stand-in 0 (gfx942" in done.stdout


def test_wrong_numbers_fail_and_hide_no_other_test(offline, out):
    done = offline(run_tests(f"-k '{KERNEL} or gpu_stack'"), {**NVIDIA, "STANDIN_FAULT": "kernel=wrong"})
    assert (done.returncode, list(outcomes(out).values())) == (1, ["failed", "passed"])
    assert "computed wrong numbers" in (out / "log.txt").read_text()


@pytest.mark.parametrize(
    ("env", "options", "words"),
    [({}, "", "this machine shows no GPU"), (NVIDIA, "-k container", "0 passed, 0 failed, 0 error, 2 not run")],
    ids=["no-gpu", "all-skipped"],
)
def test_run_that_proves_nothing_is_incomplete(offline, out, env, options, words):
    done = offline(run_tests(options), env)
    assert done.returncode == 2
    assert "incomplete: no test passed with a kernel on a GPU" in done.stdout
    assert words in (out / "summary.txt").read_text()


@pytest.mark.parametrize(
    ("status", "outcome", "scope", "code"),
    [(0, "not run", "gpu", 2), (0, "passed", "cpu-only", 2), (1, "passed", "gpu", 2), (2, "passed", "gpu", 2), (0, "passed", "gpu", 0)],
)  # fmt: skip
def test_only_a_finished_run_that_verified_a_kernel_passes(status, outcome, scope, code):
    report = {"scope": scope, "runner": {"gpus": [{"name": "H100", "architecture": "sm_90", "driver": None}]}}
    assert summary.judge(status, [summary.Result("test", outcome)], [report], None)[0] == code


def test_run_that_is_stopped_keeps_what_it_has(kit, machine, out, tmp_path):
    (scratch := tmp_path / "tmp").mkdir()
    env = {name: value.replace("/machine", str(machine)) for name, value in NVIDIA.items()}
    env.update(PATH=os.environ["PATH"], TMPDIR=str(scratch), HARNESS_KIT_PYTHON=sys.executable)
    (hanging := tmp_path / "python").write_text("#!/bin/sh\ncase $* in *find_spec*) exec sleep 600; esac")
    hanging.chmod(0o755)
    env["HARNESS_TEST_PYTHON"] = str(hanging)
    with subprocess.Popen(
        [kit / "run", out, "-k", f"{KERNEL} or computes_on_the_gpu"], env=env, stdout=subprocess.DEVNULL
    ) as process:
        eventually(lambda: (out / "log.txt").exists() and "[torch]" in (out / "log.txt").read_text())
        process.terminate()
    assert process.returncode == 2
    assert (out / "summary.txt").read_text().startswith("incomplete: the tests were stopped")
    assert outcomes(out)[KERNEL] == "passed"
    assert list(scratch.glob("gpu-kit-*")) == []


def test_harness_takes_its_own_arguments_and_its_packages_are_not_the_machines(offline, out):
    (out / "test_suite.py").write_text("def test_it(host):\n    assert host.file('/etc').is_directory\n")
    (out / "my.yaml").write_text("""
        version: 1
        name: mine
        checks:
          - {id: device, kind: gpu}
          - {id: suite, kind: pytest, path: test_suite.py}
          - {id: imports, kind: imports, modules: [pydantic]}
    """)
    done = offline('"$KIT/harness" qualify --target local --scenario "my results/my.yaml" --out "my results"', NVIDIA)
    assert done.returncode == 1, done.stdout + done.stderr
    statuses = {check["id"]: check["status"] for check in json.loads((out / "report.json").read_text())["checks"]}
    assert statuses.items() >= {"device": "passed", "suite": "passed", "imports": "failed"}.items()


@pytest.mark.parametrize(
    ("env", "tmp", "words"),
    [
        ({"HARNESS_KIT_PYTHON": "/work/old"}, "exec", "/work/old: cpython-310-x86_64-linux-gnu"),
        ({"HARNESS_KIT_PYTHON": "absent"}, "exec", "Found: no absent"),
        ({}, "noexec", "/tmp is mounted noexec"),
        ({}, "exec,size=1m", "No space left on device"),
    ],
)
def test_machine_that_cannot_run_it_is_told_why_and_loses_the_earlier_pass(offline, out, env, tmp, words):
    (out.parent / "old").write_text("#!/bin/sh\necho cpython-310-x86_64-linux-gnu")
    (out.parent / "old").chmod(0o755)
    done = offline(f'echo passed >"my results/summary.txt"; touch "my results/junit.xml"; {run_tests()}', env, tmp=tmp)
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr
    assert [path.read_text() for path in out.iterdir()] == ["incomplete: the run did not finish\n"]


def test_folder_that_cannot_be_written_is_named(offline):
    done = offline('"$KIT/run" /usr/results')
    assert (done.returncode, done.stderr) == (2, "gpu-kit: cannot write to /usr/results: Read-only file system\n")


def test_build_that_is_too_large_leaves_no_kit(tmp_path, monkeypatch):
    monkeypatch.setattr(build, "PYTHONS", ())
    monkeypatch.setattr(build, "LIMIT", 1000)
    with pytest.raises(build.BuildError, match="must stay under"):
        build.build(tmp_path / "kit", "x86_64")
    assert list(tmp_path.iterdir()) == []


def test_build_replaces_no_folder_but_a_kit(tmp_path):
    (tmp_path / "mine").touch()
    with pytest.raises(build.BuildError, match="is not a kit"):
        build.build(tmp_path, "x86_64")
    assert (tmp_path / "mine").exists()
