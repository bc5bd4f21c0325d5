"""The shape of a row that a loop of no steps never makes, as a formula of the sizes that its inputs have in the run.

A numpy engine asks the shape rules once it has the arrays. TensorFlow cannot, so we ask them now, with sample sizes.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tensorflow_hs.building.apply import apply
from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.errors import Error
from tensorflow_hs.formats.ops.shapes import BroadcastArgs
from tensorflow_hs.graph.dtypes import INT32
from tensorflow_hs.graph.function import FunctionGraph
from tensorflow_hs.graph.shapes import Shape
from tensorflow_hs.graph.typed_op import typed_op
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.ops.base import integers
from tensorflow_hs.ops.casting import cast
from tensorflow_hs.ops.comparisons import equal, where
from tensorflow_hs.ops.shapes import reshape, shape
from tensorflow_hs.ops.sources import constant
from tensorflow_hs.transforms.control.loop import Loop, row_of

_Formula: TypeAlias = Callable[[Sequence[Any]], Any]
"""Takes numbers, or else tensors."""

_FEW = 8


class _Unknown(NamedTuple):
    """One size of an argument, or one element of an argument that is a few integers."""

    argument: int
    place: int
    is_element: bool


class _Step(NamedTuple):
    """The part of a body that gives one row, with what is known of the arguments that it takes."""

    graph: FunctionGraph
    place: int
    types: dict[int, TensorType]

    def row(self, changes: dict[int, TensorType]) -> Shape:
        """What the shape rules say of the row. It is an `Error` if they refuse such arguments."""
        known = self.types | changes
        arguments = [known.get(at, node.types[0]) for at, node in enumerate(self.graph.parameters)]
        return self.graph.fold(lambda node, xs: typed_op(node.definition, xs).types, arguments)[self.place].shape

    def row_at(self, groups: Sequence[Sequence[_Unknown]], sizes: Sequence[int]) -> Shape:
        """The same, with one size for all the unknowns of each group."""
        types = dict(self.types)
        for group, size in zip(groups, sizes):
            for x in group:
                types[x.argument] = _with_size(types[x.argument], x, size)
        return self.row(types)


def shape_of_rows(op: Loop, place: int, inputs: Sequence[Tensor], rank: int | None) -> Tensor | None:
    """A vector, or None if no formula is found. `rank` is that of the rows, if it is known."""
    graph = op.body.keeping([at == place for at in range(len(op.body.results))])
    used = {graph.results[place], *(name for node in graph.nodes for name in node.operands)}
    starts, xs, constants = op.parts(inputs)
    types = [replace(x.type, known=None) for x in starts] + [row_of(x.type) for x in xs] + [x.type for x in constants]
    shapes = [*map(shape, starts), *(shape(x)[1:] for x in xs), *map(shape, constants)]
    first = op.carries if op.growing else 0  # how a carry starts says nothing of one that grows
    step = _Step(graph, place, {at: types[at] for at in range(first, len(types)) if graph.parameters[at].name in used})
    if rank is None:
        return _broadcast(step, shapes)
    groups = _grouped(step, op.varying)
    formulas = [_formula(step, groups, axis) for axis in range(rank)]

    def size(x: _Unknown) -> Tensor:
        return cast(reshape(inputs[x.argument], [-1]), INT32)[x.place] if x.is_element else shapes[x.argument][x.place]

    sizes = [functools.reduce(lambda a, b: where(equal(a, 1), b, a), map(size, group)) for group in groups]
    found = [formula(sizes) for formula in formulas if formula]
    return integers(found) if len(found) == rank else None


def _with_size(x: TensorType, unknown: _Unknown, size: int) -> TensorType:
    assert x.shape is not None
    if not unknown.is_element:
        return replace(x, shape=tuple(size if at == unknown.place else old for at, old in enumerate(x.shape)))
    known = np.array(x.ints, object).reshape([size or 0 for size in x.shape])
    known.flat[unknown.place] = size
    return replace(x, known=known if None in known.flat else known.astype(x.dtype))


def _samples(count: int) -> list[int]:
    """Sizes that differ, and that have many divisors."""
    return [24 * (5 + 2 * at) for at in range(count)]


def _grouped(step: _Step, varying: int) -> list[list[_Unknown]]:
    """The unknowns, in groups that the shape rules need to be equal. One that no sample suits is left out."""
    unknowns = [
        _Unknown(at, axis, False) for at, x in step.types.items() for axis, n in enumerate(x.shape or ()) if n is None
    ]
    for at, x in step.types.items():
        if at >= varying and x.dtype in (np.int32, np.int64) and x.shape in [(), *((n,) for n in range(_FEW))]:
            unknowns += [_Unknown(at, place, True) for place, n in enumerate(x.ints or ()) if n is None]
    groups: list[list[_Unknown]] = []
    for new in unknowns:
        for joined in [*(each for count in range(3) for each in itertools.combinations(groups, count)), groups]:
            trial = [*(group for group in groups if group not in joined), [*itertools.chain(*joined), new]]
            with suppress(Error):
                step.row_at(trial, _samples(len(trial)))
                groups = trial
                break
    return groups


def _formula(step: _Step, groups: Sequence[Sequence[_Unknown]], axis: int) -> _Formula | None:
    """One size of the row, if it is a sum of the groups' sizes or a product, with a factor for each."""

    def size(sizes: Sequence[int]) -> int | None:
        with suppress(Error):
            row = step.row_at(groups, sizes)
            return None if row is None else row[axis]
        return None

    samples = _samples(len(groups))
    if (base := size(samples)) is None:
        # If all else is known, it depends on the data, as that of `unique` does. Then it is 0 on every engine.
        sampled = sum(not x.is_element for group in groups for x in group)
        shapes = [(None,) if x.shape is None else x.shape for x in step.types.values()]
        return (lambda _: 0) if sampled == sum(shape.count(None) for shape in shapes) else None
    doubled = [size([2 * n if at == chosen else n for at, n in enumerate(samples)]) for chosen in range(len(groups))]
    growth = [0 if each is None else each - base for each in doubled]
    slopes = [Fraction(more, n) for more, n in zip(growth, samples)]
    offset = Fraction(base - sum(growth))
    scale = math.lcm(*[slope.denominator for slope in slopes])
    factors = [at for at, more in enumerate(growth) for _ in range((abs(more) // (base or 1)).bit_length())]
    factor = Fraction(base, math.prod(samples[at] for at in factors))
    formulas: list[_Formula] = [
        lambda sizes: sum((int(x * scale) * n for x, n in zip(slopes, sizes) if x), int(offset * scale)) // scale,
        lambda sizes: math.prod(sizes[at] for at in factors) * factor.numerator // factor.denominator,
    ]
    trials = [[first + gap * at for at in range(len(groups))] for first, gap in [(2, 1), (3, 0), (12, 12), (1008, 24)]]
    seen = [(trial, found) for trial in trials if (found := size(trial)) is not None]
    return next((each for each in formulas if all(each(trial) == found for trial, found in seen)), None)


def _broadcast(step: _Step, shapes: Sequence[Tensor]) -> Tensor | None:
    """For a row of unknown rank: its shape, if it is that of some arguments of unknown rank, broadcast together."""
    free = {at: replace(x, shape=()) for at, x in step.types.items() if x.shape is None}
    found: Tensor = constant([], INT32)
    for at, x in free.items():
        samples = [(), (5,), (7, 1, 3)]
        try:
            rows = [step.row(free | {at: replace(x, shape=sample)}) for sample in samples]
        except Error:
            return None
        if rows == samples:
            found = apply(BroadcastArgs(), found, shapes[at])
        elif rows != [()] * len(samples):
            return None
    return found if free else None
