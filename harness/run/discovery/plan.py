"""From a survey of the image to a list of checks."""

import posixpath
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from harness.checks.base import Check, Outcome, failed, finding_of
from harness.checks.code import CodeCheck
from harness.checks.native.plugins import startup
from harness.checks.python.imports.check import ImportsCheck
from harness.checks.python.installed import INSTALLERS
from harness.checks.uv.lock import UvLockCheck
from harness.checks.uv.sync.check import UvSyncCheck
from harness.checks.workload.start import wrapper
from harness.model.errors import ImageFault, InputError, WrongPlatform
from harness.model.report import Accelerator, Finding, Status
from harness.model.units import listing
from harness.run.discovery import deployment, workloads
from harness.run.discovery.environments import shipped
from harness.run.discovery.projects import plan_project
from harness.run.discovery.workloads import Workload
from harness.scenario.order import Cycle, with_needs
from harness.targets.answers import FoundProject, FoundSite, Surveyed
from harness.targets.protocol import Backend, Purpose, Session
from harness.targets.queries import Access, Entries, Survey, Which

_SURVEY_SECONDS = 900
_MOST = 20  # of projects, and of environments
_CUDA_FILES = ("/usr/local/cuda", "/usr/lib*/libcuda.so*", "/usr/lib/*-linux-gnu/libcuda.so*")


@dataclass
class Plan:
    checks: tuple[Check, ...] = ()
    accelerator: Accelerator | None = None
    summary: str = ""
    notes: list[str] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    findings: dict[str, Outcome] = field(default_factory=dict)
    nothing_to_prove: str | None = None  # the one of its gaps that a written check fills, or a server that starts
    environment: dict[str, str] = field(default_factory=dict)  # what a wrapper ENTRYPOINT sets for the checks
    survey: Surveyed | None = None

    def beside(self, own: Sequence[Check], taken: Collection[str]) -> "Plan":
        """With a scenario's own checks. Each takes the place of what was discovered under its id."""
        by_id = {check.id: check for check in own}
        kept = [by_id.pop(check.id, check) for check in self.checks if check.id in by_id or check.id not in taken]
        checks = (*kept, *by_id.values())
        try:
            with_needs(checks, [check.id for check in checks])
        except Cycle as cycle:
            raise InputError(f"with the discovered ones, {cycle}", "change `needs`, or the check's id") from None
        replaced = [name for name in (*(check.id for check in self.checks), *self.findings) if name in taken]
        return replace(
            self,
            checks=checks,
            notes=[*self.notes, *([f"the scenario replaces the discovered {listing(replaced)}"] if replaced else [])],
            gaps=[gap for gap in self.gaps if gap != self.nothing_to_prove or all(c.only_measures for c in own)],
            findings={name: outcome for name, outcome in self.findings.items() if name not in taken},
        )


def discover(backend: Backend, session: Session, accelerator: Accelerator | None, no_start: bool = False) -> Plan:
    """`accelerator` is the user's word, which outranks what the image shows."""
    cache_dir, config = session.identity.env.get("UV_CACHE_DIR"), backend.config
    if session.identity.python is None:
        preload = startup.in_a_shell(session)
        is_stopped = preload and preload.status is not Status.WARNED
        plan = Plan(summary="an image in which no program starts") if is_stopped else _without_python(session)
        plan.findings |= {"plugins": preload} if preload else {}
        plan.checks += tuple(deployment.of_the_image(config, session, None))
    else:
        known_caches = (posixpath.normpath(cache_dir),) if cache_dir else ()
        survey = session.ask(Survey(backend.search_roots, known_caches, timeout=_SURVEY_SECONDS))
        environment = wrapper.environment(backend, config, session) if config and not no_start else {}
        plan = _Planner(backend, session, survey, bool(cache_dir or survey.caches), environment).plan(accelerator)
    if "platform" not in plan.findings:  # last, since it runs beside the others
        plan.checks += tuple(deployment.of_the_command(backend, session.identity, no_start))
    return plan


