"""The process that would load the native files: the environment's Python, under the image's loader."""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass

from harness.binaries import glibc
from harness.binaries.loader import Binary, Loader
from harness.checks.code import Runtime, cannot_start
from harness.checks.native.files import NativeFiles
from harness.model.errors import HarnessError
from harness.model.report import Record
from harness.model.units import last_lines
from harness.targets.queries import Run

_MARK = "harness-process "
_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD", "GLIBC_TUNABLES", "ROCM_SDK_PRELOAD_LIBRARIES")
# It is asked from inside, since `python` may be a script that sets variables and starts another.
_DESCRIBE = f"""
import _imp, os, sys
try:
    libc = os.confstr('CS_GNU_LIBC_VERSION')
except (OSError, ValueError):
    libc = None
print('\\n{_MARK}' + ascii(dict(
    program=os.readlink('/proc/self/exe'), executable=sys.executable, prefix=sys.prefix, workdir=os.getcwd(),
    sites=[p for p in sys.path if p], suffixes=_imp.extension_suffixes(), libc=libc,
    env={{n: os.environ.get(n, '') for n in {_VARIABLES}}})))
"""
_LONGEST_FILE = 8 << 20  # of the loader, and of its cache
_NO_EXECUTABLE_STACK_SINCE = (2, 41)


class Interpreter(Record):
    program: str
    executable: str
    prefix: str
    workdir: str
    sites: tuple[str, ...]
    suffixes: tuple[str, ...]
    libc: str | None
    env: dict[str, str]


@dataclass(frozen=True)
class Process:
    files: NativeFiles
    interpreter: Interpreter
    loader: Loader
    glibc: tuple[int, ...]  # empty under another C library, whose loader has other rules

    @property
    def refuses_executable_stack(self) -> bool:
        """A process that started with one may load more of them."""
        has_one = any(fault.kind == "stack" for fault in self.loader.resident.faults)
        forced = "glibc.rtld.execstack=2" in self.interpreter.env.get("GLIBC_TUNABLES", "").split(":")
        return self.glibc >= _NO_EXECUTABLE_STACK_SINCE and not has_one and not forced

    def warm(self, binaries: Iterable[Binary]) -> None:
        """Fetches what these will need, a level at a time, so that resolving them seldom waits for the target."""
        _warm(self.files, self.loader, binaries)


def describe(runtime: Runtime, files: NativeFiles) -> Process:
    interpreter = _interpreter(runtime, files.time_left)
    # Under emulation, the kernel names the emulator.
    programs = files.fetch([interpreter.executable, interpreter.program])
    program = next((found for found in programs if found.elf), None)
    if program is None or program.elf is None:
        raise HarnessError(f"could not tell: {interpreter.program} {programs[-1].damage if programs else 'is gone'}")
    loader_file = files.head(program.elf.interpreter, _LONGEST_FILE) if program.elf.interpreter else b""
    loader = Loader(
        files.look,
        program,
        program.elf.machine,
        interpreter.env.get("LD_LIBRARY_PATH", ""),
        glibc.cached_libraries(files.head("/etc/ld.so.cache", _LONGEST_FILE), program.elf.machine),
        glibc.default_folders(loader_file),
        interpreter.workdir,
    )
    _warm(files, loader, [program])
    listed = files.head("/etc/ld.so.preload", 1 << 16).decode("utf-8", "replace")
    preload = re.findall(r"[^\s:\0]+", f"{interpreter.env.get('LD_PRELOAD', '')} {listed}")
    version = re.match(r"glibc (\d{1,3})\.(\d{1,3})", interpreter.libc or "")
    started = loader.started([*filter(None, [program.elf.interpreter]), *preload])
    return Process(files, interpreter, started, tuple(map(int, version.groups())) if version else ())


def _interpreter(runtime: Runtime, timeout: float) -> Interpreter:
    python = runtime.interpreter()
    ran = runtime.session.ask(Run((python, "-B", "-c", _DESCRIBE), runtime.env, timeout=timeout))
    try:
        line = ran.stdout.text.rpartition(_MARK)[2][:100_000].partition("\n")[0]
        return Interpreter.model_validate(ast.literal_eval(line))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        ran.blame_the_runner(python)
        if ran.timed_out:
            raise HarnessError(f"could not tell: {python} did not answer", "raise the check's `timeout`") from None
        raise cannot_start(runtime.session, python, last_lines(ran.stderr.text) or ran.ending) from None


def _warm(files: NativeFiles, loader: Loader, binaries: Iterable[Binary]) -> None:
    level = list(binaries)
    seen = set(level)
    while level:
        wanted = [
            (name, (binary,))
            for binary in level
            for name in (binary.elf.needed if binary.elf else ())
            if name not in loader.resident.names
        ]
        found = files.fetch(path for name, chain in wanted for path in loader.candidates(name, chain))
        level = [binary for binary in found if binary not in seen]
        seen.update(level)
