"""Telling a broken image from one that wants something, on output in the forms that real programs give it."""

import shlex
from textwrap import indent

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.checks.workload.start import causes, wording
from harness.checks.workload.start.health import why_it_cannot_run
from harness.checks.workload.start.log import KEPT_AT_EACH_END, Line, Log
from harness.checks.workload.start.tracebacks import tracebacks
from harness.checks.workload.start.wrapper import runs_its_arguments
from harness.model.image import ImageConfig
from harness.targets.answers import Ran

NO_PLATFORM = "WARNING 01-01 [cuda.py:1] Failed to import with ImportError('libcuda.so.1: cannot open shared object')\n"
DIRECTLY = "\nThe above exception was the direct cause of the following exception:\n\n"
MEANWHILE = "\nDuring handling of the above exception, another exception occurred:\n\n"


def raised(exception, path="/opt/venv/lib/python3.11/site-packages/app/main.py"):
    return f'Traceback (most recent call last):\n  File "{path}", line 3, in <module>\n    go()\n{exception}\n'


NO_MODULE = raised("ModuleNotFoundError: No module named 'uvloop'")
GUNICORN = (
    f"[2026-01-01 00:00:00 +0000] [7] [ERROR] Exception in worker process\n{NO_MODULE}No module named 'uvloop'\n"
    "[2026-01-01 00:00:00 +0000] [7] [INFO] Worker exiting (pid: 7)\n"
    "[2026-01-01 00:00:00 +0000] [1] [ERROR] Worker (pid:7) exited with code 3\n"
    "[2026-01-01 00:00:00 +0000] [1] [ERROR] Shutting down: Master\n"
    "[2026-01-01 00:00:00 +0000] [1] [ERROR] Reason: Worker failed to boot.\n"
)
RICH = "╭─── Traceback (most recent call last) ───╮\n│ /app/cli.py:3 in main │\n╰───╯\nModuleNotFoundError: No module named 'x'"
TORCHRUN = "E0101 api.py:8] failed (exitcode: 1) local_rank: 0 (pid: 9) of binary: python\n" + raised(
    "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n=====\nt.py FAILED\n-----\nFailures:\n"
    "  <NO_OTHER_FAILURES>\nRoot Cause (first observed failure):\n[0]:\n  exitcode  : 1 (pid: 9)\n  error_file: <N/A>"
)


def relayed(text):
    return indent(text, "(Engine pid=9) ERROR 01-01 [core.py:7] ") + indent(
        raised("RuntimeError: Engine core initialization failed. See root cause above."), "(APIServer pid=1) "
    )


def cause_of(text, entrypoint="serve", cmd="", status=1, files=None, **more):
    config = ImageConfig.of({"Entrypoint": shlex.split(entrypoint), "Cmd": shlex.split(cmd), **more}, "linux/amd64")
    lines = [Line(line) for line in text.splitlines()]
    return causes.of_the_ending(
        Ran(status=status), lines, causes.Circumstances(config, config.command(), (files or {}).get)
    )


