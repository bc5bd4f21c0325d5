"""Einstein's summation. The op takes one operand or two, and `einsum` contracts a longer list in pairs.

In the subscripts here, one dot stands for an ellipsis.
"""

from __future__ import annotations

import itertools
import math
import re
import string
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply
from tensorflow_hs.building.constants import alike
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.errors import BuildError, Error, ShapeError
from tensorflow_hs.graph.dtypes import INT64, INTEGERS, NUMBERS, Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import Shape, broadcast
from tensorflow_hs.graph.types import TensorType, require, same_dtype
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.batching import (
    Mapped,
)
from tensorflow_hs.ops.casting import cast, conjugate, in_float32, is_kind, widened
from tensorflow_hs.ops.fills import filled_like
from tensorflow_hs.ops.reductions.sums import total, unbroadcast

Labels: TypeAlias = list[Hashable]
"""One for each axis: a letter, or for an axis of the ellipsis its place from the end."""

_SUBSCRIPTS = r"[a-zA-Z]*(\.\.\.[a-zA-Z]*)?"
_GUESSED_SIZE = 64


def _parse(equation: str) -> tuple[list[str], str]:
    """The subscripts of the operands and of the output, which by default has the letters that come only once."""
    left, arrow, right = "".join(equation.split()).partition("->")
    if not all(re.fullmatch(_SUBSCRIPTS, each) for each in [*left.split(","), right]):
        raise BuildError(f"cannot read {equation!r}. An equation is like 'ij,jk->ik': letters, and at most one '...'.")
    left, right = left.replace("...", "."), right.replace("...", ".")
    if not arrow:
        right = "." * ("." in left) + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    for letter in right:
        if letter != "." and letter not in left:
            raise BuildError(f"has {letter!r} in the output of {equation!r}, but in no operand.")
    return left.split(","), right


def _measure(equation: str, operands: Sequence[TensorType]) -> tuple[dict[str, int], Shape]:
    """The size of each letter, where it is known, and the output's shape."""
    subscripts, output = _parse(equation)
    if len(subscripts) != len(operands):
        raise BuildError(f"needs {len(subscripts)} operands for {equation!r}, but got {len(operands)}.")
    sizes: dict[str, int] = {}
    batch: Shape = ()
    for own, x in zip(subscripts, operands):
        before, dot, after = own.partition(".")
        if x.shape is None:
            batch = None if dot else batch
            continue
        end = len(x.shape) - len(after)
        if end < len(before) or (end > len(before) and not (dot and "." in output)):
            hint = " The output needs '...' too." if dot and end > len(before) else ""
            raise ShapeError(f"cannot match {own.replace('.', '...')!r} of {equation!r} to the axes of {x}.{hint}")
        batch = broadcast(batch, x.shape[len(before) : end])
        for letter, size in zip(before + after, x.shape[: len(before)] + x.shape[end:]):
            if size is not None and sizes.setdefault(letter, size) != size:
                given = " and ".join(map(str, operands))
                raise ShapeError(f"has the sizes {sizes[letter]} and {size} for {letter!r} in {equation!r} of {given}.")
    before, dot, after = output.partition(".")
    middle = batch if dot else ()
    return sizes, None if middle is None else (*map(sizes.get, before), *middle, *map(sizes.get, after))


@dataclass(frozen=True)
class Einsum(Op):
    """A letter that the output repeats is laid along a diagonal, which makes this op its own gradient."""

    equation: str
    one_dtype = True
    contracts = True

    def infer(self, *operands: TensorType) -> TensorType:
        if len(operands) not in (1, 2):
            raise BuildError(f"takes one operand or two, but got {len(operands)}.")
        require(operands[0], NUMBERS)
        return TensorType(same_dtype(*operands), _measure(self.equation, operands)[1])

    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        return {**super().attrs(*inputs), "N": len(inputs)}

    def kernel(self, *operands: Array) -> Array:
        subscripts, output = _parse(self.equation)
        labels = [_labels(own, x.ndim - len(own) + 1) for own, x in zip(subscripts, operands)]
        wanted = _labels(output, max(sum(isinstance(label, int) for label in own) for own in labels))
        needed = [wanted + labels[1], wanted + labels[0]] if len(operands) == 2 else [wanted]
        terms = [_thinned(widened(x), own, kept) for x, own, kept in zip(operands, labels, needed)]
        result, found = _product(*terms[0], *terms[1], wanted) if len(terms) == 2 else terms[0]
        return _arranged(result.astype(operands[0].dtype, copy=False), found, wanted)

    def gradient(self, dy: Tensor, y: Tensor, *operands: Tensor) -> Gradients:
        subscripts, output = _parse(self.equation)
        pairs = [(own if "." in output else own.replace(".", ""), x) for own, x in zip(subscripts, operands)]
        return [
            _pulled_back(own, x, [(output, dy), *[(s, conjugate(other)) for s, other in pairs[:at] + pairs[at + 1 :]]])
            for at, (own, x) in enumerate(pairs)
        ]

    def batch(self, mapped: Mapped, *operands: Tensor) -> Tensor | None:
        spare = next((letter for letter in string.ascii_letters if letter not in self.equation), None)
        if spare is None:
            return None
        subscripts, output = _parse(self.equation)
        return _contract(
            [(spare * flag + own, x) for flag, own, x in zip(mapped, subscripts, operands)], spare + output
        )


