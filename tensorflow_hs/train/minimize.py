"""One step of training: the gradients of a loss, handed to a minimizer. Haskell: `TensorFlow.Minimize`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from tensorflow_hs.building.context import group, with_control_dependencies, with_name_scope
from tensorflow_hs.building.monad import Build, BuildDo, action
from tensorflow_hs.building.state import get_state, render
from tensorflow_hs.building.tensor import Ref, Tensor, TensorLike, Value, Variable, not_a_tensor, rendered
from tensorflow_hs.errors import BuildError
from tensorflow_hs.graph.op import Effect
from tensorflow_hs.graph.order import ancestors
from tensorflow_hs.graph.records import ControlNode, node_name
from tensorflow_hs.monad.action import checked, is_function
from tensorflow_hs.ops.assignment import Declaration
from tensorflow_hs.ops.sources import identity
from tensorflow_hs.ops.variables import as_variable
from tensorflow_hs.train.trainable import is_trainable
from tensorflow_hs.transforms.gradients import gradients, listed

Minimizer: TypeAlias = Callable[[Sequence[Variable | Ref], Sequence[Value]], Build[ControlNode]]
"""Any function that takes variables and their gradients, and builds the node that updates them."""

Variables: TypeAlias = Iterable[Variable | Ref] | Mapping[Any, Variable | Ref]


@action
def minimize_with(minimizer: Minimizer, loss: TensorLike, variables: Variables) -> BuildDo[ControlNode]:
    """The node that takes one step down the sum of `loss`, each time that it is run.

    Each call makes slots of its own. To train the same variables in several graphs or in a loop, use `optimizer`.

    Args:
        minimizer: The rule for a step, such as `adam(0.01)`.
        loss: What to make smaller.
        variables: A list of those to move; or a dict such as `variables_of` gives, of which the trainable ones move.

    Example:
        >>> import tensorflow_hs as hs
        >>> with hs.open_session() as s:
        ...     x = s.perform(hs.initialized_variable(1.0))
        ...     s.run(s.perform(hs.minimize_with(hs.gradient_descent(0.25), hs.read_value(x) ** 2, [x])))
        ...     s.run(x)
        np.float32(0.5)
    """
    chosen = list(to_train("minimize_with", minimizer, variables))
    total = yield from render(loss)
    slopes = yield from gradients(total, chosen)
    nodes = (yield from get_state()).rendered_node_defs
    reads = [
        ControlNode(node.name)
        for node in ancestors(nodes.by_name.__getitem__, [total.source.name], controls=False)
        if node.definition.effect is Effect.READ or any(nodes[node_name(x)].definition.gives_ref for x in node.operands)
    ]
    return (yield from step(minimizer, chosen, slopes, reads))


@action
def step(
    minimizer: Minimizer, variables: Sequence[Variable | Ref], slopes: Sequence[Tensor], reads: Sequence[ControlNode]
) -> BuildDo[ControlNode]:
    """Hands the gradients to the minimizer.

    On TensorFlow only inputs order a run. So each gradient waits for the others and for `reads`, and no write can
    come before one of them.
    """
    copies = Build.traverse(lambda x: render(identity(x)), slopes)
    gate = group([reads, slopes]).bind(lambda done: with_control_dependencies(done, copies))
    gated = yield from with_name_scope("gradients", gate)
    update = minimizer(variables, gated)
    checked(update, "minimize_with")
    return (yield from update)


def to_train(function: str, minimizer: Minimizer, variables: Variables) -> dict[Variable | Ref, Any]:
    """Each variable that is to move, once, with its key in a dict or its place in a list."""
    given = variables.items() if isinstance(variables, Mapping) else enumerate(listed(variables))
    chosen: dict[Variable | Ref, Any] = {}
    for key, x in given:
        variable = x if isinstance(x, Ref) else as_variable(x)
        node = rendered(variable)[0]
        if not isinstance(variables, Mapping) or not isinstance(node.definition, Declaration) or is_trainable(node):
            chosen.setdefault(variable, key)
    if not is_function(minimizer):
        raise not_a_tensor(minimizer, "a minimizer, such as `gradient_descent(0.01)`")
    if not chosen:
        raise BuildError(f"`{function}` got no variables to train, so its step would do nothing.")
    return chosen
