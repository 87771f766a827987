"""Talks to one cluster's API: retries its transient errors, pages its lists and explains the rest.

The official client supplies credentials, proxies and TLS. Objects stay plain JSON: its generated
models take longer to import than a run's requests take, and several times the memory.
"""

import json
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

import urllib3
from kubernetes.client.rest import RESTClientObject
from tenacity import RetryCallState, Retrying, retry_if_exception, stop_before_delay, wait_exponential, wait_random

from harness import __version__
from harness.cluster import credentials
from harness.model import tls
from harness.model.errors import HarnessError
from harness.model.transient import TRANSIENT_STATUSES
from harness.model.units import shortened
from harness.model.waits import waiting_for

T = TypeVar("T")
Object = dict[str, Any]

CONTACT_SECONDS = 20
PAGE = 250
NODES = "/api/v1/nodes"
_FIRST_RETRY_SECONDS = 3  # a cluster that never answered gets less patience than one that stopped
_RETRY_SECONDS = 30
_CONNECT_SECONDS = 6
_READ_SECONDS = 35  # admission webhooks may take 30
_BACKOFF = wait_exponential(multiplier=0.2, max=4) + wait_random(0, 0.2)


class ClusterError(HarnessError):
    """The cluster refused or failed. `status` is 0 where it gave no answer; `said` is its own reason."""

    def __init__(self, message: str, fix: str | None, status: int, said: str, retry_after: float = 0) -> None:
        super().__init__(message, fix)
        self.status = status
        self.said = said
        self.retry_after = retry_after

    @property
    def is_transient(self) -> bool:
        if self.status == 409:  # two pods that start at once race to update their quota
            return "Operation cannot be fulfilled on resourcequotas" in self.said
        return self.status in TRANSIENT_STATUSES or (not self.status and "certificate" not in self.said)

    @property
    def is_by_policy(self) -> bool:
        """Of a refusal to create something. Webhooks answer 400, built-in plugins 403 and admission policies 422."""
        return self.status in (400, 403, 422)


