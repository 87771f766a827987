"""How an image starts, what it leaks and what it asks of its deployment: one image that has every such fault."""

import pytest

from tests.gallery import parts
from tests.gallery.parts import GITHUB_TOKEN, HF_TOKEN, OPAQUE, PASSWORD, SCRIPT, SITE, VENV, unpacked
from tests.support.hardware import amd_host
from tests.support.native import for_another_machine, module
from tests.support.native_image import package
from tests.support.wheels import wheel

# By name: the file, and what is said of it.
PROGRAMS = {
    "body": ("#!/bin/sh\nset -e\r\ncd /\r\nls\r\n", "/app/body has CRLF line ends"),
    "plain": (SCRIPT, "/app/plain, named in `programs`, has no run bit"),
    "private": (SCRIPT, "may not be run by uid 4321"),
    "shell": ("#!/bin/zsh\n", "/bin/zsh, the interpreter of /app/shell, is missing"),
    "flags": ("#!/usr/bin/env python3 -u\n", "has several words after env"),
    "env": ("#!/usr/bin/env python\n", f"is not on PATH, but there is {VENV}/bin/python"),
    "bom": ("\ufeff" + SCRIPT, "has a byte-order mark before its #!"),
    "bare": ("echo hello\n", "has no #! line"),
    "loop": ("#!/app/loop\n", "leads back to itself"),
    "musl": (lambda: parts.with_loader("/lib/ld-musl.so.1"), "needs the loader /lib/ld-musl.so.1, which is missing"),
    "foreign": (lambda: for_another_machine(module()), "but the image is for linux/"),
    "cut": (lambda: module()[:900], "is cut short"),
}
LEAKS = {
    "/root/.netrc": (f"machine pypi.example.com\r\n  login ci\r\n  password {PASSWORD}\r\n", "line 3, holds a password"),
    "/etc/pip.conf": (f"\ufeff[global]\nindex-url = https://ci:{PASSWORD}@pypi.example.com/simple\n", "line 2, holds a password in a URL for pypi.example.com"),
    "/srv/requirements.txt": (f"--extra-index-url https://ci:{PASSWORD}@pypi.example.com\r\n".encode("utf-16"), "line 1, holds a password in a URL"),
    "/srv/repo/.git/config": (f'[remote "origin"]\n\turl = https://{GITHUB_TOKEN}@github.com/o/r\n', "line 2, holds a GitHub token"),
    f"{SITE}/tuned-1.0.dist-info/direct_url.json": (f'{{"url": "https://ci:{PASSWORD}@example.com/t.whl"}}', "line 1, holds a password"),
}  # fmt: skip
HARMLESS = {
    "/home/sky/.netrc": "machine example.com login ci password ${CI_TOKEN}\n",
    "/srv/repo/tests/.netrc": f"machine example.com login ci password {PASSWORD}\n",
    "/etc/uv/uv.toml": '# url = "https://user:password@example.com"\nkeyring-provider = "subprocess"\n',
    "/app/working": "#!/usr/bin/env -S python3 -u\r\nprint()\r\n",
}
IN_VENV = f"python: {VENV}"
CHECKS = {
    "entrypoint": f"entrypoint, programs: [{', '.join(f'/app/{name}' for name in PROGRAMS)}, /app/working, ls, /app]",
    "credentials": "credentials",
    "ignored": "credentials, ignore: [history, HF_TOKEN, ci.key, /root, /srv, '/opt/*.json', /etc/pip.conf]",
    "user": "user, writable: [/tmp/new, /srv/out]",
    "groups": "device-groups",
    "gids": "device-groups, groups: [0, 109]",
    "shm": "shm",
    "small-shm": "shm, min_size: 64MiB",
    "foreign": f"restricted, {IN_VENV}, modules: [cacher, asker, fastmath], env: {{HOME: /var/tmp}}",
    "fixed": f"restricted, {IN_VENV}, modules: [cacher, asker], env: {{HOME: /tmp, USER: app}}, run: 'test $(id -u) = 61234 && ! touch /var/tmp/x'",
    "abi": f"imports, {IN_VENV}, modules: [fastmath, vision, tuned]",
    "abi-strict": f"imports, {IN_VENV}, modules: vision, abi_warnings: error",
    "cpu": f"elf, {IN_VENV}, cpu: x86-64-v2",
    "cpu-unnamed": f"elf, {IN_VENV}",
}


@pytest.fixture(scope="module")
def image(images):
    wheels = (
        parts.writes_at_home(),
        parts.asks_its_name(),
        parts.only_warns(),
        package("fastmath", module()),
        package("tuned", parts.built_on("sapphirerapids", "-mavx2", "-mavx512f")),
        package("marked", parts.marked(3)),
        wheel("triton", {"triton/__init__.py": ""}),
        parts.torch(hip="6.4.43482"),
    )
    files = {
        **unpacked(*wheels),
        **{f"/app/{name}": content() if callable(content) else content for name, (content, _) in PROGRAMS.items()},
        **{path: content for path, (content, _) in LEAKS.items()},
        **HARMLESS,
        "/start.sh": SCRIPT.replace("\n", "\r\n"),
    }
    lines = f"""
        ARG BUILD_TOKEN={OPAQUE}
        RUN uv venv -q --no-cache --allow-existing {VENV} && cd /app && chmod 755 * && chmod 644 plain && chmod 700 private /root
        ENV HF_TOKEN={HF_TOKEN} ROCM_PATH=/opt/rocm UV_CACHE_DIR= {parts.LOOKS_SECRET}
        LABEL ci.key=https://ci:{PASSWORD}@example.com
        USER 4321
        ENTRYPOINT ["/start.sh"]
    """
    return parts.with_files(images, images.runtime, files, lines.replace("\n        ", "\n"))


