"""The keys that a checkpoint has variables under. They do not change when ops are added to the program."""

from __future__ import annotations

import collections
import re
import warnings
from collections.abc import Container, Iterable, Mapping
from typing import Any, TypeAlias

from tensorflow_hs.building.draft import Draft
from tensorflow_hs.building.tensor import Ref, Variable, rendered
from tensorflow_hs.errors import RunError
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.graph.state import GraphState
from tensorflow_hs.ops.assignment import Declaration
from tensorflow_hs.ops.variables import as_variable
from tensorflow_hs.train.trainable import variable_of
from tensorflow_hs.train.updates import SLOT
from tensorflow_hs.transforms.gradients import listed

AnyVariable: TypeAlias = Variable | Ref
Chosen: TypeAlias = Iterable[AnyVariable] | Mapping[Any, AnyVariable]


def keyed(state: GraphState, chosen: Chosen | None, stored: Container[str] | None = None) -> dict[str, AnyVariable]:
    """The chosen variables, or all, by key. `stored` has the keys of the file that is to be read."""
    keys, graph = _keys(state, stored), state.rendered_node_defs
    if chosen is None:
        return {key: variable_of(graph[name]) for name, key in keys.items()}
    draft, found = Draft(state, None), {}
    for x in listed(chosen.values() if isinstance(chosen, Mapping) else chosen):
        node = draft.own(rendered(x if isinstance(x, Ref) else as_variable(x))[0])
        while node.name not in keys and node.operands:  # an assignment to a Ref is that Ref again
            node = graph[node.operands[0].partition(":")[0]]
        if node.name not in keys:
            raise RunError(f"{x!r} is not a variable of a kind that can be saved.")
        found[keys[node.name]] = variable_of(node)
    return found


def _keys(state: GraphState, stored: Container[str] | None) -> dict[str, str]:
    """For each variable's node: its name if it was given one, else "#n", and for a slot "variable:role"."""
    keys: dict[str, str] = {}
    seen: collections.Counter[str] = collections.Counter()
    for node in state.rendered_node_defs.in_order:
        if isinstance(node.definition, Declaration):
            owner, _, role = str(node.attr.get(SLOT, "")).partition(":")
            key = f"{keys[owner]}:{role}" if owner in keys else "#" if _is_unnamed(node, stored) else node.name
            keys[node.name] = f"#{seen[key]}" if key == "#" else f"{key}:{seen[key]}" if seen[key] else key
            seen[key] += 1
    return keys


def _is_unnamed(node: NodeDef, stored: Container[str] | None) -> bool:
    """A graph's file does not say which names were made up. So where one looks made up, the checkpoint decides."""
    if stored is None or not re.fullmatch(rf"(.*/)?{node.op}_\d+", node.name):
        return node.automatic
    return node.name not in stored


def warn_of_late_slots(state: GraphState, dropped: set[str]) -> None:
    """Warns once if the graph has gained slots whose values a restore had to drop. Takes those out of `dropped`."""
    if not any(SLOT in node.attr for node in state.node_buffer if isinstance(node.definition, Declaration)):
        return
    late = {key: x for key, x in keyed(state, None, dropped).items() if key in dropped}
    if late:
        dropped.difference_update(late)
        key, slot = next(iter(late.items()))
        origin = rendered(slot)[0].origin
        message = (
            f"The checkpoint had values for {len(late)} slots of this minimizer, such as {key!r}, but it was restored "
            "before they were made, so they start afresh. To go on where training stopped, make the minimizer first "
            "and then `restore`. To start afresh on purpose, pass `variables` to `restore`."
        )
        warnings.warn_explicit(message, UserWarning, *((origin.file, origin.line) if origin else (__file__, 0)))