def _contract(terms: Sequence[tuple[str, Tensor]], output: str, **options: Unpack[OpOptions]) -> Expr:
    equation = f"{','.join(own for own, _ in terms)}->{output}".replace(".", "...")
    return apply(Einsum(equation), *[x for _, x in terms], **options)


def _pulled_back(own: str, x: Tensor, terms: Sequence[tuple[str, Tensor]]) -> Tensor:
    """The gradient of one operand. The ellipsis is moved to the front, where broadcasting can be undone as usual."""
    seen = "".join(each for each, _ in terms)
    front = "." * ("." in seen) + own.replace(".", "")
    reached = "".join(letter for letter in front if letter in seen)
    dx: Tensor = _contract(terms, reached)
    if reached != front:  # a letter that only this operand has was summed over
        dx = _contract([(reached, dx), (own, filled_like(x, 1))], front)
    if "." not in own[1:]:
        return unbroadcast(dx, x, [dx]) if "." in seen else dx
    return _contract([(front, unbroadcast(dx, _contract([(own, x)], front), [dx]))], own)


def _labels(subscripts: str, batch_rank: int) -> Labels:
    before, dot, after = subscripts.partition(".")
    return [*before, *range(-batch_rank if dot else 0, 0), *after]


def _diagonal(x: Array, labels: Labels) -> Array:
    """A view with one axis for each distinct label."""
    distinct = list(dict.fromkeys(labels))
    view: Array = np.einsum(x, [distinct.index(label) for label in labels], list(range(len(distinct))))
    return view


def _thinned(x: Array, labels: Labels, kept: Labels) -> tuple[Array, Labels]:
    """An operand with its diagonals taken, and summed over the axes that nothing else has."""
    if len(set(labels)) < len(labels):
        x, labels = _diagonal(x, labels), list(dict.fromkeys(labels))
    gone = tuple(axis for axis, label in enumerate(labels) if label not in kept)
    return total(x, gone, False).astype(x.dtype) if gone else x, [label for label in labels if label in kept]


def _product(a: Array, of_a: Labels, b: Array, of_b: Labels, wanted: Labels) -> tuple[Array, Labels]:
    """Two operands, contracted as a batch of matrices."""
    batch = [label for label in of_a if label in of_b and label in wanted]
    inner = [label for label in of_a if label in of_b and label not in wanted]
    rows, columns = [label for label in of_a if label not in of_b], [label for label in of_b if label not in of_a]
    sizes = dict(zip(of_a + of_b, a.shape + b.shape))

    def as_matrices(x: Array, labels: Labels, *sides: Labels) -> Array:
        x = x.transpose([labels.index(label) for label in itertools.chain(batch, *sides)])
        return x.reshape(*x.shape[: len(batch)], *[math.prod(sizes[label] for label in side) for side in sides])

    left, right = as_matrices(a, of_a, rows, inner), as_matrices(b, of_b, inner, columns)
    product = left @ right if inner else left * right
    return product.reshape((*product.shape[:-2], *[sizes[label] for label in rows + columns])), batch + rows + columns


def _arranged(x: Array, labels: Labels, wanted: Labels) -> Array:
    x = x.transpose([labels.index(label) for label in dict.fromkeys(wanted)])
    if len(wanted) == len(labels):
        return x
    sizes = dict(zip(dict.fromkeys(wanted), x.shape))
    result = np.zeros([sizes[label] for label in wanted], x.dtype)
    _diagonal(result, wanted)[...] = x
    return result


def einsum(equation: str, *operands: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """Sums of products, in numpy's notation. Only the axes of `...` broadcast.

    Of more than two operands, the pair with the smallest result is contracted first.

    >>> import tensorflow_hs as hs
    >>> hs.einsum("...qd,...kd->...qk", hs.ones([2, 5, 8]), hs.ones([2, 7, 8])).shape
    (2, 5, 7)
    """
    if not isinstance(equation, str):
        raise BuildError(f"Einsum needs its equation first, as a str, but got {equation!r}.")
    tensors = alike(*operands)
    try:
        subscripts, output = _parse(equation)
        sizes, _ = _measure(equation, [x.type for x in tensors])
        if len(set(output)) < len(output):
            raise BuildError(f"has a letter twice in the output of {equation!r}.")
    except Error as error:
        raise error.about("Einsum") from None
    dtype = tensors[0].dtype
    if is_kind(tensors[0], INTEGERS) and dtype not in (np.int32, np.int64) and all(x.dtype == dtype for x in tensors):
        # TensorFlow has no kernel for these, and sums of products wrap to the same bits.
        return cast(einsum(equation, *[cast(x, INT64) for x in tensors]), dtype, **options)
    if len(tensors) > 2 and all(x.dtype == np.float16 for x in tensors):
        return cast(einsum(equation, *map(in_float32, tensors)), dtype, **options)

    def result_of(pair: tuple[int, int]) -> str:
        joined = "".join(terms[at][0] for at in pair)
        rest = output + "." + "".join(own for at, (own, _) in enumerate(terms) if at not in pair)
        return "".join(sorted(set(joined) & set(rest)))

    def cost(pair: tuple[int, int]) -> int:
        return math.prod(sizes.get(letter, _GUESSED_SIZE) for letter in result_of(pair))

    terms = list(zip(subscripts, tensors))
    while len(terms) > 2:
        pair = min(itertools.combinations(range(len(terms)), 2), key=cost)
        merged = result_of(pair), _contract([terms[at] for at in pair], result_of(pair))
        terms = [*[term for at, term in enumerate(terms) if at not in pair], merged]
    return _contract(terms, output, **options)
