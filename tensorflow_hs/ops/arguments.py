"""Checks of the arguments that must be Python values, not tensors. An error names the function and the argument."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorflow_hs.errors import BuildError
from tensorflow_hs.monad.action import describe


def static_ints(given: object, function: str, argument: str) -> tuple[int, ...]:
    """An integer, or several, that will be an op's attribute."""
    plain = given.tolist() if isinstance(given, np.ndarray) and given.ndim else given
    items: list[Any] = list(plain) if isinstance(plain, list | tuple | range) else [plain]
    if not all(isinstance(item, int | np.integer) for item in items):
        raise BuildError(f"`{function}` needs Python integers for `{argument}`, but got {given!r}.")
    return tuple(map(int, items))


def static_int(given: object, function: str, argument: str) -> int:
    if not isinstance(given, int | np.integer):
        raise BuildError(f"`{function}` needs a Python integer for `{argument}`, but got {given!r}.")
    return int(given)


def static_bool(given: Any, function: str, argument: str) -> bool:
    """A flag. Anything else that Python would take for true is more likely an argument in the wrong place."""
    plain = given.item() if isinstance(given, np.ndarray | np.generic) and not given.ndim else given
    if plain is not None and not (isinstance(plain, int) and 0 <= plain <= 1):
        got = repr(plain) if isinstance(plain, int | float | str) else describe(given)
        raise BuildError(f"`{function}` needs True or False for `{argument}`, but got {got}.")
    return bool(plain)
