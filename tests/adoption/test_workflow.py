"""The example workflow, before actionlint and our own lint."""

import re
import shutil
import subprocess

import pytest
import yaml

from tests.support.downloads import conda_environment
from tests.support.sharing import ROOT

EXAMPLE = (ROOT / "examples/gpu-images.yml").read_text()
JOBS = yaml.safe_load(EXAMPLE)["jobs"]
OURS = re.compile(r"your-org/gpu-image-harness@[0-9a-f]{40}$", re.MULTILINE)


@pytest.fixture(scope="module")
def actionlint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("actionlint")
    program = shutil.which("actionlint") or conda_environment("actionlint") / "bin/actionlint"
    # In a repository, it holds a workflow to the inputs and outputs of the actions there.
    for name in (".git", ".github/workflows"):
        (folder / name).mkdir(parents=True)
    shutil.copy(ROOT / "action.yml", folder)

    def complaints(workflow):
        (folder / ".github/workflows/example.yml").write_text(workflow)
        done = subprocess.run([program, "-oneline"], cwd=folder, capture_output=True, text=True)
        assert bool(done.returncode) == bool(done.stdout), done.stderr
        return done.stdout

    return complaints


def test_actionlint_passes_it(actionlint):
    assert actionlint(EXAMPLE) == ""


def test_it_uses_only_inputs_and_outputs_that_the_action_has(actionlint):
    local = OURS.sub("./", EXAMPLE)
    assert actionlint(local) == ""
    assert '"signing-key" is not defined' in actionlint(local.replace("sign-key:", "signing-key:"))


def test_our_lint_passes_it_until_the_cache_leaves_the_workspace(harness):
    harness.write("working.yml", EXAMPLE.encode())
    harness.write("broken.yml", EXAMPLE.replace("$RUNNER_WORKSPACE", "$HOME").encode())
    run = harness.run("lint", "--workflow=working.yml", "--workflow=broken.yml", "--cache-variable=UV_CACHE_DIR")
    assert run.expect(1).statuses == {"workflow-1": "passed", "workflow-2": "failed"}


def test_every_gpu_job_needs_the_set_up_that_lints_and_preflights():
    on_gpus = [job for job in JOBS.values() if "self-hosted" in job["runs-on"]]
    assert on_gpus
    assert all("setup" in job["needs"] for job in on_gpus)
    assert {"lint", "preflight"} <= {step.get("with", {}).get("command") for step in JOBS["setup"]["steps"]}


def test_the_harness_comes_only_from_a_pinned_commit():
    steps = [step for job in JOBS.values() for step in job["steps"]]
    ours = {step["uses"] for step in steps if not step.get("uses", "actions/").startswith(("actions/", "docker/"))}
    assert [bool(OURS.match(each)) for each in ours] == [True]
    assert not any(re.search(r"pip |harness|\$\{\{", step.get("run", "")) for step in steps)
