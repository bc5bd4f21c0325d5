"""Products of matrices, `einsum`, and linear systems."""

import itertools

import numpy as np

import tensorflow_hs as hs
from tests.ops.case import Case, draw, raw

FLAGS = list(itertools.product([False, True], repeat=2))


def same(name, call, arrays, **options):
    """A row that makes one call on our module and on `tf.linalg`."""
    return Case(name, lambda *xs: call(hs, *xs), arrays, lambda tf, *xs: call(tf.linalg, *xs), **options)


def product(name, a, b, dtype="f4", low=-2.0, high=2.0, **options):
    arrays = [draw(*shape, low=low, high=high, dtype=dtype, seed=seed) for seed, shape in enumerate([a, b])]
    return Case(f"matmul_{name}", lambda a, b: a @ b, arrays, lambda tf, a, b: a @ b, **options)


def transposed(m, a, b):
    turn = m.matrix_transpose
    return [m.matmul(turn(a) if i else a, turn(b) if j else b, transpose_a=i, transpose_b=j) for i, j in FLAGS]


def einsum(equation, *shapes, dtype="f4", **options):
    arrays = [draw(*shape, low=-2 * (dtype != "u1"), dtype=dtype, seed=seed) for seed, shape in enumerate(shapes)]
    return Case(
        f"einsum_{equation}_{dtype}",
        lambda *xs: hs.einsum(equation, *xs),
        arrays,
        lambda tf, *xs: np.einsum(equation, *xs),
        **options,
    )


def regular(*batch, dtype="f4"):
    return draw(*batch, 3, 3, dtype=dtype) / 2 + np.diag([3, -3, 3]).astype(dtype)


def gram(x):
    return x @ hs.matrix_transpose(x, conjugate=True)


def systems(dtype, *batch):
    a, b = regular(*batch, dtype=dtype), draw(*batch, 3, 2, dtype=dtype)
    return [
        Case(f"inverse_{dtype}", lambda a: [hs.matrix_inverse(a, flag) for flag in (False, True)], [a]),
        Case(f"determinant_{dtype}", hs.matrix_determinant, [a], lambda tf, a: tf.linalg.det(a)),
        same(f"slogdet_{dtype}", lambda m, a: list(m.slogdet(a)), [a]),
        Case(f"solve_{dtype}", lambda a, b: [hs.matrix_solve(a, b, flag) for flag in (False, True)], [a, b]),
        Case(f"triangular_{dtype}", lambda a, b: [hs.matrix_triangular_solve(a, b[None], *f) for f in FLAGS], [a, b]),
        Case(f"cholesky_{dtype}", lambda a: hs.cholesky(gram(a)), [a]),
    ]


