"""A model is any nest of variables and layers, so it needs no base class: these functions look into it."""

from __future__ import annotations

import inspect
import math
from typing import Any

from tensorflow_hs.building.nests import leaves, paths
from tensorflow_hs.building.tensor import Ref, Variable, not_a_tensor
from tensorflow_hs.errors import BuildError
from tensorflow_hs.graph.shapes import is_static
from tensorflow_hs.monad.action import Action


def variables_of(model: object) -> dict[str, Variable]:
    """Each variable of a model, under its path. One that is there twice is listed once, under the first.

    Args:
        model: Variables and layers in any nesting of tuples, lists, dicts, named tuples and dataclasses. Other things
            there, such as sizes and functions, are passed over.

    Example:
        >>> import tensorflow_hs as hs
        >>> first, second = hs.eval_build(hs.Build.replicate(2, hs.layers.dense(2, 2)))
        >>> list(hs.variables_of({"encoder": [first], "head": second}))
        ['encoder/0/kernel', 'encoder/0/bias', 'head/kernel', 'head/bias']
    """
    found: dict[str, Any] = {}
    seen = set()
    for keys, leaf in paths(model):
        path = "/".join(map(str, keys))
        if not isinstance(leaf, Variable | Ref):
            _check_hides_none(leaf, path)
        elif leaf not in seen:
            if path in found:
                raise BuildError(f"Two variables of the model have the path {path!r}. Change a key.")
            seen.add(leaf)
            found[path] = leaf
    return found


def _check_hides_none(leaf: object, path: str) -> None:
    """Variables that went unlisted would never be trained, and no one would be told."""
    place = f" at {path!r}" if path else ""
    if isinstance(leaf, Action):
        raise not_a_tensor(leaf, f"a layer or a variable{place}")
    if not inspect.ismodule(leaf) and any(isinstance(x, Variable | Ref) for x in leaves(getattr(leaf, "__dict__", {}))):
        raise BuildError(f"The {type(leaf).__name__}{place} holds variables, but is no nest. Make it a dataclass.")


def describe(model: object) -> str:
    """A table of a model's variables, with their shapes and how many numbers they hold.

    Args:
        model: Any nest of variables and layers, as for `variables_of`.

    Example:
        >>> import tensorflow_hs as hs
        >>> print(hs.describe({"hidden": hs.eval_build(hs.layers.dense(784, 100))}))
        hidden/kernel  float32[784, 100]  78,400
        hidden/bias    float32[100]          100
        total                             78,500
    """
    found = variables_of(model)
    counts = {path: math.prod(x.shape) for path, x in found.items() if is_static(x.shape)}
    rows = [(path, str(x.type), f"{counts[path]:,}" if path in counts else "?") for path, x in found.items()]
    rows.append(("total", "", f"{sum(counts.values()):,}{'' if len(counts) == len(found) else ' + ?'}"))
    first, second, third = (max(map(len, column)) for column in zip(*rows))
    return "\n".join(f"{path:{first}}  {kind:{second}}  {count:>{third}}" for path, kind, count in rows)
