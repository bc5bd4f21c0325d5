"""Shapes, fills, joins, slices and indexing."""

import numpy as np

import tensorflow_hs as hs
from tests.ops.case import Case, draw, raw

WORDS = np.array([[b"a", b"", b"c\0"], [b"\xff", b"ee", b"f"]], object)
GRID, CUBE, EMPTY, SCALAR = draw(2, 3), draw(2, 3, 4), draw(0, 3), draw()
OTHERS = {
    "float16": draw(2, 3, dtype=np.float16),
    "int64": draw(2, 3, low=-9, high=9, dtype=np.int64),
    "uint8": draw(2, 3, low=0, high=200, dtype=np.uint8),
    "bool": draw(2, 3, dtype=bool),
    "complex64": draw(2, 3, dtype=np.complex64),
    "string": WORDS,
}


def ints(values, dtype=np.int32):
    return np.array(values, dtype)


def same(name, function, arrays, **settings):
    """A row whose function is spelled alike for us and for TensorFlow."""
    return Case(name, lambda *xs: function(hs, *xs), arrays, function, **settings)


def index(name, item, array=CUBE, **settings):
    """A row for `array[item]`, whose meaning is numpy's."""
    return Case(f"index_{name}", lambda x: x[item], [array], lambda tf, x: x[item], **settings)


def rearranged(m, x):
    """The commonest ops of the family, one after another."""
    pieces = m.split(m.transpose(m.concat([x, x[::-1, 1:]], -1)), [2, -1])
    rows = m.unstack(m.stack([pieces[1], m.reverse(pieces[1], [0])], 1), num=2, axis=1)
    return [m.squeeze(m.expand_dims(m.tile(rows[1], [1, 2]), 0), 0), m.slice(m.reshape(x, [3, 2]), [1, 0], [-1, 1])]


