"""The releases of uv under test. HARNESS_TEST_UV=0.8.22 puts that one in every test image."""

import os
from pathlib import Path

import uv

from tests.support.downloads import cached, pip

OLD = "0.8.22"  # September 2025
CURRENT = "current"  # the one that constraints.txt pins
CHOSEN = os.environ.get("HARNESS_TEST_UV") or CURRENT


def uv_binary(release=CHOSEN):
    if release == CURRENT:
        return Path(uv.find_uv_bin())
    return cached("uv", release, lambda folder: pip("install", "--target", folder, f"uv=={release}")) / "bin/uv"
