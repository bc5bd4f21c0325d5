"""A Python number that is passed to a body becomes a tensor, and still takes the dtype of what it meets.

Its stand-in is *weakly typed*, as JAX says: where it meets another dtype it is cast, and that is noted. Whoever builds
the body then builds it once more if the number should have been wider from the start.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import final

from tensorflow_hs.building.application import Application, Operand
from tensorflow_hs.building.tensor import Expr, Tensor
from tensorflow_hs.graph.dtypes import INEXACT, DType, is_wide, keeps_kind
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
        for each in self.met:
            each.add(dtype)
        x = self.wide if self.wide is not None and is_wide(dtype) else self
        typed = typed_op(BUILT_IN["Cast"].from_attrs({"DstT": dtype}), [x.type])
        return Weak(Expr(Application(typed, [x], caller()), 0, typed.types[0]), self.met, self.wide)


def weak_if_numbers(y: Expr, application: Application) -> Expr:
    """An op's output, which is weak if the op computes it from numbers alone. Indices and conditions do not count."""
    if Weak not in map(type, application.inputs):
        return y
    op, kind = application.definition, None if y.dtype is None else y.dtype.kind
    if op.type_name == "Cast" or not kind or not (kind in INEXACT or (kind == "i" and op.broadcasts)):
        return y
    counted = INEXACT if kind in INEXACT else "i"
    operands = [x for x in application.inputs if x.type.dtype is None or x.type.dtype.kind in counted + "V"]
    weak = [x for x in operands if isinstance(x, Weak)]
    return Weak(y, [each for x in weak for each in x.met]) if weak and all(map(_is_number, operands)) else y


def _is_number(x: Operand) -> bool:
    return (isinstance(x, Weak) and bool(x.met)) or (
        getattr(x.source.definition, "literal", False) and x.type.shape == ()
    )
