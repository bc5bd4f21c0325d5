"""Ops that put each string in one of a number of buckets, by the same hashes as TensorFlow's."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import numpy as np

from tensorflow_hs.errors import BuildError, extra
from tensorflow_hs.formats.ops.sparse_layout import sparse_of, sparse_types
from tensorflow_hs.formats.ops.strings import OnStrings, mapped
from tensorflow_hs.graph.dtypes import INT64, STRING, Array, DType
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.ops.indices import check_bounds

_BITS = 2**64 - 1
_MIXER = 0xC6A4A7935BD1E995


@dataclass(frozen=True)
class Bucketing(OnStrings, abstract=True):
    num_buckets: int
    result = INT64

    def infer(self, x: TensorType, *settings: TensorType) -> TensorType:
        if self.num_buckets < 1:
            raise BuildError(f"needs one bucket or more, but got {self.num_buckets}.")
        return super().infer(x, *settings)


class StringToHashBucketFast(Bucketing):
    def kernel(self, *inputs: Array) -> Array:
        fingerprint = _fingerprint()
        return mapped(lambda text: fingerprint(text) % self.num_buckets, INT64, *inputs)


def _fingerprint() -> Callable[[bytes], int]:
    with extra("formats"):
        import farmhash  # noqa: PLC0415

    return cast(Callable[[bytes], int], farmhash.Fingerprint64)


@dataclass(frozen=True)
class StringToHashBucketStrong(Bucketing):
    key: tuple[int, int] = (0, 0)

    def each(self, text: bytes) -> int:
        return _siphash(text, *(half & _BITS for half in self.key)) % self.num_buckets


def _siphash(text: bytes, first: int, second: int) -> int:
    """SipHash-2-4: two rounds for each word of the text, and four to finish."""
    seeds = [int.from_bytes(word) for word in (b"somepseu", b"dorandom", b"lygenera", b"tedbytes")]
    v = [seed ^ half for seed, half in zip(seeds, (first, second, first, second))]

    def mix(rounds: int) -> None:
        for a, b, turn_b, turn_a in [(0, 1, 13, 32), (2, 3, 16, 0), (0, 3, 21, 0), (2, 1, 17, 32)] * rounds:
            total = (v[a] + v[b]) & _BITS
            v[a], v[b] = _rotated(total, turn_a), _rotated(v[b], turn_b) ^ total

    padded = text + bytes(7 - len(text) % 8) + bytes([len(text) % 256])
    for at in range(0, len(padded), 8):
        word = int.from_bytes(padded[at : at + 8], "little")
        v[3] ^= word
        mix(2)
        v[0] ^= word
    v[2] ^= 0xFF
    mix(4)
    return v[0] ^ v[1] ^ v[2] ^ v[3]


def _rotated(word: int, turn: int) -> int:
    return (word << turn | word >> 64 - turn) & _BITS


@dataclass(frozen=True)
class SparseCross(Op):
    """For each row, every way to take one value of each feature, hashed or joined.

    It takes the indices of the sparse features, then their values, then their shapes, and then the dense features.
    """

    N: int
    hashed_output: bool
    num_buckets: int
    hash_key: int
    out_type: DType
    internal_type: DType
    outputs = 3
    type_attrs: ClassVar[Mapping[str, int]] = {}

    def infer(self, *inputs: TensorType) -> list[TensorType]:
        return sparse_types(INT64 if self.hashed_output else STRING, 2)

    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        dtypes, count = tuple(x.dtype for x in inputs), self.N
        return {**super().attrs(*inputs), "sparse_types": dtypes[count : 2 * count], "dense_types": dtypes[3 * count :]}

    def kernel(self, *inputs: Array) -> list[Array]:
        count, features = self.N, []
        for indices, values, shape in zip(inputs[:count], inputs[count : 2 * count], inputs[2 * count :]):
            check_bounds(indices[:, 0], shape[0], "row")
            ends = np.cumsum(np.bincount(indices[:, 0], minlength=shape[0]))
            features.append([row.tolist() for row in np.split(values, ends)[:-1]])
        features += [dense.tolist() for dense in inputs[3 * count :]]
        cross = functools.partial(self._hashed, _fingerprint()) if self.hashed_output else _joined
        rows = [[*map(cross, itertools.product(*row))] for row in zip(*features, strict=True)]
        return sparse_of(rows, INT64 if self.hashed_output else STRING)

    def _hashed(self, fingerprint: Callable[[bytes], int], values: Sequence[bytes | int]) -> int:
        found = self.hash_key & _BITS
        for value in values:
            word = fingerprint(value) if isinstance(value, bytes) else value
            found = _mixed(_mixed(found ^ _MIXER ^ _mixed(word) * _MIXER))
        return found % (self.num_buckets or 2**63 - 1)


def _mixed(word: int) -> int:
    product = word * _MIXER & _BITS
    return product ^ product >> 47


def _joined(values: Sequence[bytes | int]) -> bytes:
    return b"_X_".join(value if isinstance(value, bytes) else b"%d" % value for value in values)
