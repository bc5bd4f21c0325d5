"""Ops with a sliding window that only imported graphs have: patches, morphology and local normalisation."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tensorflow_hs.build.apply import apply
from tensorflow_hs.build.tensor import Tensor
from tensorflow_hs.errors import BuildError, ShapeError
from tensorflow_hs.graph.dtypes import FLOATS, NUMBERS, REALS, Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import compatible, merge
from tensorflow_hs.graph.types import TensorType, require, require_rank, same_dtype
from tensorflow_hs.ops import ranges
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.broadcasting import reduce_sum
from tensorflow_hs.ops.fills import ones
from tensorflow_hs.ops.gathers import gather, unsorted_segment_sum
from tensorflow_hs.ops.one_hot import one_hot
from tensorflow_hs.ops.reductions import argmax
from tensorflow_hs.ops.shapes import reshape, reshape_like, size
from tensorflow_hs.ops.slices import pad
from tensorflow_hs.ops.spatial import pooled
from tensorflow_hs.ops.spatial.convolution import conv2d
from tensorflow_hs.ops.spatial.sliding import Sliding, size_of_axis
from tensorflow_hs.ops.spatial.window import Ints, patches, places, slide, tiles, widened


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
        outputs, count = [size_of_axis(y, axis) for axis in range(4)], height * width
        numbers = reshape(apply(extract, _numbered(x)), [*outputs[:3], count, outputs[3]])
        seen = gather(pad(reshape(x, [-1]), [[1, 0]], constant_values=-np.inf), numbers)
        winners = argmax(seen + reshape(filters, [count, outputs[3]]), axis=3)
        won = one_hot(winners, count, axis=3, dtype=x.dtype) * dy[:, :, :, None]
        return [_sent_back(won, numbers, x), reshape_like(reduce_sum(won, [0, 1, 2]), filters)]


@dataclass(frozen=True)
class _Normalizing(Op, abstract=True):
    depth_radius: int = 5
    bias: float = 1.0
    alpha: float = 1.0
    beta: float = 0.5

    def merged(self, *inputs: TensorType) -> TensorType:
        require(inputs[0], FLOATS)
        if self.depth_radius < 0:
            raise BuildError(f"needs a depth_radius of 0 or more, but got {self.depth_radius}.")
        sizes = None
        for x in inputs:
            sizes = merge(sizes, require_rank(x, 4, "images"))
        return TensorType(same_dtype(*inputs), sizes)

    def nearby(self, x: Array) -> Array:
        """For each element, the sum of those at most `depth_radius` channels away."""
        if not x.size:
            return x
        window = (pooled.trimmed(slide(x.shape[-1], 2 * self.depth_radius + 1, 1, 1, "SAME")),)
        return pooled.total(widened(x).reshape(-1, x.shape[-1], 1), window).reshape(x.shape)


class LRN(_Normalizing):
    """Divides each element by a power of the energy in the channels round it."""

    def infer(self, x: TensorType) -> TensorType:
        return self.merged(x)

    def kernel(self, x: Array) -> Array:
        return x * (self.bias + self.alpha * self.nearby(np.square(widened(x)))) ** -self.beta

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        # TensorFlow's LRNGrad has no gradient of its own, so this is composed.
        def nearby(x: Tensor) -> Tensor:
            box = ones([1, 2 * self.depth_radius + 1, 1, 1], x.dtype)
            return reshape_like(conv2d(reshape(x, [-1, 1, size_of_axis(x, 3), 1]), box, padding="SAME"), x)

        energy = self.bias + self.alpha * nearby(x * x)
        return [dy * energy**-self.beta - 2 * self.alpha * self.beta * x * nearby(dy * y / energy)]


class LRNGrad(_Normalizing):
    def infer(self, dy: TensorType, x: TensorType, y: TensorType) -> TensorType:
        return self.merged(dy, x, y)

    def kernel(self, dy: Array, x: Array, y: Array) -> Array:
        energy = self.bias + self.alpha * self.nearby(np.square(widened(x)))
        return dy * energy**-self.beta - 2 * self.alpha * self.beta * x * self.nearby(dy * y / energy)
