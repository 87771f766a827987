"""Runs the harness against the real engine, with a stand-in for NVIDIA's container toolkit or AMD's driver.

The engine is given each request for GPUs as it is, and what it recorded goes to a file. The container
that then starts has, in the request's place, what the toolkit would have put there.
"""

import json
import os
import sys
from pathlib import Path

import docker


def with_toolkit(harness, serves=("request",), info=None, gives_nodes=True, refusal=None):
    """Returns a function that reads the containers that asked for GPUs."""
    record = harness.write("asked.jsonl", "")
    harness.command = [sys.executable, __file__]
    settings = {"serves": serves, "info": info or {}, "gives_nodes": gives_nodes, "refusal": refusal}
    harness.env["TOOLKIT"] = json.dumps({**settings, "record": str(record)})
    return lambda: [json.loads(line) for line in record.read_text().splitlines()]


def with_amdgpu(harness):
    """The host's files are the engine's own, and no longer under HARNESS_HOST_ROOT."""
    harness.write("withheld/kfd/kfd/topology/nodes/1/name", "")
    harness.command = [sys.executable, __file__]
    harness.env["AMDGPU"] = harness.env.pop("HARNESS_HOST_ROOT")


def _install_amdgpu(root):
    real_create = docker.APIClient.create_container_from_config

    def create(api, config, name=None, platform=None):
        host = config["HostConfig"]
        may_use = any(device["PathOnHost"].startswith("/dev/dri") for device in host.get("Devices", []))
        shown = Path(root, "sys/class") if may_use else Path(root).with_name("withheld")
        devices = [{**device, "PathOnHost": root + device["PathOnHost"]} for device in host.get("Devices", [])]
        host = {**host, "Devices": devices, "Binds": [f"{shown}:/sys/class:ro"]}
        return real_create(api, {**config, "HostConfig": host}, name, platform)

    docker.APIClient.create_container_from_config = create


def _install_toolkit(serves, info, gives_nodes, refusal, record):
    real_create, real_info = docker.APIClient.create_container_from_config, docker.APIClient.info

    def create(api, config, name=None, platform=None):
        host = config["HostConfig"]
        if host.get("DeviceRequests"):
            route = {"nvidia": "request", "cdi": "cdi"}[host["DeviceRequests"][0]["Driver"]]
            created = real_create(api, config)["Id"]
            recorded = api.inspect_container(created)
            api.remove_container(created, v=True)
        elif host.get("Runtime") == "nvidia":  # an engine records no runtime that it lacks
            route, recorded = "runtime", {"HostConfig": host, "Config": config}
        else:
            return real_create(api, config, name, platform)
        with Path(record).open("a") as file:
            print(json.dumps({"route": route, **recorded["HostConfig"], "Env": recorded["Config"]["Env"]}), file=file)
        if refusal and route == "request":
            raise docker.errors.APIError(refusal, explanation=refusal)
        host = {**host, "Runtime": "runc", "DeviceRequests": []}
        if route not in serves:
            host["DeviceRequests"] = [{"Driver": f"no-{route}", "Count": -1, "Capabilities": [["gpu"]]}]
        elif gives_nodes:
            node = {"PathOnHost": os.devnull, "PathInContainer": "/dev/nvidiactl", "CgroupPermissions": "rwm"}
            host["Devices"] = [*host.get("Devices", []), node]
        return real_create(api, {**config, "HostConfig": host}, name, platform)

    docker.APIClient.create_container_from_config = create
    docker.APIClient.info = lambda api: {**real_info(api), "CDISpecDirs": [], "Runtimes": {}, **info}


if __name__ == "__main__":
    sys.path.pop(0)  # this folder's modules are not top-level ones
    from harness.cli.main import main
    from harness.targets.docker import early_start

    early_start.where_it_fits = lambda *_: None  # it speaks to the engine past the stand-in

    if "AMDGPU" in os.environ:
        _install_amdgpu(os.environ["AMDGPU"])
    else:
        _install_toolkit(**json.loads(os.environ["TOOLKIT"]))
    main()
