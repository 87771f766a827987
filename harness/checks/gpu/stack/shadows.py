"""Finds and judges driver libraries in the image that the loader would take in place of the host's."""

import posixpath
from collections.abc import Iterator, Sequence

from harness.binaries.loader import Loader
from harness.checks.gpu.stack.queries import Libraries, Library
from harness.checks.gpu.stack.tables import tables
from harness.checks.gpu.stack.violation import Level, Violation
from harness.model.units import listing
from harness.targets.protocol import Session


def find(session: Session, loader: Loader, has_gpu: bool, timeout: float) -> list[Library]:
    """The image's own. What passthrough brings is mounted, and is left out with the links that lead to it."""
    stems = tables().driver_libraries
    cached = [posixpath.dirname(path) for name, path in loader.cache.items() if _stem(name) in stems]
    if has_gpu:  # the container toolkit itself puts compat/ into the cache, where it suits the host
        cached = [folder for folder in cached if "compat" not in folder.split("/")]
    folders = tuple(dict.fromkeys([*loader.folders((loader.program,)), *cached, *loader.default_folders]))
    found = session.ask(Libraries(folders, tuple(f"{stem}.so*" for stem in stems), timeout=timeout))
    return [library for library in found if not library.is_mounted]


def judge(libraries: Sequence[Library]) -> Iterator[Violation]:
    stubs = [library for library in libraries if _is_under("stubs", library)]
    compat = [library for library in libraries if _is_under("compat", library)]
    # The linker's name, libcuda.so, is one that the loader seldom asks for.
    others = [lib for lib in libraries if lib not in (*stubs, *compat) and not lib.path.endswith(".so")]
    if stubs:
        yield _stub(stubs)
    if compat:
        yield Violation(
            "driver-library",
            Level.SUSPICIOUS,
            "compat",
            f"the forward-compatibility driver is on the loader's path: {compat[0].path}",
            "compat/ off the path; the container toolkit adds it on the hosts that it suits",
            f"{_shown(compat)}\nerror 803 on a host with a newer driver, and 804 on a consumer GPU",
            f"take {posixpath.dirname(compat[0].path)} out of LD_LIBRARY_PATH and /etc/ld.so.conf.d, and run ldconfig",
        )
    if baked := [library for library in others if library.size]:
        yield Violation(
            "driver-library",
            Level.CERTAIN,
            _stem(baked[0].path),
            f"a driver library is baked into the image: {baked[0].path}",
            "no driver library on the loader's path: the host brings the one that fits its kernel module",
            f"{_shown(baked)}\nerror 803 on a host with any other driver, or 34 if it is a copy of the stub",
            "remove it, or the package that brought it (libnvidia-compute, libcuda1, cuda-drivers), and run ldconfig",
        )
    elif others:
        yield Violation(
            "driver-library",
            Level.SUSPICIOUS,
            _stem(others[0].path),
            f"an empty driver library is baked into the image: {others[0].path}",
            "no driver library on the loader's path",
            f"{_shown(others)}\nmount points that a build or a commit under the nvidia runtime left behind",
            "remove them, and build with the default runtime",
        )


def without_an_image(libraries: Sequence[Library], winner: str | None) -> Iterator[Violation]:
    """Outside an image the host's own driver is on the path by right, so only a stub ahead of it is a fault."""
    if stubs := [library for library in libraries if library.real == winner and _is_under("stubs", library)]:
        yield _stub(stubs)


def _stub(stubs: Sequence[Library]) -> Violation:
    loaded = [library for library in stubs if not library.path.endswith(".so")]
    first = (loaded or stubs)[0]
    return Violation(
        "driver-library",
        Level.CERTAIN if loaded else Level.SUSPICIOUS,
        "stubs",
        f"a stub of the driver is on the loader's path: {first.path}",
        "stubs only at link time, through LIBRARY_PATH or -L",
        f"{_shown(stubs)}\nwhatever loads it gets error 34 (CUDA_ERROR_STUB_LIBRARY) from every call",
        "take stubs/ out of LD_LIBRARY_PATH and /etc/ld.so.conf.d, remove links to it, and run ldconfig",
    )


def _stem(path: str) -> str:
    return posixpath.basename(path).partition(".")[0]


def _is_under(folder: str, library: Library) -> bool:
    """conda's packages put `cuda-` before the name."""
    return not {folder, f"cuda-{folder}"}.isdisjoint((*library.path.split("/"), *library.real.split("/")))


def _shown(libraries: Sequence[Library]) -> str:
    by_file = {library.real: library.path for library in reversed(libraries)}
    return listing((path if path == real else f"{path} -> {real}" for real, path in reversed(by_file.items())), 4)
