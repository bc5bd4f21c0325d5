"""Tensor lists. A row makes one from arrays, and gives what it then reads from it."""

import numpy as np

import tensorflow_hs as hs
from tests.ops.case import Case, draw, raw

ROWS, ITEM = draw(3, 2), draw(2)


def op(name, outputs=None, **attrs):
    return raw(f"TensorList{name}", outputs, **attrs)


def listed(x):
    return op("FromTensor")(x, [2])


def stacked(like, *lists):
    """Squared, so that the second derivative has something to do."""
    return [hs.square(op("Stack", element_dtype=like.dtype)(items, [2])) for items in lists]


def an_old_list_keeps_its_elements(rows, item):
    old = listed(rows)
    return [*stacked(rows, op("SetItem")(old, 1, item), old), op("GetItem", element_dtype=rows.dtype)(old, 1, [2])]


def elements_that_are_not_set_are_zeros(item):
    empty = op("Reserve", element_dtype=item.dtype)([2], 2)
    items = op("SetItem", resize_if_index_out_of_bounds=True)(empty, 3, item)
    return [*stacked(item, items, hs.zeros_like(items)), op("Length")(items), op("ElementShape")(items)]


def pushed_and_popped(rows, item):
    one = op("PushBack")(raw("EmptyTensorList", element_dtype=rows.dtype)([2], -1), item)
    rest, last = op("PopBack", 2, element_dtype=rows.dtype)(listed(rows), [2])
    return stacked(rows, one, op("PushBack")(rest, last * item))


def gathered_and_scattered(rows, two):
    into = op("ScatterIntoExistingList")(listed(rows), two, [4, 0])
    fresh = [op("Scatter")(two, [2, 0], [2]), op("ScatterV2")(two, [2, 0], [2], 4)]
    return [hs.square(op("Gather", element_dtype=rows.dtype)(into, [4, 1, 4], [2])), *stacked(rows, *fresh)]


def split_and_joined(rows, two):
    pieces = op("SetItem")(op("Split")(rows, [-1, 2], np.int64([1, 0, 2])), 2, two * rows[1:])
    joined, lengths = op("ConcatV2", 2, element_dtype=rows.dtype)(pieces, [-1, 2], np.int64([]))
    return [hs.square(joined), lengths]


def an_optional(rows, item):
    value = raw("OptionalFromValue")(rows, item)
    parts = raw("OptionalGetValue", 2, output_types=(rows.dtype, item.dtype), output_shapes=((3, 2), (2,)))(value)
    return [*parts, hs.rank(raw("OptionalNone")())]


def ragged(batched):
    def there_and_back(outer, inner, values):
        packed = raw("RaggedTensorToVariant", batched_input=batched)(outer, inner, values)
        ranks = {"input_ragged_rank": 2 - batched, "output_ragged_rank": 2}
        return raw("RaggedTensorFromVariant", 3, **ranks, Tvalues=values.dtype)(packed)

    arrays = [np.int64([0, 2, 2, 3]), np.int64([0, 1, 1, 3]), ROWS]
    return Case(f"ragged_{'rows' if batched else 'whole'}", there_and_back, arrays, order=0)


CASES = [
    ragged(False),
    ragged(True),
    *[Case(f.__name__, f, [ROWS, ITEM]) for f in [an_old_list_keeps_its_elements, pushed_and_popped]],
    *[Case(f.__name__, f, [ROWS, draw(2, 2)]) for f in [gathered_and_scattered, split_and_joined]],
    Case("elements_that_are_not_set_are_zeros", elements_that_are_not_set_are_zeros, [ITEM]),
    Case("resized", lambda x: stacked(x, op("Resize")(op("Resize")(listed(x), 2), 4)), [ROWS]),
    Case("summed", lambda a, b: stacked(a, hs.add_n([listed(a), listed(b)])), [ROWS, draw(3, 2, seed=1)]),
    Case("strings", lambda x: op("GetItem", element_dtype=x.dtype)(listed(x), 0, [2]), [np.array([[b"a", b""]], "O")]),
    Case("an_optional", an_optional, [ROWS, ITEM], order=0),
]
