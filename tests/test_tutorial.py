"""Runs docs/tutorial.md as a reader would: each `sh` block, in order, against a real engine and registry."""

import json
import re
import subprocess
import sys
import urllib.request
from pathlib import Path

from tests.support.registry import running_registry
from tests.support.sharing import ROOT

# A block of commands, and the output that the page shows for it, if any.
STEPS = re.findall(r"```sh\n(.*?)```(?:\n\n```text\n(.*?)```)?", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
MANIFESTS = "application/vnd.docker.distribution.manifest.v2+json, application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json"


def as_script(block):
    """Every command must succeed, or else exit as its comment says."""
    return re.sub(r"^(.*?) +# exits (\d)$", r'code=0; \1 || code=$?; test "$code" = \2', block, flags=re.MULTILINE)


def test_tutorial_goes_from_a_first_verdict_to_a_promoted_tag(harness, images, tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("registry"), auth=None) as registry:
        prefix = images.name("tutorial", registry.address)
        path = f"{Path(sys.executable).parent}:{harness.env['PATH']}"
        env = {**harness.env, "PATH": path, "BASE": images.base, "REGISTRY": prefix}
        for block, shown in STEPS:
            options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "timeout": 600}
            run = subprocess.run(["sh", "-ec", as_script(block)], cwd=harness.folder, env=env, **options)
            assert run.returncode == 0, f"{block}\n{run.stdout}"
            for line in shown.splitlines():
                pattern = ".*".join(map(re.escape, line.split("…")))
                assert re.search(f"^{pattern}$", run.stdout, re.MULTILINE), f"{line}\nis not in\n{run.stdout}"

        url = f"http://{registry.address}/v2/{prefix.partition('/')[2]}/trainer/manifests/stable"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(urllib.request.Request(url, headers={"Accept": MANIFESTS})) as answer:
            promoted = answer.headers["Docker-Content-Digest"]
    assert promoted == json.loads((harness.folder / "harness-out/report.json").read_text())["subject"]["digest"]
