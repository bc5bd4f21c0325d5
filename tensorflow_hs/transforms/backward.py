"""Reverse-mode differentiation: one walk from the outputs back to the inputs.

`tape.py` says which tensors the walk sees and where its terms go, and `masking.py` guards the unused side of a `where`.
"""

from __future__ import annotations

from collections.abc import Sequence

from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.transforms.activity import active_tensors, plus
from tensorflow_hs.transforms.masking import Masks
from tensorflow_hs.transforms.tape import Tape
from tensorflow_hs.transforms.terms import Backward, fitted, terms


def vjp(ys: Sequence[str], dys: Sequence[Tensor], xs: Sequence[str], tape: Tape) -> list[Tensor | None]:
    """Given the gradients `dys` of the tensors `ys`, that of each of `xs`, or None where nothing flows back.

    In reverse creation order every user of a node comes before it, so its total is complete when its turn comes.
    """
    active, masks = active_tensors(tape.nodes, xs), Masks()
    totals: dict[str, Tensor] = {}

    def add(name: str, term: Tensor) -> None:
        totals[name] = tape.keep(plus(totals.get(name), term))

    for y, dy in zip(ys, dys):
        if y in active:
            with tape.blaming(tape.node_of(y)):
                add(y, dy)
    for node in reversed(tape.nodes):
        d_outputs = [totals.get(name) for name in node.outputs]
        wanted = [name in active for name in node.operands]
        if any(wanted) and any(dy is not None for dy in d_outputs):
            with tape.blaming(node):
                step = Backward(node, d_outputs, tape.outputs(node), tape.inputs(node), wanted)
                for at, term in masks.guarded(terms(step), step, totals):
                    add(node.operands[at], fitted(term, node.definition, step.inputs, at))
    return [totals.get(x) for x in xs]
