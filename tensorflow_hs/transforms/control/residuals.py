"""Residuals are what a gradient needs of the forward pass and cannot work out again: draws, and reads of variables.

A gradient can neither change nor repeat the forward node. So that node gives them as extra outputs from the start, and
a plan drops those that nobody uses.
"""

from __future__ import annotations

from collections.abc import Sequence

from tensorflow_hs.building.tensor import Tensor, Value
from tensorflow_hs.errors import BuildError
from tensorflow_hs.graph.function import FunctionGraph
from tensorflow_hs.graph.op import Effect
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.transforms.tracing import Trace


def _is_unrepeatable(node: NodeDef, references: set[str]) -> bool:
    """A node that takes a reference variable reads it."""
    reads = node.definition.effect is not Effect.NONE or not references.isdisjoint(node.operands)
    return reads and not node.definition.gives_ref


def residuals(trace: Trace, results: Sequence[Tensor], writes: bool) -> list[Value]:
    """The residuals behind some rendered results of a body. If it `writes` nothing, its references stay as they are."""
    nodes = trace.behind(results)
    references = {node.name for node in nodes if writes and node.definition.gives_ref}
    found = [node for node in nodes if not trace.is_outside(node) and _is_unrepeatable(node, references)]
    return [Value(node, index, x) for node in found for index, x in enumerate(node.types)]


def recorded(graph: FunctionGraph) -> dict[str, int]:
    """The place among a function's results of each of its residuals."""
    references = {node.name for node in (*graph.parameters, *graph.nodes) if node.definition.gives_ref}
    places = {name: at for at, name in enumerate(graph.results)}
    unrepeatable = [node for node in graph.nodes if _is_unrepeatable(node, references)]
    return {name: places[name] for node in unrepeatable for name in node.outputs if name in places}


def check_not_through(written: Sequence[int], gradients: Sequence[object]) -> None:
    """What a variable holds may depend on anything that was written to it, and a gradient cannot follow that."""
    if any(gradients[at] is not None for at in written):
        raise BuildError(
            "cannot be differentiated through a read of a variable that it writes. Carry the value from step to "
            "step, put `stop_gradient` round the read, or take the gradient inside the body."
        )
