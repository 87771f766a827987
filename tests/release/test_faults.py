"""Whatever the registry does, the tag is the old image or the new one, and a rerun completes."""

import itertools
import os
import signal
import socket
import threading

import pytest

from harness.model.errors import HarnessError
from harness.registry.connection import Settings
from harness.release.promotion import promote
from harness.release.rollback import roll_back
from tests.support.fronts import Answer, forward, front, serving
from tests.support.proxy import proxy

IMPATIENT = Settings(retries=0)


def test_registry_killed_in_the_middle_of_a_layer(harness, desk, source, target, production, sign_in):
    old, new = target.image("stable"), source.image(contents=[os.urandom(3 << 20)])
    passed = []

    def kill_after_a_megabyte(data):
        passed.append(len(data))
        if sum(passed) > 1 << 20:
            production.kill()

    def connect():
        return socket.create_connection(("127.0.0.1", int(production.address.partition(":")[2])))

    with proxy(connect, kill_after_a_megabyte) as address:
        sign_in(address)
        command = ["promote", "--report", desk.report(new), "--apply", "--retries", "1", "--to"]
        try:
            failed = harness.run(*command, f"{address}/{target.path}:stable").expect(2)
        finally:
            production.kill()
            production.start()
    assert "run the same command again" in failed.stderr
    assert target.pull("stable") == old.digest
    harness.run(*command, f"{target.name}:stable").expect(0)
    assert target.pull("stable") == new.digest


def test_registry_that_is_restarted_is_waited_for(desk, source, target, production, sign_in):
    new, restarts = source.image(), []
    lock = threading.Lock()

    def restart_once(request):
        with lock:
            if request.is_a("PUT", "/uploads/") and not restarts:
                restarts.append(production.kill())
                production.start()  # with a new secret, so that it disowns the open upload
            return forward(request, production)

    with serving(restart_once) as server:
        sign_in(server.address)
        promote([desk.report(new)], f"{server.address}/{target.path}:stable", apply=True)
    assert (len(restarts), target.pull("stable")) == (1, new.digest)


WRITES = ["layer", "manifest", "statement", "list of referrers", "bundle", "record", "tag"]


@pytest.mark.parametrize(
    ("write", "is_applied"), [*((write, False) for write in WRITES), ("record", True), ("tag", True)]
)
def test_outage_that_starts_at_a_write(desk, source, target, production, sign_in, write, is_applied):
    """If it is applied, only the answer is lost."""
    new, old = source.image(), target.image("stable")
    older = target.image(f"rollback-v1-stable-{old.digest[7:23]}")
    report, is_down = desk.report(new, key="ci"), threading.Event()
    marks = [
        new.body["layers"][0]["digest"][7:],
        f"manifests/{new.digest}",
        "in-toto",
        "manifests/sha256-",
        "sigstore.bundle",
        "manifests/rollback",
        "manifests/stable",
    ]

    def fail(request):
        if request.method == "PUT" and marks[WRITES.index(write)] in f"{request.path} {request.body}":
            is_down.set()
            if is_applied:
                forward(request, production)
        return Answer(503) if is_down.is_set() else None

    with front(production, fail) as server, pytest.raises(HarnessError, match="503"):  # noqa: PT012
        sign_in(server.address)
        promote([report], f"{server.address}/{target.path}:stable", apply=True, settings=IMPATIENT)
    now, before = (new, old) if (write, is_applied) == ("tag", True) else (old, older)
    assert (target.pull("stable"), roll_back(f"{target.name}:stable").digest) == (now.digest, before.digest)
    promote([report], f"{target.name}:stable", apply=True)
    assert (target.pull("stable"), len(target.referrers(new.digest))) == (new.digest, 2)
    assert roll_back(f"{target.name}:stable").digest == old.digest


def test_429_and_503_before_every_request_are_waited_out(desk, source, target, staging, production, sign_in):
    new, turns, notes = source.image(), {}, []
    old = target.image("stable")

    def busy(request):
        kind = request.method, request.path.partition("/uploads/")[0]
        turn = next(turns.setdefault(kind, itertools.count()))
        return Answer((429, 503)[turn], {"Retry-After": "0"}) if turn < 2 else None

    with front(staging, busy) as origin, front(production, busy) as server:
        sign_in(server.address)
        report = desk.report(new, key="ci", subject={"repository": f"{origin.address}/{source.path}"})
        promote([report], f"{server.address}/{target.path}:stable", apply=True, settings=Settings(note=notes.append))
    assert target.pull("stable") == new.digest
    assert all(any(f"answered {status}; trying again" in note for note in notes) for status in (429, 503))
    writes = [request.path.rpartition("/")[2] for request in server.seen if request.method != "GET"]
    assert list(dict.fromkeys(writes))[-2:] == [f"rollback-v1-stable-{new.digest[7:23]}", "stable"]
    assert server.seen[-1].is_a("GET", "/manifests/stable")
    assert roll_back(f"{target.name}:stable").digest == old.digest


def test_damaged_layer_in_the_source_never_arrives(desk, source, target, staging):
    old, new = target.image("stable"), source.image()
    file = staging.blob_file(layer := new.body["layers"][0]["digest"])
    file.write_bytes(file.read_bytes()[::-1])
    with pytest.raises(HarnessError, match=f"the blob {source.name}@{layer} is damaged"):
        promote([desk.report(new)], f"{target.name}:stable", apply=True)
    assert target.pull("stable") == old.digest


def test_image_that_has_lost_a_layer_is_not_tagged_in_its_own_repository(desk, target):
    new = target.image("nightly")
    target.call("DELETE", f"blobs/{new.body['layers'][0]['digest']}")
    with pytest.raises(HarnessError, match="404"):
        promote([desk.report(new)], f"{target.name}:stable", apply=True)
    assert target.digest("stable") is None


def test_tag_that_someone_else_moves_during_the_copy_is_left_alone(desk, source, target, production, sign_in):
    theirs = []
    with front(
        production, lambda r: theirs.append(target.image("stable")) if r.is_a("PUT", "/manifests/sha") else None
    ) as server:
        sign_in(server.address)
        with pytest.raises(HarnessError, match="someone else moved"):
            promote([desk.report(source.image())], f"{server.address}/{target.path}:stable", apply=True)
    assert target.digest("stable") == theirs[-1].digest


def test_registry_that_accepts_the_tag_and_drops_it_is_found_out(desk, source, target, production, sign_in):
    with front(production, lambda r: Answer(201) if r.is_a("PUT", "/manifests/stable") else None) as server:
        sign_in(server.address)
        with pytest.raises(HarnessError, match="does not read back"):
            promote(
                [desk.report(source.image())], f"{server.address}/{target.path}:stable", apply=True, settings=IMPATIENT
            )


def test_interrupt_does_not_wait_for_a_stalled_upload(harness, desk, source, target, production, sign_in):
    stalled, over = threading.Event(), threading.Event()

    def stall(request):
        if request.is_a("PUT", "/uploads/"):
            stalled.set()
            over.wait()

    with front(production, stall) as server:
        sign_in(server.address)
        process = harness.start(
            "promote",
            "--report",
            desk.report(source.image()),
            "--to",
            f"{server.address}/{target.path}:stable",
            "--apply",
        )
        try:
            assert stalled.wait(120)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()
            process.communicate()
            over.set()
    assert target.digest("stable") is None
