"""Ops that take indices are compiled, with the same results and the same errors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tensorflow_hs as hs
from tensorflow_hs.testing.engines import session_on
from tests.ops.case import draw

PICKS = {
    "rows": hs.gather,
    "columns": lambda x, at: hs.gather(x, at, 2),
    "for each of a batch": lambda x, at: hs.gather(x, at, 2, batch_dims=1),
    "one place": lambda x, at: x[at[0, 0] - 3, 2::-1, at[1, 1]],
    "a box": lambda x, at: hs.slice(x, [0, at[0, 0], 1], [-1, 2, 2]),
    "coordinates": hs.gather_nd,
    "adding at coordinates": lambda x, at: hs.tensor_scatter_nd_add(x, at, x[:, 0] * 2),
    "replacing one row": lambda x, at: hs.tensor_scatter_nd_update(x, at[:1], x[:1, 1] * 2),
    "segments": lambda x, at: hs.unsorted_segment_sum(x[:, :2], at - 1, 2),
    "labels": lambda x, at: hs.sparse_softmax_cross_entropy_with_logits(labels=at[:, 0], logits=x[:, 0, :3]),
    "a divisor": lambda x, at: x[:, :2, 0] * hs.cast(17 // (at - 9) + 17 % (at - 9), x.dtype),
}


@pytest.mark.parametrize("engine", ["hot-numpy", pytest.param("hot", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", PICKS)
def test_values_gradients_and_errors_are_the_reference_engines(name, engine):
    def results(engine):
        with session_on(engine) as s:
            x, at = s.perform(hs.placeholder([3, 4, 5])), s.perform(hs.placeholder([3, 2], np.int32))
            y = s.perform(hs.render(PICKS[name](x, at)))
            fetches = [y, *s.perform(hs.gradients(y * y, [x]))]
            with pytest.raises(hs.RunError) as error:
                s.run(fetches, {x: draw(3, 4, 5), at: [[9, 0], [2, 1], [1, 1]]})
            feeds = {x: draw(3, 4, 5), at: [[2, 0], [2, 1], [1, 1]]}
            assert engine != "hot" or "= kernel" not in s.explain(y if name == "a box" else fetches, feeds)
            return error.value.message, s.run(fetches, feeds)

    (message, found), (wanted_message, wanted) = results(engine), results("reference")
    assert message == wanted_message
    for got, each in zip(found, wanted):
        assert_allclose(got, each, 1e-5, 1e-6, strict=True)


@pytest.mark.parametrize("engine", ["hot-numpy", "hot"])
def test_many_rows_in_one_segment_lose_no_digits(engine):
    ids = np.int32([3, 0, -1, 3] * 50_000)
    with session_on(engine) as s:
        x = s.perform(hs.placeholder([len(ids), 3]))
        found = s.run(hs.unsorted_segment_sum(x, ids, 5), {x: np.full(x.shape, 0.1, np.float32)})
    assert_allclose(found, np.outer([5000, 0, 0, 10_000, 0], np.ones(3)), 1e-6)
