"""With no scenario, the image's own command is started. The runs mostly wait, so they go side by side."""

import json
import signal
import subprocess
from functools import partial

import pytest

from harness.targets.docker.workload import MOST_MEMORY, MOST_PROCESSES
from tests.kubernetes.runs import Together
from tests.support.cli import eventually
from tests.support.servers import SITE, native_server, program, starting
from tests.support.wheels import library

PACKAGE = {
    f"{SITE}/app/__init__.py": "",
    f"{SITE}/app-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: app\nVersion: 1.0\n",
    f"{SITE}/app-1.0.dist-info/RECORD": "app/__init__.py,,\n",
}
NOTHING = "int main(void) { return 0; }"
TRAP = "int main(void) { __builtin_trap(); }"
FLAGS = "import argparse; parser = argparse.ArgumentParser(); parser.add_argument('--model', required=True); "
FALLBACK = "cuda = False\nif cuda:\n    pass\nelse:\n    import cpu_kernels\n"
SLOW_STOP = "trap 'sleep 4; rmdir /lock; exit 0' TERM"
SECRET = "hunter2-hunter2"


def python(code):
    return ["python3", "-c", code]


def wrapper(*lines, cmd=("server",)):
    script = "\n".join(["#!/bin/sh", *lines, 'exec "$@"\n'])
    return {"files": {"/entry": script}, "ENTRYPOINT": ["/entry"], "CMD": cmd}


def app(main):
    return {"files": {**PACKAGE, f"{SITE}/app/__main__.py": main}, "ENTRYPOINT": ["python3", "-m", "app"]}


def native(*needs, source=NOTHING, files=None):
    return {"files": lambda: {"/serve": program(source, needs), **(files() if files else {})}, "ENTRYPOINT": ["/serve"]}


