"""Convolutions, pools and resizing."""

import numpy as np

import tensorflow_hs as hs
from tests.ops.case import Case, draw, raw

F16, F64, I32 = np.float16, np.float64, np.int32


def distinct(*shape, dtype=np.float32):
    """Numbers so far apart that a finite difference moves no maximum."""
    count = int(np.prod(shape))
    return (np.random.default_rng(count).permutation(count).reshape(shape) / 8 - count / 16).astype(dtype)


def ints(*values):
    return np.array(values, I32)


def spread(filters, dilations):
    """The filter with zeros between its taps, for the dilations that TensorFlow's CPU kernels lack."""
    wide = np.zeros([(n - 1) * d + 1 for n, d in zip(filters.shape, [*dilations, 1, 1])], filters.dtype)
    wide[tuple(slice(None, None, d) for d in dilations)] = filters
    return wide


def conv2d(name, x, filters, strides=(1, 1), padding="VALID", dilations=(1, 1), **options):
    return Case(
        f"conv2d {name}",
        lambda x, w: hs.conv2d(x, w, strides, padding, dilations),
        [x, filters],
        lambda tf, x, w: tf.nn.conv2d(x, spread(np.asarray(w), dilations), list(strides), padding),
        **options,
    )


def transposed(name, x, filters, shape, strides=(1, 1), padding="VALID", dilations=(1, 1)):
    return Case(
        f"conv2d_transpose {name}",
        lambda x, w: hs.conv2d_transpose(x, w, [-1, *shape], strides, padding, dilations),
        [x, filters],
        lambda tf, x, w: tf.nn.conv2d_transpose(
            x, spread(np.asarray(w), dilations), [len(x), *shape], strides, padding
        ),
    )


def conv3d(name, x, filters, strides=(1, 1, 1), padding="VALID", dilations=(1, 1, 1)):
    return Case(
        f"conv3d {name}",
        lambda x, w: hs.conv3d(x, w, strides, padding, dilations),
        [x, filters],
        lambda tf, x, w: tf.nn.conv3d(x, spread(np.asarray(w), dilations), [1, *strides, 1], padding),
    )


def depthwise(name, x, filters, strides=(1, 1), padding="VALID", dilations=(1, 1)):
    def oracle(tf, x, w):
        w = spread(np.asarray(w), dilations)
        each = [tf.nn.conv2d(x[..., c, None], w[:, :, c, None], list(strides), padding) for c in range(w.shape[2])]
        return tf.concat(each, -1)

    function = lambda x, w: hs.depthwise_conv2d(x, w, strides, padding, dilations)  # noqa: E731
    return Case(f"depthwise_conv2d {name}", function, [x, filters], oracle)


def pools(name, x, ksize, strides, padding, **options):
    return [
        Case(
            f"{pool} {name}",
            lambda x, pool=pool: getattr(hs, pool)(x, ksize, strides, padding),
            [x],
            lambda tf, x, pool=pool: getattr(tf.nn, pool)(tf.constant(x), ksize, strides, padding),
            **options,
        )
        for pool in ("max_pool", "avg_pool")
    ]


def bilinear(name, x, size, align_corners=False, half_pixel_centers=False, **options):
    return Case(
        f"resize_bilinear {name}",
        lambda x: hs.resize_bilinear(x, size, align_corners, half_pixel_centers),
        [x],
        lambda tf, x: tf.compat.v1.image.resize_bilinear(x, size, align_corners, None, half_pixel_centers),
        **options,
    )


def given(function, *constants):
    return lambda *tensors: function(*tensors, *constants)


EXPLICIT = {"strides": (1, 2, 1, 1), "padding": "EXPLICIT", "explicit_paddings": (0, 0, 1, 0, 1, 1, 0, 0)}
SAME = {"strides": (1, 2, 1, 1), "padding": "SAME"}
BOX = {"ksize": (1, 2, 2, 3, 1), "strides": (1, 1, 2, 2, 1), "padding": "SAME"}
WINDOW = ints(1, 2, 3, 1), ints(1, 2, 1, 1)
BOXES = np.array([[0, 0, 1, 1], [0.9, 0.2, 0.1, 0.7], [-0.3, 0.4, 0.6, 1.2]], np.float32)
ALIGNMENTS = [{}, {"align_corners": True}, {"half_pixel_centers": True}]


def lrn_grad(dy, x):
    return raw("LRNGrad", depth_radius=1, beta=0.75)(dy, x, raw("LRN", depth_radius=1, beta=0.75)(x))


