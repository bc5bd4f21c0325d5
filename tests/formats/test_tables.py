"""A model with lookup tables, one of them from a file, and with a gradient of its own."""

import numpy as np
import pytest

import tensorflow_hs as hs
from tests.formats.make_samples import SAMPLES
from tests.formats.test_saved_model import editing
from tests.ops.case import raw

WORDS = ["b", "z", "a"]


def served(s, signature, x=WORDS):
    return s.run(signature.outputs["y"], {signature.inputs["x"]: x}).tolist()


@pytest.fixture
def s():
    with hs.open_session() as session:
        yield session


def test_tables_are_filled_from_assets_and_from_the_checkpoint(s):
    signatures = s.perform(hs.load_saved_model(SAMPLES / "served"))
    assert served(s, signatures["ids"]) == [1, -1, 0]
    assert served(s, signatures["vectors"]) == [[1, 2], [0, 0], [0, 0]]


def test_each_load_has_tables_of_its_own_and_windows_line_ends_do_not_count(s, samples):
    first = s.perform(hs.load_saved_model(samples / "served"))
    (samples / "served/assets/words.txt").write_bytes(b"z\r\nb")
    assert served(s, s.perform(hs.load_saved_model(samples / "served"))["ids"]) == [1, 0, -1]
    assert served(s, first["ids"]) == [1, -1, 0]


@pytest.mark.parametrize(
    ("text", "cause"), [("a\n\nb", "line 2 is empty"), ("a\na", "two values"), (None, "words.txt")]
)
def test_a_bad_vocabulary_is_named(s, samples, text, cause):
    (file := samples / "served/assets/words.txt").unlink()
    if text:
        file.write_text(text)
    with pytest.raises(hs.Error, match=cause):
        s.perform(hs.load_saved_model(samples / "served"))


def test_a_vocabulary_cannot_lie_outside_the_folder(s, samples):
    (samples / "outside.txt").write_text("secret")
    with editing(samples / "served") as model:
        del model.meta_graphs[0].asset_file_def[:]
        model.meta_graphs[0].collection_def.clear()
        [path] = [node for node in model.meta_graphs[0].graph_def.node if node.name == "asset_path_initializer"]
        path.op, path.attr["value"].tensor.dtype = "Const", path.attr["dtype"].type
        path.attr["value"].tensor.string_val.append(bytes(samples / "outside.txt"))
    with pytest.raises(hs.FormatError, match="leads out of its folder"):
        s.perform(hs.load_saved_model(samples / "served"))


def test_a_table_that_cannot_be_filled_stops_only_its_own_signature(s, samples):
    with editing(samples / "served") as model:
        for node in [node for f in model.meta_graphs[0].graph_def.library.function for node in f.node_def]:
            node.op = node.op.replace("InitializeTableFromTextFileV2", "InitializeTableFromDataset")
    with pytest.warns(UserWarning, match="InitializeTableFromDataset"):
        signatures = s.perform(hs.load_saved_model(samples / "served"))
    assert served(s, signatures["products"], [[1, 2], [3, 4]]) == [[1, 2], [3, 8]]
    with pytest.raises(hs.RunError, match="before it is filled"):
        served(s, signatures["ids"])


def rewritten(s, folder):
    signatures = s.perform(hs.load_saved_model(SAMPLES / "served"))
    inputs, outputs = (
        {key: getattr(signatures[key], part)[name] for key in ("ids", "vectors")}
        for part, name in [("inputs", "x"), ("outputs", "y")]
    )
    s.perform(hs.write_saved_model(folder, inputs, outputs))


def test_a_model_that_is_written_again_keeps_its_tables(s, tmp_path):
    rewritten(s, tmp_path)
    signature = s.perform(hs.load_saved_model(tmp_path))["serving_default"]
    found = s.run(signature.outputs, dict.fromkeys(signature.inputs.values(), ("b", "z")))
    assert (found["ids"].tolist(), found["vectors"].tolist()) == ([1, -1], [[1, 2], [0, 0]])


@pytest.mark.oracle
def test_tensorflow_fills_the_tables_that_were_written(tf, s, tmp_path):
    rewritten(s, tmp_path)
    loaded, words = tf.saved_model.load(str(tmp_path)), tf.constant(["b", "z"])
    found = loaded.signatures["serving_default"](ids=words, vectors=words)
    assert (found["ids"].numpy().tolist(), found["vectors"].numpy().tolist()) == ([1, -1], [[1, 2], [0, 0]])


def test_a_mutable_table_takes_and_drops_entries_but_not_its_reserved_keys(s):
    def effect(op_type, *inputs):
        s.run(s.perform(hs.build_op(hs.op_def(op_type), table, *inputs, result=hs.ControlNode)))

    types = {"key_dtype": np.dtype("int32"), "value_dtype": np.dtype("float32")}
    table = s.perform(hs.build_op(hs.OpDef(None, "MutableDenseHashTableV2", types), -1, -2))
    effect("LookupTableImportV2", [[7], [-1], [8]], [[1.0], [0.0], [2.0]])
    effect("LookupTableInsertV2", [8, 9], [3.0, 4.0])
    effect("LookupTableRemoveV2", [7, 6])
    assert s.run(raw("LookupTableFindV2")(table, [7, 8, 9], -5.0)).tolist() == [-5, 3, 4]
    assert s.run(raw("LookupTableSizeV2")(table)) == 2


def test_a_gradient_that_the_model_holds_is_used_with_what_it_captures(s):
    signature = s.perform(hs.load_saved_model(SAMPLES / "served"))["custom"]
    x, y = signature.inputs["x"], signature.outputs["y"]
    found = s.run([y, *s.perform(hs.gradients(y, [x]))], {x: [[1, 2]]})
    assert [each.tolist() for each in found] == [[[1, 4]], [[3, 12]]]
