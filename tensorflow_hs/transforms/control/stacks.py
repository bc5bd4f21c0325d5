"""What a loop keeps of each step, as arrays."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorflow_hs.errors import ShapeError
from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.graph.shapes import show
from tensorflow_hs.ops.fills import blank


def own_row(y: Array) -> Array:
    """A view would keep all of a large temporary alive until the loop ends."""
    return y.copy() if isinstance(y.base, np.ndarray) and y.base.nbytes > y.nbytes else y


def stacked(rows: Sequence[Array], ragged: bool) -> Array:
    """One or more rows along a new first axis. If they may be `ragged`, each is padded with zeros to the largest."""
    first = rows[0]
    if all(row is first for row in rows):  # as a variable's value is, however large
        return np.broadcast_to(first, (len(rows), *first.shape))
    other = next((row for row in rows if row.shape != first.shape), None)
    if other is None:
        return np.stack(rows)
    if not ragged or any(row.ndim != first.ndim for row in rows):
        raise ShapeError(f"cannot stack what its steps give: one is {show(first.shape)} and one {show(other.shape)}.")
    padded = blank((len(rows), *np.max([row.shape for row in rows], 0)), first.dtype)
    for place, row in zip(padded, rows):
        place[tuple(map(slice, row.shape))] = row
    return padded
