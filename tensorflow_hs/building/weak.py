"""A Python number that is passed to a body becomes a tensor, and still takes the dtype of what it meets.

Its stand-in is *weakly typed*, as JAX says: where it meets another dtype it is cast, and that is noted. Whoever builds
the body then builds it once more if the number should have been wider from the start.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, final

import numpy as np

from tensorflow_hs.building.application import Application, Operand
from tensorflow_hs.building.tensor import Expr, Tensor, to_expr
from tensorflow_hs.errors import DTypeError
from tensorflow_hs.graph.dtypes import INEXACT, INT32, INT64, INTEGERS, DType, is_wide, keeps_kind
from tensorflow_hs.graph.op import BUILT_IN
from tensorflow_hs.graph.typed_op import typed_op
from tensorflow_hs.origin import caller


@final
class Weak(Expr):
    """A number's stand-in, or what is computed from such numbers alone."""

    __slots__ = ("met", "wide")
    met: tuple[set[DType], ...]
    """For each of those numbers, the dtypes that it has met."""
    wide: Tensor | None
    """The same in 64 bits, for a number that no body will be built again for."""

    def __init__(self, x: Tensor, met: Iterable[set[DType]], wide: Tensor | None = None) -> None:
        super().__init__(x.source, x.index, x.type)
        object.__setattr__(self, "met", tuple({id(each): each for each in met}.values()))
        object.__setattr__(self, "wide", wide)

    def meeting(self, dtype: DType) -> Tensor:
        """In another dtype. If that would lose its kind it stays as it is, for the op to refuse."""
        if dtype == self.type.dtype or not keeps_kind(self.type.dtype, dtype):
            return self
        if self.wide is not None and dtype.kind in INTEGERS and not np.can_cast(self.type.dtype, dtype):
            return self  # no one could check that it fits
        # A product of integers soon outgrows 32 bits, which Python's would not have minded.
        may_overflow = self.type.dtype == INT32 and dtype.kind in INEXACT and self.op in ("Mul", "Pow", "Square")
        for each in self.met:
            each.update([dtype, INT64] if may_overflow else [dtype])
        x = self.wide if self.wide is not None and is_wide(dtype) else self
        typed = typed_op(BUILT_IN["Cast"].from_attrs({"DstT": dtype}), [x.type])
        return Weak(Expr(Application(typed, [x], caller()), 0, typed.types[0]), self.met, self.wide)


def weak_if_numbers(
    y: Expr, application: Application, again: Callable[[list[Any]], Expr], given: Sequence[Any]
) -> Expr:
    """An op's output, which is weak if the op computes it from numbers alone. Indices and conditions do not count.

    `again` applies the op to other inputs than those that it was `given`.
    """
    op, kind = application.definition, None if y.dtype is None else y.dtype.kind
    if op.type_name == "Cast" or not kind or not (kind in INEXACT or (kind == "i" and op.broadcasts)):
        return y
    counted = INEXACT if kind in INEXACT else "i"
    operands = [x for x in application.inputs if x.type.dtype is None or x.type.dtype.kind in counted + "V"]
    weak = [x for x in operands if isinstance(x, Weak)]
    if not weak or not all(map(_is_number, operands)):
        return y
    if all(x.met for x in weak):
        return Weak(y, [each for x in weak for each in x.met])
    if all(x.wide is not None for x in weak):
        with suppress(DTypeError):  # a literal that was rounded already
            return Weak(y, (), again(list(map(widest_form, given))))
    return y


def widest_form(x: Any) -> Any:
    """A number from a branch in 64 bits. Anything else is as it is."""
    return to_expr(x.wide) if isinstance(x, Weak) and x.wide is not None else x


def _is_number(x: Operand) -> bool:
    return isinstance(x, Weak) or (getattr(x.source.definition, "literal", False) and x.type.shape == ())
