"""The derivatives of a function: `grad` and its kin. An argument is a stand-in, which no equal value can be."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.tensor import Tensor, Variable, to_expr
from tensorflow_hs.errors import BuildError, DTypeError, Error, ShapeError
from tensorflow_hs.graph.dtypes import FLOATS
from tensorflow_hs.graph.shapes import is_static
from tensorflow_hs.monad.action import describe
from tensorflow_hs.ops import ranges
from tensorflow_hs.ops.arguments import static_bool, static_ints
from tensorflow_hs.ops.casting import cast
from tensorflow_hs.ops.comparisons import equal
from tensorflow_hs.ops.joins import concat
from tensorflow_hs.ops.shapes import reshape, shape_of, size
from tensorflow_hs.transforms import forward
from tensorflow_hs.transforms.activity import differentiable, or_zeros, zeros_for
from tensorflow_hs.transforms.arguments import (
    Argument,
    Arguments,
    fitting,
    is_data,
    paired,
    place,
    rebuild,
    tensors_in,
)
from tensorflow_hs.transforms.batched import Batched, for_each
from tensorflow_hs.transforms.inlining import inline
from tensorflow_hs.transforms.pullbacks import pullback
from tensorflow_hs.transforms.vectorising import batch_or_loop

Y = TypeVar("Y")
Argnums: TypeAlias = int | Sequence[int]


class _Traced:
    """A pure function at some arguments, of which those at the places `argnums` are differentiated by."""

    def __init__(self, function: str, f: Callable[..., Any], arguments: Arguments, argnums: Argnums) -> None:
        self.function, self.arguments, self.argnums = function, arguments, argnums
        self.chosen = [_position(function, at, arguments.count) for at in static_ints(argnums, function, "argnums")]
        for path, x in zip(arguments.paths, arguments.all):
            if path[0] in self.chosen and not (isinstance(x, Argument) or is_data(x)):
                remedy = " For a variable, use `gradients`." if isinstance(x, Variable) else ""
                raise BuildError(f"`{function}` cannot differentiate by {place('args', path)}, {describe(x)}.{remedy}")
        trace, body = arguments.traced(function, f)
        self.nest = body.result
        self.graph, captured = trace.closure(body, tensors_in(body.result, "result"))
        self.inputs = [*(x.tensor for x in arguments.data), *captured]
        self.owners = [path[0] for path, x in zip(arguments.paths, arguments.all) if isinstance(x, Argument)]
        """For each of the first inputs, the place of the argument that it is part of."""
        self.wanted = [at in self.chosen for at in self.owners] + [False] * len(captured)

    @functools.cached_property
    def ys(self) -> list[Tensor]:
        return list(map(to_expr, inline(self.graph, self.inputs)))

    def check_floats(self) -> None:
        for x, flag in zip(self.arguments.data, self.wanted):
            if flag and not differentiable(x.tensor.type):
                raise DTypeError(f"There is no gradient for {x.where}, which is {x.tensor.type}. Make it a float.")

    def by_argument(self, slope: Callable[[int], Tensor]) -> Any:
        """What `slope` gives for the place of each input, in the nests of the chosen arguments."""
        found = [
            rebuild(self.arguments.nest[at], [slope(place) for place, owner in enumerate(self.owners) if owner == at])
            for at in self.chosen
        ]
        return tuple(found) if isinstance(self.argnums, Sequence) else found[0]

    def pull_back(self, dys: dict[int, Tensor]) -> Any:
        """The gradients, given those of the results at some places."""
        wanted = [flag and differentiable(x.type) for flag, x in zip(self.wanted, self.inputs)]
        slopes = pullback(self.graph, list(dys), wanted)(*self.inputs, *dys.values())
        return self.by_argument(lambda at: to_expr(or_zeros(slopes[at], self.inputs[at])))


def _position(function: str, at: int, count: int) -> int:
    if not -count <= at < count:
        raise BuildError(f"`{function}` differentiates by argument {at}, but the call has {count} by position.")
    return at % count


def _value_and_grad(function: str, f: Callable[..., Any], argnums: Argnums, has_aux: bool) -> Callable[..., Any]:
    has_aux = static_bool(has_aux, function, "has_aux")

    def at(*args: Any, **kwargs: Any) -> tuple[_Traced, Any]:
        traced = _Traced(function, f, Arguments(args, kwargs), argnums)
        traced.check_floats()
        if has_aux and not (isinstance(traced.nest, tuple | list) and len(traced.nest) == 2):
            raise BuildError(f"With `has_aux`, the function of `{function}` must give a pair `(scalar, aux)`.")
        value = traced.nest[0] if has_aux else traced.nest
        if not is_data(value):
            remedy = "" if has_aux else " To give more beside it, set `has_aux`."
            raise ShapeError(f"`{function}` needs a function that gives a scalar, but got {describe(value)}.{remedy}")
        y = traced.graph.infer([])[0]
        if y.shape not in ((), None):
            raise ShapeError(
                f"`{function}` needs a function that gives a scalar, but got {y}. Sum it, or use `jacobian`."
            )
        if y.dtype is not None and y.dtype.kind not in FLOATS:
            raise DTypeError(
                f"`{function}` needs a function that gives a real scalar, but got {y}. Use `cast` or `real`."
            )
        one = to_tensor(1.0, y.dtype)
        # Of an unknown rank, the run finds out whether it is a scalar.
        return traced, traced.pull_back({0: one if y.shape == () else reshape(one, shape_of(traced.ys[0]))})

    return at


def value_and_grad(f: Callable[..., Y], argnums: Argnums = 0, has_aux: bool = False) -> Callable[..., tuple[Y, Any]]:
    """As `grad`, with its `argnums` and `has_aux`, but the new function gives `(f(*args), gradient)`.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.value_and_grad(hs.square)(3.0)))
        (np.float32(9.0), np.float32(6.0))
    """
    at = _value_and_grad("value_and_grad", f, argnums, has_aux)

    @functools.wraps(f, updated=())
    def both(*args: Any, **kwargs: Any) -> tuple[Y, Any]:
        traced, slopes = at(*args, **kwargs)
        return rebuild(traced.nest, traced.ys), slopes

    return both


def grad(f: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False) -> Callable[..., Any]:
    """Turns a function into the function for its gradient, which comes in the nest of the argument.

    Args:
        f: A pure function of nests of tensors that gives a real scalar.
        argnums: The place of the argument to differentiate by. A tuple of places gets a tuple of gradients.
        has_aux: Whether `f` gives a pair `(scalar, aux)`. The new function then gives `(gradient, aux)`.

    Example:
        >>> import tensorflow_hs as hs
        >>> slopes = hs.grad(lambda p: p["w"] * p["w"] + p["b"])({"w": 3.0, "b": 1.0})
        >>> hs.run_session(hs.run(slopes))
        {'w': np.float32(6.0), 'b': np.float32(1.0)}
    """
    at = _value_and_grad("grad", f, argnums, has_aux)

    @functools.wraps(f, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        traced, slopes = at(*args, **kwargs)
        return (slopes, rebuild(traced.nest, traced.ys)[1]) if has_aux else slopes

    return gradient


def vjp(f: Callable[..., Y], *args: Any) -> tuple[Y, Callable[[Any], tuple[Any, ...]]]:
    """Reverse mode: gives `(f(*args), pull_back)`.

    `pull_back(dy)` takes a gradient for the result, in its nest, and gives a tuple with one for each argument.

    Example:
        >>> import tensorflow_hs as hs
        >>> y, pull_back = hs.vjp(hs.square, [1.0, 2.0])
        >>> hs.run_session(hs.run(pull_back([1.0, 10.0])))
        (array([ 2., 40.], dtype=float32),)
    """
    traced = _Traced("vjp", f, Arguments(args), range(len(args)))

    def pull_back(dy: Any) -> tuple[Any, ...]:
        pairs = enumerate(zip(traced.ys, paired(traced.nest, dy, "dy", strict=False)))
        rule = "A gradient has the dtype and shape of its result"
        dys = {
            at: _exactly(y, fitting(where, x, y.type, rule))
            for at, (y, (where, _, x)) in pairs
            if differentiable(y.type)
        }
        slopes: tuple[Any, ...] = traced.pull_back(dys)
        return slopes

    return rebuild(traced.nest, traced.ys), pull_back


def _exactly(like: Tensor, x: Tensor) -> Tensor:
    """`x`, which must turn out to have the shape of another. Otherwise it might broadcast."""
    return x if is_static(like.shape) and x.shape == like.shape else reshape(x, shape_of(like))


def jvp(f: Callable[..., Y], args: Sequence[Any], tangents: Sequence[Any]) -> tuple[Y, Y]:
    """Forward mode: gives `(f(*args), dy)`, where `dy` is how the result moves when the arguments move by `tangents`.

    Args:
        f: A pure function of nests of tensors.
        args: A tuple of its arguments.
        tangents: A tuple like it. An integer does not move, whatever its tangent.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.jvp(hs.multiply, (2.0, 3.0), (1.0, 0.0))))
        (np.float32(6.0), np.float32(3.0))
    """
    if not all(isinstance(each, tuple | list) for each in (args, tangents)):
        raise BuildError("`jvp` needs a tuple of arguments and a tuple of tangents, as in `jvp(f, (x,), (dx,))`.")
    given = list(paired(tuple(args), tuple(tangents), "tangents", strict=False))
    arguments = Arguments(args)
    for x, (_, _, dx) in zip(arguments.all, given):
        if isinstance(x, Argument):  # a number meets its tangent too
            x.becomes(dx)
    traced = _Traced("jvp", f, arguments, range(len(args)))
    rule = "A tangent has the dtype and shape of its argument"
    dxs = [
        _exactly(x, fitting(where, dx, x.type, rule)) if differentiable(x.type) else None
        for x, (where, _, dx) in zip(traced.inputs, given)
    ]
    pairs = forward.jvp(traced.graph, traced.inputs, dxs + [None] * (len(traced.inputs) - len(dxs)))
    dys = []
    for y, dy in pairs:
        if isinstance(dy, Error):
            raise dy
        dys.append(to_expr(or_zeros(dy, y)))
    return rebuild(traced.nest, [to_expr(y) for y, _ in pairs]), rebuild(traced.nest, dys)


def _jacobian(function: str, f: Callable[..., Any], argnums: Argnums) -> Callable[..., Any]:
    @functools.wraps(f, updated=())
    def derivatives(*args: Any, **kwargs: Any) -> Any:
        traced = _Traced(function, f, Arguments(args, kwargs), argnums)
        traced.check_floats()
        return rebuild(traced.nest, [_rows(traced, at, y) for at, y in enumerate(traced.ys)])

    return derivatives


def _rows(traced: _Traced, at: int, y: Tensor) -> Any:
    """The derivatives of one result: its pullback, for each of its elements at once."""
    if y.dtype is None or y.dtype.kind not in FLOATS:
        raise DTypeError(f"`{traced.function}` needs a function that gives real floats, but got {y.type}.")
    if y.shape == ():
        return traced.pull_back({at: to_tensor(1.0, y.dtype)})
    places = ranges.range(size(y))
    basis = Batched(reshape(cast(equal(places[:, None], places), y.dtype), concat([[size(y)], shape_of(y)], 0)), True)
    graph, captured = pullback(traced.graph, [at], traced.wanted)
    once = [[Batched(x, False) for x in each] for each in (traced.inputs, captured)]
    rows = batch_or_loop(graph, [*once[0], basis, *once[1]])

    def block(place: int) -> Tensor:
        x = traced.inputs[place]
        row = Batched(zeros_for(x), False) if rows[place] is None else rows[place]
        return reshape(for_each(row, [basis]), concat([shape_of(y), shape_of(x)], 0))

    return traced.by_argument(block)


def jacobian(f: Callable[..., Any], argnums: Argnums = 0) -> Callable[..., Any]:
    """Turns a function into the function for all its first derivatives, of shape `y.shape + x.shape`.

    Args:
        f: A pure function that gives real floats. If it gives a nest, each leaf of that gets a nest like the argument.
        argnums: The place of the argument to differentiate by, or a tuple of places.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.jacobian(hs.square)([1.0, 2.0]))).tolist()
        [[2.0, 0.0], [0.0, 4.0]]
    """
    return _jacobian("jacobian", f, argnums)


def hessian(f: Callable[..., Any], argnums: Argnums = 0) -> Callable[..., Any]:
    """The `jacobian` of the `jacobian`, with its `argnums`: all second derivatives, of shape `y.shape + 2 * x.shape`.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.hessian(lambda x: x[0] * x[0] * x[1])([1.0, 3.0]))).tolist()
        [[6.0, 2.0], [2.0, 0.0]]
    """
    return _jacobian("hessian", _jacobian("hessian", f, argnums), argnums)
