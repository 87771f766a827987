"""Real libraries under the real loader. None implements NCCL's interface: each has only its entry points."""

import json

import pytest

from tests.support.wheels import compile_c

NET, TUNER = "int ncclNetPlugin_v10;", "int ncclTunerPlugin_v4;"


def plugin(source=NET, *needs):
    libraries = {name: compile_c("int unused;", f"-Wl,-soname,{name}") for name in needs}
    return compile_c(source, "-Wl,--no-as-needed", *(f"./{name}" for name in needs), libraries=libraries)


def net(value, **env):
    return {"NCCL_NET_PLUGIN": value, **env}


# By id: the variables, the status, the findings' codes, and what it must say.
CASES = {
    "by-suffix": (net("ofi"), "passed", [], "loaded ofi (NCCL_NET_PLUGIN)"),
    "by-name": (net("libnccl-net-ofi.so"), "passed", [], "loaded"),
    "by-path": (net("/opt/off/libnccl-net-off.so"), "passed", [], "loaded"),
    "one-of-a-list": (net("gone,ofi"), "passed", [], "loaded"),
    "for-rccl": (net("amd"), "passed", [], "loaded"),
    "turned-off": (net("None"), "skipped", [], "no variable names a plugin"),
    "missing": (net("gone"), "failed", ["plugins.missing"], "libnccl-net-gone.so, which NCCL_NET_PLUGIN names, is missing"),
    "off-the-path": (net("off"), "failed", ["plugins.missing"], "add /opt/off to ENV LD_LIBRARY_PATH"),
    "lacks-a-library": (net("efa"), "failed", ["plugins.unloadable"], "needs libfabric.so.1, which the loader does not find"),
    "wants-the-driver": (net("cuda"), "skipped", [], "the host brings libcuda.so.1"),
    "hosts-own": (net("/usr/local/nvidia/lib64/libnccl-net.so"), "skipped", [], "the host brings"),
    "runtime-in-a-wheel": (net("cudart", PYTHONPATH="/opt/site"), "passed", [], "loaded"),
    "runtime-nowhere": (net("cudart"), "failed", ["plugins.unloadable"], "needs libcudart.so.12"),
    "undefined-symbol": (net("symbol"), "failed", ["plugins.unloadable"], "undefined symbol: fi_newer"),
    "symbol-of-the-job": (net("job"), "error", ["plugins.not-checked"], "ncclGetVersion"),
    "crashes": (net("crash"), "failed", ["plugins.unloadable"], "with SIGSEGV"),
    "no-plugin": (net("libplain.so"), "failed", ["plugins.unloadable"], "has no ncclNetPlugin entry point"),
    "tuner-in-the-net-plugin": (net("ofi", NCCL_TUNER_PLUGIN="ofi"), "passed", [], "loaded"),
    "no-profiler": (net("ofi", NCCL_PROFILER_PLUGIN="ofi"), "failed", ["plugins.missing"], "libnccl-profiler-ofi.so"),
    "preloaded": ({"LD_PRELOAD": "libplain.so:/usr/$LIB/libz.so.1 libtls.so"}, "passed", [], "libtls.so (LD_PRELOAD)"),
    "preload-missing": ({"LD_PRELOAD": "libplain.so /usr/lib/libjemalloc.so.2"}, "failed", ["plugins.missing"], "libjemalloc.so.2, which LD_PRELOAD names, is missing"),
    "preload-missing-with-a-token": ({"LD_PRELOAD": "/usr/$LIB/libgone.so"}, "failed", ["plugins.missing"], "libgone.so"),
    "preload-damaged": ({"LD_PRELOAD": "libempty.so"}, "failed", ["plugins.unloadable"], "file too short"),
    "preload-is-the-driver": ({"LD_PRELOAD": "/usr/lib64/libcuda.so.1"}, "skipped", [], "the host brings"),
    "preload-lacks-a-library": ({"LD_PRELOAD": "libplain.so libnccl-net-efa.so"}, "failed", ["plugins.unloadable"], "libnccl-net-efa.so, which LD_PRELOAD names, needs libfabric.so.1"),
    "preload-wants-the-driver": ({"LD_PRELOAD": "libnccl-net-cuda.so"}, "skipped", [], "the host brings libcuda.so.1"),
}  # fmt: skip


