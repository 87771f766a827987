import pytest

from tests.support.cli import eventually
from tests.support.images import CACHE, PROJECT, WARM, project_with


@pytest.fixture(scope="module")
def run(module_harness, images):
    for name in ("pyproject.toml", "uv.lock"):
        module_harness.write(f"source/{name}", images.read(images.working, f"{PROJECT}/{name}"))
    checks = f"""
        - {{id: spoil, kind: command, run: "rm -rf {CACHE}/*"}}
        - {{id: sync, kind: uv-sync, project: {PROJECT}, python: 3.11, venv: /home/sky/venv, compile_bytecode: true}}
        - {{id: who, kind: command, venv_from: sync, run: "stat -c %U $VIRTUAL_ENV; ls /sys/class/net", stdout: '\\Asky\\nlo\\n\\Z'}}
        - {{id: untouched, kind: command, venv_from: sync, run: "ls -A {PROJECT}", stdout: '\\Apyproject.toml\\nuv.lock\\n\\Z'}}
        - {{id: bytecode, kind: command, venv_from: sync, run: "ls /home/sky/venv/lib/*/site-packages/__pycache__/plain*"}}
        - {{id: streamed, kind: uv-sync, project_from: source, extras: cuda}}
        - {{id: dev, kind: uv-sync, project: {PROJECT}, dev: true}}
        - {{id: group, kind: uv-sync, project: {PROJECT}, groups: dev}}
        - {{id: elsewhere, kind: uv-sync, project: {PROJECT}, cache_dir: /tmp/cache}}
        - {{id: python, kind: uv-sync, project: {PROJECT}, python: 3.13}}
        - {{id: extra, kind: uv-sync, project: {PROJECT}, extras: cuda13}}
        - {{id: no-uv, kind: uv-sync, project: {PROJECT}, uv: /opt/uv}}
    """
    return module_harness.qualify(
        images.derive("ENV UV_LOCKED=1 UV_NO_DEV=1"), checks, top="container: {network: host}"
    ).expect(1)


def test_sync_starts_from_the_untouched_cache_as_the_user_with_no_network(run):
    assert [run.statuses[name] for name in ("spoil", "sync", "who", "bytecode")] == ["passed"] * 4
    assert run["sync"]["facts"]["network"] == "none"


def test_project_folder_is_left_as_it_was(run):
    assert run.statuses["untouched"] == "passed"


def test_project_can_be_streamed_in_from_the_host(run):
    assert run["streamed"]["facts"]["packages"] == 4


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("dev", "missing 1 of 3 locked packages: linter"),
        ("group", "missing 1 of 3 locked packages: linter"),
        ("elsewhere", "missing 2 of 2 locked packages"),
        ("python", "uv finds no Python that sky can run"),
        ("extra", "`cuda13` is not defined"),
        ("no-uv", "there is no /opt/uv"),
    ],
)
def test_sync_that_fails_names_its_cause(run, name, cause):
    assert run[name]["status"] == "failed"
    assert cause in run[name]["summary"]


def test_selection_of_no_packages_proves_nothing(harness, images):
    run = harness.qualify(images.warmed(project_with(), WARM), f"- {{id: sync, kind: uv-sync, project: {PROJECT}}}")
    assert run.expect(3).statuses == {"sync": "skipped"}


def test_venv_is_deleted_after_its_last_use(harness, images):
    checks = f"""
        - {{id: sync, kind: uv-sync, project: {PROJECT}}}
        - {{id: use, kind: command, venv_from: sync, run: "hostname > /work/first"}}
        - {{id: later, kind: command, fresh: true, run: "touch /work/waiting; while ! test -e /work/go; do sleep 0.1; done"}}
    """
    (work := harness.folder / "work").mkdir()
    work.chmod(0o777)
    scenario = harness.scenario(checks, "container: {mounts: [{source: work, target: /work}]}")
    process = harness.start("qualify", "--image", images.working, "--scenario", scenario)
    try:
        eventually((work / "waiting").exists)
        assert images.client.api.containers(all=True, filters={"id": (work / "first").read_text().strip()}) == []
    finally:
        (work / "go").touch()
        harness.finish(process).expect(0)
