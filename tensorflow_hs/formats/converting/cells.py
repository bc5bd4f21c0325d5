"""TensorFlow's fused recurrent cells, composed of our ops. Each also gives its gates."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.formats.converting.bodies import Nodes, is_raw, recipe
from tensorflow_hs.graph.dtypes import INT32
from tensorflow_hs.ops.casting import cast
from tensorflow_hs.ops.exponentials import sigmoid, tanh
from tensorflow_hs.ops.joins import concat, split
from tensorflow_hs.ops.piecewise import clip_by_value
from tensorflow_hs.ops.shapes import size_along
from tensorflow_hs.ops.slices import pad
from tensorflow_hs.transforms.control.forms import scan


def _lstm_cell(attrs: Mapping[str, Any], x: Tensor, cell: Tensor, h: Tensor, *weights: Tensor) -> list[Tensor]:
    """Gives the input gate, the cell, the forget and output gates, the candidate, the cell's tanh and the output."""
    w, peep_i, peep_f, peep_o, bias = weights
    i, second, third, o = split(concat([x, h], 1) @ w + bias, 4, 1)
    f, candidate = (second, third) if attrs.get("forget_first") else (third, second)
    peeps, limit = attrs.get("use_peephole"), attrs.get("cell_clip", 3.0)
    i = sigmoid(i + cell * peep_i if peeps else i)
    f = sigmoid((f + cell * peep_f if peeps else f) + attrs.get("forget_bias", 1.0))
    candidate = tanh(candidate)
    cell = candidate * i + cell * f
    cell = clip_by_value(cell, -limit, limit) if limit > 0 else cell
    o, squashed = sigmoid(o + cell * peep_o if peeps else o), tanh(cell)
    return [i, cell, f, o, candidate, squashed, squashed * o]


def _lstm(
    attrs: Mapping[str, Any], steps: Tensor, xs: Tensor, cell: Tensor, h: Tensor, *weights: Tensor
) -> list[Tensor]:
    """The cell along the first axis. Past `steps`, the outputs are zeros."""

    def step(state: tuple[Tensor, Tensor], x: Tensor) -> tuple[tuple[Tensor, Tensor], list[Tensor]]:
        outputs = _lstm_cell(attrs, x, *state, *weights)
        return (outputs[1], outputs[6]), outputs

    count = cast(steps, INT32)
    _, outputs = scan(step, (cell, h), xs[:count])
    return [pad(y, [[0, size_along(xs, 0) - count], [0, 0], [0, 0]]) for y in outputs]


def _lstm_v2(attrs: Mapping[str, Any], *inputs: Tensor) -> list[Tensor]:
    return _lstm({"cell_clip": 0.0, **attrs, "forget_bias": 0.0, "forget_first": True}, *inputs)


def _gru_cell(attrs: Mapping[str, Any], x: Tensor, h: Tensor, *weights: Tensor) -> list[Tensor]:
    """Gives the reset and update gates, the candidate, and the new state."""
    w_gates, w_candidate, b_gates, b_candidate = weights
    reset, update = split(sigmoid(concat([x, h], 1) @ w_gates + b_gates), 2, 1)
    candidate = tanh(concat([x, h * reset], 1) @ w_candidate + b_candidate)
    return [reset, update, candidate, update * (h - candidate) + candidate]


CELLS: dict[str, Callable[..., list[Tensor]]] = {
    "LSTMBlockCell": _lstm_cell,
    "BlockLSTM": _lstm,
    "BlockLSTMV2": _lstm_v2,
    "GRUBlockCell": _gru_cell,
}


def without_cells(nodes: Nodes) -> Nodes:
    """The nodes, with a recipe for each fused cell."""
    return {
        name: recipe(node, functools.partial(CELLS[node.op], node.attr)) if is_raw(node, *CELLS) else node
        for name, node in nodes.items()
    }
