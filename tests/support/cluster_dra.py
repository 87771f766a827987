"""GPUs under dynamic resource allocation. The classes, slices, scheduler and kubelet are real; the devices are not."""

import os
import secrets
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support.downloads import cached, pip
from tests.support.sharing import alone

API = "resource.k8s.io/v1"
NVIDIA, AMD = "gpu.nvidia.com", "gpu.amd.com"
_GRPC = "grpcio==1.86.1"
# As the vendors' charts install them, and one that no device here meets.
_CLASSES = {
    NVIDIA: f"device.driver == '{NVIDIA}' && device.attributes['{NVIDIA}'].type == 'gpu'",
    "mig.nvidia.com": f"device.driver == '{NVIDIA}' && device.attributes['{NVIDIA}'].type == 'mig'",
    AMD: f"device.driver == '{AMD}'",
    "unmet": "device.driver == 'gpu.example.com'",
}


@contextmanager
def drivers(cluster):
    """Installs both vendors' drivers. As with `cluster.gpus()`, one test at a time has them."""
    library = cached("pip", (_GRPC, sys.version_info[:2]), lambda folder: pip("install", "--target", folder, _GRPC))
    registry = cluster.folder / "disk/lib/kubelet/plugins_registry"
    argv = [sys.executable, "-P", Path(__file__).with_name("cluster_dra_plugin.py"), registry, NVIDIA, AMD]
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": {**os.environ, "PYTHONPATH": str(library)}}
    for name, rule in _CLASSES.items():
        spec = {"selectors": [{"cel": {"expression": rule}}]}
        cluster.apply({"apiVersion": API, "kind": "DeviceClass", "metadata": {"name": name}, "spec": spec})
    with alone(cluster.folder, "node"), subprocess.Popen(argv, **options) as plugin:
        assert [plugin.stdout.readline() for _ in range(2)] == [b"registered\n"] * 2
        yield


@contextmanager
def published(cluster, node, driver, types, generation=1):
    """A ResourceSlice with a device of each type."""
    name = f"slice-{secrets.token_hex(4)}"
    spec = {
        "driver": driver,
        "nodeName": node,
        "pool": {"name": node, "generation": generation, "resourceSliceCount": 1},
        "devices": [{"name": f"{kind}-{n}", "attributes": {"type": {"string": kind}}} for n, kind in enumerate(types)],
    }
    cluster.apply({"apiVersion": API, "kind": "ResourceSlice", "metadata": {"name": name}, "spec": spec})
    try:
        yield
    finally:
        cluster.request("DELETE", f"/apis/{API}/resourceslices/{name}")


def claims_in(namespace):
    return namespace.cluster.api("GET", f"/apis/{API}/namespaces/{namespace.name}/resourceclaims")["items"]
