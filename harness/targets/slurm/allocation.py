"""One Slurm job for a whole run. Its first step keeps the scratch folders, and each container is a step beside it.

Three things end it if the harness is killed: the first step's input ends; a shell that waits on a pipe runs scancel;
and where those were killed too, the first step stops hearing from the harness, and cancels its own job.
"""

import os
import re
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from harness.model.errors import HarnessError
from harness.model.interrupts import uninterrupted
from harness.model.journal import Journal
from harness.model.units import format_duration, last_lines
from harness.targets.apptainer.node import CLEAN_UP_SECONDS, GPU_VARIABLES, Node, NodeLost
from harness.targets.pipes import ProcessPipe
from harness.targets.slurm import commands, lease, reasons
from harness.targets.slurm.commands import QueuedJob

_LONGEST_PAUSE = 30  # between two questions to the controller, which all of a site shares
_STATE_SECONDS = 10  # for a job that is ending to say why
# Without --unbuffered, Slurm holds output back until a line ends.
_STEP = ("--nodes=1", "--ntasks=1", "--unbuffered", "--chdir=/", "--export=ALL", "--mpi=none")
# Its first line of input says that srun has its job, and need not be kept from asking for one.
_CANCELLER = 'if ! read -r _; then kill "$1"; sleep 1; fi; read -r _; shift; exec "$@"'


class Allocation(Node):
    silence, beat = 120, 10.0
    has_limits = True
    _harmless = ()

    def __init__(
        self, run_id: str, resources: Sequence[str], has_gpus: bool, patience: float, journal: Journal
    ) -> None:
        """`patience` is how long it may wait in the queue."""
        super().__init__(run_id)
        self.has_gpus = has_gpus
        self._srun, self._name = commands.find("srun"), f"{commands.JOB_PREFIX}{run_id}"
        self._resources, self._patience, self._journal = resources, patience, journal
        self._canceller: ProcessPipe | None = None
        self._closing = threading.Event()

    @property
    def job(self) -> str:
        return self.facts.get("SLURM_JOB_ID", "")

    def open(self, needed: Sequence[str]) -> None:
        cancel = [commands.find("scancel"), f"--name={self._name}", f"--user={os.getuid()}"]
        argv = [self._srun, f"--comment={lease.comment(self._patience)}", *self._resources]  # the site's replaces it
        argv += [f"--job-name={self._name}", *_STEP, *self._keeper_command(needed)]
        env = {name: value for name, value in commands.environment().items() if name not in GPU_VARIABLES}
        with uninterrupted():
            self._keeper = ProcessPipe(argv, env, CLEAN_UP_SECONDS)
            watching = ["/bin/sh", "-c", _CANCELLER, "harness-cancel", str(self._keeper.process.pid), *cancel]
            self._canceller = ProcessPipe(watching, env, CLEAN_UP_SECONDS)
        self._wait_for_the_job()
        self._canceller.send(b"\n")
        threading.Thread(target=self._beat, daemon=True).start()

    def _wait_for_the_job(self) -> None:
        began, pause, why, job = time.monotonic(), 1.0, "", None
        while (left := began + self._patience - time.monotonic()) > 0 or not why:
            with suppress(TimeoutError):
                if self._greeted(max(min(pause, left), 0.5)):
                    return
                raise self._why_lost()
            with suppress(HarnessError):  # a busy controller
                job = next(iter(commands.jobs(f"--name={self._name}")), None)
            if job and job.state == "PENDING" and reasons.is_hopeless(job.reason):
                raise reasons.never_starts(job)
            why, pause = self._why_waiting(job), min(pause * 1.5, _LONGEST_PAUSE)
            self._journal.progress(why)
            if job.state == "PENDING" and job.reason != "None" if job else reasons.FULL_QUEUE.search(self._said()):
                self._journal.note(why)
        fix = "wait longer with --stall-timeout, ask for less, or use another partition"
        raise NodeLost(f"no job started within {format_duration(self._patience)}: {why}", fix, last_lines(self._said()))

    def _why_waiting(self, job: QueuedJob | None) -> str:
        if job:
            return f"Slurm job {job.id} is {job.state.lower()}" + f" ({job.reason})" * (job.reason != "None")
        return "Slurm's queue is full" if reasons.FULL_QUEUE.search(self._said()) else "Slurm has not taken the job"

    def _beat(self) -> None:
        with suppress(NodeLost):
            while not self._closing.wait(self.beat):
                self.require_well()

    def launch(self, argv: Sequence[str], env: Mapping[str, str]) -> ProcessPipe:
        step = [self._srun, f"--jobid={self.job}", "--overlap", "--quiet", "--cpu-bind=none", *_STEP]
        return super().launch([*step, *argv], {**commands.to_the_cluster(), **self._scratch_variable, **env})

    @property
    def _scratch_variable(self) -> dict[str, str]:
        """The caller's may not exist on the node."""
        return dict.fromkeys(("TMPDIR", "APPTAINER_TMPDIR"), self.facts["scratch"])

    def command_line(self) -> list[str]:
        return ["srun", *self._resources]

    def failed_to_launch(self, said: str) -> bool:
        return bool(re.search(r"^srun: error: (?!\S+: task \d+: )", said, re.MULTILINE))

    def require_well(self, thoroughly: bool = False) -> None:
        """The controller knows of an ending before any process is signalled, so it has the last word."""
        super().require_well()
        if thoroughly and (job := self._latest()) and job.state != "RUNNING":
            self.lost = self._why_lost()
            raise self.lost

    def _latest(self) -> QueuedJob | None:
        with suppress(HarnessError):
            return next(iter(commands.jobs(f"--name={self._name}", "--states=all")), None)
        return None

    def _why_lost(self, state: str | None = None) -> NodeLost:
        if state == "full":
            return super()._why_lost()
        deadline = time.monotonic() + _STATE_SECONDS
        while job := self._latest():
            is_settled = job.state not in ("RUNNING", "COMPLETING", "PENDING", "CONFIGURING")
            if state == "resumed" and job.state == "RUNNING":
                self._closing.wait(1)  # an ending, too, begins with SIGCONT
                job = self._latest() or job
            known = "SUSPENDED" if state == "resumed" and job.state == "RUNNING" else job.state
            if lost := reasons.named_ending(job.id, known, self._said()):
                return lost
            if is_settled or time.monotonic() > deadline:
                break
            time.sleep(0.3)
        if not self.job:
            return reasons.refused(self._said())
        ended = NodeLost(f"Slurm job {self.job} ended before the run did", "run it again", last_lines(self._said()))
        return reasons.named_ending(self.job, "", self._said()) or ended

    def close(self) -> None:
        self._closing.set()
        if not (self._keeper and self._canceller):
            return
        with self._lock:
            # A job that waits has nothing to clean up, and srun would not see its input end.
            self._keeper.close(None if self.job else 0)
        with suppress(OSError):
            self._canceller.send(b"\n")
        self._canceller.close()
        if self._canceller.process.returncode and self._keeper.process.returncode:
            self._journal.note(f"the job may still be in Slurm's queue; end it with: scancel --name={self._name}")
