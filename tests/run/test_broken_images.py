"""One scenario for the two-file pattern, and an image for each way that pattern breaks."""

import pytest

from tests.support.images import CACHE, COPY_CACHE, COPY_METADATA, PROJECT, PYPROJECT, WARM, project_with
from tests.support.wheels import source_tree

CHECKS = f"""
    - {{id: pyproject, kind: file, path: {PROJECT}/pyproject.toml, owner: sky, group: sky}}
    - {{id: lock, kind: file, path: {PROJECT}/uv.lock, owner: sky, group: sky}}
    - {{id: tree, kind: tree, path: {PROJECT}, only: [pyproject.toml, uv.lock]}}
    - {{id: fresh, kind: uv-lock, project: {PROJECT}}}
    - {{id: sync, kind: uv-sync, project: {PROJECT}, extras: [cuda]}}
    - {{id: native, kind: imports, venv_from: sync, modules: [fastmath, cuda_kernels]}}
"""
BUDGET = "budgets: [{id: start, checks: [sync, native], max: 10m}]"


@pytest.fixture
def rejects(harness):
    def check(image, *failing, checks=CHECKS):
        run = harness.qualify(image, checks).expect(1)
        assert run.report["verdict"] == "rejected"
        assert run.failed == list(failing), run.stdout
        for name in failing:
            assert run[name]["rerun"].startswith("docker run ")
            assert all(p["expected"] and p["found"] and p["fix"] for p in run[name]["problems"]), run[name]
        return run

    return check


def test_working_image_is_qualified_and_every_step_is_timed(harness, images):
    run = harness.qualify(images.working, CHECKS, top=BUDGET).expect(0)
    assert set(run.statuses.values()) == {"passed"}
    assert (run.report["verdict"], run.report["scope"]) == ("qualified", "cpu-only")
    assert "no GPU qualification is claimed" in run.stdout
    assert run.report["subject"]["id"] == images.client.images.get(images.working).id
    assert [step["name"] for step in run.report["steps"]] == ["pin", "boot", "cleanup"]
    assert [step["name"] for step in run["native"]["steps"]] == ["fastmath", "cuda_kernels"]
    assert all(timed["seconds"] > 0 for timed in (*run.report["steps"], run["sync"], run["native"]))
    assert set(run["sync"]["facts"]["installed"]) == {"plain", "fastmath", "cuda-kernels", "nvidia-runtime"}
    assert run["start"]["facts"]["seconds"] == pytest.approx(
        run["sync"]["work_seconds"] + run["native"]["work_seconds"], abs=1e-3
    )
    assert run["sync"]["work_seconds"] < run["sync"]["seconds"]
    assert images.leftovers(run.report["run_id"]) == []


def test_missing_metadata_is_rejected(rejects, images):
    run = rejects(images.derive(f"RUN rm {PROJECT}/uv.lock"), "lock", "tree", "fresh", "sync")
    assert run["lock"]["summary"] == f"{PROJECT}/uv.lock is missing"
    assert run["native"]["summary"] == "needs sync, which failed"


def test_metadata_at_the_wrong_path_is_rejected_and_found(rejects, images):
    image = images.warmed(final=f"{COPY_CACHE}\n{COPY_METADATA.removesuffix(PROJECT + '/')}/srv/app/")
    run = rejects(image, "pyproject", "lock", "tree", "fresh", "sync")
    assert "but there is /srv/app/uv.lock" in run["lock"]["summary"]


def test_metadata_copied_only_in_the_builder_is_rejected(rejects, images):
    run = rejects(images.warmed(final=COPY_CACHE), "pyproject", "lock", "tree", "fresh", "sync")
    assert "only the builder stage copies" in run["lock"]["hint"]


def test_metadata_owned_by_root_is_rejected(rejects, images):
    run = rejects(images.warmed(final=f"{COPY_CACHE}\n{COPY_METADATA.replace('sky:sky', '0:0')}"), "pyproject", "lock")
    assert "is owned by root, not sky" in run["lock"]["summary"]
    assert "COPY --chown=sky:sky" in run["lock"]["hint"]


