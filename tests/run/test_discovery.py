import pytest

from harness.run.discovery.workloads import Workload
from tests.gallery.parts import for_another_platform
from tests.support.images import CACHE, COPY_CACHE, COPY_METADATA, PROJECT, PYPROJECT, WARM, project_with
from tests.support.wheels import extension, library, source_tree, wheel

COPY_VENV = f"COPY --from=builder --chown=sky:sky {PROJECT}/.venv {PROJECT}/.venv"


def of_the_job(run):
    """The statuses, less the checks that every image gets, which must have passed."""
    general = {check["id"] for check in run.report["checks"] if check["kind"] in ("credentials", "user", "restricted")}
    assert {run.statuses[name] for name in general} <= {"passed", "skipped"}
    return {name: status for name, status in run.statuses.items() if name not in general}


def syncs(run):
    return [check["facts"]["extras"] for check in run.report["checks"] if check["kind"] == "uv-sync"]


def test_it_picks_the_extra_that_the_cache_was_warmed_for_and_says_so(harness, images):
    decoys = f"""
        RUN for d in {CACHE}/git-v0/checkouts/x /usr/lib/python3/dist-packages/x; do \\
                mkdir -p $d && touch $d/uv.lock $d/pyproject.toml; done
    """
    run = harness.qualify(images.derive(decoys)).expect(0)
    static = dict.fromkeys(["lock", "sync", "packages", "imports", "elf", "gpu-stack", "gpu-arch"], "passed")
    assert of_the_job(run) == {**static, "gpu": "skipped"}
    assert f"syncing {PROJECT} with --extra cuda; not warmed, so not checked: rocm" in run.stdout
    assert "accelerator cuda" in run.stdout
    assert run["imports"]["facts"]["not_checked"] == ["nvidia-runtime"]


def test_each_of_two_conflicting_warm_extras_is_judged_with_all_that_fits_beside_it(harness, images):
    pyproject = PYPROJECT.replace("rocm = ", 'viz = ["linter"]\nrocm = ')
    run = harness.qualify(images.warmed(pyproject, f"{WARM} --extra cuda --extra viz && {WARM} --extra rocm")).expect(0)
    assert sorted(syncs(run)) == [["cuda", "viz"], ["rocm", "viz"]]
    stacks = [
        (run[f"gpu-stack-{name}+viz"]["facts"]["accelerator"], run.statuses[f"gpu-stack-{name}+viz"])
        for name in ("cuda", "rocm")
    ]
    assert stacks == [("cuda", "passed"), ("rocm", "passed")]
    assert list(run.statuses).index("gpu-stack-cuda+viz") < list(run.statuses).index("sync-rocm+viz")


def test_emptied_cache_is_rejected(harness, images):
    run = harness.qualify(images.derive(f"RUN rm -rf {CACHE}/*")).expect(1)
    assert run.failed == ["sync"]


def test_empty_selection_is_no_way_out_for_an_empty_cache(harness, images):
    image = images.warmed(project_with(more='[project.optional-dependencies]\ncuda = ["cuda-kernels"]'), warm=WARM)
    run = harness.qualify(image).expect(1)
    assert run["sync"]["facts"]["missing"] == ["cuda-kernels", "nvidia-runtime"]


def test_extra_that_lost_a_package_does_not_fall_back_to_the_base(harness, images):
    run = harness.qualify(images.derive("RUN uv cache clean nvidia-runtime")).expect(1)
    assert syncs(run) == [["cuda"]]
    assert run["sync"]["facts"]["missing"] == ["nvidia-runtime"]


def test_failing_import_does_not_fall_back_to_the_base(harness, images):
    run = harness.qualify(images.warmed(PYPROJECT.replace("cuda-kernels", "segfaults"))).expect(1)
    assert (syncs(run), run.failed) == ([["cuda"]], ["imports"])


def test_cache_with_no_gpu_extra_is_a_warning(harness, images):
    run = harness.qualify(images.warmed(warm=WARM)).expect(0)
    assert run.statuses["extras"] == "warned"
    assert syncs(run) == [[]]


def test_cache_that_nothing_points_to_still_requires_a_sync(harness, images):
    image = images.build(f"""
        FROM {images.base}
        COPY --from={images.working} /usr/local/bin/uv /usr/local/bin/
        COPY --from={images.working} /opt /opt
    """)
    run = harness.qualify(image).expect(1)
    assert f"ENV UV_CACHE_DIR={CACHE}" in run["sync"]["hint"]


