"""What the two kinds of variable share: how one is declared, and what may be written to it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tensorflow_hs.building.apply import OpOptions
from tensorflow_hs.building.op_def import op_attr
from tensorflow_hs.errors import DTypeError, ShapeError
from tensorflow_hs.graph.dtypes import DATA, NUMBERS, Array, DType, as_dtype, is_frozen
from tensorflow_hs.graph.op import Effect, Op
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.graph.shapes import Shape, as_shape, compatible
from tensorflow_hs.graph.types import TensorType, require
from tensorflow_hs.running.resources import Cell, Resources, Stateful


@dataclass(frozen=True)
class Declaration(Stateful, abstract=True):
    """The node that a variable is. Running it finds the variable's cell in the session."""

    dtype: DType
    shape: Shape = None
    shape_attrs: ClassVar = ("shape",)
    cell_class: ClassVar[type[Cell]] = Cell

    @property
    def content(self) -> TensorType:
        return TensorType(as_dtype(self.dtype), as_shape(self.shape))

    def perform(self, resources: Resources, node: NodeDef) -> Cell:
        """Two nodes with one `shared_name` are one variable, as in TensorFlow."""
        name = node.attr.get("shared_name") or node.name
        key: Any = (self.cell_class, node.attr.get("container", ""), name, self.dtype, self.shape)
        return resources.get(key, lambda: self.cell_class(node, self.content))


class Assignment(Op, abstract=True):
    """A write, which takes a variable and a value."""

    effect = Effect.WRITE
    kinds: ClassVar[str] = DATA
    type_attrs: ClassVar[Mapping[str, int]] = {"dtype": 1}

    def check(self, variable: TensorType, value: TensorType) -> None:
        if value.dtype != variable.dtype:
            raise DTypeError(f"cannot write {value} to a variable of {variable}. Use `cast`.")
        if not compatible(variable.shape, value.shape):
            raise ShapeError(f"cannot write {value} to a variable of {variable}: the shapes differ.")
        require(value, self.kinds)

    def write(self, cell: Cell, value: Array) -> None:
        cell.write(value if is_frozen(value) else value.copy())  # so a constant and its variable share memory


class Increment(Assignment, abstract=True):
    """A write that combines the old value with another of the same shape."""

    kinds = NUMBERS
    combine: ClassVar[np.ufunc] = np.add

    def write(self, cell: Cell, value: Array) -> None:
        old = cell.read()
        self.check(TensorType(old.dtype, old.shape), TensorType(value.dtype, value.shape))
        cell.write(np.asarray(self.combine(old, value)))


def with_attr(key: str, value: Any, options: OpOptions) -> OpOptions:
    """The options, after one more attribute. The user's own `params` come last, and so may change it."""
    theirs, ours = options.get("params"), op_attr(key, value)
    return {**options, "params": ours if theirs is None else lambda op: theirs(ours(op))}
