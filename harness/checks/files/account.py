"""`account`: a user or a group, as /etc/passwd and /etc/group have it."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from harness.checks.base import Context, Outcome, failed, judged
from harness.checks.inside import MayRunInside
from harness.model import passwd
from harness.model.report import Finding, Status
from harness.model.spec import Many, Text
from harness.model.units import listing, shortened
from harness.targets.queries import Query, Read

Number = Annotated[int, Field(ge=0)]
_READS = {table: Read(path, passwd.LARGEST) for table, path in passwd.FILES.items()}
_OF_A_USER = {"uid", "home", "shell", "groups", "not_groups", "only_groups"}


class AccountCheck(MayRunInside):
    kind: str = "account"
    user: Text | None = None
    group: Text | None = None
    exists: bool = True
    uid: Number | None = None
    gid: Number | None = None
    home: str | None = None
    shell: str | None = None
    groups: Many[Text] = ()
    not_groups: Many[Text] = ()
    only_groups: Many[Text] | None = None

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if bool(self.user) == bool(self.group):
            raise ValueError("give one of `user` and `group`; a user's groups are `groups`")
        if self.group and (others := self.model_fields_set & _OF_A_USER):
            raise ValueError(f"a group has no `{min(others)}`")
        if not self.exists and (others := self.model_fields_set & {"gid", *_OF_A_USER}):
            raise ValueError(f"`exists: false` leaves nothing for `{min(others)}` to check")
        return self

    @property
    def _name(self) -> str:
        return f"user {self.user}" if self.user else f"group {self.group}"

    def reads(self) -> Iterable[Query[Any]]:
        return _READS.values()

    def run(self, context: Context) -> Outcome:
        rows = passwd.rows(context.session.ask(_READS["user" if self.user else "group"]))
        row = next((row for row in rows if row.name == (self.user or self.group)), None)
        if row is None and self.exists:
            has_more = self.model_fields_set & {"gid", *_OF_A_USER}
            unread = Outcome(Status.SKIPPED, "its other keys were not judged") if has_more else None
            return failed(self._finding("account.missing", "is missing", self._name, "none"), unchecked=unread)
        if row and not self.exists:
            return failed(self._finding("account.unwanted", "must not exist", "none", self._name))
        problems = list(self._differences(row, context)) if row else []
        return judged(problems, self._name + ("" if row else " is absent"))

    def _differences(self, row: passwd.Row, context: Context) -> Iterator[Finding]:
        gid, _, home, shell = row.rest
        values = {"uid": row.number, "gid": gid, "home": home, "shell": shell} if self.user else {"gid": row.number}
        for key, value in values.items():
            if (wanted := getattr(self, key)) is not None and str(wanted) != str(value):
                found = f"{key} {shortened(str(value)) or 'none'}"
                yield self._finding("account.mismatch", f"has {found}, not {wanted}", f"{key} {wanted}", found)
        if not (self.groups or self.not_groups or self.only_groups is not None):
            return
        groups = passwd.rows(context.session.ask(_READS["group"]))
        own = {each.name for each in groups if str(each.number) == gid or row.name in each.rest[0].split(",")}
        found = f"the groups {listing(sorted(own), 20)}" if own else "no group"
        if lacking := sorted({*self.groups, *(self.only_groups or ())} - own):
            yield self._finding("account.mismatch", f"is not in {listing(lacking)}", listing(lacking), found)
        allowed = own if self.only_groups is None else set(self.only_groups)
        if extra := sorted(own - allowed.difference(self.not_groups)):
            yield self._finding("account.mismatch", f"is in {listing(extra)}", f"not {listing(extra)}", found)

    def _finding(self, code: str, says: str, expected: str, found: str) -> Finding:
        fix = "correct useradd or groupadd in the final stage: a builder stage's accounts are not shipped"
        subject, summary = self.user or self.group, f"{self._name} {says}"
        return Finding(code=code, subject=subject, summary=summary, expected=expected, found=found, fix=fix)
