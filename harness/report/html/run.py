"""report.html: the page of one run."""

import json
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from pydantic import JsonValue

from harness.model.report import CheckResult, Report, Runner, Status
from harness.model.units import count, format_duration, format_size, listing, shortened
from harness.report import text
from harness.report.html import failures, sizes, timeline
from harness.report.html.logs import Logs
from harness.report.html.markup import NOTHING, Html, address, fill, joined, prose
from harness.report.html.page import badge, banner, bullets, definitions, document, moment

_MOST_FAILURES = 50
_MOST_WITH_FACTS = 60  # in a longer list, a check that passed is one line
_MOST_FACTS = 30
_MOST_ITEMS = 12
_MOST_BUDGETS = 30


def render(report: Report, folder: Path | None) -> str:
    verdict, name = text.verdict(report), report.subject.reference or report.scenario.name
    counts = Counter(check.status for check in report.checks)
    figures = [
        *(badge(status, f"{counts[status]} {status}") for status in Status if counts[status]),
        badge(Status.SKIPPED, f"{len(report.not_checked)} not checked") if report.not_checked else NOTHING,
        fill("scenario {}", report.scenario.name) if report.subject.reference else NOTHING,
        fill("took {}", format_duration(report.seconds)),
        moment(report.started_at),
    ]
    spent = sorted(timeline.spendings(report), key=lambda each: each.limit - each.seconds)
    sections = [
        ("Problems", failures.cards(report, Logs(folder), _MOST_FAILURES)),
        ("Not checked", failures.not_checked(report)),
        ("Accepted", failures.accepted(report)),
        ("Notes", bullets(report.notes)),
        ("Timeline", joined([timeline.steps(report), timeline.budgets(spent[:_MOST_BUDGETS])])),
        ("Checks", _checks(report)),
        ("Size", sizes.size(report)),
        ("Slowest imports", sizes.imports(report)),
        ("Record", fill('<div class="panel padded">{}</div>', definitions(_record(report)))),
    ]
    header = banner(verdict, text.scope(report), name, report.reason, figures)
    footer = fill(
        'Written by harness {}. <a href="./report.json">report.json</a> has everything.', report.harness or ""
    )
    return str(document(f"{verdict}: {name}", header, sections, footer))


def _checks(report: Report) -> Html:
    if not report.checks:
        return NOTHING
    is_short = len(report.checks) <= _MOST_WITH_FACTS
    return fill('<ul class="panel rows">\n{}</ul>', joined((_check(check, is_short) for check in report.checks), "\n"))


def _check(check: CheckResult, with_facts: bool) -> Html:
    cells = badge(check.status), check.id, check.kind, prose(check.summary), format_duration(check.seconds)
    line = "{} <span><code>{}</code> <small>{}</small></span> <span>{}</span> <span>{}</span>"
    if with_facts and (evidence := definitions(_evidence(check))):
        return fill('<li><details><summary class="row">' + line + "</summary>{}</details></li>", *cells, evidence)
    return fill('<li class="row">' + line + "</li>", *cells)


def _evidence(check: CheckResult) -> Iterator[tuple[str, object]]:
    yield "advice", check.hint if check.status is Status.PASSED else None
    yield "times", listing((f"{step.name} {format_duration(step.seconds)}" for step in check.steps), 20)
    for name, value in islice(check.facts.items(), _MOST_FACTS):
        if value not in (None, "", [], {}):
            yield name, fill("<samp>{}</samp>", prose(shortened(_fact(value), 3000)))
    yield "log", check.log and fill('<a href="{}">{}</a>', address(check.log), check.log)


def _fact(value: JsonValue, depth: int = 0) -> str:
    """Records get a line each, and anything plainer shares one."""
    if not isinstance(value, dict | list):
        return shortened(value) if isinstance(value, str) else json.dumps(value)
    if depth > 2:
        return "…"
    items = value.items() if isinstance(value, dict) else (("", item) for item in value)
    shown = list(islice(items, _MOST_ITEMS))
    has_lines = not depth and any(isinstance(item, dict | list) for _, item in shown)
    parts = [f"{name}{':' * has_lines} " * bool(name) + _fact(item, depth + 1) for name, item in shown]
    parts += [f"and {len(value) - len(shown)} more"] * (len(value) > len(shown))
    words = ("\n" if has_lines else ", ").join(parts)
    return f"({words})" if depth > 1 else words


def _record(report: Report) -> Iterator[tuple[str, object]]:
    subject, scenario, runner = report.subject, report.scenario, report.runner
    exact = {
        "image": subject.reference,
        "ID": subject.id,
        "digest": subject.in_registry,
        "manifest": subject.manifest_digest if subject.manifest_digest != subject.digest else None,
        "platform": subject.platform,
        "scenario": scenario.name,
        "checks": "discovered in the image" + (", beside its own" if scenario.sha256 else "")
        if scenario.discovered
        else None,
        "its hash": scenario.sha256,
        "run": report.run_id,
    }
    yield from ((label, fill("<code>{}</code>", value)) for label, value in exact.items() if value)
    yield "size", subject.size and format_size(subject.size)
    machine = (runner.engine, runner.cpus and count(runner.cpus, "CPU"), runner.storage)
    yield "target", ", ".join(str(part) for part in (runner.target, *machine) if part)
    yield "namespace", runner.namespace
    yield "node", runner.node
    yield "GPUs", None if report.gate == "lint" else _gpus(runner)
    yield "driver", runner.driver
    yield "passthrough", runner.passthrough


def _gpus(runner: Runner) -> str:
    models = Counter(
        ", ".join(filter(None, (gpu.name, gpu.architecture, format_size(gpu.memory) if gpu.memory else None)))
        for gpu in runner.gpus
    )
    return "; ".join(f"{number} of {model}" for model, number in models.items()) or "none"
