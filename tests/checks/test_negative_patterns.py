"""A negative key either finds what its positive twin finds, or is refused."""

import re
import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from pydantic import ValidationError

from harness.checks import patterns
from harness.checks.base import Context
from harness.checks.files import negative_globs
from harness.checks.kinds import kind_named
from harness.model.image import ImageConfig
from harness.model.report import Status
from harness.probe.files import globs
from harness.targets.local import LocalSession

MISTAKES = {
    "*.{pem,key}": "has no {a,b}",
    "id_{1..3}": "braces",
    "*.pem\n*.key\n": "line break",
    "*.pem ": "ends with a space",
    "*.pem *.key": "several patterns",
    ".git, .venv": "several patterns",
    "id_rsa,id_dsa": "several patterns",
    "*.pem|*.key": "several patterns",
    r".*\.pem": "regular expression",
    "*.pem$": "regular expression",
    "*.@(pem|key)": "extended glob",
    "$USER/.ssh": "variable",
    "~/.ssh": "home folder",
    "[:alpha:].pem": "write a class",
    "[[:letter:]].pem": "write a class",
    "src/**.pem": "would not look into folders",
    "a.pem\u200b": "does not print",
}
KEYS = {
    "exists": lambda glob: ("file", {"path": f"/{glob}", "exists": False}),
    "forbid": lambda glob: ("tree", {"path": "/opt", "forbid": glob}),
    "env": lambda glob: ("config", {"env": {glob: None}}),
    "labels": lambda glob: ("config", {"labels": {glob: {"not_matches": "a"}}}),
    "not_volumes": lambda glob: ("config", {"not_volumes": f"/{glob}"}),
}


def check(kind, keys):
    return kind_named(kind).model_validate(keys)


@pytest.mark.parametrize("key", KEYS)
def test_a_glob_that_cannot_mean_what_it_says_is_refused(key):
    for glob, cause in MISTAKES.items():
        with pytest.raises(ValidationError, match=cause):
            check(*KEYS[key](glob))


@pytest.mark.parametrize(
    ("kind", "keys", "cause"),
    [
        ("tree", {"path": "/opt", "forbid": "!keep.pem"}, "makes no exception"),
        ("tree", {"path": "/opt", "forbid": '"*.pem"'}, "quotes"),
        ("tree", {"path": "/opt/app", "forbid": "/opt/app/"}, "the folder itself"),
        ("tree", {"path": "/opt/app", "forbid": "."}, "the folder itself"),
        ("file", {"path": "${HOME:-/root}/.netrc", "expand": True, "exists": False}, "braces"),
        ("config", {"not_user": "root, admin"}, "not an account"),
        ("config", {"env": {"HF_TOKEN AWS_KEY": None}}, "several names"),
        ("command", {"run": ["sh", "-c", "false; true"], "errexit": True}, "written as a string"),
        ("config", {"not_user": "ro*"}, "not an account"),
        ("licenses", {"debian": True, "forbid": "AGPL*"}, "not a licence's name"),
        ("licenses", {"debian": True, "forbid": "AGPL, SSPL"}, "not a licence's name"),
        ("licenses", {"debian": True, "forbid": "AGPL\nSSPL\n"}, "not a licence's name"),
        ("packages", {"absent": "nvidia-*"}, "not a distribution's name"),
    ],
)
def test_other_values_that_would_match_nothing_are_refused(kind, keys, cause):
    with pytest.raises(ValidationError, match=cause):
        check(kind, keys)


@given(st.text("ab.*?[]{}$~\\(),;|'\"+@ :é\t", min_size=1, max_size=8))
def test_every_name_can_be_written(name):
    glob = negative_globs.checked(negative_globs.escaped(name))
    assert globs.name_matches(name, glob)
    assert not globs.name_matches(f"{name}a", glob)


