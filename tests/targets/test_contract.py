"""What checks may rely on, held against each target in turn."""

import getpass
import os
import secrets
from contextlib import closing, contextmanager
from unittest import mock

import pytest

from harness.cluster import nodes
from harness.cluster.connection import connect
from harness.image.engine import Engine
from harness.image.pin import pin
from harness.model.container import Container
from harness.model.errors import HarnessError
from harness.model.journal import Journal
from harness.model.kubernetes import PodSettings
from harness.model.request import Request
from harness.model.secrets import Secrets
from harness.targets.base import Job
from harness.targets.docker.backend import DockerBackend
from harness.targets.kinds import Start, target_named
from harness.targets.kubernetes import image as pod_image
from harness.targets.kubernetes.backend import GpuWish, KubernetesBackend
from harness.targets.local import LocalBackend
from harness.targets.protocol import Purpose
from harness.targets.queries import Access, Account, Entries, Import, Read, Run, Scratch, Tree, Which, Write
from tests.support.cluster import cluster  # noqa: F401
from tests.support.slurm import slurm_node  # noqa: F401

CONTAINER = Container.model_validate({"env": {"GREETING": "it's $(here)"}})


@contextmanager
def local(request):
    yield LocalBackend(CONTAINER), list


@contextmanager
def docker(request):
    images, engine, run_id = request.getfixturevalue("images"), Engine(), secrets.token_hex(6)
    pinned = pin(engine, images.working, engine.inspect_image(images.working))
    yield DockerBackend(engine, pinned, CONTAINER, run_id), lambda: images.leftovers(run_id)


@contextmanager
def kubernetes(request):
    node = request.getfixturevalue("cluster")
    reference, settings = node.push(request.getfixturevalue("images").working), PodSettings()
    with node.namespace() as namespace:
        with mock.patch.dict(os.environ, namespace.env):
            connection = connect("test")
        offer = nodes.survey(connection, settings)
        pinned, wish = pod_image.pin(reference, offer.architectures), GpuWish(0, is_firm=False)
        target = KubernetesBackend(
            connection, pinned, CONTAINER, settings, offer, wish, secrets.token_hex(6), mock.Mock()
        )
        yield target, namespace.pods


@contextmanager
def converted_for(request, target, account, **env):
    """As root, whose containers have a user namespace."""
    images, scratch = request.getfixturevalue("images"), account.new_folder()
    os.chown(scratch, 0, 0)
    cache = request.getfixturevalue("slurm_node").folder / "cache"
    env = {"PATH": account.env["PATH"], "APPTAINER_CACHEDIR": str(cache), "TMPDIR": str(scratch), **env}
    with mock.patch.dict(os.environ, env):
        job = Job(Request(target=target), images.working, None, "contract", CONTAINER, 0)
        yield target_named(target)(job, Start(), Journal(mock.Mock(), Secrets())).connect(), lambda: os.listdir(scratch)


@contextmanager
def apptainer(request):
    with converted_for(request, "apptainer", request.getfixturevalue("slurm_node").user) as opened:
        yield opened


@contextmanager
def slurm(request):
    node = request.getfixturevalue("slurm_node")
    with node.turn(), converted_for(request, "slurm:cpu", node.user, **node.for_root()) as (target, scratch):
        yield target, lambda: scratch() + [job for job in node.jobs() if job["state"] != "COMPLETING"]


TARGETS = [local, *(pytest.param(kind, marks=pytest.mark.engine) for kind in (docker, kubernetes, apptainer, slurm))]


@pytest.fixture(scope="module", params=TARGETS)
def opened(request):
    """Also holds every target to removing all that it made."""
    with request.param(request) as (target, leftovers):
        with closing(target):
            yield target, target.open(Purpose.INSPECT)
        assert leftovers() == []


@pytest.fixture(scope="module")
def work(opened):
    return opened[0].open(Purpose.WORK)


@pytest.fixture(scope="module")
def sync(opened):
    return opened[0].open(Purpose.SYNC)


