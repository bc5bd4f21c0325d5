"""A TensorFlow graph and session that grow with ours. A node is copied over when a run first needs it."""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from tensorflow_hs.errors import FormatError, RunError, extra
from tensorflow_hs.graph.op import Effect
from tensorflow_hs.graph.order import ancestors
from tensorflow_hs.graph.records import GraphDef, NodeDef, Output, spell
from tensorflow_hs.graph.shapes import is_static
from tensorflow_hs.graph.state import NodeTable
from tensorflow_hs.ops.assignment import Assignment
from tensorflow_hs.ops.queues import QueueEnqueueV2
from tensorflow_hs.running.streams import Random, kind_of

with extra("tensorflow"):
    import tensorflow as tf
    from tensorflow.python.util._pywrap_util_port import IsMklEnabled

    from tensorflow_hs.formats.graph_writing import graph_to_bytes
    from tensorflow_hs.formats.widening import widened

_REFUSALS = (ValueError, TypeError, RuntimeError, AssertionError, tf.errors.OpError)
_SPATIAL = ("Conv2D", "Conv3D", "DepthwiseConv", "MaxPool", "AvgPool", "FusedBatchNorm")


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
        self.ours: dict[str, NodeDef] = {}
        """Our node for each of TensorFlow's names, which differ from ours where two would clash."""
        self._theirs: dict[int, Any] = {}  # by identity, since a name may be used again after a rollback
        self._devices: set[str] = {""}
        self._draws: Counter[str] = Counter()

    def operations(self, graph: NodeTable, roots: Sequence[str]) -> dict[str, Any]:
        """TensorFlow's op for each node behind `roots`, by our name."""
        nodes = ancestors(graph.by_name.__getitem__, roots)
        found = {node.name: self._theirs[id(node)] for node in nodes if id(node) in self._theirs}
        new = [node for node in nodes if node.name not in found]
        parts = [widened(self._seeded(node), graph) for node in new]
        try:
            protos = tf.compat.v1.GraphDef.FromString(graph_to_bytes(GraphDef(chain.from_iterable(parts))))
        except FormatError as error:
            raise RunError(f"TensorFlow cannot run this graph. {error.message}", error.origin) from None
        with self.graph.as_default():
            if protos.library.function:
                tf.import_graph_def(tf.compat.v1.GraphDef(library=protos.library, versions=protos.versions))
            written = iter(protos.node)
            for node, each in zip(new, parts):
                self._check_device(node)
                try:
                    made = self._create(node, list(islice(written, len(each))), graph, found)
                except _REFUSALS as error:
                    raise RunError(f"TensorFlow refuses {node.op} {node.name!r}: {error}", node.origin) from error
                found[node.name] = self._theirs[id(node)] = made
                self.ours[made.name] = node
        return found

    def _create(self, node: NodeDef, protos: Sequence[Any], graph: NodeTable, found: dict[str, Any]) -> Any:
        outputs = [Output.parse(operand) for operand in node.operands]
        inputs = [found[x.name].outputs[x.index] for x in outputs]
        with self.graph.device(node.device or None):
            if isinstance(node.definition, Assignment | QueueEnqueueV2):
                # TensorFlow would store a value of any shape.
                target, *values = [graph[x.name].output_type(x.index) for x in outputs]
                wanted = target.content if isinstance(target.content, tuple) else [target.content or target]
                for at, (value, place) in enumerate(zip(values, wanted), 1):
                    if not is_static(value.shape) and place.shape is not None and len(values) == len(wanted):
                        inputs[at] = tf.ensure_shape(inputs[at], place.shape, name=f"{node.name}/fits")
                        self.ours[inputs[at].op.name] = node
            controls = [found[name] for name in node.control_inputs]
            if node.op.startswith(_SPATIAL) and IsMklEnabled():
                controls += self._not_empty(node, inputs)
            with self.graph.control_dependencies(controls):
                return self._create_op(node, inputs, protos)

    def _not_empty(self, node: NodeDef, inputs: Sequence[Any]) -> list[Any]:
        """oneDNN's convolutions and pools give the wrong shape for an empty batch, or end the process."""
        why = "oneDNN cannot take an empty tensor. Set TF_ENABLE_ONEDNN_OPTS=0 before TensorFlow is imported."
        doubted = [x for x in inputs if x.shape.rank != 1 and not x.shape.num_elements()]
        checks = [tf.raw_ops.Assert(condition=tf.size(x, tf.int64) > 0, data=[why]) for x in doubted]
        self.ours.update((check.name, node) for check in checks)
        return checks

    def _create_op(self, node: NodeDef, inputs: Sequence[Any], protos: Sequence[Any]) -> Any:
        """An op may pass on the very memory of a reference variable, which a later write would change. So it is copied:
        after a pure op, which may have taken only a few rows, and before any other."""
        op = node.definition
        is_read = [x.dtype != x.dtype.base_dtype and (at or not op.takes_ref) for at, x in enumerate(inputs)]
        if not op.built_in or op.effect is not Effect.NONE:
            inputs = [tf.raw_ops.DeepCopy(x=x) if read and op.built_in else x for x, read in zip(inputs, is_read)]
            return self._copy(protos[0], inputs)
        tensors = dict(zip(node.operands, inputs))
        for proto in protos:  # several, if it is widened
            made = self._copy(proto, [tensors[str(Output.parse(x))] for x in proto.input if not x.startswith("^")])
            tensors.update((spell(proto.name, index), y) for index, y in enumerate(made.outputs))
            self.ours[made.name] = node
        if not any(is_read) or not made.outputs:
            return made
        return tf.identity_n([tf.raw_ops.DeepCopy(x=y) for y in made.outputs], name=f"{made.name}/copied")[0].op

    def _copy(self, proto: Any, inputs: Sequence[Any]) -> Any:
        # A colocation constraint names a node, which may have another name here, or not be here at all.
        attrs = {key: value for key, value in proto.attr.items() if key != "_class"}
        return self.graph.create_op(proto.op, inputs, name=proto.name.strip("_/"), attrs=attrs)

    def _seeded(self, node: NodeDef) -> NodeDef:
        """Gives a random node a seed of its own, from the session's and from nothing that an unrelated op changes."""
        op = node.definition
        if self.seed is None or not isinstance(op, Random) or op.seed or op.seed2:
            return node
        kind = kind_of(node)
        self._draws[kind] += 1
        seeds = {"seed": self.seed % 2**63, "seed2": 1 + zlib.crc32(f"{kind} {self._draws[kind]}".encode())}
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
