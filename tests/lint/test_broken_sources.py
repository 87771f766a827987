"""The broken images of tests/run/test_broken_images.py, and more, found from their source alone."""

import pytest

from tests.support.images import CACHE, COPY_CACHE, COPY_METADATA, PROJECT, PYPROJECT, WARM
from tests.support.source import RUNTIME, SHIP, pattern
from tests.support.wheels import source_tree

EVERY = "pyproject lock tree fresh sync"
VENV = f"COPY --from=builder --chown=sky:sky {PROJECT}/.venv {PROJECT}/.venv"
CUDA = f"{WARM} --extra cuda"
# The Dockerfile, the checks that fail, and what the first of them says.
BROKEN = {
    "lock removed": (pattern(f"{SHIP}\nRUN rm {PROJECT}/uv.lock"), "lock tree fresh sync", f"{PROJECT}/uv.lock"),
    "wrong destination": (pattern(f"{COPY_CACHE}\n{COPY_METADATA.removesuffix(PROJECT + '/')}/srv/app/"), EVERY, "Dockerfile:10: /opt/app/pyproject.toml is missing, but there is /srv/app/pyproject.toml"),
    "only in the builder": (pattern(COPY_CACHE), EVERY, "Dockerfile:8: /opt/app/pyproject.toml does not reach the final stage"),
    "owned by root": (pattern(f"{COPY_CACHE}\n{COPY_METADATA.replace('sky:sky', '0:0')}"), "pyproject lock", "Dockerfile:10: /opt/app/pyproject.toml is owned by root, not sky"),
    "no owner": (pattern(f"{COPY_CACHE}\nCOPY project/pyproject.toml project/uv.lock {PROJECT}/"), "pyproject lock", "COPY --chown=sky:sky"),
    "another uid": (pattern(f"{COPY_CACHE}\n{COPY_METADATA.replace('sky:sky', '1001:1000')}"), "pyproject lock", "is owned by 1001, not sky"),
    "whole source tree": (pattern(f"{SHIP}\nCOPY --chown=sky:sky project {PROJECT}"), "tree", "Dockerfile:11: /opt/app gets unexpected src/"),
    "venv copied": (pattern(f"{SHIP}\n{VENV}"), "tree", "a venv was copied"),
    "cache emptied": (pattern(f"{SHIP}\nRUN rm -rf {CACHE}/*"), "sync", "Dockerfile:11: the cache warmed at line 7 is not kept"),
    "without the extra": (pattern(warm=f"RUN {WARM}"), "sync", "without extra cuda | uv sync --frozen --no-install-project --extra cuda --no-dev | no cuda-kernels 1.0, nvidia-runtime 1.0"),
    "another extra": (pattern(warm=f"ARG EXTRA=rocm\nRUN {WARM} --extra=$EXTRA"), "sync", "without extra cuda"),
    "all extras but it": (pattern(warm=f"RUN {WARM} --all-extras --no-extra cuda"), "sync", "without extra cuda"),
    "only a group": (pattern(warm="RUN uv sync --frozen --only-dev"), "sync", "the project's dependencies"),
    "a package left out": (pattern(warm=f"RUN {CUDA} --no-install-package fastmath"), "sync", "no fastmath 1.0"),
    "cache not writable": (pattern(f"{SHIP}\nRUN chown -R root:root {CACHE}"), "sync", f"Dockerfile:11: the cache at {CACHE} is not writable by sky"),
    "only its top writable": (pattern(f"COPY --from=builder {CACHE} {CACHE}\n{COPY_METADATA}\nRUN chown sky {CACHE}"), "sync", "not writable by sky"),
    "cache not pointed to": (pattern(f"{SHIP}\nENV UV_CACHE_DIR=/home/sky/.cache/uv"), "sync", f"ENV UV_CACHE_DIR={CACHE}"),
    "ENV in the builder only": (pattern().replace("FROM runtime\n", "FROM debian\nRUN useradd -m sky\n"), "sync", "uv will look for its cache at /home/sky/.cache/uv"),
    "cache under /root": (pattern(f"COPY --from=builder --chown=sky {CACHE} /root/uv\nENV UV_CACHE_DIR=/root/uv\n{COPY_METADATA}"), "sync", "not writable by sky"),
    "another cache warmed": (pattern(warm=f"RUN UV_CACHE_DIR=/tmp/c {CUDA}"), "sync", "a cache at /tmp/c in the stage that warms it"),
    "cache not copied": (pattern(COPY_METADATA), "sync", "warmed at line 7 does not reach the final stage"),
    "cache mount": (pattern(warm=f"RUN --mount=type=cache,target={CACHE} {CUDA}"), "sync", "Dockerfile:7: the cache warmed at line 7 is not kept: it is inside the mount"),
    "mount above the cache": (pattern(warm=f"RUN --mount=target=/opt/c,type=cache {CUDA} --cache-dir /opt/c/uv && mkdir {CACHE}"), "sync", "vanishes"),
    "no cache": (pattern(warm=f"RUN mkdir {CACHE} && UV_NO_CACHE=1 {CUDA}"), "sync", "UV_NO_CACHE"),
    "cache cleaned": (pattern(warm=f"RUN {CUDA} && uv cache prune --ci"), "sync", "is not kept"),
    "never warmed": (pattern(warm=f"RUN mkdir {CACHE} # {CUDA}"), "sync", "nothing warms"),
    "ARG not declared in the stage": ("ARG APP=/opt/app\n" + pattern(f"{COPY_CACHE}\n{COPY_METADATA.removesuffix(PROJECT + '/')}$APP/"), EVERY, "but there is /pyproject.toml"),
    "source missing": (pattern(f"{SHIP}\nCOPY project/uv.lok /srv/"), "dockerfile", "Dockerfile:11: project/uv.lok is not in the build context | project/uv.lok in the build context | nothing there; did you mean 'uv.lock'?"),
    "source missing in the builder": (pattern(f"{SHIP}\nCOPY --from=builder {PROJECT}/README /srv/"), "dockerfile", "is not in the stage builder"),
    "user made too late": (pattern(f"{SHIP}\nCOPY --chown=late project/uv.lock /srv/\nRUN useradd late"), "dockerfile", "who does not exist yet"),
}  # fmt: skip


