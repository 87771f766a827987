"""HTTP to one registry and to wherever it redirects: TLS, proxies, and where credentials may go."""

import ipaddress
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from http.cookiejar import DefaultCookiePolicy
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

import requests
import urllib3.exceptions

from harness import __version__
from harness.model import tls
from harness.model.waits import waiting_for
from harness.registry.credentials import docker_folder
from harness.registry.errors import RegistryError, Transient

Body = bytes | Iterable[bytes] | None
_CONNECT_SECONDS = 30
_SILENT_SECONDS = 60
_SILENT_ON_A_BLOB = 600  # a registry may fetch, hash or move a 10 GB layer before it answers
_USUAL_UPLOAD_SECONDS = 15
_MOST_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)


class _Session(requests.Session):
    def get_redirect_target(self, resp: requests.Response) -> None:
        """Even when it follows no redirect, requests would read its body whole and rewind ours."""
        return


class _TrustingCertsFolder(tls.Adapter):
    """As for Docker, every authority in a host's certs.d counts, beside the machine's own."""

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        host, pool = super().build_connection_pool_key_attributes(request, verify, cert)
        files = [file for file in _certs_folder(host_of(request.url)) if file.suffix == ".crt"]
        authorities = b"\n".join(file.read_bytes() for file in files).decode("ascii", "ignore")
        return host, {**pool, "ca_cert_data": authorities} if files else pool


class Wire:
    def __init__(self, host: str, plain_http: Collection[str]) -> None:
        self.host = host
        self._plain_http = plain_http
        self._session = _Session()
        self._session.mount("https://", _TrustingCertsFolder())
        self._session.auth = lambda request: request  # or ~/.netrc would replace Docker's credentials
        # Cookies ignore ports, and Harbor refuses writes that carry its session's.
        self._session.cookies.set_policy(DefaultCookiePolicy(allowed_domains=[]))
        self._session.headers.update({"User-Agent": f"harness/{__version__}", "Accept-Encoding": "identity"})

    def close(self) -> None:
        self._session.close()

    def send(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str] | None = None,
        body: Body = None,
        authorization: tuple[str, str] | None = None,
        body_is_secret: bool = False,
    ) -> requests.Response:
        """`authorization` is a URL and a header, which goes only to that URL's scheme, host and port."""
        first = url
        is_upload = method == "PUT" and not isinstance(body, bytes)
        silent = _SILENT_ON_A_BLOB if is_upload or (method == "GET" and "/blobs/" in url) else _SILENT_SECONDS
        timeout = (silent if is_upload else _CONNECT_SECONDS, silent)  # the first also holds while a body is sent
        for _ in range(_MOST_REDIRECTS):
            self._require_safe(url)
            sent = dict(headers or {})
            if authorization and same_origin(url, authorization[0]):
                sent["Authorization"] = authorization[1]
            with explained(url), _waiting(url, is_upload):
                response = self._session.request(
                    method,
                    url,
                    headers=sent,
                    data=body,
                    allow_redirects=False,
                    stream=True,
                    **self._settings(url, timeout),
                )
            if response.status_code not in _REDIRECTS or "Location" not in response.headers:
                return response
            response.close()
            url = located(response)
            if body_is_secret and not same_origin(url, first):
                raise RegistryError(f"{host_of(first)} redirects a sign-in to {host_of(url)}; credentials stay behind")
        raise RegistryError(f"{host_of(first)} redirects more than {_MOST_REDIRECTS} times")

    def _require_safe(self, url: str) -> None:
        scheme, host = urlsplit(url).scheme, host_of(url)
        stays_here = is_loopback(host) and is_loopback(self.host)
        if scheme != "https" and not (scheme == "http" and (stays_here or host in self._plain_http)):
            message = f"{self.host} leads to {scheme}://{host}, which is not HTTPS"
            raise RegistryError(message, f"if that is meant, pass: --plain-http {host}")

    def _settings(self, url: str, timeout: tuple[int, int]) -> dict[str, Any]:
        host = host_of(url)
        settings: dict[str, Any] = {"timeout": timeout}
        if is_loopback(host):
            settings["proxies"] = {"http": None, "https": None, "all": None, "no_proxy": urlsplit(url).hostname}
        if url.startswith("https"):
            settings.update(_certificates(host))
        return settings


def _certificates(host: str) -> dict[str, Any]:
    """The machine's own authorities, which the engine trusts too, and the client's certificate."""
    import ssl

    files = _certs_folder(host)
    client = next(((str(file), str(file.with_suffix(".key"))) for file in files if file.suffix == ".cert"), None)
    chosen = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
    return {"verify": chosen or ssl.get_default_verify_paths().cafile or True, "cert": client}


def _certs_folder(host: str) -> list[Path]:
    folders = (docker_folder() / "certs.d" / host, Path("/etc/docker/certs.d", host))
    return [Path(folder, name) for folder in folders for name in _names_in(folder)]


def _names_in(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


@contextmanager
def explained(url: str) -> Iterator[None]:
    """Names the host alone: the rest of a URL can be a signed secret."""
    try:
        yield
    except (OSError, urllib3.exceptions.HTTPError) as error:
        inner: BaseException = error
        while (deeper := inner.__cause__ or inner.__context__) and not isinstance(deeper, RegistryError):
            inner = deeper
        cause = (inner.strerror if isinstance(inner, OSError) else None) or str(inner) or type(inner).__name__
        host = host_of(url)
        if isinstance(error, ValueError):
            raise RegistryError(f"cannot make a request to {host}: {type(error).__name__}") from None
        if "CERTIFICATE_VERIFY_FAILED" in cause:
            fix = f"put its authority in /etc/docker/certs.d/{host}/ca.crt, or name it in SSL_CERT_FILE"
            raise RegistryError(f"the certificate of {host} is not trusted", fix, cause) from None
        if "WRONG_VERSION_NUMBER" in cause or "record layer failure" in cause:
            raise RegistryError(
                f"{host} does not speak HTTPS", f"if that is meant, pass: --plain-http {host}"
            ) from None
        raise Transient(f"the connection to {host} failed: {cause[:200]}") from None


def _waiting(url: str, is_upload: bool = False) -> AbstractContextManager[None]:
    host = host_of(url)
    return waiting_for(f"an upload to {host}", _USUAL_UPLOAD_SECONDS) if is_upload else waiting_for(f"{host} to answer")


def read(response: requests.Response, most: int) -> bytes:
    """At most one byte more than `most`, by which the caller sees that there was too much."""
    data = bytearray()
    with response, explained(response.url), _waiting(response.url):
        for chunk in response.iter_content(1 << 16):
            data += chunk
            if len(data) > most:
                break
    return bytes(data[: most + 1])


def located(response: requests.Response) -> str:
    try:
        url = urljoin(response.url, response.headers["Location"])
        _origin(url)
    except (KeyError, ValueError):
        raise RegistryError(f"{host_of(response.url)} answered {response.status_code} with no valid Location") from None
    return url


def host_of(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2]


def same_origin(url: str, other: str) -> bool:
    return _origin(url) == _origin(other)


def _origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    if "\\" in parts.netloc or not parts.hostname:  # URL parsers disagree on which host such a name means
        raise ValueError(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def is_loopback(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
