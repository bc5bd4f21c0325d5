"""An op described by its type's name and its attributes, and the functions that change such a description.

Haskell: `OpDef` and its lenses. `opName .~ "x"` is `op_name("x")` here, and any op takes one as `params=`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Final, TypeAlias

from tensorflow_hs.brief import brief, brief_record
from tensorflow_hs.building.tensor import Tensor, Variable, rendered
from tensorflow_hs.errors import BuildError
from tensorflow_hs.graph.attrs import Attrs
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.records import ControlNode, Output
from tensorflow_hs.monad.action import describe

implicit_name: Final = None
"""Asks for an automatic name, such as `Add_2`."""


def explicit_name(text: str) -> str:
    """Asks for this name, after the current scope. A name that is not given to a node yet is just a `str`, or None.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.op_def_with_name(hs.explicit_name("sum"), "Add").name
        'sum'
    """
    if not isinstance(text, str):
        raise BuildError(f"A name is a str, but got {describe(text)}.")
    return text


@dataclass(frozen=True)
class OpDef:
    """An op that has no node yet. Make one with `op_def`."""

    name: str | None
    type: str
    attrs: Mapping[str, Any] = Attrs()
    inputs: Sequence[Output | Tensor] = ()
    control_inputs: Sequence[str] = ()
    definition: Op | None = field(default=None, repr=False, kw_only=True)
    """The Python behind it, if that is not to be found by its type."""

    def __post_init__(self) -> None:
        if not isinstance(self.type, str) or not re.fullmatch(r"_?[A-Za-z][A-Za-z0-9_>]*", self.type):
            raise BuildError(f"{self.type!r} is not an op type: one is a word, such as 'MatMul'.")
        object.__setattr__(self, "attrs", Attrs(self.attrs))
        object.__setattr__(self, "inputs", tuple(self.inputs))
        object.__setattr__(self, "control_inputs", tuple(self.control_inputs))

    def __repr__(self) -> str:
        return brief_record(self, "name", "type", "attrs", "inputs", "control_inputs")


OpParams: TypeAlias = Callable[[OpDef], OpDef]
"""A function that changes an op's definition, such as `op_name("x")`. Every op takes one as `params=`."""


@dataclass(frozen=True, eq=False)
class _Set:
    """The `OpParams` that sets one field. Attributes are added to those that are there."""

    field: str
    value: Any

    def __call__(self, op: OpDef) -> OpDef:
        value: Any = {**op.attrs, **self.value} if self.field == "attrs" else self.value
        return replace(op, **{self.field: value})

    def __repr__(self) -> str:
        return f"<OpParams {self.field}={brief(self.value)}>"


def op_def(type: str) -> OpDef:
    """An op of this type, with an automatic name and nothing else.

    >>> op_attr("transpose_a", True)(op_def("MatMul"))
    OpDef(name=None, type='MatMul', attrs={'transpose_a': True}, inputs=(), control_inputs=())
    """
    return OpDef(implicit_name, type)


def op_def_with_name(name: str | None, type: str) -> OpDef:
    """An op of this type, named by `explicit_name(text)`, or by `implicit_name` for an automatic name.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.eval_build(hs.add_new_op(hs.op_def_with_name("start", "NoOp")))
        'start'
    """
    return OpDef(name, type)


def op_name(name: str | None) -> OpParams:
    """The function that sets the name of an `OpDef`. Any op takes such a function as `params=`.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.eval_build(hs.variable([], params=hs.op_name("w"))).name
        'w'
    """
    return _Set("name", name)


def op_type(type: str) -> OpParams:
    """The function that sets the op type of an `OpDef`.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.add(5, 2, params=hs.op_type("Sub"))
        <Expr Sub: int32[]>
    """
    return _Set("type", type)


def op_attr(key: str, value: object) -> OpParams:
    """The function that sets one attribute of an `OpDef`. The value may be a `Lazy`, from `Build.fix`.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.add(5, 2, params=hs.op_attr("_note", "mine")).attrs["_note"]
        'mine'
    """
    return _Set("attrs", dict(Attrs({key: value}).given))


def op_inputs(inputs: Iterable[Output | Tensor | str]) -> OpParams:
    """The function that sets the inputs of an `OpDef`: tensors, or outputs by name, such as "x:1".

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.pure_op(hs.op_inputs([hs.constant(1.0)])(hs.op_def("Neg")))
        <Expr Neg: float32[]>
    """
    return _Set("inputs", tuple(Output.parse(x) if isinstance(x, str) else x for x in inputs))


def op_control_inputs(nodes: Iterable[str | ControlNode | Tensor | Variable]) -> OpParams:
    """The function that sets the nodes which must run before an op: control nodes, rendered tensors, or names.

    Example:
        >>> import tensorflow_hs as hs
        >>> first = hs.no_op(name="first")
        >>> second = first.bind(lambda node: hs.no_op(params=hs.op_control_inputs([node])))
        >>> hs.as_graph_def(second).node[-1].input
        ('^first',)
    """
    given = [nodes] if isinstance(nodes, str) else nodes
    return _Set("control_inputs", tuple(x if isinstance(x, str) else _NameOf.of(x) for x in given))


class _NameOf(str):
    """The name of a node, which knows the node too, so that a graph that has only a namesake can refuse it."""

    control: ControlNode

    @classmethod
    def of(cls, x: ControlNode | Tensor | Variable) -> _NameOf:
        control = x if isinstance(x, ControlNode) else ControlNode.of(rendered(x)[0])
        name = cls(control.name)
        name.control = control
        return name


def controls_of(op: OpDef) -> tuple[ControlNode, ...]:
    return tuple(name.control if isinstance(name, _NameOf) else ControlNode(name) for name in op.control_inputs)


def eq_length_guard(groups: Iterable[tuple[str, Iterable[tuple[str, int]]]]) -> bool:
    """True if the lists that share each count attribute are of one length, else a `BuildError`.

    >>> eq_length_guard([("N", [("indices", 2), ("data", 2)])])
    True
    """
    for attribute, pairs in groups:
        lengths = list(pairs)
        if len({length for _, length in lengths}) > 1:
            found = ", ".join(f"{name} has {length}" for name, length in lengths)
            raise BuildError(f"The lists that attribute {attribute!r} counts must be of one length, but {found}.")
    return True