def _without_python(session: Session) -> Plan:
    """Nothing can run, but another platform, or a project or a venv that was meant to work here, is a finding."""
    try:
        session.ask(Which(("python3",)))
    except WrongPlatform as fault:
        problem = finding_of(fault).model_copy(update={"found": "exec format error"})
        return Plan(summary="an image for another platform", findings={"platform": failed(problem)})
    except ImageFault:
        pass

    def folders_with(name: str) -> list[str]:
        found = session.ask(Entries(f"/**/{name}", timeout=_SURVEY_SECONDS))
        return [posixpath.dirname(entry.path) for entry in found if "/site-packages/" not in entry.path]

    if folders := folders_with("uv.lock"):
        return Plan((UvSyncCheck(id="sync", project=folders[0]),), summary=f"project {folders[0]}, but no Python")
    for venv in folders_with("pyvenv.cfg"):
        for link in (entry for entry in session.ask(Entries(f"{venv}/bin/python")) if entry.dangling):
            problem = Finding(
                code="python.broken",
                subject=link.path,
                summary=f"{link.path} is a dangling link to {link.link}, and the image has no other Python",
                expected="the interpreter that the venv was made with",
                found="no such file",
                fix="install Python in the final stage, or copy the builder's interpreter to the same path",
            )
            return Plan(summary=f"venv {venv}, but no Python", findings={"python": failed(problem)})
    gap = "the image has no Python and no uv project"
    return Plan(summary="no Python and no uv project", gaps=[gap], nothing_to_prove=gap)


def _id_safe(text: str) -> str:
    return re.sub(r"[^\w.+-]+", "-", text, flags=re.ASCII)[:80]


