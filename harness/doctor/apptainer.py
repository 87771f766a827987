"""Apptainer on this machine: whether it converts an image and runs it as a run would, and has room to keep it."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import JsonValue

from harness.doctor import space
from harness.doctor.findings import Finding, failed, passed, problem, warned
from harness.doctor.options import Threshold
from harness.model.container import Container
from harness.model.errors import HarnessError
from harness.model.interrupts import uninterrupted
from harness.model.report import Problem
from harness.model.units import last_lines
from harness.targets.apptainer import conversion, program, store
from harness.targets.apptainer.program import Apptainer
from harness.targets.apptainer.settings import Settings
from harness.targets.protocol import Passthrough

ON_A_NODE = "harness doctor --target apptainer"
_SECONDS = 120
_HOST_FOLDERS = ("/usr", "/bin", "/lib", "/lib64", "/nix")  # where its shell and the shell's libraries are
_GPU_TRIALS = {  # the option, a test of what it must bring, and the fix
    "cuda": (
        "--nv",
        "set -- /.singularity.d/libs/libcuda.so*; [ -e $1 ] || { echo 'no libcuda.so in the container' >&2; exit 1; }",
        "see that ldconfig -p lists libcuda.so.1, or use --gpu off",
    ),
    "rocm": (
        "--rocm",
        "[ -r /dev/kfd -a -w /dev/kfd ] || { echo 'this user cannot use /dev/kfd in the container' >&2; exit 1; }",
        "join the group that owns /dev/kfd (render or video), or use --gpu off",
    ),
}


@dataclass(frozen=True)
class Trial:
    """An empty image, which borrows this machine's shell."""

    apptainer: Apptainer
    image: Path
    is_for_slurm: bool  # so that containers would run on other machines

    def refusal(self, script: str = ":", network: str = "host", gpu_option: str | None = None) -> str | None:
        binds = tuple((folder, folder, True) for folder in _HOST_FOLDERS if os.path.isdir(folder))
        settings = Settings(self.image, None, Container(network=network), gpu_option, binds=binds)
        work = tempfile.mkdtemp(dir=self.image.parent)
        for folder in settings.folders(work):
            os.makedirs(folder, exist_ok=True)
        options = settings.options(work, str(self.image.parent / "root/etc/hosts"))
        return _refusal([self.apptainer.path, "--silent", "exec", *options, str(self.image), "/bin/sh", "-c", script])

    def fault(self, summary: str, expected: str, found: str, fix: str) -> Finding:
        """Many sites allow less on a login node than on the nodes that run jobs."""
        if not self.is_for_slurm:
            return failed(problem(summary, expected, found, fix))
        fix = f"try a node of the cluster, with `srun {ON_A_NODE}`; if it fails there too, {fix}"
        return warned(problem(f"{summary} on this machine", expected, found, fix))


@contextmanager
def scratch_folder() -> Iterator[Path]:
    folder = Path(tempfile.gettempdir(), f"harness-doctor-{os.urandom(6).hex()}")
    try:
        yield folder
    finally:
        with uninterrupted():
            store.remove(folder)


def convert(folder: Path, is_for_slurm: bool) -> Trial | Finding:
    try:
        apptainer = Apptainer.find()
    except HarnessError as error:
        return failed(problem(error.message, "an apptainer that starts", error.detail or error.message, str(error.fix)))
    folder.mkdir(mode=0o700)
    for name in (*_HOST_FOLDERS, "/etc", "/proc", "/sys", "/dev", "/tmp", "/var/tmp"):
        (folder / f"root{name}").mkdir(parents=True)
    for name in ("hosts", "passwd", "group", "resolv.conf"):
        (folder / "root/etc" / name).touch()
    build = apptainer.build_command(f"{folder}/image", f"{folder}/root", conversion.can_mount_a_sif())
    if said := _refusal(build):
        fix = "show the site this message; `apptainer build` must work for you"
        return failed(problem("Apptainer cannot convert an image", "an empty image is converted", said, fix))
    return Trial(apptainer, folder / "image", is_for_slurm)


def check(trial: Trial) -> Finding:
    storage, found = "sandbox" if trial.image.is_dir() else "sif", trial.apptainer
    facts: dict[str, JsonValue] = {"path": found.path, "version": found.version, "storage": storage}
    return passed(f"Apptainer {found.version} converted an empty image to a {storage}", facts)


def check_container(trial: Trial) -> Finding:
    if not (said := trial.refusal()):
        return passed("a container ran on this machine, as this user")
    if "user namespace" in said.lower():
        fix = "ask the site to allow them (user.max_user_namespaces, and on Ubuntu an AppArmor profile for Apptainer)"
        return trial.fault("this user gets no user namespace", "Apptainer can make a user namespace", said, fix)
    fix = "show the site this message; `apptainer exec --containall` must work for you"
    return trial.fault("Apptainer cannot run a container", "an empty image starts", said, fix)


def check_network(trial: Trial) -> Finding:
    if not (said := trial.refusal(network="none")):
        return passed("a container ran with no network")
    fix = "ask the site to allow network namespaces (user.max_net_namespaces, and `allow net` in apptainer.conf)"
    return trial.fault("Apptainer cannot cut a container off the network", "--net --network none works", said, fix)


def check_gpus(trial: Trial, served: Sequence[Passthrough]) -> Finding:
    problems: list[Problem] = []
    flags = []
    for option, script, fix in (_GPU_TRIALS[found.accelerator] for found in served):
        if said := trial.refusal(script, gpu_option=option):
            problems.append(problem(f"{option} does not bring the GPU into a container", f"{option} works", said, fix))
        else:
            flags.append(option)
    facts: dict[str, JsonValue] = {"passed_through": not problems, "flags": [*flags]}
    if problems:
        return failed(problems, facts)
    return passed(f"the GPU's driver reaches a container with {' and with '.join(flags)}", facts)


def check_room(threshold: Threshold, is_for_slurm: bool) -> Finding:
    folder, elsewhere = store.folder(), "set APPTAINER_CACHEDIR to a folder with room for three times the image"
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        summary, found = f"converted images cannot be kept in {folder}", f"{nearest}: {error.strerror}"
        return failed(problem(summary, "a folder that this user can write", found, elsewhere))
    places = [space.Place(str(nearest), f"run `harness clean --apptainer`, or {elsewhere}")]
    if not is_for_slurm:
        places.append(space.Place(tempfile.gettempdir(), "set TMPDIR to a folder with room for a venv"))
    return space.check(places, threshold)


def _refusal(argv: Sequence[str]) -> str | None:
    try:
        ran = subprocess.run(
            argv,
            env=program.environment(),
            cwd="/",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return f"it did not end in {_SECONDS}s"
    return (last_lines(ran.stderr, 5) or f"it ended with the status {ran.returncode}") if ran.returncode else None
