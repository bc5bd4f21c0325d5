"""Runs a plan's fetches in TensorFlow, and turns its errors into ours. There, only inputs order a run."""

from __future__ import annotations

import functools
import re
import textwrap
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from tensorflow_hs.engines.interface import Executable
from tensorflow_hs.errors import RunError, extra
from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.graph.function import with_inner_nodes
from tensorflow_hs.graph.records import NodeDef, Output
from tensorflow_hs.graph.state import NodeTable
from tensorflow_hs.ops.variables import VarHandleOp
from tensorflow_hs.running.evaluate import blamed
from tensorflow_hs.running.plan import Plan
from tensorflow_hs.running.resources import Resources
from tensorflow_hs.transforms.control.loop import Loop

with extra("tensorflow"):
    import tensorflow as tf

    from tensorflow_hs.engines.tensorflow.interrupts import Interruptible
    from tensorflow_hs.engines.tensorflow.mirror import Mirror

CLUSTER_TIMEOUT = 60.0


class TensorFlowEngine:
    def __init__(self, resources: Resources, target: str | None, timeout: float | None) -> None:
        self.resources = resources
        self.target = target or ""
        self.timeout = CLUSTER_TIMEOUT if target and timeout is None else timeout
        self.lock = threading.RLock()  # for changes to the mirror
        self.initialized: set[str] = set()
        self.abandoned: dict[str, Exception] = {}
        self.mirror = self._connect()

    def _connect(self) -> Mirror:
        try:
            return Mirror(self.target, self.timeout, self.resources.seed)
        except tf.errors.OpError as error:
            raise RunError(f"TensorFlow cannot open a session on {self.target!r}: {error.message}") from error

    def prepare(self, plan: Plan, graph: NodeTable) -> Executable:
        return TensorFlowExecutable(self, plan, graph)

    @contextmanager
    def translated(self, mirror: Mirror) -> Iterator[None]:
        try:
            yield
        except (tf.errors.OpError, RuntimeError) as error:
            if self.resources.closed:
                raise RunError("The run was still going when the session closed.") from error
            if not isinstance(error, tf.errors.OpError):
                raise
            if self.target and (isinstance(error, tf.errors.AbortedError) or "No OpKernel" in error.message):
                with self.lock:  # That session is of no more use. The variables are the servers', and so they last.
                    self.mirror = self._connect()
            raise self._explained(error, mirror) from error

    def _explained(self, error: Any, mirror: Mirror) -> RunError:
        # The message that Python raises has a traceback of our own frames in the middle, which would help no one.
        text = str(getattr(error.__context__, "message", error.message)).strip()
        first = textwrap.shorten(re.sub(r"\[\[.*?\]\]|Additional GRPC.*", "", text, flags=re.DOTALL), 400)
        if isinstance(error, tf.errors.DeadlineExceededError | tf.errors.UnavailableError | tf.errors.AbortedError):
            where = f"The cluster at {self.target} has lost a task, or" if self.target else "The run"
            return RunError(f"{where} did not finish within `timeout`, {self.timeout} s. TensorFlow says: {first}")
        names = [*re.findall(r"\{\{node (\S+?)\}\}", text), error.op.name if error.op is not None else None]
        node = next(filter(None, map(mirror.node_behind, filter(None, names))), None)
        if node is None:
            return RunError(f"TensorFlow failed: {first}")
        if node.operands and (failure := self.abandoned.get(node.operands[0])):
            return blamed(node, RunError(f"would wait for ever, since the queue's producer has failed: {failure}"))
        return blamed(node, RunError(f"failed in TensorFlow: {first}"))

    def initialize(self, node: NodeDef, handle: Any) -> None:
        """Calls the `init_fn` of a variable, unless another client of the cluster has given it a value."""
        op, mirror = node.definition, self.mirror
        assert isinstance(op, VarHandleOp)
        with self.lock, mirror.graph.as_default(), mirror.graph.device(node.device or None):
            if node.name in self.initialized:
                return
            if not mirror.session.run(tf.raw_ops.VarIsInitializedOp(resource=handle)):
                try:
                    value = op.perform(Resources(None), node).read()
                except Exception as error:
                    raise blamed(node, error) from error
                fed = tf.compat.v1.placeholder(tf.as_dtype(value.dtype), value.shape)
                mirror.session.run(tf.raw_ops.AssignVariableOp(resource=handle, value=fed), {fed: value.copy()})
            self.initialized.add(node.name)

    def abandon(self, filled: Sequence[NodeDef], emptied: Sequence[NodeDef], failure: Exception) -> None:
        with self.lock, self.mirror.graph.as_default(), suppress(tf.errors.OpError, RuntimeError, RunError):
            for node in [*filled, *emptied]:
                self.abandoned[node.name] = failure
                handle = self.mirror.operations(NodeTable.of([node]), [node.name])[node.name].outputs[0]
                self.mirror.session.run(tf.raw_ops.QueueCloseV2(handle=handle, cancel_pending_enqueues=node in emptied))

    def close(self) -> None:
        self.resources.close()
        with suppress(tf.errors.OpError):  # a server that is gone has nothing left to close
            self.mirror.session.close()


class TensorFlowExecutable:
    """A plan as fetches and feeds of TensorFlow's."""

    def __init__(self, engine: TensorFlowEngine, plan: Plan, graph: NodeTable) -> None:
        self.engine, self.plan, self.graph = engine, plan, graph
        self._bind()

    def _bind(self) -> None:
        plan, engine = self.plan, self.engine
        with engine.lock, engine.translated(mirror := engine.mirror):
            roots = [*plan.fetches, *plan.feeds, *(f"^{name}" for name in plan.targets)]
            ops = mirror.operations(self.graph, roots, plan.nodes)
        try:
            fetches = [ops[x.name].outputs[x.index] for x in map(Output.parse, plan.fetches)]
            self.feeds = [ops[x.name].outputs[x.index] for x in map(Output.parse, plan.feeds)]
        except IndexError:
            raise RunError(f"TensorFlow's ops lack an output among {[*plan.fetches, *plan.feeds]}.") from None
        needed = {node.name for node in plan.nodes}
        targets = [ops[name] for name in plan.targets if name in needed]
        self.run: Callable[[dict[Any, Array]], Any] = functools.partial(mirror.session.run, (fetches, targets))
        if any(isinstance(node.definition, Loop) for node in with_inner_nodes(plan.nodes)):
            with engine.lock:
                self.run = Interruptible(mirror.session, fetches, targets).run
        self.created = [
            (node, ops[node.name].outputs[0]) for node in plan.nodes if getattr(node.definition, "init_fn", None)
        ]
        self.mirror = mirror

    def __call__(self, feeds: Sequence[Array]) -> list[Array]:
        if self.mirror is not self.engine.mirror:
            self._bind()
        # TensorFlow may keep a fed array as a variable's value, and give a variable's own array as a result.
        fed = {tensor: array.copy() for tensor, array in zip(self.feeds, feeds)}
        with self.engine.translated(self.mirror):
            for node, handle in self.created:
                self.engine.initialize(node, handle)
            try:
                results, _ = self.run(fed)
            except ValueError as error:
                raise RunError(f"TensorFlow refuses this run: {error}") from error
        return [np.array(result, object if isinstance(result, bytes) else None) for result in results]

    def explain(self, feeds: Sequence[Array]) -> str:
        return f"{self.plan}\n\n# TensorFlow chooses the order, and the code."
