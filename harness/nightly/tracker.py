"""Collects a night's facts as they come, keeps them in its folder and its history, and gives the verdict."""

import os
import secrets
import time
from collections.abc import Sequence
from contextlib import closing
from datetime import UTC, datetime

from harness import __version__
from harness.history.observation import Series
from harness.history.store import History
from harness.model.errors import HarnessError
from harness.model.interrupts import uninterrupted
from harness.model.night import Image, Job, Night, Promotion, State
from harness.model.report import Problem, Report, Runner, Subject, Verdict
from harness.model.secrets import Secrets
from harness.model.units import listing
from harness.nightly import resume, verdict
from harness.nightly.baseline import Source
from harness.nightly.folder import NightFolder
from harness.nightly.load import LoadedPlan
from harness.nightly.matrix import PlannedJob
from harness.nightly.pinning import Pin
from harness.nightly.signing import Signing
from harness.nightly.terminal import NightTerminal
from harness.nightly.wording import in_plan_terms
from harness.registry.connection import Settings
from harness.report import diff_text
from harness.report.diff import compare
from harness.report.folder import OutputFolder

_TIME = "%Y-%m-%dT%H:%M:%SZ"
_SAVING_SHARE = 0.02  # of the night's time, however many jobs it has


def _series(job: PlannedJob) -> Series:
    return Series(job.image, job.scenario, job.where.name)


