"""Users and groups, whose numbers a Dockerfile often leaves to the build."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from harness.shell.expansion import UNKNOWN

Table = Literal["user", "group"]


@dataclass(frozen=True)
class Id:
    name: str
    number: int | None = None
    history: tuple[str, ...] = ()  # the base and the accounts made before it: equal histories give equal numbers

    def __str__(self) -> str:
        return self.name or str(self.number)


ROOT = Id("root", 0)


@dataclass(frozen=True)
class User:
    id: Id | None
    group: Id | None
    home: str


@dataclass(frozen=True)
class Accounts:
    history: tuple[str, ...]
    users: Mapping[str, User] = field(default_factory=dict)
    groups: Mapping[str, Id] = field(default_factory=dict)

    def id(self, table: Table, word: str) -> Id | None:
        """A name that the Dockerfile does not create is taken to be the base's."""
        if not word or UNKNOWN in word:
            return None
        if word in ("root", "0"):
            return ROOT
        if number := as_number(word):
            known = self.groups.values() if table == "group" else (user.id for user in self.users.values())
            return next((found for found in known if found and found.number == number), Id("", number))
        if table == "user" and word in self.users:
            return self.users[word].id
        return (self.groups.get(word) if table == "group" else None) or Id(word, None, self.history[:1])

    def user(self, spec: str) -> User:
        """Of USER's `name[:group]`."""
        name, _, group = spec.partition(":")
        found = self.id("user", name or "root")
        user = User(ROOT, ROOT, "/root") if found == ROOT else self.users.get(found.name if found else "")
        user = user or User(found, None, f"/home/{found.name}" if found and found.name else UNKNOWN)
        return replace(user, group=self.id("group", group)) if group else user

    def same(self, table: Table, one: Id | None, other: Id | None) -> bool | None:
        """None where only a build can tell."""
        if one is None or other is None:
            return None
        if one.number is not None and other.number is not None:
            return one.number == other.number
        if one == other:
            return True
        both_here = all(each.name and self.id(table, each.name) == each for each in (one, other))
        return False if both_here or 0 in (one.number, other.number) else None

    def with_group(self, name: str, number: int | None) -> "Accounts":
        history = (*self.history, f"group {name} {number}")
        return Accounts(history, self.users, {**self.groups, name: Id(name, number, history)})

    def with_user(self, name: str, number: int | None, group: Id | None, home: str, how: str) -> "Accounts":
        history = (*self.history, f"user {name} {number} {how}")
        return Accounts(history, {**self.users, name: User(Id(name, number, history), group, home)}, self.groups)


def as_number(word: str | None) -> int | None:
    return int(word) if word and word.isascii() and word.isdigit() and len(word) < 12 else None
