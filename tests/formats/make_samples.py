"""Has TensorFlow write the files under samples/, so that most tests can do without it.

python -m tests.formats.make_samples
"""

import importlib
import shutil
from pathlib import Path

import numpy as np

SAMPLES = Path(__file__).parent / "samples"
MATRIX = np.arange(400, dtype=np.float32).reshape(200, 2)  # Long enough for a slice's key to need two-byte numbers.
TENSORS = {
    "matrix": MATRIX,
    "scalar": np.array(-7, np.int64),
    "flags": np.array([True, False]),
    "halves": np.array([0.5, -2], np.float16),
    "bytes": np.array([-128, 127], np.int8),
    "waves": np.array([1 + 2j], np.complex64),
    "words": np.array([[b"", b"a\0"], [b"\xff", b"x" * 200]], object),
}
WEIGHTS = np.array([[1, 2, 3], [4, 5, 6]], np.float32)
BIAS = np.array([10, 20, 30], np.float32)


def checkpoints(tf, folder):
    """Two shards of each version, with the matrix cut across both."""
    folder.mkdir()
    names = [name for name in TENSORS if name != "matrix"]
    shards = [
        (["matrix", *names], ["200 2 0,130:-", *[""] * len(names)], [MATRIX[:130], *map(TENSORS.get, names)]),
        (["matrix"], ["200 2 130,70:-"], [MATRIX[130:]]),
    ]
    for index, (keys, slices, data) in enumerate(shards):
        data = [tf.constant(x) for x in data]
        file = str(folder / f"v1-0000{index}-of-00002")
        tf.raw_ops.SaveSlices(filename=file, tensor_names=keys, shapes_and_slices=slices, data=data)
        tf.raw_ops.SaveV2(prefix=str(folder / f"part{index}"), tensor_names=keys, shape_and_slices=slices, tensors=data)
    parts = [str(folder / "part0"), str(folder / "part1")]
    tf.raw_ops.MergeV2Checkpoints(
        checkpoint_prefixes=parts, destination_prefix=str(folder / "v2"), delete_old_dirs=False
    )


def module(tf, folder):
    """Nested calls, a captured constant, an op with several outputs, and a counter that each call steps."""

    class Model(tf.Module):
        def __init__(self):
            self.weights, self.bias, self.calls = tf.Variable(WEIGHTS, name="w"), tf.constant(BIAS), tf.Variable(0)

        @tf.function
        def step(self):
            self.calls.assign_add(1)

        @tf.function
        def dense(self, x):
            return x @ self.weights + self.bias

        @tf.function(input_signature=[tf.TensorSpec([None, 2])])
        def serve(self, x):
            before = self.calls.read_value()
            self.step()
            y = self.dense(x)
            return {"y": y, "last": tf.split(y, 3, axis=1)[2], "before": before, "after": self.calls.read_value()}

    model = Model()
    tf.saved_model.save(model, folder, signatures=model.serve)
    (folder / "fingerprint.pb").unlink()


def graph_model(tf, folder, *, use_resource):
    """A TF1 model whose weights are partitioned."""
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 2])
        options = {"use_resource": use_resource, "partitioner": v1.fixed_size_partitioner(2)}
        w = v1.get_variable("w", [2, 3], **options)
        b = v1.get_variable("b", [3], use_resource=use_resource)
        session.run([*(part.assign(row[None]) for part, row in zip(w, WEIGHTS)), b.assign(BIAS)])
        v1.saved_model.simple_save(session, str(folder), {"x": x}, {"y": x @ tf.convert_to_tensor(w) + b})


def served(tf, folder):
    """A signature for each of a loop along rows, a gradient of its own, and tables of two kinds."""
    model, rows, words = tf.Module(), tf.TensorSpec([None, 2], name="x"), tf.TensorSpec([None], tf.string, name="x")
    (file := Path("words.txt")).write_text("a\nb\n")  # The model records its path, so that is a relative one.
    lines = tf.lookup.TextFileIndex.WHOLE_LINE, tf.lookup.TextFileIndex.LINE_NUMBER
    from_file = tf.lookup.TextFileInitializer(str(file), tf.string, lines[0], tf.int64, lines[1])
    model.from_file = tf.lookup.StaticHashTable(from_file, -1)
    model.mutable = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, [0.0, 0.0])
    model.mutable.insert(["b"], [[1.0, 2.0]])

    @tf.custom_gradient
    def square_with_the_slope_of_a_cube(x):
        y = x * x
        return y, lambda dy: 3 * y * dy

    functions = {
        "products": (lambda x: tf.scan(tf.multiply, x), rows),
        "custom": (square_with_the_slope_of_a_cube, rows),
        "ids": (model.from_file.lookup, words),
        "vectors": (model.mutable.lookup, words),
    }

    def signature(f, spec):
        return tf.function(lambda x: {"y": f(x)}, input_signature=[spec])

    signatures = {key: signature(*each) for key, each in functions.items()}
    tf.saved_model.save(model, folder, signatures=signatures)
    (folder / "fingerprint.pb").unlink()
    file.unlink()


def control_flow(tf, file, *, functional):
    """The same small programs, in TensorFlow 2's form or in TensorFlow 1's."""
    v1 = tf.compat.v1
    (v1.enable_control_flow_v2 if functional else v1.disable_control_flow_v2)()
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [None], name="x")
        count, anything = tf.size(x), tf.TensorShape([None])
        squares = tf.TensorArray(tf.float32, 0, dynamic_size=True)
        with graph.control_dependencies([tf.debugging.assert_less(x, 100.0, message="too large")]):
            tf.identity(x, name="checked")
        programs = {
            "chosen": tf.cond(x[0] > 0, lambda: x * x, lambda: -x[:1]),
            "products": tf.scan(tf.multiply, x, reverse=True),
            "doubled": tf.while_loop(lambda y: tf.size(y) < 5, lambda y: [tf.concat([y, y], 0)], [x], [anything])[0],
            "squares": tf.while_loop(
                lambda i, y, _: y < 50, lambda i, y, ys: (i + 1, y * y, ys.write(i, y)), (0, x[0], squares)
            )[2].stack(),
            "case": tf.switch_case(count - 1, [lambda: x, lambda: 2 * x, lambda: 3 * x]),
            "called": tf.function(lambda x: (x, tf.map_fn(tf.negative, x)))(x)[1],
        }
        for name, y in programs.items():
            tf.identity(y, name=name)
    v1.enable_control_flow_v2()
    file.write_bytes(graph.as_graph_def().SerializeToString())


def main():
    tf = importlib.import_module("tensorflow")
    shutil.rmtree(SAMPLES, ignore_errors=True)
    SAMPLES.mkdir()
    checkpoints(tf, SAMPLES / "checkpoints")
    module(tf, SAMPLES / "module")
    graph_model(tf, SAMPLES / "tf1_resources", use_resource=True)
    graph_model(tf, SAMPLES / "tf1_references", use_resource=False)
    served(tf, SAMPLES / "served")
    control_flow(tf, SAMPLES / "functional.pb", functional=True)
    control_flow(tf, SAMPLES / "frames.pb", functional=False)


if __name__ == "__main__":
    main()
