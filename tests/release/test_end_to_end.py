"""From a real `qualify` to a tag that a real engine pulls."""

import json

import pytest

from harness.release.promotion import promote
from tests.support.evidence import edited
from tests.support.images import pushed_digest
from tests.support.oci import DOCKER, Pushed

CHECKS = "- {id: marker, kind: file, path: /marker, contains: working}"


@pytest.fixture(scope="module")
def built(images):
    """No Python and one tiny layer, so that it moves quickly."""
    return lambda word: images.build(
        f"FROM scratch\nCOPY marker /marker\nLABEL {images.label}", {"marker": f"{word} {images.label}"}
    )


@pytest.fixture
def push(images):
    api, names = images.client.api, []

    def push(image, name):
        api.tag(image, name)
        names.append(name)
        return pushed_digest(images.client, name)

    yield push
    for name in names:
        api.remove_image(name)


def test_local_image_is_signed_exported_by_id_and_pulled_back(harness, images, built, desk, target, production):
    name = images.name("local:1")
    images.client.api.tag(built("working"), name)
    run = harness.qualify(name, CHECKS, "--sign-key", desk.key("ci"), "--gpu", "off").expect(0)
    images.client.api.tag(built("broken"), name)
    subject, policy = run.report["subject"], "scope: cpu-only\nscenarios: {name: test, sha256: %s}\nkeys: ci.pub"
    arguments = [run.out], f"{target.name}:stable", desk.policy(policy % run.report["scenario"]["sha256"])
    assert (promote(*arguments).result, target.tags()) == ("planned", [])
    (scratch := harness.folder / "scratch").mkdir()
    command = [
        "promote",
        "--report",
        run.out,
        "--to",
        arguments[1],
        "--policy",
        desk.folder / "policy-1.yaml",
        "--apply",
        "--json",
    ]
    done = json.loads(harness.run(*command, env={"TMPDIR": str(scratch)}).expect(0).stdout)
    assert (target.pull("stable"), len(done["statements"]), list(scratch.iterdir())) == (done["digest"], 1, [])
    assert promote(*arguments, apply=True).result == "unchanged"
    assert promote(arguments[0], f"{target.name}:again", arguments[2], apply=True).digest == done["digest"]

    # With its own copy gone, the engine must unpack the layer and find it to be the one that the config names.
    unsigned = harness.write("unsigned.json", json.dumps(run.report))
    images.client.api.remove_image(subject["id"], force=True)
    gone = harness.write("gone.json", json.dumps({**run.report, "subject": {**subject, "reference": subject["id"]}}))
    refused = promote([gone], f"{target.name}/other:1", desk.policy("scope: cpu-only"), apply=True)
    assert [each.rule for each in refused.refusals] == ["source"]
    assert images.client.images.pull(f"{target.name}@{done['digest']}", auth_config=production.auth).id == subject["id"]
    try:
        edited(unsigned, lambda report: report["subject"].update(config_digest="sha256:" + "1" * 64))
        before = production.snapshot()
        refused = promote([unsigned], f"{target.name}:other", desk.policy("scope: cpu-only"), apply=True)
        assert ([each.rule for each in refused.refusals], production.snapshot()) == (["digest"], before)
    finally:
        images.client.api.remove_image(f"{target.name}@{done['digest']}")


def test_pulled_index_ships_although_its_tag_now_names_a_broken_image(
    harness, images, built, push, desk, source, target
):
    digest = push(built("working too"), f"{source.name}:amd64")
    raw = source.call("GET", f"manifests/{digest}").content
    child = Pushed(
        source.name,
        {"mediaType": DOCKER[1], "digest": digest, "size": len(raw)},
        json.loads(raw),
        f"linux/{images.client.version()['Arch']}",
    )
    index = source.index([child, source.image(None, "linux/s390x", DOCKER)], "nightly", DOCKER)
    run = harness.qualify(f"{source.name}:nightly", CHECKS, "--gpu", "off").expect(0)
    # The engine now knows this image by two digests of the one repository.
    assert [run.report["subject"][key] for key in ("digest", "manifest_digest")] == [index.digest, child.digest]
    push(built("broken"), f"{source.name}:nightly")
    outcome = promote(
        [run.out], f"{target.name}:stable", desk.policy(f"scope: cpu-only\nplatforms: {child.platform}"), apply=True
    )
    assert outcome.digest == target.pull("stable") == index.digest


def test_bad_key_costs_no_run_and_no_envelope_outlives_its_report(harness, desk):
    stale = harness.write("out/report.dsse.json", "{}")
    assert (
        "is a public key"
        in harness.run("qualify", "--sign-key", desk.key("ci").with_suffix(".pub"), "--out", "out").expect(2).stderr
    )
    assert list(stale.parent.iterdir()) == [stale]
    scenario = harness.scenario("- {kind: file, path: /}")
    harness.run("qualify", "--target", "local", "--scenario", scenario, "--out", "out").expect(0)
    assert not stale.exists()
