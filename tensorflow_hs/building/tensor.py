"""Tensors of three kinds: an `Expr` is in no graph yet, a `Value` is in one, and a `Ref` can be assigned to.

Haskell: `Tensor Build a`, `Tensor Value a` and `Tensor Ref a`.
"""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import FrozenInstanceError, dataclass
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, final

import numpy as np
from returns.maybe import Maybe, Nothing

from tensorflow_hs.building.application import Application, Operand, same_expression
from tensorflow_hs.errors import BuildError, Error, NoAttributeError, ShapeError
from tensorflow_hs.graph.dtypes import Array, DType, DTypeLike
from tensorflow_hs.graph.op import type_of
from tensorflow_hs.graph.records import NodeDef, Output, spell
from tensorflow_hs.graph.shapes import Shape
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.monad.action import Action, describe
from tensorflow_hs.monad.forgotten import REMEDY
from tensorflow_hs.monad.instructions import Request

F = TypeVar("F", bound=Callable[..., "Expr"])

TensorLike: TypeAlias = "Tensor | Array | np.generic | bool | int | float | complex | bytes | str | Sequence[Any]"
"""What an op takes for a tensor: a tensor, an array, a number, a string, or nested lists of those."""

OPERATORS: dict[str, Callable[..., Expr]] = {}


def operator(type_name: str) -> Callable[[F], F]:
    """Makes a function the meaning of a Python operator. Ops import tensors, so tensors find ops by name."""

    def register(function: F) -> F:
        OPERATORS[type_name] = function
        return function

    return register


def _unary(type_name: str) -> Callable[[Tensor], Expr]:
    return lambda x: OPERATORS[type_name](x)


def _binary(type_name: str) -> Callable[[Tensor, TensorLike], Expr]:
    return lambda x, y: OPERATORS[type_name](x, y)


def _reflected(type_name: str) -> Callable[[Tensor, TensorLike], Expr]:
    return lambda y, x: OPERATORS[type_name](x, y)


class Rendering:
    """One use of `render`. Two uses may give one node, and `gradients` must be able to tell."""

    __slots__ = ("expression",)

    def __init__(self, expression: Application | None) -> None:
        self.expression: Callable[[], Application | None] = weakref.ref(expression) if expression else lambda: None


SEVERAL = Rendering(None)
"""Stands for two or more, as when a body closes over one node through several tensors."""


