"""`elf`, `gpu-arch` and the diagnosis of an import, on one image. The imports show what the real loader does."""

import subprocess

import pytest

from tests.support import native_image

BROKEN = {
    "gui": ("gui/libwindow.so needs libGL.so.1, which is missing", "apt-get install libxcb1"),
    "newglibc": ("needs GLIBC_2.38, but /usr/lib/", "goes up to GLIBC_2.36", "same base image"),
    "newcxx": ("needs GLIBCXX_3.4.99", "libstdc++.so.6 goes up to GLIBCXX_3.4.30"),
    "offpath": ("needs libcublas.so.12, which is in nvidia/cublas/lib but off", "`library_path: nvidia/cublas/lib`"),
    "toolkit": ("needs libcufft.so.11, which is in /usr/local/cuda/lib64 but off", "run ldconfig"),
    "runpath": ("runpath/libs/liba.so needs libb.so, which is in runpath/libs but off",),
    "foreign": ("foreign/_core.abi3.so is built for", "--platform"),
    "tagged": ("-linux-gnu.so is built for", "--platform"),
    "mixed": ("needs libarm.so, which is missing: mixed/libarm.so is for",),
    "opens": ("opens/libbackend.so needs libnuma.so.99", "libnuma1"),
    "dangling": ("dangling/libgone.so is a dangling link to /opt/uv-cache", "needs its cache"),
    "secret": ("secret/_core.abi3.so is not readable by sky",),
}
NEVER_IMPORTED = {
    "lazy": ("lazy/gpu/_core.so needs libgomp.so.99", "apt-get install libgomp1", "it may be at /root/build/"),
    "loose": ("loose/_core.abi3.so needs libloose.so.1",),
    "truncated": ("truncated/_core.abi3.so is cut short",),
    "nobuild": ("no other build of it loads either", "nvidia-cuda-runtime"),
}
CHECKS = {
    "working": "elf, python: /opt/working",
    "working-named": "elf, python: /opt/working, packages: [inherits, apex, vision, preloads, spares]",
    "inherited-path": "elf, python: /opt/working, paths: inherits/libs/liba.so",
    "working-imports": "imports, python: /opt/working, modules: [origin, inherits, cached, spares]",
    "preloads-imports": "imports, python: /opt/working, modules: preloads",
    "vision-imports": "imports, python: /opt/working, modules: [vision, apex]",
    "doubtful": "elf, python: /opt/doubtful",
    "doubtful-imports": "imports, python: /opt/doubtful, modules: [variants, provider, globs, cupy, stack]",
    "variants": "elf, python: /opt/doubtful, packages: variants",
    "one-variant": "elf, python: /opt/doubtful, paths: 'variants/*cuda118.so'",
    "provider": "elf, python: /opt/doubtful, packages: Provider",
    "fixed": "elf, python: /opt/doubtful, packages: provider, library_path: nvidia/*/lib, allow_missing: 'libcudnn*'",
    "by-env": "elf, python: /opt/broken, packages: toolkit, env: {LD_LIBRARY_PATH: /usr/local/cuda/lib64}",
    "excluded": "elf, python: /opt/doubtful, exclude: [variants, 'provider/*', globs/, cupy/blas, libjit.so]",
    "all-excluded": "elf, python: /opt/working, exclude: '*'",
    "broken": "elf, python: /opt/broken",
    "programs": "elf, paths: [/usr/local/bin/uv, '/usr/bin/l[ns]', /opt/lib]",
    "not-elf": "elf, paths: /etc/passwd",
    "no-match": "elf, python: /opt/working, paths: 'nowhere/*.so'",
    "no-package": "elf, python: /opt/working, packages: orign",
    "no-library": "elf, python: /opt/pure, packages: pure",
    "pure": "elf, python: /opt/pure",
    "no-venv": "elf",
    **{f"elf-{name}": f"elf, python: /opt/broken, packages: {name}" for name in ["gui", "opens"]},
    "import": f"imports, python: /opt/broken, modules: [{', '.join(BROKEN)}]",
    "arch-native": "gpu-arch, python: /opt/kernels, requires: sm_90, exclude: variants",
    "arch-optional": "gpu-arch, python: /opt/kernels, requires: sm_86",
    "arch-ptx": "gpu-arch, python: /opt/kernels, requires: sm_100, packages: wide, exclude: libplugin.so",
    "arch-none": "gpu-arch, python: /opt/kernels, requires: [sm_90, sm_120]",
    "arch-named": "gpu-arch, python: /opt/kernels, requires: sm_80, packages: wide",
    "arch-variants": "gpu-arch, python: /opt/kernels, requires: sm_90, packages: variants",
    "arch-unloadable": "gpu-arch, python: /opt/kernels, requires: sm_120, packages: variants",
    "arch-vendor": "gpu-arch, python: /opt/kernels, requires: gfx942",
    "arch-host-only": "gpu-arch, python: /opt/kernels, requires: sm_90, packages: [wide, hostonly]",
    "arch-engine": "gpu-arch, python: /opt/hopper, requires: sm_80, packages: engine",
    "arch-alone": "gpu-arch, python: /opt/hopper, requires: sm_80, packages: alone",
    "arch-survey": "gpu-arch, python: /opt/kernels",
    "arch-odd": "gpu-arch, python: /opt/odd",
    "arch-garbled": "gpu-arch, python: /opt/garbled, requires: sm_90",
    "arch-garbled-survey": "gpu-arch, python: /opt/garbled",
    "arch-pure": "gpu-arch, python: /opt/pure",
    "arch-no-device-code": "gpu-arch, python: /opt/working",
    "arch-nothing": "gpu-arch, python: /opt/working, requires: sm_90",
}


