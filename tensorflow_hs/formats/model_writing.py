"""Writes a SavedModel: the nodes behind some outputs, a checkpoint of their variables, and the op that restores it.

It has the layout of TensorFlow 1, a flat graph, which every later release and every server still opens.
"""

from __future__ import annotations

import itertools
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tensorflow_hs.building.apply import apply_many
from tensorflow_hs.building.constants import snapshot
from tensorflow_hs.building.monad import Build, BuildDo, run_build
from tensorflow_hs.building.state import render
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike, Value, Variable, not_a_tensor, output_of
from tensorflow_hs.errors import BuildError, FormatError
from tensorflow_hs.formats.checkpoint_writing import write_tensors
from tensorflow_hs.formats.files import PathLike, explained
from tensorflow_hs.formats.graph_writing import graph_message
from tensorflow_hs.formats.lowering.control import lowered, on_no_device
from tensorflow_hs.formats.messages import Message, new, serialize
from tensorflow_hs.formats.ops.tables import HashTableV2, LookupTableExportV2
from tensorflow_hs.formats.tensors import dtype_number, write_shape
from tensorflow_hs.formats.widening import widened
from tensorflow_hs.graph.dtypes import DATA, STRING, Array
from tensorflow_hs.graph.function import with_inner_nodes
from tensorflow_hs.graph.op import Effect
from tensorflow_hs.graph.order import ancestors
from tensorflow_hs.graph.records import GraphDef, NodeDef, Output, node_name, spell
from tensorflow_hs.graph.shapes import Dims
from tensorflow_hs.graph.state import EMPTY
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.monad.action import describe
from tensorflow_hs.ops.assignment import Declaration
from tensorflow_hs.ops.sources import identity
from tensorflow_hs.ops.variables import read_value
from tensorflow_hs.origin import Origin
from tensorflow_hs.replacing import replacing
from tensorflow_hs.session.monad import Session, effect
from tensorflow_hs.session.runtime import SessionInterpreter

_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
_MODEL_PARTS = (*_MODEL_FILES, "variables", "assets", "debug", "fingerprint.pb", "keras_metadata.pb")


def write_saved_model(
    path: PathLike, inputs: Mapping[str, Tensor], outputs: Mapping[str, TensorLike | Variable]
) -> Session[None]:
    """Writes a model that TensorFlow can serve, with the values that its variables have now.

    `tf.saved_model.load` and `load_saved_model` open it, under the signature "serving_default". A model that is at
    `path` already is replaced only once the new one is whole. Nothing stays in the session's graph.

    Args:
        path: The model's folder.
        inputs: The rendered tensors that a caller feeds, by the name to feed each under. Mostly they are placeholders.
        outputs: The tensors that a caller gets back, by name. All that they are computed from is written.

    Example:
        >>> import tempfile
        >>> import tensorflow_hs as hs
        >>> with tempfile.TemporaryDirectory() as folder, hs.open_session() as s:
        ...     x, w = s.perform(hs.placeholder([None])), s.perform(hs.initialized_variable(3.0))
        ...     s.perform(hs.write_saved_model(folder, {"x": x}, {"y": x * hs.read_value(w)}))
        ...     served = s.perform(hs.load_saved_model(folder))["serving_default"]
        ...     s.run(served.outputs, {served.inputs["x"]: [1, 2]})
        {'y': array([3., 6.], dtype=float32)}
    """
    given, wanted = _by_name("inputs", inputs), _by_name("outputs", outputs)
    if not wanted:
        raise BuildError("A model needs at least one output, but `outputs` is empty.")

    def write(session: SessionInterpreter, origin: Origin | None) -> None:
        session.extend()
        (fed, results), state = run_build(_rendered(given, wanted), session.state.in_context_of(EMPTY))
        model = _Model(state.rendered_node_defs, fed, results)
        reads = [read_value(Variable(x)) if isinstance(x, Value) else x for x in map(output_of, model.variables)]
        exports = [part for node in model.tables for part in apply_many(LookupTableExportV2(), output_of(node))]
        values = session.run_aside(Build.from_value(([*reads, *exports], {})), origin)
        arrays = {node.name: np.asarray(value, x.dtype) for node, x, value in zip(model.variables, reads, values)}
        with explained(f"Cannot write the model to {path}:"):
            meta_graph = model.message(arrays, values[len(reads) :])
            data = serialize(new("SavedModel", saved_model_schema_version=1, meta_graphs=[meta_graph]))
            with _replacing_folder(Path(path)) as folder:
                (folder / "variables").mkdir()
                if arrays:
                    write_tensors(folder / "variables" / "variables", arrays)
                with replacing(folder / "saved_model.pb") as file:
                    file.write(data)

    return effect(write)