# By name: the image, and then its status, its one finding's code and words that tell the cause.
FAULTS = {
    "module": (
        {"lines": ["WORKDIR /etc"], "ENTRYPOINT": ["python3", "-m", "gateway.launch"]},
        "failed",
        "missing-module",
        "gateway",
    ),
    "import-after-listening": ({"CMD": ["server", "master"]}, "failed", "missing-module", "application"),
    "syntax": (app("def broken(:"), "failed", "broken-module", "app/__main__.py"),
    "installed-file": (app("open(__file__ + '.json')"), "failed", "missing-file", "__main__.py.json"),
    "flag": ({"CMD": [*python(FLAGS + "parser.parse_args()"), "--model"]}, "failed", "refused-argument", "--model"),
    "library": (native("libinfer.so.0"), "failed", "missing-library", "libinfer.so.0"),
    "behind-driver": (native("libcuda.so.1", "libcublas.so.12"), "failed", "missing-library", "libcublas.so.12"),
    "instruction": (native(source=TRAP), "failed", "crashed", "illegal instruction"),
    "environment": (wrapper(". /opt/venv/bin/activate"), "failed", "missing-environment", "/opt/venv"),
    "program": (wrapper("set -e", "envsubst"), "failed", "missing-file", "envsubst"),
    "health": (
        {"lines": ["HEALTHCHECK CMD curl -f localhost:8000 || exit 1"], "CMD": ["server"]},
        *("failed", "health-check", "curl: not found"),
    ),
    "health-with-no-gpu": (
        {"lines": ['HEALTHCHECK CMD ["wget", "localhost"]'], "CMD": python("exit('No CUDA GPUs are available')")},
        *("failed", "health-check", "wget"),
    ),
    "behind-a-helper": ({"CMD": ["sh", "-c", "server & sleep 6; python3 -m gone"]}, "failed", "missing-module", "gone"),
    "beside-a-helper": ({"CMD": ["sh", "-c", "jupyter; exec server"]}, "warned", "missing-file", "jupyter"),
    "exit": ({"CMD": python("print(1 / 0)")}, "warned", "exited", "ZeroDivisionError"),
    "script": ({"CMD": ["python3", "/app/train.py"]}, "warned", "missing-command", "/app/train.py"),
    "code-to-mount": (
        {"lines": ["WORKDIR /workspace"], "CMD": ["python3", "-m", "train"]},
        *("warned", "missing-command", "train"),
    ),
    "traceback": (wrapper("export LIBS=$(python3 -c 'None + 1')"), "warned", "traceback", "TypeError"),
    "restart": (wrapper("set -e", "ln -s /etc /srv/"), "warned", "restart", "File exists"),
    "foreign-uid": ({"lines": ["USER sky"], "CMD": ["server", "writes"]}, "warned", "foreign-uid", "/home/sky/state"),
}
WANTS = {
    "loading": ({"CMD": ["server", "never"]}, None, "is still loading after 2m"),
    "gpu": (app("raise RuntimeError('Failed to infer device type')"), "gpu", "got as far as choosing a device"),
    "cpu-fallback": (app(FALLBACK), "gpu", "got as far as choosing a device"),
    "driver": (
        native(
            "libcuda.so.1", "libcublas.so.12", files=lambda: {"/usr/lib/libcublas.so.12": library("libcublas.so.12")}
        ),
        *("driver", "wants libcuda.so.1"),
    ),
    "model": (app("open('/srv/llama.gguf')"), "model", "wants a model"),
    "variable": (app("import os; os.environ['MODEL_NAME']"), "variable", "MODEL_NAME"),
    "argument": (app(FLAGS + "parser.parse_args()"), "argument", "wants an argument"),
    "health-gpu": ({"lines": ['HEALTHCHECK CMD ["nvidia-smi"]'], "CMD": ["server"]}, "gpu", "wants a GPU"),
    "supervised": (
        {"CMD": ["sh", "-c", "echo INFO gave up: app entered FATAL state; exec server"]},
        *("service", "whatever app lacked"),
    ),
    "unhealthy": ({"lines": ["HEALTHCHECK --interval=1s CMD false"], "CMD": ["server"]}, None, "is not yet healthy"),
}
SERVERS = {
    "plain": {"lines": ["USER sky"], "CMD": ["server"]},
    "slow-to-stop": {"lines": ["EXPOSE 8000"], "CMD": ["sh", "-ec", f"mkdir /lock; server & {SLOW_STOP}; wait"]},
    "floods": {"CMD": ["server", "floods"]},
    "stubborn": {"CMD": ["server", "stubborn"]},
    "forks": {"CMD": ["server", "forks"]},
    "healthy": {"lines": ["HEALTHCHECK CMD test -e /tmp/up"], "CMD": ["sh", "-c", "touch /tmp/up; sleep 600"]},
}
OTHERS = {
    "sleeps": {"CMD": ["sleep", "600"]},
    "exits": wrapper(cmd=["bash"]),
    "healthy-but-doomed": {"lines": ["HEALTHCHECK CMD true"], "CMD": ["sh", "-c", "sleep 3; python3 -m gone"]},
    "hostile": {
        "lines": [f"ENV API_TOKEN={SECRET}"],
        "CMD": [
            *python("import os; exit('\\x1b]0;x\\x07<script>::error::' + os.environ['API_TOKEN'] + str(os.sys.argv))"),
            "--api-key",
            "sk-Zq81hVt0pL",
        ],
    },
}


def built(images, given):
    given = dict(given)
    files = given.pop("files", None)
    return starting(images, *given.pop("lines", ()), files=files() if callable(files) else files, **given)


@pytest.fixture(scope="module")
def runs(module_harness, images):
    cases = {name: case[0] for name, case in (WANTS | FAULTS).items()} | SERVERS | OTHERS

    def run(given):
        return module_harness.qualify(built(images, given))

    native = {"native": lambda: module_harness.qualify(native_server(images))}
    return Together({name: partial(run, given) for name, given in cases.items()} | native, 5)


@pytest.mark.parametrize("name", FAULTS)
def test_only_proof_fails_and_the_cause_is_named(runs, name):
    _, status, code, words = FAULTS[name]
    run = runs[name]
    assert (run["start"]["status"], run.code == 1) == (status, status == "failed"), run.stdout
    (problem,) = run["start"]["problems"]
    assert problem["code"] == f"start.{code}"
    assert words in f"{problem['summary']} {problem['found']}"
    assert len(problem["found"].splitlines()) <= 4
    assert run["start"]["rerun"].startswith("docker run --rm --network none ")


@pytest.mark.parametrize("name", WANTS)
def test_what_was_withheld_is_not_checked_and_leaves_the_verdict_alone(runs, name):
    _, wants, words = WANTS[name]
    run = runs[name].expect(0 if SITE in str(WANTS[name][0]) else 3)
    assert "start" not in run.statuses
    (entry,) = run.report["not_checked"]
    assert (entry["id"], entry["facts"]["wants"]) == ("start", wants)
    assert words in entry["summary"]
    assert "kind: start" in entry["fix"]
    for view in (run.stdout, *((run.out / name).read_text() for name in ("summary.md", "junit.xml", "report.html"))):
        assert words in view


