import contextlib
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tensorflow_hs as hs
from tensorflow_hs.formats.graph_writing import graph_to_bytes
from tensorflow_hs.formats.messages import parse, parse_text, serialize
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import Dims
from tests.formats.forging import damaged, fuzz
from tests.formats.make_samples import SAMPLES
from tests.formats.test_tensors import arrays

TEXT = """# Out of order, with a short constant and no T.
node { name: "sum" op: "Add" input: "short" input: "short:0" }
node {
  name: "short" op: "Const"
  attr { key: "dtype" value { type: DT_FLOAT } }
  attr { key: "value" value { tensor { dtype: DT_FLOAT tensor_shape { dim { size: 4 } } float_val: [1, 2] } } }
}
"""
EXOTIC = """
node {
  name: "odd" op: "NoSuchOp" input: "sum" input: "^short" device: "/job:a"
  attr { key: "f" value { func { name: "twice" attr { key: "T" value { placeholder: "U" } } } } }
  attr { key: "types" value { list { type: [DT_FLOAT, DT_BFLOAT16, DT_INT32_REF] } } }
  attr { key: "named" value { shape { dim { size: -1 name: "batch" } } } }
  attr { key: "brain" value { tensor { dtype: DT_BFLOAT16 half_val: 16256 } } }
  attr { key: "binary" value { s: "\\377" } }
  attr { key: "unset" value { } }
  experimental_debug_info { original_node_names: "older" }
  experimental_type { type_id: TFT_PRODUCT args { type_id: TFT_ARRAY } }
}
library { function { signature { name: "twice" } ret { key: "y" value: "x" } } }
debug_info { files: "model.py" frames_by_id { key: 1 value { file_index: 0 line: 7 } } }
versions { producer: 27 bad_consumers: 3 }
"""
FUTURE_FIELD = b"\xfa\x3e\x03new"  # Field 1007.


def binary(text):
    return serialize(parse_text("GraphDef", text))


def run(graph, name):
    return hs.run_session(hs.Session.build(hs.add_graph_def(graph).then(hs.tensor_from_name(name))).bind(hs.run))


floats = st.sampled_from([0.2, -0.0, 1e-3, 3.0, float("inf")])
dims = st.none() | st.lists(st.none() | st.integers(0, 9), max_size=3).map(Dims)
singles = [st.text(), st.just(b"\xff"), st.integers(-(2**63), 2**63 - 1), st.booleans(), floats, dims, arrays]
singles.append(st.sampled_from(["float32", "uint64", "bool", "object"]).map(np.dtype))
values = st.one_of(*singles, *(st.lists(single, max_size=3) for single in singles))


@fuzz
@given(st.dictionaries(st.text(), values, max_size=3), st.sampled_from(["g.pb", "g.pbtxt"]))
def test_a_graph_comes_back_as_written(tmp_path, attr, name):
    graph = hs.GraphDef([hs.NodeDef("a", "Some", ["b:1", "^c"], "/cpu:0", attr), hs.NodeDef("b", "Other")])
    hs.write_graph_def(graph, tmp_path / name)
    back = hs.read_graph_def(tmp_path / name)
    assert back == graph == hs.GraphDef.from_bytes(graph.to_bytes())
    assert list(map(type, back.node[0].attr.values())) == [type(graph.node[0].attr[key]) for key in back.node[0].attr]


def test_what_we_do_not_understand_survives_as_bytes_and_as_text(tmp_path):
    data = binary(TEXT + EXOTIC)
    graph = pickle.loads(pickle.dumps(hs.GraphDef.from_bytes(data)))
    assert graph.to_bytes() == data
    hs.write_graph_def(graph, tmp_path / "g.pbtxt")
    assert hs.read_graph_def(tmp_path / "g.pbtxt").to_bytes() == data


def test_fields_from_a_later_tensorflow_survive_at_every_depth(tmp_path):
    proto = parse_text("GraphDef", TEXT)
    value = proto.node[1].attr["value"]
    for message in (proto, proto.node[0], value, value.tensor, value.tensor.tensor_shape.dim[0]):
        message.MergeFromString(FUTURE_FIELD)
    graph = hs.GraphDef.from_bytes(serialize(proto))
    assert graph.to_bytes() == serialize(proto)
    assert run(graph, "sum").tolist() == [2, 4, 4, 4]
    with pytest.raises(hs.FormatError, match="text would lose them"):
        hs.write_graph_def(graph, tmp_path / "g.pbtxt")
    assert not list(tmp_path.iterdir())