@pytest.mark.parametrize(("dockerfile", "failing", "words"), BROKEN.values(), ids=BROKEN)
def test_fault_is_found(judge, dockerfile, failing, words):
    said = judge(dockerfile)
    assert list(said) == failing.split(), said
    assert all(text.startswith("failed") for text in said.values()), said
    assert words in said[failing.split()[0]]


def test_stale_lock_is_reported_at_the_requirement(judge):
    said = judge(pattern(), files={"project/pyproject.toml": PYPROJECT.replace('"plain"', '"plain>=2"')})
    assert list(said) == ["fresh"]
    assert "project/pyproject.toml:5: uv.lock is stale" in said["fresh"]


def test_lock_with_a_path_source_is_reported_even_with_no_lock_check(judge, locked):
    pyproject = (
        PYPROJECT.replace('"plain"', '"plain", "helper"') + '[tool.uv.sources]\nhelper = { path = "libs/helper" }\n'
    )
    lock = locked(pyproject, {f"libs/helper/{path}": text for path, text in source_tree("helper").items()})
    files = {"project/pyproject.toml": pyproject, "project/uv.lock": lock}
    said = judge(pattern(), f"- {{id: sync, kind: uv-sync, project: {PROJECT}}}", files)
    line = lock.split("\n").index('name = "helper"') + 1
    assert list(said) == ["sync.lock"]
    assert (
        f"uv.lock:{line}: uv.lock needs files outside the two: helper (directory source libs/helper)"
        in said["sync.lock"]
    )


