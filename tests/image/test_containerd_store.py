"""Docker Engine 26 with the containerd image store, where an ID is a manifest's digest and every name has a RepoDigest."""

import json
import os
import socket
import subprocess
import threading
from dataclasses import replace

import pytest

from harness.image.engine import Engine
from harness.image.pin import is_in_its_registry, pin
from harness.model.errors import HarnessError
from harness.model.report import Subject
from harness.nightly import pinning
from harness.nightly.plan import PlanImage
from harness.registry.client import Client, resolve
from harness.registry.connection import Settings
from harness.registry.reference import parse_reference
from harness.release.promotion import promote
from tests.support.cli import Harness
from tests.support.cosign import offline_cosign
from tests.support.evidence import Desk, edited
from tests.support.images import PROJECT, pushed_digest
from tests.support.oci import Repo
from tests.support.proxy import proxy
from tests.support.registry import running_registry
from tests.support.second_engine import IN_USE, second_engine
from tests.support.servers import starting

HAS_FILE = "- {id: file, kind: file, path: /file}"
SIZE = "- {id: size, kind: size, max: 1GB, max_wasted: 1GB}"


@pytest.fixture(scope="module")
def copied(images):
    """Built by the host's engine, for other tests too."""
    return {"working": images.working, "server": starting(images, CMD=["server"])}


@pytest.fixture(scope="module")
def newer(copied):
    with second_engine(*copied.values()) as client:
        assert Engine().has_containerd_store
        yield client


@pytest.fixture(scope="module")
def address(newer, tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("registry"), auth=None) as running:
        yield running.address


@pytest.fixture(scope="module")
def native(newer):
    return f"linux/{newer.version()['Arch']}"


@pytest.fixture
def harness(newer, tmp_path):
    """In the engine's network, which leads only to the tests' registry."""
    harness = Harness(tmp_path)
    harness.command = ["nsenter", f"--net={os.environ[IN_USE]}", *harness.command]
    return harness


@pytest.fixture
def docker_hub(address, monkeypatch):
    """Promotions in this process get the tests' registry for Docker Hub. Lists the repositories that they ask."""
    asked, real = [], Client.repository

    def repository(client, reference, **options):
        if reference.registry != "docker.io":
            return real(client, reference, **options)
        standing_in = real(client, replace(reference, registry=address), **options)
        find = standing_in.find
        standing_in.find = lambda version: asked.append(reference.path) or find(version)
        return standing_in

    monkeypatch.setattr(Client, "repository", repository)
    return asked


@pytest.fixture
def ship(address, docker_hub, tmp_path):
    """Promotes to a new repository, and checks that it holds what the outcome says."""

    def ship(*runs, policy="", apply=True, **options):
        target, reports = Repo(address), [getattr(each, "out", each) for each in runs]
        policy = Desk(tmp_path).policy(f"scope: cpu-only\n{policy}")
        outcome = promote(reports, f"{target.name}:stable", policy, apply=apply, **options)
        if outcome.result == "promoted":
            assert target.pull("stable") == outcome.digest
        else:
            assert target.tags() == []
        return outcome

    return ship


