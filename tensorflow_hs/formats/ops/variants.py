"""The other things that TensorFlow keeps in a variant. Each is here the list of its parts.

Its own gradient of an `If` passes on what the branch computed as an optional. A ragged tensor goes through a loop as
its row splits and its values.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tensorflow_hs.building.apply import apply
from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.errors import ShapeError
from tensorflow_hs.formats.ops.lists import LIST, ListOp, TensorList, each_row, item_like, with_length
from tensorflow_hs.graph.dtypes import INT64, VARIANT, Array, DType
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import Shape, as_shape
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.ops.base import Gradients


class OptionalFromValue(ListOp):
    lists = ()

    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        return {"Toutput_types": tuple(x.dtype for x in inputs)}

    def kernel(self, *parts: Array) -> Array:
        return TensorList().written(range(len(parts)), parts, grows=True).boxed()

    def gradient(self, dy: Tensor, y: Tensor, *parts: Tensor) -> Gradients:
        return [item_like(part, with_length(dy, len(parts)), at) for at, part in enumerate(parts)]


class OptionalNone(OptionalFromValue):
    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        return {}


@dataclass(frozen=True)
class OptionalGetValue(ListOp):
    output_types: tuple[DType, ...]
    output_shapes: tuple[Shape, ...]

    @property
    def outputs(self) -> int:
        return len(self.output_types)

    def result(self, x: TensorType) -> list[TensorType]:
        return [TensorType(dtype, as_shape(shape)) for dtype, shape in zip(self.output_types, self.output_shapes)]

    def kernel(self, x: Array) -> list[Array]:
        types = enumerate(self.result(LIST))
        return [TensorList.of(x).read([at], each.dtype, each.shape)[0] for at, each in types]

    def gradient(self, dy: Sequence[Tensor], y: Sequence[Tensor], x: Tensor) -> Gradients:
        return [apply(OptionalFromValue(), *dy)]


@dataclass(frozen=True)
class RaggedTensorToVariant(Op):
    """If it is `batched_input`, it gives a variant for each row."""

    batched_input: bool
    type_attrs: ClassVar[Mapping[str, int]] = {"Tvalues": -1}

    def infer(self, *parts: TensorType) -> TensorType:
        return TensorType(VARIANT, (None,) * self.batched_input)

    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        splits = {"Tsplits": inputs[0].dtype} if inputs[1:] else {}
        return {**super().attrs(*inputs), "RAGGED_RANK": len(inputs) - 1, **splits}

    def kernel(self, *parts: Array) -> Array:
        if not self.batched_input:
            return OptionalFromValue().kernel(*parts)
        *splits, values = parts
        rows = []
        for row in range(len(splits[0]) - 1 if splits else len(values)):
            start, end, inner = row, row + 1, []
            for each in splits:
                inner.append(each[start : end + 1] - each[start])
                start, end = each[start], each[end]
            rows.append(OptionalFromValue().kernel(*inner[1:], values[start:end] if splits else values[row, ...]))
        return np.array(rows, VARIANT)


@dataclass(frozen=True)
class RaggedTensorFromVariant(Op):
    input_ragged_rank: int
    output_ragged_rank: int
    Tvalues: DType
    Tsplits: DType = INT64
    type_attrs: ClassVar[Mapping[str, int]] = {}

    @property
    def outputs(self) -> int:
        return self.output_ragged_rank + 1

    def infer(self, x: TensorType) -> list[TensorType]:
        return [*[TensorType(self.Tsplits, (None,))] * self.output_ragged_rank, TensorType(self.Tvalues, None)]

    def kernel(self, x: Array) -> list[Array]:
        parts = [TensorList.of(each).items for each in each_row(x.ravel())]
        rank = self.output_ragged_rank - x.ndim
        if rank < 0 or any(len(each) != rank + 1 for each in parts):
            raise ShapeError(f"needs ragged tensors with {rank} ragged axes.")
        lengths = [np.full(math.prod(x.shape[:axis]), x.shape[axis]) for axis in range(1, x.ndim)]
        lengths += [np.array([len(each[0]) - bool(rank) for each in parts])][: x.ndim]
        lengths += [np.concatenate([[], *(np.diff(each[axis]) for each in parts)]) for axis in range(rank)]
        values: Any = (
            np.concatenate([each[rank] for each in parts]) if x.ndim and parts else parts[0][rank] if parts else []
        )
        return [*(np.cumsum([0, *each]).astype(self.Tsplits) for each in lengths), np.asarray(values, self.Tvalues)]
