"""The error for a run that needs ops which have no definition here. It names them all, and only remedies that work."""

from __future__ import annotations

import re
from collections.abc import Sequence

from tensorflow_hs.errors import RunError
from tensorflow_hs.formats.signatures import signature_of
from tensorflow_hs.graph.op import Undefined, find_op
from tensorflow_hs.graph.records import NodeDef

_NOT_ON_TENSORFLOW = re.compile(r"(Eager)?PyFunc.*|TensorArray.*|Stack(Push|Pop)?(V2)?|(Ref)?(Enter|Exit)")
"""Those that call the Python of the file's maker, and what is left of a TensorFlow 1 loop once it is converted."""


def refusal(nodes: Sequence[NodeDef]) -> RunError:
    """For all the nodes of a run, those in its loops and branches included."""
    lacking: dict[str, list[NodeDef]] = {}
    for node in nodes:
        if type(node.definition) is Undefined:
            lacking.setdefault(_lack(node), []).append(node)
    first, *_ = next(iter(lacking.values()))
    listing = "".join(
        f"\n  {lack}: {each[0].name!r}{f' and {len(each) - 1} more' if each[1:] else ''}"
        for lack, each in lacking.items()
    )
    ours = all(node.definition.built_in or type(node.definition) is Undefined for node in nodes)
    types = {each[0].op for each in lacking.values()}
    theirs = all(signature_of(op) and not _NOT_ON_TENSORFLOW.fullmatch(op) for op in types)
    last = 'define each as an `Op`, or use engine="tensorflow"' if ours and theirs else "or define each as an `Op`"
    return RunError(
        f"{first.op} {first.name!r} cannot run. In all, this run needs these op types that numpy has no kernel for:"
        f"{listing}\nFeed their outputs, {last}.",
        first.origin,
    )


def _lack(node: NodeDef) -> str:
    """The op type, with the attribute that is to blame if we do have that type."""
    foreign = [f"{key}={x!r}" for key, x in node.attr.items() if getattr(x, "foreign", False) and key[0] != "_"]
    return f"{node.op} with {foreign[0]}" if foreign and find_op(node.op) else node.op
