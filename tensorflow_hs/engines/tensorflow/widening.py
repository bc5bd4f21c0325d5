"""TensorFlow lacks kernels for some dtypes that ours take. Such an op runs in a wider dtype, between two casts."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from tensorflow_hs.errors import extra

with extra("tensorflow"):
    import tensorflow as tf
    from tensorflow.python.framework import kernels

_WIDER = {
    **dict.fromkeys([tf.bool, tf.int8, tf.uint8, tf.int16, tf.uint16], (tf.int32, tf.int64)),
    **dict.fromkeys([tf.int32, tf.uint32], (tf.int64,)),
    tf.float16: (tf.float32, tf.float64),
    tf.float32: (tf.float64,),
    tf.complex64: (tf.complex128,),
}
_FAILING = {("Range", tf.float16), ("Where", tf.float16)}  # these kernels are registered, and refuse to run


def create_widened(graph: Any, op_type: str, inputs: Sequence[Any], name: str, attrs: Mapping[str, Any]) -> list[Any]:
    """The op, and then one with its outputs in their own dtypes, if it had to change those."""
    signature = graph.op_def_for_type(op_type)
    given = {key: tf.as_dtype(value.type) for key, value in attrs.items() if value.HasField("type")}
    wider = _stand_ins(op_type, tuple(given.items()))

    def cast(tensors: Sequence[Any], arguments: Any, dtypes: Mapping[str, Any]) -> list[Any]:
        """Sizes and indices may be of any integer dtype here, and some of TensorFlow's are int32 alone."""
        places = [x for x in arguments for _ in range(attrs[x.number_attr].i if x.number_attr in attrs else 1)]
        found = list(tensors)
        for at, (x, place) in enumerate(zip(tensors, places)):
            if place.type_attr in wider:
                found[at] = tf.cast(x, dtypes[place.type_attr])
            elif place.type == tf.int32.as_datatype_enum and x.dtype.is_integer:
                found[at] = tf.cast(x, tf.int32)
        return found

    changes = {key: tf.compat.v1.AttrValue(type=dtype.as_datatype_enum) for key, dtype in wider.items()}
    op = graph.create_op(op_type, cast(inputs, signature.input_arg, wider), name=name, attrs={**attrs, **changes})
    if not any(x.type_attr in wider for x in signature.output_arg):
        return [op]
    return [op, tf.identity_n(cast(op.outputs, signature.output_arg, given), name=f"{name}/narrowed")[0].op]


@functools.cache
def _stand_ins(op_type: str, given: tuple[tuple[str, Any], ...]) -> dict[str, Any]:
    """The type attributes that must change for the CPU to have a kernel. None do if that cannot help."""
    declared = tf.Graph().op_def_for_type(op_type).attr
    found = kernels.get_registered_kernels_for_op(op_type).kernel
    limits = [[*declared, *kernel.constraint] for kernel in found if kernel.device_type in ("CPU", "DEFAULT")]
    for choice in itertools.product(*[[dtype, *_WIDER.get(dtype, ())] for _, dtype in given]):
        chosen = {key: dtype for (key, _), dtype in zip(given, choice)}
        is_sound = not any((op_type, dtype) in _FAILING for dtype in choice)
        if is_sound and any(all(_allows(limit, chosen) for limit in each) for each in limits):
            return {key: chosen[key] for key, dtype in given if chosen[key] != dtype}
    return {}


def _allows(limit: Any, chosen: Mapping[str, Any]) -> bool:
    allowed = limit.allowed_values.list.type
    return limit.name not in chosen or not allowed or chosen[limit.name].as_datatype_enum in allowed
