"""What went wrong in a run, with enough to act on."""

from collections.abc import Iterable, Iterator, Sequence

from harness.model.report import CheckResult, Finding, NotChecked, Problem, Report, Status
from harness.model.units import count
from harness.report import text
from harness.report.html.logs import Logs
from harness.report.html.markup import NOTHING, Html, address, fill, joined, prose
from harness.report.html.page import aside, badge, definitions, tone

_MOST_FOLDED = 50


def cards(report: Report, logs: Logs, most: int) -> Html:
    checks = text.troubled(report)
    shown = [_card(*each) for each in explained(report, checks[:most], logs)]
    return joined([*shown, the_rest(len(checks) - most, "report.json")], "\n")


def explained(
    report: Report, checks: Iterable[CheckResult], logs: Logs, within: str = ""
) -> Iterator[tuple[str, str, str, Html]]:
    """The state, name, summary and details of what stopped the run, and of each of these checks."""
    if report.error:
        body = joined([details_of(report.error), _log_of_last_step(report, logs, within)])
        yield "error", "the run stopped", report.error.summary, body
    for check in checks:
        if check.log:
            log = logs.quoted(check.log, within)
        else:  # a build that fails is reported as a boot that did
            log = _log_of_last_step(report, logs, within) if check.kind == "boot" else NOTHING
        is_repeated = len(check.problems) > 1 and check.summary.startswith(check.problems[0].summary)
        summary = count(len(check.problems), "finding") if is_repeated else check.summary
        yield check.status, check.id, summary, joined([_problems(check), log])


def details_of(problem: Problem) -> Html:
    rows = [
        (label, words if label == "fix" else fill("<samp>{}</samp>", prose(words)))
        for label, words in text.problem_rows(problem)
    ]
    if isinstance(problem, Finding) and problem.code:
        rows.append(("code", fill("<code>{}</code>, subject <code>{}</code>", problem.code, problem.subject)))
    return definitions(sorted(rows, key=lambda row: row[0] != "fix"))


def accepted(report: Report) -> Html:
    rows = definitions((check.id, words) for check in report.checks for _, words in text.accepted_rows(check.accepted))
    return fill('<div class="panel padded">{}</div>', rows) if rows else NOTHING


def the_rest(number: int, place: str) -> Html:
    return aside(f"{number} more in {place}.") if number > 0 else NOTHING


def not_checked(report: Report) -> Html:
    def card(entry: NotChecked) -> Html:
        rerun = entry.rerun and fill('<code class="command">{}</code>', entry.rerun)
        log = entry.log and fill('<a href="{}">{}</a>', address(entry.log), entry.log)
        told = details_of(Problem.model_validate(entry.model_dump()))
        return _card(
            Status.SKIPPED, entry.id, entry.summary, joined([told, definitions([("rerun", rerun), ("log", log)])])
        )

    return joined(map(card, report.not_checked))


def _card(state: str, name: str, summary: str, body: Html) -> Html:
    card = '<article class="card {}"><h3>{} {}</h3><p>{}</p>{}</article>'
    return fill(card, tone(state), badge(state), name, prose(summary), body)


def _problems(check: CheckResult) -> Html:
    parts = [_group(group, check.summary) for group in text.by_code(check.problems)]
    rerun = check.rerun and fill('<code class="command">{}</code>', check.rerun)
    last = definitions([("fix", None if check.problems else check.hint), ("rerun", rerun)])
    return joined([*parts, last])


def _group(group: Sequence[Finding], told: str) -> Html:
    """The first finding of a code in full, and the others folded under it."""

    def shown(finding: Finding, line: str) -> Html:
        return joined(
            [fill('<p class="problem">{}</p>', prose(line)) if line != told else NOTHING, details_of(finding)]
        )

    first, *rest = group
    folded = joined(
        [
            *(shown(each, each.summary) for each in rest[:_MOST_FOLDED]),
            the_rest(len(rest) - _MOST_FOLDED, "report.json"),
        ]
    )
    more = fill('<details class="more"><summary>{} more of this code</summary>{}</details>', len(rest), folded)
    return joined([shown(first, text.group_line(group)), more if rest else NOTHING])


def _log_of_last_step(report: Report, logs: Logs, within: str) -> Html:
    if steps := [step.name for step in report.steps if step.name != "cleanup"]:
        return logs.quoted(f"logs/{report.run_id}/{steps[-1]}.log", within, is_open=True)
    return NOTHING
