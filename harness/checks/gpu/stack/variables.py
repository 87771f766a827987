"""Judges the variables that decide whether a container sees its GPU."""

import re
from collections.abc import Iterator, Mapping

from harness.checks.gpu.stack.tables import tables
from harness.checks.gpu.stack.violation import Level, Violation
from harness.model.report import Accelerator

_DEVICES, _CAPABILITIES = "NVIDIA_VISIBLE_DEVICES", "NVIDIA_DRIVER_CAPABILITIES"


def is_legacy(env: Mapping[str, str]) -> bool:
    """The container toolkit gives such an image every GPU, and requires a driver for its CUDA_VERSION."""
    return bool(env.get("CUDA_VERSION")) and not env.get("NVIDIA_REQUIRE_CUDA")


def hiding(env: Mapping[str, str], accelerator: Accelerator) -> Iterator[Violation]:
    for row in tables().variables:
        if row.accelerator == accelerator and row.name in env and re.fullmatch(row.value, env[row.name]):
            setting = f"{row.name}={env[row.name][:100]}"
            expected = "a value that gives the job the GPUs as they are, or none"
            yield Violation("variables", row.level, row.name, f"{setting} {row.effect}", expected, setting, row.fix)


def unset_devices(env: Mapping[str, str]) -> Iterator[Violation]:
    if _DEVICES not in env and not is_legacy(env):
        yield Violation(
            "variables",
            Level.CERTAIN,
            _DEVICES,
            f"{_DEVICES} is not set, so the nvidia runtime lets no GPU in",
            f"{_DEVICES}=all",
            "not set in the final stage; ENV does not carry over from a builder",
            f"set ENV {_DEVICES}=all in the final stage",
        )


def capabilities(env: Mapping[str, str], computes: bool) -> Iterator[Violation]:
    """An image that only watches GPUs does without `compute`."""
    value = env.get(_CAPABILITIES, "")[:200]
    named = {name.strip() for name in value.split(",")} - {""}
    if named and not named & {"all", "compute"}:
        level, effect = Level.CERTAIN if computes else Level.SUSPICIOUS, "lacks compute, so libcuda is not mounted"
    elif "all" not in named and (unknown := named - set(tables().capabilities)):
        level, effect = Level.SUSPICIOUS, f"names {min(unknown)}, which the container toolkit does not know"
    else:
        return
    setting = f"{_CAPABILITIES}={value}"
    fix = f"set ENV {_CAPABILITIES}=compute,utility in the final stage; a value replaces the default"
    yield Violation("variables", level, _CAPABILITIES, f"{setting} {effect}", "compute,utility, or all", setting, fix)
