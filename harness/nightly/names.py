"""The names of a plan's images, scenarios and targets. They become folders, and history follows them."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import TypeVar

from harness.documents.document import KeyPath
from harness.model.errors import did_you_mean
from harness.nightly.plan import PlanImage
from harness.registry.reference import is_image_id, parse_reference
from harness.scenario.validation import Mistakes

T = TypeVar("T")


def slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", text)[:128].strip("-_.") or "unnamed"


def by_name(items: Iterable[tuple[str, KeyPath, T]], mistakes: Mistakes) -> dict[str, T]:
    named: dict[str, T] = {}
    taken = set()
    for name, place, item in items:
        if name.lower() in taken:  # some filesystems have one folder for both cases
            mistakes.add(place, f"another is also called '{name}'; give each a `name` of its own")
        taken.add(name.lower())
        named[name] = item
    mistakes.raise_if_any()
    return named


def image_names(images: Sequence[PlanImage], mistakes: Mistakes) -> dict[str, PlanImage]:
    """The tag is left out where it can be, because it often names the night or the commit."""
    parts = [_parts(image.image) for image in images]
    uses = Counter(image.name or stem for image, (stem, _) in zip(images, parts, strict=True))
    return by_name(
        (
            (image.name or slug(stem if uses[stem] == 1 else f"{stem}-{version}"), ("images", index), image)
            for index, (image, (stem, version)) in enumerate(zip(images, parts, strict=True))
        ),
        mistakes,
    )


def _parts(text: str) -> tuple[str, str]:
    if is_image_id(text):
        return text.removeprefix("sha256:")[:12], ""
    reference = parse_reference(text)
    return reference.path.rpartition("/")[2], reference.tag or reference.version.removeprefix("sha256:")[:12]


def chosen(patterns: Sequence[str], known: Mapping[str, str], place: KeyPath, mistakes: Mistakes) -> list[str]:
    """`known` maps each name to that of its group, which stands for all in it."""

    def matches(name: str, pattern: str) -> bool:
        return fnmatchcase(name, pattern) or fnmatchcase(known[name], pattern)

    for index, pattern in enumerate(patterns):
        if not any(matches(name, pattern) for name in known):
            cause = f"the plan's `{place[-1]}` has none called '{pattern}'; {did_you_mean(pattern, known)}"
            mistakes.add((*place, index), cause)
    return [name for name in known if not patterns or any(matches(name, pattern) for pattern in patterns)]
