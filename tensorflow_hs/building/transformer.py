"""`BuildT` builds a graph inside another monad: one of `returns`' `Result`, `Maybe`, `IO` and `IOResult`.

Haskell: `BuildT m a`. Those four hold a value or have already failed, so one loop can run them without recursing.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable
from typing import TYPE_CHECKING, Any, Generic, Never, ParamSpec, TypeAlias, final, overload

from returns.interfaces.equable import Equable
from returns.io import IO, IOResult
from returns.maybe import Maybe
from returns.primitives.hkt import SupportsKind1
from returns.result import Result
from typing_extensions import TypeAliasType, TypeVar

from tensorflow_hs.building.monad import Build, starting
from tensorflow_hs.errors import BuildError
from tensorflow_hs.graph.state import GraphState
from tensorflow_hs.monad.action import Action, Block, checked, describe
from tensorflow_hs.monad.instructions import Command, Request
from tensorflow_hs.monad.interpreter import Interpreter, inside
from tensorflow_hs.monad.lazy import Lazy

A_co = TypeVar("A_co", covariant=True)
A = TypeVar("A")
B = TypeVar("B")
E_co = TypeVar("E_co", covariant=True, default=Any)
F = TypeVar("F", default=Any)
G = TypeVar("G", default=Never)
P = ParamSpec("P")

Liftable: TypeAlias = Result[A, F] | Maybe[A] | IO[A] | IOResult[A, F]
_MONADS = (Result, Maybe, IO, IOResult)


@final
class BuildT(Action[A_co], SupportsKind1["BuildT[Any]", A_co], Equable, Generic[A_co, E_co]):
    """An action that builds a graph and may also take the value out of a `returns` container.

    `BuildT[A, E]` gives an `A`, unless it lifts a container that has failed with an `E`. `BuildT[A]` leaves that open.

    >>> import tensorflow_hs as hs
    >>> from returns.result import Failure, Result
    >>> hs.eval_build_t(hs.BuildT.lift(Failure("no size")).bind(hs.variable), Result)
    <Failure: no size>
    """

    __slots__ = ()

    @classmethod
    def lift(cls, container: Liftable[B, F], /) -> BuildT[B, F]:
        """Gives the container's value. A `Failure` or `Nothing` ends the whole action, unless a `lash` catches it."""
        return BuildT(Command(lambda interpreter, _: interpreter.lift(container)))

    @classmethod
    def build(cls, action: Build[B], /) -> BuildT[B]:
        """A `Build` as a `BuildT`."""
        return BuildT.from_value(None).then(action)

    def lash(self, function: Callable[[E_co], BuildT[B, F] | Build[B]], /) -> BuildT[A_co | B, F]:
        """If this action lifts a failure, goes on with the action that `function` makes of its error.

        The graph is then as it was before this action. For `Nothing`, the error is None.

        >>> import tensorflow_hs as hs
        >>> from returns.result import Failure, Result
        >>> hs.eval_build_t(hs.BuildT.lift(Failure("no size")).lash(lambda why: hs.variable([1])), Result)
        <Success: <Variable 'VarHandleOp_0': float32[1]>>
        """

        def lash() -> Block:
            try:
                # The stack has this block's frame, and no other above it, whenever the block waits.
                return (yield from _within(lambda transformer: len(transformer.stack) + 1, self))
            except _Lashed as lashed:
                error = lashed.args[0]
            return (yield from checked(function(error), "lash"))

        return BuildT._block(lash)

    if TYPE_CHECKING:
        # fmt: off
        @classmethod
        def from_value(cls, inner_value: B, /) -> BuildT[B]: ...
        def bind(self, function: Callable[[A_co], BuildT[B, G] | Build[B]], /) -> BuildT[B, E_co | G]: ...  # type: ignore[override]
        def map(self, function: Callable[[A_co], B], /) -> BuildT[B, E_co]: ...
        def apply(self, container: BuildT[Callable[[A_co], B], G] | Build[Callable[[A_co], B]], /) -> BuildT[B, E_co | G]: ...  # type: ignore[override]  # noqa: E501
        def then(self, action: BuildT[B, G] | Build[B], /) -> BuildT[B, E_co | G]: ...
        def attempt(self) -> BuildT[Result[A_co, Exception], E_co]: ...
        @classmethod
        def do(cls, function: Callable[P, BuildTDo[B, F]], /) -> Callable[P, BuildT[B, F]]: ...
        @classmethod
        def fix(cls, function: Callable[[Lazy[B]], BuildT[B, F] | Build[B]], /) -> BuildT[B, F]: ...
        @classmethod
        def traverse(cls, f: Callable[[A], BuildT[B, F] | Build[B]], items: Iterable[A], /) -> BuildT[list[B], F]: ...
        @classmethod
        def sequence(cls, actions: Iterable[BuildT[B, F] | Build[B]], /) -> BuildT[list[B], F]: ...
        @classmethod
        def replicate(cls, times: int, action: BuildT[B, F] | Build[B], /) -> BuildT[list[B], F]: ...
        @classmethod
        def replicate_(cls, times: int, action: BuildT[object, F] | Build[object], /) -> BuildT[None, F]: ...
        @classmethod
        def fold_m(cls, f: Callable[[B, A], BuildT[B, F] | Build[B]], start: B, items: Iterable[A], /) -> BuildT[B, F]: ...  # noqa: E501
        # fmt: on


