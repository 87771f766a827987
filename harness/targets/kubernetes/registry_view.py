"""Root's view of an image where no pod gives one: its layers, fetched on first need."""

import json
import time
from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING, Any

from harness.model.errors import HarnessError
from harness.model.units import format_size
from harness.probe import server, wire
from harness.registry.client import Client
from harness.registry.reference import parse_reference
from harness.targets.channel import Reply, reply_to
from harness.targets.kubernetes.image import PodImage
from harness.targets.queries import Query

if TYPE_CHECKING:
    from harness.targets.layer_files import LayerFilesystem

MOST_FETCHED = 2 << 30


class RegistryView:
    def __init__(self, image: PodImage, note: Callable[[str], None]) -> None:
        self._image = image
        self._note = note
        self._files: LayerFilesystem | None = None
        self._has_tried = False

    def answer(self, query: Query[Any]) -> Reply | None:
        """None if the layers cannot answer it."""
        from harness.targets.docker.sessions import FROM_ARCHIVE

        if query.operation not in FROM_ARCHIVE or not (files := self._fetched()):
            return None
        started = time.monotonic()
        try:
            answer = json.loads(wire.encode({"value": FROM_ARCHIVE[query.operation](**query.arguments, fs=files)}))
        except Exception as error:
            answer = server.describe_fault(error)
        return reply_to(query, {**answer, "seconds": time.monotonic() - started})

    def _fetched(self) -> "LayerFilesystem | None":
        from harness.targets.layer_files import LayerFilesystem

        if self._has_tried or not self._image.config:
            return self._files
        self._has_tried, size = True, sum(layer.size for layer in self._image.layers)
        if size > MOST_FETCHED:
            self._note(f"the image's layers were not read: {format_size(size)} is over {MOST_FETCHED >> 30} GiB")
            return None
        files = LayerFilesystem()
        try:
            with closing(Client(self._image.registry)) as client:
                files.load(client.repository(parse_reference(self._image.name)), self._image.layers)
        except HarnessError as error:
            files.close()
            self._note(f"the image's layers were not read: {error.message}")
        else:
            self._files = files
            self._note(f"what the pod could not read comes from the image's layers ({format_size(size)} fetched)")
        return self._files

    def close(self) -> None:
        if self._files:
            self._files.close()