def sh(session, script, **options):
    return session.ask(Run(("sh", "-c", script), **options))


def test_identity_is_the_user_who_runs_commands(work):
    assert work.identity.name == ("sky" if work.is_container and not work.runs_as_the_caller else getpass.getuser())
    assert sh(work, "id -u").stdout.text == f"{work.identity.uid}\n"


def test_status_and_both_streams_come_back_apart(work):
    ran = sh(work, "cat; echo out; echo err >&2; exit 3")
    assert (ran.status, ran.stdout.text, ran.stderr.text) == (3, "out\n", "err\n")
    assert sh(work, "kill -SEGV $$").ending == "SIGSEGV"
    assert work.ask(Run(("no-such-program",))).start_error


def test_environment_arrives_as_written_and_a_query_can_change_it(work):
    assert work.identity.env["GREETING"] == sh(work, 'printf %s "$GREETING"').stdout.text == "it's $(here)"
    assert sh(work, 'echo "${GREETING-unset} $NEW"', env=(("GREETING", None), ("NEW", "é"))).stdout.text == "unset é\n"


def test_command_past_its_time_is_killed_and_the_session_goes_on(work):
    assert sh(work, "sleep 600", timeout=0.2).timed_out
    assert sh(work, "true").succeeded


def test_flood_of_output_is_counted_and_cut(work):
    output = sh(work, "head -c 30000000 /dev/zero").stdout
    assert output.size == 30_000_000 > output.dropped > 0


def test_megabytes_of_any_bytes_go_in_and_come_back(work):
    path, data = f"{work.ask(Scratch())}/blob", os.urandom(3 << 20)
    work.ask(Write(path, data))
    assert sh(work, f"wc -c < {path}").stdout.text == f"{len(data)}\n"
    assert work.ask(Read(path, len(data), offset=5)) == data[5:]


def test_file_facts_come_in_one_batch_in_order(opened):
    session = opened[1]
    asked = [Entries("/etc/passwd"), Entries("/nothing/here"), Account("user", "root"), Access("/etc/passwd")]
    session.prefetch(asked)
    (entry,), absent, uid, rights = map(session.ask, asked)
    assert (entry.type, entry.owner, entry.mode, absent, uid) == ("file", "root", 0o644, (), 0)
    assert rights["/etc/passwd"].readable
    assert session.ask(Tree("/nothing/here")) is None


def test_what_the_user_may_not_read_is_read_as_root_or_else_an_error(opened, work):
    for session in (opened[1], work):
        if session.is_container or not session.identity.uid:
            assert session.ask(Read("/etc/shadow", 5)) == b"root:"
        else:
            with pytest.raises(HarnessError, match="Permission denied"):
                session.ask(Read("/etc/shadow", 5))


def test_imports_tell_a_module_that_loads_from_one_that_is_absent(work):
    python = work.ask(Which(("python3",)))
    imported = work.ask(Import(python, (), ("json", "not_there")))
    assert [module.outcome for module in imported.modules] == ["loaded", "exception"]


def test_sync_has_no_network(sync):
    route = "import socket; socket.socket(type=socket.SOCK_DGRAM).connect(('10.200.0.1', 9))"  # it sends nothing
    ran = sync.ask(Run((sync.identity.python, "-c", route), deny_network=not sync.has_no_network))
    assert "Network is unreachable" in ran.stderr.text


def test_container_sees_nothing_of_another(work, sync):
    folder = work.ask(Scratch())
    assert sh(sync, f"test -e {folder}").succeeded is not sync.is_container


def test_killed_probe_is_an_error_and_ends_only_its_session(opened, work):
    session = opened[0].open(Purpose.WORK)
    ran = None
    try:
        ran = sh(session, "kill -KILL $PPID; echo spared")
    except HarnessError:
        assert not session.alive
    assert ran is None or ran.stdout.text == "spared\n"  # as process 1, it cannot be killed
    session.close()
    assert not session.alive
    assert sh(work, "true").succeeded
