import dataclasses
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tensorflow_hs as hs
from tests.ops.case import draw

F = np.float32


def names(variables):
    return [hs.tensor_node_name(x) for x in variables]


@pytest.mark.parametrize("shape", [(3,), (5, 3), (2, 5, 3)])
def test_dense_maps_the_last_axis(s, shape):
    layer, x = s.perform(hs.layers.dense(3, 2, hs.tanh)), draw(*shape)
    s.run(s.perform(hs.assign(layer.variables[1], [1, -1])))
    assert_allclose(s.run(layer(x)), np.tanh(x @ s.run(layer.variables[0]) + [1, -1]), atol=1e-6)


def test_conv2d_takes_a_window_strides_and_padding(s):
    layer = s.perform(hs.layers.conv2d(2, 3, (1, 2), strides=2, padding="SAME", initializer=hs.ones, use_bias=False))
    assert [x.shape for x in layer.variables] == [(1, 2, 2, 3)]
    assert s.run(layer(np.ones((1, 2, 3, 2), F))).tolist() == [[[[4] * 3, [2] * 3]]]


def test_an_embedding_trains_only_the_rows_that_it_gave(s):
    layer = s.perform(hs.layers.embedding(3, 2, initializer=np.zeros, dtype=np.float64))
    s.run(s.perform(hs.minimize_with(hs.gradient_descent(1), layer([[2, 0], [2, 2]]), layer.variables)))
    assert s.run(layer([0, 1, 2])).tolist() == [[-1, -1], [0, 0], [-3, -3]]


def test_using_a_layer_twice_shares_its_weights(s):
    layer = s.perform(hs.layers.dense(1, 1, use_bias=False, initializer=lambda shape, dtype: [[3]]))
    assert s.run(s.perform(hs.gradients(layer(layer([[1]])), layer.variables)))[0] == 6


def test_layers_with_no_name_neither_clash_nor_start_alike(s):
    first, second = s.perform(hs.Build.replicate(2, hs.layers.dense(3, 3)))
    assert (s.run(first.variables[0]) != s.run(second.variables[0])).all()


def test_making_a_layer_ignores_control_dependencies(s):
    count = s.perform(hs.initialized_variable(0))
    s.perform(hs.with_control_dependencies(s.perform(hs.assign_add(count, 1)), hs.layers.dense(2, 2)))
    assert s.run(count) == 0


@pytest.mark.parametrize("known", [[None, None, 3], None])
def test_batch_norm_uses_the_batch_in_training_and_its_moving_statistics_after(s, known):
    norm, data = s.perform(hs.layers.batch_norm(3, momentum=0.75)), draw(4, 5, 3, low=3, high=9)
    x, training = s.perform(hs.placeholder(known)), s.perform(hs.placeholder([], bool))
    s.run(s.perform(norm.update(x)), {x: data})
    mean, variance = data.mean((0, 1)), data.var((0, 1))
    for flag, (m, v) in {True: (mean, variance), False: (mean / 4, 0.75 + variance / 4)}.items():
        for y in s.run([norm(x, flag), norm(x, training)], {x: data, training: flag}):
            assert_allclose(y, (data - m) / np.sqrt(v + 1e-3), atol=1e-5)


def test_float16_is_normalized_in_float32(s):
    x, H = np.float16([[-400, 400], [400, -400]]), np.float16
    makers = [
        hs.layers.batch_norm(2, momentum=0, dtype=H),
        hs.layers.layer_norm(2, dtype=H),
        hs.layers.rms_norm(2, dtype=H),
    ]
    batch, layer, rms = s.perform(hs.Build.sequence(makers))
    s.run(s.perform(batch.update(x)))
    for y in s.run([batch(x), batch(x, training=False), layer(x), rms(x)]):
        np.testing.assert_array_equal(y, np.sign(x), strict=True)


