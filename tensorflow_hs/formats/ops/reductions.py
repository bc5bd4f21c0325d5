"""A running sum in logarithms."""

from __future__ import annotations

import math

import numpy as np

from tensorflow_hs.building.apply import apply
from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.graph.dtypes import FLOATS
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.comparisons import equal, is_finite, where
from tensorflow_hs.ops.exponentials import exp, log
from tensorflow_hs.ops.half import wide_gradient
from tensorflow_hs.ops.reductions.cumulative import Cumulative
from tensorflow_hs.ops.sources import stop_gradient


class CumulativeLogsumexp(Cumulative):
    kinds = FLOATS
    combine = np.logaddexp

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, axis: Tensor) -> Gradients:
        """`exp(x)` times the backward sums of `dy / exp(y)`, in logarithms. `dy` is a difference of two positives."""
        backward, finite = CumulativeLogsumexp(self.exclusive, not self.reverse), is_finite(y)
        lift = stop_gradient(where(equal(dy, 0), 1, 2 * abs(dy)))

        def part(positive: Tensor) -> Tensor:
            return exp(x + apply(backward, where(finite, log(positive) - y, -math.inf), axis))

        return [part(dy + lift) - part(lift), None]
