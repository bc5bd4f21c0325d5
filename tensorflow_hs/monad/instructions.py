"""What an action is made of: five instructions. Every other combinator is written with these."""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import Any, Generic, NamedTuple, TypeVar

from tensorflow_hs.origin import Origin

M_co = TypeVar("M_co", covariant=True)


class Pure(NamedTuple):
    """Gives a value, and leaves the state alone."""

    value: Any


class Transition(NamedTuple):
    """A pure function from a state to a result and the next state. It is told the user's line, for its messages."""

    run: Callable[[Any, Origin | None], tuple[Any, Any]]


class Bind(NamedTuple):
    """Runs an action, then the action that `function` makes of its result."""

    action: Any
    function: Callable[[Any], Any]


class Do(NamedTuple):
    """A do-block. A generator is used up by running, so this holds the way to start a new one."""

    start: Callable[[], Generator[Any, Any, Any]]
    function: Callable[..., Any]


class Command(NamedTuple):
    """Asks the interpreter for something that is not a function of the state, such as running a graph."""

    run: Callable[[Any, Origin | None], Any]


class Request(Generic[M_co]):
    """What `yield from action` hands to the interpreter. A bare `yield action` does not, and so is told apart."""

    __slots__ = ("action",)

    def __init__(self, action: M_co) -> None:
        self.action = action


Instruction = Pure | Transition | Bind | Do | Command
