"""The comparison, held against what the real uv writes and what `uv lock --check` says."""

import json
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.lock.freshness import Difference, Freshness, compare_folder
from harness.lock.pyproject import parse_pyproject

FRESH = Freshness((), ())
HEAD = '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.9"\n'

RICH = """
[project]
name = "My_App"
version = "1.0-rc1"
requires-python = ">=3.10, <4"
dependencies = [
    "Alpha >= 1.0, < 3",
    "gamma; python_version > '3.10' and platform_system == 'Linux'",
    "tool>0",
    "plugin",
]

[project.optional-dependencies]
CUDA_12 = ["beta[fast]>=1", "delta>=1"]
rocm = ["delta==1.*"]
all = ["my-app[cuda-12]; os_name == 'posix'"]
empty = []

[dependency-groups]
dev = ["alpha!=1.5", {include-group = "Test"}]
test = ["gamma~=2.0"]
docs = []

[tool.uv]
dev-dependencies = ["beta<9"]
conflicts = [[{extra = "cuda_12"}, {extra = "rocm"}], [{group = "test"}, {extra = "rocm"}]]
override-dependencies = ["unused>=1", {package = {name = "delta"}, dependencies = ["beta>0.5"]}]
constraint-dependencies = ["alpha<8"]
build-constraint-dependencies = ["builder>1"]
exclude-dependencies = ["Unwanted"]
environments = ["sys_platform == 'linux'", "platform_system == 'Darwin'"]
required-environments = ["platform_machine == 'x86_64' and os_name == 'posix'"]
dependency-metadata = [{name = "stated", version = "3", requires-dist = ["alpha>0.1"]}]

[tool.uv.dependency-groups]
test = {requires-python = ">=3.11"}

[tool.uv.sources]
tool = {git = "file://@DIR@/repo", tag = "v1+a/b"}
plugin = {git = "file://@DIR@/repo", tag = "v1+a/b", subdirectory = "one"}
delta = [
    {index = "second", extra = "cuda-12", marker = "sys_platform != 'darwin'"},
    {index = "third", extra = "rocm"},
]

[[tool.uv.index]]
name = "second"
url = "@URL@/second/"
explicit = true

[[tool.uv.index]]
name = "third"
url = "@URL@/third"
explicit = true
"""


def needs(*requirements, rest=""):
    return f"{HEAD}dependencies = {json.dumps(requirements)}\n{rest}"


def sourced(name, source):
    return needs(name, rest=f"[tool.uv.sources]\n{name} = {source}\n")


WHEEL = "main/alpha/alpha-1.0-py3-none-any.whl"
INDEX = '[[tool.uv.index]]\nname = "x"\nexplicit = true\nurl = '
SHAPES = {
    "rich": RICH,
    "bare": HEAD,
    "no requires-python": '[project]\nname = "app"\nversion = "1"\n',
    "package": HEAD + '[build-system]\nrequires = []\nbuild-backend = "none"\n',
    "only an empty extra": HEAD + "[project.optional-dependencies]\na = []\n",
    "only an empty group": HEAD + "[dependency-groups]\na = []\n",
    "empty legacy group": HEAD + "[tool.uv]\ndev-dependencies = []\n",
    "no project": '[dependency-groups]\na = ["alpha"]\nb = []\n[tool.uv]\ndev-dependencies = ["beta"]\n',
    "specifiers": needs("alpha (>=1.0.0,!=1.5.*,<3)", "beta>=1.0-RC1", "gamma==v2.0", "delta>=1.*"),
    "repeated": needs("alpha>=1", "alpha>=1", "alpha<3; os_name == 'nt'", "alpha<3; os_name == 'posix'"),
    "extra in a marker": needs("alpha; extra == 'A_b'", rest="[project.optional-dependencies]\na-b = []"),
    "direct wheel": needs(f"alpha @ @URL@/{WHEEL} ; os_name == 'posix'"),
    "direct file": needs(f"alpha @ file://@DIR@/{WHEEL}"),
    "direct git": needs("plugin @ git+file://@DIR@/repo@v2#subdirectory=one", "tool @ git+file://@DIR@/repo"),
    "url source": sourced("alpha", f'{{url = "@URL@/{WHEEL}"}}'),
    "wheel source": sourced("alpha", f'{{path = "@DIR@/{WHEEL}"}}'),
    "git branch": sourced("tool", '{git = "file://@DIR@/repo/", branch = "next"}'),
    "git rev": sourced("tool", '{git = "file://@DIR@/repo", rev = "v2"}'),
    "folder index": sourced("alpha", '{index = "x"}') + INDEX + '"@DIR@/second"',
    "sources off": needs("alpha", rest='[tool.uv]\nno-sources = true\nsources.alpha = {path = "none"}'),
    "group source": HEAD
    + '[dependency-groups]\na = ["alpha"]\nb = [{include-group = "a"}]\n'
    + f'[tool.uv.sources]\nalpha = {{index = "x", group = "a"}}\n{INDEX}"@URL@/second"',
    "sourced rules": sourced("alpha", '{index = "x", marker = "os_name == \'nt\'"}')
    + '[tool.uv]\noverride-dependencies = ["alpha>1"]\nconstraint-dependencies = ["alpha<5"]\n'
    + f'build-constraint-dependencies = ["alpha<6"]\n{INDEX}"@URL@/second"',
    "hashed build constraint": HEAD
    + f'[tool.uv]\nbuild-constraint-dependencies = [{{requirement = "a==1", hashes = ["sha256:{"a" * 64}"]}}]',
    "scoped exclusion": HEAD
    + '[tool.uv]\nexclude-dependencies = [{package = {name = "delta", version = "1"}, dependencies = ["beta"]}]',
    "one environment": HEAD + "[tool.uv]\nenvironments = \"python_version >= '3.8'\"",
    "options": needs("alpha>=1", rest='[tool.uv]\nresolution = "lowest"\nprerelease = "allow"\n'),
    **{
        f"python {specifier}": HEAD.replace(">=3.9", specifier)
        for specifier in ("~=3.9", ">3.9.0,!=3.10.*,<=4", ">=3.9.0rc1", "==3.*", ">=3.8,>=3.9")
    },
}


