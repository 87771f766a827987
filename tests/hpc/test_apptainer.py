"""`--target apptainer` with the real Apptainer: as an ordinary user, who gets a sandbox, and as root, who gets a SIF."""

import hashlib
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.apptainer import HOME, NAME
from tests.support.cli import eventually
from tests.support.drivers import standin_driver
from tests.support.hardware import nvidia_host
from tests.support.servers import native_server

TARGET = ("--target", "apptainer")
TRUE = "- {id: runs, kind: command, run: 'true'}"
OWNERS = """
- {id: roots, kind: file, path: /data/roots, owner: root, group: root}
- {id: skys, kind: file, path: /data/own/skys, owner: sky, group: 1000}
- {id: by-link, kind: file, path: /data/link, owner: sky}
- {id: link-itself, kind: file, path: /data/link, follow: false, owner: root}
- {id: linked-folder, kind: tree, path: /shortcut, owner: sky}
- {id: wrong-owner, kind: file, path: /data/own/skys, owner: root}
- {id: wrong-tree, kind: tree, path: /data, owner: root}
"""
WRONG_OWNERS = ["wrong-owner", "wrong-tree"]


@pytest.fixture
def cluster_user(user, shelf):
    return shelf.signed_in(user.harness())


@pytest.fixture(scope="module")
def root(user, tmp_path_factory):
    """What root adds to its environment."""
    return {"PATH": user.env["PATH"], "APPTAINER_CACHEDIR": str(tmp_path_factory.mktemp("cache"))}


@pytest.fixture(scope="module")
def everything(user, shelf, image):
    harness = shelf.signed_in(user.harness())
    harness.write("input/words", "mounted")
    (user.home / "private").write_text("the caller's")
    checks = f"""
        - {{id: config, kind: config, user: sky}}
        - {{id: caller, kind: command, run: 'test $(id -un):$HOME:$PWD = {NAME}:{HOME}:/opt/app'}}
        - {{id: env, kind: command, run: env}}
        - {{id: no-home, kind: command, run: 'test ! -e ~/private && test ! -e {harness.folder} && touch ~/new /tmp/new'}}
        - {{id: no-network, kind: command, run: 'test "$(tail -n +3 /proc/net/dev | grep -cE "eth|en|docker")" = 0'}}
        - {{id: mounts, kind: command, run: 'grep mounted /input/words && ! touch /input/new && touch /scratch/new'}}
        - {{id: ulimit, kind: command, run: 'test $(ulimit -n) = 777'}}
        - {{id: imports, kind: imports, modules: [json, sqlite3]}}
        - {{id: device, kind: file, path: /data/null, type: device}}
        - {{id: size, kind: size, max: 1GB, max_wasted: 1GB}}
        - {{id: credentials, kind: credentials}}
        - {{id: user, kind: user, non_root: true}}
        - id: serves
          kind: start
          env: {{WORD: start}}
          ready: {{healthy: true}}
          requests: [{{url: "http://localhost:8000/", matches: says start}}]
          stop_within: 60s
        - {{id: denied, kind: file, path: /data/roots, writable: false}}
        - {{id: groups, kind: device-groups}}
        - {{id: read-only, kind: command, run: touch /opt/app/new}}
        - {{id: under-tmp, kind: file, path: /tmp/left/key, exists: false}}
        - {{id: callers, kind: file, path: /data/roots, owner: {user.uid}}}
        - {{id: dies, kind: start, args: [writes], ready: {{port: 8000}}}}
    """
    top = """
        container:
          env: {ASKED: "a,b $(id) 'c'"}
          ulimits: {nofile: 777}
          mounts: [{source: input, target: /input, read_only: true}, {target: /scratch, tmpfs: true}]
    """
    leaks = {"http_proxy": "leak", "LANG": "leak", "APPTAINERENV_X": "leak", "APPTAINER_BIND": str(harness.folder)}
    checks = "\n".join(line.removeprefix(" " * 8) for line in checks.splitlines()) + OWNERS
    return harness.qualify(image, checks, *TARGET, top=top, env={**leaks, "PLAIN": "leak"}).expect(1)


def test_every_check_runs_as_the_caller_on_a_read_only_root(everything):
    failed = ["read-only", "under-tmp", "callers", "dies", *WRONG_OWNERS]
    expected = dict.fromkeys(failed, "failed") | dict.fromkeys(["denied", "groups"], "skipped")
    assert {name: status for name, status in everything.statuses.items() if status != "passed"} == expected
    assert "Read-only file system" in everything.says("read-only")
    assert "sky (uid 1000)" in everything.says("wrong-owner")
    assert "runs as the caller" in everything.says("denied")


