"""Every known fault on a real image, with no scenario and with one. `make gallery` prints what was found."""

import json
from functools import cache

import pytest

from tests.gallery import parts
from tests.gallery.broken import BROKEN
from tests.gallery.working import WORKING
from tests.support.cli import Harness

pytestmark = pytest.mark.gallery

FAULTS = range(1, 26)
MOVED_TAG = 12  # no image can show it
FOUND = {"discovery": {}, "scenario": {}}  # by fault, the statuses of its findings


def each(images):
    return pytest.mark.parametrize("broken", images, ids=lambda broken: f"{broken.fault:02} {broken.name}")


@pytest.fixture(scope="module")
def qualify(images, tmp_path_factory):
    @cache
    def run(build, check=None, top=""):
        checks = check and f"- {{id: only, kind: {check}}}"
        return Harness(tmp_path_factory.mktemp("gallery")).qualify(build(images), checks, top=top)

    return run


def finding(run, broken):
    """The status of the check that has both the cause and the fix, in one problem."""
    statuses = {
        check["status"]
        for check in run.report["checks"]
        for problem in check["problems"]
        if broken.cause in f"{problem['summary']}\n{problem['found']}" and broken.fix in problem["fix"]
    }
    return min(statuses & {"failed", "warned"}, default=None)


@pytest.mark.parametrize("name", WORKING)
def test_working_image_is_qualified_quietly(qualify, name):
    run = qualify(WORKING[name].build).expect(0)
    assert "warned" not in run.statuses.values(), run.stdout


@each([broken for broken in BROKEN if broken.is_discovered])
def test_discovery_names_the_cause_and_the_fix(qualify, broken):
    run = qualify(broken.build)
    status = finding(run, broken)
    assert status, run.stdout + run.stderr
    run.expect({"failed": 1, "warned": 0}[status])  # with a warning, nothing else may reject it
    assert not finding(qualify(WORKING[broken.twin].build).expect(0), broken)
    assert [secret for secret in parts.SECRETS if secret in run.everything()] == []
    FOUND["discovery"].setdefault(broken.fault, set()).add(status)


@each([broken for broken in BROKEN if broken.check])
def test_scenario_rejects_it_and_not_its_twin(qualify, broken):
    run = qualify(broken.build, broken.check).expect(1)
    assert finding(run, broken) == "failed", run.stdout
    qualify(WORKING[broken.twin].build, broken.check, broken.twin_top).expect(0)
    FOUND["scenario"].setdefault(broken.fault, set()).add("failed")


def test_promotion_refuses_a_tag_that_has_moved(harness, images, registry):
    name = images.name("moving:candidate", registry.address)
    harness.env["DOCKER_CONFIG"] = str(harness.write("docker/config.json", registry.docker_config()).parent)

    def pushed(build):
        harness.write("context/Dockerfile", f"FROM scratch\nCOPY Dockerfile /\nLABEL build={build} {images.label}\n")
        top = f"image: {name}\nbuild: {{context: context, push: true}}"
        return harness.qualify(None, "- {kind: file, path: /Dockerfile}", top=top).expect(0)

    policy = harness.write("policy.yaml", "version: 1\nscenarios: [test]\nscope: cpu-only\n")
    report = pushed("tested").out / "report.json"
    promote = ("promote", "--report", report, "--from", name, "--policy", policy, "--to", name.replace("candidate", "stable"), "--json")  # fmt: skip
    harness.run(*promote).expect(0)
    pushed("untested")
    refusal = harness.run(*promote).expect(1).stdout
    assert json.loads(report.read_text())["subject"]["digest"][:19] in refusal
    FOUND["scenario"][MOVED_TAG] = {"failed"}


def test_every_fault_is_found_with_a_scenario(capsys):
    discovered, gated = FOUND["discovery"], FOUND["scenario"]
    lines = [f"{n:5}  {', '.join(sorted(discovered.get(n, '-'))):16} {', '.join(gated.get(n, '-'))}" for n in FAULTS]
    with capsys.disabled():
        print("\n\nfault  no scenario      scenario", *lines, sep="\n")  # noqa: T201
    assert sorted(gated) == list(FAULTS)
