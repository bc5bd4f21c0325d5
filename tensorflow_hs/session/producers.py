"""Threads that keep a queue filled. Haskell: `asyncProdNodes`."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator, Sequence

from tensorflow_hs.building.nests import leaves
from tensorflow_hs.errors import Error, RunError
from tensorflow_hs.graph.function import ControlFlow
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.ops.queues import QueueDequeueV2, QueueEnqueueV2
from tensorflow_hs.origin import Origin
from tensorflow_hs.session.monad import Session, effect
from tensorflow_hs.session.prepared import PreparedRun
from tensorflow_hs.session.runtime import Runtime, SessionInterpreter


def async_prod_nodes(nodes: object) -> Session[None]:
    """Runs `nodes` over and over in a thread of their own, until the session closes: the way to keep a queue filled.

    If they fail, the thread ends, and the error is raised by the session's next run, or else as it closes.

    Example:
        >>> import tensorflow_hs as hs
        >>> with hs.open_session() as s:
        ...     queue = s.perform(hs.make_queue(4, ["int32"]))
        ...     s.perform(hs.async_prod_nodes(s.perform(hs.enqueue(queue, [7]))))
        ...     s.run(s.perform(hs.dequeue(queue)))
        [np.int32(7)]
    """

    def start(session: SessionInterpreter, origin: Origin | None) -> None:
        prepared = session.prepare(leaves(nodes), {}, origin)
        session.extend()
        graph, plan = session.state.rendered_node_defs, prepared.plan
        filled, emptied = (
            [graph[name] for name in _queues(plan.nodes, kind)] for kind in (QueueEnqueueV2, QueueDequeueV2)
        )
        thread = threading.Thread(
            target=_produce, args=(session.runtime, prepared, filled, emptied, origin), daemon=True
        )
        thread.start()
        session.runtime.producers.append(thread)

    return effect(start)


def _queues(nodes: Sequence[NodeDef], kind: type[Op]) -> Iterator[str]:
    """The handles that the ops of one kind take, those in loops and branches among them."""
    for node in nodes:
        if isinstance(node.definition, kind):
            yield node.operands[0]
        for body in node.definition.graphs if isinstance(node.definition, ControlFlow) else ():
            outer = {parameter.name: operand for parameter, operand in zip(body.parameters, node.operands)}
            yield from (outer[name] for name in _queues(body.nodes, kind) if name in outer)


def _produce(
    runtime: Runtime, prepared: PreparedRun, filled: list[NodeDef], emptied: list[NodeDef], origin: Origin | None
) -> None:
    try:
        while not runtime.closed:
            prepared([])
            time.sleep(0)  # locks are not fair, so give the others their turn
    except Exception as error:
        if not runtime.closed:
            cause, place = (error.message, error.origin) if isinstance(error, Error) else (repr(error), origin)
            failure = RunError(f"A producer thread has failed: {cause}", place or origin)
            failure.__cause__ = error
            runtime.failures.append(failure)
            runtime.engine.abandon(filled, emptied, failure)
