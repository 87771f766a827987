"""What a run asks of srun."""

import math
import re
from collections.abc import Sequence

from harness.model.container import Container
from harness.model.errors import InputError

# These decide which job it is, or take away its input and output.
_OURS = (
    "jobid job-name=J partition=p clusters=M ntasks=n nodes=N input=i output=o error=e label=l pty multi-prog "
    "test-only export container chdir=D no-allocate=Z"
)
_ASK_FOR_GPUS = re.compile(r"--gpus(-per-\w+)?(=|$)|-G|--(gres|tres-per-task)=(.*,)?(gres[/:])?gpu([:=,]|$)")


def require_usable(given: Sequence[str]) -> None:
    for word in given:
        if not word.startswith("-") or word in ("-", "--"):
            raise InputError(f"--srun-arg: '{word}' is not an option", "write each as one word: --srun-arg=--time=30")
        if word.startswith("--container-"):
            fix = "use `restricted` with `like: enroot`"
            raise InputError("--srun-arg: the image runs under Apptainer, so the options of pyxis have no use", fix)
        name = word.partition("=")[0]  # srun takes the start of a name for the whole
        for long, _, short in (each.partition("=") for each in _OURS.split()):
            if f"--{long}".startswith(name) or (short and word.startswith(f"-{short}")):
                fix = "write --target slurm:PARTITION" if long == "partition" else "leave it out"
                raise InputError(f"--srun-arg: the harness sets srun's --{long} itself", fix)


def as_words(given: Sequence[str]) -> list[str]:
    """`--time 30` and `-A team` in one --srun-arg mean what they would in a shell."""
    return [re.sub(r"^(-\w) +", r"\1", re.sub(r"^(--[\w-]+) +", r"\1=", word)) for word in given]


def asks_for_gpus(given: Sequence[str]) -> bool:
    return any(_ASK_FOR_GPUS.match(word) for word in given)


def resources(partition: str | None, gpus: int, container: Container, given: Sequence[str]) -> list[str]:
    """The site's come last, and so replace the scenario's."""
    words = [f"--partition={partition}"] if partition else []
    if gpus and not asks_for_gpus(given):
        others = [word.removeprefix("--gres=") for word in given if word.startswith("--gres=")]
        given = [*(word for word in given if not word.startswith("--gres=")), ",".join([f"--gres=gpu:{gpus}", *others])]
    if container.cpus:
        words.append(f"--cpus-per-task={math.ceil(container.cpus)}")
    if container.memory and not any(re.match(r"--mem(=|-per-)", word) for word in given):
        words.append(f"--mem={math.ceil(container.memory / (1 << 20))}M")
    return [*words, *given]
