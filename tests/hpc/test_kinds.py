"""Every kind of check, on one image: Apptainer gives Docker's result, or skips with its reason."""

import pytest
import yaml

from harness.checks.kinds import KINDS

SCENARIO = """
version: 1
container: {read_only: false, shm_size: 1GiB}
checks:
- {id: file, kind: file, path: /data/own/skys, owner: sky}
- {id: tree, kind: tree, path: /data/own, owner: sky}
- {id: config, kind: config, user: sky}
- {id: account, kind: account, user: sky, uid: 1000}
- {id: command, kind: command, run: uv --version}
- {id: licenses, kind: licenses, files: /opt/app/pyproject.toml, forbid: fastmath}
- {id: size, kind: size, max: 1MB}
- {id: uv-lock, kind: uv-lock, project: /opt/app}
- {id: sync, kind: uv-sync, project: /opt/app, extras: [cuda]}
- {id: cold, kind: uv-sync, project: /opt/app, extras: [rocm]}
- {id: imports, kind: imports, venv_from: sync}
- {id: absent, kind: imports, venv_from: sync, modules: absent}
- {id: packages, kind: packages, venv_from: sync, versions: {fastmath: ">=99"}}
- {id: elf, kind: elf, venv_from: sync}
- {id: plugins, kind: plugins, env: {NCCL_NET_PLUGIN: /absent.so}}
- {id: gpu, kind: gpu}
- {id: gpu-arch, kind: gpu-arch, venv_from: sync, requires: sm_90}
- {id: gpu-stack, kind: gpu-stack, venv_from: sync}
- {id: jit, kind: jit, venv_from: sync, compilers: triton}
- {id: pytest, kind: pytest, path: test_image.py}
- {id: entrypoint, kind: entrypoint}
- {id: start, kind: start, ready: {port: 8000}}
- {id: port, kind: port, inside: start, port: 8000}
- {id: process, kind: process, inside: start, name: absent}
- {id: http, kind: http, inside: start, url: "http://localhost:8000/", matches: says image}
- {id: restart, kind: start, ready: {port: 8000}, restart: true}
- {id: credentials, kind: credentials}
- {id: user, kind: user, non_root: true}
- {id: restricted, kind: restricted, modules: json}
- {id: shm, kind: shm}
- {id: device-groups, kind: device-groups}
- {id: todo, kind: todo, reason: later}
- {id: baseline, kind: baseline}
"""
SUITE = """
def test_image(host):
    assert host.file("/data/roots").content_string == "1\\n"
    assert host.run("uv --version").rc == 0

def test_owner(host):
    assert host.file("/data/own/skys").user != "root"
"""
SKIPPED = {
    "size": "only the compressed size is known",
    "pytest::test_image.py::test_owner": "every file as the caller's",
    "restricted": "Apptainer has its own rules",
    "device-groups": "the caller's groups",
    "restart": "restart",
}


@pytest.fixture(scope="module")
def runs(module_harness, user, shelf, image, in_engine):
    found = []
    for harness, options in ((module_harness, (in_engine,)), (user.harness(), (image, "--target", "apptainer"))):
        shelf.signed_in(harness).write("test_image.py", SUITE)
        found.append(harness.run("qualify", "--scenario", harness.write("all.yaml", SCENARIO), "--image", *options))
    return [run.expect(1) for run in found]


def test_scenario_has_every_kind():
    assert {check["kind"] for check in yaml.safe_load(SCENARIO)["checks"]} == KINDS.keys()


def test_apptainer_gives_dockers_results_or_says_why_not(runs):
    def results(run):
        return {one["id"]: (one["status"], [p["code"] for p in one["problems"]]) for one in run.report["checks"]}

    on_docker, under_apptainer = map(results, runs)
    assert under_apptainer == on_docker | dict.fromkeys(SKIPPED, ("skipped", [])), runs[1].stdout
    assert {"cold", "absent", "packages", "licenses", "plugins", "jit", "process"} <= set(runs[1].failed)
    for check, reason in SKIPPED.items():
        assert reason in runs[1].says(check)
