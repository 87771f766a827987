"""What a `start` check waits for, and what it asks."""

import ipaddress
import json
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from harness.model.spec import Many, Regex, Spec


def loopback(url: str) -> str:
    example = "write it like http://localhost:8000/health"
    try:
        parts = urlsplit(url)
        host, _ = parts.hostname or "", parts.port
        is_loopback = host in ("localhost", "0.0.0.0") or ipaddress.ip_address(host).is_loopback
    except ValueError:
        raise ValueError(f"'{url}' is not a URL on the container's own loopback; {example}") from None
    if parts.scheme != "http" or "@" in parts.netloc or not is_loopback or "%" in host:
        raise ValueError(f"'{url}' is not plain http on the container's own loopback; {example}")
    return url


def _typed(value: object) -> object:
    """The loader leaves scalars as text, and marks those that JSON would read as a number, true or false."""
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_typed(item) for item in value]
    return json.loads(value) if isinstance(value, str) and getattr(value, "is_literal", False) else value


def _body(value: object) -> object:
    if not isinstance(value, str):
        return _typed(value)
    try:
        return json.loads(value)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"expected a mapping, a list or JSON text: {error}") from None


Url = Annotated[str, AfterValidator(loopback)]
Method = Annotated[
    Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"],
    BeforeValidator(lambda value: value.upper() if isinstance(value, str) else value),
]


class Ready(Spec):
    http: Url | None = None
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    log: Regex | None = None
    healthy: bool = False
    exit: Annotated[int, Field(ge=0, le=255)] | None = None
    running: bool = False

    @model_validator(mode="after")
    def _has_one(self) -> Self:
        if sum(map(bool, (self.http, self.port, self.log, self.healthy, self.exit is not None, self.running))) != 1:
            raise ValueError("`ready` takes one of `http`, `port`, `log`, `healthy: true`, `running: true` and `exit`")
        return self

    def __str__(self) -> str:
        if self.exit is not None:
            return f"exits {self.exit}"
        if self.running:
            return "keeps running"
        if self.port:
            return f"listens on port {self.port}"
        return f"answers at {self.http}" if self.http else f"prints {self.log}" if self.log else "turns healthy"


class HttpRequest(Spec):
    url: Url
    method: Method | None = None
    body: Annotated[JsonValue, BeforeValidator(_body), Field(alias="json")] = None
    status: Annotated[int, Field(ge=100, le=599)] | None = None
    matches: Many[Regex] = ()

    @property
    def verb(self) -> str:
        return self.method or ("GET" if self.body is None else "POST")

    @property
    def payload(self) -> bytes | None:
        return None if self.body is None else json.dumps(self.body).encode()

    def __str__(self) -> str:
        return f"{self.verb} {self.url}"
