"""Keeps the branch that a `where` did not take out of the gradient.

The gradient of `where(x > 0, sqrt(x), 0)` at -1 is 0, but the chain rule makes it 0 * NaN. So beside the gradient of
each tensor that reaches `y` only through `where` and elementwise ops goes a count of the uses that each element has.
An element with none passes on an exact 0. A count is an expression, and is rendered only if some term needs it.
"""

from __future__ import annotations

from collections.abc import Sequence

from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.graph.dtypes import FLOAT32
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.ops.base import Elementwise
from tensorflow_hs.ops.comparisons import SelectV2, routed, where
from tensorflow_hs.ops.reductions.sums import broadcast_to, unbroadcast
from tensorflow_hs.ops.shapes import shape_of


class Branches:
    def __init__(self) -> None:
        self.uses: dict[str, Tensor] = {}

    def guarded(
        self, term: Tensor, node: NodeDef, inputs: Sequence[Tensor], at: int, dy: Tensor, first: bool
    ) -> Tensor:
        """A term of an input's gradient, before broadcasting is undone. `first` is whether it is that input's first."""
        op, operand, uses = node.definition, node.operands[at], self.uses.get(node.name)
        if type(op) is SelectV2:
            uses = routed(broadcast_to(FLOAT32.type(1), shape_of(dy)) if uses is None else uses, inputs[0])[at - 1]
        elif uses is None or not isinstance(op, Elementwise):
            self.uses.pop(operand, None)
            return term
        elif term is not dy:
            term = where(uses > 0, to_tensor(term, inputs[at].dtype), 0)
        if first or operand in self.uses:
            uses = unbroadcast(uses, inputs[at], [*inputs[:at], *inputs[at + 1 :]])
            self.uses[operand] = uses if first else self.uses[operand] + uses
        return term
