"""How nests of tensors, numbers and arrays go into a body, and how what it gives is held against them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tensorflow_hs.brief import brief
from tensorflow_hs.building import nests
from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.nests import Path
from tensorflow_hs.building.tensor import Tensor, not_a_tensor
from tensorflow_hs.building.weak import Weak
from tensorflow_hs.errors import BuildError, DTypeError, Error, ShapeError
from tensorflow_hs.graph.dtypes import INT32, INT64, RESOURCE, DType, as_array, in_64_bits, is_wide, keeps_kind
from tensorflow_hs.graph.shapes import MAX_RANK, compatible
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.monad.action import describe
from tensorflow_hs.transforms.tracing import Body, Trace, stand_in_type

_PYTHON_DATA = {bool, int, float, complex, list, range}


def is_python_data(x: object) -> bool:
    """Whether it is a Python number, a range, or a list that holds only numbers, to any depth."""
    level: list[Any] = [x]
    for _ in range(MAX_RANK + 1):
        kinds = set(map(type, level))
        if not kinds <= _PYTHON_DATA:
            return False
        if list not in kinds:
            return bool(kinds)
        level = [item for each in level if type(each) is list for item in each]
    return False


def is_data(x: object) -> bool:
    return isinstance(x, Tensor | np.ndarray | np.generic) or is_python_data(x)


def children(nest: Any) -> Mapping[Any, Any] | None:
    may_be_data = type(nest) is list and nest and type(nest[0]) in _PYTHON_DATA
    return None if may_be_data and is_python_data(nest) else nests.children(nest)


def leaves(nest: object) -> list[Any]:
    return nests.leaves(nest, children)


def rebuild(nest: Any, values: Iterable[Any]) -> Any:
    return nests.rebuild(nest, iter(values), children)


def place(subject: str, path: Path) -> str:
    """Such as `carry['state'][0]`."""
    return subject + "".join(f"[{key!r}]" for key in path)


def placed(nest: object, subject: str) -> list[tuple[str, Any]]:
    """Each leaf, after its place."""
    return [(place(subject, path), leaf) for path, leaf in nests.paths(nest, children)]


def tensors_in(nest: object, subject: str) -> list[Tensor]:
    return [tensor_at(where, leaf) for where, leaf in placed(nest, subject)]


def paired(
    nest: Any, other: Any, subject: str, *, strict: bool = True, path: Path = ()
) -> Iterator[tuple[str, Any, Any]]:
    """The place of each leaf of `nest`, that leaf, and what `other` has there. If not `strict`, lists are tuples."""
    inner, theirs = children(nest), nests.children(other)
    if inner is None and (theirs is None or isinstance(other, list)):
        yield place(subject, path), nest, other
        return
    kinds = {type(nest), type(other)}
    alike = (
        len(kinds) == 1 or all(issubclass(kind, Mapping) for kind in kinds) or (not strict and kinds == {list, tuple})
    )
    if inner is None or theirs is None or not alike or inner.keys() != theirs.keys():
        raise BuildError(f"The nests differ at {place(subject, path)}: {_form(nest)} against {_form(other)}.")
    for key, child in inner.items():
        yield from paired(child, theirs[key], subject, strict=strict, path=(*path, key))


def _form(nest: Any) -> str:
    inner = children(nest)
    if inner is None or nest is None:
        return "a tensor" if is_data(nest) else describe(nest)
    return describe(nest) + (f" of {len(inner)}" if isinstance(nest, list | tuple) else f" with {brief(list(inner))}")


def tensor_at(where: str, x: Any, dtype: DType | None = None) -> Tensor:
    """A leaf as a tensor, or an error that says where it is."""
    try:
        tensor = to_tensor(x, dtype)
        if tensor.dtype == RESOURCE:
            raise not_a_tensor(x, "a tensor that is no handle")
    except Error as error:
        raise error.about(f"At {where}:") from error.__cause__
    return tensor


def fitting(where: str, x: Any, wanted: TensorType, rule: str) -> Tensor:
    """A leaf as a tensor of the wanted dtype and shape. `rule` says why it must be."""
    tensor = tensor_at(where, x, wanted.dtype)
    differs = tensor.dtype is not None and wanted.dtype is not None and tensor.dtype != wanted.dtype
    if differs or not compatible(tensor.shape, wanted.shape):
        raise (DTypeError if differs else ShapeError)(f"{rule}, but at {where} {wanted} meets {tensor.type}.")
    return tensor


class Argument:
    """One leaf on its way into a body. If it is a Python number, its dtype is settled by what it meets there."""

    def __init__(self, value: Any, where: str = "an argument") -> None:
        self.where, self.is_weak = where, isinstance(value, Weak) or is_python_data(value)
        self.value = value if self.is_weak or isinstance(value, Tensor) else tensor_at(where, value)
        self.dtype: DType = self.value.type.dtype if isinstance(self.value, Tensor) else python_dtype(value)
        self.met: set[DType] = set()

    @property
    def tensor(self) -> Tensor:
        return (
            self.value
            if isinstance(self.value, Tensor) and not self.is_weak
            else tensor_at(self.where, self.value, self.dtype)
        )

    def stand_in(self, trace: Trace, x: TensorType | None = None) -> Tensor:
        """A parameter for the leaf as it is, or for a part or a later value of it, of the type `x`."""
        tensor = self.tensor
        parameter = trace.parameter(
            x or stand_in_type(tensor.type), is_ref=not x and tensor.source.definition.gives_ref
        )
        return Weak(parameter, [self.met, *getattr(self.value, "met", ())]) if self.is_weak else parameter

    def becomes(self, result: Any) -> bool:
        """Takes the dtype of a carry's next value, if it is a number. Gives whether its own has changed."""
        if not self.is_weak or not is_data(result):
            return False
        new, old = Argument(result), self.dtype
        if new.dtype is not None and keeps_kind(old, new.dtype):
            if not new.is_weak:
                self.value, self.is_weak, self.dtype = tensor_at(self.where, self.value, new.dtype), False, new.dtype
            elif not keeps_kind(new.dtype, old) or is_wide(new.dtype):
                self.dtype = in_64_bits(new.dtype) if is_wide(old) else new.dtype
        return self.dtype != old

    def widens(self) -> bool:
        """Takes 64 bits, if it is a number that has met them. Gives whether its dtype has changed."""
        old = self.dtype
        if self.is_weak and any(map(is_wide, self.met)):
            self.dtype = in_64_bits(old)
        return self.dtype != old

    def check_fits(self, data: Any) -> None:
        """A cast would wrap an integer that does not fit in a narrower dtype that it met."""
        for dtype in self.met:
            if dtype.kind in "iu" and self.dtype.kind == "i" and is_python_data(data):
                as_array(data, dtype)


