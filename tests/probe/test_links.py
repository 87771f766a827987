import os
import shutil

import pytest

from harness.probe.uv import links

SITE = "lib/python3.11/site-packages"
FILES = {"pkg/a.py": 100, "pkg/b.py": 2000, "pkg/sub/c.so": 30000, "pkg-1.0.dist-info/METADATA": 4}


def install(folder, place):
    for path, size in FILES.items():
        original, installed = folder / "cache/archive-v0/x" / path, folder / "venv" / SITE / path
        for file in (original, installed):
            file.parent.mkdir(parents=True, exist_ok=True)
        original.write_bytes(b"x" * size)
        place(original, installed)
    (folder / "venv" / SITE / "pkg-1.0.dist-info/RECORD").write_text("12345")


def relate(folder, cache="cache"):
    found = links.relate(str(folder / "venv"), str(folder / cache))
    assert found.pop("generated") == {"files": 1, "bytes": 5}
    return {kind: (share["files"], share["bytes"]) for kind, share in found.items() if share["files"]}


def rewrite(original, installed):
    installed.write_bytes(original.read_bytes())


@pytest.mark.parametrize(("place", "kind"), [(os.link, "hardlinked"), (os.symlink, "symlinked"), (rewrite, "copied")])
def test_every_file_is_counted_under_its_kind(tmp_path, place, kind):
    install(tmp_path, place)
    (tmp_path / "alias").symlink_to("cache")
    assert relate(tmp_path) == relate(tmp_path, "alias") == {kind: (4, 32104)}


@pytest.mark.parametrize("place", [os.link, os.symlink])
def test_links_into_another_cache_do_not_count(tmp_path, place):
    install(tmp_path, place)
    shutil.copytree(tmp_path / "cache", tmp_path / "cache2")
    assert relate(tmp_path, "cache2") == {"elsewhere": (4, 32104)}


@pytest.mark.parametrize("lost", ["a.py", "b.py"])
def test_one_dangling_link_is_found_among_working_ones(tmp_path, lost):
    install(tmp_path, os.symlink)
    (tmp_path / "cache/archive-v0/x/pkg" / lost).unlink()
    assert relate(tmp_path) == {"symlinked": (3, 32104 - FILES[f"pkg/{lost}"]), "dangling": (1, 0)}