@pytest.mark.parametrize("name", [*SERVERS, "native"])
def test_server_makes_an_image_with_no_packages_qualified(runs, name):
    run = runs[name].expect(0)
    facts = run["start"]["facts"]
    assert run["start"]["status"] == "passed"
    assert (facts["state"], facts["restarts"]) == ("healthy" if name == "healthy" else "listening", True)
    assert (facts["stop_seconds"] is None) == (name in ("stubborn", "healthy", "native"))
    assert sum(path.stat().st_size for path in run.out.rglob("*.log")) < 2 << 20


@pytest.mark.parametrize(("name", "state"), [("sleeps", "idle"), ("exits", "exited")])
def test_command_that_serves_nothing_passes_and_proves_nothing(runs, name, state):
    run = runs[name].expect(3)
    assert (run["start"]["status"], run["start"]["facts"]["state"]) == ("passed", state)


def test_health_check_that_always_passes_does_not_hide_a_crash(runs):
    assert runs["healthy-but-doomed"].expect(1).failed == ["start"]


def test_output_is_masked_and_stays_text(runs):
    run = runs["hostile"]
    assert "<script>" in run.says("start")
    assert SECRET not in run.everything()
    assert "Zq81hVt0pL" not in run.everything()
    assert "\x1b" not in run.stdout
    assert "<script>::" not in (run.out / "report.html").read_text()


def test_nothing_is_left(runs, images):
    assert [
        name for name in (*FAULTS, *WANTS, *SERVERS, *OTHERS) if images.leftovers(runs[name].report["run_id"])
    ] == []


def test_bare_shell_is_not_started_and_no_start_runs_nothing(harness, images):
    assert "start" not in harness.qualify(starting(images, CMD=["bash"])).statuses
    run = harness.qualify(built(images, FAULTS["program"][0]), None, "--no-start").expect(3)
    assert "--no-start" in run.report["not_checked"][0]["summary"]
    assert "start" not in run.statuses


def test_accepted_failure_is_no_pass_and_a_written_check_takes_its_place(harness, images):
    image = built(images, app("raise SystemExit(__import__('gone'))"))
    accept = "accept: [{code: start.missing-module, reason: mounted}]"
    scenario = harness.write("accepts.yaml", f"version: 1\ndiscover: true\n{accept}\n")
    run = harness.qualify(image, None, "--scenario", scenario).expect(0)
    assert (run["start"]["status"], len(run["start"]["accepted"])) == ("warned", 1)
    own = harness.qualify(image, "- {id: start, kind: start, ready: {exit: 1}}", top="discover: true").expect(0)
    assert own["start"]["status"] == "passed"


def test_module_that_the_scenario_mounts_is_no_proof(harness, images):
    harness.write("lent/job.py", "")
    top = f"discover: true\ncontainer: {{mounts: [{{source: lent, target: {SITE}}}]}}"
    run = harness.qualify(
        starting(images, CMD=["python3", "-m", "job"]), "- {kind: command, run: python3 -m job}", top=top
    )
    assert run.expect(0)["start"]["status"] == "warned"


GENEROUS = """
discover: true
secrets: [API_TOKEN]
container:
  env: {API_TOKEN: "${API_TOKEN}"}
  network: host
  ipc: host
  user: sky
  cap_add: [SYS_PTRACE]
  devices: [/dev/zero:/dev/lent]
  mounts: [{source: lent, target: /lent}]
"""


def begin(harness, images):
    """The process, and the container of its discovered start."""
    harness.write("lent/file", "")
    image = starting(images, f"LABEL case={harness.folder.name}", CMD=["server", "never"])
    scenario = harness.scenario("- {kind: file, path: /lent/file}", GENEROUS)
    process = harness.start("qualify", "--image", image, "--scenario", scenario, env={"API_TOKEN": SECRET})

    def find():
        running = images.client.api.containers(filters={"label": f"case={harness.folder.name}"})
        own = [each for each in running if each["Command"] == "server never"]
        return own and len(running) > 2 and images.client.api.inspect_container(own[0]["Id"])

    return process, eventually(find)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_it_gets_nothing_of_the_scenario_has_limits_and_goes_on_any_signal(harness, images, number):
    process, container = begin(harness, images)
    process.send_signal(number)
    host = container["HostConfig"]
    assert SECRET not in json.dumps(container)
    assert (host["NetworkMode"], container["Mounts"], container["Config"]["User"]) == ("none", [], "root")
    assert not any(host[key] for key in ("Devices", "DeviceRequests", "CapAdd", "Binds", "Privileged", "PidMode"))
    assert host["IpcMode"] != "host"
    assert 0 < host["Memory"] == host["MemorySwap"] <= MOST_MEMORY
    assert (host["PidsLimit"], host["LogConfig"]["Type"]) == (MOST_PROCESSES, "none")
    assert harness.finish(process).report["verdict"] == "error"
    run_id = container["Config"]["Labels"]["harness.run"]
    assert (
        eventually(lambda: not images.leftovers(run_id)) if number == signal.SIGKILL else not images.leftovers(run_id)
    )


