"""A dilated convolution as a plain one, for the kernels that TensorFlow lacks on a CPU.

Taps that lie `d` apart only ever meet pixels that lie `d` apart. So the image is dealt out into `d` smaller ones, each
of those is convolved with no dilation, stride or padding, and the results are shuffled back together.
"""

import math
from collections.abc import Sequence

from tensorflow_hs.building.tensor import Expr, Tensor
from tensorflow_hs.ops.batching import Size
from tensorflow_hs.ops.blocks import batch_to_space_nd, space_to_batch_nd
from tensorflow_hs.ops.piecewise import maximum
from tensorflow_hs.ops.shapes import size_along
from tensorflow_hs.ops.slices import pad
from tensorflow_hs.ops.spatial.sliding import Sliding


class Atrous:
    """The steps before and after the plain convolution, and their adjoints. Sizes may be tensors."""

    def __init__(self, op: Sliding, image: Sequence[Size], filters: Sequence[Size]) -> None:
        self._strides, self._dilations = op.inner("strides", op.strides), op.spacing
        self._paddings, self._surplus, self._unvisited = [], [], []
        self.dealt_shape = [image[0]]
        for size, taps, stride, dilation, border in zip(image[1:], filters, self._strides, op.spacing, op.borders()):
            overhang = (taps - 1) * dilation
            before, after = margins(size, overhang, stride, border)
            extent = before + size + after
            surplus = -extent % dilation
            self._paddings.append([before, after + surplus])
            self._surplus.append([0, surplus])
            self._unvisited.append([0, (overhang - extent) % stride])
            self.dealt_shape[0] *= dilation
            self.dealt_shape.append((extent + surplus) // dilation)
        self.dealt_shape.append(image[-1])

    def deal(self, x: Tensor) -> Expr:
        return space_to_batch_nd(x, self._dilations, self._paddings)

    def deal_adjoint(self, dx: Tensor) -> Expr:
        return batch_to_space_nd(dx, self._dilations, self._paddings)

    def collect(self, y: Tensor) -> Expr:
        dense = batch_to_space_nd(y, self._dilations, self._surplus)
        return dense[:, *(slice(None, None, stride) for stride in self._strides)] if max(self._strides) > 1 else dense

    def collect_adjoint(self, dy: Tensor) -> Expr:
        if max(self._strides) > 1:  # images of zeros are shuffled in, for the places that a stride skips
            zeros = (math.prod(self._strides) - 1) * size_along(dy, 0)
            dy = pad(dy, [[0, zeros], *[[0, 0]] * (len(self._strides) + 1)])
            dy = batch_to_space_nd(dy, self._strides, self._unvisited)
        return space_to_batch_nd(dy, self._dilations, self._surplus)


def margins(size: Size, overhang: Size, stride: int, border: str | tuple[int, int]) -> tuple[Size, Size]:
    """The padding before and after an axis, for a window that reaches `overhang` pixels past its first."""
    if border != "SAME":
        return (0, 0) if isinstance(border, str) else border
    total = overhang - (size - 1) % stride
    total = max(total, 0) if isinstance(total, int) else maximum(total, 0)
    return total // 2, total - total // 2
