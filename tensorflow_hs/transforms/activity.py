"""Which tensors move when some others do. Only those, the active ones, need a derivative."""

from __future__ import annotations

import itertools
from collections.abc import Container, Iterable, Sequence

import numpy as np

from tensorflow_hs.building.application import Application
from tensorflow_hs.building.apply import apply
from tensorflow_hs.building.tensor import Tensor, as_input, output_of
from tensorflow_hs.graph.dtypes import FLOAT32, INEXACT, VARIANT
from tensorflow_hs.graph.function import ControlFlow
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.ops.arithmetic import add_n
from tensorflow_hs.ops.casting import Cast, cast
from tensorflow_hs.ops.custom import IdentityN
from tensorflow_hs.ops.fills import filled_like, zeros_like
from tensorflow_hs.ops.sources import StopGradient
from tensorflow_hs.ops.variables import ReadVariableOp


def differentiable(x: TensorType) -> bool:
    x = x.content if isinstance(x.content, TensorType) else x
    return x.dtype is None or x.dtype.kind in INEXACT or x.dtype.kind == "V"


def active_tensors(nodes: Sequence[NodeDef], xs: Iterable[str]) -> set[str]:
    """The tensors `xs`, and all that depend on them through floats. Each node comes after its inputs."""
    active = set(xs)
    for node in nodes:
        if not active.isdisjoint(node.operands) and not isinstance(node.definition, StopGradient):
            for name, x, flag in zip(node.outputs, node.types, _reached(node, active)):
                if flag and differentiable(x):
                    active.add(name)
    return active


def _reached(node: NodeDef, active: Container[str]) -> Iterable[bool]:
    op, flags = node.definition, map(active.__contains__, node.operands)
    if isinstance(op, ControlFlow):
        return op.reaches(list(flags))
    return flags if passes_each_on(op) else itertools.repeat(True)


def passes_each_on(op: Op) -> bool:
    """Whether each output is one input again, and has nothing to do with the others."""
    return isinstance(op, IdentityN) and op.rule is None


def zeros_for(x: Tensor) -> Tensor:
    """A derivative of 0 for a tensor, or for the variable that it is the handle of."""
    if x.dtype == VARIANT:
        return zeros_like(x)
    content = x.type.content
    return filled_like(apply(ReadVariableOp(content.dtype), x) if isinstance(content, TensorType) else x, 0)


def or_zeros(derivative: Tensor | None, x: Tensor) -> Tensor:
    return zeros_for(x) if derivative is None else derivative


def plus(a: Tensor | None, b: Tensor) -> Tensor:
    """The sum of two derivatives of one tensor. A sum of float16 is kept in float32, and rounded where it is used."""
    if a is None:
        return b
    if b.dtype == np.float16:
        return cast(unrounded(a) + unrounded(b), np.float16)
    return add_n([a, b]) if b.dtype == VARIANT else a + b


def unrounded(x: Tensor) -> Tensor:
    """float16 as float32: the very tensor that it was cast from, if it was."""
    if x.dtype != np.float16:
        return x
    source = x.source
    if isinstance(source.definition, Cast):
        inputs = (
            map(as_input, source.inputs)
            if isinstance(source, Application)
            else itertools.starmap(output_of, source.sources)
        )
        for wide in inputs:
            if wide.dtype == FLOAT32:
                return wide
    return cast(x, FLOAT32)
