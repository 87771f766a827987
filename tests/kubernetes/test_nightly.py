"""A night over contexts and node pools of the real cluster, with no engine."""

from tests.support.nights import jobs, record, reports, run_night, write_plan
from tests.support.registry import free_port


def test_one_digest_runs_on_each_pool_and_a_dead_cluster_costs_only_its_own_jobs(harness, images, cluster, namespace):
    pinned = cluster.push(images.base)
    tag, stable = f"{cluster.registry}/images:{cluster.tag(images.base)}", f"{cluster.registry}/{namespace.name}:stable"
    contexts = {"eu": namespace, "dead": (namespace, f"https://127.0.0.1:{free_port()}")}
    kubeconfig = cluster.write_kubeconfig(harness.folder / "kubeconfig", **contexts)
    harness.write("policy.yaml", "{version: 1, scope: cpu-only}")
    plan = f"""
        gpu: off
        parallel: 2
        pod: {{node_selector: {{kubernetes.io/hostname: {cluster.node}}}}}
        images:
          - {{name: stranded, image: "{tag}", targets: [dead, eu-none], promote: {{to: "{stable}-too"}}}}
          - {{name: app, image: "{tag}", targets: "eu-[ab]", promote: {{to: "{stable}", policy: policy.yaml, prewarm: eu}}}}
        scenarios: pool.yaml
        targets:
          - k8s:dead
          - target: k8s:eu
            pools: {{a: {{security_context: {{run_as_user: 1001}}}}, b: {{}}, none: {{node_selector: {{pool: none}}}}}}
    """
    write_plan(harness, plan, pool="{id: user, kind: command, run: [id, -u]}")
    env = {"KUBECONFIG": str(kubeconfig), "DOCKER_HOST": f"unix://{harness.folder}/no-engine"}
    run_night(harness, "--apply", env=env).expect(2)
    found, reported = jobs(harness), reports(harness)
    assert "the cluster 'dead' is unreachable" in found["stranded/pool/dead"]["reason"]
    assert "pool=none" in found["stranded/pool/eu-none"]["reason"]
    for pool, user in (("a", "1001"), ("b", "0")):
        report = reported[f"app/pool/eu-{pool}"]
        assert (report["verdict"], report["runner"]["node"]) == ("qualified", cluster.node)
        assert (report["subject"]["reference"], report["checks"][0]["facts"]["stdout"].strip()) == (pinned, user)
    withheld, promoted = record(harness)["promotions"]
    assert (withheld["status"], promoted["status"], promoted["digest"]) == (
        "withheld",
        "promoted",
        pinned.partition("@")[2],
    )
    assert promoted["prewarms"] == [{"context": "eu", "nodes": 1, "warmed": 1, "problems": []}]
