"""A `start` that a scenario asks for."""

import json
import socket
from functools import partial

import pytest

from tests.kubernetes.runs import Together
from tests.support.servers import native_server, starting

URL = "http://localhost:8000"
ECHO = """
    - id: start
      kind: start
      env: {WORD: hello}
      user: "4242"
      ready: {http: "http://127.0.0.1:8000/"}
      requests:
        - {url: "http://localhost:8000/", matches: uid 4242 says hello}
        - {url: "http://localhost:8000/404", status: 404}
        - url: http://localhost:8000/echo
          json: {n: 5, text: "5", cold: 0.10, stream: false, stop: null, ids: [1, a]}
          matches: '^{"n": 5, "text": "5", "cold": 0.1, "stream": false, "stop": null, "ids": \\[1, "a"\\]}$'
      stop_within: 20s
"""
# By name: the check's keys, and then its one finding's code and words of it.
CASES = {
    "port": ("ready: {port: 8000}, restart: true", None, "listens on port 8000"),
    "nothing-said": ("", None, "HEALTHCHECK passes"),
    "healthy": ("ready: {healthy: true}", None, "turns healthy"),
    "exit": ("args: [sh, -c, 'exit 7'], ready: {exit: 7}, restart: true", None, "exits 7"),
    "log-in-a-flood": ("args: [server, floods], ready: {log: 'warmed up$'}", None, "prints"),
    "forks": (f"args: [server, forks], requests: [{{url: '{URL}'}}], stop_within: 20s", None, "stops in"),
    "never": ("args: [server, never], ready: {port: 8000}, timeout: 8s", "not-ready", "loading shard"),
    "drowns": ("args: [server, drowns], ready: {log: Uvicorn}, timeout: 8s", "not-ready", "is not ready"),
    "other-port": ("ready: {port: 8001}, timeout: 8s", "not-ready", "port 8001"),
    "503": (f"ready: {{http: '{URL}/503'}}, timeout: 30s", "not-ready", "HTTP 503"),
    "unhealthy": ("args: [sleep, '600'], ready: {healthy: true}, timeout: 8s", "not-ready", "HEALTHCHECK"),
    "wants-a-gpu": ("args: [sh, -c, 'echo no GPU found; exit 1']", "not-ready", "needs_gpu: true"),
    "daemon": ("args: [server, forks, daemon], ready: {port: 8000}", "exited", "exit 0"),
    "wrong-exit": ("args: ['false'], ready: {exit: 0}", "exited", "exit 1"),
    "no-program": ("args: [gone], ready: {exit: 127}", "missing-command", "gone"),
    "listens-and-dies": ("args: [server, master], ready: {port: 8000}", "missing-module", "application"),
    "stubborn": (
        "args: [server, stubborn], ready: {port: 8000}, stop_within: 2s",
        "stop",
        "still runs 2s after SIGTERM",
    ),
    "status": (f"requests: [{{url: '{URL}/500'}}]", "request", "HTTP 500"),
    "answer": (f"requests: [{{url: '{URL}', matches: embedding}}]", "request", "matches embedding"),
    "hang": (f"requests: [{{url: '{URL}/hang'}}], timeout: 30s", "request", "no answer in time"),
    "restart": ("args: [sh, -ec, 'mkdir /once; exec server'], ready: {port: 8000}, restart: true", "restart", "/once"),
}
HEALTH = """HEALTHCHECK CMD ["grep", "-q", ":1F40 ", "/proc/net/tcp"]"""


def check(keys):
    return f"- {{id: start, kind: start, {keys}}}"


@pytest.fixture(scope="module")
def image(images):
    return starting(images, HEALTH, CMD=["server"])


@pytest.fixture(scope="module")
def runs(module_harness, image):
    return Together({name: partial(module_harness.qualify, image, check(case[0])) for name, case in CASES.items()}, 4)


@pytest.mark.parametrize("name", CASES)
def test_anything_short_of_ready_fails_and_nothing_is_left(runs, images, name):
    _, code, words = CASES[name]
    run = runs[name].expect(1 if code else 0)
    assert [problem["code"] for problem in run["start"]["problems"]] == ([f"start.{code}"] if code else [])
    assert words in run.says("start")
    assert sum(path.stat().st_size for path in run.out.rglob("*.log")) < 2 << 20
    assert images.leftovers(run.report["run_id"]) == []


