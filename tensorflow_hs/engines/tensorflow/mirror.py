"""A TensorFlow graph and session that grow with ours. A node is copied over when a run first needs it.

A loop's copy has only the outputs that its run uses. A run that needs others gets another copy, and copies of all that
comes after it, so no run has a loop twice.
"""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from tensorflow_hs.building.tensor import Value
from tensorflow_hs.errors import FormatError, RunError, extra
from tensorflow_hs.graph.function import ControlFlow, specialised, with_inner_nodes
from tensorflow_hs.graph.op import Effect
from tensorflow_hs.graph.order import ancestors, run_order
from tensorflow_hs.graph.records import GraphDef, NodeDef, Output, node_name, spell
from tensorflow_hs.graph.sequencing import sequenced
from tensorflow_hs.graph.shapes import size_of
from tensorflow_hs.graph.state import NodeTable
from tensorflow_hs.ops.assignment import Assignment
from tensorflow_hs.ops.queues import QueueEnqueueV2
from tensorflow_hs.ops.shapes import size
from tensorflow_hs.running.streams import Random, kind_of

with extra("tensorflow"):
    import tensorflow as tf
    from tensorflow.python.util._pywrap_util_port import IsMklEnabled

    from tensorflow_hs.formats.graph_writing import graph_to_bytes
    from tensorflow_hs.formats.lowering.blocks import Block, blaming
    from tensorflow_hs.formats.lowering.control import parts_of

_REFUSALS = (ValueError, TypeError, RuntimeError, AssertionError, tf.errors.OpError)
_SPATIAL = ("Conv2D", "Conv3D", "DepthwiseConv", "MaxPool", "AvgPool", "FusedBatchNorm")
_NOT_EMPTY = "oneDNN cannot take an empty tensor. Set TF_ENABLE_ONEDNN_OPTS=0 before TensorFlow is imported."
"""Its convolutions and pools give the wrong shape for an empty batch, or end the process."""


@dataclass(eq=False)
class _Copy:
    node: NodeDef
    op: Any = None


