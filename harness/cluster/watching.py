"""Follows objects with one list and then a watch, which resumes where it was cut."""

import json
import math
import time
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Literal

import urllib3

from harness.cluster.connection import Cluster, ClusterError, Object

_EXPIRED = 410
_SLACK_SECONDS = 10


@dataclass(frozen=True)
class Change:
    """`current` has no object: all that exists has been seen. It follows the list, and comes again at each tick."""

    kind: Literal["present", "deleted", "current"]
    object: Object


def watch(
    cluster: Cluster, path: str, seconds: float, labels: str = "", fields: str = "", tick: float = 60
) -> Generator[Change, None, None]:
    """What is there, and then each change, until `seconds` have passed."""
    return _Watch(cluster, path, labels, fields).changes(time.monotonic() + seconds, tick)


class _Watch:
    def __init__(self, cluster: Cluster, path: str, labels: str, fields: str) -> None:
        self._cluster = cluster
        self._path = path
        self._labels = labels
        self._fields = fields
        self._version: str | None = None
        self._known: dict[str, Object] = {}  # names only, to tell what went while nobody watched

    def changes(self, deadline: float, tick: float) -> Generator[Change, None, None]:
        while True:
            try:
                if self._version is None:
                    yield from self._list()
                else:
                    yield from self._follow(max(1, math.ceil(min(deadline - time.monotonic(), tick))))
            except ClusterError as error:
                if error.status != _EXPIRED:
                    raise
                self._version = None
                time.sleep(0.2)
            else:
                yield Change("current", {})
            if time.monotonic() >= deadline:
                return

    def _list(self) -> Iterator[Change]:
        missing = set(self._known)
        for page in self._cluster.pages(self._path, self._labels, self._fields):
            for item in page.get("items") or ():
                missing.discard(item["metadata"].get("uid"))
                yield self._noted("present", item)
        for uid in missing:
            yield self._noted("deleted", {"metadata": self._known[uid]})
        self._version = page["metadata"]["resourceVersion"]

    def _follow(self, seconds: int) -> Iterator[Change]:
        cluster, started = self._cluster, time.monotonic()
        query = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": seconds,
            "labelSelector": self._labels,
            "fieldSelector": self._fields,
        }
        response = cluster.retrying(lambda: cluster.open("GET", self._path, query, None, seconds + _SLACK_SECONDS))
        try:
            for event in _events(response):
                item = event["object"]
                if event["type"] == "ERROR":
                    error = cluster.refusal("GET", self._path, item.get("code", 500), item.get("message", ""))
                    if error.is_transient:
                        break
                    raise error
                self._version = item["metadata"]["resourceVersion"]
                if event["type"] != "BOOKMARK":
                    yield self._noted("deleted" if event["type"] == "DELETED" else "present", item)
        finally:
            response.close()
            response.release_conn()
        time.sleep(max(0, started + 0.5 - time.monotonic()))  # a proxy that cuts each watch must not cause a storm

    def _noted(self, kind: Literal["present", "deleted"], item: Object) -> Change:
        names = {key: item["metadata"].get(key) for key in ("uid", "name", "namespace")}
        if kind == "present":
            self._known[names["uid"]] = names
        else:
            self._known.pop(names["uid"], None)
        return Change(kind, item)


def _events(response: urllib3.BaseHTTPResponse) -> Iterator[Object]:
    """Ends quietly where the stream is cut: the next one begins after the last whole event."""
    rest = b""
    try:
        while data := response.read1(1 << 16):
            *lines, rest = (rest + data).split(b"\n")
            yield from (json.loads(line) for line in lines if line.strip())
    except (urllib3.exceptions.HTTPError, OSError, ValueError):
        return
