"""Gathers, scatters, segments, partitions, blocks and diagonals."""

import numpy as np

import tensorflow_hs as hs
from tests.ops.case import Case, draw
from tests.ops.table.structure import CUBE, EMPTY, GRID, OTHERS, SCALAR, WORDS, ints, same

ROWS, IMAGES = draw(5, 2), draw(2, 2, 4, 4)
WHOLE = draw(5, 2, low=-9, high=9, dtype=np.int32)
WITH_ZEROS = np.float32([[0, 2], [3, 0], [0.5, 0], [2, 0], [-1, 0]])
SORTED, UNSORTED, NONE = ints([0, 0, 2, 2, 2]), ints([3, 0, -1, 3, 0], np.int64), ints([])


def named(module, function, name, arrays, *settings, **options):
    """A row for the function of this name, which TensorFlow keeps in one of its modules."""
    return Case(
        f"{function}_{name}",
        lambda *xs: getattr(hs, function)(*xs, *settings),
        arrays,
        lambda tf, *xs: getattr(getattr(tf, module), function)(*xs, *settings),
        **options,
    )


def sparse_to_dense(name, arrays, **settings):
    def oracle(tf, indices, shape, values, default=0):
        return tf.raw_ops.SparseToDense(
            sparse_indices=indices, output_shape=shape, sparse_values=values, default_value=default, **settings
        )

    return Case(f"sparse_to_dense_{name}", lambda *xs: hs.sparse_to_dense(*xs, **settings), arrays, oracle)


def matrices(function, name, arrays):
    def oracle(tf, *xs):
        return getattr(tf.linalg, function)(*xs)

    return Case(f"matrix_{function}_{name}", getattr(hs, f"matrix_{function}"), arrays, oracle)


