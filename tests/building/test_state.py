"""Names, scopes, devices, sharing and the other fields of the state."""

import copy
import dataclasses
import pickle

import numpy as np
import pytest

import tensorflow_hs as hs


def nodes(action):
    return list(hs.as_graph_def(action).node)


def names(action):
    return [node.name for node in nodes(action)]


def under_a_control(action):
    return hs.no_op().bind(lambda first: hs.with_control_dependencies(first, action))


class TestTheCasesOfTheHaskellBindings:
    def test_params_name_a_node(self):
        assert [(n.op, n.name) for n in nodes(hs.ref.variable([], params=hs.op_name("foo")))] == [("Variable", "foo")]

    def test_a_run_renders_a_pure_op(self, s):
        assert s.run(hs.add(2.0, 2.0)) == 4

    def test_a_run_initializes_first_and_only_once(self, s):
        v = s.perform(hs.ref.initialized_variable(42.0))
        assert s.run(1 + v) == 43
        s.run(s.perform(hs.ref.assign(v, 24)))
        assert s.run(1 + v) == 25

    def test_a_variable_has_the_shape_of_its_first_value(self, s):
        assert s.run(s.perform(hs.ref.initialized_variable([42.0]))).tolist() == [42]

    def test_a_scope_goes_before_an_automatic_name(self):
        assert names(hs.with_name_scope("foo", hs.ref.variable([]))) == ["foo/Variable_0"]

    def test_a_scope_goes_before_an_explicit_name(self):
        assert names(hs.with_name_scope("foo1", hs.ref.variable([], name="bar1"))) == ["foo1/bar1"]

    def test_pure_ops_are_shared_within_a_scope_and_variables_never(self):
        twice = hs.Build.replicate(2, hs.ref.variable([]).then(hs.render(3.0)))
        assert names(twice) == ["Variable_0", "Const_1", "Variable_2"]
        again = twice.then(hs.flush_node_buffer()).then(hs.with_name_scope("foo", twice))
        assert names(again) == ["foo/Variable_3", "foo/Const_4", "foo/Variable_5"]

    def test_colocation_copies_a_device(self):
        action = hs.with_device("dev0", hs.ref.variable([])).bind(lambda v: hs.colocate_with(v, hs.render(3 + v)))
        assert {n.name: n.device for n in nodes(action)} == dict.fromkeys(["Variable_0", "Const_1", "Add_2"], "dev0")


@pytest.mark.parametrize(
    "other",
    [
        hs.with_device("d", hs.render(1.0)),
        hs.with_name_scope("s", hs.render(1.0)),
        under_a_control(hs.render(1.0)),
        hs.render(hs.constant(1.0, name="one")),
        hs.render(hs.constant(1.0, params=hs.op_attr("_note", 1))),
        hs.render([1.0]),
        hs.render(np.float64(1)),
        hs.render(np.float32(1).view(np.int32)),
    ],
)
def test_any_difference_stops_sharing(other):
    assert [node.op for node in nodes(hs.Build.replicate(2, hs.render(1.0).then(hs.render(1.0))))] == ["Const"]
    assert [node.op for node in nodes(hs.render(1.0).then(other))].count("Const") == 2


def test_constants_are_equal_by_bits():
    assert len(nodes(hs.Build.traverse(hs.render, [0.0, -0.0, np.nan, np.float32("nan"), b"a", b"a\0", "a"]))) == 5


def test_control_inputs_are_a_set_and_come_last():
    @hs.Build.do
    def both_ways():
        a, b = yield from hs.Build.replicate(2, hs.no_op())
        x = yield from hs.placeholder([], name="x")
        yield from hs.with_control_dependencies([a, b, a], hs.render(-x))
        yield from hs.with_control_dependencies(b, hs.with_node_dependencies({a.name}, hs.render(-x)))

    assert [node.input for node in nodes(both_ways())[3:]] == [("x", "^NoOp_0", "^NoOp_1")]
    with pytest.raises(hs.BuildError, match="absent"):
        nodes(hs.with_node_dependencies(["absent"], hs.no_op()))


def test_a_setting_ends_with_its_action():
    inner = hs.with_name_scope("b", hs.with_device(None, hs.no_op()))
    action = hs.with_name_scope("a", hs.with_device("d", inner.then(hs.no_op()))).then(hs.no_op())
    assert [(n.name, n.device) for n in nodes(action)] == [("a/b/NoOp_0", ""), ("a/NoOp_1", "d"), ("NoOp_2", "")]


