"""Ops whose output is a serialized `Summary`: a tagged number, histogram or picture for TensorBoard.

Haskell: `TensorFlow.Logging`.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply
from tensorflow_hs.building.monad import Build, BuildDo, action
from tensorflow_hs.building.state import add_summary, collect_all_summaries, render
from tensorflow_hs.building.tensor import Expr, TensorLike, Value
from tensorflow_hs.errors import BuildError, DTypeError, FormatError, RunError, ShapeError
from tensorflow_hs.formats.messages import Message, new, parse, serialize
from tensorflow_hs.formats.pictures import to_pixels, to_png
from tensorflow_hs.graph.dtypes import REALS, STRING, Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import compatible
from tensorflow_hs.graph.types import TensorType, require, require_rank

_SUMMARY = TensorType(STRING, ())


class _Tagged(Op, abstract=True):
    """An op of a tag and some data."""

    type_attrs: ClassVar[Mapping[str, int]] = {"T": 1}

    def infer(self, tag: TensorType, data: TensorType) -> TensorType:
        require(tag, "O")
        require_rank(tag, 0, "a tag")
        require(data, REALS)
        return _SUMMARY


def _summary(values: Iterable[Message]) -> Array:
    return np.array(serialize(new("Summary", value=values)), STRING)


def _text(tag: Any) -> str:
    return str(np.asarray(tag, STRING).item().decode(errors="replace"))


def _listed(summary: Expr) -> Build[Value]:
    return render(summary).bind(lambda value: add_summary(value).map(lambda _: value))


class ScalarSummary(_Tagged):
    def infer(self, tag: TensorType, data: TensorType) -> TensorType:
        require(tag, "O")
        require(data, REALS)
        if not compatible(tag.shape, data.shape):
            raise ShapeError(f"needs one number for each tag, but got {data} for {tag}. Reduce it, or use a histogram.")
        return _SUMMARY

    def kernel(self, tags: Array, numbers: Array) -> Array:
        pairs = zip(np.asarray(tags, STRING).flat, np.ravel(numbers).tolist())
        return _summary([new("Value", tag=_text(tag), simple_value=number) for tag, number in pairs])


@action
def scalar_summary(tag: TensorLike, value: TensorLike, **options: Unpack[OpOptions]) -> BuildDo[Value]:
    """A number for TensorBoard to plot. The summary is also listed in the state, for `merge_all_summaries`.

    Args:
        tag: The name of the plot.
        value: The number.

    Example:
        >>> import tensorflow_hs as hs
        >>> listed = hs.scalar_summary("loss", 0.5)
        >>> b"loss" in hs.run_session(hs.Session.build(listed).bind(hs.run))
        True
    """
    return (yield from _listed(apply(ScalarSummary(), tag, value, **options)))


@functools.cache
def _bucket_limits() -> Array:
    """TensorFlow's buckets: each a tenth wider than the last, from 1e-12 to 1e20, on both sides of zero."""
    limits = [1e-12]
    while (limit := limits[-1] * 1.1) < 1e20:
        limits.append(limit)
    positive = np.array([*limits, sys.float_info.max])
    return np.concatenate([-positive[::-1], [0], positive])


class HistogramSummary(_Tagged):
    def kernel(self, tag: Array, data: Array) -> Array:
        x, limits = np.ravel(data).astype(np.float64), _bucket_limits()
        if not np.isfinite(x).all():
            raise RunError(f"cannot count a NaN or an infinity, which the values for {_text(tag)!r} hold.")
        counts = np.bincount(np.searchsorted(limits[:-1], x, side="right"), minlength=len(limits))
        kept = (counts > 0) | np.append(counts[1:] > 0, True)  # A run of empty buckets is written as its last one.
        histogram = new(
            "HistogramProto",
            min=x.min(initial=limits[-1]),
            max=x.max(initial=limits[0]),
            num=x.size,
            sum=x.sum(),
            sum_squares=x @ x,
            bucket_limit=limits[kept].tolist(),
            bucket=counts[kept].tolist(),
        )
        return _summary([new("Value", tag=_text(tag), histo=histogram)])


