"""What the ops with a sliding window share: TensorFlow's attributes for it, and the shapes that follow from them."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeAlias, TypeVar

import numpy as np

from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.errors import BuildError, ShapeError
from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import compatible, merge, show
from tensorflow_hs.graph.types import TensorType, require_rank
from tensorflow_hs.ops.batching import (
    Size,
    prepended,
)
from tensorflow_hs.ops.casting import cast
from tensorflow_hs.ops.spatial.window import Ints, Window, slide

Sizes: TypeAlias = tuple[int | None, ...]
Steps: TypeAlias = int | Sequence[int]
"""One number for every spatial axis, one for each, or TensorFlow's list with a 1 for the batch and the channels."""
Padding: TypeAlias = Literal["SAME", "VALID"] | int | Sequence[int | Sequence[int]]
"""A rule, or pixels: one number for every side, or for each spatial axis a number or a pair (before, after)."""
Borders: TypeAlias = str | list[tuple[int, int]]
_Size = TypeVar("_Size", bound=int | None)


@dataclass(frozen=True, kw_only=True)
class Sliding(Op, abstract=True):
    """An op that slides a window over images. Its rules see them as `[batch, *sizes, channels]` in every format."""

    strides: Ints
    padding: str
    data_format: str | None = None
    explicit_paddings: Ints | None = None

    rank: ClassVar[int] = 2
    """The number of spatial axes."""

    @property
    def spacing(self) -> Ints:
        """The distance between neighbouring taps, on each spatial axis."""
        return (1,) * self.rank

    @property
    def channels_first(self) -> bool:
        axes = "DHW"[-self.rank :]
        if self.data_format not in (None, f"N{axes}C", f"NC{axes}"):
            raise BuildError(f"needs the data format N{axes}C or NC{axes}, but got {self.data_format!r}.")
        return self.data_format == f"NC{axes}"

    def inner(self, what: str, values: Ints) -> Ints:
        """The spatial part of an attribute that has a number for every axis."""
        if len(values) != self.rank + 2:
            raise ShapeError(f"needs {what} for {self.rank + 2} axes, but got {list(values)}.")
        batch, *spatial, channels = self.channel_last(values)
        if batch != 1 or channels != 1:
            raise ShapeError(f"needs {what} of 1 on the batch and the channels, but got {list(values)}.")
        if min(spatial) < 1:
            raise ShapeError(f"needs {what} of at least 1, but got {spatial}.")
        return tuple(spatial)

    def borders(self) -> Sequence[str | tuple[int, int]]:
        """The padding of each spatial axis: a rule, or the pixels before and after."""
        if self.padding in ("SAME", "VALID"):
            return [self.padding] * self.rank
        given = self.explicit_paddings or ()
        if self.padding != "EXPLICIT" or not given:
            raise BuildError(f'needs the padding "SAME" or "VALID", but got {self.padding!r}.')
        before, after = self.channel_last(given[::2]), self.channel_last(given[1::2])
        if len(given) != 2 * self.rank + 4 or min(given) < 0 or before[0] or after[0] or before[-1] or after[-1]:
            raise ShapeError(f"needs a pair of paddings for each axis, 0 off the image, but got {list(given)}.")
        return list(zip(before[1:-1], after[1:-1]))

    def window(self, sizes: Ints, taps: Ints) -> Window:
        """How a window of this shape slides over an image of these sizes."""
        return tuple(map(slide, sizes, taps, self.inner("strides", self.strides), self.spacing, self.borders()))

    def places(self, sizes: Sizes, taps: Sizes) -> Sizes:
        """The spatial shape of the output, as far as it is known."""
        axes = zip(sizes, taps, self.inner("strides", self.strides), self.spacing, self.borders())
        return tuple(
            None
            if size is None or (tap is None and border != "SAME")
            else slide(size, tap or 1, step, gap, border).places
            for size, tap, step, gap, border in axes
        )

    def image_shape(self, x: TensorType) -> Sizes:
        """The batch, the sizes and the channels of a tensor."""
        return self.channel_last(require_rank(x, self.rank + 2, "images"))

    def image_type(self, like: TensorType, shape: Sizes) -> TensorType:
        """The inverse of `image_shape`."""
        return TensorType(like.dtype, (shape[0], shape[-1], *shape[1:-1]) if self.channels_first else shape)

    def declared(self, sizes: TensorType, like: TensorType) -> TensorType:
        """The type of the images or filters whose shape a tensor holds."""
        shape = sizes.ints or (None,) * (self.rank + 2)
        if not compatible(sizes.shape, (self.rank + 2,)) or any(size is not None and size < 0 for size in shape):
            got = show(shape) if sizes.known is not None else sizes
            raise ShapeError(f"needs a shape of {self.rank + 2} sizes, none negative, but got {got}.")
        return TensorType(like.dtype, shape)

    def matched(self, dy: TensorType, expected: Sizes) -> Sizes:
        """All that is known of an output that is handed back, which must have the shape that the window gives."""
        if not compatible(self.image_shape(dy), expected):
            raise ShapeError(
                f"got {dy}, but with strides {list(self.strides)} and {self.padding} padding "
                f"the other shapes call for {self.image_type(dy, expected)}."
            )
        return merge(self.image_shape(dy), expected) or ()

    def image(self, array: Array) -> Array:
        """An input with its channels last."""
        return np.moveaxis(array, 1, -1) if self.channels_first else array

    def formatted(self, image: Array, like: Array) -> Array:
        """A result in this op's format, with the dtype of an input."""
        return (np.moveaxis(image, -1, 1) if self.channels_first else image).astype(like.dtype, copy=False)

    def channel_last(self, values: tuple[_Size, ...]) -> tuple[_Size, ...]:
        """A number for each axis, in the order of `image_shape`."""
        return (*values[:1], *values[2:], *values[1:2]) if self.channels_first else tuple(values)

    def merged_shape(self, sizes: Tensor, count: Size) -> Tensor:
        """The shape of so many batches of images of this shape, as one."""
        return prepended(sizes[0] * cast(count, sizes.dtype), sizes[1:])


