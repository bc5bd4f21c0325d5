"""What TensorFlow's op types take and give, and the dtypes that its CPU kernels have.

A file need not say these things, so they are kept in a table, which `tests/formats/make_signatures.py` writes. A row is
`type|inputs|outputs|kernels`, such as `Split|3 T|output:num_split*T|`. An argument's dtype is an attribute's name or
TensorFlow's number for it. A kernel gives numpy's letters for the dtypes that it allows, as in `T=df,Tidx=iq`.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

TABLE = Path(__file__).with_name("signatures.txt")


class Argument(NamedTuple):
    """One named input or output, which may be a list of tensors."""

    name: str
    """Only an output's is known."""
    dtype: str
    count_attr: str
    """For a list: the attribute that holds its length, or its dtypes."""

    def length(self, attrs: Mapping[str, Any]) -> int:
        """How many tensors it stands for, in a node with these attributes."""
        count = attrs.get(self.count_attr, 0) if self.count_attr else 1
        return count if isinstance(count, int) else len(count) if isinstance(count, tuple) else 0


class OpSignature(NamedTuple):
    inputs: Sequence[Argument]
    outputs: Sequence[Argument]
    kernels: Sequence[Mapping[str, str]]
    """Each has the letters that it allows for an attribute. With no kernel listed, any dtype will do."""


@functools.cache
def _rows() -> dict[str, str]:
    return dict(row.split("|", 1) for row in TABLE.read_text(encoding="ascii").splitlines())


def _argument(text: str) -> Argument:
    name, _, rest = text.rpartition(":")
    count_attr, _, dtype = rest.rpartition("*")
    return Argument(name, dtype, count_attr)


@functools.lru_cache(maxsize=2048)
def signature_of(op_type: str) -> OpSignature | None:
    """None for an op type that TensorFlow itself lacks, such as one from an add-on."""
    if op_type not in _rows():
        return None
    inputs, outputs, kernels = (column.split() for column in _rows()[op_type].split("|"))
    limits = [dict(limit.split("=") for limit in kernel.split(",")) for kernel in kernels]
    return OpSignature([*map(_argument, inputs)], [*map(_argument, outputs)], limits)


def spread(arguments: Sequence[Argument], attrs: Mapping[str, Any]) -> list[Argument]:
    """The argument that each of a node's inputs, or outputs, belongs to."""
    return [argument for argument in arguments for _ in range(argument.length(attrs))]
