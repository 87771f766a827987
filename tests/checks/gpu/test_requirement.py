"""NVIDIA_REQUIRE_*, by the rules of libnvidia-container's src/cli/dsl.c."""

from operator import eq, ge, gt, le, lt, ne
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.checks.base import Context
from harness.checks.gpu.stack import requirement
from harness.checks.gpu.stack.admission import admit
from harness.checks.gpu.stack.requirement import Machine
from harness.model.errors import ImageFault
from harness.model.report import Gpu, Runner
from harness.targets.answers import Identity
from tests.support.hardware import nvidia_job

RTX, H100 = "NVIDIA GeForce RTX 4090", "NVIDIA H100 80GB HBM3"
KNOWN = Machine((535, 104, 5), RTX, (8, 9))  # its CUDA is 12.2
OFFICIAL = "cuda>=13.0 brand=unknown,driver>=535,driver<536 brand=tesla,driver>=535,driver<536 brand=nvidia,driver>=570"


def admits(text, machine=KNOWN):
    options = requirement.still_open(requirement.parse(text), machine)
    return None if options and all(options) else bool(options)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", True),
        ("  cuda>=12.2  ", True),
        ("CUDA>=12.3", False),
        ("cuda=12.02.0", True),
        ("cuda=12..2.", True),
        ("cuda>=.1", False),
        ("cuda>=12.2a", False),
        ("cuda==12.2", False),
        ("cuda!12.3", True),
        ("cuda >= 12.2", False),
        ("cuda>=12.2\tcuda>=1", False),
        ("driver>535.104", True),
        ("driver=535", False),
        ("arch>=8.9,,arch<9", True),
        ("brand=TESLA", False),
        ("brand!=tesla", True),
        ("brand>geforce", False),
        ("brand=geforce", None),
        ("cuda>=1 nonsense", True),
        ("nonsense cuda>=1", False),
        ("cuda>=99,nonsense cuda>=1", True),
        ("brand=geforce,nonsense cuda>=1", True),
        (", cuda>=99", True),
        ("cuda>=99 , cuda>=1", False),
        (f"brand={'x' * 119} cuda>=1", True),
        (f"brand={'x' * 120} cuda>=1", False),
        (f"cuda>={'9' * 5000}", False),
    ],
    ids=lambda value: str(value)[:40],
)
def test_grammar(text, expected):
    assert admits(text) is expected


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({"NVIDIA_REQUIRE_CUDA": "a", "NVIDIA_REQUIRE_X": "b", "NVIDIA_REQUIRE_JETPACK_HOST_MOUNTS": "c"}, ["a", "b"]),
        ({"NVIDIA_REQUIRE_CUDA": "a", "NVIDIA_DISABLE_REQUIRE": "TRUE"}, []),
        ({"NVIDIA_REQUIRE_CUDA": "a", "NVIDIA_DISABLE_REQUIRE": "tRUE"}, ["a"]),
        ({"NVIDIA_REQUIRE_CUDA": "a", "NVIDIA_DISABLE_REQUIRE": "yes", "CUDA_VERSION": "12.4.1"}, ["a"]),
        ({"CUDA_VERSION": "12.4.1"}, ["cuda>=12.4"]),
        ({"CUDA_VERSION": "v12", "NVIDIA_REQUIRE_CUDA": ""}, ["", "cuda>=12.0"]),
        ({"CUDA_VERSION": "128-cudnn"}, []),
    ],
)
def test_which_variables_are_requirements(env, expected):
    assert list(requirement.stated(env).values()) == expected


def notes(driver, *gpus, text=OFFICIAL):
    session = SimpleNamespace(identity=Identity(env={"NVIDIA_REQUIRE_CUDA": text}))
    runner = Runner(target="docker", driver=driver, gpus=tuple(Gpu(name=name) for name in gpus))
    return admit(Context(session), runner, None)


def test_only_what_is_sure_is_refused():
    assert notes("580.65.06", RTX) == []
    for unsure in (notes("535.104.05", H100), notes(None, RTX), notes("900.1.1", RTX, text="cuda>=20")):
        assert [note[:14] for note in unsure] == ["could not tell"]
    for driver, *gpus in (("545.23.06", H100), ("535.104.05", H100, RTX), ("545.23.06",)):
        with pytest.raises(ImageFault, match=r"asks for cuda>=13\.0"):
            notes(driver, *gpus)
    with pytest.raises(ImageFault, match="toolkit refuses: cuda"):
        notes("580.65.06", H100, text="cuda >= 12.4")


def test_driver_between_the_known_branches_is_held_only_to_its_major():
    jetpack_6 = Machine((540, 4, 0))
    assert [admits(f"cuda>={cuda}", jetpack_6) for cuda in ("12.2", "12.6", "13.0")] == [True, None, False]


def test_target_with_no_toolkit_ignores_the_requirement(harness):
    nvidia_job(harness, gpus=1, given=[0])
    harness.env["NVIDIA_REQUIRE_CUDA"] = "cuda>=13.0"
    run = harness.local("- {kind: command, run: 'test -n \"$NVIDIA_REQUIRE_CUDA\"', needs_gpu: true}").expect(0)
    assert (run.report["runner"]["accelerator"], run.report["runner"]["driver"]) == ("cuda", "570.86.15")


COMPARE = {"=": eq, "!=": ne, "<": lt, "<=": le, ">": gt, ">=": ge}
HAS = {"cuda": (12, 2, 0), "driver": (535, 104, 5), "arch": (8, 9, 0)}
NUMBERS = st.lists(st.sampled_from([0, 2, 5, 8, 9, 12, 104, 535]), min_size=1, max_size=3).map(tuple)
TERMS = st.tuples(st.sampled_from(list(HAS)), st.sampled_from(list(COMPARE)), NUMBERS)
OPTIONS = st.lists(st.lists(TERMS, min_size=1, max_size=3), min_size=1, max_size=3)


def written(options):
    return " ".join(",".join(f"{k}{how}{'.'.join(map(str, v))}" for k, how, v in option) for option in options)


@given(OPTIONS)
def test_a_space_is_or_and_a_comma_is_and(options):
    holds = any(all(COMPARE[how](HAS[key], (*value, 0, 0)[:3]) for key, how, value in each) for each in options)
    assert admits(written(options)) is holds


PIECES = st.sampled_from(["cuda", "driver", "arch", "brand", "tesla", ">=", "<", "=", "!", "12", "535", ".", ",", " "])


@given(
    OPTIONS.map(written) | st.lists(PIECES | st.text(max_size=2)).map("".join),
    st.builds(
        Machine, st.sampled_from([(), (535,), (535, 104)]), st.sampled_from(["", RTX]), st.sampled_from([(), (8, 9)])
    ),
)
def test_knowing_less_never_gives_another_answer(text, machine):
    assert admits(text, machine) in (None, admits(text))
