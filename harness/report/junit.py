"""The report as JUnit XML."""

from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from harness.model.report import CheckResult, Finding, NotChecked, Report, Status, Verdict
from harness.report import text

_ELEMENTS = {Status.FAILED: "failure", Status.ERROR: "error", Status.SKIPPED: "skipped"}


def render(report: Report) -> str:
    checks = [*report.checks, *map(_as_skipped, report.not_checked), *_run_itself(report)]
    counts = Counter(check.status for check in checks)
    name = text.one_line(report.scenario.name)
    totals = {
        "tests": str(len(checks)),
        "failures": str(counts[Status.FAILED]),
        "errors": str(counts[Status.ERROR]),
        "time": f"{report.seconds:.3f}",
    }
    suites = Element("testsuites", {"name": "harness", **totals})
    more = {"skipped": str(counts[Status.SKIPPED]), "timestamp": report.started_at.removesuffix("Z")}
    suite = SubElement(suites, "testsuite", {"name": name, **totals, **more})
    properties = SubElement(suite, "properties")
    subject = report.subject
    facts = {"verdict": report.verdict, "scope": report.scope, "image": subject.reference, "id": subject.id}
    for key, value in facts.items():
        if value:
            SubElement(properties, "property", name=key, value=text.one_line(value))
    for check in checks:
        case = SubElement(
            suite, "testcase", name=check.id, classname=f"{name}.{check.kind}", time=f"{check.seconds:.3f}"
        )
        body = text.details(text.detail_rows(check))
        if check.status in _ELEMENTS:
            SubElement(case, _ELEMENTS[check.status], message=text.one_line(check.summary)).text = body or None
        else:
            SubElement(case, "system-out").text = f"{check.status}: {text.one_line(check.summary)}\n{body}".strip()
    indent(suites)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(suites, encoding="unicode")}\n'


def _as_skipped(entry: NotChecked) -> CheckResult:
    summary = f"not checked: {entry.summary}"
    return CheckResult(id=entry.id, kind=entry.kind, status=Status.SKIPPED, summary=summary, hint=entry.fix)


def _run_itself(report: Report) -> list[CheckResult]:
    """JUnit readers show skips as green, so a run that did not qualify always has a red case."""
    is_red = any(check.status in (Status.FAILED, Status.ERROR) for check in report.checks)
    if report.verdict is Verdict.QUALIFIED or (is_red and not report.error):
        return []
    problems = (Finding.model_validate(report.error),) if report.error else ()
    summary = f"{report.verdict}: {report.reason}"
    return [CheckResult(id="verdict", kind="run", status=Status.ERROR, summary=summary, problems=problems)]
