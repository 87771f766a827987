"""What real packages do that is no fault, in small, each beside the fault that must still be found."""

import json

import pytest

from tests.support.venvs import Venv, checks_of, editable, found_by, image_of, install_editable
from tests.support.wheels import compile_c, extension, library, wheel

FAST = wheel("fast", {"fast.abi3.so": extension("fast")})


def pure(name, code, requires=()):
    return wheel(name, {f"{name}/__init__.py": code}, requires=requires)


def plugin(*needs):
    calls = [need.partition(".")[0].replace("-", "_") + "_call" for need in needs]
    source = (
        "".join(f"extern int {call}(void);" for call in calls) + f"int go(void) {{ return {'() + '.join(calls)}(); }}"
    )
    return compile_c(source, libraries={need: library(need) for need in needs})


def conda(*packages):
    return "mkdir ../../../conda-meta && " + " && ".join(
        f"echo {{}} > ../../../conda-meta/{name}.json" for name in packages
    )


APP = pure("app", "", ["helper"])
ORT = wheel(
    "onnxruntime-gpu",
    {
        "onnxruntime/__init__.py": "",
        "onnxruntime/core.abi3.so": extension("core"),
        "onnxruntime/libprovider_cuda.so": plugin("libcublas.so.12"),
    },
)
CUBLAS = wheel("nvidia-cublas-cu12", {"nvidia/cublas/lib/libcublas.so.12": library("libcublas.so.12")})
CUPY_11, RUNTIME_11, RUNTIME_12 = (
    wheel("cupy-cuda11x", {"cupy.py": ""}),
    *(wheel(f"nvidia-cuda-runtime-cu{n}", {f"rt{n}.py": ""}, f"{n}.8.0") for n in (11, 12)),
)
VENVS = {
    "pure": Venv(FAST, pure("app", "import gone")),
    "pth": Venv(wheel("dsl", {"dsl.pth": "dsl_home/packages\n", "dsl_home/packages/lang/__init__.py": "assert __name__ == 'lang'", "dsl_home/packages/lang/ir.abi3.so": extension("ir")})),
    "editable": Venv(then=install_editable("mine"), files=editable("mine", {"src/mine/__init__.py": "raise TypeError"})),
    "namespace": Venv(wheel("corp-tool", {"corp/tool/__init__.py": "", "corp/data/make.py": "1 / 0"})),
    "c-library": Venv(FAST, wheel("shmem", {"shmem/lib/transport_ib.so": plugin("libmlx5.so.1"), "shmem/lib/libshmem.so.3": library("libshmem.so.3")})),
    "add-on": Venv(APP, pure("helper", "import matplotlib")),
    "broken-helper": Venv(APP, pure("helper", "raise TypeError")),
    "lost-requirement": Venv(APP, pure("helper", "import yaml", ["PyYAML"])),
    "setting": Venv(FAST, pure("site_app", "import os; os.environ['DATABASE_URL']")),
    "only-setting": Venv(pure("site_app", "import os; os.environ['DATABASE_URL']")),
    "clash": Venv(pure("first", "import sys; sys.taken = 1"), pure("second", "import sys; assert not hasattr(sys, 'taken')")),
    "codec": Venv(APP, wheel("helper", {"helper.abi3.so": extension("helper", links=["libnvidia-encode.so.1"])})),
    "wants-gpu": Venv(APP, wheel("helper", {"helper/__init__.py": "raise ImportError('The NVIDIA driver does not expose a usable CUDA device')", "helper/c.abi3.so": extension("c")})),
    "wants-toolkit": Venv(APP, wheel("helper", {"helper/__init__.py": "def find_cuda_home():\n    assert 0\nfind_cuda_home()", "helper/c.abi3.so": extension("c")})),
    "stray-build": Venv(wheel("kern", {"kern/c.abi3.so": extension("c"), "kern/ops.cpython-38-x86_64-linux-gnu.so": extension("ops")})),
    "shadowed": Venv(pure("mailer", "import email.message"), files={"srv/email.py": ""}),
    "other-copy": Venv(
        wheel("cv", {"cv/__init__.py": "import sys\nsys.path.insert(0, '/opt/old')\nimport cvcore\ncvcore.gapi", "cv/cvcore.abi3.so": extension("cvcore")}),
        files={"opt/old/cvcore.abi3.so": extension("cvcore")},
        then="touch cv/config.py",
    ),
    "provider": Venv(ORT, CUBLAS),
    "no-cublas": Venv(ORT),
    "any-provider": Venv(wheel("infer", {"infer/__init__.py": "", "infer/core.abi3.so": extension("core"), "infer/libbackend-cuda.so": plugin("libcudnn.so.9"), "infer/libbackend-hip.so": plugin("libamdhip64.so.7")})),
    "other-major": Venv(CUBLAS, wheel("infer", {"infer/__init__.py": "", "infer/core.abi3.so": extension("core"), "infer/libbackend-cuda.so": plugin("libcublas.so.11")})),
    "all-native-lost": Venv(wheel("llama", {"llama/__init__.py": "", "llama/libllama.so": plugin("libggml.so.1")})),
    "two-majors": Venv(CUPY_11, RUNTIME_11, RUNTIME_12, wheel("kernels-cu13", {"k.py": ""})),
    "stranded": Venv(CUPY_11, RUNTIME_12),
    "conda": Venv(wheel("cupy", {"cupy.py": ""}), wheel("jaxlib", {"jaxlib.py": ""}), then=conda("cupy-13.0-py311_0", "cuda-cudart-12.9.79-h5_0", "jaxlib-0.6-cuda126py311_0")),
}  # fmt: skip