@pytest.mark.parametrize(
    ("text", "cmd", "kind", "subject"),
    [
        (NO_PLATFORM + NO_MODULE, "", "module", "uvloop"),
        (GUNICORN, "", "module", "uvloop"),
        (relayed(NO_MODULE), "", "module", "uvloop"),
        (RICH, "", "module", "x"),
        (NO_MODULE + DIRECTLY + raised("RuntimeError: Failed to import models"), "", "module", "uvloop"),
        (raised("ModuleNotFoundError: No module named 'gpu_utils'. It requires a GPU"), "", "module", "gpu_utils"),
        (raised("ImportError: cannot import name 'a' from 'hub' (/x.py)"), "", "code", "hub"),
        (
            raised("ImportError: libcudnn.so.9: cannot open shared object file: No such file"),
            "",
            "library",
            "libcudnn.so.9",
        ),
        (
            raised("ImportError: /x/_C.so: undefined symbol: _ZN3c104cuda9SetDeviceEi"),
            "",
            "loader",
            "_ZN3c104cuda9SetDeviceEi",
        ),
        ("serve: /lib/libc.so.6: version `GLIBC_2.38' not found (required by serve)", "", "loader", "GLIBC_2.38"),
        ("Error loading shared library libstdc++.so.6: No such file or directory", "", "library", "libstdc++.so.6"),
        (
            "EnvironmentLocationNotFound: Not a conda environment: /opt/conda/envs/a\n",
            "",
            "environment",
            "/opt/conda/envs/a",
        ),
        ("/e.sh: line 2: /opt/v/bin/activate: No such file or directory", "", "environment", "/opt/v/bin/activate"),
        (
            "/e.sh: /opt/v/bin/app: /build/v/bin/python: bad interpreter: No such file",
            "",
            "interpreter",
            "/build/v/bin/python",
        ),
        ("/e.sh: line 9: exec: gosu: not found", "", "program", "gosu"),
        ('ERROR:    Error loading ASGI app. Could not import module "api".', "api:app", "module", "api"),
        ("usage: serve [-h]\nserve: error: unrecognized arguments: --old 1", "--old 1", "refused", "--old"),
        ("serve: error: argument -p/--port: expected one argument", "--port", "refused", "--port"),
        ("serve: error: argument --dtype: invalid choice: 'fp7'", "--dtype=fp7", "refused", "fp7"),
        ("Error: No such option: --reload", "--reload", "refused", "--reload"),
        ("Error: No such command 'run'.", "run", "refused", "run"),
        ("flag provided but not defined: -old\nUsage:\n  -gpu  requires a GPU", "--old", "refused", "--old"),
        ("error: unexpected argument '--old' found\n\nUsage: serve", "--old", "refused", "--old"),
        ("serve: error: argument --log-level: invalid choice: 'INFO'", "--log-level INFO", "refused", "INFO"),
        (NO_MODULE + TORCHRUN, "", "module", "uvloop"),
        (
            raised("ImportError: /l/libgomp.so.1: cannot allocate memory in static TLS block"),
            "",
            "loader",
            "/l/libgomp.so.1",
        ),
        (
            raised("ImportError: \n\nOriginal error was: libblas.so.0: cannot open shared object file"),
            "",
            "library",
            "libblas.so.0",
        ),
        (
            "Error: Cannot find module 'express'\nRequire stack:\n- /a.js\n    at x\n}\nNode.js v20",
            "",
            "module",
            "express",
        ),
        ("/usr/bin/env: 'python': No such file or directory", "", "interpreter", "python"),
        (
            "error: Failed to spawn: `uvicorn`\n  Caused by: No such file or directory (os error 2)",
            "",
            "program",
            "uvicorn",
        ),
        ("/e.sh: line 2: 7 Illegal instruction (core dumped) app", "", "instruction", "serve"),
        ("error: invalid argument: --mlock2", "--mlock2", "refused", "--mlock2"),
    ],
)
def test_proof(text, cmd, kind, subject):
    cause = cause_of(text, cmd=cmd)
    assert (cause.kind, cause.subject, cause.is_proof) == (kind, subject, True)
    assert 0 < len(cause.lines) <= 2


