"""`restricted` with `like`: each fault, its fix applied, and the imitation of Apptainer against the real program."""

import re
import subprocess

import pytest

from tests.support import runtimes
from tests.support.images import CACHE, PROJECT
from tests.support.runtimes import checks, fix_of, like
from tests.support.servers import native_server

TARGET = ("--target", "apptainer")
SYNC = f"uv sync --frozen --offline --no-install-project --no-dev --project {PROJECT}"
# What a job can see of the rules. Each line must hold under the real Apptainer too.
RULES = """
    test "$(id -u)" != 0; test "$(id -un)" != sky; id -gn; test "$HOME" != /home/sky
    test "$(getent passwd "$(id -u)" | cut -d: -f6)" = "$HOME"
    test ! -e /tmp/left; touch ~/new /tmp/new /var/tmp/new /dev/shm/new
    cat /srv/private; test -r /srv/private; ls /root; test "$(root-id -u)" != 0
"""
AS_APPTAINER = like(
    "apptainer",
    rules={"run": RULES, "modules": ["cacher", "asker"]},
    hidden={"modules": "mine"},
    writes={"run": "touch /srv/logs/new"},
    port={"run": "listen"},
    root={"run": "prepare"},
    cache={"run": SYNC, "env": {"UV_PROJECT_ENVIRONMENT": "/tmp/venv"}},
    venv={"run": SYNC, "writable": CACHE},
    home={"run": SYNC, "env": {"UV_PROJECT_ENVIRONMENT": "/tmp/venv", "UV_CACHE_DIR": None}},
)
ADVICE = {
    "hidden": "install it outside HOME and /tmp, such as in /opt",
    "writes": "mount a folder there (--bind DIR:PATH",
    "port": "listen on a port above 1023",
    "root": "do that step in the Dockerfile",
    "cache": f"--bind DIR:{CACHE}",
    "venv": "UV_PROJECT_ENVIRONMENT=/tmp/venv",
    "home": "set ENV UV_CACHE_DIR=/opt/uv-cache",
}
# The advice, applied: by the image, or by these keys. `read_only: false` is --writable-tmpfs.
FIXED_FOR_APPTAINER = like(
    "apptainer",
    image={"run": 'listen; prepare; test "$HOME" != /home/sky; grep kept /data/seed', "modules": "mine"},
    bound={"run": "touch /srv/logs/new /data/new", "writable": ["/srv/logs", "/data"]},
    overlay={"run": SYNC, "env": {"UV_PROJECT_ENVIRONMENT": "/tmp/venv"}, "read_only": False},
    volume={"run": "touch /data/new"},
)


@pytest.fixture(scope="module")
def faulty(images):
    return runtimes.faulty(images)


@pytest.fixture(scope="module")
def fixed(images):
    return runtimes.fixed(images)


@pytest.fixture(scope="module")
def cluster_user(user, shelf):
    return shelf.signed_in(user.harness())


@pytest.fixture(scope="module")
def pushed(shelf, faulty, fixed):
    return {"faulty": shelf.push(faulty, "faulty"), "fixed": shelf.push(fixed, "fixed")}


@pytest.fixture(scope="module")
def imitated(module_harness, faulty):
    table = {
        **AS_APPTAINER,
        **like("apptainer", sync={"venv_from": "sync"}, moved={"venv_from": "at-home"}, unnamed={}),
        **like("apptainer", anyway={"modules": "absent"}, python={"modules": "json", "env": {"PATH": "/tmp:/bin"}}),
        **like(
            "enroot",
            rules={"run": RULES.replace("/var/tmp/new", "/run/new /etc/new"), "venv_from": "sync"},
            remapped={"user": "0", "run": "test $(id -u):$HOME = 0:/root; test ! -e /root/.profile; listen"},
            cache={"venv_from": "sync", "read_only": True},
            moved={"venv_from": "at-home"},
            hidden={"modules": "mine"},
        ),
        **like(
            "openshift",
            rules={"run": 'test "$(id -un):$(id -g):$HOME" = 61234:0:/; test -e /tmp/left', "modules": "asker"},
            cache={"venv_from": "sync"},
            moved={"venv_from": "at-home"},
            home={"modules": ["cacher", "mine"]},
            private={"run": "cat /srv/private"},
            emptydir={"venv_from": "sync", "read_only": True, "writable": "/tmp"},
        ),
    }
    return module_harness.qualify(faulty, checks(table, syncs=("sync", "at-home"))).expect(1)


@pytest.fixture(scope="module")
def real(cluster_user, pushed):
    table = {**AS_APPTAINER, **like("enroot", other={}), "plain": {}}
    return cluster_user.qualify(pushed["faulty"], checks(table, syncs=("sync", "at-home")), *TARGET).expect(1)


def test_imitation_and_apptainer_find_the_same_faults_and_give_the_same_fixes(imitated, real, user):
    for run in (imitated, real):
        assert run["apptainer.rules"]["status"] == "passed", run.says("apptainer.rules")
        for name, advice in ADVICE.items():
            assert advice in fix_of(run, f"apptainer.{name}"), run.says(f"apptainer.{name}")
        assert "Could not acquire lock" in run.says("apptainer.cache")
    assert real["apptainer.rules"]["facts"]["user"] == str(user.uid)


def test_sync_that_passes_on_docker_fails_under_apptainer_with_the_imitations_advice(imitated, real):
    assert (imitated["sync"]["status"], imitated["at-home"]["status"]) == ("passed", "passed")
    assert fix_of(real, "sync") == fix_of(imitated, "apptainer.sync") == fix_of(imitated, "apptainer.cache")
    assert fix_of(real, "at-home") == fix_of(imitated, "apptainer.moved") == fix_of(imitated, "apptainer.home")


