"""A folder's entries. Neither replacing one nor changing all of them looks at the rest."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class _Change(Generic[T]):
    number: int
    kind: Hashable
    apply: Callable[[T], T]
    results: dict[str, T] = field(default_factory=dict)  # so that an entry is the same object each time


@dataclass(frozen=True, eq=False)
class Listing(Mapping[str, T]):
    _first: Callable[[], Mapping[str, T]] = dict  # called only when someone looks
    _written: Mapping[str, tuple[T | None, int]] = field(default_factory=dict)  # each with the changes it came after
    _changes: tuple[_Change[T], ...] = ()
    last_kind: Hashable = None  # of the change that came last, if no entry was written since

    def updated(self, entries: Mapping[str, T | None]) -> "Listing[T]":
        """None removes."""
        written = {name: (entry, self._count) for name, entry in entries.items()}
        return Listing(self._first, {**self._written, **written}, self._changes)

    def changed(self, apply: Callable[[T], T], kind: Hashable = None) -> "Listing[T]":
        """A change overrides all that an earlier one of its `kind` did, so that one is forgotten.

        One of no kind may depend on all that came before it, which therefore stays.
        """
        fixed = max((change.number for change in self._changes if change.kind is None), default=0)
        kept = list(self._changes)
        if same := [place for place, change in enumerate(kept) if change.number > fixed and change.kind == kind]:
            # Those after it will now give other results than in the listings that still have it.
            kept[same[0] :] = (replace(change, results=dict(change.results)) for change in kept[same[0] + 1 :])
        return replace(self, _changes=(*kept, _Change(self._count + 1, kind, apply)), last_kind=kind)

    @property
    def _count(self) -> int:
        return self._changes[-1].number if self._changes else 0

    def __getitem__(self, name: str) -> T:
        entry, since = self._written.get(name) or (self._first()[name], 0)
        if entry is None:
            raise KeyError(name)
        for change in self._changes:
            if change.number > since:
                if name not in change.results:
                    change.results[name] = change.apply(entry)
                entry = change.results[name]
        return entry

    def __iter__(self) -> Iterator[str]:
        first, written = self._first(), self._written
        yield from (name for name in first if name not in written or written[name][0] is not None)
        yield from (name for name, (entry, _) in written.items() if entry is not None and name not in first)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return any(True for _ in self)
