"""Resizing as a weighted sum: along one axis, each new pixel blends a few old ones. The adjoint sends them back."""

from dataclasses import dataclass

import numpy as np

from tensorflow_hs.graph.dtypes import Array


@dataclass(frozen=True)
class Blend:
    """For each `[new pixel, term]` of one axis, an old pixel and its weight."""

    pixels: Array
    weights: Array

    def apply(self, x: Array, axis: int) -> Array:
        """Resizes one axis of `x`."""
        terms = x.take(self.pixels, axis) * self.weights.reshape(*self.pixels.shape, *[1] * (x.ndim - axis - 1))
        result: Array = terms.sum(axis + 1)
        return result

    def adjoint(self, dy: Array, axis: int, size: int) -> Array:
        """The gradient of `sum(dy * self.apply(x, axis))` for an `x` of this size on the axis."""
        order = np.argsort(self.pixels, axis=None, kind="stable")
        used, starts = np.unique(self.pixels.take(order), return_index=True)
        weights = self.weights.take(order).reshape(-1, *[1] * (dy.ndim - axis - 1))
        dx = np.zeros((*dy.shape[:axis], size, *dy.shape[axis + 1 :]), dy.dtype)
        terms = dy.take(order // self.pixels.shape[1], axis) * weights
        dx.swapaxes(0, axis)[used] = np.add.reduceat(terms, starts, axis).swapaxes(0, axis)
        return dx


def scale(old: int, new: int, align_corners: bool) -> np.float32:
    """Old pixels for each new one. Positions are single floats, as TensorFlow's are, to fall on the same pixels."""
    return np.float32(old - 1) / np.float32(new - 1) if align_corners and new > 1 else np.float32(old) / np.float32(new)


def positions(old: int, new: int, align_corners: bool, half_pixel_centers: bool) -> Array:
    """Where each new pixel lies among the old ones."""
    half = np.float32(0.5 * half_pixel_centers)
    return (np.arange(new, dtype=np.float32) + half) * scale(old, new, align_corners) - half


def linear(at: Array, size: int) -> Blend:
    """Blends the two pixels round each position."""
    below = np.floor(at)
    pixels = np.stack([below, np.ceil(at)], axis=-1).clip(0, size - 1).astype(np.intp)
    return Blend(pixels, np.stack([1 - (at - below), at - below], axis=-1))
