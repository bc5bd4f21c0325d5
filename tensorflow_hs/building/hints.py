"""Explains the habits from numpy and TensorFlow that mean nothing to a tensor, or worse, something else."""

from __future__ import annotations

import threading
from typing import NoReturn

from tensorflow_hs.errors import BuildError, NoAttributeError
from tensorflow_hs.origin import Origin, caller

INSTEAD = {
    "T": "`transpose(x)`",
    "astype": "`cast(x, dtype)`",
    "ndim": "`len(x.shape)`, or `rank(x)`",
    "reshape": "`reshape(x, shape)`",
    **{name: f"`reduce_{name}(x)`" for name in ("sum", "mean", "max", "min")},
    **dict.fromkeys(("eval", "item", "numpy"), "`run(x)` in a session"),
}
"""What to write in the place of an array's attribute."""


def absent(name: str) -> property:
    """A `__getattr__` would do, but slows the look-up of every other attribute."""

    def refuse(_: object) -> NoReturn:
        raise NoAttributeError(f"A tensor has no attribute {name!r}. Write {INSTEAD[name]}.")

    return property(refuse)


class _Compared(threading.local):
    """The latest place where `==` or `!=` had a tensor on one side and data on the other."""

    at: Origin | None = None


_compared = _Compared()


def note_comparison() -> None:
    _compared.at = caller()


def check_not_compared() -> None:
    """Raises if the bool that is about to become a constant comes from such a comparison, as in `x * (x != 0)`."""
    before, _compared.at = _compared.at, None
    if before and (now := caller()) and now.encloses(before):
        raise BuildError(
            "`==` and `!=` ask whether two are the same tensor, and give one bool. "
            "Use `equal` or `not_equal` to compare elements."
        )
