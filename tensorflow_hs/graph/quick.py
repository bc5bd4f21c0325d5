"""A faster way to make the frozen records that are made for every node."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def quick(record: type[T]) -> Callable[..., T]:
    """A constructor that takes every field by position and checks nothing.

    A frozen dataclass spends a slow call on each field that it sets. So this fills in an unfrozen twin, and then turns
    that into the record.
    """
    names = [field.name for field in dataclasses.fields(record)]  # type: ignore[arg-type]
    steps = "".join(f"self.{name} = {name}; " for name in names)
    twin: dict[str, Any] = {"__slots__": tuple(names)}
    exec(f"def __init__(self, {', '.join(names)}): {steps}self.__class__ = record", {"record": record}, twin)
    return type(record.__name__, (), twin)
