"""A convolution as a product with the patches of its images, for `vmap` when each example has filters of its own.

TensorFlow's ops have no axis for that. Any of the tensors here may have leading axes, which broadcast.
"""

from collections.abc import Sequence

from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.ops import ranges, slices
from tensorflow_hs.ops.batching import Size, moved, product, sizes_of
from tensorflow_hs.ops.einsum import einsum
from tensorflow_hs.ops.gathers import gather, unsorted_segment_sum
from tensorflow_hs.ops.shapes import reshape
from tensorflow_hs.ops.spatial.atrous import margins
from tensorflow_hs.ops.spatial.sliding import Sliding


class Patches:
    """In the equations: `n` is an image, `p` a place, `t` a tap, `g` a group, `d` its channel and `o` its output."""

    def __init__(self, op: Sliding, image: Sequence[Size], filters: Sequence[Size], depthwise: bool) -> None:
        self._image, self._filters, self._rank = image, filters, op.rank + 2
        self._depth = 1 if depthwise else filters[-2]
        self._groups = image[-1] // self._depth
        self._outputs = filters[-1] if depthwise else filters[-1] // self._groups
        self._margins: list[tuple[Size, Size]] = []
        self._extents: list[Size] = []
        self._places: list[Size] = []
        self._pixels = to_tensor([[0]])
        """For each `[place, tap]`, the number of its pixel in the padded image."""
        axes = zip(image[1:], filters, op.inner("strides", op.strides), op.spacing, op.borders())
        for size, taps, stride, dilation, border in axes:
            overhang = (taps - 1) * dilation
            before, after = margins(size, overhang, stride, border)
            extent = before + size + after
            starts, (places, seen) = ranges.range(0, extent - overhang, stride), sizes_of(self._pixels)
            pixels = (self._pixels * extent)[:, None, :, None] + starts[:, None, None] + ranges.range(taps) * dilation
            self._margins.append((before, after))
            self._extents.append(extent)
            self._places += sizes_of(starts)
            self._pixels = reshape(pixels, [places * self._places[-1], seen * taps])

    def forward(self, x: Tensor, filters: Tensor) -> Tensor:
        y = einsum("...nptgd,...tdgo->...npgo", self._patches(x), self._weights(filters))
        return _ending(y, 3, [*self._places, self._groups * self._outputs])

    def for_filter(self, x: Tensor, dy: Tensor) -> Tensor:
        return _ending(einsum("...nptgd,...npgo->...tdgo", self._patches(x), self._results(dy)), 4, self._filters)

    def for_input(self, filters: Tensor, dy: Tensor) -> Tensor:
        """At least one of the two is mapped."""
        patches = einsum("...npgo,...tdgo->pt...ngd", self._results(dy), self._weights(filters))
        pixels = moved(unsorted_segment_sum(patches, self._pixels, product(self._extents)), 0, 2)
        padded = _ending(pixels, 3, [*self._extents, self._image[-1]])
        return slices.slice(padded, [0, 0, *[before for before, _ in self._margins], 0], [-1, -1, *self._image[1:]])

    def _patches(self, x: Tensor) -> Tensor:
        padded = slices.pad(x, [*[(0, 0)] * (len(x.shape or ()) - self._rank + 1), *self._margins, (0, 0)])
        pixels = _ending(padded, self._rank - 1, [product(self._extents), self._image[-1]])
        return _ending(gather(pixels, self._pixels, -2), 1, [self._groups, self._depth])

    def _weights(self, filters: Tensor) -> Tensor:
        return _ending(filters, self._rank, [product(self._filters[:-2]), self._depth, self._groups, self._outputs])

    def _results(self, dy: Tensor) -> Tensor:
        return _ending(dy, self._rank - 1, [product(self._places), self._groups, self._outputs])


def _ending(x: Tensor, count: int, sizes: Sequence[Size]) -> Tensor:
    """The tensor with its last few axes laid out in these sizes."""
    return reshape(x, [*sizes_of(x)[:-count], *sizes])
