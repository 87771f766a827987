"""Where an image comes from: a registry, the local engine, or a .sif file. Each is pinned once."""

import hashlib
import json
import os
import tarfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING

from harness.image import sizes
from harness.image.engine import Engine, explained
from harness.image.pin import Pinned
from harness.image.remote import RemoteImage
from harness.model.errors import HarnessError, InputError
from harness.model.image import ImageConfig
from harness.model.report import Contents, Subject
from harness.model.units import format_size
from harness.registry.client import Client
from harness.registry.reference import parse_reference

if TYPE_CHECKING:
    from harness.image.waste import Waste

Progress = Callable[[str], None]
_CHUNK = 1 << 20
_SIF_MAGIC = slice(32, 41), b"SIF_MAGIC"


@dataclass(frozen=True)
class Staged:
    spec: str  # for `apptainer build`, run in the folder
    layers: Iterable[Iterator[bytes]] | None = None  # oldest first


class Source(ABC):
    """The defaults are for an image that has no layers."""

    subject: Subject
    digest: str  # of something that fixes every byte of the image
    config: ImageConfig | None = None
    file: Path | None = None  # if Apptainer can run it as it is

    @abstractmethod
    def stage(self, folder: Path, progress: Progress) -> Staged:
        """Fetches it into an empty folder."""

    def require_unchanged(self) -> None:  # noqa: B027
        """For a source that no digest protects."""

    def history(self) -> Sequence[str] | None:
        return None

    def layers(self) -> Contents | None:
        return None

    def waste(self, timeout: float) -> "Waste | None":
        return None


class InRegistry(Source):
    def __init__(self, image: RemoteImage) -> None:
        self.subject, self.config, self.digest = image.subject, image.config, str(image.subject.manifest_digest)
        self._image = image

    def stage(self, folder: Path, progress: Progress) -> Staged:
        """As an OCI layout, so that the harness's own client signs in, and checks every digest."""

        def place(digest: str) -> Path:
            (parent := folder / "layout/blobs" / digest.partition(":")[0]).mkdir(parents=True, exist_ok=True)
            return parent / digest.partition(":")[2]

        with closing(Client(self._image.registry)) as client:
            repository = client.repository(parse_reference(self._image.name))
            manifest = repository.manifest(self.digest)
            blobs, done = {blob.digest: blob for blob in manifest.blobs}.values(), 0
            total = format_size(sum(blob.size for blob in blobs))
            for blob in blobs:
                with place(blob.digest).open("wb") as file, closing(repository.chunks(blob)) as chunks:
                    for chunk in chunks:
                        done += file.write(chunk)
                        progress(f"fetched {format_size(done)} of {total}")
        place(self.digest).write_bytes(manifest.raw)
        (folder / "layout/oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
        index = {"schemaVersion": 2, "manifests": [manifest.as_descriptor()]}
        (folder / "layout/index.json").write_text(json.dumps(index))
        return Staged("oci:layout", (_chunks(place(layer.digest).open("rb")) for layer in manifest.layers))

    def history(self) -> Sequence[str] | None:
        return self._image.history

    def layers(self) -> Contents | None:
        return self._image.by_layer()

    def waste(self, timeout: float) -> "Waste | None":
        return self._image.waste(timeout)


class InEngine(Source):
    def __init__(self, engine: Engine, image: Pinned) -> None:
        self.subject, self.config, self.digest = image.subject, image.config, image.id
        self._engine, self._image = engine, image

    def stage(self, folder: Path, progress: Progress) -> Staged:
        with (archive := folder / "saved.tar").open("wb") as file, explained("export the image"):
            for chunk in self._engine.api.get_image(self._image.id, _CHUNK):
                file.write(chunk)
                progress(f"exported {format_size(file.tell())}")
        return Staged(f"docker-archive:{archive.name}", _layers_in(archive))

    def history(self) -> Sequence[str]:
        return sizes.history(self._engine, self._image)

    def layers(self) -> Contents:
        return sizes.by_layer(self._engine, self._image)

    def waste(self, timeout: float) -> "Waste":
        from harness.image.saved import waste_in_engine

        return waste_in_engine(self._engine, self._image.id, timeout)


class SifFile(Source):
    """Its subject has an ID and no digest, so its report is no evidence about any image in a registry."""

    def __init__(self, name: str) -> None:
        self.file = self._file = Path(name).absolute()
        try:
            self._status = self._look()
            with self._file.open("rb") as file:
                if file.read(64)[_SIF_MAGIC[0]] != _SIF_MAGIC[1]:
                    raise InputError(f"{name} is not a SIF image", "make one with apptainer pull or apptainer build")
                file.seek(0)
                self.digest = f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
        except OSError as error:
            raise InputError(f"{name} cannot be read: {error.strerror}") from None
        self.subject = Subject(reference=name, id=self.digest, size=self._status[1])

    def stage(self, folder: Path, progress: Progress) -> Staged:
        return Staged(str(self._file))

    def require_unchanged(self) -> None:
        if not self._file.exists() or self._look() != self._status:
            raise HarnessError(f"{self.subject.reference} changed during the run", "run it again")

    def _look(self) -> tuple[int, int, int]:
        status = os.stat(self._file)
        return status.st_ino, status.st_size, status.st_ctime_ns


def _chunks(file: IO[bytes] | None) -> Iterator[bytes]:
    if file:
        with file:
            yield from iter(partial(file.read, _CHUNK), b"")


def _layers_in(path: Path) -> Iterator[Iterator[bytes]]:
    try:
        with tarfile.open(path) as archive:
            (manifest,) = json.loads(b"".join(_chunks(archive.extractfile("manifest.json"))))
            yield from (_chunks(archive.extractfile(name)) for name in manifest["Layers"] or ())
    except (tarfile.TarError, LookupError, ValueError, TypeError):
        raise HarnessError("the engine's export does not hold one image with all its layers") from None
