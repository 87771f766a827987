"""A small working tree and its points, for tests to break in one way."""

import json

import yaml

from harness.preflight.run import preflight
from harness.preflight.tree import MULTI_NODE, RUNNERS, SINGLE_NODE
from harness.preflight.variants import merge

IMAGE = "registry.example.com/lab/server:1"
CLUSTERS = """
labels:
  cluster:east: [e0, e1]
  cluster:west: [w0]
  anywhere: [e0, w0]
  eastern: [e1]
  orphans: [x0]
clusters:
  east: {slurm: {srt-slurm: {container-aliases: [shared, east-only], nginx-aliases: [proxy]}}}
  west: {slurm: {srt-slurm: {container-aliases: [shared]}}}
"""


def recipe(engine="sglang", args=None, env=None, role=None, **top):
    working = {
        "engine": engine,
        "model": {"path": "hf:lab/model", "container": IMAGE, "precision": "fp8"},
        "roles": {"agg": {"nodes": 1, "workers": 1, "gpus": 4, "args": {"tensor-parallel-size": 4}}},
        "benchmark": {
            "type": "custom",
            "env": {"MODEL": "lab/model", "ISL": "512", "OSL": 64, "RANDOM_RANGE_RATIO": 0.8, "USE_CHAT_TEMPLATE": "false"},
        },
    }  # fmt: skip
    changes = {"roles": {"agg": {"args": args or {}, **(role or {})}}, "benchmark": {"env": env or {}}}
    return merge(merge(working, changes), top)


def single(selector="", **changes):
    working = {
        "srt-recipe": f"{SINGLE_NODE}/r.yaml{selector}", "image": IMAGE, "framework": "sglang", "model": "lab/model",
        "precision": "fp8", "tp": 4, "ep": 1, "conc": 8, "spec-decoding": "none", "isl": 512, "osl": 64,
    }  # fmt: skip
    return merge(working, {name.replace("_", "-"): value for name, value in changes.items()})


def multi(*settings, **changes):
    prefill = {"additional-settings": list(settings or ["CONFIG_FILE=recipes/r.yaml"])}
    return {"image": IMAGE, "runner": "cluster:east", "prefill": prefill, **changes}


class Sweep:
    def __init__(self, root):
        self.root = root
        self.write(RUNNERS, CLUSTERS)

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else yaml.safe_dump(content))
        return path

    def recipe(self, content, name="r.yaml"):
        """For both kinds of point."""
        for folder in (SINGLE_NODE, MULTI_NODE):
            self.write(f"{folder}/{name}", content)
        return self

    def problems(self, *points, qualified=None):
        return preflight(json.dumps(points).encode(), self.root, qualified)

    def kinds(self, *points, **options):
        return [problem.finding.kind for problem in self.problems(*points, **options)]
