"""ROCm's .kpack archives, which hold a library's device code apart from it, often one archive for each GPU."""

import re
import struct
from collections.abc import Iterator
from typing import Annotated

import msgpack
from pydantic import BaseModel, Field

from harness.binaries.device_code.code import Build, Form
from harness.binaries.device_code.window import Read, Undecodable, Window

SECTION = ".rocm_kpack_ref"
ANY_GPU = "@GFXARCH@"  # in a search path
_HEADER = struct.Struct("<4sIQ")  # magic, version, and where the table starts; it ends with the file
_LONGEST_REFERENCE = 64 << 10
_LONGEST_TABLE = 4 << 20
_MOST_BUILDS = 10_000  # pairs of a library and a target
_TARGET = re.compile(r"(gfx[\w-]{1,40}|amdgcnspirv)(:\w{1,20}[+-]){0,4}", re.ASCII)


class Reference(BaseModel):
    """What a library says of its code. The paths are relative to its folder."""

    kernel_name: str
    kpack_search_paths: list[Annotated[str, Field(max_length=4096, pattern=r"^[^\x00]+$")]] = Field(
        min_length=1, max_length=64
    )


def reference(read: Read, offset: int, size: int) -> Reference:
    try:
        return Reference.model_validate(_reader(Window(read, offset, size).up_to(0, _LONGEST_REFERENCE)).unpack())
    except (ValueError, msgpack.UnpackException):
        raise Undecodable(0, "there is no reference to a .kpack archive") from None


def contents(read: Read, size: int) -> dict[str, set[Build]]:
    """By the `kernel_name` of each library."""
    window = Window(read, 0, size)
    magic, version, start = _HEADER.unpack(window.at(0, _HEADER.size))
    if (magic, version) != (b"KPAK", 1):
        raise Undecodable(0, "there is no .kpack header of a known version")
    if not 0 < size - start <= _LONGEST_TABLE:
        raise Undecodable(start, f"the table is cut off, or longer than {_LONGEST_TABLE >> 20} MiB")
    pairs = set()
    try:
        for pair in _entries(_reader(window.at(start, size - start))):
            pairs.add(pair)
            if len(pairs) > _MOST_BUILDS:
                raise Undecodable(start, f"the table has over {_MOST_BUILDS} pairs of a library and a target")
    except (ValueError, msgpack.UnpackException):
        raise Undecodable(start, "the table is damaged") from None
    found: dict[str, set[Build]] = {}
    for library, target in sorted(pairs):
        found.setdefault(library, set()).add(_build(target, start))
    return found


def _entries(table: msgpack.Unpacker) -> Iterator[tuple[str, str]]:
    """`toc` is keyed by LIBRARY#NUMBER, one for each translation unit, and then by target. The rest is not built."""
    has_toc = False
    for field in _keys(table):
        if field != "toc":
            table.skip()
            continue
        has_toc = True
        for unit in _keys(table):
            library = re.sub(r"#\d{1,9}$", "", unit)
            for target in _keys(table):
                table.skip()
                yield library, target
    if not has_toc:
        raise ValueError("no toc")


def _keys(reader: msgpack.Unpacker) -> Iterator[str]:
    """Of the map that comes next. The caller reads or skips each value."""
    for _ in range(reader.read_map_header()):
        if not isinstance(key := reader.unpack(), str):
            raise ValueError("a key is no string")
        yield key


def _build(target: str, position: int) -> Build:
    if not _TARGET.fullmatch(target):
        raise Undecodable(position, f"the table has an entry for {target[:80]!a}")
    return Build("rocm", target, Form.PTX if target.startswith("amdgcnspirv") else Form.NATIVE)


def _reader(data: bytes) -> msgpack.Unpacker:
    """msgpack makes room for a list as soon as it is announced, at each level. What it skips has no such limit."""
    reader = msgpack.Unpacker(max_buffer_size=len(data) + 1, max_array_len=64)
    reader.feed(data)
    return reader
