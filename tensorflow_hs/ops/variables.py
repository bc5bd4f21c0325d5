"""Resource variables. Reading one is an op of its own, so a graph says when each read happens.

Haskell: `TensorFlow.Variable`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Unpack

import numpy as np
from returns.maybe import Maybe, Some

from tensorflow_hs.building.apply import OpOptions, add_node, apply
from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.context import without_control_dependencies
from tensorflow_hs.building.monad import Build, BuildDo, action
from tensorflow_hs.building.state import add_initializer, render
from tensorflow_hs.building.tensor import Expr, Ref, Tensor, TensorLike, Value, Variable, not_a_tensor, tensor_node_name
from tensorflow_hs.errors import BuildError, DTypeError, Error, RunError, ShapeError
from tensorflow_hs.graph.dtypes import BOOL, RESOURCE, Array, DType, DTypeLike, as_array, as_dtype
from tensorflow_hs.graph.op import Effect, Op
from tensorflow_hs.graph.records import ControlNode, NodeDef
from tensorflow_hs.graph.shapes import ShapeLike, as_shape, is_static, show
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.monad.action import is_function
from tensorflow_hs.monad.lazy import Lazy
from tensorflow_hs.ops.assignment import Assignment, Declaration, Increment, with_attr
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.fills import zeros
from tensorflow_hs.running.resources import Cell, Resources


@dataclass(frozen=True)
class VarHandleOp(Declaration):
    init_fn: Callable[..., Any] | None = None
    has_initializer: bool = False

    @property
    def starts_with_a_value(self) -> bool:
        return self.has_initializer or self.init_fn is not None

    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        return {key: value for key, value in super().attrs(*inputs).items() if key != "has_initializer"}

    def infer(self) -> TensorType:
        return TensorType(RESOURCE, (), content=self.content)

    def perform(self, resources: Resources, node: NodeDef) -> Cell:
        cell = super().perform(resources, node)
        if cell.array is None and self.init_fn is not None:
            data = self.init_fn(shape=self.shape)
            try:
                cell.write(as_array(data, self.dtype).copy())
            except Error as error:
                raise RunError(f"got a bad value from its init_fn: {error.message}") from error
        return cell


def declare(op: VarHandleOp, options: OpOptions) -> Build[Variable]:
    """A variable's `shared_name` must be unique, so it is the node's own name, which the node has only once it is made.

    `fix` ties that knot: `me` is the variable that this very action is going to give.
    """

    def named_after(me: Lazy[Variable]) -> Build[Variable]:
        node = add_node(op, **with_attr("shared_name", me.map(tensor_node_name), options))
        return node.map(lambda made: Variable(Value(made, 0, made.output_type(0))))

    return without_control_dependencies(Build.fix(named_after))


@action
def variable(shape: ShapeLike, dtype: DTypeLike = np.float32, **options: Unpack[OpOptions]) -> BuildDo[Variable]:
    """A variable of this `shape` and `dtype`, with no value yet. Reading it before a write is a `RunError`.

    Example:
        >>> import tensorflow_hs as hs
        >>> with hs.open_session() as s:
        ...     v = s.perform(hs.variable([]))
        ...     _ = s.run(s.perform(hs.assign(v, 2.0)))
        ...     s.run(v)
        np.float32(2.0)
    """
    return (yield from declare(VarHandleOp(as_dtype(dtype), as_shape(shape)), options))


@action
def initialized_variable(initial: TensorLike, **options: Unpack[OpOptions]) -> BuildDo[Variable]:
    """A variable of the dtype and shape of `initial`, which a session stores in it before its next run.

    Example:
        >>> import tensorflow_hs as hs
        >>> with hs.open_session() as s:
        ...     s.run(s.perform(hs.initialized_variable([1, 2])))
        array([1, 2], dtype=int32)
    """
    tensor = to_tensor(initial)
    made = yield from declare(VarHandleOp(as_dtype(tensor.dtype), tensor.shape, has_initializer=True), options)
    value = yield from without_control_dependencies(render(tensor))
    yield from without_control_dependencies(assign(made, value)).bind(add_initializer)
    return Variable(made.handle, Some(value))


@action
def zero_initialized_variable(
    shape: ShapeLike, dtype: DTypeLike = np.float32, **options: Unpack[OpOptions]
) -> BuildDo[Variable]:
    """A variable of this `shape` and `dtype` that starts as zeros.

    Example:
        >>> import tensorflow_hs as hs
        >>> with hs.open_session() as s:
        ...     s.run(s.perform(hs.zero_initialized_variable([2])))
        array([0., 0.], dtype=float32)
    """
    return (yield from initialized_variable(zeros(whole(shape), dtype), **options))


@action
def create_variable(
    shape: ShapeLike, init_fn: Callable[..., Any], dtype: DTypeLike = np.float32, **options: Unpack[OpOptions]
) -> BuildDo[Variable]:
    """A variable whose first value comes from Python, once in each session, when it is first needed.

    Args:
        shape: Its sizes, all known.
        init_fn: Is called as `init_fn(shape=shape)`, and gives an array. The graph keeps no copy of that.
        dtype: What that array is converted to.

    Example:
        >>> import tensorflow_hs as hs
        >>> import numpy as np
        >>> with hs.open_session() as s:
        ...     s.run(s.perform(hs.create_variable([2], np.ones)))
        array([1., 1.], dtype=float32)
    """
    if not is_function(init_fn):
        raise not_a_tensor(init_fn, "a function for `init_fn`; for a value, use `initialized_variable`")
    return (yield from declare(VarHandleOp(as_dtype(dtype), whole(shape), init_fn), options))


def whole(shape: ShapeLike) -> tuple[int, ...]:
    sizes = as_shape(shape)
    if not is_static(sizes):
        raise ShapeError(f"A variable's first value needs every size, but the shape is {show(sizes)}.")
    return sizes


def initialized_value(variable: Variable) -> Maybe[Value]:
    """The tensor that a variable starts as, in a `Some`; or `Nothing` if it was made without one.

    Example:
        >>> import tensorflow_hs as hs
        >>> with hs.open_session() as s:
        ...     s.run(hs.initialized_value(s.perform(hs.initialized_variable(3))))
        <Some: 3>
    """
    return as_variable(variable).initial


def as_variable(thing: object) -> Variable:
    """Also takes a handle, which is what an imported graph's variable is to `tensor_from_name`."""
    if isinstance(thing, Variable):
        return thing
    if isinstance(thing, Value) and isinstance(thing.type.content, TensorType):
        return Variable(thing)
    if isinstance(thing, Ref):
        raise BuildError("Wanted a resource variable, but got a Ref. Any op reads one; `ref.assign` writes it.")
    raise not_a_tensor(thing, "a variable")


