"""Draws expressions from the top down. Each part carries its value, so each op is known to take what it is given."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from hypothesis import note
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.tensor import Expr, Tensor, to_expr
from tensorflow_hs.errors import Error
from tensorflow_hs.graph.dtypes import INEXACT, Array, DType, DTypeLike, as_dtype
from tensorflow_hs.graph.inference import infer
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import ShapeLike, as_shape
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.testing.guesses import DTYPES, Sizes
from tensorflow_hs.testing.script import Script, array_source
from tensorflow_hs.testing.smoothness import bears_gradients, is_smooth, is_smooth_at
from tensorflow_hs.testing.uses import OpLike, Use, drawable, find_use, is_moderate

T = TypeVar("T")

DEPTH = 3
OPS_TRIED = 6  # for one place in an expression, before a leaf goes there

dtypes = st.sampled_from([*DTYPES[:3], *DTYPES[:2], *DTYPES])
sides = st.sampled_from([1, 2, 3, 2, 3, 4, 0])
shapes = st.lists(sides, max_size=3).map(tuple)
seeds = st.integers(0, 15)


@functools.lru_cache(maxsize=1000)
def arrays(dtype: DType, shape: Sizes) -> st.SearchStrategy[Array]:
    """Small numbers that every dtype holds exactly."""
    quarters = st.integers(-12, 12).map(lambda n: n / 4)
    elements: dict[str, st.SearchStrategy[Any]] = {
        "b": st.booleans(),
        "i": st.integers(-9, 9),
        "u": st.integers(0, 9),
        "f": quarters,
        "c": st.builds(complex, quarters, quarters),
        "O": st.binary(max_size=3),
    }
    return npst.arrays(dtype, shape, elements=elements[dtype.kind])


@dataclass(frozen=True)
class Term:
    source: str
    type: TensorType
    """What is known of it as the graph is built."""
    value: Array
    varies: bool = False
    """Whether a run may find other elements than `value` there."""
    inputs: frozenset[str] = frozenset()
    """The named tensors and variables that a gradient would flow back to."""
    has_gradient: bool = True


def constant(array: Array) -> Term:
    return Term(array_source(array), TensorType(array.dtype, array.shape, array), array)


class Expressions:
    """Draws terms whose leaves are constants."""

    def __init__(self, draw: st.DrawFn, ops: Sequence[type[Op] | Op], *, smooth: bool = False) -> None:
        self.draw, self.ops, self.smooth = draw, ops, smooth
        self.script = Script()

    def pick(self, choices: Sequence[T]) -> T:
        return choices[self.draw(st.integers(0, len(choices) - 1))]

    def latest(self, names: Sequence[T]) -> T:
        """One of them, which shrinks to the last: the likeliest to matter, and the one that lets earlier lines go."""
        return self.pick(names[::-1])

    def leaf(self, like: Array) -> Term:
        return constant(like if self.draw(st.booleans()) else self.draw(arrays(like.dtype, like.shape)))

    def term(self, like: Array, depth: int, *, exactly: bool = True) -> Term:
        """A term of the array's dtype and shape; if not `exactly`, whatever an op makes of something like it."""
        if depth and self.ops and self.draw(st.integers(0, 2 * depth if exactly else 20)):
            first, seed = self.draw(st.integers(0, len(self.ops) - 1)), self.draw(seeds)
            for turn in range(OPS_TRIED):
                kind = self.ops[(first + turn * 37) % len(self.ops)]  # a stride, since neighbours fail alike
                use = find_use(kind, like.dtype, like.shape, seed + turn, exactly)
                if use and self.allows(use):
                    term = self._applied(use, [constant(x) for x in use.arrays])
                    if term and (not exactly or term.type.shape == like.shape):
                        return self._grown(use, term, depth)
        return self.leaf(like)

    def _grown(self, use: Use, term: Term, depth: int) -> Term:
        """Puts a term in the place of each input in turn, where the op can take it."""
        inputs = [constant(x) for x in use.arrays]
        for at, array in enumerate(use.arrays):
            if use.is_data[at]:
                tried = [*inputs[:at], self.term(array, depth - 1), *inputs[at + 1 :]]
                grown = self._applied(use, tried)
                if grown and grown.value.shape == term.value.shape and self.accepts(grown, term):
                    inputs, term = tried, grown
        return term

    def allows(self, use: Use) -> bool:
        return not self.smooth or is_smooth(use)

    def accepts(self, grown: Term, before: Term) -> bool:
        return grown.type.shape == before.type.shape

    def _applied(self, use: Use, inputs: Sequence[Term]) -> Term | None:
        values = [x.value for x in inputs]
        value = use.try_on(values)
        if value is None or not is_moderate(value) or (self.smooth and not is_smooth_at(use, values)):
            return None
        for at in [at for at, x in enumerate(inputs) if x.varies]:
            # What it can bear of these, it can bear of any.
            for fill in (0, -1, 100, np.nan) if values[at].dtype.kind in INEXACT else (0, -1, 100):
                other = use.try_on(
                    [*values[:at], np.full(values[at].shape, fill).astype(values[at].dtype), *values[at + 1 :]]
                )
                if other is None or other.shape != value.shape:
                    return None
        try:
            static = infer(use.op, [x.type for x in inputs])[use.output]
        except Error:  # it must know more of a shape
            return None
        flows = frozenset().union(*[x.inputs for x in inputs]) if value.dtype.kind in INEXACT else frozenset[str]()
        return Term(
            self.script.call(use, [x.source for x in inputs], [x.type.shape for x in inputs]),
            static,
            value,
            any(x.varies for x in inputs),
            flows,
            not flows or (bears_gradients(use.kind, 1) and all(x.has_gradient for x in inputs)),
        )

    def fresh(self, dtype: DType, shape: Sizes) -> Array:
        return np.full(shape, b"", object) if dtype.kind == "O" else np.ones(shape, dtype)


