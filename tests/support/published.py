"""Vendors' real wheels, fetched at a pinned version and unpacked, not installed."""

import sys
import zipfile
from pathlib import Path

from tests.support.downloads import cached, pip

BITSANDBYTES = "bitsandbytes==0.50.2"


def unpacked_wheel(requirement, platform=None):
    """The folder that holds the wheel's files. `platform` is for one that is only read, and never run."""

    def download(folder):
        pip("download", *(["--platform", platform] if platform else []), "--dest", folder, requirement)
        (wheel,) = folder.glob("*.whl")
        with zipfile.ZipFile(wheel) as archive:
            for member in archive.infolist():
                Path(archive.extract(member, folder)).chmod(0o755)
        wheel.unlink()

    return cached("wheels", (requirement, platform, sys.implementation.cache_tag), download)
