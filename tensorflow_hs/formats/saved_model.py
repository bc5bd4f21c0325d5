"""Loads a SavedModel: the part of its graph that its signatures need, with calls inlined and variables restored."""

from __future__ import annotations

import itertools
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np

from tensorflow_hs.building.draft import check_name
from tensorflow_hs.building.monad import Build
from tensorflow_hs.building.state import get_state, tensor_from_name
from tensorflow_hs.building.tensor import Ref, Tensor, Value, Variable
from tensorflow_hs.errors import FormatError, RunError
from tensorflow_hs.formats.attributes import read_attribute
from tensorflow_hs.formats.converting.adding import add_converted
from tensorflow_hs.formats.converting.bodies import behind, needed
from tensorflow_hs.formats.files import PathLike, explained, read_text
from tensorflow_hs.formats.functions import Inliner
from tensorflow_hs.formats.graph_def import NodeReader
from tensorflow_hs.formats.library import CustomGradient, Library, by_name, output_of_call
from tensorflow_hs.formats.limits import MAX_CALL_DEPTH, MAX_EXPANDED_BYTES, MAX_NODES, Allowance, Limits
from tensorflow_hs.formats.messages import Message, new, parse, parse_text
from tensorflow_hs.formats.restoring import Restoration, restoration, writes_to
from tensorflow_hs.formats.vocabularies import with_vocabularies
from tensorflow_hs.graph.dtypes import STRING
from tensorflow_hs.graph.op import find_op
from tensorflow_hs.graph.records import ControlNode, GraphDef, NodeDef, node_name
from tensorflow_hs.graph.state import GraphState
from tensorflow_hs.session.monad import Session, SessionDo, run_

_INIT_SIGNATURE = "__saved_model_init_op"
_NOT_SIGNATURES = (_INIT_SIGNATURE, "__saved_model_train_op")
_INIT_COLLECTIONS = ("saved_model_main_op", "legacy_init_op")
_VARIABLES = ("VarHandleOp", "Variable", "VariableV2")
_UNSHARED = ("", "cd2c89b7-88b7-44c8-ad83-06c2a9158347")  # The second is TensorFlow's name for "anonymous".


@dataclass(frozen=True)
class Signature:
    """One way in to a model: feed its `inputs`, and fetch its `outputs`."""

    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]
    variables: dict[str, Variable | Ref]
    """Those that the outputs are computed from, by the model's names for them: what to train."""


@dataclass(frozen=True)
class _Names:
    """A signature, as names in the flat graph."""

    inputs: dict[str, str]
    outputs: dict[str, str]


@dataclass(frozen=True)
class _Model:
    """All that was read from the folder. Nothing has touched a session yet."""

    nodes: dict[str, NodeDef]
    signatures: dict[str, _Names]
    restoration: Restoration
    initializers: list[str]


def load_saved_model(
    path: PathLike,
    *,
    tags: Iterable[str] | None = None,
    name: str = "model",
    max_expanded_bytes: int = MAX_EXPANDED_BYTES,
    max_nodes: int = MAX_NODES,
    max_call_depth: int = MAX_CALL_DEPTH,
) -> Session[dict[str, Signature]]:
    """Adds a model from `tf.saved_model.save`, Keras's `export` or TF1 to the session, and gives its signatures.

    Its variables are restored and its lookup tables filled, so it is ready to run, or to train further.

    Args:
        path: The model's folder.
        tags: Picks one of several graphs. By default it is the only one, or the one tagged "serve".
        name: The scope of its nodes. If that is in use it is `name_1` and so on, so each load has its own variables.
        max_expanded_bytes: The memory that the model may ask for beyond what its files spell out.
        max_nodes: The nodes that it may have, with its function calls inlined.
        max_call_depth: How deep those calls may nest.

    Example:
        >>> import tempfile
        >>> import tensorflow_hs as hs
        >>> with tempfile.TemporaryDirectory() as folder, hs.open_session() as s:
        ...     x = s.perform(hs.placeholder([]))
        ...     s.perform(hs.write_saved_model(folder, {"x": x}, {"y": 2 * x}))
        ...     signature = s.perform(hs.load_saved_model(folder))["serving_default"]
        ...     s.run(signature.outputs["y"], {signature.inputs["x"]: 4})
        np.float32(8.0)
    """
    wanted = None if tags is None else frozenset([tags] if isinstance(tags, str) else tags)

    def read() -> _Model:
        with explained(f"Cannot load the model in {path}:"):
            folder = _Folder(Path(path))
            limits = Limits(max_expanded_bytes, max_nodes, max_call_depth)
            return _read(folder, _choose(folder.saved_model(), wanted), limits)

    return Session.lift_io(read).bind(lambda model: _add(model, name))


