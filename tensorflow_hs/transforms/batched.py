"""A tensor as `vmap` carries it: one for all the examples, or one for each along a first axis."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.graph.function import FunctionGraph
from tensorflow_hs.ops.batching import Size, example_count
from tensorflow_hs.ops.comparisons import where
from tensorflow_hs.ops.gathers import gather
from tensorflow_hs.ops.joins import concat
from tensorflow_hs.ops.reductions.statistics import argmax
from tensorflow_hs.ops.reductions.sums import broadcast_to
from tensorflow_hs.ops.shapes import reshape, shape_of
from tensorflow_hs.ops.sources import stop_gradient


class Batched(NamedTuple):
    tensor: Tensor
    mapped: bool


Batch: TypeAlias = Callable[[FunctionGraph, Sequence[Batched]], list[Batched]]


class NoRuleError(Exception):
    """The examples cannot be taken at once, so whoever can must loop over them."""


def flagged(tensors: Iterable[Tensor], flags: Iterable[bool]) -> list[Batched]:
    return list(map(Batched, tensors, flags))


def count_of(values: Sequence[Batched]) -> Size:
    """The number of examples."""
    return example_count([x.mapped for x in values], [x.tensor for x in values])


def for_each(x: Batched, among: Sequence[Batched]) -> Tensor:
    """The tensor with an axis of examples, as some of the others have."""
    if x.mapped:
        return x.tensor
    count = count_of(among)
    return broadcast_to(x.tensor, concat([[count], shape_of(x.tensor)], 0))


def chosen(flags: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """For each example `a` if its flag is set, and else `b`."""
    if a.shape is None:
        raise NoRuleError
    return where(reshape(flags, [shape_of(flags)[0], *[1] * (len(a.shape) - 1)]), a, b)


def only_for(flags: Tensor, values: Sequence[Batched]) -> list[Batched]:
    """The arguments for a function that only the flagged examples take, of which there must be one.

    Each of the others gets those of the first that does, so that nothing can fail or give NaN for it alone.
    """
    first = argmax(flags, 0)
    return [Batched(chosen(flags, x, stop_gradient(gather(x, first))) if mapped else x, mapped) for x, mapped in values]
