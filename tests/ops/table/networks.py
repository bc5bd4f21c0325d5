"""Activations, losses, normalization and random tensors."""

from functools import partial

import numpy as np

import tensorflow_hs as hs
from tests.ops.case import Case, draw, raw

F, D, H = np.float32, np.float64, np.float16
KINKS = np.array([-np.inf, -200, -0.0, 0, 6, 200, np.inf, np.nan], F)
SCORES, SHARES = draw(3, 4), draw(3, 4, low=0, high=1, seed=1)
CLASSES = np.array([3, 0, 3], np.int32)


def nn(name, function, arrays, label=None, **options):
    """A row for a function that `tf.nn` has under the same name and arguments."""
    return Case(
        f"{name}-{label}" if label else name,
        lambda *xs: function(getattr(hs, name), *xs),
        arrays,
        lambda tf, *xs: function(getattr(tf.nn, name), *xs),
        **options,
    )


def plain(f, *xs):
    return f(*xs)


def labelled(f, labels, logits, **options):
    return f(labels=labels, logits=logits, **options)


CASES = []

for name in ["relu", "relu6", "leaky_relu", "elu", "selu", "gelu", "softplus", "softsign"]:
    CASES += [
        nn(name, plain, [draw(2, 4, low=-4, high=8)]),
        # TensorFlow's gelu rounds its constants to float32.
        nn(name, plain, [draw(dtype=D)], "scalar", tolerance=1e-7 if name == "gelu" else None),
        nn(name, plain, [draw(0, 2)], "empty"),
        nn(name, plain, [draw(5, dtype=H)], "float16", order=0),
        nn(name, plain, [KINKS], "extremes", order=0),
    ]

for name in ["softmax", "log_softmax"]:
    CASES += [
        nn(name, plain, [SCORES]),
        nn(name, plain, [draw(3, dtype=D)], "vector"),
        nn(name, plain, [draw(0, 3)], "no-rows"),
        nn(name, plain, [draw(2, 0)], "no-classes"),
        nn(name, plain, [draw(2, 5, dtype=H)], "float16", order=0),
        nn(name, plain, [np.array([[1e4, -1e4, 1e4], [0, -np.inf, 1]], F)], "extremes", order=0),
        nn(name, lambda f, x: f(x, axis=-2), [draw(2, 3, 2)], "middle-axis"),
    ]

