"""Containers are booted early and shared to save time, which must never change what a check sees."""

import time

from tests.support.images import PROJECT

AS_WHOM = "- {id: who, kind: command, run: 'id -u', stdout: '^%s$'}\n- {kind: file, path: /etc/shadow, contains: root}"
SYNC = f"- {{id: sync, kind: uv-sync, project: {PROJECT}, extras: [cuda]}}"


def containers_of(images, run, since):
    """The numbers in the names of all that the run created. The one that is booted early has 0."""
    filters = {"label": f"harness.run={run.report['run_id']}", "event": "create", "type": "container"}
    events = images.client.events(since=int(since), until=f"{time.time():.6f}", filters=filters, decode=True)
    assert images.leftovers(run.report["run_id"]) == []
    return [int(event["Actor"]["Attributes"]["name"].rpartition("-")[2]) for event in events]


def test_container_booted_during_the_imports_is_the_one_that_is_checked(harness, images):
    image, since = images.working, time.time()
    run = harness.qualify(image, AS_WHOM % 1000).expect(0)
    assert containers_of(images, run, since) == [0]


def test_nothing_boots_early_where_the_scenario_confines_the_container(harness, images):
    image, since = images.working, time.time()
    run = harness.qualify(image, AS_WHOM % 4321, top="container: {user: '4321'}").expect(0)
    assert containers_of(images, run, since) == [1]


def test_wrong_guess_is_thrown_away(harness, images):
    image, since = images.working, time.time()
    run = harness.qualify(image, AS_WHOM % 4321, top="\"\\x63ontainer\": {user: '4321'}").expect(0)
    assert containers_of(images, run, since) == [0, 1]


def test_bad_scenario_leaves_no_container_behind(harness, images):
    image = images.derive("LABEL only-for=the-bad-scenario")
    harness.qualify(image, "- {kind: flie}").expect(2)
    assert images.client.api.containers(all=True, filters={"ancestor": image}) == []


def test_sync_takes_a_container_that_was_only_looked_at(harness, images):
    image, since = images.working, time.time()
    run = harness.qualify(image, f"- {{kind: file, path: {PROJECT}/uv.lock}}\n{SYNC}").expect(0)
    assert len(containers_of(images, run, since)) == 1


def test_sync_never_takes_a_container_with_a_network(harness, images):
    image, since = images.working, time.time()
    run = harness.qualify(image, SYNC, top="container: {network: host}").expect(0)
    assert (len(containers_of(images, run, since)), run["sync"]["facts"]["network"]) == (2, "none")
