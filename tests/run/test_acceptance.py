"""`accept`, `discover: true` and --strict, from the scenario to the promotion."""

import json
from datetime import UTC, date, datetime, timedelta

import pytest

from harness.checks.base import Outcome, judged
from harness.model.report import Finding, Status
from harness.report.acceptance import Acceptance
from harness.scenario.accept import Accept
from tests.support.venvs import Venv, found_by, image_of
from tests.support.wheels import wheel

TODAY = datetime.now(UTC).date()
LATER, EARLIER = TODAY + timedelta(days=30), TODAY - timedelta(days=2)
MISSING = "- {id: model, kind: file, path: /no/model.bin}\n- {id: after, kind: command, run: 'true', needs: model}"
WARNS = "- {id: model, kind: file, path: /no/model.bin, severity: warning}\n- {id: after, kind: command, run: 'true', needs: model}"
OWN = "- {id: shell, kind: file, path: /bin/sh}"


def accept(code="file.missing", **more):
    return "accept: " + json.dumps([{"code": code, "reason": "it is mounted", **more}], default=str)


@pytest.fixture(scope="module")
def image(images):
    """Its only fault: the command of awscli fails on an old core."""
    script = {
        "awscli/__init__.py": "",
        "awscli/driver.py": "from core import new",
        "awscli-1.0.data/scripts/aws": "#!python\nimport awscli.driver",
    }
    venv = Venv(wheel("core", {"core.py": ""}), wheel("awscli", script, requires=["core>=2"]))
    return image_of(images, {"app": venv}, "ENV PATH=/venvs/app/bin:$PATH UV_CACHE_DIR=")


def test_accepted_finding_leaves_the_status_and_shows_in_every_view(harness):
    run = harness.local(MISSING, top=accept(subject="/no/*", until=LATER)).expect(0)
    assert run.statuses == {"model": "passed", "after": "passed"}
    (accepted,) = run["model"]["accepted"]
    assert (run["model"]["problems"], accepted["subject"], accepted["until"]) == ([], "/no/model.bin", str(LATER))
    views = [run.stdout, *(path.read_text() for path in run.out.iterdir() if path.is_file())]
    assert len(views) == 5
    assert all("it is mounted" in view for view in views)


def test_expired_acceptance_counts_again(harness):
    run = harness.local(MISSING, top=accept(until=EARLIER)).expect(1)
    assert run.statuses == {"model": "failed", "after": "skipped"}
    assert f"accepted until {EARLIER}" in run.stdout


def test_entry_for_another_subject_takes_nothing_and_is_a_warning(harness):
    run = harness.local(MISSING, top=accept(subject="/other/*")).expect(1)
    assert found_by(run, "accept") == [("warning", "accept.unused", "file.missing")]


def test_entry_whose_check_could_not_run_is_no_warning(harness):
    assert "accept" not in harness.local(f"{OWN}\n- kind: gpu", top=accept("gpu.framework")).expect(0).statuses


def test_unused_entry_is_no_evidence(harness):
    assert harness.local("- kind: gpu", top=accept()).expect(3).report["reason"] == "nothing was checked"


@pytest.mark.parametrize(
    ("check", "code"),
    [
        ("{kind: command, run: [/no/program]}", "command.cannot-start"),
        ("{kind: command, run: 'false', stdout: ready}", "command.exit"),
        ("{kind: imports, python: /no/python, modules: [os]}", "python.missing"),
        ("{kind: uv-sync, project: /no/project}", "file.missing"),
        ("{kind: uv-lock, project: /no/project}", "file.missing"),
    ],
)
def test_what_a_finding_kept_from_being_checked_is_not_accepted_into_a_pass(harness, check, code):
    run = harness.local(f"{OWN}\n- {check}", top=accept(code)).expect(3)
    assert (run.report["checks"][1]["status"], run.report["checks"][1]["accepted"][0]["code"]) == ("skipped", code)


def test_budget_is_judged_once_the_failure_is_accepted(harness):
    run = harness.local(
        "- {id: slow, kind: command, run: 'sleep 0.1; false', budget: 1ms}", top=accept("command.exit")
    ).expect(1)
    assert found_by(run, "slow") == [("error", "budget.exceeded", "slow")]


def finding(subject, severity=None):
    return Finding(code="file.missing", subject=subject, severity=severity, summary=subject)


@pytest.mark.parametrize(
    ("outcome", "status"),
    [
        (judged([finding("a"), finding("b")], ""), Status.FAILED),
        (judged([finding("a"), finding("b", "warning")], ""), Status.WARNED),
        (judged([finding("a"), finding("a", "unknown")], ""), Status.ERROR),
        (judged([finding("a"), finding("a"), finding("hidden")], "", most=2), Status.SKIPPED),
        (judged([finding("a"), finding("b", "warning")], "", unchecked=Outcome(Status.SKIPPED, "")), Status.SKIPPED),
    ],
)
def test_status_follows_from_what_is_left(outcome, status):
    rules = Acceptance([Accept(code="file.missing", subject="a", reason="why")])
    once = rules.applied(outcome)
    assert (once.status, rules.applied(once)) == (status, once)


