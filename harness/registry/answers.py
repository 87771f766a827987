"""Turns a registry's refusals into errors that say what to do."""

import json
import time
from email.utils import parsedate_to_datetime

import requests

from harness.model.secrets import Secrets
from harness.model.transient import TRANSIENT_STATUSES
from harness.model.units import shortened
from harness.registry.errors import Denied, NotFound, RegistryError, Transient
from harness.registry.wire import host_of, read

# What a registry says of an upload that it lost in a restart. Another try opens a new one.
_LOST_UPLOAD = ("BLOB_UPLOAD_UNKNOWN", "BLOB_UPLOAD_INVALID")


def failure(response: requests.Response, doing: str, secrets: Secrets, sign_in: str) -> RegistryError:
    status, said = response.status_code, shortened(secrets.mask(_explanation(response)))
    message = f"cannot {doing}: {host_of(response.url)} answered {status}" + (f" ({said})" if said else "")
    if status in TRANSIENT_STATUSES or said.startswith(_LOST_UPLOAD):
        return Transient(message, retry_after(response.headers.get("Retry-After", "")))
    if status in (401, 403):
        return Denied(message, sign_in)
    return NotFound(message, "check the name") if status == 404 else RegistryError(message)


def _explanation(response: requests.Response) -> str:
    try:
        text = read(response, 1 << 16).decode(errors="replace")
    except Transient:
        return ""
    try:
        return "; ".join(f"{error['code']}: {error.get('message', '')}" for error in json.loads(text)["errors"][:3])
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return "" if text.lstrip().startswith("<") else " ".join(text.split())


def retry_after(header: str) -> float | None:
    """Seconds, or a date."""
    try:
        seconds = int(header) if header.strip().isdigit() else parsedate_to_datetime(header).timestamp() - time.time()
        return max(float(seconds), 0)
    except (ValueError, OverflowError):
        return None
