"""Tiny real packages: pure wheels, compiled wheels and a source distribution."""

import base64
import gzip
import hashlib
import io
import platform
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from functools import cache
from importlib import metadata
from pathlib import Path

from tests.support.downloads import cached

# The stable ABI is small enough to declare, so no Python headers are needed.
_EXTENSION = """
typedef struct { long refs; void *type, *init; long index; void *copy; const char *name, *doc; long size; void *rest[5]; } Def;
extern void *PyModule_Create2(Def *, int);
static Def def = {1, 0, 0, 0, 0, "%(name)s", 0, -1};
%(declare)s
void *PyInit_%(name)s(void) { %(body)s; return PyModule_Create2(&def, 3); }
"""


def as_bytes(content):
    return content if isinstance(content, bytes) else content.encode()


def compile_c(source, *flags, libraries=None, files=None):
    """A shared object. `libraries` maps sonames to the bytes that it is linked against; `flags` may name `files`."""
    inputs = {"unit.c": source, **(libraries or {}), **(files or {})}
    zig = ["-m", "ziglang", "cc", "-target", f"{platform.machine()}-linux-gnu.2.28", "-shared", "-fPIC", "-O1", "-s"]
    arguments = [*zig, "unit.c", *(f"./{soname}" for soname in libraries or ()), *flags]

    def compile_into(kept):
        with tempfile.TemporaryDirectory() as folder:
            for name, content in inputs.items():
                Path(folder, name).write_bytes(as_bytes(content))
            subprocess.run([sys.executable, *arguments, "-o", "out.so"], cwd=folder, check=True)
            shutil.copy(Path(folder, "out.so"), kept)

    return (cached("compiled", (_compiler(), arguments, inputs), compile_into) / "out.so").read_bytes()


@cache
def _compiler():
    return metadata.version("ziglang")


def _function(soname):
    return soname.partition(".")[0].replace("-", "_") + "_call"


def library(soname):
    return compile_c(f"int {_function(soname)}(void) {{ return 1; }}", f"-Wl,-soname,{soname}")


def extension(name, body="", links=()):
    """A Python extension module that runs `body` as it is imported, and needs each of `links`."""
    declare = "".join(f"extern int {_function(soname)}(void);" for soname in links)
    calls = "".join(f"{_function(soname)}();" for soname in links)
    source = _EXTENSION % {"name": name, "declare": declare, "body": calls + body}
    return compile_c(source, libraries={soname: library(soname) for soname in links})


def wheel(name, files, version="1.0", requires=()):
    """The file's name and its bytes."""
    stem = f"{name.replace('-', '_')}-{version}"
    tag = f"cp38-abi3-linux_{platform.machine()}" if any(".so" in path for path in files) else "py3-none-any"
    needs = "".join(f"Requires-Dist: {requirement}\n" for requirement in requires)
    files = {
        **files,
        f"{stem}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{stem}.dist-info/WHEEL": f"Wheel-Version: 1.0\nGenerator: tests\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    buffer, record = io.BytesIO(), ""
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, content in files.items():
            data = as_bytes(content)
            archive.writestr(zipfile.ZipInfo(path), data)
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
            record += f"{path},sha256={digest},{len(data)}\n"
        archive.writestr(zipfile.ZipInfo(f"{stem}.dist-info/RECORD"), f"{record}{stem}.dist-info/RECORD,,\n")
    return f"{stem}-{tag}.whl", buffer.getvalue()


def source_tree(name):
    """A package with its own build backend. With SLOW_BUILD set, its build takes an hour, as a real one may."""
    filename, content = wheel(name, {f"{name}.py": ""})
    backend = f"""
import os, pathlib, time

def build_wheel(folder, config_settings=None, metadata_directory=None):
    time.sleep(3600 if os.environ.get("SLOW_BUILD") else 0)
    pathlib.Path(folder, {filename!r}).write_bytes({content!r})
    return {filename!r}

build_editable = build_wheel
"""
    project = f'[project]\nname = "{name}"\nversion = "1.0"\n'
    system = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    return {"pyproject.toml": project + system, "backend.py": backend}


def tar(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, content in files.items():
            data = as_bytes(content)
            member = tarfile.TarInfo(path)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def sdist(name):
    return f"{name}-1.0.tar.gz", gzip.compress(
        tar({f"{name}-1.0/{path}": text for path, text in source_tree(name).items()}), mtime=0
    )


def linked_extension(name, libraries, *flags, declare="", body=""):
    """An extension module that is linked against these very libraries, by soname, with the linker's `flags`."""
    source = _EXTENSION % {"name": name, "declare": declare, "body": body}
    return compile_c(source, *flags, libraries=libraries)
