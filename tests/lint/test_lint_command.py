"""`harness lint` as users run it: its report, its options, and trees that cannot be trusted."""

import shlex
import shutil

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from harness.lint.context import BuildContext
from harness.lint.dockerfile.build import follow
from harness.lint.dockerfile.syntax import Malformed, parse
from harness.lint.results import warnings_before_build
from harness.model.image import Build
from harness.scenario.load import load_scenario
from tests.support.images import COPY_CACHE, PROJECT
from tests.support.sharing import ROOT
from tests.support.source import CHECKS, SHIP, lint, pattern, write_project

UNOWNED = pattern(f"{COPY_CACHE}\nCOPY project/pyproject.toml project/uv.lock {PROJECT}/")
WORKFLOW = """\
jobs:
  train:
    runs-on: self-hosted
    env:
      UV_CACHE_DIR: /mnt/cache
      HF_HOME: /mnt/hf
    steps: [{run: uv sync}]
"""


def test_working_source_is_clean_with_no_engine_and_claims_no_image(harness, lock):
    write_project(harness, pattern(), lock)
    run = lint(harness, CHECKS + "    - {id: native, kind: imports, modules: [plain]}").expect(0)
    assert run.statuses == dict.fromkeys(["dockerfile", "pyproject", "lock", "tree", "fresh", "sync"], "passed")
    assert run.report["gate"] == "lint"
    assert not any(run.report["subject"].values())
    assert run["fresh"]["facts"]["sources"] == {"registry": 6, "virtual": 1}
    assert "assumed: an external base" in run.stdout
    assert "need a running image: native" in run.stdout
    assert "qualified" not in run.stdout + (run.out / "summary.md").read_text()


def test_problem_has_its_file_and_line_and_an_annotation_that_the_tree_cannot_escape(harness, lock):
    write_project(
        harness, UNOWNED + f'COPY ["100%,a\\n::error::forged", "/srv/"]\nRUN touch $(date) {PROJECT}/uv.lock', lock
    )
    run = lint(harness, env={"GITHUB_ACTIONS": "true", "GITHUB_WORKSPACE": str(harness.folder)}).expect(1)
    assert run["pyproject"]["facts"]["locations"][0] == {"file": "context/Dockerfile", "line": 10}
    commands = [line for line in run.stdout.splitlines() if line.lstrip().startswith("::")]
    assert commands[0].startswith("::error file=context/Dockerfile,line=12,title=lint%3A dockerfile::100%25,a%0A")
    assert all(line.startswith(("::error file=", "::warning file=")) for line in commands)
    assert "<failure" in (run.out / "junit.xml").read_text()


def test_warning_exits_zero(harness, lock):
    write_project(harness, pattern(f"{SHIP}\nRUN tidy {PROJECT}"), lock)
    run = lint(harness).expect(0)
    assert run.statuses["tree"] == "warned"
    assert "::" not in run.stdout


def test_context_names_a_folder_that_a_script_has_staged(harness, lock):
    write_project(harness, pattern(), lock)
    (harness.folder / "staged").mkdir()
    shutil.move(harness.folder / "context/project", harness.folder / "staged")
    assert "name it with --context" in lint(harness).expect(1).says("dockerfile")
    lint(harness, CHECKS, "--context", "staged").expect(0)


def test_workflows_are_checked_with_no_scenario(harness):
    harness.write("ci.yml", WORKFLOW)
    run = harness.run("lint", "--workflow", "ci.yml").expect(1)
    assert run["workflow-1"]["facts"]["locations"] == [{"file": "ci.yml", "line": 5}]
    harness.run("lint", "--workflow", "ci.yml", "--cache-root", "/mnt", "--cache-variable", "HF_HOME").expect(0)
    assert "absent.yml" in harness.run("lint", "--workflow", "absent.yml").expect(2).stderr


def test_nothing_to_lint_is_an_error(harness):
    assert "nothing to lint" in harness.run("lint").expect(2).stderr
    assert "has no `build`" in harness.run("lint", "--scenario", harness.scenario(CHECKS)).expect(2).stderr


def test_untrusted_tree_runs_nothing_and_leaks_nothing(harness, lock):
    secret = harness.write("outside/private-name.txt", "private-text = [")
    planted = f"open({str(harness.folder / 'ran')!r}, 'w')"
    lines = f"""
COPY ../outside/ /srv/a/
COPY folder/ /srv/b/
COPY relative /srv/c
COPY . /srv/all/
ENV HF_TOKEN=hunter2-hunter2
COPY $HF_TOKEN /srv/
RUN python3 /srv/all/setup.py && touch {harness.folder}/ran"""
    write_project(harness, pattern(SHIP + lines), lock, {"setup.py": planted, "sitecustomize.py": planted})
    context = harness.folder / "context"
    (context / "folder").symlink_to(secret.parent)
    (context / "relative").symlink_to("../outside/private-name.txt")
    (context / "project/uv.lock").unlink()
    (context / "project/uv.lock").symlink_to(secret)
    run = lint(harness, CHECKS + "    - {id: all, kind: tree, path: /srv, only: []}").expect(1)
    assert "../outside/ is outside the build context" in run.says("dockerfile")
    assert "folder/ is a link to nothing in the build context" in run.says("dockerfile")
    assert "relative is a link to nothing" in run.says("dockerfile")
    assert not (harness.folder / "ran").exists()
    assert [word for word in ("private-", "hunter2") if word in run.everything()] == []


