import os
import time

import pytest

from harness.image.buildkit import find_client
from harness.image.progress import Watch
from tests.support.cli import eventually

BUILT = "- {id: built, kind: file, path: /built, contains: '%s'}"


@pytest.fixture
def build(harness, images):
    def build(lines, keys="", checks=BUILT % "yes", *args, env=None):
        harness.write("context/Dockerfile", f"FROM {images.base} AS first\n{lines}\n")
        top = f"image: {images.name(harness.folder.name.lower().replace('_', ''))}\nbuild: {{context: context, {keys}}}"
        return harness.qualify(None, checks, *args, top=top, env=env)

    return build


@pytest.fixture
def buildkit():
    if not find_client():
        pytest.skip("no docker client on PATH has BuildKit")


def build_log(run):
    return next(run.out.rglob("build.log")).read_text()


@pytest.mark.usefixtures("buildkit")
def test_buildkit_is_used_where_a_client_has_it_and_secrets_stay_out_of_the_log(build, harness):
    harness.write("token", "from-a-file-123\n")
    lines = "RUN --mount=type=secret,id=a --mount=type=secret,id=b cat /run/secrets/* && echo yes > /built"
    run = build(
        f"{lines} # {harness.folder}",
        "secrets: [{id: a, src: token}, 'id=b,env=OTHER']",
        env={"OTHER": "from-a-variable"},
    )
    assert run.expect(0).statuses["built"] == "passed"
    assert "***" in build_log(run)
    assert "from-a-" not in run.everything()


def test_classic_builder_is_used_with_no_client_and_takes_args_and_target(build, harness):
    harness.write("context/.dockerignore", "ignored\n")
    harness.write("context/ignored", "")
    lines = "ARG WORD\nRUN --no-such-flag true"
    assert "the build failed" in build(lines, env={"PATH": os.devnull}).expect(2).stderr
    lines = "ARG WORD\nCOPY . /context\nRUN echo $WORD $(ls /context) > /built\nFROM first\nRUN rm /built"
    run = build(lines, "args: {WORD: 3.10}, target: first", BUILT % "3.10 Dockerfile", env={"PATH": os.devnull})
    assert "classic builder" in build_log(run.expect(0))


@pytest.mark.parametrize("builder", ["classic", "auto"])
def test_failed_build_shows_the_step_and_what_it_said(build, builder):
    run = build("RUN echo no such wheel | tr a-z A-Z; exit 9", f"builder: {builder}").expect(2)
    assert "RUN echo no such wheel" in run.report["error"]["summary"]
    assert "NO SUCH WHEEL" in run.stderr
    assert (run.report["verdict"], run.statuses["built"]) == ("error", "skipped")


def test_dockerfile_that_needs_buildkit_says_so(build):
    assert "buildx" in build("RUN --mount=type=cache,target=/c true", "builder: classic").expect(2).stderr


@pytest.mark.parametrize("builder", ["classic", "auto"])
def test_build_that_goes_silent_is_given_up(build, images, builder):
    run = build("RUN sleep 612", f"builder: {builder}", BUILT % "yes", "--stall-timeout", "4s").expect(2)
    assert "the build made no progress for 4s" in run.stderr
    eventually(lambda: not [c for c in images.client.api.containers(all=True) if "sleep 612" in c["Command"]])


def test_work_that_keeps_making_progress_outlasts_the_stall_timeout():
    steps = Watch(2, print, print).items("build", lambda: (time.sleep(0.1) for _ in range(25)))
    assert len(list(steps)) == 25


def test_missing_dockerfile_is_named(build):
    assert "there is no Dockerfile at" in build("", "dockerfile: Other").expect(2).stderr


def test_source_is_linted_first_but_the_real_image_has_the_last_word(build):
    run = build('RUN rm -f /built && printf yes > "$(echo /built)"').expect(0)  # lint sees only the removal
    assert run.statuses == {"lint.built": "warned", "built": "passed"}
    assert [step["name"] for step in run.report["steps"]][:2] == ["lint", "build"]