CASES = [
    *[same(f"gather_{name}", lambda m, x: m.gather(x, [2, 0, 2], axis=1), [x]) for name, x in OTHERS.items()],
    same("gather_rows", lambda m, x, ids: m.gather(x, ids), [ROWS, ints([[4, 0], [4, 1]])]),
    same("gather_one", lambda m, x, i: m.gather(x, i), [WORDS[0], ints(2, np.int64)]),
    same("gather_none", lambda m, x, ids: m.gather(x, ids), [EMPTY, NONE]),
    same("gather_on_a_fed_axis", lambda m, x, ids, axis: m.gather(x, ids, axis=axis), [CUBE, ints([1, 1]), ints(-2)]),
    same("gather_batched", lambda m, x, ids: m.gather(x, ids, batch_dims=1), [CUBE, ints([[2, 2], [0, 1]])]),
    same("gather_batched_later", lambda m, x, ids: m.gather(x, ids, axis=2, batch_dims=1), [CUBE, ints([[3], [0]])]),
    same("gather_nd_elements", lambda m, x, ids: m.gather_nd(x, ids), [GRID, ints([[1, 2], [0, 0], [1, 2]])]),
    same("gather_nd_slices", lambda m, x, ids: m.gather_nd(x, ids), [CUBE, ints([[[1]], [[1]]], np.int64)]),
    same("gather_nd_one", lambda m, x, ids: m.gather_nd(x, ids), [GRID, ints([0, 2])]),
    same("gather_nd_string", lambda m, x, ids: m.gather_nd(x, ids), [WORDS, ints([0, 2])]),
    same("gather_nd_none", lambda m, x, ids: m.gather_nd(x, ids), [GRID, NONE.reshape(0, 1)]),
    same("scatter_nd", lambda m, ids, x: m.scatter_nd(ids, x, [4, 3]), [ints([[3], [3]]), GRID]),
    same("scatter_nd_int", lambda m, *xs: m.scatter_nd(*xs), [ints([[1, 0], [0, 1]]), ints([5, -7]), ints([2, 2])]),
    same("scatter_nd_none", lambda m, ids, x: m.scatter_nd(ids, x, [2, 3]), [NONE.reshape(0, 1), EMPTY]),
    same("scatter_update", lambda m, *xs: m.tensor_scatter_nd_update(*xs), [ROWS, ints([[3], [0], [3]]), draw(3, 2)]),
    same("scatter_update_string", lambda m, *xs: m.tensor_scatter_nd_update(*xs), [WORDS, ints([[1]]), WORDS[:1]]),
    Case("scatter_at_one_index", lambda x, y: hs.tensor_scatter_nd_update(x, [1, 2], y), [GRID, SCALAR]),
    same("scatter_add", lambda m, *xs: m.tensor_scatter_nd_add(*xs), [GRID, ints([[1, 2], [1, 2]]), draw(2)]),
    sparse_to_dense("matrix", [ints([[0, 1], [2, 0]]), ints([3, 2]), draw(2), SCALAR]),
    sparse_to_dense("one_value", [ints([1, 3], np.int64), ints([5], np.int64), SCALAR]),
    sparse_to_dense("string", [ints(1), ints([3]), WORDS[0, :1], WORDS[1, 1, ...]]),
    sparse_to_dense("unsorted", [ints([3, 1, 3]), ints([4]), draw(3)], validate_indices=False),
    same("partition", lambda m, x, ids: m.dynamic_partition(x, ids, 4), [ROWS, ints([2, 0, 2, 3, 0])]),
    same(
        "partition_by_a_matrix", lambda m, x, ids: m.dynamic_partition(x, ids, 2), [GRID, ints([[0, 1, 1], [1, 0, 1]])]
    ),
    same("partition_by_a_scalar", lambda m, x, ids: m.dynamic_partition(x, ids, 2), [WORDS, ints(1)]),
    same("partition_empty", lambda m, x, ids: m.dynamic_partition(x, ids, 2), [EMPTY, NONE]),
    same("stitch", lambda m, i, j, a, b: m.dynamic_stitch([i, j], [a, b]), [ints([2, 0]), ints(1), GRID, draw(3)]),
    same("stitch_repeats", lambda m, a, b: m.dynamic_stitch([[1, 0], [1, 1]], [a, b]), [GRID, draw(2, 3, seed=1)]),
    same("stitch_string", lambda m, i, x: m.dynamic_stitch([i], [x]), [ints([[5, 0, 3], [1, 4, 2]]), WORDS]),
    same("stitch_empty", lambda m, i, x: m.dynamic_stitch([i], [x]), [NONE, EMPTY]),
    named("nn", "embedding_lookup", "table", [ROWS, ints([[4, 0], [4, 1]])]),
    *[
        Case(
            f"embedding_lookup_shards_{name}",
            lambda a, b, ids: hs.embedding_lookup([a, b], ids),
            [ROWS[::2], ROWS[1::2], ids],
            lambda tf, a, b, ids: ROWS[ids],
        )
        for name, ids in {"matrix": ints([[4, 3], [4, 0]], np.int64), "scalar": ints(3), "none": NONE}.items()
    ],
    *[
        named("math", f"unsorted_segment_{verb}", name, arrays, 5)
        for verb in ["sum", "max", "min", "prod"]
        for name, arrays in {
            "int": [WHOLE, UNSORTED],
            "empty": [EMPTY, NONE],
            "by_a_matrix": [GRID, ints([[0, 1, 2], [3, 4, 0]])],
        }.items()
    ],
    *[
        Case(f"unsorted_segment_{verb}", lambda x, ids, f=f: f(x, ids, 4)[::3], [ROWS, UNSORTED])
        for verb, f in {"max": hs.unsorted_segment_max, "min": hs.unsorted_segment_min}.items()
    ],
    named("math", "unsorted_segment_sum", "fed_count", [ROWS, UNSORTED, ints(4)]),
    named("math", "unsorted_segment_sum", "complex", [OTHERS["complex64"], ints([1, 1])], 2),
    named("math", "unsorted_segment_sum", "scalar", [SCALAR, ints(1)], 2),
    named("math", "unsorted_segment_prod", "zeros", [WITH_ZEROS, UNSORTED], 4),
    named("math", "unsorted_segment_prod", "complex", [OTHERS["complex64"], ints([1, 1])], 2),
    *[
        named("math", f"segment_{verb}", name, arrays)
        for verb in ["sum", "mean", "max", "min", "prod"]
        for name, arrays in {"float": [ROWS, SORTED], "int": [WHOLE, SORTED], "empty": [EMPTY, NONE]}.items()
    ],
    named("math", "segment_prod", "zeros", [WITH_ZEROS, SORTED]),
    *[
        Case(
            f"sparse_segment_sum_{name}",
            hs.sparse_segment_sum,
            arrays,
            lambda tf, *xs: tf.sparse.segment_sum(*xs),
        )
        for name, arrays in {
            "float": [GRID, ints([1, 0, 1, 1, 0]), SORTED],
            "counted": [ROWS, ints([4, 0, 4, 1, 0], np.int64), SORTED, ints(5)],
            "int": [WHOLE, ints([4, 0, 4, 1, 0]), SORTED],
            "none": [GRID, NONE, NONE],
        }.items()
    ],
    same("space_to_batch_nd", lambda m, x: m.space_to_batch_nd(x, [2, 3], [[0, 0], [1, 1]]), [draw(2, 2, 4, 1)]),
    same(
        "space_to_batch_nd_fed",
        lambda m, x, block, paddings: m.space_to_batch_nd(x, m.reshape(block, [1]), paddings),
        [CUBE, ints([2]), ints([[0, 1]])],
    ),
    same("space_to_batch_nd_empty", lambda m, x: m.space_to_batch_nd(x, [3], [[0, 0]]), [EMPTY]),
    *[
        Case(
            f"batch_to_space_nd_{name}",
            lambda x, block, crops, count=arrays[1].size: hs.batch_to_space_nd(x, hs.reshape(block, [count]), crops),
            arrays,
            lambda tf, *xs: tf.batch_to_space(*xs),
        )
        for name, arrays in {
            "images": [draw(6, 2, 1, 2), ints([3, 2]), ints([[1, 2], [0, 0]])],
            "int": [WHOLE, ints([5], np.int64), ints([[0, 3]])],
        }.items()
    ],
    named("nn", "space_to_depth", "float", [IMAGES[..., :2]], 2),
    named("nn", "space_to_depth", "empty", [IMAGES[:0]], 2),
    named("nn", "depth_to_space", "float", [draw(1, 2, 1, 8)], 2),
    named("nn", "depth_to_space", "bool", [IMAGES > 0], 2),
    matrices("diag", "batch", [GRID]),
    matrices("diag", "int", [ints([3, -1])]),
    matrices("diag_part", "wide", [CUBE]),
    matrices("diag_part", "tall", [ROWS]),
    matrices("set_diag", "batch", [CUBE, GRID]),
    matrices("band_part", "lower", [CUBE, ints(-1), ints(0)]),
    matrices("band_part", "band", [WHOLE, ints(2, np.int64), ints(1, np.int64)]),
    matrices("band_part", "empty", [EMPTY, ints(0), ints(-1)]),
    *[
        Case(f"argwhere_{name}", hs.argwhere, [x], lambda tf, x: tf.where(x), order=0)
        for name, x in {"bool": CUBE > 0, "float": WITH_ZEROS, "empty": EMPTY}.items()
    ],
    Case("argwhere_scalar", hs.argwhere, [np.array(True)], lambda tf, x: np.argwhere(x)),
    same("unique", lambda m, x: list(m.unique(x)), [ints([7, 2, 7, -1, 2])]),
    same("unique_float", lambda m, x: list(m.unique(x, np.int64)), [draw(4)]),
    same("unique_nan", lambda m, x: list(m.unique(x)), [np.float32([np.nan, 0, np.nan, -0.0])], order=0),
    same("unique_string", lambda m, x: list(m.unique(x)), [WORDS[0, [2, 1, 2]]]),
    same("unique_empty", lambda m, x: list(m.unique(x)), [NONE]),
]