BuildTDo = TypeAliasType(
    "BuildTDo", Generator[Request[BuildT[object, F] | Build[object]], object, A], type_params=(A, F)
)
"""The return annotation of a generator function under `@BuildT.do`: `BuildTDo[A]`, or `BuildTDo[A, E]`."""


class _Ended(BaseException):
    """A lifted container had no value. This is no `Exception`, so that it passes every handler."""


class _Lashed(Exception):
    """The same, on its way to a `lash`. It holds the container's error."""


class _Transformer(Interpreter[GraphState]):
    def __init__(self, state: GraphState, monad: type[Any]) -> None:
        super().__init__(state)
        self.monad = monad
        self.layers: list[Callable[[Any], Any] | int] = []
        """What is round the running action, outermost first: a hoist's function, or a lash's depth in the stack."""

    def lift(self, container: Any) -> Any:
        for layer in reversed(self.layers):
            if not isinstance(layer, int):
                container = layer(container)
            elif isinstance(container, Result | Maybe | IOResult) and (errors := _inside(container.lash)):
                self.abandon(layer)
                raise _Lashed(*errors)
        if not isinstance(container, self.monad):
            raise BuildError(
                f"This BuildT runs over {self.monad.__name__}, but it lifts {describe(container)}. "
                "Convert that first, or use `hoist_build_t`."
            )
        if values := _inside(container.map):
            return values[0]
        raise _Ended(container)


def _inside(method: Callable[[Any], object]) -> list[Any]:
    """What a container's `map` or `lash` passes to its function: one thing, or nothing."""
    found: list[Any] = []
    method(found.append)
    return found


def _within(layer: Callable[[_Transformer], Any], action: Any) -> Block:
    transformer: _Transformer = yield from BuildT(Command(lambda interpreter, _: interpreter))
    transformer.layers.append(layer(transformer))
    try:
        return (yield from action)
    finally:
        transformer.layers.pop()


def hoist_build_t(function: Callable[[Any], Any], action: BuildT[A, Any] | Build[A]) -> BuildT[A]:
    """The same action over another monad: `function` converts each container that it lifts.

    Example:
        >>> import tensorflow_hs as hs
        >>> from returns.converters import result_to_maybe
        >>> from returns.maybe import Maybe
        >>> from returns.result import Success
        >>> hs.eval_build_t(hs.hoist_build_t(result_to_maybe, hs.BuildT.lift(Success(1))), Maybe)
        <Some: 1>
    """
    return BuildT._block(lambda: _within(lambda _: function, checked(action, "hoist_build_t")))


Transformed: TypeAlias = BuildT[A, F] | Build[A]
_State: TypeAlias = GraphState | None


# fmt: off
@overload
def run_build_t(action: Transformed[A, F], monad: type[Result[Any, Any]], state: _State = None) -> Result[tuple[A, GraphState], F]: ...  # noqa: E501
@overload
def run_build_t(action: Transformed[A, F], monad: type[Maybe[Any]], state: _State = None) -> Maybe[tuple[A, GraphState]]: ...  # noqa: E501
@overload
def run_build_t(action: Transformed[A, F], monad: type[IO[Any]], state: _State = None) -> IO[tuple[A, GraphState]]: ...
@overload
def run_build_t(action: Transformed[A, F], monad: type[IOResult[Any, Any]], state: _State = None) -> IOResult[tuple[A, GraphState], F]: ...  # noqa: E501
# fmt: on
def run_build_t(action: Transformed[A, F], monad: type[Any], state: _State = None) -> Any:
    """Runs a `BuildT`. Gives its result and its last state in a container, or else the container that ended it.

    Args:
        action: A `BuildT`, or a `Build`.
        monad: `Result`, `Maybe`, `IO` or `IOResult`: the kind of container that the action lifts.
        state: The state to start from; by default the empty one.

    Example:
        >>> import tensorflow_hs as hs
        >>> from returns.result import Result, Success
        >>> sized = hs.BuildT.lift(Success([3])).bind(hs.placeholder)
        >>> x, state = hs.run_build_t(sized, Result).unwrap()
        >>> x.shape, len(state.rendered_node_defs)
        ((3,), 1)
    """
    if monad not in _MONADS:
        raise BuildError(f"A BuildT runs over Result, Maybe, IO or IOResult, but got {monad!r}.")
    interpreter = _Transformer(starting(state), monad)
    try:
        result = interpreter.run(inside(BuildT, checked(action, "run_build_t")))
    except _Ended as ended:
        return ended.args[0]
    return monad.from_value((result, interpreter.state))


@overload
def eval_build_t(action: Transformed[A, F], monad: type[Result[Any, Any]]) -> Result[A, F]: ...
@overload
def eval_build_t(action: Transformed[A, F], monad: type[Maybe[Any]]) -> Maybe[A]: ...
@overload
def eval_build_t(action: Transformed[A, F], monad: type[IO[Any]]) -> IO[A]: ...
@overload
def eval_build_t(action: Transformed[A, F], monad: type[IOResult[Any, Any]]) -> IOResult[A, F]: ...
def eval_build_t(action: Transformed[A, F], monad: type[Any]) -> Any:
    """As `run_build_t` from the empty state, keeping only the result.

    Example:
        >>> import tensorflow_hs as hs
        >>> from returns.result import Result, Success
        >>> sized = hs.BuildT.lift(Success([3])).bind(hs.placeholder)
        >>> hs.eval_build_t(sized, Result)
        <Success: <Value 'Placeholder_0': float32[3]>>
    """
    return run_build_t(action, monad).map(lambda pair: pair[0])
