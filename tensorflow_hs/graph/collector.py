"""Keeps Python's cycle collector from walking a large graph again and again while that graph is made."""

import functools
import gc
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_MANY = 20_000
_LARGE = 16_384  # nodes, within which a full collection that is due gets its turn
_STRIDE = 2_048  # nodes, which are too few to bring one on


def _promote_all() -> None:
    """Moves every object to the oldest generation without a look at any, and restarts the collector's counts."""
    if not gc.get_freeze_count():
        gc.freeze()
        gc.unfreeze()


def note_growth(before: int, after: int) -> None:
    """Puts off full collections while a large graph grows by small steps. They would double its time for each node."""
    if after > _LARGE and before // _STRIDE != after // _STRIDE:
        _promote_all()


def collector_paused(function: Callable[P, T]) -> Callable[P, T]:
    """For a function that makes many lasting objects and no cycles, where the collector could find nothing."""

    @functools.wraps(function)
    def paused(*args: P.args, **kwargs: P.kwargs) -> T:
        if not gc.isenabled():  # whoever turned it off, perhaps another thread, will turn it on
            return function(*args, **kwargs)
        try:
            gc.disable()
            result = function(*args, **kwargs)
            if gc.get_count()[0] > _MANY:
                _promote_all()
            return result
        finally:
            gc.enable()

    return paused
