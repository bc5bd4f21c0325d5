"""Nodes, arrays and tables in a few words, however large they are."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tensorflow_hs.building.constants import Const
from tensorflow_hs.graph.dtypes import Array, dtype_name
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.graph.types import TensorType

FEW = 6  # the elements of an array that are shown whole on one line


def clip(text: str, width: int) -> str:
    """One line of printable characters, which loses its middle if it is too long."""
    if len(text) > width:
        text = f"{text[: width * 2 // 3]}…{text[-((width - 1) // 3) :]}"
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(items: Iterable[str], total: int, most: int = 3) -> str:
    """The first few of `total` items, and how many more there are."""
    shown = [item for item, _ in zip(items, range(most))]
    return ", ".join(shown) + (f" and {total - len(shown):,} more" if total > len(shown) else "")


def _element(x: Any) -> str:
    return f"{x:.4g}" if isinstance(x, np.inexact) else clip(str(x), 40)


def type_of(array: Array) -> str:
    return str(TensorType(array.dtype, array.shape))


def brief(array: Array) -> str:
    """A small array's elements, or a large one's range."""
    if array.size <= FEW:
        return " ".join(np.array2string(array, separator=", ", formatter={"all": _element}).split())
    if array.dtype.kind not in "iuf":
        return f"[{_element(array.flat[0])}, …]"
    low, high = array.min(), array.max()
    return f"all {_element(low)}" if low == high else f"{_element(low)} … {_element(high)}"


def corners(array: Array) -> str:
    """An array on a few lines: the corners of its first matrix, if it is large."""
    if array.size <= FEW or array.ndim > 2:
        return brief(array)
    return np.array2string(array, 200, threshold=24, edgeitems=2, precision=3, formatter={"object": _element})[:400]


def attribute(value: object) -> str:
    if isinstance(value, np.ndarray):
        return brief(value)
    return dtype_name(value) if isinstance(value, np.dtype) else clip(repr(value), 80)


def signature(node: NodeDef) -> str:
    """A node as an equation: `y = Mul(x, Const_1)`."""
    if isinstance(node.definition, Const):
        arguments = brief(node.definition.value)
    else:
        arguments = some(node.input, len(node.input), 4)
    return clip(f"{node.name} = {node.op}({arguments})", 160)


def table(rows: Sequence[Sequence[str]], align: str) -> str:
    """Rows in columns, each aligned by its letter of `align`: "<" or ">"."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join(
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, align, widths)).rstrip() for row in rows
    )
