import errno

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tensorflow_hs as hs
from tensorflow_hs.formats import model_writing
from tensorflow_hs.formats.model_writing import write_saved_model

X = np.float32([[1, 0], [2, -1]])
W = np.float32([[1, 2, 3], [4, 5, 6]])
WORDS = np.array([b"", b"a\0", b"x" * 200], object)


def write_everything(s, folder):
    """Both kinds of variable, strings, and a product in a dtype that TensorFlow has no kernel for."""
    x = s.perform(hs.with_device("/gpu:7", hs.placeholder([None, 2])))
    w, words = s.perform(hs.initialized_variable(0 * W)), s.perform(hs.initialized_variable(WORDS))
    b = s.perform(hs.ref.initialized_variable(10.0, name="b"))
    s.run(s.perform(hs.assign(w, W)))
    small = hs.cast(x + 100, np.uint8)
    outputs = {"y": x @ hs.read_value(w) + b, "words": words, "same": x, "wrapped": small @ small}
    s.perform(write_saved_model(folder, {"x": x}, outputs))
    return {"y": X @ W + 10, "words": WORDS, "same": X, "wrapped": np.uint8(X + 100) @ np.uint8(X + 100)}


def served(s, folder, x=X):
    signature = s.perform(hs.load_saved_model(folder))["serving_default"]
    return s.run(signature.outputs, {signature.inputs["x"]: x})


def write_scaling(s, folder, factor):
    x, w = s.perform(hs.placeholder(None)), s.perform(hs.initialized_variable(factor))
    s.perform(write_saved_model(folder, {"x": x}, {"y": x * hs.read_value(w)}))


def test_a_model_comes_back_with_the_values_that_its_variables_had(s, tmp_path):
    expected = write_everything(s, tmp_path / "new/model")
    np.testing.assert_equal(served(s, tmp_path / "new/model"), expected)


@pytest.mark.oracle
def test_tensorflow_serves_it_and_sees_its_variables(tf, s, tmp_path):
    expected = write_everything(s, tmp_path)
    loaded = tf.saved_model.load(str(tmp_path))
    for key, y in loaded.signatures["serving_default"](x=tf.constant(X)).items():
        assert_array_equal(y.numpy(), expected.pop(key), strict=True)
    assert not expected
    assert [tuple(each.shape) for each in loaded.variables] == [(2, 3), (3,), ()]


@pytest.mark.oracle
def test_two_models_whose_variables_have_one_name_stay_apart_in_tensorflow(tf, tmp_path):
    for factor in (2.0, 3.0):
        with hs.open_session() as s:
            write_scaling(s, tmp_path / str(factor), factor)
    loads = [tf.saved_model.load(str(tmp_path / name)) for name in ("2.0", "3.0")]
    assert [each.signatures["serving_default"](x=tf.constant(1.0))["y"] for each in loads] == [2, 3]


def test_an_input_may_be_any_tensor_and_nothing_stays_in_the_graph(s, tmp_path):
    _, second = s.perform(hs.placeholder([4]).bind(lambda x: hs.Build.traverse(hs.render, hs.split(x, 2))))
    before = len(s.perform(hs.get_state()).rendered_node_defs)
    s.perform(write_saved_model(tmp_path, {"x": second}, {"y": -second}))
    assert len(s.perform(hs.get_state()).rendered_node_defs) == before
    assert served(s, tmp_path, [1, 2])["y"].tolist() == [-1, -2]


def test_a_model_replaces_a_model_and_keeps_the_files_beside_it(s, tmp_path):
    write_scaling(s, tmp_path / "model", 2.0)
    (tmp_path / "model/notes.txt").write_text("mine")
    (tmp_path / "model/fingerprint.pb").write_text("stale")
    write_scaling(s, tmp_path / "model", 3.0)
    assert_array_equal(served(s, tmp_path / "model")["y"], 3 * X)
    assert sorted(each.name for each in tmp_path.glob("*/*")) == ["notes.txt", "saved_model.pb", "variables"]


def test_a_failure_leaves_the_old_model(s, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_scaling(s, tmp_path / "model", 2.0)
    monkeypatch.setattr(model_writing, "write_tensors", full)
    with pytest.raises(hs.FormatError, match="No space"):
        write_scaling(s, tmp_path / "model", 3.0)
    assert [each.name for each in tmp_path.iterdir()] == ["model"]
    assert_array_equal(served(s, tmp_path / "model")["y"], 2 * X)


def test_a_folder_of_other_files_is_not_replaced(s, tmp_path):
    (tmp_path / "variables").write_text("mine")
    with pytest.raises(hs.FormatError, match="other files"):
        write_scaling(s, tmp_path, 2.0)
    assert (tmp_path / "variables").read_text() == "mine"


def test_what_cannot_be_served_is_named_and_nothing_is_written(s, tmp_path):
    class Mine(hs.Elementwise):
        def kernel(self, x):
            return x

    x, other = s.perform(hs.placeholder([])), s.perform(hs.placeholder([], name="other"))
    unset, ref = s.perform(hs.variable([], name="unset")), s.perform(hs.ref.initialized_variable(0.0))
    for inputs, outputs, cause in [
        ({"x": x}, {"y": x + other}, "placeholder 'other'"),
        ({"x": x, "z": x}, {"y": x}, "one tensor"),
        ({"x": x + 1}, {"y": x}, "rendered tensor for the input 'x'"),
        ([x], {"y": x}, "dict from names"),
        ({"x": x}, {}, "at least one"),
        ({"x": x}, {"y": hs.apply(Mine(), x)}, "Python"),
        ({}, {"y": unset}, "'unset'"),
        ({"x": x}, {"y": s.perform(hs.ref.assign(ref, x))}, "writes a Ref"),
    ]:
        with pytest.raises(hs.Error, match=cause):
            s.perform(write_saved_model(tmp_path / "model", inputs, outputs))
    assert not list(tmp_path.iterdir())
