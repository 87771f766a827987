"""The tests' own cache, on which every later run depends."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import downloads


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(downloads, "FOLDER", tmp_path / "cache")


def test_each_version_is_fetched_once_however_many_ask():
    fetched = []
    with ThreadPoolExecutor(8) as pool:
        folders = set(pool.map(lambda version: downloads.cached("tools", version, fetched.append), ["1", "2"] * 8))
    assert (len(folders), sorted(fetched)) == (2, sorted(folders))


def test_interrupted_download_is_begun_afresh():
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        downloads.cached("tools", "1", interrupted)
    folder = downloads.cached("tools", "1", lambda folder: (folder / "all").touch())
    assert [path.name for path in folder.iterdir()] == ["all"]