class _Planner:
    def __init__(
        self, backend: Backend, session: Session, survey: Surveyed, has_cache: bool, environment: dict[str, str]
    ) -> None:
        self._backend = backend
        self._session = session
        self._survey = survey
        self._has_cache = has_cache
        found = shipped(session, survey.sites, environment)
        self._environments, self._unseen = found.environments, found.unseen
        self._plan = Plan(environment=environment, survey=survey)
        self._workloads: list[Workload] = []

    def plan(self, accelerator: Accelerator | None) -> Plan:
        plan, survey = self._plan, self._survey
        projects = [found for found in survey.projects if found.has_lock]
        for found in projects[:_MOST]:
            self._add_project(found.path, f"-{posixpath.basename(found.path)}" if len(projects) > 1 else "")
        for environment in self._environments[:_MOST]:
            place = posixpath.basename(environment.prefix).lstrip(".") or "python"
            if environment.is_a_tool({**self._session.identity.env, **plan.environment}):
                self._add(ImportsCheck(python=environment.python, severity="warning"), f"imports-{place}")
            else:
                self._add_workload(
                    f"-{place}", environment.conda_gpu_packages.union(environment.packages), python=environment.python
                )
        for site in self._unseen[:_MOST]:
            self._add_unseen(site)
        if len(projects) > _MOST or len(self._environments) > _MOST:
            plan.gaps.append(f"only the first {_MOST} projects and environments were checked; write a scenario")
        if not projects and self._has_cache and survey.projects:
            self._add(UvLockCheck(project=survey.projects[0].path, severity="warning"), "lock")
        if survey.unreadable:
            plan.notes.append(f"could not look into {listing(survey.unreadable, 3)}")
        if not any(check.purpose is not Purpose.INSPECT and check.severity == "error" for check in plan.checks):
            found_what = "no uv cache to sync its project from" if projects else "no uv project"
            plan.nothing_to_prove = f"nothing to prove: there is {found_what} and no third-party package"
            plan.gaps.append(plan.nothing_to_prove)
        self._add_gpu_checks(None if accelerator == "none" else accelerator)
        self._add_deployment_checks(projects)
        parts = (
            ("project", [found.path for found in projects]),
            ("cache", [found.path for found in survey.caches]),
            ("Python", [environment.python for environment in self._environments]),
            ("accelerator", [plan.accelerator] if plan.accelerator else []),
        )
        plan.summary = "; ".join(f"{what} {listing(items, 3)}" for what, items in parts if items) or "nothing"
        return plan

    def _unused(self, name: str) -> str:
        stem = _id_safe(name)
        taken = {*(known.id for known in self._plan.checks), *self._plan.findings}
        return next(n for n in (stem, *(f"{stem}-{i}" for i in range(2, len(taken) + 3))) if n not in taken)

    def _add(self, check: Check, name: str) -> str:
        check_id = self._unused(name)
        # A sync's venv is not the one that the wrapper activates.
        is_wrapped = self._plan.environment and isinstance(check, CodeCheck) and not check.venv_from
        env = {"env": self._plan.environment} if is_wrapped else {}
        self._plan.checks += (check.model_copy(update={"id": check_id, **env}),)
        return check_id

    def _add_workload(self, suffix: str, packages: frozenset[str], **where: str) -> None:
        self._workloads.append(Workload(_id_safe(suffix), where, packages, self._plan.environment))
        for check in workloads.of_the_code(self._workloads[-1]):
            self._add(check, check.id)

    def _add_gpu_checks(self, given: Accelerator | None) -> None:
        # Only an image's variables and files tell what it is for; on the local target they are the host's.
        config = self._backend.config
        self._plan.accelerator = given or workloads.accelerator_of(self._workloads, config.env if config else {})
        has_cuda_files = config is not None and any(self._session.ask(Access(path)) for path in _CUDA_FILES)
        judged = self._workloads or [Workload("", {}, frozenset())]
        for check in workloads.of_the_gpu(self._session, judged, self._plan.accelerator, has_cuda_files):
            self._add(check, check.id)
        for check in workloads.of_the_variables(self._session, judged, self._plan.environment) if config else ():
            self._add(check, check.id)
        # Each sync's checks follow it, so that its venv leaves the disk before the next is made.
        places = {check.id: place for place, check in enumerate(self._plan.checks)}
        self._plan.checks = tuple(sorted(self._plan.checks, key=lambda check: places[check.venv_source or check.id]))

    def _add_deployment_checks(self, projects: Sequence[FoundProject]) -> None:
        """They come after the question of what there is to prove, since they prove nothing of a job."""
        config = self._backend.config
        general = deployment.of_the_image(config, self._session, self._plan.accelerator)
        for check in (*deployment.of_the_jobs(config, self._session, self._workloads, self._plan.checks), *general):
            self._add(check, check.id)
        if config and (
            problem := deployment.only_behind_the_entrypoint(
                config, self._session, self._environments, self._plan.environment
            )
            or deployment.venv_off_path(config, self._session, self._environments, projects)
        ):
            self._add_finding("path", problem, Status.WARNED)

    def _add_project(self, path: str, suffix: str) -> None:
        planned = plan_project(self._backend, self._session, path, self._survey.caches, self._environments)
        self._add(planned.lock, f"lock{suffix}")
        for sync in planned.syncs:
            selected = "+".join((*filter(None, [sync.check.package]), *sync.check.extras, *sync.check.groups))
            name = suffix + (f"-{selected}" if len(planned.syncs) > 1 else "")
            check_id = self._add(sync.check, f"sync{name}")
            if sync.packages is not None:
                self._add_workload(name, sync.packages, venv_from=check_id)
        self._plan.notes += filter(None, [planned.note])
        for name, problem in planned.warnings.items():
            self._add_finding(f"{name}{suffix}", problem, Status.WARNED)

    def _add_unseen(self, site: FoundSite) -> None:
        user, names = self._session.identity.name, sorted(site.distributions.keys() - INSTALLERS)
        problem = Finding(
            code="discovery.unseen-packages",
            subject=site.path,
            summary=f"{listing(names)} in {site.path} cannot be imported by {user}",
            expected=f"a folder on the path of a Python {site.python_version} that {user} runs",
            found=f"{site.python} does not look there" if site.python else f"no Python {site.python_version}",
            fix="install them as the image's user, with the Python of the final stage",
        )
        is_dead_venv = site.is_venv and all(found.python != site.python for found in self._environments)
        self._add_finding("unseen", problem, Status.FAILED if is_dead_venv else Status.WARNED)

    def _add_finding(self, name: str, problem: Finding, status: Status) -> None:
        outcome = failed(problem, rerun=self._session.shell_command())
        self._plan.findings[self._unused(name)] = replace(outcome, status=status)