@pytest.fixture(scope="module")
def image(images):
    on_the_path = {
        "libnccl-net-ofi.so": plugin(NET + TUNER),
        "librccl-net-amd.so": plugin(),
        "libnccl-net-efa.so": plugin(NET, "libcuda.so.1", "libfabric.so.1"),
        "libnccl-net-cuda.so": plugin(NET, "libcuda.so.1"),
        "libnccl-net-cudart.so": plugin(NET, "libcudart.so.12"),
        "libnccl-net-symbol.so": plugin("int fi_newer(void); void *ncclNetPlugin_v10 = fi_newer;"),
        "libnccl-net-job.so": plugin("int ncclGetVersion(void); void *ncclNetPlugin_v10 = ncclGetVersion;"),
        "libnccl-net-crash.so": plugin("__attribute__((constructor)) void start(void) { *(volatile int *)8 = 1; }"),
        "libfabric-hook.so": plugin(NET, "libfabric.so.1"),
        "libplain.so": plugin("int plain;"),
        # Like jemalloc, it can be preloaded, and not opened later.
        "libtls.so": plugin('__thread char big[1 << 16] __attribute__((tls_model("initial-exec"))); char *at(void) { return big; }'),
        "libempty.so": "",
    }  # fmt: skip
    files = {f"opt/lib/{name}": content for name, content in on_the_path.items()}
    files["opt/off/libnccl-net-off.so"] = plugin()
    files["opt/site/nvidia/cuda_runtime/lib/libcudart.so.12"] = compile_c("int unused;", "-Wl,-soname,libcudart.so.12")
    return images.derive("COPY opt /opt\nENV LD_LIBRARY_PATH=/opt/lib", files)


@pytest.fixture(scope="module")
def run(module_harness, image):
    checks = [{"id": name, "kind": "plugins", "env": env} for name, (env, *_) in CASES.items()]
    return module_harness.qualify(image, json.dumps(checks)).expect(1)


@pytest.mark.parametrize("case", CASES)
def test_each_outcome_has_its_true_cause(run, case):
    _, status, expected, words = CASES[case]
    codes = [problem["code"] for problem in run[case]["problems"]]
    assert (run[case]["status"], codes, words in run.says(case)) == (status, expected, True), run.says(case)


def test_wanting_the_driver_narrows_the_scope_and_naming_nothing_does_not(run):
    assert (run["wants-the-driver"]["needs_gpu"], run["turned-off"]["needs_gpu"]) == (True, False)


def test_discovery_warns_of_each_and_rejects_for_none(harness, images, image):
    lines = "ENV NCCL_NET_PLUGIN=efa LD_PRELOAD=libtcmalloc.so.4\nRUN echo '/opt/gone.so # old' > /etc/ld.so.preload"
    run = harness.qualify(images.derive(lines, parent=image)).expect(0)
    subjects = [problem["subject"] for problem in run["plugins"]["problems"]]
    assert (run["plugins"]["status"], subjects) == ("warned", ["/etc/ld.so.preload", "LD_PRELOAD", "NCCL_NET_PLUGIN"])


@pytest.mark.parametrize(
    ("preload", "code", "status", "words"),
    [
        ("libfabric-hook.so", 1, "failed", "needs libfabric.so.1, so no program starts"),
        ("libnccl-net-cuda.so", 3, "skipped", "no program starts without libcuda.so.1"),
        ("libgone.so", 3, "warned", "libgone.so is ignored"),
    ],
)
def test_discovery_tries_the_preload_where_no_python_starts(harness, images, image, preload, code, status, words):
    """A shell and what it links, since the engine takes long to search a whole image's files."""
    dockerfile = f"""
        FROM {image} AS whole
        USER root
        RUN mkdir /small && cp --parents -L /bin/sh $(ldd /bin/sh | grep -o '/[^ ]*') /opt/lib/* /small
        FROM scratch
        COPY --from=whole /small /
        LABEL {images.label}
        ENV LD_LIBRARY_PATH=/opt/lib LD_PRELOAD={preload}
    """
    run = harness.qualify(images.build(dockerfile)).expect(code)
    assert (run["plugins"]["status"], words in run.says("plugins")) == (status, True), run.says("plugins")
