"""Reverse-mode differentiation: one walk from the outputs back to the inputs.

`tape.py` says which tensors the walk sees and where its terms go, and `masking.py` guards the unused side of a `where`.
"""

from __future__ import annotations

from collections.abc import Sequence

from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.errors import Error
from tensorflow_hs.transforms.activity import active_tensors, plus
from tensorflow_hs.transforms.masking import Masks
from tensorflow_hs.transforms.tape import Tape, blamed
from tensorflow_hs.transforms.terms import Backward, fitted, terms


def vjp(ys: Sequence[str], dys: Sequence[Tensor], xs: Sequence[str], tape: Tape) -> list[Tensor | None]:
    """Given the gradients `dys` of the tensors `ys`, that of each of `xs`, or None where nothing flows back.

    In reverse creation order every user of a node comes before it, so its total is complete when its turn comes.
    """
    active, masks = active_tensors(tape.nodes, xs), Masks()
    totals: dict[str, Tensor] = {}
    for y, dy in zip(ys, dys):
        if y in active:
            totals[y] = plus(totals.get(y), dy)
    for node in reversed(tape.nodes):
        if active.isdisjoint(node.operands) or totals.keys().isdisjoint(outputs := node.outputs):
            continue
        tape.blame(node)
        try:
            d_outputs, wanted = list(map(totals.get, outputs)), [name in active for name in node.operands]
            step = Backward(node, d_outputs, [tape.values[name] for name in outputs], tape.inputs(node), wanted)
            for at, term in masks.guarded(terms(step), step, totals):
                name = node.operands[at]
                totals[name] = tape.keep(plus(totals.get(name), fitted(term, step, at)))
        except Error as error:
            raise blamed(error, node) from None
    return [totals.get(x) for x in xs]