def test_file_that_differs_from_what_the_scenario_says_is_found(judge, harness, lock):
    harness.write("other.lock", lock.replace("1.0", "1.1"))
    wrong = {
        "same_as": "other.lock",
        "sha256": "a" * 64,
        "contains": "absent",
        "min_size": "1MB",
        "max_size": 1,
        "mode": 600,
        "type": "directory",
        "exists": "false",
        "writable": "false",
    }
    right = {
        "same_as": "context/project/uv.lock",
        "contains": "plain",
        "min_size": 1,
        "mode": 640,
        "type": "file",
        "writable": "true",
    }
    checks = "\n".join(
        f"- {{id: {word}-{key}, kind: file, path: {PROJECT}/uv.lock, {key}: {value}}}"
        for word, keys in (("wrong", wrong), ("right", right))
        for key, value in keys.items()
    )
    said = judge(pattern(f"{SHIP}\nRUN chmod 640 {PROJECT}/*"), checks)
    assert {name: text[:6] for name, text in said.items()} == {f"wrong-{key}": "failed" for key in wrong}


def test_tree_keys_and_globs_are_held(judge):
    checks = f"""
        - {{id: forbid, kind: tree, path: {PROJECT}, forbid: [.venv, "*.py"]}}
        - {{id: owner, kind: tree, path: {PROJECT}, owner: sky}}
        - {{id: size, kind: tree, path: {PROJECT}/src, max_size: 1}}
        - {{id: cache, kind: tree, path: {CACHE}, owner: sky}}
        - {{id: glob, kind: file, path: "{PROJECT}/src/**/*.py", exists: false}}
        - {{id: no-match, kind: file, path: "{PROJECT}/src/*.so"}}
        - {{id: lenient, kind: file, path: /srv/x, severity: warning}}
        - {{id: reused, kind: uv-sync, project: {PROJECT}, venv: {PROJECT}/.venv}}
    """
    said = judge(pattern(f"{COPY_CACHE}\nCOPY --from=builder {PROJECT} {PROJECT}"), checks)
    assert list(said) == ["forbid", "owner", "size", "glob", "no-match", "lenient", "reused"]
    assert all(f"gets forbidden {name}" in said["forbid"] for name in ("src/train.py", ".venv/"))
    assert [name for name, text in said.items() if text.startswith("warned")] == ["lenient"]


def test_groups_and_python_must_be_the_ones_warmed(judge):
    checks = f"""
        - {{id: dev, kind: uv-sync, project: {PROJECT}, dev: true, python: "3.11"}}
        - {{id: other, kind: uv-sync, project: {PROJECT}, python: "3.12"}}
        - {{id: same, kind: uv-sync, project: {PROJECT}, python: /usr/bin/python3.11}}
    """
    said = judge(pattern(warm=f"RUN {CUDA} -p 3.11.9"), checks)
    assert list(said) == ["dev", "other"]
    assert "without group dev" in said["dev"]
    assert "warmed for Python 3.11, but the sync uses 3.12" in said["other"]


def test_bases_whose_tags_name_different_pythons_are_found(judge):
    dockerfile = pattern().replace("FROM runtime\n", RUNTIME.replace("debian AS runtime", "python:3.12-slim"))
    assert "Python 3.11, but the sync uses 3.12" in judge(dockerfile.replace("debian", "python:3.11"))["sync"]


def test_cache_warmed_from_another_project_is_found(judge, locked):
    other = PYPROJECT.replace('"plain", ', "")
    files = {"other/pyproject.toml": other, "other/uv.lock": locked(other)}
    said = judge(pattern(warm=f"COPY other /other\nRUN {CUDA} --project /other"), files=files)
    assert "from another lock" in said["sync"]
    assert "no plain 1.0" in said["sync"]


def test_ignored_source_is_reported_with_its_pattern(judge):
    said = judge(
        pattern(f"{COPY_CACHE}\nCOPY --chown=sky project/pyproject.toml project/uv.lock {PROJECT}/"),
        files={".dockerignore": "# locks\n**/*.lock\n"},
    )
    assert "project/uv.lock is left out by .dockerignore" in said["dockerfile"]
    assert ".dockerignore:2: **/*.lock" in said["dockerfile"]


