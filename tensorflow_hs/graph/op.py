"""One op, one place: a small frozen class holds an op's attributes, shape rule, kernel and gradient."""

from __future__ import annotations

import dataclasses
import enum
import importlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

from tensorflow_hs.errors import BuildError, Error, RunError
from tensorflow_hs.graph.attrs import key_of, plain
from tensorflow_hs.graph.shapes import Dims
from tensorflow_hs.graph.types import UNKNOWN, TensorType
from tensorflow_hs.monad.lazy import Lazy

_OUR_PACKAGES = tuple(f"tensorflow_hs.{name}." for name in ("building", "ops", "transforms", "formats"))

BUILT_IN: dict[str, type[Op]] = {}
"""Our own ops, by TensorFlow's name for each. Users' ops are in no registry: their nodes carry them."""


class Effect(enum.Enum):
    """What an op does besides computing its outputs."""

    NONE = enum.auto()
    READ = enum.auto()
    """Reads a variable. It is shared as a pure op is, since control inputs say when it reads."""
    WRITE = enum.auto()
    """Writes a variable. It is never shared, and runs only when nothing else can."""
    STATE = enum.auto()
    """Is its own thing, as a variable, a placeholder or a random op is. It is never shared."""


class Op:
    """The definition of an op. Its attributes are the fields of a frozen dataclass; one with none needs no decorator.

    `infer` takes a `TensorType` for each input and gives the output's. It is also what checks the real arrays when
    their shapes were not known in advance, so `kernel` may rely on it. `kernel` takes arrays, which it must not
    change, and gives one. `gradient` takes the output's gradient, the output and the inputs, all tensors, and gives a
    tensor or None for each input. An error's message starts with its verb: the op's name is put in front.
    """

    type_name: ClassVar[str] = "Op"
    """The op's type in a `NodeDef`: the name of its class."""
    built_in: ClassVar[bool] = False
    effect: ClassVar[Effect] = Effect.NONE

    one_dtype: ClassVar[bool] = False
    """Whether a Python number among the inputs takes the dtype of the others."""
    broadcasts: ClassVar[bool] = False
    """Whether `gradient` gives tensors of the output's shape, which are then summed back to each input's."""
    gives_ref: ClassVar[bool] = False
    """Whether the output is a reference variable, which is read by each op that takes it."""
    takes_ref: ClassVar[bool] = False
    """Whether the first input is a reference variable that this op gets unread."""
    knows_values: ClassVar[bool] = False
    """Whether `infer` says what the output's elements are, as it does for `Const` and `Shape`."""
    moves_data: ClassVar[bool] = False
    """Whether the kernel only rearranges elements, so that it can be run on a shape that is known in part.

    Its gradient then only rearranges too, which is how the guard for `where` sees through it.
    """
    contracts: ClassVar[bool] = False
    """Whether it sums products as `MatMul` does, and so takes longer than its sizes suggest."""

    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0}
    """TensorFlow's attributes that repeat the dtype of an input, with the place of that input."""
    shape_attrs: ClassVar[tuple[str, ...]] = ()
    """The fields that are shapes, not lists of integers."""

    def __init_subclass__(cls, *, abstract: bool = False, type_name: str | None = None) -> None:
        cls.type_name = type_name or re.sub(r"^[^A-Za-z]*|[^A-Za-z0-9_]", "", cls.__name__) or "Op"
        cls.built_in = not abstract and cls.__module__.startswith(_OUR_PACKAGES)
        if cls.built_in and BUILT_IN.setdefault(cls.type_name, cls).__module__ != cls.__module__:
            raise TypeError(f"{cls.type_name} is defined in {BUILT_IN[cls.type_name].__module__} already.")

    if TYPE_CHECKING:  # so that a subclass may have either an attribute or a property

        @property
        def outputs(self) -> int | None:
            """None for the usual single output. With a number, each of the three rules has a sequence in its place."""

    else:
        outputs = None

    def infer(self, *inputs: Any, **_: Any) -> Any:
        """The type of the output."""
        raise BuildError("has no shape rule. Give its class an `infer` method.")

    def kernel(self, *inputs: Any, **_: Any) -> Any:
        """The value of the output."""
        raise RunError("has no kernel. Give its class a `kernel` method.")

    def gradient(self, *tensors: Any, **_: Any) -> Any:
        """Given `dy, y, *inputs`, the gradient of each input, or a function to make it only if it is needed."""
        raise BuildError("has no gradient. Put `stop_gradient` round it if it should count as a constant.")

    def batch(self, mapped: Sequence[bool], /, *inputs: Any, **_: Any) -> Any:
        """The output for many examples at once, along a new first axis. Without one, `vmap` loops over the examples.

        Args:
            mapped: For each input, whether it has that axis. At least one does, and every input's rank is known.
            inputs: The input tensors.

        Returns:
            A tensor with that axis (a sequence of them if the op has `outputs`), or None to ask for the loop.
        """
        return None

    def untyped(self) -> Any:
        """What `infer` would give, when the dtype of some input is not known."""
        return UNKNOWN if self.outputs is None else [UNKNOWN] * self.outputs

    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        """The attributes of this op's node. A field that is None or a function stays on the Python side."""
        found = {name: value for name, value in self._settings().items() if value is not None and not callable(value)}
        for name in self.shape_attrs:
            found[name] = Dims(found[name]) if name in found else None
        for name, at in self.type_attrs.items() if self.built_in else ():
            if name not in found and -len(inputs) <= at < len(inputs) and inputs[at].dtype is not None:
                found[name] = inputs[at].dtype
        return found

    @classmethod
    def from_attrs(cls, attrs: Mapping[str, Any]) -> Self:
        """The op that a node with these attributes means. Those at their default may be absent."""
        try:
            return cls(**cls._fields(attrs))
        except TypeError as error:
            raise BuildError(f"lacks an attribute, or has one of the wrong type: {error}.") from error

    def with_attrs(self, attrs: Mapping[str, Any]) -> Self:
        """This op with other attributes, and the same Python behind it."""
        changes = self._fields(attrs)
        return dataclasses.replace(self, **changes) if changes else self  # type: ignore[type-var]

    @classmethod
    def _fields(cls, attrs: Mapping[str, Any]) -> dict[str, Any]:
        names: list[str] = [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
        values = {name: attrs[name] for name in names if name in attrs}
        return {name: plain(value.force()) if isinstance(value, Lazy) else value for name, value in values.items()}

    @property
    def key(self) -> Any:
        """Equal for two ops that mean the same, which is what lets them be shared."""
        settings = self._settings()
        return (type(self), *map(key_of, settings.values())) if settings else type(self)

    def _settings(self) -> dict[str, Any]:
        if "__slots__" not in type(self).__dict__:
            return self.__dict__
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}  # type: ignore[arg-type]

    def __repr__(self) -> str:
        return f"{self.type_name}()"


