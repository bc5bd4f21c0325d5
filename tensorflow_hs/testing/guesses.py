"""Likely attributes and inputs for an op of which nothing is known. Its shape rule then picks among them."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Sequence
from random import Random
from typing import Any

import numpy as np

from tensorflow_hs.graph.dtypes import STRING, Array, DType
from tensorflow_hs.graph.op import Op

Sizes = tuple[int, ...]

DTYPES: tuple[DType, ...] = tuple(map(np.dtype, ["f4", "f8", "i4", "?", "i8", "f2", "u1", "c8"]))
"""Those that are drawn when none is asked for, simplest first."""

_WINDOWS = [(1, 1, 1, 1), (1, 2, 2, 1), (1, 2, 1, 1), (1, 1, 1, 1, 1), (1, 2, 1, 2, 1)]
_BY_NAME: dict[str, Sequence[object]] = {
    "strides|ksizes?|rates": _WINDOWS,
    "sorted": [True],  # or else any order is right
    "padding": ["SAME", "VALID"],
    "mode": ["REFLECT", "SYMMETRIC"],
    "equation": ["ij,jk->ik", "ij->ji", "ij,ij->i", "i,j->ij", "ii->i", "bij,bkj->bik", "...i,i->..."],
}
"""Values for TensorFlow's attributes whose type alone says too little."""
_BY_TYPE: dict[str, Sequence[object]] = {
    r"bool\b": [False, True],
    r"int\b": [0, 1, 2, -1, 3],
    r"float\b": [0.5, 2.0, 0.25],
    r"tuple\[int": [(), (0,), (1,), (-1,)],
    r"DType\b|numpy.dtype": DTYPES,
}


def fields_of(op: object) -> tuple[dataclasses.Field[Any], ...]:
    """The attributes of an op, or of its class."""
    return dataclasses.fields(op) if dataclasses.is_dataclass(op) else ()


def attribute_choices(kind: type[Op]) -> dict[str, tuple[Sequence[object], bool]]:
    """For each field, some values and whether it may be left out. A field may list its own "examples" as metadata."""
    found: dict[str, tuple[Sequence[object], bool]] = {}
    for field in fields_of(kind):
        annotation = field.type.__name__ if type(field.type) is type else str(field.type)
        values: Sequence[object] = field.metadata.get("examples") or next(
            (values for pattern, values in _BY_NAME.items() if re.fullmatch(pattern, field.name)),
            next((values for pattern, values in _BY_TYPE.items() if re.match(pattern, annotation)), ()),
        )
        if field.default is None and values is _BY_TYPE[r"tuple\[int"]:
            continue  # a list that only some other attribute's value calls for
        optional = field.default is not dataclasses.MISSING or field.default_factory is not dataclasses.MISSING
        if field.init and (values or not optional):
            found[field.name] = values, optional
    return found


def guess_shape(random: Random, near: Sequence[Sizes]) -> Sizes:
    """One of the shapes that are in play, or a close relation of one."""
    shape = list(random.choice(near))
    sizes = [1, 2, 3, *[size for each in near for size in each]]
    at = random.randrange(len(shape) + 1)
    match random.randrange(10):
        case 0:
            shape = [random.choice([1, size]) for size in shape[random.choice([0, at]) :]]
        case 1:
            shape = random.choice([shape[at:], shape[:at], [math.prod(shape)], []])
        case 2:
            shape.insert(at, random.choice(sizes))
        case 3:
            random.shuffle(shape)
        case 4 | 5 if shape:
            shape[at - 1] = random.choice([*sizes, shape[at - 1] + 1, shape[at - 1] * 2])
        case 6:
            shape = [random.choice(sizes) for _ in shape]
        case 7:
            shape = [random.choice(sizes) for _ in range(random.randrange(6))]
    return tuple(shape)


def guess_integers(random: Random, near: Sequence[Sizes], dtype: DType) -> Array:
    """What ops take beside their data: an axis, some sizes, a permutation, paddings or indices."""
    shape = random.choice(near)
    rank = len(shape)
    found: Any
    match random.randrange(9):
        case 0 | 1:
            found = random.choice([random.randint(-rank, rank), random.choice([1, 2, *shape])])
        case 2:
            found = random.choice([shape, guess_shape(random, near)])
        case 3:
            found = random.sample(range(rank), random.choice([rank, random.randint(0, rank)]))
        case 4 | 5:
            values = random.choice([[0], [1], [0, 1], [1, 2], [1, 2, 3], [-1, 1]])
            found = random.choices(values, k=random.choice([rank, rank, random.randint(1, 2)]))
        case 6:
            rows = random.choice([rank, 1, 2])
            found = np.reshape(random.choices([0, 0, 1], k=2 * rows), (rows, 2))
        case _:
            sizes = random.choice([guess_shape(random, near), shape[:1], (*shape[:1], 1)])
            found = random.choices(range(random.randint(1, 3)), k=math.prod(sizes))
            found = np.reshape(sorted(found) if random.random() < 0.5 else found, sizes)
    return np.asarray(found).astype(dtype)


def guess_data(random: Random, shape: Sizes, dtype: DType) -> Array:
    """Short numbers, which print well, from a range that may be all that the op can take."""
    if dtype == STRING:
        return np.array(random.choices([b"", b"a", b"bc"], k=math.prod(shape)), object).reshape(shape)
    low, high = random.choice([(-8, 8), (-8, 8), (1, 8), (1, 3), (5, 12)])
    steps = np.array(random.choices(range(low, high + 1), k=math.prod(shape))).reshape(shape)
    if dtype.kind in "fc":
        return np.asarray((steps + 1j * np.flip(steps) if dtype.kind == "c" else steps) / 4, dtype)
    return np.asarray({"b": steps % 2, "u": abs(steps), "i": steps}[dtype.kind], dtype)
