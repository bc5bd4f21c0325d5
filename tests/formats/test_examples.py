import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tensorflow_hs as hs
from tensorflow_hs.formats.examples import decode_example, encode_example

GIVEN = {"x": np.float64([[1, 2], [3, 4]]), "id": [2**40, -1], "on": True, "text": ["é", "a\0"], "no": np.int8([])}
FLAT = {
    "id": np.int64([2**40, -1]),
    "no": np.int64([]),
    "on": np.int64([1]),
    "text": np.array([b"\xc3\xa9", b"a\0"], object),
    "x": np.float32([1, 2, 3, 4]),
}


def test_features_come_back_flat_in_the_three_dtypes_of_an_example():
    found = decode_example(encode_example(GIVEN))
    assert list(found) == list(FLAT)
    for key, array in FLAT.items():
        assert_array_equal(found[key], array, strict=True)


@pytest.mark.oracle
def test_tensorflow_parses_what_is_encoded(tf):
    wanted = {key: tf.io.FixedLenFeature(x.shape, tf.as_dtype(x.dtype)) for key, x in FLAT.items() if x.size}
    for key, found in tf.io.parse_single_example(encode_example(GIVEN), wanted).items():
        assert_array_equal(found.numpy(), FLAT[key], strict=True)


@pytest.mark.parametrize("data", [1j, np.uint64([2**63]), 2**70, [[1], [2, 3]], [1, "a"], None, "\ud800"])
def test_a_feature_that_an_example_cannot_hold_is_named(data):
    with pytest.raises(hs.FormatError, match="feature 'bad'"):
        encode_example({"good": 1, "bad": data})


@pytest.mark.parametrize("record", [b"\x0a\x05a", b"\x12\x02\x0a\x00", "text"], ids=["cut", "sequence", "str"])
def test_what_is_no_example_is_refused(record):
    with pytest.raises(hs.FormatError, match="Cannot decode"):
        decode_example(record)
