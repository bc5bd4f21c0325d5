"""Draws the Python functions that loops, branches and transformations take, and the expressions in those.

All tensors here are floats of one dtype, so any of them can be mixed into any expression.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from hypothesis import strategies as st

from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import is_static
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.testing.expressions import Expressions, Term, arrays, constant
from tensorflow_hs.testing.guesses import Sizes
from tensorflow_hs.testing.script import array_source, dtype_source
from tensorflow_hs.testing.smoothness import bears_gradients
from tensorflow_hs.testing.uses import Use

_SHAPES = [(), (2,), (3,), (), (2,), (1,), (2, 2), (3, 2), (0,)]
_OPERATORS = ["{} * {}", "({} + {})", "hs.sin({} * {})", "({} - hs.cos({}))", "hs.tanh({} + {})"]


@dataclass
class Scope:
    """The function whose lines are being drawn."""

    terms: list[Term] = field(default_factory=list)
    """The tensors that it can see, its own last."""
    own: list[str] = field(default_factory=list)
    """The names of its arguments."""
    depth: int = 0
    effects: bool = False
    """Whether it may write and draw."""
    order: int = 0
    """How many times it is differentiated."""
    cost: int = 1
    """About how many times its lines are repeated, once all is unrolled."""


class Bodies(Expressions):
    """A name's letter tells its kind: x placeholder, v variable, r Ref, f function, a argument, t any other tensor."""

    def __init__(self, draw: st.DrawFn, ops: Sequence[type[Op] | Op]) -> None:
        super().__init__(draw, ops)
        self.dtype = np.dtype(self.pick(["f8", "f8", "f8", "f4"]))
        self.knows_sizes = not self.one_in(3)
        self.scope = Scope()
        self.inputs: list[Term] = []
        """The placeholders and the reads of variables. Their lines come first, so every body sees them."""
        self.declarations: list[str] = []
        self.feeds: dict[str, Array] = {}
        self.weights: list[str] = []
        """The placeholders, and the variables that nothing writes."""
        self._numbers = itertools.count()

    def one_in(self, count: int) -> bool:
        """It shrinks to False."""
        return self.draw(st.integers(1, count)) == count

    def name(self, letter: str) -> str:
        return f"{letter}{next(self._numbers)}"

    def line(self, text: str) -> None:
        self.script.lines.append("    " * self.scope.depth + text)

    def varying(self, source: str, shape: Sizes) -> Term:
        """A tensor whose elements can be anything."""
        static = TensorType(self.dtype, shape if self.knows_sizes else (None,) * len(shape))
        return Term(source, static, np.full(shape, 0.5, self.dtype), True)

    def named(self, shapes: Sequence[Sizes], letter: str = "t") -> list[Term]:
        return [self.varying(self.name(letter), shape) for shape in shapes]

    def shape(self) -> Sizes:
        """Often one that is in play, so that the lines connect."""
        near = [x.value.shape for x in self.scope.terms if x.value.ndim < 3]
        return self.latest(near) if near and not self.one_in(3) else self.pick(_SHAPES)

    def data(self, shape: Sizes) -> Array:
        """By default its elements all differ, so that a row in the wrong place shows."""
        if self.one_in(3):
            return self.draw(arrays(self.dtype, shape))
        steps = np.arange(int(np.prod(shape))) * 5 + self.draw(st.integers(0, 10))
        return np.asarray((steps % 11 - 4.5) / 2, self.dtype).reshape(shape)

    def declare(self, letter: str, action: str) -> str:
        self.declarations.append(f"{(name := self.name(letter))} = yield from {action}")
        return name

    def new_input(self, shape: Sizes) -> Term:
        data = self.data(shape)
        if self.one_in(3):
            name = self.declare("v", f"hs.initialized_variable({array_source(data)})")
            source = f"hs.read_value({name})"
        else:
            sizes = [size if self.knows_sizes or self.one_in(4) else None for size in shape]
            name = source = self.declare("x", f"hs.placeholder({sizes}, {dtype_source(self.dtype)})")
            self.feeds[name] = data
        self.weights.append(name)
        self.inputs.append(self.varying(source, shape))
        return self.inputs[-1]

    def leaf(self, like: Array) -> Term:
        if like.dtype != self.dtype:
            return super().leaf(like)
        alike = [x for x in (*self.inputs, *self.scope.terms) if x.value.shape == like.shape]
        if alike and not self.one_in(6):
            return self.latest(alike)
        return constant(self.data(like.shape)) if self.one_in(4) else self.new_input(like.shape)

    def allows(self, use: Use) -> bool:
        return not self.scope.order or bears_gradients(use.kind, min(self.scope.order, 3))

    def accepts(self, grown: Term, before: Term) -> bool:
        return is_static(grown.type.shape) if self.knows_sizes else grown.type.shape is not None

    def operand(self, shape: Sizes) -> str:
        """What a loop or a transformation is given: mostly a plain name."""
        return self.expression(shape) if self.one_in(3) else self.leaf(self.fresh(self.dtype, shape)).source

    def expression(self, shape: Sizes, using: Sequence[Term] = ()) -> str:
        """Source for a tensor of this shape, which is made of those terms and of others."""
        parts, like = list(using), self.fresh(self.dtype, shape)
        while len(parts) < 4 and self.scope.terms and (self.one_in(3) or not parts):
            parts.append(self.latest([*self.inputs, *self.scope.terms]))
        if self.one_in(6):
            parts.append(self.term(like, 2))
        if shape not in [x.value.shape for x in parts] and (shape or not parts):
            parts.append(self.leaf(like))
        source, *others = [self._broadcastable(x, shape) for x in parts]
        for other in others:
            source = self.pick(_OPERATORS).format(source, other)
        if self.one_in(12):
            rule = f"lambda dy, y, x: [dy * hs.cos(y) * {self._broadcastable(self.latest(parts), shape)}]"
            return f"hs.custom_gradient({rule})(hs.sin)({source})"
        return f"hs.sin({source})" if self.one_in(3) else source

    def _broadcastable(self, x: Term, shape: Sizes) -> str:
        sizes, source = x.value.shape, x.source if x.varies else f"hs.identity({x.source})"
        if sizes == shape[max(len(shape) - len(sizes), 0) :]:
            return source
        if sizes[1:] == shape and sizes[0] and self.one_in(2):
            return f"{source}[{self.pick([0, -1])}]"
        if len(sizes) == 1 and self.one_in(6):  # a size that depends on the data
            source = f"hs.gather_nd({source}, hs.argwhere({source} > 0.125))"
        # A plain sum would not show rows in the wrong order.
        return f"hs.reduce_sum({source if self.one_in(3) else f'hs.cumsum({source}, 0)'})"

    @contextlib.contextmanager
    def function(
        self, arguments: str, terms: Sequence[Term], *, effects: bool = False, order: int = 0, cost: int = 1
    ) -> Iterator[str]:
        """Begins a `def`, and gives its name. The lines that are drawn meanwhile are its body."""
        outer, name, lines = self.scope, self.name("f"), self.script.lines
        self.line(f"def {name}({arguments}):")
        start = len(lines)
        own = [x.source for x in terms if x.source.isidentifier()]
        self.scope = Scope(
            [*outer.terms, *terms], own, outer.depth + 1, effects, outer.order + order, outer.cost * cost
        )
        yield name
        margin, self.scope = 4 * self.scope.depth, outer
        if any("yield from" in line and line[margin] != " " for line in lines[start:]):
            lines.insert(start - 1, "    " * outer.depth + "@hs.Build.do")