def test_the_with_functions_keep_the_kind_of_action():
    for kind in (hs.Build, hs.BuildT, hs.Session):
        assert type(hs.with_control_dependencies([], hs.with_name_scope("a", kind.from_value(1)))) is kind


def test_a_lens_changes_one_field_for_a_while():
    action = hs.with_state_lens(hs.lenses.next_unique, lambda n: n + 10, hs.no_op()).then(hs.no_op())
    assert names(action) == ["NoOp_10", "NoOp_0"]
    assert names(hs.with_state_lens(hs.lenses.current_scope, lambda _: ["a", "b"], hs.no_op())) == ["a/b/NoOp_0"]


@pytest.mark.parametrize("name", [field.name for field in dataclasses.fields(hs.GraphState)])
def test_each_field_has_a_lawful_lens(name):
    lens, empty = getattr(hs.lenses, name), hs.GraphState()
    busy = hs.initialized_variable(1.0).then(hs.add_summary(2.0)).then(under_a_control(hs.get_state()))
    full = hs.eval_build(hs.with_device("d", hs.with_name_scope("s", busy)))
    assert lens.get(lens.set(empty, lens.get(full))) == getattr(full, name) != lens.get(empty)
    assert lens.set(lens.set(full, lens.get(empty)), lens(full)) == full


@pytest.mark.parametrize("bad", ["", "_x", "a b", "a:0", "^a", "é", "a\n", 3])
def test_names_follow_the_rule_of_tensorflow(bad):
    for action in (hs.no_op(name=bad), hs.with_name_scope(bad, hs.no_op())):
        with pytest.raises(hs.BuildError, match="name"):
            hs.eval_build(action)


def test_an_explicit_name_is_taken_once_and_automatic_names_skip_it():
    assert names(hs.no_op(name="NoOp_0").then(hs.no_op())) == ["NoOp_0", "NoOp_1"]
    for second in (hs.add(1.0, 3.0, name="x"), hs.subtract(1.0, 2.0, name="x")):
        with pytest.raises(hs.BuildError, match="'x' is taken"):
            nodes(hs.render(hs.add(1.0, 2.0, name="x")).then(hs.render(second)))


def test_a_named_expression_is_rendered_once_in_a_scope():
    first, twin = hs.add(1.0, 2.0, name="x"), hs.add(1.0, 2.0, name="x")
    action = hs.render(first).then(under_a_control(hs.with_device("d", hs.render(twin))))
    assert names(action) == ["Const_0", "Const_1", "x", "NoOp_2"]
    assert names(action.then(hs.with_name_scope("s", hs.render(first))))[-1] == "s/x"


@pytest.mark.parametrize("read", [hs.variable([]).map(hs.read_value), hs.ref.variable([])])
def test_a_named_read_is_not_moved_under_other_control_inputs(read):
    named = read.map(lambda x: hs.negative(x + 1, name="x"))
    assert names(named.bind(lambda x: hs.Build.replicate(2, hs.render(x)))).count("x") == 1
    with pytest.raises(hs.BuildError, match="reads a variable"):
        nodes(named.bind(lambda x: hs.render(x).then(under_a_control(hs.render(-x)))))


def test_rendering_a_growing_expression_visits_each_op_once(monkeypatch):
    visits, original = [], hs.building.draft.Draft.place
    monkeypatch.setattr(hs.building.draft.Draft, "place", lambda *a, **k: visits.append(1) or original(*a, **k))
    grown = hs.Build.fold_m(lambda x, _: hs.render(y := x + x).map(lambda _: y), hs.constant(1.0), range(200))
    assert len(nodes(grown)) == len(visits) == 201


def test_a_tensor_belongs_to_the_graphs_that_have_its_node():
    def total(a):
        return hs.render(hs.add(a, 9.0))

    kept = hs.eval_build(total(1.0))
    assert names(total(1.0).then(hs.render(-kept)))[-1] == "Neg_3"
    for other in (hs.no_op(), total(2.0)):  # the second has an Add_2 of Const_0 and Const_1 too
        with pytest.raises(hs.BuildError, match=r"'Add_2'.* is not in this graph"):
            nodes(other.then(hs.render(-kept)))


def test_an_action_keeps_a_copy_of_its_data():
    data, sizes = np.ones(2, np.float32), [2]
    actions = [hs.initialized_variable(data), hs.render(data), hs.variable(sizes)]
    before = [nodes(action) for action in actions]
    data[0], sizes[0] = 5, 3
    assert [nodes(action) for action in actions] == before


