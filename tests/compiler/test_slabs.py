"""A batch that is cut into slabs gives what the whole batch would."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tensorflow_hs as hs
from tensorflow_hs.compiler.passes import slabs
from tests.ops.case import draw, raw

pytest.importorskip("llvmlite")

BATCH = 7


class Reversed(hs.Op):
    """The compiler cannot look inside it."""

    def infer(self, x):
        return x

    def kernel(self, x):
        return x[::-1]

    def gradient(self, dy, y, x):
        return [hs.apply(Reversed(), dy)]


def convolved(x, k):
    return hs.conv2d(x, k, strides=1, padding="SAME")


def normalised(y):
    mean, variance = hs.moments(y, [0, 1, 2])
    return (y - mean) * hs.rsqrt(variance + 1)


AFTER_A_CONVOLUTION = {
    "pools": lambda y, k: hs.max_pool(hs.relu(y), 2, 2, "VALID") + hs.avg_pool(y, 3, 2, "SAME"),
    "a dense layer": lambda y, k: hs.softmax(hs.reshape(y, [BATCH, -1]) @ draw(48, 5, dtype=np.float64)),
    "a dense layer on each pixel": lambda y, k: hs.reshape(y, [-1, 3]) @ k[0, 0],
    "stacks of matrices": lambda y, k: y @ hs.matrix_transpose(y),
    "the batch's statistics": lambda y, k: convolved(normalised(y), k),
    "the batch's maximum": lambda y, k: y / hs.reduce_max(y, 0),
    "examples that meet": lambda y, k: hs.reshape(y, [BATCH, -1]) @ hs.transpose(hs.reshape(y, [BATCH, -1])),
    "a reversed batch": lambda y, k: convolved(y[::-1] * y, k),
    "a shifted batch": lambda y, k: y[1:] * y[:-1],
    "reversed and cropped images": lambda y, k: y[:, ::-1, 1:] * y[:, :, :3],
    "one example for all": lambda y, k: y * y[2],
    "a batch that is the last axis": lambda y, k: hs.tanh(hs.reshape(y, [-1, BATCH])) * 2,
    "rows that interleave": lambda y, k: hs.tanh(hs.transpose(hs.reshape(y, [-1, BATCH]))),
    "joined channels": lambda y, k: hs.tanh(hs.concat([y, y * y], 3)),
    "mixed examples": lambda y, k: draw(BATCH, BATCH, dtype=np.float64) @ hs.reshape(y, [BATCH, -1]),
    "joined batches": lambda y, k: hs.tanh(hs.concat([y, y * y], 0)),
    "a second batch that is larger": lambda y, k: convolved(hs.concat([y, y * y], 0), k),
    "a call in between": lambda y, k: convolved(hs.apply(Reversed(), y), k) * y,
    "channels first": lambda y, k: raw(
        "MaxPool", ksize=(1, 1, 2, 2), strides=(1, 1, 1, 1), padding="VALID", data_format="NCHW"
    )(y),
}


@pytest.fixture
def tiny_slabs(monkeypatch):
    monkeypatch.setattr(slabs, "SLAB_BYTES", 1)
    monkeypatch.setattr(slabs, "LEAST_EXAMPLES", 2)


@pytest.mark.usefixtures("tiny_slabs")
@pytest.mark.parametrize("name", AFTER_A_CONVOLUTION)
def test_results_gradients_and_updates_are_those_of_the_whole_batch(name):
    def results(engine):
        with hs.open_session(engine=engine, compile="now" if engine == "auto" else "never") as s:
            x = s.perform(hs.placeholder([BATCH, 4, 4, 3], np.float64))
            k = s.perform(hs.initialized_variable(draw(3, 3, 3, 3, dtype=np.float64, seed=1)))
            y = s.perform(hs.render(AFTER_A_CONVOLUTION[name](convolved(x * 2, hs.read_value(k)), hs.read_value(k))))
            loss = hs.reduce_mean(hs.square(y - draw(*y.shape, dtype=np.float64, seed=2)))
            step = s.perform(hs.minimize_with(hs.adam(0.1), loss, [k]))
            fetches, feeds = [y, loss, k, *s.perform(hs.gradients(loss, [x, k]))], {x: draw(*x.shape, dtype=np.float64)}
            return [each for _ in range(2) for each in s.run([step, *fetches], feeds)[1:]], s.explain(fetches, feeds)

    found, code = results("auto")
    assert "float64[2, 4, 4, 3]" in code
    for got, wanted in zip(found, results("reference")[0], strict=True):
        assert_allclose(got, wanted, rtol=1e-9, atol=1e-12, strict=True)


@pytest.mark.usefixtures("tiny_slabs")
def test_a_write_that_comes_after_a_failure_does_not_happen():
    with hs.open_session(compile="now") as s:
        x, count = s.perform(hs.placeholder([BATCH, 4, 4, 1])), s.perform(hs.initialized_variable(0))
        place = hs.cast(hs.reduce_max(convolved(x, np.ones((1, 1, 1, 1), np.float32))), np.int32)
        fetches = [hs.gather([5, 6], place), s.perform(hs.assign_add(count, 1))]
        assert s.run(fetches, {x: np.ones(x.shape)}) == [6, None]
        with pytest.raises(hs.RunError, match="Gather"):
            s.run(fetches, {x: np.full(x.shape, 2)})
        assert s.run(count) == 1


def test_a_large_batch_takes_the_memory_of_one_slab():
    images = np.ones((640, 32, 32, 1), np.float32)
    with hs.open_session(compile="now") as s:
        x, k = s.perform(hs.placeholder(images.shape)), s.perform(hs.render(np.ones((1, 1, 1, 32), np.float32)))
        total = hs.reduce_sum(hs.max_pool(hs.relu(convolved(x, k)), 2, 2, "VALID"))
        (slope,) = s.perform(hs.gradients(total, [k]))
        s.explain(slope, {x: images})  # so that loading the compiler is not counted
        tracemalloc.start()
        found = s.run(slope, {x: images})
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert found.ravel().tolist() == [640 * 16 * 16] * 32
    assert peak < images.nbytes * 32 / 8
