"""The destination tag: whether it may move, and moving it."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from harness.model.errors import HarnessError, InputError
from harness.registry.errors import RegistryError
from harness.registry.manifest import DIGEST, Manifest
from harness.registry.reference import Reference, parse_reference
from harness.registry.repository import Repository
from harness.release.outcome import Refusal, refusal
from harness.release.policy import Policy
from harness.release.trail import Trail, record_name

__all__ = ["Tag", "check_current", "parse_destination", "record_name"]

_RESERVED = re.compile(r"rollback-v\d+-.*|sha(256|512)-[0-9a-f]{64}(\.\w+)?")


def parse_destination(text: str) -> Reference:
    try:
        reference = parse_reference(text)
    except ValueError as error:
        raise InputError(f"--to: {error}") from None
    if reference.digest or not reference.tag:
        what = "names a digest, and the reports decide that" if reference.digest else "names no tag"
        raise InputError(f"--to: '{text}' {what}", f"name the tag to move, like {reference.repository}:stable")
    if _RESERVED.fullmatch(reference.tag):
        raise InputError(f"--to: tags like {reference.tag} hold rollback records and signatures", "choose another")
    return reference


def check_current(text: str | None) -> None:
    if text is not None and not re.fullmatch(DIGEST, text):
        raise InputError(f"--current: '{text[:100]}' is not a digest", "write sha256: and all 64 hex digits")


@dataclass(frozen=True)
class Tag:
    repository: Repository
    name: str
    current: Manifest | None  # as it was when the decision was made

    @classmethod
    def read(cls, repository: Repository, name: str) -> "Tag":
        return cls(repository, name, repository.find(name))

    def __str__(self) -> str:
        return self.repository.named(self.name)

    @property
    def digest(self) -> str | None:
        return self.current.digest if self.current else None

    def objections(self, policy: Policy, expected: str | None) -> Iterator[Refusal]:
        """To moving it away from what it names."""
        pattern = next((pattern for pattern in policy.immutable if fnmatchcase(self.name, pattern)), None)
        if pattern and self.digest:
            summary = f"the tag {self.name} is immutable, by the policy's `{pattern}`"
            yield refusal("immutable", summary, "a tag that does not exist yet", self.digest, "promote to a new tag")
        if expected and expected != self.digest:
            summary, fix = f"{self} is not what --current says", "look at who moved it, before you decide"
            yield refusal("current", summary, expected, self.digest or "no such tag", fix)

    def trail(self) -> Trail:
        return Trail.read(self.repository, self.name, self.digest)

    def promote(self, to: Manifest) -> None:
        trail = self.trail()
        self._move(to, lambda: trail.prepare_promotion(self.current, to.digest))

    def roll_back(self, to: Manifest, trail: Trail) -> None:
        fix = f"run it again with --current {self.digest}, so that it goes back one step only"
        self._move(to, trail.prepare_rollback, fix)

    def _move(self, to: Manifest, prepare: Callable[[], None], fix: str | None = None) -> None:
        # Registries have no compare-and-swap. Looking again shrinks the window from a whole copy to a few requests.
        if (now := Tag.read(self.repository, self.name).digest) == to.digest:
            return
        if now != self.digest:
            detail = f"{now or 'no such tag'}, where it was {self.digest or 'absent'}"
            raise HarnessError(
                f"someone else moved {self} meanwhile; it was left alone", "look, then run again", detail
            )
        prepare()
        try:
            self.repository.put_tag(to, self.name)
        except RegistryError as error:
            detail = f"the tag names either {self.digest or 'nothing'} or {to.digest}"
            raise RegistryError(error.message, fix or error.fix, error.detail or detail) from None
