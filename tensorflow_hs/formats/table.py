"""LevelDB's sorted tables, which hold a V1 checkpoint and the index of a V2 one.

A table is blocks of keys and values, then an index block that locates them, then a footer that locates the index.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence

from tensorflow_hs.errors import FormatError
from tensorflow_hs.formats.checksum import checksum

_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_FOOTER = 48
_PLAIN, _SNAPPY = b"\0", b"\1"
_KEY_GROWTH = 32  # Every 16th key is written whole, so sound keys take at most 16 times the room of their block.


class Cursor:
    """Reads bytes from left to right, and never past their end."""

    def __init__(self, data: bytes, position: int = 0) -> None:
        self.data, self.position = data, position

    def __bool__(self) -> bool:
        return self.position < len(self.data)

    def take(self, count: int) -> bytes:
        """The next bytes."""
        start, self.position = self.position, self.position + count
        if self.position > len(self.data):
            raise FormatError("it is corrupt: an entry runs past the end of its data.")
        return self.data[start : self.position]

    def fixed(self, count: int) -> int:
        """A little-endian number."""
        return int.from_bytes(self.take(count), "little")

    def varint(self) -> int:
        """A number written seven bits to the byte, with the top bit set on all but the last."""
        value = 0
        for shift in range(0, 70, 7):
            [byte] = self.take(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise FormatError("it is corrupt: a number is longer than 64 bits.")


def entries(table: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each key and its value, in order."""
    if len(table) < _FOOTER or not table.endswith(_MAGIC):
        raise FormatError("it does not end as a checkpoint does: it is truncated, or another kind of file.")
    footer = Cursor(table[-_FOOTER:])
    _, _, offset, size = (footer.varint() for _ in range(4))
    end = 0
    for _, location in _pairs(_block(table, offset, size)):
        handle = Cursor(location)
        offset, size = handle.varint(), handle.varint()
        if offset < end:
            raise FormatError("it is corrupt: two of its blocks overlap.")
        end = offset + size + 1
        yield from _pairs(_block(table, offset, size))


def _block(table: bytes, offset: int, size: int) -> bytes:
    cursor = Cursor(table, offset)
    block, compression = cursor.take(size), cursor.take(1)
    if checksum(block, compression) != cursor.fixed(4):
        raise FormatError(f"it is corrupt: the block at byte {offset} fails its checksum.")
    if compression not in (_PLAIN, _SNAPPY):
        raise FormatError(f"the block at byte {offset} has the unknown compression {compression[0]}.")
    return unsnappy(block) if compression == _SNAPPY else block


def _pairs(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    """A key is written as the length that it shares with the key before it, and the rest."""
    trailer = 4 + 4 * int.from_bytes(block[-4:], "little")  # Offsets for a binary search, which a scan does not need.
    if trailer > len(block):
        raise FormatError("it is corrupt: a block is shorter than its own trailer.")
    cursor, key, room = Cursor(block[:-trailer]), b"", _KEY_GROWTH * len(block)
    while cursor:
        shared, rest, size = cursor.varint(), cursor.varint(), cursor.varint()
        room -= shared
        if shared > len(key) or room < 0:
            raise FormatError("it is corrupt: a key shares more than it can with the one before it.")
        key = key[:shared] + cursor.take(rest)
        yield key, cursor.take(size)


def unsnappy(data: bytes) -> bytes:
    """Undoes Snappy, which early releases of TensorFlow used: literal runs, and short copies of earlier output."""
    cursor, out = Cursor(data), bytearray()
    size = cursor.varint()
    while cursor and len(out) <= size:
        high, kind = divmod(cursor.fixed(1), 4)
        if kind == 0:
            out += cursor.take(1 + (high if high < 60 else cursor.fixed(high - 59)))
            continue
        if kind == 1:
            length, back = 4 + high % 8, high // 8 * 256 + cursor.fixed(1)
        else:
            length, back = 1 + high, cursor.fixed(2 if kind == 2 else 4)
        if not 0 < back <= len(out):
            raise FormatError("it is corrupt: a compressed block copies from before its start.")
        start = len(out) - back
        out += (out[start : start + length] * (length // back + 1))[:length]  # A copy may overlap its own output.
    if len(out) != size:
        raise FormatError("it is corrupt: a compressed block has the wrong size.")
    return bytes(out)


def varint(number: int) -> bytes:
    """What `Cursor.varint` reads."""
    *low, top = [number >> shift & 0x7F for shift in range(0, number.bit_length() or 1, 7)]
    return bytes([*(bits | 0x80 for bits in low), top])


def table_of(rows: Mapping[bytes, bytes]) -> bytes:
    """What `entries` reads: one block of all the rows, an empty one where filters would be, and the index."""
    table, locations = b"", list[bytes]()
    for pairs in (sorted(rows.items()), [], None):
        block = _block_of([(max(rows), locations[0])] if pairs is None else pairs)
        locations.append(varint(len(table)) + varint(len(block)))
        table += block + _PLAIN + checksum(block, _PLAIN).to_bytes(4, "little")
    return table + b"".join(locations[1:]).ljust(_FOOTER - len(_MAGIC), b"\0") + _MAGIC


def _block_of(pairs: Sequence[tuple[bytes, bytes]]) -> bytes:
    """Every key is written whole, so a binary search may start at any."""
    rows = [b"\0" + varint(len(key)) + varint(len(value)) + key + value for key, value in pairs]
    starts = [0, *itertools.accumulate(map(len, rows[:-1]))]
    return b"".join([*rows, *(number.to_bytes(4, "little") for number in [*starts, len(starts)])])
