"""Convolutions and pools against their definitions, written as loops, and the corners that the op table leaves out."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tensorflow_hs as hs
from tensorflow_hs.ops.spatial import correlation, pooled, window
from tensorflow_hs.testing import check_op
from tests.ops.case import draw, raw

F = np.float32


@st.composite
def windows(draw, dilated=True):
    axes = []
    for _ in range(draw(st.integers(1, 3))):
        size, taps, stride = draw(st.integers(1, 6)), draw(st.integers(1, 4)), draw(st.sampled_from([1, 1, 2, 3]))
        dilation = draw(st.integers(1, 3)) if dilated else 1
        border = draw(st.sampled_from(["SAME", "VALID", (taps - 1, 0), *[(5, 2)] * dilated]))
        assume(border == "SAME" or (taps - 1) * dilation < size + (0 if border == "VALID" else sum(border)))
        axes.append(window.slide(size, taps, stride, dilation, border))
    return tuple(axes)


def meetings(axes):
    """Each place, tap and the real pixel under it."""
    for place in np.ndindex(window.places(axes)):
        for tap in np.ndindex(window.taps(axes)):
            pixel = tuple(p * a.stride + t * a.dilation - a.before for p, t, a in zip(place, tap, axes))
            if all(0 <= at < axis.size for at, axis in zip(pixel, axes)):
                yield (slice(None), *place), tap, (slice(None), *pixel)


def whole(*shape, seed=0):
    return draw(*shape, low=-3, high=3, dtype=np.float64, seed=seed).round()


CHANNELS = st.sampled_from([(1, 1, 1), (1, 2, 3), (1, 9, 2), (1, 8, 20), (2, 2, 3), (3, 1, 2), (8, 1, 1)])
TILES = st.sampled_from([1, 500, 1 << 20])


@settings(max_examples=120)
@given(windows(), CHANNELS, TILES)
def test_a_convolution_and_its_adjoints_are_their_sums_however_they_are_tiled(axes, channels, tile_bytes):
    groups, depth, outputs = channels
    x, w = whole(2, *window.sizes(axes), groups * depth), whole(*window.taps(axes), depth, groups * outputs)
    dy = whole(2, *window.places(axes), groups * outputs, seed=1)
    y, dx, dw = np.zeros_like(dy), np.zeros_like(x), np.zeros_like(w)
    for place, tap, pixel in meetings(axes):
        seen, back = x[pixel].reshape(2, groups, depth), dy[place].reshape(2, groups, outputs)
        weights = w[tap].reshape(depth, groups, outputs)
        y[place] += np.einsum("bgc,cgo->bgo", seen, weights).reshape(2, -1)
        dx[pixel] += np.einsum("bgo,cgo->bgc", back, weights).reshape(2, -1)
        dw[tap] += np.einsum("bgc,bgo->cgo", seen, back).reshape(depth, -1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(window, "TILE_BYTES", tile_bytes)
        patch.setattr(correlation, "LEAST_ROWS", 1)
        assert_array_equal(correlation.correlate(x, w, axes), y)
        assert_array_equal(correlation.input_adjoint(dy, w, axes, groups), dx)
        assert_array_equal(correlation.filter_adjoint(x, dy, axes, groups), dw)


@settings(max_examples=80)
@given(windows(dilated=False), st.sampled_from([1, 9]), TILES)
def test_pools_and_their_adjoints_see_only_real_pixels(axes, channels, tile_bytes):
    x, dy = whole(2, *window.sizes(axes), channels) - 5, whole(2, *window.places(axes), channels, seed=1)
    best, total, count = np.full_like(dy, -np.inf), np.zeros_like(dy), np.zeros_like(dy)
    for place, _, pixel in meetings(axes):
        best[place], total[place] = np.maximum(best[place], x[pixel]), total[place] + x[pixel]
        count[place] += 1
    unspent, won, shared = dy.copy(), np.zeros_like(x), np.zeros_like(x)
    for place, _, pixel in meetings(axes):
        won[pixel] += unspent[place] * (x[pixel] == best[place])
        unspent[place] *= x[pixel] != best[place]
        shared[pixel] += dy[place] / count[place]
    axes = tuple(map(pooled.trimmed, axes))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(window, "TILE_BYTES", tile_bytes)
        assert_array_equal(pooled.maximum(x, axes), best)
        assert_array_equal(pooled.maximum_adjoint(x, dy, axes), won)
        assert_allclose(pooled.average(x, axes), total / count)
        assert_allclose(pooled.average_adjoint(dy, axes), shared, atol=1e-12)


def slope(s, function, x):
    fed = s.perform(hs.placeholder([None] * x.ndim, x.dtype))
    return s.run(s.perform(hs.gradients(function(fed), [fed]))[0], {fed: x})


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("level", [0, -np.inf])
def test_the_first_of_equal_pixels_gets_the_whole_gradient(s, rank, level):
    found = slope(s, lambda x: hs.max_pool(x, 3, padding="SAME"), np.full((1, *[2] * rank, 1), level, F))
    assert found.ravel().tolist() == [1] + [0] * (2**rank - 1)


@pytest.mark.numpy_engines
def test_a_nan_is_the_maximum_and_gets_the_gradient(s):
    x = F([1, np.nan, np.inf, np.nan]).reshape(1, 2, 2, 1)
    assert np.isnan(s.run(hs.max_pool(x, 2))).all()
    assert slope(s, lambda x: hs.max_pool(x, 2), x).ravel().tolist() == [0, 1, 0, 0]


def test_a_signal_is_pooled_along_its_one_axis(s):
    x = F([1, 5, 2, 0, 4]).reshape(1, 5, 1)
    assert s.run(hs.max_pool(x, 2, padding="SAME")).ravel().tolist() == [5, 2, 4]
    assert s.run(hs.avg_pool(x, 2, 1)).ravel().tolist() == [3, 3.5, 1, 2]


@pytest.mark.numpy_engines
def test_a_huge_window_costs_no_more_than_its_image(s):
    x = draw(1, 3, 2, 1)
    assert_allclose(s.run(hs.avg_pool(x, 10**9, 1, "SAME")), np.full_like(x, x.mean()), rtol=1e-5)


def test_the_gaps_of_a_dilated_filter_do_not_read_the_image(s):
    x = np.ones((1, 3, 3, 1), F)
    x[0, 1, 1] = np.inf
    assert s.run(hs.depthwise_conv2d(x, np.ones((2, 2, 1, 1), F), dilations=2)).item() == 4


def test_a_composed_convolution_keeps_its_name_and_every_size_that_is_known(s):
    x = s.perform(hs.placeholder([None, 9, None, 2]))
    y = s.perform(hs.render(hs.depthwise_conv2d(x, draw(2, 2, 2, 3), 2, "SAME", 3, name="wide")))
    assert (hs.tensor_node_name(y), y.shape) == ("wide", (None, 5, None, 6))


FIRST, LAST = (0, 3, 1, 2), (0, 2, 3, 1)


@pytest.mark.numpy_engines
@pytest.mark.parametrize("kind", ["Conv2D", "DepthwiseConv2dNative", "MaxPool", "AvgPool"])
def test_channels_first_means_the_same_as_channels_last(s, kind):
    def results(order, data_format, x):
        def arranged(*values):
            return tuple(values[axis] for axis in order)

        attrs = {"strides": arranged(1, 2, 1, 1), "padding": "SAME", "data_format": data_format}
        x = s.perform(hs.render(x.transpose(order)))
        if "Pool" in kind:
            xs, attrs["ksize"] = [x], arranged(1, 2, 3, 1)
        else:
            xs, attrs["dilations"] = [x, s.perform(hs.render(draw(2, 3, 3, 2)))], arranged(1, 1, 2, 1)
        y = raw(kind, **attrs)(*xs)
        first = s.perform(hs.gradients(y * y, xs))
        return s.run([y, first[0], s.perform(hs.gradients(first[-1] * first[-1], xs))[0]])

    x = draw(2, 5, 4, 3, dtype=F)
    for got, wanted in zip(results(FIRST, "NCHW", x), results(range(4), "NHWC", x)):
        assert_allclose(got.transpose(LAST), wanted, rtol=1e-4, atol=1e-4 * abs(wanted).max())


@pytest.mark.oracle
def test_the_imported_gradient_of_a_volume_pool_treats_ties_as_tensorflow_does(s, tf):
    x, dy = whole(1, 3, 3, 4, 2).astype(F), draw(1, 3, 2, 2, 2)
    attrs = {"ksize": (1, 2, 2, 3, 1), "strides": (1, 1, 2, 2, 1), "padding": "SAME"}
    y = tf.raw_ops.MaxPool3D(input=x, **attrs).numpy()
    wanted = tf.raw_ops.MaxPool3DGrad(orig_input=x, orig_output=y, grad=dy, **attrs)
    assert_allclose(s.run(raw("MaxPool3DGrad", **attrs)(x, y, dy)), wanted, atol=1e-6)


IMAGE, FILTERS = draw(1, 4, 4, 3), draw(2, 2, 3, 2)
REFUSED = {
    "Conv2D.*window of 5 pixels.*only 4": lambda x: hs.conv2d(x, draw(5, 1, 3, 1)),
    "Conv2D.*window of 7 pixels": lambda x: hs.conv2d(x, FILTERS, dilations=6),
    "Conv2D.*3 channels.*for 2": lambda x: hs.conv2d(x, draw(1, 1, 2, 2)),
    "Conv2D.*3 channels.*for 1": lambda x: hs.conv2d(x, draw(1, 1, 1, 2)),
    "Conv2D.*at least one tap": lambda x: hs.conv2d(x, draw(0, 1, 3, 2)),
    "Conv2D.*strides of at least 1": lambda x: hs.conv2d(x, FILTERS, 0),
    "Conv2D.*strides of 1 on the batch": lambda x: hs.conv2d(x, FILTERS, [2, 1, 1, 1]),
    "Conv2D.*1, 2 or 4 numbers": lambda x: hs.conv2d(x, FILTERS, [1, 1, 1]),
    "Conv2D.*integers for its dilations": lambda x: hs.conv2d(x, FILTERS, dilations=1.5),
    "Conv2D.*padding.*'same'": lambda x: hs.conv2d(x, FILTERS, 1, "same"),
    "Conv2D.*one dtype": lambda x: hs.conv2d(x, FILTERS.astype(np.float64)),
    "Conv3D.*rank 5": lambda x: hs.conv3d(x, draw(1, 1, 1, 3, 1)),
    "Depthwise.*3 channels": lambda x: hs.depthwise_conv2d(x, draw(1, 1, 1, 3)),
    r"BackpropInput.*call for float32\[1, 5, 5, 3\]": lambda x: hs.conv2d_transpose(x, draw(2, 2, 1, 3), [1, 6, 6, 1]),
    "BackpropInput.*none negative": lambda x: hs.conv2d_transpose(x, draw(2, 2, 1, 3), [1, -1, 5, 1]),
    "conv2d_transpose.*output shape": lambda x: hs.conv2d_transpose(x, draw(2, 2, 1, 3), [5, 5]),
    "MaxPool.*larger than its input": lambda x: hs.max_pool(x, 5),
    "AvgPool.*window sizes of at least 1": lambda x: hs.avg_pool(x, 0, 1),
    "ResizeBilinear.*at least 1": lambda x: hs.resize_bilinear(x, [0, 2]),
    "ResizeBilinear.*not both": lambda x: hs.resize_bilinear(x, [2, 2], True, True),
    "CropAndResize.*image 1": lambda x: raw("CropAndResize")(x, F([[0, 0, 1, 1]]), [1], [2, 2]),
}


@pytest.mark.numpy_engines
@pytest.mark.parametrize("shape", [IMAGE.shape, None], ids=["built", "run"])
@pytest.mark.parametrize("message", REFUSED)
def test_a_bad_argument_is_refused_by_name(s, message, shape):
    x = s.perform(hs.placeholder(shape))
    with pytest.raises(hs.Error, match=message):
        s.run(REFUSED[message](x), {x: IMAGE})


def test_groups_whose_number_only_a_run_tells_have_their_derivatives():
    check_op(hs.conv2d, draw(1, 3, 2, 4), draw(2, 2, 2, 6))


def test_a_pool_of_empty_volumes_has_an_empty_gradient(s):
    x = np.zeros((1, 0, 2, 1, 2), F)
    grad = raw("MaxPool3DGrad", ksize=(1,) * 5, strides=(1, 2, 1, 2, 1), padding="SAME")
    assert s.run(grad(x, x, x)).shape == x.shape


def test_a_dilated_convolution_of_no_pixels_has_its_derivatives():
    check_op(lambda x, w: hs.depthwise_conv2d(x, w, 1, "SAME", 2), draw(2, 0, 2, 1), draw(2, 2, 1, 1), needs="sizes")