class Tensor:
    """One output of an op. Operators, `@` and indexing work as in numpy.

    `a == b` serves twice. As a tensor it is `equal(a, b)`. Its truth value says whether the two are the same tensor.
    """

    __slots__ = ("index", "rendering", "source", "type")
    __array_ufunc__ = None  # so that `array + tensor` is ours to answer

    source: Application | NodeDef
    index: int
    type: TensorType
    rendering: Rendering | None

    def __init__(
        self, source: Application | NodeDef, index: int, type: TensorType, rendering: Rendering | None = None
    ) -> None:
        object.__setattr__(self, "source", source)
        object.__setattr__(self, "index", index)
        object.__setattr__(self, "type", type)
        object.__setattr__(self, "rendering", rendering)

    if not TYPE_CHECKING:  # or mypy would allow any attribute to be set

        def __setattr__(self, name, value=None):
            raise FrozenInstanceError(f"A tensor cannot be changed, so it has no new {name!r}.")

        __delattr__ = __setattr__

    @property
    def dtype(self) -> DType | None:
        """numpy's dtype; None only downstream of an op with no definition."""
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        """The sizes, with None for an unknown one; None itself if the rank is unknown."""
        return self.type.shape

    @property
    def ndim(self) -> int | None:
        """The number of axes; None if that is not known."""
        return self.type.rank

    @property
    def T(self) -> Expr:
        """The tensor with its axes reversed."""
        return OPERATORS["T"](self)

    @property
    def mT(self) -> Expr:
        """Each matrix of a batch, transposed: the last two axes change places."""
        return OPERATORS["mT"](self)

    def reshape(self, *shape: TensorLike) -> Expr:
        """The same elements in another shape, given as one list or size by size. One size may be -1."""
        return OPERATORS["reshape"](self, shape[0] if len(shape) == 1 else list(shape))

    def astype(self, dtype: DTypeLike) -> Expr:
        """The elements in another dtype, as `cast` gives them."""
        return OPERATORS["astype"](self, dtype)

    def sum(self, axis: TensorLike | None = None, keepdims: bool = False) -> Expr:
        """The sum along `axis`, or of everything. With `keepdims`, each summed axis stays, with size 1."""
        return OPERATORS["sum"](self, axis, keepdims)

    def mean(self, axis: TensorLike | None = None, keepdims: bool = False) -> Expr:
        """The mean, with the `axis` and `keepdims` of `sum`. As in numpy, that of integers is a float."""
        return OPERATORS["mean"](self, axis, keepdims)

    def max(self, axis: TensorLike | None = None, keepdims: bool = False) -> Expr:
        """The greatest element, with the `axis` and `keepdims` of `sum`."""
        return OPERATORS["max"](self, axis, keepdims)

    def min(self, axis: TensorLike | None = None, keepdims: bool = False) -> Expr:
        """The least element, with the `axis` and `keepdims` of `sum`."""
        return OPERATORS["min"](self, axis, keepdims)

    __add__, __radd__ = _binary("Add"), _reflected("Add")
    __sub__, __rsub__ = _binary("Sub"), _reflected("Sub")
    __mul__, __rmul__ = _binary("Mul"), _reflected("Mul")
    __truediv__, __rtruediv__ = _binary("RealDiv"), _reflected("RealDiv")
    __floordiv__, __rfloordiv__ = _binary("FloorDiv"), _reflected("FloorDiv")
    __mod__, __rmod__ = _binary("FloorMod"), _reflected("FloorMod")
    __pow__, __rpow__ = _binary("Pow"), _reflected("Pow")
    __matmul__, __rmatmul__ = _binary("MatMul"), _reflected("MatMul")
    __and__, __rand__ = _binary("LogicalAnd"), _reflected("LogicalAnd")
    __or__, __ror__ = _binary("LogicalOr"), _reflected("LogicalOr")
    __xor__, __rxor__ = _binary("LogicalXor"), _reflected("LogicalXor")
    __lt__, __le__ = _binary("Less"), _binary("LessEqual")
    __gt__, __ge__ = _binary("Greater"), _binary("GreaterEqual")
    __neg__, __abs__, __invert__ = _unary("Neg"), _unary("Abs"), _unary("LogicalNot")

    def __pos__(self) -> Expr:
        return to_expr(self)

    def __getitem__(self, index: object) -> Expr:
        return OPERATORS["StridedSlice"](self, index)

    def __iter__(self) -> Iterator[Expr]:
        if not self.shape or self.shape[0] is None:
            raise ShapeError(
                f"Cannot iterate over {self.type}, which has no first size that is known. "
                "If this follows `yield from`: a tensor is not an action, so drop that or use `render`."
            )
        return map(self.__getitem__, range(self.shape[0]))

    def __bool__(self) -> bool:
        raise BuildError(
            "A tensor has no truth value until it is run. Use `where` or `cond` to choose in the graph, "
            "`&`, `|` and `~` for logic, or `run` it and test the result."
        )

    if not TYPE_CHECKING:  # or mypy would take `array + tensor` for an array

        def __array__(self, *_, **__):
            raise NotDataError("A tensor has no elements until it is run. Use our ops on it, not numpy's, or `run` it.")

        __float__ = __int__ = __array__

        @property
        def numpy(self):
            raise NoAttributeError("A tensor has no elements until it is run. Write `run(x)` in a session.")

        eval = item = numpy

    def __eq__(self, other: object) -> Comparison:  # type: ignore[override]
        return Comparison(self, other, equal=True) if isinstance(other, _COMPARABLE) else NotImplemented

    def __ne__(self, other: object) -> Comparison:  # type: ignore[override]
        return Comparison(self, other, equal=False) if isinstance(other, _COMPARABLE) else NotImplemented

    def __reduce__(self) -> tuple[object, ...]:
        return _kind(self), (self.source, self.index, self.type)

    def __hash__(self) -> int:
        source = self.source
        return hash(source.name if isinstance(source, NodeDef) else source.summary.digest) + self.index

    def __repr__(self) -> str:
        source = self.source
        what = repr(spell(source.name, self.index)) if isinstance(source, NodeDef) else type_of(source.definition)
        return f"<{_kind(self).__name__} {what}: {self.type}>"


