"""Finds what to train by looking at the graph, so that no one keeps a list of variables."""

from __future__ import annotations

from tensorflow_hs.building.monad import BuildDo, action
from tensorflow_hs.building.state import get_state, render
from tensorflow_hs.building.tensor import Ref, TensorLike, Variable, output_of
from tensorflow_hs.graph.dtypes import INEXACT
from tensorflow_hs.graph.order import ancestors
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.ops.assignment import Declaration
from tensorflow_hs.train.updates import SLOT

TRAINABLE = "_trainable"
"""The attribute that is False on a variable which is to be left out."""


@action
def trainable_variables(loss: TensorLike) -> BuildDo[list[Variable | Ref]]:
    """The variables that a loss is computed from, in the order that they were made.

    It leaves out integers, minimizers' slots, the moving statistics of `layers.batch_norm`, and any other variable
    that was made with `params=op_attr("_trainable", False)`.
    """
    total = yield from render(loss)
    graph = (yield from get_state()).rendered_node_defs
    nodes = ancestors(graph.by_name.__getitem__, [total.source.name], controls=False)
    outputs = [output_of(node) for node in nodes if is_trainable(node)]
    return [x if isinstance(x, Ref) else Variable(x) for x in outputs]


def is_trainable(node: NodeDef) -> bool:
    """Whether the node is a variable that training should move."""
    op = node.definition
    if not isinstance(op, Declaration) or op.content.dtype.kind not in INEXACT:
        return False
    return SLOT not in node.attr and bool(node.attr.get(TRAINABLE, True))