def as_yaml(checks):
    return "\n".join(f"- {{id: {name}, kind: {keys}}}" for name, keys in checks.items())


@pytest.fixture(scope="module")
def image(images):
    return native_image.build(images)


@pytest.fixture(scope="module")
def run(module_harness, image):
    return module_harness.qualify(image, as_yaml(CHECKS)).expect(1)


def told(run, check, status, *words):
    assert run[check]["status"] == status, run.says(check)
    for word in words:
        assert word in run.says(check)


@pytest.mark.parametrize("check", ["working", "working-named", "inherited-path", "working-imports", "preloads-imports", "vision-imports", "doubtful-imports", "by-env", "excluded", "programs"])  # fmt: skip
def test_what_the_real_loader_loads_is_passed(run, check):
    told(run, check, "passed")


def test_pass_says_what_it_took_on_trust(run):
    facts = run["working"]["facts"]
    assert facts["driver_libraries"] == ["libcuda.so.1", "libnvidia-ml.so.1"]
    assert facts["preloaded"] == ["libc10.so", "libcublas.so.12"]
    told(run, "working", "passed", "not checked, since the host's driver brings it: libcuda.so.1")


@pytest.mark.parametrize("name", [*sorted(set(BROKEN) - {"opens"}), *NEVER_IMPORTED])
def test_extension_module_that_cannot_load_fails_the_whole_venv_with_its_cause(run, name):
    own = [" ".join(p.values()) for p in run["broken"]["problems"] if p["summary"].startswith(f"{name}/")]
    assert run["broken"]["status"] == "failed"
    for word in {**BROKEN, **NEVER_IMPORTED}[name]:
        assert word in "\n".join(own), run.says("broken")


@pytest.mark.parametrize("name", BROKEN)
def test_failed_import_gets_the_same_diagnosis(run, name):
    (problem,) = [p for p in run["import"]["problems"] if p["summary"].startswith(f"{name} ")]
    for word in BROKEN[name]:
        assert word in " ".join(problem.values())


def test_failure_shows_the_route_and_a_command_that_meets_the_real_loader(run):
    told(run, "elf-gui", "failed", "gui/_core.abi3.so → libwindow.so → libGL.so.1")
    again = subprocess.run(run["elf-gui"]["rerun"], shell=True, capture_output=True, text=True, timeout=120)
    assert "libGL.so.1: cannot open shared object file" in again.stderr


def test_plugins_and_alternative_builds_only_warn_over_a_whole_venv(run):
    assert run["doubtful"]["status"] == "warned"
    assert {fault["library"]: fault["weight"] for fault in run["doubtful"]["facts"]["faults"]} == {
        "variants/libkernels_cuda118.so": "alternative",
        "variants/libkernels_rocm64.so": "alternative",
        "provider/libprovider.so": "optional",
        "provider/codec.so": "optional",
        "cupy/blas/_core.abi3.so": "optional",
        "globs/_core.abi3.so": "unproven",
        "stack/_core.abi3.so": "latent",
    }
    told(run, "variants", "warned", "2 alternative builds of variants will not load")


