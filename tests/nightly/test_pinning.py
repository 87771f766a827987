"""From a tag in a real registry to a promoted digest, through interruptions and a tag that moves."""

import json
import signal
import uuid

import pytest
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from harness.model.errors import HarnessError
from harness.nightly.folder import NightFolder
from tests.support.cli import eventually
from tests.support.images import pushed_digest
from tests.support.nights import GATED, OUT, jobs, record, reports, run_night, start_night, write_plan

MARKER = "{id: marker, kind: file, path: /marker, contains: working}"


@pytest.fixture
def push(harness, images, engine, registry):
    """Leaves a tiny image in the registry, and nothing of it in the engine."""
    harness.write("docker/config.json", registry.docker_config())
    harness.env["DOCKER_CONFIG"] = str(harness.folder / "docker")

    def pushed(name, marker, keep=False):
        built = images.build(
            f'FROM scratch\nLABEL {images.label}\nCOPY marker /\nCMD ["none"]', {"marker": f"{marker} {uuid.uuid4()}"}
        )
        engine.api.tag(built, name)
        engine.api.remove_image(built)
        digest = pushed_digest(engine, name, registry.auth)
        if not keep:
            engine.api.remove_image(name)
        return digest

    return pushed


def has(engine, name):
    return any(name in (image["RepoDigests"] or ()) for image in engine.api.images(name.partition("@")[0]))


def test_the_digest_that_was_pinned_is_qualified_signed_and_promoted(harness, images, engine, registry, push):
    repository = images.name("moving", registry.address)
    pinned = push(f"{repository}:nightly", "working")
    key = Ed25519PrivateKey.generate()
    harness.write("key.pem", key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption()))
    harness.write("key.pub", key.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo))
    harness.write("policy.yaml", "{version: 1, scope: cpu-only, scenarios: [marker], keys: [key.pub]}")
    harness.write("gate/.keep", "")
    plan = f"""
        gpu: off
        parallel: 1
        images:
          - {{name: gate, image: {images.base}, scenarios: gated}}
          - {{name: app, image: "{repository}:nightly", scenarios: marker, promote: {{to: "{repository}:stable", policy: policy.yaml}}}}
        scenarios: [gated.yaml, marker.yaml]
    """
    write_plan(harness, plan, gated=GATED, marker=MARKER)
    process = start_night(harness, "--sign-key", "key.pem", "--apply")
    eventually((harness.folder / "gate/reached").exists, 300)
    eventually(lambda: all(image["pinned"] for image in record(harness)["images"]))
    with pytest.raises(HarnessError, match="another run is at work"):
        NightFolder(harness.folder / OUT, print)
    process.send_signal(signal.SIGINT)
    harness.finish(process).expect(130)
    assert [record(harness)[key] for key in ("state", "verdict", "promotions")] == ["interrupted", "incomplete", []]
    assert images.leftovers(reports(harness)["gate/gated/docker"]["run_id"]) == []
    assert not has(engine, f"{repository}@{pinned}")

    # The engine's own copy of the tag is now the broken one too.
    moved = push(f"{repository}:nightly", "broken", keep=True)
    harness.write("gate/open", "")
    run_night(harness, "--sign-key", "key.pem", "--apply").expect(0)
    assert [moved in note for note in record(harness)["notes"] if "has moved" in note] == [True]
    assert reports(harness)["app/marker/docker"]["subject"]["digest"] == pinned
    assert [(done["status"], done["digest"]) for done in record(harness)["promotions"]] == [("promoted", pinned)]
    assert not has(engine, f"{repository}@{pinned}")

    # A finished night is never reused: the next one pins anew, and leaves the image that it found in the engine.
    first = record(harness)["id"]
    run_night(harness, "--sign-key", "key.pem", "--apply").expect(1)
    assert (harness.folder / OUT / "earlier" / first / "jobs/app/marker/docker/report.dsse.json").exists()
    assert [job["resumed"] for job in jobs(harness).values()] == [False, False]
    assert record(harness)["promotions"][0]["status"] == "withheld"
    assert has(engine, f"{repository}@{moved}")
    assert engine.api.inspect_distribution(f"{repository}:stable", registry.auth)["Descriptor"]["digest"] == pinned
    diff = json.loads(harness.run("diff", OUT, "--json", "--strict").expect(1).stdout)
    assert {job: found["worse"] for job, found in diff["jobs"].items()} == {
        "gate/gated/docker": False,
        "app/marker/docker": True,
    }


def test_a_stale_copy_of_the_tag_is_not_qualified_and_a_policy_can_refuse(harness, images, engine, registry, push):
    repository = images.name("stale", registry.address)
    push(f"{repository}:old", "broken", keep=True)
    fresh = push(f"{repository}:nightly", "working")
    engine.api.tag(f"{repository}:old", repository, "nightly")
    engine.api.tag(f"{repository}:old", repository, "withdrawn")
    plan = f"""
        gpu: off
        images:
          - {{name: too-large, image: "{repository}:nightly", size: 900TB}}
          - {{name: app, image: "{repository}:nightly", promote: {{to: "{repository}:stable"}}}}
          - {{name: withdrawn, image: "{repository}:withdrawn"}}
        scenarios: marker.yaml
    """
    write_plan(harness, plan, marker=MARKER)
    # And what a night left that was killed a year ago.
    left = f"{repository}@{push(f'{repository}:left', 'working')}"
    list(engine.api.pull(left, stream=True, auth_config=registry.auth))
    killed = {
        "schema": 1,
        "gate": "nightly",
        "id": "20250101-000000-abcd",
        "name": "plan",
        "started_at": "2025-01-01T00:00:00Z",
    }
    harness.write(
        f"{OUT}/night.json",
        json.dumps({**killed, "images": [{"name": "app", "reference": left, "pinned": left, "pulled": True}]}),
    )
    assert has(engine, left)
    run = run_night(harness, "--apply").expect(1)
    assert "the unfinished night 20250101-000000-abcd was not resumed" in run.stdout
    assert not has(engine, left)
    assert "900.0 TB for the image" in jobs(harness)["too-large/marker/docker"]["reason"]
    assert jobs(harness)["app/marker/docker"]["verdict"] == "qualified"
    assert jobs(harness)["withdrawn/marker/docker"]["verdict"] == "error"
    assert record(harness)["promotions"][0]["status"] == "refused"
    assert "cpu-only" in run.stdout.partition("the policy refused")[2]
    assert not has(engine, f"{repository}@{fresh}")