def test_attention_looks_only_where_it_may(s):
    layer, x = s.perform(hs.layers.attention(4, 2)), draw(2, 3, 4)
    fed = s.perform(hs.placeholder([None, None, 4]))
    assert_allclose(*s.run((layer(fed, causal=True)[:, :2], layer(x[:, :2], causal=True)), {fed: x}), atol=1e-6)
    padded = layer(fed, mask=[[[True, True, False]], [[True, False, False]]])
    assert_allclose(*s.run((padded[:1], layer(x[:1], x[:1, :2])), {fed: x}), atol=1e-6)
    assert_allclose(*s.run((padded[1:], layer(x[1:], x[1:, :1])), {fed: x}), atol=1e-6)


def test_a_query_that_may_look_nowhere_gathers_zeros(s):
    layer, x = s.perform(hs.layers.attention(4, 2)), draw(1, 3, 4)
    y = layer(x, mask=[False, True, True], causal=True)
    first, slopes = s.run((y[0, 0], s.perform(hs.gradients(y, layer.variables))))
    assert not first.any()
    assert all(np.isfinite(slope).all() for slope in slopes)


@pytest.mark.parametrize(
    ("make", "x"),
    [
        (hs.layers.dense(2, 3, hs.relu), draw(1, 2)),
        (hs.layers.conv1d(2, 3, 2, padding=[1, 0]), draw(1, 3, 2)),
        (hs.layers.conv2d(2, 3, 2, strides=[1, 2]), draw(1, 3, 3, 2)),
        (hs.layers.embedding(2, 3), [1]),
        (hs.layers.layer_norm(2), draw(1, 2)),
        (hs.layers.rms_norm(2), draw(1, 2)),
        (hs.layers.attention(2, 2), draw(1, 3, 2)),
    ],
)
def test_a_layer_is_a_frozen_record_that_pickles(s, make, x):
    layer = s.perform(make)
    copy = pickle.loads(pickle.dumps(layer))
    assert (copy, hash(copy)) == (layer, hash(layer))
    assert isinstance(layer, hs.layers.Layer)
    assert layer.variables == tuple(hs.variables_of(layer).values())
    np.testing.assert_array_equal(*s.run((copy(x), layer.function(x))))
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(layer, dataclasses.fields(layer)[0].name, None)


@pytest.mark.parametrize("make", [hs.layers.lstm, hs.layers.gru])
def test_a_recurrent_layer_goes_on_from_its_state_and_ignores_its_padding(s, make):
    layer, data = pickle.loads(pickle.dumps(s.perform(make(2, 3)))), draw(2, 4, 2)
    first, state = layer(data[1:, :1])
    second, _ = layer(data[1:, 1:3], state)
    data[1, 3] = np.nan
    xs = s.perform(hs.placeholder([None, None, 2]))
    padded, _ = layer(xs, lengths=[4, 3])
    slopes = s.perform(hs.gradients(padded, layer.variables))
    got, wanted, slopes = s.run((padded[1], hs.concat([first[0], second[0], hs.zeros([1, 3])]), slopes), {xs: data})
    assert_allclose(got, wanted, atol=1e-6)
    assert all(np.isfinite(slope).all() for slope in slopes)


def test_trainable_variables_are_the_floats_behind_the_loss_in_creation_order():
    @hs.Build.do
    def program():
        first = yield from hs.ref.initialized_variable(1.0, name="first")
        count = yield from hs.initialized_variable(1, name="count")
        source = yield from hs.initialized_variable(1.0, name="source")
        copy = yield from hs.initialized_variable(hs.read_value(source), name="copy")
        norm = yield from hs.layers.batch_norm(1, name="norm")
        yield from hs.minimize_with(hs.momentum(0.1), first, [first])
        [slot] = [name for name, node in (yield from hs.get_state()).rendered_node_defs.items() if "_slot" in node.attr]
        others = hs.read_value((yield from hs.tensor_from_name(slot))) * hs.cast(hs.read_value(count), F)
        loss = norm([[1]], training=False) * hs.read_value(copy) * others * first
        return (yield from hs.trainable_variables(loss)), [first, copy, *norm.variables]

    found, wanted = hs.eval_build(program())
    assert names(found) == ["first", "copy", "norm/scale", "norm/offset"]
    assert found == wanted


