"""A multi-node point binds when every variant that it selects runs the point's image."""

from collections.abc import Iterator, Mapping
from typing import Any

from harness.preflight.clusters import Clusters
from harness.preflight.containers import of_model, of_roles_and_client
from harness.preflight.problems import Finding, Kind, Unusable
from harness.preflight.tree import MULTI_NODE, Tree
from harness.preflight.variants import NO_VARIANTS, dig

_SETTINGS = ("CONFIG_FILE", "EVAL_CONFIG_FILE")
_PREFIX = "recipes/"


class MultiNode:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._clusters = Clusters(tree.runners())
        self._aliases: dict[str, frozenset[str]] = {}
        self._known: dict[tuple[str, str, str, frozenset[str]], list[Finding]] = {}

    def findings(self, point: Mapping[str, Any]) -> Iterator[Finding]:
        if point.get("framework") == "tilert":  # it is not launched through srt-slurm
            return
        try:
            references = _references(point)
        except Unusable as fault:
            yield Finding(fault.kind, _SETTINGS[0], "", str(fault), str(fault))
            return
        runner, image = str(point.get("runner", "<no runner>")), point["image"]
        if runner not in self._aliases:
            self._aliases[runner] = self._clusters.aliases(runner)
        for setting, reference in references:
            if not image or not isinstance(image, str):
                yield Finding(Kind.BAD_POINT, setting, reference, "image", "the point's `image` must be a name")
                continue
            key = (setting, reference, image, self._aliases[runner])
            if key not in self._known:
                self._known[key] = list(self._check(*key))
            yield from self._known[key]

    def _check(self, setting: str, reference: str, image: str, aliases: frozenset[str]) -> Iterator[Finding]:
        path, _, selector = reference.partition(":")
        recipe = None
        try:
            if not path.startswith(_PREFIX):
                raise Unusable(Kind.BAD_PATH, f"the path must begin with {_PREFIX}, which stands for {MULTI_NODE}/")
            recipe = self._tree.locate(f"{MULTI_NODE}/{path.removeprefix(_PREFIX)}", MULTI_NODE)
            if not (variants := self._tree.variants(recipe, selector)):
                raise Unusable(Kind.NO_VARIANT_MATCHES, NO_VARIANTS)
        except Unusable as fault:
            yield Finding(fault.kind, setting, reference, None, str(fault), recipe)
            return
        for variant in variants:
            name = None if variant.name == selector else variant.name
            for check in (of_model, of_roles_and_client):
                for kind, details, explanation in check(variant.config, image, aliases):
                    yield Finding(kind, setting, reference, details, explanation, recipe, name)


def _references(point: Mapping[str, Any]) -> list[tuple[str, str]]:
    values = {}
    for role in ("prefill", "decode"):
        section = point.get(role)
        settings = dig(section, "additional-settings")
        if not isinstance(section, dict | None) or not isinstance(settings, list | None):
            raise Unusable(Kind.BAD_POINT, f"`{role}` must be an object whose `additional-settings` is a list")
        for setting in settings or ():
            name, equals, value = str(setting).partition("=")
            if equals:
                values[name] = value
    return [(name, values[name]) for name in _SETTINGS if values.get(name)]
