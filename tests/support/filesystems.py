"""Real filesystems in a scratch folder, unmounted on the way out. They need root."""

import os
import platform
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.downloads import debian_packages, debian_program


@contextmanager
def mounted(point, *command):
    point.mkdir(parents=True)
    if os.geteuid():
        pytest.skip("mounting a filesystem needs root")
    done = subprocess.run([*command, point], capture_output=True, text=True, timeout=60)
    if done.returncode:
        pytest.skip(f"this machine cannot mount it: {done.stderr}")
    try:
        yield point
    finally:
        subprocess.run(["umount", "--lazy", point], check=True)


def overlay(folder, lower, options="metacopy=off", program=("mount", "-t", "overlay", "overlay")):
    """Mounted at `folder`/merged, and written to `folder`/upper."""
    for name in ("upper", "work"):
        (folder / name).mkdir(parents=True)
    (folder / "upper").chmod(0o777)
    layers = f"lowerdir={lower},upperdir={folder}/upper,workdir={folder}/work"
    return mounted(folder / "merged", *program, "-o", f"{layers},{options}")


def fuse_overlay(folder, lower):
    return overlay(folder, lower, "allow_other", [debian_program("fuse-overlayfs", "usr/bin/fuse-overlayfs")])


def xfs(folder):
    """A filesystem with reflinks, in a sparse file."""
    mkfs, env = debian_program("xfsprogs", "sbin/mkfs.xfs"), dict(os.environ)
    if not shutil.which("mkfs.xfs"):
        libraries = debian_packages("libinih1", "liburcu8") / f"usr/lib/{platform.machine()}-linux-gnu"
        env["LD_LIBRARY_PATH"] = str(libraries)
    folder.mkdir(parents=True)
    with (folder / "disk").open("wb") as disk:
        disk.truncate(320 << 20)
    subprocess.run([mkfs, "-q", "-m", "reflink=1", folder / "disk"], env=env, check=True, timeout=60)
    return mounted(folder / "mounted", "mount", "-o", "loop", folder / "disk")