def test_copy_that_some_builders_refuse_is_a_warning(judge):
    said = judge(
        pattern(f"{SHIP}\nCOPY --link --chown=sky project /srv/a\nCOPY --from=biulder /b /srv/b\nCOPY *.whl /srv/")
    )
    assert list(said) == ["dockerfile"]
    assert said["dockerfile"].startswith("warned")
    assert all(words in said["dockerfile"] for words in ("refuse --link", "did you mean 'builder'", "*.whl is not in"))


def test_sync_that_uv_would_refuse_is_found(judge):
    assert (
        "Dockerfile:8: uv sync finds no pyproject.toml in /b"
        in judge(pattern(warm=f"WORKDIR /b\nRUN {CUDA}"))["dockerfile"]
    )
    assert "Dockerfile:7: the lock has no extra rokm" in judge(pattern(warm=f"RUN {CUDA} --extra rokm"))["sync"]
    assert (
        "did you mean 'cuda'"
        in judge(pattern(), f"- {{id: sync, kind: uv-sync, project: {PROJECT}, extras: cuda2}}")["sync"]
    )


def test_config_fails_on_what_the_dockerfile_sets_and_warns_of_what_its_base_may(judge):
    checks = """
        - {id: right, kind: config, user: sky, env: {UV_CACHE_DIR: /opt/uv-cache}, cmd: [train, -v]}
        - {id: wrong, kind: config, user: root}
        - {id: unset, kind: config, env: {LANG: C}}
    """
    said = judge(pattern(f'{SHIP}\nCMD ["train", "-v"]'), checks)
    assert {name: text[:6] for name, text in said.items()} == {"wrong": "failed", "unset": "warned"}


@pytest.mark.parametrize(
    ("dockerfile", "unsure"),
    [
        (pattern(f"""{SHIP}\nRUN sed -i 's/"plain"/"plain>=2"/' {PROJECT}/pyproject.toml"""), "fresh"),
        (pattern(f"{SHIP}\nRUN tidy --in={PROJECT}"), EVERY),
        (pattern(f"{SHIP}\nWORKDIR {PROJECT}\nRUN /srv/tidy.sh"), EVERY),
        (pattern(f"{SHIP}\nRUN python3 -c \"import os; os.remove('{PROJECT}/uv.lock')\""), "lock tree fresh sync"),
        (pattern(f'{SHIP}\nRUN if [ -n "$CI" ]; then rm {PROJECT}/uv.lock; fi'), "lock tree fresh sync"),
        (pattern(f"{SHIP}\nRUN test -e /x && rm {PROJECT}/uv.lock; true"), "lock tree fresh sync"),
        (pattern(f"{SHIP}\nRUN find {CACHE} -name '*.so' -print0 | xargs -0 rm"), "sync"),
        (pattern(f"{SHIP}\nRUN rm -rf {CACHE}/archive-v0"), "sync"),
        (pattern(warm=f"RUN {WARM} --extra $(cat /etc/accelerator)"), "sync"),
        (pattern(warm=f"RUN --mount=type=cache,target=/c {CUDA} --cache-dir /c && rsync -a /c/ {CACHE}"), "sync"),
        pytest.param(pattern(f"{SHIP}\nWORKDIR {PROJECT}\n" + "RUN /srv/tidy.sh\n" * 600), EVERY, id="600 commands"),
        (pattern(warm=f"RUN with-index 'uv lock && {CUDA}'"), "fresh sync"),
    ],
)
def test_what_only_a_build_can_tell_is_a_warning(judge, dockerfile, unsure):
    said = judge(dockerfile)
    assert list(said) == unsure.split(), said
    assert all(text.startswith("warned") and "only a build can tell" in text for text in said.values()), said