@pytest.mark.parametrize(
    ("text", "cmd", "kind"),
    [
        (raised("RuntimeError: Failed to infer device type, please set the environment variable `X=1`"), "", "gpu"),
        (relayed(raised("RuntimeError: No CUDA GPUs are available")), "", "gpu"),
        (raised("RuntimeError: No accelerator (CUDA, XPU, HPU) is available."), "", "gpu"),
        (raised("RuntimeError: Found no NVIDIA driver on your system."), "", "gpu"),
        (raised("cupy.CUDARuntimeError: cudaErrorInsufficientDriver: CUDA driver version is insufficient"), "", "gpu"),
        (raised("RuntimeError: No HIP GPUs are available"), "", "gpu"),
        (raised("AssertionError: CUDA is not available"), "", "gpu"),
        (raised("FileNotFoundError: [Errno 2] No such file or directory: 'nvidia-smi'"), "", "gpu"),
        ("/e.sh: line 3: nvidia-smi: command not found", "", "gpu"),
        ("serve: error: argument --device: invalid choice: 'cuda'", "--device cuda", "gpu"),
        (raised("ImportError: libcuda.so.1: cannot open shared object file") + MEANWHILE + NO_MODULE, "", "driver"),
        (raised("OSError: libnvidia-ml.so.1: cannot open shared object file"), "", "driver"),
        (raised("OSError: We couldn't connect to the hub to load the files.\nCheck your connection."), "", "network"),
        ("error: Failed to download `torch`\n  Caused by: dns error", "", "network"),
        (raised("redis.exceptions.ConnectionError: Error 111 connecting. Connection refused."), "", "network"),
        ("gguf_init: failed to open GGUF file 'a.gguf'\nmain: exiting due to model loading error", "", "model"),
        (raised("a.NoSuchFile: Load model from m/a.onnx failed. File doesn't exist"), "", "model"),
        (raised("FileNotFoundError: [Errno 2] No such file or directory: '/data/train.csv'"), "", "mount"),
        ("Error: Invalid value for '--in': Path '/mnt/in' does not exist.", "--in /mnt/in", "mount"),
        ("serve: error: the following arguments are required: --model-path", "", "argument"),
        ("Usage: serve [OPTIONS] COMMAND\n\nOptions:\n  --help", "", "argument"),
        ("/e.sh: line 2: $1: unbound variable", "", "argument"),
        ("/e.sh: 2: MODEL: parameter not set", "", "variable"),
        ("/e.sh: line 2: HF_TOKEN: must be set", "", "variable"),
        (raised("ValueError: environment variable RANK expected, but not set"), "", "variable"),
        (
            raised("pydantic_core.ValidationError: 1 validation error for Settings\nurl\n  Field required"),
            "",
            "variable",
        ),
        ("serve: error: argument --model: expected one argument", "sh -c 'x --model $MODEL'", "variable"),
        ("Error: Token authentication is enabled but no authentication token was found.", "", "secret"),
        (raised("botocore.NoCredentialsError: Unable to locate credentials"), "", "secret"),
        (
            "Error: Invalid value for '--port': '--host' is not a valid integer.",
            "sh -c 'x --port $PORT --host a'",
            "variable",
        ),
        ("serve: error: argument --port: invalid int value: ''", "", "variable"),
        (raised("KeyError: 'PORT'", "<frozen os>"), "", "variable"),
        ("serve: error while loading shared libraries: libEGL_nvidia.so.0: cannot open shared object", "", "driver"),
        (raised("ImportError: /x/_C.so: undefined symbol: cuTensorMapEncodeTiled"), "", "gpu"),
        ("error: creating server: Internal - failed to stat file /models", "", "mount"),
        ("--model-repository must be specified", "", "argument"),
        (raised("MemoryError"), "", "memory"),
    ],
)
def test_withheld(text, cmd, kind):
    cause = cause_of(text, cmd=cmd)
    assert (cause.kind, cause.is_withheld, cause.is_proof) == (kind, True, False)
    assert "{}" not in wording.how_far(cause) + wording.check_to_write(cause, None) + wording.what_to_give(cause)