@pytest.mark.parametrize("shape", SHAPES)
def test_fresh_lock_shows_no_difference(folder, shape):
    folder.lock(SHAPES[shape])
    assert folder.compare() == FRESH


@pytest.mark.parametrize(
    "text",
    [
        sourced("near", '{path = "./near/"}'),
        sourced("near", '{path = "near", editable = true}'),
        sourced("near", '{path = "near", package = false}'),
        needs("near @ file:///${PROJECT_ROOT}/near"),
        sourced("kid", "{workspace = true}") + '[tool.uv.workspace]\nmembers = ["members/*"]',
        '[tool.uv.workspace]\nmembers = ["./members/kid"]',
    ],
)
def test_requirements_of_other_folders_are_unknown(folder, text):
    folder.lock(text)
    freshness = folder.compare()
    assert freshness.differences == ()
    assert freshness.unknown[0].startswith("other folders hold the requirements of")


@pytest.fixture(scope="module")
def rich(new_lock_folder):
    folder = new_lock_folder()
    folder.lock(RICH)
    return folder


def edited(folder, rich, old, new):
    assert old in RICH
    shutil.copy(rich.path / "uv.lock", folder.path)
    folder.write(RICH.replace(old, new))
    return folder


@pytest.mark.parametrize(
    ("old", "new", "what"),
    [
        ("1.0-rc1", "1.0", "project version"),
        (">=3.10, <4", ">=3.11, <4", "requires-python"),
        (">=3.10, <4", ">=3.10", "requires-python"),
        ("[tool.uv]\n", "[tool.uv]\npackage = true\n", "project kind"),
        ('"plugin",', '"plugin", "beta",', "dependency beta"),
        ('"Alpha >= 1.0, < 3",', "", "dependency alpha"),
        ("< 3", "<= 3", "dependency alpha"),
        ("> '3.10'", ">= '3.10'", "dependency gamma"),
        ("'Linux'", "'Darwin'", "dependency gamma"),
        ("beta[fast]", "beta", "dependency beta (extra cuda-12)"),
        ("==1.*", "==1.0", "dependency delta (extra rocm)"),
        ("empty = []", 'empty = ["alpha>=1.0,<3"]', "dependency alpha (extra empty)"),
        ("empty = []", "", "extra empty"),
        ("; os_name == 'posix'", "", "dependency my-app (extra all)"),
        ("docs = []", "docs = []\nmore = []", "group more"),
        ("~=2.0", "~=2.0.0", "dependency gamma (group dev)"),
        (', {include-group = "Test"}', "", "dependency gamma (group dev)"),
        ("beta<9", "beta<8", "dependency beta (group dev)"),
        ('">=3.11"', '">=3.12"', "dependency gamma (group test)"),
        (', [{group = "test"}, {extra = "rocm"}]', "", "conflict"),
        ("conflicts = [", 'conflicts = [[{extra = "empty"}, {group = "docs"}], ', "conflict"),
        ("unused>=1", "unused>=2", "override unused"),
        ("beta>0.5", "beta>0.6", "override beta (within delta)"),
        ("alpha<8", "alpha<7", "constraint alpha"),
        ("builder>1", "builder>2", "build constraint builder"),
        ('["Unwanted"]', "[]", "exclusion unwanted"),
        (", \"platform_system == 'Darwin'\"", "", "environments"),
        ("x86_64", "aarch64", "required-environments"),
        ("alpha>0.1", "alpha>0.2", "dependency alpha (dependency-metadata stated 3)"),
        ("[tool.uv]\n", '[tool.uv]\nresolution = "lowest-direct"\n', "resolution"),
        ("v1+a/b", "v2", "dependency tool"),
        ('tag = "v1+a/b"', 'branch = "next"', "dependency tool"),
        ('"one"', '"two"', "dependency plugin"),
        ("@URL@/third", "@URL@/main", "dependency delta (extra rocm)"),
        ("!= 'darwin'", "!= 'linux'", "dependency delta (extra cuda-12)"),
        ('{index = "third", extra = "rocm"},', "", "dependency delta (extra rocm)"),
    ],
)
def test_edit_is_found_and_uv_agrees(folder, rich, old, new, what):
    edited(folder, rich, old, new)
    assert what in [difference.what for difference in folder.compare().differences]
    assert folder.uv_finds_it_stale()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Alpha >= 1.0, < 3", "alpha<3.0,>=1"),
        ("python_version > '3.10'", "python_full_version >= '3.11.0'"),
        ("platform_system == 'Linux'", "'linux' == sys_platform"),
        ("1.0-rc1", "1.0rc1"),
        ("CUDA_12", "cuda-12"),
        ("[project]\n", '[project]\ndescription = "New"\n'),
    ],
)
def test_respelling_is_no_difference_and_uv_agrees(folder, rich, old, new):
    edited(folder, rich, old, new)
    assert folder.compare() == FRESH
    assert not folder.uv_finds_it_stale()