class _Folder:
    """A model's folder, which no name or link in the model may lead out of."""

    def __init__(self, path: Path) -> None:
        self.root = (path.parent if path.name in ("saved_model.pb", "saved_model.pbtxt") else path).resolve()

    def inside(self, path: Path) -> Path:
        if "\0" in str(path) or not Path(os.path.realpath(path)).is_relative_to(self.root):
            raise FormatError(f"the path {str(path)!r} leads out of its folder. Copy the file in, if it belongs there.")
        return path

    def saved_model(self) -> Message:
        if (file := self.root / "saved_model.pb").is_file():
            with explained(f"in {file.name},"):
                return parse("SavedModel", self.inside(file).read_bytes())
        if (file := self.root / "saved_model.pbtxt").is_file():
            with explained(f"in {file.name},"):
                return parse_text("SavedModel", read_text(self.inside(file)), skip_unknown=True)
        if self.root.is_file():
            raise FormatError(
                "it is a file, and a SavedModel is a folder. Keras writes one with `model.export(folder)`; "
                "for a single graph, use read_graph_def."
            )
        raise FormatError("it has no saved_model.pb." if self.root.exists() else "there is no such folder.")


def _choose(model: Message, tags: frozenset[str] | None) -> Message:
    graphs = {frozenset(graph.meta_info_def.tags): graph for graph in model.meta_graphs if graph.graph_def.node}
    if not graphs:
        raise FormatError("it holds no graph: the file is cut short, or not a SavedModel.")
    if tags is None:
        tags = next(iter(graphs)) if len(graphs) == 1 else frozenset(["serve"])
    if tags not in graphs:
        raise FormatError(f"no graph has the tags {sorted(tags)}. Set `tags` to one of {sorted(map(sorted, graphs))}.")
    return graphs[tags]


class _Graph:
    """A model's graph, whose parts are read and flattened as they are asked for."""

    def __init__(self, meta_graph: Message, limits: Limits) -> None:
        graph, ops = meta_graph.graph_def, meta_graph.meta_info_def.stripped_op_list.op
        self.reader = NodeReader(graph.versions.producer, limits)
        self._library = Library(graph.library, ops, self.reader, dict(_custom_gradients(meta_graph)))
        self._inliner = Inliner(self._library)
        self._nodes = by_name("node", [(node.name, node) for node in graph.node])

    def flat_name(self, tensor: str) -> str:
        """What a tensor is called once calls are inlined."""
        name, _, index = tensor.partition(":")
        is_call = not name.startswith("^") and self._library.is_call(self._find(name).op)
        return output_of_call(name, index or 0) if is_call else tensor

    def flatten(self, roots: Iterable[str]) -> dict[str, NodeDef]:
        """The nodes that the roots need, by name, with no calls among them."""
        names = needed(lambda name: self._find(name).input, roots)
        return self._inliner.inlined([self._library.node(self._nodes[name], self.flat_name) for name in names])

    def _find(self, name: str) -> Message:
        if name not in self._nodes:
            raise FormatError(f"the graph refers to a node {name!r}, which is missing.")
        return self._nodes[name]


