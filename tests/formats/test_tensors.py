import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from tensorflow_hs.errors import FormatError
from tensorflow_hs.formats.limits import Allowance
from tensorflow_hs.formats.messages import new, parse, parse_text
from tensorflow_hs.formats.tensors import LAYOUTS, read_tensor, write_tensor
from tensorflow_hs.graph.attrs import key_of
from tests.formats.forging import fuzz

CODES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
shapes = hnp.array_shapes(min_dims=0, min_side=0, max_side=3)
strings = hnp.arrays(object, shapes, elements=st.binary(), fill=st.nothing())
arrays = hnp.arrays(st.sampled_from(CODES), shapes) | strings


def read(dtype, size, values):
    text = f"dtype: {dtype} tensor_shape {{ dim {{ size: {size} }} }} {values}"
    return read_tensor(parse_text("TensorProto", text), Allowance())


@fuzz
@given(arrays)
def test_an_array_comes_back_bit_for_bit(array):
    back = read_tensor(parse("TensorProto", write_tensor(array).SerializeToString()), Allowance())
    assert key_of(back) == key_of(array)


def test_a_constant_array_is_written_as_one_value():
    assert write_tensor(np.ones((1000, 1000))).ByteSize() < 40
    assert write_tensor(np.array([0.0, -0.0])).tensor_content == bytes(15) + b"\x80"


@pytest.mark.parametrize(
    ("dtype", "values", "expected"),
    [
        ("DT_FLOAT", "float_val: [1, 2]", [1, 2, 2]),
        ("DT_INT8", "int_val: -3", [-3, -3, -3]),
        ("DT_INT64", "", [0, 0, 0]),
        ("DT_HALF", "half_val: 15360", [1, 1, 1]),
        ("DT_COMPLEX64", "scomplex_val: [1, 2, 3, 4]", [1 + 2j, 3 + 4j, 3 + 4j]),
        ("DT_STRING", "string_val: ['a', 'b']", [b"a", b"b", b"b"]),
        ("DT_STRING", "", [b"", b"", b""]),
        ("DT_STRING", r"tensor_content: '\001\000\002abc'", [b"a", b"", b"bc"]),
    ],
)
def test_a_short_list_repeats_its_last_value(dtype, values, expected):
    assert read(dtype, 3, values).tolist() == expected


@pytest.mark.parametrize(
    ("dtype", "size", "values", "cause"),
    [
        ("DT_FLOAT", 1, "float_val: [1, 2]", "too many"),
        ("DT_FLOAT", 2, "tensor_content: 'abcd'", "needs 8 bytes, but has 4"),
        ("DT_FLOAT", -1, "", "known in full"),
        ("DT_FLOAT", -2, "", "negative"),
        ("DT_COMPLEX64", 1, "scomplex_val: 1", "imaginary"),
        ("DT_FLOAT", 10**12, "", "limit"),
        ("DT_STRING", 10**7, f"string_val: '{'x' * 200}'", "limit"),
        ("DT_STRING", 10**12, "tensor_content: 'abc'", "past the end"),
    ],
)
def test_a_tensor_that_makes_no_sense_is_refused(dtype, size, values, cause):
    with pytest.raises(FormatError, match=cause):
        read(dtype, size, values)


@fuzz
@given(
    st.sampled_from(list(LAYOUTS)),
    st.lists(st.integers(-1, 3) | st.integers(-(2**63), 2**63 - 1), max_size=4),
    st.binary(max_size=8),
    st.lists(st.integers(-(2**31), 2**31 - 1), max_size=4),
)
def test_any_tensor_is_read_in_its_shape_or_refused(dtype, sizes, content, ints):
    shape = {"dim": [{"size": size} for size in sizes]}
    proto = new("TensorProto", dtype=dtype, tensor_shape=shape, tensor_content=content, int_val=ints, half_val=ints)
    with contextlib.suppress(FormatError):
        assert read_tensor(proto, Allowance(10_000)).shape == tuple(sizes)


@pytest.mark.oracle
@fuzz
@given(arrays)
def test_tensorflow_agrees_both_ways(tf, array):
    dtype = tf.as_dtype(array.dtype)
    parsed = tf.io.parse_tensor(write_tensor(array).SerializeToString(), dtype)
    assert key_of(np.asarray(parsed.numpy(), array.dtype)) == key_of(array)
    theirs = tf.io.serialize_tensor(tf.constant(array, dtype)).numpy()
    np.testing.assert_array_equal(read_tensor(parse("TensorProto", theirs), Allowance()), array, strict=True)
