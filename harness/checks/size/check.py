"""The keys of `size`, and its verdict."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import Field, model_validator

from harness.checks.base import Check, Context, Outcome, finding_of, judged
from harness.checks.size.commands import named, shown
from harness.model.errors import HarnessError
from harness.model.report import Contents, Finding, Status
from harness.model.spec import Size
from harness.model.units import count, format_size

if TYPE_CHECKING:
    from harness.image.waste import Waste

_MOST_NAMED, _MOST_FACTS = 3, 20


class SizeCheck(Check):
    default_timeout: ClassVar[float] = 1800
    only_measures: ClassVar[bool] = True

    kind: str = "size"
    max: Size | None = None
    max_layers: Annotated[int, Field(ge=1)] | None = None
    max_wasted: Size | None = None

    @model_validator(mode="after")
    def _checks_something(self) -> Self:
        if (self.max, self.max_layers, self.max_wasted) == (None, None, None):
            raise ValueError("a `size` check needs `max`, `max_layers` or `max_wasted`; any report shows the sizes")
        return self

    def run(self, context: Context) -> Outcome:
        report = context.report(())
        contents, findings, waste = (report and report.contents) or Contents(), [], None
        try:
            waste = None if self.max_wasted is None else context.waste(self.limit)
        except HarnessError as error:  # the other limits may still reject it
            findings.append(finding_of(error, self.id))
        size = contents.size if not contents.compressed else None
        size = waste.size if waste and size is None else size
        wasted = sum(each.size for each in waste.hidden) if waste else None
        facts: dict[str, Any] = {
            "size": size,
            "layer_count": contents.layer_count,
            "layers": [layer.model_dump() for layer in contents.layers or ()],
            "packages": [package.model_dump() for package in (contents.packages or ())[:_MOST_FACTS]],
            **({"wasted": wasted, "hidden": list(_hidden(waste))} if waste else {}),
        }
        limits = {
            "max": (self.max, size),
            "max_layers": (self.max_layers, contents.layer_count),
            "max_wasted": (self.max_wasted, wasted),
        }
        kept, unknown = [], []
        for key, (limit, found) in limits.items():
            if limit is None:
                continue
            if found is None:
                unknown.append(f"`{key}`")
            elif found > limit:
                findings.append(_over(key, limit, found, contents, facts.get("hidden", [])))
            else:
                kept.append(f"{_amount(key, found)} (at most {limit if key == 'max_layers' else format_size(limit)})")
        unchecked = None
        if unknown:
            why = "only the compressed size is known" if contents.compressed else "this target cannot tell"
            summary = "; ".join([f"{', '.join(unknown)} not checked: {why}", *kept])
            hint = "run it on the docker target" + (", or set `max_wasted`, which unpacks" * contents.compressed)
            unchecked = Outcome(Status.SKIPPED, summary, facts=facts, hint=hint)
        if unchecked and not findings:
            return unchecked
        return judged(findings, "; ".join(kept), facts=facts, unchecked=unchecked)


def _amount(key: str, number: int) -> str:
    return count(number, "layer") if key == "max_layers" else format_size(number) + " wasted" * (key == "max_wasted")


def _hidden(waste: "Waste") -> Iterator[dict[str, Any]]:
    for each in waste.hidden[:_MOST_FACTS]:
        written, hid = (
            named(n, shown(text)) for n, text in map(waste.steps.__getitem__, (each.written_by, each.hidden_by))
        )
        yield {
            "size": each.size,
            "files": each.files,
            "largest": each.largest[1],
            "written_by": written,
            "hidden_by": hid,
        }


def _over(key: str, limit: int, found: int, contents: Contents, hidden: list[dict[str, Any]]) -> Finding:
    if key == "max_layers":
        return Finding(
            code="size.too-many-layers",
            subject="layers",
            summary=f"{count(found, 'layer')}, over the limit of {limit}",
            expected=f"at most {limit}",
            found=str(found),
            fix="join RUN lines, or copy the result out of a builder stage",
        )
    expected, over = (
        f"at most {format_size(limit)}",
        f"over the limit of {format_size(limit)} by {format_size(found - limit)}",
    )
    if key == "max_wasted":
        lines = (
            f"{format_size(each['size'])} in {count(each['files'], 'file')}, such as {each['largest']}: "
            f"written by {each['written_by']}, hidden by {each['hidden_by']}"
            for each in hidden[:_MOST_NAMED]
        )
        return Finding(
            code="size.wasted",
            subject="layers",
            summary=f"later layers hide {format_size(found)}, {over}",
            expected=expected,
            found="\n".join(lines),
            fix="remove files in the RUN that writes them, and use COPY --chown in place of a later chown",
        )
    layers = sorted(contents.layers or (), key=lambda layer: -layer.size)[:_MOST_NAMED]
    packages = [package for package in (contents.packages or ())[:_MOST_NAMED] if package.size]
    largest = [
        *(
            f"{format_size(each.size)}{' compressed' * contents.compressed} in {named(each.step, each.command)}"
            for each in layers
        ),
        *(f"{format_size(each.size or 0)} in the package {each.name} {each.version}" for each in packages),
    ]
    return Finding(
        code="size.too-large",
        subject="image",
        summary=f"the image is {format_size(found)}, {over}",
        expected=expected,
        found="\n".join(largest) or format_size(found),
        fix="leave caches, compilers and unused packages in a builder stage, or raise `max`",
    )
