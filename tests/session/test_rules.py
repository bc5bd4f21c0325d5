"""The six rules of a run, variables, and threads."""

import collections
import dataclasses
import gc
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from returns.io import IOSuccess
from returns.maybe import Nothing
from returns.result import Failure

import tensorflow_hs as hs

F = np.float32
Kind = collections.namedtuple("Kind", "module read")
each_kind = pytest.mark.parametrize(
    "kind", [Kind(hs, hs.read_value), Kind(hs.ref, hs.identity)], ids=["resource", "ref"]
)


def spy(function):
    """An op that gives its input, and calls a function each time that it runs."""

    class Spy(hs.Elementwise):
        def kernel(self, x):
            function()
            return x

    return lambda x: hs.apply(Spy(), x)


def node_names(s):
    return list(s.perform(hs.get_state()).rendered_node_defs)


@each_kind
def test_initializers_run_in_order_and_once_each(s, kind):
    a = s.perform(kind.module.initialized_variable(3.0))
    s.perform(kind.module.assign_add(a, 1).bind(hs.group).bind(hs.add_initializer))
    b = s.perform(kind.module.initialized_variable(kind.read(a) * 2))
    assert [s.run((a, b)) for _ in range(2)] == [(4, 8)] * 2


def test_a_failing_initializer_is_dropped_and_the_rest_stay_pending(s):
    unfed = s.perform(hs.placeholder([], name="unfed"))
    first, _, last = s.perform(hs.Build.traverse(hs.initialized_variable, [1.0, unfed, 3.0]))
    with pytest.raises(hs.RunError, match="unfed"):
        s.perform(hs.extend())
    assert len(s.perform(hs.get_state()).initialization_nodes) == 1
    assert s.run((first, last)) == (1, 3)


@pytest.mark.numpy_engines
def test_a_run_does_each_needed_node_once_and_nothing_behind_a_feed(s):
    calls = []
    middle = s.perform(hs.render(spy(lambda: calls.append(1))(2.0)))
    after = s.perform(hs.with_control_dependencies(middle, hs.render(5.0)))
    assert (s.run((middle + 1, middle * 2, after)), len(calls)) == ((3, 4, 5), 1)
    assert (s.run((middle + 1, after, hs.constant(0)), {middle: 7}), len(calls)) == ((8, 5, 0), 1)


def test_one_output_is_fed_while_its_sibling_is_computed(s):
    a, b = s.perform(hs.Build.traverse(hs.render, hs.split([1.0, 2.0], 2)))
    assert s.run(a + b, {a: [10]}).tolist() == [12]


@pytest.mark.numpy_engines
def test_feeding_a_constant_that_a_shape_came_from_is_never_a_wrong_answer(s):
    size = s.perform(hs.render(2))
    assert s.run(size + 1, {size: 3}) == 4
    with pytest.raises(hs.RunError, match="placeholder"):
        s.run(hs.ones([size]), {size: 3})


@pytest.mark.numpy_engines
@each_kind
def test_writes_come_last_and_in_creation_order(s, kind):
    v = s.perform(kind.module.initialized_variable(1.0))
    first, second = s.perform(kind.module.assign(v, 10)), s.perform(kind.module.assign_add(v, 5))
    between = s.perform(hs.with_control_dependencies(first, hs.render(kind.read(v))))
    after = s.perform(hs.with_control_dependencies(second, hs.render(kind.read(v))))
    assert s.run((after, between, v, kind.read(v) * 2)) == (15, 10, 1, 2)


@pytest.mark.numpy_engines
@each_kind
def test_two_variables_swap_in_one_run(s, kind):
    a, b = s.perform(hs.Build.traverse(kind.module.initialized_variable, [1.0, 2.0]))
    s.run([s.perform(kind.module.assign(x, kind.read(y))) for x, y in ((a, b), (b, a))])
    assert s.run((a, b)) == (2, 1)


@each_kind
def test_no_array_is_shared_with_the_caller(s, kind):
    v, p = s.perform(kind.module.variable([2])), s.perform(hs.placeholder([2]))
    data, constant = np.ones(2, F), hs.constant([1.0, 1.0])
    s.run(s.perform(kind.module.assign(v, hs.reshape(p, [2]))), {p: data})
    results = s.run([v, v, p, constant, hs.broadcast_to(1.0, [2])], {p: data})
    s.run(s.perform(kind.module.assign_add(v, [1, 1])))
    for result in [*results, data]:
        assert result.tolist() == [1, 1]
        result[:] = 9
    assert (s.run(v).tolist(), s.run(constant).tolist()) == ([2, 2], [1, 1])


