"""What other runtimes, policies and networks report, which the test node cannot be made to."""

from types import SimpleNamespace

import pytest
import websocket

from harness.cluster import nodes
from harness.model.container import Container
from harness.model.errors import HarnessError, ImageFault
from harness.model.kubernetes import PodSettings
from harness.prewarm.pod import Pulled, judge
from harness.targets.answers import Identity
from harness.targets.kubernetes import accounts, differences, image, reasons, stream
from harness.targets.kubernetes.launcher import Launcher
from harness.targets.kubernetes.pod_template import PodTemplate
from harness.targets.kubernetes.probes import Probe

INDEX, MANIFEST, OTHER = (f"sha256:{letter * 64}" for letter in "abc")
REPOSITORY = "registry.example.com/trainer"


def pod_with(status, name=f"{REPOSITORY}@{INDEX}"):
    spec = {"nodeName": "gpu-1", "containers": [{"name": "image", "image": name}]}
    return {"metadata": {}, "spec": spec, "status": {"containerStatuses": [{"name": "image", **status}]}}


def confirm(pod, *listings):
    """`listings` are the digests of the node's one image, at each look."""
    answers = ({"status": {"images": [{"names": [f"{REPOSITORY}@{one}" for one in some]}]}} for some in listings)
    pods = SimpleNamespace(latest=lambda _: pod, cluster=SimpleNamespace(get=lambda _: next(answers)))
    Launcher(pods, image.unread(f"{REPOSITORY}@{INDEX}"))._confirm("pod", "image")


def test_image_id_in_bare_hex_is_a_digest():
    confirm(pod_with({"imageID": "a" * 64}))
    assert judge(pod_with({"name": "pull", "imageID": "a" * 64})) == Pulled(INDEX)


def test_another_digest_is_accepted_only_if_the_node_lists_it_for_the_same_image(monkeypatch):
    monkeypatch.setattr(nodes, "time", SimpleNamespace(monotonic=lambda: 0, sleep=lambda _: None))
    status = {"imageID": f"{REPOSITORY}@{MANIFEST}"}
    confirm(pod_with(status), [MANIFEST], [MANIFEST, INDEX])
    with pytest.raises(HarnessError, match="the pod runs"):
        confirm(pod_with(status), [OTHER, INDEX])
    with pytest.raises(HarnessError, match="the pod runs"):
        confirm(pod_with(status, f"{REPOSITORY}@{MANIFEST}"))


def test_pods_of_an_index_that_only_nodes_can_read_keep_to_one_architecture():
    template = PodTemplate(image.unread(f"{REPOSITORY}@{INDEX}", ["arm64", "amd64"]), Container(), PodSettings())
    assert template.spec(["true"])["nodeSelector"] == {nodes.ARCHITECTURE: "arm64"}


@pytest.mark.parametrize(("reason", "error"), [("Unknown", reasons.Disrupted), ("Error", reasons.NotAProgram)])
def test_container_that_its_runtime_lost_is_not_a_python_that_cannot_start(reason, error):
    with pytest.raises(error):
        reasons.raise_if_it_cannot_start(
            pod_with({"state": {"terminated": {"exitCode": 255, "reason": reason}}}), "image"
        )


@pytest.mark.parametrize(
    ("last_frame", "is_the_images"),
    [
        ((websocket.ABNF.OPCODE_BINARY, b'\3{"status":"Success"}'), True),
        ((websocket.ABNF.OPCODE_BINARY, b'\3{"message":"error reading from the kubelet"}'), False),
        ((websocket.ABNF.OPCODE_CLOSE, b""), False),
    ],
)
def test_entrypoint_is_not_blamed_for_a_connection_that_was_cut(last_frame, is_the_images):
    def nothing(*_):
        return None

    socket = SimpleNamespace(
        settimeout=nothing, send_binary=nothing, shutdown=nothing, recv_data=lambda **_: last_frame
    )
    pod = pod_with({"state": {"terminated": {"exitCode": reasons.keeper.ABANDONED}}})
    probe = object.__new__(Probe)
    probe.pod, probe._container, probe._python, probe.ask = "pod", "image", "python3", nothing
    probe._pods = SimpleNamespace(latest=lambda _: pod, explain_death=lambda *_: reasons.death(pod, "image", ""))
    probe._stream = stream.Stream(SimpleNamespace(retrying=lambda _: socket), "pod", "image", [], nothing)
    with pytest.raises(HarnessError) as caught:
        probe.restart_behind(["/start"])
    assert isinstance(caught.value, ImageFault) == is_the_images


@pytest.mark.parametrize(
    ("user", "uid", "name", "meant"),
    [
        ("", 1000, "sky", "root"),
        ("sky", 1000680000, "1000680000", "sky"),
        ("1001:0", 1000, "sky", "1001"),
        ("", 0, None, None),
        ("sky:sky", 1000, "sky", None),
        ("alias", 1000, "sky", None),
    ],
)
def test_pod_that_runs_as_another_user_than_the_images_is_noticed(user, uid, name, meant):
    probe = SimpleNamespace(identity=Identity(uid=uid, user=name), ask=lambda _: 1000)
    assert accounts.replaced(Container(), SimpleNamespace(user=user), probe) == meant


def test_read_only_root_that_the_scenario_did_not_ask_for_is_noted():
    settings = PodSettings.model_validate({"security_context": {"read_only_root_filesystem": True}})
    assert "make the root read-only" in "".join(differences.compare(Container(), settings).notes)
    assert differences.compare(Container(read_only=True), settings).notes == []
