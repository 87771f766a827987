"""Redirects, TLS, broken connections and answers that cannot be trusted."""

import json
import shutil
from contextlib import closing, suppress
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.registry.answers import retry_after
from harness.registry.client import Client, resolve
from harness.registry.connection import Settings
from harness.registry.errors import Denied, NotFound, RegistryError
from harness.registry.manifest import Descriptor, parse_manifest
from harness.registry.reference import parse_reference
from harness.registry.referrers import attach, referrers
from harness.registry.wire import is_loopback
from tests.support.fronts import Answer, forward, front, serving
from tests.support.oci import DOCKER, OCI, Repo, sha
from tests.support.registry import PASSWORD, running_registry
from tests.support.tokens import BASIC, certificate

BLOB = {"mediaType": OCI[2], "digest": sha(b"{}"), "size": 2}


@pytest.fixture(scope="module")
def repo(guarded):
    return Repo(guarded.address)


@pytest.fixture(scope="module")
def image(repo):
    return repo.image("a", contents=[bytes(range(256)) * 12_000])


@pytest.fixture
def through(guarded, repo, docker_config):
    """The repository, as a client sees it through a front."""
    with closing(Client(Settings(retries=2))) as client:

        def through(server):
            docker_config(guarded.docker_config(server.address))
            return client.repository(parse_reference(f"{server.address}/{repo.path}"))

        yield through


def layer_of(image):
    return Descriptor.model_validate(image.body["layers"][0])


def test_tag_resolves_to_its_digest_and_its_platforms(guarded, repo, docker_config):
    amd, arm = repo.image(None, "linux/amd64", DOCKER), repo.image(None, "linux/arm64/v8", DOCKER)
    index = repo.index([amd, arm], "list", DOCKER)
    with pytest.raises(Denied):
        resolve(parse_reference(f"{repo.name}:list"))
    docker_config(guarded.docker_config())
    found = resolve(parse_reference(f"{repo.name}:list"))
    chosen = found.image_for("linux/aarch64")
    assert (found.digest, chosen.digest, chosen.config_digest) == (index.digest, arm.digest, arm.config_digest)
    assert (chosen.config["architecture"], found.image_for("linux/s390x")) == ("arm64", None)
    with pytest.raises(NotFound):
        resolve(parse_reference(f"{repo.name}:absent"))


def test_credentials_follow_a_redirect_within_the_registry_but_not_to_another_host(guarded, image, through):
    data = guarded.blob_file(layer_of(image).digest).read_bytes()
    with serving(lambda request: Answer(200, {"Content-Encoding": "gzip"}, data)) as store:

        def redirect(request):
            if "/blobs/" in request.path:
                return Answer(307, {"Location": "/moved", "Set-Cookie": "sid=1; Path=/"})
            return Answer(302, {"Location": f"http://{store.address}/x"}) if request.path == "/moved" else None

        with front(guarded, redirect) as server:
            (repository := through(server)).manifest("a")
            assert b"".join(repository.chunks(layer_of(image))) == data
    assert (server.seen[-1].path, server.seen[-1].headers["Authorization"]) == ("/moved", BASIC)
    assert [{"Authorization", "Cookie"} & request.headers.keys() for request in store.seen] == [set()]


def test_another_host_cannot_ask_for_credentials_nor_get_them_with_an_upload(guarded, image, through):
    with serving(
        lambda request: Answer(401, {"WWW-Authenticate": f'Bearer realm="http://{store.address}/token"'})
    ) as store:
        place = {"Location": f"http://{store.address}/x?signature=s3cret"}
        with front(
            guarded, lambda r: Answer(202 if r.method == "POST" else 307, place) if "/blobs/" in r.path else None
        ) as server:
            (repository := through(server)).manifest("a")
            with pytest.raises(Denied):
                list(repository.chunks(layer_of(image)))
            with pytest.raises(Denied) as caught:
                repository.put_blob(Descriptor.model_validate(BLOB), lambda: iter([b"{}"]))
    assert {(r.path[:2], r.headers.get("Authorization")) for r in store.seen} == {("/x", None)}
    assert "s3cret" not in caught.value.message


@pytest.mark.parametrize("entry", [{"username": "tester", "password": PASSWORD}, {"identitytoken": "s3cret"}])
def test_sign_in_that_is_redirected_takes_no_credentials_along(docker_config, entry):
    def answer(request):
        if request.path.startswith("/token"):
            return Answer(307, {"Location": f"http://{elsewhere.address}/token"})
        return Answer(401, {"WWW-Authenticate": f'Bearer realm="http://{server.address}/token"'})

    with serving(lambda request: Answer(403)) as elsewhere, serving(answer) as server:
        docker_config({"auths": {server.address: entry}})
        with pytest.raises(RegistryError, match=elsewhere.address):
            resolve(parse_reference(f"{server.address}/a:b"))
    assert [request for request in elsewhere.seen if request.body or "Authorization" in request.headers] == []