ALL, CUDA = {"modules": "all"}, {"accelerator": "cuda"}
# id: venv, further keys, status, findings, words
IMPORTS = {
    "pure": ("pure", ALL, "failed", [("error", "imports.missing-module", "app")], "No module named 'gone'"),
    "pure-under-auto": ("pure", {}, "passed", [], "1 pure-Python package not imported"),
    "pth": ("pth", ALL, "passed", [], "1 module loaded"),
    "pth-under-auto": ("pth", {}, "warned", [("warning", "imports.not-checked", "dsl")], "1 module loaded"),
    "editable": ("editable", ALL, "failed", [("error", "imports.failed", "mine")], "TypeError"),
    "namespace": ("namespace", ALL, "passed", [], "1 module loaded"),
    "c-library": ("c-library", ALL, "passed", [], "1 module loaded"),
    "add-on": ("add-on", ALL, "passed", [], "not checked: helper (needs matplotlib)"),
    "broken-helper": ("broken-helper", ALL, "warned", [("warning", "imports.failed", "helper")], "TypeError"),
    "lost-requirement": ("lost-requirement", ALL, "failed", [("error", "imports.missing-module", "helper")], "yaml"),
    "setting": ("setting", ALL, "passed", [], "not checked: site_app (needs a setting)"),
    "only-setting": ("only-setting", ALL, "skipped", [], "0 modules loaded"),
    "clash": ("clash", ALL, "passed", [], "2 modules loaded"),
    "codec": ("codec", ALL, "passed", [], "helper (needs libnvidia-encode.so.1)"),
    "wants-gpu": ("wants-gpu", ALL, "passed", [], "helper (needs a GPU)"),
    "wants-toolkit": ("wants-toolkit", ALL, "warned", [("warning", "imports.failed", "helper")], "looks for the CUDA toolkit"),
    "shadowed": ("shadowed", ALL, "failed", [("error", "imports.shadowed", "/srv/email.py")], "/srv/email.py shadows the standard module email"),
    "other-copy": ("other-copy", ALL, "failed", [("error", "imports.shadowed", "/opt/old/cvcore.abi3.so")], "cv/config.py, which no package owns"),
}  # fmt: skip
ELF = {
    "elf-plugin": ("c-library", {}, "passed", [], "1 file of shmem, opened only on demand, may not"),
    "elf-named-plugin": ("c-library", {"packages": "shmem"}, "failed", [("error", "elf.missing-library", "shmem")], "libmlx5.so.1"),
    "elf-stray-build": ("stray-build", {}, "passed", [], "resolve"),
    "elf-provider": ("provider", {}, "passed", [], "opened only on demand"),
    "elf-no-cublas": ("no-cublas", {}, "failed", [("error", "elf.missing-library", "onnxruntime-gpu")], "needs libcublas.so.13, which is missing, so onnxruntime-gpu cannot use the GPU"),
    "elf-any-provider": ("any-provider", {}, "failed", [("error", "elf.missing-library", "infer")], "libcudnn.so.9, which is missing, so infer cannot use the GPU"),
    "elf-other-major": ("other-major", {}, "passed", [], "opened only on demand"),
    "elf-all-lost": ("all-native-lost", {}, "warned", [("warning", "elf.missing-library", "llama")], "without libggml.so.1"),
}  # fmt: skip
STACK = {
    "two-majors": ("two-majors", CUDA, "passed", [], "4 packages for CUDA"),
    "stranded": ("stranded", CUDA, "failed", [("error", "gpu-stack.cuda-majors", "cuda-majors")], "cupy-cuda11x 1.0 is for 11"),
    "conda": ("conda", {**CUDA, "driver": "580"}, "passed", [], "CUDA 12.9 (cuda-cudart 12.9.79) needs driver 525.60.13"),
    "conda-old-driver": ("conda", {"driver": "470"}, "failed", [("error", "gpu-stack.driver-version", "toolkit")], "the fleet has 470"),
    "driver-of-nothing": ("pure", {"driver": "535"}, "skipped", [], "driver 535 was not compared"),
}  # fmt: skip
CASES = {**IMPORTS, **ELF, **STACK}


@pytest.fixture(scope="module")
def run(module_harness, images):
    # The search for a lost library looks at the whole image, so the one cuBLAS has a version of its own.
    venvs = {
        **VENVS,
        "no-cublas": Venv(ORT, then="sed -i s/libcublas.so.12/libcublas.so.13/g onnxruntime/libprovider_cuda.so"),
    }
    checks = "\n".join(map(checks_of, ("imports", "elf", "gpu-stack"), (IMPORTS, ELF, STACK)))
    return module_harness.qualify(image_of(images, venvs, "WORKDIR /srv"), checks, top="accelerator: cuda").expect(1)


@pytest.mark.parametrize("name", CASES)
def test_case(run, name):
    _, _, status, findings, words = CASES[name]
    assert (run.statuses[name], found_by(run, name)) == (status, findings)
    assert words in run.says(name)


def test_a_module_has_the_name_that_its_pth_file_gives_it(run):
    assert [module["name"] for module in run["pth"]["facts"]["modules"]] == ["lang"]


def test_a_plugin_that_does_not_load_is_in_the_facts(run):
    assert "libmlx5.so.1" in json.dumps(run["elf-plugin"]["facts"]["faults"])


def test_conda_packages_make_a_gpu_image_for_discovery_and_init(harness, images):
    image = image_of(images, {"conda": VENVS["conda"]}, "ENV PATH=/venvs/conda/bin:$PATH")
    written = harness.run("init", "--image", image).expect(0).stdout
    assert all(words in written for words in ("accelerator: cuda", "kind: gpu-stack", "kind: gpu-arch", "cupy"))
