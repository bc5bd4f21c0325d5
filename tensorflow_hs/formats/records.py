"""TFRecord files: byte strings one after another, each with its length before it and a checksum on both.

Haskell: `TensorFlow.Records`.
"""

from __future__ import annotations

import gzip
import io
import itertools
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

from tensorflow_hs.errors import FormatError
from tensorflow_hs.formats.checksum import checksum
from tensorflow_hs.formats.files import PathLike, explained
from tensorflow_hs.formats.limits import past_limit
from tensorflow_hs.replacing import replacing

_HEADER = struct.Struct("<QI")
_GZIP = b"\x1f\x8b"


def frame(record: bytes) -> bytes:
    """A record as it stands in a file."""
    length = len(record).to_bytes(8, "little")
    return b"".join((length, checksum(length).to_bytes(4, "little"), record, checksum(record).to_bytes(4, "little")))


def _length(header: bytes) -> int | None:
    """The length that a header gives, unless it is no header."""
    if len(header) < _HEADER.size:
        return None
    length, expected = _HEADER.unpack(header)
    return int(length) if checksum(header[:8]) == expected else None


def _unframed(stream: io.BufferedIOBase, max_record_bytes: int) -> Iterator[bytes]:
    for index in itertools.count():
        if not (header := stream.read(_HEADER.size)):
            return
        if len(header) < _HEADER.size:
            raise FormatError(f"it is truncated in the header of record {index}.")
        if (length := _length(header)) is None:
            doubt = " Is it a TFRecord file, plain or gzip?" if index == 0 else ""
            raise FormatError(f"the length of record {index} is corrupt: it fails its checksum.{doubt}")
        if length > max_record_bytes:
            raise past_limit(f"record {index} declares {length:,} bytes", max_record_bytes, "max_record_bytes")
        record, footer = stream.read(length), stream.read(4)
        if len(footer) < 4:
            raise FormatError(f"it is truncated in record {index}, which should have {length:,} bytes.")
        if checksum(record) != int.from_bytes(footer, "little"):
            raise FormatError(f"record {index} is corrupt: it fails its checksum.")
        yield record


def read_records(path: PathLike, *, max_record_bytes: int = 2**30) -> Iterator[bytes]:
    """The records of a TFRecord file, plain or gzip, read one at a time.

    Damage is a `FormatError`, raised after the sound records before it have been given.
    """
    with explained(f"Cannot read the records in {path}:"), open(path, "rb") as file:
        start = file.peek(_HEADER.size)[: _HEADER.size]
        # The length of a plain record can begin as gzip does, so its checksum decides.
        compressed = start.startswith(_GZIP) and _length(start) is None
        try:
            yield from _unframed(gzip.GzipFile(fileobj=file) if compressed else file, max_record_bytes)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise FormatError(f"its gzip stream is truncated or corrupt ({error}).") from error


def write_records(path: PathLike, records: Iterable[bytes], *, compress: bool | None = None) -> None:
    """Writes a TFRecord file, one record at a time. Unless `compress` says otherwise, a `.gz` name means gzip.

    The file appears only when it is complete, so a failure leaves what was at `path`.
    """
    if compress is None:
        compress = Path(path).suffix.lower() == ".gz"
    with explained(f"Cannot write records to {path}:"), ExitStack() as stack:
        file = stack.enter_context(replacing(path))
        stream = stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0)) if compress else file
        for index, record in enumerate(records):
            if not isinstance(record, bytes | bytearray | memoryview):
                raise FormatError(f"record {index} is of type {type(record).__name__}, and a record must be bytes.")
            stream.write(frame(bytes(record)))
