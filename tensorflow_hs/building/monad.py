"""`Build[A]` is a function from a `GraphState` to a result and the next state, held as a value.

Haskell: `type Build = BuildT Identity`, a `StateT GraphState`.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Generator, Iterable
from types import FunctionType
from typing import TYPE_CHECKING, Any, ParamSpec, TypeAlias, TypeVar, cast, final

import numpy as np
from returns.interfaces.equable import Equable
from returns.primitives.container import BaseContainer
from returns.primitives.hkt import SupportsKind1
from returns.result import Result

from tensorflow_hs.building.constants import snapshot
from tensorflow_hs.building.draft import Draft
from tensorflow_hs.building.options import check_options
from tensorflow_hs.building.tensor import Variable
from tensorflow_hs.errors import BuildError
from tensorflow_hs.graph.attrs import key_of
from tensorflow_hs.graph.records import GraphDef, NodeDef
from tensorflow_hs.graph.state import EMPTY, GraphState
from tensorflow_hs.monad.action import Action, checked, describe
from tensorflow_hs.monad.instructions import Do, Request, Transition
from tensorflow_hs.monad.interpreter import Interpreter, inside
from tensorflow_hs.monad.lazy import Lazy
from tensorflow_hs.origin import Origin

A_co = TypeVar("A_co", covariant=True)
A = TypeVar("A")
B = TypeVar("B")
P = ParamSpec("P")


@final
class Build(Action[A_co], SupportsKind1["Build[Any]", A_co], Equable):
    """An action that adds nodes to a graph. Making one does nothing, and it can be run any number of times.

    >>> import tensorflow_hs as hs
    >>> doubled = hs.placeholder([2]).bind(lambda x: hs.render(x * 2))
    >>> [node.name for node in hs.as_graph_def(doubled).node]
    ['Placeholder_0', 'Const_1', 'Mul_2']
    """

    __slots__ = ()
    fits_anywhere = True

    def __eq__(self, other: object) -> bool:
        """Whether the two give equal results and states, or fail alike, from the empty state."""
        return isinstance(other, Build) and (self is other or _equal(_outcome(self), _outcome(other)))

    __hash__ = None  # type: ignore[assignment]

    if TYPE_CHECKING:
        # fmt: off
        @classmethod
        def from_value(cls, inner_value: B, /) -> Build[B]: ...
        def bind(self, function: Callable[[A_co], Build[B]], /) -> Build[B]: ...  # type: ignore[override]
        def map(self, function: Callable[[A_co], B], /) -> Build[B]: ...
        def apply(self, container: Build[Callable[[A_co], B]], /) -> Build[B]: ...  # type: ignore[override]
        def then(self, action: Build[B], /) -> Build[B]: ...
        def attempt(self) -> Build[Result[A_co, Exception]]: ...
        @classmethod
        def do(cls, function: Callable[P, BuildDo[B]], /) -> Callable[P, Build[B]]: ...
        @classmethod
        def fix(cls, function: Callable[[Lazy[B]], Build[B]], /) -> Build[B]: ...
        @classmethod
        def traverse(cls, function: Callable[[A], Build[B]], items: Iterable[A], /) -> Build[list[B]]: ...
        @classmethod
        def sequence(cls, actions: Iterable[Build[B]], /) -> Build[list[B]]: ...
        @classmethod
        def replicate(cls, times: int, action: Build[B], /) -> Build[list[B]]: ...
        @classmethod
        def replicate_(cls, times: int, action: Build[object], /) -> Build[None]: ...
        @classmethod
        def fold_m(cls, function: Callable[[B, A], Build[B]], start: B, items: Iterable[A], /) -> Build[B]: ...
        # fmt: on


BuildDo: TypeAlias = Generator[Request[Build[object]], object, A]
"""The return annotation of a generator function under `@Build.do`."""


def run_build(action: Build[A], state: GraphState | None = None) -> tuple[A, GraphState]:
    """Runs an action, and gives its result and the graph state after it.

    Args:
        action: A `Build`.
        state: The state to start from; by default the empty one. It stays as it is.

    Example:
        >>> import tensorflow_hs as hs
        >>> x, state = hs.run_build(hs.placeholder([], name="x"))
        >>> _, later = hs.run_build(hs.render(-x), state)
        >>> list(state.rendered_node_defs), list(later.rendered_node_defs)
        (['x'], ['x', 'Neg_0'])
    """
    interpreter = Interpreter(starting(state))
    return interpreter.run(inside(Build, checked(action, "run_build"))), interpreter.state


def eval_build(action: Build[A]) -> A:
    """The result of an action that is run from the empty state. The graph that it builds is dropped.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.eval_build(hs.placeholder([None, 3]))
        <Value 'Placeholder_0': float32[?, 3]>
    """
    return run_build(action)[0]


def as_graph_def(action: Build[object]) -> GraphDef:
    """The nodes that an action makes from the empty state, less those that it flushes: the graph as a file holds it.

    Example:
        >>> import tensorflow_hs as hs
        >>> [node.name for node in hs.as_graph_def(hs.render(hs.negative(1.0))).node]
        ['Const_0', 'Neg_1']
    """
    if isinstance(action, GraphState):
        raise BuildError("Wanted an action. For a state, use `GraphDef(state.rendered_node_defs.values())`.")
    return GraphDef(run_build(cast(Build[object], checked(action, "as_graph_def")))[1].node_buffer)


def starting(state: object) -> GraphState:
    if state is None:
        return EMPTY
    if not isinstance(state, GraphState):
        raise BuildError(f"Wanted a GraphState, but got {describe(state)}.")
    return state


def transition(function: Callable[[GraphState], tuple[A, GraphState]]) -> Build[A]:
    """The action for a function of the state. Haskell: `state`."""
    return Build(Transition(lambda state, _: function(state)))


@dataclasses.dataclass(frozen=True, slots=True)
class Edit:
    """The function of the state that makes a draft, lets `change` add to it, and freezes it."""

    change: Callable[[Draft], Any]

    def __call__(self, state: GraphState, origin: Origin | None) -> tuple[Any, GraphState]:
        draft = Draft(state, origin)
        return self.change(draft), draft.finish()


def edit(change: Callable[[Draft], A]) -> Build[A]:
    """The action that adds nodes, all in one step."""
    return Build(Transition(Edit(change)))


def action(function: Callable[P, BuildDo[A]]) -> Callable[P, Build[A]]:
    """`Build.do` for our own functions: the action keeps a copy of the arrays and lists that it was given."""

    code = function.__code__
    named = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]

    @functools.wraps(function)
    def made(*args: P.args, **kwargs: P.kwargs) -> Build[A]:
        check_options([keyword for keyword in kwargs if keyword not in named], function.__name__)
        kept = {name: snapshot(value) for name, value in kwargs.items()}
        return Build(Do(functools.partial(function, *map(snapshot, args), **kept), function))

    made.__annotations__ = {
        name: hint.replace("BuildDo[", "Build[") if isinstance(hint, str) else hint
        for name, hint in function.__annotations__.items()
    }
    return made


def _outcome(build: Build[object]) -> object:
    try:
        return run_build(build)
    except Exception as error:
        return error


def _equal(first: object, second: object) -> bool:
    """`==`, for results that may hold arrays, exceptions or closures."""
    todo: list[tuple[Any, Any]] = [(first, second)]
    seen: set[tuple[int, int]] = set()
    while todo:
        a, b = todo.pop()
        if a is b:
            continue
        if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
            if key_of(a) != key_of(b):
                return False
        elif type(a) is not type(b):
            if a != b:
                return False
        elif isinstance(a, list | tuple):
            if len(a) != len(b):
                return False
            todo += zip(a, b)
        elif isinstance(a, dict):
            if a.keys() != b.keys():
                return False
            todo += [(a[key], b[key]) for key in a]
        elif isinstance(a, BaseException):
            todo.append((a.args, b.args))
        elif isinstance(a, BaseContainer) and not isinstance(a, Action):
            todo.append((a._inner_value, b._inner_value))
        elif isinstance(a, FunctionType) and a.__code__ is b.__code__:  # one closure, made by two runs
            if (id(a), id(b)) not in seen:
                seen.add((id(a), id(b)))
                todo.append((_closed_over(a), _closed_over(b)))
        elif dataclasses.is_dataclass(a) and not isinstance(a, GraphState | NodeDef | Variable | type):
            todo += [(getattr(a, x.name), getattr(b, x.name)) for x in dataclasses.fields(a) if x.compare]
        elif a != b:
            return False
    return True


def _closed_over(function: FunctionType) -> object:
    return function.__defaults__, function.__kwdefaults__, inspect.getclosurevars(function).nonlocals
