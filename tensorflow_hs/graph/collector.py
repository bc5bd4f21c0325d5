"""Keeps Python's cycle collector from walking a large graph again and again while that graph is made."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_MANY = 20_000


@contextmanager
def collector_paused() -> Iterator[None]:
    """Goes round code that makes many lasting objects and no cycles, where the collector could find nothing."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            if gc.get_count()[0] > _MANY and not gc.get_freeze_count():
                gc.freeze()  # These two move every object to the oldest generation without a look at any.
                gc.unfreeze()
            gc.enable()
