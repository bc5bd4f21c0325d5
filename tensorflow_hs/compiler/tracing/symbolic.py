"""Arrays without elements. A kernel that is run on them leaves the steps of what it does.

So the compiler knows numpy, and has no list of ops. A kernel that looks at an element, changes an array or uses a
part of numpy that is missing here raises, and then stays a call. So does one that could fail on some elements.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from math import prod
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin

from tensorflow_hs.compiler.sizes import Size, UntraceableError, varies
from tensorflow_hs.compiler.tracing.products import matmul
from tensorflow_hs.compiler.views import View, broadcast_shapes
from tensorflow_hs.graph.dtypes import INT64, Array, DType

if TYPE_CHECKING:
    from tensorflow_hs.compiler.tracing.builder import Builder


class Symbol(NDArrayOperatorsMixin):
    def __init__(self, builder: Builder, view: View) -> None:
        self.builder, self.view = builder, view
        self.dtype, self.shape, self.size, self.ndim = view.dtype, view.shape, view.size, len(view.shape)
        self.itemsize = view.dtype.itemsize

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise UntraceableError

    __array__ = __index__ = __float__ = _refuse

    @property
    def _known(self) -> Array:
        known = self.view.known
        return self._refuse() if known is None else known

    def partly(self) -> list[Any]:
        """The elements of a vector: a number for each that is known, and a symbol for any other."""
        known = self.builder.known(self.view)
        numbers = [None] * len(self) if known is None else known.tolist()
        return [self[at] if number is None else number for at, number in enumerate(numbers)]

    def tolist(self) -> Any:
        return self._known.tolist()

    def item(self) -> Any:
        return self._known.item()

    def __bool__(self) -> bool:
        return bool(self._known)

    def _new(self, view: View) -> Symbol:
        return Symbol(self.builder, view if view.size else self.builder.empty(view.shape, view.dtype))

    def constant(self, array: Array) -> Symbol:
        return self._new(self.builder.constant(array))

    def zeros(self, shape: Sequence[int]) -> Symbol:
        return self._new(self.builder.zeros(tuple(shape), self.dtype))

    def sizes(self, sizes: Any, dtype: DType) -> Symbol:
        return self._new(self.builder.sizes(sizes, dtype))

    def _as(self, operand: Any, dtype: DType) -> View:
        if isinstance(operand, Symbol):
            return self.builder.cast(operand.view, dtype)
        if isinstance(operand, Size):
            return self.builder.cast(self.builder.sizes(operand, INT64), dtype)
        return self.builder.constant(np.asarray(operand, dtype))

    @property
    def _outline(self) -> Array:
        """A real array of this dtype and rank, for numpy to check arguments against. A size that varies is 2."""
        return np.broadcast_to(np.zeros((), self.dtype), [2 if varies(size) else size for size in self.shape])

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "reduce":
            return self._reduce(ufunc, **{"axis": 0, **options})
        if method != "__call__" or options or ufunc.nout != 1 or (ufunc.signature and ufunc is not np.matmul):
            raise UntraceableError
        numbers = {int: int, Size: int, float: float, complex: complex}
        given = (numbers.get(type(x)) or np.result_type(x) for x in inputs)
        *dtypes, result = ufunc.resolve_dtypes((*given, None))
        if ufunc is np.power and result.kind == "i":  # a negative exponent is an error
            raise UntraceableError
        views = [self._as(x, dtype) for x, dtype in zip(inputs, dtypes)]
        if ufunc is not np.matmul:
            return self._new(self.builder.map(ufunc, views, result))
        a, b = map(self._new, views)
        product = self._new(
            matmul(self.builder, (a if a.ndim > 1 else a[None]).view, (b if b.ndim > 1 else b[:, None]).view)
        )
        return product[..., slice(None) if a.ndim > 1 else 0, slice(None) if b.ndim > 1 else 0]

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        name = function.__name__
        if name in _FUNCTIONS:
            return _FUNCTIONS[name](self, *arguments, **options)
        if name in ("shape", "size") and len(arguments) == 1 and not options:
            return getattr(self, name)
        if name in ("ndim", "result_type", "iscomplexobj"):
            return function(*(x._outline if isinstance(x, Symbol) else x for x in arguments), **options)
        if callable(vars(Symbol).get(name)) and arguments[0] is self:
            return getattr(self, name)(*arguments[1:], **options)
        raise UntraceableError

    # Rearranging

    def __len__(self) -> int:
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Symbol]:
        return (self[at] for at in range(len(self)))

    def __getitem__(self, index: Any) -> Symbol:
        index = index if isinstance(index, tuple) else (index,)
        if not all(
            at is None or at is ... or type(at) in (int, slice, Size) or isinstance(at, np.integer) for at in index
        ):
            raise UntraceableError
        rest = self.ndim - sum(at is not None and at is not ... for at in index)
        if rest < 0 or sum(at is ... for at in index) > 1:
            raise UntraceableError
        view, axis = self.view, 0
        shape: list[int] = []
        for at in index if ... in index else (*index, ...):
            if at is None:
                shape.append(1)
            elif at is ...:
                shape, axis = [*shape, *self.shape[axis : axis + rest]], axis + rest
            elif isinstance(at, slice):
                view = view.cut(axis, *span(at, self.shape[axis]))
                shape, axis = [*shape, view.shape[axis]], axis + 1
            else:
                (place,), size = _sizes(at), self.shape[axis]
                if not -size <= place < size:
                    raise UntraceableError
                view, axis = view.cut(axis, place + size if place < 0 else place, 1), axis + 1
        return self._new(self.builder.reshape(view, tuple(shape)))

    def reshape(self, *given: Any) -> Symbol:
        shape = _sizes(given[0] if len(given) == 1 else given)
        if -1 in shape:
            shape = tuple(self.size // -prod(shape) if size == -1 else size for size in shape)
        if prod(shape) != self.size or any(size < 0 for size in shape):
            raise UntraceableError
        return self._new(self.builder.reshape(self.view, shape))

    def rows(self, indices: Symbol) -> Symbol:
        """`take` along the first axis, with `mode="clip"`."""
        return self._new(self.builder.take(self.view, indices.view))

    def with_added(self, indices: Symbol, rows: Symbol) -> Symbol:
        """What `np.add.at` would make of a copy, if it skipped an index that is negative or too large."""
        return self._new(self.builder.add_at(self.view, indices.view, rows.view))

    def ravel(self) -> Symbol:
        return self.reshape(-1)

    def squeeze(self, axis: Any = None) -> Symbol:
        ones = [at for at, size in enumerate(self.shape) if size == 1]
        gone = ones if axis is None else normalize_axis_tuple(axis, self.ndim)
        return self.reshape([size for at, size in enumerate(self.shape) if at not in gone])

    def transpose(self, *axes: Any) -> Symbol:
        return self._permuted(lambda probe: probe.transpose(*axes))

    def swapaxes(self, first: int, second: int) -> Symbol:
        return self._permuted(lambda probe: probe.swapaxes(first, second))

    def _permuted(self, permute: Callable[[Array], Array]) -> Symbol:
        # The probe's sizes are the numbers of its axes, and it is empty.
        return self._new(self.view.transposed(permute(np.empty(range(self.ndim), bool)).shape))

    T = property(transpose)
    mT = property(lambda self: self.swapaxes(-1, -2))

    def astype(self, dtype: Any, copy: bool = True) -> Symbol:
        if np.dtype(dtype).kind not in "biufc" or (self.dtype.kind == "c" and np.dtype(dtype).kind != "c"):
            raise UntraceableError
        return self._new(self.builder.cast(self.view, np.dtype(dtype)))

    def copy(self) -> Symbol:
        return self

    def conj(self) -> Any:
        return np.conjugate(self) if self.dtype.kind == "c" else self

    def clip(self, low: Any, high: Any) -> Any:
        raised = self if low is None else np.maximum(self, low)
        return raised if high is None else np.minimum(raised, high)

    # Reducing

    def _reduce(
        self, ufunc: np.ufunc, axis: Any = None, dtype: Any = None, keepdims: bool = False, initial: Any = None
    ) -> Symbol:
        if ufunc not in (np.add, np.multiply, np.maximum, np.minimum, np.logical_and, np.logical_or):
            raise UntraceableError
        axes = normalize_axis_tuple(range(self.ndim) if axis is None else axis, self.ndim)
        dtype = ufunc.reduce(np.ones(1, self.dtype), dtype=dtype).dtype
        result = self._new(self.builder.reduce(ufunc, self._as(self, dtype), axes))
        if initial is not None and initial != {np.maximum: -np.inf, np.minimum: np.inf}.get(ufunc, ufunc.identity):
            result = ufunc(result, dtype.type(initial))
        return result if keepdims else result.squeeze(axes)

    def sum(self, axis: Any = None, dtype: Any = None, **options: Any) -> Symbol:
        return self._reduce(np.add, axis, dtype, **options)

    def prod(self, axis: Any = None, dtype: Any = None, **options: Any) -> Symbol:
        return self._reduce(np.multiply, axis, dtype, **options)

    def max(self, axis: Any = None, **options: Any) -> Symbol:
        return self._reduce(np.maximum, axis, **options)

    def min(self, axis: Any = None, **options: Any) -> Symbol:
        return self._reduce(np.minimum, axis, **options)

    def all(self, axis: Any = None, **options: Any) -> Symbol:
        return self._reduce(np.logical_and, axis, **options)

    def any(self, axis: Any = None, **options: Any) -> Symbol:
        return self._reduce(np.logical_or, axis, **options)

    def mean(self, axis: Any = None, *, keepdims: bool = False) -> Any:
        if self.dtype.char not in "fd" or not self.size:
            raise UntraceableError
        total = self.sum(axis, keepdims=keepdims)
        return total / (self.size // total.size)


def _where(some: Symbol, condition: Any, yes: Any, no: Any) -> Symbol:
    dtype = np.result_type(yes, no)
    views = [some._as(condition, np.dtype(bool)), some._as(yes, dtype), some._as(no, dtype)]
    return some._new(some.builder.map(np.where, views, dtype))


def _concatenate(some: Symbol, parts: Sequence[Any], axis: int = 0) -> Symbol:
    dtype = np.result_type(*parts)
    return some._new(some.builder.concat([some._as(x, dtype) for x in parts], normalize_axis_index(axis, some.ndim)))


def _split(_: Symbol, x: Symbol, cuts: Any, axis: int = 0) -> list[Symbol]:
    size, before = x.shape[axis], (slice(None),) * normalize_axis_index(axis, x.ndim)
    if isinstance(cuts, int):
        if size % cuts:
            raise UntraceableError
        cuts = [size // cuts * at for at in range(1, cuts)]
    return [x[(*before, slice(*ends))] for ends in pairwise([0, *cuts, size])]


def _expand_dims(x: Symbol, axis: Any) -> Symbol:
    rank, sizes = x.ndim + np.size(axis), iter(x.shape)
    new = normalize_axis_tuple(axis, rank)
    return x.reshape([1 if at in new else next(sizes) for at in range(rank)])


def _broadcast_to(_: Symbol, x: Symbol, shape: Any) -> Symbol:
    shape = _sizes(shape)
    if broadcast_shapes(x.shape, shape) != shape or any(size < 0 for size in shape):
        raise UntraceableError
    return x._new(x.view.broadcast(shape))


def _sizes(shape: Any) -> tuple[int, ...]:
    given = shape if isinstance(shape, list | tuple | np.ndarray) else [shape]
    return tuple(size if varies(size) else operator.index(size) for size in given)


def span(at: slice, size: int) -> tuple[int, int, int]:
    """The start, count and step of a slice of an axis of this size."""
    step = 1 if at.step is None else operator.index(at.step)
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def clamped(bound: Any, default: int) -> int:
        if bound is None:
            return default
        (place,) = _sizes(bound)
        return max(place + size, low) if place < 0 else high if place > high else place

    start, stop = (
        (clamped(at.start, low), clamped(at.stop, high))
        if step > 0
        else (clamped(at.start, high), clamped(at.stop, low))
    )
    distance = stop - start if step > 0 else start - stop
    return (start, (distance + abs(step) - 1) // abs(step), step) if distance > 0 else (0, 0, 1)


def _pad(_: Symbol, x: Symbol, widths: Any, mode: str = "constant", *, constant_values: Any = 0) -> Symbol:
    fill = x._as(constant_values, x.dtype)
    if fill.shape or mode != "constant":
        raise UntraceableError
    for axis, pair in enumerate(np.broadcast_to(np.array(widths, object), (x.ndim, 2)).tolist() if x.ndim else ()):
        before, after = (fill.broadcast((*x.shape[:axis], width, *x.shape[axis + 1 :])) for width in pair)
        x = x._new(x.builder.concat([before, x.view, after], axis))
    return x


def _flip(_: Symbol, x: Symbol, axis: Any = None) -> Symbol:
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    return x[tuple(slice(None, None, -1 if each in axes else 1) for each in range(x.ndim))]


def _full_like(_: Symbol, x: Symbol, fill: Any, dtype: Any = None) -> Symbol:
    view = x._as(fill, np.dtype(x.dtype if dtype is None else dtype))
    return x._new(view.broadcast(broadcast_shapes(view.shape, x.shape)))


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "where": _where,
    "concatenate": _concatenate,
    "stack": lambda some, parts, axis=0: np.concatenate([np.expand_dims(x, axis) for x in parts], axis),
    "split": _split,
    "pad": _pad,
    "flip": _flip,
    "full_like": _full_like,
    "zeros_like": lambda some, x, dtype=None: _full_like(some, x, 0, dtype),
    "ones_like": lambda some, x, dtype=None: _full_like(some, x, 1, dtype),
    "expand_dims": lambda _, x, axis: _expand_dims(x, axis),
    "moveaxis": lambda _, x, source, to: x._permuted(lambda probe: np.moveaxis(probe, source, to)),
    "broadcast_to": _broadcast_to,
}
