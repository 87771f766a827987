"""`tree`: what a folder holds, all the way down."""

import posixpath
import re
from collections.abc import Iterator
from typing import Annotated

from pydantic import AfterValidator, ValidationInfo, field_validator

from harness.checks.base import Check, Context, Outcome, failed, judged
from harness.checks.files import hidden, negative_globs, presence, rules, unseen
from harness.model.errors import HarnessError
from harness.model.report import Finding, Status
from harness.model.spec import ImagePath, Many, Size, Text
from harness.model.units import count, format_size, listing
from harness.probe.files.globs import name_matches
from harness.targets.answers import Tally, TreeSummary
from harness.targets.protocol import Session
from harness.targets.queries import Entries, Tree


def _inside(path: str) -> str:
    if ".." in path.split("/"):
        raise ValueError(f"'{path}' must stay inside the tree")
    return path


_Relative = Annotated[Text, AfterValidator(_inside)]


class TreeCheck(Check):
    kind: str = "tree"
    path: ImagePath
    only: Many[_Relative] | None = None
    forbid: Many[Annotated[_Relative, AfterValidator(negative_globs.checked)]] = ()
    owner: Text | None = None
    group: Text | None = None
    max_size: Size | None = None

    @field_validator("only")
    @classmethod
    def _below_the_top(cls, paths: tuple[str, ...] | None, info: ValidationInfo) -> tuple[str, ...] | None:
        top = info.data.get("path", "").rstrip("/")
        return paths and tuple(posixpath.normpath(path.removeprefix(f"{top}/")).lstrip("/") for path in paths)

    @field_validator("forbid")
    @classmethod
    def _not_the_top(cls, patterns: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        for pattern in patterns:
            if _parts(pattern) in ([], _parts(info.data.get("path", "")) if pattern.startswith("/") else []):
                raise ValueError(f"'{pattern}' is the folder itself; for an empty one, write `only: []`")
        return patterns

    @property
    def forbidden(self) -> tuple[str, ...]:
        """Relative to the folder. A pattern that begins as the folder's own path does is a full path, too."""
        top, found = _parts(self.path), list(self.forbid)
        for parts in map(_parts, self.forbid):
            if len(parts) > 1 and parts[:1] == top[:1]:
                found += ["/" + "/".join(rest) for rest in _after(top, parts) if rest]
        return tuple(dict.fromkeys(found))

    def run(self, context: Context) -> Outcome:
        session = context.session
        if partial := unseen.judged_without(self, context):
            return partial
        uid, gid = presence.numbers_of(session, self.owner, self.group)
        tree = session.ask(Tree(self.path, self.only, self.forbidden, uid, gid, timeout=self.limit))
        rerun = session.reproduce(["find", self.path, "-ls"], {}, as_root=True)
        unread = Outcome(Status.SKIPPED, "not all that it holds was judged")
        if tree is None:
            return failed(presence.missing(session, self.path), rerun=rerun, unchecked=unread)
        facts = {
            "files": tree.files,
            "size": tree.size,
            "missing": list(tree.missing),
            "unexpected": list(tree.unexpected.sample),
            "forbidden": list(tree.forbidden.sample),
        }
        problems = list(self._judge(tree, rules.chown_fix(self.owner, self.group, uid, gid)))
        holds = f"{self.path} holds {count(tree.files, 'file')}, {format_size(tree.size)}"
        is_whole = tree.type == "directory" and tree.forbidden.count == len(tree.forbidden.sample)
        outcome = judged(problems, holds, facts=facts, rerun=rerun, unchecked=None if is_whole else unread)
        if self.forbid or self.only is not None or self.max_size is not None:
            outcome = hidden.with_hidden(outcome, self.model_copy(update={"owner": None, "group": None}), context)
        if outcome.status is Status.PASSED:
            self._refuse_doubts(session)
        return outcome

    @property
    def outside(self) -> list[str]:
        """A leading / means the folder, as in .gitignore. But /root/.ssh was hardly meant so, if the image has it."""
        return [
            pattern
            for pattern, parts in zip(self.forbid, map(_parts, self.forbid), strict=True)
            if pattern.startswith("/") and len(parts) > 1 and parts[-1].strip("*") and "*" not in parts[0]
            if not any(_after(_parts(self.path), parts))
        ]

    @property
    def other_readings(self) -> dict[str, tuple[str, ...]]:
        """By what to write instead: a/b at any depth, and `a b` as two patterns."""
        readings: dict[str, tuple[str, ...]] = {}
        for pattern in self.forbid:
            if len(_parts(pattern)) > 1 and not pattern.startswith(("/", "./", "**/")):
                readings[f"`**/{pattern}` for any depth, or `./{pattern}` for the top alone"] = (f"**/{pattern}",)
            if (
                "[" not in pattern
                and len(words := re.split(r"[ ,]+", pattern)) > 1
                and all(w.strip("*") for w in words)
            ):
                readings[f"a list in place of `{pattern}`, or [ ] and [,] for those characters"] = tuple(words)
        return readings

    def _refuse_doubts(self, session: Session) -> None:
        for pattern in self.outside:
            if found := session.ask(Entries(pattern, False)):
                raise HarnessError(
                    f"could not tell: `forbid: {pattern}` matches {found[0].path}, which is not in {self.path}",
                    f"check that with `file` and `exists: false`; for {self.path}{pattern}, write .{pattern}",
                )
        for advice, patterns in self.other_readings.items():
            if (tree := session.ask(Tree(self.path, None, patterns, timeout=self.limit))) and tree.forbidden.count:
                names = listing(tree.forbidden.sample, 3)
                raise HarnessError(f"could not tell whether `forbid` is meant to match {names}", f"write {advice}")

    def _judge(self, tree: TreeSummary, chown_fix: str) -> Iterator[Finding]:
        if tree.type != "directory":
            yield rules.not_a_directory(self.path, tree.type)
            return
        if tree.missing:
            names, fix = listing(tree.missing), f"COPY it into {self.path} in the final stage"
            expected = rules.allowed_files(self)
            yield rules.finding("tree.missing", self.path, f"is missing {names}", expected, f"no {names}", fix)
        if (extra := tree.unexpected).count:
            says = f"has {count(extra.count, 'unexpected file')}: {listing(extra.sample, 5)}"
            yield rules.unexpected(self, says, extra.sample, _sample(extra))
        for path in tree.forbidden.sample:
            yield rules.forbidden(self, "has", path, tree.forbidden.sample, _sample(tree.forbidden))
        for key, name, wrong in (("owner", self.owner, tree.wrong_owner), ("group", self.group, tree.wrong_group)):
            if wrong.count:
                says = f"has {count(wrong.count, 'path')} whose {key} is not {name}: {listing(wrong.sample, 3)}"
                expected = f"{key} {name} throughout"
                yield rules.finding("file.owner", self.path, says, expected, _sample(wrong), chown_fix)
        yield from rules.of_tree_size(self, tree.size)


def _parts(path: str) -> list[str]:
    return [part for part in path.split("/") if part not in ("", ".")]


def _after(top: list[str], parts: list[str]) -> list[list[str]]:
    """What may be left of a pattern once it has matched the folder's own path."""
    places = {0}
    for name in top:
        for place, part in enumerate(parts):
            places |= {place + 1} if place in places and part == "**" else set()
        places = {n + (parts[n] != "**") for n in places if n < len(parts) and name_matches(name, parts[n])}
    return [parts[place:] for place in sorted(places)]


def _sample(tally: Tally) -> str:
    shown = ", ".join(f"{name} ({n} files)" if n > 1 else name for name, n in tally.sample.items())
    rest = tally.count - sum(tally.sample.values())
    return shown + (f" and {rest} more" if rest else "")
