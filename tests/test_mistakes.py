"""Each common mistake gets an error that names its cause and its line, and leaves the session usable."""

import numpy as np
import pytest

import tensorflow_hs as hs

MISTAKES = []


def mistake(error, words):
    """The line that ends in `# here` is the one to be blamed."""
    return lambda block: MISTAKES.append(pytest.param(hs.Session.do(block), error, words, id=block.__name__))


@mistake(hs.BuildError, "yield from action")
def yield_for_yield_from():
    yield hs.no_op()  # here


@mistake(hs.BuildError, "a pure op needs none")
def yield_from_a_tensor():
    yield from hs.constant([1, 2])  # here


@mistake(hs.BuildError, "yield from")
def forgotten_before_an_op():
    yield from hs.no_op()
    hs.read_value(hs.variable([]))  # here


@mistake(hs.BuildError, "yield from")
def forgotten_before_an_operator():
    yield from hs.no_op()
    return 1 + hs.placeholder([])  # here


@mistake(hs.BuildError, "yield from")
def forgotten_beside_a_tensor():
    x = yield from hs.placeholder([])
    return x * hs.placeholder([])  # here


@mistake(hs.BuildError, "yield from")
def forgotten_before_an_attribute():
    yield from hs.no_op()
    return hs.placeholder([]).shape  # here


@mistake(hs.BuildError, "yield from")
def forgotten_before_unpacking():
    x = yield from hs.placeholder([])
    [slope] = hs.gradients(x, [x])  # here
    return slope


@mistake(hs.BuildError, "yield from")
def forgotten_before_a_call():
    x = yield from hs.placeholder([1, 3])
    return hs.layers.dense(3, 2)(x)  # here


@mistake(hs.BuildError, "yield from")
def forgotten_before_a_format():
    x = yield from hs.render(1.0)
    return f"{hs.run(x):.3f}"  # here


@mistake(hs.BuildError, "Wanted a function for `init_fn`")
def an_action_for_a_function():
    yield from hs.create_variable([2], hs.glorot_uniform([2]))  # here


@mistake(hs.DTypeError, "Equal needs tensors of one dtype")
def a_comparison_that_cannot_be_a_tensor():
    x = yield from hs.placeholder([2])
    same = np.ones(2) == x  # here
    assert not same
    return hs.cast(same, np.float32)


@mistake(hs.BuildError, "read_value")
def a_variable_compared_without_a_read():
    v = yield from hs.variable([2])
    return hs.where(v != 0, 1, 2)  # here


@mistake(hs.DTypeError, "Use `cast`")
def a_mask_that_is_not_cast():
    x = yield from hs.placeholder([2])
    assert x not in [1, 2]
    return x * (x != 2)  # here


@mistake(hs.BuildError, "until it is run")
def a_method_of_tensorflows():
    x = yield from hs.placeholder([2])
    return x.numpy()  # here


@mistake(hs.BuildError, "until it is run")
def a_tensor_taken_for_a_number():
    x = yield from hs.render(1.0)
    return float(x)  # here


@mistake(hs.BuildError, "initialized_variable")
def tensorflows_variable():
    yield from hs.no_op()
    return hs.Variable(1.0)  # here


@mistake(hs.BuildError, "open_session")
def tensorflows_session():
    yield from hs.no_op()
    return hs.Session()  # here


@mistake(hs.BuildError, "never runs")
def forgotten_on_a_statement():
    step = yield from hs.no_op()
    hs.run_(step)  # here
    yield from hs.no_op()


@mistake(hs.BuildError, "never runs")
def forgotten_on_the_last_statement():
    hs.Session.replicate_(3, hs.run_((yield from hs.no_op())))  # here


@mistake(hs.BuildError, r"return \(yield from action\)")
def forgotten_on_the_result():
    x = yield from hs.render(1.0)
    return hs.run(x)  # here


@mistake(hs.BuildError, "yield from")
def forgotten_in_a_fetch():
    yield from hs.run([hs.no_op()])  # here


@mistake(hs.BuildError, "Use `map`")
def bind_gives_no_action():
    yield from hs.placeholder([]).bind(lambda x: x + 1)  # here


@mistake(hs.BuildError, "Session action cannot run inside a Build")
def session_inside_a_build():
    yield from hs.render(1.0).bind(hs.run)  # here


@mistake(hs.BuildError, "read_value")
def variable_for_a_tensor():
    v = yield from hs.variable([])
    return v * 2  # here


