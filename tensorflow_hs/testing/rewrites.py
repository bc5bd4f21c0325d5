"""Holds a rule for `rewrite` to the values and the gradients of the expressions that it changes."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.errors import Error
from tensorflow_hs.graph.dtypes import INEXACT, Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.session.monad import Session, SessionDo, run
from tensorflow_hs.testing.engines import session_on
from tensorflow_hs.testing.expressions import DEPTH, Expressions, Term, arrays, constant, shapes
from tensorflow_hs.testing.outcomes import outcome_of
from tensorflow_hs.testing.results import difference_past_rounding
from tensorflow_hs.testing.script import Script, array_source, hs
from tensorflow_hs.testing.searching import search
from tensorflow_hs.testing.trial import direction
from tensorflow_hs.testing.uses import OpLike, drawable
from tensorflow_hs.transforms.rewriting import rewrite

Rule = Callable[[Expr], "TensorLike | None"]

ARITHMETIC = ("Add", "Mul", "Sub", "Neg", "RealDiv", "Square", "Sqrt", "Exp", "Log", "Tanh")
NUDGE = 1 / 64


def check_rewrite(rule: Rule, *, ops: Iterable[OpLike] | None = None, examples: int = 300) -> None:
    """Checks that a rule for `rewrite` changes neither the values nor the gradients of drawn expressions.

    Their leaves are placeholders, often used twice, and constants, often 0 or 1. A difference that rounding can cause
    is allowed, and so is any where the expression itself gives NaN or infinity.

    Args:
        rule: Takes an `Expr`, and gives a tensor to put in its place, or None to keep it.
        ops: The ops to make the expressions of, as for `tensors`. Name those that the rule looks for, and few others.
            By default they are Add, Mul, Sub, Neg, RealDiv, Square, Sqrt, Exp, Log and Tanh.
        examples: How many expressions to draw. A rule for a rare pattern needs more.

    Raises:
        AssertionError: With the smallest expression that the rule gets wrong, or if the rule changed none.

    Example:
        >>> import tensorflow_hs as hs
        >>> from tensorflow_hs import testing
        >>> def swap(e):
        ...     match e:
        ...         case hs.Expr("Mul", (a, b)):
        ...             return b * a
        >>> testing.check_rewrite(swap, ops=["Mul"], examples=10)
    """
    kinds, changed = drawable(ARITHMETIC if ops is None else ops), set[str]()

    @search(examples)
    @given(st.composite(lambda draw: _Drawer(draw, kinds).formulas())())
    def check(formulas: list[_Formula]) -> None:
        if formulas[-1].is_changed_by(rule):
            changed.add(formulas[-1].root.source)
            if formulas[-1].fault_in(rule):
                raise _WrongError(formulas)

    try:
        check()
    except _WrongError as wrong:  # shrinking cannot take the outermost op away, so the parts are tried too
        formula, fault = next((each, fault) for each in wrong.args[0] if (fault := each.fault_in(rule)))
        raise AssertionError(f"The rule is wrong for {formula!r}: {fault}") from None
    if not changed:
        raise AssertionError(
            f"The rule never applied to the {examples} expressions that were drawn, so nothing was checked. "
            "Name in `ops` just the ops that it looks for, or ask for more `examples`."
        )


class _WrongError(Exception):
    """Holds the parts of an expression that the rule gets wrong."""


class _Drawer(Expressions):
    """Draws an expression over the placeholders x0, x1 and so on."""

    def __init__(self, draw: st.DrawFn, ops: Sequence[type[Op] | Op]) -> None:
        super().__init__(draw, ops)
        self.inputs: list[Term] = []
        self.parts: list[Term] = []

    def formulas(self) -> list[_Formula]:
        """The parts of the expression, shortest first, and last the whole."""
        like = self.fresh(np.dtype(self.pick(["f8", "f8", "f4", "f8", "i4"])), self.draw(shapes))
        whole = self.term(like, DEPTH, exactly=False)
        parts = sorted([x for x in self.parts if x.source in whole.source], key=lambda x: len(x.source))
        return [
            _Formula(part, [x for x in self.inputs if re.search(rf"\b{x.source}\b", part.source)], self.script)
            for part in parts
        ]

    def term(self, like: Array, depth: int, *, exactly: bool = True) -> Term:
        self.parts.append(found := super().term(like, depth, exactly=exactly))
        return found

    def leaf(self, like: Array) -> Term:
        alike = [x for x in self.inputs if (x.value.dtype, x.value.shape) == (like.dtype, like.shape)]
        choice = self.draw(st.integers(0, 7))
        if choice > 5 and like.dtype.kind in "fi":
            return constant(np.full_like(like, self.pick([0, 1, 2, 1, 0, -1])))
        if alike and choice > 2:
            return self.latest(alike)
        value = self.draw(arrays(like.dtype, like.shape)) if self.draw(st.booleans()) else like
        shape = (None, *like.shape[1:])[: like.ndim] if self.draw(st.integers(0, 5)) == 5 else like.shape
        name = f"x{len(self.inputs)}"
        self.inputs.append(Term(name, TensorType(like.dtype, shape), value, inputs=frozenset([name])))
        return self.inputs[-1]

    def accepts(self, grown: Term, before: Term) -> bool:
        return True


@dataclass(frozen=True)
class _Formula:
    root: Term
    inputs: Sequence[Term]
    """Its placeholders, each with its feed."""
    script: Script

    def __repr__(self) -> str:
        feeds = ", ".join(f"{x.source} = {array_source(x.value)}{_unknowns(x.type)}" for x in self.inputs)
        return f"{self.root.source} at {feeds}" if feeds else self.root.source

    def _expression(self, placeholders: Sequence[Tensor]) -> Any:
        names = ", ".join(x.source for x in self.inputs)
        return self.script.evaluate(f"lambda {names}: {self.root.source}")(*placeholders)

    def _placeholders(self) -> Any:
        return hs.Build.traverse(lambda x: hs.placeholder(x.type.shape, x.type.dtype), self.inputs)

    def is_changed_by(self, rule: Rule) -> bool:
        y = self._expression(hs.eval_build(self._placeholders()))
        try:
            return isinstance(y, Expr) and not bool(rewrite(rule, y) == y)
        except Error as error:
            raise AssertionError(f"The rule fails on {self!r}: {error}") from error

    @Session.do
    def _program(self, rule: Rule, values: Sequence[Array], *, of_gradients: bool) -> SessionDo[Any]:
        xs = yield from self._placeholders()
        y = rewrite(rule, self._expression(xs))
        fetches = {"value": y}
        if of_gradients:
            floats = {f"gradient by {x.source}": by for x, by in zip(self.inputs, xs) if by.dtype.kind in INEXACT}
            like = self.root.value  # unequal weights, since a plain sum would hide elements that change places
            weights = np.linspace(1, 2, like.size, dtype=like.dtype).reshape(like.shape)
            fetches = yield from hs.gradients(y * weights, floats)
        return (yield from run(fetches, dict(zip(xs, values))))

    def _difference(self, rule: Rule, values: Sequence[Array], *, of_gradients: bool) -> str | None:
        before, after = (self._program(each, values, of_gradients=of_gradients) for each in (lambda _: None, rule))
        wanted, got = (outcome_of(each, session_on("reference")) for each in (before, after))
        if isinstance(wanted["the outcome"], Error):
            return None
        if isinstance(error := got["the outcome"], Error):
            return f"what it gives cannot be {'differentiated' if of_gradients else 'run'}. {error}"
        defined = {place: _where_finite(x, wanted.get(place)) for place, x in got.items()}
        text = difference_past_rounding(defined, wanted, before)
        return text and re.sub(r"result\['(.*?)'\]:(.*?) against", r"with it the \1 is\2, and without it", text) + "."

    def fault_in(self, rule: Rule) -> str | None:
        values = [x.value for x in self.inputs]
        fault = self._difference(rule, values, of_gradients=False)
        if fault or self.root.value.dtype.kind not in INEXACT:
            return fault
        # At a tie, as in `maximum(x, y)` for equal inputs, either side may get the gradient.
        generator = np.random.default_rng(0)
        nudged = [x + NUDGE * direction(generator, x.shape, x.dtype) if x.dtype.kind in INEXACT else x for x in values]
        fault = self._difference(rule, values, of_gradients=True)
        return fault if fault and self._difference(rule, nudged, of_gradients=True) else None


def _unknowns(x: TensorType) -> str:
    return f" fed to a placeholder of {x}" if None in (x.shape or ()) else ""


def _where_finite(got: object, wanted: object) -> object:
    """What was got, but NaN or infinite wherever that is what was wanted."""
    if not (isinstance(got, np.ndarray) and isinstance(wanted, np.ndarray)) or wanted.dtype.kind not in INEXACT:
        return got
    return np.where(np.isfinite(wanted), got, wanted) if got.shape == wanted.shape else got