def content_of(handle: TensorType, dtype: DType) -> TensorType:
    """The type of the variable behind a handle, which a handle from a file may not know."""
    if handle.dtype != RESOURCE or not isinstance(handle.content, TensorType | None):
        raise DTypeError(f"needs a resource variable, but got {handle}.")
    return handle.content or TensorType(dtype, None)


@dataclass(frozen=True)
class ReadVariableOp(Op):
    dtype: DType
    effect = Effect.READ
    type_attrs: ClassVar[Mapping[str, int]] = {}

    def infer(self, handle: TensorType) -> TensorType:
        content = content_of(handle, self.dtype)
        if content.dtype != self.dtype:
            raise DTypeError(f"cannot read {self.dtype} from a variable of {content}.")
        return content

    def kernel(self, cell: Cell) -> Array:
        return cell.read()

    def gradient(self, dy: Tensor, y: Tensor, handle: Tensor) -> Gradients:
        return [dy]


def read_value(variable: Variable, **options: Unpack[OpOptions]) -> Expr:
    """A variable's value, as a tensor. It is read before any write of the same run, unless it is made to wait for one.

    Example:
        >>> import tensorflow_hs as hs
        >>> with hs.open_session() as s:
        ...     v = s.perform(hs.initialized_variable(3))
        ...     s.run(hs.read_value(v) + 1)
        np.int32(4)
    """
    found = as_variable(variable)
    return apply(ReadVariableOp(found.dtype), found.handle, **options)


class VarIsInitializedOp(Op):
    effect = Effect.READ
    type_attrs: ClassVar[Mapping[str, int]] = {}

    def infer(self, handle: TensorType) -> TensorType:
        content_of(handle, BOOL)
        return TensorType(BOOL, ())

    def kernel(self, cell: Cell) -> Array:
        return np.array(cell.array is not None)


class AssignVariableOp(Assignment):
    outputs = 0

    def infer(self, handle: TensorType, value: TensorType) -> tuple[()]:
        self.check(content_of(handle, value.dtype), value)
        return ()

    def kernel(self, cell: Cell, value: Array) -> tuple[()]:
        self.write(cell, value)
        return ()


class AssignAddVariableOp(Increment, AssignVariableOp):
    pass


@action
def assign(variable: Variable, value: TensorLike, **options: Unpack[OpOptions]) -> BuildDo[ControlNode]:
    """The node that stores a value in a variable, each time that it is run. Making the node stores nothing.

    Example:
        >>> import tensorflow_hs as hs
        >>> with hs.open_session() as s:
        ...     v = s.perform(hs.initialized_variable(0))
        ...     write = s.perform(hs.assign(v, 5))
        ...     s.run(v), s.run(write), s.run(v)
        (np.int32(0), None, np.int32(5))
    """
    return (yield from _write(AssignVariableOp(), variable, value, options))


@action
def assign_add(variable: Variable, value: TensorLike, **options: Unpack[OpOptions]) -> BuildDo[ControlNode]:
    """The node that adds a value of the same shape to a variable, each time that it is run.

    Example:
        >>> import tensorflow_hs as hs
        >>> with hs.open_session() as s:
        ...     v = s.perform(hs.initialized_variable(0))
        ...     tick = s.perform(hs.assign_add(v, 1))
        ...     s.run(tick), s.run(tick), s.run(v)
        (None, None, np.int32(2))
    """
    return (yield from _write(AssignAddVariableOp(), variable, value, options))


def _write(op: Op, variable: Variable, value: TensorLike, options: OpOptions) -> Build[ControlNode]:
    found = as_variable(variable)
    return add_node(op, found.handle, to_tensor(value, found.dtype), **options).map(ControlNode.of)