@pytest.mark.numpy_engines
@pytest.mark.parametrize("size", [1, 100_000])
def test_nodes_for_a_fetch_are_not_kept(s, size):
    v = s.perform(hs.zero_initialized_variable([size]))

    def held_after(steps):
        for step in steps:
            assert s.run(hs.read_value(v) + np.full(size, step, F))[0] == step
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    before = node_names(s)
    tracemalloc.start()
    early, late = held_after(range(150)), held_after(range(150, 450))
    tracemalloc.stop()
    assert late < min(1.2 * early, 3e6)
    assert node_names(s) == before


def test_auto_frees_each_intermediate_after_its_last_use():
    with hs.open_session(engine="auto") as s:
        x = y = s.perform(hs.placeholder([250_000]))
        for _ in range(30):
            y = -y
        data = np.ones(250_000, F)
        tracemalloc.start()
        s.run(y, {x: data})
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak < 4 * data.nbytes


def test_a_failure_rolls_back_to_the_last_run_and_restores_the_context(s):
    @hs.Session.do
    def half_done():
        yield from hs.run_((yield from hs.initialized_variable(1.0, name="kept")))
        yield from hs.no_op(name="dropped")
        raise KeyError

    gate = s.perform(hs.no_op(name="gate"))
    action = hs.with_control_dependencies(gate, hs.with_device("/cpu:0", hs.with_name_scope("in", half_done())))
    assert isinstance(
        s.perform(hs.with_name_scope("out", action.attempt().bind(lambda r: hs.no_op(name="after").map(lambda _: r)))),
        Failure,
    )
    after = s.perform(hs.lookup_node("out/after"))
    assert (after.input, after.device) == ((), "")
    assert ("out/in/kept" in node_names(s), "out/in/dropped" in node_names(s)) == (True, False)
    assert s.run(s.perform(hs.tensor_from_name("out/in/kept"))) == 1


def test_a_lens_is_restored_in_what_a_run_committed(s):
    s.perform(hs.add_summary(1.0))
    hidden = hs.with_state_lens(hs.summaries, lambda _: [], hs.extend())
    s.perform(hidden.then(hs.lookup_node("absent")).attempt())
    assert len(s.perform(hs.collect_all_summaries())) == 1


@pytest.mark.numpy_engines
def test_an_interrupted_run_leaves_the_session_usable(s):
    interruptions = [KeyboardInterrupt()] * 2

    def interrupt():
        if interruptions:
            raise interruptions.pop()

    v = s.perform(hs.initialized_variable(spy(interrupt)(1.0)))
    for action in (hs.run(v), hs.with_name_scope("in", hs.run(v))):
        with pytest.raises(KeyboardInterrupt):
            s.perform(action)
    assert (s.run(v), s.perform(hs.no_op(name="next")).name) == (1, "next")


def test_fetches_keep_their_form(s):
    @dataclasses.dataclass(frozen=True)
    class Model:
        loss: object
        rest: object

    one, step = hs.constant(1), s.perform(hs.no_op())
    result = s.run(Model(one, collections.OrderedDict(a=[Kind(step, (one,))], b=())))
    assert result == Model(1, collections.OrderedDict(a=[Kind(None, (1,))], b=()))
    assert (type(result.loss), type(result.rest), type(result.rest["a"][0])) == (
        np.int32,
        collections.OrderedDict,
        Kind,
    )


def test_a_tensor_of_another_graph_is_not_fetched_or_fed(s):
    stranger, own = hs.eval_build(hs.placeholder([2])), s.perform(hs.placeholder([3]))
    assert s.run(own, {own: [1, 2, 3]}).tolist() == [1, 2, 3]
    with pytest.raises(hs.BuildError, match="not in this graph"):
        s.run(stranger, {stranger: [1, 2, 3]})


@pytest.mark.numpy_engines
def test_a_cached_plan_does_not_outlive_its_graph(s):
    empty = s.perform(hs.get_state())
    for value in (1.0, 2.0):
        s.perform(hs.modify_state(lambda _: empty))
        v = s.perform(hs.variable([]))
        s.run(s.perform(hs.assign(v, value)))
        assert s.run(v) == value


@each_kind
def test_an_assignment_is_checked_when_sizes_are_unknown(s, kind):
    v, p = s.perform(kind.module.zero_initialized_variable([2])), s.perform(hs.placeholder(None))
    with pytest.raises(hs.RunError):
        s.run(s.perform(kind.module.assign_add(v, p)), {p: [1.0]})
    assert s.run(v).tolist() == [0, 0]
    with pytest.raises(hs.DTypeError, match="float64"):
        s.perform(kind.module.assign(v, np.ones(2)))


def test_initialized_value_is_what_a_variable_starts_as(s):
    v = s.perform(hs.initialized_variable(2.0))
    s.run(s.perform(hs.assign(v, 5)))
    assert s.run(hs.initialized_value(v).unwrap()) == 2
    assert hs.initialized_value(s.perform(hs.variable([]))) == Nothing


