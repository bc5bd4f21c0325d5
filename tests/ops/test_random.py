import json
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tensorflow_hs as hs
from tensorflow_hs.engines.tiering import without_machine_code
from tensorflow_hs.running.streams import Streams

NOTHING = hs.Build.from_value(None)
every_draw = pytest.mark.parametrize(
    "make",
    [
        lambda **options: hs.random_uniform([40], **options),
        lambda **options: hs.random_uniform([40], 1, 1000, np.int32, **options),
        lambda **options: hs.random_normal([40], 1, 2, **options),
        lambda **options: hs.truncated_normal([40], **options),
        lambda **options: hs.dropout(hs.ones([40]), 0.5, **options),
    ],
    ids=["uniform", "integers", "normal", "truncated", "dropout"],
)


def draws(action, prelude=NOTHING, **options):
    with hs.open_session(**options) as s:
        s.run(s.perform(prelude) or [])
        x = s.perform(action)
        return [s.run(x).tolist() for _ in range(3)]


@every_draw
def test_each_run_and_each_unseeded_session_draws_anew(make):
    first, second, _ = draws(make())
    assert second != first != draws(make())[0]


@every_draw
def test_a_seed_gives_the_same_numbers_on_every_engine(make):
    wanted = draws(make(), seed=-1, engine="reference")
    assert wanted == draws(make(), seed=-1) != draws(make(), seed=1)
    with without_machine_code():
        assert draws(make(), seed=-1, compile="now") == wanted


@every_draw
def test_an_op_with_its_own_seed_repeats_even_beside_a_twin(make):
    assert draws(make(seed=0)) == draws(make(seed=0), hs.Build.sequence([make()])) != draws(make(seed=2**70 + 1))


@every_draw
def test_unrelated_ops_change_no_numbers(make):
    others = hs.Build.sequence([hs.no_op(), hs.random_uniform([41]), hs.with_name_scope("other", make())])
    assert draws(make(), seed=1) == draws(make(), others, seed=1)
    assert draws(make(name="named"), seed=1) == draws(make(name="named"), hs.Build.sequence([make()]), seed=1)


@every_draw
def test_twins_are_two_nodes_with_two_streams(s, make):
    first, second = s.run(s.perform(hs.Build.replicate(2, make())))
    assert first.tolist() != second.tolist()


def test_a_node_draws_once_in_a_run(s):
    x = s.perform(hs.random_normal([3], 1, 2))
    assert not s.run(x - x).any()


def normal(x):
    return (1 + math.erf(x / math.sqrt(2))) / 2


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(
    ("make", "share_below"),
    [
        (hs.random_uniform, lambda x: min(max(x - 1, 0), 1)),
        (hs.random_normal, lambda x: normal((x - 1) / 2)),
        (hs.truncated_normal, lambda x: min(max((normal((x - 1) / 2) - normal(-2)) / (normal(2) - normal(-2)), 0), 1)),
    ],
)
def test_numbers_follow_their_distribution(s, make, share_below, dtype):
    x = s.run(s.perform(make([200, 200], 1, np.sqrt(4), dtype, seed=1)))
    marks = np.linspace(-4, 6, 51)
    assert x.dtype == dtype
    assert_allclose([np.mean(x < mark) for mark in marks], [share_below(mark) for mark in marks], atol=0.012)


def test_the_upper_bound_is_never_drawn(s):
    assert s.run(s.perform(hs.random_uniform([50_000], dtype=np.float16, seed=1))).max() < 1
    assert set(s.run(s.perform(hs.random_uniform(500, -2, 2, np.int64, seed=1))).tolist()) == {-2, -1, 0, 1}


def test_dropout_scales_what_it_keeps_and_its_gradient_has_the_same_mask(s):
    x, rate = s.perform(hs.render(hs.ones([100, 100]))), s.perform(hs.placeholder([]))
    y = s.perform(hs.dropout(x, rate, seed=1))
    [slope] = s.perform(hs.gradients(y, [x]))
    values, slopes = s.run((y, slope), {rate: 0.75})
    assert set(values.ravel().tolist()) == {0, 4}
    assert values.mean() == pytest.approx(1, abs=0.06)
    assert np.array_equal(values, slopes)
    assert (s.run(y, {rate: 0}) == 1).all()


def test_dropout_drops_whole_rows_by_its_noise_shape_and_infinities_too(s):
    y = s.run(s.perform(hs.dropout(hs.fill([50, 2], np.inf), 0.5, [50, 1], seed=1)))
    assert set(map(tuple, y.tolist())) == {(0, 0), (np.inf, np.inf)}


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (hs.random_uniform([2], dtype=np.int32), "maxval"),
        (hs.random_uniform([2], 3, 3, np.int32), "minval < maxval"),
        (hs.random_uniform([2], 0, 3, np.uint8), "int32 or int64"),
        (hs.random_uniform([2], 0, 2.5, np.int32), "without loss"),
        (hs.random_normal([2], dtype=np.int32), "RandomStandardNormal draws floats"),
        (hs.random_normal([None, 2]), "sizes of 0 or more"),
        (hs.random_normal([2], seed=1.5), "seed is an integer"),
        (hs.dropout([1.0], 1), "less than 1"),
        (hs.dropout([1.0], [0.5]), "a rate of rank 0"),
        (hs.dropout([1], 0.5), "dropout needs a float"),
        (hs.dropout([1.0], 0.5, [3]), "cannot broadcast"),
    ],
)
def test_a_mistake_is_named(mistake, words):
    with pytest.raises(hs.BuildError, match=words):
        hs.eval_build(mistake)


def test_bounds_that_are_fed_are_checked(s):
    high = s.perform(hs.placeholder([], np.int32))
    with pytest.raises(hs.RunError, match="minval < maxval"):
        s.run(s.perform(hs.random_uniform([2], 0, high, np.int32)), {high: 0})


@pytest.mark.parametrize("damage", [{"begun": 3}, {"streams": {"kind": [{"state": 1}]}}, {"streams": {"kind": 1}}])
def test_a_damaged_state_is_a_format_error(damage):
    state = json.loads(json.dumps(Streams(1).state([])))
    with pytest.raises(hs.FormatError, match="random numbers"):
        Streams.from_state(state | damage, [])
