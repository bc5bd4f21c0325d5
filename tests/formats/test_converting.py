"""Branches and loops from files. The samples have each program in TensorFlow 2's form and in TensorFlow 1's."""

import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tensorflow_hs as hs
from tensorflow_hs.formats.limits import MAX_NESTING
from tensorflow_hs.formats.messages import parse, serialize
from tests.formats.forging import fuzz
from tests.formats.make_samples import SAMPLES

FILES = ["functional.pb", "frames.pb"]
F32 = np.dtype("float32")


@pytest.fixture(scope="module", params=FILES)
def loaded(request):
    with hs.open_session(compile="never") as s:
        s.perform(hs.add_graph_def(hs.read_graph_def(SAMPLES / request.param)))
        yield s


def tensors(s, *names):
    return s.perform(hs.Build.traverse(hs.tensor_from_name, names))


@pytest.mark.parametrize(
    ("name", "x", "y", "slope"),
    [
        ("chosen", [2, 3], [4, 9], [4, 6]),
        ("chosen", [-2, 3], [2], [-1, 0]),
        ("products", [2, 3, 4], [24, 12, 4], [12, 12, 10]),
        ("products", [2], [2], [1]),
        ("doubled", [2, 3], [2, 3] * 4, [4, 4]),
        ("squares", [2], [2, 4, 16], [37]),
        ("case", [1, 1], [2, 2], [2, 2]),
        ("case", [1] * 4, [3] * 4, [3] * 4),
        ("called", [1, 2], [-1, -2], [-1, -1]),
        ("called", [], [], []),
    ],
)
def test_a_program_gives_its_result_and_its_gradient(loaded, name, x, y, slope):
    given, result = tensors(loaded, "x", name)
    found = loaded.run([result, *loaded.perform(hs.gradients(result, [given]))], {given: x})
    assert [each.tolist() for each in found] == [y, slope]


def test_an_assertion_in_a_branch_fails_the_run(loaded):
    x, checked = tensors(loaded, "x", "checked")
    assert loaded.run(checked, {x: [1]}) == 1
    with pytest.raises(hs.RunError, match="too large"):
        loaded.run(checked, {x: [100]})


def test_a_loop_along_rows_is_a_scan_with_no_list_and_keeps_its_shape(loaded):
    x, y = tensors(loaded, "x", "products")
    plan = loaded.explain(y, {x: [1, 2]})
    assert "= Scan(" in plan
    assert "variant" not in plan
    assert y.shape == (None,)


@pytest.mark.slow
@pytest.mark.parametrize("file", FILES)
def test_a_converted_graph_takes_a_scope_and_inputs(s, file):
    for scope, x in [("a", [2.0, 3.0]), ("b", [5.0, 1.0])]:
        s.perform(hs.add_graph_def(hs.read_graph_def(SAMPLES / file), scope, {"x": x}))
    assert [y.tolist() for y in s.run(tensors(s, "a/products", "b/products"))] == [[6, 3], [5, 1]]


def test_the_limits_of_a_plain_graph_hold_when_its_calls_are_inlined():
    with pytest.raises(hs.FormatError, match="max_nodes"):
        hs.eval_build(hs.add_graph_def(hs.read_graph_def(SAMPLES / "functional.pb", max_nodes=10)))


def node(name, op, *inputs, **attr):
    return hs.NodeDef(name, op, inputs, attr=attr)


START = [node("x", "Placeholder", dtype=F32, shape=()), node("p", "Placeholder", dtype=np.dtype(bool), shape=())]


def test_a_merge_also_says_which_input_was_alive(s):
    nodes = [node("s", "Switch", "x", "p"), node("n", "Neg", "s:1"), node("m", "Merge", "n", "s")]
    s.perform(hs.add_graph_def(hs.GraphDef([*START, *nodes, node("at", "Identity", "m:1")])))
    x, p, *ys = tensors(s, "x", "p", "m", "at")
    assert [s.run(ys, {x: 2, p: flag}) for flag in (True, False)] == [[-2, 0], [2, 1]]


def test_merges_that_share_a_draw_share_its_value(s):
    draw = [node("shape", "Const", "^on", value=np.int32([])), node("r", "RandomUniform", "shape", dtype=F32)]
    merges = [node(name, "Merge", "s", "r") for name in "ab"]
    s.perform(
        hs.add_graph_def(hs.GraphDef([*START, node("s", "Switch", "x", "p"), node("on", "Neg", "s:1"), *draw, *merges]))
    )
    x, p, *ys = tensors(s, "x", "p", "a", "b")
    a, b = s.run(ys, {x: 2, p: True})
    assert a == b < 1


