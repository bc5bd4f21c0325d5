"""Arithmetic on each element, with broadcasting."""

from __future__ import annotations

from typing import Unpack

from tensorflow_hs.build.apply import OpOptions, apply
from tensorflow_hs.build.tensor import Expr, Tensor, TensorLike, operator
from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.ops.base import Elementwise, Gradients

__all__ = ["add", "multiply", "negative", "square", "subtract"]


class Add(Elementwise):
    def kernel(self, a: Array, b: Array) -> Array:
        return a + b

    def gradient(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> Gradients:
        return [dy, dy]


@operator("Add")
def add(a: TensorLike, b: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """`a + b`."""
    return apply(Add(), a, b, **options)


class Sub(Elementwise):
    def kernel(self, a: Array, b: Array) -> Array:
        return a - b

    def gradient(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> Gradients:
        return [dy, -dy]


@operator("Sub")
def subtract(a: TensorLike, b: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """`a - b`."""
    return apply(Sub(), a, b, **options)


class Mul(Elementwise):
    def kernel(self, a: Array, b: Array) -> Array:
        return a * b

    def gradient(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> Gradients:
        return [dy * b, dy * a]


@operator("Mul")
def multiply(a: TensorLike, b: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """`a * b`."""
    return apply(Mul(), a, b, **options)


class Neg(Elementwise):
    kinds = "ifc"

    def kernel(self, x: Array) -> Array:
        return -x

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [-dy]


@operator("Neg")
def negative(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """`-x`."""
    return apply(Neg(), x, **options)


class Square(Elementwise):
    def kernel(self, x: Array) -> Array:
        return x * x

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [dy * (2 * x)]


def square(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """Each element times itself."""
    return apply(Square(), x, **options)