CASES = [
    conv2d("valid", draw(2, 4, 5, 2), draw(2, 3, 2, 3)),
    conv2d("same, strided", draw(1, 5, 4, 2), draw(2, 3, 2, 2), (2, 3), "SAME"),
    conv2d("skipping pixels", draw(1, 6, 5, 1), draw(1, 2, 1, 2), (3, 2)),
    conv2d("dilated", draw(1, 5, 6, 2), draw(2, 2, 2, 1), dilations=(2, 3)),
    conv2d("dilated and strided", draw(2, 5, 4, 1), draw(3, 2, 1, 2), (2, 3), "SAME", (2, 2)),
    conv2d("in groups", draw(1, 3, 3, 4), draw(2, 2, 2, 6), padding="SAME", order=0),
    Case(
        "conv2d in a known number of groups",
        lambda x, w: hs.conv2d(hs.reshape(x, [-1, 3, 3, 4]), hs.reshape(w, [2, 2, 2, 6]), padding="SAME"),
        [draw(1, 3, 3, 4), draw(2, 2, 2, 6)],
    ),
    conv2d("larger than the image", draw(1, 2, 1, 1, dtype=F64), draw(5, 4, 1, 1, dtype=F64), padding="SAME"),
    conv2d("of no images", draw(0, 3, 3, 2), draw(2, 2, 2, 3)),
    conv2d("of half floats", draw(1, 3, 3, 2, dtype=F16), draw(2, 2, 2, 2, dtype=F16), order=0),
    conv2d("of integers", draw(1, 3, 3, 2, high=9, dtype=I32), draw(2, 2, 2, 2, high=9, dtype=I32)),
    Case("Conv2D with explicit padding", raw("Conv2D", **EXPLICIT), [draw(1, 4, 3, 2), draw(2, 2, 2, 2)]),
    transposed("valid", draw(2, 2, 2, 3), draw(3, 2, 2, 3), (6, 4, 2), (2, 2)),
    transposed("same", draw(1, 3, 2, 2), draw(3, 3, 1, 2), (5, 2, 1), (2, 1), "SAME"),
    transposed("dilated and strided", draw(1, 3, 2, 2), draw(2, 3, 1, 2), (5, 6, 1), (2, 3), "SAME", (3, 2)),
    transposed("of no images", draw(0, 2, 2, 1), draw(2, 2, 1, 1), (3, 3, 1)),
    Case(
        "Conv2DBackpropInput given a height and a width",
        lambda w, dy: raw("Conv2DBackpropInput", **SAME)(ints(4, 2), w, dy),
        [draw(2, 2, 3, 1), draw(2, 2, 2, 1)],
    ),
    Case(
        "Conv2DBackpropFilter",
        lambda x, dy: raw("Conv2DBackpropFilter", **SAME)(x, ints(2, 3, 2, 1), dy),
        [draw(2, 4, 3, 2), draw(2, 2, 3, 1)],
    ),
    conv3d("valid", draw(1, 3, 3, 4, 2), draw(2, 1, 3, 2, 2)),
    conv3d("same, strided", draw(2, 3, 4, 2, 1), draw(2, 3, 2, 1, 2), (2, 3, 1), "SAME"),
    conv3d("dilated", draw(1, 4, 3, 3, 1), draw(2, 2, 2, 1, 2), (1, 2, 1), "SAME", (2, 1, 2)),
    Case(
        "Conv3DBackpropInputV2",
        lambda w, dy: raw("Conv3DBackpropInputV2", strides=(1, 2, 1, 1, 1), padding="SAME")(ints(1, 3, 2, 2, 1), w, dy),
        [draw(2, 2, 1, 1, 2), draw(1, 2, 2, 2, 2)],
    ),
    Case(
        "Conv3DBackpropFilterV2",
        lambda x, dy: raw("Conv3DBackpropFilterV2", strides=(1,) * 5, padding="VALID")(x, ints(2, 2, 1, 1, 2), dy),
        [draw(1, 3, 3, 2, 1), draw(1, 2, 2, 2, 2)],
    ),
    depthwise("with two outputs each", draw(1, 4, 3, 2), draw(2, 2, 2, 2), (2, 2), "SAME"),
    depthwise("of many channels", draw(1, 3, 2, 8), draw(2, 2, 8, 1), padding="SAME"),
    depthwise("with uneven strides", draw(1, 4, 5, 2), draw(2, 2, 2, 1), (1, 2)),
    depthwise("dilated", draw(2, 4, 4, 2), draw(2, 3, 2, 1), padding="SAME", dilations=(2, 2)),
    Case(
        "DepthwiseConv2dNativeBackpropInput",
        lambda w, dy: raw("DepthwiseConv2dNativeBackpropInput", strides=(1,) * 4, padding="VALID")(
            ints(1, 3, 3, 2), w, dy
        ),
        [draw(2, 2, 2, 2), draw(1, 2, 2, 4)],
    ),
    Case(
        "DepthwiseConv2dNativeBackpropFilter",
        lambda x, dy: raw("DepthwiseConv2dNativeBackpropFilter", strides=(1,) * 4, padding="VALID")(
            x, ints(2, 2, 2, 2), dy
        ),
        [draw(1, 3, 3, 2), draw(1, 2, 2, 4)],
    ),
    *pools("side by side", distinct(2, 5, 4, 2), 2, 2, "VALID"),
    *pools("overlapping", distinct(1, 5, 4, 2), [3, 2], [2, 1], "SAME"),
    *pools("larger than the image", distinct(1, 2, 3, 1, dtype=F64), [1, 9, 8, 1], 1, "SAME"),
    *pools("of every pixel", distinct(2, 3, 2, 2), 2, 1, "SAME"),
    *pools("of no images", distinct(0, 4, 4, 2), 2, 2, "VALID"),
    *pools("of half floats", distinct(1, 3, 3, 2, dtype=F16), 2, 1, "SAME", order=0),
    *pools("of volumes", distinct(2, 3, 3, 4, 1), [2, 2, 3], [1, 2, 2], "SAME"),
    pools("of integers", draw(1, 3, 3, 2, low=-99, high=-1, dtype=I32), 2, 2, "SAME")[0],
    Case("MaxPool with explicit padding", raw("MaxPool", ksize=(1, 2, 2, 1), **EXPLICIT), [distinct(1, 4, 3, 1) - 2]),
    Case(
        "MaxPool across channels",
        raw("MaxPool", ksize=(1, 1, 1, 2), strides=(1, 1, 1, 2), padding="VALID"),
        [draw(1, 2, 2, 6)],
        order=0,
    ),
    Case("MaxPool3D", raw("MaxPool3D", **BOX), [distinct(1, 2, 3, 4, 2)]),
    Case("AvgPool3D", raw("AvgPool3D", **BOX), [draw(1, 2, 3, 4, 2)]),
    Case("MaxPoolV2", given(raw("MaxPoolV2", padding="SAME"), *WINDOW), [distinct(1, 4, 3, 2)]),
    Case("MaxPoolV2 with a fed window", raw("MaxPoolV2", padding="VALID"), [distinct(1, 4, 3, 2), *WINDOW]),
    *(
        Case(
            f"MaxPoolWithArgmax, counting the batch: {flag}",
            raw("MaxPoolWithArgmax", 2, ksize=(1, 2, 2, 1), include_batch_in_index=flag, **SAME),
            [distinct(2, 3, 3, 2)],
        )
        for flag in (False, True)
    ),
    bilinear("up", draw(2, 2, 3, 2), [5, 4]),
    bilinear("down, by the corners", draw(1, 5, 4, 1), [3, 1], align_corners=True),
    bilinear("by the edges", draw(1, 3, 5, 1), [7, 2], half_pixel_centers=True),
    bilinear("of bytes", draw(1, 2, 2, 3, low=0, high=255, dtype=np.uint8), [3, 3]),
    bilinear("of no images", draw(0, 2, 2, 3), [3, 3]),
    *(
        Case(f"{kind} {' '.join(attrs)}".strip(), given(raw(kind, **attrs), ints(7, 3)), [draw(1, 3, 5, 2)])
        for kind in ("ResizeNearestNeighbor", "ResizeBicubic")
        for attrs in ALIGNMENTS
    ),
    *(
        Case(
            f"ResizeArea {' '.join(attrs)}".strip(), raw("ResizeArea", **attrs), [draw(1, 3, 8, 2), ints(7, 3)], order=0
        )
        for attrs in ALIGNMENTS[:2]
    ),
    Case("ResizeArea of one column", raw("ResizeArea", align_corners=True), [draw(1, 3, 1, 2), ints(7, 3)], order=0),
    *(
        Case(
            f"CropAndResize {method} to {size}",
            raw("CropAndResize", method=method, extrapolation_value=7.0),
            [draw(2, 4, 5, 2), BOXES, ints(1, 0, 1), ints(*size)],
            order=0,
        )
        for method, size in [("bilinear", (3, 4)), ("bilinear", (1, 1)), ("nearest", (4, 3))]
    ),
    Case(
        "ExtractImagePatches",
        raw("ExtractImagePatches", ksizes=(1, 2, 3, 1), rates=(1, 2, 1, 1), **SAME),
        [draw(2, 4, 3, 2)],
    ),
    Case(
        "ExtractVolumePatches",
        raw("ExtractVolumePatches", ksizes=(1, 2, 1, 2, 1), strides=(1, 1, 2, 1, 1), padding="VALID"),
        [draw(1, 3, 3, 2, 2)],
    ),
    Case(
        "Dilation2D",
        lambda x, w: raw("Dilation2D", rates=(1, 1, 2, 1), **SAME)(x, hs.reshape(w, [2, 2, 2])),
        [distinct(1, 4, 3, 2) * 8 - 20, distinct(2, 2, 2)],
    ),
    Case("LRN", raw("LRN", depth_radius=2, bias=2.0, alpha=0.5, beta=0.75), [draw(1, 2, 1, 7)]),
    Case("LRN of half floats", raw("LRN"), [draw(1, 1, 1, 3, dtype=F16)], order=0),
    Case("LRN with its defaults", raw("LRN"), [draw(2, 1, 1, 3)]),
    Case("LRNGrad", lrn_grad, [draw(1, 1, 2, 5), draw(1, 1, 2, 5, seed=1)], order=0),
]


