"""What is drawn is Python source, which is then run. So the script that a failure prints is the test itself."""

from __future__ import annotations

import dataclasses
import functools
import importlib
import inspect
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorflow_hs.building.apply import apply_many
from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.monad import eval_build
from tensorflow_hs.graph.dtypes import STRING, Array, DType
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import Shape, is_static
from tensorflow_hs.ops.sources import placeholder
from tensorflow_hs.testing.guesses import fields_of
from tensorflow_hs.testing.uses import Use, remembered

hs = importlib.import_module("tensorflow_hs")  # a script sees the public names, as a user does
_FIRST_LINE = "import numpy as np, tensorflow_hs as hs"


def dtype_source(dtype: DType) -> str:
    return "object" if dtype == STRING else f"np.{dtype.name}"


def array_source(array: Array) -> str:
    dtype = dtype_source(array.dtype)
    if array.size == 0:
        return f"np.zeros({array.shape}, {dtype})"
    if array.size > 2 and (array == array.flat[0]).all():
        return f"np.full({array.shape}, {array.ravel().tolist()[0]!r}, {dtype})"
    return f"np.array({array.tolist()!r}, object)" if array.dtype == STRING else f"{dtype}({array.tolist()!r})"


class Script:
    """The body of a do-block, and the users' ops that it names."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.imports: dict[str, str] = {}
        self.names: dict[str, object] = {}

    def bind(self, letter: str, action: str, pattern: str = "{}") -> str:
        """Adds a line that runs an action, and gives the name of its result."""
        name = f"{letter}{len(self.lines)}"
        self.lines.append(f"{pattern.format(name)} = yield from {action}")
        return name

    def call(self, use: Use, arguments: Sequence[str], shapes: Sequence[Shape] = ()) -> str:
        """Source for a use of an op: by its public function, where that does just the same with these static shapes."""
        op, given = use.op, ", ".join(arguments)
        index = "" if op.outputs is None else f"[{use.output}]"
        if not op.built_in:
            return f"hs.apply{'_many' if index else ''}({self._instance(op)}, {given}){index}"
        if function := _public_name(use, tuple(shapes or [x.shape for x in use.arrays])):
            return f"hs.{function}({given})"
        attrs = ", ".join(f"{name!r}: {self._value(value)}" for name, value in _changed_fields(op).items())
        result = f", result=list[hs.Expr], counts=[{op.outputs}]" if index else ""
        return f"hs.pure_op(hs.OpDef(None, {op.type_name!r}, {{{attrs}}}), {given}{result}){index}"

    def _instance(self, op: Op) -> str:
        if not dataclasses.is_dataclass(op) and vars(op):
            return self._name(op, type(op).__name__.lower())
        attrs = ", ".join(f"{name}={self._value(value)}" for name, value in _changed_fields(op).items())
        return f"{self._name(type(op), type(op).__name__)}({attrs})"

    def _value(self, value: object) -> str:
        if isinstance(value, np.dtype):
            return f"np.dtype({dtype_source(value)})"
        is_plain = isinstance(value, bool | int | float | str | bytes | tuple | None)
        return repr(value) if is_plain else self._name(value, getattr(value, "__name__", "attribute"))

    def _name(self, thing: object, wanted: str) -> str:
        """A name for a thing of the user's. The script imports it if it can, and else asks for it."""
        name = wanted if wanted.isidentifier() else "function"
        while self.names.setdefault(name, thing) is not thing:
            name += "_"
        module = getattr(thing, "__module__", "")
        if module != "__main__" and getattr(sys.modules.get(module), wanted, None) is thing:
            self.imports[name] = f"from {module} import {wanted}" + ("" if name == wanted else f" as {name}")
        else:
            self.imports[name] = f"# Define {name} here."
        return name

    def text(self, kind: str, function: str, result: str) -> str:
        head = [_FIRST_LINE, *self.imports.values(), f"@hs.{kind}.do", f"def {function}():"]
        return "\n".join([*head, *(f"    {line}" for line in [*self.lines, f"return {result}"])])

    def define(self, text: str, function: str, library: object = hs) -> Any:
        """Runs the text. Its imports become blank lines, so that an error's line number is still the script's."""
        skipped = {_FIRST_LINE, *self.imports.values()}
        code = "\n".join("" if line in skipped else line for line in text.splitlines())
        namespace: dict[str, Any] = {"np": np, "hs": library, **self.names}
        exec(compile(code, "<script>", "exec"), namespace)
        return namespace[function]

    def evaluate(self, expression: str) -> Any:
        return eval(compile(expression, "<script>", "eval"), {"np": np, "hs": hs, **self.names})


def _changed_fields(op: Op) -> dict[str, object]:
    return {f.name: value for f in fields_of(op) if f.init and repr(value := getattr(op, f.name)) != repr(f.default)}


@functools.cache
def _functions_naming(class_name: str) -> list[str]:
    public = {name: f for name, f in vars(hs).items() if inspect.isfunction(f) and not name.startswith("_")}
    return [name for name, function in public.items() if class_name in function.__code__.co_names]


@remembered
def _public_name(use: Use, shapes: tuple[Shape, ...]) -> str | None:
    for name in _functions_naming(type(use.op).__name__):
        inputs = [
            to_tensor(x) if is_static(shape) else eval_build(placeholder(shape, x.dtype))
            for x, shape in zip(use.arrays, shapes)
        ]
        try:
            if getattr(hs, name)(*inputs) == apply_many(use.op, *inputs)[use.output]:
                return name
        except Exception:  # it takes other arguments
            continue
    return None
