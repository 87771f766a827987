"""Writes ROCm's .kpack archives, as shared/kpack/runtime of ROCm/rocm-systems reads them."""

import struct

import msgpack


def packed(name, path):
    """The section with which a library refers to its archives."""
    return ".rocm_kpack_ref", msgpack.packb({"kpack_search_paths": [path], "kernel_name": name})


def archive(target, *names):
    entry = {"type": "hsaco", "ordinal": 0, "original_size": 4}
    toc = {f"{name}#{unit}": {target: entry} for name in names for unit in (0, 1)}
    return with_table({"format_version": 1, "gfx_arches": [target], "toc": toc, "compression_scheme": "none"})


def with_table(table):
    return struct.pack("<4sIQ48x4s", b"KPAK", 1, 68, b"code") + (
        table if isinstance(table, bytes) else msgpack.packb(table)
    )
