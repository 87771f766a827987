"""From a plan's file to its jobs."""

import re
import shutil
from contextlib import nullcontext

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.history.slowness import Sensitivity
from harness.model import night
from harness.model.errors import InputError
from harness.nightly import plan as keys
from harness.nightly.load import load_plan
from tests.support.nights import run_night, write_plan
from tests.support.sharing import ROOT

PAGES = ("guides/nightly.md", "reference/settings.md", "reference/outputs.md")
MANUAL = "".join((ROOT / "docs" / page).read_text() for page in PAGES)
SCENARIOS = {
    "cuda": "version: 1\naccelerator: cuda\nvars: {EXTRA: a}\nchecks: [{kind: gpu, collective: true}]",
    "rocm": "version: 1\naccelerator: rocm\nchecks: [{kind: file, path: '/${FOLDER}'}]",
    "cpu": "version: 1\naccelerator: none\nchecks: [{kind: file, path: /}]",
}
FLEET = """
    vars: {TAG: 3.10}
    set: {EXTRA: plan, FOLDER: plan}
    pod: {namespace: ci, node_selector: {team: ml}}
    images:
      - {image: "registry.example.com/ml/trainer:${TAG}", set: {EXTRA: image}}
      - {image: registry.example.com/server:a, scenarios: cpu, targets: eu}
      - {image: registry.example.com/server:b, scenarios: "c*", targets: "*-h100"}
    scenarios: [cuda.yaml, rocm.yaml, cpu.yaml]
    targets:
      - target: k8s:arn:aws:eks:eu-west-1:1:cluster/eu
        accelerator: cuda
        pools: {h100: {node_selector: {gpu: h100}}, l4: {node_selector: {gpu: l4}, gpus: 4}}
      - {target: docker, name: amd, accelerator: rocm, set: {FOLDER: target}}
"""


def test_images_scenarios_targets_and_pools_multiply(harness):
    loaded = load_plan(write_plan(harness, FLEET, **SCENARIOS), {})
    assert [(job.name, job.gpus, *job.variables.values()) for job in loaded.jobs] == [
        ("trainer/cuda/eu-h100", 2, "image"),
        ("trainer/cuda/eu-l4", 4, "image"),
        ("trainer/rocm/amd", 1, "target"),
        ("trainer/cpu/eu-h100", 0),
        ("trainer/cpu/eu-l4", 0),
        ("trainer/cpu/amd", 0),
        ("server-a/cpu/eu-h100", 0),
        ("server-a/cpu/eu-l4", 0),
        ("server-b/cuda/eu-h100", 2, "plan"),
        ("server-b/cpu/eu-h100", 0),
    ]
    assert loaded.images["trainer"].image.endswith(":3.10")
    pod = loaded.jobs[0].where.pod
    assert (pod.namespace, pod.node_selector) == ("ci", {"team": "ml", "gpu": "h100"})
    assert {job.gpu for job in loaded.jobs} == {"require"}


def test_a_dry_run_shows_what_each_partition_is_asked(harness):
    plan = """
        srun_args: -A ml
        images: [a]
        targets: [{target: slurm:gpu, parallel: 2, srun_args: [--comment=a b], queue_timeout: 30m, retries: 0}, slurm, k8s:gpu]
    """
    write_plan(harness, plan)
    assert run_night(harness, "--dry-run").expect(0).stdout.splitlines()[3:5] == [
        "· slurm-gpu: srun --partition=gpu -Aml '--comment=a b'; up to 2 at once, 30m in the queue, and 1 attempt each",
        "· slurm: srun -Aml; up to 4 at once, 60m in the queue, and 3 attempts each",
    ]


def test_srun_args_decide_a_result_and_limits_do_not(harness):
    def hash_with(keys):
        return load_plan(write_plan(harness, f"images: [a]\ntargets: [{{target: slurm, {keys}}}]"), {}).sha256

    assert hash_with("parallel: 1") == hash_with("queue_timeout: 9h, retries: 5") != hash_with("srun_args: -Ch100")


@pytest.mark.parametrize(
    ("policy", "targets", "cause"),
    [
        ("targets: [slurm:gpu, k8s]", "[slurm, k8s:eu]", None),
        ("targets: slurm:gpu", "['slurm:cpu,gpu']", None),
        ("targets: slurm:gpu", "[slurm:cpu, docker]", "from slurm:gpu, and this image runs only on docker, slurm:cpu"),
        ("targets: k8s:eu", "[k8s:europe]", "requires a report from k8s:eu"),
        (
            "scenarios: {name: rocm, targets: slurm}",
            "[{target: slurm, accelerator: cuda}, docker]",
            "the scenario 'rocm' runs only on docker",
        ),
    ],
)
def test_a_policy_whose_target_the_image_never_reaches_is_refused_at_once(harness, policy, targets, cause):
    harness.write("policy.yaml", f"version: 1\n{policy}")
    body = "images: [{image: a, promote: {to: 'c:d', policy: policy.yaml}}]\nscenarios: [cuda.yaml, rocm.yaml]"
    path = write_plan(harness, f"{body}\nset: {{FOLDER: a}}\ntargets: {targets}", **SCENARIOS)
    with pytest.raises(InputError, match=cause) if cause else nullcontext():
        assert load_plan(path, {}).policies["a"].version == "1"


