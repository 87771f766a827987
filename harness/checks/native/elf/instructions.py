"""Which x86-64 level a library demands, as far as its maker recorded that. No code is disassembled."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness.binaries import elf
from harness.checks.native.elf.keys import CpuLevel
from harness.checks.native.environment import Environment
from harness.checks.native.selection import Chosen
from harness.model.report import Finding
from harness.model.units import count, listing

_LEVELS: tuple[CpuLevel, ...] = ("x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4")
_FLAGS = ((b" -mavx512f ", 3), (b" -mavx2 ", 2), (b" -msse4.2 ", 1))
_ISA_NEEDED = re.compile(rb"\x02\x80\x00\xc0\x04\0\0\0(.)", re.DOTALL)
# GCC spells out -march=native, down to the cache sizes. One flag proves nothing: its code may be one of several.
_NATIVE = re.compile(rb"-march=([\w-]{1,40}) -m[^\0]{1,6000}?--param[= ]l1-cache-size")
_MOST_READ = 128 << 10  # of a section


@dataclass(frozen=True)
class Demand:
    level: int
    builder: str | None = None  # the CPU that -march=native stood for

    @property
    def why(self) -> str:
        return f"built with -march=native on {self.builder}" if self.builder else "marked so by its linker"


def demand(path: str, read: elf.Read, size: int) -> Demand | None:
    try:
        sections = elf.sections(read, size)
    except elf.Malformed:
        return None

    def start_of(name: str) -> bytes:
        offset, length = sections.get(name, (0, 0))
        return read(offset, min(length, _MOST_READ))

    note = _ISA_NEEDED.search(start_of(".note.gnu.property")[:4096])
    marked = max((note[1][0] & 0xF).bit_length() - 1, 0) if note else 0
    for text in map(start_of, (".GCC.command.line", ".debug_str")):
        if b"l1-cache-size" in text and (native := _NATIVE.search(text)):
            level = next((level for flag, level in _FLAGS if flag in native[0]), 0)
            return Demand(max(level, marked), native[1].decode())
    return Demand(marked) if marked else None


def judge(found: Environment, chosen: Sequence[Chosen], fleet: CpuLevel | None) -> Iterator[Finding]:
    if str(found.process.loader.machine) != "x86_64":
        return
    binaries = {choice: choice.library.binary for choice in chosen if choice.library.binary.elf}
    demands = found.process.files.parse({binary.real: binary.size for binary in binaries.values()}, demand)
    groups: dict[tuple[str, Demand], list[Chosen]] = {}
    for choice, binary in binaries.items():
        own = demands[binary.real]
        # A package with a build for each CPU picks among them, so a mark counts only where it must load.
        if own and (own.builder or (choice.is_required and not choice.family)):
            groups.setdefault((choice.library.owner, own), []).append(choice)
    for (owner, own), group in groups.items():
        is_too_new = own.level > _LEVELS.index(fleet or "x86-64-v3")
        if is_too_new or own.builder:
            who = group[0].library.shown if len(group) == 1 else f"{owner}, in {count(len(group), 'file')},"
            needs = f"needs an {_LEVELS[own.level]} CPU" + (" or more" if own.builder else "")
            yield Finding(
                code="elf.cpu-level",
                subject=owner,
                severity="error" if fleet and is_too_new else "warning",
                summary=f"{who} {needs}: it is {own.why}",
                expected=f"code that {f'an {fleet} CPU' if fleet else 'every CPU of the fleet'} runs",
                found=f"{listing((choice.library.shown for choice in group), 4)}: SIGILL on an older CPU",
                fix=f"build {owner} with -march={fleet or 'x86-64-v3'} and a clean uv cache, or lock a published wheel",
            )
