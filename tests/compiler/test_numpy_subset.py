"""Whatever the compiler traces must come out as numpy computes it, through either back end."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from tensorflow_hs.compiler.pipeline import to_machine_code, to_numpy
from tensorflow_hs.compiler.program import Program
from tensorflow_hs.compiler.sizes import UntraceableError
from tensorflow_hs.compiler.tracing.builder import Builder
from tensorflow_hs.compiler.views import Buffer

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(params=[False, True], ids=["numpy", "native"], scope="module")
def native(request):
    if request.param:
        pytest.importorskip("llvmlite")
    return request.param


def compiled(function, inputs, native):
    builder, feeds = Builder(native=native), tuple(Buffer(x.dtype, x.shape) for x in inputs)
    results = builder.trace(function, [feed.whole for feed in feeds])
    return (to_machine_code if native else to_numpy)(Program(feeds, tuple(builder.steps), tuple(results)))


def check(function, inputs, native, rtol=0.0, atol=0.0):
    before = [x.copy() for x in inputs]
    code, expected = compiled(function, inputs, native), function(*inputs)
    expected = expected if isinstance(expected, list | tuple) else [expected]
    for got, wanted in zip(code.run(*inputs), expected, strict=True):
        np.testing.assert_allclose(got, np.asarray(wanted), rtol, atol, err_msg=code.text, strict=True)
    for x, old in zip(inputs, before):
        np.testing.assert_array_equal(x, old)


def whole_numbers(*shape, dtype=np.float32):
    """Sums and products of these are exact, in whatever order."""
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(dtype)


def edge_cases(dtype):
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        sizes = np.array([0, limits.smallest_subnormal, limits.tiny, 0.5, 1, 2.5, 3, limits.max, np.inf, np.nan], dtype)
        return np.concatenate([sizes, -sizes])
    if dtype.kind == "b":
        return np.array([False, True])
    return np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1, 2, 7, 100], dtype)


DTYPES = [np.dtype(name) for name in ("?", "i1", "u2", "i4", "i8", "f4", "f8")]
EXACT = """add subtract multiply divide maximum minimum less less_equal greater greater_equal equal not_equal negative
    absolute sign square sqrt reciprocal floor ceil trunc rint copysign isnan isinf isfinite logical_and logical_or
    logical_xor logical_not bitwise_and bitwise_or bitwise_xor invert floor_divide"""


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_ufuncs_and_casts_agree_with_numpy_on_edge_cases(dtype, native):
    def applies(ufunc):
        return any(types.startswith(dtype.char * ufunc.nin + "-") for types in ufunc.types) and not (
            dtype.kind == "b" and ufunc in (np.subtract, np.negative)
        )

    ufuncs = [ufunc for ufunc in map(np.__getattribute__, EXACT.split()) if applies(ufunc)]
    x, y = (each.ravel() for each in np.meshgrid(edge_cases(dtype), edge_cases(dtype)))
    check(lambda *xs: [f(*xs[: f.nin]) for f in ufuncs] + [xs[0].astype(to) for to in DTYPES], [x, y], native)


@pytest.mark.parametrize("dtype", [np.dtype("f4"), np.dtype("f8")], ids=str)
@pytest.mark.parametrize("function", [np.exp, np.expm1, np.log, np.log1p, np.tanh], ids=lambda f: f.__name__)
def test_elementary_functions_are_good_to_three_units_in_the_last_place(function, dtype):
    pytest.importorskip("llvmlite")
    random = np.random.default_rng(0)
    any_bits = np.frombuffer(random.bytes(80_000), dtype)
    x = np.concatenate([*(random.normal(0, s, 10_000) for s in (1e-5, 1, 30, 300)), any_bits, edge_cases(dtype)])
    x = x.astype(dtype)
    (got,), exact = compiled(function, [x], True).run(x), function(x.astype(np.longdouble))
    rounded = exact.astype(dtype)
    finite = np.isfinite(rounded)
    assert np.max(abs(got - exact)[finite] / np.spacing(abs(rounded[finite]))) < 3
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    np.testing.assert_array_equal(np.signbit(got[finite]), np.signbit(rounded[finite]))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_tanh_is_odd_and_never_passes_one(dtype):
    pytest.importorskip("llvmlite")
    x = np.linspace(0, 25, 400_000, dtype=dtype)
    run = compiled(np.tanh, [x], True).run
    np.testing.assert_array_equal(run(-x)[0], -run(x)[0])
    assert run(x)[0].max() == 1


@pytest.mark.parametrize(
    "last",
    [
        lambda y: y * 2,
        lambda y: y.T + 1,
        lambda y: y + y.T,
        lambda y: y[::-1] - y,
        lambda y: y - y[:1],
        lambda y: y.astype("f8"),
        lambda y: (y + 1) @ (y - 1),
    ],
)
def test_a_temporary_is_overwritten_only_where_it_has_been_read(last, native):
    def function(x):
        z = last(x @ x)
        return z @ x.astype(z.dtype)

    check(function, [whole_numbers(48, 48) % 2], native)


def test_logaddexp_and_powers_agree_with_numpy_on_edge_cases(native):
    x, y = (each.ravel()[::2] for each in np.meshgrid(*[edge_cases(np.dtype("f4"))] * 2))
    check(lambda x, y: [np.logaddexp(x, y), x**y, x**2, np.power(x, 3), x**1, np.sin(x)], [x, y], native, 1e-6, 1e-44)


REARRANGEMENTS = {
    "slices": lambda x: [x[1], x[..., ::-2], x[None, :, 1:3, -1], x[0, 0, 0], x[:, 2:2], x[1:, ::-1][0]],
    "transposes": lambda x: [x.T, x.mT, np.transpose(x, (1, 0, 2)), np.moveaxis(x, 0, -1), np.swapaxes(x, 0, 1)],
    "reshapes": lambda x: [x.reshape(-1, 5), x.T.reshape(20, 3), x[:, :2].reshape(3, 10), x[:, ::2].reshape(6, 5)],
    "broadcasts": lambda x: [
        np.broadcast_to(x[0], (2, 4, 5)).reshape(8, 5),
        np.expand_dims(x, (0, 2)),
        np.ones_like(x),
    ],
    "joins": lambda x: [np.concatenate([x, x[:, :1], x[:, :0]], 1), np.stack([x, -x], -1), *np.split(x, [1, 1, 4], 2)],
    "pads": lambda x: [np.pad(x, [(0, 1), (2, 0), (1, 1)], constant_values=3), np.flip(x, 1), np.clip(x, -1, 2)],
}


@pytest.mark.parametrize("name", REARRANGEMENTS)
def test_rearranged_arrays_are_right_as_results_and_as_operands(name, native):
    rearrange = REARRANGEMENTS[name]
    check(lambda x: [*rearrange(x), *(y * 2 + 1 for y in rearrange(x + 1))], [whole_numbers(3, 4, 5)], native)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    shape=st.lists(st.sampled_from([1, 2, 5, 16, 37, 300, 4099]), max_size=3).filter(lambda s: np.prod(s) < 2e6),
    ufunc=st.sampled_from([np.add, np.maximum, np.minimum]),
    dtype=st.sampled_from(["f4", "f8", "i4"]),
    data=st.data(),
)
def test_a_fused_reduction_is_right_over_any_axes(native, shape, ufunc, dtype, data):
    axes = data.draw(arrays.valid_tuple_axes(len(shape)))
    other = [data.draw(st.sampled_from([1, size])) for size in shape]

    def function(x, y):
        shifted = x * y + 1
        return ufunc.reduce(abs(shifted) - x, axes), shifted

    check(function, [whole_numbers(*shape[::-1], dtype=dtype).T, whole_numbers(*other, dtype=dtype)], native)


@pytest.mark.parametrize("axes", [None, 0, 1])
def test_large_reductions_keep_nan_and_truth(axes, native):
    x = whole_numbers(700, 900)
    x[650, 3] = np.nan
    check(lambda x: [(x + 1).max(axes), (x * 2).sum(axes), (x > 3).any(axes), (x > -9).all(axes)], [x], native)


def test_a_float32_sum_of_four_million_is_as_accurate_as_numpys(native):
    x = np.random.default_rng(0).random(4_000_000, np.float32)
    exact = (x * x).sum(dtype=np.float64)
    (got,) = compiled(lambda x: (x * x).sum(), [x], native).run(x)
    assert abs(float(got) - exact) <= max(abs(float((x * x).sum()) - exact), np.spacing(got))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    sizes=st.tuples(*[st.sampled_from([1, 2, 7, 16, 50, 301, 530])] * 3),
    turned=st.tuples(st.booleans(), st.booleans()),
    batches=st.sampled_from([((), ()), ((), ()), ((3,), ()), ((), (2,)), ((2, 1), (3,))]),
    dtype=st.sampled_from(["f4", "f8"]),
)
def test_products_are_right_for_any_sizes_transposes_and_batches(native, sizes, turned, batches, dtype):
    shapes = [sizes[at : at + 2][:: -1 if turned[at] else 1] for at in (0, 1)]
    inputs = [whole_numbers(*batch, *shape, dtype=dtype) for batch, shape in zip(batches, shapes)]
    check(lambda a, b: (a.mT if turned[0] else a) @ (b.mT if turned[1] else b), inputs, native)


def test_vectors_and_empty_matrices_multiply_as_in_numpy(native):
    check(lambda a, v: [a @ v, v @ a.T, v @ v, a[:, :0] @ a.T[:0]], [whole_numbers(4, 3), whole_numbers(3)], native)


def test_axes_of_one_element_are_kept(native):
    check(
        lambda x, y: [x[None] * x[None], x[None] * y - 1, y[:, None] * y], [whole_numbers(3), whole_numbers(1)], native
    )


def test_a_chain_longer_than_one_loop_is_cut_without_loss(native):
    def chain(x):
        terms = [x + k for k in range(80)]
        return [sum(terms[1:], terms[0]), *terms[::2]]

    check(chain, [whole_numbers(70_000)], native)


@pytest.mark.parametrize(
    "function",
    [np.asarray, np.sort, lambda x: x[x > 0], lambda x: x if x.sum() else -x, lambda x: x.__iadd__(1), lambda x: 2**x],
)
def test_code_that_needs_elements_or_may_fail_is_not_traced(function):
    with pytest.raises(UntraceableError):
        compiled(function, [whole_numbers(3, dtype=np.int32)], False)


def test_a_mode_of_padding_is_not_taken_for_the_value_to_pad_with():
    with pytest.raises(UntraceableError):
        compiled(lambda x: np.pad(x, 1, "symmetric"), [np.zeros(2, bool)], False)


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_a_product_takes_its_factors_in_order_and_so_does_not_overflow(axis, native):
    x = np.where(np.add.outer(range(300), range(300)) % 2, np.float32(0.5), np.float32(2))
    check(lambda x: (x * 1.0 + 0).prod(axis), [x], native)


def test_a_very_deep_product_is_as_accurate_as_a_short_one():
    pytest.importorskip("llvmlite")
    a, b = np.full((2, 1_000_003), 0.7, np.float32), np.ones((1_000_003, 3), np.float32)
    (got,) = compiled(np.matmul, [a, b], True).run(a, b)
    np.testing.assert_allclose(got, 1_000_003 * np.float64(a[0, 0]), 256 * 2.0**-24)  # one sum of all is 1% off


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [(1, 1203, 150), (3, 21, 4999), (8, 301, 301)], ids=str)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_few_rows_times_a_large_matrix_are_right_however_it_lies(sizes, dtype):
    pytest.importorskip("llvmlite")
    rows, depth, columns = sizes
    inputs = [whole_numbers(*shape, dtype=dtype) for shape in [(rows, depth), (depth, columns), (columns, depth)]]
    check(lambda a, b, c: [a @ b, a @ c.T, c @ a[0]], inputs, True)


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def normalised(x):
    x = x - x.mean(-1, keepdims=True)
    return x / np.sqrt((x * x).mean(-1, keepdims=True))


@pytest.mark.parametrize("function", [softmax, normalised])
def test_a_softmax_or_a_normalisation_is_one_pass(function):
    pytest.importorskip("llvmlite")
    inputs = [whole_numbers(3, 7, 50), whole_numbers(7, 50)]
    check(lambda x, y: function(x + y), inputs, True, 1e-5, 1e-6)
    assert compiled(lambda x, y: function(x + y), inputs, True).text.count(" -> ") == 1


@pytest.mark.parametrize(
    "last", [lambda x, s: x - s.T, lambda x, s: x - s[::-1], lambda x, s: (x * s).sum(0), lambda x, s: x.T * s]
)
def test_a_loop_that_reads_other_rows_waits_for_all_of_them(last):
    pytest.importorskip("llvmlite")
    check(lambda x: last(x, x.sum(1, keepdims=True)), [whole_numbers(40, 40)], True)


def test_padded_arrays_add_up_whether_or_not_they_overlap(native):
    def padded(x):
        a, b, c = (np.pad(x[:, :n], [(0, 0), (start, 40 - start - n)]) for start, n in [(0, 3), (5, 4), (8, 2)])
        return [a + b, b + a + c, a + np.pad(x[:1, :1], [(2, 0), (0, 39)]), np.concatenate([a, b, a * 0], 1)]

    check(padded, [whole_numbers(3, 5)], native)


def test_turned_matrices_that_are_laid_end_to_end_multiply_as_one(native):
    def product(xs, w):
        return [(xs.mT.reshape(-1, 3) @ w).reshape(4, 5, 2).mT, xs.mT.reshape(-1, 3) @ w + 1]

    check(product, [whole_numbers(4, 3, 5), whole_numbers(3, 2)], native)
