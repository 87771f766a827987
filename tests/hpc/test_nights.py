"""Nights on the real Slurm, Apptainer and Kubernetes node, by a user with no Docker."""

import json
import shutil
import signal

from harness.targets.slurm import reasons
from tests.hpc.gpus import give_gpus, give_the_driver
from tests.hpc.small import image, login
from tests.support.cli import eventually
from tests.support.cluster import cluster, namespace
from tests.support.nights import GATED, OUT, jobs, record, reports, run_night, start_night, write_plan

__all__ = ["cluster", "image", "login", "namespace"]

TRUE = "{id: runs, kind: command, run: 'true'}"


def ours(slurm):
    return [job for job in slurm.jobs() if job["name"].startswith("harness-")]


def reach(night, *files):
    eventually(lambda: all(file.exists() for file in files) or night.poll() is not None, 600)
    assert night.poll() is None, night.communicate()
    for file in files:
        file.unlink()


def test_one_digest_fans_out_over_slurm_and_kubernetes_and_is_promoted(slurm, login, images, cluster, namespace):
    pinned = cluster.push(images.base)
    tag, stable = f"{cluster.registry}/images:{cluster.tag(images.base)}", f"{cluster.registry}/{namespace.name}:stable"
    certificate = shutil.copy(cluster.certificate, login.folder)
    login.write("kubeconfig", namespace.kubeconfig.read_text().replace(str(cluster.certificate), certificate))
    login.write("policy.yaml", "{version: 1, scope: cpu-only, targets: [slurm:gpu, k8s:test]}")
    plan = f"""
        gpu: auto
        srun_args: [--time 20, --mem=1G]
        images:
          - {{name: app, image: "{tag}", targets: [slurm, test], promote: {{to: "{stable}", policy: policy.yaml}}}}
          - {{name: stranded, image: "{tag}", targets: slurm-down, promote: {{to: "{stable}-too"}}}}
        scenarios: [{{file: smoke.yaml, gpus: 2}}]
        targets: [{{target: slurm, srun_args: --time=30}}, slurm:down, {{target: k8s:test, gpu: off}}]
    """
    write_plan(login, plan, smoke=TRUE)
    run_night(login, "--apply", env={"KUBECONFIG": str(login.folder / "kubeconfig")}).expect(2)
    found = reports(login)
    on_slurm, on_kubernetes = found["app/smoke/slurm"], found["app/smoke/test"]
    assert (on_slurm["runner"]["node"], on_kubernetes["runner"]["node"]) == (slurm.node, cluster.node)
    assert on_slurm["subject"]["reference"] == on_kubernetes["subject"]["reference"] == pinned
    job = slurm.scontrol("show", "job", on_slurm["runner"]["job"])
    assert [word for word in ("TimeLimit=00:30:00", "mem=1G", "gpu:2") if word not in job] == []
    assert found["stranded/smoke/slurm-down"]["reason"] == "the partition down is down"
    promoted, withheld = record(login)["promotions"]
    assert (promoted["status"], withheld["status"]) == ("promoted", "withheld")
    assert promoted["digest"] == pinned.partition("@")[2]
    assert [trend["step"] for trend in jobs(login)["app/smoke/slurm"]["trends"]] == ["runs"]  # no wait, and no boot
    assert "slurm:gpu, linux/" in login.run("history", "--target", "slurm", "--json").expect(0).stdout
    assert (ours(slurm), namespace.pods()) == ([], [])


def test_preempted_job_runs_again_and_an_interrupted_night_leaves_the_queue_and_resumes(slurm, login, image):
    plan = f"""
        gpu: auto
        images: ["{image}"]
        scenarios: [quick.yaml, gated.yaml]
        targets: [{{target: slurm:gpu, parallel: 1}}]
    """
    write_plan(login, plan, quick=TRUE, gated=GATED)
    reached = login.write("gate/empty", "").with_name("reached")
    reach(night := start_night(login), reached)
    (first,) = ours(slurm)
    assert reports(login)["small/quick/slurm-gpu"]["verdict"] == "qualified"  # one at a time
    slurm.root("scancel", slurm.occupy(partition="urgent"))
    reach(night, reached)
    assert first["id"] not in [job["id"] for job in ours(slurm)]
    night.send_signal(signal.SIGTERM)
    login.finish(night, OUT).expect(143)
    eventually(lambda: not ours(slurm))
    assert (
        f"small/gated/slurm-gpu runs again (retry 1 of 2): Slurm job {first['id']} was preempted"
        in record(login)["notes"]
    )
    login.write("gate/open", "")
    run_night(login).expect(0)
    assert [job["resumed"] for job in jobs(login).values()] == [True, False]
    history = json.loads(login.run("history", "--json").expect(0).stdout)
    assert [run["verdict"] for run in history["runs"]] == ["qualified"] * 2