def test_only_the_images_and_the_scenarios_variables_are_seen(everything):
    printed = (everything.out / everything["env"]["log"]).read_text()
    assert "\nASKED=a,b $(id) 'c'\n" in printed
    assert "\nWORD=image\n" in printed
    assert "leak" not in printed


def test_report_names_the_source_digest_and_the_workdir_that_a_job_must_give(everything, image):
    subject, runner = everything.report["subject"], everything.report["runner"]
    assert (subject["repository"], runner["target"]) == (image.rpartition(":")[0], "apptainer")
    assert subject["digest"] == subject["manifest_digest"] is not None
    assert (runner["engine"], runner["storage"]) == ("Apptainer 1.4.5", "sandbox")
    assert any("--pwd /opt/app" in note for note in everything.report["notes"])


def test_rerun_command_shows_the_same_failure(everything, user):
    again = user.run("sh", "-c", everything["read-only"]["rerun"])
    assert (again.returncode, "Read-only file system" in again.stderr) == (1, True), again


def test_two_runs_at_once_convert_once_and_a_thinned_sandbox_is_made_again(cluster_user, shelf, images):
    """The image has no Python, no shell and no C library."""
    image, cache = shelf.push(native_server(images), "native"), cluster_user.folder / "cache"
    cluster_user.env["APPTAINER_CACHEDIR"] = str(cache)
    checks = """
        - {id: file, kind: file, path: /server, owner: 0, mode: "0755"}
        - {id: serves, kind: start, requests: [{url: "http://127.0.0.1:8000/", matches: native}]}
    """
    options = ("qualify", "--image", image, "--scenario", cluster_user.scenario(checks), *TARGET, "--out")
    both = [cluster_user.start(*options, out) for out in ("one", "two")]
    runs = [cluster_user.finish(process, out).expect(0) for process, out in zip(both, ("one", "two"), strict=True)]
    assert sorted("done before" in run.stdout for run in runs) == [False, True]
    (server,) = cache.glob("harness/*/image/server")
    server.unlink()
    again = cluster_user.qualify(
        image, f"{checks}    - {{id: imports, kind: imports, modules: json}}".rstrip(), *TARGET
    ).expect(1)
    assert (again.failed, "done before" in again.stdout) == (["imports"], False)
    assert again["imports"]["problems"][0]["code"] == "python.missing"


@pytest.fixture(scope="module")
def as_root(module_harness, in_engine, root):
    checks = f"{OWNERS}- {{id: private, kind: command, run: 'cat /data/own/skys; ! mknod /tmp/disk b 254 0'}}"
    os.chown(module_harness.folder, 4321, 4321)  # so that root's user namespace cannot open the folder that it is in
    return module_harness.qualify(in_engine, checks, *TARGET, env=root).expect(1)


def test_image_of_the_engine_becomes_a_sif_and_root_has_no_power_over_the_host(as_root, engine, in_engine):
    assert as_root.failed == WRONG_OWNERS
    assert "Permission denied" not in (as_root.out / as_root["private"]["log"]).read_text()
    assert as_root.report["runner"]["storage"] == "sif"
    assert as_root.report["subject"]["id"] == engine.api.inspect_image(in_engine)["Id"]


def test_sif_is_known_by_its_own_hash_hides_its_owners_and_promotes_nothing(as_root, root, cluster_user, image):
    (made,) = Path(root["APPTAINER_CACHEDIR"]).glob("harness/*.sif/image")
    cluster_user.write("my image.sif", made.read_bytes())
    checks = f"""
        {TRUE}
        - {{id: callers, kind: file, path: /data/roots, owner: {cluster_user.user.uid}}}
        - {{id: tree, kind: tree, path: /data, group: root}}
    """
    run = cluster_user.qualify("my image.sif", checks, *TARGET).expect(3)
    assert run.statuses == {"runs": "passed", "callers": "skipped", "tree": "skipped"}
    assert "a .sif has no layers" in run.says("callers")
    assert run.report["subject"]["id"] == f"sha256:{hashlib.sha256(made.read_bytes()).hexdigest()}"
    run = cluster_user.qualify("my image.sif", TRUE, *TARGET).expect(0)
    policy = cluster_user.write("policy.yaml", "version: 1\nscope: cpu-only")
    refused = cluster_user.run("promote", "--report", run.out, "--policy", policy, "--to", f"{image}-stable")
    assert refused.code != 0
    assert "pinned no image by digest" in refused.stdout + refused.stderr


def test_definition_file_that_poses_as_a_sif_runs_nothing(cluster_user):
    proof = cluster_user.folder / "ran"
    text = f"Bootstrap: scratch\n#{'':12}SIF_MAGIC\n%setup\n touch {proof}\n"
    assert text.index("SIF_MAGIC") == 32
    cluster_user.write("posing.sif", text.encode())
    assert cluster_user.qualify("posing.sif", TRUE, *TARGET).expect(2).report["verdict"] == "error"
    assert not proof.exists()