def nested(depth):
    yield from START
    for n in range(depth):
        yield node(f"p{n}", "LogicalNot", "p")
        yield node(f"s{n}", "Switch", f"s{n - 1}:1" if n else "x", f"p{n}")
        yield node(f"m{n}", "Merge", f"s{n}", f"m{n + 1}")
    yield node(f"m{depth}", "Neg", f"s{depth - 1}:1")


@pytest.mark.slow
def test_branches_nest_as_far_as_their_limit(s):
    s.perform(hs.add_graph_def(hs.GraphDef(nested(MAX_NESTING))))
    x, p, y = tensors(s, "x", "p", "m0")
    assert s.run([y, *s.perform(hs.gradients(y, [x]))], {x: 2, p: False}) == [-2, -1]


def test_branches_that_nest_past_the_limit_are_refused():
    with pytest.raises(hs.FormatError, match=f"nest {MAX_NESTING + 1} deep"):
        hs.eval_build(hs.add_graph_def(hs.GraphDef(nested(200))))


@pytest.mark.parametrize("op", ["Round", "IdentityN"])
def test_an_overridden_gradient_that_the_file_lacks_is_refused(s, op):
    overridden = node("y", op, "x", T=F32 if op == "Round" else [F32], _gradient_op_type="Mine")
    s.perform(hs.add_graph_def(hs.GraphDef([*START, overridden])))
    x, y = tensors(s, "x", "y")
    assert s.run(y, {x: 2}) == 2
    with pytest.raises(hs.BuildError, match="'y' the gradient 'Mine'"):
        s.perform(hs.gradients(y, [x]))


@pytest.mark.numpy_engines
@pytest.mark.parametrize(("inner", "advised"), [("ReadFile", True), ("Mystery", False), ("PyFunc", False)])
def test_a_refusal_lists_all_that_is_lacking_and_advises_tensorflow_only_if_that_has_it(s, inner, advised):
    branch = [node("s", "Switch", "x", "p", T=F32), node("a", inner, "s:1"), node("m", "Merge", "s", "a", T=F32)]
    s.perform(hs.add_graph_def(hs.GraphDef([*START, *branch, node("b", "Timestamp"), node("y", "Add", "m", "b")])))
    x, p, y = tensors(s, "x", "p", "y")
    with pytest.raises(hs.RunError) as caught:
        s.run(y, {x: 1, p: False})
    assert f"\n  {inner}: " in str(caught.value)
    assert "\n  Timestamp: 'b'" in str(caught.value)
    assert ('engine="tensorflow"' in str(caught.value)) == advised


def test_a_fused_gru_cell_follows_its_equations(s):
    rng = np.random.default_rng(0)
    x, h, w, v, b, c = arrays = [np.float32(rng.normal(size=n)) for n in [(4, 3), (4, 2), (5, 4), (5, 2), 4, 2]]
    inputs = [node(f"c{at}", "Const", value=array) for at, array in enumerate(arrays)]
    s.perform(hs.add_graph_def(hs.GraphDef([*inputs, node("cell", "GRUBlockCell", *(each.name for each in inputs))])))
    reset, update = np.hsplit(1 / (1 + np.exp(-np.hstack([x, h]) @ w - b)), 2)
    expected = update * h + (1 - update) * np.tanh(np.hstack([x, reset * h]) @ v + c)
    np.testing.assert_allclose(s.run(*tensors(s, "cell:3")), expected, atol=1e-6)


@pytest.mark.slow
@settings(fuzz, max_examples=15)
@given(st.sampled_from(FILES), st.randoms(use_true_random=False))
def test_a_graph_with_a_damaged_node_is_added_or_refused(file, random):
    graph = parse("GraphDef", (SAMPLES / file).read_bytes())
    nodes = [x for each in [graph.node, *(f.node_def for f in graph.library.function)] for x in each if x.op != "Const"]
    victim, other = random.choice(nodes), random.choice(nodes)
    field = random.choice(["op", "input", "attr"])
    victim.ClearField(field)
    victim.MergeFrom(type(other)(**{field: getattr(other, field)}))
    with contextlib.suppress(hs.Error):
        hs.eval_build(hs.add_graph_def(hs.GraphDef.from_bytes(serialize(graph))))