@pytest.mark.parametrize(
    ("make", "variance"),
    [(hs.glorot_uniform, 2 / 900), (hs.glorot_normal, 2 / 900), (hs.he_uniform, 2 / 300), (hs.he_normal, 2 / 300)],
)
def test_an_initializer_has_the_variance_that_its_fans_ask_for(s, make, variance):
    x = s.run(s.perform(make([2, 3, 50, 100], seed=1)))
    assert x.var() == pytest.approx(variance, rel=0.03)
    assert abs(x.mean()) < 0.03 * variance**0.5


def test_an_initializer_takes_any_rank(s):
    shapes = [(), (0,), (3,), (0, 0)]
    assert [np.shape(x) for x in s.run(s.perform(hs.Build.traverse(hs.glorot_uniform, shapes)))] == shapes


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: hs.layers.dense(None, 2), "integer of 1 or more for its inputs"),
        (lambda: hs.layers.dense(3, 2, "relu"), "such as `relu`"),
        (lambda: hs.layers.dense(3, 2, initializer=np.ones((3, 2))), "function of a shape"),
        (lambda: hs.layers.dense(3, 2, initializer=lambda shape, dtype: 0), r"asked for float32\[3, 2\]"),
        (lambda: hs.layers.dense(3, 2, dtype=np.int32, initializer=hs.he_normal), "floats"),
        (lambda: hs.layers.dense(3, 2).map(lambda layer: layer(draw(3, 2))), "last axis of 3"),
        (lambda: hs.layers.conv2d(1, 2, [3]), "one size or two"),
        (lambda: hs.layers.conv2d(1, 2, 1).map(lambda layer: layer(draw(1, 2, 2, 2))), "last axis of 1"),
        (lambda: hs.layers.batch_norm(2, momentum=99), "momentum"),
        (lambda: hs.layers.batch_norm(2).map(lambda layer: layer(draw(3, 1))), "last axis of 2"),
        (lambda: hs.layers.layer_norm(2, epsilon=-1), "epsilon"),
        (lambda: hs.layers.rms_norm(2).map(lambda layer: layer(np.float16([1, 2]))), "needs float32"),
        (lambda: hs.layers.attention(6, 4), "equally among 4 heads"),
        (lambda: hs.layers.attention(2, 1).map(lambda layer: layer(draw(3, 2))), "batch, time"),
        (lambda: hs.layers.attention(2, 1).map(lambda layer: layer(draw(2, 3, 2), mask=[1.0] * 3)), "bool mask"),
        (lambda: hs.layers.attention(2, 1).map(lambda layer: layer(draw(2, 3, 2), mask=draw(2, 3) > 0)), "padding"),
        (lambda: hs.layers.lstm(2, 3).map(lambda layer: layer(draw(2, 4, 2), draw(2, 3))), "pair"),
        (lambda: hs.layers.gru(2, 3).map(lambda layer: layer(draw(2, 4, 2), draw(1, 3))), r"state of float32\[2, 3\]"),
        (lambda: hs.layers.gru(2, 3).map(lambda layer: layer(draw(2, 4, 2), lengths=[1])), "for each row"),
        (lambda: hs.layers.gru(2, 3).map(lambda layer: layer(draw(1, 4, 2), lengths=[0.5])), "integers"),
        (lambda: hs.he_normal([None, 2]), "every size"),
        (lambda: hs.glorot_uniform([2, 2], np.int32), "float"),
    ],
)
def test_a_mistake_is_named(mistake, words):
    with pytest.raises(hs.BuildError, match=words):
        hs.eval_build(mistake())