def test_lost_node_is_not_retried_past_the_limit_nor_after_a_rejection(slurm, login, image):
    broken = GATED.replace("/gate,", "/other,").replace(
        "checks: [", "checks: [{id: absent, kind: file, path: /absent}, "
    )
    plan = f"""
        gpu: off
        images: [{{name: a, image: "{image}", scenarios: gated, targets: once}}, {{name: b, image: "{image}", scenarios: broken, targets: slurm}}]
        scenarios: [gated.yaml, broken.yaml]
        targets: [{{target: slurm, name: once, retries: 0}}, slurm]
    """
    write_plan(login, plan, gated=GATED, broken=broken)
    gates = [login.write(f"{name}/empty", "").with_name("reached") for name in ("gate", "other")]
    reach(night := start_night(login), *gates)
    slurm.scontrol("update", f"NodeName={slurm.node}", "State=DOWN", "Reason=test")
    run = login.finish(night, OUT).expect(1)
    assert [job["verdict"] for job in jobs(login).values()] == ["error", "rejected"]
    assert "lost its node" in jobs(login)["a/gated/once"]["reason"]
    assert "runs again" not in run.stdout


def test_job_that_waits_too_long_is_told_the_plans_key(slurm, login, image):
    slurm.occupy()
    write_plan(
        login, f"images: ['{image}']\nscenarios: a.yaml\ntargets: [{{target: slurm, queue_timeout: 1s}}]", a=TRUE
    )
    run = run_night(login).expect(2)
    assert "no job started within 1" in run.stdout
    assert "wait longer with `queue_timeout`" in run.stdout


def test_only_the_clusters_own_faults_are_retried():
    states = ("PREEMPTED", "NODE_FAIL", "BOOT_FAIL", "SUSPENDED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY")
    retried = [state for state in states if reasons.is_worth_a_retry(reasons.named_ending("7", state, "").message)]
    assert retried == list(states[:4])


def test_jobs_under_apptainer_each_get_a_gpu_of_their_own(login, image):
    give_gpus(login, 2)
    give_the_driver(login)
    told = "{id: told, kind: command, run: 'echo $CUDA_VISIBLE_DEVICES'}"
    write_plan(
        login, f"gpu: auto\nimages: ['{image}']\nscenarios: [a.yaml, b.yaml]\ntargets: apptainer", a=told, b=told
    )
    run_night(login).expect(0)
    assert sorted(report["checks"][0]["facts"]["stdout"].strip() for report in reports(login).values()) == ["0", "1"]


def test_apptainer_reads_the_registry_unless_only_the_engine_has_the_image(slurm, harness, shelf, engine, image):
    """As root, who has an engine. Its copy of a registry's image may be removed in the middle of the night."""
    shelf.signed_in(harness).env.update(PATH=slurm.user.env["PATH"], APPTAINER_CACHEDIR=str(harness.folder))
    pulled = engine.images.pull(image, auth_config=shelf.registry.auth)
    try:
        images = f"[{{name: remote, image: '{image}'}}, {{name: local, image: '{pulled.id}'}}]"
        plan = f"gpu: off\nimages: {images}\nscenarios: a.yaml\ntargets: apptainer"
        write_plan(harness, plan, a="{kind: size, max_layers: 9}")
        run_night(harness).expect(0)
    finally:
        engine.api.remove_image(image, noprune=True)
    compressed = {name: report["contents"]["compressed"] for name, report in reports(harness).items()}
    assert compressed == {"remote/a/apptainer": True, "local/a/apptainer": False}
