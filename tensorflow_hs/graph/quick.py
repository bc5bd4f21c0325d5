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

    def freeze(twin: Any) -> None:
        twin.__class__ = record

    names = [field.name for field in dataclasses.fields(record)]  # type: ignore[arg-type]
    hook = {"__post_init__": freeze}
    return dataclasses.make_dataclass(record.__name__, names, namespace=hook, slots=True, eq=False, repr=False)
