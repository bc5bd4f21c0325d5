import gc
import tracemalloc

import pytest
from returns.io import IO, IOFailure, IOResult, IOSuccess
from returns.iterables import Fold
from returns.maybe import Maybe, Nothing, Some
from returns.pipeline import flow
from returns.pointfree import apply, bind, map_
from returns.result import Failure, Result, Success

import tensorflow_hs as hs

RUNNERS = {
    hs.Build: hs.eval_build,
    hs.BuildT: lambda action: hs.eval_build_t(action, Result).unwrap(),
    hs.Session: hs.run_session,
}
each_kind = pytest.mark.parametrize("kind", RUNNERS)


def outcome(kind, action):
    """The result, and the names of all the nodes."""
    both = kind.from_value(None).then(action).bind(lambda x: hs.get_state().map(lambda s: (x, [*s.rendered_node_defs])))
    return RUNNERS[kind](both)


def named(kind, name):
    return kind.from_value(None).then(hs.no_op(name=name)).map(lambda node: node.name)


def fails(kind, error):
    def raise_it(_):
        raise error

    return named(kind, "dropped").map(raise_it)


@each_kind
def test_apply_runs_its_own_action_first(kind):
    assert outcome(kind, named(kind, "a").apply(named(kind, "f").map(lambda _: str.upper))) == ("A", ["a", "f"])


@each_kind
def test_the_combinators_run_in_order(kind):
    assert outcome(kind, kind.traverse(lambda x: named(kind, x), "ba")) == (["b", "a"], ["b", "a"])
    assert outcome(kind, kind.sequence([named(kind, "b"), hs.Build.from_value(1)])) == (["b", 1], ["b"])
    assert outcome(kind, kind.replicate(2, hs.no_op().map(lambda n: n.name)))[0] == ["NoOp_0", "NoOp_1"]
    assert outcome(kind, kind.replicate_(2, hs.no_op())) == (None, ["NoOp_0", "NoOp_1"])
    assert outcome(kind, kind.fold_m(lambda total, x: named(kind, total + x), "x", "yz")) == ("xyz", ["xy", "xyz"])


@each_kind
def test_an_action_made_from_an_iterator_runs_again(kind):
    for action in (
        kind.sequence(kind.from_value(n) for n in (1, 2)),
        kind.traverse(kind.from_value, iter([1, 2])),
        kind.fold_m(lambda total, x: kind.from_value([*total, x]), [], iter([1, 2])),
    ):
        assert RUNNERS[kind](action) == RUNNERS[kind](action) == [1, 2]


@each_kind
def test_the_helpers_of_returns_work(kind):
    piped = flow(named(kind, "a"), bind(lambda x: named(kind, x * 2)), map_(len), apply(kind.from_value(str)))
    assert outcome(kind, piped) == ("2", ["a", "aa"])
    assert outcome(kind, Fold.collect([named(kind, "a"), named(kind, "b")], kind.from_value(())))[0] == ("a", "b")


@each_kind
def test_a_failed_action_leaves_the_state_as_it_was(kind):
    error = KeyError()
    assert outcome(kind, named(kind, "kept").then(fails(kind, error).attempt())) == (Failure(error), ["kept"])

    @kind.do
    def guarded():
        yield from named(kind, "kept")
        try:
            yield from hs.with_name_scope("inner", fails(kind, error))
        except KeyError:
            yield from named(kind, "handler")
        finally:
            yield from named(kind, "last")

    assert outcome(kind, guarded()) == (None, ["kept", "handler", "last"])


@each_kind
def test_only_an_exception_is_caught_and_blocks_are_closed(kind):
    closed = []

    @kind.do
    def guarded():
        try:
            yield from fails(kind, KeyboardInterrupt()).attempt()
        finally:
            closed.append(True)

    with pytest.raises(KeyboardInterrupt):
        RUNNERS[kind](guarded())
    assert closed == [True]


@each_kind
def test_fix_gives_the_action_its_own_result(kind):
    def knot(me):
        return hs.placeholder([], params=hs.op_attr("_me", [me.map(hs.tensor_node_name).map(str.upper)]))

    assert RUNNERS[kind](kind.fix(knot)).source.attr["_me"] == ("PLACEHOLDER_0",)
    with pytest.raises(hs.BuildError, match="before its action has ended"):
        RUNNERS[kind](kind.fix(lambda me: kind.from_value(me.force())))


