"""Nests of tuples, lists, dicts, named tuples and dataclasses, taken apart and put together again."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from tensorflow_hs.building.tensor import Tensor, Variable
from tensorflow_hs.errors import BuildError
from tensorflow_hs.graph.records import ControlNode

MAX_DEPTH = 100


def _children(nest: Any) -> list[Any] | None:
    if isinstance(nest, Tensor | ControlNode | Variable):
        return None
    if isinstance(nest, list | tuple | set | frozenset):
        return list(nest)
    if isinstance(nest, Mapping):
        return list(nest.values())
    if dataclasses.is_dataclass(nest) and not isinstance(nest, type):
        return [getattr(nest, field.name) for field in dataclasses.fields(nest)]
    return None


def leaves(nest: object, depth: int = 0) -> list[Any]:
    """What the nest holds, from left to right."""
    children = _children(nest)
    if children is None:
        return [nest]
    if depth >= MAX_DEPTH:
        raise BuildError(f"The containers are nested past the limit of {MAX_DEPTH}, or one holds itself.")
    return [leaf for child in children for leaf in leaves(child, depth + 1)]


def rebuild(nest: Any, values: Iterator[Any]) -> Any:
    """A nest of the same form, with the next of `values` in the place of each leaf."""
    children = _children(nest)
    if children is None:
        return next(values)
    items = [rebuild(child, values) for child in children]
    if isinstance(nest, tuple):
        return nest._make(items) if hasattr(nest, "_make") else tuple(items)
    if isinstance(nest, list | set | frozenset):
        return items
    if isinstance(nest, Mapping):
        made = copy.copy(nest) if isinstance(nest, dict) else {}
        made.update(zip(nest, items))
        return made
    twin = copy.copy(nest)  # not through __init__, whose checks were written for tensors
    for field, item in zip(dataclasses.fields(nest), items):
        object.__setattr__(twin, field.name, item)
    return twin
