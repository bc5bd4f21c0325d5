"""Keeps Python's cycle collector from walking a large graph again and again while that graph is made."""

import gc
from contextlib import ContextDecorator
from typing import Self

_MANY = 20_000


class collector_paused(ContextDecorator):
    """Goes round code that makes many lasting objects and no cycles, where the collector could find nothing."""

    def _recreate_cm(self) -> Self:
        return type(self)()

    def __enter__(self) -> None:
        self._was_on = gc.isenabled()
        gc.disable()

    def __exit__(self, *_: object) -> None:
        if self._was_on:
            if gc.get_count()[0] > _MANY and not gc.get_freeze_count():
                gc.freeze()  # These two move every object to the oldest generation without a look at any.
                gc.unfreeze()
            gc.enable()
