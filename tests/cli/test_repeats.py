"""An option that takes one value, given twice."""

import pytest

ECHO = "- {id: echo, kind: command, run: 'echo ${A}', stdout: second}"


@pytest.mark.parametrize(
    ("line", "what"),
    [
        ("qualify --scenario first --scenario=second", "--scenario"),
        ("lint --context=first --context second", "--context"),
        ("init --from-cst first --from-cst second", "--from-cst"),
        ("promote --to first --to second", "--to"),
        ("nightly --strict --plan first --plan second", "--plan"),
        ("history --history first --history second", "--history"),
        ("prewarm -nfirst --namespace second", "--namespace"),
        ("prewarm --namespace first -n second", "--namespace"),
        ("prewarm --node-selector a=first,b=1 --node-selector a=second", "--node-selector a"),
    ],
)
def test_dropped_value_is_named(harness, line, what):
    note = f"note: {what} is given 2 times; the last is used, and this is dropped: 'first'\n"
    assert harness.run(*line.split()).expect(2).stderr.startswith(note)


def test_last_value_of_a_variable_wins(harness):
    run = harness.local(ECHO, "--set", "A=first", "--set=A=second").expect(0)
    assert run.stderr == "note: --set A is given 2 times; the last is used, and this is dropped: 'first'\n"


def test_repeatable_options_and_flags_are_no_repeats(harness):
    options = ["--set", "A=second", "--set", "B=1", "--only", "echo", "--only", "echo", "--strict", "--strict"]
    assert harness.local(ECHO, *options, top="vars: {B: 0}").expect(0).stderr == ""


@pytest.mark.parametrize(
    ("name", "top", "more", "code"),
    [
        ("MY_TOKEN", "vars: {MY_TOKEN: x}", [], 0),
        ("WORD", "secrets: [WORD]", [], 0),
        ("WORD", "secrets: [WORD]\nextends: none.yaml", [], 2),
        ("WORD", "secrets: [WORD]", ["--strict"], 2),
    ],
)
def test_dropped_secret_is_not_shown(harness, name, top, more, code):
    twice = ["--set", f"{name}=hunter2", "--set", f"{name}=another"]
    run = harness.local(ECHO, "--set", "A=second", *twice, *more, top=top).expect(code)
    assert f"--set {name} is given 2 times" in run.stderr
    assert "hunter2" not in run.everything()


@pytest.mark.parametrize(
    "line",
    [
        "promote --to a:b --report r --policy a --policy=b",
        "qualify --strict --image a --image a",
        "qualify --set A=1 --set A=2 --strict",
        "lint --out a --out b --strict",
    ],
)
def test_repeat_is_refused_where_it_could_weaken_the_gate(harness, line):
    assert "give it once" in harness.run(*line.split()).expect(2).stderr
