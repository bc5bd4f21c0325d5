import pytest

import tensorflow_hs as hs
from tensorflow_hs.formats.converting.bodies import needed
from tensorflow_hs.formats.messages import new, serialize
from tensorflow_hs.formats.tensors import write_tensor
from tensorflow_hs.graph.dtypes import as_array

FLOAT = {"type": "DT_FLOAT"}
OPS = [
    {"name": "Neg", "output_arg": [{"name": "y"}]},
    {"name": "Const", "output_arg": [{"name": "output"}]},
    {"name": "Many", "output_arg": [{"name": "first", "number_attr": "N"}, {"name": "rest"}],
     "attr": [{"name": "N", "default_value": {"i": 3}}]},
]  # fmt: skip


def node(name, op, *inputs, **attr):
    return {"name": name, "op": op, "input": inputs, "attr": attr}


def call(name, function, *inputs):
    return node(name, "PartitionedCall", *inputs, f={"func": {"name": function}})


def function(name, result, *nodes):
    signature = {"name": name, "input_arg": [{"name": "x", **FLOAT}], "output_arg": [{"name": "y", **FLOAT}]}
    return {"signature": signature, "node_def": nodes, "ret": {"y": result}}


def chain(depth, *, twice=False, name="a"):
    """f0 calls f1, and so on down to a negation."""
    yield function(f"f{depth - 1}", "neg:y:0", node("neg", "Neg", "x"))
    for n in range(depth - 1):
        calls = [call(name, f"f{n + 1}", "x"), call("b", f"f{n + 1}", f"{name}:output:0")][: 1 + twice]
        yield function(f"f{n}", f"{calls[-1]['name']}:output:0", *calls)


@pytest.fixture
def load(s, tmp_path):
    def load(functions, top=None, **limits):
        nodes = [node("x", "Placeholder", dtype=FLOAT), *(top or [call("y", "f0", "x")])]
        graph = {
            "meta_info_def": {"stripped_op_list": {"op": OPS}},
            "graph_def": {"node": nodes, "library": {"function": list(functions)}},
            "signature_def": {"it": {"inputs": {"x": {"name": "x:0"}}, "outputs": {"y": {"name": "y:0"}}}},
        }
        (tmp_path / "saved_model.pb").write_bytes(serialize(new("SavedModel", meta_graphs=[graph])))
        signature = s.perform(hs.load_saved_model(tmp_path, **limits))["it"]
        return signature.inputs["x"], signature.outputs["y"]

    return load


def nodes_of(s):
    return s.perform(hs.get_state()).rendered_node_defs


def test_a_function_may_be_called_by_its_name(s, load):
    x, y = load(chain(2), [node("y", "f0", "x")])
    assert s.run(y, {x: 2.0}) == -2


def test_an_op_that_the_model_does_not_list_has_the_outputs_that_tensorflow_gives_it(s, load):
    x, y = load([function("f0", "a:y:0", node("u", "Unique", "x"), node("a", "Cast", "u:idx:0", DstT=FLOAT))])
    assert s.run(y, {x: [7.0, 5.0, 7.0]}).tolist() == [0, 1, 0]


def test_a_function_may_return_its_argument(s, load):
    x, y = load([function("f0", "x")])
    assert s.run(y, {x: 2.0}) == 2


def test_named_outputs_are_counted_with_stripped_defaults_put_back(s, load):
    load([function("f0", "neg:y:0", node("many", "Many", "x"), node("neg", "Neg", "many:rest:0"))])
    assert nodes_of(s)["model/y/neg"].input == ("model/y/many:3",)
    assert nodes_of(s)["model/y/many"].attr == {"N": 3}


def test_the_control_inputs_of_a_call_hold_back_every_node_inside_it(s, load):
    one = node("one", "Const", value={"tensor": write_tensor(as_array(1.0))})
    inner = function("f1", "one:output:0", one)
    outer = function("f0", "a:output:0", node("neg", "Neg", "x"), call("a", "f1", "neg:y:0"))
    load([inner, outer], [node("first", "NoOp"), call("y", "f0", "x", "^first")])
    assert "model/first" in needed(lambda name: nodes_of(s)[name].input, ["model/y/a/one"])


def test_the_limit_on_nesting_can_be_raised_past_the_depth_of_the_stack(s, load):
    with pytest.raises(hs.FormatError, match=r"nest 101 deep.*max_call_depth"):
        load(chain(101))
    x, y = load(chain(1100), max_call_depth=1100)
    assert s.run(y, {x: 2.0}) == -2


def test_the_limit_on_nodes_is_checked_before_any_is_made(s, load):
    with pytest.raises(hs.FormatError, match=r"limit of 1,000,000.*max_nodes"):
        load(chain(90, twice=True))
    with pytest.raises(hs.FormatError, match="limit of 10"):
        load(chain(3, twice=True), max_nodes=10)
    x, y = load(chain(3, twice=True), max_nodes=20)
    assert s.run(y, {x: 2.0}) == 2


def test_long_names_cannot_be_multiplied_without_limit(load):
    with pytest.raises(hs.FormatError, match="max_expanded_bytes"):
        load(chain(16, twice=True, name="a" * 10_000))


@pytest.mark.parametrize(
    ("functions", "cause"),
    [
        ([function("f0", "a:output:0", call("a", "f0", "x"))], "'f0' calls itself"),
        ([function("f0", "x", call("a", "f1", "x")), function("f1", "x", call("a", "f0", "x"))], "calls itself"),
        ([], "function 'f0', which is missing"),
        ([function("f0", "x")] * 2, "'f0' is repeated"),
        ([function("f0", "absent:y:0")], "'absent:y:0' is missing"),
        ([function("f0", "neg:z:0", node("neg", "Neg", "x"))], "no output named 'z'"),
        ([function("f0", "a:p:0", node("a", "Odd", "x"), node("b", "Neg", "a:q:0"))], "order the outputs of Odd"),
        ([function("f0", "x", node("a", "While", "x"))], "lacks one of the functions"),
        ([function("f0", "a:output:0", call("a", "f1")), function("f1", "x")], "0 inputs for 1 arguments"),
        ([function("f0", "a:output:1", call("a", "f1", "x")), function("f1", "x")], "output_1.*missing"),
        ([function("f0", "neg:y:0", node("neg", "Neg", "neg:y:0"))], "cycle"),
    ],
)
def test_a_bad_function_is_named_and_leaves_the_session_as_it_was(s, load, functions, cause):
    with pytest.raises((hs.FormatError, hs.BuildError), match=cause):
        load(functions)
    assert not nodes_of(s)
