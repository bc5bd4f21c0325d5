"""The functor, applicative and monad laws, on actions that change the state."""

import dataclasses
from typing import TypeVar

import numpy as np
import pytest
from hypothesis import Phase
from hypothesis import strategies as st
from returns.contrib.hypothesis.laws import check_all_laws
from returns.interfaces.container import Container1
from returns.primitives.container import BaseContainer
from returns.primitives.hkt import SupportsKind1
from returns.result import Failure, Result, Success

import tensorflow_hs as hs
from tensorflow_hs import testing

A = TypeVar("A")
Holder = dataclasses.make_dataclass("Holder", ["array"])
BUILDS = testing.builds(st.integers(0, 3), ops=["Neg", "Add"])


class Observed(SupportsKind1["Observed", A], Container1[A]):
    """`BuildT` and `Session` compare by identity. This has their methods, and an `==` that runs both sides."""

    __hash__ = None

    @classmethod
    def from_value(cls, value):
        return cls(cls.kind.from_value(value))

    def map(self, function):
        return type(self)(self._inner_value.map(function))

    def apply(self, container):
        return type(self)(self._inner_value.apply(container._inner_value))

    def bind(self, function):
        return type(self)(self._inner_value.bind(lambda value: function(value)._inner_value))

    def __eq__(self, other):
        return self.outcome() == other.outcome()


class ObservedBuildT(Observed[A], BaseContainer):
    kind = hs.BuildT

    def outcome(self):
        return hs.run_build_t(self._inner_value, Result)


class ObservedSession(Observed[A], BaseContainer):
    kind = hs.Session

    def outcome(self):
        with hs.open_session() as s:
            tally = s.perform(hs.initialized_variable(0, name="tally"))
            return s.perform(self._inner_value), s.perform(hs.get_state()), s.run(tally)


@hs.Session.do
def append_to_the_tally(digit):
    tally = yield from hs.tensor_from_name("tally")
    yield from hs.run_((yield from hs.assign(tally, hs.read_value(tally) * 10 + digit)))


class Forgetful(Observed[A], BaseContainer):
    """A `bind` that drops the state of its first action."""

    kind = hs.Build

    def bind(self, function):
        return Forgetful(
            hs.Build.from_value(None).bind(lambda _: function(hs.eval_build(self._inner_value))._inner_value)
        )

    def outcome(self):
        return hs.run_build(self._inner_value)


def drawn_from(strategy, **settings):
    return {
        "container_strategy": lambda _: strategy,
        "type_strategies": {TypeVar: lambda variable: strategy if variable.__bound__ else st.integers(0, 3)},
        "settings_kwargs": {"max_examples": 25, **settings},
    }


LIFTS = st.sampled_from([Success(0), Success(1), Success(2), Failure("a"), Failure("b")]).map(hs.BuildT.lift)
RUNS = st.integers(1, 9).map(append_to_the_tally)

# Each call adds a test for each law to this module.
check_all_laws(hs.Build, **drawn_from(BUILDS))
check_all_laws(ObservedBuildT, **drawn_from(st.builds(hs.BuildT.then, LIFTS, BUILDS).map(ObservedBuildT)))
check_all_laws(ObservedSession, **drawn_from(st.builds(hs.Session.then, RUNS, BUILDS).map(ObservedSession)))
check_all_laws(Forgetful, **drawn_from(BUILDS.map(Forgetful), phases=[Phase.generate]))
BROKEN = {name: globals().pop(name) for name in list(globals()) if name.startswith("test_forgetful")}


def test_the_laws_catch_a_bind_that_drops_the_state():
    with pytest.raises(AssertionError):
        BROKEN["test_forgetful_containern_right_identity_law"]()


def test_results_with_closures_or_arrays_in_them_compare_by_value():
    def holding(size):
        return hs.Build.from_value(None).map(lambda _: Holder(np.arange(size)))

    assert hs.layers.dense(2, 2, hs.relu) == hs.layers.dense(2, 2, hs.relu) != hs.layers.dense(2, 2, hs.tanh)
    assert holding(2) == holding(2) != holding(3)