CASES = [
    Case("split_into_the_rest", lambda x: hs.split(x, [-1]), [GRID], lambda tf, x: x),
    *[same(f"rearranged_{name}", rearranged, [x]) for name, x in OTHERS.items()],
    *[
        same(f"pad_{name}", lambda m, x: m.pad(x, [[1, 0], [0, 2]]), [x])
        for name, x in OTHERS.items()
        if name != "string"
    ],
    *[same(f"zeros_like_{name}", lambda m, x: m.zeros_like(x), [x]) for name, x in OTHERS.items()],
    *[same(f"constant_{name}", lambda m, x=x: m.constant(x), []) for name, x in OTHERS.items()],
    same("constant_scalar", lambda m: m.constant(1.5), []),
    same("constant_empty", lambda m: m.constant(EMPTY), []),
    same("identity", lambda m, x: m.identity(x), [GRID]),
    same("identity_string", lambda m, x: m.identity(x), [WORDS]),
    same("identity_scalar", lambda m, x: m.identity(x), [SCALAR]),
    same("stop_gradient", lambda m, x: m.stop_gradient(x), [GRID], order=0),
    *[
        same(f"measures_{name}", lambda m, x: [m.shape(x), m.size(x), m.rank(x), m.shape(x, np.int64)], [x])
        for name, x in {"cube": CUBE, "empty": EMPTY, "scalar": SCALAR, "string": WORDS}.items()
    ],
    same("fill", lambda m, sizes, value: m.fill(sizes, value), [ints([2, 3]), SCALAR]),
    same("fill_empty", lambda m, value: m.fill([0, 2], value), [SCALAR]),
    same("fill_string", lambda m: m.fill([2], b"a\0"), []),
    same("zeros_and_ones", lambda m, n: [m.zeros([n, 2]), m.ones([n], np.int64), m.ones([], np.bool_)], [ints(3)]),
    same("ones_like", lambda m, x: [m.ones_like(x), m.ones_like(x, np.int32), m.zeros_like(x, np.bool_)], [GRID]),
    same("ones_like_scalar", lambda m, x: m.ones_like(x), [SCALAR]),
    same("range", lambda m, n: m.range(n), [ints(4)]),
    same("range_down", lambda m, a, b, c: m.range(a, b, c), [ints(n, np.int64) for n in (7, -2, -3)]),
    same("range_empty", lambda m, n: m.range(n, n), [ints(4)]),
    same("range_float", lambda m, a, c: m.range(a, 2.0, c), [np.float32(0.25), np.float32(0.4)]),
    same("range_dtype", lambda m: m.range(3, dtype=np.float64), []),
    same("reshape", lambda m, x: m.reshape(x, [4, -1]), [CUBE]),
    same("reshape_by_a_tensor", lambda m, x, sizes: m.reshape(x, sizes), [CUBE, ints([-1, 2], np.int64)]),
    same("reshape_keeps_the_batch", lambda m, x: m.reshape(x, [m.shape(x)[0], 12]), [CUBE]),
    same("reshape_empty", lambda m, x: m.reshape(x, [m.shape(x)[0], -1]), [draw(0, 2, 3)]),
    same("reshape_to_a_scalar", lambda m, x: m.reshape(x, []), [draw(1, 1)]),
    same("expand_dims", lambda m, x: m.expand_dims(x, -2), [GRID]),
    same("expand_dims_scalar", lambda m, x, axis: m.expand_dims(x, axis), [SCALAR, ints(-1)]),
    same("squeeze_all", lambda m, x: m.squeeze(x), [draw(1, 2, 1)]),
    same("squeeze_some", lambda m, x: m.squeeze(x, [0, -1]), [draw(1, 0, 1, 1)]),
    same("transpose", lambda m, x: m.transpose(x, [1, 2, 0]), [CUBE]),
    same("transpose_reverses", lambda m, x: m.transpose(x), [CUBE]),
    same("transpose_scalar", lambda m, x: m.transpose(x), [SCALAR]),
    Case("transpose_negative", hs.transpose, [CUBE, ints([-1, 0, 1])], lambda tf, x, axes: x.transpose(axes)),
    same("reverse", lambda m, x, axes: m.reverse(x, axes), [CUBE, ints([-1, 0])]),
    Case("reverse_all", hs.reverse, [GRID], lambda tf, x: np.flip(x)),
    same("reverse_empty", lambda m, x: m.reverse(x, [0]), [EMPTY]),
    same("stack", lambda m, *xs: m.stack(xs, -1), [GRID, draw(2, 3, seed=1)]),
    same("stack_scalars", lambda m, x: m.stack([x, 1.0, x]), [SCALAR]),
    same("stack_one_empty", lambda m, x: m.stack([x], 1), [EMPTY]),
    same("unstack", lambda m, x: m.unstack(x, axis=-2, num=3), [CUBE]),
    same("unstack_to_scalars", lambda m, x: m.unstack(x, num=3)[1], [draw(3)]),
    same("unstack_strings", lambda m, x: m.unstack(x, num=3), [WORDS[0]]),
    same("concat", lambda m, *xs: m.concat(xs, -1), [GRID, draw(2, 0), draw(2, 1)]),
    same("concat_on_a_fed_axis", lambda m, a, b, axis: m.concat([a, b], axis), [GRID, draw(1, 3), ints(-2)]),
    same("concat_one", lambda m, x: m.concat([x], 1), [GRID]),
    same("split_evenly", lambda m, x: m.split(x, 2, -1), [CUBE]),
    same("split_in_one", lambda m, x: m.split(x, 1), [GRID]),
    same("split_by_sizes", lambda m, x: m.split(x, [1, 0, -1], 1), [CUBE]),
    same("split_empty", lambda m, x: m.split(x, 3, 1), [EMPTY]),
    same("split_by_fed_sizes", lambda m, x, n, axis: m.split(x, [n, -1], axis), [CUBE, ints(1), ints(-1)]),
    same("slice", lambda m, x, a, b: m.slice(x, a, b), [CUBE, ints([0, 1, 1]), ints([1, -1, 2])]),
    same("slice_empty", lambda m, x, a: m.slice(x, a, ints([0, -1], np.int64)), [GRID, ints([2, 1], np.int64)]),
    same("pad", lambda m, x, margins: m.pad(x, margins), [GRID, ints([[1, 2], [0, 1]])]),
    same("pad_empty", lambda m, x: m.pad(x, [[1, 1], [0, 0]]), [EMPTY]),
    same("pad_with_a_value", lambda m, x, value: m.pad(x, [[1, 0], [2, 1]], constant_values=value), [GRID, SCALAR]),
    same("pad_string", lambda m, x: m.pad(x, [[0, 1], [1, 0]], constant_values=b"-\0"), [WORDS]),
    same("pad_reflect", lambda m, x: m.pad(x, [[1, 1], [2, 0]], "REFLECT"), [GRID]),
    same("pad_symmetric", lambda m, x, margins: m.pad(x, margins, "symmetric"), [GRID, ints([[2, 1], [0, 3]])]),
    Case("pad_all_alike", lambda x: hs.pad(x, (1, 2)), [GRID], lambda tf, x: np.pad(x, (1, 2))),
    same("tile", lambda m, x, times: m.tile(x, times), [GRID, ints([2, 3])]),
    same("tile_no_times", lambda m, x: m.tile(x, [0, 2]), [GRID]),
    same("tile_scalar", lambda m, x: m.tile(x, ints([])), [SCALAR]),
    same("roll", lambda m, x, shift: m.roll(x, shift, [0, -1, 0]), [CUBE, ints([3, -5, 2])]),
    same("roll_empty", lambda m, x: m.roll(x, 1, 0), [EMPTY]),
    Case(
        "reverse_sequence",
        lambda x, lengths: hs.reverse_sequence(x, lengths, axis=-1, batch_axis=1),
        [CUBE, ints([4, 0, 2])],
        lambda tf, x, lengths: tf.reverse_sequence(x, lengths, 2, 1),
        needs="rank",
    ),
    same("one_hot", lambda m, ids: m.one_hot(ids, 3), [ints([[2, 0], [-1, 3]])]),
    same("one_hot_scalar", lambda m, i, depth: m.one_hot(i, depth, dtype=np.int64), [ints(1, np.uint8), ints(4)]),
    same("one_hot_values", lambda m, ids, on, off: m.one_hot(ids, 3, on, off, 0), [ints([2, 0]), SCALAR, draw(seed=1)]),
    same("one_hot_empty", lambda m, ids: m.one_hot(ids, 3), [ints([], np.int64)]),
    same("one_hot_string", lambda m, ids: m.one_hot(ids, 2, b"yes", b"no"), [ints([1, 0])]),
    index("integers", np.s_[1, -1]),
    index("to_a_scalar", np.s_[1, -1, 0]),
    index("steps", np.s_[::-1, 1:, 3:0:-2]),
    index("new_axes", np.s_[None, ..., None, 2]),
    index("past_the_ends", np.s_[-9:9, 5:, : 2**40]),
    index("nothing", (), SCALAR),
    index("string", np.s_[0, 2], WORDS),
    index("list", np.s_[:, [2, -3, 2]]),
    index("array_after_an_ellipsis", np.s_[..., ints([[0, -1], [1, 1]], np.int8)]),
    index("array_apart_from_an_integer", np.s_[1, :, [0, 3]], needs="rank"),
    index("two_arrays", np.s_[:, [[0], [2]], [1, -1, 1]], needs="rank"),
    index("mask", GRID > 0),
    Case("index_by_a_fed_array", lambda x, ids: x[ids], [GRID, ints([-1, 0, 1])], lambda tf, x, ids: x[ids]),
    Case("index_by_a_fed_integer", lambda x, i: x[:, i], [GRID, ints(-1, np.int64)], lambda tf, x, i: x[:, i]),
    Case(
        "index_by_fed_bounds",
        lambda x, a, b: x[0, a::b],
        [CUBE, ints(-1, np.int64), ints(-2)],
        lambda tf, x, a, b: x[0, a::b],
    ),
    Case("invert_permutation", raw("InvertPermutation"), [ints([2, 0, 1])]),
]