def test_whole_source_tree_is_rejected(rejects, images):
    run = rejects(images.warmed(final=f"{COPY_CACHE}\n{COPY_METADATA}\nCOPY --chown=sky:sky project {PROJECT}"), "tree")
    assert run["tree"]["facts"]["unexpected"] == ["src/"]


@pytest.fixture
def with_venv(images):
    return images.warmed(
        final=f"{COPY_CACHE}\n{COPY_METADATA}\nCOPY --from=builder --chown=sky:sky {PROJECT}/.venv {PROJECT}/.venv"
    )


def test_copied_venv_is_rejected(rejects, with_venv):
    run = rejects(with_venv, "tree")
    assert run["tree"]["facts"]["unexpected"] == [".venv/"]
    assert "a venv was copied" in run["tree"]["hint"]


def test_empty_cache_beside_a_working_venv_is_rejected(rejects, images, with_venv):
    checks = f"""
        - {{id: shipped, kind: imports, python: {PROJECT}/.venv/bin/python, modules: [fastmath, cuda_kernels]}}
        - {{id: sync, kind: uv-sync, project: {PROJECT}, extras: [cuda]}}
        - {{id: reused, kind: uv-sync, project: {PROJECT}, extras: [cuda], venv: {PROJECT}/.venv}}
    """
    run = rejects(images.derive(f"RUN rm -rf {CACHE}/*", parent=with_venv), "sync", "reused", checks=checks)
    assert run.statuses["shipped"] == "passed"
    assert run["sync"]["facts"]["missing"] == ["cuda-kernels", "fastmath", "nvidia-runtime", "plain"]
    assert "already exists" in run["reused"]["summary"]


def test_lock_that_differs_from_the_source_by_one_byte_is_rejected(rejects, harness, images):
    lock = images.read(images.working, f"{PROJECT}/uv.lock")
    harness.write("same.lock", lock)
    harness.write("other.lock", lock[:20] + b"#" + lock[21:])
    checks = f"""
        - {{id: same, kind: file, path: {PROJECT}/uv.lock, same_as: same.lock}}
        - {{id: other, kind: file, path: {PROJECT}/uv.lock, same_as: other.lock}}
    """
    assert "first at byte 21, line 2" in rejects(images.working, "other", checks=checks)["other"]["summary"]


def test_stale_lock_is_rejected_though_it_syncs(rejects, images):
    image = images.derive(f"""RUN sed -i 's/"plain"/"plain>=2"/' {PROJECT}/pyproject.toml""")
    run = rejects(image, "fresh")
    assert "stale" in run["fresh"]["summary"]
    assert "plain" in run["fresh"]["summary"]
    assert run.statuses["sync"] == "passed"


def test_lock_with_a_path_source_is_rejected(rejects, images):
    pyproject = (
        PYPROJECT.replace('"plain"', '"plain", "helper"') + '[tool.uv.sources]\nhelper = { path = "libs/helper" }\n'
    )
    files = {f"libs/helper/{path}": text for path, text in source_tree("helper").items()}
    run = rejects(images.warmed(pyproject, files=files), "fresh", "sync")
    assert "helper (directory source libs/helper)" in run["fresh"]["summary"]


def test_cache_warmed_without_the_extra_is_rejected_with_all_that_is_missing(rejects, images):
    run = rejects(images.warmed(warm=WARM), "sync")
    assert "missing 2 of 4 locked packages" in run["sync"]["summary"]
    assert "cuda-kernels 1.0 (extra cuda), nvidia-runtime 1.0 (extra cuda)" in run.says("sync")
    assert "--extra cuda" in run["sync"]["hint"]


def test_cache_that_the_user_cannot_write_is_rejected(rejects, images):
    run = rejects(images.derive(f"RUN chown -R root:root {CACHE}"), "sync")
    assert f"the cache at {CACHE} is not writable by sky" in run["sync"]["summary"]


