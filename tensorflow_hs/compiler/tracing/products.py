"""Chooses the steps for a matrix product. Transposes cost nothing, since they are only strides."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING

import numpy as np

from tensorflow_hs.compiler.program import Map, MatMul
from tensorflow_hs.compiler.sizes import same, typical
from tensorflow_hs.compiler.views import SMALL, View, broadcast_shapes

if TYPE_CHECKING:
    from tensorflow_hs.compiler.tracing.builder import Builder

DEEPEST = 1 << 12  # terms of a product that are added one after another; a far deeper one is a sum of such parts


def matmul(builder: Builder, a: View, b: View) -> View:
    """Of two stacks of matrices."""
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    shape, depth = (*batch, a.shape[-2], b.shape[-1]), a.shape[-1]
    if not (a.size and b.size):
        return builder.zeros(shape, a.dtype)
    if batch and not any(b.strides[:-2]) and (rows := a.reshaped((prod(a.shape[:-1]), depth))):
        product = matmul(builder, rows, b._replace(shape=b.shape[-2:], strides=b.strides[-2:]))
        return builder.reshape(product, (*a.shape[:-1], b.shape[-1])).broadcast(shape)
    if builder.native and a.dtype.char in "fd":
        if found := _in_another_form(builder, a, b, shape):
            return found
        b = _laid_out(builder, a, b)
    return builder.step(MatMul, [x.broadcast(batch + x.shape[-2:]) for x in (a, b)], shape, a.dtype)


def _in_another_form(builder: Builder, a: View, b: View, shape: tuple[int, ...]) -> View | None:
    """For the shapes that do not suit the tiles of machine code."""
    (*batch, rows, columns), depth = shape, a.shape[-1]
    stack = None if batch or typical(b.size) > SMALL else builder.source_of(a)
    if stack and len(stack.shape) > 2 and same(stack.shape[-1], depth) and same(stack.strides[-2], 1):
        # These are small matrices, turned and laid end to end. The transposed product needs no such copy.
        return builder.reshape(_turned(matmul(builder, _turned(b), _turned(stack))), shape)
    if depth == 1:
        return builder.map(np.multiply, [a, b], a.dtype)
    if columns == 1 and (rows == 1 or batch):
        return builder.reduce(np.add, builder.map(np.multiply, [a, _turned(b)], a.dtype), (len(shape) - 1,))
    if columns == 1:  # which would fill one lane of each vector
        return _turned(matmul(builder, _turned(b), _turned(a)))
    if typical(depth) > 4 * DEEPEST and depth > 4 * DEEPEST:
        return _in_parts(builder, *(x.broadcast((*batch, *x.shape[-2:])) for x in (a, b)))
    return None


def _laid_out(builder: Builder, a: View, b: View) -> View:
    """A small matrix is turned once, for all the products that it is in. So is a larger one, for a loop."""
    if typical(b.size) <= (SMALL if a.shape[-2] == 1 else 16 * SMALL) and not same(b.strides[-1], 1):
        return builder.packed(b)
    if builder.is_invariant([b]) and not builder.is_invariant([a]) and typical(b.size) <= 256 * SMALL:
        return builder.step(Map, [b], b.shape, b.dtype, np.array)  # a copy also starts on a cache line
    return b


def _in_parts(builder: Builder, a: View, b: View) -> View:
    """A deep product, as accurate as a sum is. The last part has two terms or more."""
    at, depth = len(a.shape) - 1, a.shape[-1]
    count = (depth - 2) // DEEPEST

    def parts(x: View, axis: int) -> View:
        part = x.cut(axis, 0, DEEPEST)
        return part._replace(shape=(count, *part.shape), strides=(DEEPEST * x.strides[axis], *part.strides))

    whole = builder.reduce(np.add, matmul(builder, parts(a, at), parts(b, at - 1)), (0,))
    start = count * DEEPEST
    rest = [a.cut(at, start, depth - start), b.cut(at - 1, start, depth - start)]
    last = builder.step(MatMul, rest, whole.shape[1:], a.dtype)
    return builder.map(np.add, [builder.reshape(whole, last.shape), last], a.dtype)


def _turned(matrices: View) -> View:
    rank = len(matrices.shape)
    return matrices.transposed((*range(rank - 2), rank - 1, rank - 2))
