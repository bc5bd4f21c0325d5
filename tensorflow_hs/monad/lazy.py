"""A value that is not there yet: what Haskell's laziness gives `mfix` for free."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar, final

from tensorflow_hs.brief import brief
from tensorflow_hs.errors import BuildError

A_co = TypeVar("A_co", covariant=True)
B = TypeVar("B")


@final
class Lazy(Generic[A_co]):
    """The future result of the action that `fix` is running. It is written once, when that action ends."""

    __slots__ = ("_value", "_waiting")
    _value: A_co

    def __init__(self) -> None:
        self._waiting: list[tuple[Callable[[Any], Any], Lazy[Any]]] | None = []

    @property
    def ready(self) -> bool:
        """Whether the knot is tied, so that `force` gives a value."""
        return self._waiting is None

    def map(self, function: Callable[[A_co], B]) -> Lazy[B]:
        """What `function` will make of the value."""
        mapped: Lazy[B] = Lazy()
        if self._waiting is None:
            tie(mapped, function(self._value))
        else:
            self._waiting.append((function, mapped))
        return mapped

    def force(self) -> A_co:
        """The value, or a `BuildError` while its action is still running."""
        if not self.ready:
            raise BuildError(
                "The result of `fix` is needed before its action has ended. "
                "Pass `lazy.map(f)` as an attribute that no shape depends on, or force it after `fix` returns."
            )
        return self._value

    def __repr__(self) -> str:
        return f"<Lazy {brief(self._value)}>" if self.ready else "<Lazy, not yet tied>"


def tie(lazy: Lazy[B], value: B) -> None:
    """Gives `lazy` its value, and so everything that was mapped from it."""
    todo: list[tuple[Lazy[Any], Any]] = [(lazy, value)]
    while todo:
        knot, result = todo.pop()
        waiting, knot._value, knot._waiting = knot._waiting or (), result, None
        todo += [(mapped, function(result)) for function, mapped in waiting]
