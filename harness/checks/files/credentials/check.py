"""The verdict of `credentials`."""

from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from harness.checks.base import Context, Outcome, judged
from harness.checks.files.credentials import places, signs
from harness.checks.files.credentials.keys import CredentialsKeys
from harness.checks.files.credentials.places import Leak
from harness.model.report import Finding, Record, Status
from harness.model.units import count, listing
from harness.targets.queries import Query

_MOST_SHOWN = 50


class Gathered(Record):
    files: dict[str, tuple[tuple[int, str], ...]]  # numbered lines
    unread: tuple[str, ...]


@dataclass(frozen=True)
class Gather(Query[Gathered]):
    operation, returns, as_root = "files.credentials.gather", Gathered, True
    volumes: tuple[str, ...]
    names: str = places.FILES
    passed_over: str = places.PASSED_OVER
    sieve: str = signs.SIEVE


class CredentialsCheck(CredentialsKeys):
    def run(self, context: Context) -> Outcome:
        if (config := context.config) is None:
            hint = "run this check on a target that boots the image"
            return Outcome(Status.SKIPPED, "this target has no image, and a job may hold credentials", hint=hint)
        volumes = tuple("/" + path.strip("/") for path in config.volumes)
        session = context.unmounted() or context.session
        found, history = session.ask(Gather(volumes, timeout=self.limit)), context.history()
        declared = list(places.in_config(config))
        known = {leak.sign.value for leak in declared}  # each ENV and LABEL line is in the history too
        recorded = [leak for leak in places.in_history(history or (), found.files) if leak.sign.value not in known]
        every = _one_each([*declared, *recorded, *places.in_files(found.files)])
        leaks = [leak for leak in every if not self._ignores(leak.place)]
        unread = [*(["history"] if history is None else []), *found.unread]
        unread = [place for place in unread if not self._ignores(place)]
        looked_at = ["ENV", "labels", *([count(len(history), "build step")] if history else [])]
        summary = f"none in {', '.join(looked_at)} or {count(len(found.files), 'file')}"
        if ignored := [leak.place for leak in every if leak not in leaks]:
            summary += f"; ignored: {listing(dict.fromkeys(ignored), 3)}"
        facts = {"places": list(dict.fromkeys(leak.place for leak in leaks))[:_MOST_SHOWN], "not_checked": unread}
        outcome = self.verdict(map(_graded, leaks), summary, facts=facts, most=_MOST_SHOWN)
        if not unread:
            return outcome
        not_read = Finding(
            code="credentials.not-checked",
            subject=unread[0],
            severity="warning",
            summary=("" if leaks else f"{summary}; ")
            + f"not checked, since it could not be read: {listing(unread, 3)}",
            fix="the docker target reads all files as root, and the history; or name these in `ignore`",
        )
        return judged([*outcome.problems, not_read], summary, facts=facts, unchecked=outcome.unchecked)

    def _ignores(self, place: str) -> bool:
        return any(fnmatchcase(place, pattern) or place.startswith(f"{pattern}/") for pattern in self.ignore)


def _one_each(leaks: Iterable[Leak]) -> list[Leak]:
    """A lock repeats its index's URL for every wheel, and the history an ARG for every RUN."""
    first: dict[tuple[str, str], Leak] = {}
    for leak in leaks:
        first.setdefault((leak.place, leak.sign.value), leak)
    return list(first.values())


def _graded(leak: Leak) -> Finding:
    is_certain = leak.sign.is_certain
    way_out = "" if is_certain else f"; if it is no secret, `ignore: [{leak.place[:200]}]`"
    problem = Finding(
        code="credentials.found",
        subject=leak.place,
        summary=f"{leak.shown} {'holds' if is_certain else 'seems to hold'} {leak.sign.what}",
        expected="no credential, since whoever can pull the image can read it",
        found=f"{leak.sign.what} (the value is not shown)",
        fix=f"revoke it, then {leak.fix}{way_out}",
    )
    return problem if is_certain else problem.as_warning()
