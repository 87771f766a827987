"""Which report a nightly job is compared with."""

import json
import uuid

from harness.history.observation import Series
from harness.history.slowness import Sensitivity
from harness.history.store import History
from harness.nightly.baseline import Source
from harness.registry.connection import Settings
from tests.support.nights import reports, run_night, write_plan
from tests.support.registry import free_port
from tests.support.runs import past_report

COMPARES = "{kind: file, path: /data}, {id: baseline, kind: baseline}"


def test_growth_is_held_against_the_promoted_image_and_not_against_last_night(harness, images, registry):
    harness.write("docker/config.json", registry.docker_config())
    harness.env["DOCKER_CONFIG"] = str(harness.folder / "docker")
    harness.write("policy.yaml", "{version: 1, scope: cpu-only}")
    promote = {"to": f"{registry.address}/{uuid.uuid4().hex}:stable", "policy": "policy.yaml"}

    def night(size, code, *args):
        image = images.build(f"FROM scratch\nLABEL {images.label}\nCOPY data /", {"data": bytes(size)})
        entry = json.dumps({"name": "app", "image": image, "pull": "never", "promote": promote})
        plan = f"gpu: off\nimages: [{entry}]\nscenarios: [compares.yaml, plain.yaml]"
        write_plan(harness, plan, compares=COMPARES, plain="{kind: file, path: /data}")
        run_night(harness, *args).expect(code)
        assert len(reports(harness)["app/plain/docker"]["checks"]) == 1
        return reports(harness)["app/compares/docker"]["checks"][-1]

    first = night(1000, 0)
    assert (first["status"], first["summary"].startswith("recorded the baseline")) == ("passed", True)
    assert "against the last run that qualified" in night(1100, 0, "--apply")["summary"]
    assert f"against the run promoted to {promote['to']}" in night(1300, 0)["summary"]
    crept = night(1400, 1, "--apply")
    assert (crept["status"], crept["facts"]["size"]) == ("failed", {"before": 1100, "after": 1400})


def test_only_a_qualified_run_of_the_same_job_serves_and_a_registry_that_is_down_is_named(tmp_path):
    history, series = History(tmp_path / "history.db"), Series("app", "smoke", "docker")
    history.add(good := past_report(), series, None, Sensitivity())
    history.add(past_report(failed=["sync"]), series, None, Sensitivity())
    history.add(past_report(), Series("app", "smoke", "cluster"), None, Sensitivity())
    found = Source(history, series, f"127.0.0.1:{free_port()}/app:stable", Settings(retries=0)).baseline()
    assert (found.report, "the promoted one is not known" in found.origin) == (good, True)
