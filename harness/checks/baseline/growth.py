"""Whether the image has grown, and in which layers and packages."""

from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any

from harness.checks.baseline.margins import IGNORE, allowed
from harness.checks.baseline.part import Gap, Part
from harness.checks.size.commands import named
from harness.model.report import Contents, Finding, Layer, Report
from harness.model.units import format_size, parse_size

KEY = "max_growth"
_MOST_NAMED, _MOST_FACTS, _MOST_LAYERS = 3, 20, 500
_WORTH_NAMING = 0.05  # of the growth


def compare(before: Report, after: Report, margin: str) -> Part:
    old, new = before.contents or Contents(), after.contents or Contents()
    if isinstance(sizes := _sizes(before, after), Gap):
        return Part(gaps=[sizes])
    was, now = sizes
    growth = now - was
    layers = list(_by_layer(old.layers, new.layers)) if old.layers is not None and new.layers else []
    layers = sorted((each for each in layers if each["growth"] > 0), key=lambda each: -each["growth"])[:_MOST_FACTS]
    packages = _by_package(old, new)
    share = f" ({growth / was:+.1%})" if was else ""
    change = f"{format_size(was)} → {format_size(now)}{' compressed' * new.compressed}{share}"
    facts = {"size": {"before": was, "after": now}, "grown_layers": layers, "grown_packages": packages}
    part = Part(change if growth else "the same size", facts=facts)
    if margin == IGNORE or growth <= allowed(margin, was, parse_size):
        return part
    layers, packages = (
        [each for each in some[:_MOST_NAMED] if each["growth"] >= growth * _WORTH_NAMING] for some in (layers, packages)
    )
    lines = [
        *(_line(each, named(each["step"], each["command"])) for each in layers),
        *(_line(each, f"the package {each['name']}") for each in packages),
        *(["the baseline does not list its layers"] if old.layers is None else []),
    ]
    most = f", led by {named(layers[0]['step'], layers[0]['command'])}" if layers else ""
    problem = Finding(
        code="baseline.growth",
        subject="image",
        summary=f"the image grew by {format_size(growth)}{share}{most}",
        expected=f"at most {format_size(was + int(allowed(margin, was, parse_size)))}, by `max_growth: {margin}`",
        found="\n".join([change, *lines]),
        fix="take out what came in by mistake; if it is meant, raise `max_growth` or accept this once",
    )
    part.findings.append((KEY, problem))
    return part


def _sizes(before: Report, after: Report) -> tuple[int, int] | Gap:
    old, new = before.contents or Contents(), after.contents or Contents()
    if new.size is None:
        return Gap(KEY, "this target cannot tell the image's size", is_the_baselines=False)
    if old.size is not None:
        if old.compressed != new.compressed:
            return Gap(KEY, "one size is compressed, from a registry, and the other is not")
        if not new.compressed and before.subject.is_from_containerd_store != after.subject.is_from_containerd_store:
            return Gap(KEY, "one size is from the containerd image store, which counts disk blocks, and one is not")
        return old.size, new.size
    if before.subject.size is None or after.subject.size is None:
        return Gap(KEY, "the baseline has no size that is counted in the same way")
    if before.runner.storage != after.runner.storage:
        return Gap(KEY, "the baseline's size was counted by another storage driver")
    return before.subject.size, after.subject.size


def _by_layer(old: Sequence[Layer], new: Sequence[Layer]) -> Iterator[dict[str, Any]]:
    """By command, since a rebuild changes every digest. A command that was edited takes the place of the old one."""
    matcher = SequenceMatcher(
        None, [each.command for each in old[:_MOST_LAYERS]], [each.command for each in new], False
    )
    for _, old_start, old_end, start, end in matcher.get_opcodes():
        rest = list(old[old_start:old_end])
        is_one_for_one = len(rest) == end - start
        for place, layer in enumerate(new[start:end]):
            was = rest[place] if is_one_for_one else _take_alike(layer, rest)
            size = was.size if was else None
            yield {**layer.model_dump(), "before": size, "growth": layer.size - (size or 0)}


def _take_alike(layer: Layer, rest: list[Layer]) -> Layer | None:
    for other in rest[:10]:
        if SequenceMatcher(None, other.command[:300].split(), layer.command.split()).ratio() >= 0.6:
            rest.remove(other)
            return other
    return None


def _by_package(old: Contents, new: Contents) -> list[dict[str, Any]]:
    if old.packages is None or new.packages is None:
        return []
    was, now = Counter[str](), Counter[str]()
    for sizes, packages in ((was, old.packages), (now, new.packages)):
        for package in packages:
            sizes[package.name] += package.size or 0
    grown = (now - was).most_common(_MOST_FACTS)
    return [{"name": name, "size": now[name], "before": was.get(name), "growth": growth} for name, growth in grown]


def _line(grown: dict[str, Any], what: str) -> str:
    was = "new" if grown["before"] is None else f"was {format_size(grown['before'])}"
    return f"+{format_size(grown['growth'])} in {what}, {was}"
