"""Nests of tuples, lists, dicts, named tuples, dataclasses, `Maybe` and None, taken apart and put together again."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
from returns.maybe import Maybe, Nothing, Some

from tensorflow_hs.building.tensor import Tensor, Variable
from tensorflow_hs.errors import BuildError
from tensorflow_hs.graph.records import ControlNode

MAX_DEPTH = 100
_LEAVES = (np.ndarray, Tensor, ControlNode, Variable, int, float)
_SEQUENCES = (list, tuple, set, frozenset)

Path: TypeAlias = tuple[Hashable, ...]
"""The indices, keys and field names that lead to a leaf."""
Children: TypeAlias = Callable[[Any], "Mapping[Any, Any] | None"]


def children(nest: Any) -> Mapping[Any, Any] | None:
    """What a container holds, by index, key or field name; None for a leaf."""
    if isinstance(nest, _LEAVES):
        return None
    if isinstance(nest, _SEQUENCES):
        return dict(zip(nest._fields, nest) if hasattr(nest, "_fields") else enumerate(nest))
    if isinstance(nest, Mapping):
        return nest
    if nest is None or isinstance(nest, Maybe):
        return {} if nest is None or nest is Nothing else {0: nest.unwrap()}
    if dataclasses.is_dataclass(nest) and not isinstance(nest, type):
        return {field.name: getattr(nest, field.name) for field in dataclasses.fields(nest)}
    return None


def paths(nest: object, children: Children = children, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each leaf, from left to right, with the way to it."""
    inner = children(nest)
    if inner is None:
        yield path, nest
    elif len(path) >= MAX_DEPTH:
        raise _too_deep()
    else:
        for key, child in inner.items():
            yield from paths(child, children, (*path, key))


def form(nest: object, found: list[Any], children: Children = children, depth: int = 0) -> object:
    """A key that nests of one form share. The leaves are added to `found`, from left to right."""
    inner = children(nest)
    if inner is None:
        found.append(nest)
        return None
    if depth >= MAX_DEPTH:
        raise _too_deep()
    return type(nest), *inner, *[form(child, found, children, depth + 1) for child in inner.values()]


def _too_deep() -> BuildError:
    return BuildError(f"The containers are nested past the limit of {MAX_DEPTH}, or one holds itself.")


def leaves(nest: object, children: Children = children) -> list[Any]:
    """What the nest holds, from left to right."""
    found: list[Any] = []
    form(nest, found, children)
    return found


def rebuild(nest: Any, values: Iterator[Any], children: Children = children) -> Any:
    """A nest of the same form, with the next of `values` in the place of each leaf."""
    inner = children(nest)
    if inner is None:
        return next(values)
    items = [rebuild(child, values, children) for child in inner.values()]
    if isinstance(nest, tuple):
        return nest._make(items) if hasattr(nest, "_make") else tuple(items)
    if isinstance(nest, _SEQUENCES):
        return items
    if isinstance(nest, Mapping):
        made = copy.copy(nest) if isinstance(nest, dict) else {}
        made.update(zip(nest, items))
        return made
    if nest is None or isinstance(nest, Maybe):
        return Some(items[0]) if items else nest
    twin = copy.copy(nest)  # not through __init__, whose checks were written for tensors
    for name, item in zip(inner, items):
        object.__setattr__(twin, name, item)
    return twin
