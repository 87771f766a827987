"""What can be judged with no cluster: settings and contexts."""

import json
import socket
import sys

import pytest

from harness.cluster import connection, credentials, objects
from harness.model.errors import HarnessError, InputError
from harness.model.request import Request
from harness.model.secrets import Secrets
from harness.run import selection
from harness.run.pod_settings import pod_settings
from harness.run.preparation import prepare
from tests.support.cluster_settings import kubeconfig
from tests.support.registry import free_port
from tests.support.sharing import ROOT

PASTED = """\
namespace: ml
nodeSelector: {nvidia.com/gpu.compute.major: 9, spot: true, driver: 3.10}
tolerations: [{key: team, operator: Exists, tolerationSeconds: 5, effect: NoExecute}, spot=yes:NoSchedule]
pull_secrets: [{name: one}, two]
securityContext: {runAsUser: 0, fsGroup: 5, allowPrivilegeEscalation: false}
resources: {limits: {memory: 16Gi, cpu: 2}}
deadline: 1h30m
"""


def test_settings_read_as_a_manifest_spells_them_and_as_they_are_written_back(harness):
    settings = pod_settings(harness.write("pod.yaml", b"\xef\xbb\xbf" + PASTED.replace("\n", "\r\n").encode()))
    spec = objects.pod_spec(settings, settings.deadline)
    assert spec["nodeSelector"] == {"nvidia.com/gpu.compute.major": "9", "spot": "true", "driver": "3.10"}
    assert spec["tolerations"][-2:] == [
        {"key": "team", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5},
        {"key": "spot", "value": "yes", "effect": "NoSchedule"},
    ]
    assert (spec["imagePullSecrets"], spec["activeDeadlineSeconds"]) == ([{"name": "one"}, {"name": "two"}], 5400)
    assert spec["securityContext"] == {"fsGroup": 5}
    assert objects.container_security(settings) == {"runAsUser": 0, "allowPrivilegeEscalation": False}
    assert pod_settings(harness.write("pod.json", json.dumps(settings.document()))) == settings


def test_options_overrule_the_file(harness):
    settings = pod_settings(harness.write("pod.yaml", PASTED), "other", ["spot=false,pool=a"])
    assert (settings.namespace, settings.node_selector["spot"], len(settings.node_selector)) == ("other", "false", 4)


def test_stored_settings_still_open():
    samples = [pod_settings(path) for path in (ROOT / "tests/stored").glob("pod-*.yaml")]
    assert {key for sample in samples for key in sample.model_fields_set} == set(type(samples[0]).model_fields)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("namespace: ml\nnode_selecter: {a: b}", "pod.yaml:2.*did you mean 'node_selector'"),
        ("namespace: My_Space", "pod.yaml:1.*is not a namespace"),
        ("resources: {limits: {memory: 16GB}}", "'16GB' is not a Kubernetes quantity"),
        ("resources: {limits: {nvidia.com/gpu: 1}}", "`gpus` says how many"),
        ("tolerations: [team:Sometimes]", "NoSchedule"),
        ("security_context: {privileged: true}", "unknown key 'privileged'"),
        ("runtime_class: a\nruntimeClass: b", "twice"),
        ("deadline: 600", "write it with a unit"),
        ("version: 2", "reads version 1"),
        ("- namespace", "expected a mapping"),
    ],
)
def test_mistake_in_the_settings_is_named_with_its_place(harness, text, said):
    with pytest.raises(InputError, match=said):
        pod_settings(harness.write("pod.yaml", text))


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"target": "k8s:", "image": "a"}, "k8s:CONTEXT"),
        ({"target": "k8s:a"}, "no image to qualify"),
        ({"target": "k8s:a", "image": "a", "gpus": selection.parse("device=0")}, "picks a pod's GPUs"),
        ({"image": "a", "pod": pod_settings(None, "ml")}, "are for a cluster"),
    ],
)
def test_request_that_cannot_work_is_refused(options, said):
    with pytest.raises(InputError, match=said):
        prepare(Request(discover=True, **options), Secrets())


def contexts(harness, server, **user):
    config = kubeconfig(dict.fromkeys(("east", "west"), (server, None, "tok3n-of-the-user", "ml")))
    for entry in config["clusters"]:
        del entry["cluster"]["certificate-authority"]
    for entry in config["users"] if user else ():
        entry["user"] = user
    return {"KUBECONFIG": str(harness.write("kubeconfig", json.dumps(config)))}


