"""Loops and branches as TensorFlow's `While` and `If`: on its engine, in files that it runs, and read back by us."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tensorflow_hs as hs

pytestmark = pytest.mark.oracle

X = np.float64([[0.5, -1.0], [2.0, 0.25], [-0.75, 1.5]])


@pytest.fixture
def s(tf):
    with hs.open_session(engine="tensorflow", timeout=60) as session:
        yield session


def recurrence(x, reverse=False):
    last, ys = hs.scan(lambda c, row: (hs.tanh(c * row + 1), c * row), hs.reduce_sum(x, 0), x, reverse=reverse)
    return ys * last


def doubled(x):
    return hs.while_loop(lambda y: hs.reduce_sum(y * y) < 20, lambda y: y * 1.5 + hs.sin(x) / 8, x)


def choice(x):
    return hs.cond(hs.reduce_sum(x) > 0, lambda: x * x * x, lambda: hs.exp(x))


def nested(x):
    return hs.scan(lambda c, row: (c + hs.reduce_sum(doubled(row)) / 9, choice(row) * c), 1.0, x)[1]


def uneven(x):
    """The inner loop draws, so the outer one keeps its residuals. Their number varies, so they are padded."""

    def grow(y):
        return hs.random_uniform([], 1, 2, np.int32).map(lambda one: y * 1.5 + hs.sin(y) * hs.cast(one, np.float64))

    def step(c, row):
        return hs.while_loop_m(lambda y: hs.reduce_sum(y * y) < 20, grow, row).map(lambda y: (c + y / 9, y * c))

    return hs.scan_m(step, hs.reduce_sum(x, 0), x).map(lambda pair: pair[1])


def loop_in_a_branch(x):
    return hs.cond(hs.reduce_sum(x) > 0, recurrence, lambda x: x * x, x)


PROGRAMS = {
    "scan": recurrence,
    "reversed": lambda x: recurrence(x, reverse=True),
    "counted": lambda x: hs.scan(lambda c, _: (hs.sin(c) * x, None), x, length=hs.shape(x, np.int64)[0])[0],
    "while": doubled,
    "cond": choice,
    "nested": nested,
    "uneven": uneven,
    "loop in a branch": loop_in_a_branch,
}


@hs.Build.do
def derivatives(f, shape, order):
    x = yield from hs.placeholder(shape, np.float64, name="x")
    y = f(x)
    ys = [(yield from hs.render(hs.identity((yield from y) if isinstance(y, hs.Build) else y, name="y0")))]
    for at in range(1, order + 1):
        [slope] = yield from hs.gradients(hs.square(ys[-1]), [x])
        ys.append((yield from hs.render(hs.identity(slope, name=f"y{at}"))))
    return x, ys


def on_numpy(action, feeds):
    with hs.open_session(engine="reference") as s:
        x, ys = s.perform(action)
        return [s.run(ys, {x: data}) for data in feeds]


def agree(got, wanted):
    for a, b in zip(got, wanted, strict=True):
        assert np.shape(a) == np.shape(b)
        assert_allclose(a, b, rtol=1e-9)


@pytest.mark.parametrize(("name", "shape"), [*((name, [None, None]) for name in PROGRAMS), ("uneven", None)])
def test_the_engine_gives_numpys_results_and_gradients(s, name, shape):
    action = derivatives(PROGRAMS[name], shape, 1 if name == "nested" or shape is None else 2)
    feeds = [X, -X, 9 * X] + [X[:0]] * (name != "while" and shape is not None)
    x, ys = s.perform(action)
    for data, wanted in zip(feeds, on_numpy(action, feeds)):
        agree(s.run(ys, {x: data}), wanted)


@pytest.mark.parametrize(
    ("name", "file"), [(name, "g.pbtxt" if name in ("cond", "scan") else "g.pb") for name in PROGRAMS]
)
def test_tensorflow_runs_a_written_graph_and_we_read_it_back(tf, tmp_path, name, file):
    action, v1 = derivatives(PROGRAMS[name], [None, 2], 1), tf.compat.v1
    feeds = [X, -X] + [X[:0]] * (name != "while")
    wanted = on_numpy(action, feeds)
    hs.write_graph_def(hs.as_graph_def(action), tmp_path / file)
    data = (tmp_path / file).read_bytes()
    proto = (
        pytest.importorskip("google.protobuf.text_format").Parse(data, v1.GraphDef())
        if file.endswith("txt")
        else v1.GraphDef.FromString(data)
    )
    with tf.Graph().as_default(), v1.Session() as session:
        tf.import_graph_def(proto, name="")
        for data, each in zip(feeds, wanted):
            agree(session.run(["y0:0", "y1:0"], {"x:0": data}), each)
    with hs.open_session() as s:
        s.perform(hs.add_graph_def(hs.read_graph_def(tmp_path / file)))
        x, y, slope = s.perform(hs.Build.traverse(hs.tensor_from_name, ["x", "y0", "y1"]))
        [again] = s.perform(hs.gradients(hs.square(y), [x]))
        for data, each in zip(feeds, wanted):
            agree(s.run([y, slope, again], {x: data}), [*each, each[1]])


def test_tensorflow_serves_a_model_with_loops_that_read_and_write(tf, tmp_path):
    with hs.open_session() as s:
        w, calls = s.perform(hs.initialized_variable(X[0])), s.perform(hs.initialized_variable(0))
        x = s.perform(hs.placeholder([None, 2], np.float64))
        y = nested(x * hs.read_value(w))

        def count(_, row):
            return hs.with_device("/job:gone", hs.assign_add(calls, 1)).map(lambda _: (None, hs.read_value(calls)))

        outputs = {"y": y, "slope": s.perform(hs.gradients(y, [w]))[0], "seen": s.perform(hs.scan_m(count, None, x))[1]}
        s.perform(hs.write_saved_model(tmp_path, {"x": x}, outputs))
        wanted = s.run(outputs, {x: X})
    model = tf.saved_model.load(str(tmp_path))
    served = model.signatures["serving_default"]
    got = served(x=tf.constant(X))
    agree([got[key] for key in wanted], wanted.values())
    assert served(x=tf.constant(X))["seen"].numpy().tolist() == [3, 4, 5]
    with hs.open_session() as s:
        ours = s.perform(hs.load_saved_model(tmp_path))["serving_default"]
        agree(s.run([ours.outputs[key] for key in wanted], {ours.inputs["x"]: X}), wanted.values())


def test_a_file_keeps_the_ys_and_only_the_residuals_that_its_nodes_use():
    def lists(action):
        return [node.op for node in hs.GraphDef.from_bytes(hs.as_graph_def(action).to_bytes()).node].count(
            "TensorListStack"
        )

    assert lists(hs.render(hs.scan(lambda c, _: (c * c, None), 0.5, length=9)[0])) == 0
    assert lists(hs.render(hs.scan(lambda c, _: (c * c, c), 0.5, length=9)[0])) == 1
    assert lists(hs.render(hs.grad(lambda x: hs.scan(lambda c, _: (c * c, None), x, length=9)[0])(0.5))) == 1


@pytest.mark.parametrize(
    ("row", "wanted"),
    [
        (lambda c, x, n: c * x, (0, 3, 4)),
        (lambda c, x, n: hs.concat([x, c, x], 1), (0, 3, 12)),
        (lambda c, x, n: hs.reshape(x, [-1]), (0, 12)),
        (lambda c, x, n: (x @ hs.transpose(c))[1:], (0, 2, 3)),
        (lambda c, x, n: hs.zeros([n, 2]), (0, 5, 2)),
    ],
)
def test_a_loop_of_no_steps_has_the_width_that_a_step_would_give(s, row, wanted):
    xs, start = s.perform(hs.placeholder([None] * 3)), s.perform(hs.placeholder([None] * 2))
    n = s.perform(hs.placeholder([], np.int32))
    _, ys = hs.scan(lambda c, x: (c, row(c, x, n)), start, xs)
    for length in (0, 2):
        feeds = {xs: np.ones((length, 3, 4), "f"), start: np.ones((3, 4), "f"), n: 5}
        assert s.run(ys, feeds).shape == (length, *wanted[1:])


def test_a_width_with_no_formula_is_an_error_only_for_no_steps(s):
    xs = s.perform(hs.placeholder([None, None]))
    _, ys = hs.scan(lambda c, x: (c, x[:5]), 0, xs)
    assert s.run(ys, {xs: np.ones((1, 3), "f")}).shape == (1, 3)
    with pytest.raises(hs.RunError, match="takes no step"):
        s.run(ys, {xs: np.ones((0, 3), "f")})


@pytest.mark.parametrize(
    ("f", "a", "b", "words"),
    [
        (lambda a, b: hs.scan(lambda c, x: (c + x[0], None), 0, (a, b))[0], [1, 2], [1, 2, 3], "one length"),
        (lambda a, b: hs.scan(lambda c, x: (c + x, None), 0, a, length=b)[0], [1, 2], 1, "one length"),
        (lambda a, b: hs.scan(lambda c, _: (c + 1, None), a, length=b)[0], 1, -1, "one length"),
        (lambda a, b: hs.scan(lambda c, _: (c + 1, None), a, length=b)[0], 1, [2], "[Ss]hape"),
        (lambda a, b: hs.scan(lambda c, _: (c + b, None), a, length=2)[0], [1], [1, 2], "shape of carry 0"),
        (lambda a, b: hs.scan(lambda c, _: (c + b, None), a, length=2)[0], [2, 2], [[1, 2]] * 2, "shape of carry 0"),
        (lambda a, b: hs.scan(lambda c, x: (c, b[:x]), 0, a)[1], [1, 2], [1, 2], "shape"),
        (lambda a, b: hs.cond(a > b, lambda: a, lambda: b), [0], 1, "[Ss]hape"),
        (lambda a, b: hs.while_loop(lambda c: c < b, lambda c: c + 1, a), [2], 1, "[Ss]hape"),
    ],
)
def test_what_fails_a_loops_own_checks_is_an_error_with_its_line(s, f, a, b, words):
    x, y = s.perform(hs.Build.replicate(2, hs.placeholder(None, np.int32)))
    with pytest.raises(hs.RunError, match=f"(?s)(Scan|While|If) .*{words}.*test_tensorflow_loops.py"):
        s.run(f(x, y), {x: a, y: b})


def test_an_error_in_a_nested_body_names_its_node_and_line(s):
    def pick(at):
        return hs.gather([1.0, 2.0], at)

    at = s.perform(hs.placeholder([None], np.int32))
    total, _ = hs.scan(lambda c, x: (c + hs.cond(x > 0, pick, lambda _: 0.0, x), None), 0.0, at)
    with pytest.raises(hs.RunError, match=rf"(?s)^GatherV2 'Scan.*/then/.*py:{pick.__code__.co_firstlineno + 1}\b"):
        s.run(total, {at: [0, 5]})


@pytest.mark.parametrize("module", [hs, hs.ref])
def test_a_step_reads_before_it_writes_and_after_the_step_before(s, module):
    read = hs.read_value if module is hs else hs.identity
    a, b = s.perform(hs.Build.traverse(module.initialized_variable, [1, 1]))

    @hs.Build.do
    def step(_, x):
        yield from module.assign(a, 5)
        yield from module.assign(a, read(b))
        yield from hs.cond_m(x % 2 == 0, lambda: hs.group([]), lambda: module.assign_add(b, x).bind(hs.group))
        done = yield from module.assign_add(b, read(a) % 7)
        return None, (read(a), (yield from hs.with_control_dependencies(done, hs.render(read(b)))))

    old, new, wanted = 1, 1, []
    for x in range(300):
        wanted.append((old, new + x * (x % 2) + old % 7))
        old, new = new, wanted[-1][1]
    _, ys = s.perform(hs.scan_m(step, None, np.arange(300, dtype=np.int32)))
    seen, before = s.run((ys, read(b)))
    assert (list(zip(*seen)), before, s.run((a, b))) == (wanted, 1, (old, new))


@pytest.mark.parametrize("module", [hs, hs.ref])
def test_two_loops_of_one_run_lose_no_write(s, module):
    v = s.perform(module.initialized_variable(0))
    read = hs.read_value if module is hs else hs.identity
    loop = hs.while_loop_m(lambda n: n < 200, lambda n: module.assign(v, read(v) + 1).map(lambda _: n + 1), 0)
    s.run(s.perform(hs.Build.replicate(2, loop)))
    assert s.run(v) == 400


def test_a_loop_that_writes_one_ref_through_two_tensors_is_refused(s):
    v = s.perform(hs.ref.initialized_variable(0))
    same = s.perform(hs.ref.assign(v, 1))
    both = hs.ref.assign_add(v, 1).then(hs.ref.assign_add(same, 1))
    with pytest.raises(hs.RunError, match="one Ref through two tensors"):
        s.run(s.perform(hs.scan_m(lambda c, _: both.map(lambda _: (c, None)), 0, length=2)))


def test_a_body_cannot_give_a_variable_another_shape(s):
    x = s.perform(hs.placeholder([None, None]))
    for module, write in [(hs, hs.assign), (hs.ref, hs.ref.assign), (hs.ref, hs.ref.assign_add)]:
        v = s.perform(module.initialized_variable([1.0, 2.0]))
        loop = hs.scan_m(lambda c, row: write(v, row).map(lambda _: (c, None)), 0, x)  # noqa: B023
        with pytest.raises(hs.RunError, match=r"^Assign"):
            s.run(s.perform(loop), {x: [[1.0]]})
        assert s.run(v).tolist() == [1, 2]


def test_a_body_takes_and_puts_items_in_order(s):
    queue = s.perform(hs.make_queue(100, [np.int32], [[]]))
    offset = s.perform(hs.create_variable([], lambda shape: 100, np.int32))

    def put(_, x):
        return hs.enqueue(queue, [x]).then(hs.enqueue(queue, [x + hs.read_value(offset)])).map(lambda n: (None, n))

    def take(_, __):
        return hs.Build.replicate(2, hs.dequeue(queue)).map(lambda items: (None, items[1][0] - items[0][0]))

    s.run(s.perform(hs.scan_m(put, None, list(range(40)))))
    assert s.run(s.perform(hs.scan_m(take, None, length=40))[1]).tolist() == [100] * 40


@pytest.mark.parametrize("own", [False, True])
def test_draws_are_fresh_in_each_step_and_each_run_and_repeat_with_a_seed(tf, own):
    def draws(seed):
        with hs.open_session(engine="tensorflow", seed=seed) as s:
            x, count = s.perform(hs.placeholder([], np.float64)), s.perform(hs.initialized_variable(0))
            options = {"params": hs.op_attr("seed", 3 + seed)} if own else {}

            @hs.Build.do
            def step(c, _):
                noise = yield from hs.random_normal([], dtype=np.float64, **options)
                yield from hs.assign_add(count, 1)
                return c * noise, noise

            y, noises = s.perform(hs.scan_m(step, x, length=4))
            found = [s.run(fetch, {x: 2})[0] for fetch in ([noises], [noises], [noises, y + 1], [noises, y + 2])]
            last, product, slope = s.run((noises, y, s.perform(hs.gradients(y, [x]))[0]), {x: 2})
            assert_allclose([product / 2, slope], last.prod())
            assert s.run(count) == 20
            return np.array([*found, last])

    first = draws(0)
    assert len(np.unique(first)) == 20
    assert np.array_equal(first, draws(0))
    assert not np.isin(first, draws(1)).any()


def test_a_loop_draws_afresh_whatever_other_loops_its_run_has(tf):
    with hs.open_session(engine="tensorflow", seed=0) as s:
        before = s.perform(hs.render(hs.scan(lambda c, _: (c + 1, None), 0.0, length=2)[0]))
        s.run(before)
        _, noises = s.perform(hs.scan_m(lambda c, _: hs.random_normal([]).map(lambda z: (c, z)), 0, length=2))
        after = s.perform(hs.render(hs.scan(lambda c, _: (c + 2, None), 0.0, length=2)[0]))
        draws = [s.run([noises, *others])[0] for others in ([], [], [before], [after], [before, after])]
    assert len(np.unique(draws)) == 10


def test_a_body_runs_in_a_dtype_with_no_kernel_and_with_an_op_that_has_no_definition(s):
    product = hs.scan(lambda c, x: (hs.matmul(c, x), None), np.uint8([[20]]), np.uint8([[[5]], [[3]]]))[0]
    upper = hs.pure_op(hs.op_def("StringUpper"), hs.constant([b"a", b"b"]))

    def lower(x):
        return hs.identity(hs.pure_op(hs.op_def("StringLower"), x))

    assert s.run(product).tolist() == [[44]]
    assert s.run(hs.scan(lambda c, x: (c, lower(x)), 0, hs.constant([b"A", b"B"]))[1]).tolist() == [b"a", b"b"]
    rendered = s.perform(hs.render(upper))
    assert s.run(hs.scan(lambda c, x: (c, lower(rendered)), 0, length=1)[1]).tolist() == [[b"a", b"b"]]


def test_a_users_op_or_a_missing_device_in_a_body_is_refused_with_its_line(s):
    class Mine(hs.Elementwise):
        def kernel(self, x):
            return x

    mine = hs.scan(lambda c, _: (hs.apply(Mine(), c), None), 1.0, length=2)[0]
    with pytest.raises(hs.RunError, match=r"(?s)Mine node 'Scan.*Python.*hs.apply\(Mine"):
        s.run(mine)
    with pytest.raises(hs.FormatError, match=r"Mine.*Python"):
        hs.as_graph_def(hs.render(mine)).to_bytes()

    def placed(device):
        return hs.cond(True, lambda x: hs.with_device(device, hs.render(x + 1)), hs.negative, 1)

    with pytest.raises(hs.RunError, match=r"(?s)gpu:99.*x \+ 1"):
        s.run(placed("/gpu:99"))
    assert s.run(placed("/cpu:0")) == 2


def test_an_imported_function_that_only_tensorflow_can_run_runs_on_it(tf, s):
    @tf.function(input_signature=[tf.TensorSpec([None], tf.int64)])
    def total(x):
        return tf.data.Dataset.from_tensor_slices(x).map(lambda n: n * n).reduce(np.int64(0), lambda a, b: a + b)

    traced = total.get_concrete_function()
    s.perform(hs.add_graph_def(hs.GraphDef.from_bytes(traced.graph.as_graph_def().SerializeToString())))
    x, y = s.perform(hs.Build.traverse(hs.tensor_from_name, ["x", traced.outputs[0].name]))
    assert s.run(y, {x: [1, 2, 3]}) == 14


@pytest.mark.parametrize("module", [hs, hs.ref])
def test_a_sessions_function_reads_before_it_writes(s, module):
    read = hs.read_value if module is hs else hs.identity
    v = s.perform(module.initialized_variable(0))
    swap = s.function(
        lambda x: module.assign(v, x).map(lambda _: hs.scan(lambda c, _: (c, read(v)), 0, length=9)[1][8])
    )
    assert [swap(n) for n in range(1, 50)] == list(range(49))


def test_ctrl_c_ends_an_endless_loop_and_the_session_goes_on(s):
    limit, steps = s.perform(hs.placeholder([])), s.perform(hs.initialized_variable(0))
    count = s.perform(hs.while_loop_m(lambda n: n < limit, lambda n: hs.assign_add(steps, 1).map(lambda _: n + 1), 0.0))
    assert s.run(count, {limit: 3}) == 3
    threading.Timer(0.3, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        s.run(count, {limit: np.inf})
    taken = s.run(steps)
    with ThreadPoolExecutor(1) as pool:
        assert (s.run(count, {limit: 4}), pool.submit(s.run, count, {limit: 5}).result()) == (4, 5)
    assert s.run(steps) == taken + 9


def test_a_loop_whose_result_is_fed_does_not_run(s):
    endless = s.perform(hs.render(hs.while_loop(lambda x: x > 0, hs.abs, 1.0)))
    assert s.run((endless, hs.scan(lambda c, _: (2 * c, None), endless, length=2)[0]), {endless: 3}) == (3, 12)


def test_a_loop_that_waits_for_a_failed_producer_says_so(s):
    queue, at = s.perform(hs.make_queue(1, [np.int32], [[]])), s.perform(hs.initialized_variable(5))
    taken = s.perform(hs.scan_m(lambda c, _: hs.dequeue(queue).map(lambda item: (c + item[0], None)), 0, length=2))[0]
    s.perform(hs.async_prod_nodes(s.perform(hs.enqueue(queue, [hs.gather([1], hs.read_value(at))]))))
    with pytest.raises(hs.RunError, match="producer"):
        s.run(taken)
