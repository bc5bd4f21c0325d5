"""Finds what to train by looking at the graph, so that no one keeps a list of variables."""

from __future__ import annotations

from tensorflow_hs.building.monad import BuildDo, action
from tensorflow_hs.building.state import render
from tensorflow_hs.building.tensor import Ref, TensorLike, Variable, output_of
from tensorflow_hs.graph.dtypes import INEXACT
from tensorflow_hs.graph.order import SERIAL
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.ops.assignment import Declaration
from tensorflow_hs.train.updates import SLOT
from tensorflow_hs.transforms.capture import outer_of

TRAINABLE = "_trainable"
"""The attribute that is False on a variable which is to be left out."""


@action
def trainable_variables(loss: TensorLike) -> BuildDo[list[Variable | Ref]]:
    """The variables that a loss is computed from, in the order that they were made.

    It leaves out integers, minimizers' slots, the moving statistics of `layers.batch_norm`, and any other variable
    that was made with `params=op_attr("_trainable", False)`.

    Args:
        loss: Any tensor.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.eval_build(hs.layers.batch_norm(1, name="n").bind(lambda norm: hs.trainable_variables(norm([[1.0]]))))
        [<Variable 'n/scale': float32[1]>, <Variable 'n/offset': float32[1]>]
    """
    todo, behind = [(yield from render(loss)).source], {}
    for node in todo:  # which grows meanwhile
        if id(node) not in behind:
            behind[id(node)] = node
            todo += [outer] if (outer := outer_of(node)) else node.parents  # in a body, variables come from outside
    return list(dict.fromkeys(map(variable_of, sorted(filter(is_trainable, behind.values()), key=SERIAL))))


def variable_of(node: NodeDef) -> Variable | Ref:
    output = output_of(node)
    return output if isinstance(output, Ref) else Variable(output)


def is_trainable(node: NodeDef) -> bool:
    """Whether the node is a variable that training should move."""
    op = node.definition
    if not isinstance(op, Declaration) or op.content.dtype.kind not in INEXACT:
        return False
    return SLOT not in node.attr and bool(node.attr.get(TRAINABLE, True))
