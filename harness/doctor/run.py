"""One visit: each check in turn, and a fault in one never stops those that do not need it."""

import os
import shlex
import socket
import sys
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING

from harness import __version__
from harness.doctor import cache as caches
from harness.doctor import folders, hardlink, prune, space, uv, venv
from harness.doctor.findings import Diagnosis, Finding, failed, problem, skipped
from harness.doctor.options import Options
from harness.doctor.view import Printout
from harness.image.buildkit import programs
from harness.model.errors import HarnessError, InputError, internal_error
from harness.model.report import Status
from harness.model.secrets import Secrets

if TYPE_CHECKING:
    from harness.doctor.apptainer import Trial
    from harness.image.engine import Engine

_TIDY_UP = "remove what earlier jobs left there"
_SCOPES = {
    "gpu": "fit for GPU work",
    "cpu-only": "fit for CPU work only: no GPU was shown to reach a container",
    "folders": "the folders are fit; the engine and the GPU were not checked",
    "queue": "Slurm would take the job; its nodes and their GPUs were not tried",
}


def examine(options: Options, printout: Printout | None = None) -> Diagnosis:
    if options.uv and _is_in_venv(options.uv, options):
        raise InputError("--uv is inside --venv, and doctor runs nothing from there", "name a uv outside it")
    started_at, started = datetime.now(UTC), time.monotonic()
    if printout:
        printout.expect(["gpu-runtime"])  # the longest name
    visit = _Visit(options, printout)
    if options.checks_target:
        {"docker": visit.engine_and_gpu, "apptainer": visit.apptainer, "slurm": visit.slurm}[options.kind]()
    if options.checks_folders:
        visit.folders()
    failures = [finding.id for finding in visit.findings if finding.failed]
    has_gpu = any(finding.facts.get("passed_through") for finding in visit.findings)
    scope = "gpu" if has_gpu else "cpu-only" if options.checks_target else "folders"
    scope = "queue" if options.kind == "slurm" else scope
    return Diagnosis.model_validate(
        {
            "fit": not failures,
            "scope": scope,
            "summary": f"fix {', '.join(failures)}" if failures else _SCOPES[scope],
            "harness": __version__,
            "host": socket.gethostname(),
            "started_at": started_at.strftime("%Y-%m-%dT%H:%M:%SZ"),
            "seconds": round(time.monotonic() - started, 3),
            "checks": visit.findings,
        }
    )


