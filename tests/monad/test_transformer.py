import pytest
from returns.converters import result_to_maybe
from returns.io import IOFailure, IOResult, IOSuccess
from returns.maybe import Maybe, Nothing, Some
from returns.result import Failure, Result, Success

import tensorflow_hs as hs

lift, pure = hs.BuildT.lift, hs.BuildT.from_value


@pytest.mark.parametrize(
    ("failed", "monad", "wanted"),
    [(Failure("no"), Result, Success("no")), (Nothing, Maybe, Some(None)), (IOFailure(3), IOResult, IOSuccess(3))],
)
def test_lash_is_given_the_error(failed, monad, wanted):
    assert hs.eval_build_t(lift(failed).then(pure("late")).lash(pure), monad) == wanted


def test_lash_rolls_back_and_passes_every_other_handler():
    failing = hs.with_name_scope("in", hs.BuildT.build(hs.no_op()).then(lift(Failure(1)))).attempt()
    _, state = hs.run_build_t(failing.lash(lambda _: hs.no_op()), Result).unwrap()
    assert list(state.rendered_node_defs) == ["NoOp_0"]
    assert hs.eval_build_t(pure(1).lash(pure).then(lift(Failure(2))), Result) == Failure(2)
    with pytest.raises(hs.BuildError, match="absent"):
        hs.eval_build_t(hs.BuildT.build(hs.lookup_node("absent")).lash(pure), Result)


def test_lash_sees_the_hoists_inside_it_and_no_others():
    failing = lift(Failure("no"))
    assert hs.eval_build_t(hs.hoist_build_t(result_to_maybe, failing.lash(pure)), Maybe) == Some("no")
    assert hs.eval_build_t(hs.hoist_build_t(result_to_maybe, failing).lash(pure), Maybe) == Some(None)


def test_lash_does_not_recurse():
    action = lift(Failure(0))
    for _ in range(5000):
        action = action.lash(lambda n: lift(Failure(n + 1)))
    assert hs.eval_build_t(action, Result) == Failure(5000)


def test_a_session_keeps_the_graph_of_a_transformer_only_if_it_succeeds(s):
    def named(result):
        return hs.Session.build_t(
            hs.BuildT.build(hs.initialized_variable(4, name="v")).bind(lambda v: lift(result).then(pure(v))), Result
        )

    assert s.perform(named(Failure("no"))) == Failure("no")
    assert s.run(s.perform(named(Success(1))).unwrap()) == 4


@pytest.mark.parametrize("container", [Success(3), Failure("no"), Nothing, IOFailure("no")])
def test_a_forgotten_lift_says_so(container):
    @hs.BuildT.do
    def forgetful():
        return (yield from container)

    with pytest.raises(hs.BuildError, match=r"BuildT\.lift"):
        hs.eval_build_t(forgetful(), Result)


def test_the_errors_of_mixing_lead_to_build_t():
    for mixed in (lambda: hs.run_session(pure(1)), lambda: hs.eval_build_t(pure(1).then(hs.extend()), Result)):
        with pytest.raises(hs.BuildError, match=r"Session\.build_t"):
            mixed()
