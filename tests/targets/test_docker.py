import json

from tests.support.cli import eventually
from tests.support.downloads import conda_environment
from tests.support.images import PROJECT

SETS_ENV = {"start": '#!/bin/sh\necho "== banner =="\nexport READY=yes\nexec $@\n'}
READY = "- {id: ready, kind: command, run: 'echo ready=$READY', stdout: '\\Aready=yes$'}"
KEEP = "container: {entrypoint: keep}"


def test_entrypoint_is_out_of_the_way_unless_kept(harness, images):
    image = images.derive('COPY start /start\nENTRYPOINT ["/start"]\nCMD ["serve"]', SETS_ENV)
    harness.qualify(image, READY).expect(1)
    harness.qualify(image, f"{READY}\n- {{kind: uv-sync, project: {PROJECT}}}", top=KEEP).expect(0)


def test_kept_entrypoint_that_ignores_the_command_is_not_a_pass(harness, images):
    run = harness.qualify(
        images.derive("ENTRYPOINT echo serving"), "- {id: never, kind: command, run: 'false'}", top=KEEP
    )
    assert "the entrypoint did not run its arguments" in run.expect(1)["never"]["summary"]


def test_container_is_run_as_the_scenario_says(harness, images):
    harness.write("work/file", "from the host")
    top = """
        container:
          user: "4000:4001"
          env: {HF_HOME: /tmp/hf}
          mounts: [{source: ./work, target: /work, read_only: true}, {tmpfs: true, target: /tmp}]
          read_only: true
          shm_size: 128MiB
          ulimits: {nofile: "1000:2000"}
          cap_add: [IPC_LOCK]
          devices: ["/dev/null:/dev/extra"]
          cpus: 1
    """
    commands = {
        "id -u; id -g; echo $HF_HOME": "^4000\n4001\n/tmp/hf$",
        "cat /work/file; touch /work/x /var/tmp/x 2>&1 | grep -c Read-only": "from the host2",
        "df -k /dev/shm": " 131072 ",
        "ulimit -Sn; ulimit -Hn": "1000\n2000",
        "cp /bin/true /tmp/true && /tmp/true && test -c /dev/extra && ls /sys/class/net": r"\Alo\n\Z",
        "grep CapBnd /proc/self/status": "65fb$",
    }
    checks = "\n".join(
        f"- {json.dumps({'kind': 'command', 'run': run, 'stdout': out})}" for run, out in commands.items()
    )
    harness.qualify(images.base, checks, top=top).expect(0)


def test_probe_leaves_no_trace_and_survives_its_commands(harness, images):
    plain = images.client.containers.run(images.base, "env", remove=True).decode()
    checks = """
        - {id: env, kind: command, run: [env]}
        - {id: rough, kind: command, run: "echo junk > /proc/1/fd/1; kill -TERM 1; kill -INT 1; touch /made"}
        - {id: trace, kind: command, run: "find / -xdev -type f -newer /proc/1/stat ! -path '/etc/*'; ls -A /tmp"}
        - {id: fresh, kind: command, run: "test ! -e /made", fresh: true}
    """
    run = harness.qualify(images.base, checks).expect(0)

    def names(text):
        return sorted(line.partition("=")[0] for line in text.splitlines())

    assert names(run["env"]["facts"]["stdout"]) == names(plain)
    assert run["trace"]["facts"]["stdout"] in ("", "/made")


def test_tag_that_moves_during_the_run_changes_nothing(harness, images):
    tag = images.name("moving")
    images.client.api.tag(images.working, tag)
    (work := harness.folder / "work").mkdir()
    work.chmod(0o777)
    checks = f"""
        - {{kind: command, run: "touch /work/waiting; while ! test -e /work/go; do sleep 0.1; done"}}
        - {{kind: uv-sync, project: {PROJECT}}}
    """
    scenario = harness.scenario(checks, "container: {mounts: [{source: work, target: /work}]}")
    process = harness.start("qualify", "--image", tag, "--scenario", scenario)
    eventually((work / "waiting").exists)
    images.client.api.tag(images.base, tag)
    (work / "go").touch()
    assert harness.finish(process).expect(0).report["subject"]["id"] == images.client.images.get(images.working).id


def test_python_that_only_root_can_start_still_runs_checks_as_the_user(harness, images):
    image = images.derive("RUN mkdir -p /root/py/bin && mv /usr/bin/python3.11 /root/py/bin && rm /usr/bin/python3")
    checks = f"""
        - {{id: who, kind: command, run: "id -un; id -Gn; echo $HOME", stdout: '\\Asky\\nsky\\n/home/sky$'}}
        - {{id: denied, kind: file, path: /root/py/bin/python3.11, readable: true}}
        - {{id: sync, kind: uv-sync, project: {PROJECT}}}
    """
    run = harness.qualify(image, checks).expect(1)
    assert run.statuses == {"who": "passed", "denied": "failed", "sync": "failed"}
    assert "outside /root" in run["sync"]["hint"]


def test_python_is_found_with_no_shell_and_no_path(harness, images):
    image = images.derive("RUN mv /usr/bin/python3.11 /usr/lib/python3.11/python && rm /usr/bin/python3 /bin/sh")
    checks = "- {kind: imports, modules: json}\n- {kind: file, path: /etc/passwd, readable: true}"
    harness.qualify(image, checks).expect(0)


def test_image_with_no_python_runs_commands_and_says_what_it_cannot(harness, images):
    checks = f"""
        - {{id: passes, kind: command, run: "cat; id -un; echo $A >&2; exit 3", exit: 3, env: {{A: b}}, stdout: sky, stderr: b}}
        - {{id: fails, kind: command, run: [nope]}}
        - {{id: slow, kind: command, run: sleep 600, timeout: 1s}}
        - {{id: lock, kind: uv-lock, project: {PROJECT}}}
        - {{id: rights, kind: file, path: /etc, writable: false}}
        - {{id: sync, kind: uv-sync, project: {PROJECT}}}
    """
    run = harness.qualify(images.derive("RUN rm /usr/bin/python3*"), checks).expect(1)
    assert list(run.statuses.values()) == ["passed", "failed", "failed", "passed", "error", "failed"]
    assert "no Python" in run["sync"]["summary"]
    assert images.leftovers(run.report["run_id"]) == []


def test_python_that_talks_nonsense_proves_nothing(harness, images):
    liar = "#!/bin/sh\nread line; echo harness-probe-ready; printf '\\377\\377\\377\\377'; cat >/dev/null\n"
    image = images.derive("RUN rm /usr/bin/python3*\nCOPY python3 /usr/bin/", {"python3": liar})
    run = harness.qualify(image, "- {id: load, kind: imports, modules: json}")
    assert "no Python 3.8 or later that starts" in run.expect(1)["load"]["summary"]


def test_probe_runs_on_the_oldest_python(harness, images):
    mount = {"source": str(conda_environment("python=3.8")), "target": "/old", "read_only": True}
    top = f"container: {json.dumps({'mounts': [mount], 'env': {'PATH': '/old/bin:/usr/local/bin:/usr/bin:/bin'}})}"
    checks = f"""
        - {{kind: command, run: "readlink /proc/1/exe", stdout: /old/bin/python3.8}}
        - {{kind: file, path: "{PROJECT}/*", contains: app, readable: true}}
        - {{kind: tree, path: {PROJECT}, forbid: "*.py", owner: sky}}
        - {{kind: uv-sync, id: sync, project: {PROJECT}}}
        - {{kind: imports, venv_from: sync}}
        - {{kind: imports, modules: ssl}}
    """
    harness.qualify(images.working, checks, top=top).expect(0)