@mistake(hs.BuildError, "where")
def truth_of_a_tensor():
    if (yield from hs.placeholder([])):  # here
        return 1


@mistake(hs.ShapeError, r"Add cannot broadcast \[2\] with \[3\]")
def shapes_differ():
    return (yield from hs.placeholder([2])) + np.ones(3, np.float32)  # here


@mistake(hs.DTypeError, "float32.*int32.*cast")
def dtypes_differ():
    return (yield from hs.placeholder([])) + hs.constant(1)  # here


@mistake(hs.DTypeError, "Float data cannot become int32")
def a_float_beside_an_integer_tensor():
    return (yield from hs.placeholder([], np.int32)) * 0.5  # here


@mistake(hs.ShapeError, r"float32\[3\] to a variable of float32\[2\]")
def assigned_shape_differs():
    v = yield from hs.variable([2])
    yield from hs.assign(v, [1, 2, 3])  # here


@mistake(hs.BuildError, "Wanted a variable, but got an Expr")
def assigning_to_an_expression():
    yield from hs.assign(hs.constant(1.0), 2.0)  # here


@mistake(hs.BuildError, "render")
def differentiating_by_an_expression():
    x = hs.constant(1.0)
    yield from hs.gradients(x * x, [x])  # here


@mistake(hs.RunError, "'x' needs a feed of float32")
def missing_feed():
    x = yield from hs.placeholder([2], name="x")  # here
    yield from hs.run(x + 1)


@mistake(hs.RunError, r"must be float32\[\?, 2\], but is float32\[3\]")
def misshapen_feed():
    x = yield from hs.placeholder([None, 2])  # here
    yield from hs.run(x, {x: [1, 2, 3]})


@mistake(hs.RunError, "Float data cannot become int32")
def floats_fed_to_integers():
    x = yield from hs.placeholder([1], np.int32)  # here
    yield from hs.run(x, {x: np.array([1.5])})


@mistake(hs.RunError, "300 does not fit in uint8")
def feed_out_of_range():
    x = yield from hs.placeholder([], np.uint8)  # here
    yield from hs.run(x, {x: 300})


@mistake(hs.RunError, "'unset'.*before it has a value")
def read_before_initialization():
    v = yield from hs.variable([], name="unset")
    yield from hs.run(hs.read_value(v))  # here


@mistake(hs.RunError, "cannot broadcast")
def shapes_differ_at_run_time():
    x = yield from hs.placeholder([None])
    y = x + np.ones(3, np.float32)  # here
    yield from hs.run(y, {x: [1, 2]})


@pytest.mark.numpy_engines
@pytest.mark.parametrize(("program", "error", "words"), MISTAKES)
def test_a_mistake_is_explained(s, program, error, words):
    with pytest.raises(error, match=words) as caught:
        s.perform(program())
    assert "test_mistakes.py" in str(caught.value)
    assert str(caught.value).endswith("# here")
    assert s.run(hs.add(1, 1)) == 2


def test_a_do_block_with_no_yield_is_explained():
    @hs.Build.do
    def plain():
        return hs.no_op()

    with pytest.raises(hs.BuildError, match="no `yield from`"):
        hs.eval_build(plain())


def test_actions_may_be_kept_and_returned_on_purpose():
    @hs.Build.do
    def annotated() -> hs.BuildDo[hs.Build[hs.ControlNode]]:
        kept = []
        kept.extend(map(hs.render, [1.0, 2.0]))
        hs.eval_build(hs.variable([]))
        yield from hs.Build.sequence(kept)
        return hs.no_op()

    @hs.Build.do
    def with_a_name():
        action = yield from annotated()
        return action

    assert hs.eval_build(with_a_name().bind(lambda action: action)).name == "NoOp_2"


def test_a_closed_session_says_so():
    with hs.open_session() as session:
        pass
    with pytest.raises(hs.RunError, match=r"(?s)closed.*test_mistakes\.py"):
        session.run(hs.constant(1))


def test_a_session_is_not_called_from_its_own_action(s):
    with pytest.raises(hs.RunError, match="inside one of its own actions"):
        s.perform(hs.Session.lift_io(lambda: s.run(hs.constant(1))))
    assert s.run(hs.constant(1)) == 1


@pytest.mark.parametrize(
    ("options", "words"),
    [({"engine": "fast"}, "no engine"), ({"seed": 1.5}, "seed"), ({"target": "grpc://x"}, "target")],
)
def test_a_bad_option_is_refused(options, words):
    with pytest.raises(hs.RunError, match=words):
        hs.open_session(**options)