def test_an_imported_node_takes_its_functions_and_unknown_fields_into_our_graph():
    ours = hs.as_graph_def(hs.add_graph_def(hs.GraphDef.from_bytes(binary(TEXT + EXOTIC))).then(hs.no_op()))
    written, original = parse("GraphDef", ours.to_bytes()), parse_text("GraphDef", EXOTIC)
    assert written.library == original.library
    assert original.node[0] in written.node


def test_a_changed_attribute_wins_over_the_spelling_in_the_file():
    node = hs.GraphDef.from_bytes(binary(TEXT)).node[1]
    graph = hs.GraphDef([replace(node, attr={"value": np.arange(2)}), replace(node, attr={})])
    assert hs.GraphDef.from_bytes(graph.to_bytes()) == graph


@pytest.mark.parametrize(("versions", "shape"), [("", None), ("versions { producer: 22 }", ())])
def test_an_empty_placeholder_shape_means_any_shape_in_early_graphs(versions, shape):
    data = binary('node { name: "x" op: "Placeholder" attr { key: "shape" value { shape {} } } }' + versions)
    graph = hs.GraphDef.from_bytes(data)
    assert graph.node[0].attr["shape"] == shape
    assert graph.to_bytes() == data
    assert hs.GraphDef.from_bytes(hs.GraphDef(graph.node).to_bytes()) == graph


def test_a_node_of_a_dtype_that_numpy_lacks_fails_only_if_it_is_run():
    brain = """node { name: "b" op: "Const" attr { key: "dtype" value { type: DT_BFLOAT16 } }
               attr { key: "value" value { tensor { dtype: DT_BFLOAT16 half_val: 0 } } } }"""
    graph = hs.GraphDef.from_bytes(binary(TEXT + brain))
    assert run(graph, "sum").tolist() == [2, 4, 4, 4]
    with pytest.raises(hs.RunError, match="'b'"):
        run(graph, "b")


