"""More ways to read and write variables of both kinds: some of their rows, or all by a subtraction."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tensorflow_hs.building.apply import apply
from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.errors import BuildError, ShapeError
from tensorflow_hs.graph.dtypes import BOOL, DATA, INEXACT, INT32, NUMBERS, REALS, Array, DType
from tensorflow_hs.graph.op import Effect, Op
from tensorflow_hs.graph.shapes import compatible, show
from tensorflow_hs.graph.types import TensorType, require, same_dtype
from tensorflow_hs.ops import references, shapes
from tensorflow_hs.ops.gathers import GatherV2
from tensorflow_hs.ops.references import AssignAdd
from tensorflow_hs.ops.scatters import Coordinates, GatherNd, check_updates, picked_shape
from tensorflow_hs.ops.variables import AssignAddVariableOp, ReadVariableOp, content_of
from tensorflow_hs.running.resources import Cell, RefCell, writable


class VariableV2(references.Variable):
    pass


class AssignSub(AssignAdd):
    combine = np.subtract


class AssignSubVariableOp(AssignAddVariableOp):
    combine = np.subtract


class VariableShape(shapes.Shape):
    effect = Effect.READ
    type_attrs: ClassVar[Mapping[str, int]] = {}

    def infer(self, handle: TensorType) -> TensorType:
        return super().infer(content_of(handle, BOOL))

    def kernel(self, x: Any) -> Array:
        return super().kernel(x.read())


def _type_of(array: Array) -> TensorType:
    return TensorType(array.dtype, array.shape, array)


@dataclass(frozen=True)
class ResourceGatherNd(Coordinates):
    dtype: DType
    effect = Effect.READ
    type_attrs: ClassVar[Mapping[str, int]] = {"Tindices": 1}

    def on_the_value(self) -> tuple[Op, list[Array]]:
        """The same op for a tensor, and the inputs that it has besides."""
        return GatherNd(bad_indices_policy=self.bad_indices_policy), []

    def infer(self, handle: TensorType, indices: TensorType) -> Any:
        op, more = self.on_the_value()
        return op.infer(ReadVariableOp(self.dtype).infer(handle), indices, *map(_type_of, more))

    def kernel(self, cell: Cell, indices: Array) -> Any:
        op, more = self.on_the_value()
        inputs = [cell.read(), indices, *more]
        op.infer(*map(_type_of, inputs))  # a variable may have been declared without its shape
        return op.kernel(*inputs)

    def gradient(self, dy: Tensor, y: Tensor, handle: Tensor, indices: Tensor) -> Any:
        op, more = self.on_the_value()
        return op.gradient(dy, y, apply(ReadVariableOp(self.dtype), handle), indices, *map(to_tensor, more))[:2]


@dataclass(frozen=True)
class ResourceGather(ResourceGatherNd):
    batch_dims: int = 0

    def on_the_value(self) -> tuple[Op, list[Array]]:
        if self.batch_dims < 0:
            raise BuildError(f"needs `batch_dims` of 0 or more, but got {self.batch_dims}.")
        return GatherV2(self.batch_dims), [np.array(self.batch_dims, INT32)]


class _Scatter(Coordinates, abstract=True):
    """Changes the rows of a variable at some indices. Repeats all count, except that the last replacement wins."""

    effect = Effect.WRITE
    combine: ClassVar[np.ufunc | None]
    kinds: ClassVar[str]
    coordinates: ClassVar[bool]
    """Whether an index is a list of coordinates, and not one row."""

    def check(self, variable: TensorType, indices: TensorType, updates: TensorType) -> None:
        require(updates, self.kinds)
        same_dtype(variable, updates)
        if self.coordinates:
            check_updates(variable.shape, indices, updates)
            return
        rows = TensorType(indices.dtype, None if indices.shape is None else (*indices.shape, 1))
        wanted = picked_shape(variable.shape, rows)
        if not compatible(wanted, updates.shape or None):
            raise ShapeError(f"needs one update, or updates of shape {show(wanted)}, but got {updates}.")

    def write(self, cell: Cell, indices: Array, updates: Array) -> None:
        old = cell.read()
        self.check(_type_of(old), _type_of(indices), _type_of(updates))
        if not self.coordinates:
            indices, updates = indices[..., None], np.broadcast_to(updates, indices.shape + old.shape[1:])
        cell.write(self.scatter(self.combine, old.copy(), indices, updates))


class _RefScatter(_Scatter, abstract=True):
    gives_ref = takes_ref = True
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Tindices": 1}

    def infer(self, variable: TensorType, indices: TensorType, updates: TensorType) -> TensorType:
        self.check(variable, indices, updates)
        return variable

    def kernel(self, cell: RefCell, indices: Array, updates: Array) -> RefCell:
        self.write(writable(cell), indices, updates)
        return cell


class _ResourceScatter(_Scatter, abstract=True):
    outputs = 0

    def infer(self, handle: TensorType, indices: TensorType, updates: TensorType) -> tuple[()]:
        self.check(content_of(handle, updates.dtype), indices, updates)
        return ()

    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        policy = {"bad_indices_policy": self.bad_indices_policy} if self.bad_indices_policy else {}
        return {"Tindices": inputs[1].dtype, "T" if self.coordinates else "dtype": inputs[2].dtype, **policy}

    def kernel(self, cell: Cell, indices: Array, updates: Array) -> tuple[()]:
        self.write(cell, indices, updates)
        return ()


def _define(verb: str, combine: np.ufunc | None, kinds: str, forms: Sequence[str] = ("Scatter", "ScatterNd")) -> None:
    """Defines `ScatterAdd`, `ScatterNdAdd`, `ResourceScatterAdd` and `ResourceScatterNdAdd`, for the verb "Add"."""
    for form in forms:
        settings = {"combine": combine, "kinds": kinds, "coordinates": form == "ScatterNd", "__module__": __name__}
        type(form + verb, (_RefScatter,), settings)
        type("Resource" + form + verb, (_ResourceScatter,), settings)


_define("Update", None, DATA)
_define("Add", np.add, NUMBERS)
_define("Sub", np.subtract, NUMBERS)
_define("Max", np.maximum, REALS)
_define("Min", np.minimum, REALS)
_define("Mul", np.multiply, NUMBERS, ["Scatter"])
_define("Div", np.divide, INEXACT, ["Scatter"])
