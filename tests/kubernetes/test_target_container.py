"""What a pod is given, what stands in where it cannot have something, and what the report says of that."""

import json
from functools import partial

import pytest

from tests.kubernetes.runs import HOLD, Together, begun, notes, qualify, run_in, start
from tests.support.cluster_settings import ADDRESS
from tests.support.images import PROJECT

SECRET = "s3cr3t-value-of-the-token"
# Connecting a datagram socket sends nothing: it only asks whether there is a route.
ROUTE = f"import socket; socket.socket(type=socket.SOCK_DGRAM).connect(('{ADDRESS}', 9))"
TALK = (
    "import socket; s = socket.create_server(('', 0)); port = s.getsockname()[1]\n"
    "for host in ('localhost', socket.gethostname()): socket.create_connection((host, port)).send(b'x')"
)
CONTAINER = f"""
    container:
      user: "4000:4001"
      env: {{HF_HOME: '$(HOME)/hf', HF_TOKEN: {SECRET}}}
      mounts: [{{source: ./work, target: /work}}, {{tmpfs: true, target: /tmp}}]
      read_only: true
      shm_size: 128MiB
      ulimits: {{nofile: "500:1000", nproc: unlimited, nonsense: 1}}
"""
COMMANDS = {
    "user": ("id -u; id -g; id -G", "^4000\n4001\n4001 77$"),
    "env": ("echo $HF_HOME; echo $HF_TOKEN | wc -c", rf"^\$\(HOME\)/hf\n{len(SECRET) + 1}$"),
    "mounts": ("/work/bin/tool; touch /var/tmp/x 2>&1; df -k /dev/shm", "(?s)from the host.*Read-only.* 131072 "),
    "ulimit": ("ulimit -Sn; ulimit -Hn", "500\n1000"),
    "no-token": ("ls /var/run/secrets 2>&1 || true", "No such file"),
    "offline": (f'python3 -c "{ROUTE}" 2>&1 || true', "Network is unreachable"),
    "loopback": (f'python3 -c "{TALK}" && echo talked', "talked"),
    "rough": ("kill -TERM 1; kill -INT 1; kill -TERM $PPID; echo alive", "alive"),
}
RESTRICTED = {
    "runAsNonRoot": True,
    "runAsUser": 1000,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}
STARTS = {"start": '#!/bin/sh\necho "== banner =="\nexport READY=yes\nexec $@\n'}


def commands(table):
    rows = ({"id": name, "kind": "command", "run": run, "stdout": out} for name, (run, out) in table.items())
    return "\n".join(f"- {json.dumps(row)}" for row in rows)


def as_configured(harness, namespace, images):
    harness.write("work/bin/tool", "#!/bin/sh\necho from the host\n").chmod(0o755)
    namespace.create("ServiceAccount", "trainer")
    runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "plain"}, "handler": "runc"}
    namespace.cluster.apply(runtime)
    pod = {
        "node_selector": {"kubernetes.io/hostname": namespace.cluster.node},
        "tolerations": ["team=ml:NoSchedule"],
        "runtime_class": "plain",
        "pull_secrets": [namespace.pull_secret()],
        "service_account": "trainer",
        "security_context": {"supplemental_groups": [77]},
        "resources": {"limits": {"memory": "1Gi"}},
    }
    harness.write("docker/config.json", namespace.cluster.private_registry.docker_config())
    env = {"DOCKER_CONFIG": str(harness.folder / "docker")}
    image = namespace.cluster.push(images.working, private=True)
    _, finish = start(harness, namespace, image, f"{commands(COMMANDS)}\n{HOLD}", top=CONTAINER, pod=pod, env=env)
    name = begun(namespace, lambda pod: len(pod["spec"]["containers"]) == 1)["metadata"]["name"]
    pods, log = namespace.pods(), namespace.cluster.request("GET", f"{namespace.path}/pods/{name}/log").text
    run_in(namespace, name, "image", "touch /tmp/go")
    return finish(), pods, log


