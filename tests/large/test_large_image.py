"""An image of the size and kind that users ship. Only `make test-large` runs this; it prints the timings."""

import os
import platform
import shutil
import ssl
import time

import pytest

from harness.image.build import build
from harness.image.engine import Engine
from harness.image.progress import Watch
from harness.model.errors import HarnessError
from harness.model.image import Build
from tests.support.sharing import ROOT

pytestmark = pytest.mark.large

FOLDER = ROOT / "images/large"
WAYS = {"scenario": ["--scenario", FOLDER / "harness.yaml"], "discovery": []}


@pytest.fixture(scope="module")
def build_stage(engine, tmp_path_factory):
    if platform.machine() != "x86_64":
        pytest.skip("PyPI has this CUDA torch only for x86-64")
    micromamba = shutil.which("micromamba") or pytest.skip(
        "the interpreter comes from conda-forge, and micromamba is not installed"
    )
    context = shutil.copytree(
        FOLDER, tmp_path_factory.mktemp("large") / "context", ignore=shutil.ignore_patterns("__pycache__")
    )
    (context / "host").mkdir()
    shutil.copy(micromamba, context / "host/micromamba")
    if bundle := ssl.get_default_verify_paths().cafile:
        shutil.copy(bundle, context / "host/ca.crt")
    args = {name: os.environ[name] for name in ["PIP_INDEX_URL"] if name in os.environ}

    def built(stage, tag):
        lines, started = [], time.monotonic()
        try:
            build(
                Engine(),
                Build(context=str(context), target=stage, network="host", args=args),
                tag,
                Watch(1800, lines.append, len),
            )
        except HarnessError as error:
            pytest.fail("\n".join([error.message, *lines[-60:]]), pytrace=False)
        size = engine.images.get(tag).attrs["Size"] / 1e9
        print(f"\nbuild {stage}: {time.monotonic() - started:.0f} s, {size:.1f} GB")  # noqa: T201
        return tag

    return built


@pytest.fixture(scope="module")
def working(build_stage):
    """It stays, for benchmarks and for a look by hand."""
    return build_stage("working", "harness-large:working")


@pytest.fixture(scope="module")
def mismatched(build_stage, working, images):
    return build_stage("mismatched", images.name("large-mismatched"))


def qualify(harness, image, way):
    run = harness.qualify(image, None, *WAYS[way])
    print(f"\n{way}\n{run.stdout}")  # noqa: T201
    return run


def of_kind(run, kind):
    (check,) = (check for check in run.report["checks"] if check["kind"] == kind)
    return check


@pytest.mark.parametrize("way", WAYS)
def test_working_image_is_qualified(harness, working, way):
    run = qualify(harness, working, way).expect(0)
    sync, stack = of_kind(run, "uv-sync")["facts"], of_kind(run, "gpu-stack")
    assert {"torch", "fused-ops", "nixl-cu12"} <= set(sync["installed"])
    assert sync["built"] == []
    loaded = {module["name"] for module in of_kind(run, "imports")["facts"]["modules"] if module["status"] == "passed"}
    assert {"torch", "fused_ops", "nixl_cu12"} <= loaded
    assert (stack["status"], stack["facts"]["cuda"]) == ("passed", "12.8")
    if way == "discovery":
        compiled = {each["name"] for each in of_kind(run, "jit")["facts"]["compilers"] if each["compiled_for"]}
        assert compiled == {"triton", "nvrtc"}
    else:
        assert stack["facts"]["compilers"] == ["/usr/bin/gcc"]
    assert of_kind(run, "elf")["facts"]["libraries"] > 100
    assert any("libtorch_cuda.so" in library["path"] for library in of_kind(run, "gpu-arch")["facts"]["libraries"])
    assert of_kind(run, "gpu")["status"] == "skipped"


@pytest.mark.parametrize("way", WAYS)
def test_image_whose_torch_no_longer_matches_the_extension_is_rejected(harness, mismatched, way):
    run = qualify(harness, mismatched, way).expect(1)
    sync, imports = of_kind(run, "uv-sync"), of_kind(run, "imports")
    assert (sync["status"], sync["facts"]["installed"]["torch"]) == ("passed", "2.8.0")
    assert run.failed == [imports["id"]]
    assert "fused_ops" in imports["summary"]
    assert "undefined symbol" in run.says(imports["id"])