def test_requests_keep_their_json_types_and_the_command_its_user_and_variables(harness, image):
    facts = harness.qualify(image, ECHO).expect(0)["start"]["facts"]
    assert (facts["state"], facts["ready_seconds"] > 0, facts["stop_seconds"] > 0) == ("ready", True, True)


def test_it_takes_the_scenarios_container_and_the_images_stop_signal(harness, images):
    harness.write("lent/serve", "trap 'exit 0' USR1; cat /lent/word; while :; do sleep 0.1; done")
    harness.write("lent/word", "mounted\n")
    top = "container: {mounts: [{source: lent, target: /lent}], read_only: true}"
    image = starting(images, "STOPSIGNAL SIGUSR1", CMD=["sh", "/lent/serve"])
    harness.qualify(image, check("ready: {log: mounted}, stop_within: 20s"), top=top).expect(0)


def test_image_with_no_python_and_no_shell_is_asked_too(harness, images):
    keys = f"ready: {{http: '{URL}'}}, requests: [{{url: '{URL}', matches: ^native$}}], restart: true"
    harness.qualify(native_server(images), check(keys), top="container: {read_only: true}").expect(0)


def test_server_that_dies_of_a_request_fails_and_an_unclean_stop_warns(harness, image):
    assert "exit 9" in harness.qualify(image, check(f"requests: [{{url: '{URL}/die'}}]")).expect(1).says("start")
    run = harness.qualify(image, check("args: [server, unclean], ready: {port: 8000}, stop_within: 20s"))
    assert (run["start"]["status"], "exit 3 on SIGTERM" in run.says("start")) == ("warned", True)


def test_port_of_another_program_on_a_shared_network_is_no_pass(harness, image):
    with socket.create_server(("127.0.0.1", 0)) as other:
        keys = f"args: [sleep, '600'], ready: {{port: {other.getsockname()[1]}}}"
        run = harness.qualify(image, check(keys), top="container: {network: host}").expect(2)
    assert "was taken before the start" in run.says("start")


def test_baseline_judges_the_time_until_ready(harness, image):
    checks = check("args: [sh, -c, 'sleep 2; echo up'], ready: {log: up}")
    report = harness.qualify(image, checks).expect(0).report
    report["checks"][0]["facts"]["ready_seconds"] = 0.1
    before = harness.write("before.json", json.dumps(report))
    run = harness.qualify(image, f"{checks}\n- {{id: then, kind: baseline, max_slowdown: 2x}}", "--baseline", before)
    assert "start is slower" in run.expect(1).says("then")


def test_memory_limit_is_not_the_images_fault(harness, image):
    keys = "args: [python3, -c, 'b\"x\" * 2**30'], ready: {exit: 0}"
    assert "memory" in harness.qualify(image, check(keys), top="container: {memory: 100MiB}").expect(2).says("start")


def test_nothing_to_start_fails_and_the_local_target_skips(harness, images):
    assert "no ENTRYPOINT or CMD" in harness.qualify(images.base, check("")).expect(1).says("start")
    assert "no HEALTHCHECK" in harness.qualify(images.base, check("args: ['true'], ready: {healthy: true}")).says(
        "start"
    )
    assert harness.local(check("")).expect(3)["start"]["status"] == "skipped"


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("ready: {http: 'http://example.invalid/'}", "checks[0].ready.http"),
        ("ready: {http: 'http://localhost@192.0.2.1/'}", "loopback"),
        ("ready: {http: 'https://localhost/'}", "plain http"),
        ("requests: [{url: 'http://localhost:99999'}]", "checks[0].requests[0].url"),
        ("ready: {port: 80, log: up}", "takes one of"),
        ("ready: {healthy: false}", "takes one of"),
        ("ready: {prot: 80}", "did you mean 'port'"),
        (f"requests: [{{url: '{URL}', json: '{{1'}}]", "JSON text"),
        ("ready: {exit: 0}, stop_within: 1s", "cannot be given"),
    ],
)
def test_mistakes_are_refused_with_their_place(harness, keys, words):
    assert words in harness.local(check(keys)).expect(2).stderr
