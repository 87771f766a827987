"""The first process of the second engine's namespaces. Its network has a loopback and a bridge, and no way out."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.support.namespaces import background, reap_for_ever, run, settle_in


def _serve(folder, path):
    subprocess.call(["dockerd", f"--config-file={folder / 'daemon.json'}"], env={"PATH": path})
    os._exit(1)


def main(folder, settings):
    settle_in(folder / "disk", settings["hierarchies"])
    run("mount", "--make-rshared", "/")
    run("ip", "link", "set", "lo", "up")
    config = {
        "features": {"containerd-snapshotter": True},
        "hosts": [f"unix://{folder / 'docker.sock'}"],
        "data-root": str(folder / "disk/docker"),
        "iptables": False,
    }
    (folder / "daemon.json").write_text(json.dumps(config))
    background(_serve, folder, settings["path"])
    reap_for_ever()


if __name__ == "__main__":
    main(Path(sys.argv[1]), json.loads(sys.argv[2]))
