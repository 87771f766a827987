"""Our reading of what a lock selects, held to what uv then installs."""

import re
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.markers import Marker, default_environment

from harness.lock.lockfile import parse_lock
from harness.lock.selection import Request, default_groups, select
from tests.support.uvs import CURRENT, OLD, uv_binary
from tests.support.wheels import source_tree, wheel
from tests.support.workshop import workshop

HERE = default_environment()
FORKED = """
[project]
name = "My_App"
version = "1"
requires-python = ">=3.9"
dependencies = [
    "wrapper", "forked==1.0; python_version < '3.11'", "forked==2.0; python_version >= '3.11'",
    "mac; sys_platform == 'darwin' or platform_machine == 's390x'", "posix; os_name == 'posix'",
]
[project.optional-dependencies]
cu_12 = ["core==1.0", "wrapper[fast]"]
rocm = ["core==2.0"]
all = ["my-app[cu_12]", "linter"]
[dependency-groups]
dev = ["linter"]
bench = [{ include-group = "dev" }, "core==2.0"]
[tool.uv]
conflicts = [
    [{ extra = "cu_12" }, { extra = "rocm" }], [{ extra = "all" }, { extra = "rocm" }],
    [{ extra = "cu_12" }, { group = "bench" }], [{ extra = "all" }, { group = "bench" }],
]
"""
WORKSPACE = '[tool.uv.workspace]\nmembers = ["built", "virtual"]\n[dependency-groups]\ndev = ["wrapper[fast]"]\n'
THROUGH_A_MEMBER = """
[project]
name = "app"
version = "1"
requires-python = ">=3.11"
[project.optional-dependencies]
cuda = ["member[cuda]"]
rocm = ["member[rocm]"]
[tool.uv]
conflicts = [
    [{ extra = "cuda" }, { extra = "rocm" }],
    [{ package = "member", extra = "cuda" }, { package = "member", extra = "rocm" }],
    [{ extra = "cuda" }, { package = "member", extra = "rocm" }],
    [{ extra = "rocm" }, { package = "member", extra = "cuda" }],
]
workspace = { members = ["member"] }
sources = { member = { workspace = true } }
"""
MEMBER = '[project]\nname = "{}"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = ["{}"]\n'


@pytest.fixture(scope="module", params=[CURRENT, OLD])
def locked(request, tmp_path_factory):
    uv = uv_binary(request.param)
    with workshop(tmp_path_factory.mktemp("selection")) as shop:
        shop.publish(*(wheel(name, {}) for name in ("mac", "posix", "linter", "cudart", "hip", "speed")))
        shop.publish(wheel("forked", {}, "1.0", ["mac"]), wheel("forked", {}, "2.0"))
        shop.publish(wheel("core", {}, "1.0", ["cudart"]), wheel("core", {}, "2.0", ["hip"]))
        shop.publish(wheel("wrapper", {}, requires=["core", "speed; extra == 'fast'\nProvides-Extra: fast"]))
        shop.project("forked", FORKED)
        shop.project("workspace", WORKSPACE)
        shop.project("workspace/virtual", MEMBER.format("virtual", "posix"))
        shop.project("workspace/built", source_tree("built")["pyproject.toml"])
        shop.project("member", THROUGH_A_MEMBER)
        sides = '[project.optional-dependencies]\ncuda = ["core==1.0"]\nrocm = ["core==2.0"]\n'
        shop.project("member/member", MEMBER.format("member", "wrapper") + sides)
        for project in ("forked", "workspace", "member"):
            shop.uv(uv, project, "cache", "lock")
        yield shop, uv


@pytest.mark.parametrize(
    ("project", "extras", "groups"),
    [
        ("forked", [], []),
        ("forked", ["cu-12"], ["dev"]),
        ("forked", ["rocm"], []),
        ("forked", ["all"], []),
        ("forked", [], ["bench"]),
        ("forked", ["rocm"], ["bench", "dev"]),
        ("workspace", [], []),
        ("workspace", [], ["dev"]),
        ("member", ["cuda"], []),
        ("member", ["rocm"], []),
    ],
)
def test_selection_is_what_uv_installs(locked, project, extras, groups):
    shop, uv = locked
    flags = [*(f"--extra={extra}" for extra in extras), *(f"--group={group}" for group in groups)]
    plan = shop.warm(uv, project, "cache", "--dry-run", "--no-default-groups", *flags).stderr
    lock = parse_lock((shop.folder / project / "uv.lock").read_bytes())
    selection = select(lock, Request(HERE, set(extras), set(groups)))
    ours = {p.name + (f"=={p.version}" if p.source.kind == "registry" else "") for p in selection.certain}
    assert ours == set(re.findall(r"^ \+ (\S+)", plan, re.MULTILINE)) != set()
    assert set(selection.possible) == set(selection.certain)


def behind(marker):
    text = f"""
        version = 1
        [[package]]
        name = "app"
        source = {{ virtual = "." }}
        dependencies = [{{ name = "a", marker = "{marker}" }}]
        dev-dependencies = {{ dev = [], docs = [] }}
        [[package]]
        name = "a"
        source = {{ registry = "https://example.com" }}
        dependencies = [{{ name = "a" }}]
    """
    return parse_lock(text.encode())


ORDERS = st.sampled_from(["<", "<=", "==", "!=", ">=", ">"])
COMPARISONS = st.builds("python_full_version {} '3.{}.{}'".format, ORDERS, st.integers(9, 14), st.integers(0, 9)) | (
    st.builds("sys_platform {} '{}'".format, st.sampled_from(["==", "!="]), st.sampled_from([sys.platform, "win32"]))
)
MARKERS = st.recursive(
    COMPARISONS, lambda m: st.builds("({} {} {})".format, m, st.sampled_from(["and", "or"]), m), max_leaves=6
)


@given(MARKERS)
def test_markers_are_read_as_packaging_reads_them(marker):
    assert bool(select(behind(marker), Request(HERE)).certain) == Marker(marker).evaluate()


def test_marker_that_releases_of_uv_read_differently_is_neither_demanded_nor_forbidden():
    selection = select(behind("platform_release >= '20'"), Request(HERE))
    assert (len(selection.certain), len(selection.possible)) == (0, 1)


@pytest.mark.parametrize(
    ("setting", "groups"), [("", {"dev"}), ('default-groups = "all"', {"dev", "docs"}), ("default-groups = []", set())]
)
def test_default_groups(setting, groups):
    assert default_groups(f"[tool.uv]\n{setting}".encode(), behind("os_name == 'nt'")) == groups
