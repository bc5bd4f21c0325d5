"""Ops that lay out what a sliding window sees, or take its greatest sum with a filter."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tensorflow_hs.building.apply import apply
from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.errors import BuildError, ShapeError
from tensorflow_hs.graph.dtypes import NUMBERS, REALS, Array
from tensorflow_hs.graph.shapes import compatible
from tensorflow_hs.graph.types import TensorType, require, require_rank, same_dtype
from tensorflow_hs.ops import ranges
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.gathers import gather, unsorted_segment_sum
from tensorflow_hs.ops.one_hot import one_hot
from tensorflow_hs.ops.reductions.statistics import argmax
from tensorflow_hs.ops.reductions.sums import reduce_sum
from tensorflow_hs.ops.shapes import reshape, reshape_like, size, size_along
from tensorflow_hs.ops.slices import pad
from tensorflow_hs.ops.spatial.sliding import Sliding
from tensorflow_hs.ops.spatial.window import Ints, patches, places, tiles


@dataclass(frozen=True, kw_only=True)
class _Spaced(Sliding, abstract=True):
    """These ops call their dilations rates."""

    rates: Ints | None = None

    @property
    def spacing(self) -> Ints:
        return super().spacing if self.rates is None else self.inner("rates", self.rates)


@dataclass(frozen=True, kw_only=True)
class ExtractImagePatches(_Spaced):
    """Lays each patch out along the channels."""

    ksizes: Ints
    kinds: ClassVar[str] = NUMBERS

    def infer(self, x: TensorType) -> TensorType:
        require(x, self.kinds)
        (batch, *sizes, channels), taps = self.image_shape(x), self.inner("window sizes", self.ksizes)
        return self.image_type(x, (batch, *self.places(tuple(sizes), taps), channels and channels * math.prod(taps)))

    def kernel(self, x: Array) -> Array:
        window = self.window(x.shape[1:-1], self.ksizes[1:-1])
        return patches(x, window).reshape(len(x), *places(window), math.prod(self.ksizes) * x.shape[-1])

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [_sent_back(dy, apply(self, _numbered(x)), x)]


class ExtractVolumePatches(ExtractImagePatches):
    rank = 3
    kinds = REALS


def _numbered(x: Tensor) -> Tensor:
    """A number for each element, from 1 on, so that 0 can stand for the padding."""
    return reshape_like(ranges.range(1, size(x) + 1), x)


def _sent_back(values: Tensor, numbers: Tensor, x: Tensor) -> Tensor:
    """Each value added to the element of `x` that has its number."""
    return reshape_like(unsorted_segment_sum(values, numbers, size(x) + 1)[1:], x)


class Dilation2D(_Spaced):
    """A depthwise convolution with `max` in place of the sum, and `+` in place of the product."""

    one_dtype = True

    def infer(self, x: TensorType, filters: TensorType) -> TensorType:
        require(x, REALS)
        same_dtype(x, filters)
        (batch, *sizes, channels), (*taps, depth) = self.image_shape(x), require_rank(filters, 3, "filters")
        if not compatible((channels,), (depth,)) or 0 in taps:
            raise ShapeError(f"needs filters with at least one tap for each channel of {x}, but got {filters}.")
        return self.image_type(
            x, (batch, *self.places(tuple(sizes), tuple(taps)), depth if channels is None else channels)
        )

    def kernel(self, x: Array, filters: Array) -> Array:
        window = self.window(x.shape[1:-1], filters.shape[:-1])
        y = np.empty((len(x), *places(window), x.shape[-1]), x.dtype)
        seen, real = patches(x, window), patches(np.broadcast_to(True, (*x.shape[:-1], 1)), window)
        lowest = np.finfo(x.dtype).min if x.dtype.kind == "f" else np.iinfo(x.dtype).min
        for tile in tiles(y.shape[:-1], filters.nbytes):
            y[tile] = (seen[tile] + filters).max(axis=(3, 4), where=real[tile], initial=lowest)
        return y

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, filters: Tensor) -> Gradients:
        height, width = filters.shape[:2] if filters.shape else (None, None)
        if height is None or width is None:
            raise BuildError(f"has a gradient only for filters of a known height and width, but got {filters.type}.")
        extract = ExtractImagePatches(ksizes=(1, height, width, 1), **vars(self))
        outputs, count = [size_along(y, axis) for axis in range(4)], height * width
        numbers = reshape(apply(extract, _numbered(x)), [*outputs[:3], count, outputs[3]])
        seen = gather(pad(reshape(x, [-1]), [[1, 0]], constant_values=-np.inf), numbers)
        winners = argmax(seen + reshape(filters, [count, outputs[3]]), axis=3)
        won = one_hot(winners, count, axis=3, dtype=x.dtype) * dy[:, :, :, None]
        return [_sent_back(won, numbers, x), reshape_like(reduce_sum(won, [0, 1, 2]), filters)]