@pytest.fixture(scope="module")
def run(module_harness, image):
    checks = "\n".join(f"- {{id: {name}, kind: {keys}}}" for name, keys in CHECKS.items())
    return module_harness.qualify(image, checks).expect(1)


def told(run, check, status, *words):
    assert run[check]["status"] == status, run.says(check)
    assert all(problem["expected"] and problem["found"] and problem["fix"] for problem in run[check]["problems"])
    for word in words:
        assert word in run.says(check)


@pytest.mark.parametrize("name", PROGRAMS)
def test_program_that_cannot_start_is_rejected_with_its_cause(run, name):
    told(run, "entrypoint", "failed", PROGRAMS[name][1])


def test_entrypoint_with_crlf_is_rejected_and_working_programs_are_not(run):
    told(
        run, "entrypoint", "failed", "/start.sh, the ENTRYPOINT, has CRLF", "/app, named in `programs`, is a directory"
    )
    assert len(run["entrypoint"]["problems"]) == len(PROGRAMS) + 2
    assert "/app/working" in run["entrypoint"]["facts"]["files"]


def test_each_credential_is_named_by_its_place_and_no_look_alike_is(run):
    told(run, "credentials", "failed", *(f"{path}, {words}" for path, (_, words) in LEAKS.items()))
    told(
        run,
        "credentials",
        "failed",
        "ENV HF_TOKEN holds a Hugging Face token",
        "history holds a secret for BUILD_TOKEN",
    )
    assert sorted(run["credentials"]["facts"]["places"]) == sorted(["HF_TOKEN", "ci.key", "history", *LEAKS])
    assert len(run["credentials"]["problems"]) == len(LEAKS) + 3
    told(run, "ignored", "passed", "ignored: HF_TOKEN")


def test_no_credential_reaches_any_output(run):
    assert [secret for secret in parts.SECRETS if secret in run.everything()] == []


def test_uid_with_no_name_and_no_home_is_rejected(run):
    told(run, "user", "failed", "/, HOME, is not writable by uid 4321", "no entry in /etc/passwd", "/srv/out")
    assert "/tmp/new" not in run.says("user")


def test_user_outside_the_devices_groups_is_rejected(run):
    told(run, "groups", "failed", "not in the group video or render")
    told(run, "gids", "failed", "not in the group 109", "--group-add 109")
    assert len(run["gids"]["problems"]) == 1


def test_default_shm_is_too_small(run):
    told(run, "shm", "failed", "/dev/shm is 64MiB", "--shm-size 1024m")
    told(run, "small-shm", "passed")


def test_what_fails_only_under_a_security_context_is_rejected_and_the_fix_fixes_it(run):
    told(run, "foreign", "failed", "as uid 61234 on a read-only root, cacher raised OSError", "ENV HOME=/tmp")
    told(run, "foreign", "failed", "triton writes to /var/tmp/.triton", "TRITON_CACHE_DIR")
    told(run, "foreign", "failed", "uid not found: 61234", "even with no restriction")
    told(run, "fixed", "passed", "2 modules loaded")


def test_abi_mismatch_that_only_warns_is_blamed_on_its_module_however_much_else_is_printed(run):
    told(
        run, "abi", "warned", "vision loads, but warns of an extension that is built for another torch", parts.UNDEFINED
    )
    assert len(run["abi"]["problems"]) == 1
    told(run, "abi-strict", "failed")


@pytest.mark.skipif(not parts.IS_X86, reason="the levels are x86-64's")
def test_library_for_a_newer_cpu_than_the_fleets_is_rejected(run):
    native = "tuned/_core.abi3.so needs an x86-64-v4 CPU or more: it is built with -march=native on sapphirerapids"
    told(run, "cpu", "failed", native, "marked/_core.abi3.so needs an x86-64-v3 CPU", "-march=x86-64-v2")
    told(run, "cpu-unnamed", "warned", native)
    assert "marked" not in run.says("cpu-unnamed")


def test_discovery_fails_what_is_certain_and_warns_of_the_rest(harness, image):
    run = harness.qualify(image, None, "--gpu", "off").expect(1)
    assert run.failed == ["imports-venv", "entrypoint", "credentials"]
    assert {run.statuses[name] for name in ("user", "device-groups")} == {"warned"}
    assert "shm" not in run.statuses  # its size is the deployment's choice


def test_group_that_only_passthrough_adds_does_not_count(harness, image):
    amd_host(harness, gid=4242)
    run = harness.qualify(image, "- {id: groups, kind: device-groups}", top="accelerator: rocm").expect(1)
    told(run, "groups", "failed", "not in the group 4242, which owns /dev/kfd here")


def test_local_target_claims_nothing_that_needs_an_image(harness):
    checks = "\n".join(f"- {{id: {kind}, kind: {kind}}}" for kind in ("entrypoint", "credentials", "restricted"))
    assert set(harness.local(checks).expect(3).statuses.values()) == {"skipped"}
