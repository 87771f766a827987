"""What a run asks of srun, and how it reads Slurm's answers."""

from contextlib import nullcontext

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.model.container import Container
from harness.model.errors import HarnessError, InputError
from harness.targets.slurm import commands, options, partitions, reasons


def asked(gpus, *given, **container):
    return options.resources("gpu", gpus, Container.model_validate(container), options.as_words(given))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ((), ["--gres=gpu:2"]),
        (("--time 30", "-A team"), ["--time=30", "-Ateam", "--gres=gpu:2"]),
        (("--gres=lscratch:50",), ["--gres=gpu:2,lscratch:50"]),
        (("--gres=lscratch:50,gpu:h100:1",), ["--gres=lscratch:50,gpu:h100:1"]),
        (("--gpus-per-node=4",), ["--gpus-per-node=4"]),
        (("-G 1",), ["-G1"]),
        (("--tres-per-task=gres/gpu:1",), ["--tres-per-task=gres/gpu:1"]),
        (("--constraint=a100,gpu",), ["--constraint=a100,gpu", "--gres=gpu:2"]),
        (("--gpu-bind=closest",), ["--gpu-bind=closest", "--gres=gpu:2"]),
    ],
)
def test_sites_way_of_asking_for_gpus_replaces_the_runs(given, expected):
    assert asked(2, *given) == ["--partition=gpu", *expected]


@pytest.mark.parametrize(
    ("given", "expected"), [("--mem-per-gpu=8G", []), ("--mem=1G", []), ("--mem-bind=local", ["--mem=1536M"])]
)
def test_memory_is_asked_for_once(given, expected):
    assert asked(0, given, cpus=1.5, memory="1.5GiB") == ["--partition=gpu", "--cpus-per-task=2", *expected, given]


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ("30", "'30' is not an option"),
        ("--", "is not an option"),
        ("-p gpu", "--partition itself"),
        ("--part=gpu", "--partition itself"),
        ("--job=mine", "itself"),
        ("--output=log", "--output itself"),
        ("-n4", "--ntasks itself"),
        ("--container-image=app", "pyxis"),
    ],
)
def test_option_that_would_take_the_job_away_is_refused(given, said):
    with pytest.raises(InputError, match=said):
        options.require_usable(options.as_words([given]))


def test_options_that_only_begin_like_ours_are_taken():
    given = ["--ntasks-per-node=1", "--nodelist=n1", "--exclusive", "--time=5", "--cluster-constraint=x", "--qos=a"]
    options.require_usable(given)
    assert asked(0, *given)[1:] == given


MODELS = st.from_regex(r"[a-z0-9][a-z0-9_.]{0,8}[a-z]", fullmatch=True)
RESOURCES = st.tuples(
    st.sampled_from(["gpu", "shard", "mps", "gpumem"]),
    st.none() | MODELS,
    st.integers(1, 999),
    st.sampled_from(["", "(S:0)", "(S:0-1,3)"]),
)


@given(st.lists(RESOURCES, max_size=5))
def test_gpus_of_a_node_are_counted_over_its_models(resources):
    text = ",".join(f"{':'.join(filter(None, [name, model]))}:{n}{sockets}" for name, model, n, sockets in resources)
    assert partitions.most_gpus(text or "(null)") == sum(n for name, _, n, _ in resources if name == "gpu")


@given(st.text())
def test_any_text_is_a_count_or_a_cause(text):
    assert partitions.most_gpus(text) >= 0
    assert "Slurm" in reasons.refused(text).message


POLICY = (
    "srun: error: Unable to allocate resources: "
    "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)"
)


def test_limit_that_no_wait_lifts_is_no_full_queue():
    assert reasons.refused(f"srun: error: QOSMinGRES\n{POLICY}").message.endswith("outside the limit QOSMinGRES")
    assert reasons.refused(POLICY).message.startswith("Slurm refused the job")


@pytest.mark.parametrize(("version", "is_old"), [("20.11.9", True), ("21.08.5", True), ("24.11.3", False)])
def test_slurm_whose_steps_cannot_share_gpus_is_refused(monkeypatch, version, is_old):
    monkeypatch.setattr(commands, "ask", lambda *_: [f"slurm {version}"])
    with pytest.raises(HarnessError, match=r"22\.05 or later") if is_old else nullcontext():
        assert commands.version() == version


@pytest.mark.parametrize(
    "said",
    [
        "srun: error: Slurm job queue full, sleeping and retrying",
        f"srun: error: QOSMaxSubmitJobPerUserLimit\n{POLICY}",
        "srun: error: AssocMaxSubmitJobLimit",
    ],
)
def test_full_queue_is_named(said):
    assert reasons.refused(said).message.startswith("Slurm's queue is full")


@pytest.mark.parametrize(
    ("reason", "is_hopeless"),
    [
        ("Priority", False),
        ("QOSMaxGRESPerUser", False),
        ("AssocGrpGRES", False),
        ("ReqNodeNotAvail, Reserved for maintenance", False),
        ("QOSMaxWallDurationPerJobLimit", True),
        ("QOSMinGRES", True),
    ],
)
def test_run_waits_only_for_what_can_change(reason, is_hopeless):
    assert reasons.is_hopeless(reason) is is_hopeless


def test_sites_defaults_reach_srun_but_the_sizes_of_a_surrounding_job_do_not(monkeypatch):
    for name in ("SLURM_ACCOUNT", "SLURM_CONF", "SLURM_NTASKS", "SQUEUE_STATES"):
        monkeypatch.setenv(name, "set")
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    assert {"SLURM_ACCOUNT", "SLURM_CONF"} <= commands.environment().keys()
    assert "SQUEUE_STATES" not in commands.environment()
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    assert {name for name in commands.environment() if name.startswith("SLURM")} == {"SLURM_ACCOUNT", "SLURM_CONF"}
