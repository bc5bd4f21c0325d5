import contextlib
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tensorflow_hs as hs
from tensorflow_hs.formats.messages import as_text, parse, serialize
from tests.formats.forging import damaged, fuzz
from tests.formats.make_samples import BIAS, SAMPLES, WEIGHTS

X = np.float32([[1, 0], [2, -1]])
MODELS = ["module", "tf1_resources", "tf1_references"]
DATA = "variables/variables.data-00000-of-00001"


def load(s, path, **options):
    return s.perform(hs.load_saved_model(path, **options))["serving_default"]


def serve(s, signature, output="y"):
    return s.run(signature.outputs[output], {signature.inputs["x"]: X})


@contextlib.contextmanager
def editing(folder):
    model = parse("SavedModel", (folder / "saved_model.pb").read_bytes())
    yield model
    (folder / "saved_model.pb").write_bytes(serialize(model))


@pytest.mark.parametrize("name", MODELS)
def test_a_model_serves_with_its_variables_restored(s, name):
    signatures = s.perform(hs.load_saved_model(SAMPLES / name))
    assert list(signatures) == ["serving_default"]
    assert signatures["serving_default"].outputs["y"].shape == (None, 3)
    assert_array_equal(serve(s, signatures["serving_default"]), X @ WEIGHTS + BIAS)


def test_the_effects_of_a_call_happen_once_and_in_order(s):
    signature = load(s, SAMPLES / "module")
    for calls in range(3):
        found = s.run(signature.outputs, {signature.inputs["x"]: X})
        assert (found["before"], found["after"]) == (calls, calls + 1)
    assert_array_equal(found["last"], (X @ WEIGHTS + BIAS)[:, 2:])


def test_each_load_has_its_own_scope_and_variables(s):
    action = hs.load_saved_model(SAMPLES / "module")
    loads = s.perform(hs.Session.sequence([action, action, hs.with_name_scope("outer", action)]))
    first, second, third = (each["serving_default"] for each in loads)
    names = [hs.tensor_node_name(each.variables["w"]) for each in (first, second, third)]
    assert names == ["model/w", "model_1/w", "outer/model/w"]
    s.run(s.perform(hs.assign(first.variables["w"], 0 * WEIGHTS)))
    assert_array_equal(serve(s, first), [BIAS, BIAS])
    assert_array_equal(serve(s, second), X @ WEIGHTS + BIAS)


@pytest.mark.parametrize(("name", "variable"), list(zip(MODELS, ["w", "w/part_0", "w/part_0"])))
def test_a_model_can_be_differentiated(s, name, variable):
    signature = load(s, SAMPLES / name)
    slopes = s.perform(hs.gradients(signature.outputs["y"], [signature.inputs["x"], signature.variables[variable]]))
    by_x, by_w = s.run(slopes, {signature.inputs["x"]: X})
    assert (by_x.tolist(), by_w[0].tolist()) == ([[6, 15], [6, 15]], [3, 3, 3])


@pytest.mark.parametrize("name", MODELS)
def test_no_op_that_opens_a_file_is_loaded(s, name):
    load(s, SAMPLES / name)
    ops = {node.op for node in s.perform(hs.get_state()).rendered_node_defs.values()}
    assert "MatMul" in ops
    assert not ops & {"RestoreV2", "SaveV2", "MergeV2Checkpoints"}


def test_a_model_may_be_text(s, samples):
    file = samples / "tf1_resources/saved_model.pb"
    model = parse("SavedModel", file.read_bytes())
    model.DiscardUnknownFields()
    file.with_suffix(".pbtxt").write_text(as_text(model) + "not_declared { here: 1 }")
    file.unlink()
    assert_array_equal(serve(s, load(s, file.parent)), X @ WEIGHTS + BIAS)


