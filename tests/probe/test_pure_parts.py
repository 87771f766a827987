import ast
import json
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pathspec import GitIgnoreSpec

import harness.probe
from harness.probe import wire
from harness.probe.files import globs

_TEXT = st.text(st.characters(exclude_categories=["Cs"]))
_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | _TEXT,
    lambda inner: st.lists(inner) | st.dictionaries(_TEXT, inner),
    max_leaves=10,
)


@given(_JSON)
def test_what_the_probe_encodes_is_json(value):
    assert json.loads(wire.encode(value)) == value


def test_file_name_that_is_not_utf8_still_travels():
    assert json.loads(wire.encode("caf\udce9")) == "caf?"


@given(
    st.lists(st.sampled_from(["a", "b", "ab", ".a"]), min_size=1, max_size=4),
    st.lists(st.sampled_from(["a", "b", "*", "a*", "?b", "**"]), min_size=1, max_size=3),
)
def test_forbid_matches_as_gitignore_does(names, parts):
    pattern = "/".join(parts)
    ours = any(globs.matches("/".join(names[:depth]), pattern) for depth in range(1, len(names) + 1))
    assert ours == GitIgnoreSpec.from_lines([pattern]).match_file("/".join(names))


@pytest.mark.parametrize("path", sorted(Path(harness.probe.__file__).parent.rglob("*.py")), ids=lambda path: path.name)
def test_probe_is_python_38_and_imports_only_the_standard_library(path):
    nodes = list(ast.walk(ast.parse(path.read_text(), feature_version=(3, 8))))
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    assert {name.partition(".")[0] for name in names} <= sys.stdlib_module_names
