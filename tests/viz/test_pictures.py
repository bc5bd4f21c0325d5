"""What a picture shows. The DOT is read back by Graphviz, and the SVG by an XML parser."""

import functools
import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pygraphviz
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import tensorflow_hs as hs

XLINK_TITLE = "{http://www.w3.org/1999/xlink}title"


parsed = functools.cache(pygraphviz.AGraph)  # kept, since a node or a subgraph must not outlive its graph


@pytest.fixture(autouse=True)
def free_the_graphs():
    yield
    parsed.cache_clear()


def graph_of(picture):
    return parsed(string=picture.to_dot())


def texts(picture):
    return [each.text for each in ElementTree.fromstring(picture.to_svg()).findall(".//{*}text")]


def look(node):
    return node.attr["shape"], node.attr["style"], node.attr["color"]


@hs.Build.do
def model():
    x = yield from hs.placeholder([None, 3], name="x")
    w = yield from hs.with_name_scope("a", hs.with_name_scope("b", hs.initialized_variable([1.0, 2, 3], name="w")))
    y = yield from hs.render(hs.identity(x * hs.read_value(w), name="y"))
    [slope] = yield from hs.gradients(y, [x])
    yield from hs.group(y, name="done")
    return x, y, slope


def chain(length):
    return hs.placeholder([2]).bind(lambda x: hs.Build.fold_m(lambda y, _: hs.render(y * x), x, range(length)))


def test_scopes_are_boxes_inside_boxes():
    [outer] = [box for box in graph_of(hs.draw(model())).subgraphs() if "a/b/w" in box]
    [inner] = outer.subgraphs()
    assert "a/b/w" in inner and "x" not in outer
    assert outer.name.startswith("cluster") and inner.name.startswith("cluster")


def test_control_edges_are_dashed_and_data_edges_carry_their_type():
    graph = graph_of(hs.draw(model()))
    assert graph.get_edge("y", "done").attr["style"] == "dashed"
    assert {(edge.attr["label"].strip(), edge.attr["style"]) for edge in graph.out_edges("x")} == {
        ("float32[?, 3]", "")
    }


def test_pure_stateful_and_gradient_nodes_each_look_different():
    slope = hs.tensor_node_name(hs.eval_build(model())[2])
    graph = graph_of(hs.draw(model()))
    [write] = [node for node in graph if "Assign" in node]
    assert len({look(graph.get_node(name)) for name in ["x", "y", "a/b/w", write, slope]}) == 5


def test_each_device_has_a_colour_and_a_line_in_the_legend():
    devices = {"a": "/cpu:0", "b": "/gpu:0", "c": "/cpu:0", "d": None}
    picture = hs.draw(hs.Build.traverse(lambda name: hs.with_device(devices[name], hs.no_op(name=name)), devices))
    a, b, c, d = (graph_of(picture).get_node(name).attr["fillcolor"] for name in devices)
    assert a == c and len({a, b, d}) == 3
    assert {"/cpu:0", "/gpu:0"} <= set(texts(picture))


def test_an_action_its_state_its_trace_and_its_graph_def_draw_alike():
    subjects = [hs.run_build(model())[1], hs.as_graph_def(model()), hs.trace(model()), hs.Session.build(model())]
    assert {hs.draw(x).to_dot() for x in [*subjects, hs.BuildT.build(model())]} == {hs.draw(model()).to_dot()}


def test_tensors_are_drawn_with_what_they_need_of_their_graph():
    (x, y, _), state = hs.run_build(model())
    ops = [state.rendered_node_defs[name].op for name in graph_of(hs.draw({"y": y, "x": x}, state))]
    assert sorted(ops) == ["Identity", "Mul", "Placeholder", "ReadVariableOp", "VarHandleOp"]


def test_without_its_graph_a_tensor_or_a_control_node_is_drawn_with_its_data_inputs():
    (_, y, _), state = hs.run_build(model())
    assert hs.draw(y).to_dot() == hs.draw(y, state).to_dot()
    assert len(graph_of(hs.draw(y + 1))) == 7
    write = hs.eval_build(hs.variable([], name="v").bind(lambda v: hs.assign(v, 1.0, name="write")))
    assert graph_of(hs.draw(write)).has_edge("v", "write")


def test_without_its_graph_a_control_input_is_a_bare_name():
    graph = graph_of(hs.draw(hs.eval_build(hs.no_op(name="first").bind(lambda first: hs.group(first, name="then")))))
    assert {node: node.attr["class"] for node in graph} == {"first": "outside", "then": "pure"}