def test_tags_choose_among_graphs(s, samples):
    with editing(samples / "module") as model:
        model.meta_graphs.insert(0, model.meta_graphs[0])
        model.meta_graphs[0].meta_info_def.tags[:] = ["train", "gpu"]
        del model.meta_graphs[0].signature_def["serving_default"].outputs["y"]
    assert "y" in load(s, samples / "module").outputs
    assert "y" not in load(s, samples / "module", tags=["gpu", "train"]).outputs
    with pytest.raises(hs.FormatError, match=r"\['gpu', 'train'\], \['serve'\]"):
        load(s, samples / "module", tags="eval")


@pytest.mark.parametrize("file", ["saved_model.pb", "variables", "variables/variables.index", DATA])
def test_a_link_cannot_lead_out_of_the_folder(s, samples, file):
    (samples / "module" / file).rename(samples / "outside")
    (samples / "module" / file).symlink_to(samples / "outside")
    with pytest.raises(hs.FormatError, match="leads out of its folder"):
        load(s, samples / "module")


@pytest.mark.parametrize("filename", ["../../outside.txt", "/outside.txt", "a\0b"])
def test_an_asset_cannot_lie_outside_the_folder(s, samples, filename):
    with editing(samples / "module") as model:
        model.meta_graphs[0].asset_file_def.add(filename=filename, tensor_info={"name": "asset:0"})
    with pytest.raises(hs.FormatError, match="leads out of its folder"):
        load(s, samples / "module")


def test_the_folder_itself_may_be_a_link(s, samples):
    (samples / "latest").symlink_to(samples / "module")
    assert_array_equal(serve(s, load(s, samples / "latest")), X @ WEIGHTS + BIAS)


def reshape_the_bias(folder):
    with editing(folder) as model:
        [bias] = [node for node in model.meta_graphs[0].graph_def.node if node.name == "b"]
        bias.attr["shape"].shape.dim[0].size = 1


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (shutil.rmtree, "no such folder"),
        (lambda folder: (folder / "saved_model.pb").unlink(), "no saved_model.pb"),
        (lambda folder: (folder / "saved_model.pb").write_bytes(b""), "no graph"),
        (lambda folder: (folder / "saved_model.pb").write_bytes(b"\x08\x01\x12\x7f"), "cut short"),
        (lambda folder: shutil.rmtree(folder / "variables"), "variables.index"),
        (lambda folder: (folder / DATA).write_bytes(b"short"), "truncated"),
        (
            lambda folder: shutil.copytree(SAMPLES / "module/variables", folder / "variables", dirs_exist_ok=True),
            "lacks",
        ),
        (reshape_the_bias, r"'b' has shape \[1\], but its checkpoint holds \[3\]"),
    ],
)
def test_a_bad_model_is_named_and_leaves_the_session_as_it_was(s, samples, damage, cause):
    damage(samples / "tf1_resources")
    with pytest.raises(hs.FormatError, match=f"tf1_resources.*{cause}"):
        load(s, samples / "tf1_resources")
    assert not s.perform(hs.get_state()).rendered_node_defs


@fuzz
@given(st.data(), st.sampled_from(MODELS))
def test_a_damaged_model_loads_or_leaves_the_session_as_it_was(samples, data, name):
    model = parse("SavedModel", (SAMPLES / name / "saved_model.pb").read_bytes())
    model.DiscardUnknownFields()
    (samples / name / "saved_model.pb").write_bytes(data.draw(damaged(serialize(model))))
    with hs.open_session(engine="reference") as s:
        try:
            s.perform(hs.load_saved_model(samples / name, max_expanded_bytes=10**6))
        except hs.Error:
            assert not s.perform(hs.get_state()).rendered_node_defs


def dense(keras):
    layers = keras.layers
    activations = ["relu", "gelu", "elu", "selu", "silu", "sigmoid", "tanh", "softplus", "leaky_relu", "hard_sigmoid"]
    stack = [layers.Dense(4, activation) for activation in activations]
    tail = [layers.PReLU(), layers.Dropout(0.5), layers.LayerNormalization(), layers.BatchNormalization()]
    return keras.Sequential(
        [layers.Input((6,)), layers.Normalization(mean=1, variance=2), *stack, *tail, layers.Softmax()]
    )


