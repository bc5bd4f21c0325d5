"""One step of training: the gradients of a loss, handed to a minimizer. Haskell: `TensorFlow.Minimize`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from tensorflow_hs.building.context import group, with_control_dependencies, with_name_scope
from tensorflow_hs.building.monad import Build, BuildDo, action
from tensorflow_hs.building.state import get_state, render
from tensorflow_hs.building.tensor import Ref, TensorLike, Value, Variable, not_a_tensor
from tensorflow_hs.errors import BuildError
from tensorflow_hs.graph.op import Effect
from tensorflow_hs.graph.order import ancestors
from tensorflow_hs.graph.records import ControlNode, node_name
from tensorflow_hs.monad.action import checked, is_function
from tensorflow_hs.ops.sources import identity
from tensorflow_hs.ops.variables import as_variable
from tensorflow_hs.transforms.gradients import gradients, listed

Minimizer: TypeAlias = Callable[[Sequence[Variable | Ref], Sequence[Value]], Build[ControlNode]]
"""Any function that takes variables and their gradients, and builds the node that updates them."""


@action
def minimize_with(minimizer: Minimizer, loss: TensorLike, variables: Iterable[Variable | Ref]) -> BuildDo[ControlNode]:
    """The node that takes one step down the sum of `loss`, each time that it is run."""
    chosen = list(dict.fromkeys(x if isinstance(x, Ref) else as_variable(x) for x in listed(variables)))
    if not is_function(minimizer):
        raise not_a_tensor(minimizer, "a minimizer, such as `gradient_descent(0.01)`")
    if not chosen:
        raise BuildError("`minimize_with` got no variables, so its step would do nothing.")
    total = yield from render(loss)
    slopes = yield from gradients(total, chosen)

    # On TensorFlow only inputs order a run. So each gradient waits for every read, and no write can come before one.
    nodes = (yield from get_state()).rendered_node_defs
    reads = [
        ControlNode(node.name)
        for node in ancestors(nodes.by_name.__getitem__, [total.source.name], controls=False)
        if node.definition.effect is Effect.READ or any(nodes[node_name(x)].definition.gives_ref for x in node.operands)
    ]
    copies = Build.traverse(lambda x: render(identity(x)), slopes)
    gate = group([reads, slopes]).bind(lambda done: with_control_dependencies(done, copies))
    gated = yield from with_name_scope("gradients", gate)
    update = minimizer(chosen, gated)
    checked(update, "minimize_with")
    return (yield from update)
