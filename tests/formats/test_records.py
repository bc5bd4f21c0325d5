import contextlib
import gzip
import random
import tracemalloc
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensorflow_hs.errors import FormatError
from tensorflow_hs.formats.checksum import checksum
from tensorflow_hs.formats.records import frame, read_records, write_records
from tests.formats.forging import damaged, fuzz

RECORDS = [b"", b"a\0", bytes(range(256))]
FILE = b"".join(map(frame, RECORDS))


def test_the_checksum_is_a_masked_crc32c():
    crc = 0xE3069283  # The standard check value of CRC-32C.
    assert checksum(b"1234", b"56789") == ((crc >> 15) + (crc << 17) + 0xA282EAD8) % 2**32


@fuzz
@given(st.lists(st.binary()), st.sampled_from(["plain", "small.gz"]))
def test_records_come_back_as_written(tmp_path, records, name):
    write_records(tmp_path / name, iter(records))
    assert list(read_records(tmp_path / name)) == records


def test_the_name_or_the_option_chooses_gzip(tmp_path):
    write_records(tmp_path / "a.gz", RECORDS)
    write_records(tmp_path / "b", RECORDS, compress=True)
    write_records(tmp_path / "c.gz", RECORDS, compress=False)
    assert gzip.decompress((tmp_path / "a.gz").read_bytes()) == gzip.decompress((tmp_path / "b").read_bytes()) == FILE
    assert list(read_records(tmp_path / "b")) == list(read_records(tmp_path / "c.gz")) == RECORDS


@pytest.mark.parametrize("records", [[], RECORDS, [bytes(100_000), random.Random(0).randbytes(30_000)]], ids=len)
def test_zlib_streams_are_read_to_the_end_and_a_cut_one_is_an_error(tmp_path, records):
    data = zlib.compress(b"".join(map(frame, records)))
    (tmp_path / "r").write_bytes(data * 2)
    assert list(read_records(tmp_path / "r")) == records * 2
    (tmp_path / "r").write_bytes(data[:-1])
    with pytest.raises(FormatError, match="truncated"):
        list(read_records(tmp_path / "r"))


def test_a_plain_file_that_starts_as_gzip_does_is_read_as_plain(tmp_path):
    write_records(tmp_path / "r", [bytes(0x088B1F)])
    assert (tmp_path / "r").read_bytes().startswith(b"\x1f\x8b\x08")
    assert list(read_records(tmp_path / "r")) == [bytes(0x088B1F)]


@pytest.mark.parametrize("name", ["plain", "small.gz"])
def test_memory_does_not_grow_with_the_file(tmp_path, name):
    tracemalloc.start()
    try:
        write_records(tmp_path / name, (bytes(10_000) for _ in range(1000)))
        assert sum(map(len, read_records(tmp_path / name))) == 10_000_000
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (FILE[:-1], "truncated in record 2"),
        (FILE[:20], "truncated in the header of record 1"),
        (FILE[:-5] + b"?" + FILE[-4:], "record 2 is corrupt"),
        (b"some other kind of file", "Is it a TFRecord"),
        (gzip.compress(FILE)[:-9], "stream is truncated"),
    ],
)
def test_damage_is_named(tmp_path, data, cause):
    (tmp_path / "r").write_bytes(data)
    with pytest.raises(FormatError, match=cause):
        list(read_records(tmp_path / "r"))


def test_a_record_past_the_limit_is_refused_unless_the_limit_is_raised(tmp_path):
    length = (2**50).to_bytes(8, "little")
    (tmp_path / "huge").write_bytes(length + checksum(length).to_bytes(4, "little"))
    with pytest.raises(FormatError, match="max_record_bytes"):
        next(read_records(tmp_path / "huge"))
    (tmp_path / "r").write_bytes(FILE)
    with pytest.raises(FormatError, match="limit of 255"):
        list(read_records(tmp_path / "r", max_record_bytes=255))
    assert list(read_records(tmp_path / "r", max_record_bytes=256)) == RECORDS


def test_a_failed_write_leaves_the_old_file(tmp_path):
    write_records(tmp_path / "r", RECORDS)
    with pytest.raises(FormatError, match="record 1 is of type str"):
        write_records(tmp_path / "r", [b"a", "b"])
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [FILE]


def test_a_file_can_be_rewritten_from_itself(tmp_path):
    write_records(tmp_path / "r", RECORDS)
    write_records(tmp_path / "r", filter(None, read_records(tmp_path / "r")))
    assert list(read_records(tmp_path / "r")) == RECORDS[1:]


@fuzz
@given(damaged(FILE) | damaged(gzip.compress(FILE, mtime=0)))
def test_damage_never_gives_a_wrong_record(tmp_path, data):
    (tmp_path / "r").write_bytes(data)
    with contextlib.suppress(FormatError):
        for record, written in zip(read_records(tmp_path / "r"), RECORDS):
            assert record == written


@pytest.mark.oracle
@pytest.mark.parametrize(("name", "kind"), [("plain", ""), ("small.gz", "GZIP")])
def test_tensorflow_agrees_both_ways(tf, tmp_path, name, kind):
    write_records(tmp_path / name, RECORDS)
    assert [record.numpy() for record in tf.data.TFRecordDataset(str(tmp_path / name), kind)] == RECORDS
    with tf.io.TFRecordWriter(str(tmp_path / "theirs"), kind) as writer:
        for record in RECORDS:
            writer.write(record)
    assert list(read_records(tmp_path / "theirs")) == RECORDS
