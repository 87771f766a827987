"""Reading goss files: what is carried over, what is listed, and what is refused."""

import json
import re

import pytest
import yaml
from hypothesis import assume, given
from hypothesis import strategies as st

from harness.model.errors import InputError
from harness.scenario.goss.convert import convert
from harness.scenario.load import load_scenario

TRUE = "command: {'true': {exit-status: 0}}\n"


def converted(folder, text, name="goss.yaml", **options):
    (folder / name).write_bytes(text.encode())
    notes = []
    (folder / "out").write_text(convert(folder / name, "app:1", notes.append, **options))
    return {check.id: check for check in load_scenario(folder / "out", {}).scenario.checks}, "\n".join(notes)


@pytest.mark.parametrize(
    ("text", "kinds", "why"),
    [
        ("package: {curl: {installed: true}}", [], "no check for goss's `package`"),
        ("files: {/a: {exists: true}}", [], "no check for goss's `files`"),
        ("file: {/a: {exists: true, ownr: b}}", [], "did you mean 'owner'"),
        ("file: {/a: {mode: '0644'}}", [], "has no `exists`"),
        ("file: {~/a: {exists: false}}", [], "write it in full"),
        ("file: {/a: {exists: true, mode: rwx}}", ["file"], "mode: 'rwx' is not a mode"),
        ("file: {/a: {exists: true, contents: ['/(?=a)/']}}", ["file"], "not valid in Go"),
        ('file: {/a: {exists: true, contents: ["!a\\nb"]}}', ["file"], "one line at a time"),
        ("file: {/a: {exists: true, contents: {gjson: {a: 1}}}}", ["file"], "`gjson`"),
        ("user: {a: {exists: true, uid: {lt: 1000}}}", ["account"], "uid: no check takes the matcher `lt`"),
        ("process: {a-name-of-16-byte: {running: false}}", [], "15 bytes"),
        ("port: {'sctp:1': {listening: false}}", [], "protocol"),
        ("http: {'https://localhost': {status: 200}}", [], "not plain http"),
        ("http: {'http://me:hunter2@localhost': {status: 200}}", [], "not plain http"),
        ("http: {'http://localhost': {status: {or: [200, 302]}}}", [], "status: no check takes the matcher `or`"),
        ("gossfile: {/etc/goss.d/*.yaml: {}}", [], "in the container"),
        ("user:\n  {{ .Vars.name }}: {exists: true}", [], "Go template"),
        ('user: {a: {exists: true, home: "/{{getEnv "A"}}"}}', [], "Go template"),
    ],
)
def test_what_is_not_converted_is_listed_and_left_as_a_todo(tmp_path, text, kinds, why):
    checks, notes = converted(tmp_path, TRUE + text)
    assert [check.kind for check in checks.values()] == ["command", *kinds, "todo"]
    *_, todo = checks.values()
    assert why in todo.reason
    assert f"not converted: {tmp_path}/goss.yaml:{len(text.splitlines()) + 1}: " in notes
    assert "1 of 2 tests converted in full" in notes
    assert "hunter2" not in notes + (tmp_path / "out").read_text()


def test_a_todo_keeps_the_run_incomplete(harness):
    harness.write("goss.yaml", TRUE + "service: {cron: {running: true}}")
    made = harness.run("init", "--from-goss", "goss.yaml").expect(0)
    assert "note: not converted: goss.yaml:2: service cron" in made.stderr
    scenario = harness.write("s.yaml", made.stdout.replace("container: {network: bridge}", ""))
    run = harness.run("qualify", "--scenario", scenario, "--target", "local").expect(3)
    assert run.statuses == {"command-true": "passed", "service-cron": "skipped"}


def test_skipped_tests_and_anchors_are_no_checks(tmp_path):
    text = TRUE + "x-a: {b: &b {exists: true}}\nuser: {a: {<<: *b, skip: True}, b: {<<: *b, skip: false}}"
    checks, notes = converted(tmp_path, text)
    assert list(checks) == ["command-true", "user-b"]
    assert "skipped in goss, so left out" in notes


def test_included_files_replace_earlier_tests_in_the_order_of_their_names(tmp_path):
    (tmp_path / "d").mkdir()
    (tmp_path / "d/a.yaml").write_text("user: {a: {exists: true, uid: 2}}\ngossfile: {deep: {file: e.yml}}")
    (tmp_path / "d/e.yml").write_text("group: {e: {exists: true}}")
    (tmp_path / "z.yaml").write_text("user: {a: {exists: true, uid: 3}}")
    text = "gossfile: {z.yaml: {}, d/*.yaml: , gone.yaml: {skip: true}}\nuser: {a: {exists: true, uid: 1, home: /}}"
    checks, _ = converted(tmp_path, text)
    assert list(checks) == ["user-a", "group-e"]
    assert (checks["user-a"].uid, checks["user-a"].home) == (3, None)