def test_plain_http_beyond_loopback_only_when_asked(guarded, repo, image, docker_config, monkeypatch):
    """The name exists nowhere: every request for it goes to this test's proxy."""
    docker_config(guarded.docker_config("registry.invalid"))
    reference = parse_reference(f"registry.invalid/{repo.path}:a")
    with front(guarded, lambda request: Answer(403) if request.method == "CONNECT" else None) as proxy:
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://{proxy.address}")
        with pytest.raises(RegistryError):
            resolve(reference, Settings(retries=0))
        assert [request.method for request in proxy.seen] == ["CONNECT"]
        assert resolve(reference, Settings(plain_http=["registry.invalid"])).digest == image.digest
        proxy.seen.clear()
        with serving(lambda r: Answer(401, {"WWW-Authenticate": 'Bearer realm="http://tokens.invalid/"'})) as server:
            with pytest.raises(RegistryError, match="not HTTPS") as caught:
                resolve(parse_reference(f"{server.address}/a:b"))
            assert "--plain-http tokens.invalid" in caught.value.fix
        assert proxy.seen == []  # nor does loopback go through a proxy


def test_what_counts_as_loopback():
    assert all(map(is_loopback, ["localhost", "LOCALHOST:5000", "127.0.0.9:1", "[::1]:5000"]))
    assert not any(map(is_loopback, ["localhost.example", "127.0.0.1.example:5000", "192.0.2.1", "[::2]", "[x"]))


def test_tls_is_verified_against_dockers_certs_folder(tmp_path, monkeypatch):
    certificate(tmp_path)
    with running_registry(tmp_path, None, {"certificate": f"{tmp_path}/ca.crt", "key": f"{tmp_path}/ca.key"}) as secure:
        reference = parse_reference(f"{secure.address}/a:b")
        (folder := tmp_path / "certs.d" / secure.address).mkdir(parents=True)
        certificate(folder, "another")
        with pytest.raises(RegistryError, match="is not trusted"):
            resolve(reference)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.crt"))
        with pytest.raises(NotFound, match="MANIFEST_UNKNOWN"):
            resolve(reference)
        monkeypatch.delenv("SSL_CERT_FILE")
        shutil.copy(tmp_path / "ca.crt", folder / "second.crt")
        with pytest.raises(NotFound, match="MANIFEST_UNKNOWN"):
            resolve(reference)


@pytest.mark.parametrize("honours_range", [True, False])
def test_download_that_breaks_goes_on_from_where_it_was(guarded, image, through, honours_range):
    ranges = []

    def cut_once(request):
        if "/blobs/" in request.path and "Authorization" in request.headers:
            ranges.append(request.headers.get("Range") if honours_range else request.headers.pop("Range", None))
            answer = forward(request, guarded)
            answer.cut_at = None if len(ranges) > 1 else 1_500_000
            return answer
        return None

    with front(guarded, cut_once) as server:
        assert sha(b"".join(through(server).chunks(layer_of(image)))) == layer_of(image).digest
    assert ranges[0] is None
    assert int(ranges[1].removeprefix("bytes=").rstrip("-")) >= 1 << 20


