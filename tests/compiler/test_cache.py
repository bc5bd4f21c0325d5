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


posix = pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions and limits")


@posix
@pytest.mark.parametrize("mode", [0o770, 0o707, 0o1777])
def test_a_folder_that_others_can_write_is_neither_read_nor_written(folder, mode, caplog):
    cache.cached("a", lambda: b"planted")
    folder.chmod(mode)
    assert [cache.cached(key, lambda: b"made") for key in "ab"] == [b"made"] * 2
    assert len(list(folder.iterdir())) == 1
    assert caplog.text.count(f"{folder}, since another user can write there") == 1


@posix
def test_a_folder_of_another_user_is_not_read(folder, monkeypatch):
    cache.cached("a", lambda: b"planted")
    monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    assert cache.cached("a", lambda: b"made") == b"made"


@posix
def test_a_file_that_others_can_write_is_made_anew(folder):
    cache.cached("a", lambda: b"planted")
    next(folder.iterdir()).chmod(0o666)
    assert cache.cached("a", lambda: b"made") == b"made"
    assert cache.cached("a", lambda: b"again") == b"made"


@posix
def test_a_full_disk_leaves_no_file(folder):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        made = cache.cached("a", lambda: bytes(1000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert made == bytes(1000)
    assert list(folder.iterdir()) == []
