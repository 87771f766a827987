"""Runs on the test cluster. They mostly wait for the kubelet, so a module starts all of its own at once."""

import json
import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from urllib.parse import urlencode

import websocket

from tests.support.cli import eventually

HOLD = "- {id: held, kind: command, run: 'touch /tmp/begun; until test -e /tmp/go; do sleep 0.2; done', timeout: 10m}"
AFTER = "- {id: after, kind: command, run: 'true', fresh: true}"
HUNGRY = "- {id: hungry, kind: command, run: [python3, -c, 'b = b\"x\" * 2**30']}"
# For a run whose folder has a stand-in for libcuda in driver/.
KERNEL = "{id: device, kind: gpu, env: {LD_LIBRARY_PATH: /driver}"
TOP = "accelerator: cuda\ncontainer: {mounts: [{source: driver, target: /driver}]}"

TRUE = "- {id: runs, kind: command, run: ['true']}"


def start(harness, namespace, image, checks, *args, top="", pod=None, env=None):
    """Returns the process, and a function that waits for its Run."""
    word = secrets.token_hex(4)
    options = ["--target", "k8s:test", "--image", image, "--out", f"out-{word}"]
    options += ["--gpu", "off"]  # another worker may be lending the node GPUs; a later --gpu overrules this
    options += ["--scenario", harness.scenario(checks, top)] if checks else []
    options += ["--pod", harness.write(f"pod-{word}.json", json.dumps(pod))] if pod else []
    process = harness.start("qualify", *options, *args, env={**namespace.env, **(env or {})})
    return process, lambda: harness.finish(process, f"out-{word}")


def qualify(*args, **options):
    return start(*args, **options)[1]()


class Together:
    """Calls the functions side by side. Each test takes one result, and fails only if that one did."""

    def __init__(self, functions, most=6):
        with ThreadPoolExecutor(most) as pool:
            self._futures = {name: pool.submit(function) for name, function in functions.items()}

    def __getitem__(self, name):
        return self._futures[name].result()


def running_pod(namespace, matches=lambda pod: True):
    def find():
        for pod in namespace.pods():
            states = [*pod["status"].get("initContainerStatuses", ()), *pod["status"].get("containerStatuses", ())]
            if matches(pod) and any("running" in status["state"] for status in states):
                return pod
        return None

    return eventually(find, 300)


def has_gpus(pod):
    return any("/gpu" in name for name in pod["spec"]["containers"][0]["resources"].get("limits", {}))


def notes(run):
    return "\n".join(run.report["notes"])


def run_in(namespace, pod, container, script):
    """Whether the script succeeded, as `kubectl exec` would run it."""
    cluster = namespace.cluster
    query = urlencode({"container": container, "command": ["sh", "-c", script], "stdout": "true"}, doseq=True)
    url = f"{cluster.server.replace('http', 'ws')}{namespace.path}/pods/{pod}/exec?{query}"
    options = {"subprotocols": ["v4.channel.k8s.io"], "sslopt": {"ca_certs": str(cluster.certificate)}}
    with suppress(websocket.WebSocketException):
        header = {"Authorization": f"Bearer {cluster.token}"}
        with closing(websocket.create_connection(url, 120, header=header, http_no_proxy=["*"], **options)) as opened:
            return any(b'"Success"' in frame for frame in iter(opened.recv, ""))
    return False


def begun(namespace, matches=lambda pod: True):
    """The pod, once the command of HOLD runs in it."""
    pod = running_pod(namespace, matches)
    eventually(
        lambda: run_in(namespace, pod["metadata"]["name"], "image", "test -e /tmp/begun") or time.sleep(0.5), 300
    )
    return pod
