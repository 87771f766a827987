"""Time and peak memory of the whole `harness promote` process for an image with one layer of 1 GB.

Needs 6 GB of disk. The registries are Debian's docker-registry, on loopback.
"""

import hashlib
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.support.cli import eventually
from tests.support.evidence import Desk
from tests.support.images import connect
from tests.support.oci import OCI, Pushed, Repo
from tests.support.registry import Registry, running_registry

SIZE = 1_000_000_000
MOST_MEMORY = 150_000_000
# A child inherits its parent's peak memory, so a small process starts the command.
METER = """
import resource, subprocess, sys
code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(code, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)
"""


def write_layer(path: Path) -> dict:
    """Random bytes, so that compression saves nothing."""
    member = tarfile.TarInfo("weights")
    member.size = SIZE
    with tarfile.open(path, "w", copybufsize=1 << 20) as archive, open("/dev/urandom", "rb") as noise:
        archive.addfile(member, noise)
    with path.open("rb") as file:
        digest = f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
    return {"mediaType": OCI[3].removesuffix("+gzip"), "digest": digest, "size": path.stat().st_size}


def push(repo: Repo, path: Path, layer: dict) -> Pushed:
    place = repo.call("POST", "blobs/uploads/").headers["Location"].partition(f"{repo.path}/")[2]
    with path.open("rb") as file:
        repo.call("PUT", f"{place}&digest={layer['digest']}", data=file).raise_for_status()
    config = {"os": "linux", "architecture": "amd64", "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]}}
    return repo.manifest(
        OCI[1], None, "linux/amd64", config=repo.blob(OCI[2], json.dumps(config).encode()), layers=[layer]
    )


def measure(what: str, desk: Desk, report: Path, to: str, expect: int = 0) -> None:
    command = [sys.executable, "-m", "harness", "promote", "--report", report, "--to", to, "--apply", "--retries", "1"]
    command += ["--policy", desk.policy_file("keys: ci.pub")]
    started, env = time.perf_counter(), {**os.environ, "DOCKER_CONFIG": str(desk.folder)}
    done = subprocess.run([sys.executable, "-S", "-c", METER, *command], capture_output=True, text=True, env=env)
    seconds, (code, cpu, memory) = time.perf_counter() - started, map(float, done.stdout.split())
    print(f"{what:<40} {seconds:6.2f}s  {cpu:6.2f}s of CPU  {memory / 1e6:4.0f} MB", flush=True)
    assert code == expect, done.stderr
    assert memory < MOST_MEMORY


def kill_halfway(registry: Registry) -> None:
    eventually(lambda: any(file.stat().st_size > SIZE / 2 for file in registry.folder.rglob("_uploads/*/data")), 600)
    registry.kill()


def main(folder: Path) -> None:
    for name in ("staging", "production"):
        (folder / name).mkdir()
    desk, layer = Desk(folder), write_layer(path := folder / "layer.tar")
    with (
        running_registry(folder / "staging", auth=None) as staging,
        running_registry(folder / "production") as production,
    ):
        (folder / "config.json").write_text(production.docker_config())
        image, target = push(Repo(staging.address), path, layer), Repo(production.address)
        old, report = target.image("stable"), desk.report(image, key="ci")
        threading.Thread(target=kill_halfway, args=[production], daemon=True).start()
        measure("across registries, one killed halfway", desk, report, f"{target.name}:stable", expect=2)
        production.start()
        assert target.pull("stable") == old.digest
        measure("across registries, run again", desk, report, f"{target.name}:stable")
        assert target.digest("stable") == image.digest
        measure("the same digest again", desk, report, f"{target.name}:stable")
        measure("across repositories", desk, report, f"{Repo(staging.address).name}:stable")
        measure("within a repository", desk, report, f"{image.repository}:stable")
        if not (engine := connect()):
            print("no engine answers, so the export of a local image is not measured")
            return
        with path.open("rb") as file:
            image_id = json.loads(engine.api.import_image_from_data(file).splitlines()[-1])["status"]
        try:
            path.unlink()
            local = dict.fromkeys(("repository", "digest", "manifest_digest"))
            local.update(id=image_id, config_digest=image_id, platform=f"linux/{engine.version()['Arch']}")
            measure("from the local engine", desk, desk.report(image, key="ci", subject=local), f"{target.name}:local")
        finally:
            engine.api.remove_image(image_id)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
