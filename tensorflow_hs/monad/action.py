"""An action is a description of a computation. Its methods only wrap one description in another.

Haskell: the `Monad`, `MonadFix` and `MonadCatch` instances of `BuildT`. `interpreter.py` gives them their meaning.
The types here are loose, since Python has no higher kinds: `Build`, `BuildT` and `Session` each state their own.
"""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Generator, Iterable
from typing import Any, ClassVar, Self, TypeVar

from returns.interfaces.container import Container1
from returns.primitives.container import BaseContainer
from returns.result import Failure, Success

from tensorflow_hs.errors import BuildError
from tensorflow_hs.monad import forgotten
from tensorflow_hs.monad.instructions import Bind, Command, Do, Instruction, Pure, Request
from tensorflow_hs.monad.lazy import Lazy
from tensorflow_hs.origin import Origin, caller

A_co = TypeVar("A_co", covariant=True)
Block = Generator[Any, Any, Any]


class Action(forgotten.NotItsResult, BaseContainer, Container1[A_co]):  # type: ignore[type-var]
    """The interface that `Build`, `BuildT` and `Session` share.

    Each of them lists `Equable` itself: `check_all_laws` can draw only a class that has a base with no type arguments.
    """

    __slots__ = ("__weakref__", "origin")
    _inner_value: Instruction
    origin: Origin | None

    fits_anywhere: ClassVar[bool] = False
    """Whether this kind of action may run inside the others: Haskell's `MonadBuild`."""

    def __init__(self, instruction: Instruction | None = None) -> None:
        if instruction is None:
            name = type(self).__name__
            raise BuildError(f"{name} is a kind of action, which @{name}.do makes. To run a graph, see `open_session`.")
        origin = caller()
        object.__setattr__(self, "_inner_value", instruction)
        object.__setattr__(self, "origin", origin)
        if origin:
            forgotten.watch(self, origin)

    @classmethod
    def from_value(cls, inner_value: Any, /) -> Any:
        """The action that gives a value and does nothing else: `pure`."""
        return cls(Pure(inner_value))

    def bind(self, function: Callable[[Any], Any], /) -> Any:
        """Runs this action, then the one that `function` makes of its result: `>>=`."""
        return type(self)(Bind(self, _callable(function, "bind")))

    def map(self, function: Callable[[Any], Any], /) -> Any:
        """Changes the result with a plain function: `fmap`."""
        kind, function = type(self), _callable(function, "map")
        return self.bind(lambda value: kind.from_value(function(value)))

    def apply(self, container: Any, /) -> Any:
        """Runs this action, then `container`, and calls the second result on the first."""
        return self.bind(lambda value: checked(container, "apply").map(lambda function: function(value)))

    def then(self, action: Any, /) -> Any:
        """Runs this action, drops its result, and runs the next: `>>`."""
        return self.bind(lambda _: checked(action, "then"))

    def attempt(self) -> Any:
        """Gives `Success(result)`, or `Failure(exception)` with the state as it was before this action."""

        def attempt() -> Block:
            try:
                return Success((yield from self))
            except Exception as error:
                return Failure(error)

        return self._block(attempt)

    @classmethod
    def do(cls, function: Callable[..., Block], /) -> Callable[..., Any]:
        """Turns a generator function into a function that returns an action: do-notation.

        In its body, `x = yield from action` runs an action and names its result.
        """
        if not is_function(function):
            raise BuildError(f"{cls.__name__}.do decorates a generator function, but got {describe(function)}.")
        name = getattr(function, "__name__", "do")

        def block(*args: Any, **kwargs: Any) -> Block:
            generator = function(*args, **kwargs)
            if not inspect.isgenerator(generator):
                raise BuildError(
                    f"The do-block {name}() has no `yield from`. Put one before each action that it should run, "
                    f"or drop @{cls.__name__}.do and return an action."
                )
            return generator

        @functools.wraps(function)
        def action(*args: Any, **kwargs: Any) -> Any:
            return cls(Do(functools.partial(block, *args, **kwargs), function))

        return action

    @classmethod
    def fix(cls, function: Callable[[Lazy[Any]], Any], /) -> Any:
        """Runs the action that `function` makes of a `Lazy` for that action's own result: `mfix`."""

        def fix() -> Block:
            knot: Lazy[Any] = Lazy()
            result = yield from checked(function(knot), "fix")
            yield from cls(Command(lambda interpreter, origin: interpreter.tie(knot, result, origin)))
            return result

        return cls._block(fix)

    @classmethod
    def traverse(cls, function: Callable[[Any], Any], items: Iterable[Any], /) -> Any:
        """Runs the action that `function` makes of each item, in order, and lists the results: `mapM`."""
        kept = tuple(items)

        def traverse() -> Block:
            results = []
            for item in kept:
                results.append((yield from checked(function(item), "traverse")))
            return results

        return cls._block(traverse)

    @classmethod
    def sequence(cls, actions: Iterable[Any], /) -> Any:
        """Runs the actions in order, and lists their results."""
        return cls.traverse(lambda action: checked(action, "sequence"), actions)

    @classmethod
    def replicate(cls, times: int, action: Any, /) -> Any:
        """Runs an action so many times, and lists the results."""
        return cls.traverse(lambda _: checked(action, "replicate"), range(times))

    @classmethod
    def replicate_(cls, times: int, action: Any, /) -> Any:
        """Runs an action so many times, in constant memory, and gives None."""
        count = operator.index(times)

        def replicate_() -> Block:
            for _ in range(count):
                yield from checked(action, "replicate_")

        return cls._block(replicate_)

    @classmethod
    def fold_m(cls, function: Callable[[Any, Any], Any], start: Any, items: Iterable[Any], /) -> Any:
        """A left fold whose every step, `function(total, item)`, is an action: `foldM`."""
        kept = items if isinstance(items, range) else tuple(items)

        def fold_m() -> Block:
            total = start
            for item in kept:
                total = yield from checked(function(total, item), "fold_m")
            return total

        return cls._block(fold_m)

    @classmethod
    def _block(cls, start: Callable[[], Block]) -> Self:
        return cls(Do(start, start))

    def __iter__(self) -> Generator[Request[Self], Any, A_co]:
        reply: tuple[A_co] | None = yield Request(self)
        if reply is None:  # the interpreter always replies, so this is a `for` loop or an unpacking
            self._refuse()
        return reply[0]

    def equals(self, other: Any, /) -> bool:
        """The same as `==`."""
        return bool(self == other)

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return id(self)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._inner_value,)

    def __repr__(self) -> str:
        instruction = self._inner_value
        what = getattr(instruction.function, "__name__", "do") if isinstance(instruction, Do) else "action"
        place = f" from {self.origin.place}" if self.origin else ""
        return f"<{type(self).__name__} {what}{place}>"


