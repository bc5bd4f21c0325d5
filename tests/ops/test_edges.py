"""Arithmetic at its edges. Each kind of fault is sought in every op of the table, against a wider dtype."""

import contextlib
import functools

import numpy as np
import pytest
from numpy import float16 as H
from numpy import float32 as F
from numpy import float64 as D
from numpy.testing import assert_allclose

import tensorflow_hs as hs
from tensorflow_hs.building.apply import apply_many
from tensorflow_hs.ops.base import Elementwise
from tensorflow_hs.testing.trial import Trial
from tests.ops.case import draw, raw
from tests.ops.nodes import uses

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def trial_of(f, arrays, dtype=None):
    """With its gradients, if it has any. With `dtype`, the floats go in in that dtype."""
    trial = Trial(f, [x.astype(dtype) if dtype and x.dtype.kind == "f" else x for x in arrays])
    with contextlib.suppress(hs.BuildError):
        trial.differentiate(1)
    return trial


def results(trial, fed=()):
    """`fed` has other numbers for the inputs, and then for the gradients of the outputs."""
    return trial.run(list(trial.results.values()), {x: data.astype(x.dtype) for x, data in zip(trial.feeds, fed)})


def rounds_once(f, arrays):
    """Whether float16 is within two steps of float32, rounded, wherever that fits."""
    pairs = []
    with contextlib.suppress(hs.Error):  # it takes no float16, or not at this scale
        half, single = trial_of(f, arrays, H), trial_of(f, arrays, F)
        for scale in (1, 100, 0.01):
            fed = [np.asarray(x * scale, H) if x.dtype.kind == "f" else x for x in arrays]
            fed += list(half.feeds.values())[len(fed) :]
            both = zip(results(half, fed), results(single, fed))
            pairs += [(got.astype(F), wanted.astype(H)) for got, wanted in both if got.dtype == H]
    return all((abs(a - b) <= 2 * np.spacing(abs(b)))[np.isfinite(b)].all() for a, b in pairs)


@pytest.mark.slow
def test_every_kernel_and_gradient_rounds_float16_once():
    faulty = []
    for name, each in uses().items():
        op, inputs = max(each, key=lambda use: sum(x.size for x in use[1] if x.dtype.kind == "f"))
        if name.startswith("FusedBatchNorm") or not any(x.dtype.kind == "f" for x in inputs):
            continue  # the first has its statistics in float32 already
        if not rounds_once(
            functools.partial(apply_many, op), np.broadcast_arrays(*inputs) if op.broadcasts else inputs
        ):
            faulty.append(name)
    assert faulty == []


