"""An image that only the engine has, as manifests and blobs that a registry can take.

Files of the archive are known by the digest of their bytes, never by their names. So what is uploaded is
exactly what the config digest names, whichever layout the engine writes.
"""

import hashlib
import io
import json
import os
import struct
import tarfile
import zlib
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from harness.image.engine import Engine
from harness.model.chunks import ChunkReader
from harness.model.errors import HarnessError, says_disk_is_full
from harness.registry.errors import RegistryError
from harness.registry.manifest import (
    LARGEST_MANIFEST,
    OCI_CONFIG,
    OCI_LAYER,
    OCI_MANIFEST,
    Descriptor,
    Manifest,
    compose,
    describe,
    parse_manifest,
)

_CHUNK = 1 << 20
_LARGEST_CONFIG = 16 << 20
_GZIP_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"  # no name and no time, so equal layers get equal digests
_LAST_BLOCK = b"\x03\x00"
_THREADS = min(os.cpu_count() or 1, 8)


class NotThatImage(HarnessError):
    """The engine handed over something else than the config digest names."""


class NotWhole(HarnessError):
    """The containerd image store keeps a whole index, but only the platforms of it that were pulled."""


class Export:
    """A folder of blobs, each under its digest."""

    def __init__(self, name: str, folder: Path, show: Callable[[str, int], None] = lambda doing, size: None) -> None:
        self.name = name
        self._folder = folder
        self._show = show
        self._files: dict[str, Path] = {}
        self._written = 0

    def fill(self, engine: Engine, image_id: str) -> None:
        engine.call(f"export {image_id[:19]}", lambda: self.unpack(engine.api.get_image(image_id, _CHUNK)))

    def unpack(self, archive: Iterable[bytes]) -> None:
        try:
            with tarfile.open(
                fileobj=io.BufferedReader(ChunkReader(archive), _CHUNK), mode="r|", bufsize=_CHUNK
            ) as members:
                for member in members:
                    if member.isreg() and (file := members.extractfile(member)):
                        self._keep(_pieces(file), "exporting")
        except tarfile.TarError as error:
            raise HarnessError(f"the engine's archive of {self.name} is damaged: {error}", "try again") from None

    def root(self, image_id: str, config_digest: str | None) -> Manifest:
        """The containerd image store keeps a manifest, and its ID is that digest. The classic store keeps none."""
        if image_id != config_digest and image_id in self._files:
            try:
                return self.manifest(image_id)
            except RegistryError:
                pass  # it is a config, and not the report's
        if config_digest not in self._files:
            raise NotThatImage(f"the engine's {image_id} does not hold the config {config_digest}")
        size = self._files[config_digest].stat().st_size
        try:
            config = json.loads(self._read(config_digest, _LARGEST_CONFIG))
            diff_ids = [str(diff_id) for diff_id in config["rootfs"].get("diff_ids") or ()]
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise NotThatImage(f"{config_digest} is not an image's config") from None
        layers = {diff_id: self._layer(diff_id) for diff_id in dict.fromkeys(diff_ids)}
        described = describe(OCI_CONFIG, config_digest, size)
        manifest = compose(OCI_MANIFEST, config=described, layers=[layers[diff_id] for diff_id in diff_ids])
        self._keep([manifest.raw], "compressing")
        return manifest

    def manifest(self, version: str) -> Manifest:
        return parse_manifest(self._read(version, LARGEST_MANIFEST), f"{self.name}@{version}", version)

    def require(self, blobs: Iterable[Descriptor]) -> None:
        for blob in blobs:
            self._file(blob.digest)

    def chunks(self, blob: Descriptor) -> Generator[bytes, None, None]:
        with self._file(blob.digest).open("rb") as file:
            yield from _pieces(file)

    def _layer(self, diff_id: str) -> dict[str, Any]:
        if diff_id not in self._files:
            raise NotThatImage(f"the engine's archive lacks the layer {diff_id[:71]}, which the config names")
        with (plain := self._files.pop(diff_id)).open("rb") as file:
            digest = self._keep(gzipped(_pieces(file)), "compressing")
        plain.unlink()
        return describe(OCI_LAYER, digest, self._files[digest].stat().st_size)

    def _file(self, digest: str) -> Path:
        if digest not in self._files:
            fix = "an image that was pulled for one platform cannot be exported whole; promote it with --from"
            raise NotWhole(f"the engine does not have {digest}, which is part of {self.name}", fix)
        return self._files[digest]

    def _read(self, digest: str, most: int) -> bytes:
        with self._file(digest).open("rb") as file:
            return file.read(most)

    def _keep(self, pieces: Iterable[bytes], doing: str) -> str:
        hasher, partial = hashlib.sha256(), self._folder / "partial"
        with self._writing(), partial.open("wb") as file:
            for piece in pieces:
                hasher.update(piece)
                self._written += file.write(piece)
                self._show(doing, self._written)
        digest = f"sha256:{hasher.hexdigest()}"
        self._files[digest] = partial.replace(self._folder / hasher.hexdigest())
        return digest

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not says_disk_is_full(str(error)):
                raise
            fix = "set TMPDIR to a folder with room for the image, or push it and use --from"
            raise HarnessError(f"the disk is full: no space in {self._folder.parent} for the export", fix) from None


def gzipped(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """One gzip member whose pieces are deflated apart, on several cores; their number does not change the bytes."""
    pending: deque[Future[bytes]] = deque()
    checksum = size = 0
    yield _GZIP_HEADER
    with ThreadPoolExecutor(_THREADS) as pool:
        for piece in pieces:
            checksum, size = zlib.crc32(piece, checksum), size + len(piece)
            pending.append(pool.submit(_deflated, piece))
            if len(pending) > 2 * _THREADS:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
    yield _LAST_BLOCK + struct.pack("<II", checksum, size & 0xFFFFFFFF)


def _deflated(piece: bytes) -> bytes:
    """Wheels and weights hardly shrink, and deflate is at its slowest on them, so a sample decides."""
    sample = b"".join(piece[start : start + 2048] for start in range(0, len(piece), 1 << 16))
    shrinks = len(zlib.compress(sample, 1)) < 0.98 * len(sample)
    deflater = zlib.compressobj(6 if shrinks else 0, wbits=-zlib.MAX_WBITS)
    return deflater.compress(piece) + deflater.flush(zlib.Z_SYNC_FLUSH)


def _pieces(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(_CHUNK), b"")
