"""A checkpoint on disk: a safetensors file, with what else a restore needs in its metadata. See docs/checkpoints.md."""

from __future__ import annotations

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tensorflow_hs.errors import FormatError, extra
from tensorflow_hs.graph.dtypes import STRING, Array
from tensorflow_hs.replacing import replacing

with extra("checkpoints"):
    import safetensors
    import safetensors.numpy

VERSION = 1


@dataclass(frozen=True)
class Checkpoint:
    arrays: Mapping[str, Array]
    random: Any = None
    """Where the session's streams of random numbers had got to."""
    runs: Mapping[str, int] = field(default_factory=dict)
    """How often each plan had run."""


def write(checkpoint: Checkpoint, path: Path) -> None:
    stored = {key: _encoded(array) for key, array in checkpoint.arrays.items()}
    encodings = {
        key: {"dtype": "string" if array.dtype == STRING else array.dtype.name, "shape": array.shape}
        for key, array in checkpoint.arrays.items()
        if stored[key].dtype != array.dtype
    }
    metadata = {"encodings": json.dumps(encodings), "random": json.dumps(checkpoint.random)}
    if checkpoint.runs:
        metadata["runs"] = json.dumps(checkpoint.runs)
    metadata |= {"format_version": str(VERSION), "crc32": _checksum(stored, metadata)}
    data = safetensors.numpy.save(stored, metadata)
    with replacing(path) as file:
        file.write(data)


def read(path: Path) -> Checkpoint:
    """Also reads a safetensors file that another program wrote, which has none of our metadata."""
    path.open("rb").close()  # so that a missing file or a folder is reported in the system's words
    try:
        with safetensors.safe_open(path, "numpy") as file:  # type: ignore[no-untyped-call,unused-ignore]
            metadata = file.metadata() or {}
            stored = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        if not {"crc32", "encodings"} & metadata.keys():
            return Checkpoint(stored)
        if int(metadata["format_version"]) != VERSION:
            raise FormatError(
                f"{path} has format version {metadata['format_version']}, and this release reads version {VERSION}. "
                "Upgrade tensorflow_hs."
            )
        if metadata["crc32"] != _checksum(stored, metadata):
            raise FormatError(f"{path} is damaged: its contents do not match their checksum.")
        decoded = {key: _decoded(stored[key], **how) for key, how in json.loads(metadata["encodings"]).items()}
        runs = {name: int(count) for name, count in json.loads(metadata.get("runs", "{}")).items()}
        return Checkpoint(stored | decoded, json.loads(metadata["random"]), runs)
    except (safetensors.SafetensorError, ValueError, TypeError, KeyError, AttributeError) as error:
        raise FormatError(f"{path} is damaged, or is no safetensors file that numpy can read: {error}") from error


def _checksum(stored: Mapping[str, Array], metadata: Mapping[str, str]) -> str:
    crc = zlib.crc32((metadata["encodings"] + metadata["random"] + metadata.get("runs", "")).encode())
    for key, array in sorted(stored.items()):
        crc = zlib.crc32(json.dumps([key, array.dtype.name, array.shape]).encode(), crc)
        crc = zlib.crc32(array.reshape(-1).view(np.uint8).data, crc)
    return f"{crc:08x}"


def _encoded(array: Array) -> Array:
    """safetensors has neither strings nor complex128."""
    if array.dtype == STRING:
        lengths = np.array([len(item) for item in array.flat], "<u8")
        return np.frombuffer(lengths.tobytes() + b"".join(array.flat), np.uint8)
    if array.dtype == np.complex128:
        return np.stack([array.real, array.imag], axis=-1)
    return np.asarray(array, order="C")


def _decoded(stored: Array, dtype: str, shape: list[int]) -> Array:
    if dtype != "string":
        return stored.reshape(-1).view(dtype).reshape(shape)
    data, count = stored.tobytes(), int(np.prod(shape))
    ends = (8 * count + np.cumsum(np.frombuffer(data, "<u8", count))).tolist()
    return np.array([data[start:end] for start, end in zip([8 * count, *ends], ends)], object).reshape(shape)
