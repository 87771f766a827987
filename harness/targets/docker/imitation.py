"""A container under the rules of Apptainer, enroot or OpenShift."""

import hashlib
import io
import posixpath
import tarfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from harness.model.container import Container, Mount
from harness.model.errors import HarnessError
from harness.targets import restriction as rules
from harness.targets.channel import ChannelLost
from harness.targets.docker import interpreters
from harness.targets.docker.containers import Containers, NotAProgram
from harness.targets.docker.sessions import ArchiveSession, ProbeSession
from harness.targets.docker.settings import Imitation, Settings, changed
from harness.targets.protocol import NotImitated, Restriction, Session

_STAGING = "/.harness-accounts"


def imitating(containers: Containers, plain: Settings, restriction: Restriction) -> Settings:
    own = plain.container
    spec = rules.restricted(own, restriction, lambda path: Mount(target=path, tmpfs=True))
    imitation = Imitation(
        on_disk=rules.empty_folders(own, restriction) if restriction.owns_files else (),
        files=_on_the_engines_host(containers, plain, rules.account_files(own, restriction)),
        by_hand=rules.by_hand(restriction),
    )
    settings = replace(plain, container=spec, imitation=imitation)
    mounts = (*spec.mounts, *(_volumes_read_only(settings) if restriction.ignores_volumes and spec.read_only else ()))
    return changed(settings, mounts=mounts, user="0:0" if restriction.owns_files else restriction.user)


def as_caller(
    containers: Containers, settings: Settings, python: str | None, own: Container, restriction: Restriction
) -> Session:
    """`python` is the one that starts without the restriction, whose mounts may hide it."""

    def candidates() -> Iterator[str]:
        if python:
            yield python
            yield from interpreters.search(containers, settings)

    for candidate in candidates():
        with suppress(NotAProgram, ChannelLost):
            session = ProbeSession(containers, settings, candidate)
            break
    else:
        fault = rules.no_python(python or "python3")
        if restriction.user == settings.user:  # root needs no probe to become the caller
            return ArchiveSession(containers, settings, fault)
        raise fault if python else NotImitated("that needs Python in the image")
    try:
        session.identity = rules.become_caller(session.ask, own, restriction)
    except HarnessError:
        session.close()
        raise
    return session


def _volumes_read_only(settings: Settings) -> Iterator[Mount]:
    """The engine mounts a VOLUME whatever it is told, and only one with a name can be read-only."""
    for path in rules.image_volumes(settings.image.config, settings.container):
        yield Mount(target=path, volume=_volume_name(settings, path), read_only=True)


def _on_the_engines_host(containers: Containers, plain: Settings, files: Mapping[str, str]) -> dict[str, str]:
    """By path in the container, the file to bind there. Nothing can be copied into a read-only root, and the engine
    may be on another machine, so the files go into a volume, through a container that never starts.
    """
    if not files:
        return {}
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:
        for path, text in files.items():
            entry, data = tarfile.TarInfo(posixpath.basename(path)), text.encode()
            entry.size, entry.mode = len(data), 0o644
            tar.addfile(entry, io.BytesIO(data))
    engine, volume = containers.engine, _volume_name(plain, repr(files))
    spec = Container(user="0:0", mounts=(Mount(target=_STAGING, volume=volume),))
    name = containers.create(Settings(plain.image, spec, plain.run_id), ["none"])
    try:
        engine.call("fill a volume", lambda: engine.api.put_archive(name, _STAGING, archive.getvalue()))
    finally:
        containers.remove(name)
    folder = engine.call("inspect a volume", lambda: engine.api.inspect_volume(volume))["Mountpoint"]
    return {path: f"{folder}/{posixpath.basename(path)}" for path in files}


def _volume_name(settings: Settings, content: str) -> str:
    return f"harness-{settings.run_id}-{hashlib.sha256(content.encode()).hexdigest()[:8]}"
