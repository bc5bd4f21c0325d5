import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tensorflow_hs as hs
from tensorflow_hs.formats.messages import parse

RNG = np.random.default_rng(0)


def values(s, action):
    return parse("Summary", s.run(s.perform(action))).value


def pixels(value):
    imread = pytest.importorskip("matplotlib.image").imread
    return np.rint(imread(io.BytesIO(value.image.encoded_image_string)) * 255)


def test_the_merged_summary_holds_each_one_once_and_in_order(s):
    x = s.perform(hs.placeholder([]))
    loss = hs.scalar_summary("loss", x)
    merged = s.perform(loss.then(hs.scalar_summary(["a", "é"], [1, 0])).then(loss).then(hs.merge_all_summaries()))
    found = parse("Summary", s.run(merged, {x: 0.5})).value
    assert [(value.tag, value.simple_value) for value in found] == [("loss", 0.5), ("a", 1), ("é", 0)]


def test_with_no_summaries_the_merged_one_is_empty(s):
    assert s.run(s.perform(hs.merge_all_summaries())) == b""


def test_a_tag_used_twice_is_an_error(s):
    with pytest.raises(hs.RunError, match="loss"):
        values(s, hs.scalar_summary("loss", 1).then(hs.scalar_summary("loss", 2)).then(hs.merge_all_summaries()))


def test_a_histogram_counts_each_value_below_its_limit(s):
    data = np.array([-2.0, 0.0, 1.0, 1.0, 1e30])
    [value] = values(s, hs.histogram_summary("w", data))
    histogram = value.histo
    assert (histogram.min, histogram.max, histogram.num) == (-2, 1e30, 5)
    assert np.cumsum(histogram.bucket).tolist() == [(data < limit).sum() for limit in histogram.bucket_limit]
    assert len(histogram.bucket) < 10


@pytest.mark.numpy_engines
def test_a_histogram_of_a_nan_names_its_tag(s):
    with pytest.raises(hs.RunError, match=r"NaN.*'weights'"):
        values(s, hs.histogram_summary("weights", [1.0, np.nan]))


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_bytes_are_shown_as_they_are(s, channels):
    images = RNG.integers(0, 256, (4, 2, 3, channels), np.uint8)
    found = values(s, hs.image_summary("x", images, max_images=2))
    assert [value.tag for value in found] == ["x/image/0", "x/image/1"]
    assert_array_equal(pixels(found[1]), images[1].squeeze())


@pytest.mark.parametrize(
    ("row", "shown"), [([0, 1, 2], [0, 127, 255]), ([-1, 0, 1], [1, 128, 255]), ([0, 0, np.nan], [0, 0, 255])]
)
def test_floats_are_scaled_to_fill_the_range(s, row, shown):
    [value] = values(s, hs.image_summary("x", np.float32(row).reshape(1, 1, 3, 1), max_images=1))
    assert (value.tag, pixels(value).tolist()) == ("x/image", [shown])


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (lambda: hs.scalar_summary("x", [1.0, 2.0]), "one number for each tag"),
        (lambda: hs.scalar_summary(1.0, "x"), "string"),
        (lambda: hs.histogram_summary(["x"], [1.0]), "a tag of rank 0"),
        (lambda: hs.image_summary("x", np.zeros((8, 8))), "batch, height, width, channels"),
        (lambda: hs.image_summary("x", np.zeros((1, 8, 8, 2))), "1, 3 or 4 channels"),
        (lambda: hs.image_summary("x", np.zeros((1, 8, 8, 1), int)), "uint8 or float"),
        (lambda: hs.image_summary("x", np.zeros((1, 8, 8, 1)), max_images=0), "max_images"),
    ],
)
def test_a_summary_of_the_wrong_thing_is_refused_as_it_is_built(action, cause):
    with pytest.raises(hs.BuildError, match=cause):
        hs.eval_build(action())


@pytest.mark.oracle
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.uint8])
def test_tensorflow_runs_our_summaries_to_the_same_result(tf, s, dtype):
    data = (RNG.normal(size=(3, 5, 6, 3)) * 40).astype(np.float32)
    data[1] = abs(data[1])
    data = (abs(data) if dtype is np.uint8 else data).astype(dtype)
    images = data.copy()
    images[2, 0, 0, 1] = 0 if dtype is np.uint8 else np.inf
    summaries = [
        hs.scalar_summary("s", data[0, 0, 0, 0]),
        hs.histogram_summary("h", data),
        hs.histogram_summary("empty", data[:0]),
        hs.image_summary("i", images),
    ]
    merged = hs.Build.sequence(summaries).then(hs.merge_all_summaries(name="all"))
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(hs.as_graph_def(merged).to_bytes()), name="")
        theirs = parse("Summary", session.run("all:0")).value
    for our, their in zip(values(s, merged), theirs, strict=True):
        if our.HasField("image"):
            assert_array_equal(pixels(our), pixels(their))
            our.image.encoded_image_string = their.image.encoded_image_string
        if our.HasField("histo"):
            assert_allclose([our.histo.sum, our.histo.sum_squares], [their.histo.sum, their.histo.sum_squares])
            our.histo.sum, our.histo.sum_squares = their.histo.sum, their.histo.sum_squares
        assert our == their
