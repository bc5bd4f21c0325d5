import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tensorflow_hs.compiler.native import cache


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORFLOW_HS_CACHE", str(tmp_path / "kernels"))
    return tmp_path / "kernels"


def test_what_was_made_once_is_not_made_again(folder):
    assert cache.cached("a", lambda: b"first") == b"first"
    assert cache.cached("a", lambda: b"second") == b"first"
    assert cache.cached("b", lambda: b"third") == b"third"


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + b"?"])
def test_a_damaged_file_is_made_anew(folder, damage):
    cache.cached("a", lambda: b"first")
    (file,) = folder.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert cache.cached("a", lambda: b"second") == b"second"
    assert cache.cached("a", lambda: b"third") == b"second"


def test_a_file_under_the_wrong_name_is_not_believed(folder):
    cache.cached("a", lambda: b"a")
    (first,) = folder.iterdir()
    cache.cached("b", lambda: b"b")
    (second,) = set(folder.iterdir()) - {first}
    os.replace(first, second)
    assert cache.cached("b", lambda: b"b") == b"b"


def test_a_folder_that_cannot_be_made_costs_only_time(folder):
    folder.write_text("a file in the way")
    assert cache.cached("a", lambda: b"first") == b"first"
    assert cache.cached("a", lambda: b"second") == b"second"


def test_writers_at_the_same_time_all_get_whole_contents(folder):
    content = bytes(range(256)) * 1000
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda n: cache.cached(str(n // 4), lambda: content), range(80))) == {content}
    assert len(list(folder.iterdir())) == 20


def test_the_folder_does_not_grow_without_end(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_FILES", 10)
    for number in range(400):
        cache.cached(str(number), bytes)
    assert len(list(folder.iterdir())) < 100
