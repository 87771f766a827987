"""Runs docs/tutorial.md as a reader would: each `sh` block, in order, against a real engine and registry."""

import json
import sys
import urllib.request
from pathlib import Path

from tests.support.docs import follow
from tests.support.registry import running_registry

MANIFESTS = "application/vnd.docker.distribution.manifest.v2+json, application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json"


def test_tutorial_goes_from_a_first_verdict_to_a_promoted_tag(harness, images, tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("registry"), auth=None) as registry:
        prefix = images.name("tutorial", registry.address)
        path = f"{Path(sys.executable).parent}:{harness.env['PATH']}"
        env = {**harness.env, "PATH": path, "BASE": images.base, "REGISTRY": prefix}
        follow("docs/tutorial.md", harness.folder, env)

        url = f"http://{registry.address}/v2/{prefix.partition('/')[2]}/trainer/manifests/stable"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(urllib.request.Request(url, headers={"Accept": MANIFESTS})) as answer:
            promoted = answer.headers["Docker-Content-Digest"]
    assert promoted == json.loads((harness.folder / "harness-out/report.json").read_text())["subject"]["digest"]