@dataclass(frozen=True)
class Undefined(Op):
    """An op type that has no definition here. It can be built, written to a file and run by TensorFlow."""

    name: str
    count: int | None = None
    """How many outputs it has, if its maker said so."""

    @property
    def outputs(self) -> int:
        return self.count or 0

    def infer(self, *inputs: TensorType) -> Any:
        return self.untyped()

    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        return {}

    def with_attrs(self, attrs: Mapping[str, Any]) -> Self:
        return self


def type_of(op: Op) -> str:
    """The op's type, as its node has it."""
    return op.name if type(op) is Undefined else op.type_name


def find_op(type_name: str) -> type[Op] | None:
    """Our definition of an op type. Those that only imported graphs need are loaded when one is first missed."""
    if type_name not in BUILT_IN:
        importlib.import_module("tensorflow_hs.formats.ops")
    return BUILT_IN.get(type_name)


def definition_of(type_name: str, attrs: Mapping[str, Any], carried: Op | None, outputs: int | None) -> Op:
    """The Python behind a type and its attributes: what was carried along, else our own op, else `Undefined`."""
    try:
        if carried is not None and type_of(carried) == type_name:
            return carried.with_attrs(attrs)
        found = find_op(type_name)
        # A file can hold values that have no Python form, such as a function or a dtype that numpy lacks.
        if found is None or any(getattr(attrs[key], "foreign", False) for key in attrs if not key.startswith("_")):
            return Undefined(type_name, outputs)
        return found.from_attrs(attrs)
    except Error as error:
        raise error.about(f"{type_name}:" if error.message[0].isupper() else type_name) from error.__cause__