def test_empty_cache_beside_a_working_venv_is_only_a_warning(harness, images):
    run = harness.qualify(images.warmed(final=f"RUN install -d -o sky {CACHE}\n{COPY_METADATA}\n{COPY_VENV}")).expect(0)
    assert of_the_job(run) == {
        "lock": "passed",
        "sync": "warned",
        "packages-venv": "passed",
        "imports-venv": "passed",
        "elf-venv": "passed",
        "gpu-stack-venv": "passed",
        "gpu-arch-venv": "passed",
        "gpu-venv": "skipped",
    }


def test_venv_of_links_into_a_cache_that_was_not_shipped_is_rejected(harness, images):
    image = images.warmed(warm=f"{WARM} --link-mode symlink", final=f"{COPY_METADATA}\n{COPY_VENV}")
    run = harness.qualify(image).expect(1)
    assert "a venv of symlinks needs its cache" in run["imports-venv"]["hint"]


def test_venv_whose_interpreter_stayed_in_the_builder_is_rejected(harness, images):
    final = f"{COPY_CACHE}\n{COPY_METADATA}\n{COPY_VENV}\nRUN ln -sf /builder/python {PROJECT}/.venv/bin/python"
    run = harness.qualify(images.warmed(final=final)).expect(1)
    assert "dangling link to /builder/python" in run["imports-venv"]["summary"]


@pytest.mark.parametrize(("package", "code"), [("fastmath", 0), ("plain", 0), ("needsgl", 1)])
def test_packages_installed_by_pip_get_their_imports_checked(harness, images, package, code):
    image = images.build(f"""
        FROM {images.tools}
        RUN with-index uv pip install --system --break-system-packages --no-cache {package}
    """)
    run = harness.qualify(image).expect(code)
    assert [module["name"] for module in run["imports-usr"]["facts"]["modules"]] == [package]
    status = "failed" if code else "passed"
    expected = {"packages-usr": "passed", "imports-usr": status, "elf-usr": status}
    assert of_the_job(run) == expected, "a CPU image gets no GPU check"


def test_image_with_no_project_and_no_third_party_package_is_incomplete(harness, images):
    run = harness.qualify(images.base).expect(3)
    assert "no uv project and no third-party package" in run.report["reason"]
    assert run.statuses == {"credentials": "passed"}, "which proves nothing of a job"


def test_image_for_another_platform_is_rejected(harness, images):
    run = harness.qualify(for_another_platform(images)).expect(1)
    assert (run.failed, run.statuses["credentials"]) == (["platform"], "passed")


def test_sync_that_copies_what_it_could_link_is_a_warning(harness, images):
    run = harness.qualify(images.bulky).expect(0)
    assert (run.statuses["sync"], run.statuses["imports"]) == ("warned", "passed")
    assert "UV_LINK_MODE=symlink" in run["sync"]["hint"]


def installed(images, *wheels, more="", files=None):
    lines = f"FROM {images.runtime}\nCOPY root /\nRUN uv pip install --system --break-system-packages --no-cache --no-index /wheels/*\n{more}"
    return images.build(lines, {**{f"root/wheels/{name}": content for name, content in wheels}, **(files or {})})


def test_what_is_suspicious_warns_and_what_is_optional_is_named(harness, images):
    torch = wheel("torch", {"torch/__init__.py": ""}, "2.9.1+cu128")
    parts = {
        "nixl_cu12/__init__.py": "from . import _bindings",
        "nixl_cu12/_bindings.abi3.so": extension("_bindings"),
        "nixl_ep_cu12/__init__.py": "import nixl_ep_cu12.for_torch29",
        "nixl_ep_cu12/for_torch211.abi3.so": extension("for_torch211"),
    }
    run = harness.qualify(installed(images, torch, wheel("nixl-cu12", parts), more="ENV ROCM_PATH=/opt/rocm")).expect(0)
    warned = [name for name, status in run.statuses.items() if status == "warned"]
    assert warned == ["gpu-stack-usr"]
    assert "is built for CUDA, but the image is for ROCm" in run.says("gpu-stack-usr")
    assert "not checked: nixl_ep_cu12" in run.says("imports-usr")


def test_what_is_certain_fails_although_every_import_passes(harness, images):
    lazy = wheel("lazy", {"lazy/__init__.py": "", "lazy/_core.abi3.so": extension("_core", links=["libGL.so.1"])})
    image = installed(images, lazy, files={"root/usr/lib/libcuda.so.1": library("libcuda.so.1")})
    run = harness.qualify(image).expect(1)
    assert run.failed == ["elf-usr", "gpu-stack-usr"]
    assert "baked into the image" in run.says("gpu-stack-usr")


