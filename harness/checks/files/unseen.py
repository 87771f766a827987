"""Keys that a target cannot judge. The others are still judged, and the check is skipped if they hold."""

from dataclasses import replace

from harness.checks.base import Check, Context, Outcome
from harness.model.report import Status
from harness.model.units import listing

_NOT_ITS_USER = "this target runs as the caller, who owns every file, and not as the image's user"


def judged_without(check: Check, context: Context) -> Outcome | None:
    """None if all of a `file` or `tree` check can be judged."""
    session = context.session
    reasons: dict[str, str] = {}
    if session.hides_owners:
        reasons |= {key: session.hides_owners for key in ("owner", "group") if getattr(check, key)}
    if session.runs_as_the_caller:  # that the caller is denied something says nothing of anyone else
        reasons |= {key: _NOT_ITS_USER for key in ("readable", "writable") if getattr(check, key, None) is False}
    if not reasons:
        return None
    summary = f"{listing(f'`{key}`' for key in reasons)} not checked: {next(iter(reasons.values()))}"
    skipped = Outcome(Status.SKIPPED, summary, hint="give --image a reference, or run this check on Docker")
    if not session.hides_owners:
        skipped = replace(skipped, hint="check `owner` and `mode` instead, or run this check on Docker")
    outcome = check.model_copy(update=dict.fromkeys(reasons)).run(context)
    if outcome.status is Status.PASSED:
        return replace(skipped, facts=outcome.facts)
    return replace(outcome, unchecked=outcome.unchecked or skipped)
