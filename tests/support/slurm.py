"""A real one-node Slurm: Debian's, unpacked and not installed, with its own ports on loopback and its own munge.

python -m tests.support.slurm up FOLDER      # keeps one between runs
HARNESS_TEST_SLURM=FOLDER pytest tests/targets
python -m tests.support.slurm down FOLDER
"""

import os
import select
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.support.apptainer import User, create_user
from tests.support.cli import eventually
from tests.support.downloads import debian_packages
from tests.support.registry import free_port
from tests.support.sharing import alone

NODE = "node1"
_SETTINGS = """
ClusterName=tests
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.socket
SlurmUser=root
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
PropagateResourceLimits=NONE
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=1024
GresTypes=gpu
SlurmdParameters=config_overrides
SchedulerType=sched/builtin
SchedulerParameters=sched_interval=1,sched_min_interval=0,batch_sched_delay=0
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
KillWait=2
MessageTimeout=60
ReturnToService=1
NodeName={node} NodeAddr=127.0.0.1 CPUs=16 RealMemory=65536 Gres=gpu:2
PartitionName=DEFAULT Nodes={node} MaxTime=INFINITE
PartitionName=gpu Default=YES
PartitionName=cpu
PartitionName=urgent PriorityTier=10 PreemptMode=OFF
PartitionName=down State=DOWN
PartitionName=short MaxTime=1
"""
# The first process of a PID namespace, so that the daemons and every job end with it. It ends when its owner does.
_DAEMONS = """
hostname localhost
munged --foreground --force --key-file=munge.key --socket="$PWD/munge.socket" --pid-file=munge.pid --seed-file=seed &
until [ -S munge.socket ] || ! kill -0 $!; do sleep 0.02; done
slurmctld -D &
until scontrol ping >/dev/null || ! kill -0 $!; do sleep 0.02; done
slurmd -D -N "$0" &
exec "$@"
"""
_WAIT = """
import select, signal, sys
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
select.select(list(map(int, sys.argv[1:])), [], [])
"""


@pytest.fixture(scope="session")
def slurm_node(tmp_path_factory):
    """Each worker has its own. For a fixture of wider scope than `slurm`, use `with slurm_node.turn()`."""
    if kept := os.environ.get("HARNESS_TEST_SLURM"):
        yield Slurm(Path(kept, "slurm").resolve())
        return
    folder = tmp_path_factory.mktemp("slurm")
    try:
        yield start(folder, owner=os.getpid())
    finally:
        stop(folder)


@pytest.fixture
def slurm(slurm_node):
    with slurm_node.turn():
        yield slurm_node


