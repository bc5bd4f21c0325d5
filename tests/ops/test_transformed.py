"""`vmap` and `jvp` on every row of the table. Their oracles are the loop over the examples and the adjoint identity."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tensorflow_hs as hs
from tensorflow_hs.testing.derivatives import precise_trial
from tensorflow_hs.testing.op_checks import assert_agree
from tensorflow_hs.testing.trial import Trial, direction
from tests.ops.case import draw
from tests.ops.test_table import ROWS, arrays_of


def listed(case, *xs):
    made = case.function(*xs)
    return made if isinstance(made, hs.Build) else list(made) if isinstance(made, list | tuple) else [made]


def is_inexact(x):
    return x.dtype.kind in "fc"


def rows(condition):
    chosen = [(name, case) for name, case in ROWS if case.arrays and condition(case)]
    return pytest.mark.parametrize("case", [case for _, case in chosen], ids=[name for name, _ in chosen])


def skip_effects(case, arrays):
    if isinstance(listed(case, *map(hs.constant, arrays)), hs.Build):
        pytest.skip("Only a pure function is transformed.")


def with_gradients(case):
    def function(*xs):
        if not case.order:
            return listed(case, *xs)
        ys, pull_back = hs.vjp(lambda *xs: [y for y in listed(case, *xs) if is_inexact(y)], *xs)
        return listed(case, *xs) + [dx for dx, x in zip(pull_back(ys), xs) if is_inexact(x)]

    return function


def second_example(trial, x, shapes):
    """Other numbers for an input, if the row takes them and its shapes stay."""
    first = trial.feeds[x]
    with np.errstate(all="ignore"):
        other = np.asarray(first * 1.125 if is_inexact(first) else first[::-1] if first.ndim else first, first.dtype)
    try:
        return other if [y.shape for y in trial.run(trial.outputs, {x: other})] == shapes else first
    except hs.RunError:
        return first


@pytest.mark.slow
@rows(lambda case: True)
def test_vmap_of_a_row_and_its_gradient_is_the_loop(case):
    """The first two inputs are mapped alone. Then all are, with no size known if the row can bear that."""
    arrays, function = arrays_of(case), with_gradients(case)
    skip_effects(case, arrays)
    one = Trial(function, arrays)
    first = one.run(one.outputs)
    others = {x: second_example(one, x, [y.shape for y in first]) for x in one.inputs}
    for mapped in [*[[x] for x in one.inputs[:2] if len(arrays) > 1], one.inputs]:
        try:
            second = one.run(one.outputs, {x: others[x] for x in mapped})
        except hs.RunError:  # they are right only one at a time
            continue
        if [y.shape for y in second] != [y.shape for y in first]:
            continue
        axes = tuple(0 if x in set(mapped) else None for x in one.inputs)
        stacks = [a if axis is None else np.stack([a, others[x], a]) for a, x, axis in zip(arrays, one.inputs, axes)]
        is_vague = mapped is one.inputs and case.needs != "sizes"
        many = Trial(hs.vmap(function, axes), stacks, (lambda shape: (None,) * len(shape)) if is_vague else tuple)
        wanted = {f"result {at}": np.stack([a, b, a]) for at, (a, b) in enumerate(zip(first, second))}
        got = dict(zip(wanted, many.run(many.outputs), strict=True))
        assert_agree(got, wanted, f"vmap with in_axes={axes} and the loop", case.tolerance)


@pytest.mark.slow
@rows(lambda case: case.order and any(map(is_inexact, arrays_of(case))))
def test_jvp_is_the_adjoint_of_the_gradient(case):
    arrays, generator = arrays_of(case), np.random.default_rng(1)
    skip_effects(case, arrays)
    backward = precise_trial(case.function, arrays).differentiate(1)
    points = [backward.feeds[x] for x in backward.inputs]
    steps = [direction(generator, x.shape, x.dtype) if is_inexact(x) else x for x in points]
    forward = Trial(lambda *xs: hs.jvp(lambda *xs: listed(case, *xs), xs, steps)[1], points)
    for each in backward.derivatives:
        dys = filter(is_inexact, forward.run(forward.outputs))
        pushed = [(backward.feeds[weight] * dy).real for weight, dy in zip(each.weights, dys, strict=True)]
        pulled = [(dx.conj() * step).real for dx, step in zip(backward.run(each.gradients), filter(is_inexact, steps))]
        scale, digits = (
            sum(abs(x).sum() for x in pushed + pulled),
            min(np.finfo(x.dtype).precision for x in pushed + pulled),
        )
        assert_allclose(*(sum(x.sum() for x in side) for side in (pushed, pulled)), 0, 10.0 ** (3 - digits) * scale)


def attention(p, x):
    q, k, v = (hs.transpose(hs.reshape(t, [-1, 2, 2]), [1, 0, 2]) for t in hs.split(x @ p[0], 3, -1))
    weights = hs.softmax(hs.where(hs.tril(hs.ones([3, 3], bool)), q @ k.mT, -np.inf))
    h = x + hs.reshape(hs.einsum("hqk,hkd->qhd", weights, v), [-1, 4])
    return hs.gelu(hs.batch_normalization(h, *hs.moments(h, -1, keepdims=True)))


def convnet(p, x):
    h = hs.max_pool(hs.relu(hs.bias_add(hs.conv2d(x[None], p[0], padding="SAME"), p[1])), 2)
    return hs.reduce_mean(hs.avg_pool(hs.depthwise_conv2d(h, p[2], padding=1), 2), [1, 2])


def lstm_cell(p, x):
    i, f, g, o = hs.split(hs.concat([x, x[::-1]]) @ p[0], 4)
    return hs.sigmoid(o) * hs.tanh(hs.sigmoid(f) * x + hs.sigmoid(i) * hs.tanh(g))


def classifier(p, ids):
    logits = hs.silu(p[0][ids] + p[0][ids[0]]) @ p[0].T
    picked = hs.take_along_axis(hs.log_softmax(logits), ids[:, None])[:, 0] + hs.dynamic_slice(
        logits, [0, ids[1]], [1, 1]
    )
    return hs.sparse_softmax_cross_entropy_with_logits(labels=ids, logits=logits) * picked


MODELS = {
    attention: ([draw(4, 12)], draw(2, 3, 4)),
    convnet: ([draw(3, 3, 1, 2), draw(2), draw(2, 2, 2, 1)], draw(2, 4, 4, 1)),
    lstm_cell: ([draw(4, 8)], draw(2, 2)),
    classifier: ([draw(5, 3)], np.int32([[1, 4, 1], [0, 2, 3]])),
}


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("size", [2, None], ids=["known sizes", "unknown sizes"])
def test_a_model_and_its_two_gradients_are_mapped_without_a_loop(model, size):
    weights, examples = MODELS[model]
    first = hs.grad(lambda p, x: hs.reduce_sum(model(p, x) ** 2))
    second = hs.grad(lambda p, x: sum(hs.reduce_sum(g * g) for g in first(p, x)))
    trial = Trial(
        lambda x: hs.vmap(second, (None, 0))(weights, x),
        [examples],
        lambda shape: (size, size and shape[1], *shape[2:]),
    )
    assert "Scan" not in {node.op for node in trial.nodes}
    loop = hs.run_session(hs.run([hs.stack(each) for each in zip(*[second(weights, x) for x in examples])]))
    for got, wanted in zip(trial.run(trial.outputs), loop, strict=True):
        assert_allclose(got, wanted, atol=1e-4 * abs(wanted).max())
    assert [y.shape for y in trial.run(trial.outputs, {} if size else {trial.inputs[0]: examples[:0]})] == [
        (size or 0, *w.shape) for w in weights
    ]


@pytest.mark.parametrize(
    "f",
    [
        lambda x, i: x[i],
        lambda x, i: hs.gather(x, i),
        lambda x, i: hs.gather_nd(x, [i]),
        lambda x, i: hs.unsorted_segment_sum(x[0], i, 2),
        lambda x, i: hs.scatter_nd([[i]], x[:1], [2]),
        lambda x, i: hs.reduce_sum(x, i),
    ],
)
def test_an_index_out_of_bounds_never_reaches_the_next_example(s, f):
    indices = s.perform(hs.placeholder([2], np.int32))
    with pytest.raises(hs.RunError):
        s.run(hs.vmap(f)(draw(2, 2), indices), {indices: [2, 0]})


@pytest.mark.numpy_engines
def test_a_print_runs_once_for_each_step_and_example_and_not_again_for_a_gradient(s, capsys):
    def total(w):
        def step(carry, _):
            return hs.debug_print(carry, "carry") * hs.debug_print(w, "w"), None

        return hs.scan(step, 1.0, length=2)[0]

    assert s.run(hs.value_and_grad(total)(3.0)) == (9, 6)
    assert sorted(capsys.readouterr().out.splitlines()) == ["carry 1.0", "carry 3.0", "w 3.0", "w 3.0"]
    s.run(hs.vmap(hs.debug_print)([1, 2]))
    assert capsys.readouterr().out == "1\n2\n"
