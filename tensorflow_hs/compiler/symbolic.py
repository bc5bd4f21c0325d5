"""Arrays without elements. A kernel that is run on them leaves the steps of what it does.

So the compiler knows numpy, and has no list of ops. A kernel that looks at an element, changes an array or uses a
part of numpy that is missing here raises, and then stays a call. So does one that could fail on some elements.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin

from tensorflow_hs.compiler.views import View
from tensorflow_hs.graph.dtypes import Array, DType

if TYPE_CHECKING:
    from tensorflow_hs.compiler.builder import Builder


class UntraceableError(Exception):
    """The kernel needs real elements."""


class Symbol(NDArrayOperatorsMixin):
    def __init__(self, builder: Builder, view: View) -> None:
        self.builder, self.view = builder, view
        self.dtype, self.shape, self.size, self.ndim = view.dtype, view.shape, view.size, len(view.shape)
        self.itemsize = view.dtype.itemsize

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise UntraceableError

    __array__ = __bool__ = __index__ = __float__ = _refuse

    def _new(self, view: View) -> Symbol:
        return Symbol(self.builder, view if view.size else self.builder.empty(view.shape, view.dtype))

    def _as(self, operand: Any, dtype: DType) -> View:
        if isinstance(operand, Symbol):
            return self.builder.cast(operand.view, dtype)
        return self.builder.constant(np.asarray(operand, dtype))

    @property
    def _outline(self) -> Array:
        """A real array of this shape that takes no memory, for numpy to check arguments against."""
        return np.broadcast_to(np.zeros((), self.dtype), self.shape)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "reduce":
            return self._reduce(ufunc, **{"axis": 0, **options})
        if method != "__call__" or options or ufunc.nout != 1 or (ufunc.signature and ufunc is not np.matmul):
            raise UntraceableError
        given = (type(x) if type(x) in (int, float, complex) else np.result_type(x) for x in inputs)
        *dtypes, result = ufunc.resolve_dtypes((*given, None))
        if ufunc is np.power and result.kind == "i":  # a negative exponent is an error
            raise UntraceableError
        views = [self._as(x, dtype) for x, dtype in zip(inputs, dtypes)]
        if ufunc is not np.matmul:
            return self._new(self.builder.map(ufunc, views, result))
        a, b = map(self._new, views)
        product = self._new(
            self.builder.matmul((a if a.ndim > 1 else a[None]).view, (b if b.ndim > 1 else b[:, None]).view)
        )
        return product[..., slice(None) if a.ndim > 1 else 0, slice(None) if b.ndim > 1 else 0]

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        name = function.__name__
        if name in _FUNCTIONS:
            return _FUNCTIONS[name](self, *arguments, **options)
        if name in ("shape", "ndim", "size", "result_type", "iscomplexobj"):
            return function(*(x._outline if isinstance(x, Symbol) else x for x in arguments), **options)
        if callable(vars(Symbol).get(name)) and arguments[0] is self:
            return getattr(self, name)(*arguments[1:], **options)
        raise UntraceableError

    # Rearranging

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Symbol:
        index = index if isinstance(index, tuple) else (index,)
        if not all(at is None or at is ... or type(at) in (int, slice) or isinstance(at, np.integer) for at in index):
            raise UntraceableError
        shape, view, axis = np.shape(self._outline[index]), self.view, 0
        for at in index:
            if at is ...:
                axis += self.ndim - sum(each is not None and each is not ... for each in index)
            elif at is not None:
                kept = range(self.shape[axis])[at]
                view, axis = view.sliced(axis, kept if isinstance(kept, range) else range(kept, kept + 1)), axis + 1
        return self._new(self.builder.reshape(view, shape))

    def reshape(self, *shape: Any) -> Symbol:
        return self._new(self.builder.reshape(self.view, self._outline.reshape(*shape).shape))

    def ravel(self) -> Symbol:
        return self.reshape(-1)

    def squeeze(self, axis: Any = None) -> Symbol:
        return self.reshape(self._outline.squeeze(axis).shape)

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
    pieces = np.split(np.arange(x.shape[axis]), cuts)
    before = (slice(None),) * normalize_axis_index(axis, x.ndim)
    return [x[(*before, slice(piece[0], piece[-1] + 1) if piece.size else slice(0))] for piece in pieces]


def _pad(_: Symbol, x: Symbol, widths: Any, mode: str = "constant", *, constant_values: Any = 0) -> Symbol:
    fill = x._as(constant_values, x.dtype)
    if fill.shape or mode != "constant":
        raise UntraceableError
    for axis, pair in enumerate(np.broadcast_to(widths, (x.ndim, 2)).tolist()):
        before, after = (fill.broadcast((*x.shape[:axis], width, *x.shape[axis + 1 :])) for width in pair)
        x = x._new(x.builder.concat([before, x.view, after], axis))
    return x


def _flip(_: Symbol, x: Symbol, axis: Any = None) -> Symbol:
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    return x[tuple(slice(None, None, -1 if each in axes else 1) for each in range(x.ndim))]


def _full_like(_: Symbol, x: Symbol, fill: Any, dtype: Any = None) -> Symbol:
    view = x._as(fill, np.dtype(x.dtype if dtype is None else dtype))
    return x._new(view.broadcast(np.broadcast_shapes(view.shape, x.shape)))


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
    "expand_dims": lambda _, x, axis: x.reshape(np.expand_dims(x._outline, axis).shape),
    "moveaxis": lambda _, x, source, to: x._permuted(lambda probe: np.moveaxis(probe, source, to)),
    "broadcast_to": lambda _, x, shape: x._new(x.view.broadcast(np.broadcast_to(x._outline, shape).shape)),
}
