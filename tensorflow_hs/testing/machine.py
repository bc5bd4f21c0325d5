"""A session, held step by step against a dict of arrays."""

from __future__ import annotations

import contextlib
from typing import Any, ClassVar

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, invariant, rule

from tensorflow_hs.building.context import with_control_dependencies, with_device, with_name_scope
from tensorflow_hs.building.monad import Build
from tensorflow_hs.building.state import get_state, render
from tensorflow_hs.building.tensor import Ref, Tensor, TensorLike, Variable
from tensorflow_hs.errors import BuildError, RunError
from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.ops import references
from tensorflow_hs.ops import variables as resources
from tensorflow_hs.ops.random import random_normal
from tensorflow_hs.ops.sources import identity, placeholder
from tensorflow_hs.session.monad import Session, SessionDo, run
from tensorflow_hs.testing.closeness import as_result, difference
from tensorflow_hs.testing.engines import session_on
from tensorflow_hs.testing.expressions import arrays

AnyVariable = Variable | Ref

_amounts = st.integers(-9, 9)
_values = st.tuples(st.sampled_from(["f4", "i4", "f8"]).map(np.dtype), st.sampled_from([(), (2,), (2, 3)])).flatmap(
    lambda kind: arrays(*kind)
)


class _PlannedError(Exception):
    """The failure that a rule causes on purpose."""