def describe(thing: object) -> str:
    """Names a value's kind for a message, without printing the value, which may be huge."""
    if isinstance(thing, Request):
        thing = thing.action
    name = type(thing).__name__
    kind = f"{name} action" if isinstance(thing, Action) else name
    return "None" if thing is None else f"{'an' if kind[0] in 'AEIOUaeiou' else 'a'} {kind}"


def is_function(thing: object) -> bool:
    """`callable`, less the actions, which can be called only so that they can say what is wrong."""
    return callable(thing) and not isinstance(thing, forgotten.NotItsResult)


def checked(thing: Any, place: str) -> Action[Any]:
    """The action that `place` was given, or an error that says how to make one."""
    if isinstance(thing, Action):
        return thing
    if inspect.isgenerator(thing):
        remedy = "Decorate its generator function with @Build.do or @Session.do."
    elif inspect.isfunction(thing):
        remedy = "Call it to get its action."
    elif isinstance(thing, BaseContainer):
        remedy = "Use `BuildT.lift(container)`."
    else:
        remedy = "Use `map` or `from_value` for a plain value, and `render` to put a tensor in the graph."
    raise BuildError(f"`{place}` needs an action, but got {describe(thing)}. {remedy}")


def _callable(function: Any, place: str) -> Any:
    if is_function(function):
        return function
    remedy = " To run one action after another, use `then`." if isinstance(function, Action) else ""
    raise BuildError(f"`{place}` needs a function, but got {describe(function)}.{remedy}")
