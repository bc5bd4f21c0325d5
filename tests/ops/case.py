"""A row of the op table. Each file in `table/` has a list of them, named CASES."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

import tensorflow_hs as hs


@dataclass(frozen=True)
class Case:
    name: str
    function: Callable
    """Takes a tensor for each array, and gives a tensor, a list of them, or an action that gives either."""
    arrays: Sequence[np.ndarray]
    oracle: Callable | None = None
    """Takes the module `tensorflow` and the arrays. Without one, TensorFlow runs the graph that `function` builds."""
    order: int = 2
    """How many derivatives to hold against finite differences, by the float and complex arrays."""
    tolerance: float | None = None
    """Relative and absolute, where the dtype's usual one is too tight; the row says why."""
    needs: str | None = None
    """Either "rank" or "sizes", if the function has to refuse inputs of which that is not known."""


def draw(*shape, low=-2.0, high=2.0, dtype=np.float32, seed=0):
    """Numbers that are the same each time, and differ with the shape and the seed."""
    generator = np.random.default_rng([zlib.crc32(repr(shape).encode()), seed])
    data = generator.uniform(low, high, shape)
    if np.dtype(dtype).kind == "c":
        data = data + 1j * generator.uniform(low, high, shape)
    return np.asarray(data > (low + high) / 2 if np.dtype(dtype).kind == "b" else data).astype(dtype)


def raw(op_type, outputs=None, **attrs):
    """The function for an op type that has no public one."""
    op = hs.OpDef(None, op_type, attrs)
    if outputs is None:
        return lambda *inputs: hs.pure_op(op, *inputs)
    return lambda *inputs: hs.pure_op(op, *inputs, result=list[hs.Expr], counts=[outputs])