def loops():
    def step(total, x):
        return hs.cond(x > 0, lambda a: hs.tanh(a, name="t"), lambda a: hs.exp(a, name="e"), total + x), None

    return hs.placeholder([5], name="xs").bind(lambda xs: hs.render(hs.scan(step, 0.0, xs)[0]))


def boxes_round(graph, name):
    """The titles of the boxes that a node is in, outermost first."""
    inner = next((box for box in graph.subgraphs() if name in box), None)
    return [] if inner is None else [re.search("<b>(.*)</b>", inner.graph_attr["label"])[1], *boxes_round(inner, name)]


def test_a_body_is_a_box_inside_that_of_its_loop_or_branch():
    graph = graph_of(hs.draw(loops()))
    [tanh], [exp] = ([node for node in graph if node.endswith(end)] for end in ("/t", "/e"))
    scan, _, choice, _, _ = tanh.split("/")
    round_both = [f"{scan}: a loop of 5 iterations", "body", f"{choice}: a branch"]
    assert (boxes_round(graph, tanh), boxes_round(graph, exp)) == ([*round_both, "then"], [*round_both, "else"])
    assert boxes_round(graph, scan) == round_both[:1] and boxes_round(graph, "xs") == []


def test_arrows_go_through_a_loops_parameters_and_back_to_its_carry():
    start = hs.eval_build(hs.placeholder([], name="start"))
    graph = graph_of(hs.draw(hs.while_loop(lambda x: hs.is_finite(x, name="p"), lambda x: hs.exp(x, name="f"), start)))
    [loop] = [node for node in graph if node.attr["class"] == "results"]
    carry, f, p = f"{loop}/Parameter_0", f"{loop}/body/f", f"{loop}/condition/p"
    arrows = [edge[::-1] if edge.attr["dir"] == "back" else tuple(edge) for edge in graph.edges()]
    assert sorted(arrows) == sorted([("start", carry), (carry, f), (carry, p), (f, carry), (f, loop), (p, loop)])


def test_a_loop_waits_for_the_writes_in_its_body():
    def loop(v):
        return hs.scan_m(lambda x, _: hs.assign(v, x, name="write").map(lambda _: (x, None)), 0.0, length=2)

    graph = graph_of(hs.draw(hs.variable([]).bind(loop)))
    [(write, scan)] = [edge for edge in graph.edges() if edge.attr["style"] == "dashed"]
    assert write == f"{scan}/body/write"


def test_a_loop_folds_and_opens_as_a_scope_does():
    scan = hs.tensor_node_name(hs.eval_build(loops()))
    folded = graph_of(hs.draw(loops(), fold=0))
    assert len(folded) == 3 and folded.has_edge("xs", f"{scan}/")
    assert "a loop of 5 iterations" in texts(hs.draw(loops(), fold=0))
    assert set(graph_of(hs.draw(loops(), scope=scan))) == set(graph_of(hs.draw(loops())))


def test_a_graph_that_cannot_be_built_can_still_be_drawn():
    nodes = [
        hs.NodeDef("a", "Merge", ["b:1", "gone"]),
        hs.NodeDef("b", "Odd", ["a", "^b"]),
        hs.NodeDef("v", "VarHandleOp"),
    ]
    picture = hs.draw(hs.GraphDef(nodes))
    assert set(graph_of(picture).edges()) == {("b", "a"), ("gone", "a"), ("a", "b"), ("b", "b")}
    assert graph_of(picture).get_node("v").attr["class"] == "variable"
    assert "Merge" in texts(picture)


def test_the_nodes_of_a_file_get_their_types():
    nodes = [hs.NodeDef("y", "Identity", ["x"]), hs.NodeDef("x", "Placeholder", attr={"dtype": np.int8, "shape": [4]})]
    assert " int8[4] " in texts(hs.draw(hs.GraphDef(nodes)))


def test_an_empty_graph_says_so():
    assert texts(hs.draw(hs.GraphState())) == ["an empty graph"]


def test_a_scope_past_a_size_is_one_box_until_it_is_asked_for():
    program = hs.with_name_scope("big", chain(50)).then(hs.with_name_scope("small", hs.no_op(name="n")))
    assert graph_of(hs.draw(program)).nodes() == ["big/", "small/n"]
    assert "51 nodes" in texts(hs.draw(program))
    assert len(graph_of(hs.draw(program, fold=51))) == 52
    assert len(graph_of(hs.draw(program, scope="big"))) == 51
    assert graph_of(hs.draw(program, fold=0)).nodes() == ["big/", "small/"]


