"""Ops between numbers and strings."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tensorflow_hs.errors import BuildError, RunError, ShapeError
from tensorflow_hs.formats.ops.strings import encoded, mapped
from tensorflow_hs.graph.dtypes import FLOAT32, STRING, Array, DType
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.types import TensorType, require

_MOST_DIGITS = 1000


@dataclass(frozen=True)
class StringToNumber(Op):
    out_type: DType = FLOAT32
    type_attrs: ClassVar[Mapping[str, int]] = {}

    def infer(self, x: TensorType) -> TensorType:
        require(x, "O")
        return TensorType(self.out_type, x.shape)

    def kernel(self, x: Array) -> Array:
        return mapped(self._number, self.out_type, x)

    def _number(self, text: bytes) -> Any:
        read = int if self.out_type.kind != "f" else float.fromhex if b"x" in text.lower() else float
        try:
            return self.out_type.type(read(text.decode("ascii").replace("_", "?")))  # Python alone allows 1_000.
        except (ValueError, OverflowError):
            raise RunError(f"cannot read {text!r:.40} as {self.out_type}.") from None


@dataclass(frozen=True)
class AsString(Op):
    """Its attributes are the parts of a `printf` format."""

    precision: int = -1
    scientific: bool = False
    shortest: bool = False
    width: int = -1
    fill: str = ""

    def infer(self, x: TensorType) -> TensorType:
        require(x, "biufO")
        if self.fill not in ("", *" +-0#") or max(self.width, self.precision) > _MOST_DIGITS:
            raise BuildError(f"cannot fill {self.width} places, {self.precision} after the point, with {self.fill!r}.")
        return TensorType(STRING, x.shape)

    def kernel(self, x: Array) -> Array:
        if x.dtype.kind == "b":
            return mapped(lambda each: b"true" if each else b"false", STRING, x)
        kind = {"f": "g" if self.shortest else "e" if self.scientific else "f", "O": "s"}.get(x.dtype.kind, "d")
        width, precision = (str(n) if n >= 0 else "" for n in (self.width, self.precision))
        template = f"%{self.fill}{width}{'.' * bool(precision)}{precision}{kind}".encode()
        return mapped(lambda each: template % each, STRING, x)


@dataclass(frozen=True)
class StringFormat(Op):
    """Shows each input in a placeholder of the template, with `summarize` items at each end of a long axis."""

    template: str | bytes = "%s"
    placeholder: str | bytes = "%s"
    summarize: int = 3
    type_attrs: ClassVar[Mapping[str, int]] = {}

    def infer(self, *inputs: TensorType) -> TensorType:
        if (count := encoded(self.template).count(encoded(self.placeholder))) != len(inputs):
            raise BuildError(f"has {count} placeholders in its template, but {len(inputs)} inputs.")
        return TensorType(STRING, ())

    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        return {**super().attrs(*inputs), "T": tuple(x.dtype for x in inputs)}

    def kernel(self, *inputs: Array) -> Array:
        first, *texts = encoded(self.template).split(encoded(self.placeholder))
        shown = [self._shown(x, 0).encode() for x in inputs]
        return np.array(first + b"".join(map(bytes.__add__, shown, texts)), STRING)

    def _shown(self, x: Array, depth: int) -> str:
        if not x.ndim:
            return _item(x)
        ends = self.summarize if 0 <= 2 * self.summarize < len(x) else len(x)
        places = [*range(ends), None, *range(len(x) - ends, len(x))] if ends < len(x) else range(ends)
        parts = ["..." if at is None else self._shown(x[at, ...], depth + 1) for at in places]
        return "[" + (" " if x.ndim == 1 else "\n" * (x.ndim - 1) + " " * (depth + 1)).join(parts) + "]"


def _item(x: Array) -> str:
    if x.dtype == STRING:
        return (
            '"' + re.sub("[\"']", r"\\\g<0>", x.item().decode(errors="replace").encode("unicode_escape").decode()) + '"'
        )
    return str(x[()]).removesuffix(".0") if x.dtype.kind in "fc" else str(int(x))


@dataclass(frozen=True)
class DecodeRaw(Op):
    out_type: DType
    little_endian: bool = True
    type_attrs: ClassVar[Mapping[str, int]] = {}

    def infer(self, x: TensorType) -> TensorType:
        require(x, "O")
        require(TensorType(self.out_type, None), "biufc")
        return TensorType(self.out_type, None if x.shape is None else (*x.shape, None))

    def kernel(self, x: Array) -> Array:
        size, *others = sorted({len(text) for text in x.flat}) or [0]
        if others or size % self.out_type.itemsize:
            raise ShapeError(
                f"needs strings of one length, a whole number of {self.out_type}s, but got {[size, *others]}."
            )
        stored = (
            np.uint8 if self.out_type.kind == "b" else self.out_type.newbyteorder("<" if self.little_endian else ">")
        )
        values = np.frombuffer(b"".join(x.flat), stored).astype(self.out_type)
        return values.reshape(*x.shape, size // self.out_type.itemsize)


class PrintV2(Op):
    """It prints nothing: a graph from a file does not write to a stream, nor to the file that this op can name."""

    outputs = 0
    type_attrs: ClassVar[Mapping[str, int]] = {}

    def infer(self, text: TensorType) -> tuple[()]:
        return ()

    def kernel(self, text: Array) -> tuple[()]:
        return ()