def _custom_gradients(meta_graph: Message) -> Iterator[tuple[str, CustomGradient]]:
    """The model's Python objects say what each gradient function captures, and which of its results are None."""
    objects = meta_graph.object_graph_def
    for each in meta_graph.graph_def.library.registered_gradients:
        if each.gradient_func in objects.concrete_functions:
            function = objects.concrete_functions[each.gradient_func]
            bound = function.bound_inputs
            captures = [objects.nodes[at].captured_tensor.name for at in bound if 0 <= at < len(objects.nodes)]
            results = [*function.output_signature.list_value.values, *function.output_signature.tuple_value.values]
            places = [at for at, result in enumerate(results) if not result.HasField("none_value")]
            yield each.registered_op_type, CustomGradient(each.gradient_func, places, captures)


def _read(folder: _Folder, meta_graph: Message, limits: Limits) -> _Model:
    whole = _Graph(meta_graph, limits)

    def names(infos: Mapping[str, Message]) -> dict[str, str]:
        return {key: whole.flat_name(name) for at in sorted(infos) for key, name in _tensor_names(at, infos[at])}

    declared = {key: each for key, each in sorted(meta_graph.signature_def.items()) if key not in _NOT_SIGNATURES}
    infos = [item for each in declared.values() for item in (*each.inputs.items(), *each.outputs.items())]
    init_ops = _init_ops(meta_graph)
    graph = whole.flatten([*(name for info in infos for _, name in _tensor_names(*info)), *init_ops])
    graph |= _assets(meta_graph, folder)
    for signature in declared.values():
        graph |= _defaults(signature, graph, whole.reader.allowance)
    signatures = {key: _Names(names(each.inputs), names(each.outputs)) for key, each in declared.items()}
    roots = [name for each in signatures.values() for name in (*each.inputs.values(), *each.outputs.values())]
    served = _pruned(graph, roots)
    setup = writes_to(_pruned(graph, init_ops), served)

    restore_op = meta_graph.saver_def.restore_op_name
    saver = whole.flatten([restore_op] if restore_op else [])
    # A variable that the checkpoint restores is not initialized as well.
    restored = {node_name(write.input[0]) for write in writes_to(saver, served)}
    initializers = [write.name for write in setup if node_name(write.input[0]) not in restored]
    graph = with_vocabularies(graph, initializers, folder.inside, whole.reader.allowance)
    nodes = _pruned(graph, [*roots, *initializers])
    weights = restoration(saver, nodes, folder.root / "variables" / "variables", folder.inside)
    return _Model(nodes, signatures, weights, initializers)


def _pruned(graph: Mapping[str, NodeDef], roots: Iterable[str]) -> dict[str, NodeDef]:
    def inputs_of(name: str) -> Iterable[str]:
        if name not in graph:
            raise FormatError(f"the graph refers to a node {name!r}, which is missing.")
        return graph[name].input

    kept = set(needed(inputs_of, roots))
    return {name: node for name, node in graph.items() if name in kept}


def _tensor_names(key: str, info: Message) -> Iterator[tuple[str, str]]:
    """A sparse or a ragged tensor is several plain ones."""
    if info.HasField("coo_sparse"):
        for part in ("indices", "values", "dense_shape"):
            yield f"{key}/{part}", getattr(info.coo_sparse, f"{part}_tensor_name")
    elif info.HasField("composite_tensor"):
        for index, component in enumerate(info.composite_tensor.components):
            yield from _tensor_names(f"{key}/{index}", component)
    else:
        yield key, info.name


def _init_ops(meta_graph: Message) -> list[str]:
    """What TensorFlow runs after it has restored the variables: it fills tables, and sets unsaved variables."""
    if _INIT_SIGNATURE in meta_graph.signature_def:
        return [info.name for info in meta_graph.signature_def[_INIT_SIGNATURE].outputs.values()]
    collections = meta_graph.collection_def
    return next((list(collections[key].node_list.value) for key in _INIT_COLLECTIONS if key in collections), [])


