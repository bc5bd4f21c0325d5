"""Says what to write in the place of an attribute that arrays have and tensors lack."""

from __future__ import annotations

from typing import NoReturn

from tensorflow_hs.errors import NoAttributeError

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
