"""A checkpoint on disk: a safetensors file, with what else a restore needs in its metadata. See docs/checkpoints.md.

The library checks a file's layout. We move the bytes ourselves, a tensor at a time, as it would copy or map them all.
"""

from __future__ import annotations

import functools
import json
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from tensorflow_hs.errors import FormatError, extra
from tensorflow_hs.graph.dtypes import FLOAT32, STRING, Array, DType, as_dtype
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.replacing import replacing

with extra("checkpoints"):
    import ml_dtypes
    import safetensors

VERSION = 1

_NUMPY = {"BOOL": "?", "C64": "<c8"} | {
    f"{kind.upper()}{8 * size}": f"<{kind}{size}" for kind in "iuf" for size in (1, 2, 4, 8) if (kind, size) != ("f", 1)
}
_CODES = {np.dtype(dtype): code for code, dtype in _NUMPY.items()}
_WIDENED = {
    "BF16": ml_dtypes.bfloat16,
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
    "F8_E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "F8_E5M2": ml_dtypes.float8_e5m2,
    "F8_E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "F8_E8M0": ml_dtypes.float8_e8m0fnu,
}


def write(path: Path, arrays: Mapping[str, Array], random: Any, runs: Mapping[str, int]) -> None:
    encodings = {
        key: {"dtype": "string" if array.dtype == STRING else array.dtype.name, "shape": array.shape}
        for key, array in arrays.items()
        if array.dtype not in _CODES
    }
    stored = {key: _encoded(array) for key, array in arrays.items()}
    metadata = {"encodings": json.dumps(encodings), "random": json.dumps(random)}
    if runs:
        metadata["runs"] = json.dumps(runs)
    metadata |= {"format_version": str(VERSION), "crc32": _checksum(stored, stored.__getitem__, metadata)}

    header: dict[str, Any] = {"__metadata__": metadata}
    order, end = sorted(stored, key=lambda key: -stored[key].itemsize), 0  # so that each tensor is aligned
    for key in order:
        start, end = end, end + stored[key].nbytes
        header[key] = {"dtype": _CODES[stored[key].dtype], "shape": stored[key].shape, "data_offsets": [start, end]}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    with replacing(path) as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for key in order:
            file.write(_bytes(stored[key]))


class Checkpoint:
    """An open file, which has been checked for damage. One that another program wrote has none of our metadata."""

    def __init__(self, file: BinaryIO) -> None:
        self.path = file.name
        self._file = file
        self._encodings: dict[str, Any] = {}
        self.random: Any = None
        """Where the session's streams of random numbers had got to."""
        self.runs: dict[str, int] = {}
        """How often each plan had run."""
        with self._reading():
            with safetensors.safe_open(self.path, "numpy"):  # type: ignore[no-untyped-call,unused-ignore]
                self._header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
            self._start = file.tell()
            metadata = self._header.pop("__metadata__", None) or {}
            self.keys = self._header.keys()
            if {"crc32", "encodings"} & metadata.keys():
                self._accept(metadata)

    def _accept(self, metadata: Mapping[str, str]) -> None:
        if int(metadata["format_version"]) != VERSION:
            raise FormatError(
                f"{self.path} has format version {metadata['format_version']}, and this release reads version "
                f"{VERSION}. Upgrade tensorflow_hs."
            )
        if metadata["crc32"] != _checksum(self.keys, self._stored, metadata):
            raise FormatError(f"{self.path} is damaged: its contents do not match their checksum.")
        self._encodings, self.random = json.loads(metadata["encodings"]), json.loads(metadata["random"])
        self.runs = {name: int(count) for name, count in json.loads(metadata.get("runs", "{}")).items()}

    def type(self, key: str) -> TensorType:
        """That of a variable for this tensor."""
        with self._reading():
            if how := self._encodings.get(key):
                return TensorType(STRING if how["dtype"] == "string" else as_dtype(how["dtype"]), tuple(how["shape"]))
            entry = self._header[key]
            return TensorType(FLOAT32 if entry["dtype"] in _WIDENED else self._dtype(key), tuple(entry["shape"]))

    def nbytes(self, key: str) -> int:
        start, end = self._header[key]["data_offsets"]
        return int(end - start)

    def load(self, key: str, dtype: DType) -> Array:
        with self._reading():
            stored = self._stored(key)
            if key in self._encodings:
                return _decoded(stored, **self._encodings[key])
            return stored.astype(dtype, copy=False)

    def _dtype(self, key: str) -> DType:
        code = self._header[key]["dtype"]
        if code not in _NUMPY and code not in _WIDENED:
            raise FormatError(f"{key!r} in {self.path} has the dtype {code}, which no variable can have.")
        return as_dtype(_NUMPY[code]) if code in _NUMPY else np.dtype(_WIDENED[code])

    def _stored(self, key: str) -> Array:
        start, end = self._header[key]["data_offsets"]
        self._file.seek(self._start + start)
        return np.ndarray(self._header[key]["shape"], self._dtype(key), self._file.read(end - start))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (safetensors.SafetensorError, ValueError, TypeError, KeyError, AttributeError) as error:
            raise FormatError(f"{self.path} is damaged, or is no safetensors file: {error}") from error


def _checksum(keys: Iterable[str], stored: Callable[[str], Array], metadata: Mapping[str, str]) -> str:
    def add(crc: int, key: str) -> int:
        array = stored(key)
        return zlib.crc32(_bytes(array), zlib.crc32(json.dumps([key, array.dtype.name, array.shape]).encode(), crc))

    first = zlib.crc32((metadata["encodings"] + metadata["random"] + metadata.get("runs", "")).encode())
    return f"{functools.reduce(add, sorted(keys), first):08x}"


def _bytes(array: Array) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def _encoded(array: Array) -> Array:
    """safetensors has neither strings nor complex128."""
    if array.dtype == STRING:
        lengths = np.array([len(item) for item in array.flat], "<u8")
        return np.frombuffer(lengths.tobytes() + b"".join(array.flat), np.uint8)
    return array[..., None].view(np.float64) if array.dtype == np.complex128 else array


def _decoded(stored: Array, dtype: str, shape: list[int]) -> Array:
    if dtype != "string":
        return stored.reshape(-1).view(dtype).reshape(shape)
    data, count = stored.tobytes(), int(np.prod(shape))
    ends = (8 * count + np.cumsum(np.frombuffer(data, "<u8", count))).tolist()
    return np.array([data[start:end] for start, end in zip([8 * count, *ends], ends)], object).reshape(shape)
