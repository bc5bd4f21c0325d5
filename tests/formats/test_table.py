import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensorflow_hs.errors import FormatError
from tensorflow_hs.formats import table
from tensorflow_hs.formats.messages import parse
from tests.formats.forging import block_of, damaged, fuzz, table_of, varint

PAIRS = [(b"", b"header"), (b"a", b""), (b"ab", bytes(300))]
NO_RESTARTS = bytes(4)


def test_a_key_continues_the_one_before_it():
    block = b"\0\3\1cat1" + b"\2\2\1rt2" + NO_RESTARTS
    assert list(table.entries(table_of(block))) == [(b"cat", b"1"), (b"cart", b"2")]


def test_a_compressed_block_is_read():
    block = b"\x0f" + b"\x14\0\1\x07kab" + b"\x05\2" + b"\x0c" + NO_RESTARTS  # "ab", then five bytes from two back.
    assert list(table.entries(table_of(block, b"\1"))) == [(b"k", b"abababa")]


def test_a_small_table_cannot_stand_for_a_huge_one():
    with pytest.raises(FormatError, match="overlap"):
        list(table.entries(table_of(block_of(PAIRS), times=2)))
    long_keys = b"\0" + varint(1000) + b"\0" + bytes(1000) + (varint(1000) + b"\0\0") * 1000 + NO_RESTARTS
    with pytest.raises(FormatError, match="shares more"):
        list(table.entries(table_of(long_keys)))


@fuzz
@given(damaged(table_of(block_of(PAIRS))))
def test_damage_never_gives_a_wrong_entry(data):
    with contextlib.suppress(FormatError):
        assert list(table.entries(data)) == PAIRS


@fuzz
@given(damaged(block_of(PAIRS)) | st.binary(), st.sampled_from([b"\0", b"\1", b"\2"]))
def test_any_block_is_read_in_proportion_or_refused(block, compression):
    with contextlib.suppress(FormatError):
        assert sum(len(value) for _, value in table.entries(table_of(block, compression))) <= 22 * len(block)


@pytest.mark.oracle
def test_snappy_is_undone_as_tensorflow_does_it(tf):
    rng = np.random.default_rng(0)
    data = np.concatenate([rng.integers(0, top, 5000) for top in (1, 2, 256, 4)] * 2).astype(np.uint8)
    variant = tf.raw_ops.CompressElement(components=[tf.constant(data)])
    cursor = table.Cursor(parse("TensorProto", tf.io.serialize_tensor(variant).numpy()).tensor_content)
    element = parse("VariantTensorDataProto", cursor.take(cursor.varint())).metadata
    packed = pytest.importorskip("tensorflow.core.framework.dataset_pb2").CompressedElement.FromString(element).data
    assert len(packed) < data.size
    assert table.unsnappy(packed) == data.tobytes()
