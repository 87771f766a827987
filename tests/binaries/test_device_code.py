import re
import struct
import subprocess
import tracemalloc
import zlib

import pytest
import zstandard
from elftools.elf.elffile import ELFFile
from hypothesis import given
from hypothesis import strategies as st

from harness.binaries.device_code import compatibility
from harness.binaries.device_code.code import Build, DeviceCode, Form
from harness.binaries.device_code.compatibility import support
from harness.binaries.device_code.scan import SECTIONS, scan
from tests.support.published import BITSANDBYTES, unpacked_wheel

RDNA = "gfx1030 gfx1100 gfx1101 gfx1102 gfx1103 gfx1150 gfx1151 gfx1152 gfx1153 gfx1200 gfx1201"


def scan_file(path):
    with path.open("rb") as file:
        sections = {s.name: (s["sh_offset"], s["sh_size"]) for s in ELFFile(file).iter_sections() if s.name in SECTIONS}

        def read(offset, size):
            file.seek(offset)
            return file.read(size)

        return scan(read, sections)


def scan_bytes(data, section, reads=None, **options):
    def read(offset, size):
        assert 7 <= offset <= offset + size <= 7 + len(data), "a read outside the section"
        if reads is not None:
            reads.append(size)
        return data[offset - 7 : offset - 7 + size]

    return scan(read, {section: (7, len(data))}, **options)


def fatbin(*entries):
    """Each entry is a kind, an architecture, flags and a payload's size."""
    body = b"".join(
        struct.pack("<HHIQ12xI8xQ16x", kind, 0x101, 64, size, number, flags) + b"\1" * size
        for kind, number, flags, size in entries
    )
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body


def bundle(*targets, payload=b"code"):
    ids = [b"host-x86_64-unknown-linux-gnu-", *(f"hipv4-amdgcn-amd-amdhsa--{target}".encode() for target in targets)]
    start = 32 + sum(24 + len(name) for name in ids)
    table = b"".join(
        struct.pack("<QQQ", start, len(payload) if index else 0, len(name)) + name for index, name in enumerate(ids)
    )
    return b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(ids)) + table + payload


def compressed(plain, version, method):
    packed = zstandard.compress(plain) if method else zlib.compress(plain)
    sizes = {
        1: struct.pack("<I", len(plain)),
        2: struct.pack("<II", 24 + len(packed), len(plain)),
        3: struct.pack("<QQ", 32 + len(packed), len(plain)),
    }
    return b"CCOB" + struct.pack("<HH", version, method) + sizes[version] + b"hashhash" + packed


def aligned(*bundles):
    return b"".join(data + b"\0" * (-len(data) % 4096) for data in bundles)


@pytest.fixture(scope="module")
def bitsandbytes():
    return unpacked_wheel(BITSANDBYTES, "manylinux_2_24_x86_64") / "bitsandbytes"


@pytest.mark.parametrize(
    ("name", "native", "relocatable_ptx", "entries"),
    [
        ("cuda126", "sm_60 sm_70 sm_75 sm_80 sm_86 sm_89 sm_90", ["sm_90"], 7 + 48),
        ("cuda128", "sm_70 sm_75 sm_80 sm_86 sm_89 sm_90 sm_100 sm_120", ["sm_120"], 8 + 54),
        ("cuda130", "sm_75 sm_80 sm_86 sm_89 sm_90 sm_100 sm_120", ["sm_120"], 7 + 48),
        ("rocm64", f"gfx908 gfx90a gfx942 {RDNA}", [], 2 * 14),
        ("rocm72", f"gfx908 gfx90a gfx942 gfx950 {RDNA}", [], 2 * 15),
        ("cpu", "", [], 0),
        ("xpu2025", "", [], 0),
    ],
)
def test_real_libraries_of_both_vendors_hold_what_is_known_of_them(
    bitsandbytes, name, native, relocatable_ptx, entries
):
    code = scan_file(bitsandbytes / f"libbitsandbytes_{name}.so")
    assert code.architectures() == native.split()
    assert (code.architectures(Form.PTX), code.architectures(Form.PTX, relocatable=True)) == ([], relocatable_ptx)
    assert (code.entries, code.undecoded) == (entries, ())