@pytest.mark.parametrize(
    ("text", "cmd", "words"),
    [
        (NO_PLATFORM + raised("AttributeError: no attribute 'x'"), "", "AttributeError"),
        ("no GPU found\n" + raised("TypeError: bad"), "", "TypeError"),
        ("warning: no GPU found\nfatal: bad config", "", "bad config"),
        (NO_MODULE + "the plugin is off\nbad config", "", "bad config"),
        (NO_MODULE + MEANWHILE + raised("ValueError: bad config"), "", "bad config"),
        ("pip: Temporary failure in name resolution\n" + NO_MODULE, "", "uvloop"),
        (raised("FileNotFoundError: [Errno 2] No such file or directory: 'config.yaml'"), "", "config.yaml"),
        (raised("a.InvalidProtobuf: Load model from /m/a.onnx failed:Protobuf parsing failed."), "", "Protobuf"),
        (raised("AssertionError: Torch not compiled with CUDA enabled"), "", "not compiled"),
        ("serve: error: unrecognized arguments: --from-a-script", "--other", "--from-a-script"),
        ("/e.sh: line 9: exec: python: not found", "python", "python"),
        ("No GPU found, using CPU\nSegmentation fault", "", "Segmentation"),
        ("/e.sh: line 1: nvidia-smi: command not found\n/e.sh: line 2: /app/x: Permission denied", "", "denied"),
        (raised("NameError: name 'MAX_TOKENS' is not defined"), "", "NameError"),
        (raised("KeyError: 'BF16'"), "", "BF16"),
        (raised("TypeError: load() missing required argument 'Loader'"), "", "Loader"),
        ("Usage stats collection is enabled.\nbad config", "", "bad config"),
        ("/e.sh: line 1: /runpod-volume/venv/bin/activate: No such file or directory", "", "activate"),
        (raised("OSError: /models/plugin.so: cannot open shared object file"), "", "plugin.so"),
        ("", "", "no output"),
    ],
)
def test_doubt_only_warns(text, cmd, words):
    cause = cause_of(text, cmd=cmd)
    assert not cause.is_proof
    assert not cause.is_withheld
    assert words in wording.finding(cause, "it", "exit 1").found


def test_flag_at_the_end_of_an_entrypoint_wants_its_value():
    assert cause_of("error: argument --model: expected one argument", "serve --model").kind == "argument"


@pytest.mark.parametrize(
    ("source", "kind"),
    [
        ("if not _is_cuda:\n    x = 1\n    import b", "gpu"),
        ("if is_hip(): pass\nelse:\n    import b", "gpu"),
        ("if is_cuda():\n    pass\nimport b", "module"),
        ("if is_cuda(): pass\nif debug:\n    import b", "module"),
        ("x = 1\nif output:\n    import b", "module"),
        ("if is_cuda():\n  def main():\n    import b", "module"),
    ],
)
def test_import_under_a_test_of_the_hardware_is_no_proof(source, kind):
    text = raised("ModuleNotFoundError: No module named 'b'", "/a.py")
    assert cause_of(text, files={"/a.py": source.encode()}).kind == kind


def test_on_the_way_up_only_what_is_not_withheld_counts():
    def kinds(text):
        lines, given = (
            [Line(line) for line in text.splitlines()],
            causes.Circumstances(ImageConfig.of({}, ""), ["x"], str),
        )
        return [cause.kind for cause in causes.on_the_way_up(lines, given)]

    assert kinds(NO_MODULE) == ["traceback"]
    assert kinds("/app: error while loading shared libraries: liba.so.1: cannot open shared object file") == ["library"]
    assert kinds("/e.sh: line 2: jupyter: command not found") == ["program"]
    assert kinds("/e.sh: line 2: nvidia-smi: command not found\nGET /x 404 not found") == []
    assert kinds("W tensorflow: dlerror: libnvinfer.so.7: cannot open shared object file") == []
    assert kinds(raised("RuntimeError: No CUDA GPUs are available") + MEANWHILE + raised("ValueError: x")) == []
    assert kinds("EnvironmentNameNotFound: Could not find conda environment: a") == ["environment"]


@pytest.mark.parametrize(
    ("status", "output", "cannot_run"),
    [
        (1, "/bin/sh: 1: curl: not found", True),
        (127, "/usr/bin/env: 'bash': No such file or directory", True),
        (126, "/bin/sh: 1: ./health.sh: Permission denied", True),
        (1, raised("ModuleNotFoundError: No module named 'requests'"), True),
        (7, "curl: (7) Failed to connect to localhost port 8000", False),
        (22, "curl: (22) The requested URL returned error: 404 Not Found", False),
        (1, "cat: /tmp/ready: No such file or directory", False),
        (127, "/bin/sh: 1: nvidia-smi: not found", False),
    ],
)
def test_health_check_that_cannot_run_is_told_from_one_that_says_no(status, output, cannot_run):
    health = ImageConfig.of({"Healthcheck": {"Test": ["CMD-SHELL", "check"]}}, "").health_check
    assert bool(why_it_cannot_run(Ran(status=status), health, output)) == cannot_run


