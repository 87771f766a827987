"""Checks in a started container. Their keys are tried in tests/scenario/goss; these are the other ways to end."""

from functools import partial

import pytest

from harness.model.errors import InputError
from harness.scenario.load import load_scenario
from tests.kubernetes.runs import Together
from tests.support.servers import native_server, starting

UP = "- {id: up, kind: start, ready: {running: true}, %s}\n"
LATE = (
    UP % "user: '4242', args: [sh, -c, 'until [ -e /tmp/go ]; do sleep 0.1; done; sleep 2; exec server']"
    + """\
- {id: go, kind: command, inside: up, run: 'printenv A >/tmp/go', env: {A: "it's"}}
- {id: waits, kind: http, inside: up, wait: 5m, url: 'http://localhost:8000', matches: uid 4242}
- {id: made, kind: file, inside: up, path: /tmp/go, owner: 4242, contains: "it's", not_contains: b, writable: true}
- {id: denied, kind: file, inside: up, path: /root/key, exists: false}
- {id: nobody, kind: account, inside: up, user: absent}
- {id: slow, kind: command, inside: up, run: sleep 600, timeout: 1s}
- {id: floods, kind: command, inside: up, run: head -c 9M /dev/zero, not_stdout: a}
- {id: login, kind: http, inside: up, url: 'http://localhost:8000', method: POST, body: madeUpToken, status: 204,
   headers: {authorization: Bearer madeUpToken}}
- {id: front, kind: command, inside: up, run: 'python3 /front.py >/dev/null 2>&1 &'}
- {id: four, kind: port, inside: up, wait: 5m, port: 8080, addresses: 127.0.0.1}
- {id: six, kind: port, inside: up, port: 8080, protocol: tcp6}
- {id: leaves, kind: http, inside: up, url: 'http://localhost:8080', follow: true, status: 302}
- {id: kills, kind: http, inside: up, url: 'http://localhost:8000/die'}
- {id: after, kind: port, inside: up, port: 22, listening: false}
"""
)
FRONT = """\
import socket
front = socket.create_server(("127.0.0.1", 8080))
while peer := front.accept()[0]:
    peer.recv(9999)
    peer.sendall(b"HTTP/1.0 302 Found\\r\\nLocation: https://localhost/\\r\\n\\r\\n")
    peer.close()
"""
# For the other targets. Those with `no` in their id fail.
ELSEWHERE = (
    UP % ""
    + """\
- {id: port, kind: port, inside: up, wait: 5m, port: 8000}
- {id: process, kind: process, inside: up, name: server}
- {id: no-probe, kind: process, inside: up, name: python3}
- {id: http, kind: http, inside: up, url: 'http://localhost:8000', matches: says}
- {id: streams, kind: command, inside: up, run: 'echo a; echo b >&2; exit 3', exit: 3, stderr: b, not_stdout: b}
- {id: file, kind: file, inside: up, path: /usr/local/bin/server, mode: 0755, matches: serve_forever}
- {id: no-file, kind: file, inside: up, path: /absent}
"""
)
CLOSED = "- {id: closed, kind: port, inside: up, port: 22, listening: false}\n"


@pytest.fixture(scope="module")
def runs(module_harness, images):
    image = starting(images, "RUN chmod 700 /root", files={"/front.py": FRONT}, CMD=["server"])
    asks = "- {id: asks, kind: http, inside: up, wait: 2m, url: 'http://localhost:8000', matches: native}"
    cases = {
        "late": (image, LATE),
        "ends": (image, UP % "args: ['true']" + CLOSED),
        "no-shell": (native_server(images), UP % "" + CLOSED + asks),
    }
    return Together({name: partial(module_harness.qualify, *case) for name, case in cases.items()}, 3)


def test_they_share_the_container_and_its_user_and_can_wait(runs):
    assert [runs["late"].statuses[name] for name in ("up", "go", "waits", "made")] == ["passed"] * 4


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("denied", "file.permissions"),
        ("nobody", "account.missing"),
        ("slow", "command.timeout"),
        ("floods", "run.could-not-tell"),
        ("six", "port.closed"),
        ("leaves", "run.could-not-tell"),
        ("after", "start.exited"),
    ],
)
def test_what_was_not_seen_to_hold_does_not_pass(runs, name, code):
    assert [problem["code"] for problem in runs["late"].expect(1)[name]["problems"]] == [code]


def test_a_login_that_the_server_repeats_is_masked(runs):
    assert "HTTP 200: ***" in runs["late"].says("login")
    assert "madeUpToken" not in runs["late"].everything()


def test_a_command_that_ends_at_once_fails(runs):
    assert runs["ends"].expect(1).statuses == {"up": "failed", "closed": "skipped"}


def test_without_a_shell_only_http_can_tell(runs):
    assert runs["no-shell"].statuses == {"up": "passed", "closed": "error", "asks": "passed"}


def test_lint_leaves_them_to_qualify(harness):
    harness.write("Dockerfile", "FROM scratch\nCOPY Dockerfile /\n")
    checks = UP % "" + "- {id: pid, kind: file, inside: up, path: /run/pid}"
    run = harness.run("lint", "--scenario", harness.scenario(checks, "build: {context: .}")).expect(0)
    assert "a running image: up, pid" in run.stdout + run.stderr


@pytest.mark.parametrize(
    ("checks", "said"),
    [
        (CLOSED, "no start has the id 'up'"),
        (UP % "stop_within: 5s" + CLOSED, "up ends its command"),
        ("- {kind: process, name: a}", "inside: this key is required"),
        ("- {kind: file, path: /a, wait: 1s}", "needs `inside`"),
        (UP % "" + "- {kind: file, inside: up, path: /a/*}", "no glob"),
        (UP % "" + "- {kind: command, inside: up, run: a, fresh: true}", "takes none of"),
        ("- {kind: account, group: a, home: /}", "a group has no `home`"),
    ],
)
def test_mistakes_are_refused(harness, checks, said):
    with pytest.raises(InputError, match=said):
        load_scenario(harness.scenario(checks), {})
