"""Copies all that a digest holds into a repository, byte for byte, without touching a tag."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from harness.model.waits import each
from harness.registry.contents import Contents, Store
from harness.registry.manifest import Descriptor
from harness.registry.repository import Chunks, Repository

Progress = Callable[[int, int], None]  # bytes done, of how many
_AT_ONCE = 4


@dataclass(frozen=True)
class Copied:
    uploaded: int = 0
    mounted: int = 0
    bytes: int = 0


def missing_blobs(contents: Contents, destination: Repository) -> list[Descriptor]:
    blobs = contents.blobs
    return [blob for blob, has in zip(blobs, each(destination.has_blob, blobs, _AT_ONCE), strict=True) if not has]


def copy_blobs(
    blobs: Sequence[Descriptor], source: Store, destination: Repository, progress: Progress | None = None
) -> Copied:
    is_near = isinstance(source, Repository) and source.registry == destination.registry
    mount_from = source.path if isinstance(source, Repository) and is_near else None
    done, total = dict.fromkeys((blob.digest for blob in blobs), 0), sum(blob.size for blob in blobs)

    def one(blob: Descriptor) -> bool:
        def chunks() -> Chunks:
            done[blob.digest] = 0
            for chunk in source.chunks(blob):
                yield chunk
                done[blob.digest] += len(chunk)
                if progress:
                    progress(sum(done.values()), total)

        return destination.put_blob(blob, chunks, mount_from)

    largest_first = sorted(blobs, key=lambda blob: -blob.size)
    mounts = each(one, largest_first, _AT_ONCE)
    sent = [blob.size for blob, mounted in zip(largest_first, mounts, strict=True) if not mounted]
    return Copied(len(sent), len(blobs) - len(sent), sum(sent))


def copy_manifests(contents: Contents, destination: Repository) -> None:
    """By digest, and children first, so that nothing in the registry ever names what it lacks."""
    for manifest in contents.manifests:
        destination.put_manifest(manifest)
