"""An optimizer is a minimizer whose slots are made once, so that every step that is built with it shares them.

A minimizer, a user's too, makes its slots as any action makes variables. So `optimizer` builds one step on trial and
keeps only those variables; and whenever a later step asks for a new variable, it is handed the next of them.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.importing import add_graph_def
from tensorflow_hs.building.monad import Build, BuildDo, action
from tensorflow_hs.building.state import add_initializer, get_state, modify_state
from tensorflow_hs.building.tensor import Ref, TensorLike, Value, Variable, tensor_node_name
from tensorflow_hs.errors import BuildError
from tensorflow_hs.graph.order import ancestors
from tensorflow_hs.graph.records import ControlNode, GraphDef
from tensorflow_hs.graph.state import GraphState
from tensorflow_hs.monad.action import Action, checked
from tensorflow_hs.monad.instructions import Do, Transition
from tensorflow_hs.monad.interpreter import Frame, Interpreter, inside
from tensorflow_hs.ops import references
from tensorflow_hs.ops.assignment import Declaration
from tensorflow_hs.ops.fills import filled_like
from tensorflow_hs.ops.variables import create_variable, initialized_variable, read_value, variable
from tensorflow_hs.origin import Origin
from tensorflow_hs.train.minimize import Minimizer, Variables, minimize_with, step, to_train
from tensorflow_hs.transforms.gradients import listed

A = TypeVar("A")

_Answer: TypeAlias = Callable[[Build[Variable | Ref]], Build[Variable | Ref]]
"""Gives the action to run in the place of one that makes a variable."""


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
        slopes = [to_tensor(slope, x.dtype) for slope, x in zip(given, self.variables)]
        return (yield from step(self._with_slots, list(self.variables), slopes, []))

    @action
    def _with_slots(self, variables: Sequence[Variable | Ref], gradients: Sequence[Value]) -> BuildDo[ControlNode]:
        unused = list(reversed(self.slots))

        def next_slot(_: Build[Variable | Ref]) -> Build[Variable | Ref]:
            if not unused:
                raise BuildError(f"The minimizer made {len(self.slots)} variables at first, and now asks for more.")
            return Build.from_value(unused.pop())

        before = yield from get_state()
        update = yield from _answering(next_slot, self.minimizer(variables, gradients))
        after = yield from get_state()
        nodes = ancestors(after.rendered_node_defs.__getitem__, [update.name], before.rendered_node_defs)
        made = (x for x in nodes if isinstance(x.definition, Declaration) and x.name not in before.rendered_node_defs)
        if any(made) or len(after.initialization_nodes) > len(before.initialization_nodes):
            raise BuildError(
                "The minimizer makes or initializes a variable by hand, so its slots would start afresh for each step "
                "that is built. Make them with `initialized_variable`."
            )
        return update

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
    slots: list[Variable | Ref] = []

    def remember(slot: Variable | Ref) -> Variable | Ref:
        slots.append(slot)
        return slot

    before = yield from get_state()
    zeros = [filled_like(x if isinstance(x, Ref) else read_value(x), 0) for x in chosen]
    yield from _answering(lambda make: _answering(None, make).map(remember), step(minimizer, list(chosen), zeros, []))
    trial = yield from get_state()
    yield from modify_state(lambda _: before)

    initializers = list(trial.initialization_nodes)[len(before.initialization_nodes) :]
    needed = ancestors(trial.rendered_node_defs.__getitem__, [*map(tensor_node_name, slots), *initializers])
    yield from add_graph_def(GraphDef(node for node in needed if node.name not in before.rendered_node_defs))
    yield from Build.traverse(add_initializer, map(ControlNode, initializers))
    return Optimizer(minimizer, tuple(chosen), tuple(slots), tuple(chosen.values()))


def _answering(answer: _Answer | None, action: Build[A]) -> Build[A]:
    """The action, with each variable that it would make left to `answer`."""

    def run(state: GraphState, origin: Origin | None) -> tuple[A, GraphState]:
        interpreter = _Answering(state, origin, answer)
        return interpreter.run(inside(Build, checked(action, "minimize_with"))), interpreter.state

    return Build(Transition(run))


class _Answering(Interpreter[GraphState]):
    MAKERS = tuple(
        inspect.unwrap(make)
        for make in (
            variable,
            initialized_variable,
            create_variable,
            references.variable,
            references.initialized_variable,
        )
    )

    def __init__(self, state: GraphState, origin: Origin | None, answer: _Answer | None) -> None:
        super().__init__(state)
        self.origin = origin
        self.answer = answer

    def transition(self, transition: Transition, origin: Origin | None) -> Any:
        return super().transition(transition, origin or self.origin)

    def _resume(
        self, stack: list[Frame], frame: Frame, resume: Callable[[Any], Any], reply: Any
    ) -> tuple[Action[Any] | None, Any]:
        match frame.action:
            case Build(_inner_value=Do(function=function)) if self.answer and function in self.MAKERS:
                return self.answer(frame.action), None
        return super()._resume(stack, frame, resume, reply)
