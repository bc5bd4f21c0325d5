"""Writes arrays as a V2 checkpoint of one shard, which is how a SavedModel holds its variables."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from tensorflow_hs.formats.checksum import checksum
from tensorflow_hs.formats.messages import new, serialize
from tensorflow_hs.formats.table import table_of, varint
from tensorflow_hs.formats.tensors import dtype_number, write_shape
from tensorflow_hs.graph.dtypes import STRING, Array
from tensorflow_hs.replacing import replacing


def write_tensors(prefix: Path, tensors: Mapping[str, Array]) -> None:
    """What `read_tensors` reads."""
    rows = {b"": serialize(new("BundleHeaderProto", num_shards=1, version={"producer": 1}))}
    with replacing(f"{prefix}.data-00000-of-00001") as file:
        for key, array in tensors.items():
            content, crc = _content(array)
            entry = new("BundleEntryProto", dtype=dtype_number(array.dtype), shape=write_shape(array.shape))
            entry.offset, entry.size, entry.crc32c = file.tell(), len(content), crc
            rows[key.encode()] = serialize(entry)
            file.write(content)
    with replacing(f"{prefix}.index") as file:
        file.write(table_of(rows))


def _content(array: Array) -> tuple[bytes, int]:
    """The bytes and their checksum. For strings those are the lengths, four bytes that check them, and the text."""
    if array.dtype != STRING:
        content = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
        return content, checksum(content)
    lengths = [len(each) for each in array.flat]
    fixed = b"".join(length.to_bytes(4 if length < 2**32 else 8, "little") for length in lengths)
    rest = b"".join([checksum(fixed).to_bytes(4, "little"), *array.flat])
    return b"".join(map(varint, lengths)) + rest, checksum(fixed, rest)