class Slurm:
    """`user` has Slurm's commands and Apptainer, here and in jobs. The methods act as root.

    The partitions are `gpu` (the default), `cpu`, `urgent` (which preempts the others), `down` and `short` (one minute
    at most). They share one node, with 16 CPUs, 64 GiB and two GPUs, all of which only the scheduler believes in.
    """

    node = NODE

    def __init__(self, folder):
        self.folder, self.user = folder, User(folder)
        self.user.env["SLURM_CONF"] = str(folder / "daemons/slurm.conf")

    def root(self, *argv):
        """What a command prints, which must succeed."""
        argv = [*self.user.as_root, *map(str, argv)]
        done = subprocess.run(argv, cwd="/", env=self.user.env, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, f"{done}\n{self.log()[-3000:]}"
        return done.stdout

    def for_root(self):
        """The variables with which this process finds Slurm's commands."""
        (folder := self.folder / "roots-bin").mkdir(exist_ok=True)
        for name in ("srun", "sinfo", "squeue", "scancel"):
            (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join(self.user.as_root)} /usr/bin/{name} "$@"\n')
            (folder / name).chmod(0o755)
        return {"PATH": f"{folder}:{self.user.env['PATH']}", "SLURM_CONF": self.user.env["SLURM_CONF"]}

    def scontrol(self, *words):
        return self.root("scontrol", *words)

    def jobs(self):
        """The queue: the jobs that are pending, running or completing."""
        keys, lines = ("id", "partition", "state", "reason", "name"), self.root("squeue", "-aho", "%i|%P|%T|%r|%j")
        return [dict(zip(keys, line.split("|", 4), strict=True)) for line in lines.splitlines()]

    def node_state(self):
        return self.root("sinfo", "-hp", "gpu", "-o", "%T").strip()

    def log(self):
        return (self.folder / "daemons/log").read_text(errors="replace")

    def occupy(self, gpus=2, partition="gpu"):
        """Starts a job that holds GPUs until it is cancelled, and returns its id once it runs."""
        options = (f"--gres=gpu:{gpus}", f"--partition={partition}", "--job-name=other", "--output=/dev/null")
        job = self.user.output("sbatch", "--parsable", *options, "--wrap=exec sleep infinity").strip()
        eventually(lambda: (job, "RUNNING") in [(queued["id"], queued["state"]) for queued in self.jobs()])
        return job

    @contextmanager
    def turn(self):
        """One test at a time has the node, and leaves it up and idle."""
        with alone(self.folder, "turn"):
            try:
                yield self
            finally:
                self.root("scancel", f"--user={self.user.name}")
                if self.node_state().startswith(("down", "drain", "fail")):
                    self.scontrol("update", f"NodeName={NODE}", "State=RESUME")
                eventually(lambda: not self.jobs() and self.node_state() == "idle")


def start(folder, owner):
    """In an empty folder. It ends when the process `owner` does, however that ends."""
    unpacked = debian_packages("slurmctld", "slurmd", "slurm-client", "munge", with_dependencies=True)
    # Slurm looks for slurmstepd and its libraries in /usr, so there they are, in the user's mount namespace.
    create_user(folder, [f"overlay /usr overlay ro,lowerdir={folder}/daemons/usr:{unpacked}/usr:/usr"])
    slurm, own = Slurm(folder), folder / "daemons"
    for name in ("state", "spool", "usr/sbin"):
        (own / name).mkdir(parents=True)
    for name in ("slurmctld", "slurmd", "slurmstepd"):  # under another name, they ignore GPUs
        (own / "usr/sbin" / name).symlink_to(f"{name}-wlm")
    for name, device in (("gpu0", "/dev/null"), ("gpu1", "/dev/zero")):  # a plain file gets no CUDA_VISIBLE_DEVICES
        (own / name).symlink_to(device)
    (own / "munge.key").write_bytes(os.urandom(128))
    (own / "munge.key").chmod(0o600)
    (own / "gres.conf").write_text(f"Name=gpu File={own}/gpu[0-1]\n")
    (own / "slurm.conf").write_text(_SETTINGS.format(folder=own, node=NODE, ports=(free_port(), free_port())))
    watched = [os.pidfd_open(owner)] if owner else []
    argv = [
        "unshare",
        "--uts",
        "--pid",
        "--kill-child",
        "--mount-proc",
        *slurm.user.as_root,
        "sh",
        "-c",
        _DAEMONS,
        NODE,
    ]
    argv += [sys.executable, "-ISc", _WAIT, *map(str, watched)]
    with (own / "log").open("w") as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, "pass_fds": watched}
        keeper = subprocess.Popen(argv, cwd=own, env=slurm.user.env, start_new_session=True, **streams)
    for handle in watched:
        os.close(handle)
    (own / "keeper").write_text(str(keeper.pid))

    def is_ready():
        ended = keeper.poll() is not None or "fatal:" in slurm.log()
        assert not ended, f"Slurm did not start:\n{slurm.log()}"
        return "slurmd started" in slurm.log() and slurm.node_state() == "idle"

    try:
        eventually(is_ready)
    except BaseException:
        keeper.kill()
        raise
    return slurm


def stop(folder):
    """Returns when nothing is left of the folder or its Slurm."""
    with suppress(FileNotFoundError, ProcessLookupError):
        keeper = int((folder / "daemons/keeper").read_text())
        handle = os.pidfd_open(keeper)
        if str(folder / "fstab") in Path(f"/proc/{keeper}/cmdline").read_text():
            os.kill(_child_of(keeper), signal.SIGKILL)
            select.select([handle], [], [], 120)
        os.close(handle)
    shutil.rmtree(folder, ignore_errors=True)


def kill_all(process):
    """As when its machine fails."""
    family = [process.pid]
    for parent in family:
        family += map(int, subprocess.run(["pgrep", "-P", str(parent)], capture_output=True).stdout.split())
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in family:
            with suppress(ProcessLookupError):
                os.kill(pid, number)
    process.communicate()


def _child_of(parent):
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            if f"\nPPid:\t{parent}\n" in status.read_text(errors="replace"):
                return int(status.parent.name)
    raise ProcessLookupError


if __name__ == "__main__":
    verb, place = sys.argv[1], Path(sys.argv[2]).resolve()
    stop(place / "slurm")
    if verb == "up":
        (place / "slurm").mkdir(parents=True)
        its = start(place / "slurm", None).user
        words = ["env", "-i", *(f"{name}={value}" for name, value in its.env.items()), *its.prefix]
        (place / "slurm/as-user").write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
        (place / "slurm/as-user").chmod(0o755)
        sys.stdout.write(f"export HARNESS_TEST_SLURM={place}\n# as its user: {place}/slurm/as-user sinfo\n")
