"""TensorFlow's checkpoints, as arrays by name.

V1 is one table for each shard, whose values are messages. V2 is `PREFIX.index`, a table that says where each tensor
lies in the files `PREFIX.data-00000-of-0000N`. In both, a tensor may be saved in slices.
"""

from __future__ import annotations

import glob
import math
import re
import warnings
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator
from pathlib import Path, PureWindowsPath
from typing import Any, TypeAlias

import numpy as np

from tensorflow_hs.errors import FormatError
from tensorflow_hs.formats import table
from tensorflow_hs.formats.checksum import checksum
from tensorflow_hs.formats.files import PathLike, explained, read_text
from tensorflow_hs.formats.messages import ENUMS, Message, parse, parse_text
from tensorflow_hs.formats.tensors import LAYOUTS, TYPE_NUMBERS, Layout, from_content, listed_values, read_static_shape
from tensorflow_hs.graph.dtypes import STRING, Array
from tensorflow_hs.graph.shapes import show

Guard: TypeAlias = Callable[[Path], Path]
"""Is shown each file before it is opened."""
_Part: TypeAlias = tuple[Message, Array]
"""A `TensorSliceProto`, and the elements that it covers."""

_BFLOAT16 = TYPE_NUMBERS["DT_BFLOAT16"]
_LAYOUTS = (
    LAYOUTS
    | {_BFLOAT16: Layout(np.dtype("uint16"), "half_val", np.dtype("uint16"))}
    | {
        TYPE_NUMBERS[f"DT_Q{n}"]: LAYOUTS[TYPE_NUMBERS[f"DT_{n}"]]
        for n in ["INT8", "UINT8", "INT16", "UINT16", "INT32"]
    }
)


def read_checkpoint(prefix: PathLike) -> dict[str, Array]:
    """Every tensor of a TensorFlow checkpoint, V1 or V2, with its shards and slices put together.

    bfloat16 comes as float32, which holds it exactly.

    Args:
        prefix: What TensorFlow's `save` returned. One of the checkpoint's files will do as well, or a folder of
            checkpoints, for the latest, or a SavedModel's folder.

    Example:
        >>> import tempfile
        >>> import tensorflow_hs as hs
        >>> with tempfile.TemporaryDirectory() as folder, hs.open_session() as s:
        ...     w = s.perform(hs.initialized_variable([1.0, 2.0], name="w"))
        ...     s.perform(hs.write_saved_model(folder, {}, {"y": w}))
        ...     hs.read_checkpoint(folder)
        {'w': array([1., 2.], dtype=float32)}
    """
    with explained(f"Cannot read the checkpoint {prefix}:"):
        return read_tensors(_latest(Path(prefix)) if Path(prefix).is_dir() else Path(prefix))


def read_tensors(prefix: Path, wanted: Container[str] | None = None, guard: Guard = Path) -> dict[str, Array]:
    """The tensors of a checkpoint, or just the wanted ones."""
    stem = re.sub(r"(?<=.)\.(index|meta|data-\d+-of-\d+)$", "", prefix.name)
    for name in (prefix.name, stem):
        if prefix.with_name(f"{name}.index").is_file():
            return dict(_read_v2(prefix.parent / name, wanted, guard))
    if prefix.suffix == ".meta":  # The graph, which lies beside a checkpoint of either version.
        prefix = prefix.with_name(stem)
    elif stem != prefix.name:
        raise FormatError("its .index file is missing.")
    return dict(_read_v1([guard(file) for file in _v1_files(prefix)], wanted))


def _latest(folder: Path) -> Path:
    if (folder / "saved_model.pb").is_file():
        return folder / "variables" / "variables"
    if not (folder / "checkpoint").is_file():
        raise FormatError("it is a folder with no file 'checkpoint' to name the latest. Give the checkpoint's prefix.")
    state = parse_text("CheckpointState", read_text(folder / "checkpoint"), skip_unknown=True)
    recorded = state.model_checkpoint_path
    path = PureWindowsPath(recorded)  # which reads the paths of every system
    parts = path.parts[bool(path.anchor) :]
    if not parts or "\0" in recorded:
        raise FormatError("its file 'checkpoint' names no checkpoint.")
    found = _moved(folder, path) if path.anchor else [folder.joinpath(*parts)]
    if len(found) != 1 or ".." in found[0].relative_to(folder).parts:
        where = f"may be {' or '.join(map(str, found))}" if len(found) > 1 else "is not in this folder"
        raise FormatError(f"its latest checkpoint, {recorded}, {where}. Give the checkpoint's prefix.")
    return found[0]