@pytest.mark.slow
@pytest.mark.parametrize("scope_of", [lambda i: "", lambda i: f"s{i // 10}/", lambda i: f"s{i % 7}/t{i % 900}/"])
def test_ten_thousand_tangled_nodes_fold_into_few_boxes_that_count_them_all(scope_of):
    random, names = np.random.default_rng(0), [f"{scope_of(i)}n{i}" for i in range(10_000)]
    nodes = [
        hs.NodeDef(name, "Odd", [names[j] for j in random.integers(0, i, 2)] if i else [])
        for i, name in enumerate(names)
    ]
    picture = hs.draw(hs.GraphDef(nodes))
    counts = [int(text.split()[0].replace(",", "")) for text in texts(picture) if text.endswith(" nodes")]
    assert len(graph_of(picture)) == len(counts) <= 40
    assert sum(counts) == 10_000


def test_a_deep_nest_of_scopes_is_folded():
    assert len(graph_of(hs.draw(hs.no_op(name="s/" * 3_000 + "n")))) == 1


@settings(max_examples=30)
@given(st.text("\\\"'<>&;#/]Nnlamp1é日", min_size=1, max_size=12))
@example('</script><b id="x">&"')
@example("&amp;\\N\\")
def test_names_devices_and_attributes_stay_text(text):
    name = f"x{text.replace('/', '')}"
    nodes = [hs.NodeDef(f"{name}/{name}", f"o{text}", ["gone"], f"d{text}", {f"k{text}": 1}), hs.NodeDef("n", "Odd")]
    picture = hs.draw(hs.GraphDef(nodes))
    assert texts(picture).count(name) == 2
    assert {f"o{text}", f"d{text}"} <= set(texts(picture))
    tooltips = [each.get(XLINK_TITLE, "") for each in ElementTree.fromstring(picture.to_svg()).iter()]
    assert any(f"k{text}: 1" in tooltip for tooltip in tooltips)
    assert len(graph_of(picture)) == 3


def test_characters_that_xml_forbids_are_spelled_out():
    assert "a\\x00\\n\\ud800" in texts(hs.draw(hs.with_device("a\0\n\ud800", hs.no_op())))


@pytest.mark.parametrize(
    ("name", "start"), [("g.svg", b"<svg"), ("g.DOT", b"digraph"), ("g.png", b"\x89PNG"), ("g.pdf", b"%PDF")]
)
def test_a_picture_is_saved_in_the_format_that_its_name_ends_in(tmp_path, name, start):
    hs.draw(hs.no_op()).save(tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)


def test_another_ending_is_refused_and_its_file_is_left_alone(tmp_path):
    (file := tmp_path / "model.py").write_text("mine")
    with pytest.raises(hs.FormatError, match=r"\.svg"):
        hs.draw(hs.no_op()).save(file)
    assert file.read_text() == "mine"


@pytest.mark.parametrize(
    ("subject", "options", "message"),
    [
        (3, {}, "to draw, but got an int"),
        (model, {}, "Call it"),
        (model(), {"scope": "c"}, "no node in the scope 'c'"),
        (model(), {"direction": "up"}, "'up'"),
        (model(), {"fold": -1}, "fold"),
    ],
)
def test_a_bad_argument_is_named(subject, options, message):
    with pytest.raises(hs.BuildError, match=message):
        hs.draw(subject, **options)


def test_a_notebook_shows_pictures_states_and_graphs_and_runs_no_action():
    formatter = pytest.importorskip("IPython.core.formatters").DisplayFormatter()

    def shown(thing):
        return set(formatter.format(thing)[0]) - {"text/plain"}

    for thing in [hs.draw(model()), hs.run_build(model())[1], hs.as_graph_def(model())]:
        assert shown(thing) == {"image/svg+xml"}
    assert shown(hs.trace(model())) == {"text/html"}
    calls = []
    assert shown(hs.no_op().map(calls.append)) == shown(hs.Session.lift_io(lambda: calls.append(1))) == set()
    assert not calls


def test_only_a_layout_needs_the_extra():
    program = """
import sys
sys.modules["pygraphviz"] = None
import tensorflow_hs as hs
print(hs.trace(hs.no_op()), hs.draw(hs.no_op()).to_dot())
hs.draw(hs.no_op()).to_svg()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "NoOp_0" in done.stdout and 'pip install ".[viz]"' in done.stderr


def test_a_call_that_makes_many_nodes_folds_but_a_loop_over_one_op_does_not():
    @hs.Build.do
    def training():
        yield from hs.layers.dense(2, 2)
        yield from hs.layers.dense(2, 2, name="named")

    names = list(graph_of(hs.draw(training(), fold=5)))
    assert [name for name in names if "dense" in name or "named" in name] == ["hs.layers.dense(2, 2)", "named/"]
    assert len(graph_of(hs.draw(chain(50), fold=5))) == 51