def test_cache_that_the_final_stage_does_not_point_to_is_rejected_and_found(rejects, images):
    run = rejects(images.derive("ENV UV_CACHE_DIR=/home/sky/.cache/uv"), "sync")
    assert f"ENV UV_CACHE_DIR={CACHE}" in run["sync"]["hint"]


def test_source_package_that_would_be_rebuilt_is_rejected_before_it_has_built(rejects, images):
    working = images.warmed(project_with("fromsource", "plain"), warm=WARM)
    checks = f"""
        - {{id: cached, kind: uv-sync, project: {PROJECT}, env: {{UV_NO_CONFIG: "1"}}}}
        - {{id: rebuilt, kind: uv-sync, project: {PROJECT}, env: {{SLOW_BUILD: "1"}}}}
        - {{id: allowed, kind: uv-sync, project: {PROJECT}, allow_build: [FromSource]}}
        - {{id: again, kind: uv-sync, project: {PROJECT}, allow_build: [other]}}
    """
    image = images.derive("COPY uv.toml /etc/uv/", {"uv.toml": 'config-settings = { arch = "sm_90" }'}, parent=working)
    run = rejects(image, "rebuilt", "again", checks=checks)
    assert run["rebuilt"]["summary"] == "fromsource 1.0 would be built from source"
    assert run["allowed"]["facts"]["built"] == ["fromsource"]


@pytest.mark.parametrize(
    ("package", "cause"),
    [
        ("needsgl", "needsgl cannot find the shared library libGL.so.1, which _core.abi3.so needs"),
        ("segfaults", "segfaults crashed with SIGSEGV"),
        ("hangs", "hangs hangs: the import timed out after 5s"),
    ],
)
def test_import_that_breaks_is_rejected_and_the_rest_still_run(rejects, images, package, cause):
    checks = f"""
        - {{id: sync, kind: uv-sync, project: {PROJECT}}}
        - {{id: native, kind: imports, venv_from: sync, modules: [plain, {package}, fastmath], timeout: 5s}}
    """
    run = rejects(images.warmed(project_with("plain", "fastmath", package), warm=WARM), "native", checks=checks)
    assert run["native"]["summary"] == cause
    assert [module["status"] for module in run["native"]["facts"]["modules"]] == ["passed", "failed", "passed"]


def test_budget_overrun_is_rejected(harness, images):
    image = images.derive("COPY slow.py /usr/lib/python3/dist-packages/", {"slow.py": "import time\ntime.sleep(0.4)"})
    checks = """
        - {id: first, kind: imports, modules: [slow]}
        - {id: second, kind: imports, modules: [slow]}
        - {id: own, kind: imports, modules: [slow], budget: 300ms}
    """
    run = harness.qualify(image, checks, top="budgets: [{id: both, checks: [first, second], max: 700ms}]").expect(1)
    assert run.failed == ["own", "both"]
    assert run["both"]["kind"] == "budget"
    assert "over its budget of 700ms" in run["both"]["summary"]


@pytest.mark.parametrize(
    "lines",
    [
        pytest.param("USER 1000:1000", id="numeric user"),
        pytest.param(
            'ENTRYPOINT ["/bin/false"]\nCMD ["--serve"]\nHEALTHCHECK --interval=1s CMD false', id="odd entrypoint"
        ),
        pytest.param(
            "RUN mkdir -p /opt/py/bin && mv /usr/bin/python3.11 /opt/py/bin && rm /usr/bin/python3 && ln -s /usr/lib /opt/py/lib\n"
            "ENV UV_PYTHON=/opt/py/bin/python3.11",
            id="python off PATH",
        ),
    ],
)
def test_working_image_passes_however_it_looks(harness, images, lines):
    run = harness.qualify(images.derive(lines), CHECKS).expect(0)
    assert set(run.statuses.values()) == {"passed"}