def test_gpu_variables_alone_are_judged_but_prove_nothing(harness, images):
    run = harness.qualify(images.derive("ENV NVIDIA_VISIBLE_DEVICES=all", parent=images.base)).expect(3)
    assert of_the_job(run) == {"gpu-stack": "passed", "gpu": "skipped"}


@pytest.mark.parametrize(
    ("packages", "frameworks"),
    [
        ("torch triton cupy-cuda12x", ("torch", "cupy")),
        ("torch nvidia-ml-py onnxruntime jax jaxlib", ()),
        ("jax jax-cuda12-plugin onnxruntime-gpu", ("jax", "onnxruntime")),
    ],
)
def test_only_gpu_builds_of_frameworks_are_asked_to_compute(packages, frameworks):
    assert Workload("", {}, frozenset(packages.split())).frameworks == frameworks


def install(*packages, how="--system --break-system-packages"):
    return f"RUN with-index uv pip install --no-cache {how} {' '.join(packages)}"


@pytest.mark.parametrize(
    "final",
    [
        pytest.param("COPY --from=builder /usr/local/lib /usr/local/lib", id="the base has the same packages"),
        pytest.param(f"{COPY_VENV}\nRUN rm -r {PROJECT}/.venv/lib/*/site-packages/plain*", id="the venv lacks one"),
    ],
)
def test_only_a_whole_venv_of_the_project_excuses_an_empty_cache(harness, images, final):
    final = f"RUN install -d -o sky {CACHE}\n{COPY_METADATA}\n{final}"
    assert harness.qualify(images.warmed(final=final, builder=install("plain", "fastmath"))).expect(1).failed == [
        "sync"
    ]


def test_extra_whose_source_package_would_be_rebuilt_does_not_fall_back_to_the_base(harness, images):
    image = images.warmed(PYPROJECT.replace("cuda-kernels", "fromsource"), f"{WARM} --extra cuda -C arch=sm_90")
    assert "fromsource 1.0 (extra cuda) would be built" in harness.qualify(image).expect(1)["sync"]["summary"]


def test_warmed_group_is_judged_and_a_cold_default_group_is_not(harness, images):
    more = '[dependency-groups]\ngpu = ["segfaults"]\nlint = ["linter"]\n[tool.uv]\ndefault-groups = ["lint"]'
    run = harness.qualify(images.warmed(project_with("plain", more=more), f"{WARM} --no-default-groups --group gpu"))
    assert run.expect(1).failed == ["imports"]
    assert "with --group gpu; not warmed, so not checked: group lint" in run.stdout


def test_workspace_beside_its_working_venv_qualifies(harness, images):
    more = '[tool.uv.workspace]\nmembers = ["lib"]\n[tool.uv.sources]\nhelper = { workspace = true }'
    files = {f"lib/{path}": text for path, text in source_tree("helper").items()}
    final = (
        f"{COPY_CACHE}\nCOPY --from=builder --chown=sky:sky {PROJECT} {PROJECT}\nRUN touch {PROJECT}/lib/pyproject.toml"
    )
    run = harness.qualify(images.warmed(project_with("fastmath", "helper", more=more), WARM, final, files)).expect(0)
    assert [run.statuses[name] for name in ("lock", "sync", "imports-venv")] == ["passed"] * 3


def test_packages_that_were_found_but_not_checked_are_named(harness, images):
    image = images.build(f"""
        FROM {images.tools}
        COPY --from={images.working} {PROJECT} {PROJECT}
        {install("plain", how="--target vendor")}
        {install("fastmath", how="--target /root/.local/lib/python3.11/site-packages")}
        ENV PYTHONPATH=vendor UV_CACHE_DIR=
        RUN rm -rf {CACHE}
        USER sky
    """)
    run = harness.qualify(image).expect(0)
    assert [module["name"] for module in run["imports-usr"]["facts"]["modules"]] == ["plain"]
    assert run["unseen"]["summary"] == "fastmath in /root/.local/lib/python3.11/site-packages cannot be imported by sky"
    assert (run.statuses["unseen"], run.statuses["installed"]) == ("warned", "warned")


def test_venv_made_for_another_python_is_rejected(harness, images):
    final = f"{COPY_CACHE}\n{COPY_METADATA}\n{COPY_VENV}\nRUN cd {PROJECT}/.venv/lib && mv python3.11 python3.12"
    assert harness.qualify(images.warmed(final=final)).expect(1).failed == ["unseen"]
