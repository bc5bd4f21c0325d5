"""Finds valid uses of an op from its definition alone.

A shape rule takes partial knowledge, so it can guide the search: first the dtypes are chosen, with every shape unknown,
and then each input in turn, with the later ones unknown. The kernel has the last word.
"""

from __future__ import annotations

import functools
import inspect
import itertools
import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from random import Random
from typing import TypeVar, TypeVarTuple

import numpy as np

from tensorflow_hs.errors import Error
from tensorflow_hs.graph.dtypes import BOOL, DATA, FLOAT32, INEXACT, INT32, INT64, INTEGERS, Array, DType, as_array
from tensorflow_hs.graph.inference import apply_rule
from tensorflow_hs.graph.op import BUILT_IN, Effect, Op, find_op
from tensorflow_hs.graph.shapes import compatible, size_of
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.ops.base import Elementwise
from tensorflow_hs.testing.guesses import DTYPES, Sizes, attribute_choices, guess_data, guess_integers, guess_shape

T = TypeVar("T")
Ts = TypeVarTuple("Ts")
OpLike = type[Op] | Op | str
"""An op's class, an instance that fixes its attributes, or the type name of one of ours."""

MOST_ELEMENTS = 100
MOST_TRIED = 100_000  # elements
LARGEST = 1000.0
MOST_REMEMBERED = 50_000
GUESSES = 16  # for each input
_ADJOINT = re.compile("Grad$|GradientArgs|BackpropFilter")
SHAPES = [(2, 2), (3,), (), (1, 2, 3), (1, 3, 3, 2)]


def pure_ops() -> list[type[Op]]:
    """Those of ours that are loaded."""
    return [op for op in BUILT_IN.values() if op.effect is Effect.NONE and ".ops." in op.__module__]


def drawable(ops: Iterable[OpLike] | None) -> list[type[Op] | Op]:
    """By default, our pure ops. Left out are those that only imported graphs need, and those that only `gradients`
    makes, which mean nothing unless their inputs come from one forward op."""
    if ops is None:
        ours = [op for op in pure_ops() if ".formats." not in op.__module__ and not _ADJOINT.search(op.type_name)]
        ours.sort(key=lambda op: (not issubclass(op, Elementwise), op.type_name))
        return [*ours]
    found = []
    for given in [ops] if isinstance(ops, str) else ops:
        op = find_op(given) if isinstance(given, str) else given
        if not (isinstance(op, Op) or (isinstance(op, type) and issubclass(op, Op))) or op.effect is not Effect.NONE:
            raise ValueError(f"`ops` takes pure ops, by class, instance or type name such as 'Add', but got {given!r}.")
        if not op.built_in and not any(find_use(op, *each, 0, False) for each in itertools.product(DTYPES, SHAPES)):
            _check_that_it_takes_an_unknown_rank(op)
            raise ValueError(
                f"Found no inputs that {op.type_name} takes and gives finite numbers for. Try it with `check_op`. "
                'If it has fields, pass an instance, or list their values with `field(metadata={"examples": [...]})`.'
            )
        found.append(op)
    return found


def _check_that_it_takes_an_unknown_rank(kind: type[Op] | Op) -> None:
    """The search starts from unknown ranks, so it finds nothing for a rule that takes only known ones."""
    op = _instance(kind, Random(0), FLOAT32)
    if op is None:
        return
    for dtype, count in itertools.product(DTYPES, _arities(op)):
        for pattern in _likely_patterns(dtype, count):
            if _takes(op, pattern, None):
                return
            for shapes in itertools.product([*SHAPES, (2,)], repeat=count) if count < 4 else ():
                if _takes(op, pattern, None, shapes):
                    raise ValueError(
                        f"The shape rule of {op.type_name} refuses an input of unknown rank, so inputs cannot be drawn "
                        "for it. Have `infer` take one whose `shape` and `rank` are None, as in "
                        "`if x.rank not in (None, 2): raise ...`. Or try the op with `check_op(..., needs='rank')`."
                    )


@dataclass(frozen=True, eq=False)
class Use:
    """An op, with arrays that it is known to take."""

    op: Op
    arrays: tuple[Array, ...]
    output: int
    is_data: tuple[bool, ...]
    """For each input, whether others of its type could stand in for it. An axis or a shape is not data."""

    @property
    def kind(self) -> type[Op] | Op:
        """What stands for the op in a cache. A user's may have been given as an instance, with no other to be found."""
        return type(self.op) if self.op.built_in else self.op

    def result(self, arrays: Sequence[Array]) -> Array:
        """The output for these inputs, in the shape that the op declares. Raises if the op does."""
        declared = apply_rule(self.op, [TensorType(x.dtype, x.shape, x) for x in arrays])[self.output]
        # An input may be a size, and a `tile` by hundreds would fill the machine's memory.
        size = size_of(declared.shape)
        if size is None:
            size = max([int(x.max(initial=0)) for x in arrays if x.dtype.kind in INTEGERS], default=0)
        if size > max([MOST_TRIED, *[8 * x.size for x in arrays]]):
            raise MemoryError(f"{self.op} may give {size} elements.")
        with np.errstate(all="ignore"):
            made = self.op.kernel(*[x.copy() for x in arrays])
            made = made if self.op.outputs is None else made[self.output]
            array = np.asarray(made, declared.dtype) if self.op.built_in else as_array(np.asarray(made), declared.dtype)
        if not compatible(array.shape, declared.shape):  # the rule lies, which is for the test to find
            return np.ones([size or 0 for size in declared.shape or ()], declared.dtype)
        return array

    def try_on(self, arrays: Sequence[Array]) -> Array | None:
        try:
            return self.result(arrays)
        except Exception:
            return None


