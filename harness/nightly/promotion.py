"""Promotes each image whose every job qualified, and prewarms it."""

from collections.abc import Iterator

from harness.model.errors import HarnessError, internal_error
from harness.model.night import Job, Prewarm, Promotion
from harness.model.report import Verdict
from harness.model.units import count
from harness.nightly.load import LoadedPlan
from harness.nightly.plan import Promote
from harness.nightly.tracker import Tracker
from harness.nightly.wording import in_plan_terms
from harness.registry.connection import Settings
from harness.registry.reference import parse_reference
from harness.release.outcome import Refusal
from harness.release.promotion import promote


def promote_what_passed(
    loaded: LoadedPlan, tracker: Tracker, apply: bool, strict: bool, sign_key: str | None = None
) -> None:
    """Every tag moves before any prewarm begins: a slow cluster must not hold back another image."""
    wanted = {name: image.promote for name, image in loaded.images.items() if image.promote}
    for name, spec in wanted.items():
        jobs = [job for job in tracker.jobs.values() if job.image == name]
        if objections := tuple(_objections(jobs, strict)):
            done = Promotion(image=name, to=spec.to, status="withheld", reasons=objections)
        else:
            done = _promote(loaded, tracker, name, spec, jobs, apply, sign_key)
        tracker.promotions.append(done.model_copy(update={"reasons": tuple(map(tracker.secrets.mask, done.reasons))}))
        tracker.save()
        tracker.terminal.promotion(tracker.promotions[-1])
    for place, done in enumerate(tracker.promotions):
        if apply and wanted[done.image].prewarm and done.status in ("promoted", "unchanged"):
            tracker.terminal.event(f"prewarming {done.image}")
            prewarms = _prewarm(
                loaded, tracker, wanted[done.image], f"{parse_reference(done.to).repository}@{done.digest}"
            )
            masked = tuple(Prewarm.model_validate(tracker.secrets.mask_all(each.model_dump())) for each in prewarms)
            tracker.promotions[place] = done.model_copy(update={"prewarms": masked})
            tracker.terminal.prewarms(masked)


def _objections(jobs: list[Job], strict: bool) -> Iterator[str]:
    """A policy sees only the reports that it is given, so it could not know that one target never answered."""
    for job in jobs:
        if job.verdict is not Verdict.QUALIFIED:
            yield f"{job.name}: {job.verdict}"
        elif strict and job.history_failed:
            yield f"{job.name}: it was not compared with earlier runs"
        elif strict:
            yield from (f"{job.name}: {flag.summary}" for flag in job.flags)


def _promote(
    loaded: LoadedPlan, tracker: Tracker, name: str, spec: Promote, jobs: list[Job], apply: bool, sign_key: str | None
) -> Promotion:
    reports = [tracker.folder.path / str(job.folder) / "report.json" for job in jobs]
    try:
        outcome = promote(
            reports,
            spec.to,
            loaded.policies[name],
            apply=apply,
            sign_key=sign_key,
            settings=Settings(plain_http=loaded.plan.plain_http),
            progress=lambda doing: tracker.terminal.still([f"promoting {name} ({doing})"], 0),
        )
    except Exception as caught:
        error = caught if isinstance(caught, HarnessError) else internal_error(caught)
        reasons = tuple(filter(None, (error.message, error.detail, in_plan_terms(error.fix))))
        return Promotion(image=name, to=spec.to, status="error", reasons=reasons)
    for note in outcome.notes:
        tracker.note(f"{name}: {note}")
    reasons = tuple(map(_in_words, outcome.refusals))
    told = {"status": outcome.result, "digest": outcome.digest, "previous": outcome.previous, "reasons": reasons}
    return Promotion.model_validate({"image": name, "to": spec.to, **told})


def _in_words(refusal: Refusal) -> str:
    what = f"{refusal.report} {refusal.summary}" if refusal.report else refusal.summary
    return f"{what}: expected {refusal.expected}, found {refusal.found}; {refusal.fix}"


def _prewarm(loaded: LoadedPlan, tracker: Tracker, spec: Promote, pinned: str) -> list[Prewarm]:
    from harness.prewarm.run import Listener, Pool, prewarm

    class Noting(Listener):
        def note(self, note: str) -> None:
            tracker.terminal.note(tracker.secrets.mask(note))

        def pulling(self, nodes: int) -> None:
            tracker.terminal.still([f"prewarming {pinned} ({count(nodes, 'node')} pulling)"], 0)

    pools = [Pool(each.context, loaded.plan.pod.overlaid(each.pod)) for each in spec.prewarm]
    done = prewarm(pinned, pools, parallel=spec.prewarm_parallel, plain_http=loaded.plan.plain_http, listener=Noting())
    return [Prewarm(context=c.name, nodes=len(c.nodes), warmed=c.warmed, problems=c.problems) for c in done.contexts]