@pytest.fixture(scope="module")
def here():
    """The real probe, in a folder of awkward names."""
    top = Path(tempfile.mkdtemp())
    for name in ("a.pem", "b", "sub/a.pem", "sub/.b/1", "sub/[a]", "a b/*"):
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_bytes(b"a.pem\r\nb 1\n")
    session = LocalSession({})
    config = ImageConfig("0:0", "/", {"a": "b 1"}, {}, (), (), ("a/", "/b/../sub"), "", ("1", "20-22/UDP"))
    yield SimpleNamespace(top=top, status=lambda kind, keys: check(kind, keys).run(Context(session, config)).status)
    session.close()
    shutil.rmtree(top)


def assert_twins_disagree(here, positive, *negatives):
    assume(here.status(*positive) is Status.PASSED)
    for negative in negatives:
        try:
            assert here.status(*negative) is Status.FAILED, negative
        except ValidationError:
            continue


_NAMES = st.sampled_from(["*", "**", "sub", "s?b", "a*", "*.pem", "[^b]*", "[[:lower:]]*", "[a]", "a b", ".b"])
_TEXTS = st.lists(st.sampled_from(["a", ".", "pem", "b", " ", "1", "\n", "\r", "$", "^", "+"]), min_size=1, max_size=2)


@given(st.lists(_NAMES, min_size=1, max_size=2).map("/".join))
def test_a_path_that_exists_is_never_absent(here, glob):
    path, top = f"{here.top}/{glob}", str(here.top)
    assert_twins_disagree(
        here,
        ("file", {"path": path}),
        ("file", {"path": path, "exists": False}),
        *(("tree", {"path": top, "forbid": each}) for each in (path, f"/{glob}", f"./{glob}")),
    )


@given(_TEXTS.map("".join), st.sampled_from(["contains", "matches", "stdout", "stderr", "env"]))
def test_text_that_is_there_is_never_absent(here, text, key):
    path = f"{here.top}/b"

    def twin(prefix):
        if key == "env":
            return "config", {"env": {"a": {f"{prefix}matches": text}}}
        if key in ("stdout", "stderr"):
            return "command", {"run": f"cat {path}; cat {path} >&2", f"{prefix}{key}": text}
        return "file", {"path": path, f"{prefix}{key}": text}

    assume(key == "contains" or not re.search(r"(^|[$^+])\+", text))
    assert_twins_disagree(here, twin(""), twin("not_"))


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(("user", name) for name in ("root", "0", "", "root:0")),
        *(("ports", port) for port in ("1", "1/tcp", "21", "22/udp")),
        *(("volumes", path) for path in ("/a", "/a/", "/sub")),
    ],
)
def test_a_setting_that_is_there_is_never_absent(here, key, value):
    assert here.status("config", {key: value}) is Status.PASSED
    assert here.status("config", {f"not_{key}": value}) is Status.FAILED


@pytest.mark.parametrize("keys", ['file, path: "${KEY}", exists: false', 'tree, path: /etc, forbid: ["${DIR}*.none"]'])
def test_a_variable_that_was_set_empty_is_refused(harness, keys):
    check, top = f"- {{kind: {keys}}}", 'vars: {{DIR: "{}", KEY: "${{DIR}}/no-such-key"}}'
    assert "--set DIR is empty" in harness.local(check, "--set", "DIR=", top=top.format("/app")).expect(2).stderr
    harness.local(check, "--set", "DIR=", top=top.format("")).expect(0)


def test_text_that_is_not_utf8_is_sought_as_its_bytes(harness):
    path, top = harness.write("menu", b"caf\xe9"), "vars: {WORD: x}"
    checks = "\n".join(f'- {{kind: file, path: {path}, {key}: "${{WORD}}"}}' for key in ("contains", "not_contains"))
    run = harness.local(checks, "--set", "WORD=caf\udce9", top=top).expect(1)
    assert list(run.statuses.values()) == ["passed", "failed"]


def test_the_break_that_ends_a_yaml_block_is_not_sought(harness):
    run = harness.local("- kind: command\n  run: 'echo ERROR: no'\n  not_stdout: |\n    ERROR\n").expect(1)
    assert "matches /ERROR/" in run.says("command-1")


def test_a_pattern_is_not_its_own_text_where_it_is_clearly_one():
    assert not patterns.search_unwanted(r"\d{9}", r"grep -E '\d{9}'", 60)
