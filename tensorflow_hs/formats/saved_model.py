"""Loads a SavedModel: the part of its graph that its signatures need, with calls inlined and variables restored."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np

from tensorflow_hs.building.draft import check_name
from tensorflow_hs.building.importing import add_graph_def
from tensorflow_hs.building.monad import Build
from tensorflow_hs.building.state import get_state, tensor_from_name
from tensorflow_hs.building.tensor import Ref, Tensor, Value, Variable
from tensorflow_hs.errors import FormatError
from tensorflow_hs.formats.attributes import read_attribute
from tensorflow_hs.formats.files import PathLike, explained, read_text
from tensorflow_hs.formats.functions import Inliner, needed
from tensorflow_hs.formats.limits import MAX_CALL_DEPTH, MAX_EXPANDED_BYTES, MAX_NODES, Allowance
from tensorflow_hs.formats.messages import Message, new, parse, parse_text
from tensorflow_hs.formats.restoring import Restoration, restoration, writes_to
from tensorflow_hs.graph.dtypes import STRING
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

    Its nodes go under the scope `name`, or `name_1` and so on if that is in use, so each load has variables of its
    own. `tags` picks one of several graphs; by default it is the only one, or the one tagged "serve".
    """
    wanted = None if tags is None else frozenset([tags] if isinstance(tags, str) else tags)

    def read() -> _Model:
        with explained(f"Cannot load the model in {path}:"):
            folder = _Folder(Path(path))
            meta_graph, allowance = _choose(folder.saved_model(), wanted), Allowance(max_expanded_bytes)
            return _read(folder, meta_graph, Inliner(meta_graph, allowance, max_nodes, max_call_depth), allowance)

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


def _read(folder: _Folder, meta_graph: Message, inliner: Inliner, allowance: Allowance) -> _Model:
    def names(infos: Mapping[str, Message]) -> dict[str, str]:
        return {key: inliner.flat_name(name) for at in sorted(infos) for key, name in _tensor_names(at, infos[at])}

    declared = {key: each for key, each in sorted(meta_graph.signature_def.items()) if key not in _NOT_SIGNATURES}
    infos = [item for each in declared.values() for item in (*each.inputs.items(), *each.outputs.items())]
    init_ops = _init_ops(meta_graph)
    graph = inliner.flatten([*(name for info in infos for _, name in _tensor_names(*info)), *init_ops])
    graph |= _assets(meta_graph, folder)
    for signature in declared.values():
        graph |= _defaults(signature, graph, allowance)
    signatures = {key: _Names(names(each.inputs), names(each.outputs)) for key, each in declared.items()}
    roots = [name for each in signatures.values() for name in (*each.inputs.values(), *each.outputs.values())]
    served = _pruned(graph, roots)
    setup = writes_to(_pruned(graph, init_ops), served)

    restore_op = meta_graph.saver_def.restore_op_name
    saver = inliner.flatten([restore_op] if restore_op else [])
    # A variable that the checkpoint restores is not initialized as well.
    restored = {node_name(write.input[0]) for write in writes_to(saver, served)}
    initializers = [write.name for write in setup if node_name(write.input[0]) not in restored]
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
    yield from add_graph_def(GraphDef([_moved(node, prefix, state.default_device or "") for node in nodes]))
    signatures = {}
    for key, names in model.signatures.items():
        behind = _pruned(model.nodes, names.outputs.values()).values()
        variables = yield from tensors({node.name: node.name for node in behind if node.op in _VARIABLES})
        signatures[key] = Signature(
            (yield from tensors(names.inputs)),
            (yield from tensors(names.outputs)),
            {each: Variable(x) if isinstance(x, Value) else cast(Ref, x) for each, x in variables.items()},
        )
    weights = model.restoration.feeds
    placeholders = yield from tensors({each: each for each in weights})
    feeds = {placeholders[each]: array for each, array in weights.items()}
    yield from run_([ControlNode(prefix + write.name) for write in model.restoration.writes], feeds)
    if model.initializers:
        yield from run_([ControlNode(prefix + each) for each in model.initializers])
    return signatures


def _free_prefix(state: GraphState, name: str) -> str:
    """A scope that no node is in."""
    check_name(name)
    wanted = "".join(f"{scope}/" for scope in state.current_scope) + name
    taken = {each[len(wanted) :].partition("/")[0] for each in state.rendered_node_defs if each.startswith(wanted)}
    suffixes = itertools.chain([""], (f"_{number}" for number in itertools.count(1)))
    return f"{wanted}{next(suffix for suffix in suffixes if suffix not in taken)}/"


def _moved(node: NodeDef, prefix: str, device: str) -> NodeDef:
    """The node in its scope. So is its `shared_name`, which is what makes two handles one variable."""
    inputs = [f"^{prefix}{each[1:]}" if each.startswith("^") else prefix + each for each in node.input]
    attr = node.attr
    if isinstance(shared := attr.get("shared_name"), str):
        attr = {**attr, "shared_name": prefix + (node.name if shared in _UNSHARED else shared)}
    return NodeDef(prefix + node.name, node.op, inputs, device, attr)