class _Visit:
    def __init__(self, options: Options, printout: Printout | None) -> None:
        self.findings: list[Finding] = []
        self._options = options
        self._printout = printout
        self._secrets = Secrets()

    def engine_and_gpu(self) -> None:
        from harness.doctor import engine as engines  # checking folders loads no Docker client

        answering: list[Engine] = []

        def reach() -> Finding:
            if isinstance(reached := engines.connect(), Finding):
                return reached
            answering.append(reached)
            return engines.check(reached)

        works = not self._check("engine", reach).failed
        engine = answering[0] if answering else None
        self._check("builder", lambda: engines.check_builder(self._programs("docker")), None if engine else "engine")
        self._gpu(engine, works)
        if engine:
            self._check("engine-disk", lambda: engines.check_disk(engine, self._options.min_free))
        else:
            self._skip("engine-disk", "engine")
        if not self._options.checks_folders:
            self._check("disk", lambda: space.check([space.Place(os.getcwd(), _TIDY_UP)], self._options.min_free))

    def _gpu(self, engine: "Engine | None", works: bool) -> None:
        from harness.doctor import gpu

        options = self._options
        if options.gpu == "off":
            self._check("gpu", lambda: skipped("--gpu off"))
        elif engine and (elsewhere := gpu.check_elsewhere(engine, options)):
            self._check("gpu", lambda: elsewhere)
        else:
            gpus = gpu.detect(options)
            self._check("gpu", lambda: gpu.check_driver(gpus, options))
            if gpus.served and engine and works:
                self._check("gpu-runtime", lambda: gpu.check_runtime(engine, gpus, options))
            elif gpus.served:
                self._skip("gpu-runtime", "engine")

    def apptainer(self) -> None:
        from harness.doctor import apptainer

        options, is_for_slurm = self._options, self._options.kind == "slurm"
        trials: list[Trial] = []

        def convert() -> Finding:
            if isinstance(converted := apptainer.convert(folder, is_for_slurm), Finding):
                return converted
            trials.append(converted)
            return apptainer.check(converted)

        with apptainer.scratch_folder() as folder:
            unmet = "apptainer" if self._check("apptainer", convert).failed else None
            if self._check("container", lambda: apptainer.check_container(trials[0]), unmet).problems:
                unmet = "container"
            self._check("network", lambda: apptainer.check_network(trials[0]), unmet)
            if not is_for_slurm:
                self._gpu_under_apptainer(trials, unmet)
        self._check("image-cache", lambda: apptainer.check_room(options.min_free, is_for_slurm))

    def _gpu_under_apptainer(self, trials: "list[Trial]", unmet: str | None) -> None:
        from harness.doctor import apptainer, gpu

        if self._options.gpu == "off":
            self._check("gpu", lambda: skipped("--gpu off"))
            return
        gpus = gpu.detect(self._options)
        self._check("gpu", lambda: gpu.check_driver(gpus, self._options))
        if gpus.served:
            self._check("gpu-runtime", lambda: apptainer.check_gpus(trials[0], gpus.served), unmet)

    def slurm(self) -> None:
        from harness.doctor import apptainer, slurm
        from harness.targets.slurm import options as srun

        self.apptainer()
        gpu, given = self._options.gpu, srun.as_words(self._options.srun_args)
        name = str(self._options.target).partition(":")[2] or None
        unmet = "slurm" if self._check("slurm", slurm.check).failed else None
        if self._check("partition", lambda: slurm.check_partition(name, gpu == "require"), unmet).failed:
            unmet = "partition"
        job = self._check("job", lambda: slurm.check_job(name, gpu != "off", given), unmet)
        words = asked if isinstance(asked := job.facts.get("options"), list) else []
        command = f"{shlex.join(['srun', *map(str, words)])} {apptainer.ON_A_NODE}"
        self._check("node", lambda: skipped(f"no job was queued; to try a node, run: {command}"), unmet)

    def folders(self) -> None:
        options = self._options
        unmet = None
        if options.cache_dir is not None and self._check("paths", lambda: folders.check(options)).failed:
            unmet = "paths"
        if options.prune:  # first, so that the rest is about the runner that the job will get
            self._check("prune", self._prune, unmet)
        if not self._check("cache", lambda: caches.check(self._cache), unmet).facts:
            unmet = unmet or "cache"
        if (work := options.work_dir) is not None:
            self._check("hardlink", lambda: hardlink.check(self._cache, work), unmet)
        self._check("disk", self._disk, unmet)
        if (environment := options.venv) is not None:
            self._check("venv", lambda: venv.check(environment, self._cache), unmet)

    @cached_property
    def _cache(self) -> caches.Cache:
        path = self._options.cache_dir or uv.default_cache(self._uvs)
        if self._options.cache_dir is None and not os.path.isdir(path):
            fix = "name the cache that the job used, with --cache-dir"
            raise HarnessError("uv has no cache on this runner", fix, f"no folder at {path}")
        return caches.survey(path)

    def _prune(self) -> Finding:
        finding = prune.prune(self._cache, self._options, self._uvs)
        if finding.status is not Status.SKIPPED:
            del self._cache
        return finding

    def _disk(self) -> Finding:
        elsewhere = "remove the environments of finished jobs"
        if not self._options.prune:
            elsewhere = f"uv never evicts: add --prune, or {elsewhere}"
        places = [space.Place(self._cache.path, elsewhere)]
        if self._options.work_dir:
            places.append(space.Place(self._options.work_dir, _TIDY_UP))
        return space.check(places, self._options.min_free)

    @property
    def _uvs(self) -> list[str]:
        if (named := self._options.uv) is not None:
            return [os.path.abspath(named)] if "/" in named else self._programs(named)
        return self._programs("uv", os.path.dirname(sys.executable))

    def _programs(self, name: str, *also: str) -> list[str]:
        """An activated --venv puts its own programs first on PATH."""
        return [path for path in programs(name, [*os.get_exec_path(), *also]) if not _is_in_venv(path, self._options)]

    def _skip(self, name: str, unmet: str) -> Finding:
        return self._check(name, lambda: skipped(f"needs {unmet}, which failed"))

    def _check(self, name: str, look: Callable[[], Finding], unmet: str | None = None) -> Finding:
        if unmet:
            return self._skip(name, unmet)
        if self._printout:
            self._printout.begin(name)
        started = time.monotonic()
        try:
            finding = look()
        except Exception as error:
            finding = _could_not_look(error)
        changes = {"id": name, "seconds": round(time.monotonic() - started, 3)}
        if self._options.strict and finding.status is Status.WARNED:
            changes["status"] = Status.FAILED
        finding = Finding.model_validate(self._secrets.mask_all({**finding.model_dump(), **changes}))
        self.findings.append(finding)
        if self._printout:
            self._printout.finding(finding)
        return finding


def _is_in_venv(path: str, options: Options) -> bool:
    """By where it is, or where it leads: a symlinked environment's programs live in the cache."""
    top = os.path.realpath(options.venv) if options.venv else None
    places = (os.path.realpath(os.path.dirname(path)), os.path.realpath(path))
    return top is not None and any(folders.is_inside(place, top) for place in places)


def _could_not_look(caught: Exception) -> Finding:
    if isinstance(caught, OSError):
        what = f"{caught.filename or 'the runner'} cannot be read"
        error = HarnessError(what, "run doctor as the user who runs jobs", caught.strerror or str(caught))
    else:
        error = caught if isinstance(caught, HarnessError) else internal_error(caught)
    expected = "doctor can carry out this check"
    return failed(problem(error.message, expected, error.detail or error.message, error.fix or "see the cause above"))