CASES = [
    same("matmul_transposed", transposed, [draw(2, 3), draw(3, 4)]),
    same("matmul_transposed_complex", transposed, [draw(2, 3, dtype="c8"), draw(3, 1, dtype="c8")]),
    same("matmul_transposed_batches", transposed, [draw(2, 1, 2, 3, dtype="c8"), draw(2, 3, 1, dtype="c8")]),
    same("matmul_batch_by_matrix", transposed, [draw(2, 2, 3), draw(3, 4)]),
    product("matrix_by_batch", (2, 3), (2, 3, 1)),
    product("vectors", (3,), (3,), needs="rank"),
    product("vector_by_batch", (3,), (2, 3, 2), needs="rank"),
    product("batch_by_vector", (2, 2, 3), (3,), needs="rank"),
    product("nothing_inside", (2, 2, 0), (0, 3)),
    product("empty_batch", (0, 2, 3), (3, 2)),
    product("float16", (2, 3), (3, 2), "f2", order=0),
    product("int32", (2, 2, 3), (3, 2), "i4", -9, 9),
    product("uint8", (2, 3), (3, 2), "u1", 0, 200),
    same("matrix_transpose", lambda m, z: m.matrix_transpose(z, conjugate=True), [draw(2, 1, 3, dtype="c8")]),
    einsum("ij,jk", (2, 3), (3, 2), dtype="c8"),
    einsum("ij,jk->ki", (2, 0), (0, 3)),
    einsum("bA", (2, 3)),
    einsum("ii", (3, 3)),
    einsum("iji->ji", (2, 3, 2)),
    einsum("iij, jk -> k", (2, 2, 3), (3, 2)),
    einsum("i,j->ij", (2,), (3,)),
    einsum(",->", (), ()),
    einsum("...qd,...kd->...qk", (2, 1, 2, 3), (2, 1, 3)),
    einsum("i...j,jk->k...", (2, 2, 3), (3, 2)),
    einsum("i...,...i", (2, 1), (2, 3, 2)),
    einsum("...i,i->", (2,), (2,)),
    einsum("ab,cd,bc,...d->a...", (2, 3), (2, 2), (3, 2), (3, 2)),
    einsum("ij,kj,k->i", (2, 3), (2, 3), (2,), dtype="u1"),
    einsum("bij,bjk->bik", (2, 2, 3), (2, 3, 2), dtype="f2", order=0),
    *systems("f4", 2),
    *systems("c8"),
    Case(
        "systems_of_nothing",
        lambda a: [hs.matrix_inverse(a), hs.matrix_determinant(a), hs.cholesky(a), hs.matrix_solve(a, a)],
        [draw(0, 2, 2)],
    ),
    same("cross", lambda m, a, b: m.cross(a, b), [draw(2, 3), draw(2, 3, seed=1)]),
    # Op types with no function of their own.
    Case("BatchMatMul", raw("BatchMatMul", adj_y=True), [draw(2, 2, 3), draw(2, 1, 3)]),
    Case("BatchMatMulV3", raw("BatchMatMulV3", Tout=np.dtype("i4")), [np.int8([[[100, -90]]]), np.uint8([[200], [7]])]),
    Case(
        "BatchMatMulV3_floats",
        raw("BatchMatMulV3", Tout=np.dtype("f8")),
        [draw(2, 2, 3, dtype="f8"), draw(3, 1, dtype="f8")],
    ),
    Case("SparseMatMul", raw("SparseMatMul", transpose_a=True, a_is_sparse=True), [draw(3, 2), draw(3, 1)], order=0),
    Case("ConjugateTranspose", lambda x: raw("ConjugateTranspose")(x, [2, 0, 1]), [draw(2, 1, 3, dtype="c8")]),
    *[
        Case(
            f"SparseTensorDenseMatMul_{flip}",
            raw("SparseTensorDenseMatMul", adjoint_a=flip, adjoint_b=flip),
            [np.int64([[0, 1], [1, 0], [1, 1]]), draw(3, dtype="c8"), np.int64([2, 2]), draw(2, 2, dtype="c8")],
        )
        for flip in (False, True)
    ],
    Case(
        "Qr",
        lambda x, y: [*raw("Qr", 2)(x), *raw("Qr", 2, full_matrices=True)(y)],
        [draw(2, 2, 3), draw(3, 2)],
        order=0,
    ),
    Case("Lu", raw("Lu", 2), [draw(2, 4, 4)], order=0),
    *[
        Case(
            f"MatrixSolveLs_{rows}_{fast}",
            raw("MatrixSolveLs", fast=fast),
            [draw(2, rows, 3), draw(2, rows, 2), np.float64(0.5)],
            order=0,
        )
        for rows in (2, 4)
        for fast in (False, True)
    ],
    Case("Svd_values", lambda x: raw("Svd", 3, compute_uv=False)(x)[0], [draw(2, 3, 2)], order=1),
    # A singular vector is defined only up to its sign.
    Case("Svd", lambda x: [abs(y) for y in raw("Svd", 3, full_matrices=True)(x)], [draw(2, 3, 2)], order=0),
]
