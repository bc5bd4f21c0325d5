"""Adds finished nodes to the graph, such as those of a file. Haskell: `addGraphDef`, which checks nothing."""

from __future__ import annotations

import importlib
from collections.abc import Container, Mapping
from dataclasses import replace
from typing import Any, cast

from tensorflow_hs.building.constants import snapshot, to_tensor
from tensorflow_hs.building.draft import Draft, check_name
from tensorflow_hs.building.monad import Build, edit
from tensorflow_hs.building.tensor import TensorLike, Variable
from tensorflow_hs.errors import BuildError, DTypeError, ShapeError
from tensorflow_hs.graph.linking import in_dependency_order, linked
from tensorflow_hs.graph.op import Undefined
from tensorflow_hs.graph.records import GraphDef, NodeDef, Output, node_name, spell
from tensorflow_hs.graph.shapes import compatible
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.monad.action import describe


def add_graph_def(
    graph: GraphDef, scope: str | None = None, inputs: Mapping[str, TensorLike | Variable] | None = None
) -> Build[None]:
    """Adds a graph's nodes, which can then be looked up, run and differentiated.

    They keep their devices, may come in any order, and may take inputs from the nodes that are there already.

    Args:
        graph: The nodes to add.
        scope: Goes before each name, as `scope/name`, so that one graph can be added twice.
        inputs: Tensors of yours, each to take the place of the tensor that has that name in `graph`.

    Example:
        >>> import tensorflow_hs as hs
        >>> graph = hs.as_graph_def(hs.placeholder([], name="x").bind(lambda x: hs.render(hs.square(x, name="y"))))
        >>> added = hs.add_graph_def(graph, scope="copy", inputs={"x": 3.0}).then(hs.tensor_from_name("copy/y"))
        >>> hs.run_session(hs.Session.build(added).bind(hs.run))
        np.float32(9.0)
    """
    given = {name: snapshot(x) for name, x in inputs.items()} if isinstance(inputs, Mapping) else inputs
    if isinstance(graph, GraphDef) and any(type(node.definition) is Undefined for node in graph.node):
        # Nodes from a file may be TensorFlow's calls, branches and loops, which first become ours.
        converting = importlib.import_module("tensorflow_hs.formats.converting.adding")
        return cast(Build[None], converting.add_converted(graph, scope, {} if given is None else given))
    return edit(lambda draft: add_nodes(draft, graph, scope, {} if given is None else given))


def add_nodes(draft: Draft, graph: GraphDef, scope: str | None, inputs: Mapping[str, Any]) -> None:
    if not isinstance(graph, GraphDef):
        raise BuildError(f"Wanted a GraphDef, but got {describe(graph)}.")
    if not isinstance(inputs, Mapping) or not all(isinstance(name, str) for name in inputs):
        raise BuildError("`inputs` is a dict from the names of tensors, such as 'x' or 'x:1', to tensors.")
    if scope is not None:
        check_name(scope)
    for node in graph.node:
        check_name(node.name.lstrip("_") if isinstance(node.name, str) else node.name)  # TensorFlow's own may start so
    prefix, names = f"{scope}/" if scope else "", {node.name for node in graph.node}
    wanted: dict[str, dict[int, Any]] = {}
    for output, x in zip(map(Output.parse, inputs), inputs.values()):
        if output.name not in names:
            raise BuildError(f"`inputs` has {str(output)!r}, but the graph has no node named {output.name!r}.")
        wanted.setdefault(prefix + output.name, {})[output.index] = x
    nodes = in_dependency_order([scoped(node, prefix, names) for node in graph.node], draft)
    draft.reserved = {node.name for node in nodes}
    replaced: dict[str, str] = {}
    for node in nodes:
        if replaced:
            node = replace(
                node, input=[x if x[0] == "^" else replaced.get(str(Output.parse(x)), x) for x in node.input]
            )
        node = linked(node if node.origin else replace(node, origin=draft.origin), draft.lookup, len(draft))
        if node.name in wanted:
            for index, x in wanted[node.name].items():
                replaced[spell(node.name, index)] = _replacement(draft, x, node, index)
            if len(node.types) == 1:  # so that its name gives what took its place
                node = NodeDef(node.name, "Identity", [replaced[node.name]], origin=node.origin)
            node = linked(node, draft.lookup, len(draft))
        draft.insert(node)


def scoped(node: NodeDef, prefix: str, names: Container[str]) -> NodeDef:
    """The node under a prefix, with all that names another node, or a variable that two copies must not share."""
    if not prefix:
        return node
    inputs = [x.replace(name, prefix + name, 1) if (name := node_name(x)) in names else x for x in node.input]
    changed: dict[str, Any] = {key: prefix + node.attr[key] for key in ("shared_name", "_slot") if node.attr.get(key)}
    if "_class" in node.attr:
        changed["_class"] = [x.replace("loc:@", f"loc:@{prefix}", 1) for x in node.attr["_class"]]
    return replace(node, name=prefix + node.name, input=inputs, attr={**node.attr, **changed} if changed else node.attr)


def _replacement(draft: Draft, given: Any, node: NodeDef, index: int) -> str:
    """Renders what takes the place of one output."""
    old = node.output_type(index)
    x = draft.render(given.handle if isinstance(given, Variable) else to_tensor(given, old.dtype))
    new = x.type
    if isinstance(old.content, TensorType) and isinstance(new.content, TensorType):
        old, new = old.content, new.content
    differs = old.dtype is not None and new.dtype is not None and old.dtype != new.dtype
    if differs or not compatible(old.shape, new.shape):
        kind = DTypeError if differs else ShapeError
        raise kind(f"`inputs` puts {new} in the place of {spell(node.name, index)!r}, which is {old}.")
    return spell(x.source.name, x.index)
