"""`restricted` with `like`, in pods."""

import re
from functools import partial

import pytest

from tests.kubernetes.runs import Together, qualify
from tests.support import runtimes
from tests.support.images import CACHE
from tests.support.runtimes import checks, fix_of, like

AS_THE_CALLER = """
    test "$(id -un):$(id -gn):$HOME" = caller:caller:/home/caller; test ! -e /tmp/left; touch ~/new /var/tmp/new
    cat /srv/private; test "$(root-id -u)" != 0; if listen || touch /srv/new; then exit 1; fi
"""


def with_faults(harness, namespace, images):
    table = {
        **like("apptainer", rules={"run": AS_THE_CALLER, "modules": "cacher"}, sync={"venv_from": "sync"}),
        **like("enroot", remapped={"user": "0", "run": "touch /srv/new; listen"}),
        **like("openshift", private={"run": 'test "$(id -un):$(id -g):$HOME" = 61234:0:/; cat /srv/private'}),
    }
    return qualify(harness, namespace, namespace.cluster.push(runtimes.faulty(images)), checks(table))


def with_a_volume_and_no_root(harness, namespace, images):
    table = {
        **like("apptainer", volume={"run": "true"}),
        **like("enroot", root={"run": "true"}),
        **like("openshift", fixed={"run": "listen; cat /srv/private", "modules": ["cacher", "mine"]}),
    }
    pod = {"security_context": {"run_as_non_root": True, "run_as_user": 1000}}
    return qualify(harness, namespace, namespace.cluster.push(runtimes.fixed(images)), checks(table, syncs=()), pod=pod)


@pytest.fixture(scope="module")
def runs(module_harness, cluster, images):
    def in_its_own_namespace(story):
        with cluster.namespace() as namespace:
            return story(module_harness, namespace, images)

    return Together({story: partial(in_its_own_namespace, story) for story in (with_faults, with_a_volume_and_no_root)})


def test_pod_finds_the_faults_that_docker_does(runs):
    run = runs[with_faults].expect(1)
    assert run["apptainer.rules"]["status"] == "passed", run.says("apptainer.rules")
    assert f"--bind DIR:{CACHE}" in fix_of(run, "apptainer.sync")
    assert re.search(r"(?s)\.bind\(.*PermissionError", run.says("enroot.remapped"))
    assert "chgrp -R 0" in fix_of(run, "openshift.private")


def test_rules_that_a_pod_cannot_have_are_skipped_with_the_reason(runs):
    run = runs[with_a_volume_and_no_root].expect(3)
    assert run.statuses == {"apptainer.volume": "skipped", "enroot.root": "skipped", "openshift.fixed": "passed"}
    assert "cannot make the image's VOLUME /data read-only" in run.says("apptainer.volume")
    assert "the pod settings say run_as_non_root" in run.says("enroot.root")
