"""Projects as people ship them: one member of a workspace, and extras that are meant as alternatives."""

import pytest

from harness.run.discovery.selections import Option, _are_alternatives
from tests.support.images import CACHE, COPY_CACHE, COPY_METADATA, PROJECT, WARM, project_with
from tests.support.venvs import found_by
from tests.support.wheels import source_tree

SOURCES = '[tool.uv.workspace]\nmembers = ["libs/*"]\n[tool.uv.sources]\napi = { workspace = true }\nworker = { workspace = true }\n'


def member(name, dependency):
    tree = source_tree(name)
    tree["pyproject.toml"] = tree["pyproject.toml"].replace(
        "[build-system]", f'dependencies = ["{dependency}"]\n[build-system]'
    )
    return {f"libs/{name}/{path}": text for path, text in tree.items()}


def shipping(images, final):
    files = {**member("api", "plain"), **member("worker", "fastmath")}
    warm = "uv sync --frozen --no-editable --package api"
    return images.warmed(project_with("api", "worker", more=SOURCES), warm, final, files)


def test_venv_of_one_member_is_judged_as_that_member(harness, images):
    image = shipping(images, f"COPY --from=builder --chown=sky:sky {PROJECT} {PROJECT}\nENV UV_CACHE_DIR=")
    run = harness.qualify(image, None, "--strict").expect(0)
    assert run["packages-venv"]["facts"]["installed"] == {"api": "1.0", "plain": "1.0"}


def test_cache_of_one_member_is_synced_for_that_member(harness, images):
    image = shipping(
        images, f"{COPY_CACHE}\n{COPY_METADATA}\nCOPY --from=builder {PROJECT}/libs/api {PROJECT}/libs/api"
    )
    run = harness.qualify(image, None, "--strict").expect(0)
    assert ("--package api" in run["sync"]["rerun"], run["sync"]["facts"]["installed"]) == (True, {"plain": "1.0"})
    pruned = harness.qualify(images.derive("RUN uv cache clean plain", parent=image)).expect(1)
    assert found_by(pruned, "sync") == [("error", "uv-sync.missing-package", "plain")]
    assert "/harness-" not in pruned.says("sync"), "the harness's own scratch cache is no advice"


def test_extras_for_other_hardware_are_synced_apart(harness, images):
    pyproject = project_with(
        "plain", more='[project.optional-dependencies]\ncpu = ["fastmath"]\ncuda12 = ["cuda-kernels"]\n'
    )
    run = harness.qualify(images.warmed(pyproject, f"{WARM} --extra cpu && {WARM} --extra cuda12")).expect(0)
    assert [run[name]["facts"]["extras"] for name in ("sync-cpu", "sync-cuda12")] == [["cpu"], ["cuda12"]]


@pytest.mark.parametrize(
    ("first", "second", "are_they"),
    [
        (("cpu", "a"), ("gpu", "b"), True),
        (("cu126", "a"), ("cu128", "b"), True),
        (("torch-rocm6.4", "a"), ("torch-cuda", "b"), True),
        (("lite", "onnxruntime"), ("full", "onnxruntime-gpu"), True),
        (("gpu", "a"), ("cuda12", "b"), False),
        (("jax-cuda", "a"), ("torch-cu128", "b"), False),
        (("cuda12", "a"), ("viz", "b"), False),
        (("output", "a"), ("cpu", "b"), False),
    ],
)
def test_which_extras_are_alternatives(first, second, are_they):
    adds = {Option("extra", name): frozenset([package]) for name, package in (first, second)}
    assert _are_alternatives(*adds, adds) is are_they


def test_cache_entries_that_uv_cannot_decode_are_named_as_the_cause(harness, images):
    image = images.derive(
        f"RUN for f in $(find {CACHE} -name '*.http'); do printf '\\301' | dd of=$f conv=notrunc; done"
    )
    run = harness.qualify(image, f"- {{id: sync, kind: uv-sync, project: {PROJECT}}}").expect(1)
    assert found_by(run, "sync") == [("error", "uv-sync.cache-format", CACHE)]
    assert "cache deserialization failed" in run["sync"]["summary"]