class NotDataError(BuildError):
    """A tensor was taken for an array."""


class Expr(Tensor):
    """A pure op that is in no graph yet. It takes its scope, device and control inputs from where it is rendered.

    It is data: `case Expr("Mul", (a, b))` matches its `op` and its `inputs`.
    """

    __slots__ = ()
    __match_args__ = ("op", "inputs")

    @property
    def op(self) -> str:
        """The name of its op's type, such as "Mul"."""
        return type_of(self.source.definition)

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        """The tensors that its op takes. One that is `to_expr` of a rendered tensor is a leaf, and has none."""
        return tuple(map(as_input, self.source.inputs)) if isinstance(self.source, Application) else ()

    @property
    def attrs(self) -> Mapping[str, Any]:
        """The attributes that its node will have."""
        return self.source.typed.attr if isinstance(self.source, Application) else self.source.attr


@final
class Comparison(Expr):
    """What `a == b` and `a != b` give. Asking for its truth never raises, so an error waits until it is used."""

    __slots__ = ("_equal", "_error", "_sides")
    _equal: bool
    _error: Error | None
    _sides: tuple[Any, Any]

    def __init__(self, a: Tensor | Variable, b: Any, *, equal: bool) -> None:
        error = None
        try:
            built = OPERATORS["Equal" if equal else "NotEqual"](a, b)
            super().__init__(built.source, built.index, built.type)
        except Error as raised:
            error = raised.with_traceback(None)
        for name, value in zip(self.__slots__, (equal, error, (a, b))):
            object.__setattr__(self, name, value)

    def __bool__(self) -> bool:
        a, b = self._sides
        if isinstance(a, Comparison) and isinstance(b, bool | np.bool_):
            return bool(bool(a) == b) == self._equal
        if isinstance(b, int | float) and getattr(a, "met", None):
            warnings.warn(
                "A number that is passed to a body is a tensor there, so `if` cannot compare its value. Use `cond`.",
                stacklevel=2,
            )
        return is_same(a, b) == self._equal

    def __repr__(self) -> str:
        return f"<Comparison that is {bool(self)}>" if self._error else super().__repr__()

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            """Python comes here for the fields that were never set."""
            if name in Tensor.__slots__:
                raise self._error
            return object.__getattribute__(self, name)


@final
class Value(Tensor):
    """An output of a node in a graph."""

    __slots__ = ()
    source: NodeDef


@final
class Ref(Tensor):
    """A reference variable. Each op that takes it reads it, when that op runs."""

    __slots__ = ()
    source: NodeDef


@final
@dataclass(frozen=True, repr=False)
class Variable:
    """A resource variable. It is not a tensor: `read_value` gives one. Haskell: `Variable a`."""

    handle: Value
    initial: Maybe[Value] = Nothing

    def __post_init__(self) -> None:
        if not isinstance(self.handle, Tensor) or self.handle.type.content is None:
            raise BuildError("`Variable` is the type of a variable. To make one, run `initialized_variable(value)`.")

    @property
    def name(self) -> str:
        """The name of its node, scopes included."""
        return self.handle.source.name

    @property
    def type(self) -> TensorType:
        content: TensorType = self.handle.type.content
        return content

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        return self.type.shape

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Variable):
            return is_same(self.handle, other.handle)
        # As a tensor, `variable == 0` must be an error, and not the constant False.
        return Comparison(self, other, equal=True) if isinstance(other, _COMPARABLE) else NotImplemented  # type: ignore[return-value]

    def __ne__(self, other: object) -> bool:
        return Comparison(self, other, equal=False) if isinstance(other, _COMPARABLE) else not self == other  # type: ignore[return-value]

    def __hash__(self) -> int:
        return hash(self.handle)

    def __repr__(self) -> str:
        return f"<Variable {self.name!r}: {self.type}>"

    if not TYPE_CHECKING:  # mypy should go on reporting these mistakes

        def _refuse(self, *_, **__):
            raise not_a_tensor(self)

        __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = __matmul__ = _refuse
        __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __rpow__ = __rmatmul__ = _refuse
        __lt__ = __le__ = __gt__ = __ge__ = __neg__ = __abs__ = __getitem__ = __array__ = _refuse
        __array_ufunc__ = None