def test_init_fn_is_called_once_when_first_needed_and_is_checked(s):
    calls, data = [], np.ones(2)
    v = s.perform(hs.create_variable([2], lambda shape: calls.append(shape) or data))
    bad = s.perform(hs.create_variable([3], lambda shape: data, name="bad"))
    assert (s.run(hs.constant(0)), calls) == (0, [])
    s.run(s.perform(hs.assign_add(v, [1, 1])))
    assert (s.run(v).tolist(), calls, data.tolist()) == ([2, 2], [(2,)], [1, 1])
    with pytest.raises(hs.RunError, match=r"'bad'.*init_fn"):
        s.run(bad)


def test_try_session_gives_the_error_as_a_value():
    assert hs.try_session(hs.run(hs.constant(1))) == IOSuccess(1)
    assert "absent" in str(hs.try_session(hs.lookup_node("absent")).failure()._inner_value)


def test_threads_share_a_session(s):
    total = s.perform(hs.initialized_variable(0))
    bump = s.perform(hs.assign_add(total, 1))

    @hs.Session.do
    def work(n):
        mine = yield from hs.initialized_variable(n)
        yield from hs.Session.replicate_(50, hs.run_(bump))
        later = yield from hs.no_op()
        return later.name.split("/")[0], (yield from hs.run(mine))

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: s.perform(hs.with_name_scope(f"t{n}", work(n))), range(8)))
    assert (results, s.run(total)) == ([(f"t{n}", n) for n in range(8)], 400)
    assert sum("NoOp" in name for name in node_names(s)) == 8


class TestQueues:
    def test_items_come_out_in_order_and_are_copies(self, s):
        queue, x = s.perform(hs.make_queue(3, [F, bytes], [[None], []])), s.perform(hs.placeholder([None]))
        put, item = s.perform(hs.enqueue(queue, [x, b"tag"])), s.perform(hs.dequeue(queue))
        data = np.zeros(2, F)
        for data[0] in (1, 2):
            s.run(put, {x: data})
        assert [(a.tolist(), b) for a, b in (s.run(item), s.run(item))] == [([1, 0], b"tag"), ([2, 0], b"tag")]
        assert item[0].shape == (None,)

    @pytest.mark.parametrize("values", [[[1.0]], [np.ones(2)], [[1, 2], 3], hs.constant([1.0, 2.0])])
    def test_an_item_of_the_wrong_type_is_refused(self, values):
        with pytest.raises(hs.BuildError):
            hs.eval_build(hs.make_queue(1, [F], [[2]]).bind(lambda queue: hs.enqueue(queue, values)))

    def test_waiting_blocks_only_its_own_thread(self, s):
        queue, x = s.perform(hs.make_queue(1, [np.int32])), s.perform(hs.placeholder([], np.int32))
        take = hs.Session.build(hs.dequeue(queue)).bind(lambda item: hs.Session.replicate(20, hs.run(item[0])))
        with ThreadPoolExecutor(1) as pool:
            taken = pool.submit(s.perform, take)
            for n in range(20):
                s.run(s.perform(hs.enqueue(queue, [x])), {x: n})
            assert taken.result(30) == list(range(20))

    def test_closing_wakes_a_waiting_thread_and_joins_the_producers(self, s):
        before = threading.active_count()
        full, empty = s.perform(hs.Build.replicate(2, hs.make_queue(1, [F])))
        s.perform(hs.Session.build(hs.enqueue(full, [1.0])).bind(hs.async_prod_nodes))
        s.perform(hs.Session.build(hs.no_op()).bind(hs.async_prod_nodes))
        item = s.perform(hs.dequeue(empty))
        with ThreadPoolExecutor(1) as pool:
            waiting = pool.submit(s.run, item)
            with pytest.raises(TimeoutError):
                waiting.result(0.05)
            s.close()
            with pytest.raises(hs.RunError, match="closed"):
                waiting.result(30)
        assert threading.active_count() == before

    def test_a_producers_error_reaches_the_consumer_every_time(self, s):
        queue, unset = s.perform(hs.make_queue(1, [F])), s.perform(hs.variable([], name="unset"))
        item = s.perform(hs.dequeue(queue))
        s.perform(hs.Session.build(hs.enqueue(queue, [hs.read_value(unset)])).bind(hs.async_prod_nodes))
        for _ in range(2):
            with pytest.raises(hs.RunError, match=r"producer.*unset"):
                s.run(item)
        assert s.run(hs.constant(1)) == 1

    @pytest.mark.numpy_engines
    def test_a_producers_error_that_no_run_met_is_raised_on_closing(self, s):
        s.perform(hs.async_prod_nodes(spy(lambda: 1 / 0)(1.0)))
        s._runtime.producers[0].join(30)
        with pytest.raises(hs.RunError, match="ZeroDivisionError"):
            s.close()


def test_an_action_keeps_the_data_that_it_was_made_with(s):
    x, data = s.perform(hs.placeholder([1])), np.zeros(1, F)
    action = hs.run(x + 1, {x: data})
    data[0] = 5
    assert s.perform(action) == [1]
