"""The story of a night: resume it or begin it, run its jobs, promote what passed, and record it whatever happened."""

import os
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from harness.history.store import History
from harness.model.errors import InputError
from harness.model.interrupts import Interrupted, uninterrupted
from harness.model.night import Night
from harness.model.request import GpuMode
from harness.model.secrets import Secrets
from harness.model.units import count
from harness.nightly import promotion, resume, summary, verdict
from harness.nightly.engine_images import remove_left_behind
from harness.nightly.folder import NightFolder
from harness.nightly.load import LoadedPlan, load_plan
from harness.nightly.scheduler import Scheduler
from harness.nightly.signing import Signing
from harness.nightly.terminal import NightTerminal
from harness.nightly.tracker import Tracker


@dataclass(frozen=True)
class NightOptions:
    plan: Path
    out: Path
    history: Path
    variables: Mapping[str, str] = field(default_factory=dict)
    gpu: GpuMode | None = None
    start: Literal["auto", "fresh", "resume"] = "auto"
    sign_key: str | None = None
    apply: bool = False
    strict: bool = False
    keep_images: bool = False
    dry_run: bool = False


def nightly(options: NightOptions, secrets: Secrets) -> int:
    """Returns the exit code. Bad input raises before anything is touched."""
    loaded = load_plan(options.plan, options.variables, options.gpu, secrets)
    signing = Signing(loaded, options.sign_key)
    terminal = NightTerminal(loaded, options.out)
    if options.dry_run:
        terminal.plan()
        return 0
    with closing(NightFolder(options.out, terminal.note)) as folder:
        tracker = _begin(options, loaded, folder, terminal, signing, secrets)
        scheduler = Scheduler(loaded, tracker, options.sign_key, options.keep_images)
        interrupt = None
        try:
            scheduler.run()
            promotion.promote_what_passed(loaded, tracker, options.apply, options.strict, options.sign_key)
            tracker.state = "finished"
        except Interrupted as caught:
            interrupt = caught
            terminal.event(f"{caught}: ending the running jobs")
        finally:
            with uninterrupted():
                tracker.state = "finished" if tracker.state == "finished" else "interrupted"
                scheduler.stop()
                night = tracker.save()
                _append_step_summary(night, terminal)
                terminal.verdict(night)
    return interrupt.exit_code if interrupt else verdict.exit_code(night, options.strict)


def _begin(
    options: NightOptions,
    loaded: LoadedPlan,
    folder: NightFolder,
    terminal: NightTerminal,
    signing: Signing,
    secrets: Secrets,
) -> Tracker:
    last, history, is_asked_for = folder.last_night(), History(options.history), options.start == "resume"
    obstacle = resume.why_not_resumable(last, loaded, is_asked_for) if last else "there is none"
    if is_asked_for and obstacle:
        raise InputError(f"--resume: the nightly run in {folder.path} cannot go on: {obstacle}", "drop --resume")
    is_first = not history.path.exists()
    history.create()
    resumed = last if options.start != "fresh" and not obstacle else None
    tracker = Tracker(loaded, folder, history, terminal, signing, secrets, resumed)
    if is_first:  # if every night says so, something wipes the file, as a checkout does
        tracker.note(f"began a new history in {history.path}, so tonight has no earlier runs to go by")
    if resumed:
        for job in loaded.jobs:
            tracker.adopt(job, resumed=True)
        done = sum(job.finished for job in tracker.jobs.values())
        tracker.note(
            f"resumed the nightly run of {resumed.started_at}: {done} of {count(len(loaded.jobs), 'job')} had finished"
        )
    elif last:
        if last.state != "finished":
            tracker.note(f"the unfinished night {last.id} was not resumed: {obstacle or '--fresh was given'}")
        for problem in () if options.keep_images else remove_left_behind(last):
            tracker.note(problem)
        folder.archive(last, loaded.plan.keep)
    tracker.save()
    return tracker


def _append_step_summary(night: Night, terminal: NightTerminal) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(path, "a", encoding="utf-8") as file:
                file.write(summary.render(night) + "\n")
        except OSError as error:
            terminal.note(f"cannot append to $GITHUB_STEP_SUMMARY ({path}): {error.strerror}")