def convolutional(keras):
    layers = keras.layers
    stack = [
        layers.ZeroPadding2D(), layers.Conv2D(4, 3, activation="relu"), layers.BatchNormalization(),
        layers.GroupNormalization(2), layers.MaxPool2D(), layers.SeparableConv2D(4, 3, padding="same"),
        layers.Conv2D(4, 3, dilation_rate=2, padding="same"), layers.Conv2DTranspose(4, 3, strides=2),
        layers.UpSampling2D(interpolation="bilinear"), layers.AveragePooling2D(2), layers.Reshape((-1, 4)),
        layers.Conv1D(3, 3, padding="causal"), layers.GlobalAveragePooling1D(), layers.Dense(2),
    ]  # fmt: skip
    return keras.Sequential([layers.Input((8, 8, 3)), *stack])


def attention(keras):
    layers = keras.layers
    tokens = layers.Input((5,), dtype="int32")
    x = layers.Embedding(10, 8, mask_zero=True)(tokens)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4)(x, x, use_causal_mask=True))
    x = layers.Attention()([x, layers.MultiHeadAttention(2, 4)(x, x)])
    return keras.Model(tokens, layers.Dense(2)(layers.GlobalAveragePooling1D()(x)))


@pytest.fixture(scope="module", params=[dense, convolutional, attention])
def exported(tf, request, tmp_path_factory):
    folder, model, rng = tmp_path_factory.mktemp("keras"), request.param(tf.keras), np.random.default_rng(0)
    for weight in model.trainable_weights:
        weight.assign(rng.normal(0, 0.5, weight.shape))
    model.export(folder, verbose=False)
    [given] = model.inputs
    x = rng.uniform(0, 6, (3, *given.shape[1:])).astype(given.dtype)
    return folder, x, model(x)


@pytest.mark.oracle
def test_a_keras_export_gives_what_keras_gives(s, exported):
    folder, x, expected = exported
    for signature in s.perform(hs.load_saved_model(folder)).values():
        [given], [wanted] = signature.inputs.values(), signature.outputs.values()
        assert_allclose(s.run(wanted, {given: x}), expected, rtol=1e-3, atol=1e-5)


@pytest.mark.oracle
def test_assets_and_defaults_are_as_in_tensorflow(tf, s, tmp_path):
    (tmp_path / "words.txt").write_text("a")
    module = tf.Module()
    module.words = tf.saved_model.Asset(str(tmp_path / "words.txt"))

    @tf.function(input_signature=[tf.TensorSpec([2], name="x"), tf.TensorSpec([], name="scale")])
    def scaled(x, scale=tf.constant(3.0)):  # noqa: B008
        return {"y": x * scale, "path": module.words.asset_path}

    tf.saved_model.save(module, tmp_path / "model", signatures=scaled)
    signature = load(s, tmp_path / "model")
    found = s.run(signature.outputs, {signature.inputs["x"]: [1, 2]})
    assert (found["y"].tolist(), found["path"]) == ([3, 6], bytes(tmp_path / "model/assets/words.txt"))


@pytest.mark.oracle
def test_a_tf1_model_runs_its_init_op_and_takes_sparse_inputs(tf, s, tmp_path):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.sparse_placeholder(tf.float32)
        saved = v1.Variable(1.0)
        local = v1.Variable(saved + 10, collections=[v1.GraphKeys.LOCAL_VARIABLES])
        session.run(saved.assign(2.0))
        inputs, outputs = {"x": x}, {"y": x.values * saved + local}
        v1.saved_model.simple_save(session, str(tmp_path / "m"), inputs, outputs, v1.local_variables_initializer())
    signature = load(s, tmp_path / "m")
    assert list(signature.inputs) == ["x/indices", "x/values", "x/dense_shape"]
    assert s.run(signature.outputs["y"], {signature.inputs["x/values"]: [3.0]}).tolist() == [18]
