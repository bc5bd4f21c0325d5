"""`grad`, `jvp`, `vmap` and their kin, held against the maths, the loop over examples and the adjoint identity."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tensorflow_hs as hs

RNG = np.random.default_rng(0)
XS, W = RNG.uniform(0.5, 2, (3, 2)) * [[1], [-1], [3]], RNG.normal(size=2)

FUNCTIONS = {
    "scan": lambda x, w: hs.scan(lambda c, e: (hs.sin(c * w + e), c * e), w, x)[1],
    "cond": lambda x, w: hs.cond(x[0] > 0, lambda: hs.sqrt(x) * w, lambda: x * x),
    "shared cond": lambda x, w: hs.cond(w[0] > 0, lambda: x * w, lambda: w * w),
    "while": lambda x, w: hs.while_loop(lambda c: hs.reduce_sum(c * c) < 50, lambda c: c * (2 + w * w), x),
    "shared while": lambda x, w: hs.while_loop(lambda c: c[0] < 2, lambda c: (c[0] + 1, c[1] * x), (0, w))[1],
    "own length": lambda x, w: hs.scan(lambda c, _: (c * w, None), x, length=hs.cast(hs.abs(x[0]), np.int32))[0],
    "own shape": lambda x, w: hs.reduce_mean(hs.cond(x[0] > 0, lambda: x[:1], lambda: x * w)),
    "own ys": lambda x, w: hs.reduce_mean(
        hs.scan(lambda c, _: (c * w, c), x, length=1 + hs.cast(x[0] > 0, np.int32))[1]
    ),
}
each_function = pytest.mark.parametrize("f", FUNCTIONS.values(), ids=FUNCTIONS)


def total(f):
    return lambda *args: hs.reduce_sum(hs.square(f(*args)))


@each_function
@pytest.mark.slow
def test_vmap_gives_what_a_loop_would_before_and_after_a_gradient(s, f):
    slopes, w = hs.grad(total(f), (0, 1)), hs.constant(W)
    ys, each = s.run(([f(hs.constant(x), w) for x in XS], [slopes(x, W) for x in XS]))
    dxs, dws = map(np.stack, zip(*each))
    assert_allclose(s.run(hs.vmap(f, (0, None))(XS, W)), ys)
    assert_allclose(s.run(hs.vmap(slopes, (0, None))(XS, W)), [dxs, dws])
    for ours, wanted in zip(s.run(hs.grad(total(hs.vmap(f, (0, None))), (0, 1))(XS, W)), (dxs, dws.sum(0))):
        assert_allclose(ours, wanted)


@each_function
def test_forward_mode_is_the_adjoint_of_reverse_mode(s, f):
    dx, dw = RNG.normal(size=(2, 2))
    y, dy = s.run(hs.jvp(f, (XS[0], W), (dx, dw)))
    u = RNG.normal(size=y.shape)
    back = s.run(hs.vjp(f, XS[0], W)[1](u))
    assert_allclose((u * dy).sum(), back[0] @ dx + back[1] @ dw)


def test_forward_mode_keeps_no_record_of_the_steps():
    _, dy = hs.jvp(lambda x: hs.scan(lambda c, _: (hs.sin(c) * x, None), x, length=5)[0], (1.0,), (1.0,))
    assert [node.op for node in hs.as_graph_def(hs.render(dy)).node].count("Scan") == 1


def test_a_zero_in_a_rule_is_not_the_dummy_gradient(s):
    assert s.run(hs.jvp(lambda x: hs.where(x > 0, x, hs.zeros([2])) + hs.zeros([2]), ([1.0, -1.0],), ([5.0, 7.0],)))[
        1
    ].tolist() == [5, 0]


def test_a_hessian_of_a_nest_has_a_block_for_each_pair(s):
    blocks = s.run(hs.hessian(lambda p: hs.reduce_sum(p["a"] ** 2) * p["b"])({"a": [1.0, 2.0], "b": 3.0}))
    assert (blocks["a"]["a"].tolist(), blocks["a"]["b"].tolist()) == ([[6, 0], [0, 6]], [2, 4])
    assert (blocks["b"]["a"].tolist(), blocks["b"]["b"]) == ([2, 4], 0)


def test_a_jacobian_for_sizes_that_only_the_run_knows(s):
    x = s.perform(hs.placeholder([None]))
    assert s.run(hs.jacobian(hs.cumsum)(x), {x: [1, 2]}).tolist() == [[1, 0], [1, 1]]


def test_an_ordinary_model_is_batched_with_no_loop():
    def loss(w, x, label):
        return hs.sparse_softmax_cross_entropy_with_logits(labels=label[None], logits=hs.tanh(x @ w)[None])[0]

    x = hs.eval_build(hs.placeholder([None, 3]))
    slopes = hs.vmap(hs.grad(loss), (None, 0, 0))(hs.ones([3, 2]), x, hs.argmax(x[:, :2], 1))
    assert slopes.shape == (None, 3, 2)
    assert not hs.fold(lambda e, inner: any(inner) or getattr(e, "op", "") == "Scan", slopes)


def test_axes_may_go_down_into_a_nest(s):
    f = hs.vmap(
        lambda p, how: {"y": getattr(hs, how)(p["a"], p["b"]), "b": p["b"]},
        ({"a": 1, "b": None}, None),
        {"y": -1, "b": None},
    )
    got = s.run(f({"a": [[1, 2], [3, 4]], "b": 10}, "add"))
    assert (got["y"].tolist(), got["b"]) == ([[11, 12], [13, 14]], 10)


def test_counts_of_examples_that_differ_in_the_run_do_not_broadcast(s):
    a, b = s.perform(hs.Build.replicate(2, hs.placeholder([None])))
    for sizes in [(1, 3), (3, 1)]:
        with pytest.raises(hs.RunError):
            s.run(hs.vmap(hs.add)(a, b), {a: np.ones(sizes[0]), b: np.ones(sizes[1])})


@pytest.mark.parametrize(
    "through",
    [
        lambda f: hs.vmap(f),
        lambda f: lambda xs: hs.scan(lambda c, x: (c, f(x)), None, xs)[1],
        lambda f: lambda xs: hs.vmap(lambda x: hs.cond(x > 0, lambda: f(x), lambda: x))(xs),
        lambda f: lambda xs: hs.stack([hs.vjp(f, x)[0] for x in xs]),
    ],
)
def test_a_custom_gradient_may_close_over_a_stand_in(s, through):
    def f(x):
        return hs.custom_gradient(lambda dy, y, z: [dy * 10 * x])(hs.identity)(2 * x)

    xs = s.perform(hs.placeholder([2]))
    [slope] = s.perform(hs.gradients(through(f)(xs), [xs]))
    assert s.run(slope, {xs: [1, 2]}).tolist() == [20, 40]


def test_a_gradient_in_a_body_may_use_a_rendered_tensor_that_does_not_matter(s):
    w = s.perform(hs.initialized_variable(1.0))
    data = s.perform(hs.render(hs.exp(hs.stop_gradient(hs.read_value(w)) * 0) * 3))
    assert s.run(hs.vmap(lambda x: hs.gradients(x * data * hs.read_value(w), [w]))([1.0, 2.0]))[0].tolist() == [3, 6]


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda: hs.grad(hs.square)(3), hs.DTypeError, "Make it a float"),
        (lambda: hs.grad(lambda x: (x, x))(3.0), hs.ShapeError, "has_aux"),
        (lambda: hs.grad(hs.square, 1)(3.0), hs.BuildError, "argument 1"),
        (lambda: hs.grad(lambda x: hs.complex(x, x))(3.0), hs.DTypeError, "real"),
        (lambda: hs.grad(hs.read_value)(hs.eval_build(hs.variable([]))), hs.BuildError, "gradients"),
        (lambda: hs.vjp(hs.square, [1.0, 2.0])[1](1.0), hs.ShapeError, "shape of its result"),
        (lambda: hs.jvp(hs.square, 1.0, 1.0), hs.BuildError, "tuple"),
        (lambda: hs.jvp(hs.square, (X := np.ones(2),), (X[:1],)), hs.ShapeError, r"tangents\[0\]"),
        (lambda: hs.vmap(hs.add)([1, 2], [1, 2, 3]), hs.ShapeError, r"args\[1\] has 3"),
        (lambda: hs.vmap(hs.add)([1, 2], 3), hs.ShapeError, "None in `in_axes`"),
        (lambda: hs.vmap(hs.add, (0,))([1, 2], [1, 2]), hs.BuildError, "in_axes"),
        (lambda: hs.vmap(hs.square, None)([1, 2]), hs.BuildError, "maps none"),
        (lambda: hs.vmap(hs.square, 0, None)([1, 2]), hs.BuildError, "differs"),
        (lambda: hs.vmap(lambda x: hs.random_normal([]))([1, 2]), hs.BuildError, "pure"),
    ],
)  # fmt: skip
def test_a_mistake_is_explained(mistake, error, words):
    with pytest.raises(error, match=words):
        mistake()


def test_an_error_under_vmap_and_grad_names_its_line(s):
    def f(x, at):
        return hs.gather(x, at)  # the line that is blamed

    at = s.perform(hs.placeholder([2], np.int32))
    with pytest.raises(hs.RunError, match="the line that is blamed"):
        s.run(hs.vmap(hs.value_and_grad(f))(np.ones((2, 3)), at), {at: [0, 5]})
