"""The log that TensorBoard reads: a file of records, each an `Event`. Haskell: `withEventWriter`."""

from __future__ import annotations

import operator
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, SupportsIndex, final

import numpy as np

from tensorflow_hs.building.monad import Build, as_graph_def
from tensorflow_hs.errors import BuildError, RunError
from tensorflow_hs.formats.files import PathLike, explained
from tensorflow_hs.formats.graph_writing import graph_to_bytes
from tensorflow_hs.formats.messages import new, parse, serialize
from tensorflow_hs.formats.records import frame
from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.graph.records import GraphDef
from tensorflow_hs.monad.action import describe
from tensorflow_hs.session.monad import Session


@final
class EventWriter:
    """An open log. Its methods give actions: nothing is written until one runs, and then it is there at once."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._lock = file, threading.Lock()
        self._write(file_version="brain.Event:2")

    def __repr__(self) -> str:
        return f"<EventWriter {self._file.name!r}{', closed' * self._file.closed}>"

    def log_summary(self, step: SupportsIndex, summary: bytes | Array) -> Session[None]:
        """Logs what running a summary gave, at a step."""
        data = summary.item() if isinstance(summary, np.ndarray) and summary.size == 1 else summary
        if not isinstance(data, bytes):
            raise BuildError(f"log_summary needs the bytes that running a summary gives, but got {describe(summary)}.")
        try:
            number = int(np.int64(operator.index(step)))
        except (TypeError, OverflowError):
            raise BuildError(f"A step is a 64-bit integer, but got {describe(step)}.") from None
        with explained("Cannot log the summary:"):
            proto = parse("Summary", data)
        return Session.lift_io(lambda: self._write(step=number, summary=proto))

    def log_graph(self, graph: GraphDef | Build[object]) -> Session[None]:
        """Logs a graph, or the one that a `Build` makes. It is only drawn, so its kernels may be Python."""
        if not isinstance(graph, GraphDef | Build):
            raise BuildError(f"log_graph needs a GraphDef or a Build, but got {describe(graph)}.")

        def write() -> None:
            nodes = graph if isinstance(graph, GraphDef) else as_graph_def(graph)
            self._write(graph_def=graph_to_bytes(nodes, to_run=False))

        return Session.lift_io(write)

    def _write(self, **fields: object) -> None:
        with self._lock, explained(f"Cannot write to the log {self._file.name}:"):
            if self._file.closed:
                raise RunError("The log is closed. Run its actions inside the `with event_writer(...)` block.")
            self._file.write(frame(serialize(new("Event", wall_time=time.time(), **fields))))
            self._file.flush()


@contextmanager
def event_writer(logdir: PathLike) -> Iterator[EventWriter]:
    """Opens a new log for TensorBoard, which can follow it while it is open.

    Args:
        logdir: The folder for the log, which is made if need be.

    Example:
        >>> import tempfile
        >>> import tensorflow_hs as hs
        >>> with tempfile.TemporaryDirectory() as folder, hs.event_writer(folder) as writer, hs.open_session() as s:
        ...     summary = s.run(s.perform(hs.scalar_summary("loss", 0.5)))
        ...     s.perform(writer.log_summary(0, summary))
    """
    # TensorBoard reads a folder's logs in the order of their names.
    seconds, nanoseconds = divmod(time.time_ns(), 10**9)
    with explained(f"Cannot start a log in {logdir}:"):
        Path(logdir).mkdir(parents=True, exist_ok=True)
        path = Path(logdir, f"events.out.tfevents.{seconds:010}.{nanoseconds:09}.{os.getpid()}")
        path.touch(exist_ok=False)
        file = path.open("ab")
    try:
        yield EventWriter(file)
    except BaseException:
        with suppress(OSError):  # Closing tries a failed write again, and its error would hide the first.
            file.close()
        raise
    with explained(f"Cannot write to the log {path}:"):
        file.close()
