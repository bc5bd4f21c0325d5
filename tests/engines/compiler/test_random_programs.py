"""Hot plans against the reference engine, on random programs with variables, gradients and awkward feeds."""

import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tensorflow_hs as hs
from tensorflow_hs.engines.auto import forced_hot

# Each takes and gives square matrices, so that any can follow any other.
OPS = [
    lambda a, b: a + b,
    lambda a, b: a * b,
    lambda a, b: a - hs.reduce_sum(b, 0),
    lambda a, b: a * hs.reduce_mean(b, 1, keepdims=True),
    lambda a, b: a / (hs.square(b) + 1),
    lambda a, b: a @ b,
    lambda a, b: hs.transpose(a) @ hs.transpose(b),
    lambda a, b: hs.transpose(a),
    lambda a, b: hs.tanh(a),
    lambda a, b: hs.sigmoid(a) * 1.0,
    lambda a, b: hs.relu(a),
    lambda a, b: hs.sin(hs.tanh(a)),
    lambda a, b: hs.log(hs.square(a) + 1),
    lambda a, b: hs.softmax(a),
    lambda a, b: a + hs.reduce_sum(hs.tanh(b)),
    lambda a, b: hs.concat([a[1:], b[:1]], 0),
    lambda a, b: a[::-1] + hs.zeros_like(b),
    lambda a, b: hs.reshape(hs.reshape(hs.transpose(a), [-1]), hs.shape(b)),
    lambda a, b: hs.gather(a, hs.range(hs.shape(b)[0])),
    lambda a, b: hs.stop_gradient(a),
]
LAYOUTS = [
    lambda x: x,
    np.asfortranarray,
    lambda x: np.repeat(x, 2, 1)[::-1, ::2],
    lambda x: np.broadcast_to(x[:1], x.shape),
    lambda x: np.frombuffer(b"?" + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
]
places = st.integers(0, 30)
programs = st.fixed_dictionaries(
    {
        "size": st.sampled_from([0, 1, 3, 19]),
        "ops": st.lists(st.tuples(st.integers(0, len(OPS) - 1), places, places), min_size=1, max_size=8),
        "writes": st.lists(st.tuples(st.sampled_from(["assign", "assign_add", "ref", "adam"]), places), max_size=3),
        "layout": st.integers(0, len(LAYOUTS) - 1),
        "odd": st.sampled_from([0.5, 0.25, np.nan]),
        "sized": st.booleans(),
    }
)


def results(engine, size, ops, writes, layout, odd, sized):
    x, start = np.random.default_rng(size).normal(0, 0.5, (2, size, size))
    x.flat[:1] = odd
    with hs.open_session(engine=engine) as s:
        fed = s.perform(hs.placeholder(x.shape if sized else [None, None], np.float64))
        v, w = (s.perform(hs.initialized_variable(each)) for each in (start, start.T * 2))
        ref = s.perform(hs.ref.initialized_variable(-start))
        pool = [ref, hs.read_value(w), hs.read_value(v), fed]

        def pick(back):
            return pool[-1 - back % len(pool)]

        for op, a, b in ops:
            pool.append(s.perform(hs.render(OPS[op](pick(a), pick(b)))))
        loss = hs.reduce_sum(hs.tanh(pool[-1]))
        fetches = [pool[-1], *s.perform(hs.gradients(loss, [fed, v]))]
        for at, (kind, back) in enumerate(writes):
            if kind == "adam":
                write = hs.minimize_with(hs.adam(0.01, epsilon=0.01), loss, [v, w])
            else:
                write = (
                    hs.ref.assign(ref, pick(back)) if kind == "ref" else getattr(hs, kind)([v, w][at % 2], pick(back))
                )
            after = hs.render(hs.read_value(v) + ref)
            fetches.append(s.perform(write.bind(lambda done, after=after: hs.with_control_dependencies(done, after))))
        return [*(s.run(fetches, {fed: LAYOUTS[layout](x)}) for _ in range(3)), s.run([v, w, ref])]


@pytest.mark.parametrize("numba", [False, True], ids=["numpy", "native"])
@settings(max_examples=int(os.environ.get("EXAMPLES", 30)), deadline=None, derandomize=True)
@given(program=programs)
def test_hot_plans_agree_with_the_reference_engine(numba, program):
    if numba:
        pytest.importorskip("numba")
    with forced_hot(numba=numba):
        hot = results("auto", **program)
    for found, expected in zip(hot, results("reference", **program), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-8, strict=True)
