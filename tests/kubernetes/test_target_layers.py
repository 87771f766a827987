"""Layers are laid over each other as a runtime lays them."""

import gzip

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from harness.model.errors import HarnessError
from harness.probe.files import globs
from harness.probe.filesystem import head
from harness.targets import layer_files as layers
from tests.support.layers import layer


def laid(*blobs):
    files = layers.LayerFilesystem()
    for blob in blobs:
        files.add(iter([blob[:100], blob[100:]]), "sha256:0")
    return files


def test_upper_layers_replace_hide_and_link():
    files = laid(
        gzip.compress(layer("./a/old=1", "a/sub/old=1", "gone/x=1", "usr/lib/", "lib->usr/lib", "file=1", "dir/x=1")),
        zstandard.compress(layer("a/sub/new=2", "a/.wh..wh..opq=", ".wh.gone=", "lib/so=3", "file/", "dir=4")),
        layer("twin=>lib/so", "../../outside=5"),
    )
    paths = [
        "/a",
        "/a/sub",
        "/a/sub/new",
        "/dir",
        "/file",
        "/lib",
        "/outside",
        "/twin",
        "/usr",
        "/usr/lib",
        "/usr/lib/so",
    ]
    assert sorted(globs.expand(files, "/**/*")) == paths
    assert [head(files, path, 9) for path in ("/a/sub/new", "/lib/so", "/twin", "/dir")] == [b"2", b"3", b"3", b"4"]


def test_image_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(layers, "MOST_ENTRIES", 2)
    with pytest.raises(HarnessError, match="more than 2 files"):
        laid(layer("a=1", "b=1", "c=1"))


NAMES = st.lists(st.sampled_from(["a", "b", "..", ".wh.a", ".wh.", ".wh..wh..opq"]), min_size=1, max_size=3).map(
    "/".join
)
ENTRIES = st.builds("{}{}{}".format, NAMES, st.sampled_from(["/", "=", "->", "=>"]), NAMES)


@given(st.lists(st.lists(ENTRIES, max_size=6), max_size=3), st.integers(1, 12000))
def test_any_layers_are_read_or_refused(contents, cut):
    try:
        files = laid(*(layer(*entries)[:cut] for entries in contents))
    except HarnessError:
        return
    for path in globs.expand(files, "/**/*"):
        assert files.lstat(path).st_mode