COMPOSED = {
    "gelu": hs.gelu,
    "approximate gelu": lambda x: hs.gelu(x, approximate=True),
    "silu": hs.silu,
    "softmax": lambda x: hs.softmax(x, 0),
    "log_softmax": lambda x: hs.log_softmax(x, 0),
    "logsumexp": lambda x: hs.reduce_logsumexp(x, 0),
    "variance": lambda x: hs.reduce_variance(x, 0, ddof=1),
    "std": lambda x: hs.reduce_std(x, 0),
    "norm": lambda x: hs.norm(x, 3, 0),
    "moments": lambda x: list(hs.moments(x, 0)),
    "batch_normalization": lambda x: hs.batch_normalization(x, 300.0, 1e6, 0.25, 1e3),
    "softmax loss": lambda x: hs.softmax_cross_entropy_with_logits(labels=hs.eye(4, 6, dtype=x.dtype), logits=x),
    "sigmoid loss": lambda x: hs.sigmoid_cross_entropy_with_logits(labels=hs.eye(4, 6, dtype=x.dtype), logits=x),
    "einsum": lambda x: hs.einsum("ij,kj,kl->il", x, *[hs.constant(n, x.dtype, [4, 6]) for n in (1024, 2**-14)]),
    "avg_pool": lambda x: hs.avg_pool(hs.reshape(x, [1, 2, 2, 3, 2]), 2, padding=1),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", COMPOSED)
def test_a_composed_function_rounds_float16_once(name):
    assert rounds_once(COMPOSED[name], [draw(4, 6, low=-4, high=4)])


SIZES = F([1e-30, 1e-20, 1e-8, 0.3, 1 - 2**-20, 1 + 2**-20, 3, 20, 50, 1e8, 1e20, 1e30])
FROM_THE_OUTPUT = ["BesselI0e", "BesselI1e", "Sigmoid", "Tanh"]
"""In float32 their slopes are differences of outputs, and so are right only beside the steepest slope."""


def at_the_extremes(f, count):
    """Whether a result that fits overflows, and whether one has lost its digits."""
    *xs, dy = (x.ravel() for x in np.meshgrid(*[np.concatenate([SIZES, -SIZES])] * count, F([1e-25, 1, 1e25])))
    got, wanted = (np.array(results(trial_of(f, xs, dtype), [*xs, dy])) for dtype in (F, D))
    fits = ((abs(wanted) > 1e-37) & (abs(wanted) < 1e37)).all(0) & (abs(D(xs) * dy) < 1e37).all(0)
    return not np.isfinite(got[:, fits]).all(), not np.allclose(
        *(y[:, fits & (dy == 1)] for y in (got, wanted)), 1e-4, 0
    )


@pytest.mark.slow
def test_no_elementwise_gradient_overflows_on_its_way_or_loses_its_digits():
    found = {
        name: at_the_extremes(functools.partial(apply_many, op), len(inputs))
        for name, [(op, inputs), *_] in uses().items()
        if isinstance(op, Elementwise) and "f" in op.kinds and op.result is None and len(inputs) < 3
        if not name.endswith(("Grad", "Mod"))
        and "gamma" not in name[1:]
        and name not in ("Complex", "NextAfter", "Zeta")
    }
    found |= {name: at_the_extremes(COMPOSED[name], 1) for name in ("gelu", "approximate gelu", "silu")}
    assert len(found) > 50
    assert [name for name, (overflows, _) in found.items() if overflows] == []
    assert sorted(name for name, (_, loses) in found.items() if loses) == FROM_THE_OUTPUT


@pytest.mark.slow
def test_no_gradient_is_nan_where_a_row_of_zeros_or_of_minus_infinity_gives_finite_outputs():
    faulty = set()
    for name, [(op, inputs), *_] in uses().items():
        for level in () if op.moves_data else (0, -np.inf):
            rows = [x.copy() for x in inputs]
            for x in rows:
                if x.dtype.kind in "fc" and x.size:
                    x[(0,) if x.ndim > 1 else ...] = level
            with contextlib.suppress(hs.Error):
                made = results(trial_of(functools.partial(apply_many, op), rows))
                count = op.outputs or 1
                if all(np.isfinite(y).all() for y in made[:count] if y.dtype.kind in "fc"):
                    faulty |= {name for dx in made[count:] if np.isnan(dx).any()}
    assert faulty <= {"Svd", "SelfAdjointEigV2", "Igamma", "Igammac", "IgammaGradA"}  # which have no slope there


def slope(s, f, x):
    fed = s.perform(hs.placeholder(x.shape, x.dtype))
    return s.run(s.perform(hs.gradients(f(fed), [fed]))[0], {fed: x})


@pytest.mark.parametrize(
    ("f", "x", "wanted"),
    [
        (hs.elu, D(-45), np.exp(-45)),
        (hs.selu, F(-45), 1.7580993408473768 * np.exp(-45)),
        (hs.sigmoid, D(45), np.exp(-45)),
        (hs.tanh, D(-30), np.cosh(30) ** -2),
        (lambda b: 1 % b, D(0.1), -9),
        (lambda y: hs.atan2(y, 0), F(0), 0),
        (lambda y: hs.atan2(y, 1), F(np.inf), 0),
        (lambda x: hs.angle(hs.complex(x, x)), F(0), 0),
        (lambda x: hs.norm(x) + hs.norm(x, 0.5) + hs.reduce_std(x), F([0, 0]), [0, 0]),
        (lambda x: hs.gelu(x, approximate=True), F([-3e38, 3e38]), [0, 1]),
        (lambda x: hs.reduce_logsumexp(hs.reduce_logsumexp(x, 1)), F([[-np.inf] * 2, [0, 0]]), [[0, 0], [0.5, 0.5]]),
    ],
)
def test_slopes_at_the_edges_are_those_of_the_maths(s, f, x, wanted):
    assert_allclose(slope(s, f, x), wanted, rtol=1e-6)


def pulled_back(f, x, dy):
    """The gradient of `f` at `x`, as an action."""

    return hs.render(x).bind(lambda x: hs.gradients(f(x) * dy, [x])).map(lambda found: found[0])


SUMS = {
    "unsorted_segment_sum": lambda x, ids: hs.unsorted_segment_sum(x, ids, 1),
    "segment_sum": hs.segment_sum,
    "sparse_segment_sum": lambda x, ids: hs.sparse_segment_sum(x, ids, ids),
    "scatter_nd": lambda x, ids: hs.scatter_nd(ids[:, None], x, [1, 2]),
    "tensor_scatter_nd_add": lambda x, ids: hs.tensor_scatter_nd_add(0 * x[:1], ids[:, None], x),
    "gather's gradient": lambda x, ids: pulled_back(lambda table: hs.gather(table, ids), x[:1], x),
    "a column's gradient": lambda x, ids: pulled_back(lambda table: hs.gather(table, ids, 1), x[:1].T, x.T),
    "reduce_sum": lambda x, ids: hs.reduce_sum(x, 0),
    "cumsum": lambda x, ids: hs.cumsum(x)[-1],
    "bincount": lambda x, ids: hs.bincount(ids, x[:, 0]),
    "BiasAddGrad": lambda x, ids: raw("BiasAddGrad")(x),
    "FusedBatchNorm": lambda x, ids: raw("FusedBatchNorm", 5)(F(x[None, None]), *[np.ones(2, F)] * 4)[1] * len(x),
}


@pytest.mark.slow
@pytest.mark.numpy_engines
@pytest.mark.parametrize("name", SUMS)
@pytest.mark.parametrize(("dtype", "count", "tolerance"), [(H, 5000, 1e-3), (F, 100_000, 1e-6)])
def test_a_long_sum_keeps_its_digits(s, name, dtype, count, tolerance):
    x = np.full((count, 2), 0.3, dtype)
    total = SUMS[name](x, np.zeros(count, np.int32))
    assert_allclose(s.run(s.perform(total) if isinstance(total, hs.Build) else total), D(x[0, 0]) * count, tolerance)


@pytest.mark.numpy_engines
@pytest.mark.parametrize("dtype", ["int8", "int32", "int64", "uint64", "float16"])
def test_a_mean_does_not_overflow(s, dtype):
    limits = np.finfo(dtype) if dtype == "float16" else np.iinfo(dtype)
    x = np.array([[limits.max, limits.min]] * 300, dtype)
    assert s.run(hs.reduce_mean(x, 0)).tolist() == x[0].tolist()
    assert s.run(hs.segment_mean(x, np.arange(300) // 299)).tolist() == x[:2].tolist()


@pytest.mark.parametrize(("dtype", "low", "high"), [(F, 1e7, 1e7 + 4), (H, 1000, 1002), (D, 2.0**52, 2.0**52 + 4)])
def test_a_uniform_draw_is_never_its_limit_and_stays_even(s, dtype, low, high):
    drawn, counts = np.unique(
        s.run(s.perform(hs.random_uniform([20_000], low, high, dtype, seed=1))), return_counts=True
    )
    assert drawn.tolist() == np.linspace(low, high, 5)[:-1].tolist()
    assert_allclose(counts, 5000, rtol=0.05)


def test_a_uniform_draw_may_span_more_than_float16_holds(s):
    assert np.isfinite(s.run(s.perform(hs.random_uniform([100], -6e4, 6e4, H)))).all()
