"""`file`: what is at a path, or at each match of a glob."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ValidationInfo, model_validator

from harness.checks import patterns
from harness.checks.base import Context, Outcome, failed, judged
from harness.checks.expansion import expanded, expanded_whole
from harness.checks.files import contents, hidden, negative_globs, presence, rules, unseen
from harness.checks.inside import MayRunInside
from harness.model.errors import HarnessError, ImageFault
from harness.model.report import Finding, Status
from harness.model.spec import HostPath, Many, Mode, Regex, Size, Text, image_path
from harness.model.units import count
from harness.probe.files.globs import is_glob
from harness.targets.answers import Entry, Rights
from harness.targets.protocol import Session
from harness.targets.queries import Access, Entries, Query
from harness.targets.started_session import only_path

_MOST_PROBLEMS = 50
_TYPE_NAMES = {"dir": "directory", "folder": "directory", "link": "symlink"}


def _digest(text: str) -> str:
    digest = text.lower().removeprefix("sha256:")
    if not re.fullmatch(r"[0-9a-f]{64}", digest):
        raise ValueError(f"'{text}' is not a SHA-256 digest, which is 64 hex digits")
    return digest


def _path(path: str, info: ValidationInfo) -> str:
    if re.search(r"\{[^{}\]]*,[^{}]*\}", path):
        raise ValueError("a glob has no {a,b} here; write a check for each, or [{] for the character")
    return path if info.data.get("expand") and path.startswith("$") else image_path(path)


FileType = Annotated[
    Literal["file", "directory", "symlink", "fifo", "socket", "device"],
    BeforeValidator(lambda name: _TYPE_NAMES.get(name, name) if isinstance(name, str) else name),
]


class FileCheck(MayRunInside):
    kind: str = "file"
    expand: bool = False
    path: Annotated[str, AfterValidator(_path)]
    exists: bool = True
    follow: bool = True
    type: FileType | None = None
    owner: Text | None = None
    group: Text | None = None
    mode: Mode | None = None
    executable_by: Literal["owner", "group", "other", "any"] | None = None
    sha256: Annotated[str, AfterValidator(_digest)] | None = None
    same_as: HostPath | None = None
    contains: Many[Text] = ()
    not_contains: Many[Text] = ()
    matches: Many[Regex] = ()
    not_matches: Many[Regex] = ()
    min_size: Size | None = None
    max_size: Size | None = None
    readable: bool | None = None
    writable: bool | None = None

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if not self.exists and (
            others := self.model_fields_set - {*MayRunInside.model_fields, "path", "exists", "expand"}
        ):
            raise ValueError(f"`exists: false` leaves nothing for `{min(others)}` to check")
        if self.inside and only_path(self.path) is None:
            raise ValueError("`inside` takes one path, and no glob; write [*] for the character")
        if not self.exists:
            # Only the image knows what a variable holds.
            negative_globs.checked(re.sub(r"\$(\$|\w+|\{\w+\})", "-", self.path) if self.expand else self.path)
        return self

    def host_files(self) -> Mapping[str, Iterable[Path]]:
        return {"same_as": [self.same_as]} if self.same_as else {}

    @property
    def follows(self) -> bool:
        return self.follow and self.type != "symlink"

    @property
    def has_patterns(self) -> bool:
        return bool(self.matches or self.not_matches)

    @property
    def judges_content(self) -> bool:
        has_size = self.min_size is not None or self.max_size is not None
        return bool(self.sha256 or self.same_as or self.contains or self.not_contains or self.has_patterns or has_size)

    @property
    def searched_texts(self) -> tuple[str, ...]:
        return (*self.contains, *(each for text in self.not_contains for each in patterns.spellings(text)))

    @property
    def _entries(self) -> Entries:
        hashed = bool(self.sha256 or self.same_as)
        return Entries(self.path, self.follows, hashed, self.searched_texts, timeout=self.limit)

    @property
    def _negative(self) -> Self | None:
        if not self.exists:
            return self
        keys = {key: getattr(self, key) for key in ("path", "follow", "timeout", "not_contains", "not_matches")}
        return self.model_construct(**keys) if self.not_contains or self.not_matches else None

    @property
    def _access(self) -> Access | None:
        return None if self.readable is None and self.writable is None else Access(self.path, timeout=self.limit)

    def reads(self) -> Iterable[Query[Any]]:
        if self.expand:
            return ()
        text = contents.small_read(self.path) if self.has_patterns and not is_glob(self.path) else None
        return [self._entries, *filter(None, [self._access, text]), *presence.account_reads(self.owner, self.group)]

    def run(self, context: Context) -> Outcome:
        session = context.session
        if partial := unseen.judged_without(self, context):
            return partial
        if self.expand:
            if not (path := (expanded if self.exists else expanded_whole)(self.path, context)):
                message = f"{self.path} is empty in this image, so it names no file"
                raise ImageFault(
                    message,
                    "a path",
                    "set the variable with ENV in the final stage",
                    code="file.unset-variable",
                    subject=self.path,
                )
            return self.model_copy(update={"path": image_path(f"/{path}"), "expand": False}).run(context)
        entries = session.ask(self._entries)
        outcome = self._outcome(session, entries)
        if outcome.status is not Status.PASSED:
            paths = [entry.path for entry in entries[:5]] or [self.path]
            outcome = replace(outcome, rerun=session.reproduce(["ls", "-ld", *paths], {}, as_root=True))
        if negative := self._negative:
            outcome = hidden.with_hidden(outcome, negative, context)
        if outcome.status is Status.PASSED and False in (self.readable, self.writable) and session.stricter_since:
            fix = "check `owner` and `mode` instead, or run it without those pod settings"
            raise HarnessError(f"could not tell what its user is denied, since {session.stricter_since}", fix)
        return outcome

    def _outcome(self, session: Session, entries: Sequence[Entry]) -> Outcome:
        found = {"count": len(entries), "matches": [_shown(entry, session) for entry in entries[:20]]}
        if not self.exists:
            return (
                failed(rules.unwanted(self.path, [entry.path for entry in entries]), facts=found)
                if entries
                else Outcome(Status.PASSED, f"{self.path} is absent", facts=found)
            )
        has_more_keys = self.model_fields_set - {
            *MayRunInside.model_fields,
            "path",
            "exists",
            "expand",
            "follow",
            "type",
        }
        unread = Outcome(Status.SKIPPED, "its other keys were not judged") if has_more_keys else None
        if not entries:
            return failed(presence.missing(session, self.path), facts=found, unchecked=unread)
        uid, gid = presence.numbers_of(session, self.owner, self.group)
        rights = self._rights(session, entries)
        source = contents.hash_of(self.same_as) if self.same_as else None
        problems: list[Finding] = []
        if self.has_patterns:
            contents.prefetch(session, entries)
        for entry in entries:
            problems += self._judge(entry, uid, gid, session.identity.name, rights.get(entry.path))
            if self.has_patterns and entry.type == "file":
                problems += rules.of_text(self, entry.path, contents.text_of(session, entry))
            if self.same_as and entry.sha256 not in (None, source):
                problems.append(contents.difference(session, entry, self.same_as, str(source)))
            if len(problems) >= _MOST_PROBLEMS:
                break
        matched = "" if entries[0].path == self.path else f" ({count(len(entries), 'path')})"
        unread = unread if any(each.code in ("file.missing", "file.type") for each in problems) else None
        return judged(problems, self.path + matched, most=_MOST_PROBLEMS, facts=found, unchecked=unread)

    def _rights(self, session: Session, entries: Sequence[Entry]) -> Mapping[str, Rights]:
        if not self._access:
            return {}
        try:
            rights = dict(session.ask(self._access))
            # In a folder that the user may enter but not list, a glob finds nothing, and a name does.
            by_name = [Access(entry.path, timeout=self.limit) for entry in entries if entry.path not in rights]
            session.prefetch(by_name)
            return rights | {path: right for query in by_name for path, right in session.ask(query).items()}
        except ImageFault as fault:  # no fault of this file
            fix = "check `owner` and `mode` instead"
            raise HarnessError(f"could not try it as the user: {fault.message}", fix) from None

    def _judge(
        self, entry: Entry, uid: int | None, gid: int | None, user: str, rights: Rights | None
    ) -> Iterator[Finding]:
        path = entry.path
        if entry.dangling and self.follows:
            yield rules.dangling(path, entry.link)
            return
        if wrong := rules.wrong_type(self, path, entry.type):
            yield wrong
            return
        owner, group = entry.owner or entry.uid, entry.group or entry.gid
        chown = rules.chown_fix(self.owner, self.group, uid, gid)
        if uid not in (None, entry.uid):
            found = f"{entry.owner or 'with no name'} (uid {entry.uid})"
            yield rules.wrong_account(path, "owner", self.owner, owner, found, chown)
        if gid not in (None, entry.gid):
            found = f"{entry.group or 'with no name'} (gid {entry.gid})"
            yield rules.wrong_account(path, "group", self.group, group, found, chown)
        yield from rules.of_mode(self, path, entry.mode)
        lacks = {text for place, text in enumerate(self.searched_texts) if place in entry.lacks}
        yield from rules.of_content(self, path, entry.size, entry.sha256, lacks)
        found = f"{owner}:{group}, mode {entry.mode:04o}"
        for right in ("readable", "writable"):
            yield from rules.of_access(self, path, right, bool(rights and getattr(rights, right)), user, found)


def _shown(entry: Entry, session: Session) -> dict[str, Any]:
    unknown = ("uid", "gid", "owner", "group") if session.hides_owners else ()
    return {**entry.model_dump(exclude={"lacks", "dangling", *unknown}, exclude_none=True), "mode": f"{entry.mode:04o}"}
