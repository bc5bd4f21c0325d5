"""Logic on bools, and on the bits of integers. As in numpy, `&`, `|`, `^` and `~` do both."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply
from tensorflow_hs.building.constants import alike
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike, operator
from tensorflow_hs.graph.dtypes import INTEGERS, Array
from tensorflow_hs.ops.base import Elementwise
from tensorflow_hs.ops.casting import is_kind
from tensorflow_hs.ops.comparisons import not_equal


class Logical(Elementwise, abstract=True):
    kinds = "b"
    type_attrs: ClassVar[Mapping[str, int]] = {}


class Bitwise(Elementwise, abstract=True):
    kinds = INTEGERS


class LogicalAnd(Logical):
    def kernel(self, a: Array, b: Array) -> Any:
        return np.logical_and(a, b)


def logical_and(a: TensorLike, b: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """Where both hold.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.logical_and([True, False], True))).tolist()
    [True, False]
    """
    return apply(LogicalAnd(), a, b, **options)


class BitwiseAnd(Bitwise):
    def kernel(self, a: Array, b: Array) -> Any:
        return a & b


@operator("LogicalAnd")
def _and(a: TensorLike, b: TensorLike) -> Expr:
    a, b = alike(a, b)
    return apply(BitwiseAnd(), a, b) if is_kind(a, INTEGERS) else logical_and(a, b)


class LogicalOr(Logical):
    def kernel(self, a: Array, b: Array) -> Any:
        return np.logical_or(a, b)


def logical_or(a: TensorLike, b: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """Where either holds.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.logical_or([True, False], False))).tolist()
    [True, False]
    """
    return apply(LogicalOr(), a, b, **options)


class BitwiseOr(Bitwise):
    def kernel(self, a: Array, b: Array) -> Any:
        return a | b


@operator("LogicalOr")
def _or(a: TensorLike, b: TensorLike) -> Expr:
    a, b = alike(a, b)
    return apply(BitwiseOr(), a, b) if is_kind(a, INTEGERS) else logical_or(a, b)


def logical_xor(a: TensorLike, b: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """Where just one of the two holds.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.logical_xor([True, False], True))).tolist()
    [False, True]
    """
    a, b = alike(a, b)
    logical_or(a, b)  # which refuses all but bools
    return not_equal(a, b, **options)


class BitwiseXor(Bitwise):
    def kernel(self, a: Array, b: Array) -> Any:
        return a ^ b


@operator("LogicalXor")
def _xor(a: TensorLike, b: TensorLike) -> Expr:
    a, b = alike(a, b)
    return apply(BitwiseXor(), a, b) if is_kind(a, INTEGERS) else logical_xor(a, b)


class LogicalNot(Logical):
    def kernel(self, x: Array) -> Any:
        return np.logical_not(x)


def logical_not(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """Where `x` does not hold.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.logical_not([True, False]))).tolist()
    [False, True]
    """
    return apply(LogicalNot(), x, **options)


class Invert(Bitwise):
    def kernel(self, x: Array) -> Any:
        return ~x


@operator("LogicalNot")
def _not(x: Tensor) -> Expr:
    return apply(Invert(), x) if is_kind(x, INTEGERS) else logical_not(x)
