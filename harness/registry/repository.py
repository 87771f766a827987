"""The manifests and blobs of one repository, through the OCI distribution API."""

import hashlib
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from urllib.parse import urlencode, urljoin

import requests

from harness.registry.connection import Connection
from harness.registry.errors import NotFound, RegistryError, Transient
from harness.registry.manifest import LARGEST_MANIFEST, MANIFEST_TYPES, OCI_INDEX, Descriptor, Manifest, parse_manifest
from harness.registry.wire import Body, explained, located, read

Chunks = Generator[bytes, None, None]
CHUNK = 1 << 20
_MOST_PAGES = 20
_NO_SUCH_API = (400, 401, 403, 404, 405, 406, 501)  # the specification says 404; gateways say the rest


@dataclass(frozen=True)
class _Sized:
    """A body that is streamed with a Content-Length, and can be sent again from its start."""

    size: int
    chunks: Callable[[], Chunks]

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[bytes]:
        return self.chunks()


class Repository:
    def __init__(self, connection: Connection, registry: str, path: str, to_write: bool = False) -> None:
        self.registry = registry
        self.path = path
        self.name = f"{registry}/{path}"
        self._connection = connection
        # Some registries deny `pull` on a repository that does not exist yet, unless `push` is asked for with it.
        self._to_write = to_write

    def named(self, version: str) -> str:
        return f"{self.name}{'@' if ':' in version else ':'}{version}"

    def manifest(self, version: str) -> Manifest:
        """By tag or by digest. Anything but all four types in Accept makes a registry convert, to another digest."""
        name = self.named(version)
        headers = {"Accept": ", ".join(MANIFEST_TYPES)}

        def fetch() -> Manifest:
            response = self._request(f"read {name}", "GET", f"manifests/{version}", headers=headers)
            claimed = response.headers.get("Docker-Content-Digest", "")
            expected = version if ":" in version else claimed if claimed.startswith("sha256:") else None
            return _parsed(response, name, expected)

        return self._connection.patiently(fetch)

    def find(self, version: str) -> Manifest | None:
        try:
            return self.manifest(version)
        except NotFound:
            return None

    def put_manifest(self, manifest: Manifest, tag: str | None = None) -> bool:
        """Returns whether the registry itself lists it among the referrers of its subject."""
        version = tag or manifest.digest
        headers = {"Content-Type": manifest.media_type}
        doing = f"write {self.named(version)}"
        response = self._finished(doing, "PUT", f"manifests/{version}", (200, 201), headers, manifest.raw)
        return "OCI-Subject" in response.headers

    def put_tag(self, manifest: Manifest, tag: str) -> None:
        """Reads it back too. A registry with replicas or a cache may need a moment."""
        self.put_manifest(manifest, tag)
        digest = manifest.digest

        def look() -> None:
            if (found := self.find(tag)) is None or found.digest != digest:
                detail = f"{found.digest if found else 'no such tag'}, not {digest}"
                raise Transient(f"{self.named(tag)} does not read back as it was written", detail=detail)

        self._connection.patiently(look)

    def referrers(self, digest: str) -> list[Descriptor] | None:
        """None if the registry has no referrers API."""

        def page(path: str) -> tuple[Manifest, str | None] | None:
            doing, name = f"list what refers to {self.named(digest)}", f"the referrers of {self.named(digest)}"
            response = self._request(doing, "GET", path, (200, *_NO_SUCH_API), {"Accept": OCI_INDEX})
            if response.status_code != 200 or "json" not in response.headers.get("Content-Type", ""):
                read(response, 1 << 16)
                return None
            following = response.links.get("next", {}).get("url")
            return _parsed(response, name, None), following and urljoin(response.url, following)

        found: list[Descriptor] = []
        path: str | None = f"referrers/{digest}"
        for _ in range(_MOST_PAGES):
            if (answer := self._connection.patiently(lambda: page(str(path)))) is None:
                return None
            found += answer[0].children
            if not (path := answer[1]):
                return found
        raise RegistryError(f"the referrers of {self.named(digest)} fill more than {_MOST_PAGES} pages")

    def has_blob(self, blob: Descriptor) -> bool:
        doing = f"look for {self.named(blob.digest)}"
        return self._finished(doing, "HEAD", f"blobs/{blob.digest}", (200, 404)).status_code == 200

    def chunks(self, blob: Descriptor) -> Chunks:
        """Resumes where a connection broke. The last chunk comes only if the whole has the right digest."""
        name = self.named(blob.digest)
        hasher, done = hashlib.new(blob.digest.partition(":")[0]), 0
        stream: Chunks | None = None

        def following() -> bytes:
            nonlocal stream
            stream = stream or self._from(blob, done)
            try:
                return next(stream, b"")
            except Transient:
                stream = None
                raise

        try:
            while True:
                chunk = self._connection.patiently(following)
                hasher.update(chunk)
                done += len(chunk)
                if chunk and done < blob.size:
                    yield chunk
                    continue
                if done != blob.size or not blob.digest.endswith(f":{hasher.hexdigest()}"):
                    cause = (
                        "its bytes have another digest" if done == blob.size else f"it is not {blob.size} bytes long"
                    )
                    raise RegistryError(f"the blob {name} is damaged: {cause}", "push the image again")
                self._connection.patiently(lambda: stream and next(stream, None))  # frees the connection for reuse
                yield chunk
                return
        finally:
            if stream:
                stream.close()

    def _from(self, blob: Descriptor, start: int) -> Chunks:
        headers = {"Range": f"bytes={start}-"} if start else {}
        response = self._request(f"read {self.named(blob.digest)}", "GET", f"blobs/{blob.digest}", (200, 206), headers)
        skip = start if response.status_code == 200 else 0  # a server may ignore Range
        with response, explained(response.url):
            # Not decoded: some stores label a gzipped layer with Content-Encoding.
            for chunk in response.raw.stream(CHUNK, decode_content=False):
                if len(chunk) > skip:
                    yield chunk[skip:]
                skip = max(skip - len(chunk), 0)

    def put_blob(self, blob: Descriptor, chunks: Callable[[], Chunks], mount_from: str | None = None) -> bool:
        """Returns whether it was mounted from that other repository of this registry, so that no byte moved."""
        doing = f"upload {self.named(blob.digest)}"

        def upload() -> bool:
            query = f"?{urlencode({'mount': blob.digest, 'from': mount_from})}" if mount_from else ""
            expect = (201, 202, 401, 403) if mount_from else (202,)
            opened = self._request(doing, "POST", f"blobs/uploads/{query}", expect, also_reads=mount_from)
            read(opened, 1 << 16)
            if opened.status_code == 201:
                return True
            if opened.status_code != 202:  # the token was not good for both repositories at once
                read(opened := self._request(doing, "POST", "blobs/uploads/", (202,)), 1 << 16)
            place = located(opened)
            url = f"{place}{'&' if '?' in place else '?'}{urlencode({'digest': blob.digest})}"
            headers = {"Content-Type": "application/octet-stream"}
            try:
                body = _Sized(blob.size, chunks) if blob.size else b""
                read(self._request(doing, "PUT", url, (201, 204), headers, body), 1 << 16)
            except RegistryError:
                with suppress(RegistryError), closing(self._request(doing, "DELETE", place, (204,))):
                    pass
                raise
            return False

        return self._connection.patiently(upload)

    def _finished(
        self,
        doing: str,
        method: str,
        path: str,
        expect: Collection[int],
        headers: Mapping[str, str] | None = None,
        body: Body = None,
    ) -> requests.Response:
        def attempt() -> requests.Response:
            read(response := self._request(doing, method, path, expect, headers, body), 1 << 16)
            return response

        return self._connection.patiently(attempt)

    def _request(
        self,
        doing: str,
        method: str,
        path: str,
        expect: Collection[int] = (200,),
        headers: Mapping[str, str] | None = None,
        body: Body = None,
        also_reads: str | None = None,
    ) -> requests.Response:
        writes = self._to_write or method not in ("GET", "HEAD")
        scopes = [f"repository:{self.path}:{'pull,push' if writes else 'pull'}"]
        scopes += [f"repository:{also_reads}:pull"] if also_reads else []
        path = path if "://" in path else f"{self.path}/{path}"
        return self._connection.request(doing, method, path, tuple(scopes), expect, headers, body)


def _parsed(response: requests.Response, name: str, expected: str | None) -> Manifest:
    if len(raw := read(response, LARGEST_MANIFEST)) > LARGEST_MANIFEST:
        raise RegistryError(f"{name} is larger than the limit of {LARGEST_MANIFEST >> 20} MiB for a manifest")
    return parse_manifest(raw, name, expected)
