"""Draws the lines of a do-block: the actions that build a graph, and for a `Session`, those that run it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from hypothesis import strategies as st

from tensorflow_hs.graph.dtypes import FLOATS, INEXACT, NUMBERS, Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.testing.expressions import DEPTH, Expressions, Term, arrays, dtypes, shapes
from tensorflow_hs.testing.script import array_source, dtype_source

_SCOPES = ["a", "b"]
_MINIMIZERS = ["hs.gradient_descent(0.125)", "hs.momentum(0.125)", "hs.adam(0.125, epsilon=0.125)"]
_DEVICES = ["/cpu:0", "/device:CPU:0", None]


class Statements(Expressions):
    """A name's letter tells its kind: x placeholder, v variable, r Ref, n noise, t tensor, g gradient, c control."""

    def __init__(self, draw: st.DrawFn, ops: Sequence[type[Op] | Op]) -> None:
        super().__init__(draw, ops)
        self.terms: dict[str, Term] = {}
        """How each named tensor or variable is read."""
        self.placeholders: list[str] = []
        self.variables: list[str] = []
        self.writes: list[str] = []
        self.results: list[str] = []

    def bind(self, letter: str, action: str, pattern: str = "{}") -> str:
        """Adds a line, perhaps under a scope, a device or control dependencies."""
        while (context := self.draw(st.integers(0, 11))) > 8:
            if context == 9:
                action = f"hs.with_name_scope({self.pick(_SCOPES)!r}, {action})"
            elif context == 10:
                action = f"hs.with_device({self.pick(_DEVICES)!r}, {action})"
            elif self.writes or self.terms:
                action = f"hs.with_control_dependencies({self.latest([*self.terms, *self.writes])}, {action})"
        return self.script.bind(letter, action, pattern)

    def remember(self, name: str, source: str, static: TensorType, value: Array) -> Term:
        """Takes note of a tensor whose elements can be anything."""
        inputs = frozenset([name] if value.dtype.kind in INEXACT else [])
        self.terms[name] = Term(source, static, value, True, inputs)
        return self.terms[name]

    def like(self) -> Array:
        """The type to go on with: often one that is in the graph, so that the lines connect."""
        if self.terms and self.draw(st.integers(0, 2)) > 0:
            return self.latest(list(self.terms.values())).value
        return self.fresh(self.draw(dtypes), self.draw(shapes))

    def leaf(self, like: Array) -> Term:
        alike = [x for x in self.terms.values() if (x.value.dtype, x.value.shape) == (like.dtype, like.shape)]
        choice = self.draw(st.integers(0, 7))
        if choice < 2:
            return super().leaf(like)
        if alike and choice < 7:
            return self.latest(alike)
        return self.pick([self.variable, self.placeholder, self.variable, self.placeholder, self.noise])(like)

    def accepts(self, grown: Term, before: Term) -> bool:
        return True

    def placeholder(self, like: Array | None = None) -> Term:
        like = self.like() if like is None else like
        sizes = list(like.shape)
        shape = self.pick([sizes, sizes, [None, *sizes[1:]][: len(sizes)], [None] * len(sizes), None])
        name = self.bind("x", f"hs.placeholder({shape}, {dtype_source(like.dtype)})")
        self.placeholders.append(name)
        return self.remember(name, name, TensorType(like.dtype, None if shape is None else tuple(shape)), like)

    def variable(self, like: Array | None = None) -> Term:
        initial = Expressions.leaf(self, self.like() if like is None else like)
        is_ref = self.draw(st.integers(0, 3)) == 3
        name = self.bind("r" if is_ref else "v", f"hs.{'ref.' * is_ref}initialized_variable({initial.source})")
        self.variables.append(name)
        static = replace(initial.type, known=None)
        return self.remember(name, name if is_ref else f"hs.read_value({name})", static, initial.value)

    def noise(self, like: Array) -> Term:
        if like.dtype.kind not in FLOATS:
            return self.variable(like)
        function = self.pick(["random_uniform", "random_normal"])
        name = self.bind("n", f"hs.{function}({list(like.shape)}, dtype={dtype_source(like.dtype)})")
        return self.remember(name, name, TensorType(like.dtype, like.shape), np.full_like(like, 0.5))

    def render(self) -> None:
        term = self.term(self.like(), DEPTH, exactly=False)
        name = self.bind("t", f"hs.render({term.source})")
        self.terms[name] = replace(term, source=name)

    def assign(self) -> None:
        if not self.variables:
            self.variable()
        name = self.latest(self.variables)
        value = self.terms[name].value
        function = self.pick(["assign", "assign_add"]) if value.dtype.kind in NUMBERS else "assign"
        source = self.term(value, DEPTH - 1).source
        self.writes.append(self.bind("c", f"hs.{'ref.' * name.startswith('r')}{function}({name}, {source})"))

    def loss(self, among: Sequence[str]) -> tuple[Term, list[str]]:
        """A term that can be differentiated, and which of these names it depends on."""
        names = [name for name in among if self.terms[name].value.dtype.kind in FLOATS and name[0] != "t"]
        if not names:
            self.variable(self.fresh(self.pick([np.dtype("f4"), np.dtype("f8")]), self.draw(shapes)))
            names = self.variables[-1:]
        x = self.latest(names)
        for _ in range(3):
            y = self.term(self.terms[x].value, DEPTH, exactly=False)
            if y.inputs and y.has_gradient:
                break
        else:
            y = self.terms[x]
        reached = [name for name in self.terms if name in y.inputs and (name in among or name in self.variables)]
        return y, reached or [x]

    def gradient(self) -> None:
        y, reached = self.loss([name for name in self.terms if name[0] != "g"])
        x = self.latest([name for name in reached if name[0] != "g"] or reached)
        name = self.bind("g", f"hs.gradients({y.source}, [{x}])", "[{}]")
        value = self.terms[x].value
        self.terms[name] = Term(name, TensorType(value.dtype, None), value, True, y.inputs)

    def minimize(self) -> None:
        y, reached = self.loss(self.variables)
        real = [name for name in reached if self.terms[name].value.dtype.kind in FLOATS]
        if real:
            minimizer = self.pick(_MINIMIZERS)
            self.writes.append(self.bind("c", f"hs.minimize_with({minimizer}, {y.source}, [{', '.join(real)}])"))

    def group(self) -> None:
        members = [self.latest(self.writes) for _ in range(min(len(self.writes), 2))]
        self.writes.append(self.bind("c", f"hs.group([{', '.join(members)}])"))

    def flush(self) -> None:
        self.script.bind("_", self.pick(["hs.flush_node_buffer()", "hs.flush_initializers()"]))

    def run(self, *, is_last: bool = False) -> None:
        names = sorted([*self.terms, *self.writes], key=lambda name: int(name[1:]))
        fetches = [names[-1] if is_last else self.latest(names)] if names else []
        for _ in range(self.draw(st.integers(0 if names else 1, 2))):
            is_named = bool(names) and self.draw(st.booleans())
            fetches.append(self.latest(names) if is_named else self.term(self.like(), DEPTH, exactly=False).source)
        if is_last and fetches[0][0] == "c":  # a write shows only in what comes after it
            self._run(fetches)
            fetches = self.variables
        self._run(fetches)

    def _run(self, fetches: Sequence[str]) -> None:
        fetched = ", ".join(f"hs.constant({x})" if x.startswith("np.") else x for x in fetches)
        feeds = ", ".join(f"{name}: {self._feed(self.terms[name].value)}" for name in self.placeholders)
        action = f"hs.run([{fetched}], {{{feeds}}})" if feeds else f"hs.run([{fetched}])"
        if (times := self.pick([1, 1, 2, 3])) > 1:
            action = f"hs.Session.replicate({times}, {action})"
        self.results.append(self.script.bind("out", action))

    def _feed(self, like: Array) -> str:
        """Now and then it lies in memory backwards, by columns, or read-only."""
        array = like if self.draw(st.integers(0, 3)) else self.draw(arrays(like.dtype, like.shape))
        match self.draw(st.integers(0, 7)) if array.ndim else 0:
            case 5:
                return f"np.flip({array_source(np.flip(array))})"
            case 6:
                return f"{array_source(array.T)}.T"
            case 7:
                return f"np.broadcast_to({array_source(array)}, {array.shape})"
        return array_source(array)

    def some(self, kinds: Sequence[Callable[[], object]]) -> None:
        """Adds one line or more. Each says whether another follows, so that the shrinker can drop any one."""
        for _ in range(6):
            self.draw(_statement(kinds))
            if not self.draw(st.integers(0, 3)):
                break


@st.composite
def _statement(draw: st.DrawFn, kinds: Sequence[Callable[[], object]]) -> None:
    kinds[draw(st.integers(0, len(kinds) - 1))]()
