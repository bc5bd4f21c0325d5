"""Keeps the side that a `where` did not take out of the gradient.

The gradient of `where(x > 0, sqrt(x), 0)` at -1 is 0, but the chain rule makes it 0 * NaN. So beside the gradient of
each tensor that reaches `y` only through `where`, elementwise ops and ops that move data goes a count of the uses that
each element has. An element with none passes on an exact 0. A count is an expression, rendered only if a term needs it.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping

from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.ops.base import Elementwise
from tensorflow_hs.ops.casting import cast
from tensorflow_hs.ops.comparisons import SelectV2, not_equal, where
from tensorflow_hs.ops.fills import filled_like
from tensorflow_hs.transforms.activity import passes_each_on, plus
from tensorflow_hs.transforms.terms import Backward, fitted, terms


class Masks:
    def __init__(self) -> None:
        self.uses: dict[str, Tensor] = {}
        """In the dtype and shape of the tensor. One that has a gradient and no entry here is used throughout."""

    def guarded(
        self, found: Mapping[int, Tensor], step: Backward, totals: Container[str]
    ) -> Iterable[tuple[int, Tensor]]:
        """A node's terms, each made 0 where the output is unused. `totals` has the tensors that have a term already."""
        if not self.uses and not isinstance(step.node.definition, SelectV2):
            return found.items()
        return self._masked(found, step, totals)

    def _masked(
        self, found: Mapping[int, Tensor], step: Backward, totals: Container[str]
    ) -> Iterator[tuple[int, Tensor]]:
        node, counts = step.node, self._counts(step)
        for at, term in found.items():
            operand = node.operands[at]
            if at not in counts:
                self.uses.pop(operand, None)
            elif operand in self.uses or operand not in totals:
                self.uses[operand] = plus(self.uses.get(operand), fitted(counts[at], step, at))
            if at in counts and isinstance(node.definition, Elementwise) and term is not step.dys[0]:
                term = where(not_equal(self.uses[node.name], 0), term, 0)
            yield at, term

    def _counts(self, step: Backward) -> Mapping[int, Tensor]:
        """The uses that a node makes of its inputs, if it may leave some elements unused."""
        node, op = step.node, step.node.definition
        counted = isinstance(op, SelectV2) or not self.uses.keys().isdisjoint(node.outputs)
        if not counted or any(x.dtype is None for x in step.inputs):
            return {}
        if isinstance(op, Elementwise):
            return {at: cast(self.uses[node.name], x.dtype) for at, x in enumerate(step.inputs) if step.wanted[at]}
        if (
            isinstance(op, SelectV2) or op.moves_data or passes_each_on(op)
        ):  # its rule only rearranges, so it takes counts back too
            uses = [dy if dy is None else self.uses.get(y, filled_like(dy, 1)) for y, dy in zip(node.outputs, step.dys)]
            return terms(step._replace(dys=uses))
        return {}