@action
def histogram_summary(tag: TensorLike, values: TensorLike, **options: Unpack[OpOptions]) -> BuildDo[Value]:
    """A histogram for TensorBoard to show. The summary is also listed in the state, for `merge_all_summaries`.

    Args:
        tag: The name of the histogram.
        values: Finite numbers, in any shape.

    Example:
        >>> import tensorflow_hs as hs
        >>> listed = hs.histogram_summary("weights", [0.1, -0.3, 0.2])
        >>> b"weights" in hs.run_session(hs.Session.build(listed).bind(hs.run))
        True
    """
    return (yield from _listed(apply(HistogramSummary(), tag, values, **options)))


@dataclass(frozen=True, eq=False)
class ImageSummary(_Tagged):
    max_images: int = 3
    bad_color: Array | None = None

    def infer(self, tag: TensorType, data: TensorType) -> TensorType:
        _, height, width, channels = require_rank(data, 4, "a [batch, height, width, channels] tensor")
        if channels not in (None, 1, 3, 4) or 0 in (height, width):
            raise ShapeError(f"needs pictures that are not empty, with 1, 3 or 4 channels, but got {data}.")
        if data.dtype != np.uint8 and data.dtype.kind != "f":
            raise DTypeError(f"needs uint8 or float pixels, but got {data}. Use `cast`.")
        if type(self.max_images) is not int or self.max_images < 1:
            raise BuildError(f"needs a positive integer for max_images, but got {self.max_images!r}.")
        return super().infer(tag, data)

    def kernel(self, tag: Array, images: Array) -> Array:
        bad_color = np.asarray([255, 0, 0, 255] if self.bad_color is None else self.bad_color, np.uint8)
        _, height, width, channels = images.shape
        values = []
        for index, image in enumerate(images[: self.max_images]):
            png = to_png(to_pixels(image, bad_color))
            picture = new("Image", height=height, width=width, colorspace=channels, encoded_image_string=png)
            suffix = f"/image/{index}" if self.max_images > 1 else "/image"
            values.append(new("Value", tag=_text(tag) + suffix, image=picture))
        return _summary(values)


@action
def image_summary(
    tag: TensorLike, images: TensorLike, max_images: int = 3, **options: Unpack[OpOptions]
) -> BuildDo[Value]:
    """Pictures for TensorBoard to show. The summary is also listed in the state, for `merge_all_summaries`.

    Args:
        tag: The name to show them under.
        images: `[batch, height, width, channels]`, with 1, 3 or 4 channels. uint8 pixels are shown as they are. Floats
            are scaled so that the largest is white; a NaN or an infinity is red.
        max_images: How many to show, from the start of the batch.

    Example:
        >>> import tensorflow_hs as hs
        >>> listed = hs.image_summary("digits", hs.ones([8, 4, 4, 1]), max_images=2)
        >>> b"digits/image/1" in hs.run_session(hs.Session.build(listed).bind(hs.run))
        True
    """
    return (yield from _listed(apply(ImageSummary(max_images), tag, images, **options)))


class MergeSummary(Op):
    type_attrs: ClassVar[Mapping[str, int]] = {}

    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        return {"N": len(inputs)}

    def infer(self, *summaries: TensorType) -> TensorType:
        for summary in summaries:
            require(summary, "O")
        return _SUMMARY

    def kernel(self, *summaries: Array) -> Array:
        try:
            parts = [parse("Summary", data) for summary in summaries for data in np.asarray(summary, STRING).flat]
        except FormatError as error:
            raise RunError("got a string that is not a serialized summary.") from error
        values, tags = [value for part in parts for value in part.value], set()
        for value in values:
            if value.tag and value.tag in tags:
                raise RunError(f"got the tag {value.tag!r} twice. Give each summary a tag of its own.")
            tags.add(value.tag)
        return _summary(values)


@action
def merge_all_summaries(**options: Unpack[OpOptions]) -> BuildDo[Value]:
    """One summary that holds all of the state's so far. Run it, and give the result to `log_summary`.

    Example:
        >>> import tensorflow_hs as hs
        >>> listed = hs.scalar_summary("loss", 0.5).then(hs.merge_all_summaries())
        >>> b"loss" in hs.run_session(hs.Session.build(listed).bind(hs.run))
        True
    """
    summaries = dict.fromkeys((yield from collect_all_summaries()))
    return (yield from render(apply(MergeSummary(), *summaries or [b""], **options)))