def test_plugin_that_is_named_must_load(run):
    told(run, "provider", "failed", "libcublas.so.12, which is in nvidia/cublas/lib but off", "lock nvidia-cudnn")
    told(run, "one-variant", "failed", "needs libcudart.so.11.0")
    told(run, "elf-opens", "failed", *BROKEN["opens"])
    told(run, "fixed", "passed", "allowed to be missing: libcudnn.so.9")


def test_naming_nothing_is_never_a_pass(run):
    told(run, "no-match", "failed", "matches no native file")
    told(run, "no-package", "failed", "did you mean 'origin'?")
    told(run, "no-library", "failed", "pure has no native library")
    told(run, "not-elf", "failed", "is not an ELF file")
    told(run, "all-excluded", "skipped", "leaves no library")
    told(run, "no-venv", "skipped", "has no package")
    told(run, "arch-nothing", "skipped", "no device code, so none for sm_90")


def test_environment_with_no_native_or_device_code_leaves_the_run_complete(run):
    told(run, "pure", "passed", "has native code")
    told(run, "arch-pure", "passed", "no library holds device code")
    told(run, "arch-no-device-code", "passed", "no library holds device code")


def test_executable_stack_is_rejected_where_glibc_refuses_it(harness, images, image):
    newer = native_image.with_newer_glibc(images, image)
    forced = "env: {GLIBC_TUNABLES: glibc.rtld.execstack=2}"
    checks = {
        "elf": "elf, python: /opt/doubtful",
        "import": "imports, python: /opt/doubtful, modules: stack",
        "elf-forced": f"elf, python: /opt/doubtful, {forced}",
        "import-forced": f"imports, python: /opt/doubtful, modules: stack, {forced}",
        "glibc": "elf, python: /opt/broken, packages: newglibc",
    }
    run = harness.qualify(newer, as_yaml(checks)).expect(1)
    assert run.failed == ["elf", "import"]
    for check in run.failed:
        told(run, check, "failed", "stack/libjit.so asks for an executable stack, which glibc 2.41 refuses", "patchelf")


def test_missing_architecture_fails_for_what_an_extension_module_links(run):
    told(run, "arch-none", "failed", "linker/libnarrow.so has no code for sm_120", "has sm_80, sm_90, sm_100", "12.0 in TORCH_CUDA_ARCH_LIST")  # fmt: skip
    assert [each["severity"] for each in run["arch-none"]["problems"]].count("error") == 1
    told(
        run, "arch-native", "passed", "native code for sm_90 in 4 libraries", "packed in their own way: libcufft.so.12"
    )


def test_ptx_and_optional_libraries_only_warn(run):
    told(run, "arch-ptx", "warned", "only PTX for sm_100")
    told(run, "arch-optional", "warned", "wide/libplugin.so has no code for sm_86 (optional)")
    told(run, "arch-named", "failed", "wide/libplugin.so has no code for sm_80")


def test_kernels_for_one_generation_are_optional_only_beside_general_ones(run):
    told(run, "arch-engine", "warned", "engine/hopper/_core.abi3.so has no code for sm_80 (optional)")
    told(run, "arch-alone", "failed", "has sm_90a")


def test_one_of_several_builds_suffices_if_it_can_load(run):
    told(run, "arch-variants", "warned", "libk_cuda118.so has no code for sm_90 (one of several builds)")
    told(run, "arch-unloadable", "failed", "2 libraries of variants have no code for sm_120")


def test_build_for_the_other_vendor_or_for_none_is_rejected(run):
    told(run, "arch-vendor", "failed", "no code for gfx942: it is built for NVIDIA GPUs")
    told(run, "arch-host-only", "failed", "hostonly has no device code")


def test_device_code_that_cannot_be_read_is_not_a_verdict(run):
    told(run, "arch-garbled", "error", "could not tell whether garbled/_core.abi3.so can run on sm_90")
    told(run, "arch-garbled-survey", "warned", "could not be read")


def test_with_no_architecture_it_reports_and_warns_only_of_a_contradiction(run):
    told(run, "arch-survey", "passed", "all run on sm_80, sm_90, sm_100; no architecture was required")
    told(run, "arch-odd", "warned", "no NVIDIA GPU is seen to run all")
