"""Nodes, arrays and tables in a few words, however large they are."""

from __future__ import annotations

import re
import textwrap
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


def shortened(text: str, width: int) -> str:
    """One line, which ends between two words if it is too long, so that no number is cut."""
    if len(text) > width or "\n" in text:
        text = textwrap.shorten(text[: width * 100], width, placeholder=" …", break_on_hyphens=False)
    return clip(text, width)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def ordinal(number: int) -> str:
    ending = "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number:,}{ending}"


def some(items: Iterable[str], total: int, most: int = 3) -> str:
    """The first few of `total` items, and how many more there are."""
    shown = [item for item, _ in zip(items, range(most))]
    return ", ".join(shown) + (f" and {total - len(shown):,} more" if total > len(shown) else "")


def _element(x: Any) -> str:
    return f"{x:.4g}" if isinstance(x, np.inexact) else clip(str(x), 40)


def type_of(array: Array) -> str:
    return str(TensorType(array.dtype, array.shape))


def brief(array: Array, width: int = 80) -> str:
    """A small array's elements, or a large one's range. To fit the width it drops whole elements, and never a digit."""
    if array.size > FEW and array.dtype.kind in "iuf":
        low, high = array.min(), array.max()
        return f"all {_element(low)}" if low == high else f"{_element(low)} … {_element(high)}"
    if array.size <= FEW:
        whole = np.array2string(array, 1_000, separator=", ", formatter={"all": _element})
        whole = re.sub(r"\n\s*", " ", whole)
        if len(whole) <= width or not array.ndim or not array.size:
            return whole
    for kept in range(min(array.size - 1, array.shape[-1], 3), 0, -1):
        ends_row = array.ndim > 1 and kept == array.shape[-1]
        first = ", ".join(map(_element, array.flat[:kept])) + "]" * ends_row
        if len(text := f"{'[' * array.ndim}{first}, …{']' * (array.ndim - ends_row)}") <= width:
            return text
    return "[…]"


def corners(array: Array) -> str:
    """An array on a few lines: the corners of its first matrix, if it is large."""
    if array.size <= FEW or array.ndim > 2:
        return brief(array, 400)
    return np.array2string(array, 200, threshold=24, edgeitems=2, separator=", ", formatter={"all": _element})


def attribute(value: object) -> str:
    if isinstance(value, np.ndarray):
        return brief(value)
    if isinstance(value, str | bytes):
        return clip(repr(value), 80)
    return dtype_name(value) if isinstance(value, np.dtype) else shortened(repr(value), 80)


def signature(node: NodeDef) -> str:
    """A node as an equation: `y = Mul(x, Const_1)`."""
    if isinstance(node.definition, Const):
        arguments = brief(node.definition.value)
    else:
        arguments = clip(some(node.input, len(node.input), 4), 200)
    return f"{clip(node.name, 100)} = {clip(node.op, 60)}({arguments})"


def table(rows: Sequence[Sequence[str]], align: str) -> str:
    """Rows in columns, each aligned by its letter of `align`: "<" or ">"."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join(
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, align, widths)).rstrip() for row in rows
    )
