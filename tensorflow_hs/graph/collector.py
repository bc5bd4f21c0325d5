"""Keeps Python's cycle collector from walking a large graph again and again while that graph is made."""

import functools
import gc
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_MANY = 20_000


def collector_paused(function: Callable[P, T]) -> Callable[P, T]:
    """For a function that makes many lasting objects and no cycles, where the collector could find nothing."""

    @functools.wraps(function)
    def paused(*args: P.args, **kwargs: P.kwargs) -> T:
        if not gc.isenabled():  # whoever turned it off, perhaps another thread, will turn it on
            return function(*args, **kwargs)
        try:
            gc.disable()
            result = function(*args, **kwargs)
            if gc.get_count()[0] > _MANY and not gc.get_freeze_count():
                gc.freeze()  # These two move every object to the oldest generation without a look at any.
                gc.unfreeze()
            return result
        finally:
            gc.enable()

    return paused
