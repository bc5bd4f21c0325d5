"""Collects the steps of a program. As they come, it folds constants, shares equal steps and drops needless ones.

This cannot wait for a later pass: a kernel can be traced only if its axes and sizes are constants already.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorflow_hs.compiler.program import Concat, Map, MatMul, Reduce, Routine, Step
from tensorflow_hs.compiler.symbolic import Symbol
from tensorflow_hs.compiler.views import SMALL, Buffer, Sizes, View
from tensorflow_hs.graph.dtypes import Array, DType

if TYPE_CHECKING:
    from tensorflow_hs.compiler.native.code import Kernel


class Builder:
    """An empty array is always a constant, so no step ever meets one."""

    def __init__(self, *, native: bool) -> None:
        self.steps: list[Step] = []
        self.native = native
        self._shared: dict[object, Buffer] = {}

    def trace(self, function: Callable[..., Any], inputs: Sequence[View]) -> list[View]:
        """The steps of a numpy function, which gives an array or a sequence of them. It raises if there are none."""
        found = function(*(Symbol(self, view) if view.value is None else view.value for view in inputs))
        return [self.view(each) for each in (found if isinstance(found, list | tuple) else [found])]

    def view(self, value: Symbol | Array | np.generic) -> View:
        return value.view if isinstance(value, Symbol) else self.constant(np.asarray(value))

    def constant(self, array: Array) -> View:
        """An array that will never change. Along an axis on which it is broadcast, one element is kept."""
        if array.dtype.kind not in "biufc":
            raise TypeError("Only numbers can be traced.")
        kept = array[(*(slice(None if stride else 1) for stride in array.strides), ...)]
        if kept.size > SMALL and kept.flat[0] == kept.flat[-1] and _is_uniform(kept):
            kept = kept.flat[:1].reshape((1,) * kept.ndim)
        buffer = Buffer(array.dtype, kept.shape, np.asarray(kept, order="C"))
        if kept.size <= SMALL:
            buffer = self._shared.setdefault((kept.dtype, kept.shape, kept.tobytes()), buffer)
        return buffer.whole.broadcast(array.shape)

    def empty(self, shape: Sizes, dtype: DType) -> View:
        return self.constant(np.empty(shape, dtype))

    def map(self, function: Callable[..., Any], inputs: Sequence[View], dtype: DType) -> View:
        """An elementwise function. Along an axis on which all inputs are broadcast, it is worked out once."""
        shape = np.broadcast_shapes(*(view.shape for view in inputs))
        if 0 in shape:
            return self.empty(shape, dtype)
        inputs = [view.broadcast(shape) for view in inputs]
        needed = tuple(size if any(view.strides[axis] for view in inputs) else 1 for axis, size in enumerate(shape))
        return self._map(function, [view._replace(shape=needed) for view in inputs], dtype).broadcast(shape)

    def _map(self, function: Callable[..., Any], inputs: Sequence[View], dtype: DType) -> View:
        values = [view.value for view in inputs]
        if all(value is not None for value in values):
            return self.constant(np.asarray(function(*values)).astype(dtype))
        if dtype.kind != "c":  # a complex infinity times one is NaN
            if function is np.multiply and _number(inputs[0]) == 1:
                return inputs[1]
            if function in (np.multiply, np.divide, np.power) and _number(inputs[1]) == 1:
                return inputs[0]
            if function is np.power and (exponent := _number(inputs[1])) in (2, 3):
                square = self._map(np.multiply, [inputs[0], inputs[0]], dtype)
                return square if exponent == 2 else self._map(np.multiply, [square, inputs[0]], dtype)
        return self.step(Map, inputs, inputs[0].shape, dtype, function)

    def cast(self, x: View, dtype: DType) -> View:
        return x if x.dtype == dtype else self.map(np.array, [x], dtype)

    def packed(self, x: View) -> View:
        """The same elements, C-contiguous."""
        return x if x.is_packed else self.step(Map, [x], x.shape, x.dtype, np.array)

    def copy(self, x: View) -> Buffer:
        """A buffer with the same elements, which is shared with nothing."""
        self.steps.append(Map((x,), (Buffer(x.dtype, x.shape),), np.array))
        return self.steps[-1].outputs[0]

    def reshape(self, x: View, shape: Sizes) -> View:
        if 0 in shape:
            return self.empty(shape, x.dtype)
        return x.reshaped(shape) or self.reshape(self.packed(x), shape)

    def reduce(self, function: np.ufunc, x: View, axes: Sizes) -> View:
        """`function.reduce` in the dtype of `x`, with `keepdims`."""
        axes = tuple(axis for axis in sorted(axes) if x.shape[axis] != 1)
        if x.value is not None:
            return self.constant(np.asarray(function.reduce(x.value, axes, x.dtype, keepdims=True)))
        shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
        return self.step(Reduce, [x], shape, x.dtype, function, axes) if axes else x

    def matmul(self, a: View, b: View) -> View:
        """The product of two stacks of matrices. Transposes cost nothing, since they are only strides."""
        if not (a.size and b.size):
            return self.constant(np.matmul(np.zeros(a.shape, a.dtype), np.zeros(b.shape, b.dtype)))
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        shape = (*batch, a.shape[-2], b.shape[-1])
        if len(a.shape) > 2 and len(b.shape) == 2 and (rows := a.reshaped((prod(a.shape[:-1]), a.shape[-1]))):
            return self.reshape(self.matmul(rows, b), shape)
        if self.native and a.dtype.kind == "f" and a.dtype.itemsize >= 4:
            if len(shape) == 2 and shape[1] == 1:  # one column would fill one lane of each vector
                x, y, axis = (a.transposed((1, 0)), b, 0) if a.strides[0] == 1 else (a, b.transposed((1, 0)), 1)
                return self.reshape(self.reduce(np.add, self.map(np.multiply, [x, y], a.dtype), (axis,)), shape)
            if b.size <= 16 * SMALL:  # a small matrix is turned once, for all the products that it is in
                b = b if b.strides[-1] == 1 else self.packed(b)
        return self.step(MatMul, [x.broadcast(batch + x.shape[-2:]) for x in (a, b)], shape, a.dtype)

    def concat(self, parts: Sequence[View], axis: int) -> View:
        first = parts[0]
        shape = (*first.shape[:axis], sum(part.shape[axis] for part in parts), *first.shape[axis + 1 :])
        if 0 in shape:
            return self.empty(shape, first.dtype)
        parts = [part for part in parts if part.size]
        return parts[0] if len(parts) == 1 else self.step(Concat, parts, shape, first.dtype, axis)

    def routine(self, kernel: Kernel, inputs: Sequence[View], shape: Sequence[int], dtype: DType) -> View:
        """Machine code that gets the inputs, C-contiguous, and then an output that it must fill."""
        return self.step(Routine, [self.packed(view) for view in inputs], tuple(shape), np.dtype(dtype), kernel)

    def step(self, kind: type[Step], inputs: Sequence[View], shape: Sizes, dtype: DType, *settings: Any) -> View:
        key = (kind, tuple(inputs), shape, dtype, settings)
        if key not in self._shared:
            self._shared[key] = Buffer(dtype, shape)
            self.steps.append(kind(tuple(inputs), (self._shared[key],), *settings))
        return self._shared[key].whole


def _number(view: View) -> Any:
    """The number that a view repeats, if it is such a constant."""
    constant = view.buffer.constant
    return None if constant is None or any(view.strides) else constant.flat[view.offset]


def _is_uniform(array: Array) -> bool:
    rows = np.ascontiguousarray(array).reshape(-1, 1).view(f"u{min(array.itemsize, 8)}")
    return bool((rows == rows[0]).all())