def _moved(folder: Path, recorded: PureWindowsPath) -> list[Path]:
    """Where an absolute path may be now. Some start of it is where the folder once was."""
    origins = {origin: folder.joinpath(*recorded.parts[len(origin.parts) :]) for origin in recorded.parents}
    here = {origin: Path(origin.as_posix()) for origin in origins}
    if same := [origins[origin] for origin in origins if here[origin].is_dir() and here[origin].samefile(folder)]:
        return same[:1]
    # A folder that is still there, and lists no checkpoints, is not the one that this was copied from.
    possible = [origin for origin in origins if not here[origin].is_dir() or (here[origin] / "checkpoint").is_file()]
    if namesakes := [origins[origin] for origin in possible if origin.name == folder.resolve().name]:
        return namesakes
    return [origins[origin] for origin in possible if _is_prefix(origins[origin])]


def _is_prefix(path: Path) -> bool:
    return any(any(path.parent.glob(glob.escape(path.name) + end)) for end in ("", ".index", "-?????-of-?????"))


def _is_kept(name: str, dtype: int, wanted: Container[str] | None) -> bool:
    if wanted is not None and name not in wanted:
        return False
    if dtype not in _LAYOUTS:
        kind = ENUMS["DataType"].get(dtype, dtype)
        warnings.warn(f"The checkpoint's tensor {name!r} is left out: numpy has no dtype for {kind}.", stacklevel=5)
    return dtype in _LAYOUTS


def _finished(array: Array, dtype: int) -> Array:
    """The array as the caller's own."""
    if dtype == _BFLOAT16:  # It is the top half of a float32.
        return (array.ravel().astype(np.uint32) << 16).view(np.float32).reshape(array.shape)
    return array if array.flags.writeable else array.copy()


def _extents(proto: Message, shape: tuple[int, ...]) -> tuple[slice, ...]:
    if len(proto.extent) != len(shape):
        raise FormatError(f"a slice of rank {len(proto.extent)} does not fit the shape {show(shape)}.")
    extents = tuple(
        slice(each.start, each.start + each.length) if each.HasField("length") else slice(0, size)
        for each, size in zip(proto.extent, shape)
    )
    if not all(0 <= extent.start <= extent.stop <= size for extent, size in zip(extents, shape)):
        raise FormatError(f"a slice lies outside the shape {show(shape)}.")
    return extents


def _joined(parts: list[_Part], shape: tuple[int, ...]) -> Array:
    """The whole tensor. It is allocated only once the file is known to hold that many elements."""
    if not parts or sum(values.size for _, values in parts) != math.prod(shape):
        raise FormatError(f"the slices do not add up to the shape {show(shape)}. Is a shard missing?")
    whole, covered = np.empty(shape, parts[0][1].dtype), np.zeros(shape, bool)
    for proto, values in parts:
        where: tuple[Any, ...] = (*_extents(proto, shape), ...)
        if whole[where].size != values.size or whole.dtype != values.dtype or covered[where].any():
            raise FormatError("the slices overlap, or do not hold what they declare.")
        whole[where], covered[where] = values.reshape(whole[where].shape), True
    return whole


def _v1_files(prefix: Path) -> list[Path]:
    """The file itself, or every shard: TensorFlow names those `PREFIX-?????-of-00002`."""
    named = re.fullmatch(r"(.*)-[\d?]{5}-of-([\d?]{5})", prefix.name, re.DOTALL)
    if prefix.is_file() and not named:
        return [prefix]
    stem, count = (named[1], named[2].replace("?", r"\d")) if named else (prefix.name, r"\d{5}")
    beside = prefix.parent.iterdir() if prefix.parent.is_dir() else ()
    files = sorted(file for file in beside if re.fullmatch(rf"{re.escape(stem)}-\d{{5}}-of-{count}", file.name))
    if not files:
        raise FormatError(f"there is no file {prefix.name}.index (V2) or {prefix.name} (V1) in {prefix.parent}.")
    if any(int(file.name[-5:]) != len(files) for file in files):
        raise FormatError(f"its shards are not one whole set: there are {', '.join(file.name for file in files)}.")
    return files


def _read_v1(files: Iterable[Path], wanted: Container[str] | None) -> Iterator[tuple[str, Array]]:
    declared: dict[str, Message] = {}
    saved: dict[str, list[Message]] = {}
    for file in files:
        with explained(f"in {file.name},"):
            rows = [parse("SavedTensorSlices", value) for _, value in table.entries(file.read_bytes())]
            if not rows or not rows[0].HasField("meta"):
                raise FormatError("there is no list of tensors: it is not a V1 checkpoint.")
        declared |= {tensor.name: tensor for tensor in rows[0].meta.tensor}
        for row in rows[1:]:
            saved.setdefault(row.data.name, []).append(row.data)
    for name, tensor in declared.items():
        if _is_kept(name, tensor.type, wanted):
            with explained(f"in tensor {name!r},"):
                parts = [(each.slice, listed_values(each.data, _LAYOUTS[tensor.type])) for each in saved.get(name, [])]
                whole = _joined(parts, read_static_shape(tensor.shape))
            yield name, _finished(whole, tensor.type)


