"""Corners and errors of the elementwise ops, the reductions and linear algebra. The op table has the ordinary cases."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tensorflow_hs as hs
from tests.ops.case import raw

GRID = np.arange(6, dtype=np.float32).reshape(2, 3)
SINGULAR = np.float32([[1, 2], [2, 4]])


def derivative(s, f, x, order=1, shape=None):
    """Of the sum each time, and by default with the rank unknown."""
    x = np.asarray(x, np.float64)
    p = s.perform(hs.placeholder(shape, np.float64))
    y = f(p)
    for _ in range(order):
        [y] = s.perform(hs.gradients(y, [p]))
    return s.run(y, {p: x})


DERIVATIVES = {
    "zeroth_power_at_zero": (lambda x: x**0, [0], 1, [0]),
    "square_twice_at_zero": (lambda x: x**2, [0, -3], 2, [2, 2]),
    "square_thrice_at_zero": (lambda x: x**2, [0, -3], 3, [0, 0]),
    "exponent_of_zero": (lambda b: 0.0**b, [2], 1, [0]),
    "mixed_power_at_exponent_zero": (lambda x: x[0] ** x[1], [2, 0], 2, [0.5, 0.5 + math.log(2) ** 2]),
    "product_with_one_zero": (hs.reduce_prod, [2, 0, 3], 1, [0, 6, 0]),
    "product_with_two_zeros_twice": (hs.reduce_prod, [0, 0, 3], 2, [3, 3, 0]),
    "product_of_zeros_thrice": (hs.reduce_prod, [0, 0, 0], 3, [2, 2, 2]),
    "running_product_past_a_zero": (hs.cumprod, [2, 0, 3, 5], 1, [1, 38, 0, 0]),
    "quotient_of_huge_numbers": (lambda x: 1e200 / x, [1e200], 1, [-1e-200]),
    "ties_share_a_maximum": (lambda x: hs.reduce_max(x, -1), [[2, 2, 1], [0, 0, 0]], 1, [[0.5, 0.5, 0], [1 / 3] * 3]),
    "the_first_of_a_tied_pair": (lambda x: hs.minimum(x[0], x[1]), [3, 3], 1, [1, 0]),
    "on_the_bounds_of_a_clip": (lambda x: hs.clip_by_value(x, 0, 1), [-1, 0, 1, 2], 1, [0, 1, 1, 0]),
    "ties_in_top_k": (lambda x: hs.top_k(x, 2).values, [1, 1, 1], 1, [1, 1, 0]),
    "huge_logsumexp": (hs.reduce_logsumexp, [1e300, -np.inf, 1e300], 1, [0.5, 0, 0.5]),
    "saturated_sigmoid": (hs.sigmoid, [-1e4, 1e4], 2, [0, 0]),
    "abs_at_zero": (abs, [0, -2], 1, [0, -1]),
}


@pytest.mark.parametrize("name", DERIVATIVES)
def test_a_derivative_that_exists_is_given(s, name):
    f, x, order, wanted = DERIVATIVES[name]
    assert_allclose(derivative(s, f, x, order), wanted, rtol=1e-12)


def test_a_missing_gradient_is_an_error_and_not_a_zero(s):
    with pytest.raises(hs.BuildError, match=r"Zeta.*no gradient for its exponent"):
        derivative(s, lambda x: hs.zeta(x, 2.0), [3])


BUILD_ERRORS = [
    (lambda: hs.reduce_mean(GRID, 2), hs.ShapeError, "Mean got axis 2"),
    (lambda: hs.reduce_sum(GRID, [1, -1]), hs.ShapeError, "Sum .* twice"),
    (lambda: hs.reduce_sum(GRID, 0.5), hs.DTypeError, "int32"),
    (lambda: hs.reduce_all(GRID), hs.DTypeError, "All needs a bool"),
    (lambda: hs.cumsum(GRID, -3), hs.ShapeError, "Cumsum got axis -3"),
    (lambda: hs.argmax(GRID[:0], 0), hs.ShapeError, "ArgMax .* empty"),
    (lambda: hs.argmax(np.zeros(40000), 0, dtype="int16"), hs.DTypeError, "ArgMax cannot count"),
    (lambda: hs.top_k(GRID, 4), hs.ShapeError, "TopKV2 cannot take 4"),
    (lambda: hs.top_k(GRID, -1), hs.ShapeError, "TopKV2 .* 0 or more"),
    (lambda: hs.exp([1, 2]), hs.DTypeError, "Exp needs a float.*cast"),
    (lambda: hs.less(1j, 2j), hs.DTypeError, "Less needs"),
    (lambda: hs.divide(np.int8(1), np.int32(1)), hs.DTypeError, "one dtype"),
    (lambda: hs.logical_xor(1, 2), hs.DTypeError, "needs a bool"),
    (lambda: hs.where([1, 0], 1, 2), hs.DTypeError, "bool condition"),
    (lambda: hs.cast(b"1", "int32"), hs.DTypeError, "Cast .* string"),
    (lambda: raw("Pad")(GRID, [[0, 1], [1, 0]], 1.0), hs.BuildError, "Pad cannot take"),
    (lambda: raw("Unique", 2)(GRID[0], [0]), hs.BuildError, "Unique cannot take"),
    (lambda: raw("SparseSegmentSum")(GRID, [0], [0], 1), hs.BuildError, "SparseSegmentSum needs 3 inputs"),
    (lambda: raw("Lgamma")(GRID, GRID), hs.BuildError, "Lgamma needs 1 input"),
    (lambda: raw("ConcatV2")(GRID, 0), hs.BuildError, "ConcatV2 needs two"),
    (lambda: hs.argmax(GRID, [0]), hs.ShapeError, "ArgMax needs a scalar"),
    (lambda: hs.unsorted_segment_sum(GRID, [0, 0], [1]), hs.ShapeError, "needs a scalar for its number of segments"),
    (lambda: raw("Fill")(2, 1.0), hs.ShapeError, "Fill needs a vector"),
    (lambda: raw("Reshape")(GRID, 6), hs.ShapeError, "Reshape needs a vector"),
    (lambda: raw("ScatterNd")([0], 1.0, [7]), hs.ShapeError, "ScatterNd needs a list of indices"),
    (lambda: raw("ReverseSequence", seq_dim=-1)(GRID, [1, 1]), hs.ShapeError, "ReverseSequence.* from the front"),
    (lambda: raw("StridedSlice", ellipsis_mask=3)(GRID, [0], [1], [1]), hs.ShapeError, "at most one ellipsis"),
    (lambda: raw("Where")(True), hs.ShapeError, "Where needs"),
    (lambda: raw("TanhGrad")(GRID, GRID[0]), hs.ShapeError, "TanhGrad needs equal shapes"),
    (lambda: raw("SparseSegmentMeanGrad")(GRID, [0, 0], [1, 0], 1), hs.ShapeError, "MeanGrad needs .* sorted"),
    (lambda: raw("UniqueV2", 2)(GRID, 0), hs.ShapeError, "UniqueV2 needs a list"),
    (lambda: hs.add_n(np.array(1)), hs.BuildError, "AddN needs a list"),
    (lambda: hs.concat(np.array(1)), hs.BuildError, "a list of tensors for `concat`"),
    (lambda: hs.reduce_sum(GRID, 0, 2), hs.BuildError, "`reduce_sum` needs True or False for `keepdims`, but got 2"),
    (lambda: hs.cumsum(GRID, 0, reverse="False"), hs.BuildError, "`cumsum` needs True or False for `reverse`"),
    (lambda: hs.matmul(GRID, GRID, GRID), hs.BuildError, "`matmul` needs True or False for `transpose_a`"),
    (lambda: hs.add_n([]), hs.BuildError, "AddN needs at least one"),
    (lambda: hs.add_n([GRID, GRID[0]]), hs.ShapeError, "AddN needs equal shapes"),
    (lambda: hs.matmul(GRID, GRID), hs.ShapeError, "MatMul .* inner sizes are 3 and 2"),
    (lambda: hs.matmul(GRID, 2.0), hs.ShapeError, "MatMul needs"),
    (lambda: hs.matmul(np.uint8(GRID), np.int8(GRID.T)), hs.DTypeError, "uint8.* int8"),
    (lambda: hs.matrix_transpose(GRID[0]), hs.ShapeError, "needs a matrix"),
    (lambda: hs.matrix_inverse(GRID), hs.ShapeError, "MatrixInverse needs square"),
    (lambda: hs.einsum("ij,jk", GRID, GRID), hs.ShapeError, "Einsum has the sizes 3 and 2 for 'j'"),
    (lambda: hs.einsum("ij,jk", GRID), hs.BuildError, "Einsum needs 2 operands"),
    (lambda: hs.einsum("i", GRID), hs.ShapeError, "Einsum cannot match"),
    (lambda: hs.einsum("...i->i", GRID), hs.ShapeError, r"output needs '\.\.\.'"),
    (lambda: hs.einsum("ij->k", GRID), hs.BuildError, "in no operand"),
    (lambda: hs.einsum("ij->ii", GRID), hs.BuildError, "twice"),
    (lambda: hs.einsum("i..j", GRID), hs.BuildError, "Einsum cannot read"),
]


@pytest.mark.parametrize("flag", [True, 1, np.True_, np.array(True), False, 0, None], ids=repr)
def test_a_flag_may_be_spelled_as_numpy_or_tensorflow_would(flag):
    assert hs.reduce_sum(GRID, 0, flag).shape == ((1, 3) if flag else (3,))


@pytest.mark.parametrize(("make", "kind", "message"), BUILD_ERRORS, ids=[row[2] for row in BUILD_ERRORS])
def test_a_bad_argument_is_refused_as_the_op_is_made(make, kind, message):
    with pytest.raises(kind, match=message):
        make()


RUN_ERRORS = [
    (lambda x: 1 // x, np.int32([1, 0]), "FloorDiv.* by zero"),
    (lambda x: 1 % x, np.uint8(0), "FloorMod.* by zero"),
    (lambda x: raw("TruncateDiv")(1, x), np.int64(0), "TruncateDiv.* by zero"),
    (lambda x: 2**x, np.int32([-1]), "Pow.* negative"),
    (lambda x: hs.reduce_max(x, 2), GRID, "Max.* axis 2"),
    (lambda x: x @ x, GRID, "MatMul.* inner sizes"),
    (hs.matrix_inverse, SINGULAR, "MatrixInverse.* singular"),
    (hs.cholesky, -SINGULAR, "Cholesky.* not positive definite"),
    (hs.bincount, np.int32([1, -1]), "Bincount.* 0 or more"),
    (hs.bincount, np.int64([1, 1 - 2**32]), "Bincount.* -4294967295"),
]


@pytest.mark.numpy_engines
@pytest.mark.parametrize(("f", "x", "message"), RUN_ERRORS, ids=[row[2] for row in RUN_ERRORS])
def test_bad_data_is_an_error_that_names_the_op(s, f, x, message):
    p = s.perform(hs.placeholder(None, x.dtype))
    with pytest.raises(hs.RunError, match=message):
        s.run(f(p), {p: x})


@pytest.mark.numpy_engines
@pytest.mark.parametrize("shape", [(200_000,), (100_000, 2)])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_long_sum_rounds_only_once(s, shape, dtype):
    x, tenth = np.full(shape, 0.1, dtype), float(np.array(0.1, dtype))
    sums = s.run([hs.reduce_sum(x, 0), hs.reduce_mean(x, 0) * 10, hs.cumsum(x)[-1]])
    for got, wanted in zip(sums, [tenth * len(x), tenth * 10, tenth * len(x)]):
        assert_allclose(got.astype(float), wanted, rtol=np.finfo(dtype).eps)


def test_the_gradient_of_a_float16_mean_counts_past_its_range(s):
    x = s.perform(hs.placeholder([None], np.float16))
    [slope] = s.perform(hs.gradients(1024 * hs.reduce_mean(x), [x]))
    assert set(s.run(slope, {x: np.zeros(2**17, np.float16)})) == {2**-7}


def test_the_mean_of_integers_does_not_overflow_and_is_rounded_towards_zero(s):
    assert s.run(hs.reduce_mean(np.int8([[100, 101], [-100, -101]]), 1)).tolist() == [100, -100]


def test_reducing_everything_needs_no_rank(s):
    x = s.perform(hs.placeholder(None))
    assert hs.reduce_sum(x).shape == ()
    total, kept = s.run([hs.reduce_sum(x), hs.reduce_max(x, keepdims=True)], {x: GRID})
    assert (total, kept.tolist()) == (15, [[5]])


@pytest.mark.numpy_engines
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("name", ["erf", "erfc"])
def test_the_error_functions_are_exact_to_a_few_roundings(s, name, dtype):
    x = np.concatenate([np.linspace(-7, 27, 4001), np.geomspace(1e-30, 1, 200), [-np.inf, np.inf, np.nan]]).astype(
        dtype
    )
    wanted, limits = [getattr(math, name)(each) for each in x.tolist()], np.finfo(dtype)
    assert_allclose(s.run(getattr(hs, name)(x)).astype(float), wanted, 4 * limits.eps, limits.smallest_normal)


def test_erf_reaches_one_exactly(s):
    assert s.run(hs.erf([-50.0, 4.5])).tolist() == [-1, 1]


def test_lgamma_agrees_with_the_standard_library(s):
    x = np.concatenate([np.linspace(-30.01, 30.02, 500), np.geomspace(1e-300, 1e300, 50)])
    assert_allclose(s.run(hs.lgamma(x)), [math.lgamma(each) for each in x], 1e-13, 1e-13)


def test_python_numbers_are_cast_with_all_their_digits(s):
    assert s.run([hs.cast(0.1, "float64"), hs.cast(2**40, "int64")]) == [0.1, 2**40]


def test_a_cast_keeps_what_is_known_of_a_shape():
    x = hs.eval_build(hs.placeholder([None, 3]))
    assert hs.zeros(hs.cast(hs.shape(x), "int64")).shape == (None, 3)


def test_top_k_orders_the_lowest_integer_last(s):
    assert_array_equal(s.run(hs.top_k(np.int8([-128, 0, 127, -128]), 4).indices), [2, 1, 0, 3])


def test_einsum_contracts_the_cheap_pair_first():
    tall, wide = np.ones((1000, 2), np.float32), np.ones((2, 1000), np.float32)
    nodes = hs.as_graph_def(hs.render(hs.einsum("ij,jk,kl->il", tall, wide, tall))).node
    assert [node.types[0].shape for node in nodes if node.op == "Einsum"] == [(2, 2), (1000, 2)]