def test_advised_copy_of_the_cache_qualifies_the_same_image(
    imitated, real, cluster_user, user, pushed, harness, faulty
):
    copy = user.new_folder()
    command = re.search(r"\((apptainer exec IMAGE .*?)\)", fix_of(real, "sync"))[1]
    image = re.search(r"\S+/image\b", real["sync"]["rerun"])[0]
    user.output(*command.replace("IMAGE", image).replace(" DIR", f" {copy}").split())
    top = f"container: {{mounts: [{{source: {copy}, target: {CACHE}}}]}}"
    scenario = checks(like("apptainer", sync={"venv_from": "sync", "modules": "fastmath"}))
    cluster_user.qualify(pushed["faulty"], scenario, *TARGET, top=top).expect(0)
    subprocess.run(["chown", "-R", "1000", copy], check=True)  # on Docker, the plain sync is sky's
    scenario = checks(
        like("apptainer", sync={"venv_from": "sync"}, venv={"venv_from": "in-place"}), syncs=("sync", "in-place")
    )
    run = harness.qualify(faulty, scenario, top=top).expect(1)
    assert run.failed == ["apptainer.venv"]
    assert "the sync works" in run["apptainer.sync"]["summary"]
    assert "UV_PROJECT_ENVIRONMENT=/tmp/venv" in fix_of(run, "apptainer.venv")


def test_other_fixes_work_on_the_imitation_and_on_apptainer_and_a_volume_is_read_only(
    harness, cluster_user, fixed, pushed, images
):
    table = {
        **FIXED_FOR_APPTAINER,
        **like("enroot", image={"run": "listen; prepare; touch /srv/logs/new", "modules": "mine", "user": "0"}),
        **like(
            "openshift",
            sync={"venv_from": "in-place"},
            emptydir={
                "run": f"cp -r {CACHE} /tmp/cache; UV_CACHE_DIR=/tmp/cache UV_PROJECT_ENVIRONMENT=/tmp/venv {SYNC}",
                "read_only": True,
                "writable": "/tmp",
            },
            image={"run": "listen; prepare; cat /srv/private; touch /data/new", "modules": ["cacher", "mine"]},
        ),
    }
    on_docker = harness.qualify(fixed, checks(table, syncs=("in-place",)))
    for run in (on_docker, cluster_user.qualify(pushed["fixed"], checks(FIXED_FOR_APPTAINER, syncs=()), *TARGET)):
        assert {name for name, status in run.expect(1).statuses.items() if status != "passed"} == {"apptainer.volume"}
        assert "a VOLUME too" in fix_of(run, "apptainer.volume")
    assert not images.leftovers(on_docker.report["run_id"])


@pytest.mark.parametrize(
    ("check", "advice"),
    [
        ("apptainer.unnamed", "outside HOME"),
        ("apptainer.python", "outside HOME and /tmp"),
        ("enroot.remapped", "above 1023"),
        ("enroot.cache", "--container-writable"),
        ("enroot.moved", "set ENV UV_CACHE_DIR=/opt/uv-cache"),
        ("enroot.hidden", "outside HOME"),
        ("openshift.cache", f"chgrp -R 0 {CACHE} && chmod -R g=u {CACHE}"),
        ("openshift.moved", "set ENV UV_CACHE_DIR=/opt/uv-cache"),
        ("openshift.home", "set ENV HOME to such a folder"),
        ("openshift.home", "outside a home"),
        ("openshift.private", "chgrp -R 0 PATH"),
        ("openshift.emptydir", "point UV_CACHE_DIR at the copy"),
    ],
)
def test_fault_gets_the_fix_of_its_runtime(imitated, check, advice):
    assert advice in fix_of(imitated, check), imitated.says(check)
    assert {problem["code"] for problem in imitated[check]["problems"]} == {"restricted.fails"}


@pytest.mark.parametrize("check", ["enroot.rules", "openshift.rules"])
def test_what_a_runtime_allows_is_no_fault(imitated, check):
    assert imitated[check]["status"] == "passed", imitated.says(check)


def test_what_fails_anyway_is_not_laid_on_the_runtime(imitated):
    assert "even with no restriction" in imitated["apptainer.anyway"]["summary"]
    assert "HOME" not in fix_of(imitated, "apptainer.anyway")


def test_apptainer_skips_other_rules_with_the_reason(real):
    for check in ("enroot.other", "plain"):
        assert (real[check]["status"], "Apptainer has its own rules" in real.says(check)) == ("skipped", True)


def test_image_with_no_python_is_skipped_with_the_reason(harness, images):
    run = harness.qualify(native_server(images), checks(like("apptainer", native={"run": "true"}), syncs=())).expect(3)
    assert "that needs Python in the image" in run.says("apptainer.native")


def test_rerun_command_shows_the_same_failure(imitated):
    again = subprocess.run(imitated["apptainer.cache"]["rerun"], shell=True, capture_output=True, text=True)
    assert (again.returncode, "Could not acquire lock" in again.stderr) == (2, True), again


@pytest.mark.parametrize("name", ["singularity", "[apptainer]"])
def test_unknown_runtime_is_refused_with_the_known_ones(harness, faulty, name):
    said = harness.qualify(faulty, f"- {{kind: restricted, like: {name}}}").expect(2).stderr
    assert all(word in said for word in ("checks[0].like", "apptainer", "enroot", "openshift")), said
