"""What a lock says about its packages."""

import pytest

from harness.lock.errors import Unreadable
from harness.lock.freshness import Freshness, compare
from harness.lock.lockfile import Source, parse_lock
from harness.lock.pyproject import parse_pyproject

PROJECT = """
[project]
name = "My_App"
version = "1"
requires-python = ">=3.9"
dependencies = ["alpha", "near", "kid", "tool @ git+file://@DIR@/repo"]

[project.optional-dependencies]
cuda = ["delta"]
rocm = ["beta"]
all = ["my-app[cuda]"]
empty = []

[dependency-groups]
dev = ["gamma"]
docs = []

[tool.uv]
conflicts = [[{extra = "cuda"}, {extra = "rocm"}, {group = "docs"}], [{extra = "empty"}, {group = "dev"}]]
workspace.members = ["members/*"]
sources = {near = {path = "near"}, kid = {workspace = true}}
"""


@pytest.fixture(scope="module")
def lock(new_lock_folder):
    return new_lock_folder().lock(PROJECT)


def test_root_is_the_project_in_the_same_folder(lock):
    assert (lock.root.name, lock.root.version, lock.root.source) == ("my-app", "1", Source("virtual", "."))
    assert lock.requires_python == ">=3.9"


def test_empty_extras_and_groups_are_listed(lock):
    assert lock.extras == ("all", "cuda", "empty", "rocm")
    assert lock.groups == ("dev", "docs")


def test_conflicts_leave_groups_out(lock):
    assert frozenset({"cuda", "rocm"}) in lock.conflicts
    assert not any(extras & {"empty", "docs", "dev"} for extras in lock.conflicts)


def test_direct_names_belong_to_one_section(lock):
    assert lock.direct(None) == {"alpha", "near", "kid", "tool"}
    assert lock.direct("CUDA") == {"delta"}
    assert lock.direct("missing") == set()


@pytest.mark.parametrize(
    ("name", "extras"),
    [("alpha", ()), ("Beta", ("all", "cuda", "rocm")), ("gamma", ("all", "cuda")), ("missing", ())],
)
def test_package_is_traced_to_the_extras_that_reach_it(lock, name, extras):
    assert lock.extras_needing(name) == extras


def test_folders_and_members_are_outside(lock):
    assert {package.name: package.source for package in lock.outside()} == {
        "kid": Source("workspace", "members/kid"),
        "near": Source("directory", "near"),
    }


def test_sources_are_counted(lock):
    assert lock.sources_by_kind() == {"directory": 1, "git": 1, "registry": 4, "virtual": 1, "workspace": 1}


def test_only_a_folder_is_a_local_index(lock, folder):
    (index,) = lock.local_indexes()
    assert index.endswith("main")
    remote = folder.lock('[dependency-groups]\na = ["alpha"]', "--default-index", f"{folder.url}/main")
    assert remote.local_indexes() == ()


def test_lock_of_groups_alone_has_no_root(folder):
    lock = folder.lock('[dependency-groups]\na = ["alpha"]')
    assert (lock.root, lock.extras, lock.groups) == (None, (), ("a",))
    assert (lock.direct(None), lock.extras_needing("alpha")) == (set(), ())


def test_early_lock_that_pools_groups_is_compared():
    lock = parse_lock(b'version = 1\nmanifest.requirements = [{name = "alpha"}, {name = "beta"}]')
    text = b'[dependency-groups]\na = ["alpha"]\nb = ["beta"]'
    assert compare(parse_pyproject(text), lock) == Freshness((), ())
    assert compare(parse_pyproject(text.replace(b"beta", b"beta>1")), lock).differences


@pytest.mark.parametrize("source", ['"editable+."', '{ editable = "." }'])
def test_old_form_of_the_lock_is_named(source):
    with pytest.raises(Unreadable, match=r"uv.lock: is in the old \[\[distribution\]\] form.*run uv lock"):
        parse_lock(f'version = 1\n[[distribution]]\nname = "a"\nversion = "1"\nsource = {source}\n'.encode())