class Cluster:
    """Safe to share between threads."""

    def __init__(self, context: str, given: credentials.Credentials, namespace: str | None = None) -> None:
        self.context = context
        self.server: str = given.configuration.host
        self.namespace = namespace or given.namespace
        self.credentials = given
        self.version = ""
        self.requests = 0
        given.configuration.connection_pool_maxsize = 16
        try:
            self._pool: urllib3.PoolManager = RESTClientObject(given.configuration).pool_manager
        except (ImportError, urllib3.exceptions.LocationValueError):  # their words may quote the proxy's password
            fix = "use an HTTP proxy, or forward the API server's port and set `tls-server-name`"
            message = f"the proxy of the context '{context}' is not an http:// or https:// one; SOCKS is not supported"
            raise HarnessError(message, fix) from None
        tls.use_in(self._pool)

    def path(self, plural: str, name: str | None = None, api: str = "/api/v1") -> str:
        """Of a kind, or of one object, in this connection's namespace."""
        return f"{api}/namespaces/{self.namespace}/{plural}" + (f"/{quote(name, safe='')}" if name else "")

    def get(self, path: str, **query: object) -> Object:
        return self.request("GET", path, query)

    def find(self, path: str) -> Object | None:
        try:
            return self.get(path)
        except ClusterError as error:
            if error.status == 404:
                return None
            raise

    def create(self, path: str, body: Object, **query: object) -> Object:
        """Name what you create: a retry after a lost answer then finds it, and makes no second one."""
        attempts = 0

        def attempt() -> Object:
            nonlocal attempts
            attempts += 1
            try:
                return self._once("POST", path, query, body)
            except ClusterError as error:
                if error.status == 409 and attempts > 1 and "already exists" in error.said:
                    return {**body, **self._made_earlier(f"{path}/{body['metadata']['name']}")}
                raise

        return self.retrying(attempt)

    def _made_earlier(self, path: str) -> Object:
        try:
            return self._once("GET", path, {})
        except ClusterError as error:
            if error.status == 403:  # a secret may be made but not read
                return {}
            raise

    def delete(self, path: str, grace: int | None = None, uid: str | None = None) -> bool:
        """Whether it was there. With `uid`, another object that has taken the name is left alone."""
        body: Object = {"propagationPolicy": "Background", "gracePeriodSeconds": grace}
        try:
            self.request("DELETE", path, body={**body, "preconditions": {"uid": uid} if uid else None})
        except ClusterError as error:
            if error.status == 404 or (uid and error.status == 409):
                return False
            raise
        return True

    def pages(self, path: str, labels: str = "", fields: str = "") -> Iterator[Object]:
        query = {"labelSelector": labels, "fieldSelector": fields, "limit": PAGE}
        page = self.get(path, **query)
        yield page
        while token := page["metadata"].get("continue"):
            page = self.get(path, **query, **{"continue": token})
            yield page

    def items(self, path: str, labels: str = "", fields: str = "") -> Iterator[Object]:
        """One page is in memory at a time."""
        for page in self.pages(path, labels, fields):
            yield from page.get("items") or ()

    def request(self, method: str, path: str, query: Mapping[str, object] | None = None, body: object = None) -> Object:
        """A PATCH is a JSON patch if its body is a list, and else a merge patch."""
        return self.retrying(lambda: self._once(method, path, query or {}, body))

    def retrying(self, call: Callable[[], T]) -> T:
        policy = Retrying(
            retry=retry_if_exception(lambda error: isinstance(error, ClusterError) and error.is_transient),
            stop=stop_before_delay(_RETRY_SECONDS if self.version else _FIRST_RETRY_SECONDS),
            wait=_pause,
            reraise=True,
        )
        with waiting_for(f"the cluster '{self.context}' to answer"):
            return policy(call)

    def _once(self, method: str, path: str, query: Mapping[str, object], body: object = None) -> Object:
        response = self.open(method, path, query, body)
        try:
            answer = json.loads(response.data)
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise self.unreachable(error) from None
        except ValueError:
            answer = None
        if not isinstance(answer, dict):
            raise self.refusal(method, path, 502, "the answer is not that of a Kubernetes API server")
        return answer

    def open(
        self, method: str, path: str, query: Mapping[str, object], body: object = None, seconds: float = _READ_SECONDS
    ) -> urllib3.BaseHTTPResponse:
        """One attempt, whose answer is yet to be read."""
        kind = "json" if method != "PATCH" else "json-patch+json" if isinstance(body, list) else "merge-patch+json"
        self.requests += 1
        try:
            response = self._pool.request(
                method,
                self.url(path, query),
                body=None if body is None else json.dumps(body).encode(),
                headers={**self.headers(), "Accept": "application/json", "Content-Type": f"application/{kind}"},
                timeout=urllib3.Timeout(connect=_CONNECT_SECONDS, read=seconds),
                preload_content=False,
                retries=False,
            )
            if response.status < 300:
                return response
            said = reason_in(response.data)
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise self.unreachable(error) from None
        after = response.headers.get("Retry-After", "")
        raise self.refusal(method, path, response.status, said, min(int(after), 10) if after.isdecimal() else 0)

    def url(self, path: str, query: Mapping[str, object]) -> str:
        given = {key: value for key, value in query.items() if value not in (None, "")}
        return f"{self.server}{path}" + (f"?{urlencode(given, doseq=True)}" if given else "")

    def headers(self) -> dict[str, str]:
        return {"User-Agent": f"harness/{__version__}", **self.credentials.headers()}

    def refusal(self, method: str, path: str, status: int, said: str, retry_after: float = 0) -> ClusterError:
        fix = None
        if status == 401:
            fix = f"log in again, and try: kubectl --context {self.context} auth whoami"
        elif status == 403 and " cannot " in said:
            fix = "have the role of deploy/rbac.yaml bound to the account"
        how = "did not accept the credentials" if status == 401 else "refused" if status < 500 else "failed"
        message = f"the cluster '{self.context}' {how}: {said or f'HTTP {status} for {method} {path}'}"
        return ClusterError(message, fix, status, said, retry_after)

    def unreachable(self, error: BaseException) -> ClusterError:
        while (inner := error.__cause__ or error.__context__) is not None:
            error = inner
        return _unreachable(self.context, self.server, getattr(error, "strerror", None) or str(error) or "no answer")

    def close(self) -> None:
        self._pool.clear()


def connect(context: str, namespace: str | None = None) -> Cluster:
    """Ends within CONTACT_SECONDS, whatever a credential plugin, a resolver or the network does."""
    made: list[Cluster] = []
    outcome: Future[Cluster] = Future()

    def contact() -> None:
        try:
            made.append(cluster := Cluster(context, credentials.load(context), namespace))
            cluster.version = str(cluster.get("/version").get("gitVersion") or "unknown")
            outcome.set_result(cluster)
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=contact, daemon=True).start()
    try:
        with waiting_for(f"the credentials and a first answer of the cluster '{context}'"):
            return outcome.result(CONTACT_SECONDS)
    except TimeoutError:
        if made:
            raise _unreachable(context, made[0].server, f"no answer in {CONTACT_SECONDS}s") from None
        fix = f"log in first: kubectl --context {context} version"
        raise HarnessError(f"the credentials of the cluster '{context}' took over {CONTACT_SECONDS}s", fix) from None


def reason_in(answer: bytes) -> str:
    """The message of a Status object; a proxy's page is taken as it is."""
    try:
        return shortened(str(json.loads(answer)["message"]), 2000)
    except (ValueError, KeyError, TypeError):
        return shortened(" ".join(answer[:2000].decode(errors="replace").split()))


def _unreachable(context: str, server: str, cause: str) -> ClusterError:
    fix = f"check the network or VPN, and try: kubectl --context {context} version"
    return ClusterError(f"the cluster '{context}' is unreachable at {server}: {cause}", fix, 0, cause)


def _pause(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    return max(_BACKOFF(state), error.retry_after if isinstance(error, ClusterError) else 0)
