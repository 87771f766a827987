"""Which GPUs the kernel knows. /proc and /sys show the engine's host from inside any container."""

from __future__ import annotations

import errno
import os
import re

from ..filesystem import names_or_empty, text_or_empty

# PCI vendor, and the classes of its GPUs: VGA and 3D controllers; other display controllers and accelerators.
_PCI = {"cuda": ("0x10de", ("0x0300", "0x0302")), "rocm": ("0x1002", ("0x0380", "0x1200"))}
_NODES = r"/dev/(nvidia(\d+|ctl|-uvm)|kfd|dri/renderD\d+)"


def detect(root: str) -> dict[str, object]:
    root = root.rstrip("/")
    version = re.search(r"\b\d{3}\.\d+(\.\d+)?\b", text_or_empty(f"{root}/proc/driver/nvidia/version"))
    return {
        "cuda": {
            "gpus": _nvidia_gpus(root),
            "driver": version.group() if version else None,
            "on_bus": _on_bus(root, "cuda"),
            "has_nodes": any(os.path.exists(f"{root}/dev/{node}") for node in ("nvidiactl", "dxg")),
        },
        "rocm": {
            "gpus": _amd_gpus(root),
            "driver": text_or_empty(f"{root}/sys/module/amdgpu/version").strip() or None,
            "on_bus": _on_bus(root, "rocm"),
            "has_nodes": os.path.exists(f"{root}/dev/kfd"),
        },
    }


def nodes(root: str) -> dict[str, object]:
    """The GPU device nodes that exist, and what this user may do with each."""
    root = root.rstrip("/")
    paths = [f"{folder}/{name}" for folder in ("/dev", "/dev/dri") for name in names_or_empty(root + folder)]
    return {path: _node(root + path) for path in paths if re.fullmatch(_NODES, path)}


def _node(path: str) -> dict[str, object]:
    state = "usable"
    if not os.access(path, os.R_OK | os.W_OK):  # only then is it opened: opening wakes the GPU, and a sick one hangs
        try:
            os.close(os.open(path, os.O_RDWR))
        except OSError as error:
            state = "denied" if error.errno == errno.EACCES else "withheld"  # by its mode, or by the device cgroup
    return {"state": state, "gid": os.lstat(path).st_gid}


def _nvidia_gpus(root: str) -> list[dict[str, object]]:
    folder = f"{root}/proc/driver/nvidia/gpus"
    gpus: list[dict[str, object]] = []
    for address in names_or_empty(folder):  # in bus order, as nvidia-smi and the container toolkit number them
        lines = dict(
            re.findall(r"^([\w ]+):[ \t]*(.+)", text_or_empty(f"{folder}/{address}/information"), re.MULTILINE)
        )
        if lines.get("GPU Excluded") == "Yes":
            continue
        minor, uuid = lines.get("Device Minor", ""), lines.get("GPU UUID", "?")
        ids = [text_or_empty(f"{root}/sys/bus/pci/devices/{address}/{part}").strip() for part in ("vendor", "device")]
        gpus.append(
            {
                "name": lines.get("Model", "NVIDIA GPU"),
                "node": f"/dev/nvidia{minor}" if minor.isdigit() else None,
                "uuid": None if "?" in uuid else uuid,  # question marks until the GPU has first been used
                "pci_id": ":".join(each[2:] for each in ids) if all(ids) else None,
            }
        )
    return gpus


def _amd_gpus(root: str) -> list[dict[str, object]]:
    folder = f"{root}/sys/class/kfd/kfd/topology/nodes"
    gpus: list[dict[str, object]] = []
    for node in sorted(filter(str.isdigit, names_or_empty(folder)), key=int):
        pairs = re.findall(r"^(\w+) (\d+)$", text_or_empty(f"{folder}/{node}/properties"), re.MULTILINE)
        properties = {name: int(value) for name, value in pairs}
        if properties.get("simd_count") and "drm_render_minor" in properties:  # a CPU is a node too
            target = properties.get("gfx_target_version", 0)
            name = f"gfx{target // 10000}{target // 100 % 100:x}{target % 100:x}"
            ids = [properties.get(part, 0) for part in ("vendor_id", "device_id")]
            gpus.append(
                {
                    "name": name,
                    "architecture": name,
                    "node": f"/dev/dri/renderD{properties['drm_render_minor']}",
                    "uuid": f"GPU-{properties['unique_id']:016x}" if properties.get("unique_id") else None,
                    "pci_id": ":".join(f"{each:04x}" for each in ids) if all(ids) else None,
                }
            )
    return gpus


def _on_bus(root: str, accelerator: str) -> int:
    vendor, classes = _PCI[accelerator]
    folder = f"{root}/sys/bus/pci/devices"
    return sum(
        text_or_empty(f"{folder}/{address}/vendor").strip() == vendor
        and text_or_empty(f"{folder}/{address}/class").startswith(classes)
        for address in names_or_empty(folder)
    )
