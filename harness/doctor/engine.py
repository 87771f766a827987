"""The engine, its builder and its disk."""

import os
import socket
from collections.abc import Sequence

from pydantic import JsonValue

from harness.doctor import space, trial
from harness.doctor.findings import Finding, failed, passed, problem, warned
from harness.doctor.options import Threshold
from harness.image import buildkit
from harness.image.engine import Engine
from harness.model.errors import HarnessError

_CALL_SECONDS = 60
_CONTAINERD_ROOT = "/var/lib/containerd"
_FREE_THE_ENGINES_DISK = (
    "see what takes it with `docker system df`; then `docker builder prune` or `docker image prune`"
)


def connect() -> Engine | Finding:
    try:
        engine = Engine(otherwise="check only folders with --cache-dir")
    except HarnessError as error:
        fix = error.fix or ""
        return failed(problem("no Docker engine answers", "an engine that this user can reach", error.message, fix))
    engine.api.timeout = _CALL_SECONDS
    return engine


def is_local(engine: Engine) -> bool:
    """Whether it shares this kernel, and so these GPUs."""
    scheme, separator, rest = engine.address.partition("://")
    return not separator or "unix" in scheme or rest.startswith(("localhost:", "127.", "[::1]"))


def check(engine: Engine) -> Finding:
    info = engine.info
    facts: dict[str, JsonValue] = {
        "address": engine.address,
        "version": info.get("ServerVersion"),
        "api_version": engine.api.api_version,
        "platform": f"{info.get('OSType')}/{engine.architecture}",
        "storage_driver": info.get("Driver"),
        "runtimes": [*sorted(info.get("Runtimes") or ())],
        "started_a_container": False,
    }
    name = f"engine {facts['version']} ({facts['platform']}, {facts['storage_driver']})"
    if info.get("OSType") != "linux":
        fix = "switch the engine to Linux containers"
        return failed(problem("the engine does not run Linux containers", "a Linux engine", name, fix), facts)
    tried = trial.start(engine)
    if tried.refusal:
        expected = "a container with no image starts and runs the engine's own init program"
        if tried.proves_nothing:
            fix = "prove it with a real image: harness qualify --image REF"
            return warned(problem(f"{name} answers, but no container was tried", expected, tried.refusal, fix), facts)
        fix = "read the engine's log (journalctl -u docker), fix what it names, and restart the engine"
        return failed(problem("the engine answers, but cannot start a container", expected, tried.refusal, fix), facts)
    facts["started_a_container"] = True
    if facts["storage_driver"] == "vfs":
        fix = "put the engine's data on ext4 or xfs, so that it can use overlay2"
        summary = "the engine copies the whole image for every container"
        return warned(problem(summary, "a storage driver with layers, such as overlay2", "vfs", fix), facts)
    return passed(f"{name} started a container", facts)


def check_builder(clients: Sequence[str]) -> Finding:
    client = None if buildkit.is_switched_off() else buildkit.find_client(among=clients)
    if client:
        words = f"BuildKit, through {client.path}" + (" buildx" if client.has_buildx else "")
        return passed(words, {"builder": "buildkit", "client": client.path, "buildx": client.has_buildx})
    if buildkit.is_switched_off():
        found, fix = "DOCKER_BUILDKIT=0", "unset DOCKER_BUILDKIT"
    elif clients:
        found, fix = f"no buildx plugin for {clients[0]}", "install Docker's buildx plugin"
    else:
        found, fix = "no docker client on PATH", "install the docker client and its buildx plugin"
    summary = "only the classic builder, which has no `RUN --mount`, secrets or cache export"
    facts: dict[str, JsonValue] = {"builder": "classic", "client": None, "buildx": False}
    return warned(problem(summary, "a docker client that has BuildKit", found, fix), facts)


def check_disk(engine: Engine, threshold: Threshold) -> Finding:
    """The engine's API does not tell its free space, so the disk has to be in sight."""
    root, host = engine.info.get("DockerRootDir") or "", engine.info.get("Name")
    if not is_local(engine) or host != socket.gethostname():
        found = f"the engine keeps its data on {host}, and this is {socket.gethostname()}"
    else:
        roots = [root, _CONTAINERD_ROOT] if engine.has_containerd_store and os.path.isdir(_CONTAINERD_ROOT) else [root]
        try:
            return space.check([space.Place(path, _FREE_THE_ENGINES_DISK) for path in roots], threshold)
        except OSError as error:
            found = f"{root}: {error.strerror}"
    fix = "run doctor on the engine's own host, outside any container"
    unseen = problem("the engine's disk could not be measured", f"{root} in sight", found, fix)
    return (failed if threshold.was_given else warned)(unseen, {"disks": []})
