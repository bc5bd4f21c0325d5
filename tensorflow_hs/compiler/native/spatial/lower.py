"""Convolutions and pools become native routines. Those that have none here stay calls of their numpy kernels."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorflow_hs.compiler.native.spatial.convolution import correlate, filter_adjoint, input_adjoint
from tensorflow_hs.compiler.native.spatial.pooling import average, average_adjoint, maximum, maximum_adjoint
from tensorflow_hs.compiler.passes.sweeps import sweep
from tensorflow_hs.compiler.tracing.builder import Builder
from tensorflow_hs.compiler.views import View
from tensorflow_hs.graph.op import Op
from tensorflow_hs.ops.spatial.convolution import Convolution, ForFilter, ForInput, Forward
from tensorflow_hs.ops.spatial.pooling import AvgPool, AvgPoolGrad, MaxPool, MaxPoolGrad, Pool
from tensorflow_hs.ops.spatial.sliding import Sliding


def lower(op: Op, inputs: Sequence[View], b: Builder) -> list[View] | None:
    """The output of an op whose shape rule has accepted these inputs, or None if it has no routine."""
    if not isinstance(op, Sliding) or inputs[-1].dtype not in (np.float32, np.float64):
        return None
    if not all(view.size for view in inputs):
        return None
    if isinstance(op, Convolution):
        found = _convolution(op, inputs, b)
    else:
        found = _pool(op, inputs, b) if isinstance(op, Pool) else None
    if found is None:
        return None
    if op.channels_first and not isinstance(op, ForFilter):
        return [found.transposed((0, op.rank + 1, *range(1, op.rank + 1)))]
    return [found]


def _convolution(op: Convolution, inputs: Sequence[View], b: Builder) -> View | None:
    if isinstance(op, Forward):
        x, filters = _image(op, inputs[0]), b.reshape(inputs[1], op.grouped(inputs[1].shape))
        return sweep(b, correlate, [x], [filters], op.window(x.shape[1:-1], filters.shape[:-2]))
    dy = _image(op, inputs[2])
    if isinstance(op, ForInput) and inputs[0].value is not None:
        filters = b.reshape(inputs[1], op.grouped(inputs[1].shape))
        image = op.image_sizes(inputs[0].value, filters.shape, dy.shape)
        window, groups = op.window(image[1:-1], filters.shape[:-2]), image[-1] // filters.shape[-2]
        return None if 0 in image else sweep(b, input_adjoint, [dy], [filters], window, groups)
    if isinstance(op, ForFilter) and inputs[1].value is not None:
        x, shape = _image(op, inputs[0]), tuple(inputs[1].value.tolist())
        window, groups = op.window(x.shape[1:-1], shape[:-2]), x.shape[-1] // op.grouped(shape)[-2]
        return b.reshape(sweep(b, filter_adjoint, [x, dy], [], window, groups, sums=True), shape)
    return None


def _pool(op: Pool, inputs: Sequence[View], b: Builder) -> View | None:
    if isinstance(op, AvgPoolGrad):
        if inputs[0].value is None:
            return None
        window = op.window_on(op.channel_last(tuple(inputs[0].value.tolist())))
        return sweep(b, average_adjoint, [_image(op, inputs[1])], [], window)
    x = _image(op, inputs[0])
    if isinstance(op, AvgPool):
        return sweep(b, average, [x], [], op.window_on(x.shape))
    if isinstance(op, MaxPool) and not op.across_channels:
        return sweep(b, maximum, [x], [], op.window_on(x.shape))
    if type(op) is MaxPoolGrad:  # the one for volumes treats ties differently
        return sweep(b, maximum_adjoint, [x, _image(op, inputs[2])], [], op.window_on(x.shape))
    return None


def _image(op: Sliding, view: View) -> View:
    return view.transposed((0, *range(2, op.rank + 2), 1)) if op.channels_first else view
