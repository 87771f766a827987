"""The architectures of the GPUs that a session was given."""

from collections.abc import Iterator
from contextlib import suppress

from harness.binaries.device_code.compatibility import architecture
from harness.checks.base import Context
from harness.targets.queries import Env, Hardware, Run

_ASK_NVIDIA = ("nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader")
_SECONDS = 20


def architectures(context: Context, env: Env) -> Iterator[str]:
    """None where they cannot be told: the kernel names AMD's, but only the driver's own tool knows NVIDIA's."""
    if not context.has_gpu:
        return
    if context.accelerator == "cuda":
        ran = context.session.ask(Run(_ASK_NVIDIA, env, timeout=_SECONDS))
        names = [f"sm_{word.replace('.', '')}" for word in ran.stdout.text.split()] if ran.succeeded else []
    else:
        vendor = context.session.ask(Hardware()).get(context.accelerator)
        names = [gpu.name for gpu in vendor.gpus] if vendor else []
    for name in names:
        with suppress(ValueError):
            yield architecture(name)