def _by_name(what: str, tensors: object) -> dict[str, Any]:
    if not isinstance(tensors, Mapping) or not all(isinstance(key, str) and key for key in tensors):
        raise BuildError(f"`{what}` is a dict from names to tensors, such as {{'x': x}}, but got {describe(tensors)}.")
    return {key: snapshot(x) for key, x in tensors.items()}


@Build.do
def _rendered(inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> BuildDo[tuple[dict[str, Value], ...]]:
    """Each output gets a node of its own, even if it is also an input or another output."""
    fed: dict[str, Value] = {}
    results: dict[str, Value] = {}
    for key, x in inputs.items():
        if not isinstance(x, Tensor) or isinstance(x, Expr):
            raise not_a_tensor(x, f"a rendered tensor for the input {key!r}, such as a placeholder")
        fed[key] = yield from render(x)
    for key, y in outputs.items():
        own = identity(read_value(y) if isinstance(y, Variable) else y, name=f"saved.output_{len(results)}")
        results[key] = yield from render(own)
    for key, x in [*fed.items(), *results.items()]:
        if x.dtype is None or x.dtype.kind not in DATA:
            raise BuildError(f"A model takes and gives data of known dtypes, but {key!r} is {x.type}. Use `cast`.")
    return fed, results


class _Model:
    """The part of a graph that lies between some inputs and outputs."""

    def __init__(self, graph: Mapping[str, NodeDef], inputs: Mapping[str, Value], outputs: Mapping[str, Value]) -> None:
        self._graph, self._inputs, self._outputs = graph, inputs, outputs
        self._placeholders = {_spelled(x): f"saved.input_{at}" for at, x in enumerate(inputs.values())}
        if len(self._placeholders) < len(inputs):
            raise BuildError(f"Two of the inputs {list(inputs)} are one tensor. Give it once.")
        self._nodes = ancestors(graph.__getitem__, map(_spelled, outputs.values()), self._placeholders)
        self.variables = [node for node in self._nodes if isinstance(node.definition, Declaration)]
        self.tables = [node for node in self._nodes if isinstance(node.definition, HashTableV2)]
        for node in with_inner_nodes(self._nodes):
            if node.op == "Placeholder":
                raise BuildError(f"The outputs need the placeholder {node.name!r}. Add it to `inputs`.", node.origin)
            if node.definition.takes_ref and node.definition.effect is Effect.WRITE:
                raise BuildError(f"{node.op} {node.name!r} writes a Ref, which TensorFlow 2 lacks. Use `hs.variable`.")

    def message(self, values: Mapping[str, Array], entries: Sequence[Array]) -> Message:
        """The `MetaGraphDef`, given the variables' values, and the keys and values of each table in turn."""
        nodes = [_placeholder(name, x.type) for name, x in zip(self._placeholders.values(), self._inputs.values())] + [
            part for node in self._nodes for part in self._written(node)
        ]
        signature = new("SignatureDef", method_name="tensorflow/serving/predict")
        for (key, x), name in zip(self._inputs.items(), self._placeholders.values()):
            signature.inputs[key].CopyFrom(_info(name, x.type))
        for key, y in self._outputs.items():
            signature.outputs[key].CopyFrom(_info(y.source.name, y.type))
        model = new("MetaGraphDef", meta_info_def={"tags": ["serve"]}, signature_def={"serving_default": signature})
        if values:
            nodes += _saver(values, [_handle(node) for node in self.variables])
            model.saver_def.filename_tensor_name, model.saver_def.save_tensor_name = "saved.file:0", "saved.file:0"
            model.saver_def.restore_op_name, model.saver_def.version = "saved.restore", 2
            listed = [serialize(_variable_def(_handle(node), values[node.name])) for node in self.variables]
            for collection in ("variables", "trainable_variables"):
                model.collection_def[collection].bytes_list.value.extend(listed)
        if self.tables:
            nodes += _filling(self.tables, entries)
            model.collection_def["saved_model_main_op"].node_list.value.append("saved.fill")
        model.graph_def.CopyFrom(graph_message(GraphDef(lowered(nodes, (), on_no_device))))
        return model

    def _written(self, node: NodeDef) -> Iterator[NodeDef]:
        """A node as the file has it: on no device, and with placeholders in the place of the inputs."""
        if isinstance(op := node.definition, Declaration):
            attr = {"dtype": op.dtype, "shape": _dims(op.content), "shared_name": node.name}
            yield NodeDef(_handle(node), "VarHandleOp", attr=attr)
            if op.gives_ref:
                yield NodeDef(node.name, "ReadVariableOp", [_handle(node)], attr={"dtype": op.dtype})
            return
        for part in widened(node, self._graph):
            attr = {key: value for key, value in part.attr.items() if key != "_class"}
            yield replace(part, input=tuple(map(self._renamed, part.input)), device="", attr=attr)

    def _renamed(self, spelling: str) -> str:
        if not spelling.startswith("^"):
            return self._placeholders.get(str(Output.parse(spelling)), spelling)
        name = node_name(spelling)
        return f"^{self._placeholders.get(name, name)}"


def _spelled(x: Value) -> str:
    return spell(x.source.name, x.index)


def _handle(variable: NodeDef) -> str:
    """A reference variable is written as a resource variable and its read, since TensorFlow 2 has only those."""
    return f"{variable.name}.handle" if variable.definition.gives_ref else variable.name


def _dims(x: TensorType) -> Dims | None:
    return None if x.shape is None else Dims(x.shape)


def _placeholder(name: str, x: TensorType) -> NodeDef:
    return NodeDef(name, "Placeholder", attr={"dtype": x.dtype, "shape": _dims(x)})


def _info(name: str, x: TensorType) -> Message:
    return new("TensorInfo", name=f"{name}:0", dtype=dtype_number(x.dtype), tensor_shape=write_shape(x.shape))


def _strings(name: str, value: object) -> NodeDef:
    return NodeDef(name, "Const", attr={"dtype": STRING, "value": np.array(value, STRING)})


def _saver(values: Mapping[str, Array], handles: Sequence[str]) -> Iterator[NodeDef]:
    """The nodes that read the checkpoint whose name is fed to `saved.file`, and assign each tensor to its variable."""
    dtypes = tuple(array.dtype for array in values.values())
    yield _strings("saved.no_file", b"")
    yield NodeDef("saved.file", "PlaceholderWithDefault", ["saved.no_file"], attr={"dtype": STRING, "shape": Dims()})
    yield _strings("saved.keys", [key.encode() for key in values])
    yield _strings("saved.slices", [b""] * len(values))
    yield NodeDef("saved.read", "RestoreV2", ["saved.file", "saved.keys", "saved.slices"], attr={"dtypes": dtypes})
    for index, handle, dtype in zip(itertools.count(), handles, dtypes):
        yield NodeDef(f"{handle}.assign", "AssignVariableOp", [handle, f"saved.read:{index}"], attr={"dtype": dtype})
        yield NodeDef(f"{handle}.read", "ReadVariableOp", [handle], attr={"dtype": dtype})
    yield NodeDef("saved.restore", "NoOp", [f"^{handle}.assign" for handle in handles])


def _filling(tables: Sequence[NodeDef], entries: Sequence[Array]) -> Iterator[NodeDef]:
    """The nodes that fill the lookup tables of an imported model from constants."""
    for table, keys, values in zip(tables, entries[::2], entries[1::2]):
        names = [f"{table.name}.saved_keys", f"{table.name}.saved_values"]
        yield from (
            NodeDef(name, "Const", attr={"dtype": x.dtype, "value": x}) for name, x in zip(names, [keys, values])
        )
        op = "LookupTableInsertV2" if table.op.startswith("Mutable") else "LookupTableImportV2"
        yield NodeDef(f"{table.name}.fill", op, [table.name, *names], attr={"Tin": keys.dtype, "Tout": values.dtype})
    yield NodeDef("saved.fill", "NoOp", [f"^{table.name}.fill" for table in tables])


def _variable_def(handle: str, value: Array) -> Message:
    """What lets TensorFlow make a Python variable of a handle."""
    names = {
        "variable_name": f"{handle}:0",
        "initializer_name": f"{handle}.assign",
        "snapshot_name": f"{handle}.read:0",
    }
    return new("VariableDef", **names, is_resource=True, trainable=value.dtype.kind in "fc")


@contextmanager
def _replacing_folder(path: Path) -> Iterator[Path]:
    """A new folder that takes the place of a model once it is complete. Files that are no part of a model are kept."""
    target = path.resolve()
    if target.exists() and any(target.iterdir()) and not any((target / name).is_file() for name in _MODEL_FILES):
        raise FormatError("the folder holds other files, and no model. Give a new folder, or an empty one.")
    draft, old = (target.with_name(f".{os.urandom(8).hex()}.{kind}") for kind in ("tmp", "old"))
    draft.mkdir(parents=True)
    try:
        yield draft
        if target.exists():
            shutil.copymode(target, draft)
            target.rename(old)
        draft.rename(target)
    except BaseException:
        if old.exists() and not target.exists():
            old.rename(target)
        raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    if old.exists():
        for other in [each for each in old.iterdir() if each.name not in _MODEL_PARTS]:
            other.rename(target / other.name)
        shutil.rmtree(old)
