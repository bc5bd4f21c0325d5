"""The step of gradient descent as one op, for variables of both kinds."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from tensorflow_hs.graph.dtypes import NUMBERS, Array
from tensorflow_hs.graph.op import Effect, Op
from tensorflow_hs.graph.shapes import merge
from tensorflow_hs.graph.types import TensorType, require, require_rank, same_dtype
from tensorflow_hs.ops.variables import content_of
from tensorflow_hs.running.resources import Cell, RefCell, writable


class Descent(Op, abstract=True):
    """Takes `rate * gradient` off a variable."""

    effect = Effect.WRITE
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 2}

    def check(self, variable: TensorType, rate: TensorType, gradient: TensorType) -> None:
        same_dtype(variable, rate, gradient)
        require(gradient, NUMBERS)
        require_rank(rate, 0, "a rate")
        merge(variable.shape, gradient.shape)

    def descend(self, cell: Cell, rate: Array, gradient: Array) -> None:
        old = cell.read()
        merge(old.shape, gradient.shape)
        cell.write(np.asarray(old - rate * gradient))


class ApplyGradientDescent(Descent):
    gives_ref = takes_ref = True

    def infer(self, variable: TensorType, rate: TensorType, gradient: TensorType) -> TensorType:
        self.check(variable, rate, gradient)
        return variable

    def kernel(self, cell: RefCell, rate: Array, gradient: Array) -> RefCell:
        self.descend(writable(cell), rate, gradient)
        return cell


class ResourceApplyGradientDescent(Descent):
    outputs = 0

    def infer(self, handle: TensorType, rate: TensorType, gradient: TensorType) -> tuple[()]:
        self.check(content_of(handle, gradient.dtype), rate, gradient)
        return ()

    def kernel(self, cell: Cell, rate: Array, gradient: Array) -> tuple[()]:
        self.descend(cell, rate, gradient)
        return ()
