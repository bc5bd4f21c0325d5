"""The structural and plumbing op types that only imported graphs have."""

import numpy as np

import tensorflow_hs as hs
from tensorflow_hs.graph.shapes import Dims
from tests.ops.case import Case, draw, raw
from tests.ops.table.gathers import NONE, ROWS, SORTED, WHOLE
from tests.ops.table.structure import CUBE, EMPTY, GRID, SCALAR, WORDS, ints

ALIGNMENTS = ["RIGHT_LEFT", "LEFT_RIGHT", "RIGHT_RIGHT"]
PICKS, FREE = ints([1, 0, 1, 1, 0]), ints(-1)


def row(op_type, name, arrays, outputs=None, order=2, **attrs):
    return Case(f"{op_type}_{name}", raw(op_type, outputs, **attrs), arrays, order=order)


def set_band(op_type, name, arrays, k, **attrs):
    """TensorFlow's shape rule refuses a band unless it knows every size of the matrices."""
    op, sizes = raw(op_type, **attrs), arrays[0].shape
    return Case(f"{op_type}_{name}", lambda x, band: op(hs.reshape(x, sizes), band, k), arrays)


@hs.Build.do
def asserted(condition, x):
    check = yield from hs.build_op(hs.op_def("Assert"), condition, x, "why", result=hs.ControlNode)
    return (yield from hs.with_control_dependencies([check], hs.render(hs.identity(x))))


