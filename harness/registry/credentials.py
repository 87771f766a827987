"""Finds what `docker login` stored for a registry, in the config file or behind a credential helper."""

import base64
import json
import os
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.documents.document import DocumentError
from harness.documents.text import read_text
from harness.model.errors import HarnessError, InputError
from harness.model.secrets import Secrets
from harness.model.units import format_status, last_lines
from harness.model.waits import waiting_for

_HUB = "https://index.docker.io/v1/"
_HUB_NAMES = ("docker.io", "index.docker.io", "registry-1.docker.io")
_HELPER_SECONDS = 60


@dataclass(frozen=True)
class Credentials:
    origin: str  # where they were found, for messages
    username: str = ""
    password: str = field(default="", repr=False)
    refresh_token: str = field(default="", repr=False)  # Docker's identitytoken
    bearer_token: str = field(default="", repr=False)  # Docker's registrytoken

    @property
    def basic(self) -> str:
        return base64.b64encode(f"{self.username}:{self.password}".encode(errors="replace")).decode()


def credentials_for(registry: str) -> Credentials | None:
    """The first file that knows the registry decides."""
    return next(filter(None, (_from_file(path, registry) for path in _files() if os.path.exists(path))), None)


def docker_folder() -> Path:
    return Path(os.environ.get("DOCKER_CONFIG") or os.path.expanduser("~/.docker"))


def _files() -> list[Path]:
    """Docker's, then those of `podman login`."""
    runtime = os.environ.get("XDG_RUNTIME_DIR")
    podman = os.environ.get("REGISTRY_AUTH_FILE") or (runtime and f"{runtime}/containers/auth.json")
    return [docker_folder() / "config.json", *([Path(podman)] if podman else [])]


def _from_file(path: Path, registry: str) -> Credentials | None:
    try:
        config = json.loads(read_text(path).strip() or "{}")
    except DocumentError as error:
        raise InputError(str(error)) from None
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}:{error.colno}: not valid JSON: {error.msg}") from None
    except (ValueError, RecursionError):
        raise InputError(f"{path}: not valid JSON") from None
    try:
        helper = _entry(config.get("credHelpers"), registry)
        helper = config.get("credsStore") if helper is None else helper
        entry = _entry(config.get("auths"), registry) or {}
        return (_from_helper(str(helper), registry) if helper else None) or _from_entry(entry, str(path))
    except (AttributeError, TypeError, ValueError):
        raise InputError(f"{path}: the entry for {registry} is damaged", f"run: docker login {registry}") from None


def _entry(entries: Any, registry: str) -> Any:
    """Old clients wrote a URL where new ones write a host."""
    names = _HUB_NAMES if registry in _HUB_NAMES else (registry.lower(),)
    hosts = {key: key.lower().split("://")[-1].partition("/")[0] for key in entries or {}}
    key = registry if registry in hosts else next((key for key, host in hosts.items() if host in names), None)
    return None if key is None else entries[key]


def _from_entry(entry: Any, origin: str) -> Credentials | None:
    username, password = entry.get("username") or "", entry.get("password") or ""
    if encoded := entry.get("auth"):
        username, password = base64.b64decode(encoded + "==").decode().split(":", 1)
    values = (username, password.strip("\0\r\n"), entry.get("identitytoken") or "", entry.get("registrytoken") or "")
    return Credentials(origin, *map(str, values)) if any(values) else None


def _from_helper(name: str, registry: str) -> Credentials | None:
    program = f"docker-credential-{name}"
    server = _HUB if registry in _HUB_NAMES else registry
    fix = f"try it with: echo {server} | {program} get"
    try:
        with waiting_for(f"the credential helper {program}"):
            done = subprocess.run([program, "get"], input=server.encode(), capture_output=True, timeout=_HELPER_SECONDS)
    except subprocess.TimeoutExpired:
        raise HarnessError(f"{program} gave no answer in {_HELPER_SECONDS}s", fix) from None
    except OSError as error:
        fix = "put it on PATH, or remove it from `credsStore` or `credHelpers` in Docker's config.json"
        raise HarnessError(f"the credential helper {program} cannot be run: {error.strerror}", fix) from None
    if done.returncode:
        if b"credentials not found" in (done.stdout + done.stderr).lower():
            return None
        # Helpers print their errors where they print their secrets.
        said = (b"" if b"{" in done.stdout else done.stdout) + done.stderr
        detail = Secrets().mask(last_lines(said.decode(errors="replace"), 4))
        raise HarnessError(f"{program} failed for {registry}: {format_status(done.returncode)}", fix, detail)
    try:
        answer = json.loads(done.stdout)
        username, secret = str(answer["Username"]), str(answer["Secret"])
    except (ValueError, LookupError, TypeError):
        raise HarnessError(f"{program} did not answer with a Username and a Secret in JSON", fix) from None
    if username == "<token>":
        return Credentials(program, refresh_token=secret)
    return Credentials(program, username, secret) if username or secret else None