def test_the_command_is_started_for_a_wait_file_or_on_request(tmp_path):
    assert list(converted(tmp_path, TRUE)[0]) == ["command-true"]
    assert converted(tmp_path, TRUE, start=True)[0]["command-true"].inside == "start"
    (tmp_path / "goss_wait.yaml").write_text("file: {/up: {exists: true}}")
    checks, _ = converted(tmp_path, TRUE + "port: {'22': {listening: false}, 'tcp6:80': {listening: true}}")
    waits = [(name, getattr(check, "wait", None)) for name, check in checks.items()]
    assert waits == [("start", None), ("wait-file-up", 30), ("port-tcp6-80", 30), ("command-true", None), ("port-22", None)]  # fmt: skip


def test_json_and_a_windows_file_read_as_yaml_does(tmp_path):
    data = {"command": {"a": {"exec": "b ${C}", "exit-status": 3, "stdout": ["3.10", "!\U0001f600"], "timeout": 1500}}}
    as_yaml = yaml.safe_dump(data, allow_unicode=True).replace("'3.10'", "3.10")
    (check,) = converted(tmp_path, as_yaml)[0].values()
    assert (check.argv[2], check.exit, check.stdout, check.timeout) == ("b ${C}", 3, (r"3\.10",), 1.5)
    assert converted(tmp_path, json.dumps(data, indent="\t"), "goss.json")[0] == {"command-a": check}
    assert converted(tmp_path, "\ufeff" + as_yaml.replace("\n", "\r\n"))[0] == {"command-a": check}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "there is no test in it"),
        ("user: {a: {exists: true, skip: true}}", "no test in it that is not skipped"),
        ("- a", "expected a goss file"),
        ("version: 1\nchecks: []", "not a goss file"),
        ("schemaVersion: 2.0.0", "container-structure-test"),
        ("file:\n  - /a", r"goss.yaml:1:1: file: expected a mapping of names"),
        ("file:\n  /a: true", "goss.yaml:2:3: file./a: expected a mapping of attributes"),
        (TRUE + TRUE, "duplicate key 'command'"),
        ("file:\n{{range .Vars.paths}}\n  {{.}}: {exists: true}\n{{end}}", "goss.yaml:2: this Go template decides"),
        ("file: {{ .Vars.files }}", "goss.yaml:1: this Go template decides"),
        ("gossfile: {gone.yaml: {}}", "goss.yaml:1: no file matches gone.yaml"),
        ("gossfile: {'*.yaml': {}}", "includes itself"),
    ],
)
def test_refusals_name_the_place_and_the_cause(tmp_path, text, said):
    with pytest.raises(InputError, match=said):
        converted(tmp_path, text)


def test_includes_that_multiply_are_refused(tmp_path):
    for level in range(20):
        (tmp_path / f"{level}.yml").write_text(f"gossfile: {{a: {{file: {level + 1}.yml}}, {level + 1}.yml: {{}}}}")
    (tmp_path / "20.yml").write_text(TRUE)
    with pytest.raises(InputError, match="past the limit"):
        converted(tmp_path, "gossfile: {0.yml: {}}")


WORDS = st.sampled_from(["/a", "/a/*[b] ${C}", "/a\\\n", "tcp:80", "http://localhost/a", "0644", "!/(/", "A: b", "file", "::"])  # fmt: skip
SCALARS = WORDS | st.booleans() | st.integers(-1, 300) | st.none() | st.text(max_size=4)
NAMES = [
    "not",
    "and",
    "or",
    "equal",
    "gt",
    "le",
    "consist-of",
    "contain-element",
    "match-regexp",
    "have-prefix",
    "have-patterns",
    "have-len",
]
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(NAMES), inner, max_size=1), max_leaves=4)  # fmt: skip
SHAPES = {
    "file": ({"exists": True}, "exists path mode size owner uid linked-to filetype contains contents md5 sha256 title"),
    "command": ({"exit-status": 0}, "exit-status exec stdout stderr timeout skip"),
    "user": ({"exists": True}, "exists username uid gid groups home shell"),
    "group": ({"exists": True}, "exists groupname gid"),
    "port": ({"listening": True, "port": "udp:53"}, "listening port ip"),
    "process": ({"running": True}, "running comm"),
    "http": ({"status": 200, "url": "http://localhost"}, "status url method request-headers body headers password"),
}


@given(st.data())
def test_any_test_becomes_a_valid_check_or_a_todo(tmp_path_factory, data):
    tests = {}
    for resource, (least, names) in SHAPES.items():
        more = data.draw(st.dictionaries(st.sampled_from(names.split()), VALUES, max_size=3))
        tests[resource] = {data.draw(WORDS): {**least, **more}}
    text = json.dumps(tests, indent=1)
    assume("{{" not in text and not re.search(r"\\u(0000|e000)", text))
    checks, _ = converted(tmp_path_factory.getbasetemp(), text, "any.json")
    assert {name.partition("-")[0] for name in checks} >= set(SHAPES) - {"command"}  # which may be skipped
