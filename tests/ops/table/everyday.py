"""The functions that have numpy's meaning, with numpy as the oracle. TensorFlow runs their graphs too."""

import numpy as np

import tensorflow_hs as hs
from tests.ops.case import Case, draw, raw

INF, I32 = np.inf, np.int32
GRID, CUBE, WAVES = draw(3, 4), draw(2, 3, 2), draw(2, 3, dtype="c8")
TIES = I32([[3, 1, 3, 1, -(2**31)], [0, 0, 0, 2**31 - 1, 0]])


def like(module, name, label, arrays, *arguments, ours=None, needs="rank", order=2, **keywords):
    """A row that makes one call on our module and on one of numpy's."""
    return Case(
        f"{ours or name}-{label}",
        lambda *xs: getattr(hs, ours or name)(*xs, *arguments, **keywords),
        arrays,
        lambda tf, *xs: getattr(module, name)(*xs, *arguments, **keywords),
        needs=needs,
        order=order,
    )


def updated(x, update, *starts):
    x = x.copy()
    x[tuple(slice(at, at + n) for at, n in zip(starts, update.shape))] = update
    return x


def conj(x):
    return hs.conj(x) if isinstance(x, hs.Tensor) else x.conj()


def turned(x):
    return conj(hs.matrix_transpose(x) if isinstance(x, hs.Tensor) else x.mT)


def projectors(columns):
    """What is left of each column when its sign or phase is forgotten."""
    return columns[..., :, None, :] * conj(columns)[..., None, :, :]


def eigh(m, x):
    values, vectors = m.eigh(x + turned(x))
    return [values, projectors(vectors)]


def svd(m, x, full):
    u, s, vh = m.svd(x, full)
    rests = [side[..., 2:] @ turned(side[..., 2:]) for side in (u, turned(vh))]
    return [s, u[..., None, :2] * conj(turned(vh))[..., None, :, :2], *rests]


def qr(m, x, mode):
    q, r = m.qr(x, mode)
    return [q[..., :2], r, q[..., 2:] @ turned(q[..., 2:])]


def factors(call, label, x, *arguments):
    ours, theirs = lambda x: call(hs, x, *arguments), lambda tf, x: call(np.linalg, x, *arguments)
    return Case(f"{call.__name__}-{label}", ours, [x], theirs, needs="rank", tolerance=1e-4)


def ignoring(tf, labels, logits):
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(np.maximum(labels, 0), logits)
    return tf.where(labels == -100, 0, losses)


CASES = [
    like(np, "sort", "middle", [CUBE], 1),
    like(np, "sort", "flat", [TIES], None, needs=None),
    like(np, "sort", "bools", [draw(5, dtype=bool)]),
    like(np, "sort", "empty", [draw(2, 0)]),
    like(np, "take_along_axis", "broadcast", [CUBE[:, :, :1], I32([[[2, -1], [0, -3]]])], 1),
    like(np, "take_along_axis", "flat", [GRID, np.int64([11, 0, 0])], None),
    Case("argsort", hs.argsort, [TIES], lambda tf, x: np.argsort(x, stable=True), needs="rank"),
    Case(
        "argsort-descending",
        lambda x: hs.argsort(x, 0, descending=True),
        [TIES.T // 2],
        lambda tf, x: np.argsort(-x, 0, stable=True),
        needs="rank",
    ),
    like(np, "repeat", "flat", [GRID], 2, needs=None),
    like(np, "repeat", "counts", [CUBE], [2, 0, 1], -2),
    like(np, "repeat", "fed", [GRID, np.int64([0, 3, 0])], 0),
    like(np, "repeat", "fed-scalar", [GRID, I32(2)], 1),
    like(np, "tril", "batch", [CUBE], -1, needs=None),
    like(np, "triu", "fed", [GRID, np.int64(1)], needs=None),
    like(np, "triu", "vector", [TIES[0]]),
    like(np, "eye", "fed", [I32(2), np.int64(3), I32(-1)], dtype="f4", needs=None),
    like(np, "var", "axes", [CUBE], (0, 2), ours="reduce_variance", needs=None),
    like(np, "var", "complex", [WAVES], ddof=1, keepdims=True, ours="reduce_variance", needs=None),
    like(np, "var", "integers", [TIES // 2**28], 1, ours="reduce_variance", needs=None),
    like(np, "std", "sample", [GRID], -1, ddof=1, ours="reduce_std", needs=None),
    like(np, "std", "complex", [WAVES], ours="reduce_std", needs=None),
    like(np.linalg, "norm", "all", [CUBE], needs=None),
    like(np.linalg, "norm", "complex", [WAVES], axis=0, keepdims=True, needs=None),
    *[like(np.linalg, "norm", f"vectors-{p}", [GRID], p, 1, order=1) for p in (0, 1, 2, 3, -1.5, INF, -INF)],
    *[like(np.linalg, "norm", f"matrices-{p}", [CUBE], p, (2, 0), order=1) for p in ("fro", "nuc", 1, -2, -INF)],
    like(np.fft, "fft", "padded", [GRID], 5, 0, "ortho", order=1),
    like(np.fft, "ifft", "cut", [WAVES], 2, norm="forward", order=1),
    like(np.fft, "rfft", "odd", [GRID], axis=0, order=1),
    like(np.fft, "irfft", "padded", [WAVES], 7, order=1),
    *[like(np.fft, f"{name}2", "plain", [CUBE], order=0) for name in ("fft", "ifft", "rfft", "irfft")],
    *[like(np.fft, f"{name}n", "axes", [CUBE], (3, 4), (2, 1), order=0) for name in ("fft", "ifft", "rfft", "irfft")],
    factors(eigh, "batch", draw(2, 3, 3)),
    factors(eigh, "complex", draw(2, 2, dtype="c8")),
    factors(svd, "tall", draw(2, 3, 2), False),
    factors(svd, "wide-and-full", draw(2, 4, dtype="c8"), True),
    factors(qr, "wide", draw(2, 2, 3), "reduced"),
    factors(qr, "tall-and-complete", draw(4, 2), "complete"),
    factors(qr, "complex", draw(3, 2, dtype="c8"), "reduced"),
    Case("SelfAdjointEigV2", lambda x: raw("SelfAdjointEigV2", 2, compute_v=False)(x + turned(x))[0], [draw(3, 3)]),
    Case(
        "dynamic_slice",
        lambda x, i, j: hs.dynamic_slice(x, [i, j, 7], [1, 2, 2]),
        [CUBE, I32(-1), np.int64(2)],
        lambda tf, x, i, j: x[1:, 1:],
        needs="rank",
    ),
    Case(
        "dynamic_update_slice",
        hs.dynamic_update_slice,
        [draw(3, 4, 2), draw(1, 2, 2), I32([-2, 9, 1])],
        lambda tf, x, update, _: updated(x, update, 1, 2, 0),
        needs="rank",
    ),
    Case("silu", hs.silu, [GRID], lambda tf, x: tf.nn.silu(x)),
    Case("silu-float16", hs.silu, [GRID.astype("f2")], lambda tf, x: tf.nn.silu(x), order=0),
    Case(
        "ignore_index",
        lambda labels, logits: hs.sparse_softmax_cross_entropy_with_logits(
            labels=labels, logits=logits, ignore_index=-100
        ),
        [I32([[1, -100, 0], [-100, 1, 1]]), CUBE],
        ignoring,
    ),
    Case("random_categorical", lambda x: hs.random_categorical(x, 5, seed=1), [CUBE], order=0),
    Case("random_permutation", lambda x: hs.random_permutation(x, 1, seed=1), [GRID], needs="rank"),
]
