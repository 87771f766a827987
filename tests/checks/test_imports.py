import sys

import pytest

from tests.support.images import PROJECT, WARM, project_with

PACKAGES = ("fastmath", "needsdriver", "needsboth", "needsruntime", "nvidia-runtime", "torch", "attention")


@pytest.fixture(scope="module")
def named(module_harness, images):
    checks = f"""
        - {{id: sync, kind: uv-sync, project: {PROJECT}}}
        - {{id: driver, kind: imports, venv_from: sync, modules: [needsdriver, fastmath]}}
        - {{id: both, kind: imports, venv_from: sync, modules: needsboth}}
        - {{id: off-path, kind: imports, venv_from: sync, modules: needsruntime}}
        - {{id: on-path, kind: imports, venv_from: sync, modules: needsruntime, library_path: nvidia/*/lib}}
        - {{id: alone, kind: imports, venv_from: sync, modules: attention}}
        - {{id: preloaded, kind: imports, venv_from: sync, modules: attention, preload: torch}}
        - {{id: namespace, kind: imports, venv_from: sync, modules: nvidia}}
        - {{id: command, kind: command, venv_from: sync, run: "python -c 'import fastmath'"}}
    """
    return module_harness.qualify(images.warmed(project_with(*PACKAGES), WARM), checks).expect(1)


def test_import_that_lacks_only_the_driver_is_skipped_without_a_gpu(named):
    assert (named["driver"]["status"], named["driver"]["needs_gpu"]) == ("skipped", True)
    assert [module["status"] for module in named["driver"]["facts"]["modules"]] == ["skipped", "passed"]


def test_missing_driver_does_not_hide_another_missing_library(named):
    assert named["both"]["status"] == "failed"
    assert "shared library libgomp.so.99," in named["both"]["summary"]
    assert "libgomp1" in named["both"]["hint"]


def test_library_path_and_preload_fix_what_they_are_for(named):
    assert named.failed == ["both", "off-path", "alone", "namespace"]
    assert "preload: [torch]" in named["alone"]["hint"]


def test_namespace_package_fails(named):
    assert "nvidia is an empty namespace package" in named["namespace"]["summary"]


def test_auto_covers_native_distributions_and_names_those_it_could_not_exercise(harness, images):
    image = images.warmed(project_with("plain", "attention", "torch", "lazy", "transformer-engine-torch"), WARM)
    checks = f"""
        - {{id: sync, kind: uv-sync, project: {PROJECT}, link_mode: symlink}}
        - {{id: auto, kind: imports, venv_from: sync, modules: auto}}
    """
    run = harness.qualify(image, checks).expect(1)
    facts = run["auto"]["facts"]
    assert {module["name"]: module["status"] for module in facts["modules"]} == {
        "torch": "passed",
        "attention": "passed",
        "lazy": "passed",
        "transformer_engine": "passed",
        "transformer_engine.pytorch": "failed",
    }
    assert sorted(facts["native_loaded"]) == ["attention", "torch"]
    assert facts["not_checked"] == ["lazy", "transformer-engine-torch"]


def load(harness, modules, keys=""):
    for name, source in modules.items():
        harness.write(f"{name}.py", source)
    return harness.local(
        f"- {{id: load, kind: imports, python: {sys.executable}, modules: [{', '.join(modules)}], {keys}}}"
    )


def test_modules_load_in_order_in_one_process_even_after_a_crash(harness):
    modules = {
        "first": "import builtins; builtins.ready = True",
        "aborts": "import os; os.abort()",
        "second": "import builtins; assert builtins.ready",
        "quits": "import os; os._exit(0)",
        "exits": "raise SystemExit(0)",
        "raises": "raise ValueError('bad\\nconfig')",
        "noisy": "import os; os.write(1, b'{}' * 100000); os.fork()",
    }
    run = load(harness, modules).expect(1)
    outcomes = [module["outcome"] for module in run["load"]["facts"]["modules"]]
    assert outcomes == ["loaded", "crash", "loaded", "exit", "exit", "exception", "loaded"]
    assert "aborts crashed with SIGABRT; quits exits the process" in run["load"]["summary"]


def test_hang_shows_where_it_is_stuck(harness):
    run = load(harness, {"stuck": "import time\n\ntime.sleep(600)"}, "timeout: 2s").expect(1)
    assert 'stuck.py", line 3' in run.says("load")


def test_crash_as_the_interpreter_ends_is_rejected(harness):
    run = load(harness, {"late": "import atexit, os; atexit.register(os.abort)"}).expect(1)
    assert "then the interpreter ended with SIGABRT" in run["load"]["summary"]


def test_auto_with_nothing_installed_is_not_a_pass(harness, images):
    checks = "- {kind: command, run: python3 -m venv --without-pip /tmp/v}\n- {id: auto, kind: imports, python: /tmp/v}"
    assert harness.qualify(images.base, checks).expect(3).statuses["auto"] == "skipped"


def test_hang_as_the_interpreter_ends_is_a_warning(harness):
    run = load(harness, {"worker": "import threading, time; threading.Thread(target=time.sleep, args=[600]).start()"})
    assert (run.expect(3).statuses["load"], "hangs as it exits" in run["load"]["summary"]) == ("warned", True)


def test_auto_imports_first_what_a_distribution_is_known_to_need(harness):
    harness.write("site/psycopg/__init__.py", "")
    harness.write("site/psycopg_binary/__init__.py", "import sys; assert 'psycopg' in sys.modules")
    harness.write("site/psycopg_binary-3.dist-info/RECORD", "psycopg_binary/__init__.py,,\npsycopg_binary/pq.abi3.so,,")
    checks = f"""
        - {{id: venv, kind: command, run: [{sys.executable}, -m, venv, --without-pip, venv]}}
        - {{id: auto, kind: imports, python: {harness.folder}/venv, env: {{PYTHONPATH: site}}}}
    """
    modules = harness.local(checks).expect(0)["auto"]["facts"]["modules"]
    assert [module["name"] for module in modules] == ["psycopg", "psycopg_binary"]
