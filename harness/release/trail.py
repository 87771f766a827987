"""The way back: the digests that a tag has named, as the registry keeps them.

A record is a second tag on the image that a promotion replaces, named after the image that replaces it. Records
alone cannot tell two promotions of one image apart, so from the first repeat the whole trail is stored as a list.
The list is written before the tag moves, and holds the trail both before and after the move: the tag names its
last entry or the one before. So the move alone decides, wherever a command dies.
"""

import hashlib
import re
from dataclasses import dataclass

from harness.registry import referrers
from harness.registry.errors import RegistryError
from harness.registry.manifest import DIGEST, Manifest
from harness.registry.repository import Repository

LIST_TYPE = "application/vnd.gpu-image-harness.rollback.v2"
_DIGESTS = "gpu-image-harness.rollback.digests"
_LONGEST_KEPT = 96  # with a prefix and a digest's digits, a name stays within a tag's 128 characters
_LONGEST_UNLISTED = 16  # each record costs a request
_LONGEST = 1000


def record_name(tag: str, digest: str) -> str:
    return f"rollback-v1-{_short(tag)}-{_digits(digest)}"


def list_name(tag: str) -> str:
    return f"rollback-v2-list-{_short(tag)}"


@dataclass(frozen=True)
class Trail:
    repository: Repository
    tag: str
    digests: tuple[str, ...]  # oldest first; the last is what the tag names
    listed: tuple[str, ...]  # as stored

    @classmethod
    def read(cls, repository: Repository, tag: str, digest: str | None) -> "Trail":
        """Records lead back to the list, to the first image, or to an image that was already passed."""
        listed = _read_list(repository, tag)
        recorded: list[str] = []
        while digest and digest not in listed[-2:] and len(recorded) < _LONGEST:
            is_repeat = digest in recorded
            recorded.append(digest)
            earlier = None if is_repeat else repository.find(record_name(tag, digest))
            digest = earlier.digest if earlier else None
        start = listed if digest in listed[-1:] else listed[:-1] if digest in listed[-2:] else ()
        return cls(repository, tag, (*start, *reversed(recorded)), listed)

    @property
    def previous(self) -> str | None:
        return self.digests[-2] if len(self.digests) > 1 else None

    def prepare_promotion(self, current: Manifest | None, digest: str) -> None:
        record = record_name(self.tag, digest)
        displaced = self.repository.find(record)
        if displaced and displaced.digest in self.digests[:-1]:  # with no tag left, it could be collected
            self.repository.put_tag(displaced, f"rollback-v2-kept-{_digits(displaced.digest)}")
        self._store((*self.digests, digest), is_needed=bool(displaced and not current))
        if current:
            self.repository.put_tag(current, record)

    def prepare_rollback(self) -> None:
        self._store(self.digests)

    def _store(self, digests: tuple[str, ...], is_needed: bool = False) -> None:
        records_will_do = len(set(digests)) == len(digests) <= _LONGEST_UNLISTED
        if (is_needed or self.listed or not records_will_do) and digests != self.listed:
            artifact = referrers.note(self.repository, LIST_TYPE, {_DIGESTS: " ".join(digests[-_LONGEST:])})
            self.repository.put_tag(artifact, list_name(self.tag))


def _read_list(repository: Repository, tag: str) -> tuple[str, ...]:
    if not (stored := repository.find(list_name(tag))):
        return ()
    digests = tuple(stored.annotations.get(_DIGESTS, "").split())
    if not digests or not all(re.fullmatch(DIGEST, digest) for digest in digests):
        message = f"{repository.named(list_name(tag))} is not a list of promotions"
        raise RegistryError(message, "delete that tag", f"no digests in its annotation {_DIGESTS}")
    return digests


def _short(tag: str) -> str:
    if len(tag) <= _LONGEST_KEPT:
        return tag
    return f"{tag[: _LONGEST_KEPT - 16]}-{hashlib.sha256(tag.encode()).hexdigest()[:16]}"


def _digits(digest: str) -> str:
    return digest.partition(":")[2][:16]
