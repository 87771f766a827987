"""Scenarios that extend others."""

import pytest

from harness.model.errors import InputError
from harness.scenario.load import load_scenario
from tests.support.sharing import ROOT

BASE = """
    version: 1
    name: base
    vars: {ROOT: /opt, LOCK: uv.lock}
    build: {context: ., args: [A=1, B=2], secrets: [{id: token, src: token}]}
    container: {user: sky, env: {A: 1}, cap_add: [ONE]}
    checks:
      - {id: lock, kind: file, path: "${ROOT}/uv.lock", same_as: "${LOCK}", owner: sky}
      - {id: run, kind: command, run: old, exit: 3, env: {X: 1}}
      - {id: gone, kind: file, path: /gone}
    budgets:
      - {id: quick, checks: [run], max: 1s}
"""
CHILD = """
    version: 1
    extends: ../shared/base.yaml
    remove: gone
    vars: {ROOT: /srv}
    build: {args: {B: 3}}
    container: {env: [B=2], cap_add: [TWO]}
    checks:
      - {id: own, kind: file, path: /own, same_as: own.txt}
      - {id: lock, owner: root}
      - {id: run, kind: command, run: new}
    budgets:
      - {id: quick, max: 2s}
"""
EXTENDS = "version: 1\nextends: ../shared/base.yaml\n"


@pytest.fixture
def load(harness):
    harness.write("shared/uv.lock", "one")
    harness.write("team/own.txt", "own")

    def load(child=CHILD, base=BASE, **others):
        for name, text in {"base": base, **others}.items():
            harness.write(f"shared/{name}.yaml", text)
        return load_scenario(harness.write("team/child.yaml", child), {})

    return load


def test_child_adds_amends_replaces_and_removes(load):
    scenario = load().scenario
    lock, run, own = scenario.checks
    assert (lock.path, lock.owner, own.id) == ("/srv/uv.lock", "root", "own")
    assert (run.argv[-1], run.exit, run.env) == ("new", 0, {})
    assert (scenario.budgets[0].checks, scenario.budgets[0].max) == (("run",), 2)


def test_mappings_merge_lists_replace_and_the_name_is_not_inherited(load):
    scenario = load().scenario
    container = scenario.container
    assert (container.user, container.env, container.cap_add) == ("sky", {"A": "1", "B": "2"}, ("TWO",))
    assert (scenario.name, scenario.build.args) == ("child", {"A": "1", "B": "3"})


def test_host_path_is_relative_to_the_file_that_wrote_it(load, tmp_path):
    scenario = load().scenario
    assert (scenario.checks[0].same_as, scenario.checks[2].same_as) == (
        tmp_path / "shared/uv.lock",
        tmp_path / "team/own.txt",
    )
    assert (scenario.build.context, scenario.build.secrets[0].src) == (tmp_path / "shared", tmp_path / "shared/token")
    assert (
        load(EXTENDS + "checks: [{id: lock, same_as: own.txt}]").scenario.checks[0].same_as == tmp_path / "team/own.txt"
    )


def test_hash_covers_every_file_but_no_comment(load, harness):
    before = load().sha256
    assert load(base=BASE + "    # a comment\n").sha256 == before
    assert load(base=BASE.replace("/gone", "/removed-anyway")).sha256 != before
    harness.write("shared/uv.lock", "two")
    assert load().sha256 != before


