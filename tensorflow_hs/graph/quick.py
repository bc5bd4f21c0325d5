"""A faster way to make the frozen records that are made for every node.

A frozen dataclass spends a slow call on each field that it sets. So we fill in an unfrozen twin, and then turn that
into the record by setting its `__class__`.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def unfrozen(record: type[Any]) -> type[Any]:
    return type(record.__name__, (), {"__slots__": tuple(field.name for field in dataclasses.fields(record))})


def quick(record: type[T]) -> Callable[..., T]:
    """A constructor that takes every field by position and checks nothing."""
    twin = unfrozen(record)
    steps = "".join(f"self.{name} = {name}; " for name in twin.__slots__)
    scope: dict[str, Any] = {"record": record, "twin": twin}
    exec(f"def make({', '.join(twin.__slots__)}): self = twin(); {steps}self.__class__ = record; return self", scope)
    make: Callable[..., T] = scope["make"]
    return make
