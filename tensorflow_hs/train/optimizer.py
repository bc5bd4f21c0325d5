"""An optimizer is a minimizer whose slots are made once, so that every step that is built with it shares them.

A minimizer, a user's too, makes its slots as any action makes variables. The graph is a value, so a step can be built
as a rehearsal and taken back. `optimizer` keeps only the variables of a first rehearsal. Each step keeps all but the
variables of its own, and puts the optimizer's in their place.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.context import with_name_scope
from tensorflow_hs.building.draft import Draft
from tensorflow_hs.building.importing import add_graph_def
from tensorflow_hs.building.monad import Build, BuildDo, action, edit
from tensorflow_hs.building.state import add_initializer, get_state, modify_state
from tensorflow_hs.building.tensor import Ref, TensorLike, Value, Variable, not_a_tensor, rendered
from tensorflow_hs.errors import BuildError
from tensorflow_hs.graph.chain import Chain
from tensorflow_hs.graph.linking import linked
from tensorflow_hs.graph.order import ancestors
from tensorflow_hs.graph.records import ControlNode, GraphDef, NodeDef, Output, node_name
from tensorflow_hs.ops.assignment import Declaration
from tensorflow_hs.ops.fills import filled_like
from tensorflow_hs.ops.sources import identity
from tensorflow_hs.ops.variables import read_value
from tensorflow_hs.train.minimize import Minimizer, Variables, minimize_with, step, to_train
from tensorflow_hs.train.trainable import variable_of
from tensorflow_hs.transforms.capture import outer_of
from tensorflow_hs.transforms.gradients import listed


@dataclass(frozen=True, repr=False)
class Optimizer:
    """A minimizer, the variables that it moves, and the one set of slots that it remembers with. See `optimizer`."""

    minimizer: Minimizer
    variables: tuple[Variable | Ref, ...]
    slots: tuple[Variable | Ref, ...]
    keys: tuple[Any, ...]
    """Where each variable was in the dict or the list that it came in."""

    def minimize(self, loss: TensorLike) -> Build[ControlNode]:
        """The node that takes one step down the sum of `loss`, each time that it is run."""
        return minimize_with(self._with_slots, loss, self.variables)

    @action
    def apply(self, gradients: Iterable[TensorLike] | Mapping[Any, TensorLike]) -> BuildDo[ControlNode]:
        """The node that takes one step with these gradients, each time that it is run.

        Args:
            gradients: One for each of `variables`, in a list; or a dict, if the variables came in one.
        """
        if isinstance(gradients, Mapping):
            if absent := [key for key in self.keys if key not in gradients]:
                raise BuildError(
                    f"There is no gradient under the key {absent[0]!r}. "
                    "Give `optimizer` and `gradients` the same dict of variables, or both a list."
                )
            gradients = [gradients[key] for key in self.keys]
        given = listed(gradients)
        if len(given) != len(self.variables):
            raise BuildError(f"The optimizer moves {len(self.variables)} variables, but got {len(given)} gradients.")
        slopes = [identity(to_tensor(slope, x.dtype)) for slope, x in zip(given, self.variables)]
        return (yield from step(self._with_slots, list(self.variables), slopes, []))

    @action
    def _with_slots(self, variables: Sequence[Variable | Ref], gradients: Sequence[Value]) -> BuildDo[ControlNode]:
        scope = f"Step_{len((yield from get_state()).rendered_node_defs)}"  # so that no name in it is taken
        built = yield from _rehearse(with_name_scope(scope, self.minimizer(variables, gradients)))
        owned = [rendered(slot)[0] for slot in self.slots]
        if built.slots and [x.types for x in built.slots] != [x.types for x in owned]:
            raise BuildError("The minimizer makes other variables now than it did when its optimizer was made.")

        def add(draft: Draft) -> ControlNode:
            names = {fresh.name: draft.own(slot).name for fresh, slot in zip(built.slots, owned)}
            for node in built.step:
                if outer := outer_of(node):  # in a body, this is how a tensor from outside appears
                    names[node.name] = draft.own(outer).name
                elif node.name not in names:
                    inputs = [x.replace(name := node_name(x), names.get(name, name), 1) for x in node.input]
                    draft.insert(linked(replace(node, input=inputs), draft.lookup, len(draft)))
            return ControlNode.of(draft.lookup(built.result.name))

        yield from modify_state(lambda state: replace(state, summaries=built.summaries))
        return (yield from edit(add))

    def __repr__(self) -> str:
        return f"<Optimizer of {len(self.variables)} variables, with {len(self.slots)} slots>"


@action
def optimizer(minimizer: Minimizer, variables: Variables) -> BuildDo[Optimizer]:
    """Makes a minimizer's slots once, for training the same variables in several graphs, in a loop or in a function.

    Args:
        minimizer: The rule for a step, such as `adam(0.01)`.
        variables: A list of those to move; or a dict such as `variables_of` gives, of which the trainable ones move.

    Example:
        >>> import tensorflow_hs as hs
        >>> with hs.open_session() as s:
        ...     w = s.perform(hs.initialized_variable(0.0))
        ...     optimizer = s.perform(hs.optimizer(hs.momentum(1.0, 0.5), [w]))
        ...     s.run(s.perform(optimizer.minimize(8 * hs.read_value(w))))
        ...     s.run(s.perform(optimizer.apply([0.0])))  # half of the velocity is left
        ...     s.run(w)
        np.float32(-12.0)
    """
    chosen = to_train("optimizer", minimizer, variables)
    zeros = [filled_like(x if isinstance(x, Ref) else read_value(x), 0) for x in chosen]
    built = yield from _rehearse(step(minimizer, list(chosen), zeros, []))
    yield from add_graph_def(GraphDef(built.setup))
    yield from Build.traverse(add_initializer, map(ControlNode, built.initializers))
    return Optimizer(minimizer, tuple(chosen), tuple(map(variable_of, built.slots)), tuple(chosen.values()))


class _Rehearsal(NamedTuple):
    """What a minimizer's action would add to the graph."""

    result: ControlNode
    slots: list[NodeDef]
    initializers: list[str]
    summaries: Chain[Output]
    setup: list[NodeDef]
    """The nodes that the slots and their initializers need."""
    step: list[NodeDef]
    """The other nodes, and those of the setup that they need too."""


@Build.do
def _rehearse(update: Build[ControlNode]) -> BuildDo[_Rehearsal]:
    before = yield from get_state()
    result = yield from update
    after = yield from get_state()
    yield from modify_state(lambda _: before)
    if not isinstance(result, ControlNode):
        raise not_a_tensor(result, "a ControlNode from the minimizer, such as `group` gives")

    old, graph = before.rendered_node_defs, after.rendered_node_defs
    made = list(islice(reversed(graph.in_order), len(graph) - len(old)))[::-1]

    def behind(names: Iterable[str]) -> list[NodeDef]:
        return [node for node in ancestors(graph.__getitem__, names, old) if node.name not in old]

    slots = [node for node in made if isinstance(node.definition, Declaration)]
    initializers = list(after.initialization_nodes)[len(before.initialization_nodes) :]
    setup = behind([*(node.name for node in slots), *initializers])
    others = {node.name for node in made} - {node.name for node in setup}
    return _Rehearsal(result, slots, initializers, after.summaries, setup, behind(others))