def _read_v2(prefix: Path, wanted: Container[str] | None, guard: Guard) -> Iterator[tuple[str, Array]]:
    with explained(f"in {prefix.name}.index,"):
        rows = dict(table.entries(guard(prefix.with_name(f"{prefix.name}.index")).read_bytes()))
        if b"" not in rows:
            raise FormatError("there is no header: it is not a V2 checkpoint.")
        shards = _Shards(prefix, parse("BundleHeaderProto", rows.pop(b"")), guard)
    for key, row in rows.items():
        if key.startswith(b"\0"):  # A slice, which is reached from its tensor.
            continue
        name = key.decode(errors="surrogateescape")
        with explained(f"in tensor {name!r},"):
            entry = parse("BundleEntryProto", row)
            if not _is_kept(name, entry.dtype, wanted):
                continue
            parts = []
            for each in entry.slices:
                part = parse("BundleEntryProto", rows.get(_slice_key(key, each), b""))
                if part.dtype != entry.dtype:
                    raise FormatError("a slice is missing.")
                parts.append((each, shards.read(part)))
            whole = _joined(parts, read_static_shape(entry.shape)) if parts else shards.read(entry)
        yield name, _finished(whole, entry.dtype)


class _Shards:
    """The data files of a V2 checkpoint."""

    def __init__(self, prefix: Path, header: Message, guard: Guard) -> None:
        if header.endianness:
            raise FormatError("the tensors are big-endian, and only little-endian ones can be read.")
        if header.version.min_consumer > 1:
            raise FormatError(f"the format is version {header.version.min_consumer}, and only 1 can be read.")
        self._prefix, self._count, self._guard = prefix, header.num_shards, guard
        self._taken: Counter[int] = Counter()

    def read(self, entry: Message) -> Array:
        path = self._prefix.with_name(f"{self._prefix.name}.data-{entry.shard_id:05}-of-{self._count:05}")
        if not path.is_file():
            raise FormatError(f"the shard {path.name} is missing.")
        # Tensors never share bytes, so together they take no more memory than the files do.
        self._taken[entry.shard_id] += entry.size
        end = max(entry.offset + entry.size, self._taken[entry.shard_id])
        if min(entry.offset, entry.size) < 0 or end > path.stat().st_size:
            raise FormatError(f"{path.name} is truncated: it is shorter than the index says.")
        with self._guard(path).open("rb") as file:
            file.seek(entry.offset)
            content = file.read(entry.size)
        dtype, shape = _LAYOUTS[entry.dtype].dtype, read_static_shape(entry.shape)
        array, checked = _strings(content, shape) if dtype == STRING else (from_content(content, dtype, shape), content)
        if checksum(checked) != entry.crc32c:
            raise FormatError(f"{path.name} is corrupt: the tensor fails its checksum.")
        return array


def _strings(content: bytes, shape: tuple[int, ...]) -> tuple[Array, bytes]:
    """Lengths, four bytes that check those, then strings. The second result is what the tensor's checksum covers."""
    cursor = table.Cursor(content)
    lengths = [cursor.varint() for _ in range(math.prod(shape))]
    rest = content[cursor.position :]
    cursor.take(4)
    array = np.fromiter(map(cursor.take, lengths), STRING, len(lengths)).reshape(shape)
    return array, b"".join(length.to_bytes(4 if length < 2**32 else 8, "little") for length in lengths) + rest


def _slice_key(name: bytes, proto: Message) -> bytes:
    """The key of a slice: 0, the name, the rank, and each start and length, in a code that sorts as they do."""
    escaped = re.sub(rb"[\0\xff]", lambda found: found[0] + bytes([found[0][0] ^ 0xFF]), name)
    rank = len(proto.extent).to_bytes((len(proto.extent).bit_length() + 7) // 8, "big")
    numbers = [n for each in proto.extent for n in (each.start, each.length if each.HasField("length") else -1)]
    return b"\0" + escaped + b"\0\1" + bytes([len(rank)]) + rank + b"".join(map(_ordered, numbers))


def _ordered(number: int) -> bytes:
    """Two's complement in as few bytes as will do, with as many leading bits flipped as there are bytes."""
    size = max(number, ~number).bit_length() // 7 + 1
    flipped = ((1 << size) - 1) << (7 * size)
    return (number % (1 << 8 * size) ^ flipped).to_bytes(size, "big")