def test_nv_gives_the_jobs_gpus_and_the_hosts_driver(cluster_user, image):
    """The driver is a stand-in, which the real --nv finds through ldconfig."""
    nvidia_host(cluster_user, gpus=2)
    (nodes := cluster_user.folder / "host/dev").mkdir()
    for name in ("nvidiactl", "nvidia0", "nvidia1"):
        (nodes / name).symlink_to(os.devnull)
    checks = "- {id: gpu, kind: gpu}\n- {id: narrowed, kind: command, run: 'test $CUDA_VISIBLE_DEVICES = 1'}"
    options, env = (*TARGET, "--accelerator", "cuda"), {"CUDA_VISIBLE_DEVICES": "1"}
    bare = cluster_user.qualify(image, checks, *options, env=env).expect(2)
    assert "--nv found none of the NVIDIA driver's libraries" in bare.stderr
    driver = cluster_user.write("driver/libcuda.so.1", standin_driver("cuda"))
    listing = f"#!/bin/sh\necho '1 libs found'; echo '\tlibcuda.so.1 (libc6,x86-64) => {driver}'\n"
    cluster_user.write("driver/ldconfig", listing.encode()).chmod(0o755)
    env["PATH"] = f"{driver.parent}:{cluster_user.env['PATH']}"
    report = cluster_user.qualify(image, checks, *options, env=env).expect(0).report
    assert (report["scope"], report["runner"]["passthrough"], len(report["runner"]["gpus"])) == ("gpu", "--nv", 1)


def test_scratch_folder_that_runs_no_program_is_an_error_and_no_rejection(cluster_user, image):
    scratch = cluster_user.user.new_folder()
    mount = f'mount -t tmpfs -o noexec none {scratch} && exec "$@"'
    cluster_user.command[len(cluster_user.user.as_root) : 0] = ["sh", "-c", mount, "sh"]
    run = cluster_user.qualify(image, TRUE, *TARGET, env={"TMPDIR": scratch}).expect(2)
    assert f"no program can run from {scratch}" in run.stderr


@pytest.mark.usefixtures("as_root")  # which converts the image
def test_site_with_no_network_namespaces_is_named_and_its_way_out_keeps_a_sync_offline(harness, root, in_engine):
    forbid = 'echo 0 > /proc/sys/user/max_net_namespaces && exec "$@"'
    harness.command[:0] = ["unshare", "--map-root-user", "sh", "-c", forbid, "sh"]
    checks = "- {id: sync, kind: uv-sync, project: /opt/app}"
    assert "no network namespace" in harness.qualify(in_engine, checks, *TARGET, env=root).expect(2).stderr
    top = "container: {network: host, read_only: false}"
    run = harness.qualify(in_engine, checks, *TARGET, top=top, env=root).expect(0)
    assert run["sync"]["facts"]["network"] == "seccomp"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_killed_run_leaves_no_process_and_no_scratch_folder(cluster_user, image, number):
    scratch, word = cluster_user.user.new_folder(), f"600.{os.getpid()}{number}"
    scenario = cluster_user.scenario(f"- {{kind: command, run: 'touch /tmp/begun; sleep {word}', timeout: 15m}}")
    process = cluster_user.start("qualify", "--image", image, "--scenario", scenario, *TARGET, env={"TMPDIR": scratch})
    eventually(lambda: list(scratch.glob("*/*/tmp/begun")), 600)
    process.send_signal(number)
    assert cluster_user.finish(process).code in (128 + number, -number)
    eventually(lambda: not list(scratch.iterdir()))
    eventually(lambda: subprocess.run(["pgrep", "-f", f"sleep {word}"], capture_output=True).returncode)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (("--image", "absent.sif", *TARGET), "there is no file absent.sif"),
        (("--image", "text.sif", *TARGET), "text.sif is not a SIF image"),
        (("--image", "text.sif"), "add --target apptainer"),
        (("--image", "docker://app:1", *TARGET), "leave out docker://"),
        (("--image", "app:1", *TARGET, "--srun-arg=--time=1"), "--srun-arg is for Slurm"),
    ],
)
def test_bad_input_is_named(user, options, said):
    (harness := user.harness()).write("text.sif", "no image")
    assert said in harness.run("qualify", *options).expect(2).stderr


def test_machine_with_no_apptainer_is_an_error(harness):
    run = harness.qualify("app:1", TRUE, *TARGET, env={"PATH": str(harness.folder)}).expect(2)
    assert json.dumps(run.report["error"]).count("module load apptainer") == 1
