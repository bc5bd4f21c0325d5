"""`tf.train.Example`, the record that most of TensorFlow's data sets are made of: flat lists, by name."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from tensorflow_hs.errors import DTypeError, Error, FormatError
from tensorflow_hs.formats.files import explained
from tensorflow_hs.formats.messages import Message, new, parse, serialize
from tensorflow_hs.graph.dtypes import FLOAT32, INT64, STRING, Array, as_array
from tensorflow_hs.monad.action import describe

_DTYPES = {"bytes_list": STRING, "float_list": FLOAT32, "int64_list": INT64}
_FIELDS = {"O": "bytes_list", "f": "float_list", **dict.fromkeys("biu", "int64_list")}


def values_of(feature: Message) -> Array | None:
    """The list that a `Feature` holds, if it holds one."""
    if (field := feature.WhichOneof("kind_case")) is None:
        return None
    values = getattr(feature, field).value
    return np.fromiter(values, _DTYPES[field], len(values))


def decode_example(record: bytes) -> dict[str, Array]:
    """The features of a `tf.train.Example`, each as a flat array of float32, int64 or bytes.

    The record holds no shapes, so reshape what you know to be a matrix. A feature with no list is an empty float32.

    Args:
        record: The bytes of one example, such as `read_records` gives.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.decode_example(hs.encode_example({"label": 7, "word": "seven"}))
        {'label': array([7]), 'word': array([b'seven'], dtype=object)}
    """
    with explained("Cannot decode the example:"):
        if not isinstance(record, bytes | bytearray | memoryview):
            raise FormatError(f"it must be bytes, but got {describe(record)}.")
        example = parse("Example", bytes(record))
        size = example.ByteSize()
        example.DiscardUnknownFields()
        if example.ByteSize() != size:
            raise FormatError("it is another kind of message, such as a SequenceExample.")
    found = {key: values_of(feature) for key, feature in sorted(example.features.feature.items())}
    return {key: np.zeros(0, FLOAT32) if values is None else values for key, values in found.items()}


def encode_example(features: Mapping[str, object]) -> bytes:
    """The bytes of a `tf.train.Example`, to give to `write_records` or to a model that parses examples.

    Args:
        features: Numbers, strings, or lists or arrays of them, by name. Each is flattened. Floats are stored as
            float32, integers and bools as int64, and a `str` as UTF-8.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.decode_example(hs.encode_example({"pixels": [[0.0, 0.5], [1.0, 0.5]]}))
        {'pixels': array([0. , 0.5, 1. , 0.5], dtype=float32)}
    """
    if not isinstance(features, Mapping) or not all(isinstance(key, str) for key in features):
        raise FormatError(f"An example is a dict from names to data, but got {describe(features)}.")
    example = new("Example", features={})
    for key, data in features.items():
        try:
            example.features.feature[key].CopyFrom(_feature(data))
        except (Error, UnicodeError) as error:
            reason = error.message if isinstance(error, Error) else error
            raise FormatError(f"Cannot encode the feature {key!r}: {reason}") from None
    with explained("Cannot encode the example:"):
        return serialize(example)


def _feature(data: object) -> Message:
    try:
        array = as_array(data)
    except DTypeError:  # Python's integers are int32 unless they are asked to be more.
        array = as_array(data, INT64)
    if (field := _FIELDS.get(array.dtype.kind)) is None:
        raise FormatError(f"an example holds real numbers and strings, but this is {array.dtype}.")
    return new("Feature", **{field: {"value": as_array(array, _DTYPES[field]).ravel().tolist()}})
