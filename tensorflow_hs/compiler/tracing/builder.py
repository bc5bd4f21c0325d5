"""Collects the steps of a program. As they come, it folds constants, shares equal steps and drops needless ones.

This cannot wait for a later pass: a kernel can be traced only if its axes and sizes are constants already.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, MutableMapping, Sequence
from itertools import accumulate, pairwise
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorflow_hs.compiler.program import AddAt, Concat, Map, Reduce, Routine, Step, Take
from tensorflow_hs.compiler.sizes import Size, UntraceableError, same, varies
from tensorflow_hs.compiler.tracing.symbolic import Symbol
from tensorflow_hs.compiler.views import SMALL, Buffer, Sizes, View, alike, broadcast_shapes
from tensorflow_hs.graph.dtypes import Array, DType

if TYPE_CHECKING:
    from tensorflow_hs.compiler.native.code import Kernel

MOST_PARTS = 16  # of two concatenations that are added part by part
FEW_SIZES = 16  # the most elements of an array of sizes that is worked out in advance
_ARITHMETIC = (np.add, np.subtract, np.multiply, np.negative, np.floor_divide, np.remainder, np.maximum, np.minimum)
_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
_ON_SIZES: set[Any] = {*_ARITHMETIC, *_COMPARISONS, np.where, np.array}


class Builder:
    """An empty array is always a constant, so no step ever meets one."""

    def __init__(self, *, native: bool) -> None:
        self.steps: list[Step] = []
        self.native = native
        self.own: set[Buffer] = set()
        """Its feeds, and what its steps make."""
        self.outside: Builder | None = None
        """For a loop's body, the builder that gets the steps which are the same each time round."""
        self.stacks: dict[object, View] = {}
        """What a step would give for all the rounds of a loop at once, where that loop has worked it out already."""
        self._shared: MutableMapping[object, Buffer] = {}
        self._constants: dict[object, Buffer] = {}
        self._partly_known: dict[View, Array] = {}
        self._copied: dict[Buffer, View] = {}
        self._joined: dict[View, tuple[Sequence[View], int]] = {}

    def inner(self, *, repeats: bool) -> Builder:
        """A builder for the body of a loop, or for an arm of a branch."""
        inner = Builder(native=self.native)
        inner.outside = self if repeats else None
        inner._shared = ChainMap({}, self._shared)
        inner._constants, inner._partly_known = self._constants, self._partly_known
        return inner

    def feed(self, shape: Sizes, dtype: DType) -> Buffer:
        self.own.add(buffer := Buffer(dtype, shape))
        return buffer

    def add(self, step: Step) -> None:
        self.steps.append(step)
        self.own.update(step.outputs)

    def trace(self, function: Callable[..., Any], inputs: Sequence[View], *, all_symbols: bool = False) -> list[View]:
        """The steps of a numpy function, which gives an array or a sequence of them. It raises if there are none."""
        return self.views(function(*(Symbol(self, x) if all_symbols or x.value is None else x.value for x in inputs)))

    def views(self, found: Any) -> list[View]:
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
            buffer = self._constants.setdefault((kept.dtype, kept.shape, kept.tobytes()), buffer)
        return buffer.whole.broadcast(array.shape)

    def sizes(self, sizes: Any, dtype: DType) -> View:
        """A few integers, some of which may vary."""
        array = np.array(sizes, object).astype(bool if dtype.kind == "b" else object)
        if not varies(*array.flat):
            return self.constant(array.astype(np.int64).astype(dtype))
        key = (dtype, array.shape, repr(array.tolist()))
        return self._constants.setdefault(key, Buffer(dtype, array.shape, array)).whole

    def empty(self, shape: Sizes, dtype: DType) -> View:
        if varies(*shape):
            raise UntraceableError
        return self.constant(np.empty(shape, dtype))

    def zeros(self, shape: Sizes, dtype: DType) -> View:
        return self.empty(shape, dtype) if 0 in shape else self.constant(np.zeros((), dtype)).broadcast(shape)

    def map(self, function: Callable[..., Any], inputs: Sequence[View], dtype: DType) -> View:
        """An elementwise function. Along an axis on which all inputs are broadcast, it is worked out once."""
        shape = broadcast_shapes(*(view.shape for view in inputs))
        if 0 in shape:
            return self.empty(shape, dtype)
        inputs = [view.broadcast(shape) for view in inputs]
        needed = tuple(size if any(view.strides[axis] for view in inputs) else 1 for axis, size in enumerate(shape))
        return self._map(function, [view._replace(shape=needed) for view in inputs], dtype).broadcast(shape)

    def _map(self, function: Callable[..., Any], inputs: Sequence[View], dtype: DType) -> View:
        values = [view.value for view in inputs]
        if all(value is not None for value in values):
            return self.constant(np.asarray(function(*values)).astype(dtype))
        if function in _ON_SIZES and (known := _few_sizes(inputs, dtype)):
            return self.sizes(function(*known), dtype)
        if dtype.kind != "c":  # a complex infinity times one is NaN
            if function is np.multiply and _number(inputs[0]) == 1:
                return inputs[1]
            if function in (np.multiply, np.divide, np.power) and _number(inputs[1]) == 1:
                return inputs[0]
            if function is np.power and (exponent := _number(inputs[1])) in (2, 3):
                square = self._map(np.multiply, [inputs[0], inputs[0]], dtype)
                return square if exponent == 2 else self._map(np.multiply, [square, inputs[0]], dtype)
        if function is np.add and (joined := self._added_in_parts(*inputs)):
            return joined
        return self.step(Map, inputs, inputs[0].shape, dtype, function)

    def _added_in_parts(self, x: View, y: View) -> View | None:
        """The gradients of slices are padded with zeros and added up. Where they do not overlap, that is one join."""
        if x not in self._joined or y not in self._joined or x.varies:
            return None
        (xs, axis), (ys, other) = self._joined[x], self._joined[y]
        if axis != other or len(xs) + len(ys) > MOST_PARTS:
            return None
        cuts = sorted({end for parts in (xs, ys) for end in accumulate(part.shape[axis] for part in parts)})
        pairs = [(_piece(xs, axis, *ends), _piece(ys, axis, *ends)) for ends in pairwise([0, *cuts])]
        if not all(_number(a) == 0 or _number(b) == 0 for a, b in pairs):
            return None
        return self.concat([b if _number(a) == 0 else a for a, b in pairs], axis)

    def cast(self, x: View, dtype: DType) -> View:
        return x if x.dtype == dtype else self.map(np.array, [x], dtype)

    def packed(self, x: View) -> View:
        """The same elements, C-contiguous."""
        return x if x.is_packed else self.step(Map, [x], x.shape, x.dtype, np.array)

    def copy(self, x: View) -> Buffer:
        """A buffer with the same elements, which is shared with nothing."""
        self.add(Map((x,), (Buffer(x.dtype, x.shape),), np.array))
        return self.steps[-1].outputs[0]

    def reshape(self, x: View, shape: Sizes) -> View:
        if 0 in shape:
            return self.empty(shape, x.dtype)
        if (source := self.source_of(x)) and alike(source.shape, shape):
            return source
        if found := x.reshaped(shape):
            return found
        copy = self.packed(x)
        self._copied[copy.buffer] = x
        return self.reshape(copy, shape)

    def source_of(self, x: View) -> View | None:
        """The view that was copied to give these elements their shape, if that is all that they are."""
        source = self._copied.get(x.buffer)
        return source if source and x.is_packed and same(x.size, source.size) else None

    def reduce(self, function: np.ufunc, x: View, axes: Sizes) -> View:
        """`function.reduce` in the dtype of `x`, with `keepdims`."""
        axes = tuple(axis for axis in sorted(axes) if x.shape[axis] != 1)
        if x.value is not None:
            return self.constant(np.asarray(function.reduce(x.value, axes, x.dtype, keepdims=True)))
        if function in _ON_SIZES and (known := _few_sizes([x], x.dtype)):
            return self.sizes(function.reduce(known[0], axes, keepdims=True), x.dtype)
        shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
        return self.step(Reduce, [x], shape, x.dtype, function, axes) if axes else x

    def take(self, x: View, indices: View) -> View:
        shape = indices.shape + x.shape[1:]
        if 0 in shape or not x.size:
            return self.zeros(shape, x.dtype)
        return self.step(Take, [x, self.packed(indices)], shape, x.dtype)

    def add_at(self, x: View, indices: View, rows: View) -> View:
        if not (x.size and indices.size):
            return x
        return self.step(AddAt, [x, self.packed(indices), self.packed(rows)], x.shape, x.dtype)

    def concat(self, parts: Sequence[View], axis: int) -> View:
        first = parts[0]
        shape = (*first.shape[:axis], sum(part.shape[axis] for part in parts), *first.shape[axis + 1 :])
        if 0 in shape:
            return self.empty(shape, first.dtype)
        parts = [part for part in parts if part.size]
        if known := _few_sizes(parts, first.dtype):
            return self.sizes(np.concatenate(known, axis), first.dtype)
        joined = parts[0] if len(parts) == 1 else self.step(Concat, parts, shape, first.dtype, axis)
        if len(parts) > 1 and not any(part.varies for part in parts):
            self._joined[joined] = parts, axis
        if first.dtype.kind == "i" and len(parts) > 1 and not varies(*shape) and prod(shape) <= FEW_SIZES:
            known = [np.full(x.shape, None) if (each := self.known(x)) is None else each for x in parts]
            self._partly_known[joined] = np.concatenate(known, axis, dtype=object)
        return joined

    def known(self, x: View) -> Array | None:
        """As `x.known`, but an index of which only some numbers are known has None for the others."""
        return self._partly_known.get(x, x.known)

    def routine(self, kernel: Kernel, inputs: Sequence[View], shape: Sequence[int], dtype: DType) -> View:
        """Machine code that gets the inputs, C-contiguous, and then an output that it must fill."""
        return self.step(Routine, [self.packed(view) for view in inputs], tuple(shape), np.dtype(dtype), kernel)

    def step(self, kind: type[Step], inputs: Sequence[View], shape: Sizes, dtype: DType, *settings: Any) -> View:
        if self.outside is not None and self.is_invariant(inputs):
            return self.outside.step(kind, inputs, shape, dtype, *settings)
        key = (kind, tuple(inputs), shape, dtype, settings)
        if key not in self._shared:
            self._shared[key] = Buffer(dtype, shape)
            self.add(kind(tuple(inputs), (self._shared[key],), *settings))
        return self._shared[key].whole

    def is_invariant(self, views: Sequence[View]) -> bool:
        """Whether this is a loop's body, and they are the same in each round."""
        return self.outside is not None and not any(view.buffer in self.own for view in views)


def _piece(parts: Sequence[View], axis: int, start: int, stop: int) -> View:
    """Of their concatenation. It lies within one of them."""
    for part in parts:
        if start < part.shape[axis]:
            break
        start, stop = start - part.shape[axis], stop - part.shape[axis]
    return part.cut(axis, start, stop - start)


def _few_sizes(views: Sequence[View], dtype: DType) -> list[Array] | None:
    """The elements as Python's numbers, if they are a few integers that are known before the run."""
    if not all(each.kind == "b" or each.char in "ilq" for each in (dtype, *(view.dtype for view in views))):
        return None
    if any(view.buffer.constant is None or view.varies or view.size > FEW_SIZES for view in views):
        return None
    return [np.asarray(view.known, object) for view in views]


def _number(view: View) -> Any:
    """The number that a view repeats, if it is such a constant."""
    constant = view.buffer.constant
    fixed = constant is not None and not view.buffer.holds_sizes and not isinstance(view.offset, Size)
    return constant.flat[view.offset] if fixed and not any(view.strides) else None


def _is_uniform(array: Array) -> bool:
    rows = np.ascontiguousarray(array).reshape(-1, 1).view(f"u{min(array.itemsize, 8)}")
    return bool((rows == rows[0]).all())
