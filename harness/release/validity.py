"""Whether one report, taken by itself, is good enough for the policy."""

from collections.abc import Iterator
from datetime import datetime

from harness.evidence.validity import checked_verdict, not_evidence_because
from harness.model.report import Report, Status, Verdict
from harness.model.units import format_duration, listing
from harness.release.evidence import Evidence
from harness.release.outcome import Refusal, refusal
from harness.release.policy import DISCOVERED, Policy

_CLOCK_SKEW = 300
_AGAIN = "qualify the image again"


def refusals_of(evidence: Evidence, policy: Policy, now: datetime) -> list[Refusal]:
    report = evidence.report
    found = [*_verdict(report), *_scope(report, policy), *_age(report, policy, now), *_scenario(report, policy)]
    found += _accepted(report, policy, now)
    if why := not_evidence_because(report):
        fix = "run `harness qualify --image REF` on an engine or a cluster, and give that report"
        first = refusal("evidence", "is no evidence about an image", "a report that names a digest", why, fix)
        found = [first, *(_verdict(report) if report.gate == "qualify" else ())]
    return [*evidence.signature_errors, *(each.model_copy(update={"report": evidence.name}) for each in found)]


def _verdict(report: Report) -> Iterator[Refusal]:
    if report.verdict is not Verdict.QUALIFIED:
        fix = {
            Verdict.REJECTED: "fix the image, and qualify it again",
            Verdict.INCOMPLETE: "run the whole scenario, without --only, where all of it can run and pass",
        }.get(report.verdict, f"fix the runner, and {_AGAIN}")
        found = ": ".join(filter(None, (report.verdict, report.reason)))
        yield refusal("verdict", f"has the verdict {report.verdict}", "qualified", found, fix)
        return
    verdict, reason = checked_verdict(report)
    if verdict is not Verdict.QUALIFIED:
        yield refusal("verdict", "says qualified, but its checks do not", "checks that passed", reason, _AGAIN)


def _scope(report: Report, policy: Policy) -> Iterator[Refusal]:
    if policy.scope_for(report.scenario.name) != "gpu":
        return
    skipped = [check.id for check in report.checks if check.status is Status.SKIPPED and check.needs_gpu]
    fix = "qualify with --gpu require on a runner with a GPU, or set `scope: cpu-only` in the policy"
    if report.scope != "gpu":
        yield refusal("scope", "is cpu-only", "scope gpu", "no kernel ran on a GPU", fix)
    elif skipped or not report.runner.gpus:
        found = f"{listing(skipped)} skipped for want of a GPU" if skipped else "a runner with no GPU"
        yield refusal("scope", "says scope gpu, but its run does not", "every GPU check run", found, fix)


def _age(report: Report, policy: Policy, now: datetime) -> Iterator[Refusal]:
    try:
        age = (now - datetime.fromisoformat(report.started_at)).total_seconds()
    except (ValueError, TypeError, OverflowError):  # TypeError: it names no time zone
        yield refusal("age", "has no valid date", "a time like 2026-01-02T03:04:05Z", report.started_at[:80], _AGAIN)
        return
    if age > policy.max_age:
        expected = f"a run that started within {format_age(policy.max_age)}"
        yield refusal("age", "is too old", expected, f"{report.started_at}, {format_age(age)} ago", _AGAIN)
    elif age < -_CLOCK_SKEW:
        found, fix = f"{report.started_at}, {format_age(-age)} from now", f"set both machines' clocks, and {_AGAIN}"
        yield refusal("age", "is dated in the future", f"a run before {now:%Y-%m-%dT%H:%M:%SZ}", found, fix)


def _scenario(report: Report, policy: Policy) -> Iterator[Refusal]:
    scenario = report.scenario
    required = policy.scenario(scenario.name)
    # Discovery checks what it finds, so an image that lost its contents has less to fail.
    is_named = required and scenario.name == DISCOVERED and not scenario.sha256
    if scenario.discovered and not (policy.allow_discovery or is_named):
        allow = "accept discovery with `allow_discovery: true` in the policy"
        if scenario.sha256:
            summary, fix = "used `discover`", f"write the checks down (`harness init` prints them), or {allow}"
        else:
            summary, fix = "had no scenario", f"write one with `harness init`, or {allow}"
        yield refusal("scenario", summary, "a written scenario", "checks discovered in the image", fix)
    if required and required.sha256 and scenario.sha256 not in required.sha256:
        summary = f"ran another version of the scenario {scenario.name}"
        fix = "qualify with the pinned file, --set values and host files, or put the new hash in the policy"
        yield refusal("hash", summary, " or ".join(required.sha256), scenario.sha256 or "no hash", fix)


def _accepted(report: Report, policy: Policy, now: datetime) -> Iterator[Refusal]:
    """Past its date a finding counts again: a warning, as ever, only under --strict or in a check that must pass."""
    required = policy.scenario(report.scenario.name)
    must_pass = {*policy.checks, *(required.checks if required else ())}
    for check in report.checks:
        for each in check.accepted:
            what, found = f"{each.code} of {each.subject}", f"{check.id}: {each.summary}\naccepted since: {each.reason}"
            matters = each.severity != "warning" or report.strict or check.id in must_pass
            if not policy.allow_accepted:
                fix = "fix the finding and qualify again, or take `allow_accepted: false` out of the policy"
                yield refusal("accepted", f"accepts {what}", "no accepted finding", found, fix)
            elif matters and each.until and each.until < now.date():
                fix = f"fix the finding, or move `until` in the scenario; then {_AGAIN}"
                yield refusal(
                    "accepted", f"accepted {what} only until {each.until}", "an acceptance that holds", found, fix
                )


def format_age(seconds: float) -> str:
    if seconds < 3600:
        return format_duration(round(seconds) or seconds)
    hours, minutes = divmod(int(seconds) // 60, 60)
    parts = ((hours // 24, "d"), (hours % 24, "h")) if hours >= 48 else ((hours, "h"), (minutes, "m"))
    return "".join(f"{number}{unit}" for number, unit in parts if number)