CASES += [
    nn("relu", plain, [np.array([-3, 0, 9], np.int32)], "integers"),
    nn("relu6", plain, [np.array([-3, 2, 9], np.int64)], "integers"),
    nn("leaky_relu", lambda f, x: f(x, alpha=-1.3), [draw(5, dtype=D)], "negative-alpha"),
    nn("gelu", lambda f, x: f(x, approximate=True), [draw(6)], "approximate"),
    nn("l2_loss", plain, [SCORES]),
    nn("l2_loss", plain, [draw(0)], "empty"),
    nn("l2_loss", plain, [draw()], "scalar"),
    nn("bias_add", plain, [draw(2, 2, 3), draw(3)]),
    nn("bias_add", plain, [draw(0, 3), draw(3)], "empty"),
    nn("bias_add", plain, [draw(2, 3, high=9, dtype=np.int32), draw(3, dtype=np.int32)], "integers"),
    nn("bias_add", lambda f, x, b: f(x, b, "NCHW"), [draw(2, 3, 2, 1), draw(3)], "channels-first"),
    nn("bias_add", lambda f, x, b: f(x, b, "NCHW"), [draw(2, 3, 4), draw(3)], "channels-first-rank-3"),
    nn("moments", lambda f, x: f(x, [0, -1]), [draw(2, 3, 2)]),
    nn("moments", lambda f, x: f(x, [1], keepdims=True), [SCORES], "keepdims"),
    nn("moments", lambda f, x: f(x, [0]), [np.array([300] + [0] * 9, H)], "float16", order=0),
    nn(
        "batch_normalization",
        lambda f, *xs: f(*xs, 0.01),
        [SCORES, draw(4), draw(4, low=0.5), draw(4, seed=1), draw(1, 4)],
    ),
    nn("batch_normalization", lambda f, *xs: f(*xs, None, None, 0.01), [SCORES, draw(), draw(4, low=0.5)], "bare"),
    nn("softmax_cross_entropy_with_logits", labelled, [SHARES, SCORES]),
    nn("softmax_cross_entropy_with_logits", labelled, [np.array([0, 1, 0], D), draw(3, dtype=D)], "one-hot-vector"),
    nn("softmax_cross_entropy_with_logits", labelled, [draw(0, 3), draw(0, 3)], "empty"),
    nn("softmax_cross_entropy_with_logits", labelled, [SHARES[:1], SCORES], "one-row-of-labels"),
    nn("softmax_cross_entropy_with_logits", partial(labelled, axis=1), [draw(2, 3, 2, low=0), draw(2, 3, 2)], "axis"),
    nn("sigmoid_cross_entropy_with_logits", labelled, [SHARES, SCORES]),
    nn("sigmoid_cross_entropy_with_logits", labelled, [np.array([0, 1, 1], D), np.array([0, 0, 30], D)], "zeros"),
    nn("sigmoid_cross_entropy_with_logits", labelled, [draw(low=0, high=1), draw()], "scalar"),
    nn("sparse_softmax_cross_entropy_with_logits", labelled, [CLASSES, SCORES]),
    nn("sparse_softmax_cross_entropy_with_logits", labelled, [np.array(2, np.int64), draw(4)], "scalar"),
    nn("sparse_softmax_cross_entropy_with_logits", labelled, [CLASSES[:0], SCORES[:0]], "empty"),
    nn("sparse_softmax_cross_entropy_with_logits", labelled, [np.eye(2, dtype=np.int32), draw(2, 2, 3)], "rank-3"),
    Case(
        "clip_by_global_norm",
        lambda a, b: hs.clip_by_global_norm([a, b], 1.5)[0],
        [SCORES, draw()],
        lambda tf, a, b: tf.clip_by_global_norm([tf.constant(a), tf.constant(b)], 1.5)[0],
    ),
    Case("clip_by_global_norm-of-zeros", lambda a: hs.clip_by_global_norm([a], 1.5)[0], [np.zeros(2, F)]),
    Case(
        "global_norm",
        lambda a, b: hs.global_norm([a, b]),
        [SCORES, draw(2)],
        lambda tf, a, b: tf.linalg.global_norm([tf.constant(a), tf.constant(b)]),
    ),
    Case("random_uniform", lambda x: hs.random_uniform(hs.shape(x), x, 3.0, seed=1), [draw(2, 3)]),
    Case("random_uniform-integers", lambda high: hs.random_uniform([9], 2, high, np.int64), [np.array(50)]),
    Case("random_normal", lambda mean, stddev: hs.random_normal([3, 4], mean, stddev), [draw(4), draw(low=1)]),
    Case("truncated_normal", lambda x: hs.truncated_normal(hs.shape(x), dtype=H, seed=1), [draw(2, 3)], order=0),
    Case("dropout", lambda x: hs.dropout(x, 0.5, seed=1), [draw(4, 5)]),
    Case("BiasAddV1", raw("BiasAddV1"), [SCORES, draw(4)]),
    Case("BiasAddGrad", raw("BiasAddGrad", data_format="NCHW"), [draw(2, 3, 2, 2)]),
    Case("MulNoNan", raw("MulNoNan"), [KINKS, np.zeros(1, F)], order=0),
    Case("MulNoNan-complex", raw("MulNoNan"), [draw(3, dtype=np.complex64), draw(2, 1, dtype=np.complex64)]),
    Case("SoftmaxCrossEntropyWithLogits", raw("SoftmaxCrossEntropyWithLogits", 2), [SCORES, SHARES]),
    Case(
        "SoftmaxCrossEntropyWithLogits-broadcast", raw("SoftmaxCrossEntropyWithLogits", 2), [SCORES[:, :1], SHARES[:1]]
    ),
    Case("SparseSoftmaxCrossEntropyWithLogits", raw("SparseSoftmaxCrossEntropyWithLogits", 2), [SCORES, CLASSES]),
    *[
        Case(f"{name}Grad", raw(f"{name}Grad"), [draw(6), draw(6, low=-1, high=7, seed=3)])
        for name in ["Relu", "Relu6", "LeakyRelu", "Elu", "Selu", "Softplus", "Softsign"]
    ],
]


def first(count, op):
    """TensorFlow leaves the other outputs unset."""
    return lambda *xs: op(*xs)[:count]


VECTORS = [draw(2, seed=1), draw(2, seed=2), draw(2, seed=3), draw(2, low=0.5)]
IMAGES, EMPTY = draw(2, 2, 1, 2), np.zeros(0, F)

CASES += [
    Case("FusedBatchNorm-training", raw("FusedBatchNorm", 5), [IMAGES, *VECTORS[:2], EMPTY, EMPTY]),
    Case("FusedBatchNorm-inference", first(3, raw("FusedBatchNorm", 5, is_training=False)), [IMAGES, *VECTORS]),
    Case(
        "FusedBatchNormV2-float16",
        first(3, raw("FusedBatchNormV2", 5, epsilon=0.125)),
        [IMAGES.astype(H), *VECTORS],
        order=0,
    ),
    Case(
        "FusedBatchNormV3-moving",
        first(5, raw("FusedBatchNormV3", 6, exponential_avg_factor=0.25, data_format="NCHW")),
        [draw(3, 2, 1, 2), *VECTORS],
    ),
    Case(
        "FusedBatchNormV3-volumes",
        first(1, raw("FusedBatchNormV3", 6, data_format="NDHWC")),
        [draw(2, 1, 2, 1, 2), *VECTORS],
    ),
    Case(
        "FusedBatchNormGrad", first(3, raw("FusedBatchNormGrad", 5)), [draw(2, 2, 1, 2, seed=1), IMAGES, *VECTORS[1:]]
    ),
    Case(
        "FusedBatchNormGradV2-inference",
        first(3, raw("FusedBatchNormGradV2", 5, is_training=False)),
        [draw(2, 2, 1, 2, seed=1), IMAGES, *VECTORS[1:]],
    ),
    Case(
        "FusedBatchNormGradV3",
        raw("FusedBatchNormGradV3", 5, data_format="NCHW"),
        [draw(2, 2, 1, 2, seed=1), IMAGES, *VECTORS[1:], EMPTY],
    ),
]
