import ast
import re
import typing

import pytest

from harness import CheckResult, Problem
from harness.checks.gpu.stack.violation import Rule
from harness.model.codes import codes
from tests.support.sharing import ROOT


@pytest.fixture(scope="module")
def nodes():
    return [(path, node) for path in (ROOT / "harness").rglob("*.py") for node in ast.walk(ast.parse(path.read_text()))]


def test_each_code_is_used_and_each_that_is_used_is_explained(nodes):
    areas = "|".join({name.partition(".")[0] for name in codes()})
    words = {node.value for _, node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    given = {
        node.value.value
        for _, node in nodes
        if isinstance(node, ast.keyword) and node.arg == "code" and isinstance(node.value, ast.Constant)
    }
    used = {word for word in words if re.fullmatch(rf"({areas})\.[a-z-]+", word)}
    assert given <= set(codes())
    assert set(codes()) - used == {f"gpu-stack.{rule}" for rule in typing.get_args(Rule)}


def test_no_check_makes_a_finding_without_a_code_and_a_subject(nodes):
    calls = [
        (path, node)
        for path, node in nodes
        if isinstance(node, ast.Call)
        and getattr(node.func, "id", "") == "Finding"
        and not {"preflight", "doctor"} & set(path.relative_to(ROOT).parts)
    ]
    assert len(calls) > 50
    assert [
        f"{path}:{node.lineno}" for path, node in calls if not {"code", "subject"} <= {k.arg for k in node.keywords}
    ] == []


def test_the_manual_lists_every_code():
    assert re.findall(r"^\| `(\S+)`", (ROOT / "docs/reference/codes.md").read_text(), re.MULTILINE) == list(codes())


def test_explain(harness):
    said = harness.run("explain", "elf.missing-library").expect(0).stdout
    assert codes()["elf.missing-library"].fix in said
    assert "cannot be accepted" in harness.run("explain", "elf.not-checked").expect(0).stdout
    assert len(harness.run("explain").expect(0).stdout.splitlines()) == len(codes())
    assert "did you mean 'elf.missing-library'" in harness.run("explain", "elf.missing").expect(2).stderr


def test_a_program_may_still_give_a_plain_problem():
    result = CheckResult(id="a", kind="file", status="failed", summary="no", problems=[Problem(summary="no")])
    assert isinstance(result.problems[0], Problem)
    assert result.problems[0].code is None