@pytest.mark.parametrize("name", ["Dockerfile", ".dockerignore"])
def test_link_to_a_file_outside_the_context_is_not_read(harness, lock, name):
    write_project(harness, pattern(), lock)
    (harness.folder / "context" / name).unlink(missing_ok=True)
    (harness.folder / "context" / name).symlink_to(harness.write("private", "FROM private-text"))
    run = lint(harness).expect(2)
    assert "leads outside" in run.stderr
    assert "private-text" not in run.everything()


@pytest.mark.parametrize("is_tag", [True, False], ids=["object tag", "alias bomb"])
def test_hostile_yaml_is_refused(harness, is_tag):
    bomb = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
    harness.write("bad.yaml", "name: !!python/object/apply:os.mkdir [ran]" if is_tag else bomb)
    for option in ("--scenario", "--workflow"):
        harness.run("lint", option, "bad.yaml").expect(2)
    assert not (harness.folder / "ran").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("FROM a\nRUN x\n  && y", "Dockerfile:3: this is not an instruction"),
        ("COPY a b", "before the first FROM"),
        ("FROM a\nRUN <<E\nx", "never ends"),
        ('FROM a\nENV A="b', "never closes"),
        ("FROM a AS b\nCOPY --from=b /x /y", "depends on itself"),
    ],
)
def test_dockerfile_that_no_builder_accepts_fails_and_skips_the_rest(judge, text, cause):
    said = judge(text)
    assert cause in said.pop("dockerfile")
    assert set(said.values()) == {"skipped: needs dockerfile, which failed"}


def test_dockerfile_that_grows_without_end_is_cut_short(judge):
    doubling = "ENV A=xx\n" + "ENV A=$A$A\n" * 60
    loops = "RUN " + "for a in 1 2 3 4 5 6 7 8 9; do " * 12 + "mkdir /x$a; " + "done; " * 12
    assert "too long to follow" in judge(pattern(f"{SHIP}\n{doubling}{loops}"))["tree"]


_PIECES = "\nRUN |\nCOPY |\nADD |\nENV |\nARG |\nWORKDIR |\nUSER |\nFROM |\nONBUILD |\nSHELL |--from=0|--mount=target=/a|--chown=|--parents|<<E|\nE\n|\\\n|'|\"|`|$|${a|}|$(|(|)|{|[|]|*|/|..|a|=|:|;|&&|>|rm -r|cp|mv|ln -s|chown|chgrp|chmod|install|useradd|uv sync|cd|if|fi|for|case|su|sh -c|env|-t"


@given(st.lists(st.tuples(st.sampled_from(_PIECES.split("|")), st.sampled_from(["", " "])), max_size=25))
def test_any_text_is_either_followed_or_refused_by_its_line(pieces):
    text = "FROM a\nRUN " + "".join(piece + space for piece, space in pieces)
    folder = ROOT / "images/base"
    try:
        lines = [
            finding.line
            for finding in follow(
                parse(text), Build(context=str(folder)), BuildContext.open(folder, folder / "Dockerfile")
            ).findings
        ]
    except Malformed as error:
        lines = [error.line]
    assert all(1 <= line <= text.count("\n") + 1 for line in lines)


@pytest.mark.parametrize(
    ("dockerfile", "warned"),
    [
        (pattern(), []),
        (pattern(f"{SHIP}\nRUN tidy {PROJECT}"), []),
        ("\0", []),
        (UNOWNED, ["lint.pyproject", "lint.lock"]),
    ],
    ids=["working", "unsure", "unreadable", "broken"],
)
def test_before_a_build_only_what_is_surely_wrong_is_shown_and_only_as_warnings(harness, lock, dockerfile, warned):
    write_project(harness, dockerfile, lock)
    found = warnings_before_build(load_scenario(harness.scenario(CHECKS, "build: {context: context}"), {}).scenario)
    assert [(name, outcome.status) for name, outcome in found] == [(name, "warned") for name in warned]


@pytest.mark.parametrize("scenario", sorted(ROOT.glob("scenarios/trainer-*.yaml")), ids=lambda path: path.name)
def test_reference_scenario_is_clean(harness, locked, scenario):
    """In a copy, with a small project: the real one's lock is made from an index."""
    shutil.copytree(ROOT / "images/trainer", harness.folder / "images/trainer")
    pyproject = '[project]\nname = "a"\nversion = "1"\n[project.optional-dependencies]\ncuda12 = ["plain"]\nrocm = ["fastmath"]\n'
    harness.write("images/trainer/runtime/pyproject.toml", pyproject)
    harness.write("images/trainer/runtime/uv.lock", locked(pyproject))
    run = harness.run("lint", "--scenario", harness.write("scenarios/s.yaml", scenario.read_bytes())).expect(0)
    assert set(run.statuses.values()) == {"passed"}


def test_pre_commit_hook_finds_a_problem_and_leaves_the_tree_alone(harness, lock):
    write_project(harness, UNOWNED, lock)
    harness.scenario(CHECKS, "build: {context: context}").rename(harness.folder / "harness.yaml")
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    assert "is owned by root" in harness.run(*shlex.split(hook["entry"])[1:]).expect(1).stdout
    assert not (harness.folder / "harness-out").exists()
