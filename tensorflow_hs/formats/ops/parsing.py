"""Ops that parse serialized examples. A feature becomes a dense tensor, a sparse one or a ragged one."""

from __future__ import annotations

import importlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tensorflow_hs.errors import BuildError, RunError
from tensorflow_hs.formats.ops.ragged import flat, splits_of
from tensorflow_hs.formats.ops.sparse_layout import sparse_of, sparse_types
from tensorflow_hs.formats.ops.strings import encoded
from tensorflow_hs.graph.dtypes import Array, DType, dtype_name
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import Dims, Shape, show
from tensorflow_hs.graph.types import TensorType, require


class _Batch:
    """Some parsed examples."""

    def __init__(self, serialized: Array) -> None:
        self._codec = importlib.import_module("tensorflow_hs.formats.examples")  # it needs an extra
        self._features = [self._codec.parse("Example", each).features.feature for each in serialized.flat]

    def lists(self, key: bytes, dtype: DType) -> list[Array | None]:
        """Each example's list for a feature, or None where it has none."""
        name = key.decode(errors="replace")
        found = [self._codec.values_of(each[name]) if name in each else None for each in self._features]
        for at, values in enumerate(found):
            if values is not None and values.dtype != dtype:
                raise RunError(
                    f"needs {name!r} as {dtype_name(dtype)}, but example {at} has {dtype_name(values.dtype)}."
                )
        return found

    def rows(self, key: bytes, dtype: DType) -> list[Any]:
        return [() if values is None else values for values in self.lists(key, dtype)]

    def dense(self, key: bytes, shape: Any, default: Array) -> Array:
        """An empty default makes the feature required. If the first size is unknown, the default pads the rows."""
        varies = shape[:1] == (None,)
        rows: list[Any] = self.rows(key, default.dtype) if varies else self.lists(key, default.dtype)
        each, subject = math.prod(shape[varies:]), f"needs {key.decode(errors='replace')!r} in the shape {show(shape)}"
        steps = (max(map(len, rows), default=0) // max(each, 1),) if varies else ()
        dense = np.empty((len(rows), math.prod(steps) * each), default.dtype)
        if default.size:
            dense[:] = default.ravel()
        for at, values in enumerate(rows):
            if values is None:
                if default.size < each:
                    raise RunError(f"{subject}, but example {at} lacks it, and it has no default.")
            elif len(values) % max(each, 1) if varies else len(values) != each:
                raise RunError(f"{subject}, but example {at} has {len(values)} values.")
            else:
                dense[at, : len(values)] = values
        return dense.reshape(len(rows), *steps, *shape[varies:])


@dataclass(frozen=True)
class Parsing(Op, abstract=True):
    """Gives the indices of each sparse feature, then their values, then their shapes, and then the dense features."""

    sparse_types: tuple[DType, ...] = ()
    Tdense: tuple[DType, ...] = ()
    dense_shapes: tuple[Shape, ...] = ()
    type_attrs: ClassVar[Mapping[str, int]] = {}

    @property
    def outputs(self) -> int:
        return 3 * len(self.sparse_types) + len(self.Tdense)

    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        return {**super().attrs(*inputs), "dense_shapes": [Dims(shape or ()) for shape in self.dense_shapes]}

    def types(self, serialized: TensorType, defaults: Sequence[TensorType]) -> list[TensorType]:
        require(serialized, "O")
        if tuple(x.dtype for x in defaults) != self.Tdense or len(self.dense_shapes) != len(defaults):
            raise BuildError(f"needs a default and a shape for each of its {len(self.Tdense)} dense features.")
        batch = serialized.shape
        sparse = [sparse_types(dtype, None if batch is None else len(batch) + 1) for dtype in self.sparse_types]
        shapes = [None if batch is None else (*batch, *(shape or ())) for shape in self.dense_shapes]
        return [*(x for part in zip(*sparse) for x in part), *map(TensorType, self.Tdense, shapes)]

    def parsed(self, batch: _Batch, single: bool, sparse_keys: Any, dense_keys: Any, defaults: Any) -> list[Array]:
        sparse = [sparse_of(batch.rows(key, dtype), dtype) for key, dtype in zip(sparse_keys, self.sparse_types)]
        dense = list(map(batch.dense, dense_keys, self.dense_shapes, defaults))
        if single:
            sparse = [[indices[:, 1:], values, shape[1:]] for indices, values, shape in sparse]
            dense = [x[0, ...] for x in dense]
        return [*(x for part in zip(*sparse) for x in part), *dense]


class ParseExample(Parsing):
    """After the examples and their names, it takes a key for each feature, and then the defaults."""

    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        return {**super().attrs(*inputs), "Nsparse": len(self.sparse_types), "Ndense": len(self.Tdense)}

    def infer(self, serialized: TensorType, names: TensorType, *rest: TensorType) -> list[TensorType]:
        vector = TensorType(serialized.dtype, serialized.shape or (None,))
        return self.types(vector, rest[len(self.sparse_types) + len(self.Tdense) :])

    def kernel(self, serialized: Array, names: Array, *rest: Array) -> list[Array]:
        count = len(self.sparse_types)
        keys = [key.item() for key in rest[: count + len(self.Tdense)]]
        return self.parsed(_Batch(serialized), False, keys[:count], keys[count:], rest[len(keys) :])


@dataclass(frozen=True)
class ParseSingleExample(Parsing):
    sparse_keys: tuple[str | bytes, ...] = ()
    dense_keys: tuple[str | bytes, ...] = ()

    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        return {**super().attrs(*inputs), "num_sparse": len(self.sparse_types)}

    def infer(self, serialized: TensorType, *defaults: TensorType) -> list[TensorType]:
        return self.types(TensorType(serialized.dtype, serialized.shape or ()), defaults)

    def kernel(self, serialized: Array, *defaults: Array) -> list[Array]:
        keys = map(encoded, self.sparse_keys), map(encoded, self.dense_keys)
        return self.parsed(_Batch(serialized), not serialized.ndim, *keys, defaults)


@dataclass(frozen=True)
class ParseExampleV2(Parsing):
    """Its keys are three vectors: sparse, dense and ragged. The ragged values come last, and then their splits."""

    ragged_value_types: tuple[DType, ...] = ()
    ragged_split_types: tuple[DType, ...] = ()

    @property
    def outputs(self) -> int:
        return super().outputs + len(self.ragged_value_types) + len(self.ragged_split_types)

    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        return {**super().attrs(*inputs), "num_sparse": len(self.sparse_types)}

    def infer(self, serialized: TensorType, names: TensorType, *rest: TensorType) -> list[TensorType]:
        ragged = [TensorType(dtype, (None,)) for dtype in (*self.ragged_value_types, *self.ragged_split_types)]
        return [*self.types(serialized, rest[3:]), *ragged]

    def kernel(self, serialized: Array, names: Array, *rest: Array) -> list[Array]:
        batch, (sparse_keys, dense_keys, ragged_keys, *defaults) = _Batch(serialized), rest
        ragged = list(map(batch.rows, ragged_keys, self.ragged_value_types))
        others = self.parsed(batch, not serialized.ndim, sparse_keys, dense_keys, defaults)
        splits = [each[: None if serialized.ndim else 0] for each in map(splits_of, ragged, self.ragged_split_types)]
        return [*others, *map(flat, ragged, self.ragged_value_types), *splits]