@pytest.mark.parametrize(
    ("text", "old", "new", "what"),
    [
        (HEAD, "app", "other", "project name"),
        (SHAPES["url source"], "alpha-1.0", "alpha-2.0", "dependency alpha"),
        (SHAPES["wheel source"], "alpha-1.0", "alpha-2.0", "dependency alpha"),
        (SHAPES["direct git"], "@v2", "@next", "dependency plugin"),
        (SHAPES["no project"], "alpha", "gamma", "dependency gamma (group a)"),
        (sourced("near", '{path = "near", editable = true}'), "true", "false", "dependency near"),
        (HEAD + '[tool.uv.workspace]\nmembers = ["near"]', '"near"', "", "workspace member near"),
    ],
)
def test_edit_to_another_shape_is_found_and_uv_agrees(folder, text, old, new, what):
    folder.lock(text)
    folder.write(text.replace(old, new))
    assert what in [difference.what for difference in folder.compare().differences]
    assert folder.uv_finds_it_stale()


def test_difference_shows_both_sides(folder):
    folder.lock(needs("alpha>=1", rest='[project.optional-dependencies]\ngpu = ["beta[fast]"]'))
    folder.write(needs("alpha>=2; os_name == 'nt'", rest="[project.optional-dependencies]\ngpu = []"))
    assert folder.compare().differences == (
        Difference("dependency alpha", "alpha>=2; os_name == 'nt'", "alpha>=1"),
        Difference("dependency beta (extra gpu)", "absent", "beta[fast]"),
    )


def test_another_default_index_or_cutoff_is_not_staleness(folder):
    folder.lock(needs("alpha"))
    rest = '[tool.uv]\nexclude-newer = "2020-01-01"\nindex = [{url = "https://example.com", default = true}]'
    folder.write(needs("alpha", rest=rest))
    assert folder.compare() == FRESH


def test_index_password_is_neither_a_difference_nor_shown(folder):
    text = sourced("alpha", '{index = "x"}') + INDEX + f'"{folder.url.replace("//", "//me:secret@")}/second"'
    folder.lock(text)
    assert folder.compare() == FRESH
    folder.write(text.replace("second", "third"))
    (difference,) = folder.compare().differences
    assert "secret" not in repr(difference)


BACKEND = """
import pathlib
def prepare_metadata_for_build_editable(folder, config_settings=None):
    info = pathlib.Path(folder, "app-7.dist-info")
    info.mkdir()
    (info / "METADATA").write_text(
        "Metadata-Version: 2.3\\nName: app\\nVersion: 7\\nRequires-Dist: alpha\\n"
        "Provides-Extra: a\\nProvides-Extra: all\\n"
        "Requires-Dist: beta; extra == 'a'\\nRequires-Dist: beta; extra == 'all'\\n"
    )
    return info.name
"""
BUILT = """
[project]
name = "app"
requires-python = ">=3.9"
{}
optional-dependencies = {{a = ["beta"], all = ["app[a]"]}}
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
"""


@pytest.mark.parametrize(
    ("fields", "unknown"),
    [
        ('dynamic = ["version"]\ndependencies = ["alpha"]', ()),
        ('dynamic = ["version", "dependencies"]', ("dependencies are dynamic",)),
    ],
)
def test_only_dynamic_dependencies_are_unknown(folder, fields, unknown):
    (folder.path / "backend.py").write_text(BACKEND)
    folder.lock(BUILT.format(fields))
    assert folder.compare() == Freshness((), unknown)


