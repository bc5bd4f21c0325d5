"""Threads that keep a queue filled. Haskell: `asyncProdNodes`."""

from __future__ import annotations

import threading
import time

from tensorflow_hs.build.nests import leaves
from tensorflow_hs.errors import Error, RunError
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.ops.queues import QueueDequeueV2, QueueEnqueueV2
from tensorflow_hs.origin import Origin
from tensorflow_hs.session.monad import Session, effect
from tensorflow_hs.session.requests import Request
from tensorflow_hs.session.runtime import Runtime, Turn


def async_prod_nodes(nodes: object) -> Session[None]:
    """Runs `nodes` over and over in a thread of their own, until the session closes.

    If they fail, the thread ends, and the error is raised by the session's next run, or else as it closes.
    """

    def start(turn: Turn, origin: Origin | None) -> None:
        request = turn.request(leaves(nodes), {}, origin)
        turn.extend()
        graph, plan = turn.state.rendered_node_defs, request.plan
        filled, emptied = (
            [graph[node.operands[0]] for node in plan.nodes if isinstance(node.definition, kind)]
            for kind in (QueueEnqueueV2, QueueDequeueV2)
        )
        thread = threading.Thread(target=_produce, args=(turn.runtime, request, filled, emptied, origin), daemon=True)
        thread.start()
        turn.runtime.producers.append(thread)

    return effect(start)


def _produce(
    runtime: Runtime, request: Request, filled: list[NodeDef], emptied: list[NodeDef], origin: Origin | None
) -> None:
    try:
        while not runtime.closed:
            request([])
            time.sleep(0)  # locks are not fair, so give the others their turn
    except Exception as error:
        if not runtime.closed:
            cause, place = (error.message, error.origin) if isinstance(error, Error) else (repr(error), origin)
            failure = RunError(f"A producer thread has failed: {cause}", place or origin)
            failure.__cause__ = error
            runtime.failures.append(failure)
            runtime.engine.abandon(filled, emptied, failure)