def docker(*words):
    done = subprocess.run(["docker", *map(str, words)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def subject(run, *keys):
    return [run.expect(0).report["subject"][key] for key in keys]


def tiny_context(harness):
    harness.write("context/file", str(harness.folder))
    return harness.write("context/Dockerfile", "FROM scratch\nCOPY file /\n").parent


@pytest.mark.parametrize(
    ("builder", "env"),
    [("buildkit", {}), ("buildkit", {"BUILDX_NO_DEFAULT_ATTESTATIONS": "1"}), ("classic", {})],
    ids=["attestations", "no-attestations", "classic"],
)
def test_build_is_qualified_and_promoted_without_docker_hub(harness, newer, ship, docker_hub, builder, env):
    tiny_context(harness)
    run = harness.qualify(None, HAS_FILE, top=f"build: {{context: context, builder: {builder}}}", env=env)
    built = newer.api.inspect_image("harness-built/test")
    assert built["RepoDigests"], "this store gives one to what was never pushed"
    assert subject(run, "id", "digest", "repository") == [built["Id"], built["Id"], None]
    assert Subject(**run.report["subject"]).in_registry is None
    assert (ship(run, apply=False).result, ship(run).digest, docker_hub) == ("planned", built["Id"], [])


def test_image_that_the_user_built_is_promoted_by_its_name_or_its_id(harness, newer, ship, docker_hub):
    docker("build", "--tag=team/mine", tiny_context(harness))
    image_id = newer.api.inspect_image("team/mine")["Id"]
    by_name, by_id = harness.qualify("team/mine", HAS_FILE), harness.qualify(image_id, HAS_FILE)
    assert subject(by_name, "digest", "repository") == subject(by_id, "digest", "repository") == [image_id, None]
    assert (ship(by_name).digest, ship(by_id).digest) == (image_id, image_id)
    # As earlier releases wrote it.
    edited(by_name.out / "report.json", lambda report: report["subject"].update(repository="docker.io/team/mine"))
    assert (ship(by_name).digest, docker_hub) == (image_id, [])
    assert not is_in_its_registry(None, "team/mine", image_id), "no engine is there to be asked"

    newer.api.remove_image("team/mine")
    assert ([each.rule for each in ship(by_name).refusals], docker_hub) == (["source"], ["team/mine"])


def test_repository_is_named_only_once_it_has_the_image(harness, newer, address, ship):
    source = Repo(address)
    docker("build", f"--tag={source.name}:1", tiny_context(harness))
    unpushed = harness.qualify(f"{source.name}:1", HAS_FILE)
    assert subject(unpushed, "repository") == [None]
    assert "in the local engine" in ship(unpushed).source
    digest = pushed_digest(newer, f"{source.name}:1")
    assert ship(unpushed).source == f"{source.name}@{digest}"
    image = source.call("GET", f"manifests/{digest}").json()["manifests"][0]["digest"]
    pushed = harness.qualify(f"{source.name}:1", HAS_FILE)
    assert subject(pushed, "repository", "digest", "manifest_digest") == [source.name, digest, image]


@pytest.mark.parametrize("push", [False, True], ids=["local", "pushed"])
def test_signed_build_keeps_its_provenance_and_cosign_verifies_it(harness, newer, address, ship, tmp_path, push):
    """The digest is known before any push, so no key is needed at promotion."""
    desk, name = Desk(tmp_path), f"{Repo(address).name}:1"
    tiny_context(harness)
    top = f"image: {name}\nbuild: {{context: context, push: {push}}}"
    run = harness.qualify(None, HAS_FILE, "--sign-key", desk.key("ci"), top=top).expect(0)
    done = ship(run, policy="keys: ci.pub")
    names_the_manifest = push or int(newer.version()["Version"].partition(".")[0]) >= 28
    assert (done.digest, done.attestations) == (run.report["subject"]["digest"], 1 + names_the_manifest)
    shipped = resolve(parse_reference(done.to), None)
    assert (len(shipped.images), len(shipped.manifests)) == (1, 3), "an index, its image and BuildKit's attestation"
    with offline_cosign(tmp_path) as cosign:
        assert cosign.objection(done.to, tmp_path / "ci.pub") is None
        assert "do not match" in cosign.objection(done.to, desk.key("other").with_suffix(".pub"))


def test_mirrored_copy_of_the_tested_platform_is_promoted_and_no_other(harness, address, native, ship):
    source, mirror = Repo(address), Repo(address)
    ours, other = (source.image(None, each, contents=[each.encode()]) for each in (native, "linux/s390x"))
    index = source.index([other, ours], "nightly")
    pulled, found = (harness.qualify(f"{source.name}:nightly", HAS_FILE) for _ in range(2))
    digests = [index.digest, index.digest, ours.digest, ours.config_digest]
    for run in (pulled, found):
        assert subject(run, "id", "digest", "manifest_digest", "config_digest") == digests
    assert mirror.image("ours", native, contents=[native.encode()]).digest == ours.digest
    assert mirror.image("other", "linux/s390x", contents=[b"linux/s390x"]).digest == other.digest
    mirror.image("rebuilt", native)
    assert [ship(found, source=name).digest for name in (f"{mirror.name}:ours", mirror.name)] == [ours.digest] * 2
    for tag in ("other", "rebuilt"):
        assert [each.summary for each in ship(found, source=f"{mirror.name}:{tag}").refusals] == [
            "is about another digest"
        ]
    assert [each.summary for each in ship(found).refusals] == ["linux/s390x has no report"]

    # As earlier releases wrote it, with the index's digest alone.
    edited(found.out / "report.json", lambda report: report["subject"].update(manifest_digest=None, config_digest=None))
    assert ship(found, policy=f"platforms: {native}").digest == index.digest
    assert [each.rule for each in ship(found, source=f"{mirror.name}:ours").refusals] == ["digest"]


def test_variant_that_was_pulled_does_not_vouch_for_its_sibling(address, native, ship, tmp_path):
    """Both configs name the same platform, and only the index tells the two apart."""
    source, variant = Repo(address), f"{native}/{'v2' if native == 'linux/amd64' else 'v9'}"
    plain, tuned = source.image(None, native), replace(source.image(None, native), platform=variant)
    source.index([plain, tuned], "nightly")
    docker("pull", f"--platform={variant}", f"{source.name}:nightly")
    engine, name = Engine(), f"{source.name}:nightly"
    pinned = pin(engine, name, engine.inspect_image(name), ask_registry=True).subject
    assert pinned.manifest_digest in (None, tuned.digest)
    report = Desk(tmp_path).report(tuned, gpu=None, subject=pinned.model_dump())
    assert [each.rule for each in ship(report, source=f"{source.name}@{plain.digest}").refusals] == ["digest"]
    assert f"{native} has no report" in [each.summary for each in ship(report).refusals]


def test_index_of_which_one_platform_was_pulled_comes_from_docker_hub(
    harness, newer, address, native, ship, docker_hub
):
    source = Repo(address)
    index = source.index([source.image(None, native), source.image(None, "linux/s390x")], "nightly")
    docker("pull", f"{source.name}:nightly")
    docker("tag", f"{source.name}:nightly", source.path)
    run = harness.qualify(source.path, HAS_FILE).expect(0)
    assert [each.summary for each in ship(run).refusals] == ["linux/s390x has no report"]
    done = ship(run, policy=f"platforms: {native}")
    assert (done.digest, done.source, set(docker_hub)) == (index.digest, f"{source.name}@{index.digest}", {source.path})


def test_local_build_for_two_platforms_needs_a_report_for_each(harness, newer, native, ship):
    docker("build", f"--platform=linux/s390x,{native}", "--tag=both", tiny_context(harness))
    run = harness.qualify("both", f"{HAS_FILE}\n{SIZE}").expect(0)
    assert [each.summary for each in ship(run).refusals] == ["linux/s390x has no report"]
    theirs = {**run.report["subject"], "platform": "linux/s390x", "manifest_digest": None}
    elsewhere = harness.write("s390x.json", json.dumps({**run.report, "subject": theirs}))
    assert ship(run, elsewhere).digest == newer.api.inspect_image("both")["Id"]


def test_nightly_takes_a_new_build_but_no_copy_of_a_withdrawn_tag(harness, newer, address):
    def pinned(tag):
        return pinning.pin(PlanImage(name="app", image=f"{source.name}:{tag}"), Engine(), Settings())

    source = Repo(address)
    docker("build", f"--tag={source.name}:new", f"--tag={source.name}:pushed", tiny_context(harness))
    assert pinned("new").name == newer.api.inspect_image(f"{source.name}:new")["Id"]
    digest = pushed_digest(newer, f"{source.name}:pushed")
    assert pinned("pushed").name == f"{source.name}@{digest}"
    with pytest.raises(HarnessError) as refused:
        pinned("new")
    assert "`pull: never` would qualify the engine's copy" in refused.value.fix


def test_discovery_finds_the_project_and_starts_the_server(harness, copied):
    run = harness.qualify(copied["working"]).expect(0)
    assert [run.statuses[name] for name in ("lock", "sync", "imports")] == ["passed"] * 3
    facts = harness.qualify(copied["server"]).expect(0)["start"]["facts"]
    assert (facts["ports"], facts["restarts"]) == ([8000], True)


def test_faults_of_a_built_image_are_found_with_their_layers(harness, copied):
    lines = f"""
        FROM {copied["working"]}
        USER root
        RUN head -c 9000000 /dev/zero > /zeros
        RUN rm /zeros && chown root {PROJECT}/uv.lock
        USER sky
    """
    harness.write("context/Dockerfile", lines)
    checks = f"""
        - {{id: owner, kind: file, path: {PROJECT}/uv.lock, owner: sky}}
        - {{id: size, kind: size, max_wasted: 8MB}}
        - {{id: grew, kind: baseline, max_growth: 8MB}}
    """
    before = harness.qualify(copied["working"], SIZE).expect(0)
    baseline = ("--baseline", before.out / "report.json")
    run = harness.qualify(None, checks, *baseline, top="build: {context: context}").expect(1)
    assert run.failed == ["owner", "size", "grew"], "zeros count in full, though they are next to nothing compressed"
    assert "rm /zeros" in run["size"]["facts"]["hidden"][0]["hidden_by"]
    assert "/dev/zero" in run["grew"]["summary"]


def test_pull_that_stops_inside_a_layer_is_given_up(harness, address, native):
    """This store repeats its last word on every layer several times a second."""
    source, over = Repo(address), threading.Event()
    source.image("1", native, contents=[bytes(8 << 20)])

    class Stopping(socket.socket):
        received = 0

        def recv(self, most):
            if self.received > 4 << 20:
                over.wait(60)
                return b""
            self.received += len(data := super().recv(most))
            return data

    with proxy(lambda: Stopping(fileno=socket.create_connection(address.split(":")).detach())) as front:
        run = harness.qualify(f"{front}/{source.path}:1", HAS_FILE, "--stall-timeout", "3s")
        over.set()
    assert "the pull made no progress for 3s" in run.expect(2).stderr