def python_dtype(data: Any) -> DType:
    """The dtype of Python's numbers when they meet nothing. A large integer gets 64 bits."""
    try:
        return as_array(data).dtype
    except DTypeError:
        return as_array(data, INT64).dtype if np.asarray(data).dtype.kind in "iu" else INT32


class Arguments:
    """A function's arguments. Their data goes in as stand-ins, and all else, such as a str or a layer, as it is."""

    def __init__(self, args: Sequence[Any], kwargs: Mapping[str, Any] | None = None, subject: str = "args") -> None:
        self.nest = (*args, *(kwargs or {}).values())
        self.count, self._keywords = len(args), list(kwargs or {})
        self.all: list[Any] = []
        """Each leaf: an `Argument`, or what goes in as it is."""
        self.paths: list[Path] = []
        for at, argument in enumerate(self.nest):
            found = list(nests.paths(argument, children, (at,)))
            as_is = is_setting([leaf for _, leaf in found])
            self.all += [x if as_is or not is_data(x) else Argument(x, place(subject, path)) for path, x in found]
            self.paths += [path for path, _ in found]
        self.data = [x for x in self.all if isinstance(x, Argument)]

    def traces(
        self, function: str, types: Callable[[Argument], TensorType | None] = lambda _: None
    ) -> Iterator[tuple[Trace, Callable[[str, Any], Body]]]:
        """A trace, and a way to call a function there on stand-ins; then another, for as long as a number widens."""
        while True:
            trace = Trace(function)
            yield trace, functools.partial(self._call, trace, [x.stand_in(trace, types(x)) for x in self.data])
            if not any([x.widens() for x in self.data]):  # noqa: C419  (each must have its turn)
                break
        for x in self.data:
            x.check_fits(x.value)

    def traced(
        self, function: str, f: Any, types: Callable[[Argument], TensorType | None] = lambda _: None
    ) -> tuple[Trace, Body]:
        """The last of the `traces`, with one function called in it."""
        return [(trace, call("body", f)) for trace, call in self.traces(function, types)][-1]

    def _call(self, trace: Trace, stand_ins: Sequence[Tensor], scope: str, f: Any) -> Body:
        given = iter(stand_ins)
        rebuilt = rebuild(self.nest, [next(given) if isinstance(x, Argument) else x for x in self.all])
        values = [old if is_setting(leaves(old)) else new for old, new in zip(self.nest, rebuilt)]
        keywords = dict(zip(self._keywords, values[self.count :]))
        return trace.call(scope, functools.partial(f, **keywords) if keywords else f, *values[: self.count])


def is_setting(found: Sequence[Any]) -> bool:
    """Whether the leaves of one argument make it a setting, such as a layer, whose numbers stay numbers."""
    return not all(map(is_data, found)) and not any(isinstance(x, Tensor | np.ndarray) for x in found)