def under_restricted_security(harness, namespace, images):
    level = {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}
    namespace.cluster.api("PATCH", namespace.path, level)
    checks = f"""
        - {{id: hidden, kind: file, path: /root/.ssh/id_rsa, exists: false}}
        - {{id: shadow, kind: file, path: /etc/shadow, contains: "sky:"}}
        - {{id: kernel, kind: file, path: /proc/tty/driver/anything, exists: false}}
        - {{id: sync, kind: uv-sync, project: {PROJECT}}}
        - {{id: offline, kind: command, run: [python3, -c, "{ROUTE}"], exit: 1, stderr: unreachable}}
    """
    return qualify(
        harness, namespace, namespace.cluster.push(images.working), checks, pod={"securityContext": RESTRICTED}
    )


def with_entrypoint_and_network(harness, namespace, images):
    image = images.derive('COPY start /start\nENTRYPOINT ["/start"]\nCMD ["serve"]', STARTS)
    table = {"ready": ("echo $READY $(id -un)", "^yes root$"), "online": (f'python3 -c "{ROUTE}"; echo $?', "^0$")}
    top = "container: {entrypoint: keep, network: bridge, user: root}"
    return qualify(harness, namespace, namespace.cluster.push(image), commands(table), top=top)


def with_what_no_pod_has(harness, namespace, images):
    top = "container: {devices: [/dev/fuse], mounts: [{volume: models, target: /models}]}"
    checks = "- {id: models, kind: file, path: /models}\n- {id: etc, kind: file, path: /etc}"
    run = partial(qualify, harness, namespace, namespace.cluster.push(images.working), checks, top=top)
    return run(), run("--only", "etc")


def with_python_only_for_root(harness, namespace, images):
    image = images.derive("RUN mkdir -p /root/py/bin && mv /usr/bin/python3.11 /root/py/bin && rm /usr/bin/python3")
    checks = """
        - {id: who, kind: command, run: "id -un; id -Gn; echo $HOME", stdout: '\\Asky\\nsky\\n/home/sky$'}
        - {id: denied, kind: file, path: /root/py/bin/python3.11, readable: true}
    """
    return qualify(harness, namespace, namespace.cluster.push(image), checks)


def with_no_python(harness, namespace, images):
    checks = f"""
        - {{id: user, kind: config, user: sky}}
        - {{id: lock, kind: uv-lock, project: {PROJECT}}}
        - {{id: tree, kind: tree, path: {PROJECT}, only: [pyproject.toml, uv.lock], owner: sky}}
        - {{id: removed, kind: file, path: /usr/bin/python3.11}}
        - {{id: runs, kind: command, run: ["true"]}}
    """
    return qualify(harness, namespace, namespace.cluster.push(images.derive("RUN rm /usr/bin/python3*")), checks)


def with_a_user_and_a_mount_of_its_own(harness, namespace, images):
    image = images.derive("USER root\nRUN echo key > /tmp/deploy.pem && chmod 600 /tmp/deploy.pem")
    checks = """
        - {id: root, kind: user, non_root: true}
        - {id: denied, kind: file, path: /etc/passwd, writable: false}
        - {id: hidden, kind: file, path: /tmp/deploy.pem, exists: false}
        - {id: absent, kind: file, path: /tmp/other.pem, exists: false}
    """
    top, pod = "container: {mounts: [{tmpfs: true, target: /tmp}]}", {"security_context": {"run_as_user": 4000}}
    return qualify(harness, namespace, namespace.cluster.push(image), checks, top=top, pod=pod), namespace.pods()


def discovered_behind_a_closed_registry(harness, namespace, images):
    """Only the node has the registry's password."""
    cluster = namespace.cluster
    cluster.push(images.working)
    image = f"{cluster.private_registry.address}/images:{cluster.tag(images.working)}"
    return qualify(harness, namespace, image, None, "--gpu", "off", pod={"pull_secrets": namespace.pull_secret()})