@pytest.mark.parametrize("feature", ["lockfile-normalization", "lock-without-metadata", "resolution-inputs"])
def test_preview_lock_formats_show_no_difference(folder, feature):
    folder.lock(RICH.replace("[tool.uv]\n", f'[tool.uv]\npreview-features = ["{feature}"]\n'))
    assert folder.compare().differences == ()


def compared(variables, operators, values):
    parts = (st.sampled_from(variables), st.sampled_from(operators), st.sampled_from(values))
    return st.builds("{} {} '{}'".format, *parts)


PYTHONS = ["python_version", "python_full_version"]
COMPARISONS = st.one_of(
    compared(PYTHONS, ["<", "<=", "==", "!=", ">=", ">", "~="], ["3.8", "3.10", "3.11.0", "3.11.2", "3.12rc1"]),
    compared(PYTHONS, ["==", "!="], ["3.*", "3.11.*", "3"]),
    compared(PYTHONS, ["in", "not in"], ["3.10 3.11", "3.12"]),
    compared(["sys_platform"], ["==", "!=", "in", "not in"], ["linux", "win32", "darwin", "ios"]),
    compared(["platform_system"], ["==", "!="], ["Linux", "Windows", "FreeBSD", "iOS"]),
    compared(["os_name", "os.name"], ["==", "!="], ["nt", "posix"]),
    st.sampled_from(["'arm' in platform_machine", "'arm' not in platform_machine", "'3.11' > python_version"]),
)
MARKERS = st.recursive(
    COMPARISONS,
    lambda inner: st.builds("({} {} {})".format, inner, st.sampled_from(["and", "or"]), inner),
    max_leaves=5,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(markers=st.lists(MARKERS, min_size=8, max_size=8))
def test_any_marker_means_what_uv_rewrites_it_to(new_lock_folder, markers):
    folder = new_lock_folder()
    constraints = [f"p{number}>1; {marker}" for number, marker in enumerate(markers)]
    folder.lock(needs(f"alpha; {markers[0]}", rest=f"[tool.uv]\nconstraint-dependencies = {json.dumps(constraints)}"))
    assert folder.compare() == FRESH


@settings(derandomize=True, database=None, deadline=None, max_examples=30)
@given(before=MARKERS, after=MARKERS)
def test_changed_marker_is_stale_only_when_uv_says_so(new_lock_folder, before, after):
    folder = new_lock_folder()
    folder.lock(needs(f"alpha; {before}"))
    folder.write(needs(f"alpha; {after}"))
    assert bool(folder.compare().differences) == folder.uv_finds_it_stale()


@pytest.mark.parametrize(
    "marker", ["python_version == 'abc'", "python_version in '3.10,3.11'", "sys_platform >= 'linux'", "'a' == 'b'"]
)
def test_marker_that_uv_drops_or_reinterprets_is_unknown(folder, marker):
    folder.lock(needs(f"alpha; {marker}"))
    assert folder.compare() == Freshness((), ("dependency alpha has a marker that releases of uv read differently",))


def test_metadata_from_another_file_is_no_difference(folder):
    (folder.path / "uv.toml").write_text('[[dependency-metadata]]\nname = "stated"\nversion = "3"\n')
    assert folder.lock(HEAD).inputs.stated_metadata
    freshness = folder.compare()
    assert (freshness.differences, "uv.toml" in freshness.unknown[0]) == ((), True)


MEMBER = HEAD.replace("app", "part") + 'dependencies = ["alpha>=1", "app"]\n[dependency-groups]\ntest = ["beta"]\n'


@pytest.mark.parametrize(
    ("old", "new", "what"),
    [
        ("alpha>=1", "Alpha >= 1.0", []),
        ("alpha>=1", "alpha>=0.5", ["dependency alpha of part"]),
        (', "app"', "", ["dependency app of part"]),
        ('"beta"', '"beta", "gamma"', ["dependency gamma (group test) of part"]),
    ],
)
def test_edit_to_a_member_is_found_and_uv_agrees(folder, old, new, what):
    (folder.path / "part").mkdir()
    (folder.path / "part/pyproject.toml").write_text(MEMBER)
    lock = folder.lock(HEAD + '[tool.uv]\nworkspace = {members = ["part"]}\nsources = {app = {workspace = true}}\n')
    (folder.path / "part/pyproject.toml").write_text(text := MEMBER.replace(old, new))
    freshness = compare_folder(parse_pyproject(text.encode()), lock, *lock.members)
    assert ([difference.what for difference in freshness.differences], freshness.unknown) == (what, ())
    assert folder.uv_finds_it_stale() == bool(what)