def test_file_reached_by_two_ways_counts_once(load):
    side = "version: 1\nextends: base.yaml\nchecks: [{kind: file, path: /%s}, {id: lock, %s: x}]"
    child = "version: 1\nextends: [../shared/left.yaml, ../shared/right.yaml]"
    checks = load(child, left=side % ("left", "owner"), right=side % ("right", "group")).scenario.checks
    assert [check.id for check in checks] == ["lock", "run", "gone", "file-1", "file-2"]
    assert (checks[0].owner, checks[0].group) == ("x", "x")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"base": BASE.replace("owner: sky", "ownr: sky")}, "base.yaml:8:73: checks[0].ownr: unknown key 'ownr'"),
        ({"child": CHILD.replace("owner: root", "mode: 9")}, "child.yaml:10:16: checks[1].mode: '9' is not a mode"),
        ({"base": BASE.replace("${ROOT}", "${ROT}")}, "base.yaml:8:28: checks[0].path: unknown variable ${ROT}"),
        ({"base": BASE.replace("uv.lock}", "none}")}, "base.yaml:8:53: checks[0].same_as: cannot read"),
        ({"base": BASE.replace("version: 1", "")}, "base.yaml:3:1: version: this key is required"),
        ({"child": "extends: ../shared/base.yaml"}, "child.yaml:1:1: version: this key is required"),
        ({"base": "a: ["}, "base.yaml:2:1: not valid YAML"),
        ({"child": EXTENDS + "remove: run"}, "base.yaml:12:26: budgets[0].checks[0]: no check has the id 'run'"),
        ({"child": EXTENDS + "remove: [lok]"}, "child.yaml:3:10: remove[0]: no inherited check or budget has the id 'lok'; did you mean 'lock'?"),
        ({"child": EXTENDS + "checks: [{id: lok, owner: a}]"}, "child.yaml:3:10: checks[0]: has no `kind`, and no inherited check has the id 'lok'"),
        ({"child": EXTENDS + "checks: [{id: lock, owner: }]"}, "child.yaml:3:21: checks[0].owner: has no value"),
        ({"child": EXTENDS + "checks: [{id: run, kind: file, path: /a}, {id: run, kind: file, path: /b}]"}, "child.yaml:3:44: checks[1].id: duplicate id 'run'"),
        ({"child": EXTENDS + "checks: {a: b}"}, "child.yaml:3:1: checks: expected a list"),
        ({"child": "version: 1\nextends: base.yaml"}, "child.yaml:2:1: extends: there is no file"),
        ({"child": "version: 1\nextends: ../shared"}, "child.yaml:2:1: extends: there is no file"),
        ({"child": "version: 1\nextends:"}, "child.yaml:2:1: extends[0]: expected a name"),
        ({"child": "version: 1\nextend: a.yaml"}, "did you mean 'extends'?"),
        ({"base": "version: 1\nextends: ../team/child.yaml"}, "base.yaml:2:1: extends: scenarios extend each other: "),
        ({"child": "version: 1\nextends: [../shared/base.yaml, ../shared/twin.yaml]", "twin": BASE}, "base.yaml has the id 'lock' too, and this file does not extend it"),
        ({"base": "version: 1\nextends: n0.yaml", **{f"n{n}": f"version: 1\nextends: n{n + 1}.yaml" for n in range(20)}}, "deeper than the limit of 16"),
        ({"base": f"version: 1\nextends: {[f'n{n}.yaml' for n in range(70)]}", **{f"n{n}": "version: 1" for n in range(70)}}, "limit of 64 files"),
    ],
)  # fmt: skip
def test_mistake_is_named_in_the_file_that_has_it(load, files, message):
    with pytest.raises(InputError) as refused:
        load(**files)
    assert message in refused.value.message


def test_inherited_check_runs(harness):
    harness.write("shared/base.yaml", "version: 1\nchecks: [{id: inherited, kind: file, path: /no/such/file}]")
    run = harness.local("- {kind: file, path: /}", top="extends: shared/base.yaml")
    assert run.expect(1).failed == ["inherited"]


def test_documented_example_extends_the_reference_scenario(harness):
    guide = (ROOT / "docs/guides/scenarios.md").read_text()
    example = guide.partition("# scenarios/release.yaml")[2].partition("```")[0]
    reference = (ROOT / "scenarios/trainer-cuda.yaml").read_text()
    harness.write("trainer-cuda.yaml", reference.replace("same_as", "contains"))  # its lock may not be made yet
    checks = {check.id: check for check in load_scenario(harness.write("s.yaml", example), {}).scenario.checks}
    assert (checks["sync"].max_written, "architectures" in checks) == (5_000_000, False)
