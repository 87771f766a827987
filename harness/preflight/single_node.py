"""A single-node point binds when exactly one of the variants that it selects agrees with it."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from harness.preflight.claims import IMAGE_KEY, Claims, MissingKey, claims_of
from harness.preflight.containers import Verdict, of_roles_and_client
from harness.preflight.demands import FIELDS_READ, Demands, demands_of
from harness.preflight.problems import Finding, Kind, Unusable, listed, shown
from harness.preflight.tree import SINGLE_NODE, Tree
from harness.preflight.variants import NO_VARIANTS

_SETTING = "srt-recipe"
_FRAMEWORKS = ("sglang", "vllm", "trt", "atom")


class _Difference(NamedTuple):
    key: str
    value: object
    demand: str | None = None
    needed: object = None

    def __str__(self) -> str:
        if not self.key:
            return str(self.value)
        wanted = f"the point's `{self.demand}` is" if self.demand else "it must be"
        return f"`{self.key}` is {shown(self.value)}, but {wanted} {shown(self.needed)}"


class SingleNode:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._claims: dict[tuple[str, str, bool], list[Claims] | Verdict] = {}
        self._known: dict[str, list[Finding]] = {}
        self._explained: dict[tuple[str, str], Verdict] = {}

    def findings(self, point: Mapping[str, Any]) -> list[Finding]:
        key = repr([point.get(name, ...) for name in FIELDS_READ])
        if key not in self._known:
            self._known[key] = self._check(point)
        return self._known[key]

    def _check(self, point: Mapping[str, Any]) -> list[Finding]:
        reference = str(point[_SETTING])
        path, _, selector = reference.partition(":")
        recipe = None
        try:
            recipe = self._tree.locate(path, SINGLE_NODE)
            demands = demands_of(point)
            key = (recipe, selector, demands.is_agentic)
            if key not in self._claims:
                self._claims[key] = self._read_claims(*key)
            variants = self._claims[key]
            verdicts = self._judge(reference, variants, demands) if isinstance(variants, list) else [variants]
        except Unusable as fault:
            verdicts = [(fault.kind, str(fault), str(fault))]
        return [Finding(kind, _SETTING, reference, details, words, recipe) for kind, details, words in verdicts]

    def _read_claims(self, recipe: str, selector: str, is_agentic: bool) -> list[Claims] | Verdict:
        claims = []
        for variant in self._tree.variants(recipe, selector):
            name = variant.name or "the recipe"
            try:
                claims.append(claims_of(variant, is_agentic))
            except MissingKey as missing:
                return Kind.BAD_RECIPE, str(missing), f"{name} has no `{missing}`, which this point needs"
            except Unusable as fault:
                return fault.kind, str(fault), f"in {name}, {fault}"
        return claims

    def _judge(self, reference: str, variants: list[Claims], demands: Demands) -> list[Verdict]:
        firsts = [next(_differences(variant, demands), None) for variant in variants]
        matching = [variant for variant, first in zip(variants, firsts, strict=True) if first is None]
        if len(matching) == 1:
            return list(of_roles_and_client(matching[0].config, str(demands.values["image"])))
        if names := tuple(variant.name for variant in matching):
            explanation = f"{len(names)} variants match: {listed(names)}; select one, or make them differ"
            return [(Kind.MULTIPLE_VARIANTS_MATCH, names, explanation)]
        if not variants:
            return [(Kind.NO_VARIANT_MATCHES, (), NO_VARIANTS)]
        failures = [first for first in firsts if first]
        details = repr(failures)
        if (reference, details) not in self._explained:  # finding the closest variant costs more than judging
            is_image = all(first.key == IMAGE_KEY for first in failures)
            kind = Kind.IMAGE_MISMATCH if is_image else Kind.NO_VARIANT_MATCHES
            self._explained[reference, details] = kind, details, _explain(variants, failures, demands, kind)
        return [self._explained[reference, details]]


def _explain(variants: list[Claims], failures: list[_Difference], demands: Demands, kind: Kind) -> str:
    if len(variants) == 1:
        return f"in {variants[0].name}, {failures[0]}"
    distances = [_distance(variant, demands) for variant in variants]
    closest = distances.index(min(distances))
    failure = failures[closest]
    others = [shown(other.value) for other in failures if other.key == failure.key and other.value != failure.value]
    summary = "no variant has the point's image" if kind is Kind.IMAGE_MISMATCH else "no variant matches"
    alternatives = f" (others have {listed(others)})" if others and failure.key else ""
    return f"the closest variant is {variants[closest].name}, where {failure}{alternatives}; {summary}"


def _distance(variant: Claims, demands: Demands) -> tuple[int, int]:
    """Fewest differences first; among equals, the one that passes more checks before it fails."""
    keys = [difference.key for difference in _differences(variant, demands)]
    passed = next((index for index, claim in enumerate(variant.claims) if claim.key == keys[0]), -1)
    return len(keys), -passed


def _differences(variant: Claims, demands: Demands) -> Iterator[_Difference]:
    values = demands.values
    if demands.framework not in _FRAMEWORKS:
        yield _Difference("", f"the point's framework {shown(demands.framework)} is not one of {listed(_FRAMEWORKS)}")
    if variant.unsupported:
        yield _Difference("", variant.unsupported)
    if variant.engine == "atom" and values["ep"] not in (1, values["tp"]):
        yield _Difference("", f"atom needs ep to be 1 or tp, but the point's ep is {shown(values['ep'])}")
    for key, value, demand, needed in variant.claims:
        if demand:
            needed = values[demand]
        if value != needed:
            yield _Difference(key, value, demand, needed)
