"""Reads the layers out of `docker save` as it streams, in any of the layouts that engines write."""

import json
import math
import posixpath
from collections.abc import Iterable
from contextlib import closing
from functools import partial
from itertools import chain
from typing import Any

from harness.image import layers
from harness.image.engine import Engine, explained
from harness.image.waste import Entry, Lister, Waste, waste
from harness.model.errors import HarnessError
from harness.model.image import steps_with_layers

_CHUNK = 1 << 16
_MOST_DOCUMENTS = 64 << 20


def waste_in_engine(engine: Engine, image_id: str, timeout: float) -> Waste:
    lister, usual = Lister(timeout), engine.api.timeout
    with explained("export the image"):
        engine.api.timeout = math.ceil(timeout)  # Docker copies the whole image before its first byte
        try:
            chunks: Any = engine.api.get_image(image_id, 1 << 20)
            with closing(chunks):
                return waste_in_archive(chunks, lister)
        finally:
            engine.api.timeout = usual


def waste_in_archive(chunks: Iterable[bytes], lister: Lister) -> Waste:
    """The manifest may come last, so each layer is listed before its place is known."""
    listed: dict[str, list[Entry] | HarnessError] = {}
    documents: dict[str, bytes] = {}
    links: dict[str, str] = {}
    with layers.opened(lister.in_time(chunks), "the engine's export") as archive:
        for member in layers.members(archive):
            name = layers.absolute(member.name)
            if member.issym() or member.islnk():  # a layer that the image uses twice
                links[name] = layers.absolute(posixpath.join(posixpath.dirname(name) * member.issym(), member.linkname))
            elif member.isreg() and (file := archive.extractfile(member)):
                head = file.read(512)
                if head[:1] in (b"{", b"[") and b"\0" not in head:  # a tar header has padding
                    documents[name] = head + file.read(max(_MOST_DOCUMENTS - sum(map(len, documents.values())), 0))
                    continue
                try:
                    rest = iter(partial(file.read, _CHUNK), b"")
                    listed[name] = lister.entries(chain([head], rest), name.lstrip("/")) if head else []
                except HarnessError as error:
                    listed[name] = error  # it matters only if it is a layer
    try:
        (manifest,) = json.loads(documents["/manifest.json"])
        config = json.loads(documents[layers.absolute(manifest["Config"])])
        found = [listed[links.get(name, name)] for name in map(layers.absolute, manifest["Layers"] or ())]
        steps = steps_with_layers(config.get("history"), len(found))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise HarnessError("the engine's export does not hold one image with all its layers") from None
    for each in found:
        if isinstance(each, HarnessError):
            raise each
    return waste([each for each in found if isinstance(each, list)], steps)
