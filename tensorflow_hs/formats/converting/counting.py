"""Finds the counters of a `While`, and so the loops whose number of steps is known before they start."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tensorflow_hs.formats.converting.bodies import Body, data, effect_of, in_order, is_raw, traced
from tensorflow_hs.graph.op import Effect
from tensorflow_hs.graph.records import NodeDef, node_name

_RISING, _FALLING = ("Less", "LessEqual"), ("Greater", "GreaterEqual")


class _Linear(NamedTuple):
    """A tensor of a body as `sign * variable + offset`, where only the variable changes from step to step."""

    variable: int | None = None
    sign: int = 0
    offset: int | None = None
    """None unless it is an integer that is known now."""

    def plus(self, other: _Linear, sign: int) -> _Linear | None:
        offset = None if self.offset is None or other.offset is None else self.offset + sign * other.offset
        if other.variable is None:
            return _Linear(self.variable, self.sign, offset)
        return _Linear(other.variable, sign * other.sign, offset) if self.variable is None else None


class Limit(NamedTuple):
    """The loop goes on while `low < high`, two tensors of its condition, and each step brings them `step` closer."""

    low: str
    high: str
    step: int
    inclusive: bool


def integer_in(node: NodeDef | None) -> int | None:
    """The number that a node is a constant for."""
    value = node.attr.get("value") if node and node.op == "Const" else None
    return int(value) if isinstance(value, np.ndarray) and value.dtype.kind == "i" and not value.ndim else None


class Counters:
    """What is known of a loop's tensors, given the variables that never change, with their values where known."""

    def __init__(self, cond: Body, body: Body, constants: Mapping[int, int | None]) -> None:
        self._cond, self._constants = cond, constants
        self._in_body, self._in_cond = self._linear(body), self._linear(cond)
        results = enumerate(map(self._in_body.get, body.results))
        self._steps = {at: x.offset for at, x in results if x and (x.variable, x.sign) == (at, 1) and x.offset}

    def _linear(self, body: Body) -> dict[str, _Linear]:
        found = {
            name: _Linear(offset=self._constants[at]) if at in self._constants else _Linear(at, 1, 0)
            for at, name in enumerate(body.arguments)
        }
        fixed = set()
        for node in in_order(body.nodes):
            inputs = [found.get(x) or (_Linear() if node_name(x) in fixed else None) for x in data(node)]
            known = [x for x in inputs if x]
            if len(known) < len(inputs) or effect_of(node) is not Effect.NONE:
                continue
            if node.op == "Identity" and known:
                found[node.name] = known[0]
            elif node.op in ("Add", "AddV2", "Sub") and len(known) == 2:
                if total := known[0].plus(known[1], -1 if node.op == "Sub" else 1):
                    found[node.name] = total
            elif all(x.variable is None for x in known):
                found[node.name] = _Linear(offset=integer_in(node))
                fixed.add(node.name)
        return found

    def _slope(self, x: _Linear | None) -> int | None:
        if x is None or x.variable is None:
            return None if x is None else 0
        return x.sign * self._steps[x.variable] if x.variable in self._steps else None

    def slope(self, tensor: str) -> int | None:
        """How much a tensor of the step grows each time, if that is always the same."""
        return self._slope(self._in_body.get(tensor))

    def limits(self) -> list[Limit] | None:
        """None unless the condition is just that some counters have not reached their limits."""
        nodes, terms, found = self._cond.nodes, list(self._cond.results), []
        for term in terms:  # The list grows as we go.
            node = nodes.get(traced(nodes, term)[0])
            if node is None or len(data(node)) != 2 or not is_raw(node, "LogicalAnd", *_RISING, *_FALLING):
                return None
            if node.op == "LogicalAnd":
                terms += [x for x in data(node) if x not in terms]
                continue
            low, high = data(node)[:: 1 if node.op in _RISING else -1]
            rise, fall = (self._slope(self._in_cond.get(x)) for x in (low, high))
            if rise is None or fall is None or rise <= fall:
                return None
            found.append(Limit(low, high, rise - fall, node.op.endswith("Equal")))
        return found if found and not self._cond.effects and not any(map(_checks, nodes.values())) else None


def _checks(node: NodeDef) -> bool:
    """Whether it matters how often the node runs."""
    return node.op == "Assert" or (effect_of(node) is not Effect.NONE and node.op != "NoOp")


def first_values(body: Body, tensors: Sequence[str]) -> Body:
    """The part of a body that computes some counters and limits, which waits for nothing."""
    nodes = {name: replace(node, input=data(node)) for name, node in body.nodes.items()}
    return Body(nodes, body.arguments, tensors).pruned()