@pytest.fixture(scope="module")
def runs(module_harness, cluster, images):
    cluster.push(images.working)

    def in_its_own_namespace(story):
        with cluster.namespace() as namespace:
            return story(module_harness, namespace, images)

    stories = (
        with_python_only_for_root,
        as_configured,
        under_restricted_security,
        with_entrypoint_and_network,
        with_what_no_pod_has,
        with_no_python,
        with_a_user_and_a_mount_of_its_own,
        discovered_behind_a_closed_registry,
    )
    return Together({story: partial(in_its_own_namespace, story) for story in stories}, most=7)


def test_container_is_run_as_the_scenario_says(runs):
    run = runs[as_configured][0].expect(0)
    assert "/work is a writable copy of" in notes(run)
    assert "cannot have the ulimit nonsense" in notes(run)


def test_every_pod_has_the_settings_the_label_a_deadline_and_the_digest(runs):
    run, pods, _ = runs[as_configured]
    assert len(pods) == 2
    for pod in pods:
        spec = pod["spec"]
        assert (spec["runtimeClassName"], spec["serviceAccountName"]) == ("plain", "trainer")
        assert {"key": "team", "value": "ml", "effect": "NoSchedule"} in spec["tolerations"]
        assert (spec["automountServiceAccountToken"], spec["activeDeadlineSeconds"]) == (False, 7200)
        assert pod["metadata"]["labels"]["harness.run"] == run.report["run_id"]
        assert spec["containers"][0]["image"].endswith(f"@{run.report['subject']['manifest_digest']}")
    assert sorted(pod["spec"]["containers"][0]["resources"]["requests"]["memory"] for pod in pods) == ["1Gi", "64Mi"]


def test_the_pods_user_and_mounts_make_no_negative_key_pass(runs):
    run, pods = runs[with_a_user_and_a_mount_of_its_own]
    assert run.expect(1).statuses == {"root": "failed", "denied": "error", "hidden": "failed", "absent": "passed"}
    assert "the image runs as root" in run.says("root")
    assert "in place of root" in run.says("denied")
    assert all(pod["metadata"].get("deletionTimestamp") for pod in pods)


def test_secret_is_in_no_spec_log_or_report(runs):
    run, pods, log = runs[as_configured]
    assert SECRET not in json.dumps(pods) + run.everything()
    assert log == ""


def test_with_no_root_what_the_user_cannot_read_comes_from_the_layers_or_is_an_error(runs):
    run = runs[under_restricted_security].expect(2)
    assert run.statuses == {
        "hidden": "passed",
        "shadow": "passed",
        "kernel": "error",
        "sync": "passed",
        "offline": "passed",
    }
    assert "Permission denied" in run["kernel"]["summary"]
    assert "files are read as sky, with no container as root" in notes(run)


def test_entrypoint_network_and_user_by_name(runs):
    runs[with_entrypoint_and_network].expect(0)


def test_what_no_pod_can_have_neither_passes_nor_rejects(runs):
    failing, passing = runs[with_what_no_pod_has]
    lack = "a pod cannot have the Docker volume models at /models, the device /dev/fuse"
    assert lack in failing.expect(2)["models"]["summary"]
    assert lack in passing.expect(3).report["reason"]


def test_python_that_only_root_can_start_still_runs_checks_as_the_user(runs):
    assert runs[with_python_only_for_root].expect(1).statuses == {"who": "passed", "denied": "failed"}


def test_image_with_no_python_has_its_files_read_from_its_layers(runs):
    run = runs[with_no_python].expect(1)
    assert list(run.statuses.values()) == ["passed", "passed", "passed", "failed", "error"]
    assert "no Python" in run["runs"]["summary"]


def test_node_pins_a_tag_that_only_it_can_read(runs, cluster, images):
    run = runs[discovered_behind_a_closed_registry]
    assert run.failed == [], run.stdout
    assert any(check["kind"] == "uv-sync" and check["status"] == "passed" for check in run.report["checks"])
    assert run.report["subject"]["id"] == cluster.push(images.working).partition("@")[2]
    assert "the image's config is unknown" in notes(run)
