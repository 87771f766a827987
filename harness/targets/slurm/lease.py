"""The comment on a job that lets `harness clean` tell a live run's from a leftover."""

import re
import time

from harness.model.labels import EXPIRES_LABEL, OWNER_LABEL
from harness.targets.docker import lease

_MARGIN_SECONDS = 600  # for a slow controller, and for clocks as far apart as munge allows


def comment(patience: float) -> str:
    """By its deadline, a live run has either started a step in the job or given the job up."""
    expires = int(time.time() + patience) + _MARGIN_SECONDS
    return f"{EXPIRES_LABEL}={expires},{OWNER_LABEL}={lease.own_identity()}"


def read(text: str) -> tuple[float | None, str]:
    """Its deadline and its owner. A --comment among the site's options has neither."""
    found = re.fullmatch(rf"{EXPIRES_LABEL}=([0-9]{{1,12}}),{OWNER_LABEL}=(\S*)", text)
    return (float(found[1]), found[2]) if found else (None, "")
