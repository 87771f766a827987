"""Unpacks the wheels into a temporary venv, and becomes its Python. Standard library only.

PYTHONPATH would be less work, but checks inherit it, and would take the kit's packages for the machine's.
"""

import os
import platform
import shutil
import signal
import sys
import sysconfig
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import NoReturn

KIT = Path(__file__).parents[1]
OLDEST_GLIBC = (2, 28)
STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_MAIN = "import sys; sys.path.append(sys.argv.pop(1)); from kit.main import main; main()"


def refuse(cause: str) -> NoReturn:
    print(f"gpu-kit: {cause}", file=sys.stderr)
    sys.exit(2)


def exit_on_signals() -> None:
    """So that `finally` removes the venv. A signal that the caller ignores, as nohup does, stays ignored."""
    for stop in STOPS:
        if signal.getsignal(stop) != signal.SIG_IGN:
            signal.signal(stop, lambda number, _: sys.exit(128 + number))


def _check_glibc() -> None:
    name, version = platform.libc_ver()
    if name != "glibc" or tuple(map(int, version.split(".")[:2])) < OLDEST_GLIBC:
        found = f"{name} {version}".strip() or "another C library"
        refuse(f"its wheels need glibc {OLDEST_GLIBC[0]}.{OLDEST_GLIBC[1]} or later, and this machine has {found}")


def _make_venv(venv: Path) -> Path:
    """By hand, since the venv module may be absent."""
    if os.statvfs(venv).f_flag & os.ST_NOEXEC:
        refuse(f"{venv.parent} is mounted noexec, so no library loads from it; set TMPDIR to another folder")
    real, python = Path(sys.executable).resolve(), venv / "bin/python"
    python.parent.mkdir()
    python.symlink_to(real)
    (venv / "pyvenv.cfg").write_bytes(b"home = %s\ninclude-system-site-packages = false\n" % bytes(real.parent))
    site = venv / f"lib/python{sysconfig.get_python_version()}/site-packages"
    for name in (KIT / f"wheels/{sysconfig.get_config_var('SOABI')}.txt").read_text().split():
        try:
            with zipfile.ZipFile(KIT / "wheels" / name) as wheel:
                wheel.extractall(site)
        except (FileNotFoundError, zipfile.BadZipFile, zlib.error):
            refuse(f"wheels/{name} is missing or damaged; copy the kit again")
    return python


def main() -> None:
    _check_glibc()
    exit_on_signals()
    try:
        with tempfile.TemporaryDirectory(prefix="gpu-kit-") as venv:  # after the exec, kit.main removes it
            python = _make_venv(Path(venv))
            if sys.argv[1] == "tests":
                own = os.environ.get("HARNESS_KIT_PYTHON") or shutil.which("python3") or sys.executable
                os.environ.setdefault("HARNESS_TEST_PYTHON", own)
            os.execv(python, [str(python), "-I", "-B", "-c", _MAIN, str(KIT), venv, *sys.argv[1:]])
    except OSError as error:
        refuse(f"cannot unpack: {error}. It needs about 200 MB in a temporary folder; TMPDIR names another")


if __name__ == "__main__":
    main()
