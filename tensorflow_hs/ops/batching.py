"""What the `batch` rules share. A *mapped* tensor has an extra first axis, of examples.

The ops that these functions apply have rules that need them in turn, so they are found by name.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np

from tensorflow_hs.building.apply import apply, apply_many
from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.tensor import Tensor, TensorLike
from tensorflow_hs.graph.dtypes import INT32
from tensorflow_hs.graph.op import BUILT_IN, Op

Mapped: TypeAlias = Sequence[bool]
"""For each input of an op, whether it is mapped."""
Size: TypeAlias = int | Tensor


class Batchwise(Op, abstract=True):
    """An op that takes any leading axes for a batch already, so that one more changes nothing."""

    operands: ClassVar[int | None] = 1
    """How many of the first inputs have those axes, or None for all. The others are settings."""

    def batch(self, mapped: Mapped, /, *inputs: Any, **_: Any) -> Any:
        count = self.operands or len(inputs)
        if any(mapped[count:]):
            return None
        inputs = (*all_mapped(mapped[:count], inputs[:count]), *inputs[count:])
        return apply(self, *inputs) if self.outputs is None else apply_many(self, *inputs)


def _op(type_name: str, *inputs: TensorLike) -> Tensor:
    return apply(BUILT_IN[type_name](), *inputs)


def _cast(x: Tensor, like: Tensor) -> Tensor:
    return x if x.dtype == like.dtype else apply(BUILT_IN["Cast"].from_attrs({"DstT": like.dtype}), x)


def sizes_of(x: Tensor) -> list[Size]:
    """Each size of a tensor of known rank: a number if it is known, or else a scalar tensor."""
    return [_op("Shape", x)[axis] if size is None else size for axis, size in enumerate(x.shape or ())]


def product(sizes: Sequence[Size]) -> Size:
    return functools.reduce(operator.mul, sizes, 1)


def example_rank(x: Tensor, mapped: bool = True) -> int:
    return len(x.shape or ()) - mapped


def example_count(mapped: Mapped, inputs: Sequence[Tensor]) -> Size:
    counts = [sizes_of(x)[0] for flag, x in zip(mapped, inputs) if flag]
    return next((count for count in counts if isinstance(count, int)), counts[0])


def all_mapped(mapped: Mapped, inputs: Sequence[Tensor]) -> list[Tensor]:
    """The inputs, with those that are not mapped repeated for each example."""
    count = example_count(mapped, inputs)
    return [x if flag else _op("BroadcastTo", x, [count, *sizes_of(x)]) for flag, x in zip(mapped, inputs)]


def raised_to(x: Tensor, rank: int) -> Tensor:
    """A mapped tensor whose examples have this rank, with new axes of size 1 where broadcasting would put them."""
    for _ in range(rank - example_rank(x)):
        x = _op("ExpandDims", x, 1)
    return x


def aligned(mapped: Mapped, inputs: Sequence[Tensor]) -> list[Tensor]:
    """The inputs in ranks that make them broadcast as their examples do."""
    rank = max(map(example_rank, inputs, mapped))
    return [raised_to(x, rank) if flag else x for flag, x in zip(mapped, inputs)]


def past_examples(axes: Tensor, rank: int) -> Tensor:
    """Axes of an example of this rank, as axes of the mapped tensor. One that was out of range stays so."""
    known = axes.type.value
    if known is not None:
        return to_tensor(np.asarray(known % max(rank, 1) + 1, known.dtype))
    return axes + _cast(axes >= 0, axes) - _cast(axes < -rank, axes)


def prepended(first: Size | Sequence[int], rest: Tensor) -> Tensor:
    """A tensor that has an entry for each axis, such as a shape, with one in front for the axis of examples."""
    known = rest.type.value
    if known is not None and not isinstance(first, Tensor):
        return to_tensor(np.insert(known, 0, first, axis=0))
    return _op("ConcatV2", _cast(to_tensor([first], INT32), rest), rest, 0)


def moved(x: Tensor, source: int, target: int) -> Tensor:
    """The tensor with one axis in another place."""
    others = [axis for axis in range(len(x.shape or ())) if axis != source]
    return x if source == target else _op("Transpose", x, [*others[:target], source, *others[target:]])


def merged(x: Tensor) -> Tensor:
    """The batches of all the examples as one."""
    count, batch, *rest = sizes_of(x)
    return _op("Reshape", x, [count * batch, *rest])


def unmerged(y: Tensor, like: Tensor) -> Tensor:
    """The result of an op on `merged(like)`, as a batch for each example again."""
    return _op("Reshape", y, [*sizes_of(like)[:2], *sizes_of(y)[1:]])


def in_one_batch(op: Op, mapped: Mapped, inputs: Sequence[Tensor], *settings: Tensor) -> Any:
    """The rule of an op whose inputs and outputs have just one axis of batch, which is the first."""
    inputs = all_mapped(mapped, inputs)
    results = [unmerged(y, inputs[0]) for y in apply_many(op, *map(merged, inputs), *settings)]
    return results[0] if op.outputs is None else results


def along_the_last(op: Op, x: Tensor, *settings: Tensor) -> Tensor:
    """The rule of an op that works on the first axes of its first input, and carries any later ones along."""
    y = apply(op, moved(x, 0, example_rank(x)), *settings)
    return moved(y, example_rank(y), 0)
