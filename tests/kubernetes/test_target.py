"""The same images on Docker and in pods."""

from functools import partial

import pytest

from tests.kubernetes.runs import Together, qualify
from tests.run.test_broken_images import BUDGET, CHECKS
from tests.support.images import CACHE, COPY_CACHE, COPY_METADATA, PROJECT

# By name: the checks that must fail. Most are images that other tests have built too.
FAILING = {
    "working": [],
    "no-lock": ["lock", "tree", "fresh", "sync"],
    "owned-by-root": ["pyproject", "lock"],
    "stale-lock": ["fresh"],
    "empty-cache": ["sync"],
    "only-for-root": ["sync"],
}


@pytest.fixture(scope="module")
def runs(module_harness, cluster, module_namespace, images):
    built = {
        "working": images.working,
        "no-lock": images.derive(f"RUN rm {PROJECT}/uv.lock"),
        "owned-by-root": images.warmed(final=f"{COPY_CACHE}\n{COPY_METADATA.replace('sky:sky', '0:0')}"),
        "stale-lock": images.derive(f"""RUN sed -i 's/"plain"/"plain>=2"/' {PROJECT}/pyproject.toml"""),
        "empty-cache": images.derive(f"RUN rm -rf {CACHE}/*"),
        "only-for-root": images.derive(f"RUN chown 0:0 {PROJECT} && chmod 700 {PROJECT}"),
    }
    in_pod = partial(qualify, module_harness, module_namespace, checks=CHECKS, top=BUDGET)
    tagged = {
        name: cluster.push(image) and f"{cluster.registry}/images:{cluster.tag(image)}" for name, image in built.items()
    }
    return Together(
        {(name, "pod"): partial(in_pod, image) for name, image in tagged.items()}
        | {
            (name, "docker"): partial(module_harness.qualify, image, CHECKS, top=BUDGET)
            for name, image in built.items()
        }
    )


@pytest.mark.parametrize("name", FAILING)
def test_image_gets_the_same_verdict_and_failing_checks_as_on_docker(runs, name):
    code = 1 if FAILING[name] else 0
    pod, docker = runs[name, "pod"].expect(code), runs[name, "docker"].expect(code)
    assert pod.failed == FAILING[name]
    assert pod.statuses == docker.statuses
    assert pod.report["scenario"] == docker.report["scenario"]
    assert pod.report["subject"]["config_digest"] == docker.report["subject"]["config_digest"]
    for check in pod.failed:
        assert pod[check]["summary"] == docker[check]["summary"]
        assert pod[check]["rerun"].startswith("kubectl --context test -n ")


def test_report_names_the_digest_behind_the_tag_and_the_node(runs, cluster, module_namespace, images):
    run = runs["working", "pod"]
    repository, _, digest = cluster.push(images.working).partition("@")
    subject, runner = run.report["subject"], run.report["runner"]
    assert (subject["repository"], subject["digest"], subject["manifest_digest"]) == (repository, digest, digest)
    assert (runner["target"], runner["node"], runner["namespace"]) == ("k8s:test", cluster.node, module_namespace.name)
    assert runner["engine"].startswith("v1.")
    assert run["sync"]["facts"]["network"] == "seccomp"
    assert run.report["notes"] == []


def test_no_pod_is_left(runs, module_namespace):
    assert module_namespace.pods() == []


def test_size_comes_from_the_registry_and_is_not_taken_for_the_unpacked_one(harness, cluster, namespace, images):
    image = images.derive("RUN head -c 3000000 /dev/zero > /big\nRUN rm /big", parent=images.runtime)
    checks = """
        - {id: unpacked, kind: size, max: 1GB, max_layers: 20}
        - {id: wasted, kind: size, max: 1GB, max_wasted: 2MB}
    """
    cluster.push(image)
    run = qualify(harness, namespace, f"{cluster.registry}/images:{cluster.tag(image)}", checks).expect(1)
    assert (run["unpacked"]["status"], "only the compressed size" in run.says("unpacked")) == ("skipped", True)
    assert [problem["code"] for problem in run["wasted"]["problems"]] == ["size.wasted"]
    assert "(RUN rm /big)" in run.says("wasted")
    assert run["wasted"]["facts"]["size"] > run.report["contents"]["size"] > 0
