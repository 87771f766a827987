"""A small project with a Dockerfile, for tests that need no engine."""

from textwrap import dedent

from harness.lint.results import results
from harness.model.secrets import Secrets
from harness.scenario.load import load_scenario
from tests.support.cli import Run
from tests.support.images import CACHE, COPY_CACHE, COPY_METADATA, PROJECT, PYPROJECT, WARM

CHECKS = f"""
    - {{id: pyproject, kind: file, path: {PROJECT}/pyproject.toml, owner: sky, group: sky}}
    - {{id: lock, kind: file, path: {PROJECT}/uv.lock, owner: sky, group: sky}}
    - {{id: tree, kind: tree, path: {PROJECT}, only: [pyproject.toml, uv.lock]}}
    - {{id: fresh, kind: uv-lock, project: {PROJECT}}}
    - {{id: sync, kind: uv-sync, project: {PROJECT}, extras: [cuda]}}
"""
RUNTIME = f"""\
FROM debian AS runtime
RUN useradd --create-home --uid 1000 sky
ENV UV_CACHE_DIR={CACHE}
"""
SHIP = f"{COPY_CACHE}\n{COPY_METADATA}"


def pattern(final=SHIP, warm=f"RUN {WARM} --extra cuda"):
    """As tests/support/images.py builds it. `warm` begins at line 7; after a one-line `warm`, `final` at line 9."""
    return f"{RUNTIME}FROM runtime AS builder\nWORKDIR {PROJECT}\nCOPY project {PROJECT}\n{warm}\nFROM runtime\n{final}\nUSER sky\n"


def write_project(harness, dockerfile, lock, files=None):
    project = {"project/pyproject.toml": PYPROJECT, "project/uv.lock": lock, "project/src/train.py": "print(1)"}
    for name, content in {"Dockerfile": dedent(dockerfile).lstrip("\n"), **project, **(files or {})}.items():
        harness.write(f"context/{name}", content.encode())


def outcomes(harness, checks=CHECKS, build=""):
    """In this process, which is several times quicker than the command."""
    scenario = load_scenario(harness.scenario(checks, f"build: {{context: context, {build}}}"), {}).scenario
    return {result.id: result.outcome for result in results(scenario, scenario.build, Secrets())}


def lint(harness, checks=CHECKS, *args, env=None) -> Run:
    scenario = harness.scenario(checks, "build: {context: context}")
    no_engine = {"DOCKER_HOST": f"unix://{harness.folder}/no-engine.sock", "PATH": str(harness.folder)}
    return harness.run("lint", "--scenario", scenario, *args, env={**no_engine, **(env or {})})
