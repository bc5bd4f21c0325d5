"""Catches a forgotten `yield from`, which Python alone would let pass in silence."""

from __future__ import annotations

import inspect
import re
import threading
import typing
import weakref
from collections.abc import Callable
from opcode import opmap
from types import CodeType
from typing import TYPE_CHECKING, Any, NoReturn

from tensorflow_hs.errors import BuildError, NoAttributeError
from tensorflow_hs.origin import Origin

REMEDY = "Get its result first: `x = yield from action` in a do-block, `action.bind(...)`, or `s.perform(action)`."


class NotItsResult:
    """Explains itself when an action is used as if it were its result."""

    __slots__ = ()

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise BuildError(
            f"A {type(self).__name__} action is used where its result, such as a tensor, is wanted. {REMEDY}"
        )

    if not TYPE_CHECKING:  # mypy should go on reporting these mistakes
        __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = __matmul__ = _refuse
        __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __rpow__ = __rmatmul__ = _refuse
        __lt__ = __le__ = __gt__ = __ge__ = __neg__ = __abs__ = __getitem__ = __float__ = __array__ = _refuse
        __call__ = __int__ = _refuse
        __array_ufunc__ = None

        def __format__(self, spec):
            return self._refuse() if spec else repr(self)

        def __getattr__(self, name):
            raise NoAttributeError(f"A {type(self).__name__} action has no attribute {name!r}. {REMEDY}")


def _next_opcode(origin: Origin) -> int | None:
    """What a generator does with the result of the call at `origin`."""
    code = origin.code
    if isinstance(code, str) or not code.co_flags & inspect.CO_GENERATOR:
        return None
    opcodes, at = code.co_code, origin.offset + 2
    while opcodes[at] == opmap["CACHE"]:
        at += 2
    return opcodes[at]


class _Suspect(threading.local):
    """The latest action whose do-block threw away the result of the call that made it."""

    found: tuple[weakref.ref[Any], Origin] | None = None


_suspect = _Suspect()


def watch(action: object, origin: Origin) -> None:
    """Takes note of an action that is made by a bare statement."""
    if _next_opcode(origin) == opmap["POP_TOP"]:
        _suspect.found = weakref.ref(action), origin


def check_nothing_dropped(block: CodeType) -> None:
    """Raises if the do-block has just made an action by a bare statement, and nothing kept it."""
    if _suspect.found:
        (action, origin), _suspect.found = _suspect.found, None
        if origin.code is block and action() is None:
            raise BuildError("An action is made and dropped, so it never runs. Put `yield from` before it.", origin)


def check_not_returned(origin: Origin | None, function: Callable[..., object]) -> None:
    """Raises for `return action(...)` in a do-block, unless its annotation says that it gives an action."""
    if origin and origin.code is getattr(function, "__code__", None) and _next_opcode(origin) == opmap["RETURN_VALUE"]:
        annotation = function.__annotations__.get("return", "")
        result = annotation.partition("[")[2] if isinstance(annotation, str) else typing.get_args(annotation)[-1:]
        if not re.search(r"\b(Build|BuildT|Session|Any|object)\b", str(result)):
            raise BuildError(
                "A do-block returns an action without running it. Write `return (yield from action)`; "
                "if the action itself is the result, give it a name first.",
                origin,
            )
