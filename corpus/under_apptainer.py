"""Runs `restricted` with `like: apptainer` on Docker and under the real Apptainer, and compares what they find."""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.support.apptainer import User, ordinary_user
from tests.support.images import connect
from tests.support.registry import Registry, running_registry

Found = dict[str, tuple[str, list[str]]]  # by check, its status and the subjects of its findings


@dataclass(frozen=True)
class Comparison:
    name: str
    imitated: Found
    real: Found

    @property
    def agrees(self) -> bool:
        """Two runs that could not tell do not agree."""
        statuses = {status for status, _ in self.real.values()}
        return self.imitated == self.real and "error" not in statuses and statuses != {"skipped"}

    def __str__(self) -> str:
        def said(found: Found) -> str:
            return ", ".join(f"{check} {status}" for check, (status, _) in found.items())

        differs = f"DIFFERENT: Docker has {self.imitated}, and Apptainer {self.real}"
        return f"{self.name:44} {said(self.real) if self.agrees else differs}"


@dataclass(frozen=True)
class Site:
    """As on a cluster: the user has Apptainer and no Docker, and takes the image from a registry."""

    user: User
    registry: Registry

    def compare(self, name: str, tag: str, proof: str, out: Path) -> Comparison:
        keys = {"imports": {"modules": "all"}, "proof": {"run": proof.replace("${", "$${")}}
        checks = [{"id": check, "kind": "restricted", "like": "apptainer", **keys[check]} for check in keys]
        folder, imitated, real = self.user.new_folder(), out / f"{name}.imitated", out / f"{name}.apptainer"
        (scenario := folder / "scenario.yaml").write_text(json.dumps({"version": 1, "name": "like", "checks": checks}))
        scenario.chmod(0o644)
        options = ["qualify", "--scenario", str(scenario), "--gpu", "off", "--image"]
        for old in (imitated, real):
            shutil.rmtree(old, ignore_errors=True)
        subprocess.run([sys.executable, "-m", "harness", *options, tag, "--out", imitated], stdout=subprocess.DEVNULL)
        options += [self._pushed(name, tag), "--target", "apptainer", "--out", "out"]
        env = {"APPTAINER_CACHEDIR": str(folder)}
        self.user.start("harness", *options, cwd=folder, env=env, stdout=subprocess.DEVNULL, stderr=None).wait()
        shutil.copytree(folder / "out", real)
        shutil.rmtree(folder)
        return Comparison(name, _found(imitated), _found(real))

    def _pushed(self, name: str, tag: str) -> str:
        repository = f"{self.registry.address}/corpus"
        with closing(connect()) as engine:
            engine.api.tag(tag, repository, name)
            try:
                said = list(engine.api.push(repository, name, stream=True, decode=True))
            finally:
                engine.api.remove_image(f"{repository}:{name}", noprune=True)
        if errors := [line["error"] for line in said if "error" in line]:
            sys.exit(f"the push of {name} failed: {errors[0]}")
        return f"{repository}:{name}"


@contextmanager
def site() -> Iterator[Site]:
    with (
        tempfile.TemporaryDirectory() as storage,
        running_registry(Path(storage), auth=None) as registry,
        ordinary_user(Path(tempfile.mkdtemp())) as user,
    ):
        yield Site(user, registry)


def _found(out: Path) -> Found:
    checks = json.loads((out / "report.json").read_text())["checks"]
    return {check["id"]: (check["status"], sorted(each["subject"] for each in check["problems"])) for check in checks}
