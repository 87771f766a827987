"""One registry: its scheme, its sign-in, and how long to keep trying."""

import random
import threading
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import TypeVar

import requests
from tenacity import RetryCallState, Retrying, retry_if_exception_type

from harness.model.secrets import Secrets
from harness.model.units import format_duration
from harness.model.waits import say
from harness.registry.answers import failure
from harness.registry.auth import Authenticator, Scopes
from harness.registry.errors import RegistryError, Transient
from harness.registry.wire import Body, Wire, is_loopback, read, same_origin

T = TypeVar("T")

_LONGEST_WAIT = 120
_TRIES_IF_NEVER_REACHED = 3  # a mistyped host should not cost the patience that a restart deserves


@dataclass(frozen=True)
class Settings:
    plain_http: Collection[str] = ()  # hosts, with their ports, that may be reached without TLS
    retries: int = 6
    note: Callable[[str], None] = say  # told of each retry


class Connection:
    def __init__(self, registry: str, settings: Settings) -> None:
        self._host = "registry-1.docker.io" if registry == "docker.io" else registry
        self._settings = settings
        self._secrets = Secrets()
        self._wire = Wire(self._host, settings.plain_http)
        self._auth = Authenticator(registry, self._wire, self._secrets)
        self._base: str | None = None
        self._has_answered = False
        self._closed = threading.Event()

    def close(self) -> None:
        self._closed.set()
        self._wire.close()

    def patiently(self, call: Callable[[], T]) -> T:
        policy = Retrying(
            retry=retry_if_exception_type(Transient),
            stop=self._gives_up,
            wait=_pause,
            sleep=self._sleep,
            before_sleep=self._announce,
            reraise=True,
        )
        try:
            return policy(call)
        except Transient as spent:  # no longer transient, or an outer call would spend its own tries on it too
            raise RegistryError(spent.message, spent.fix, spent.detail) from None

    def request(
        self,
        doing: str,
        method: str,
        path: str,
        scopes: Scopes,
        expect: Collection[int] = (200,),
        headers: Mapping[str, str] | None = None,
        body: Body = None,
    ) -> requests.Response:
        """One try, with one more for a challenge. `path` is under /v2/, or a URL that the registry gave."""
        if self._closed.is_set():
            raise RegistryError(f"cannot {doing}: the work was stopped")
        base = self._base = self._base or self._find_base()
        url = path if "://" in path else base + path
        for may_answer in (True, False):
            header = self._auth.header(scopes)
            response = self._wire.send(method, url, headers, body, (base, header) if header else None)
            self._has_answered = True
            # Only the registry may ask for credentials, not a host that it redirects to.
            if not (may_answer and response.status_code == 401 and same_origin(response.url, base)):
                break
            self._auth.challenged(response.headers.get("WWW-Authenticate", ""), scopes)
            read(response, 1 << 16)
        if response.status_code not in expect:
            raise failure(response, doing, self._secrets, self._auth.advice)
        return response

    def _find_base(self) -> str:
        plain, secure = f"http://{self._host}/v2/", f"https://{self._host}/v2/"
        try:
            same_origin(plain, plain)
        except ValueError:
            raise RegistryError(f"{self._host} is not a valid host and port") from None
        if self._host in self._settings.plain_http:
            return plain
        if not is_loopback(self._host):
            return secure
        # On loopback either may be served. A TLS port answers plain HTTP with 400, or hangs up.
        try:
            with self._wire.send("HEAD", plain) as response:
                is_plain = response.status_code != 400 and same_origin(response.url, plain)
        except Transient as first:
            try:
                self._wire.send("HEAD", secure).close()
            except RegistryError as second:
                raise (second if "certificate" in second.message else first) from None
            return secure
        return plain if is_plain else secure

    def _gives_up(self, state: RetryCallState) -> bool:
        tries = self._settings.retries + 1
        tries = tries if self._has_answered else min(tries, _TRIES_IF_NEVER_REACHED)
        return state.attempt_number >= tries or (_fault(state).wait or 0) > _LONGEST_WAIT or self._closed.is_set()

    def _sleep(self, seconds: float) -> None:
        self._closed.wait(seconds)

    def _announce(self, state: RetryCallState) -> None:
        self._settings.note(f"{_fault(state).message}; trying again in {format_duration(state.upcoming_sleep)}")


def _fault(state: RetryCallState) -> Transient:
    error = state.outcome.exception() if state.outcome else None
    return error if isinstance(error, Transient) else Transient(str(error))


def _pause(state: RetryCallState) -> float:
    asked = _fault(state).wait
    return min(0.25 * 2.0 ** min(state.attempt_number - 1, 7), 30) * random.uniform(1, 1.25) if asked is None else asked
