"""The fix for a fault that comes of a runtime's rules, whether that runtime is real or imitated."""

import re
import shlex

from harness.model.report import Finding

_VENV = "put the venv in /tmp (UV_PROJECT_ENVIRONMENT=/tmp/venv)"
_UV_WRITES = "uv writes to its cache even offline, and an empty cache elsewhere has no packages"
_TO_GROUP_0 = "RUN chgrp -R 0 {0} && chmod -R g=u {0}"
_OUT_OF_HOME = "install it outside HOME and /tmp, such as in /opt"
_BY_NAME = "set ENV UV_CACHE_DIR=/opt/uv-cache, and ship the warmed cache there"
_WRITABLE = "run with --container-writable (enroot start --rw)"

_CACHE_DENIED = r"Could not acquire lock|initialize cache|the cache at \S+ is not writable"
_CACHE_COLD = r"the cache is missing|Network connectivity is disabled"
_VENV_DENIED = r"(?i)failed to create (virtual environment|directory `\S*venv)"
_READ_ONLY = r"Read-only file system|no locator available|No usable temporary"
_LOW_PORT = r"(?is)\bbind\b.{0,300}permission denied"
_NEEDS_ROOT = r"(?i)no new privileges|effective uid is not 0|(must be|are you|run as) root"
_DENIED = r"(?i)permission denied|not readable"
_ABSENT = r"(?i)No module named|No such file|not found|no interpreter|dangling link|there is no |does not start"

_FOR_ANY = {
    _LOW_PORT: "listen on a port above 1023",
    _NEEDS_ROOT: "USER is ignored, and sudo cannot make the job root: do that step in the Dockerfile",
}
# The first pattern that matches stands.
_FIXES = {
    "apptainer": {
        _CACHE_DENIED: f"{_UV_WRITES}: copy it once (apptainer exec IMAGE cp -a {{cache}}/. DIR) and mount the copy "
        f"(--bind DIR:{{cache}}, or `container.mounts`), or run with --writable-tmpfs (`read_only: false`); "
        f"either way, {_VENV}",
        _VENV_DENIED: f"the root is read-only: {_VENV}",
        _READ_ONLY: "the root is read-only, a VOLUME too: have it write under HOME or /tmp, "
        "or mount a folder there (--bind DIR:PATH, or `container.mounts`)",
        **_FOR_ANY,
    },
    "enroot": {
        _CACHE_DENIED: f"{_UV_WRITES}: {_WRITABLE}",
        _READ_ONLY: f"{_WRITABLE}, or mount a folder there (--container-mounts)",
        **_FOR_ANY,
    },
    "openshift": {
        _READ_ONLY: "mount an emptyDir there, and name it in `writable`; for uv's cache, copy it into an emptyDir "
        "at the start, and point UV_CACHE_DIR at the copy",
        _CACHE_DENIED: f"{_UV_WRITES}: give it to group 0, which every uid is in: {_TO_GROUP_0.format('{cache}')}",
        _VENV_DENIED: f"{_VENV}, or give its folder to group 0: {_TO_GROUP_0.format('PATH')}",
        **_FOR_ANY,
        _DENIED: f"any uid may run it, in group 0: {_TO_GROUP_0.format('PATH')}, and set ENV HOME to such a folder",
    },
}
_NO_CACHE = {
    "apptainer": f"HOME and /tmp are the caller's, so no cache of the image is seen in them: {_BY_NAME}; "
    "a job then mounts a copy of it, or runs with --writable-tmpfs",
    "enroot": f"HOME is the caller's and /tmp is empty, so no cache of the image is seen in them: {_BY_NAME}",
    "openshift": f"HOME is not that of the image's USER: {_BY_NAME}, with {_TO_GROUP_0.format('/opt/uv-cache')}",
}
_HIDDEN = {
    "apptainer": f"HOME, /tmp and /var/tmp are the caller's, whatever USER and ENV HOME say: {_OUT_OF_HOME}",
    "enroot": f"HOME is the caller's, mounted over /root for a remapped root, and /tmp is empty: {_OUT_OF_HOME}",
    "openshift": "any uid may run it, with WORKDIR as HOME unless ENV HOME is set: install it outside a home, "
    "such as in /opt, and let group 0 read it",
}


def fix_under(runtime: str, problem: Finding, cache_dir: str | None) -> str | None:
    """None where the failure's own words do not point to the runtime. `cache_dir` is uv's, if the image fills it."""
    if not cache_dir and _says(problem, f"{_CACHE_DENIED}|{_CACHE_COLD}"):
        return _NO_CACHE[runtime]
    fix = next((fix for pattern, fix in _FIXES[runtime].items() if _says(problem, pattern)), None)
    return fix and fix.replace("{cache}", shlex.quote(cache_dir or ""))


def fix_if_hidden(runtime: str, problem: Finding) -> str | None:
    """For something that is missing. Only a run without the runtime can tell whether the image has it."""
    return _HIDDEN[runtime] if _says(problem, _ABSENT) else None


def _says(problem: Finding, pattern: str) -> bool:
    return bool(re.search(pattern, f"{problem.summary}\n{problem.found}"))