def test_a_lazy_can_be_forced_after_its_fix():
    later = hs.eval_build(hs.Build.fix(lambda me: hs.Build.from_value((7, lambda: me.map(lambda r: r[0]).force()))))
    assert later[1]() == 7


@each_kind
def test_nothing_recurses_on_the_length_or_depth_of_a_program(kind):
    depth = 5_000
    left = right = guarded = scoped = kind.from_value(0)
    for _ in range(depth):
        left = left.map(lambda n: n + 1)
        right = kind.from_value(None).then(right)
        guarded = guarded.attempt().map(lambda result: result.unwrap() + 1)
        scoped = hs.with_device("d", scoped)

    @kind.do
    def falls(n):
        yield from (falls(n - 1) if n else fails(kind, KeyError()))

    assert [RUNNERS[kind](each) for each in (left, right, guarded, scoped)] == [depth, 0, depth, 0]
    assert isinstance(RUNNERS[kind](falls(depth).attempt()).failure(), KeyError)
    assert len(repr(left)) < 100


def test_a_loop_by_bind_or_replicate_runs_in_constant_memory():
    def loop(n):
        return hs.Build.from_value(n).bind(lambda m: loop(m - 1) if m else hs.Build.from_value(None))

    gc.collect()
    tracemalloc.start()
    hs.eval_build(loop(5_000).then(hs.Build.replicate_(5_000, hs.get_state())))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 100_000  # a frame for each turn would take 500 kB


def test_builds_are_equal_by_what_they_do_and_the_others_by_identity():
    def model(size):
        return hs.create_variable([size], lambda shape: 0).map(lambda v: {"x": [hs.read_value(v) + 1]})

    assert model(2) == model(2)
    assert model(2) != model(3)
    assert hs.no_op().map(lambda _: 1) != hs.Build.from_value(1)
    assert hs.lookup_node("a") == hs.lookup_node("a") != hs.lookup_node("b")
    for kind in (hs.BuildT, hs.Session):
        action = kind.from_value(1)
        assert action.equals(action)
        assert action != kind.from_value(1)


@pytest.mark.parametrize(
    ("monad", "full", "empty"),
    [(Result, Success, Failure(1)), (Maybe, Some, Nothing), (IOResult, IOSuccess, IOFailure(1)), (IO, IO, None)],
)
def test_the_transformer_runs_over_each_container(monad, full, empty):
    made = hs.BuildT.lift(full("v")).bind(lambda name: hs.variable([], name=name)).map(hs.tensor_node_name)
    assert hs.eval_build_t(made, monad) == full("v")
    if empty is not None:
        assert hs.eval_build_t(hs.BuildT.lift(empty).attempt().then(made), monad) == empty


def test_a_transformer_starts_from_the_state_that_it_is_given():
    _, state = hs.run_build(hs.no_op())
    node, after = hs.run_build_t(hs.BuildT.build(hs.no_op()), Maybe, state).unwrap()
    assert (node.name, len(after.rendered_node_defs)) == ("NoOp_1", 2)


def test_hoisting_converts_what_is_lifted_inside_it_and_nothing_after():
    def to_result(maybe):
        return maybe.map(Success).value_or(Failure("nothing"))

    inner = hs.hoist_build_t(to_result, hs.hoist_build_t(lambda io: Some(1), hs.BuildT.lift(IO(0))))
    assert hs.eval_build_t(inner.bind(lambda n: hs.BuildT.lift(Success(n + 1))), Result) == Success(2)
    assert hs.eval_build_t(hs.hoist_build_t(to_result, hs.BuildT.lift(Nothing)), Result) == Failure("nothing")
    with pytest.raises(hs.BuildError, match="hoist_build_t"):
        hs.eval_build_t(hs.BuildT.lift(Some(1)), Result)


def test_lift_io_calls_its_function_each_time_that_it_runs():
    calls = []
    action = hs.Session.lift_io(lambda: calls.append(1) or len(calls))
    assert calls == []
    assert hs.run_session(hs.Session.replicate(2, action)) == [1, 2]
