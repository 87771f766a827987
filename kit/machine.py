"""Facts of the machine: enough to understand a failure without going back to it."""

import os
import platform
import re
import shutil
import subprocess
from datetime import UTC, datetime

from harness import __version__
from harness.probe.gpu import hardware
from kit.unpack import KIT

# By whole name, since the environment also holds secrets.
_VARIABLES = (
    r"(LD_LIBRARY_|PYTHON|CUDA_|ROCM_)?PATH|LD_PRELOAD|\w+_VISIBLE_DEVICES|CUDA_(HOME|VERSION|DEVICE_ORDER)"
    r"|NVIDIA_DRIVER_CAPABILITIES|HSA_OVERRIDE_GFX_VERSION|HARNESS_(HOST_ROOT|KIT_PYTHON|TEST_PYTHON)"
)
_TOOLS = (("nvidia-smi",), ("nvidia-smi", "-L"), ("nvcc", "--version"), ("rocm-smi",), ("hipcc", "--version"))
_PACKAGES = """
import importlib.metadata, sys
print(sys.executable, sys.version)
print(*sorted("%s==%s" % (d.metadata["Name"], d.version) for d in importlib.metadata.distributions()), sep="\\n")
"""
_SECONDS = 20


def facts() -> dict[str, object]:
    root = os.environ.get("HARNESS_HOST_ROOT") or "/"
    return {
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "harness": __version__,
        "revision": (KIT / "kit-revision.txt").read_text().strip(),
        "platform": platform.platform(),
        "python": platform.python_version(),
        "uid": os.getuid(),
        "variables": {name: value for name, value in sorted(os.environ.items()) if re.fullmatch(_VARIABLES, name)},
        "hardware": hardware.detect(root),
        "nodes": hardware.nodes(root),
        "tools": {" ".join(argv): _lines(*argv) for argv in _TOOLS if shutil.which(argv[0])},
        "test_python": _lines(os.environ["HARNESS_TEST_PYTHON"], "-B", "-c", _PACKAGES),
    }


def _lines(*argv: str) -> list[str]:
    try:
        done = subprocess.run(argv, capture_output=True, text=True, errors="replace", timeout=_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        return [str(error)]
    return (done.stdout + done.stderr).splitlines()
