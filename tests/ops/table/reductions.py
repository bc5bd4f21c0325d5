"""Reductions, scans, ranks and counts."""

import numpy as np

import tensorflow_hs as hs
from tests.ops.case import Case, draw, raw

CUBE = draw(2, 3, 2)
ZEROS = np.float32([[0, 2, 3], [0, 0, 1.5], [0, 0, 0]])
OTHERS = [draw(2, 3, dtype="f2"), np.int8([[100, 100, -7]]), np.uint64([[1, 2], [4, 9]]), np.zeros((2, 0), "i4")]
TIES = np.int32([[1, 3, 3, 0, 0], [5, 5, 5, 5, 5]])


def same(name, call, arrays, **options):
    """A row that makes one call on our module and on `tf.math`."""
    return Case(name, lambda *xs: call(hs, *xs), arrays, lambda tf, *xs: call(tf.math, *xs), **options)


def reductions(name, x=CUBE, others=OTHERS):
    def axes(m, x):
        f = getattr(m, name)
        return [f(x), f(x, -1), f(x, [0, -1]), f(x, 1, keepdims=True), f(x, keepdims=True), f(x, [])]

    def corners(m, scalar, empty, *others):
        f = getattr(m, name)
        return [f(scalar), f(empty), f(empty, 0), f(empty, 1), *[f(x, -1) for x in others]]

    return [
        same(name, axes, [x]),
        same(f"{name}_corners", corners, [x[0, 0, 0], x[:0, 0], *others], order=0),
        same(f"{name}_fed_axes", lambda m, x, axes: getattr(m, name)(x, axes), [x, np.int64([-1, 0])], order=1),
    ]


def scans(f, x):
    return [f(x, 0), f(x, -1, True), f(x, -1, False, True), f(x, 0, True, True)]


CASES = [
    *[case for name in ("sum", "mean", "max", "min", "prod") for case in reductions(f"reduce_{name}")],
    *reductions("reduce_logsumexp", others=[OTHERS[0], np.float32([[1e4, 1e4], [-np.inf, -np.inf], [np.inf, 0]])]),
    *[case for name in ("all", "any") for case in reductions(f"reduce_{name}", CUBE > -0.5, [])],
    same(
        "complex",
        lambda m, z: [m.reduce_sum(z, 0), m.reduce_mean(z, 1), m.reduce_prod(z, 0), m.cumsum(z), m.cumprod(z)],
        [draw(2, 2, dtype="c8")],
    ),
    same("reduce_prod_of_zeros", lambda m, x: m.reduce_prod(x, 1), [ZEROS[:2]]),
    same("empty_gradients", lambda m, x: [m.reduce_mean(x, 1), m.reduce_max(x, 1), m.reduce_prod(x, 0)], [draw(0, 2)]),
    same("cumsum", lambda m, x: scans(m.cumsum, x), [draw(2, 3)]),
    same("cumprod", lambda m, x: scans(m.cumprod, x), [ZEROS[:2]], order=1),
    same("cumprod_fed_axis", lambda m, x, axis: m.cumprod(x, axis), [draw(2, 5), np.int32(-1)], order=1),
    same("scan_corners", lambda m, *xs: [y for x in xs for y in scans(m.cumsum, x)], OTHERS, order=0),
    same(
        "argmax",
        lambda m, x, t, b: [m.argmax(x, 1), m.argmin(x, -3), m.argmax(t, -1), m.argmin(t, 1), m.argmax(b, 0)],
        [CUBE, TIES, np.array([False, True, True])],
    ),
    Case(
        "argmax_as_numpy",
        lambda x: [hs.argmax(x), hs.argmin(x, keepdims=True), hs.argmax(x, -2, True, "int32")],
        [CUBE],
        lambda tf, x: [x.argmax(), x.argmin(keepdims=True), x.argmax(-2, keepdims=True).astype("i4")],
    ),
    same("top_k", lambda m, x, k: list(m.top_k(x, k)), [draw(2, 2, 4), np.int32(2)]),
    same(
        "top_k_corners",
        lambda m, t, long, empty: [*m.top_k(t, 4), *m.top_k(t, 0), *m.top_k(long, 5), *m.top_k(empty, 2)],
        [TIES, draw(2, 200, low=0, high=60, dtype="u1"), draw(0, 3)],
    ),
    Case("linspace", lambda a, b: [hs.linspace(a, b, 5), hs.linspace(a, b, 1)], [draw(), draw(seed=1)]),
    same("bincount", lambda m, x: [m.bincount(x), m.bincount(x, minlength=9), m.bincount(x[:0])], [TIES[0]]),
    same("bincount_weighted", lambda m, x, w: m.bincount(x, w), [TIES[0], draw(5)]),
    Case(
        "histogram_fixed_width",
        lambda x: hs.histogram_fixed_width(x, [-1.0, 1.5], 4),
        [draw(5, 6)],
        lambda tf, x: tf.histogram_fixed_width(x, [-1.0, 1.5], 4),
    ),
    # Op types with no function of their own.
    Case("Bincount_drops_large_values", lambda x, w: raw("Bincount")(x, 4, w), [TIES, draw(2, 5)]),
    Case(
        "DenseBincount",
        lambda x, w: [raw("DenseBincount")(x, 4, w), raw("DenseBincount")(x[0], 4, w[0])],
        [TIES, draw(2, 5)],
    ),
    Case("DenseBincount_of_no_bins", lambda x, w: raw("DenseBincount")(x, 0, w), [TIES[0], draw(5)], order=1),
    Case("DenseBincount_binary", lambda x: raw("DenseBincount", binary_output=True)(x, 6, np.int64([])), [TIES]),
    Case("Bucketize", raw("Bucketize", boundaries=(0.0, 1.0, 3.0)), [TIES]),
    Case("NthElement", lambda x: [raw("NthElement", reverse=flag)(x, 1) for flag in (False, True)], [draw(2, 4)]),
    Case("TopKV2_unsorted", lambda x: raw("TopKV2", 2, sorted=False)(x, 5), [draw(4, 20, high=9, dtype="i4")]),
    *[
        Case(op_type, raw(op_type), [np.sort(TIES), np.int32([[-1, 0, 3, 2], [5, 6, 4, 5]])])
        for op_type in ("LowerBound", "UpperBound")
    ],
    Case("InTopKV2", lambda x, t: raw("InTopKV2")(x, t, 2), [np.float32([*TIES, *TIES]), np.int32([0, 4, 2, 7])]),
    Case("InTopK", raw("InTopK", k=2), [draw(4, 3), np.int64([0, 1, 2, 0])]),
    Case("EuclideanNorm", lambda *xs: [raw("EuclideanNorm")(x, [-1]) for x in xs], [CUBE, draw(2, dtype="c8"), TIES]),
    Case(
        "CumulativeLogsumexp",
        lambda x: [
            raw("CumulativeLogsumexp")(x, 0),
            raw("CumulativeLogsumexp", exclusive=True, reverse=True)(x, -1)[:, :-1],
        ],
        [draw(2, 3)],
    ),
]
