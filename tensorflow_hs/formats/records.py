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
from typing import Any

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
            doubt = " Is it a TFRecord file, plain, gzip or ZLIB?" if index == 0 else ""
            raise FormatError(f"the length of record {index} is corrupt: it fails its checksum.{doubt}")
        if length > max_record_bytes:
            raise past_limit(f"record {index} declares {length:,} bytes", max_record_bytes, "max_record_bytes")
        record, footer = stream.read(length), stream.read(4)
        if len(footer) < 4:
            raise FormatError(f"it is truncated in record {index}, which should have {length:,} bytes.")
        if checksum(record) != int.from_bytes(footer, "little"):
            raise FormatError(f"record {index} is corrupt: it fails its checksum.")
        yield record


class _Inflated(io.RawIOBase):
    """What a ZLIB stream holds, inflated only as far as it is read."""

    def __init__(self, file: io.BufferedIOBase) -> None:
        self._file, self._inflater = file, zlib.decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            if self._inflater.eof:  # Files that were joined end to end are one stream after another.
                data = self._inflater.unused_data or self._file.read(io.DEFAULT_BUFFER_SIZE)
                if not data:
                    return 0
                self._inflater = zlib.decompressobj()
            else:
                data = self._inflater.unconsumed_tail or self._file.read(io.DEFAULT_BUFFER_SIZE)
            if inflated := self._inflater.decompress(data, len(buffer)):
                buffer[: len(inflated)] = inflated
                return len(inflated)
            if not data and not self._inflater.eof:
                raise EOFError("it ends too soon")


def _decompressed(file: io.BufferedReader) -> io.BufferedIOBase:
    start = file.peek(_HEADER.size)[: _HEADER.size]
    if _length(start) is not None:  # A plain record can begin as a compressed stream does, so its checksum decides.
        return file
    if start.startswith(_GZIP):
        return gzip.GzipFile(fileobj=file)
    is_zlib = len(start) > 1 and start[0] & 0x8F == zlib.DEFLATED and int.from_bytes(start[:2]) % 31 == 0
    return io.BufferedReader(_Inflated(file)) if is_zlib else file


def read_records(path: PathLike, *, max_record_bytes: int = 2**30) -> Iterator[bytes]:
    """The records of a TFRecord file, read one at a time. It may be plain, or compressed with gzip or ZLIB.

    Damage is a `FormatError`, raised after the sound records before it have been given.

    Args:
        path: The file.
        max_record_bytes: The largest record to believe in. One that declares more is refused before it is read.

    Example:
        >>> import tempfile
        >>> import tensorflow_hs as hs
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     hs.write_records(f"{folder}/words.gz", [b"one", b"two"])
        ...     list(hs.read_records(f"{folder}/words.gz"))
        [b'one', b'two']
    """
    with explained(f"Cannot read the records in {path}:"), open(path, "rb") as file:
        try:
            yield from _unframed(_decompressed(file), max_record_bytes)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise FormatError(f"its compressed stream is truncated or corrupt ({error}).") from error


def write_records(path: PathLike, records: Iterable[bytes], *, compress: bool | None = None) -> None:
    """Writes a TFRecord file, one record at a time.

    Args:
        path: The file. It appears only when it is complete, so a failure leaves what was there.
        records: The bytes of each record, such as `encode_example` gives.
        compress: Whether to use gzip. By default a name that ends in `.gz` says so.

    Example:
        >>> import tempfile
        >>> import tensorflow_hs as hs
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     hs.write_records(f"{folder}/numbers", (b"%d" % n for n in range(3)), compress=True)
        ...     list(hs.read_records(f"{folder}/numbers"))
        [b'0', b'1', b'2']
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