def test_mount_that_is_declined_becomes_an_upload(guarded, repo, through):
    blob = Descriptor.model_validate({**BLOB, "digest": sha(b"[]")})
    with front(guarded) as server:
        assert through(server).put_blob(blob, lambda: iter([b"[]"]), mount_from="lacks/it") is False
    assert repo.call("GET", f"blobs/{blob.digest}").content == b"[]"


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Answer(200, body=b"<html>Sign in to the Wi-Fi</html>"), "not a valid manifest"),
        (Answer(200, body=b" " * (5 << 20)), "larger than the limit of 4 MiB"),
        (Answer(200, body=b"[" * 100_000), "not a valid manifest"),
        (Answer(200, body=b'{"schemaVersion": 1}'), "schema 1"),
        (Answer(200, {"Docker-Content-Digest": sha(b"")}, b'{"schemaVersion": 2}'), "is damaged"),
        (
            Answer(200, body=json.dumps({"schemaVersion": 2, "config": BLOB, "manifests": [BLOB]}).encode()),
            "its fields are not those of",
        ),
        (
            Answer(200, body=json.dumps({"schemaVersion": 2, "config": {**BLOB, "digest": "../../x"}}).encode()),
            "config.digest",
        ),
        (
            Answer(200, body=json.dumps({"schemaVersion": 2, "config": {**BLOB, "size": 1 << 40}}).encode()),
            "limit of 16 MiB",
        ),
        (Answer(200, body=json.dumps({"schemaVersion": 2, "manifests": [BLOB]}).encode()), "is damaged"),
        (
            Answer(200, body=json.dumps({"schemaVersion": 2, "manifests": [BLOB] * 300}).encode()),
            "limit of 256 manifests",
        ),
        (Answer(307, {"Location": "/v2/a/manifests/b"}), "redirects more than 10 times"),
        (Answer(429, {"Retry-After": "86400"}), "answered 429"),
        (Answer(401, {"WWW-Authenticate": "Bearer service=x"}), "names no valid place"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_answer_is_refused_with_its_cause(answer, cause):
    with (
        serving(lambda request: Answer(200) if request.path == "/v2/" else answer) as server,
        pytest.raises(RegistryError, match=cause),
    ):
        resolve(parse_reference(f"{server.address}/a:b"))


def test_registry_that_echoes_the_password_does_not_get_it_shown(guarded, through):
    def echo(request):
        return Answer(400, body=f"bad: {BASIC} {PASSWORD}".encode()) if "Authorization" in request.headers else None

    with front(guarded, echo) as server, pytest.raises(RegistryError, match=r"\(bad: Basic \*\*\* \*\*\*\)"):
        through(server).manifest("a")


def test_registry_with_the_referrers_api_is_left_to_keep_its_own_list(guarded, repo, image, through):
    """Debian's registry predates that API, so the front adds its header and its pages."""
    listed = []

    def with_the_api(request):
        if request.is_a("GET", "/referrers/"):
            is_last = "page=2" in request.path
            page = json.dumps({"schemaVersion": 2, "manifests": listed[1:] if is_last else listed[:1]}).encode()
            return Answer(200, {"Content-Type": OCI[0], **({} if is_last else {"Link": '<?page=2>; rel="next"'})}, page)
        answer = forward(request, guarded)
        if b'"subject"' in request.body:
            answer.headers["OCI-Subject"] = image.digest
            listed.append({"mediaType": OCI[1], "digest": sha(request.body), "size": len(request.body)})
        return answer

    with serving(with_the_api) as server:
        subject = (repository := through(server)).manifest("a")
        attached = [attach(repository, subject, "text/x-note", "text/plain", note, {}) for note in (b"one", b"two")]
        assert [each.digest for each in referrers(repository, image.digest)] == attached
    assert not any(tag.startswith("sha256-") for tag in repo.tags())


def test_list_of_referrers_survives_a_deleted_entry_and_a_racing_writer(guarded, repo, through):
    image, races = repo.image(), [1]
    tag = image.digest.replace(":", "-")

    def overwrite_once(request):
        answer = forward(request, guarded)
        if request.is_a("PUT", tag) and races and races.pop():
            repo.index([theirs := repo.image()], tag)
            repo.call("DELETE", f"manifests/{theirs.digest}")
        return answer

    with serving(overwrite_once) as server:
        attach(repository := through(server), repository.manifest(image.digest), "text/x-note", "text/plain", b"1", {})
    assert [each["artifactType"] for each in repo.referrers(image.digest)] == ["text/x-note"]


def test_retry_after_is_seconds_or_a_date():
    assert [retry_after(text) for text in ("7", "", "soon", "-1", formatdate(0), "9" * 5000)] == [
        7,
        None,
        None,
        None,
        0,
        None,
    ]


VALUES = st.recursive(
    st.sampled_from([None, 2, -1, "", BLOB["digest"], BLOB, *OCI[:2]]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from([*BLOB, "platform", "os"]), inner, max_size=3)
    ),
    max_leaves=4,
)


@given(
    st.dictionaries(st.sampled_from(["mediaType", "manifests", "config", "layers", "annotations"]), VALUES, max_size=3)
)
def test_any_manifest_is_refused_or_kept_byte_for_byte(fields):
    raw = json.dumps({"schemaVersion": 2, **fields}).encode()
    with suppress(RegistryError):
        manifest = parse_manifest(raw, "it")
        assert (manifest.raw, manifest.digest) == (raw, sha(raw))
        assert not (manifest.children and manifest.blobs)


def test_token_server_that_is_missing_does_not_mean_that_a_tag_is():
    def answer(request):
        if request.path.startswith("/token"):
            return Answer(404)
        return Answer(401, headers={"WWW-Authenticate": f'Bearer realm="http://{server.address}/token"'})

    with serving(answer) as server, closing(Client()) as client, pytest.raises(RegistryError, match="cannot sign in"):
        client.repository(parse_reference(f"{server.address}/a")).find("stable")
