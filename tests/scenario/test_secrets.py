"""`secrets` and `env_file`. tests/report/test_secrets.py shows that a run masks them."""

import re

import pytest

from harness.model.errors import InputError
from harness.model.secrets import Secrets
from harness.scenario.load import load_scenario

TEXT = """
    version: 1
    secrets: [WORD, {name: OTHER, env: ELSEWHERE, optional: true}]
    container: {env: {WORD: "${WORD}", OTHER: "${OTHER}", BOTH: "${WORD}:${OTHER}"}}
    checks: [{kind: file, path: /a}]
"""


@pytest.fixture
def load(harness, monkeypatch):
    monkeypatch.setenv("WORD", "open ${sesame}")
    monkeypatch.delenv("ELSEWHERE", raising=False)
    return lambda text=TEXT, with_secrets=True, known=None, **set: load_scenario(
        harness.write("s.yaml", text), set, with_secrets, known
    )


def test_value_comes_from_the_environment_or_from_set(load, monkeypatch):
    assert load().scenario.container.env == {"WORD": "open ${sesame}", "BOTH": "open ${sesame}:"}
    monkeypatch.setenv("ELSEWHERE", "second")
    assert load(WORD="given!").scenario.container.env == {"WORD": "given!", "OTHER": "second", "BOTH": "given!:second"}


def test_hash_owes_nothing_to_a_secrets_value(load, monkeypatch):
    hashes = {load().sha256, load(WORD="another", OTHER="and this").sha256}
    assert load(TEXT.replace("ELSEWHERE", "THERE")).sha256 not in hashes
    monkeypatch.delenv("WORD")
    assert hashes == {load(with_secrets=False).sha256}


def test_secrets_of_an_extended_file_count_too(load, harness):
    harness.write("base.yaml", TEXT)
    assert load("version: 1\nextends: base.yaml\nsecrets: MORE", MORE="more of it").scenario.container.env["WORD"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[WORD,", "[WORD, ABSENT,", "s.yaml:3:17: secrets[1]: the environment variable ABSENT is not set"),
        ("[WORD,", "[WORD=open ajar,", "given by its name"),
        ("version: 1", "version: 1\n    vars: {WORD: x}", "vars.WORD: is also in `secrets`"),
        ("path: /a", 'path: /a, id: "${WORD}"', "checks[0].id: cannot hold the secret WORD"),
        ("version: 1", "version: 1\n    image: a:${WORD}", "image: cannot hold the secret WORD"),
        ("path: /a", 'path: "${WORD}"', "'***' must be an absolute path"),
    ],
)
def test_mistake_is_named_and_the_value_is_not(load, old, new, message):
    with pytest.raises(InputError) as refused:
        load(TEXT.replace(old, new))
    assert message in refused.value.message
    assert not re.search("sesame|ajar", refused.value.message)


def test_env_file_is_read_under_env(load, harness):
    lines = "\ufeff# comment\r\nexport A=one two # why\r\nB='$x#y'\r\nC = \"\"\r\nD=a#b\r\nE=lost\r\n"
    harness.write(".env", lines.encode())
    env = load("version: 1\ncontainer: {env_file: .env, env: {E: kept}}").scenario.container.env
    assert env == {"A": "one two", "B": "$x#y", "C": "", "D": "a#b", "E": "kept"}


@pytest.mark.parametrize("line", ["hidden", "A=$hidden", 'A="hidden', 'A="hidden\\n"'])
def test_env_file_that_tools_read_differently_is_refused(load, harness, line):
    harness.write(".env", f"B=1\n{line}\n")
    with pytest.raises(InputError, match=r"container.env_file: .*\.env:2: ") as refused:
        load("version: 1\ncontainer: {env_file: .env}")
    assert "hidden" not in refused.value.message


def test_hash_covers_an_env_file_but_not_its_secrets(load, harness):
    def hash_with(path="/a", token="one", password="one"):
        harness.write(".env", f"PYTHONPATH={path}\nHF_TOKEN={token}\nINDEX=https://me:{password}@example.com/\n")
        return load("version: 1\ncontainer: {env_file: .env}").sha256

    assert hash_with(path="/b") != hash_with() == hash_with(token="two", password="two")


def test_unset_secret_leaves_a_list_of_variables_too_and_no_claim_goes_with_it(load):
    scenario = load("""
        version: 1
        secrets: [{name: ELSEWHERE, optional: true}]
        container: {env: ["A=${ELSEWHERE}", B=kept]}
        checks: [{kind: config, user: sky, env: {A: "${ELSEWHERE}"}}]
    """).scenario
    assert (scenario.container.env, scenario.checks[0].env) == ({"B": "kept"}, {"A": ""})


def test_secret_in_a_pattern_finds_itself_and_is_still_masked(load):
    text = TEXT.replace("kind: file, path: /a", 'kind: command, run: "${WORD}", not_stdout: ["^${WORD}"]')
    (check,) = load(text, known=(known := Secrets()), WORD="wJalr+XUtn(FEMI").scenario.checks
    assert re.search(check.not_stdout[0], check.argv[-1])
    assert known.mask_known(check.not_stdout[0]) == "^***"