@pytest.mark.parametrize(("today", "status"), [(date(2027, 3, 1), Status.PASSED), (date(2027, 3, 2), Status.FAILED)])
def test_acceptance_holds_through_its_last_day(today, status):
    entry = Accept.model_validate({"code": "file.missing", "reason": "why", "until": "2027-03-01"})
    assert Acceptance([entry], today=today).applied(judged([finding("a")], "")).status is status


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("{code: file.mising, reason: x}", "did you mean 'file.missing'"),
        ("{code: file.missing}", "reason: this key is required"),
        ("{code: file.missing, reason: ' '}", "say why"),
        ("{code: file.missing, reason: x, until: 2027-02-30}", "is not a date"),
        ("{code: file.missing, reason: x, until: soon}", "is not a date"),
        ("{code: elf.not-checked, reason: x}", "cannot be accepted"),
    ],
)
def test_bad_entry_names_its_line(harness, entry, words):
    run = harness.local(OWN, top=f"accept:\n  - {{code: file.type, reason: x}}\n  - {entry}").expect(2)
    assert ".yaml:5:" in run.stderr
    assert words in run.stderr


def test_entries_of_an_extended_scenario_add_up(harness):
    harness.write("base.yaml", f"version: 1\n{accept()}\n")
    checks = f"{MISSING}\n- {{kind: command, run: 'false'}}"
    assert (
        "2 findings accepted"
        in harness.local(checks, top=f"extends: base.yaml\n{accept('command.exit')}").expect(0).report["reason"]
    )


def test_strict_fails_a_warning_and_still_runs_what_needs_it(harness):
    harness.local(WARNS).expect(0)
    run = harness.local(WARNS, "--strict").expect(1)
    assert (run.statuses, run.report["strict"]) == ({"model": "failed", "after": "passed"}, True)
    harness.local(WARNS, "--strict", top=accept()).expect(0)


def test_lint_takes_strict_and_accept(harness):
    harness.write("Dockerfile", "FROM scratch\nCOPY --from=bulder /a /a\n")
    harness.run("lint", "--context", ".").expect(0)
    harness.run("lint", "--context", ".", "--strict").expect(1)
    harness.write("harness.yaml", f"version: 1\nbuild: {{context: .}}\n{accept('dockerfile.unknown-stage')}\n")
    assert "it is mounted" in harness.run("lint", "--strict").expect(0).stdout


def test_own_check_replaces_the_discovered_one_and_may_need_another(harness, image):
    checks = """
        - {id: packages-app, kind: packages, python: /venvs/app, consistent: false, absent: torch}
        - {id: mine, kind: command, run: 'true', needs: imports-app}
        - {id: lost, kind: command, run: 'true', venv_from: sync}
    """
    run = harness.qualify(image, checks, top="discover: true").expect(3)
    assert [run.statuses[name] for name in ("packages-app", "imports-app", "mine", "lost")] == ["passed"] * 3 + [
        "skipped"
    ]
    assert "needs sync, which was not discovered" in run.says("lost")


def test_discover_with_no_checks_rejects_as_discovery_does(harness, image):
    harness.write("harness.yaml", f"version: 1\ndiscover: true\n{accept('packages.conflict', until=EARLIER)}\n")
    assert harness.qualify(image).expect(1).failed == ["packages-app"]


def test_discovery_and_acceptance_reach_promotion(harness, image, registry):
    harness.env["DOCKER_CONFIG"] = str(harness.write("docker/config.json", registry.docker_config()).parent)
    run = harness.qualify(
        image, OWN, top=f"discover: true\n{accept('packages.conflict', subject='awscli*', until=LATER)}"
    ).expect(0)
    assert run.report["scenario"]["discovered"]

    def promote(policy, *args):
        path = harness.write("policy.yaml", f"version: 1\nscope: cpu-only\n{policy}\n")
        return harness.run(
            "promote",
            "--report",
            run.out / "report.json",
            "--to",
            f"{registry.address}/app:stable",
            "--policy",
            path,
            *args,
        )

    assert "allow_discovery: true" in promote("").expect(1).stdout
    assert (
        "accepts packages.conflict of awscli"
        in promote("allow_discovery: true\nallow_accepted: false").expect(1).stdout
    )
    pinned = f"allow_discovery: true\nscenarios: {{name: test, sha256: {'0' * 63}a}}"
    assert "another version of the scenario" in promote(pinned).expect(1).stdout
    promoted = promote("allow_discovery: true", "--apply").expect(0).stdout
    assert "promoted" in promoted
    assert "it is mounted" in promoted
    (run.out / "report.json").write_text(json.dumps(run.report).replace(str(LATER), str(EARLIER)))
    assert f"only until {EARLIER}" in promote("allow_discovery: true").expect(1).stdout


@pytest.mark.parametrize(
    ("check", "code"),
    [
        ('{kind: command, run: "false\\necho never"}', "command.exit"),
        ("{kind: command, run: no-such-tool}", "command.exit"),
        ("{kind: file, path: /no/config, not_contains: password}", "file.missing"),
        ("{kind: file, path: /etc, not_contains: root}", "file.type"),
        ("{kind: tree, path: /no/folder, forbid: '*.pem'}", "file.missing"),
    ],
)
def test_keys_and_lines_that_were_never_reached_are_not_accepted_into_a_pass(harness, check, code):
    assert harness.local(f"- {check}\n{OWN}", top=accept(code)).expect(3).report["checks"][0]["status"] == "skipped"


def test_accepting_one_forbidden_file_leaves_the_others(harness):
    folder = harness.write("app/cacert.pem", "").parent
    check, top = (
        f"- {{id: keys, kind: tree, path: {folder}, forbid: '*.pem'}}",
        accept("tree.forbidden", subject="*/cacert.pem"),
    )
    harness.local(check, top=top).expect(0)
    harness.write("app/deploy.pem", "")
    assert [each["subject"] for each in harness.local(check, top=top).expect(1)["keys"]["problems"]] == [
        f"{folder}/deploy.pem"
    ]


def test_accepted_finding_of_a_warning_check_is_a_warning(harness):
    assert harness.local(WARNS, top=accept()).expect(0)["model"]["accepted"][0]["severity"] == "warning"
