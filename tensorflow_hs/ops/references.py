"""Reference variables: a `Ref` is a tensor, and each op that takes it reads it when that op runs.

Haskell: the variables of `TensorFlow.Ops`. Users reach these as `hs.ref`.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, add_node
from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.context import without_control_dependencies
from tensorflow_hs.building.monad import Build, BuildDo, action
from tensorflow_hs.building.state import add_initializer
from tensorflow_hs.building.tensor import Ref, Tensor, TensorLike, not_a_tensor, tensor_node_name
from tensorflow_hs.building.tensor import Variable as ResourceVariable
from tensorflow_hs.errors import BuildError
from tensorflow_hs.graph.dtypes import BOOL, Array, DTypeLike, as_dtype
from tensorflow_hs.graph.op import Effect, Op
from tensorflow_hs.graph.records import ControlNode
from tensorflow_hs.graph.shapes import ShapeLike, as_shape
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.ops.assignment import Assignment, Declaration, Increment
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.fills import zeros
from tensorflow_hs.ops.variables import whole
from tensorflow_hs.running.resources import RefCell, writable


class Variable(Declaration):
    gives_ref = True
    cell_class = RefCell

    def infer(self) -> TensorType:
        return self.content


@action
def variable(shape: ShapeLike, dtype: DTypeLike = np.float32, **options: Unpack[OpOptions]) -> BuildDo[Ref]:
    """A reference variable of this `shape` and `dtype`, with no value yet. Reading it before a write is a `RunError`.

    Example:
        >>> import tensorflow_hs as hs
        >>> with hs.open_session() as s:
        ...     v = s.perform(hs.ref.variable([]))
        ...     _ = s.run(s.perform(hs.ref.assign(v, 2.0)))
        ...     s.run(v)
        np.float32(2.0)
    """
    node = yield from without_control_dependencies(add_node(Variable(as_dtype(dtype), as_shape(shape)), **options))
    return Ref(node, 0, node.output_type(0))


@action
def initialized_variable(initial: TensorLike, **options: Unpack[OpOptions]) -> BuildDo[Ref]:
    """A reference variable of the dtype and shape of `initial`, which a session stores in it before its next run.

    Example:
        >>> import tensorflow_hs as hs
        >>> with hs.open_session() as s:
        ...     s.run(s.perform(hs.ref.initialized_variable([1, 2])))
        array([1, 2], dtype=int32)
    """
    tensor = to_tensor(initial)
    made = yield from variable(tensor.shape, tensor.dtype, **options)
    written = yield from without_control_dependencies(assign(made, tensor))
    yield from add_initializer(ControlNode(tensor_node_name(written)))
    return made


@action
def zero_initialized_variable(
    shape: ShapeLike, dtype: DTypeLike = np.float32, **options: Unpack[OpOptions]
) -> BuildDo[Ref]:
    """A reference variable of this `shape` and `dtype` that starts as zeros.

    Example:
        >>> import tensorflow_hs as hs
        >>> with hs.open_session() as s:
        ...     s.run(s.perform(hs.ref.zero_initialized_variable([2])))
        array([0., 0.], dtype=float32)
    """
    return (yield from initialized_variable(zeros(whole(shape), dtype), **options))


class IsVariableInitialized(Op):
    effect = Effect.READ
    takes_ref = True
    type_attrs: ClassVar[Mapping[str, int]] = {"dtype": 0}

    def infer(self, variable: TensorType) -> TensorType:
        return TensorType(BOOL, ())

    def kernel(self, cell: RefCell | Array) -> Array:
        return np.array(not isinstance(cell, RefCell) or cell.array is not None)


class RefWrite(Assignment, abstract=True):
    """Its output is the variable itself, so whatever takes that reads it after the write."""

    gives_ref = takes_ref = True
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0}

    def infer(self, variable: TensorType, value: TensorType) -> TensorType:
        self.check(variable, value)
        return variable

    def kernel(self, cell: RefCell, value: Array) -> RefCell:
        self.write(writable(cell), value)
        return cell

    def gradient(self, dy: Tensor, y: Tensor, variable: Tensor, value: Tensor) -> Gradients:
        return [dy, None]


@dataclass(frozen=True)
class Assign(RefWrite):
    validate_shape: bool = True
    """TensorFlow's check, which wants every size declared. Ours is made in any case."""


class AssignAdd(Increment, RefWrite):
    pass


@action
def assign(variable: Ref, value: TensorLike, **options: Unpack[OpOptions]) -> BuildDo[Ref]:
    """Stores a value in a reference variable each time that it is run, and gives the variable as it is after that.

    Example:
        >>> import tensorflow_hs as hs
        >>> with hs.open_session() as s:
        ...     v = s.perform(hs.ref.variable([]))
        ...     s.run(s.perform(hs.ref.assign(v, 2.0)) + 1)
        np.float32(3.0)
    """
    shape = _checked(variable).shape
    return (yield from _write(Assign(shape is not None and None not in shape), variable, value, options))


@action
def assign_add(variable: Ref, value: TensorLike, **options: Unpack[OpOptions]) -> BuildDo[Ref]:
    """Adds a value of the same shape to a reference variable each time that it is run, and gives the variable after.

    Example:
        >>> import tensorflow_hs as hs
        >>> with hs.open_session() as s:
        ...     v = s.perform(hs.ref.initialized_variable(0))
        ...     tick = s.perform(hs.ref.assign_add(v, 1))
        ...     s.run(tick), s.run(tick)
        (np.int32(1), np.int32(2))
    """
    return (yield from _write(AssignAdd(), _checked(variable), value, options))


def _checked(variable: object) -> Ref:
    if isinstance(variable, ResourceVariable):
        raise BuildError("Wanted a Ref, but got a resource variable. Use `hs.assign`, not `hs.ref.assign`.")
    if not isinstance(variable, Ref):
        raise not_a_tensor(variable, "a Ref, such as `ref.variable` gives")
    return variable


def _write(op: Op, variable: Ref, value: TensorLike, options: OpOptions) -> Build[Ref]:
    node = add_node(op, variable, to_tensor(value, variable.dtype), **options)
    return node.map(lambda made: Ref(made, 0, made.output_type(0)))
