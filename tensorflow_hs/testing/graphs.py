"""Compares the graphs that two actions build, with the automatic names taken out."""

from __future__ import annotations

import difflib
import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from tensorflow_hs.building.monad import Build, run_build
from tensorflow_hs.graph.attrs import key_of
from tensorflow_hs.graph.function import FunctionGraph
from tensorflow_hs.graph.records import NodeDef, node_name
from tensorflow_hs.graph.state import GraphState
from tensorflow_hs.testing.closeness import type_of_array
from tensorflow_hs.testing.guesses import fields_of

MOST_LINES = 40


def assert_same_graph(a: Build[object], b: Build[object]) -> None:
    """Checks that two actions build the same nodes, initializers and summaries. Automatic names and order do not count.

    Raises:
        AssertionError: With the lines by which the graphs differ.

    Example:
        >>> import tensorflow_hs as hs
        >>> from tensorflow_hs import testing
        >>> testing.assert_same_graph(hs.placeholder([2]), hs.placeholder([3]))
        Traceback (most recent call last):
        AssertionError: The graphs differ:
        - Placeholder#0 = Placeholder() dtype=float32 shape=(2,)
        + Placeholder#0 = Placeholder() dtype=float32 shape=(3,)
    """
    states = [run_build(action)[1] for action in (a, b)]
    first, second = [_listing(state, list(state.rendered_node_defs.in_order)) for state in states]
    if first == second or _listing(states[0], _by_structure(states[0])) == _listing(
        states[1], _by_structure(states[1])
    ):
        return
    changes = [f"{line[0]} {line[1:]}" for line in list(difflib.unified_diff(first, second, n=1))[2:] if line[0] != "@"]
    more = [f"... and {len(changes) - MOST_LINES} more lines"] * (len(changes) > MOST_LINES)
    raise AssertionError("\n".join(["The graphs differ:", *changes[:MOST_LINES], *more]))


def _numbered(nodes: Sequence[NodeDef]) -> dict[str, str]:
    counts: Counter[str] = Counter()
    names = {}
    for node in nodes:
        stem = _stem(node)
        names[node.name] = f"{stem}#{counts[stem]}" if node.automatic else node.name
        counts[stem] += 1
    return names


def _listing(state: GraphState, nodes: Sequence[NodeDef]) -> list[str]:
    names = _numbered(nodes)
    return [
        *(_line(node, names) for node in nodes),
        *(f"initializer {names.get(name, name)}" for name in state.initialization_nodes),
        *(f"summary {names.get(x.name, x.name)}:{x.index}" for x in state.summaries),
    ]


def _stem(node: NodeDef) -> str:
    return node.name.rpartition("_")[0] if node.automatic else node.name


def _line(node: NodeDef, names: Mapping[str, str]) -> str:
    inputs = [x.replace(node_name(x), names[node_name(x)], 1) for x in node.operands]
    controls = sorted(f"^{names[name]}" for name in node.control_inputs)
    attrs = {key: names[node.name] if isinstance(x, str) and x == node.name else x for key, x in node.attr.items()}
    words = [f"{key}={_show(value)}" for key, value in sorted(attrs.items())]
    if node.device:
        words.append(f"on {node.device}")
    op = node.definition
    if not op.built_in and op.type_name == node.op:
        words.append(f"by {type(op).__module__}.{type(op).__qualname__}")
    for field in fields_of(op):
        if code := getattr(getattr(op, field.name), "__code__", None):  # each run of an action makes its lambdas anew
            words.append(f"{field.name}={code.co_qualname}@{_digest((code.co_code, code.co_consts, code.co_names))}")
    return " ".join([f"{names[node.name]} = {node.op}({', '.join([*inputs, *controls])})", *words])


def _show(value: object) -> str:
    if isinstance(value, FunctionGraph):
        nodes = [*value.parameters, *value.nodes]
        names = _numbered(nodes)
        results = [x and x.replace(node_name(x), names[node_name(x)], 1) for x in value.results]
        return f"{{{'; '.join(_line(node, names) for node in nodes)}; return {results}}}"
    if not isinstance(value, np.ndarray):
        return str(value) if isinstance(value, np.dtype) else repr(value)
    more = f"...{_digest(key_of(value))}" if value.size > 8 else ""
    return f"{type_of_array(value)}{value.ravel()[:8].tolist()}{more}"


def _digest(value: object) -> str:
    return hashlib.blake2s(repr(value).encode(), digest_size=8).hexdigest()


def _by_structure(state: GraphState) -> list[NodeDef]:
    """The nodes in an order that does not depend on which was made first: by what each takes, and what takes it."""
    nodes = list(state.rendered_node_defs.in_order)
    below: dict[str, str] = {}
    for node in nodes:
        below[node.name] = _stem(node)
        below[node.name] = _digest(_line(node, below))
    uses: dict[str, list[object]] = defaultdict(list)
    for at, name in enumerate([*state.initialization_nodes, *(x.name for x in state.summaries)]):
        uses[name].append(at)
    above = {}
    for node in reversed(nodes):
        above[node.name] = _digest((below[node.name], sorted(map(repr, uses[node.name]))))
        for at, spelling in enumerate(node.input):
            uses[node_name(spelling)].append((above[node.name], min(at, len(node.operands))))
    return sorted(nodes, key=lambda node: above[node.name])
