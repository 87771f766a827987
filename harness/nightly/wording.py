"""A fix is worded for the options of `qualify`, and a plan has keys in their place."""

import re

_KEYS = {
    r"--plain-http ": "plain_http: ",
    r"--srun-arg=(\S+)": r"`srun_args: [\1]`",
    r"--srun-arg\b": "`srun_args`",
    r"(?<=wait longer with )--stall-timeout": "`queue_timeout`",
    r"--target (slurm:PARTITION)": r"`target: \1`",
}


def in_plan_terms(fix: str | None) -> str | None:
    for option, key in _KEYS.items():
        fix = fix and re.sub(option, key, fix)
    return fix