def test_it_agrees_with_cuobjdump_on_real_wheels(bitsandbytes):
    cuobjdump = next(unpacked_wheel("nvidia-cuda-cuobjdump==13.2.51").rglob("bin/cuobjdump"))
    curand = unpacked_wheel("nvidia-curand-cu12==10.3.10.19", "manylinux_2_27_x86_64")
    # This cuobjdump calls the build for CUDA 12.1 an invalid ELF file.
    libraries = [
        *sorted(set(bitsandbytes.glob("*_cuda*.so")) - set(bitsandbytes.glob("*121.so"))),
        *curand.rglob("libcurand.so.*"),
    ]
    assert len(libraries) == 7

    def listed(*options):
        ran = subprocess.run([cuobjdump, "-lelf", "-lptx", *options], capture_output=True, text=True, check=True)
        return re.findall(r"\.(sm_\w+)\.(cubin|ptx)$", ran.stdout, re.MULTILINE)

    def named(builds):
        return {(build.architecture, "ptx" if build.form is Form.PTX else "cubin") for build in builds}

    for library in libraries:
        code, everything = scan_file(library), listed("-all", library)
        assert named(build for build in code.builds if not build.relocatable) == set(listed(library)), library
        assert (named(code.builds), code.entries) == (set(everything), len(everything)), library
    assert code.architectures(Form.PTX), "cuRAND is here for its PTX"


def test_suffixes_and_forms_are_read_from_each_entry():
    data = (
        fatbin((2, 90, 0x100000, 8), (2, 100, 0x1200000, 0)) + bytes(8) + fatbin((1, 120, 0x1008000, 8), (8, 80, 0, 8))
    )
    code = scan_bytes(data, ".nv_fatbin")
    assert [code.architectures(form) for form in Form] == [["sm_90a", "sm_100f"], ["sm_120"], ["sm_80"]]


@pytest.mark.parametrize(("version", "method"), [(1, 0), (1, 1), (2, 0), (2, 1), (3, 1)])
def test_plain_and_compressed_bundles_may_follow_each_other(version, method):
    packed = [compressed(bundle(target), version, method) for target in ("gfx90a:sramecc+:xnack-", "gfx11-generic")]
    code = scan_bytes(aligned(packed[0], bundle("gfx942", "amdgcnspirv"), packed[1]), ".hip_fatbin")
    assert set(code.architectures()) == {"gfx90a:sramecc+:xnack-", "gfx942", "gfx11-generic"}
    assert (code.architectures(Form.PTX), code.undecoded) == (["amdgcnspirv"], ())


def test_dense_entries_are_read_in_blocks_and_large_payloads_are_skipped():
    reads = []
    assert scan_bytes(fatbin((2, 90, 0, 400)) * 20_000, ".nv_fatbin", reads).entries == 20_000
    assert len(reads) < 50
    reads = []
    assert scan_bytes(fatbin((2, 90, 0, 1 << 20)) * 20, ".nv_fatbin", reads).entries == 20
    assert (len(reads), sum(reads)) == (20, 20 * 512)


def test_caller_may_stop_the_scan_and_the_rest_is_then_unknown():
    data = fatbin((2, 80, 0, 8), (2, 90, 0, 8), (2, 100, 0, 8))
    code = scan_bytes(data, ".nv_fatbin", until=lambda code: support(code, "sm_90") == "native")
    assert (code.entries, support(code, "sm_90"), support(code, "sm_100")) == (2, "native", "unknown")


def test_bundle_that_unpacks_to_a_great_size_is_not_unpacked():
    data = compressed(bundle("gfx942", payload=bytes(64 << 20)), 3, 1)
    tracemalloc.start()
    try:
        code, peak = scan_bytes(data, ".hip_fatbin"), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert code.architectures() == ["gfx942"]
    assert peak < 1 << 20


