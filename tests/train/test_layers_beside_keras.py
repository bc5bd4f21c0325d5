"""Each layer gives what Keras's does on the same weights, and the same gradients."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tensorflow_hs as hs

pytestmark = [pytest.mark.oracle, pytest.mark.filterwarnings("ignore:.*with a mask attached")]

RNG = np.random.default_rng(0)
X, MEMORY = np.float32(RNG.normal(size=(2, 5, 6))), np.float32(RNG.normal(size=(2, 3, 6)))
MASK = (RNG.random((2, 5, 3)) < 0.5) | (np.arange(3) == 1)


def plainly(layer, x):
    return layer(x)


def case(ours, theirs, call_ours=plainly, call_theirs=plainly):
    return ours, theirs, call_ours, call_theirs


def heads(keras):
    return keras.MultiHeadAttention(2, 3)


def recurrent(kind, parts):
    """From a given state, with a row that ends early. Its result is the outputs and then the last state."""
    start, lengths = list(np.float32(RNG.normal(size=(parts, 2, 4)))), np.array([5, 2])
    live = np.arange(5) < lengths[:, None]

    def ours(layer, x):
        outputs, state = layer(x, start if parts == 2 else start[0], lengths=lengths)
        return hs.concat([outputs, hs.stack(state if parts == 2 else [state], 1)], 1)

    def theirs(layer, x):
        ops = pytest.importorskip("keras").ops
        outputs, *state = layer(x, [*map(ops.array, start)], mask=ops.array(live))
        return ops.concatenate([outputs, ops.stack(state, 1)], 1)

    options = {"return_sequences": True, "return_state": True, "zero_output_for_mask": True}
    return case(
        lambda: getattr(hs.layers, kind)(6, 4), lambda keras: getattr(keras, kind.upper())(4, **options), ours, theirs
    )


CASES = {
    "lstm": recurrent("lstm", 2),
    "gru": recurrent("gru", 1),
    "dense": case(lambda: hs.layers.dense(6, 4, hs.tanh), lambda keras: keras.Dense(4, "tanh")),
    "conv1d": case(
        lambda: hs.layers.conv1d(6, 4, 3, hs.tanh, strides=2, padding="SAME"),
        lambda keras: keras.Conv1D(4, 3, 2, "same", activation="tanh"),
    ),
    "causal conv1d": case(
        lambda: hs.layers.conv1d(6, 4, 2, padding=(2, 0), dilations=2),
        lambda keras: keras.Conv1D(4, 2, padding="causal", dilation_rate=2),
    ),
    "layer_norm": case(
        lambda: hs.layers.layer_norm(6, epsilon=0.1), lambda keras: keras.LayerNormalization(epsilon=0.1)
    ),
    "rms_norm": case(lambda: hs.layers.rms_norm(6, epsilon=0.1), lambda keras: keras.RMSNormalization(epsilon=0.1)),
    "batch_norm": case(
        lambda: hs.layers.batch_norm(6),
        lambda keras: keras.BatchNormalization(),
        call_theirs=lambda layer, x: layer(x, training=True),
    ),
    "attention": case(lambda: hs.layers.attention(6, 2), heads, call_theirs=lambda layer, x: layer(x, x)),
    "causal attention": case(
        lambda: hs.layers.attention(6, 2),
        heads,
        lambda layer, x: layer(x, causal=True),
        lambda layer, x: layer(x, x, use_causal_mask=True),
    ),
    "masked attention to a memory": case(
        lambda: hs.layers.attention(6, 2),
        heads,
        lambda layer, x: layer(x, MEMORY, mask=MASK),
        lambda layer, x: layer(x, MEMORY, attention_mask=MASK),
    ),
}


@pytest.mark.parametrize(("ours", "theirs", "call_ours", "call_theirs"), CASES.values(), ids=CASES)
def test_values_and_gradients_are_kerass(s, tf, ours, theirs, call_ours, call_theirs):
    layer, peer, peer_x = s.perform(ours()), theirs(tf.keras.layers), tf.Variable(X)
    cotangent = np.float32(RNG.normal(size=call_theirs(peer, peer_x).shape))
    for mine, weight in zip(layer.variables, peer.trainable_weights, strict=True):
        value = np.float32(RNG.normal(scale=0.5, size=weight.shape))
        weight.assign(value)
        s.perform(hs.set_values({mine: value.reshape(mine.shape)}))
    with tf.GradientTape() as tape:
        wanted = call_theirs(peer, peer_x)
    wanted_slopes = tape.gradient(wanted, [peer_x, *peer.trainable_weights], tf.constant(cotangent))

    x = s.perform(hs.placeholder([None, None, 6]))
    y = call_ours(layer, x)
    got = s.run([y, *s.perform(hs.gradients(y * cotangent, [x, *layer.variables]))], {x: X})
    for mine, other in zip(got, [wanted, *wanted_slopes], strict=True):
        assert_allclose(mine, np.reshape(other, mine.shape), rtol=1e-4, atol=2e-5)
