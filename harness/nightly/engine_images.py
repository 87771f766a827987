"""The engine's images and disk, as a night uses them: what is there, what fits, and what to take away."""

from collections.abc import Iterator, Mapping
from typing import Any

import docker.errors

from harness.doctor import space
from harness.doctor.engine import check_disk
from harness.doctor.options import Threshold
from harness.image import transfer
from harness.image.engine import Engine
from harness.image.pin import pin
from harness.image.progress import Watch
from harness.model.errors import HarnessError
from harness.model.night import Night
from harness.model.report import Subject
from harness.model.units import format_size

_STALL_SECONDS = 900


class EngineImages:
    def __init__(self, engine: Engine, min_free: int | None) -> None:
        self.engine = engine
        self._threshold = Threshold(size=min_free)
        disks = check_disk(engine, self._threshold).facts["disks"]
        listed = disks if isinstance(disks, list) else []
        self.disks = [str(disk["path"]) for disk in listed if isinstance(disk, dict)]  # none if they are out of sight

    def env_of(self, name: str) -> Mapping[str, str] | None:
        """None if the engine lacks the image."""
        inspected = self.engine.inspect_image(name)
        return pin(self.engine, name, inspected).config.env if inspected else None

    def under_any_name(self, subject: Subject | None) -> dict[str, Any] | None:
        image_id = subject and (subject.digest if self.engine.has_containerd_store else subject.config_digest)
        return self.engine.inspect_image(image_id) if image_id else None

    def has_nameless(self, subject: Subject | None) -> bool:
        """Taking the night's name off such an image would delete what someone else had left there."""
        found = self.under_any_name(subject)
        return bool(found and not found.get("RepoTags") and not found.get("RepoDigests"))

    def shortage(self, needed: int, promised: int, what: str) -> HarnessError | None:
        """`promised` is what the work in progress may still write."""
        for room in (space.measure(path, self._threshold) for path in self.disks):
            if room.inode_shortfall or room.free - promised - needed < room.needed:
                found = f"{room.free_inodes} inodes" if room.inode_shortfall else format_size(room.free)
                wanted = f"{format_size(needed)} for {what}, and " if needed else ""
                message = (
                    f"too little disk: {found} free at {room.path}; "
                    f"it needs {wanted}{format_size(room.needed)} left free (`min_free`)"
                )
                return HarnessError(message, "free some (docker system df), or lower `min_free`, `size` or `disk`")
        return None

    def pull(self, name: str) -> Mapping[str, str]:
        transfer.pull(self.engine, name, Watch(_STALL_SECONDS, log=lambda line: None, show=lambda detail: None))
        if (env := self.env_of(name)) is None:
            raise HarnessError(f"the engine pulled {name}, and then did not have it", "see what else removes images")
        return env

    def remove(self, name: str) -> bool:
        """Whether it was there. Never by force: an image that has another name, or a container, stays."""

        def remove() -> bool:
            try:
                self.engine.api.remove_image(name, noprune=True)
            except docker.errors.NotFound:
                return False
            return True

        return self.engine.call(f"remove {name}", remove)


def remove_left_behind(night: Night) -> Iterator[str]:
    """What a killed night had pulled. Yields what to say of those that stay."""
    for pinned in {image.pinned for image in night.images if image.pinned and image.pulled and not image.removed}:
        try:
            EngineImages(Engine(), None).remove(pinned)
        except HarnessError as error:
            yield f"the nightly run {night.id} pulled {pinned}, which stays: {error.message}"
