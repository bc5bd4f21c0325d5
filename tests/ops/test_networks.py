"""What the table cannot hold: the corners where TensorFlow is no oracle, and mistakes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tensorflow_hs as hs
from tests.ops.case import draw, raw

INF = np.inf


def derivatives(s, function, x, order):
    """The value, and then each gradient of the first element of the one before."""
    x = s.perform(hs.render(x))
    found = [function(x)]
    for _ in range(order):
        found += s.perform(hs.gradients(hs.reshape(found[-1], [-1])[0], [x]))
    return s.run(found)


@pytest.mark.parametrize(
    "loss",
    [
        lambda z: hs.softmax_cross_entropy_with_logits(labels=[[1, 0, 0]], logits=z),
        lambda z: hs.sparse_softmax_cross_entropy_with_logits(labels=np.zeros(1, np.uint8), logits=z),
        lambda z: raw("SoftmaxCrossEntropyWithLogits", 2)(z, [[1.0, 0, 0]])[0],
    ],
)
def test_a_class_that_is_masked_out_costs_nothing_to_any_order(s, loss):
    value, first, second, third = derivatives(s, loss, [[0, np.log(3).item(), -INF]], 3)
    assert_allclose(value, [np.log(4)], rtol=1e-6)
    assert_allclose([first[0], second[0], third[0]], np.outer([-3 / 4, 3 / 16, 3 / 32], [1, -1, 0]), rtol=1e-5)


def test_a_label_on_an_impossible_class_costs_infinity(s):
    assert s.run(hs.softmax_cross_entropy_with_logits(labels=[0.5, 0.5], logits=[0, -INF])) == INF


def test_sigmoid_cross_entropy_is_exact_at_the_ends_and_smooth_at_zero(s):
    loss = hs.sigmoid_cross_entropy_with_logits
    assert_allclose(s.run(loss(labels=[1, 0, 0, 1], logits=[INF, -INF, INF, 30])), [0, 0, INF, np.exp(-30)], rtol=1e-6)
    assert_allclose(derivatives(s, lambda z: loss(labels=1, logits=z), 0.0, 2), [np.log(2), -0.5, 0.25], rtol=1e-6)


def test_nothing_flows_back_through_a_relu_that_is_off(s):
    assert derivatives(s, lambda x: hs.sqrt(hs.relu(x)), -1.0, 1) == [0, 0]


def test_a_variance_is_exact_far_from_zero(s):
    assert s.run(hs.moments([1e4, 1e4 + 1])) == (1e4 + 0.5, 0.25)


def test_moments_are_named_under_the_name_given():
    made = hs.eval_build(hs.Build.traverse(hs.render, hs.moments([1.0], name="x")))
    assert [hs.tensor_node_name(x) for x in made] == ["x/mean", "x/variance"]


@pytest.mark.parametrize("label", [-1, 3])
def test_a_label_out_of_bounds_is_an_error(s, label):
    with pytest.raises(hs.RunError, match="SparseSoftmaxCrossEntropyWithLogits"):
        s.run(hs.sparse_softmax_cross_entropy_with_logits(labels=[0, label], logits=draw(2, 3)))


def test_labels_that_turn_out_transposed_are_an_error(s):
    labels = s.perform(hs.placeholder([None, None], np.int32))
    loss = hs.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=draw(2, 3, 4))
    with pytest.raises(hs.RunError, match="shape"):
        s.run(loss, {labels: np.zeros((3, 2), np.int32)})


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: hs.softmax(1.0), "Softmax needs an axis"),
        (lambda: hs.softmax([1, 2]), "Softmax needs a float"),
        (lambda: hs.log_softmax([1.0], axis=1), "LogSoftmax got axis 1"),
        (lambda: hs.gelu([1]), "gelu needs a float"),
        (lambda: hs.leaky_relu([1.0], hs.constant(0.1)), "`alpha`"),
        (lambda: hs.bias_add(draw(2, 3), draw(1)), "3 channels"),
        (lambda: hs.bias_add(draw(2, 3), draw(3), "CHW"), "data_format"),
        (lambda: hs.softmax_cross_entropy_with_logits(labels=draw(3), logits=draw(3, 3)), "sparse_softmax"),
        (lambda: hs.softmax_cross_entropy_with_logits(labels=draw(3, 1), logits=draw(3, 3)), "for each logit"),
        (lambda: hs.softmax_cross_entropy_with_logits(labels=np.eye(3), logits=draw(3, 3)), "one dtype"),
        (lambda: hs.sigmoid_cross_entropy_with_logits(labels=draw(3), logits=draw(3, 1)), "equal shapes"),
        (lambda: hs.sparse_softmax_cross_entropy_with_logits(labels=[[0, 1]], logits=draw(1, 2)), "one-hot"),
        (lambda: hs.sparse_softmax_cross_entropy_with_logits(labels=draw(1), logits=draw(1, 2)), "integer"),
        (lambda: raw("FusedBatchNorm", 5)(draw(1, 1, 1, 2), *[draw(3)] * 4), "each channel"),
        (lambda: raw("ReluGrad")(draw(2), draw(1)), "equal shapes"),
    ],
)
def test_a_mistake_is_named(mistake, words):
    with pytest.raises(hs.BuildError, match=words):
        mistake()
