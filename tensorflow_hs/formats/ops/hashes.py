"""Ops that put each string in one of a number of buckets, by the same hashes as TensorFlow's."""

from __future__ import annotations

from dataclasses import dataclass

from tensorflow_hs.errors import BuildError, extra
from tensorflow_hs.formats.ops.strings import OnStrings, mapped
from tensorflow_hs.graph.dtypes import INT64, Array
from tensorflow_hs.graph.types import TensorType

_BITS = 2**64 - 1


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
        with extra("formats"):
            import farmhash  # noqa: PLC0415

        return mapped(lambda text: farmhash.Fingerprint64(text) % self.num_buckets, INT64, *inputs)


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