CASES = [
    *[row(op_type, "float", [GRID]) for op_type in ["Snapshot", "DeepCopy", "GuaranteeConst"]],
    row("IdentityN", "mixed", [GRID, WORDS, SCALAR], 3, T=(GRID.dtype, WORDS.dtype, SCALAR.dtype)),
    row("PreventGradient", "float", [GRID], order=0),
    row("Print", "float", [GRID, WORDS], first_n=0),
    row("EnsureShape", "partial", [GRID], shape=Dims((None, 3))),
    row("PlaceholderWithDefault", "partial", [GRID], shape=Dims((None, 3))),
    row("PlaceholderWithDefault", "unknown", [ints([2, 3])]),
    *[row(op_type, "finite", [GRID], message="x") for op_type in ["CheckNumerics", "CheckNumericsV2"]],
    Case("Assert", asserted, [np.array(True), GRID]),
    row("ShapeN", "mixed", [CUBE, SCALAR, EMPTY], 3, N=3),
    row("ShapeN", "int64", [WORDS], 1, N=1, out_type=np.dtype(np.int64)),
    row("BroadcastArgs", "ranks", [ints([2, 1, 0]), ints([3, 1])]),
    row("ConcatOffset", "negative", [ints(-1), ints([2, 3]), ints([2, 0]), ints([2, 4])], 3, N=3),
    row("Bitcast", "alike", [GRID], type=np.dtype(np.int32)),
    row("Bitcast", "narrower", [ints(-2)], type=np.dtype(np.uint8)),
    row("Bitcast", "wider", [WHOLE], type=np.dtype(np.int64)),
    row("Empty", "zeros", [ints([2, 3])], dtype=np.dtype(np.float32), init=True),
    row("Gather", "rows", [ROWS, ints([[4, 0], [4, 1]])]),
    row("Concat", "last", [ints(-1), GRID, draw(2, 1)]),
    Case(  # TensorFlow must know every size
        "ParallelConcat_two_rows",
        lambda *rows: raw("ParallelConcat", shape=(2, 3))(*(hs.reshape(x, [1, 3]) for x in rows)),
        [draw(3), draw(3, seed=1)],
    ),
    row("Reverse", "flags", [CUBE, np.array([True, False, True])]),
    row("ParallelDynamicStitch", "two", [ints([2, 0]), ints(1), GRID, draw(3)]),
    row("SpaceToBatch", "padded", [draw(1, 2, 3, 2), ints([[1, 1], [0, 1]])], block_size=2),
    row("BatchToSpace", "cropped", [draw(4, 2, 1, 2), ints([[1, 0], [0, 1]])], block_size=2),
    row("MirrorPadGrad", "reflect", [draw(4, 5), ints([[1, 1], [2, 0]])], mode="REFLECT"),
    row("MirrorPadGrad", "symmetric", [draw(5), ints([[2, 1]])], mode="SYMMETRIC"),
    row(
        "TensorStridedSliceUpdate",
        "columns",
        [CUBE, ints([0, 3]), ints([0, 0]), ints([1, -2]), draw(2, 3, 2)],
        ellipsis_mask=1,
    ),
    *[
        row(op_type, "repeats", [ROWS, ints([[3], [0], [3]]), draw(3, 2)])
        for op_type in ["ScatterNdNonAliasingAdd", "TensorScatterSub", "TensorScatterMax", "TensorScatterMin"]
    ],
    row("SparseTensorDenseAdd", "repeats", [ints([[1, 2], [0, 0], [1, 2]]), draw(3), ints([2, 3]), GRID]),
    *[row(f"SparseSegment{verb}", "gaps", [GRID, PICKS, SORTED]) for verb in ["Mean", "SqrtN"]],
    *[row(f"SparseSegment{verb}WithNumSegments", "gaps", [GRID, PICKS, SORTED, ints(4)]) for verb in ["Mean", "SqrtN"]],
    *[
        row(f"SparseSegment{verb}Grad", "gaps", [draw(3, 2), PICKS, SORTED, ints(3)])
        for verb in ["Sum", "Mean", "SqrtN"]
    ],
    row("MatrixDiagPartV2", "band", [CUBE, ints([-1, 2]), SCALAR]),
    row("MatrixDiagPartV3", "one", [CUBE, ints(-1), SCALAR]),
    row("MatrixDiagPartV3", "empty", [EMPTY, ints(0), SCALAR]),
    *[row("MatrixDiagPartV3", align, [CUBE, ints([-2, 3]), SCALAR], align=align) for align in ALIGNMENTS],
    set_band("MatrixSetDiagV2", "band", [CUBE, draw(2, 3, 3)], [-1, 1]),
    row("MatrixSetDiagV3", "one", [ROWS, draw(1), ints([1])]),
    *[set_band("MatrixSetDiagV3", align, [CUBE[0], draw(4, 3)], [-1, 2], align=align) for align in ALIGNMENTS],
    row("MatrixDiagV2", "square", [GRID, ints([0, 1]), FREE, FREE, SCALAR]),
    row("MatrixDiagV3", "batch", [GRID, ints(-1), FREE, FREE, SCALAR]),
    row("MatrixDiagV3", "tall", [draw(2), ints(-1), ints(5), FREE, SCALAR]),
    *[
        row("MatrixDiagV3", align, [draw(4, 3), ints([-1, 2]), ints(3), ints(4), SCALAR], align=align)
        for align in ALIGNMENTS
    ],
    row("Diag", "matrix", [GRID]),
    row("DiagPart", "matrix", [draw(2, 3, 2, 3)]),
    row("DiagPart", "empty", [draw(0, 0)]),
    row("UniqueWithCounts", "int", [ints([7, 2, 7, -1, 2])], 3),
    row("UniqueWithCounts", "empty", [NONE], 3),
    row("UniqueV2", "vector", [draw(3), NONE], 2),
    row("UniqueV2", "float_columns", [GRID, ints([1])], 2),
    row("UniqueWithCountsV2", "columns", [ints([[3, 1, 3, 3], [0, 2, 0, 1]]), ints([-1])], 3),
    row("ListDiff", "int", [ints([4, 1, 4, 2, 3]), ints([3, 1, 9])], 2),
    row("ListDiff", "float", [draw(3), draw(2)], 2, out_idx=np.dtype(np.int64)),
    row("ListDiff", "string", [WORDS[0], WORDS[0, 1:2]], 2),
    row("UnravelIndex", "vector", [ints([5, 0, 7]), ints([2, 4])]),
    row("UnravelIndex", "scalar", [ints(5, np.int64), ints([3, 1, 2], np.int64)]),
]


STRAYS = ints([[1], [7], [-1], [0]])
CASES += [
    row("GatherNd", "ignoring", [GRID, STRAYS], bad_indices_policy="IGNORE"),
    row("ScatterNd", "ignoring", [STRAYS, draw(4, 2), ints([3, 2])], bad_indices_policy="IGNORE"),
    *[
        row(op_type, "ignoring", [draw(3, 2), STRAYS, draw(4, 2)], bad_indices_policy="IGNORE")
        for op_type in [
            *[f"TensorScatter{verb}" for verb in ("Update", "Add", "Sub", "Max", "Min")],
            "ScatterNdNonAliasingAdd",
        ]
    ],
]
