"""A policy's names for targets, and which reports come from them."""

import re

_SPELLING = re.compile(r"docker|apptainer|slurm(:[^\s,:]+)?|k8s(:\S(.*\S)?)?")


def required_target(text: str) -> str:
    name = re.sub(r"^kubernetes(?=:|$)", "k8s", text)
    if not _SPELLING.fullmatch(name):
        spellings = "docker, apptainer, slurm, slurm:PARTITION (one partition), k8s or k8s:CONTEXT"
        raise ValueError(f"'{text}' is not a target whose reports are evidence; write {spellings}")
    return name


def is_target(found: str, required: str) -> bool:
    """A kind alone stands for any of its partitions or contexts."""
    return required in (found, found.partition(":")[0])


def may_be_target(asked_for: str, required: str) -> bool:
    """Of a run that is yet to come. Slurm chooses among the partitions that it names, or among all."""
    kind, _, partitions = asked_for.partition(":")
    if kind != "slurm" or not required.startswith("slurm:"):
        return is_target(asked_for, required)
    return not partitions or required.partition(":")[2] in partitions.split(",")
