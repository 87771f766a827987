"""What must not be in an image is also looked for under the scenario's mounts, which would hide it."""

from collections.abc import Iterable
from dataclasses import replace

from harness.checks.base import Check, Context, Outcome, judged
from harness.model.report import Finding

_ABSENCES = ("file.missing", "file.type", "tree.missing", "tree.not-a-directory", "licenses.missing")


def with_hidden(outcome: Outcome, negative: Check, context: Context) -> Outcome:
    """`negative` is the same check with only its negative keys."""
    if (session := context.unmounted()) is None:
        return outcome
    beneath = negative.run(replace(context, session=session, unmounted=lambda: None))
    found = under_a_mount((each for each in beneath.problems if each.code not in _ABSENCES), outcome.problems)
    if not found:
        return outcome
    both = judged([*outcome.problems, *found], "")
    rerun = outcome.rerun if outcome.problems else beneath.rerun or session.shell_command()
    return replace(
        outcome,
        status=both.status,
        summary=both.summary,
        problems=both.problems,
        rerun=rerun,
        unchecked=outcome.unchecked or (beneath.unchecked if len(found) == len(beneath.problems) else None),
    )


def under_a_mount(beneath: Iterable[Finding], seen: Iterable[Finding]) -> list[Finding]:
    known = {each.summary for each in seen}
    return [
        each.model_copy(update={"summary": f"{each.summary} (in the image, under a mount of the scenario)"})
        for each in beneath
        if each.summary not in known
    ]
