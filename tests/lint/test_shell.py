"""Dockerfiles, workflows and entrypoints read shell text alike, and as a real `sh` does."""

import subprocess

import pytest

from harness.checks.workload.entrypoint.words import first_command
from harness.lint.workflow.commands import commands
from harness.lint.workflow.words import Words
from harness.shell.expansion import Expander
from harness.shell.lexer import tokens
from tests.support.source import SHIP, pattern

ENV = {"A": "/a/b", "SLASHED": "/a/b/", "EMPTY": "", "HOME": "/home/sky"}
DOCKERFILE = Expander(ENV.get, lambda _: "", output=lambda script: sh(script).rstrip("\n"))
WORKFLOW = Words(lambda name: (ENV[name],), lambda context, key: ["$A x"])


def sh(script):
    return subprocess.check_output(["/bin/sh", "-c", script], env=ENV, text=True)


@pytest.mark.parametrize(
    "word",
    [
        "${EMPTY-default}x",
        "${EMPTY:-default}",
        "${SLASHED%/*}",
        "${SLASHED%/}",
        "~/x",
        "'~'/x",
        "${EMPTY:-~/x}",
        '"${EMPTY:-~/x}"',
        "a\\\nb",
        "'a\\\nb'",
        '"it\'s\\\nb"',
        '"a\\\\\nb"',
        '"\\a\\"\\$A"',
        '"`echo "a b"`"',
        "\"$(echo ')')\"",
        "a#b",
        "$A$",
    ],
)
def test_word_is_expanded_as_sh_does(word):
    [token] = tokens(word)
    real = sh(f"printf %s {word}")
    assert (DOCKERFILE.text(token.text), WORKFLOW.expand(token.text)) == (real, (real,))


@pytest.mark.parametrize(
    "script",
    ["cat <<E\n\t$A\n\tE\nE", "cat <<-E\n\t$A\n\tE", 'cat <<E\n\\"it\'s\\$A"\nE', "cat <<'E'\n$A\\\nE"],
)
def test_heredoc_is_read_as_sh_does(script):
    [name] = (token for token in list(tokens(script)) if token.document)
    [command] = commands(script)
    rows = [WORKFLOW.expand(row, is_document=True)[0] if command.here_expands else row for _, row in command.here_lines]
    assert (name.document if name.is_quoted else DOCKERFILE.document(name.document)) == sh(script)
    assert rows == sh(script).splitlines()


@pytest.mark.parametrize("text", ["run 2>/dev/null", "run \\\n  a", "run 'a' b # c", "r\\un a; true"])
def test_entrypoint_is_given_the_words_that_sh_gives(text):
    real = sh(f'run() {{ echo run "$@"; }}\n{text}')
    assert list(first_command(text)) == real.split()


@pytest.mark.parametrize("text", ["run#1", "'A=1' run", pytest.param("$(" * 5000, id="nested")])
def test_entrypoint_that_is_not_plain_is_not_followed(text):
    assert not first_command(text)


def test_expression_stays_whole_and_is_expanded_unless_in_single_quotes():
    first, second = commands("echo '${{ format('a; {0}', env.X) }}' ${{\n env.X }}\nuv sync")
    assert [WORKFLOW.expand(word) for word in first.words[1:]] == [("a; $A x",), ("/a/b x",)]
    assert second.line == 2


def test_step_is_read_up_to_a_word_that_never_ends():
    assert [command.words for command in commands("A=1\n" + "$(" * 5000)] == [["A=1"]]


def test_run_writes_where_and_what_sh_would(judge):
    lines = "USER root\nENV HOME=/root NOTE=it`s\nRUN echo >~/a; B=~/b; touch $B\nRUN cat <<E 2>/c\ntext\nE"
    checks = """
        - {id: redirected, kind: file, path: /root/a}
        - {id: assigned, kind: file, path: /root/b}
        - {id: errors, kind: file, path: /c, contains: text}
    """
    said = judge(pattern(f"{SHIP}\n{lines}"), checks)
    assert {name: text[:6] for name, text in said.items()} == {"errors": "warned"}
