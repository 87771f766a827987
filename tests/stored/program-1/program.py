"""A user's program, written against commit 2989901. Never edit it.

    python program.py cli|release|api|pytest IMAGE REPOSITORY LABEL

It runs in an empty folder. IMAGE has a uv project in /opt/app, warmed for the extra `cuda`, and the user sky.
REPOSITORY is in a registry on loopback, and LABEL goes on the images that it builds.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

PART, IMAGE, REPOSITORY, LABEL = sys.argv[1:]
REGISTRY = REPOSITORY.partition("/")[0]
SUITE = Path(__file__).with_name("suite.py")
os.environ["KUBECONFIG"] = os.path.abspath("no-cluster")


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def read(name):
    return json.loads(Path(name).read_text())


def run(code, module, words, stdin=""):
    done = subprocess.run([sys.executable, "-m", module, *words.split()], input=stdin, capture_output=True, text=True)
    said = f"{module} {words}: exit {done.returncode}\n{done.stdout}{done.stderr}"
    assert done.returncode == code, said
    # A flag that has gone exits 2 as well.
    assert not any(sign in done.stderr for sign in ("Usage:", "Traceback", "a bug in harness")), said
    return done.stdout


def command(code, words, stdin=""):
    return run(code, "harness", words, stdin)


def statuses(report):
    return {check["id"]: check["status"] for check in report["checks"]}


write(
    "user.yaml",
    """
version: 1
name: user
vars: {WHO: sky}
checks:
  - {id: who, kind: command, run: id -un, stdout: "${WHO}"}
  - {id: lock, kind: file, path: /opt/app/uv.lock, owner: sky}