def test_nothing_in_a_state_can_be_changed():
    _, state = hs.run_build(hs.render([1.0]))
    [node] = state.node_buffer
    for change in (
        lambda: setattr(state, "next_unique", 0),
        lambda: setattr(node, "name", "x"),
        lambda: node.attr.__setitem__("k", 1),
        lambda: node.attr["value"].fill(2),
        lambda: node.attr["value"].setflags(write=True),
        lambda: state.rendered_node_defs.__setitem__("x", node),
    ):
        with pytest.raises((AttributeError, ValueError)):
            change()


def test_a_long_graph_pickles_compares_prints_and_is_freed():
    x = y = hs.constant(1.0)
    for _ in range(3_000):
        x, y = -x, -y
    assert x == y == pickle.loads(pickle.dumps(x)) == copy.deepcopy(x)
    assert hash(x) == hash(y)
    assert x != -y
    action = hs.initialized_variable(x)
    v, state = hs.run_build(action)
    twin = pickle.loads(pickle.dumps(state))
    assert twin == state == hs.run_build(action)[1]
    assert len(hs.run_build(hs.render(x).then(hs.render(hs.read_value(v))), twin)[1].node_buffer) == 3_004
    assert len(repr(state)) + len(repr(x)) + len(repr(hs.as_graph_def(action))) < 200


@pytest.mark.parametrize(
    "record",
    [
        hs.NodeDef("a", "B", ["c:1"], "d", {"v": np.array([np.nan]), "t": np.float32}),
        hs.as_graph_def(hs.initialized_variable([1, 2])),
        hs.op_attr("k", [1])(hs.op_def("Add")),
        hs.Output("a", 1),
        hs.ControlNode("a"),
        hs.Unique(3),
    ],
)
def test_a_record_pickles_and_compares_by_value(record):
    assert {pickle.loads(pickle.dumps(record))} == {record}


def test_flushing_empties_a_list_and_keeps_the_graph():
    two = hs.Build.traverse(hs.initialized_variable, [1.0, 2.0])
    assert hs.eval_build(two.then(hs.Build.replicate(2, hs.flush_initializers()))) == [
        ["AssignVariableOp_2", "AssignVariableOp_5"],
        [],
    ]
    flushed = hs.no_op().then(hs.flush_node_buffer())
    assert (names(flushed), hs.eval_build(flushed.then(hs.lookup_node("NoOp_0"))).op) == ([], "NoOp")


def test_summaries_are_collected_in_order():
    found, state = hs.run_build(hs.Build.traverse(hs.add_summary, [b"b", b"a"]).then(hs.collect_all_summaries()))
    assert [hs.encode_output(x) for x in found] == list(map(str, hs.summaries(state))) == ["Const_0", "Const_1"]


class TestAddGraphDef:
    GRAPH = hs.GraphDef(
        [
            hs.NodeDef("y", "Mul", ["x:0", "x"]),
            hs.NodeDef("x", "Placeholder", attr={"dtype": np.float32}),
        ]
    )

    def test_its_nodes_are_looked_up_run_and_differentiated(self, s):
        s.perform(hs.add_graph_def(self.GRAPH))
        x, y = s.perform(hs.Build.traverse(hs.tensor_from_name, ["x", "y:0"]))
        assert s.run((y, s.perform(hs.gradients(y, [x]))), {x: 3}) == (9, [6])

    def test_our_own_graph_comes_back_with_its_python(self, s):
        made = hs.create_variable([], lambda shape: 4.0, name="v").then(hs.ref.variable([], name="r"))
        s.perform(hs.add_graph_def(hs.as_graph_def(made)))
        assert s.run(s.perform(hs.tensor_from_name("v"))) == 4
        assert isinstance(s.perform(hs.tensor_from_name("r")), hs.Ref)

    @pytest.mark.parametrize(
        ("extra", "words"),
        [
            (hs.NodeDef("x", "NoOp"), "two nodes named 'x'"),
            (hs.NodeDef("taken", "NoOp"), "'taken' is taken"),
            (hs.NodeDef("z", "Neg", ["absent"]), "'absent'"),
            (hs.NodeDef("z", "Neg", ["x:1"]), "none is number 1"),
            (hs.NodeDef("z", "Neg", ["x:y"]), "does not name a tensor"),
            (hs.NodeDef("z", "NoOp", ["^z"]), "cycle"),
            (hs.NodeDef("z", "Neg", ["x", "x"]), "input"),
            (hs.NodeDef("z", "Placeholder"), "lacks an attribute"),
        ],
    )
    def test_a_conflict_is_refused(self, extra, words):
        with pytest.raises(hs.BuildError, match=words):
            nodes(hs.no_op(name="taken").then(hs.add_graph_def(hs.GraphDef([*self.GRAPH.node, extra]))))