class Mirror:
    def __init__(self, target: str, timeout: float | None, seed: int | None) -> None:
        config = tf.compat.v1.ConfigProto(
            allow_soft_placement=True, operation_timeout_in_ms=round(1e3 * (timeout or 0))
        )
        # Or one node that has no kernel would fail every later run. A cluster does not offer this.
        config.graph_options.place_pruned_graph = not target
        config.gpu_options.allow_growth = True
        self.graph = tf.Graph()
        self.graph.create_op("NoOp", [], name="TensorFlow.wants.a.node")
        self.session = tf.compat.v1.Session(target, self.graph, config)
        self.seed = seed
        self._ours: dict[str, dict[str, NodeDef]] = {}
        """For each of TensorFlow's names, which differ from ours where two would clash: our node under "", and for a
        loop or a branch those behind the names in its functions."""
        self._theirs: dict[Hashable, _Copy] = {}
        self._devices: set[str] = {""}
        self._draws: Counter[Hashable] = Counter()

    def operations(self, graph: NodeTable, roots: Sequence[str], run: Sequence[NodeDef] = ()) -> dict[str, Any]:
        """TensorFlow's op for each node behind `roots`, by our name. `run` has the nodes that are behind no feed."""
        nodes = ancestors(graph.by_name.__getitem__, roots)
        copies: dict[str, _Copy] = {}
        new: list[tuple[Hashable, NodeDef, _Copy]] = []
        for own, node in _as_run(nodes, roots, run):
            key = _key(own, node, copies)
            if (copy := self._theirs.get(key)) is None:
                new.append((key, node, copy := _Copy(own)))
            copies[node.name] = copy
        try:
            blocks = [self._parts(node, graph) for _, node, _ in new]
            data = graph_to_bytes(GraphDef(part for block in blocks for part in block.nodes))
        except FormatError as error:
            raise RunError(f"TensorFlow cannot run this graph. {error.message}", error.origin) from None
        protos = tf.compat.v1.GraphDef.FromString(data)
        with self.graph.as_default():
            if protos.library.function:
                tf.import_graph_def(tf.compat.v1.GraphDef(library=protos.library, versions=protos.versions))
            written = iter(protos.node)
            for (key, node, copy), block in zip(new, blocks):
                inputs = [copies[x.name].op.outputs[x.index] for x in map(Output.parse, node.operands)]
                controls = [copies[name].op for name in node.control_inputs]
                try:
                    with self.graph.device(node.device or None), self.graph.control_dependencies(controls):
                        copy.op = self._create(block, inputs, list(islice(written, len(block.nodes))))
                except _REFUSALS as error:
                    raise RunError(f"TensorFlow refuses {node.op} {node.name!r}: {error}", node.origin) from error
                self._theirs[key] = copy
        return {name: copy.op for name, copy in copies.items()}

    def node_behind(self, name: str) -> NodeDef | None:
        """Our node for one of TensorFlow's. It names one in a body by the path to it, with its own name at the end."""
        steps = name.split("/")
        outer = next(filter(None, (self._ours.get("/".join(steps[:at])) for at in range(len(steps), 0, -1))), {})
        return next(filter(None, (outer.get("/".join(steps[at:])) for at in range(len(steps) + 1))), None)

    def _parts(self, node: NodeDef, graph: NodeTable) -> Block:
        """Each input gets a name of its own, since one reference variable may be both written and read."""
        with blaming(node):
            return parts_of(replace(node, input=_input_names(node)), graph, self._adapted)

    def _create(self, block: Block, inputs: Sequence[Any], protos: Sequence[Any]) -> Any:
        """An op may pass on the very memory of a reference variable, which a later write would change. So it is copied:
        after a pure op, which may have taken only a few rows, and before any other."""
        node, op = block.owner, block.owner.definition
        is_plain = op.built_in and not isinstance(op, ControlFlow)  # a loop's parts have the copies that it needs
        is_read = [
            is_plain and x.dtype != x.dtype.base_dtype and (at or not op.takes_ref) for at, x in enumerate(inputs)
        ]
        if op.effect is not Effect.NONE:
            inputs = [tf.raw_ops.DeepCopy(x=x) if read else x for x, read in zip(inputs, is_read)]
        tensors, owners = dict(zip(_input_names(node), inputs)), {**block.owners, "": node}
        parts: dict[str, Any] = {}
        for proto in protos:
            given = [tensors[x] for x in proto.input if not x.startswith("^")]
            with self.graph.control_dependencies([parts[x[1:]] for x in proto.input if x.startswith("^")]):
                made = parts[proto.name] = self._copy(proto, given)
            tensors.update((spell(proto.name, index), y) for index, y in enumerate(made.outputs))
            self._ours[made.name] = owners
        if op.effect is not Effect.NONE or not any(is_read) or not made.outputs:
            return made
        made = tf.identity_n([tf.raw_ops.DeepCopy(x=y) for y in made.outputs], name=f"{made.name}/copied")[0].op
        self._ours[made.name] = owners
        return made

    def _copy(self, proto: Any, inputs: Sequence[Any]) -> Any:
        # A colocation constraint names a node, which may have another name here, or not be here at all.
        attrs = {key: value for key, value in proto.attr.items() if key != "_class"}
        return self.graph.create_op(proto.op, inputs, name=proto.name.strip("_/"), attrs=attrs)

    def _adapted(self, block: Block, node: NodeDef, inputs: list[Value]) -> tuple[NodeDef, list[Value]]:
        """A node, in a body or not, with its seed and with the checks that TensorFlow lacks."""
        self._check_device(node)
        if isinstance(node.definition, Assignment | QueueEnqueueV2):  # TensorFlow would store a value of any shape
            target, values = inputs[0].type, inputs[1:]
            wanted = target.content if isinstance(target.content, tuple) else [target.content or target]
            if len(values) == len(wanted):
                inputs = [inputs[0], *(block.shaped(x, place.shape) for x, place in zip(values, wanted))]
        if node.op.startswith(_SPATIAL) and IsMklEnabled():
            doubted = [x for x in inputs if x.type.rank != 1 and not size_of(x.shape)]
            checks = [block.check(size(x, np.int64) > 0, _NOT_EMPTY) for x in doubted]
            node = replace(node, input=[*node.input, *(f"^{name}" for name in checks)])
        return self._seeded(node), inputs

    def _seeded(self, node: NodeDef) -> NodeDef:
        """Gives a random node a seed of its own, from the session's and from nothing that an unrelated op changes.

        One that has a seed keeps it the first time that it is copied. No later copy may draw the same numbers again.
        """
        op = node.definition
        if not isinstance(op, Random):
            return node
        if op.seed or op.seed2:
            copies = self._draws[kind := (node.name, op.seed, op.seed2)]
            self._draws[kind] += 1
            seeds = {"seed2": 1 + zlib.crc32(f"{op.seed2} {copies}".encode())} if copies else {}
        elif self.seed is None:
            return node
        else:
            self._draws[name := kind_of(node)] += 1
            seeds = {"seed": self.seed % 2**63, "seed2": 1 + zlib.crc32(f"{name} {self._draws[name]}".encode())}
        return replace(node, attr={**node.attr, **seeds})

    def _check_device(self, node: NodeDef) -> None:
        """Soft placement, which lets a GPU graph keep its integer ops on the CPU, would hide a mistyped device."""
        if node.device in self._devices:
            return
        names = [device.name for device in self.session.list_devices()]
        try:
            wanted = tf.DeviceSpec.from_string(node.device)
        except ValueError:
            wanted = None
        if wanted is None or not any(x.make_merged_spec(wanted) == x for x in map(tf.DeviceSpec.from_string, names)):
            raise RunError(
                f"{node.op} {node.name!r} is placed on {node.device!r}, but the devices are {', '.join(names)}.",
                node.origin,
            )
        self._devices.add(node.device)


def _as_run(nodes: list[NodeDef], roots: Sequence[str], run: Sequence[NodeDef]) -> Iterable[tuple[NodeDef, NodeDef]]:
    """Each node, and the form that it has in this run."""
    forms = {node.name: node for node in specialised(nodes, roots)}
    if any(isinstance(node.definition, ControlFlow) and node.definition.effect is Effect.WRITE for node in run):
        # Such a node is many writes, between which TensorFlow would put the others of the run.
        nodes, names = run_order(nodes), {node.name for node in run}
        forms |= {node.name: node for node in sequenced(forms[node.name] for node in nodes if node.name in names)}
    return [(node, forms[node.name]) for node in nodes]


def _key(own: NodeDef, node: NodeDef, copies: Mapping[str, _Copy]) -> Hashable:
    """What a copy must match to serve another run. A name will not do, since one is used again after a rollback."""
    op, inputs = node.definition, [copies[node_name(x)] for x in node.input]
    if not isinstance(op, ControlFlow):
        return id(own), *inputs
    # TensorFlow starts a body's streams again for each set of fetches, so each must have seeds of its own.
    draws = any(isinstance(inner.definition, Random) for inner in with_inner_nodes([node]))
    return object() if draws else (id(own), op.graphs[0].results, *inputs)


def _input_names(node: NodeDef) -> list[str]:
    return [f"{node.name}/input.{at}" for at in range(len(node.operands))]
