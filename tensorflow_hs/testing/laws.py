"""The functor, applicative and monad laws of `returns`, on actions that change the state."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hypothesis import given
from hypothesis import strategies as st
from returns.interfaces.container import ContainerN
from returns.primitives.laws import Law
from returns.result import Failure, Result, Success

from tensorflow_hs.building.monad import Build, run_build
from tensorflow_hs.building.transformer import BuildT, run_build_t
from tensorflow_hs.session.monad import Session, SessionDo
from tensorflow_hs.testing.actions import builds
from tensorflow_hs.testing.engines import session_on
from tensorflow_hs.testing.script import hs
from tensorflow_hs.testing.searching import search

_values = st.integers(0, 3)
_functions = st.functions(like=lambda value: None, returns=_values, pure=True)


def check_laws(kind: type[Build[Any] | BuildT[Any] | Session[Any]], *, examples: int = 25) -> None:
    """Checks the nine functor, applicative and monad laws that `returns` states, on drawn actions.

    Two actions count as equal if running them gives the same result and the same graph. A `BuildT` is run over
    `Result`, and some fail. A `Session` must also leave the same value in a variable that it writes.

    Args:
        kind: `Build`, `BuildT` or `Session`.
        examples: How many times to try each law.

    Raises:
        AssertionError: With the name of a law that does not hold, and the smallest actions that show it.

    Example:
        >>> import tensorflow_hs as hs
        >>> from tensorflow_hs import testing
        >>> testing.check_laws(hs.Session, examples=1)
    """
    building = builds(_values, ops=["Neg", "Add"])
    actions: st.SearchStrategy[Any]
    if kind is Build:
        actions, observe = building, _of_a_build
    elif kind is BuildT:
        lifts = st.sampled_from([Success(0), Success(1), Success(2), Failure("a"), Failure("b")]).map(BuildT.lift)
        actions, observe = st.builds(BuildT.then, lifts, building), _of_a_transformer
    elif kind is Session:
        actions, observe = st.builds(Session.then, st.integers(1, 9).map(_append_digit), building), _of_a_session
    else:
        raise TypeError(f"`check_laws` takes one of the classes Build, BuildT and Session, but got {kind!r}.")
    observed = actions.map(lambda action: _Observed(action, observe))
    for interface, laws in ContainerN.laws().items():
        for law in laws:
            _check(
                law, f"The {law.name} of {interface.__name__} does not hold for {kind.__name__}.", observed, examples
            )


def _check(law: Law, message: str, actions: st.SearchStrategy[_Observed], examples: int) -> None:
    def strategy(annotation: str) -> st.SearchStrategy[Any]:
        if "Callable" in annotation:
            return (
                st.functions(like=lambda value: None, returns=actions, pure=True)
                if "Kind" in annotation
                else _functions
            )
        return actions if "N[" in annotation else _values

    parameters = inspect.signature(law.definition).parameters.values()

    @search(examples)
    @given(st.tuples(*[strategy(str(each.annotation)) for each in parameters]))
    def check(arguments: tuple[Any, ...]) -> None:
        try:
            law.definition(*arguments)
        except AssertionError:
            raise AssertionError(message) from None

    check()


@dataclass(frozen=True)
class _Observed:
    """An action with an `==` that runs both sides. `BuildT` and `Session` themselves compare by identity."""

    action: Any
    observe: Callable[[Any], object]

    def from_value(self, value: object) -> _Observed:
        return _Observed(self.action.from_value(value), self.observe)

    def map(self, function: Callable[[Any], object]) -> _Observed:
        return _Observed(self.action.map(function), self.observe)

    def apply(self, container: _Observed) -> _Observed:
        return _Observed(self.action.apply(container.action), self.observe)

    def bind(self, function: Callable[[Any], _Observed]) -> _Observed:
        return _Observed(self.action.bind(lambda value: function(value).action), self.observe)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Observed) and self.observe(self.action) == self.observe(other.action)

    def __repr__(self) -> str:
        return repr(self.action)


def _of_a_build(action: Any) -> object:
    return run_build(action)


def _of_a_transformer(action: Any) -> object:
    return run_build_t(action, Result)


def _of_a_session(action: Any) -> object:
    with session_on("reference") as session:
        digits = session.perform(hs.initialized_variable(0, name="digits"))
        return session.perform(action), session.perform(hs.get_state()), session.run(digits)


@Session.do
def _append_digit(digit: int) -> SessionDo[None]:
    """A write that shows in what order, and how often, it was run."""
    digits = yield from hs.tensor_from_name("digits")
    yield from hs.run_((yield from hs.assign(digits, hs.read_value(digits) * 10 + digit)))