@pytest.mark.parametrize(
    ("section", "data", "gpu", "why"),
    [
        (".nv_fatbin", fatbin((2, 80, 0, 8)) + b"something new here", "sm_90", "no fatbin header"),
        (".nv_fatbin", fatbin((2, 90, 0, 8))[:-1], "sm_90", "past the end"),
        (".hip_fatbin", compressed(bundle("gfx942"), 3, 1).replace(b"CCOB\3", b"CCOB\4"), "gfx942", "version 4"),
        (".hip_fatbin", compressed(bundle("gfx942"), 3, 1).replace(b"\x28\xb5", b"xx"), "gfx942", "damaged"),
        (".hip_fatbin", bundle("novel"), "gfx942", "novel"),
        (".hip_fatbin", bundle("gfx13-generic"), "gfx1300", "gfx13-generic"),
        (".hipFatBinSegment", b"HIPK" + bytes(20), "gfx942", ".kpack"),
        ("__nv_relfatbin", fatbin((1, 90, 0, 8)), "sm_100", "__nv_relfatbin"),
        (".nv_fatbin", fatbin((8, 80, 0, 8)), "sm_90", "LTO"),
        (".nv_fatbin", fatbin((2, 80, 0, 8), (2, 86, 0, 8)), "sm_87", "Jetson"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else value,
)
def test_what_cannot_be_decoded_is_unknown_and_never_none(section, data, gpu, why):
    code = scan_bytes(data, section)
    assert support(code, gpu) == "unknown"
    assert why in compatibility.doubts(code, gpu)[0]


def test_section_that_claims_more_than_the_file_has_is_unknown():
    for section in SECTIONS - {".hipFatBinSegment"}:
        assert (
            "the file ends"
            in scan(lambda offset, size: bytes(100)[offset : offset + size], {section: (0, 1 << 60)}).undecoded[0][1]
        )


WORKING = [
    (".nv_fatbin", fatbin((2, 90, 0, 8), (1, 90, 0, 8)) * 2),
    (".hip_fatbin", bundle("gfx90a:xnack-", "gfx942")),
    *((".hip_fatbin", compressed(bundle("gfx942"), version, method)) for version in (1, 2, 3) for method in (0, 1)),
]


@pytest.mark.parametrize(("section", "working"), WORKING, ids=range(len(WORKING)))
@given(changes=st.lists(st.tuples(st.integers(0, 300), st.binary(max_size=8)), max_size=4), kept=st.integers(0, 600))
def test_no_damage_raises_or_reads_outside_the_section(section, working, changes, kept):
    data = bytearray(working)
    for position, replacement in changes:
        data[position : position + len(replacement)] = replacement
    code = scan_bytes(bytes(data[:kept]), section)
    assert {support(code, "sm_90"), support(code, "gfx942")} <= set(compatibility.Support)


@given(
    st.lists(
        st.lists(
            st.tuples(st.sampled_from([1, 2]), st.integers(10, 999), st.just(0), st.integers(0, 70_000)), max_size=4
        ),
        max_size=4,
    )
)
def test_every_entry_is_found_whatever_the_sizes(containers):
    code = scan_bytes(b"".join(fatbin(*entries) for entries in containers), ".nv_fatbin")
    written = [
        Build("cuda", f"sm_{number}", Form.PTX if kind == 1 else Form.NATIVE)
        for entries in containers
        for kind, number, _, _ in entries
    ]
    assert code == DeviceCode(frozenset(written), len(written))


@pytest.mark.parametrize(
    ("built", "form", "runs_on", "not_on"),
    [
        ("sm_80", "native", "sm_80 sm_86 sm_89", "sm_75 sm_90 gfx942"),
        ("sm_86", "native", "sm_86 sm_89", "sm_80"),
        ("sm_90", "native", "sm_90 sm_90a", "sm_100"),
        ("sm_100", "native", "sm_103", "sm_101 sm_110 sm_120"),
        ("sm_101", "native", "sm_101 sm_110", "sm_100 sm_103"),
        ("sm_101a", "native", "sm_110", "sm_103"),
        ("sm_110", "native", "sm_101 sm_110", "sm_120"),
        ("sm_100f", "native", "sm_103", "sm_101"),
        ("sm_87", "native", "sm_87", "sm_86 sm_89"),
        ("sm_72", "native", "sm_72", "sm_75"),
        ("sm_60", "native", "sm_61", "sm_62"),
        ("sm_89", "native", "sm_89", "sm_87"),
        ("sm_86", "ptx", "sm_87", "sm_80"),
        ("sm_100a", "native", "sm_100", "sm_103"),
        ("sm_80", "ptx", "sm_80 sm_90 sm_120", "sm_75"),
        ("sm_90a", "ptx", "sm_90", "sm_100"),
        ("sm_100f", "ptx", "sm_100 sm_103", "sm_120"),
        ("gfx90a", "native", "gfx90a gfx90a:xnack+", "gfx908 gfx942 sm_90"),
        ("gfx90a:xnack-", "native", "gfx90a gfx90a:sramecc+:xnack-", "gfx90a:xnack+"),
        ("gfx11-generic", "native", "gfx1100 gfx1151", "gfx1030 gfx1200"),
        ("gfx9-generic", "native", "gfx906", "gfx908 gfx90a"),
        ("amdgcnspirv", "ptx", "gfx942", "sm_90"),
    ],
)
def test_compatibility_rules(built, form, runs_on, not_on):
    code = DeviceCode(frozenset([Build(compatibility.vendor_of(built), built, Form(form))]))
    assert {support(code, compatibility.architecture(gpu)) for gpu in runs_on.split()} == {form}
    assert {support(code, compatibility.architecture(gpu)) for gpu in not_on.split()} == {"none"}


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("9.0", "sm_90?"),
        ("sm90a", "sm_90a?"),
        ("compute_120", "sm_120?"),
        ("H100", "like"),
        ("sm_9", "like"),
        ("gfx90a:xnack", "like"),
        ("gfx90a:xnack+:xnack-", "like"),
        ("", "like"),
    ],
)
def test_a_wrong_name_is_refused_with_advice(name, advice):
    with pytest.raises(ValueError, match=re.escape(advice)):
        compatibility.architecture(name)