def on_every_axis(op: type[Sliding], what: str, steps: Steps, rank: int) -> Ints:
    """What a user wrote, as TensorFlow's attribute."""
    try:
        given = tuple(map(operator.index, np.ravel(np.asarray(steps, object))))
    except TypeError:
        raise BuildError(f"{op.type_name} needs integers for its {what}, but got {steps!r}.") from None
    if len(given) not in (1, rank, rank + 2):
        raise ShapeError(f"{op.type_name} needs 1, {rank} or {rank + 2} numbers for its {what}, but got {steps}.")
    return given if len(given) > rank else (1, *given * (rank // len(given)), 1)


def borders_of(op: type[Sliding], padding: Padding, rank: int) -> Borders:
    """What a user wrote, as a rule or a pair for each spatial axis. TensorFlow's pairs for every axis will do too."""
    if isinstance(padding, str):
        return padding
    given: Any = padding if np.iterable(padding) else [padding] * rank
    try:
        pairs = [tuple(map(operator.index, each if np.iterable(each) else (each, each))) for each in given]
    except TypeError:
        raise BuildError(
            f'{op.type_name} needs "SAME", "VALID" or integers for its padding, but got {padding!r}.'
        ) from None
    if rank == 1 and len(pairs) == 2 and not any(map(np.iterable, given)):
        pairs = [(pairs[0][0], pairs[1][0])]
    elif len(pairs) == rank + 2 and pairs[0] == pairs[-1] == (0, 0):
        pairs = pairs[1:-1]
    if len(pairs) != rank or any(len(pair) != 2 or min(pair) < 0 for pair in pairs):
        raise ShapeError(
            f"{op.type_name} needs a padding of 0 or more for each of {rank} axes, as a number or a pair "
            f"(before, after), but got {padding!r}."
        )
    return [(pair[0], pair[1]) for pair in pairs]


def padding_attrs(borders: Borders) -> dict[str, Any]:
    """TensorFlow's attributes for them."""
    if isinstance(borders, str) or not any(map(any, borders)):
        return {"padding": borders if isinstance(borders, str) else "VALID"}
    return {"padding": "EXPLICIT", "explicit_paddings": (0, 0, *[n for pair in borders for n in pair], 0, 0)}
