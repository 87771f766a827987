"""conda-forge's Apptainer, and a user other than root to run it, as on a cluster.

The user exists only in the mount namespace that each of their commands starts in, so the machine's accounts and
permissions stay as they are. There, a folder that is closed to them, such as /root, holds only what they need from it.
"""

import itertools
import os
import pwd
import shlex
import shutil
import stat
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.cli import Harness
from tests.support.downloads import conda_environment
from tests.support.sharing import ROOT

NAME = "hpcuser"
HOME = Path("/home", NAME)
_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"


@pytest.fixture(scope="session")
def user(tmp_path_factory):
    with ordinary_user(tmp_path_factory.mktemp("user")) as made:
        yield made


class User:
    """Has no group but their own, and so no Docker. They can reach `folder`, this checkout and its interpreter.

    `home` is where root finds the folder that they know as HOME. Any other path is the same for both.
    """

    name = NAME

    def __init__(self, folder):
        self.folder, self.home = folder, folder / "home"
        self.uid = self.gid = self.home.stat().st_uid
        self.env = {"HOME": str(HOME), "USER": NAME, "LOGNAME": NAME, "LC_ALL": "C.UTF-8"}
        self.env["PATH"] = f"{folder / 'bin'}:{_SYSTEM_PATH}:{(folder / 'bin/apptainer').resolve().parent}"
        # Each goes in front of a command, and becomes it: the process keeps its id, so a signal reaches the command.
        self.as_root = ["unshare", "--mount", "sh", "-c", 'mount -a --fstab "$0" && exec "$@"', str(folder / "fstab")]
        self.prefix = [*self.as_root, "setpriv", f"--reuid={self.uid}", f"--regid={self.gid}", "--clear-groups"]

    def new_folder(self):
        """An empty folder of theirs, which goes with the user."""
        return self.give(Path(tempfile.mkdtemp(prefix="", dir=self.folder / "work")))

    def give(self, path):
        """Makes them the owner of a file, or of a folder with all that is in it."""
        subprocess.run(["chown", "-hR", f"{self.uid}:{self.gid}", path], check=True)
        return path

    def start(self, *argv, env=None, cwd=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
        argv, env = [*self.prefix, *map(str, argv)], {**self.env, **(env or {})}
        return subprocess.Popen(argv, cwd=cwd or self.folder / "work", env=env, **options)

    def run(self, *argv, input="", **options):
        # Apptainer finds its own files only while some process stays in the mount namespace that it leaves.
        with self.start("timeout", "900", *argv, stdin=subprocess.PIPE, **options) as process:
            try:
                stdout, stderr = process.communicate(input, timeout=900)
            finally:
                process.kill()
        return subprocess.CompletedProcess(argv, process.returncode, stdout, stderr)

    def output(self, *argv, **options):
        """What a command prints, which must succeed."""
        done = self.run(*argv, **options)
        assert done.returncode == 0, done
        return done.stdout

    def harness(self):
        """The `harness` fixture's like, run by this user in a new folder."""
        return _UsersHarness(self)

    def sandbox(self, engine, image):
        """An image of the engine as a sandbox folder, converted by Apptainer itself."""
        folder = self.new_folder()
        with (folder / "image.tar").open("wb") as archive:
            archive.writelines(engine.api.get_image(image))
        self.output(
            "apptainer", "build", "--disable-cache", "--sandbox", "root", "docker-archive:image.tar", cwd=folder
        )
        (folder / "image.tar").unlink()
        return folder / "root"


class _UsersHarness(Harness):
    def __init__(self, user):
        super().__init__(user.new_folder())
        self.user, self.command = user, [*user.prefix, *self.command]
        self.env = {**user.env, "HARNESS_HOST_ROOT": self.env["HARNESS_HOST_ROOT"]}

    def write(self, name, content):
        path = super().write(name, content)
        self.user.give(self.folder / Path(name).parts[0])
        return path


def create_user(folder, more_mounts=()):
    """In an empty folder. `more_mounts` are lines of fstab."""
    if os.geteuid() or not all(map(shutil.which, ("unshare", "setpriv"))):
        pytest.skip("a user of our own needs root, unshare and setpriv")
    apptainer = conda_environment("apptainer=1.4.5")
    taken = {number for entry in pwd.getpwall() for number in (entry.pw_uid, entry.pw_gid)}
    uid = next(number for number in itertools.count(20417) if number not in taken)
    folder.chmod(0o755)
    for name in ("bin", "home", "work"):
        (folder / name).mkdir()
        os.chown(folder / name, uid, uid)
    (folder / "bin/apptainer").symlink_to(apptainer / "bin/apptainer")
    (folder / "bin/harness").write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m harness "$@"\n')
    (folder / "bin/harness").chmod(0o755)
    mounts = list(more_mounts)
    for name, line in (("passwd", f"{NAME}:x:{uid}:{uid}::{HOME}:/bin/sh"), ("group", f"{NAME}:x:{uid}:")):
        (folder / name).write_text(f"{Path('/etc', name).read_text().rstrip()}\n{line}\n")
        mounts.append(_bind(folder / name, Path("/etc", name)))
    needed = {Path(path).resolve() for path in (folder, ROOT, sys.prefix, sys.base_prefix, apptainer)}
    mounts += _opening({HOME: folder / "home", **{path: path for path in needed}}, folder / "covers")
    (folder / "fstab").write_text("".join(f"{line}\n" for line in mounts))
    return User(folder)


@contextmanager
def ordinary_user(folder):
    try:
        yield create_user(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _opening(sources, covers):
    """The mounts that put each source at its path: a closed folder on the way is covered by an open one."""
    inside, over = [], {}
    for path, source in sorted(sources.items()):
        if closed := next(filter(_is_closed, reversed(path.parents)), None):
            cover = over.setdefault(closed, covers / str(len(over)))
            (cover / path.relative_to(closed)).mkdir(parents=True, exist_ok=True)
            inside.append(_bind(source, cover / path.relative_to(closed)))
    # The one that hides the covers themselves goes last.
    last = sorted(over, key=covers.is_relative_to)
    return [*inside, *(_bind(over[closed], closed, "rbind") for closed in last)]


def _is_closed(folder):
    return folder == HOME.parent or not folder.stat().st_mode & stat.S_IXOTH


def _bind(source, target, how="bind"):
    return " ".join(str(word).replace(" ", r"\040") for word in (source, target, "none", how))
