"""Tiny images made straight through a registry's API, and read back, with none of the harness's own code."""

import gzip
import hashlib
import io
import json
import tarfile
import uuid
from dataclasses import dataclass

import requests

from tests.support.registry import PASSWORD, USER

OCI = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.oci.image.config.v1+json",
    "application/vnd.oci.image.layer.v1.tar+gzip",
)
DOCKER = (
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.container.image.v1+json",
    "application/vnd.docker.image.rootfs.diff.tar.gzip",
)


def sha(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def tar_of(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


@dataclass
class Pushed:
    repository: str
    descriptor: dict
    body: dict
    platform: str | None = None

    @property
    def digest(self):
        return self.descriptor["digest"]

    @property
    def config_digest(self):
        return self.body["config"]["digest"]


class Repo:
    def __init__(self, address, path=None, headers=None):
        self.path = path or f"team/r{uuid.uuid4().hex[:8]}"
        self.name = f"{address}/{self.path}"
        self._url = f"http://{address}/v2/{self.path}"
        self._http = requests.Session()
        self._http.trust_env = False
        self._http.auth = None if headers else (USER, PASSWORD)
        self._http.headers.update({"Accept": ", ".join((*OCI[:2], *DOCKER[:2])), **(headers or {})})

    def call(self, method, path, **options):
        return self._http.request(method, f"{self._url}/{path}", timeout=120, **options)

    def blob(self, media_type, data):
        place = self.call("POST", "blobs/uploads/").headers["Location"]
        self._http.put(f"{place}&digest={sha(data)}", data=data, timeout=120).raise_for_status()
        return {"mediaType": media_type, "digest": sha(data), "size": len(data)}

    def manifest(self, media_type, tag=None, platform=None, **fields):
        """Spaced oddly, so that any rewriting shows in the digest."""
        body = {"schemaVersion": 2, "mediaType": media_type, **fields}
        raw = json.dumps(body, indent=3).encode()
        answer = self.call("PUT", f"manifests/{tag or sha(raw)}", data=raw, headers={"Content-Type": media_type})
        assert answer.status_code == 201, answer.text
        return Pushed(self.name, {"mediaType": media_type, "digest": sha(raw), "size": len(raw)}, body, platform)

    def image(self, tag=None, platform="linux/amd64", kind=OCI, contents=None):
        layers = [tar_of({"file": data}) for data in contents or [uuid.uuid4().bytes]]
        config = {**_platform(platform), "rootfs": {"type": "layers", "diff_ids": list(map(sha, layers))}}
        return self.manifest(
            kind[1],
            tag,
            platform,
            config=self.blob(kind[2], json.dumps(config).encode()),
            layers=[self.blob(kind[3], gzip.compress(layer, 0, mtime=0)) for layer in layers],
        )

    def index(self, children, tag=None, kind=OCI):
        entries = [{**c.descriptor, **({"platform": _platform(c.platform)} if c.platform else {})} for c in children]
        return self.manifest(kind[0], tag, manifests=entries)

    def digest(self, tag):
        answer = self.call("GET", f"manifests/{tag}")
        assert answer.status_code in (200, 404), answer.text
        return sha(answer.content) if answer.ok else None

    def pull(self, version):
        """Fetches and verifies all that an engine would, and returns the digest."""
        (answer := self.call("GET", f"manifests/{version}")).raise_for_status()
        body = answer.json()
        for child in body.get("manifests", ()):
            assert self.pull(child["digest"]) == child["digest"]
        for blob in [body["config"], *body["layers"]] if "config" in body else ():
            assert sha(self.call("GET", f"blobs/{blob['digest']}").content) == blob["digest"]
        return sha(answer.content)

    def tags(self):
        return sorted(self.call("GET", "tags/list").json().get("tags") or ())

    def referrers(self, digest):
        """The manifests in the list that clients keep on a registry with no referrers API."""
        listed = self.call("GET", f"manifests/{digest.replace(':', '-')}").json().get("manifests", ())
        return [self.call("GET", f"manifests/{entry['digest']}").json() for entry in listed]


def _platform(text):
    return dict(zip(("os", "architecture", "variant"), text.split("/"), strict=False))
