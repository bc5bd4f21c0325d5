"""The native routines for convolutions and pools give what the numpy kernels give."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tensorflow_hs as hs
from tests.ops.case import draw, raw

pytest.importorskip("llvmlite")


def whole(*shape, dtype=np.float32, seed=0):
    """Small whole numbers, so that sums are exact in any order, and maxima tie."""
    return draw(*shape, low=-2, high=2, dtype=dtype, seed=seed).round()


def check(function, *arrays):
    def results(when):
        with hs.open_session(compile=when) as s:
            xs = [s.perform(hs.placeholder(x.shape, x.dtype)) for x in arrays]
            y = function(*xs)
            dy = s.perform(hs.placeholder(y.shape, y.dtype))
            fetches = [y, *s.perform(hs.gradients(y * dy, xs))]
            feeds = {**dict(zip(xs, arrays)), dy: whole(*y.shape, dtype=y.dtype, seed=1)}
            return s.run(fetches, feeds), when == "now" and s.explain(fetches, feeds)

    found, code = results("now")
    assert not [line for line in code.splitlines() if "kernel" in line and ("'Conv" in line or "Pool" in line)], code
    for got, wanted in zip(found, results("never")[0], strict=True):
        assert_allclose(got, wanted, atol=1e-5, strict=True)


def op(kind, strides, padding="SAME", first=False, **attrs):
    def full(steps):
        return (1, 1, *steps) if first else (1, *steps, 1)

    attrs = {name: full(steps) for name, steps in {"strides": strides, **attrs}.items()}
    return raw(kind, padding=padding, **attrs, **({"data_format": "NCHW"} if first else {}))


CONVOLUTIONS = {
    "one channel": (op("Conv2D", (1, 1)), (9, 28, 28, 1), (3, 3, 1, 16)),
    "packed panels with a rest": (op("Conv2D", (1, 1)), (3, 7, 7, 70), (3, 3, 70, 75)),
    "strided, with pixels out of reach": (op("Conv2D", (2, 3), "VALID"), (5, 12, 14, 3), (3, 2, 3, 20)),
    "one long line": (op("Conv2D", (1, 1)), (1, 40, 60, 9), (1, 1, 9, 33)),
    "channels first, dilated, in groups": (
        op("Conv2D", (2, 1), first=True, dilations=(1, 2)),
        (2, 6, 7, 9),
        (2, 3, 2, 9),
    ),
    "depthwise": (op("DepthwiseConv2dNative", (1, 1)), (2, 6, 9, 21), (3, 3, 21, 1)),
    "depthwise, two each": (op("DepthwiseConv2dNative", (2, 2)), (2, 6, 9, 3), (3, 2, 3, 2)),
    "volumes": (op("Conv3D", (1, 2, 1)), (2, 4, 5, 6, 2), (2, 3, 3, 2, 5)),
}


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_a_convolution_and_both_gradients(name):
    function, image, filters = CONVOLUTIONS[name]
    check(function, whole(*image), whole(*filters))


@pytest.mark.parametrize("kind", ["MaxPool", "AvgPool"])
@pytest.mark.parametrize(
    ("ksize", "strides", "padding"),
    [((2, 2), (2, 2), "VALID"), ((3, 2), (2, 3), "VALID"), ((4, 3), (1, 2), "SAME"), ((3, 17), (2, 1), "SAME")],
)
def test_a_pool_and_its_gradient_with_ties_and_nans(kind, ksize, strides, padding):
    x = whole(5, 16, 18, 19)
    x.flat[::97], x.flat[5::89], x[1] = np.nan, np.inf, -np.inf
    check(op(kind, strides, padding, ksize=ksize), x)


LONG_SUMS = {
    "a large pool": (lambda x: hs.avg_pool(x, 500), [(1, 500, 500, 3)], 1),
    "a long pool": (lambda x: hs.avg_pool(x, (1, 99_991)), [(1, 1, 99_991, 1)], 1),
    "many channels": (lambda x, w: hs.conv2d(x, w, 1, "VALID"), [(1, 1, 1, 99_991), (1, 1, 99_991, 2)], 99_991),
    "many taps": (lambda x, w: hs.conv2d(x, w, 1, "VALID"), [(1, 300, 301, 2), (300, 300, 2, 1)], 180_000),
}


@pytest.mark.parametrize("name", LONG_SUMS)
def test_a_long_sum_keeps_its_digits(name):
    function, shapes, terms = LONG_SUMS[name]
    with hs.open_session(compile="now") as s:
        xs = [s.perform(hs.placeholder(shape)) for shape in shapes]
        found = s.run(function(*xs), {x: np.full(x.shape, 0.7, np.float32) for x in xs})
    assert_allclose(found, terms * 0.7 ** len(xs), rtol=1e-5)


def pairs(*choices):
    return st.tuples(*[st.sampled_from(choices)] * 2)


@pytest.mark.slow
@settings(max_examples=25)
@given(
    st.sampled_from([1, 2, 7]),
    pairs(1, 5, 8, 13, 30),
    pairs(1, 2, 3, 5),
    pairs(1, 1, 2, 3),
    pairs(1, 1, 2),
    pairs(1, 3, 8, 17, 70),
    st.sampled_from([np.float32, np.float64]),
)
def test_any_sizes(batch, sizes, taps, strides, dilations, channels, dtype):
    x, filters = whole(batch, *sizes, channels[0], dtype=dtype), whole(*taps, *channels, dtype=dtype)
    check(lambda x, w: hs.conv2d(x, w, strides, "SAME", dilations), x, filters)
    check(lambda x: hs.max_pool(x, taps, strides, "SAME") + hs.avg_pool(x, taps, strides, "SAME"), x)
