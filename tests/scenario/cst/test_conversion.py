"""What cannot be carried over is an error that names it."""

import contextlib
import json
import stat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.model.errors import InputError
from harness.scenario.cst.convert import convert
from harness.scenario.cst.permissions import type_and_mode
from harness.scenario.load import load_scenario

HEAD = "schemaVersion: 2.0.0\n"
TEST = HEAD + "commandTests:\n- name: a\n  command: b\n"
MISTAKES = {
    TEST + "containerRunOptions: {privileged: true}": ":5:23: containerRunOptions.privileged: cannot be carried over",
    TEST + "containerRunOptions: {allocateTty: yes}": "containerRunOptions.allocateTty: cannot be carried over",
    TEST + "containerRunOptions: {bindMounts: ['/a:/b:Z']}": "a mount has no option 'Z'",
    TEST + "containerRunOptions: {bindMounts: ['./a:/b']}": "bindMounts[0]: expected /host/path",
    TEST + "  envVars: [{key: A, value: b}]\ncontainerRunOptions: {envVars: [A]}": "A is set here and in the file too",
    TEST + "  expectedOutput: [a, '\\pL']": ":5:23: commandTests[0].expectedOutput[1]: cannot be carried over: Python has no",
    TEST + "  excludedError: ['a(?!b)']": "(?!b… is not valid in Go's regular expressions",
    TEST + f"  expectedError: ['{'(' * 5000}']": "nested deeper than the limit of 100",
    TEST + "  expectedOutputs: [a]": "unknown key 'expectedOutputs'; did you mean 'expectedOutput'?",
    TEST + "fileExistenceTests: [{name: a, path: /b/c}]\ncontainerRunOptions: {bindMounts: ['/a:/b/']}": "would hide the image's file",
    TEST + "  setup: [[]]": "setup[0]: is empty",
    TEST + "  envVars: [{key: A}]": "envVars[0]: has no value, so this test could never pass",
    TEST + "- {command: a}": "commandTests[1].name: this key is required",
    HEAD + "fileExistenceTests: [{name: a, path: /a, permissions: -rwsr-xr-x}]": "is not how Go prints a mode",
    HEAD + "metadataTest: {envVars: [{key: A, value: b}], unboundEnvVars: [{key: A}]}": "is in envVars too",
    HEAD + "fileExistenceTests: [{name: a, path: /a, shouldExist: }]": "shouldExist: has no value",
    HEAD + "metadataTest: {exposedPorts: [http]}": "'http' is not a port",
    HEAD + "licenseTests: [{debian: false}]": "licenseTests[0]: a `licenses` check needs",
    HEAD + "commandTests:\nmetadataTest: {}": "there is no test in it",
    "schemaVersion: 3.0.0": "has the schemas 1.0.0, 2.0.0, and no 3.0.0",
    TEST.replace("2.0.0", "1.0.0"): ":4:3: commandTests[0].command: expected a list, found 'b'",
    "schemaVersion: 1.0.0\nmetadataTest: {user: a}": "unknown key 'metadataTest'",
    "schemaVersion: 1.0.0\ncontainerRunOptions: {user: a}": "unknown key 'containerRunOptions'",
    "schemaVersion: 1.0.0\nfileExistenceTests: [{name: a, path: /a, uid: 0}]": "unknown key 'uid'",
    "commandTests: []": "it has no `schemaVersion`",
}  # fmt: skip


@pytest.mark.parametrize(("text", "message"), MISTAKES.items(), ids=range(len(MISTAKES)))
def test_mistake_is_named(tmp_path, text, message):
    (path := tmp_path / "tests.yaml").write_text(text)
    with pytest.raises(InputError) as refused:
        convert(path, None)
    assert refused.value.message.startswith(str(path))
    assert message in refused.value.message


@pytest.mark.parametrize("text", ["file: {/a: {exists: true}}", "package:\n{{range .Vars.all}}\n  {{.}}: {installed: true}\n{{end}}"])  # fmt: skip
def test_goss_file_is_sent_to_its_own_option(tmp_path, text):
    (path := tmp_path / "goss.yaml").write_text(text)
    with pytest.raises(InputError, match="looks like a goss file") as refused:
        convert(path, None)
    assert "--from-goss" in refused.value.fix


def test_refusal_writes_no_scenario(harness):
    run = harness.run("init", "--from-cst", harness.write("t.yaml", TEST + "containerRunOptions: {privileged: true}"))
    assert run.expect(2).stdout == ""


@pytest.mark.parametrize(
    ("text", "kind", "mode"),
    [
        ("-rw-r-----", "file", 0o640),
        ("----------", "file", 0),
        ("ugrwxr-x--x", "file", stat.S_ISUID | stat.S_ISGID | 0o751),
        ("dgtrwxrwx---", "directory", stat.S_ISGID | stat.S_ISVTX | 0o770),
        ("d---------", "directory", 0),
        ("u---------", "file", stat.S_ISUID),
        ("Dcrw-rw-rw-", "device", 0o666),
    ],
)
def test_go_permissions(text, kind, mode):
    assert type_and_mode(text) == (kind, f"{mode:04o}")


_TEXT = st.lists(st.sampled_from([*"$${}\\'\"#*[/ \n:a1", "$A", "${B}", "null"]) | st.text(max_size=2), max_size=5).map("".join)  # fmt: skip


@given(st.lists(_TEXT, min_size=5, max_size=5))
def test_whatever_converts_is_a_valid_scenario(tmp_path_factory, texts):
    name, word, pattern, value, path = texts
    pairs = [{"key": "A", "value": value}]
    tests = {
        "schemaVersion": "2.0.0",
        "globalEnvVars": pairs,
        "commandTests": [{"name": f"a{name}", "command": "a", "args": [word], "setup": [[word]], "teardown": [[name]]}],
        "fileExistenceTests": [{"name": f"a{name}", "path": f"{path}a"}],
        "metadataTest": {"labels": [{"key": f"a{name}", "value": pattern, "isRegex": len(path) > 2}]},
    }
    folder, text = tmp_path_factory.getbasetemp(), None
    (folder / "any.json").write_text(json.dumps(tests))
    with contextlib.suppress(InputError):
        text = convert(folder / "any.json", None)
    if text:
        (folder / "converted.yaml").write_text(text)
        assert len(load_scenario(folder / "converted.yaml", {}).scenario.checks) == 3
