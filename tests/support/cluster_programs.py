"""Fetches the programs of a Kubernetes node, installing nothing."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.downloads import conda_environment, debian_packages, debian_program

KUBERNETES = "1.34"
_ON_THE_HOST = ("containerd", "containerd-shim-runc-v2", "ctr", "runc", "ip", "unshare", "mount")
_FROM_CONDA = ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet")
_FROM_DEBIAN = {
    "docker-registry": ("docker-registry", "usr/bin/docker-registry"),
    "etcd": ("etcd-server", "usr/bin/etcd"),
    "ptp": ("containernetworking-plugins", "usr/lib/cni/ptp"),
}


def programs():
    """Each program's path, by its name."""
    if os.geteuid():
        pytest.skip("a Kubernetes node needs root")
    if missing := [name for name in (*_ON_THE_HOST, "micromamba") if not shutil.which(name)]:
        pytest.skip(f"a Kubernetes node needs {', '.join(missing)}")
    with ThreadPoolExecutor() as pool:
        conda = pool.submit(conda_environment, *(f"kubernetes-{part}={KUBERNETES}" for part in ("server", "node")))
        found = {name: debian_program(*source) for name, source in _FROM_DEBIAN.items()}
        # Never the one on PATH, which may not be static.
        found["busybox"] = next(debian_packages("busybox-static").glob("**/bin/busybox"))
        found.update({name: conda.result() / "bin" / name for name in _FROM_CONDA})
    return {name: str(path) for name, path in found.items()}
