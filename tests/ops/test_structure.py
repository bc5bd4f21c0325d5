"""Indexing against numpy's, and the errors of the ops that move elements. The op table has the ordinary cases."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal

import tensorflow_hs as hs
from tests.ops.case import raw

GRID = np.arange(6, dtype=np.float32).reshape(2, 3)
IMAGE = np.zeros((1, 3, 4, 2), np.float32)


@given(st.data(), arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=4))
def test_an_index_means_what_it_does_in_numpy(data, shape):
    x = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    indices = arrays.basic_indices(shape, allow_newaxis=True)
    if x.size and shape:
        indices |= arrays.integer_array_indices(shape, result_shape=arrays.array_shapes(max_side=2))
    index = data.draw(indices)
    assert_array_equal(hs.run_session(hs.run(hs.constant(x)[index])), x[index], strict=True)


BAD_INDICES = [
    (lambda i: hs.gather(GRID, i), [0, 2], "GatherV2.* index 2 at \\[1\\]"),
    (lambda i: hs.gather(GRID, i), -1, "GatherV2.* index -1"),
    (lambda i: hs.constant(GRID)[i], [-3], "GatherV2.* out of bounds"),
    (lambda i: hs.constant(GRID)[0, i], 3, "StridedSlice.* out of bounds"),
    (lambda i: hs.gather_nd(GRID, i), [[0, 3]], "GatherNd.* coordinate 3"),
    (lambda i: hs.scatter_nd(i, [1.0], [2]), [[-1]], "ScatterNd.* coordinate -1"),
    (lambda i: hs.slice(GRID, i, [1, 2]), [0, 2], "Slice.* out of bounds"),
    (lambda i: hs.sparse_to_dense(i, [4], 1.0), [2, 1], "SparseToDense.* out of order"),
    (lambda i: hs.unsorted_segment_sum(GRID, i, 2), [0, 2], "UnsortedSegmentSum.* segment id 2"),
    (lambda i: hs.segment_sum(GRID, i), [1, 0], "SegmentSum.* sorted"),
    (lambda i: hs.sparse_segment_sum(GRID, i, [0]), [2], "SparseSegmentSum.* index 2"),
    (lambda i: hs.dynamic_partition(GRID, i, 2), [0, 2], "DynamicPartition.* partition 2"),
    (lambda i: hs.dynamic_stitch([i], [GRID]), [0, -1], "DynamicStitch.* index -1"),
    (lambda i: hs.embedding_lookup([GRID, GRID], i), [4], "GatherV2.* out of bounds"),
    (lambda i: hs.reverse_sequence(GRID, i), [1, 4], "ReverseSequence.* lengths from 0 to 3"),
    (lambda i: hs.transpose(GRID, i), [0, 0], "Transpose.* twice"),
    (lambda i: hs.reshape(GRID, i), [4, -1], "Reshape.* 6 elements"),
]


@pytest.mark.parametrize(("make", "indices", "message"), BAD_INDICES, ids=[row[2] for row in BAD_INDICES])
def test_a_bad_index_that_is_fed_names_its_op(s, make, indices, message):
    fed = s.perform(hs.placeholder(np.shape(indices), np.int32))
    with pytest.raises(hs.RunError, match=message):
        s.run(make(fed), {fed: indices})


BUILD_ERRORS = [
    (lambda: hs.constant(GRID)[0, 0, 0], "3 indices"),
    (lambda: hs.constant(GRID)[0.5], "An index holds integers"),
    (lambda: hs.constant(GRID)[::0], "step of 0"),
    (lambda: hs.constant(GRID)[GRID > 0, 0], "A mask must be the whole index"),
    (lambda: hs.concat([]), "at least one tensor"),
    (lambda: hs.concat([GRID, GRID.T]), "ConcatV2 cannot join"),
    (lambda: hs.split(GRID, 2, axis=1), "Split cannot cut"),
    (lambda: hs.split(GRID, [1, 1], axis=1), "SplitV cannot cut"),
    (lambda: hs.squeeze(GRID, 0), "Squeeze cannot drop axis 0"),
    (lambda: hs.expand_dims(GRID, 3), "ExpandDims got axis 3"),
    (lambda: hs.pad(GRID, [[0, -1], [0, 0]]), "Pad needs margins of 0 or more"),
    (lambda: hs.pad(GRID, 2, "reflect"), "MirrorPad cannot mirror"),
    (lambda: hs.pad(GRID, 1, "wrap"), "needs the mode"),
    (lambda: hs.tile(GRID, [2]), "Tile needs a multiple for each axis"),
    (lambda: hs.one_hot([0], -1), "OneHot needs a depth of 0 or more"),
    (lambda: hs.range(3, 0), "Range cannot get from 3 to 0"),
    (lambda: hs.space_to_batch_nd(IMAGE, [2], [[0, 0]]), "SpaceToBatchND needs a padded size that 2 divides"),
    (lambda: hs.batch_to_space_nd(IMAGE, hs.unique([1])[0], [[0, 0]]), "known number of block sizes"),
    (lambda: hs.depth_to_space(IMAGE, 2), "DepthToSpace needs a number of channels"),
]


@pytest.mark.parametrize(("make", "message"), BUILD_ERRORS, ids=[row[1] for row in BUILD_ERRORS])
def test_a_bad_argument_is_refused_as_the_op_is_made(make, message):
    with pytest.raises(hs.BuildError, match=message):
        make()


def test_no_labels_take_no_memory_however_many_classes(s):
    assert s.run(raw("OneHot")(np.int32([]), np.int64(2**50), 1, 0)).shape == (0, 2**50)


def test_an_imported_check_that_fails_says_why(s):
    shown = map(hs.constant, [False, b"too big:", [1, 2, 3, 4]])
    with pytest.raises(hs.RunError, match=r"Assert.* \[too big:\] \[1 2 3\.\.\.\]"):
        s.run(s.perform(hs.build_op(hs.op_def("Assert"), *shown, result=hs.ControlNode)))
    with pytest.raises(hs.RunError, match=r"CheckNumerics.* NaN: the loss"):
        s.run(raw("CheckNumerics", message="the loss")(np.nan))
