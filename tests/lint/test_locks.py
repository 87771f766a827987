"""The locks that a Dockerfile syncs or ships."""

import pytest

from tests.support.images import PROJECT, PYPROJECT, WARM
from tests.support.source import pattern, write_project

STALE = {"project/pyproject.toml": PYPROJECT.replace('"plain"', '"plain", "new"')}
COPIED = "FROM debian\nWORKDIR /app\nCOPY project .\n"
MOUNTED = "--mount=source=project/uv.lock,target=uv.lock --mount=source=project/pyproject.toml,target=pyproject.toml"
NO_LOCK_CHECK = "- {id: root, kind: file, path: /etc}"
SYNCS = {
    "locked": (f"{COPIED}RUN uv sync --locked", "failed", "so the build stops there"),
    "locked by a variable": (f"{COPIED}ENV UV_LOCKED=1\nRUN uv sync", "failed", "so the build stops there"),
    "frozen": (f"{COPIED}RUN uv sync --frozen", "failed", "installs the old lock"),
    "relocked": (f"{COPIED}RUN uv sync", "warned", "versions that no lock records"),
    "mounted": (f"FROM debian\nRUN {MOUNTED} uv sync --locked", "failed", "line 2 syncs it"),
    "in a builder": (f"{COPIED}RUN uv sync --locked\nFROM debian\nCOPY --from=0 /app/.venv /venv", "failed", "line 4"),
    "exported": (f"{COPIED}RUN uv export --locked -o /tmp/requirements.txt", "failed", "so the build stops there"),
    "in the base's WORKDIR": ("FROM nvcr.io/nvidia/pytorch:25.06-py3\nCOPY project /workspace\nRUN uv sync --locked", "failed", "line 3"),
}  # fmt: skip


def test_stale_lock_is_found_with_no_scenario(harness, lock):
    write_project(harness, SYNCS["locked"][0], lock, STALE)
    run = harness.run("lint", "--context", "context").expect(1)
    assert run["synced-lock-1"]["facts"]["locations"] == [{"file": "context/project/pyproject.toml", "line": 5}]


@pytest.mark.parametrize(("dockerfile", "status", "words"), SYNCS.values(), ids=SYNCS)
def test_lock_that_is_synced_is_compared(judge, dockerfile, status, words):
    assert judge(dockerfile, NO_LOCK_CHECK) == {}
    said = judge(dockerfile, NO_LOCK_CHECK, STALE)["synced-lock-1"]
    assert said.startswith(status)
    assert words in said


@pytest.mark.parametrize(
    "rest", ["", "RUN sed -i /new/d pyproject.toml && uv sync --locked", "RUN uv sync --locked\nFROM debian"]
)
def test_stale_lock_that_the_build_does_not_use_is_no_finding(judge, rest):
    assert judge(COPIED + rest, NO_LOCK_CHECK, STALE) == {}


def test_lock_in_the_old_form_is_named(judge, lock):
    old = {"project/uv.lock": lock.replace("[[package]]", "[[distribution]]").replace("[package.", "[distribution.")}
    assert "[[distribution]]" in judge(pattern(), files=old)["fresh"]
    assert "[[distribution]]" in judge(SYNCS["frozen"][0], NO_LOCK_CHECK, old)["synced-lock-1"]


def test_workspace_is_fresh_only_with_its_members_as_they_were_locked(judge, locked):
    member = '[project]\nname = "part"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = ["plain"]\n'
    root = member.replace("part", "lab").replace("plain", "part")
    root += '[tool.uv.workspace]\nmembers = ["part"]\n[tool.uv.sources]\npart = { workspace = true }\n'
    files = {"project/pyproject.toml": root, "project/uv.lock": locked(root, {"part/pyproject.toml": member})}
    check, whole = f"- {{id: fresh, kind: uv-lock, project: {PROJECT}}}", f"FROM debian\nCOPY project {PROJECT}"
    assert judge(whole, check, {**files, "project/part/pyproject.toml": member}) == {}
    assert "COPY part beside the lock" in judge(f"{whole}\nRUN rm -r {PROJECT}/part", check, files)["fresh"]
    changed = {**files, "project/part/pyproject.toml": member.replace("plain", "linter")}
    assert "part/pyproject.toml:5: uv.lock is stale" in judge(whole, check, changed)["fresh"]


def test_extra_that_is_warmed_only_for_another_python_is_found(judge, lock):
    dockerfile = pattern(warm=f"RUN {WARM} --extra cuda -p 3.13\nRUN {WARM} -p 3.12")
    check = f"- {{id: sync, kind: uv-sync, project: {PROJECT}, extras: [cuda], python: '3.12'}}"
    assert judge(dockerfile, check) == {}  # its wheels serve any Python
    compiled = {"project/uv.lock": lock.replace("py3-none-any", "cp313-cp313-linux_x86_64")}
    said = judge(dockerfile, check, compiled)["sync"]
    assert "Dockerfile:7: the cache holds cuda-kernels 1.0, nvidia-runtime 1.0 only for Python 3.13" in said
