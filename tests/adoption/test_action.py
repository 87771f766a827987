"""The composite action, its scripts run for real."""

import json
import signal
import subprocess

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from tests.adoption.runner import ACTION, Job
from tests.preflight.sweeps import Sweep, recipe, single
from tests.support.cli import eventually

SHELL_SYNTAX = "$(touch ran) `touch ran`; touch ran # --gpu=off"


def scenario(check, top=""):
    return json.dumps({"version": 1, "name": "app", "checks": [check], **(top or {})})


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    job = Job(tmp_path_factory.mktemp("job"))
    for name in ("harness/__init__.py", "pip.py", "venv.py", "json.py", "pathlib.py", "setup.py"):
        job.write(name, "raise SystemExit('the tree under test ran')")
    assert job.uses(command="install").expect(0).log == ""
    return job


def test_no_script_holds_an_expression():
    assert [step["id"] for step in ACTION["runs"]["steps"] if "${{" in step["run"]] == []


def test_later_steps_find_the_harness_and_keep_their_own_python(job):
    [folder] = set(job.files["GITHUB_PATH"].read_text().splitlines())
    found = subprocess.run(f"ls '{folder}'; '{folder}/harness' --version", shell=True, capture_output=True, text=True)
    assert found.stdout.startswith("harness\nharness ")


def test_it_refuses_to_run_from_the_tree_under_test(job):
    (job.workspace / "vendored").mkdir()
    (job.workspace / "vendored/action").symlink_to(job.action / "action")
    assert "runs from the tree under test" in job.uses(job.workspace / "vendored", ref="").expect(2).log


def test_ref_that_can_move_gets_a_warning(job):
    assert job.uses(command="install", ref="main").expect(0).log.startswith("::warning")


def test_python_that_is_too_old_or_missing_is_named_as_the_cause(job):
    assert "Python 3.11 or newer is needed" in job.uses(python="false").expect(2).log


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"command": "qualify; touch ran"}, "choose from install, qualify"),
        ({"to": "app:prod"}, "qualify does not take to"),
        ({"image": "a\n::error::b"}, "image takes one line"),
        ({"command": "promote", "apply": "yes"}, "write true or false"),
        ({"command": "promote", "report": "none/*.json"}, "no file matches none/*.json"),
        ({"command": "preflight", "matrix": "none.json"}, "cannot read none.json"),
    ],
)
def test_bad_input_is_one_annotation(job, inputs, cause):
    [line] = job.uses(**inputs).expect(2).log.splitlines()
    assert line.startswith("::error title=harness::")
    assert cause in line


def test_inputs_are_never_read_by_a_shell(job):
    check = {"kind": "command", "run": ["echo", "${WORDS}"], "stdout": "never"}
    job.write("sub/echo.yaml", scenario(check, {"vars": {"WORDS": ""}}))
    inputs = {"scenario": "echo.yaml", "set": f"\r\nWORDS={SHELL_SYNTAX}\r\n", "args": "--target\nlocal"}
    used = job.uses(working_directory="sub", out=SHELL_SYNTAX, **inputs).expect(1)
    out = job.workspace / "sub" / SHELL_SYNTAX
    assert used.outputs == {"exit-code": "1", "verdict": "rejected", "scope": "cpu-only", "out": str(out)}
    assert json.loads((out / "report.json").read_text())["checks"][0]["facts"]["stdout"] == SHELL_SYNTAX
    assert "## rejected" in job.files["GITHUB_STEP_SUMMARY"].read_text()
    assert list(job.folder.rglob("ran")) == []


def test_baseline_reaches_the_run(job):
    job.write("there.yaml", scenario({"kind": "file", "path": "/etc/passwd"}))
    inputs = {"scenario": "there.yaml", "args": "--target=local"}
    earlier = job.uses(out="earlier", **inputs).expect(0).outputs["out"]
    assert "`max_growth` not compared" in job.uses(baseline=earlier, **inputs).expect(3).log


def test_report_that_the_run_did_not_write_gives_no_verdict(job):
    job.write("planted/report.json", json.dumps({"verdict": "qualified", "scope": "gpu"}))
    assert job.uses(scenario="none.yaml", out="planted").expect(2).outputs == {"exit-code": "2"}


def test_lint_annotates_each_workflow_that_a_glob_names(job):
    job.write("flows/a.yml", "jobs: {a: {runs-on: gpu, env: {UV_CACHE_DIR: /mnt}, steps: [{run: uv sync}]}}")
    used = job.uses(command="lint", workflow="flows/*.yml").expect(1)
    assert "::error file=flows/a.yml,line=1" in used.log
    assert "verdict" not in used.outputs


def test_preflight_hands_on_only_a_matrix_that_binds(job):
    Sweep(job.workspace).recipe(recipe())
    job.write("matrix.json", "\ufeff" + json.dumps([single()], indent=2))
    assert json.loads(job.uses(command="preflight", matrix="matrix.json").expect(0).outputs["matrix"]) == [single()]
    job.write("matrix.json", json.dumps([single(image="other:1")]))
    assert job.uses(command="preflight", matrix="matrix.json").expect(1).outputs == {"exit-code": "1"}


def test_cancelled_job_reaches_the_harness(job):
    def cancel(process):
        eventually((job.folder / "begun").exists)
        process.send_signal(signal.SIGINT)

    job.write("slow.yaml", scenario({"kind": "command", "run": f"touch {job.folder}/begun; sleep 600"}))
    assert (
        job.uses(scenario="slow.yaml", args="--target=local", meanwhile=cancel).expect(130).outputs["verdict"]
        == "error"
    )


def test_signed_report_of_one_step_promotes_in_the_next(job, images, registry):
    key = Ed25519PrivateKey.generate()
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
    job.write("key.pub", key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode())
    job.write("policy.yaml", "{version: 1, scope: cpu-only, keys: [key.pub]}")
    job.write("app.yaml", scenario({"kind": "file", "path": "/only"}))
    job.write("docker/config.json", registry.docker_config())
    job.env["DOCKER_CONFIG"] = str(job.workspace / "docker")
    image = images.build(f"FROM scratch\nLABEL {images.label}\nCOPY only /", {"only": "file"})
    tested = job.uses(image=image, scenario="app.yaml", sign_key=secret, out="signed").expect(0)
    assert (tested.outputs["verdict"], tested.outputs["image"]) == ("qualified", images.client.images.get(image).id)
    assert [path for path in job.temp.iterdir() if path.is_file()] == []
    promote = {
        "command": "promote",
        "report": "sig*/report.json",
        "policy": "policy.yaml",
        "to": f"{registry.address}/app:prod",
    }
    assert "would move" in job.uses(**promote, apply="false").expect(0).log
    log = job.uses(**promote, apply="true", sign_key=secret).expect(0).log
    assert ("\npromoted " in log, "1 attestation for cosign" in log) == (True, True)


def test_a_night_keeps_its_history_outside_the_workspace(job):
    job.write("plan.yaml", "{version: 1, images: [{image: absent, pull: never}]}")
    used = job.uses(command="nightly", plan="plan.yaml", history="../history.db", out="night").expect(2)
    assert used.outputs["verdict"] == "error"
    assert [path.parent for path in job.folder.rglob("history.db")] == [job.folder]
