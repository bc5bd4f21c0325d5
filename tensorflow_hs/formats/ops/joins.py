"""What `tf.parallel_stack` makes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.errors import ShapeError
from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import Shape, merge, show
from tensorflow_hs.graph.types import TensorType, same_dtype
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.joins import split


@dataclass(frozen=True)
class ParallelConcat(Op):
    """Each input is one row of the result, whose shape is an attribute."""

    shape: Shape
    shape_attrs: ClassVar = ("shape",)

    def infer(self, *rows: TensorType) -> TensorType:
        if not self.shape or self.shape[0] != len(rows):
            raise ShapeError(f"needs an input for each row of {show(self.shape)}, but got {len(rows)}.")
        for x in rows:
            merge(x.shape, (1, *self.shape[1:]))
        return TensorType(same_dtype(*rows), tuple(self.shape))

    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        return {**super().attrs(*inputs), "N": len(inputs)}

    def kernel(self, *rows: Array) -> Array:
        return np.concatenate(rows)

    def gradient(self, dy: Tensor, y: Tensor, *rows: Tensor) -> Gradients:
        return split(dy, len(rows))
