import tracemalloc
from contextlib import suppress

import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.binaries.device_code import kpack
from harness.binaries.device_code.window import Undecodable
from tests.support.kpack import archive, packed, with_table


def reading(data):
    return lambda offset, size: data[offset : offset + size]


def contents(data):
    found = kpack.contents(reading(data), len(data))
    return {library: {build.architecture for build in builds} for library, builds in found.items()}


TARGETS = st.sampled_from(["gfx90a", "gfx942:sramecc+:xnack-", "gfx11-generic", "amdgcnspirv"])


@given(st.dictionaries(st.text(max_size=20), st.sets(TARGETS, min_size=1), max_size=5), st.integers(0, 200))
def test_every_target_of_every_library_is_found(libraries, blobs):
    toc = {f"{name}#{unit}": {target: {}} for name, own in libraries.items() for unit, target in enumerate(sorted(own))}
    table = {"blobs": [{"offset": 64, "size": 4}] * blobs, "toc": toc, "zstd_size": 4}
    assert contents(with_table(table)) == libraries


@given(st.lists(st.tuples(st.integers(0, 250), st.binary(max_size=6)), max_size=3), st.none() | st.integers(0, 250))
def test_damage_is_undecodable_and_raises_nothing_else(changes, kept):
    def damaged(working):
        data = bytearray(working)
        for position, replacement in changes:
            position %= len(data)
            data[position : position + len(replacement)] = replacement
        return bytes(data[:kept])

    with suppress(Undecodable):
        assert len(contents(damaged(archive("gfx942", "a")))) <= 2
    reference = damaged(packed("a", "b.kpack")[1])
    with suppress(Undecodable):
        assert kpack.reference(reading(reference), 0, len(reference)).kpack_search_paths


LONG_LISTS = b"\xdd\x00\x10\x00\x00" * 20 + bytes(1 << 20)  # each in the last, and said to have a million items
BAD = {
    "too deep": (b"\x81\xa1x" + b"\x91" * 100_000, "damaged"),
    "long lists for a key": (b"\x81" + LONG_LISTS, "damaged"),
    "long lists for a value": (b"\x81\xa1x" + LONG_LISTS, "damaged"),
    "no toc": ({"format_version": 1}, "damaged"),
    "no target": ({"toc": {"a#0": {"\x1b[2J": {}}}}, r"entry for '\\x1b"),
    "too many": (msgpack.packb({"toc": {str(n): {"gfx942": {}} for n in range(10_001)}}), "over 10000"),
    "too long": (bytes(5 << 20), "longer than 4 MiB"),
    "none": (b"", "cut off"),
}


@pytest.mark.parametrize("case", BAD)
def test_bad_table_is_refused_within_little_memory(case):
    table, words = BAD[case]
    data = with_table(table)
    tracemalloc.start()
    try:
        with pytest.raises(Undecodable, match=words):
            contents(data)
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()