""",
)


def cli():
    assert command(0, "--version").startswith("harness ")
    assert "qualify" in command(0, "--help")
    for name in ("scenario", "report", "plan", "policy", "pod"):
        assert json.loads(command(0, f"schema {name}"))["properties"]

    qualify = f"qualify --image {IMAGE} --scenario user.yaml"
    command(0, f"{qualify} --gpu off --gpus all --passthrough auto --target docker --stall-timeout 5m --out good")
    good = read("good/report.json")
    assert (good["schema"], good["gate"], good["verdict"], good["scope"]) == (1, "qualify", "qualified", "cpu-only")
    assert (statuses(good), good["scenario"]["name"]) == ({"who": "passed", "lock": "passed"}, "user")
    assert ElementTree.parse("good/junit.xml").findall(".//testcase")
    command(1, f"{qualify} --set WHO=root --accelerator none --out bad")
    bad = read("bad/report.json")
    assert (bad["verdict"], statuses(bad)) == ("rejected", {"who": "failed", "lock": "passed"})
    assert {"summary", "expected", "found", "fix"} <= set(bad["checks"][0]["problems"][0])
    command(1, f"{qualify} --set WHO=root --only who")
    assert read("harness-out/report.json")["verdict"] == "rejected"
    command(3, f"{qualify} --gpu require --accelerator cuda")
    command(2, "qualify --scenario absent.yaml")
    write("pod.yaml", "version: 1\n")
    command(2, f"{qualify} --target k8s:none --pod pod.yaml --namespace n --node-selector a=b --plain-http {REGISTRY}")

    assert json.loads(command(0, "diff good/report.json bad/report.json --json --all-timings"))["worse"]
    command(1, "diff good bad --strict")
    command(0, "diff good good --strict")
    command(0, "history --history runs.db --add good/report.json --add bad/report.json")
    assert "rejected" in command(0, "history --history runs.db --json --verdict rejected --since 1d --limit 5")
    command(0, "history --history runs.db --image * --scenario * --target * --night * --digest 0 --flagged")
    command(0, "history --history runs.db --html runs.html")
    assert "<html" in Path("runs.html").read_text()
    command(0, "history --history runs.db --forget 90d")

    assert "uv-sync" in command(0, f"init --image {IMAGE}")
    write("cst.yaml", "schemaVersion: 2.0.0\nfileExistenceTests: [{name: passwd, path: /etc/passwd}]\n")
    assert "/etc/passwd" in command(0, "init --from-cst cst.yaml")

    write("source/Dockerfile", "FROM scratch\nCOPY app.py /srv/\n")
    write("source/app.py", "")
    write("lint.yaml", "version: 1\nvars: {F: app.py}\nchecks: [{id: app, kind: file, path: '/srv/${F}'}]\n")
    lint = "lint --scenario lint.yaml --context source --dockerfile source/Dockerfile"
    command(0, f"{lint} --out linted")
    assert read("linted/report.json")["gate"] == "lint"
    command(1, f"{lint} --set F=other.py --no-report")
    write("ci.yml", "on: push\njobs: {a: {runs-on: self-hosted, env: {CACHE: /tmp/uv}, steps: [{run: uv sync}]}}\n")
    command(1, "lint --workflow ci.yml --cache-variable CACHE --cache-root /mnt/cache --no-report")
    command(2, "lint --scenario absent.yaml")

    write("tree/configs/runners.yaml", "labels: {}\nclusters: {}\n")
    assert command(0, "preflight --root tree --qualified good", "[]") == "[]"
    command(
        1,
        "preflight --root tree --problems problems.json",
        '[{"image": "a", "srt-recipe": "benchmarks/single_node/srt-slurm-recipes/absent.yaml"}]',
    )
    assert [problem["kind"] for problem in read("problems.json")] == ["bad-point"]
    command(2, "preflight --root tree", "no matrix")

    write("work/cache/CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55")
    work, uv = Path("work").absolute(), Path(sys.executable).with_name("uv")
    doctor = f"doctor --cache-dir {work}/cache --work-dir {work} --uv {uv}"
    assert json.loads(command(0, f"{doctor} --min-free 1MB --gpu off --json"))["checks"]
    command(1, f"{doctor} --min-free 900TB --gpu auto --accelerator cuda --prune --dry-run --strict")
    command(2, f"{doctor} --engine --venv absent --min-free plenty")

    assert json.loads(command(0, f"clean --docker --run {good['run_id']} --dry-run --json"))
    command(2, "clean --context none --namespace n --dry-run")
    pods = "--context none -n n --node-selector a=b --accelerator cuda --toleration a --pull-secret s --pod pod.yaml"
    limits = f"--parallel 2 --timeout 1m --queue-timeout 1m --plain-http {REGISTRY}"
    command(2, f"prewarm --image {REPOSITORY}@sha256:{'0' * 64} {pods} {limits} --dry-run --json")


def release():
    key, pem = Ed25519PrivateKey.generate(), serialization.Encoding.PEM
    write("key.pem", key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()).decode())
    write("key.pub", key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo).decode())
    write("policy.yaml", "version: 1\nscenarios: [tiny]\nscope: cpu-only\nkeys: [key.pub]\n")
    candidate, stable = f"{REPOSITORY}:candidate", f"{REPOSITORY}:stable"
    tiny = "version: 1\nname: tiny\nchecks: [{id: file, kind: file, path: /Dockerfile}]\n"
    write("tiny.yaml", tiny)
    write("build.yaml", f"{tiny}image: {candidate}\nbuild: {{context: context, push: true}}\n")

    def built(out):
        write("context/Dockerfile", f"FROM scratch\nCOPY Dockerfile /\nLABEL build={out} {LABEL}\n")
        command(0, f"qualify --scenario build.yaml --gpu off --sign-key key.pem --out {out}")
        return read(f"{out}/report.json")["subject"]["digest"]

    first = built("first")
    promote = f"promote --to {stable} --plain-http {REGISTRY} --retries 1 --json"
    proved = f"{promote} --policy policy.yaml --report first/report.dsse.json --from {candidate}"
    assert json.loads(command(1, f"{promote} --report first/report.json"))["refusals"]
    command(0, proved)
    assert json.loads(command(0, f"{proved} --apply"))["digest"] == first
    second = built("second")
    command(1, f"{proved} --apply")
    command(2, promote)

    image = f"{{name: tiny, image: '${{IMAGE}}', promote: {{to: '{stable}', policy: policy.yaml}}}}"
    write("plan.yaml", f"version: 1\nvars: {{IMAGE: none}}\nmin_free: 1MB\nimages: [{image}]\nscenarios: [tiny.yaml]\n")
    nightly = f"nightly --plan plan.yaml --set IMAGE={candidate} --gpu off --out night --history nights.db"
    nightly += " --sign-key key.pem"
    assert "tiny" in command(0, f"{nightly} --dry-run")
    command(0, f"{nightly} --apply --strict --fresh --keep-images")
    assert "qualified" in command(0, "history --history nights.db --json")
    command(2, "nightly --plan absent.yaml --resume")
    command(2, "diff absent --history nights.db")
    assert json.loads(command(0, f"{promote} --rollback --current {second} --apply"))["digest"] == first


def api():
    import harness
    from harness import CheckResult, HarnessError, InputError, Problem, Report, Status, Verdict, qualify

    assert isinstance(harness.__version__, str)
    seen = []
    report = qualify(IMAGE, "user.yaml", gpu="off", out="kept", on_check=seen.append)
    assert (report.verdict, report.verdict, report.scope) == (Verdict.QUALIFIED, "qualified", "cpu-only")
    assert [(check.id, check.status) for check in seen] == [("who", Status.PASSED), ("lock", Status.PASSED)]
    assert Report.model_validate_json(Path("kept/report.json").read_text()) == report
    defaults = {"discover": False, "gpus": "all", "passthrough": "auto", "accelerator": None, "target": "docker"}
    defaults |= {"pod": None, "namespace": None, "node_selector": None, "plain_http": (), "sign_key": None}
    report = qualify(
        image=IMAGE, scenario=Path("user.yaml"), variables={"WHO": "root"}, only=["who"], stall_timeout="5m", **defaults
    )
    check = report.checks[0]
    assert (report.verdict, check.status, check.kind) == (Verdict.REJECTED, Status.FAILED, "command")
    assert isinstance(check, CheckResult)
    assert isinstance(check.problems[0], Problem)
    assert check.problems[0].summary
    assert {"qualified", "rejected", "error", "incomplete"} <= set(map(str, Verdict))
    assert {"passed", "failed", "warned", "skipped", "error"} <= set(map(str, Status))
    assert issubclass(InputError, HarnessError)
    try:
        qualify(IMAGE, "absent.yaml")
    except InputError:
        return
    raise AssertionError("a scenario that is not there was accepted")


def pytest():
    write("pytest.ini", "[pytest]\naddopts = --strict-markers\n")
    write("test_image.py", SUITE.read_text())
    sync = "{id: sync, kind: uv-sync, project: /opt/app, extras: ['${EXTRA}']}"
    suite = "{id: suite, kind: pytest, path: test_image.py, venv_from: sync}"
    write("synced.yaml", f"version: 1\nvars: {{EXTRA: rocm}}\nchecks: [{sync}, {suite}]\n")
    options = f"--harness-image={IMAGE} --harness-scenario=synced.yaml --harness-set=EXTRA=cuda --harness-sync=sync"
    options += " --harness-target=docker --harness-gpus=all --harness-accelerator=cuda"
    assert "2 passed, 1 skipped" in run(0, "pytest", f"{options} --harness-gpu=off")
    run(2, "pytest", f"{options} --harness-gpu=require")
    command(0, f"qualify --image {IMAGE} --scenario synced.yaml --set EXTRA=cuda --gpu off")


{"cli": cli, "release": release, "api": api, "pytest": pytest}[PART]()