def tensors(
    dtype: DTypeLike | st.SearchStrategy[DTypeLike] = None,
    shape: ShapeLike | st.SearchStrategy[ShapeLike] = None,
    *,
    ops: Iterable[OpLike] | None = None,
    differentiable: bool = False,
) -> st.SearchStrategy[Expr]:
    """A strategy for expressions over constants, which run without an error and give finite numbers.

    Args:
        dtype: The dtype of each, or a strategy for it. By default it is drawn.
        shape: The shape of each, or a strategy for it. A size of None is drawn, and by default the whole shape.
        ops: The ops to use, each by its class, an instance or a type name such as "Add". By default, all our pure ops.
            A field of your own op can list values to try, with `field(metadata={"examples": [...]})`.
        differentiable: Whether to keep to ops that are smooth and not steep, so that `check_gradients` can take each.

    Raises:
        ValueError: If no inputs can be found for one of `ops`.

    Example:
        >>> import hypothesis, tensorflow_hs as hs
        >>> from tensorflow_hs import testing
        >>> @hypothesis.settings(max_examples=3, deadline=None)
        ... @hypothesis.given(testing.tensors("float32", [None, 2]))
        ... def test_two_transposes_cancel(x):
        ...     testing.assert_same_results(hs.run(hs.transpose(hs.transpose(x))), hs.run(x))
        >>> test_two_transposes_cancel()
    """
    kinds = drawable(ops)
    if dtype is None:
        dtype = st.sampled_from(DTYPES[1::-1]) if differentiable else dtypes
        is_free = shape is None and not differentiable
    else:
        is_free = False
        if differentiable and not isinstance(dtype, st.SearchStrategy) and as_dtype(dtype).kind not in INEXACT:
            raise ValueError(f"Only floats and complex numbers are differentiable, but the dtype is {as_dtype(dtype)}.")
    dtype_strategy = dtype if isinstance(dtype, st.SearchStrategy) else st.just(as_dtype(dtype))
    shape_strategy = shape if isinstance(shape, st.SearchStrategy) else st.just(as_shape(shape))

    @st.composite
    def tensors(draw: st.DrawFn) -> Expr:
        wanted, partial = as_dtype(draw(dtype_strategy)), as_shape(draw(shape_strategy))
        sizes = draw(shapes) if partial is None else tuple(draw(sides) if size is None else size for size in partial)
        drawer = Expressions(draw, kinds, smooth=differentiable)
        like = drawer.fresh(wanted, sizes)
        term = drawer.term(like, DEPTH, exactly=partial is not None)
        if term.value.dtype != wanted and not is_free:
            term = drawer.term(like, DEPTH)
        note(f"tensor = {term.source}")
        return to_expr(to_tensor(drawer.script.evaluate(term.source)))

    return tensors()


@st.composite
def feeds(draw: st.DrawFn, placeholders: Iterable[Tensor]) -> dict[Tensor, Array]:
    """A strategy for the feeds of a run: a dict with an array of small numbers for each placeholder.

    All the unknown sizes are one size, as a batch's are, and all placeholders of unknown rank have one shape.

    Example:
        >>> import hypothesis, tensorflow_hs as hs
        >>> from tensorflow_hs import testing
        >>> @hypothesis.settings(max_examples=3, deadline=None)
        ... @hypothesis.given(hypothesis.strategies.data())
        ... def test_relu_is_never_negative(data):
        ...     with hs.open_session() as s:
        ...         x = s.perform(hs.placeholder([None, 2]))
        ...         assert (s.run(hs.relu(x), data.draw(testing.feeds([x]))) >= 0).all()
        >>> test_relu_is_never_negative()
    """
    size, whole = draw(sides), draw(shapes)
    found = {}
    for x in [placeholders] if isinstance(placeholders, Tensor) else placeholders:
        shape = (size,) * len(whole) if x.shape is None else tuple(size if n is None else n for n in x.shape)
        found[x] = draw(arrays(as_dtype(x.dtype), shape))
    return found
