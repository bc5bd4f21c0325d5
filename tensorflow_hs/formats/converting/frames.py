"""TensorFlow 1's loops, each of which becomes a `While`.

Such a loop is a cycle in the graph, and its nodes are said to be in its frame. Each of its variables goes this way:

    start -> Enter -> Merge -> Switch(LoopCond) -> :0 -> Exit -> result
                        ^                          :1 -> the step -> NextIteration
                        +-------------------------------------------------+

An `Enter` with no `Merge` brings in a constant.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tensorflow_hs.errors import BuildError
from tensorflow_hs.formats.converting.bodies import Body, Nodes, behind, controls, data, is_raw, needed, rewired
from tensorflow_hs.formats.limits import check_nesting
from tensorflow_hs.graph.dtypes import BOOL
from tensorflow_hs.graph.records import NodeDef, node_name, spell

ENTERS, EXITS = ("Enter", "RefEnter"), ("Exit", "RefExit")
MERGES, SWITCHES = ("Merge", "RefMerge"), ("Switch", "RefSwitch")
NEXTS = ("NextIteration", "RefNextIteration")
FOR_GRADIENTS = ("StackPush", "StackPushV2", "StackPop", "StackPopV2", "TensorArrayGradV3", "TensorArrayGradWithShape")


class _Variable(NamedTuple):
    """A variable of a loop, or a constant."""

    enter: NodeDef
    now: str
    """Its value during a step."""
    next: str
    exits: Sequence[NodeDef] = ()


def without_frames(nodes: Nodes) -> Nodes:
    """The nodes, with a `While` for each outermost frame. The frames inside one are still in its bodies."""
    if not any(is_raw(node, *ENTERS) for node in nodes.values()):
        return nodes
    users: dict[str, list[NodeDef]] = defaultdict(list)
    for node in nodes.values():
        for name in dict.fromkeys(map(node_name, node.input)):
            users[name].append(node)
    found = dict(nodes)
    for frame, (enters, members) in _frames(nodes, users).items():
        for name in members:
            del found[name]
        found |= {node.name: node for node in _Frame(frame, enters, members, users).loops()}
    return found


def _frames(nodes: Nodes, users: Mapping[str, list[NodeDef]]) -> dict[str, tuple[list[NodeDef], dict[str, NodeDef]]]:
    """The `Enter`s of each outermost frame, and all its nodes. A node is as deep as its inputs leave it."""
    frames: dict[str, tuple[list[NodeDef], dict[str, NodeDef]]] = defaultdict(lambda: ([], {}))
    todo = [(node, "", 0) for node in nodes.values() if not any(node_name(x) in nodes for x in node.input)]
    seen = {node.name for node, _, _ in todo}
    for node, frame, depth in todo:  # The list grows as we go.
        if is_raw(node, *ENTERS):
            check_nesting(depth := depth + 1)
            if depth == 1:
                frame = str(node.attr.get("frame_name"))
                frames[frame][0].append(node)
        if depth:
            frames[frame][1][node.name] = node
            depth -= is_raw(node, *EXITS)
        todo += [(user, frame, depth) for user in users[node.name] if user.name not in seen]
        seen.update(user.name for user in users[node.name])
    return frames


class _Frame:
    def __init__(self, name: str, enters: list[NodeDef], nodes: Nodes, users: Mapping[str, list[NodeDef]]) -> None:
        self._name, self._nodes, self._users = name, nodes, users
        self._conditions: set[str] = set()
        self._in_step: dict[str, str] = {}
        """What a `Switch` gives to the step, and the `Merge` that it has that from."""
        self._variables = {variable.now: variable for variable in map(self._variable, enters)}
        self._stops = {*self._variables, *map(node_name, self._in_step)}

    def _bad(self, fault: str) -> BuildError:
        return BuildError(f"The loop {self._name!r} is not one that tf.while_loop makes: {fault}.")

    def _variable(self, enter: NodeDef) -> _Variable:
        if len(data(enter)) != 1:
            raise self._bad(f"{enter.name!r} needs one input")
        for merge in self._users[enter.name]:
            nexts = [self._nodes[x] for x in data(merge) if x in self._nodes and is_raw(self._nodes[x], *NEXTS)]
            if is_raw(merge, *MERGES) and len(nexts) == 1 and data(nexts[0]):
                exits = []
                for switch in self._users[merge.name]:
                    condition = self._nodes.get(data(switch)[-1]) if is_raw(switch, *SWITCHES) else None
                    if condition and is_raw(condition, "LoopCond") and data(condition):
                        self._conditions.add(condition.name)
                        self._in_step[f"{switch.name}:1"] = merge.name
                        exits += [user for user in self._users[switch.name] if is_raw(user, *EXITS)]
                return _Variable(enter, merge.name, nexts[0].name, exits)
        return _Variable(enter, enter.name, enter.name)

    def loops(self) -> Iterator[NodeDef]:
        """The `While`, and its results under the names of the `Exit`s.

        In a graph for training a loop also fills stacks for its gradient, which cannot run. That part is left out.
        """
        leaving = [variable for variable in self._variables.values() if variable.exits]
        if leaving and len(self._conditions) != 1:
            raise self._bad(f"it has {len(self._conditions)} LoopCond nodes")
        blamed = [node for node in self._nodes.values() if is_raw(node, *FOR_GRADIENTS)]
        stuck = {
            *needed(lambda name: [x.name for x in self._users[name] if x.name in self._nodes], (x.name for x in blamed))
        }
        if wanted := [variable for variable in leaving if variable.now not in stuck]:
            yield from self._loop(wanted)
        for variable in leaving:
            if variable.now in stuck:
                yield from (NodeDef(x.name, blamed[0].op, data(variable.enter)) for x in variable.exits)

    def _loop(self, wanted: list[_Variable]) -> Iterator[NodeDef]:
        [condition] = self._conditions
        used = behind(self._nodes, [condition, *(variable.now for variable in wanted)])
        variables = [variable for variable in self._variables.values() if variable.now in used]
        arguments = [variable.now for variable in variables]
        attr = {
            "cond": self._body(arguments, [condition]),
            "body": self._body(arguments, [variable.next for variable in variables]),
            "T": [variable.enter.attr.get("T") for variable in variables],
        }
        starts = [data(variable.enter)[0] for variable in variables]
        waits = dict.fromkeys(x for variable in variables for x in controls(variable.enter))
        name = f"{wanted[0].exits[0].name}.loop"
        yield NodeDef(name, "While", [*starts, *waits], self._nodes[condition].device, attr)
        for variable in wanted:
            result = spell(name, arguments.index(variable.now))
            yield from (NodeDef(x.name, "Identity", [result], x.device, x.attr) for x in variable.exits)

    def _body(self, arguments: list[str], results: list[str]) -> Body:
        nodes = {name: rewired(x, self._in_step) for name, x in behind(self._nodes, results, self._stops).items()}
        for name in nodes.keys() & {*results, *self._conditions}:
            nodes[name] = NodeDef(name, "Identity", nodes[name].input, attr=nodes[name].attr or {"T": BOOL})
        return Body(nodes, arguments, results)