class Tracker:
    def __init__(
        self,
        loaded: LoadedPlan,
        folder: NightFolder,
        history: History,
        terminal: NightTerminal,
        signing: Signing,
        known: Secrets,
        resumed: Night | None,
    ) -> None:
        now = datetime.now(UTC)
        self.id = resumed.id if resumed else f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
        self.folder, self.terminal = folder, terminal
        self.secrets = known
        for variables in (os.environ, loaded.plan.vars, *(job.variables for job in loaded.jobs)):
            self.secrets.add_named(variables)
        self.images = {name: Image(name=name, reference=image.image) for name, image in loaded.images.items()}
        self.images.update((image.name, image) for image in (resumed.images if resumed else ()) if image.pinned)
        self.jobs = {
            job.name: Job(name=job.name, image=job.image, scenario=job.scenario, target=job.where.name)
            for job in loaded.jobs
        }
        self.reports: dict[str, Report] = {}
        self.promotions: list[Promotion] = []
        self.state: State = "running"
        self._loaded, self._history, self._signing = loaded, history, signing
        self._notes = list(resumed.notes if resumed else ())
        self._started_at = resumed.started_at if resumed else now.strftime(_TIME)
        self._started = time.monotonic() - (resumed.seconds if resumed else 0)
        self._next_save, self._is_saved = 0.0, False

    def baseline_source(self, job: PlannedJob) -> Source | None:
        if not job.has_baseline:
            return None
        promote, settings = self._loaded.images[job.image].promote, Settings(plain_http=self._loaded.plan.plain_http)
        return Source(self._history, _series(job), promote.to if promote else None, settings)

    def note(self, note: str) -> None:
        note = self.secrets.mask(note)
        self.terminal.note(note)
        self._notes = list(dict.fromkeys([*self._notes, note]))

    def change_image(self, name: str, **changes: object) -> None:
        self.images[name] = self.images[name].model_copy(update=changes)
        self._is_saved = False

    def pinned(self, names: Sequence[str], pin: Pin) -> None:
        for name in names:
            self.change_image(name, pinned=pin.name, subject=pin.subject, download=pin.download)
        self.save()  # before any job, so that a resumed night is about the same image
        self.terminal.event(f"{listing(names)}: {pin.name}")
        if pin.note:
            self.note(pin.note)

    def problem(self, error: HarnessError) -> Problem:
        words = {"summary": error.message, "found": error.detail or None, "fix": error.fix}
        return Problem.model_validate(self.secrets.mask_all(words))

    def finish(self, job: PlannedJob, report: Report, resumed: bool = False) -> None:
        with uninterrupted():
            told = report.model_dump(include={"verdict", "scope", "reason", "run_id", "started_at", "seconds"})
            told.update(finished=True, resumed=resumed, folder=self.folder.relative(job.name))
            told["gpus"] = tuple(gpu.name for gpu in report.runner.gpus)
            try:
                judged = self._history.add(report, _series(job), self.id, self._loaded.plan.slow)
            except HarnessError as error:
                self.note(f"{job.name} was not compared with earlier runs: {error.message}")
                told["history_failed"] = True
            else:
                changes = diff_text.brief(compare(judged.previous, report)) if judged.previous and report.checks else ()
                told.update(flags=judged.flags, trends=judged.trends, changes=changes)
            self.jobs[job.name] = self.jobs[job.name].model_copy(update=told)
            if error_told := report.error:  # for the night's views; the report itself may be signed
                reworded = error_told.model_copy(update={"fix": in_plan_terms(error_told.fix)})
                report = report.model_copy(update={"error": reworded})
            self.reports[job.name], self._is_saved = report, False
            self.terminal.job(self.jobs[job.name], report)

    def adopt(self, job: PlannedJob, resumed: bool) -> None:
        """Takes the report in the job's folder as its result, if it stands."""
        report = self.folder.report(job.name)
        path, pinned = self.folder.path / self.folder.relative(job.name), self.images[job.image].pinned
        if report and resume.is_reusable(report, job, pinned) and self._signing.covers(report, path):
            self.finish(job, report, resumed)

    def refuse(self, job: PlannedJob, error: HarnessError, word: Verdict = Verdict.ERROR) -> None:
        """A job that cannot start gets a report too, or a CI system that collects junit.xml would see only green."""
        self.folder.emptied(job.name)
        self._overwrite(job, self._blank(job), error, word)

    def cut_short(self, job: PlannedJob, error: HarnessError, left: Report | None, seconds: float) -> None:
        """What it had found stays. A check that failed still rejects the image."""
        report = (left or self._blank(job)).model_copy(update={"seconds": round(seconds, 3)})
        self._overwrite(job, report, error, Verdict.REJECTED if report.verdict is Verdict.REJECTED else Verdict.ERROR)

    def _blank(self, job: PlannedJob) -> Report:
        image = self.images[job.image]
        return Report(  # type: ignore[call-arg]
            verdict=Verdict.ERROR,
            run_id=secrets.token_hex(6),
            harness=__version__,
            started_at=datetime.now(UTC).strftime(_TIME),
            seconds=0,
            subject=Subject(reference=image.pinned or image.reference, digest=(image.subject or Subject()).digest),
            scenario=job.scenario_record,
            runner=Runner(target=job.where.spec.target),
        )

    def _overwrite(self, job: PlannedJob, report: Report, error: HarnessError, word: Verdict) -> None:
        problem = self.problem(error)
        reason = f"{report.reason}; {problem.summary}" if word is Verdict.REJECTED else problem.summary
        report = report.model_copy(update={"verdict": word, "reason": reason, "error": problem})
        with closing(OutputFolder(self.folder.path / self.folder.relative(job.name), str(report.run_id))) as out:
            out.write(report)
        self.finish(job, report)

    def night(self) -> Night:
        jobs = tuple(self.jobs.values())
        word, reason = verdict.decide(jobs, self.promotions, self.state)
        return Night(
            id=self.id,
            name=self._loaded.plan.name,
            plan_sha256=self._loaded.sha256,
            harness=__version__,
            state=self.state,
            verdict=word,
            scope="gpu" if all(job.scope == "gpu" for job in jobs) else "cpu-only",
            reason=reason,
            started_at=self._started_at,
            seconds=round(time.monotonic() - self._started, 3),
            images=tuple(self.images.values()),
            jobs=jobs,
            promotions=tuple(self.promotions),
            notes=tuple(self._notes),
        )

    def save(self) -> Night:
        with uninterrupted():
            started, night = time.monotonic(), self.night()
            self.folder.write(night, self.reports)
            self._next_save, self._is_saved = started + (time.monotonic() - started) / _SAVING_SHARE, True
        return night

    def save_if_due(self) -> None:
        """A finished job is safe meanwhile: a resumed night reads the jobs' own reports."""
        if not self._is_saved and time.monotonic() >= self._next_save:
            self.save()
