"""`jit` on each series of Triton. Only `make test-large` runs this: they take gigabytes."""

import json
import sys

import pytest

from tests.support.compilers import site_with

pytestmark = pytest.mark.large

RELEASES = ("2.2.0", "2.3.1", "3.0.0", "3.1.0", "3.2.0", "3.3.1", "3.4.0", "3.6.0", "3.7.1", "3.8.0", "3.9.0")


@pytest.mark.parametrize("release", RELEASES)
def test_triton_compiles_and_names_a_missing_compiler(harness, release):
    """With this machine's gcc and headers."""
    sites = (site_with(f"triton=={release}"), site_with("filelock==3.16.1", "setuptools==75.1.0", "numpy==1.26.4"))
    if release == "2.2.0":  # it imports torch, and needs nothing of it to compile
        sites += (harness.write("site/torch.py", "class version: hip = None").parent,)
    common = {"kind": "jit", "compilers": "triton", "arch": "sm_90", "python": sys.executable}
    env = {"PYTHONPATH": ":".join(map(str, sites))}
    checks = [{"id": "works", **common, "env": env}, {"id": "no-cc", **common, "env": {**env, "CC": "/no/cc"}}]
    run = harness.local(json.dumps(checks)).expect(1)
    assert run["works"]["summary"] == f"triton {release} compiled a kernel and its launcher for sm_90"
    assert [problem["code"] for problem in run["no-cc"]["problems"]] == ["jit.no-compiler"]
