"""Requests and memory of prewarm and of admission, as a cluster grows to 1,000 nodes.

The API server, etcd, RBAC, the registry and the harness are real. The nodes are objects with no machine
behind them, and a stand-in for their kubelets reports each pull as done at once. Needs what the
Kubernetes tests need; fails if growth is more than linear.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from hashlib import sha256
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from tests.support.cluster import Cluster, start, stop  # noqa: E402
from tests.support.cluster_fleet import TAINT, Kubelets, Tiny, node, simulated  # noqa: E402

SIZES = (10, 250, 500, 1000)
# A kubelet lists up to 50 images, which are most of a real node's object.
IMAGES = [
    {"names": [f"{name}@sha256:{sha256(name.encode()).hexdigest()}", f"{name}:v1.2.3"], "sizeBytes": 1 << 30}
    for name in (f"registry.example.com/platform/team/service-{number}" for number in range(50))
]
# The worst case: no node fits, so all are read.
ADMISSION = """
import sys
from harness.cluster import admission, connection
cluster = connection.connect("test")
container = {"name": "c", "image": "none", "resources": {"limits": {"nvidia.com/gpu": "16"}}}
try:
    admission.require_permissions(cluster)
    admission.admit(cluster, {"metadata": {"name": "p"}, "spec": {"containers": [container]}}, 0)
except admission.NotAdmitted as refusal:
    assert "has 8 allocatable nvidia.com/gpu" in refusal.message, refusal.message
else:
    sys.exit("it was admitted")
"""
# A child's ru_maxrss begins at its parent's size, so the child reads its own high-water mark.
MEASURED = """
import atexit, sys
atexit.register(lambda: sys.stderr.write(next(line for line in open("/proc/self/status") if "VmHWM" in line)))
"""
COMMAND = "from harness.cli.main import main; main()"


def served(cluster: Cluster) -> int:
    """By the API server's own count: requests about pods and nodes, without the stand-in's and the kubelet's."""
    lines = cluster.request("GET", "/metrics").text.splitlines()
    counted = [line for line in lines if line.startswith("apiserver_request_total") and 'subresource=""' in line]
    ours = (line for line in counted if 'resource="pods"' in line or ('resource="nodes"' in line and '"LIST"' in line))
    return sum(int(float(line.rpartition(" ")[2])) for line in ours)


def measure(cluster: Cluster, env: dict[str, str], script: str, *args: str) -> tuple[int, float, float, str]:
    before, started = served(cluster), time.monotonic()
    argv = [sys.executable, "-c", MEASURED + script, *args]
    ran = subprocess.run(argv, env={**os.environ, **env}, cwd=ROOT, capture_output=True, text=True)
    seconds = time.monotonic() - started
    assert not ran.returncode, ran.stdout[-2000:] + ran.stderr
    return served(cluster) - before, int(ran.stderr.split()[-2]) / 1024, seconds, ran.stdout


def rows(cluster: Cluster, size: int, image: Tiny) -> dict[str, tuple[int, float, float]]:
    shape = node(capacity={"nvidia.com/gpu": "8"}, images=IMAGES)
    with cluster.namespace() as namespace, simulated(cluster, dict.fromkeys(range(size), shape)) as pool:
        command = ("prewarm", "--image", image.pinned, "--context", "test", "--json")
        command += ("--node-selector", f"pool={pool}", "--toleration", TAINT)
        admission = measure(cluster, namespace.env, ADMISSION)
        dry = measure(cluster, namespace.env, COMMAND, *command, "--dry-run")
        with Kubelets(namespace) as kubelets:
            real = measure(cluster, namespace.env, COMMAND, *command)
        statuses = [one["status"] for one in json.loads(real[3])["contexts"][0]["nodes"]]
        assert statuses == ["warmed"] * size
        assert len({pod["spec"]["nodeName"] for pod in kubelets.seen}) == size
        assert kubelets.most_at_once <= 20
        assert not namespace.pods()
        if kubelets.resumed:
            print(f"the stand-in fell behind and resumed its watch {kubelets.resumed} times, which the count includes")
    return {"admission": admission[:3], "prewarm --dry-run": dry[:3], "prewarm": real[:3]}


def main(folder: Path) -> None:
    cluster = start(folder, owner=os.getpid())
    image, results = Tiny(cluster), {}
    print(f"{'':<18} {'nodes':>6} {'requests':>9} {'peak memory':>12} {'time':>7}")
    for size in SIZES:
        results[size] = rows(cluster, size, image)
        for name, (requests, memory, seconds) in results[size].items():
            print(f"{name:<18} {size:>6} {requests:>9} {memory:>8.0f} MiB {seconds:>6.1f}s", flush=True)
    small, middle, large = SIZES[0], SIZES[2], SIZES[-1]
    for name in results[small]:
        for column, slack in ((0, 10), (1, 5)):
            first, second, last = (results[size][name][column] for size in (small, middle, large))
            line = first + (second - first) * (large - small) / (middle - small)
            assert last <= line * 1.05 + slack, f"{name} grows faster than the nodes do: {first}, {second}, {last}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        try:
            main(Path(scratch))
        finally:
            stop(Path(scratch))
