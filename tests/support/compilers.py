"""Real run-time compilers from PyPI, and Debian's C compiler, as folders to mount."""

import platform
import shutil

import pytest

from tests.support.downloads import cached, debian_packages, pip

_GCC = (
    *("gcc", "gcc-12", "cpp-12", "libgcc-12-dev", "libisl23", "libmpc3", "libmpfr6", "libc6-dev", "linux-libc-dev"),
    *("binutils", "binutils-x86-64-linux-gnu", "libbinutils", "libctf0", "libctf-nobfd0", "libjansson4"),
    "libpython3.11-dev",
)
_LEFT_OUT = ("share", "lto*", "*san*", "libpython*", "*gold*", "*dwp*", "libc.a", "libm-*.a")
_UNUSED = ("triton/backends/nvidia/lib/cupti", "triton/instrumentation")  # the profiler's


def site_with(*requirements):
    if platform.machine() != "x86_64":
        pytest.skip("PyPI has these releases only for x86-64")

    def install(folder):
        pip("install", "--no-compile", "--python-version", "3.11", "--target", folder, *requirements)
        for unused in _UNUSED:
            shutil.rmtree(folder / unused, ignore_errors=True)

    return cached("site", requirements, install)


def c_toolchain():
    """A tar of gcc with the headers of libc and Python, for ADD."""

    def pack(folder):
        ignored = shutil.ignore_patterns(*_LEFT_OUT)
        shutil.copytree(unpacked / "usr", folder / "root/usr", symlinks=True, ignore=ignored)
        shutil.make_archive(folder / "gcc", "tar", folder / "root", "usr")
        shutil.rmtree(folder / "root")

    unpacked = debian_packages(*_GCC)
    return (cached("toolchain", (str(unpacked), _LEFT_OUT), pack) / "gcc.tar").read_bytes()
