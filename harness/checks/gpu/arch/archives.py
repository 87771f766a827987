"""Finds the .kpack archives of a library where the HIP runtime looks for them, and lists its code in them."""

import glob
import posixpath
from collections.abc import Mapping
from functools import partial

from harness.binaries.device_code import kpack
from harness.binaries.device_code.code import Build, DeviceCode, Vendor
from harness.binaries.device_code.window import Undecodable
from harness.binaries.loader import Binary
from harness.checks.native.files import NativeFiles
from harness.checks.native.queries import Look, Place, Ranges
from harness.targets.queries import Access

_MOST = 200  # of one library


class Archives:
    """Libraries share them, so each is read once."""

    def __init__(self, files: NativeFiles, env: Mapping[str, str]) -> None:
        self._files = files
        self._instead, self._before = (
            [glob.escape(path) for path in env.get(name, "").split(":")[:_MOST] if path.startswith("/")]
            for name in ("ROCM_KPACK_PATH", "ROCM_KPACK_PATH_PREFIX")
        )
        self._contents: dict[str, dict[str, set[Build]] | str] = {}

    def code_of(self, binary: Binary, offset: int, size: int) -> DeviceCode:
        """`offset` and `size` are of its reference to them."""
        try:
            reference = kpack.reference(partial(self._read, binary.real), offset, size)
        except Undecodable as error:
            return DeviceCode(undecoded=(("rocm", f"{kpack.SECTION}: {error}"),))
        folder = posixpath.dirname(binary.real)
        own = [posixpath.normpath(posixpath.join(folder, path)) for path in reference.kpack_search_paths]
        patterns = self._instead or [*self._before, *(glob.escape(p).replace(kpack.ANY_GPU, "*", 1) for p in own)]
        session, builds = self._files.session, set[Build]()
        paths = [path for each in patterns for path in session.ask(Access(each, timeout=self._files.time_left))]
        undecoded: list[tuple[Vendor, str]] = [("rocm", f"it has over {_MOST} archives")] if paths[_MOST:] else []
        for place in filter(None, session.ask(Look(tuple(paths[:_MOST]), timeout=self._files.time_left))):
            if isinstance(contents := self._contents_of(place), str):
                undecoded.append(("rocm", f"{place.path}: {contents}"))
            else:
                builds |= contents.get(reference.kernel_name, set())
        return DeviceCode(frozenset(builds), len(builds), tuple(undecoded), archives=own[0])

    def _contents_of(self, place: Place) -> dict[str, set[Build]] | str:
        if place.state != "file":
            return "it is no file that the user can read"
        if place.real not in self._contents:
            try:
                self._contents[place.real] = kpack.contents(partial(self._read, place.real), place.size)
            except Undecodable as error:
                self._contents[place.real] = str(error)
        return self._contents[place.real]

    def _read(self, path: str, offset: int, size: int) -> bytes:
        return b"".join(self._files.session.ask(Ranges(((path, offset, size),), timeout=self._files.time_left)))
