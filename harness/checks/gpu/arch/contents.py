"""Which libraries hold device code, and which of those a package cannot do without."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from harness.binaries import elf
from harness.binaries.device_code import kpack, scan
from harness.binaries.device_code.code import DeviceCode
from harness.binaries.device_code.compatibility import Support, support, vendor_of
from harness.binaries.loader import Binary
from harness.checks.gpu.arch.archives import Archives
from harness.checks.native import libraries, resolution
from harness.checks.native.environment import Environment
from harness.checks.native.files import NativeFiles
from harness.checks.native.queries import Ranges
from harness.checks.native.selection import Chosen

Sections = dict[str, tuple[int, int]]

_READS_OF_A_SAMPLE = 60


class _Sampled(Exception):
    """With no architecture to look for, a library's first fatbins stand for the rest."""


@dataclass(frozen=True)
class Scanned:
    choice: Chosen
    code: DeviceCode
    loads: bool  # false if a library that it links is nowhere
    is_specialised: bool = False  # its package calls it only on the GPUs that it has code for

    @property
    def shown(self) -> str:
        return self.choice.library.shown


def with_what_they_link(found: Environment, chosen: Sequence[Chosen]) -> list[Chosen]:
    """Over a whole venv: what an extension module links is required too, wherever in the image it is."""
    choices = {choice.library.binary.real: choice for choice in chosen}
    for choice in chosen:
        if choice.is_required and not choice.family:
            for binary in resolution.resolve(found, choice.library).loaded.files:
                if not libraries.is_host_driver(binary.name):
                    known = choices.get(binary.real)
                    choices[binary.real] = Chosen(known.library if known else found.library(binary), True)
    return list(choices.values())


def device_code(
    found: Environment, chosen: Sequence[Chosen], wanted: Sequence[str], env: Mapping[str, str], in_full: bool
) -> tuple[list[Scanned], dict[Chosen, str]]:
    """Also why each library could not be read. Unless `in_full`, a scan ends once it has its answer."""
    files = found.process.files
    binaries = [choice.library.binary for choice in chosen]
    sections = files.parse({binary.real: binary.size for binary in binaries if binary.elf}, _device_sections)
    held, unread, archives = [], {}, Archives(files, env)
    for choice, binary in zip(chosen, binaries, strict=True):
        own = sections.get(binary.real, str(binary.damage))
        if isinstance(own, str):
            unread[choice] = own
            continue
        if kpack.SECTION in own:
            code = archives.code_of(binary, *own[kpack.SECTION])
        else:
            code = _scan(files, binary, own, wanted, in_full)
        if code:
            held.append(Scanned(choice, code, not choice.family or not any(_lacking(found, choice))))
    return [replace(each, is_specialised=_is_specialised(each, held)) for each in held], unread


def _is_specialised(each: Scanned, held: Sequence[Scanned]) -> bool:
    """By name, or because it is all for single generations (sm_90a, sm_100f) while its package has general code too."""

    def is_narrow(code: DeviceCode) -> bool:
        narrow = [build.vendor == "cuda" and build.architecture.endswith(("a", "f")) for build in code.builds]
        return bool(narrow) and all(narrow) and not code.stopped_early

    owner = each.choice.library.owner
    siblings = (other.code for other in held if other.choice.library.owner == owner and other.choice.is_required)
    return libraries.is_specialised(each.shown) or (is_narrow(each.code) and not all(map(is_narrow, siblings)))


def _lacking(found: Environment, choice: Chosen) -> Iterator[str]:
    faults = resolution.resolve(found, choice.library).loaded.faults
    return (fault.name for fault in faults if fault.kind == "missing" and not libraries.is_host_driver(fault.name))


def _device_sections(path: str, read: elf.Read, size: int) -> Sections | str:
    try:
        sections = elf.sections(read, size)
    except elf.Malformed as error:
        return str(error)
    names = {kpack.SECTION} if kpack.SECTION in sections else scan.SECTIONS  # what is left of its bundles is unused
    own = {name: place for name, place in sections.items() if name in names}
    if any(offset + length > size for offset, length in own.values()):
        return "is damaged: its device code lies beyond its end"
    return own if sections else "has no section table, so its device code cannot be found"


def _scan(files: NativeFiles, binary: Binary, sections: Sections, wanted: Sequence[str], in_full: bool) -> DeviceCode:
    """Each read is a round trip, and a full scan of torch and its libraries takes ten thousand."""
    vendors = {"rocm" if "hip" in name else "cuda" for name in sections}
    wanted = [architecture for architecture in wanted if vendor_of(architecture) in vendors]
    seen, reads = DeviceCode(), 0

    def read(offset: int, size: int) -> bytes:
        nonlocal reads
        reads += 1
        if seen and reads > _READS_OF_A_SAMPLE and not wanted:
            raise _Sampled
        return b"".join(files.session.ask(Ranges(((binary.real, offset, size),), timeout=files.time_left)))

    def is_answered(code: DeviceCode) -> bool:
        nonlocal seen
        seen = code
        return bool(wanted) and all(support(code, architecture) is Support.NATIVE for architecture in wanted)

    try:
        return scan.scan(read, sections, None if in_full else is_answered)
    except _Sampled:
        return replace(seen, stopped_early=True)