def test_unreachable_cluster_is_named_and_no_registry_is_asked(harness):
    server = f"https://127.0.0.1:{free_port()}"
    with socket.create_server(("127.0.0.1", 0)) as registry:
        image = f"127.0.0.1:{registry.getsockname()[1]}/trainer"
        run = harness.qualify(image, None, "--target", "k8s:east", env=contexts(harness, server)).expect(2)
        registry.setblocking(False)
        with pytest.raises(BlockingIOError):
            registry.accept()
    assert run.report["reason"] == f"the cluster 'east' is unreachable at {server}: Connection refused"
    assert "tok3n" not in run.everything()


def test_cluster_that_accepts_and_never_answers_is_named(harness, monkeypatch):
    monkeypatch.setattr(connection, "CONTACT_SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        monkeypatch.setenv("KUBECONFIG", contexts(harness, f"https://127.0.0.1:{mute.getsockname()[1]}")["KUBECONFIG"])
        with pytest.raises(HarnessError, match="the cluster 'west'"):
            connection.connect("west")


def test_unknown_context_lists_the_known_ones(harness, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", contexts(harness, "https://127.0.0.1:1")["KUBECONFIG"])
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    with pytest.raises(InputError, match=r"no context named 'north' .* the known ones are: east, west$"):
        connection.connect("north")


def test_failed_credential_plugin_is_quoted(harness, monkeypatch):
    plugin = {"apiVersion": "v1", "command": sys.executable, "args": ["-c", "exit('your login has expired')"]}
    monkeypatch.setenv("KUBECONFIG", contexts(harness, f"https://127.0.0.1:{free_port()}", exec=plugin)["KUBECONFIG"])
    with pytest.raises(HarnessError, match=r"the context 'east' cannot be used.*your login has expired"):
        connection.connect("east")


@pytest.mark.parametrize("text", ["users: [token: s3cret\n", "[1, 2]", "contexts: 5", "contexts: [{}]", "\0"])
def test_broken_kubeconfig_is_named_and_not_quoted(harness, monkeypatch, text):
    monkeypatch.setenv("KUBECONFIG", str(harness.write("kubeconfig", text)))
    with pytest.raises(InputError, match=str(harness.folder / "kubeconfig")) as caught:
        connection.connect("east")
    assert "s3cret" not in caught.value.message


@pytest.mark.parametrize("user", [{"token": "s3cret\n"}, {"tokenFile": "token"}])
def test_token_that_ends_in_a_newline_is_sent_without_it(harness, monkeypatch, user):
    harness.write("token", "s3cret\r\n")
    monkeypatch.setenv("KUBECONFIG", contexts(harness, "https://127.0.0.1:1", **user)["KUBECONFIG"])
    assert list(credentials.load("east").headers().values()) == ["Bearer s3cret"]


@pytest.mark.parametrize(
    ("user", "cluster", "said"),
    [
        ({"user": {"token": "s3cret\nwrapped"}}, {}, "token has a line break"),
        ({"user": {"token": "s3cret…"}}, {}, "a character that no token has"),
        ({"user": None, "token": "s3cret"}, {}, "Expected key user in .*kubeconfig$"),
        ({"user": {"token": "s3cret", "as": "bob"}}, {}, "impersonates"),
        ({"user": {"token": "t"}}, {"proxy-url": "socks5://me:s3cret@127.0.0.1:1"}, "SOCKS"),
    ],
)
@pytest.mark.filterwarnings("ignore:SOCKS support")
def test_context_that_cannot_work_is_explained_without_its_secret(harness, monkeypatch, user, cluster, said):
    config = {
        "clusters": [{"name": "c", "cluster": {"server": f"https://127.0.0.1:{free_port()}", **cluster}}],
        "users": [{"name": "u", **user}],
        "contexts": [{"name": "east", "context": {"cluster": "c", "user": "u"}}],
    }
    monkeypatch.setenv("KUBECONFIG", str(harness.write("kubeconfig", json.dumps(config))))
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(HarnessError, match=said) as caught:
        connection.connect("east")
    assert "s3cret" not in caught.value.message
