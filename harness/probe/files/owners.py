"""Files with the owners that the image's layers give them, for a runtime that shows every file as the caller's."""

from __future__ import annotations

import os
import posixpath

from ..filesystem import LIVE, Filesystem


def learn(
    owners: dict[str, tuple[int, int] | None],
    devices: dict[str, int],
    users: list[tuple[str, int]],
    groups: list[tuple[str, int]],
) -> None:
    """A path that is not in `owners` has its folder's owner. None is for a mount, which is not the image's."""
    LayerOwners.owners, LayerOwners.devices = owners, devices
    LayerOwners.accounts = {"user": users, "group": groups}
    # Every question about files takes this one object by default.
    LIVE.__class__ = LayerOwners
    LIVE.forget_names()


class LayerOwners(Filesystem):
    owners: dict[str, tuple[int, int] | None]
    devices: dict[str, int]
    accounts: dict[str, list[tuple[str, int]]]

    def lstat(self, path: str) -> os.stat_result:
        status = super().lstat(path)
        folder, name = posixpath.split(path)
        is_itself = name not in ("", ".", "..")
        return self._owned(
            posixpath.join(os.path.realpath(folder), name) if is_itself else os.path.realpath(path), status
        )

    def stat(self, path: str) -> os.stat_result:
        return self._owned(os.path.realpath(path), super().stat(path))

    def statuses(self, path: str) -> list[tuple[str, os.stat_result]]:
        real = os.path.realpath(path)
        return [(name, self._owned(posixpath.join(real, name), status)) for name, status in super().statuses(path)]

    def number_of(self, table: str, name: str) -> int | None:
        return next((number for known, number in self.accounts[table] if known == name), None)

    def name_of(self, table: str, number: int) -> str | None:
        return next((name for name, known in self.accounts[table] if known == number), None)

    def _owned(self, real: str, status: os.stat_result) -> os.stat_result:
        path = above = real.encode("utf-8", "replace").decode()
        while above not in self.owners and above != "/":
            above = above.rpartition("/")[0] or "/"
        if not (owner := self.owners.get(above)):
            return status
        return os.stat_result((self.devices.get(path, status.st_mode), *status[1:4], *owner, *status[6:]))