class SessionMachine(RuleBasedStateMachine):
    """A hypothesis state machine that makes, writes and reads variables, with failures and rollbacks in between.

    After each step, every variable in `self.session` must hold what the dict `self.model` says. A subclass may set
    `engine`, and add rules that draw from the bundle `SessionMachine.variables`, act on the session and update the
    model. For pytest to find it, write `TestSession = SessionMachine.TestCase`.

    Example:
        >>> from hypothesis import settings, stateful
        >>> from tensorflow_hs import testing
        >>> brief = settings(max_examples=2, stateful_step_count=5, deadline=None)
        >>> stateful.run_state_machine_as_test(testing.SessionMachine, settings=brief)
    """

    engine: ClassVar[str] = "auto"
    variables: Bundle[AnyVariable] = Bundle("variables")

    def __init_subclass__(cls) -> None:
        cls.TestCase.settings = SessionMachine.TestCase.settings

    def __init__(self) -> None:
        super().__init__()
        self.session = session_on(self.engine)
        self.model: dict[AnyVariable, Array] = {}

    def teardown(self) -> None:
        """Closes the session."""
        self.session.close()

    def _filled(self, variable: AnyVariable, amount: int) -> Array:
        return np.full_like(self.model[variable], amount)

    def _names(self) -> list[str]:
        return list(self.session.perform(get_state()).rendered_node_defs)

    @rule(target=variables, value=_values, is_ref=st.booleans())
    def make(self, value: Array, is_ref: bool) -> AnyVariable:
        """A new variable of either kind holds its initial value."""
        made: AnyVariable = self.session.perform((references if is_ref else resources).initialized_variable(value))
        self.model[made] = value
        return made

    @rule(variable=variables, amount=_amounts, adds=st.booleans())
    def write(self, variable: AnyVariable, amount: int, adds: bool) -> None:
        """The value is fed, and the caller may do as it likes with that array afterwards."""
        value = self._filled(variable, amount)
        fed = self.session.perform(placeholder(value.shape, value.dtype))
        self.session.run(self.session.perform(_write(variable, fed, adds)), {fed: value})
        self.model[variable] = np.asarray(self.model[variable] + value) if adds else value.copy()
        value[...] = 99

    @rule(variable=variables, amount=_amounts, times=st.integers(1, 5))
    def read_round_a_write(self, variable: AnyVariable, amount: int, times: int) -> None:
        """In one run, a read comes before a write, unless it depends on it."""
        value = self._filled(variable, amount)
        step = self.session.perform(_write(variable, value, adds=True))
        later = self.session.perform(with_control_dependencies(step, render(identity(_read(variable)))))
        for _ in range(times):
            after, before = self.session.run((later, _read(variable)))
            if self.engine != "tensorflow":  # there only inputs order a run
                _expect(before, self.model[variable], "A read beside a write")
            self.model[variable] = np.asarray(self.model[variable] + value)
            _expect(after, self.model[variable], "A read that depends on a write")

    @rule(value=_values)
    def fail_to_build(self, value: Array) -> None:
        """Nothing is left of an action that fails before it runs anything."""
        before = self._names()
        made = self.session.perform(_failing(resources.initialized_variable(value)).attempt()).failure().args[0]
        if (after := self._names()) != before:
            raise AssertionError(f"A failed action left the nodes {after[len(before) :]} in the graph.")
        with contextlib.suppress(BuildError):
            if made not in self.model:
                self.session.run(made)
                raise AssertionError(f"{made} can be read, though the action that made it was rolled back.")

    @rule(target=variables, variable=variables, amount=_amounts)
    def fail_after_a_run(self, variable: AnyVariable, amount: int) -> AnyVariable:
        """A run commits what came before it. What came after goes, and so do the scope and the device."""
        value = self._filled(variable, amount)

        @Session.do
        def block() -> SessionDo[tuple[Variable, str]]:
            kept = yield from resources.initialized_variable(value)
            yield from run((yield from _write(variable, value, adds=False)))
            return kept, (yield from placeholder([])).source.name

        kept, lost = self.session.perform(_failing(block()).attempt()).failure().args[0]
        state = self.session.perform(get_state())
        if lost in state.rendered_node_defs or state.current_scope or state.default_device:
            raise AssertionError(f"A failure left the node {lost!r}, its scope or its device in {state}.")
        self.model[variable] = self.model[kept] = value
        found: Variable = kept
        return found

    @rule(variable=variables)
    def fail_to_run(self, variable: AnyVariable) -> None:
        """A write that lacks its feed is refused, and changes nothing."""
        step = self.session.perform(_write(variable, self.session.perform(placeholder(None, variable.dtype)), False))
        with contextlib.suppress(RunError):
            self.session.run(step)
            raise AssertionError("A write ran without the feed that it needs.")

    @rule()
    def draw_twice(self) -> None:
        """One action makes a new random op each time, and each of those draws anew in each run."""
        pair = self.session.perform(Build.replicate(2, random_normal([4])))
        draws = [x.tobytes() for _ in range(2) for x in self.session.run(pair)]
        if len(set(draws)) < len(draws):
            raise AssertionError(f"Two runs of the random ops {pair} gave only {len(set(draws))} different draws of 4.")

    @invariant()
    def variables_hold_what_the_model_says(self) -> None:
        """Checked after each step."""
        for variable, found in zip(self.model, self.session.run(list(self.model))):
            _expect(found, self.model[variable], repr(variable))
            if isinstance(found, np.ndarray):
                found[...] = 99  # what a run returns is the caller's


SessionMachine.TestCase.settings = settings(deadline=None, stateful_step_count=20)


def _read(variable: AnyVariable) -> Tensor:
    return variable if isinstance(variable, Ref) else resources.read_value(variable)


def _write(variable: AnyVariable, value: TensorLike, adds: bool) -> Build[object]:
    if isinstance(variable, Ref):
        return (references.assign_add if adds else references.assign)(variable, value)
    return (resources.assign_add if adds else resources.assign)(variable, value)


def _failing(action: Any) -> Any:
    """Runs the action in a scope and on a device, and then raises an error that holds its result."""

    def fail(result: object) -> None:
        raise _PlannedError(result)

    return with_name_scope("failing", with_device("/cpu:0", action.map(fail)))


def _expect(found: object, wanted: Array, what: str) -> None:
    if text := difference(as_result(found), wanted):
        raise AssertionError(f"{what} differs from the model: {text}.")
