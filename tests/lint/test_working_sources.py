"""Dockerfiles that mean the same, however they are written, pass with no warning."""

import pytest

from tests.support.images import CACHE, COPY_METADATA, PROJECT, WARM
from tests.support.source import SHIP, pattern

WORKING = {
    "the pattern": pattern(),
    "variables, JSON and lower case": r"""
        ARG BASE=debian
        ARG ROOT=/opt
        from ${BASE} as Warm
        arg ROOT
        arg EXTRA
        env UV_CACHE_DIR ${ROOT}/cache
        workdir $ROOT
        workdir build
        copy ["project/pyproject.toml", "project/uv.lock", "./"]
        run ["sh", "-c", "uv sync --locked --extra=\"${EXTRA:-CUDA}\""]
        from ${BASE}
        arg ROOT NAME=sky
        env APP="${ROOT}/app" \
            # a comment within
            XDG_CACHE_HOME=/var/cache
        run groupadd -g 1500 $NAME && useradd -u 1500 -g $NAME $NAME
        copy --from=warm --chown=1500 $ROOT/cache /var/cache/uv/
        copy --from=0 --chown=1500:1500 /opt/build/*.toml /opt/build/uv.loc[k] ${APP}/
        user 1500
    """,
    "one stage that tidies up": """
        FROM debian
        COPY --from=ghcr.io/astral-sh/uv:0.9 /uv /uvx /usr/local/bin/
        WORKDIR /opt/app
        RUN apt-get update && apt-get install -y git && rm -rf /var/lib/apt/lists/*
        COPY project/ .
        RUN set -eux; adduser --disabled-password --gecos '' sky; \\
            export UV_CACHE_DIR=/home/sky/.cache/uv; \\
            uv sync --frozen --no-install-project --extra cuda; \\
            for junk in src .venv; do rm -r "$junk"; done; \\
            chown -R sky: . /home/sky
        USER sky
    """,
    "heredocs and mounts": """
        # syntax=docker/dockerfile:1
        FROM debian AS builder
        RUN --mount=type=cache,target=/root/.cache/uv --mount=type=bind,source=project,target=/src <<EOT
        set -e
        cd /src
        UV_PROJECT_ENVIRONMENT=/tmp/venv uv sync --frozen \\
            --all-extras --no-extra rocm
        mkdir -p /out && cp -a "$(uv cache dir)" /out/cache
        EOT
        FROM debian
        RUN useradd -u 1000 sky
        COPY <<-'END' /etc/uv/uv.toml
        \tcache-dir = "/srv/cache"
        \tEND
        COPY --link --from=builder --chown=1000:1000 /out/cache /srv/cache
        COPY --link --chown=1000:1000 --chmod=644 project/pyproject.toml /opt/app/pyproject.toml
        COPY --link --chown=1000:1000 project/uv.lock /opt/app/uv.lock
        USER sky:sky
    """,
    "another escape, and owners that are inherited": """
        # escape=`
        FROM debian AS base
        RUN useradd --create-home sky `
         && install -d -o sky -g sky /opt/app
        USER sky
        FROM base AS builder
        COPY --chown=sky project /home/sky/work
        RUN (cd ~/work && uv sync --frozen --no-dev) && uv --directory ~/work sync --frozen --extra cuda `
         && cp ~/work/pyproject.toml ~/work/uv.lock /opt/app
        FROM base
        COPY --from=builder /opt/app /opt/app
        COPY --from=builder --chown=sky /home/sky/.cache /home/sky/.cache
    """,
    "a script, and a link": pattern(
        f"COPY --from=builder --chown=sky:sky {CACHE} /data/uv\nRUN ln -s /data/uv {CACHE}\n{COPY_METADATA}",
        'COPY <<"E" /warm.sh\n#!/bin/sh\nuv sync --frozen --extra "$1"\nE\nRUN bash /warm.sh cuda',
    ),
    "an open cache": pattern(f"COPY --from=builder {CACHE} {CACHE}\nRUN chmod -R 777 {CACHE}\n{COPY_METADATA}"),
    "excluded and optional sources": pattern(f"{SHIP}\nCOPY --chown=sky --exclude=src project {PROJECT}\nCOPY project/uv.lock absent* /srv/"),
    "commands elsewhere": pattern(f"{SHIP}\nRUN curl -o /usr/local/bin/x https://example.com{PROJECT} && cat {PROJECT}/uv.lock > /dev/null"),
    "a guarded sync": pattern(warm=f"RUN test -f uv.lock && {WARM} --extra cuda && case $X in a|b) echo;; *) true;; esac"),
    "a retried sync, and tidying": pattern(warm=f"RUN for i in 1 2; do {WARM} --extra cuda && break; done; uv pip list; find /opt -name '*.pyc' -delete"),
    "a cache copied out of its mount": pattern(warm=f"RUN --mount=type=cache,target=/c {WARM} --extra cuda --cache-dir /c\nRUN --mount=type=cache,target=/c cp -a /c {CACHE}"),
    "a stage that nothing uses": pattern().replace("FROM runtime\n", "FROM debian AS unused\nCOPY absent /\nFROM runtime\n"),
    "Windows line ends": pattern().replace("\n", "\r\n"),
}  # fmt: skip


@pytest.mark.parametrize("dockerfile", WORKING.values(), ids=WORKING)
def test_working_dockerfile_passes(judge, dockerfile):
    assert judge(dockerfile) == {}


def test_whole_folder_copy_passes_when_dockerignore_narrows_it(judge):
    ignore = "*\n!project/pyproject.toml\n!/project/*.lock\n"
    assert (
        judge(pattern(f"{SHIP}\nCOPY --chown=sky:sky project {PROJECT}"), files={"Dockerfile.dockerignore": ignore})
        == {}
    )


def test_target_and_args_of_the_scenario_are_followed(judge):
    dockerfile = pattern(warm=f"ARG EXTRA=rocm\nRUN {WARM} --extra $EXTRA").replace(
        "FROM runtime\n", "FROM runtime AS shipped\n"
    )
    assert judge(dockerfile + "FROM scratch\n", build="target: shipped, args: {EXTRA: cuda}") == {}


def test_system_file_is_left_to_the_base(judge):
    assert "base image, debian" in judge(pattern(), "- {id: python, kind: file, path: /usr/bin/python3}")["python"]


@pytest.mark.parametrize("source", ["extra[s]/", "pip.con[f]", "pip.con?", "pip.conf*"])
def test_source_that_is_made_optional_may_be_absent(judge, source):
    assert judge(pattern(f"{SHIP}\nCOPY {source} /srv/")) == {}
    assert "is not in the build context" in judge(pattern(f"{SHIP}\nCOPY {source} /srv/"), build="builder: classic")["dockerfile"]  # fmt: skip
