"""Sums, differences and products of elements, with broadcasting."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply
from tensorflow_hs.building.constants import alike
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike, operator
from tensorflow_hs.errors import BuildError
from tensorflow_hs.graph.dtypes import NUMBERS, VARIANT, Array
from tensorflow_hs.graph.shapes import merge
from tensorflow_hs.graph.types import TensorType, require, same_dtype
from tensorflow_hs.ops.base import Elementwise, Gradients
from tensorflow_hs.ops.batching import Batchwise
from tensorflow_hs.ops.casting import conjugate, is_kind, widened
from tensorflow_hs.ops.half import wide_gradient


class Add(Elementwise):
    kinds = NUMBERS + "O"

    def kernel(self, a: Array, b: Array) -> Array:
        return a + b

    def gradient(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> Gradients:
        return [dy, dy]


class AddV2(Add):
    """TensorFlow's `Add` lacks the wider unsigned integers, and this lacks strings."""

    kinds = NUMBERS


@operator("Add")
def add(a: TensorLike, b: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """`a + b`. Strings are joined.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.add([1, 2], 10))).tolist()
    [11, 12]
    """
    if not isinstance(a, Tensor):
        a, b = alike(a, b)
    return apply(AddV2() if is_kind(a, "u") else Add(), a, b, **options)


class AddN(Batchwise):
    operands = None
    one_dtype = True

    def infer(self, *terms: TensorType) -> TensorType:
        if not terms:
            raise BuildError("needs at least one tensor.")
        if terms[0].dtype != VARIANT:
            require(terms[0], NUMBERS)
        return TensorType(same_dtype(*terms), functools.reduce(merge, [x.shape for x in terms]))

    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        return {**super().attrs(*inputs), "N": len(inputs)}

    def kernel(self, first: Array, *others: Array) -> Array:
        if first.dtype == VARIANT:  # tensor lists, which add themselves
            return np.asarray(sum((x["variant"] for x in others), first["variant"]), object).astype(VARIANT)
        return sum(others, widened(first)).astype(first.dtype, copy=False)

    def gradient(self, dy: Tensor, y: Tensor, *terms: Tensor) -> Gradients:
        return [dy] * len(terms)


def add_n(terms: Iterable[TensorLike], **options: Unpack[OpOptions]) -> Expr:
    """The sum of a list of tensors, all of one shape.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.add_n([[1, 2], [10, 20], [100, 200]]))).tolist()
    [111, 222]
    """
    if not np.iterable(terms):
        raise BuildError(f"AddN needs a list of tensors, but got {terms!r}.")
    return apply(AddN(), *terms, **options)


class Sub(Elementwise):
    def kernel(self, a: Array, b: Array) -> Array:
        return a - b

    def gradient(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> Gradients:
        return [dy, -dy]


@operator("Sub")
def subtract(a: TensorLike, b: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """`a - b`.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.subtract([1, 2], 10))).tolist()
    [-9, -8]
    """
    return apply(Sub(), a, b, **options)


class Mul(Elementwise):
    def kernel(self, a: Array, b: Array) -> Array:
        return a * b

    def gradient(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> list[Callable[[], Tensor]]:
        return [lambda: dy * conjugate(b), lambda: dy * conjugate(a)]  # one factor is often a constant


@operator("Mul")
def multiply(a: TensorLike, b: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """`a * b`.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.multiply([1, 2], 10))).tolist()
    [10, 20]
    """
    return apply(Mul(), a, b, **options)


class Neg(Elementwise):
    kinds = "ifc"

    def kernel(self, x: Array) -> Array:
        return -x

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [-dy]


@operator("Neg")
def negative(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """`-x`.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.negative([1, -2]))).tolist()
    [-1, 2]
    """
    return apply(Neg(), x, **options)


class Square(Elementwise):
    def kernel(self, x: Array) -> Array:
        return x * x

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [dy * conjugate(2 * x)]


def square(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """Each element times itself.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.square([-2, 3]))).tolist()
    [4, 9]
    """
    return apply(Square(), x, **options)


class SquaredDifference(Elementwise):
    def kernel(self, a: Array, b: Array) -> Any:
        difference = a - b
        return difference * difference.conj()

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> Gradients:
        da = (dy + conjugate(dy)) * (a - b)  # a complex result has only a real part
        return [da, -da]


def squared_difference(a: TensorLike, b: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The square of the distance between each pair of elements.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.squared_difference([1, 5], 3))).tolist()
    [4, 4]
    """
    a, b = alike(a, b)
    if is_kind(a, "iu") and a.dtype not in (np.int32, np.int64):  # TensorFlow has no kernel for these
        return square(a - b, **options)
    return apply(SquaredDifference(), a, b, **options)