@pytest.mark.parametrize("text", [TEXT, "\ufeff" + TEXT.replace("\n", "\r\n"), TEXT.replace("\n", "\r")])
def test_line_ends_and_a_byte_order_mark_change_nothing(tmp_path, text):
    (tmp_path / "G.PBTXT").write_bytes(text.encode())
    assert run(hs.read_graph_def(tmp_path / "G.PBTXT"), "sum").tolist() == [2, 4, 4, 4]


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("g.pb", binary(TEXT)[:-3], "cut short"),
        ("g.pb", TEXT.encode(), "end its name in .pbtxt"),
        ("g.pb", b"", "empty"),
        ("g.pb", FUTURE_FIELD, "another kind"),
        ("g.pb", (SAMPLES / "module/saved_model.pb").read_bytes(), "load_saved_model"),
        ("g.pb", None, "No such file"),
        ("g.pbtxt", binary(TEXT), "not UTF-8"),
        ("g.pbtxt", TEXT.encode("utf-16"), "not UTF-8"),
        ("g.pbtxt", TEXT[:-9].encode(), "not a whole GraphDef"),
        ("g.pbtxt", b'\nnode { nmae: "x" }', "2:8.*nmae"),
        ("g.pbtxt", b'node { name: "x" }', "'x' has no op"),
        ("g.pbtxt", b"node { experimental_type { " + b"args { " * 5000 + b"}" * 5002, "limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, name, data, cause):
    if data is not None:
        (tmp_path / name).write_bytes(data)
    with pytest.raises(hs.FormatError, match=f"{name}.*{cause}"):
        hs.read_graph_def(tmp_path / name)


def test_the_limit_counts_all_that_short_constants_leave_out_and_can_be_raised():
    data = binary(TEXT + TEXT.replace("short", "second"))
    with pytest.raises(hs.FormatError, match=r"'second'.*limit of 15.*max_expanded_bytes"):
        hs.GraphDef.from_bytes(data, max_expanded_bytes=15)
    assert len(hs.GraphDef.from_bytes(data, max_expanded_bytes=16).node) == 4


def test_the_limit_counts_the_outputs_that_one_number_declares():
    many = [hs.NodeDef(f"parts_{n}", "Unpack", ("x",), attr={"num": 2**20}) for n in range(3)]
    with pytest.raises(hs.FormatError, match=r"'parts_2', with its 1,048,576 outputs.*max_expanded_bytes"):
        hs.GraphDef.from_bytes(hs.GraphDef(many).to_bytes())


@pytest.mark.numpy_engines
@pytest.mark.parametrize("op_type", ["ReadFile", "WriteFile", "SaveV2", "RestoreV2", "PyFunc"])
def test_an_imported_op_reaches_no_file_and_no_python(s, tmp_path, op_type):
    path = hs.as_graph_def(hs.render(hs.constant(bytes(tmp_path / "out"), name="path"))).node
    graph = hs.GraphDef([*path, hs.NodeDef("y", op_type, ("path", "path"))])
    s.perform(hs.add_graph_def(hs.GraphDef.from_bytes(graph.to_bytes())))
    with pytest.raises(hs.RunError, match=f"{op_type} 'y' cannot run"):
        s.run(hs.ControlNode("y"))
    assert not list(tmp_path.iterdir())


@pytest.mark.numpy_engines
def test_an_imported_print_writes_to_no_file(s, tmp_path):
    text = hs.as_graph_def(hs.render(hs.constant(b"text", name="text"))).node
    printing = hs.NodeDef("y", "PrintV2", ["text"], attr={"output_stream": f"file://{tmp_path}/out"})
    s.perform(hs.add_graph_def(hs.GraphDef([*text, printing])))
    s.run(hs.ControlNode("y"))
    assert not list(tmp_path.iterdir())


def test_a_python_kernel_can_be_drawn_but_not_saved():
    class Mine(Op):
        def kernel(self, x):
            return x

    graph = hs.GraphDef([hs.NodeDef("custom", "Mine", attr={"table": {1: 2}}, definition=Mine())])
    with pytest.raises(hs.FormatError, match="Mine node 'custom': its kernel is Python"):
        graph.to_bytes()
    assert hs.GraphDef.from_bytes(graph_to_bytes(graph, to_run=False)).node[0].attr == {"table": "{1: 2}"}


@pytest.mark.parametrize("value", [{}, 1j, 2**63, (1, "a"), np.dtype("datetime64[s]")], ids=repr)
def test_an_attribute_that_no_file_can_hold_is_named(value):
    with pytest.raises(hs.FormatError, match=r"node 'a'.*'odd'"):
        hs.GraphDef([hs.NodeDef("a", "Some", attr={"odd": value})]).to_bytes()


@fuzz
@given(damaged(binary(TEXT + EXOTIC)))
def test_damaged_bytes_are_refused_or_survive_a_round_trip(data):
    try:
        graph = hs.GraphDef.from_bytes(data, max_expanded_bytes=10_000)
    except hs.FormatError:
        return
    assert hs.GraphDef.from_bytes(graph.to_bytes()) == graph
    with contextlib.suppress(hs.Error):
        run(graph, "sum")


@fuzz
@given(damaged((TEXT + EXOTIC).encode()))
def test_damaged_text_is_refused_or_survives_a_round_trip(tmp_path, data):
    (tmp_path / "g.pbtxt").write_bytes(data)
    try:
        graph = hs.read_graph_def(tmp_path / "g.pbtxt", max_expanded_bytes=10_000)
    except hs.FormatError:
        return
    assert hs.GraphDef.from_bytes(graph.to_bytes()) == graph


def test_reading_loads_no_tensorflow():
    script = "import sys, tensorflow_hs as hs; hs.load_saved_model; hs.GraphDef().to_bytes(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "google.protobuf" in loaded
    assert "tensorflow" not in loaded


@pytest.mark.oracle
def test_tensorflow_reads_our_text_as_it_reads_our_bytes(tf, tmp_path):
    graph = hs.GraphDef.from_bytes(binary(TEXT + EXOTIC))
    hs.write_graph_def(graph, tmp_path / "g.pbtxt")
    parse_theirs = pytest.importorskip("google.protobuf.text_format").Parse
    theirs = parse_theirs(TEXT + EXOTIC, tf.compat.v1.GraphDef())
    assert parse_theirs((tmp_path / "g.pbtxt").read_text(), tf.compat.v1.GraphDef()) == theirs
    assert tf.compat.v1.GraphDef.FromString(graph.to_bytes()) == theirs


@pytest.mark.oracle
@pytest.mark.parametrize("producer", [0, 21, 22, None])
def test_tensorflow_gives_a_placeholder_the_shape_that_we_do(tf, producer):
    proto = tf.compat.v1.GraphDef.FromString(hs.as_graph_def(hs.placeholder([], name="x")).to_bytes())
    if producer is not None:
        proto.versions.producer = producer
    with tf.Graph().as_default():
        [x] = tf.import_graph_def(proto, return_elements=["x:0"])
    ours = hs.GraphDef.from_bytes(proto.SerializeToString()).node[0].attr["shape"]
    assert x.shape.rank == (None if ours is None else len(ours))
