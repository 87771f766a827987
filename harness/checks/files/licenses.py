"""`licenses`: every Debian package has its copyright file, and no licence file names a forbidden licence."""

import glob
import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from harness.checks.base import Check, Context, Outcome, judged
from harness.checks.files import contents, hidden, presence, rules
from harness.checks.patterns import line_of
from harness.model.report import Finding, Status
from harness.model.spec import ImagePath, Many, Text
from harness.model.units import count, listing
from harness.targets.answers import Entry
from harness.targets.protocol import Session
from harness.targets.queries import Entries, Query

_DOCS = "/usr/share/doc"
_MOST_PROBLEMS = 50


def _name(text: str) -> str:
    if re.search(r"[*?[|\\^${;]|\S\s*\n\s*\S|\A[\w.+-]+(,\s*[A-Za-z][\w.+-]*)+\Z", text) or not re.search(r"\w", text):
        raise ValueError(f"{text!r} is not a licence's name; write a list of names, with no glob or pattern")
    return text.strip()


def _pattern(name: str) -> str:
    """Its words, however the lines are wrapped; and an SPDX name as Debian writes it: GPL-3.0-or-later is GPL-3+."""
    base, later, only = re.fullmatch(r"(.*?)(\+|-or-later)?(-only)?", name, re.DOTALL).groups()  # type: ignore[union-attr]
    words = re.findall(r"\d+(?:\.\d+)*|[^\W\d_]+", base)
    spelt = [
        rf"(?:v|version\s+)?{re.escape(word.removesuffix('.0'))}" + (r"(?:\.0|(?!\.?\d))" * word.endswith(".0"))
        if word[0].isdigit()
        else word
        for word in words
    ]
    or_later = r"(?:\+|\W{1,3}or\W{1,3}later)"
    return r"[\W_]{0,12}".join(spelt) + (or_later if later else rf"(?!(?:\.0)?{or_later})" if only else "")


class LicensesCheck(Check):
    kind: str = "licenses"
    debian: bool = False
    files: Many[ImagePath] = ()
    forbid: Annotated[Many[Annotated[Text, AfterValidator(_name)]], Field(min_length=1)]
    exclude: Many[Text] = ()

    @model_validator(mode="after")
    def _checks_something(self) -> Self:
        if not self.debian and not self.files:
            raise ValueError("a `licenses` check needs `debian: true` or `files`")
        return self

    @property
    def _packages(self) -> Entries:
        """A link to another package's folder is judged as that package."""
        return Entries(f"{_DOCS}/*", follow=False, timeout=self.limit)

    def _entries(self, path: str) -> Entries:
        return Entries(path, timeout=self.limit)

    def reads(self) -> Iterable[Query[Any]]:
        return [*map(self._entries, self.files), *([self._packages] if self.debian else [])]

    def run(self, context: Context) -> Outcome:
        session = context.session
        listed = session.ask(self._packages) if self.debian else ()
        folders = [posixpath.basename(entry.path) for entry in listed if entry.type == "directory"]
        copyrights = [f"{_DOCS}/{glob.escape(name)}/copyright" for name in folders if name not in self.exclude]
        session.prefetch(map(self._entries, copyrights))
        found = {path: session.ask(self._entries(path)) for path in (*copyrights, *self.files)}
        entries = [entry for matches in found.values() for entry in matches]
        contents.prefetch(session, entries)
        problems = [_no_copyright(path) for path in copyrights if not found[path]]
        problems += [presence.missing(session, path) for path in self.files if not found[path]]
        problems += [problem for entry in entries for problem in self._judge(session, entry)]
        if self.debian and not folders and not problems:
            hint = f"keep {_DOCS}/*/copyright in the image, or drop `debian`"
            return Outcome(Status.SKIPPED, f"{_DOCS} holds no package, so their licences were not checked", hint=hint)
        if not entries and not problems:
            return Outcome(Status.SKIPPED, "`exclude` leaves no licence file to check")
        summary = f"{count(len(entries), 'licence file')} free of {listing(self.forbid)}"
        outcome = judged(problems, summary, most=_MOST_PROBLEMS, facts={"files": len(entries)})
        return hidden.with_hidden(outcome, self, context)

    def _judge(self, session: Session, entry: Entry) -> Iterator[Finding]:
        if entry.type != "file":
            what = "a dangling symlink" if entry.dangling else f"a {entry.type}"
            fix = "ship the licence's text in the final stage"
            yield rules.finding("licenses.missing", entry.path, f"is {what}", "a licence file", what, fix)
            return
        text = contents.text_of(session, entry)
        for name in self.forbid:
            if found := re.search(f"{re.escape(name)}|{_pattern(name)}", text, re.IGNORECASE):
                fix = "remove the package; or, once you have read its licence, list it under `exclude`"
                expected, place = f"no mention of {name}", f"one on line {line_of(found)}"
                yield rules.finding("licenses.forbidden", entry.path, f"names {name}", expected, place, fix)


def _no_copyright(path: str) -> Finding:
    fix = "keep each package's copyright file when you delete documentation, or list the package under `exclude`"
    return rules.finding("licenses.missing", path, "is missing", "a copyright file", "nothing there", fix)
