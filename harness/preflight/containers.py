"""Holds the images that a variant names against the point's image."""

import re
from collections.abc import Hashable, Iterator

from harness.preflight.problems import Kind, listed, shown
from harness.preflight.variants import Config, dig

Verdict = tuple[Kind, Hashable, str]  # with the details that tell problems apart, and an explanation

_FIRST_SEGMENT = re.compile(r"([^/#]*)[/#](.*)", re.DOTALL)


def of_model(config: Config, image: str, aliases: frozenset[str]) -> Iterator[Verdict]:
    container = dig(config, "model", "container")
    if not _resolves(container, image, aliases):
        kind = Kind.UNKNOWN_ALIAS if _is_bare(container) else Kind.CONTAINER_MISMATCH
        yield kind, (repr(container), image, aliases), _mismatch("model.container", container, image, aliases)
    identity = dig(config, "identity", "container", "image")
    if identity is not None and not (isinstance(identity, str) and _slashed(identity) == _slashed(image)):
        explanation = f"identity.container.image is {shown(identity)}, but the point's image is {shown(image)}"
        yield Kind.IDENTITY_MISMATCH, (repr(identity), image), explanation


def of_roles_and_client(config: Config, image: str, aliases: frozenset[str] | None = None) -> Iterator[Verdict]:
    """A single-node point has no aliases. Roles that name one wrong image are one problem."""
    roles = config.get("roles")
    wrong: dict[str, tuple[object, list[str]]] = {}
    for name, role in roles.items() if isinstance(roles, dict) else ():
        container = dig(role, "container")
        if container is not None and not _resolves(container, image, aliases):
            wrong.setdefault(repr(container), (container, []))[1].append(f"roles.{name}.container")
    for written, (container, keys) in wrong.items():
        which = f"each of {listed(keys)}" if keys[1:] else listed(keys)
        yield Kind.ROLE_CONTAINER_MISMATCH, (written, image, aliases), _mismatch(which, container, image, aliases)
    client = dig(config, "benchmark", "container_image")
    if isinstance(client, str) and not _resolves(client, image, aliases) and _repository(client) == _repository(image):
        explanation = (
            f"benchmark.container_image is {shown(client)}, another tag or digest of the point's image "
            f"{shown(image)}, so the job would pull it instead of the staged image"
        )
        yield Kind.STALE_CLIENT, (client, image), explanation


def _mismatch(key: str, container: object, image: str, aliases: frozenset[str] | None) -> str:
    found = "absent" if container is None else shown(container)
    if aliases is None or not _is_bare(container):
        return f"{key} is {found}, but the point's image is {shown(image)}"
    return (
        f"{key} is {found}, which is neither the point's image {shown(image)} nor an alias on "
        f"every cluster that its runner reaches (aliases there: {listed(sorted(aliases))})"
    )


def _is_bare(container: object) -> bool:
    return isinstance(container, str | int | float) and bool(re.fullmatch(r"[^/:#@]+", str(container)))


def _resolves(container: object, image: str, aliases: frozenset[str] | None) -> bool:
    return isinstance(container, str) and (container in _spellings(image) or container in (aliases or ()))


def _spellings(image: str) -> tuple[str, ...]:
    """Docker's host/path and pyxis's host#path."""
    parts = _FIRST_SEGMENT.fullmatch(image)
    if parts and ("." in parts[1] or ":" in parts[1] or parts[1] == "localhost"):
        return f"{parts[1]}/{parts[2]}", f"{parts[1]}#{parts[2]}"
    return (image,)


def _repository(image: str) -> str:
    """Only a colon in the last segment begins a tag. One before it is a port."""
    start, slash, last = _spellings(image.partition("@")[0])[0].rpartition("/")
    return start + slash + last.partition(":")[0]


def _slashed(image: str) -> str:
    return image.replace("#", "/", 1)