_COMPARABLE = (Tensor, int, float, complex, str, bytes, list, tuple, range, np.ndarray, np.generic)


def _kind(x: Tensor) -> type[Tensor]:
    return Expr if isinstance(x, Expr) else type(x)


def is_same(a: object, b: object) -> bool:
    """Whether two are one tensor: of one kind, and the same ops on the same nodes."""
    if not (isinstance(a, Tensor) and isinstance(b, Tensor)) or any(getattr(x, "_error", None) for x in (a, b)):
        return a is b
    return _kind(a) is _kind(b) and same_expression(a, b)


def not_a_tensor(thing: object, wanted: str = "a tensor") -> BuildError:
    """The error for a thing of the wrong kind, with the remedy for the usual slips."""
    if isinstance(thing, Action | Request):
        remedy = f" {REMEDY}"
    elif isinstance(thing, Variable) and wanted == "a tensor":
        remedy = " Use `read_value(variable)`."
    elif isinstance(thing, Expr) and "rendered" in wanted:
        remedy = " Use `render` to put it in the graph, and build on the result."
    else:
        remedy = ""
    return BuildError(f"Wanted {wanted}, but got {describe(thing)}.{remedy}")


def rendered(tensor: Tensor | Variable) -> tuple[NodeDef, int]:
    """The node behind a rendered tensor or a variable, and which of its outputs that is."""
    found = tensor.handle if isinstance(tensor, Variable) else tensor
    if not isinstance(found, Tensor) or not isinstance(found.source, NodeDef):
        raise not_a_tensor(found, "a rendered tensor or a variable")
    return found.source, found.index


def output_of(node: NodeDef, index: int = 0) -> Value | Ref:
    """One output of a node, as a tensor of the kind that it is."""
    return (Ref if node.definition.gives_ref else Value)(node, index, node.output_type(index))


def as_input(x: Operand) -> Tensor:
    """An op's input as a plain tensor: an `Expr` only if there is an op to look into."""
    if isinstance(x.source, Application):
        return Expr(x.source, x.index, x.type)
    return (Ref if x.source.definition.gives_ref else Value)(x.source, x.index, x.type, getattr(x, "rendering", None))


def outputs_of(application: Application) -> list[Expr]:
    return [Expr(application, index, x) for index, x in enumerate(application.types)]


def to_expr(tensor: Tensor) -> Expr:
    """Any tensor as an `Expr`, where that type is wanted. A rendered one stays the node that it is. Haskell: `expr`.

    Example:
        >>> import tensorflow_hs as hs
        >>> x = hs.eval_build(hs.placeholder([], name="x"))
        >>> hs.to_expr(x)
        <Expr 'x': float32[]>
    """
    if not isinstance(tensor, Tensor):
        raise not_a_tensor(tensor)
    return Expr(tensor.source, tensor.index, tensor.type, tensor.rendering)


def to_value(tensor: Value | Ref) -> Value:
    """A rendered tensor as a `Value`, which cannot be assigned to. Haskell: `value`.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.to_value(hs.eval_build(hs.ref.variable([], name="v")))
        <Value 'v': float32[]>
    """
    node, index = rendered(tensor)
    return Value(node, index, node.output_type(index), tensor.rendering if isinstance(tensor, Tensor) else None)


def tensor_node_name(tensor: Tensor | Variable) -> str:
    """The name of the node behind a rendered tensor or a variable. An `Expr` has none yet, so that is a `BuildError`.

    Example:
        >>> import tensorflow_hs as hs
        >>> x = hs.eval_build(hs.placeholder([], name="x"))
        >>> hs.tensor_node_name(x)
        'x'
    """
    return rendered(tensor)[0].name


def encode_output(output: Output | Tensor | Variable) -> str:
    """An output as a node's input spells it: "x" for the first, "x:1" for the second.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.encode_output(hs.Output("split", 1))
        'split:1'
    """
    if isinstance(output, Output):
        return str(output)
    node, index = rendered(output)
    return spell(node.name, index)