def test_it_reads_the_same_as_windows_saves_it(harness):
    clean = load_plan(path := write_plan(harness, FLEET, **SCENARIOS), {})
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_plan(path, {}).sha256 == clean.sha256


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("imags: [a]", r"plan.yaml:2:\d+: imags: unknown key 'imags'; did you mean 'images'"),
        ("images: []", "images: is empty"),
        ("checks: []", "not a plan: it is a scenario"),
        ("images: [A]", "not an image reference"),
        ("images: [a, a]", "another is also called"),
        ("images: [{image: a, name: ../up}]", "'../up' is not a name"),
        ("images: [{image: a, scenarios: cuad}]\nscenarios: cuda.yaml", "none called 'cuad'; did you mean 'cuda'"),
        ("images: [{image: a, scenarios: []}]\nscenarios: cuda.yaml", "scenarios: is empty"),
        ("images: [{image: a, targets: eu}]", "none called 'eu'"),
        ("images: [a]\nscenarios: [absent.yaml]", r"scenarios\[0\]: .*absent.yaml: cannot be read"),
        ("images: [a]\nscenarios: [rocm.yaml]", r"rocm.yaml:3:\d+: .*unknown variable"),
        ("images: [{image: a, set: {EXTRAS: b}}]\nscenarios: cuda.yaml", "did you mean 'EXTRA'"),
        (
            "images: [a]\nscenarios: cuda.yaml\ntargets: [{target: docker, accelerator: rocm}]",
            "none of its targets has",
        ),
        ("images: [a]\ntargets: local", "write docker, k8s:CONTEXT, apptainer or slurm"),
        ("images: [a]\ntargets: 'slurm:'", "'slurm:' is not a target"),
        ("images: [a.sif]\ntargets: slurm", "a .sif file has no digest"),
        ("images: [a]\ntargets: [{target: apptainer, srun_args: -t5}]", "`srun_args` has no meaning"),
        ("images: [a]\ntargets: [{target: k8s:eu, retries: 1}]", "`retries` has no meaning"),
        ("images: [a]\ntargets: [{target: slurm, devices: [0]}]", "`devices` has no meaning"),
        ("images: [a]\nsrun_args: [--time, 30]", r"srun_args\[1\]: '30' is not an option.*`srun_args: \[--time=30\]`"),
        ("images: [a]\nsrun_args: -A ml -t 30", "holds several options"),
        ("images: [a]\nsrun_args: -p gpu", "sets srun's --partition itself; write `target: slurm:PARTITION`"),
        ("images: [a]\ntargets: [{target: docker, pools: {a: {}}}]", "`pools` has no meaning"),
        ("images: [a]\ntargets: [{target: docker, devices: [first]}]", "'first' does not name a GPU"),
        ("images: [a]\nparallel: 0", "parallel: should be greater than or equal to 1"),
        ("images: [a]\nslow: {window: 4, min_runs: 9}", "`min_runs` is above `window`"),
        ("images: [{image: a, promote: {to: b}}]", "names no tag"),
        ("images: [{image: a, promote: {to: 'c:d'}}, {image: b, promote: {to: 'c:d'}}]", "promoted to the same tag"),
        (
            "images: [{image: a, promote: {to: 'c:d', policy: policy.yaml}}]\nscenarios: cpu.yaml",
            "requires the scenario 'cuda'",
        ),
        pytest.param(f"images: [{', '.join(f'i{n}' for n in range(1001))}]", "limit of 1000 jobs", id="large"),
    ],
)
def test_a_mistake_is_named_with_its_place(harness, body, cause):
    harness.write("policy.yaml", "{version: 1, scenarios: [cuda]}")
    with pytest.raises(InputError, match=cause):
        load_plan(write_plan(harness, body, **SCENARIOS), {})


@settings(max_examples=60)
@given(st.data())
def test_a_damaged_plan_is_read_or_refused(module_harness, data):
    start = data.draw(st.integers(0, len(FLEET)))
    junk = data.draw(st.sampled_from(["", "[", "{}", "[]", "~", "${", ": ", "*", "\n- ", "0"]))
    path = write_plan(
        module_harness, FLEET[:start] + junk + FLEET[start + data.draw(st.integers(0, 12)) :], **SCENARIOS
    )
    try:
        outcome = load_plan(path, {}).jobs
    except InputError as error:
        outcome = "plan.yaml" in error.message
    assert outcome


def test_a_dry_run_lists_the_shipped_plans_jobs_and_touches_nothing(harness):
    for folder in ("scenarios", "images/trainer/runtime"):
        shutil.copytree(ROOT / folder, harness.folder / folder)
    (harness.folder / "images/trainer/runtime/uv.lock").touch()  # which `make lock` writes
    run = run_night(harness, "--plan", "scenarios/nightly.yaml", "--set", "ACCELERATOR=rocm", "--dry-run").expect(0)
    assert "trainer-rocm/trainer-rocm/docker  localhost:5000/trainer:nightly-rocm  1 GPU, --gpu require" in run.stdout
    assert not run.out.exists()


@pytest.mark.parametrize(
    "example",
    re.findall(r"```yaml\n(# \w+\.yaml\nversion: 1\n.*?)```", MANUAL, re.DOTALL),
    ids=lambda text: text.split()[1],
)
def test_the_manuals_examples_are_valid(harness, example):
    for name in ("cuda", "rocm"):
        harness.write(f"trainer-{name}.yaml", f"version: 1\naccelerator: {name}\nchecks: [{{kind: gpu}}]")
    harness.write("policy.yaml", "version: 1")
    assert load_plan(harness.write("plan.yaml", example), {}).jobs


def test_every_key_is_in_the_manual():
    plan = (keys.Plan, keys.PlanImage, keys.PlanScenario, keys.PlanTarget, keys.Promote, keys.PlanPrewarm, Sensitivity)
    names = {
        field.alias or name
        for model in (*plan, night.Night, night.Job, night.Image, night.Promotion)
        for name, field in model.model_fields.items()
    }
    assert {name for name in names if f"`{name}`" not in MANUAL} == set()