@pytest.mark.parametrize(
    ("test", "ran"),
    [
        (["CMD", "nvidia-smi"], Ran(start_error="executable file not found in $PATH")),
        (["CMD-SHELL", "curl -sf localhost || python3 /probe.py"], Ran(status=1)),
    ],
)
def test_health_check_that_wants_a_gpu_or_has_a_fallback_is_no_fault(test, ran):
    health = ImageConfig.of({"Healthcheck": {"Test": test}}, "").health_check
    assert why_it_cannot_run(ran, health, "/bin/sh: 1: curl: not found") is None


def test_module_may_be_mounted_on_the_pythonpath():
    assert not cause_of(NO_MODULE, Env=["PYTHONPATH=/code"]).is_proof
    assert cause_of(NO_MODULE, files={"/code": b"a.py"}, Env=["PYTHONPATH=/code"]).is_proof


@pytest.mark.parametrize(
    ("script", "is_wrapper"),
    [
        ('. /v/bin/activate\nexec "$@"', True),
        ('if true; then "${@}"; fi', True),
        ('exec gosu app "$@"', True),
        ('exec conda run --no-capture-output -n a "$@"', True),
        ('exec /opt/nvidia/nvidia_entrypoint.sh "$@"', True),
        ('exec bash -c "$*"', True),
        ('exec vllm serve "$@"', False),
        ('exec python3 server.py \\\n  --port 80 \\\n  "$@"', False),
        ('exec uv run python server.py "$@"', False),
        ('args=("$@")\n# exec "$@"', False),
    ],
)
def test_wrapper_is_told_from_a_server_that_takes_arguments(script, is_wrapper):
    assert runs_its_arguments(script) == is_wrapper


PIECES = st.sampled_from([*(GUNICORN + RICH + DIRECTLY + MEANWHILE + relayed(NO_MODULE)).splitlines(), "", "{}"])


@given(st.lists(PIECES | st.text(max_size=40), max_size=40), st.integers(1, 255))
def test_any_output_gives_a_finding_or_a_want_of_a_few_lines(lines, status):
    cause = cause_of("\n".join(lines), status=status)
    assert len(cause.lines) <= 6
    assert wording.how_far(cause) if cause.is_withheld else wording.finding(cause, "it", "exit 1").subject


@given(st.text("abc[]() =:0123-", max_size=30))
def test_traceback_is_found_behind_any_prefix(prefix):
    (found,) = tracebacks([Line(prefix + line) for line in NO_MODULE.splitlines()])
    assert (found.exception, found.frames[0].line) == (NO_MODULE.splitlines()[-1], 3)


@given(st.lists(st.text("abé \t", max_size=20), min_size=1), st.integers(1, 9))
def test_log_has_the_same_lines_and_matches_however_it_arrives(lines, size):
    data, log = "".join(f"{line}\n" for line in [*lines, "is up"]).encode(), Log("^is up$")
    for start in range(0, len(data), size):
        log.add(False, data[start : start + size])
    assert (log.text.encode(), log.has_match) == (data, True)


def test_flood_keeps_both_ends_and_no_part_of_a_line():
    log, data = Log(), b"".join(b"secret-%07d\n" % number for number in range(200_000))
    for start in range(0, len(data), 4099):
        log.add(True, data[start : start + 4099])
    kept = [line.text for line in log.lines()]
    assert (kept[0], kept[-1]) == ("secret-0000000", "secret-0199999")
    assert [line for line in kept if not (line.startswith("secret-") and len(line) == 14)] == ["[2.5 MB not kept]"]
    assert len(log.text) < 2.1 * KEPT_AT_EACH_END