def is_moderate(array: Array | None) -> bool:
    """Whether there is a result, and no NaN or huge number in it to drown out what comes after."""
    return array is not None and (array.dtype.kind not in INEXACT or bool((abs(array) <= LARGEST).all()))


def remembered(function: Callable[[*Ts], T]) -> Callable[[*Ts], T]:
    """A bounded cache. An op counts by its `key`, since one with an array for a field has no hash."""
    cache: dict[object, T] = {}

    @functools.wraps(function)
    def cached(*arguments: *Ts) -> T:
        key = tuple([(x.key,) if isinstance(x, Op) else x for x in arguments])
        if key not in cache:
            if len(cache) == MOST_REMEMBERED:
                cache.clear()
            cache[key] = function(*arguments)
        return cache[key]

    return cached


@remembered
def find_use(kind: type[Op] | Op, dtype: DType, shape: Sizes, seed: int, exactly: bool) -> Use | None:
    """A use that gives this dtype and shape, or if not `exactly`, one that takes something like them."""
    random = Random(seed)
    for _ in range(3 if exactly else 12):
        op = _instance(kind, random, dtype)
        patterns = _dtype_patterns(op, dtype, exactly) if op else []
        if op and patterns and (use := _fill(op, random.choice(patterns), random, dtype, shape, exactly)):
            return use
    return None


def _instance(kind: type[Op] | Op, random: Random, dtype: DType) -> Op | None:
    if isinstance(kind, Op):
        return kind
    attrs = {}
    for name, (values, optional) in _choices(kind).items():
        if not values:
            return None
        if not optional or random.random() < 0.5:
            attrs[name] = dtype if isinstance(values[0], np.dtype) and random.random() < 0.5 else random.choice(values)
            if isinstance(attrs[name], tuple):  # lists tend to be of one length, as `strides` and `ksize` are
                length = len(next(each for each in attrs.values() if isinstance(each, tuple)))
                attrs[name] = random.choice([v for v in values if isinstance(v, tuple) and len(v) == length] or values)
    return kind(**attrs)


_choices = remembered(attribute_choices)


@remembered
def _dtype_patterns(op: Op, dtype: DType, exactly: bool) -> list[tuple[DType, ...]]:
    """The dtypes of inputs that the op takes: for each number of inputs, the simplest few."""
    found: list[tuple[DType, ...]] = []
    for main in dict.fromkeys([dtype, FLOAT32, INT32, np.dtype(np.complex64)]):
        for count in _arities(op):
            tried = _likely_patterns(main, count)
            found += itertools.islice((p for p in tried if _takes(op, p, dtype if exactly else None)), 1)
        if found:
            break
    return found


@functools.cache
def _likely_patterns(main: DType, count: int) -> list[tuple[DType, ...]]:
    """Each input has the main dtype or one other. The main one comes as often as it can."""
    others = (INT32, BOOL, FLOAT32, INT64)
    patterns = dict.fromkeys(p for other in others for p in itertools.product((main, other), repeat=count))
    return sorted(patterns, key=lambda pattern: -pattern.count(main))


def _arities(op: Op) -> range:
    """Either rule may take `*inputs`, and then the other says how many."""
    least, is_open = 0, True
    for rule in (op.kernel, op.infer):
        kinds = [each.kind for each in inspect.signature(rule).parameters.values() if each.default is each.empty]
        least = max(least, sum(kind < inspect.Parameter.VAR_POSITIONAL for kind in kinds))
        is_open = is_open and inspect.Parameter.VAR_POSITIONAL in kinds
    return range(max(least, 1), 5) if is_open else range(least, least + 1)


def _takes(op: Op, pattern: Sequence[DType], wanted: DType | None, shapes: Sequence[Sizes] = ()) -> bool:
    try:
        outputs = apply_rule(op, [TensorType(*each) for each in itertools.zip_longest(pattern, shapes)])
    except Error:
        return False
    return any(x.dtype.kind in DATA if wanted is None else x.dtype == wanted for x in outputs)


def _fill(op: Op, pattern: Sequence[DType], random: Random, dtype: DType, shape: Sizes, exactly: bool) -> Use | None:
    def fitting(types: Sequence[TensorType]) -> list[int]:
        """The outputs that may still turn out as wanted."""
        try:
            outputs = apply_rule(op, types)
        except Error:
            return []
        return [at for at, x in enumerate(outputs) if not exactly or (x.dtype == dtype and compatible(x.shape, shape))]

    types = [TensorType(each, None) for each in pattern]
    outputs = fitting(types)
    near, most = [shape], max(MOST_ELEMENTS, math.prod(shape))
    is_plain = isinstance(op, Elementwise)
    for at, each in enumerate(pattern):
        for turn in range(GUESSES if outputs else 0):
            if each.kind == "i" and not is_plain and random.random() < (0.5 if each == dtype else 1):
                known = guess_integers(random, near, each)
                sizes = known.shape
            else:
                known, sizes = None, guess_shape(random, near) if turn or at or exactly else shape
            types[at] = TensorType(each, sizes, known)
            if math.prod(sizes) <= most and (outputs := fitting(types)):
                break
        else:
            return None
        near.append(sizes)
    for _ in range(4):
        arrays = tuple(guess_data(random, s, x.dtype) if x.known is None else x.known for x, s in zip(types, near[1:]))
        use = Use(op, arrays, random.choice(outputs), tuple(x.known is None for x in types))
        result = use.try_on(arrays)
        if result is None or result.size > 2 * most or (exactly and (result.dtype, result.shape) != (dtype, shape)):
            continue
        if is_moderate(result):
            return use
    return None