def _assets(meta_graph: Message, folder: _Folder) -> dict[str, NodeDef]:
    """A constant path in place of each node that stands for a file of the model."""
    packed = meta_graph.collection_def.get("saved_model_assets", new("CollectionDef")).any_list.value
    nodes = {}
    for asset in meta_graph.asset_file_def or [parse("AssetFileDef", each.value) for each in packed]:
        name, path = node_name(asset.tensor_info.name), folder.inside(folder.root / "assets" / asset.filename)
        nodes[name] = NodeDef(name, "Const", attr={"dtype": STRING, "value": np.array(bytes(path), STRING)})
    return nodes


def _defaults(signature: Message, graph: Mapping[str, NodeDef], allowance: Allowance) -> dict[str, NodeDef]:
    """An input that has a default need not be fed."""
    nodes = {}
    for key, tensor in signature.defaults.items():
        node = graph.get(node_name(signature.inputs[key].name)) if key in signature.inputs else None
        if node and node.op == "Placeholder":
            value, name = read_attribute(new("AttrValue", tensor=tensor), allowance), f"{node.name}.default"
            nodes[name] = NodeDef(name, "Const", attr={"dtype": node.attr.get("dtype"), "value": value})
            nodes[node.name] = replace(node, op="PlaceholderWithDefault", input=(name,))
    return nodes


@Session.do
def _add(model: _Model, name: str) -> SessionDo[dict[str, Signature]]:
    state = yield from get_state()
    prefix = _free_prefix(state, name)

    def tensors(names: Mapping[str, str]) -> Build[dict[str, Tensor]]:
        found = Build.traverse(lambda each: tensor_from_name(prefix + each), names.values())
        return found.map(lambda values: dict(zip(names, values)))

    nodes = [*model.nodes.values(), *model.restoration.nodes]
    yield from add_converted(GraphDef([_placed(node, state.default_device or "") for node in nodes]), prefix[:-1], {})
    signatures = {}
    for key, names in model.signatures.items():
        used = _pruned(model.nodes, names.outputs.values()).values()
        variables = yield from tensors({node.name: node.name for node in used if node.op in _VARIABLES})
        signatures[key] = Signature(
            (yield from tensors(names.inputs)),
            (yield from tensors(names.outputs)),
            {each: Variable(x) if isinstance(x, Value) else cast(Ref, x) for each, x in variables.items()},
        )
    weights = model.restoration.feeds
    placeholders = yield from tensors({each: each for each in weights})
    feeds = {placeholders[each]: array for each, array in weights.items()}
    yield from run_([ControlNode(prefix + write.name) for write in model.restoration.writes], feeds)
    yield from _initialize(model, prefix)
    return signatures


@Session.do
def _initialize(model: _Model, prefix: str) -> SessionDo[None]:
    """An initializer that needs an op which we lack stops only the signatures that need what it sets."""
    doubtful = {
        name for name in model.initializers if not all(find_op(x.op) for x in behind(model.nodes, [name]).values())
    }
    if sound := [ControlNode(prefix + name) for name in model.initializers if name not in doubtful]:
        yield from run_(sound)
    for name in sorted(doubtful):
        try:
            yield from run_(ControlNode(prefix + name))
        except RunError as error:
            target = node_name(model.nodes[name].input[0])
            warnings.warn(f"The model's {target!r} is left with no value. {error.message}", stacklevel=1)


def _free_prefix(state: GraphState, name: str) -> str:
    """A scope that no node is in."""
    check_name(name)
    wanted = "".join(f"{scope}/" for scope in state.current_scope) + name
    taken = {each[len(wanted) :].partition("/")[0] for each in state.rendered_node_defs if each.startswith(wanted)}
    suffixes = itertools.chain([""], (f"_{number}" for number in itertools.count(1)))
    return f"{wanted}{next(suffix for suffix in suffixes if suffix not in taken)}/"


def _placed(node: NodeDef, device: str) -> NodeDef:
    """The node on its device. A variable or a table that shares its name with no other takes the node's."""
    unshared = isinstance(shared := node.attr.get("shared_name"), str) and shared in _UNSHARED
    return replace(node, device=device, attr={**node.attr, "shared_name": node.name} if unshared else node.attr)
