"""`file`: what is at a path, or at each match of a glob."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ValidationInfo, model_validator

from harness.checks import patterns
from harness.checks.base import Check, Context, Outcome, failed, judged
from harness.checks.expansion import expanded, expanded_whole
from harness.checks.files import contents, hidden, negative_globs, presence
from harness.model.errors import HarnessError, ImageFault
from harness.model.report import Finding, Status
from harness.model.spec import HostPath, Many, Mode, Regex, Size, Text, image_path
from harness.model.units import count, format_size, listing
from harness.probe.files.globs import is_glob
from harness.targets.answers import Entry, Rights
from harness.targets.protocol import Session
from harness.targets.queries import Access, Entries, Query

_MOST_PROBLEMS = 50
RUN_BITS = {"owner": 0o100, "group": 0o010, "other": 0o001, "any": 0o111}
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


@dataclass(frozen=True)
class _Facts:
    uid: int | None
    gid: int | None
    user: str
    rights: Mapping[str, Rights]


class FileCheck(Check):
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
        if not self.exists and (others := self.model_fields_set - {*Check.model_fields, "path", "exists", "expand"}):
            raise ValueError(f"`exists: false` leaves nothing for `{min(others)}` to check")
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
    def _entries(self) -> Entries:
        hashed = bool(self.sha256 or self.same_as)
        texts = (*self.contains, *(each for text in self.not_contains for each in patterns.spellings(text)))
        return Entries(self.path, self.follows, hashed, texts, timeout=self.limit)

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
        found = {"count": len(entries), "matches": [_shown(entry) for entry in entries[:20]]}
        if not self.exists:
            return (
                failed(self._unwanted(entries), facts=found)
                if entries
                else Outcome(Status.PASSED, f"{self.path} is absent", facts=found)
            )
        has_more_keys = self.model_fields_set - {*Check.model_fields, "path", "exists", "expand", "follow", "type"}
        unread = Outcome(Status.SKIPPED, "its other keys were not judged") if has_more_keys else None
        if not entries:
            return failed(presence.missing(session, self.path), facts=found, unchecked=unread)
        facts = _Facts(
            presence.number_of(session, "user", self.owner),
            presence.number_of(session, "group", self.group),
            session.identity.name,
            self._rights(session, entries),
        )
        source = contents.hash_of(self.same_as) if self.same_as else None
        problems: list[Finding] = []
        if self.has_patterns:
            contents.prefetch(session, entries)
        for entry in entries:
            problems += self._judge(entry, facts)
            if self.has_patterns and entry.type == "file":
                text = contents.text_of(session, entry)
                with patterns.within(self.limit):
                    problems += contents.mismatches(entry.path, text, self.matches, self.not_matches)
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

    def _unwanted(self, entries: Sequence[Entry]) -> Finding:
        paths = [entry.path for entry in entries]
        return Finding(
            code="file.unwanted",
            subject=self.path,
            summary=f"{listing(paths, 3)} must not exist",
            expected=f"nothing at {self.path}",
            found=listing(paths, 20),
            fix="leave it out with .dockerignore or a narrower COPY; deleting it later keeps it in a layer",
        )

    def _judge(self, entry: Entry, facts: _Facts) -> Iterator[Finding]:
        def problem(code: str, says: str, expected: str, found: str, fix: str) -> Finding:
            return Finding(
                code=code, subject=entry.path, summary=f"{entry.path} {says}", expected=expected, found=found, fix=fix
            )

        if entry.dangling and self.follows:
            fix = "ship what the link points to in the final stage too"
            yield problem(
                "file.missing", "is a dangling symlink", "something at its end", f"a link to {entry.link}", fix
            )
            return
        has_content = self.judges_content
        wanted = self.type or ("file" if has_content else entry.type)
        if entry.type != wanted or (has_content and wanted != "file"):
            fix = "check the COPY's source and destination; the size of a folder is a `tree` check"
            yield problem(
                "file.type", f"is a {entry.type}", f"a {'file' if has_content else wanted}", f"a {entry.type}", fix
            )
            return
        chown = presence.chown_fix(self.owner, self.group, facts.uid, facts.gid)
        if facts.uid not in (None, entry.uid):
            found = f"owner {entry.owner or 'with no name'} (uid {entry.uid})"
            yield problem(
                "file.owner",
                f"is owned by {entry.owner or entry.uid}, not {self.owner}",
                f"owner {self.owner}",
                found,
                chown,
            )
        if facts.gid not in (None, entry.gid):
            found = f"group {entry.group or 'with no name'} (gid {entry.gid})"
            yield problem(
                "file.owner",
                f"has group {entry.group or entry.gid}, not {self.group}",
                f"group {self.group}",
                found,
                chown,
            )
        if self.mode not in (None, entry.mode):
            expected, found = f"mode {self.mode:04o}", f"mode {entry.mode:04o}"
            yield problem(
                "file.permissions",
                f"has {found}, not {self.mode:04o}",
                expected,
                found,
                f"copy it with COPY --chmod={self.mode:o}",
            )
        if self.executable_by and not entry.mode & RUN_BITS[self.executable_by]:
            by, found = f"executable by {self.executable_by}", f"mode {entry.mode:04o}"
            yield problem(
                "file.permissions", f"is not {by}: it has {found}", by, found, "copy it with COPY --chmod=755"
            )
        stale = "copy the right file, and rebuild the image"
        if self.sha256 not in (None, entry.sha256):
            yield problem(
                "file.content", "has another sha256", f"sha256 {self.sha256}", f"sha256 {entry.sha256}", stale
            )
        lacks = {text for place, text in enumerate(self._entries.contains) if place in entry.lacks}
        for text in (text for text in self.contains if text in lacks):
            yield problem(
                "file.content",
                f"does not contain {text!r}",
                f"the text {text!r}",
                f"{format_size(entry.size)} without it",
                stale,
            )
        for text in (text for text in self.not_contains if set(patterns.spellings(text)) - lacks):
            yield problem(
                "file.content", f"contains {text!r}", f"no {text!r}", "that text", "take it out, and rebuild the image"
            )
        size = count(entry.size, "byte")
        if self.min_size is not None and entry.size < self.min_size:
            fix = "look for a cut-off download or a Git LFS pointer"
            yield problem("file.size", f"is too small: {size}", f"at least {count(self.min_size, 'byte')}", size, fix)
        if self.max_size is not None and entry.size > self.max_size:
            fix = "make it smaller, or raise `max_size`"
            yield problem("file.size", f"is too large: {size}", f"at most {count(self.max_size, 'byte')}", size, fix)
        rights = facts.rights.get(entry.path, Rights(readable=False, writable=False))
        for right, expected_right in (("readable", self.readable), ("writable", self.writable)):
            if expected_right not in (None, getattr(rights, right)):
                is_not, should_not = ("not ", "") if expected_right else ("", "not ")
                found = f"{entry.owner or entry.uid}:{entry.group or entry.gid}, mode {entry.mode:04o}"
                fix = "change its owner (COPY --chown) or mode; the folders above it and the mount count too"
                yield problem(
                    "file.permissions",
                    f"is {is_not}{right} by {facts.user}",
                    f"{should_not}{right} by {facts.user}",
                    found,
                    fix,
                )


def _shown(entry: Entry) -> dict[str, Any]:
    return {**entry.model_dump(exclude={"lacks", "dangling"}, exclude_none=True), "mode": f"{entry.mode:04o}"}
