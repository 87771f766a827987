"""Where an image's bytes are, and which imports take its start-up time."""

from collections.abc import Callable, Iterator, Sequence

from harness.model.report import CheckResult, Report
from harness.model.units import count, format_duration, format_size, shortened
from harness.report.html.markup import NOTHING, Html, fill, joined
from harness.report.html.page import aside, table
from harness.report.html.timeline import bar, row

_MOST_LAYERS, _MOST_PACKAGES, _MOST_IMPORTS, _MOST_CHECKS = 15, 12, 10, 5
_Item = tuple[Html, float]


def size(report: Report) -> Html:
    if not (contents := report.contents):
        return NOTHING
    layers = [(_label(f"step {each.step}", each.command), each.size) for each in contents.layers or ()]
    packages = [
        (fill("{} <span>{}, {}</span>", *map(_short, (each.name, each.version, each.manager))), each.size)
        for each in contents.packages or ()
        if each.size
    ]
    packages.sort(key=lambda item: -item[1])
    if packages and not contents.compressed and (rest := (contents.size or 0) - sum(n for _, n in packages)) > 0:
        packages.append((fill("<span>in no listed package</span>"), rest))
    heading = "Compressed" if contents.compressed else "Size"
    return joined(
        [
            _chart("Size by layer", "layer", heading, layers, _MOST_LAYERS, _bytes),
            _chart("Size by package", "package", "Size", packages, _MOST_PACKAGES, _bytes),
        ]
    )


def imports(report: Report) -> Html:
    checks = [check for check in report.checks if check.kind == "imports" and check.steps]
    checks.sort(key=lambda check: -(check.work_seconds or 0))
    return joined(part for check in checks[:_MOST_CHECKS] for part in _imports(check))


def _imports(check: CheckResult) -> Iterator[Html]:
    steps = sorted(check.steps, key=lambda step: -step.seconds)
    items = [(fill("{}", _short(step.name)), step.seconds) for step in steps]
    yield _chart(f"Slowest imports of {check.id}", "module", "Time", items, _MOST_IMPORTS, format_duration)
    words = f"{check.id}: a module's time includes what it was the first to import."
    if isinstance(bytecode := check.facts.get("bytecode"), dict):
        modules, seconds = bytecode.get("compiled"), bytecode.get("saves_seconds")
        if modules and isinstance(modules, int) and isinstance(seconds, int | float):
            words += f" {count(modules, 'module')} had no bytecode, which would save about {format_duration(seconds)}."
    yield aside(words)


def _chart(name: str, noun: str, unit: str, items: Sequence[_Item], most: int, spell: Callable[[float], str]) -> Html:
    """The largest keep their order, and the rest share a row."""
    kept = set(sorted(range(len(items)), key=lambda place: -items[place][1])[:most])
    shown = [item for place, item in enumerate(items) if place in kept]
    if rest := [amount for place, (_, amount) in enumerate(items) if place not in kept]:
        shown.append((fill("<span>{}</span>", count(len(rest), f"other {noun}")), sum(rest)))
    whole = max(sum(amount for _, amount in items), 1e-9)
    rows = (row(label, bar(0, amount, whole, "quiet"), spell(amount)) for label, amount in shown)
    return table(name, (noun.capitalize(), f"Share of {spell(whole)}", unit), rows, "bars shares")


def _label(step: str, command: str) -> Html:
    return fill("<span>{}</span> <code>{}</code>", step, shortened(command, 160))


def _short(text: str) -> str:
    return shortened(text, 80)


def _bytes(amount: float) -> str:
    return format_size(round(amount))