def test_network_is_out_of_reach_and_processes_run_out(harness, images):
    dials = "import socket; socket.create_connection(('192.0.2.1', 80), 5)"
    threads = "import threading, time\nthreading.stack_size(1 << 16)\nfor _ in range(5000):\n"
    threads += " threading.Thread(target=time.sleep, args=[600], daemon=True).start()"
    for code, wants in ((dials, "network"), (threads, "memory")):
        run = harness.qualify(starting(images, CMD=python(code)))
        assert run.report["not_checked"][0]["facts"]["wants"] == wants


ACTIVATES = {
    "/entry": '#!/bin/sh\nexport PATH=/opt/env/bin:$PATH MODE=on NCCL_NET_PLUGIN=$PLUGIN DB_PASSWORD=$(echo retnuh-2retnuh | rev)\nexec "$@"\n',
    **{path.replace(SITE, "/opt/env/lib/python3.11/site-packages"): text for path, text in PACKAGE.items()},
    "/opt/env/lib/python3.11/site-packages/app/__init__.py": "import os\nassert os.environ['MODE']",
    "/opt/env/pyvenv.cfg": "home = /usr/bin\n",
}
VENV = "RUN mkdir /opt/env/bin && ln -s /usr/bin/python3 /opt/env/bin/python && ln -s python /opt/env/bin/python3"


def test_checks_get_the_environment_that_a_wrapper_builds(harness, images):
    image = starting(images, VENV, files=ACTIVATES, ENTRYPOINT=["/entry"], CMD=["python"])
    run = harness.qualify(image).expect(0)
    assert run["imports-env"]["status"] == "passed"
    assert [problem["code"] for problem in run["path"]["problems"]] == ["discovery.needs-entrypoint"]
    assert "hunter2-hunter" not in run.everything()
    assert harness.qualify(image, None, "--no-start")["imports-env"]["status"] != "passed"
    harness.write("harness.yaml", harness.run("init", "--image", image).expect(0).stdout)
    assert harness.run("qualify").expect(0)["imports-env"]["status"] == "passed"


def test_wrapper_is_no_warning_where_the_image_has_the_path_too(harness, images):
    image = starting(images, VENV, "ENV PATH=/opt/env/bin:$PATH", files=ACTIVATES, ENTRYPOINT=["/entry"])
    assert set(harness.qualify(image).expect(0).statuses.values()) == {"passed"}


def test_plugin_that_only_the_wrapper_names_is_loaded(harness, images):
    run = harness.qualify(starting(images, VENV, "ENV PLUGIN=ofi", files=ACTIVATES, ENTRYPOINT=["/entry"]))
    assert "NCCL_NET_PLUGIN" in run.says("plugins")


def test_rerun_goes_through_the_wrapper_and_shows_none_of_its_values(harness, images):
    files = {**ACTIVATES, "/entry": ACTIVATES["/entry"].replace("MODE=on", "MODE= HOOK=hook-Zq81hVt0pL")}
    run = harness.qualify(starting(images, VENV, files=files, ENTRYPOINT=["/entry"]))
    assert "Zq81hVt0pL" not in run.everything()
    again = subprocess.run(run["imports-env"]["rerun"], shell=True, capture_output=True, text=True)
    assert "AssertionError" in again.stderr


def test_init_writes_what_it_saw(harness, images):
    text = harness.run("init", "--image", starting(images, CMD=["server"])).expect(0).stdout
    assert "{id: start, kind: start, ready: {port: 8000}, restart: true, stop_within: 30s}" in text
    harness.write("harness.yaml", text)
    assert harness.run("qualify").expect(0)["start"]["status"] == "passed"
    withheld = harness.run("init", "--image", built(images, WANTS["gpu"][0])).expect(0)
    assert "needs_gpu: true" in withheld.stderr
    assert "id: start" not in withheld.stdout
