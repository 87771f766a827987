"""The verdict of `uv-sync`."""

import secrets
import shlex
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from typing import Any, Self

from harness.checks.base import Context, Outcome, Venv, failed, judged, warned
from harness.checks.deployment.advice import fix_under
from harness.checks.uv.sync import contents, linking, places, postmortem
from harness.checks.uv.sync.attempt import Attempt, attempt
from harness.checks.uv.sync.diagnosis import too_slow
from harness.checks.uv.sync.invocation import Invocation, find_uv
from harness.checks.uv.sync.keys import LinkMode, UvSyncKeys
from harness.checks.uv.sync.measurement import Measured
from harness.checks.uv.sync.trials import MODES, Comparison, Series, Trial
from harness.checks.uv.sync.waste import DONE, Waste
from harness.model.errors import HarnessError
from harness.model.report import Finding, Status
from harness.model.units import count, format_size, listing
from harness.targets.protocol import Session

_MOUNT_FACTS = {"point", "type", "device", "root"}


class UvSyncCheck(UvSyncKeys):
    def run(self, context: Context) -> Outcome:
        session = context.session
        folder = self._folder(session)
        if problems := list(places.absent_files(session, folder)):
            not_run = Outcome(Status.SKIPPED, "the sync did not run")
            return failed(*problems, rerun=session.reproduce(["ls", "-la", folder], {}), unchecked=not_run)
        sync = self.invocation(session, folder)
        tried = attempt(session, sync, self.limit, self.allow_build)
        ran, log = tried.ran, tried.log
        warm = shlex.join(["uv", "sync", "--frozen", "--no-install-project", *self._selection()])
        failure = postmortem.examine(tried, warm, self.extras, self.allow_build, context.search_roots)
        if ran.timed_out:
            outcome = failed(too_slow(folder, log, self.limit))
        elif not ran.succeeded or failure.built:
            ran.blame_the_runner("the sync")
            outcome = failed(*(_with_the_runtimes_fix(problem, tried) for problem in failure.problems()))
        else:
            outcome = self._judge(context, tried)
        facts = {
            "project": folder,
            "extras": list(self.extras),
            "groups": list(self.groups),
            "venv": sync.venv,
            "cache_dir": tried.cache_dir,
            "uv": log.uv,
            "python": log.python,
            "network": "none" if session.has_no_network else "seccomp",
            "packages": len(log.installed),
            "installed": log.installed,
            "missing": list(failure.missing),
            "built": list(log.building),
            "warnings": list(log.warnings),
            "link": None,
            "bytes_written": None,
            **outcome.facts,
        }
        return replace(
            outcome,
            facts=facts,
            rerun=session.reproduce(sync.argv, sync.env(session)),
            log=ran.transcript(sync.argv),
            work_seconds=outcome.work_seconds or ran.seconds,
        )

    def invocation(self, session: Session, folder: str) -> Invocation:
        variables = {**self.env, **({"UV_CACHE_DIR": self.cache_dir} if self.cache_dir else {})}
        options = self._selection()
        if self.link_mode:
            options.append(f"--link-mode={self.link_mode}")
        if self.compile_bytecode is not None:
            options.append("--compile-bytecode" if self.compile_bytecode else "--no-compile-bytecode")
        uv = find_uv(session, self.uv, variables)
        return Invocation(uv, folder, places.new_venv(session, self.venv), options, variables)

    def _folder(self, session: Session) -> str:
        return self.project or places.streamed_in(session, self.host_files()["project_from"])

    @property
    def _groups(self) -> tuple[str, ...]:
        return (*self.groups, "dev") if self.dev else self.groups

    def _selection(self) -> list[str]:
        options = ["--package", self.package] if self.package else []
        options += [word for extra in self.extras for word in ("--extra", extra)]
        options += [word for group in self.groups for word in ("--group", group)]
        options.append("--dev" if "dev" in self._groups else "--no-dev")  # either outranks the image's UV_NO_DEV
        options += [] if self.default_groups else ["--no-default-groups"]
        options += [f"--no-install-package={name}" for name in self.leave_out]
        return options + (["--python", self.python] if self.python else [])

    def _judge(self, context: Context, tried: Attempt) -> Outcome:
        """uv has exited 0. Is the venv whole, and what did it cost?"""
        session, sync = tried.session, tried.sync
        inputs = contents.Inputs.of(session, sync)
        with ThreadPoolExecutor(1) as beside:  # the lock is parsed here while the venv is walked there
            selecting = beside.submit(
                inputs.select, self.extras, self._groups, self.default_groups, self.leave_out, self.package
            )
            measured = tried.measure(self.limit, self.verify, self.verify_exclude)
        selection, env = selecting.result(), inputs.env
        problems = [
            *contents.against_lock(selection, measured.installed, env),
            *contents.against_records(measured.verified),
        ]
        facts = {"selected": len(selection.certain), **_facts_of(measured)}
        if not measured.installed and not problems:
            hint = "name the `extras` or `groups` that the image was warmed for"
            summary = "the selection has no packages, so the sync proves nothing"
            return Outcome(Status.SKIPPED, summary, facts=facts, hint=hint)
        how = linking.decide(measured, session.is_container)
        facts |= {"link": how.link, "bytes_written": how.bytes_written}
        venv = Venv(sync.venv, sync.shell_command(session), self._again)
        if problems:
            return failed(*problems, facts=facts, venv=venv, unchecked=self._ungated())
        waste = Waste(how, measured, tried.cache_dir, self.link_mode or env.get("UV_LINK_MODE"), tried.log.warnings)
        outcome = judged(list(waste.problems(self.expect_link, self.max_written)), self._summary(tried, waste))
        outcome = replace(outcome, facts=facts, venv=venv, hint=None if outcome.problems else self._advice(waste))
        if not outcome.problems and (wasted := waste.unasked(self.warn_wasted)):
            outcome = warned(wasted, facts=facts, venv=venv)
        if self._gates and how.link is None:
            problem = waste.unanswered(self._gates)
            return Outcome(Status.ERROR, problem.summary, [problem], facts)
        return self._with_comparison(context, self._with_repeats(context, outcome, Trial(tried.ran.seconds, how)))

    @property
    def _gates(self) -> list[str]:
        return [key for key in ("expect_link", "max_written") if getattr(self, key) not in (None, ())]

    def _ungated(self) -> Outcome | None:
        """For a venv that is not whole, whose cost is not judged."""
        left = [*self._gates, *(["repeat"] if self.repeat > 1 else [])]
        return Outcome(Status.SKIPPED, f"{listing(f'`{key}`' for key in left)} was not judged") if left else None

    def _summary(self, tried: Attempt, waste: Waste) -> str:
        link, written = waste.linking.link, waste.linking.bytes_written
        extras = f" ({'extra' if len(self.extras) == 1 else 'extras'} {listing(self.extras)})" if self.extras else ""
        cost = f"{DONE[link]}, {format_size(written or 0)} written" if link else "link and bytes not measured"
        built = f"; built {listing(tried.log.building)}, as allowed" if tried.log.building else ""
        packages = count(len(waste.measured.installed), "package")
        return f"{packages}{extras} from {tried.cache_dir}, offline, into a new venv: {cost}{built}"

    def _advice(self, waste: Waste) -> str | None:
        contested = waste.measured.verified.contested if waste.measured.verified else ()
        lines = [
            None if self.expect_link or self.max_written is not None or self.compare_link_modes else waste.advice(),
            *(f"{wheels} ship different files at one path, and either may win" for wheels in contested),
        ]
        return "\n".join(filter(None, lines)) or None

    def _with_repeats(self, context: Context, outcome: Outcome, first: Trial) -> Outcome:
        if self.repeat == 1:
            return outcome
        series = Series([first, *(self._trial(context, self.link_mode) for _ in range(self.repeat - 1))])
        if series.failure:
            problem = Finding(
                code="uv-sync.not-repeatable",
                subject=self.id,
                summary=f"the sync passed once, and then failed: {series.failure}",
                expected=f"{self.repeat} syncs that all pass",
                found=series.failure,
                fix="look for what one sync changes for the next: a cache or a project on a shared mount",
            )
            return failed(*outcome.problems, problem, facts=outcome.facts, venv=outcome.venv)
        summary = f"{outcome.summary}; median of {self.repeat}: {series.timing}"
        facts = {**outcome.facts, "seconds": series.time_facts()}
        return replace(outcome, summary=summary, facts=facts, work_seconds=series.median)

    def _with_comparison(self, context: Context, outcome: Outcome) -> Outcome:
        if not self.compare_link_modes:
            return outcome
        # Round by round, so that a busy minute on the runner falls on every mode alike.
        rounds = [{mode: self._trial(context, mode) for mode in MODES} for _ in range(self.repeat)]
        comparison = Comparison({mode: Series([trials[mode] for trials in rounds]) for mode in MODES})
        outcome = replace(outcome, facts={**outcome.facts, **comparison.facts()})
        if not outcome.problems:
            return replace(outcome, hint="\n".join(filter(None, [comparison.table(), outcome.hint])))
        *others, last = outcome.problems  # advice is not shown beside problems
        last = last.model_copy(update={"found": f"{last.found}\n{comparison.table()}"})
        return replace(outcome, problems=[*others, last])

    def _beside(self, **changes: object) -> Self:
        """With its venv beside a named one, which may be on a mount that the containers share."""
        return self.model_copy(update={**changes, "venv": self.venv and f"{self.venv}-{secrets.token_hex(4)}"})

    def _again(self, context: Context) -> Outcome:
        """Only whether it works: what it costs is judged once."""
        return self._beside(repeat=1, compare_link_modes=False, expect_link=(), max_written=None).run(context)

    def _trial(self, context: Context, mode: LinkMode | None) -> Trial:
        if context.open_session is None:
            raise HarnessError("this target cannot open the fresh containers that a repeated sync needs")
        again = self._beside(link_mode=mode)
        with closing(context.open_session(self.purpose)) as session:
            tried = attempt(session, again.invocation(session, self._folder(session)), self.limit, self.allow_build)
            try:
                trial = Trial.of(tried, self.limit)
            except HarnessError:
                tried.discard(self.limit)
                raise
            tried.discard(self.limit)
            return trial


def _with_the_runtimes_fix(problem: Finding, tried: Attempt) -> Finding:
    """No COPY --chown helps where the root is read-only, or where USER is ignored."""
    like = tried.session.like
    fix = like and fix_under(like, problem, tried.cache_dir if tried.buckets else None)
    return problem.model_copy(update={"fix": fix}) if fix else problem


def _facts_of(measured: Measured) -> dict[str, Any]:
    mounts = {"cache": measured.cache_mount, "venv": measured.venv_mount}
    return {
        "packages": len(measured.installed),
        "installed": measured.installed,
        "files": measured.shares.model_dump(),
        "mounts": {side: mount and mount.model_dump(include=_MOUNT_FACTS) for side, mount in mounts.items()},
        "verified_files": measured.verified.files if measured.verified else 0,
        "damaged": [wheel.name for wheel in measured.verified.damaged] if measured.verified else [],
    }
