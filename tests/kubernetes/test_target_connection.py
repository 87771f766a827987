"""The connection, against the real API server."""

import itertools

import pytest

from harness.cluster import connection, credentials
from harness.cluster.connection import ClusterError, connect
from harness.cluster.watching import watch


@pytest.fixture
def admin(cluster, namespace, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))
    return connect("admin", namespace.name)


def note(name):
    return {"metadata": {"name": name, "labels": {"kind": "note"}}}


def test_in_cluster_credentials_give_the_pods_own_namespace(cluster, namespace, harness, monkeypatch):
    for name, text in {
        "token": namespace.token,
        "ca.crt": cluster.certificate.read_text(),
        "namespace": namespace.name,
    }.items():
        harness.write(f"account/{name}", text)
    monkeypatch.setenv("KUBECONFIG", str(harness.folder / "none"))
    monkeypatch.setenv(credentials.ACCOUNT_FOLDER_VARIABLE, str(harness.folder / "account"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(cluster.port))
    inside = connect("in-cluster")
    assert (inside.namespace, list(inside.items(inside.path("pods")))) == (namespace.name, [])
    with pytest.raises(ClusterError, match="cannot list resource"):
        inside.get(inside.path("secrets"))


def test_list_comes_in_pages(admin, monkeypatch):
    monkeypatch.setattr(connection, "PAGE", 2)
    for name in "abcde":
        admin.create(admin.path("configmaps"), note(name))
    pages = [
        [item["metadata"]["name"] for item in page["items"]]
        for page in admin.pages(admin.path("configmaps"), "kind=note")
    ]
    assert list(itertools.chain(*pages)) == list("abcde")
    assert max(map(len, pages)) == 2


def test_creation_whose_answer_is_lost_makes_one_object(admin, monkeypatch):
    real, lost = admin.open, [admin.refusal("POST", "", 504, "gateway timeout")]

    def losing(*args):
        answer = real(*args)
        if lost:
            raise lost.pop()
        return answer

    monkeypatch.setattr(admin, "open", losing)
    assert admin.create(admin.path("configmaps"), note("once"))["metadata"]["uid"]
    with pytest.raises(ClusterError, match="already exists"):
        admin.create(admin.path("configmaps"), note("once"))


def test_watch_misses_nothing_between_two_streams_or_after_its_version_expired(admin, monkeypatch):
    path = admin.path("configmaps")
    admin.create(path, note("old"))
    changes = watch(admin, path, 120, "kind=note", tick=1)

    def until_current():
        seen = itertools.takewhile(lambda change: change.kind != "current", changes)
        return [(change.kind, change.object["metadata"]["name"]) for change in seen]

    assert until_current() == [("present", "old")]
    admin.create(path, note("new"))
    assert next(filter(None, iter(until_current, None))) == [("present", "new")]
    admin.delete(f"{path}/old")
    real = admin.open

    def expired(method, path, query, *rest):
        if "watch" in query:
            raise admin.refusal(method, path, 410, "too old resource version")
        return real(method, path, query, *rest)

    monkeypatch.setattr(admin, "open", expired)
    assert until_current() == [("present", "new"), ("deleted", "old")]
