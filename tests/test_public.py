"""Every public name explains itself: by a docstring, and as a value, by a short repr."""

import inspect
import re
import typing

import numpy as np

import tensorflow_hs as hs
from tensorflow_hs import testing

PUBLIC = {f"hs.{name}": getattr(hs, name) for name in dir(hs) if not name.startswith("_")} | {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (hs.layers, hs.lenses, hs.ref, hs.schedules, testing)
    for name in module.__all__
}
FUNCTIONS = {name: x for name, x in PUBLIC.items() if inspect.isfunction(x)}
CLASSES = {name: x for name, x in PUBLIC.items() if inspect.isclass(x) and x.__module__.startswith("tensorflow_hs")}
LONGEST = 240


def is_documented(thing):
    """A dataclass or a named tuple with no docstring gets its signature for one."""
    text = thing.__doc__ if inspect.isclass(thing) else inspect.getdoc(thing)
    return bool(text) and not text.startswith(f"{getattr(thing, '__name__', None)}(")


def test_the_names_that_load_on_first_use_are_listed_too():
    assert {"hs.trace", "hs.read_graph_def", "hs.add"} <= PUBLIC.keys()


def test_every_public_function_and_class_has_a_docstring():
    assert [name for name, x in (FUNCTIONS | CLASSES).items() if not is_documented(x)] == []


def test_every_public_method_has_a_docstring():
    methods = {
        method.__qualname__: method
        for cls in CLASSES.values()
        for name, method in inspect.getmembers(cls, inspect.isroutine)
        if not name.startswith("_") and (getattr(method, "__module__", None) or "").startswith("tensorflow_hs")
    }
    assert [name for name, method in methods.items() if not is_documented(method)] == []


def test_every_public_function_and_monad_has_an_example():
    things = FUNCTIONS | {monad.__name__: monad for monad in (hs.Build, hs.BuildT, hs.Session)}
    assert [name for name, x in things.items() if ">>>" not in x.__doc__] == []


def test_every_public_function_explains_its_options():
    """A mention in an example is no explanation. `name` and `params` mean the same everywhere."""
    unexplained = [
        f"{name}({option.name})"
        for name, function in FUNCTIONS.items()
        for option in inspect.signature(function).parameters.values()
        if option.default is not option.empty and option.name not in ("name", "params")
        if not re.search(rf"\b{option.name}\b", function.__doc__.partition(">>>")[0])
    ]
    assert unexplained == []


def test_every_public_class_has_a_repr_of_its_own():
    plain = [cls for cls in CLASSES.values() if cls.__repr__ is object.__repr__ and not typing.is_typeddict(cls)]
    assert plain == []


@hs.Session.do
def large_values():
    data = np.arange(1_000, dtype=np.float32).reshape(100, 10)
    many = yield from hs.Build.replicate(300, hs.placeholder([]))
    total = yield from hs.render(hs.add_n(many))
    constant = yield from hs.render(data)
    variable = yield from hs.initialized_variable(data)
    yield from hs.run(constant)
    return [
        hs.add_n(many),
        total,
        total.source,
        total.type,
        constant.source,
        constant.source.definition,
        variable,
        hs.op_inputs(many)(hs.op_def("AddN")),
        hs.op_attr("value", data)(hs.op_def("Const")),
        hs.adam(),
        hs.op_name("x"),
        (yield from hs.ref.initialized_variable(data)),
        (yield from hs.group(many)),
        (yield from hs.get_state()),
        (yield from hs.layers.dense(300, 300)),
        (yield from hs.layers.batch_norm(300)),
    ]


def samples():
    runs, profile = [], hs.Profile()
    long = hs.Build.sequence([hs.no_op()] * 300)
    steps = hs.trace(large_values(), tracer=lambda run: (runs.append(run), profile(run)))
    knot = hs.trace(hs.Build.fix(lambda _: long))[-1].knot
    with hs.open_session() as session:
        actions = [long, hs.Session.build(long), hs.BuildT.build(long), large_values()]
        others = [steps, max(steps, key=lambda step: len(step.added)), knot, hs.draw(long), hs.as_graph_def(long)]
        return [*steps.result, *actions, *others, runs[-1], profile, session, hs.summaries]


def test_a_repr_is_one_short_line_with_no_address_however_large_the_value():
    texts = map(repr, samples())
    assert [text[:LONGEST] for text in texts if len(text) > LONGEST or "\n" in text or " at 0x" in text] == []
