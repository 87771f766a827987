"""Parses image references as Docker does."""

import re
from dataclasses import dataclass

from harness.model.secrets import without_account

_DEFAULT_REGISTRY = "docker.io"
_HOST = re.compile(r"([a-zA-Z0-9][a-zA-Z0-9.-]*|\[[0-9a-fA-F:]+\])(:[0-9]+)?")
_COMPONENT = re.compile(r"[a-z0-9]+((\.|_|__|-+)[a-z0-9]+)*")
_TAG = re.compile(r"\w[\w.-]{0,127}", re.ASCII)
_DIGEST = re.compile(r"sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}")
_IMAGE_ID = re.compile(r"sha256:[0-9a-f]{1,64}|[0-9a-f]{64}")


@dataclass(frozen=True)
class Reference:
    registry: str
    path: str
    tag: str | None
    digest: str | None

    @property
    def repository(self) -> str:
        return f"{self.registry}/{self.path}"

    @property
    def version(self) -> str:
        return self.digest or self.tag or "latest"


def is_image_id(text: str) -> bool:
    return bool(_IMAGE_ID.fullmatch(text))


def is_short_name(text: str) -> bool:
    """It names no registry: Docker Hub by default, where a stranger may own the name of a local build."""
    return parse_reference(text).registry == _DEFAULT_REGISTRY and f"{_DEFAULT_REGISTRY}/" not in text


def parse_reference(text: str) -> Reference:
    def invalid(cause: str) -> ValueError:
        return ValueError(f"'{shown[:200]}' is not an image reference: {cause}")

    if (shown := without_account(text)) != text:
        raise invalid("it cannot hold a user or a password; give those with docker login")
    name, at, digest = text.partition("@")
    if at and not _DIGEST.fullmatch(digest):
        raise invalid("a digest is sha256: and 64 hex digits")
    tag = None
    if ":" in name.rpartition("/")[2]:
        name, _, tag = name.rpartition(":")
        if not _TAG.fullmatch(tag):
            raise invalid("a tag is up to 128 letters, digits, '_', '.' and '-'")
    first, slash, rest = name.partition("/")
    has_host = slash and (first == "localhost" or "." in first or ":" in first or first != first.lower())
    registry, path = (first, rest) if has_host else (_DEFAULT_REGISTRY, name)
    if len(name) > 255 or not _HOST.fullmatch(registry) or not all(map(_COMPONENT.fullmatch, path.split("/"))):
        raise invalid("a name is lower-case letters and digits, joined by '/', '.', '_' or '-'")
    if registry in (_DEFAULT_REGISTRY, f"index.{_DEFAULT_REGISTRY}"):
        registry, path = _DEFAULT_REGISTRY, path if "/" in path else f"library/{path}"
    return Reference(registry, path, tag, digest or None)
