"""Bases that lint cannot see into, and ARGs that only the build is given."""

import pytest

from tests.support.images import CACHE, PROJECT, WARM
from tests.support.source import CHECKS, SHIP, lint, pattern, write_project

FINISHED = "FROM registry.invalid/team/trainer:1.4\nCOPY project/src /srv/job\nRUN pip install debugpy\n"


def bare(harness, *args, env=None):
    return harness.run("lint", "--context", "context", *args, env=env)


@pytest.mark.parametrize("base", ["${PARENT}", "$PARENT", "${PARENT}/trainer:${PARENT}"])
def test_unknown_base_is_no_error_and_the_rest_is_checked(harness, lock, base):
    write_project(harness, f"ARG PARENT\nFROM {base}\nCOPY project/uv.lock /srv/\nCOPY absent.txt /srv/", lock)
    run = bare(harness).expect(1)
    assert run["dockerfile"]["facts"]["locations"] == [{"file": "context/Dockerfile", "line": 4}]


def test_build_arg_is_given_by_value_or_by_name(harness, lock):
    write_project(harness, "FROM debian\nARG FOLDER\nCOPY ${FOLDER}/uv.lock /srv/", lock)
    assert "--build-arg FOLDER=VALUE" in bare(harness).expect(0).stdout
    assert bare(harness, "--build-arg", "FOLDER=project").expect(0).statuses == {"dockerfile": "passed"}
    run = bare(harness, "--build-arg", "FOLDER", env={"FOLDER": "other"}).expect(1)
    assert "other/uv.lock is not in the build context" in run.says("dockerfile")
    assert "takes NAME=VALUE" in bare(harness, "--build-arg", "=x").expect(2).stderr


def test_build_arg_overrides_the_scenario_and_a_secret_one_is_masked(harness, lock):
    write_project(harness, pattern(f"{SHIP}\nARG API_TOKEN\nCOPY a$API_TOKEN /", f"ARG EXTRA\nRUN {WARM} --extra $EXTRA"), lock)  # fmt: skip
    scenario = harness.scenario(CHECKS, "build: {context: context, args: {EXTRA: cuda}}")
    given = ("--build-arg", "EXTRA=rocm", "--build-arg", "API_TOKEN=hunter2-hunter2")
    run = harness.run("lint", "--scenario", scenario, *given).expect(1)
    assert "without extra cuda" in run.says("sync")
    assert "hunter2" not in run.everything()


@pytest.mark.parametrize(
    "line", ["COPY --from=$GIVEN /uv /bin/", "RUN uv sync --extra $GIVEN --frozen", 'RUN uv sync --group "$GIVEN"']
)
def test_arg_that_is_not_given_is_no_fault(judge, line):
    dockerfile = f"FROM debian\nARG GIVEN\nWORKDIR /app\nCOPY project .\n{line}"
    assert judge(dockerfile, "- {id: lock, kind: file, path: /app/uv.lock}") == {}


def test_what_a_finished_base_holds_is_neither_a_warning_nor_a_pass(harness, lock):
    write_project(harness, FINISHED, lock)
    checks = f"""{CHECKS}
    - {{id: config, kind: config, user: sky}}
    - {{id: tool, kind: file, path: /usr/local/bin/uv}}
    - {{id: own, kind: file, path: /srv/job/train.py}}"""
    run = lint(harness, checks, "--strict").expect(0)
    assert run.statuses == {"dockerfile": "passed", "own": "passed"}
    assert len(run.report["not_checked"]) == 7


@pytest.mark.parametrize(
    ("line", "failing"),
    [
        (f"RUN rm {PROJECT}/uv.lock", ["lock", "tree", "fresh", "sync"]),
        (f"ENV UV_CACHE_DIR={CACHE}\nRUN uv cache clean", ["sync"]),
        (f"COPY project/src {PROJECT}/src", ["tree"]),
    ],
)
def test_what_a_dockerfile_does_to_a_finished_base_is_judged(judge, line, failing):
    said = judge(FINISHED + line)
    assert [name for name, text in said.items() if not text.startswith("skipped")] == failing
    assert all(said[name].startswith("failed") for name in failing)


def test_stock_base_holds_no_project(judge):
    assert judge("FROM mirror.invalid/nvidia/cuda:12.8.1-base-ubuntu24.04")["fresh"].startswith("failed")