def with_zeros(x, *pairs, value=0):
    return np.pad(x, [(0, 0), *pairs, (0, 0)], constant_values=value)


def padded_pools(x, ksize, strides, pairs):
    def means(tf, x):
        sums, counts = (tf.nn.avg_pool(with_zeros(each, *pairs), ksize, strides, "VALID") for each in (x, x * 0 + 1))
        return [tf.nn.max_pool(with_zeros(x, *pairs, value=-np.inf), ksize, strides, "VALID"), sums / counts]

    function = lambda x: [pool(x, ksize, strides, pairs) for pool in (hs.max_pool, hs.avg_pool)]  # noqa: E731
    return Case(f"pools padded by {pairs}", function, [x], means, needs="rank")


CASES += [
    Case(
        "conv1d",
        lambda x, w: hs.conv1d(x, w, 2, "SAME"),
        [draw(2, 5, 2), draw(3, 2, 3)],
        lambda tf, x, w: tf.nn.conv1d(x, w, 2, "SAME"),
    ),
    Case(
        "conv1d causal",
        lambda x, w: hs.conv1d(x, w, padding=(2, 0), dilations=2),
        [draw(1, 4, 2), draw(2, 2, 1)],
        lambda tf, x, w: tf.nn.conv1d(with_zeros(x, (2, 0)), spread(w, [2]), 1, "VALID"),
    ),
    Case(
        "conv2d padded",
        lambda x, w: hs.conv2d(x, w, 2, (1, (0, 3))),
        [draw(2, 3, 3, 2), draw(2, 2, 2, 1)],
        lambda tf, x, w: tf.nn.conv2d(x, w, 2, [[0, 0], [1, 1], [0, 3], [0, 0]]),
    ),
    Case(
        "depthwise_conv2d padded",
        lambda x, w: hs.depthwise_conv2d(x, w, padding=[[0, 0], [1, 0], [0, 1], [0, 0]]),
        [draw(1, 2, 3, 2), draw(2, 2, 2, 2)],
        lambda tf, x, w: tf.nn.depthwise_conv2d(with_zeros(x, (1, 0), (0, 1)), w, [1] * 4, "VALID"),
    ),
    Case(
        "conv2d_transpose padded",
        lambda x, w: hs.conv2d_transpose(x, w, [-1, 4, 4, 1], 2, 1),
        [draw(1, 2, 2, 2), draw(3, 3, 1, 2)],
        lambda tf, x, w: tf.nn.conv2d_transpose(x, w, [1, 6, 6, 1], 2, "VALID")[:, 1:-1, 1:-1],
    ),
    Case(
        "conv3d padded",
        lambda x, w: hs.conv3d(x, w, padding=1),
        [draw(1, 1, 2, 1, 2), draw(2, 2, 2, 2, 1)],
        lambda tf, x, w: tf.nn.conv3d(with_zeros(x, *[(1, 1)] * 3), w, [1] * 5, "VALID"),
    ),
    padded_pools(distinct(2, 4, 1), 3, 2, [(2, 1)]),
    padded_pools(distinct(1, 3, 4, 2), 3, 2, [(1, 1), (0, 2)]),
    padded_pools(distinct(1, 2, 2, 3, 1), 2, 2, [(1, 1), (0, 0), (1, 0)]),
]
