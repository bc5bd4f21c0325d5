"""A long sum is added up as a tree, since a running total drops more of each term the larger it grows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from tensorflow_hs.compiler.native.code import Index, Local, Vector

Span: TypeAlias = tuple[Index, Index]

FAN_IN = 16


def tree_sum(
    zeros: Sequence[Vector], span: Span, most: int, leaf: int, part: Callable[[Span], list[Vector]]
) -> list[Vector]:
    """Several sums over a span of at most `most` terms. `part` gives those over a span of at most `leaf`."""
    if most <= leaf:
        return part(span)
    block, totals = leaf, [Local(zero) for zero in zeros]
    while block * FAN_IN < most:
        block *= FAN_IN
    with zeros[0].f.loop(*span, block) as first:
        last = (first + block).intrinsic("smin", span[1])
        for total, term in zip(totals, tree_sum(zeros, (first, last), block, leaf, part)):
            total.set(total.get() + term)
    return [total.get() for total in totals]
