import errno
import json
import os
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import tensorflow_hs as hs
from tensorflow_hs.session import values

F = np.float32
VALUES = {
    "half": np.array([[0.5, np.inf]], np.float16),
    "scalar": np.array(-0.0),
    "big": np.array([2**64 - 1], np.uint64),
    "flags": np.array([True, False]),
    "empty": np.zeros((0, 3), np.int8),
    "complex64": np.array([1 + 2j], np.complex64),
    "a/complex128": np.array(1 - 2j),
    "strings": np.array([[b"a\0", b""], [b"\xff", b"long"]], object),
    "string": np.array(b"\0", object),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def save(action, path):
    hs.run_session(hs.Session.build(action).then(hs.save(path)))


def assert_restores_the_values(s, path):
    made = {name: s.perform(hs.variable(x.shape, x.dtype, name=name)) for name, x in VALUES.items()}
    s.perform(hs.restore(path))
    for name, value in s.run(made).items():
        np.testing.assert_array_equal(np.array(value, VALUES[name].dtype), VALUES[name], strict=True)


def test_every_dtype_comes_back(s, path):
    save(hs.Build.traverse(lambda name: hs.ref.initialized_variable(VALUES[name], name=name), VALUES), path)
    assert_restores_the_values(s, path)


def test_a_file_of_format_version_1_opens(s):
    assert_restores_the_values(s, Path(__file__).with_name("version_1.safetensors"))


@hs.Build.do
def model(*, trained=True):
    named = yield from hs.initialized_variable([1.0, 2.0], name="w")
    unnamed = yield from hs.ref.initialized_variable(0.5)
    noise = yield from hs.random_normal([2])
    loss = hs.reduce_sum(hs.square(hs.read_value(named) * unnamed - noise))
    step = (yield from hs.minimize_with(hs.adam(0.1), loss, [named, unnamed])) if trained else None
    return named, (loss, step)


def test_keys_are_names_places_and_roles(path):
    save(hs.variable([], name="unset").then(hs.no_op()).then(model()), path)
    keys = set(safetensors.numpy.load_file(path))
    assert {"w", "#0", "w:adam_m", "#0:adam_v"} <= keys
    assert {key.partition(":")[0] for key in keys} == {"w", "#0"}


@pytest.mark.numpy_engines
def test_a_restored_run_goes_on_exactly_though_ops_were_added(s, path):
    def losses(session, step):
        return [session.run(step)[0] for _ in range(4)]

    _, step = s.perform(model())
    losses(s, step)
    s.perform(hs.save(path))
    with hs.open_session(engine="reference", seed=5) as later:
        _, same_step = later.perform(hs.render(hs.add(1, 2)).then(model()))
        later.perform(hs.restore(path))
        assert losses(later, same_step) == losses(s, step)


def test_a_model_without_its_minimizer_restores(s, path):
    with hs.open_session() as trainer:
        w, step = trainer.perform(model())
        trainer.perform(hs.run_(step).then(hs.save(path)))
        trained = trainer.run(w)
    w, _ = s.perform(model(trained=False))
    s.perform(hs.restore(path))
    assert s.run(w).tolist() == trained.tolist() != [1, 2]


def test_chosen_variables_are_saved_and_restored_alone(s, path):
    a, b, c = s.perform(hs.Build.traverse(hs.initialized_variable, [1, 2, 3]))
    s.perform(hs.save(path, [b, c]))
    s.run([s.perform(hs.assign(v, 0)) for v in (a, b, c)])
    nodes = len(s.perform(hs.get_state()).rendered_node_defs)
    s.perform(hs.restore(path, iter([c])))
    assert (s.run((a, b, c)), len(s.perform(hs.get_state()).rendered_node_defs)) == ((0, 0, 3), nodes)


def test_a_restore_lists_every_difference_and_changes_nothing(s, path):
    def variables(**values):
        return hs.Build.traverse(lambda name: hs.initialized_variable(values[name], name=name), values)

    save(variables(fits=1.0, longer=[1.0], retyped=1.0, dropped=1.0), path)
    fits, *_ = s.perform(variables(fits=5.0, longer=[1.0, 2.0], retyped=1, added=1.0))
    with pytest.raises(hs.RunError, match=r"(?s)'longer'.*\[2\].*\[1\].*'retyped'.*int32.*'added'.*'dropped'"):
        s.perform(hs.restore(path))
    assert s.run(fits) == 5


def test_no_cut_or_changed_byte_gives_a_wrong_value(path):
    save(hs.initialized_variable([1.0, 2.0], name="w"), path)
    whole = path.read_bytes()
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole))]
    with hs.open_session() as s:
        w = s.perform(hs.initialized_variable([7.0, 7.0], name="w"))
        for damaged in [whole[:size] for size in range(0, len(whole), 7)] + flipped:
            path.write_bytes(damaged)
            result = s.perform(hs.restore(path).attempt())
            if result.value_or("failed") == "failed":
                assert isinstance(result.failure(), hs.FormatError)
            else:  # the word "__metadata__" itself, and then the file is one from another program
                assert s.run(w).tolist() == [1, 2]


def test_a_file_from_another_program_restores_and_a_later_version_is_refused(s, path):
    w = s.perform(hs.variable([], name="w"))
    safetensors.numpy.save_file({"w": np.array(3, F)}, path, {"format": "np"})
    assert s.perform(hs.restore(path).then(hs.run(w))) == 3
    safetensors.numpy.save_file({"w": np.array(4, F)}, path, {"format_version": "2", "crc32": ""})
    with pytest.raises(hs.FormatError, match="version 2"):
        s.perform(hs.restore(path))


def test_a_full_disk_leaves_the_old_file_whole(path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    save(hs.initialized_variable(1.0), path)
    old = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(hs.RunError, match="No space left"):
        save(hs.initialized_variable(2.0), path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (old, [path])


@pytest.mark.parametrize("action", [hs.save, hs.restore])
def test_a_missing_folder_is_named(action, tmp_path):
    with pytest.raises(hs.RunError, match=r"absent.*No such file"):
        hs.run_session(action(tmp_path / "absent" / "model.safetensors"))


def write_by_hand(path, **tensors):
    """Each tensor is its dtype's code, its shape and its bytes."""
    header, data = {}, b""
    for key, (code, shape, raw) in tensors.items():
        header[key] = {"dtype": code, "shape": shape, "data_offsets": [len(data), len(data + raw)]}
        data += raw
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


def test_narrow_floats_widen_to_float32(s, path):
    narrow = {
        "brain": ("BF16", [2], b"\xc0\x3f\x20\xc0"),
        "e4": ("F8_E4M3", [2], b"\x3c\xc2"),
        "e5": ("F8_E5M2", [2], b"\x3e\xc1"),
    }
    write_by_hand(path, **narrow, half=("F16", [2], b"\x00\x3e\x00\xc1"))
    made = [s.perform(hs.variable([2], name=key)) for key in [*narrow, "half"]]
    s.perform(hs.restore(path))
    loaded = s.perform(hs.load_variables(path))
    assert [x.dtype for x in loaded.values()] == [F, F, F, np.float16]
    assert [x.tolist() for x in s.run([*made, *loaded.values()])] == [[1.5, -2.5]] * 8


def test_a_dtype_that_we_lack_is_named_and_stops_only_its_own_tensor(s, path):
    write_by_hand(path, w=("U8", [], b"\7"), packed=("F4", [2], b"\0"))
    w = s.perform(hs.variable([], np.uint8, name="w"))
    assert s.perform(hs.restore(path, [w]).then(hs.run(w))) == 7
    with pytest.raises(hs.FormatError, match=r"'packed'.*dtype F4"):
        s.perform(hs.load_variables(path))


def test_loaded_variables_have_every_dtype_and_keep_their_keys(s, path):
    made = hs.Build.traverse(lambda name: hs.initialized_variable(VALUES[name], name=name), VALUES)
    save(made.then(hs.initialized_variable(5)), path)
    loaded, keys = s.perform(hs.load_variables(path)), set(safetensors.numpy.load_file(path))
    for name, value in VALUES.items():
        np.testing.assert_array_equal(np.array(s.run(loaded[name]), value.dtype), value, strict=True)
    s.perform(hs.save(path))
    assert set(safetensors.numpy.load_file(path)) == keys == {*VALUES, "#0"}


@pytest.mark.parametrize("saved_by_the_copy", [False, True])
def test_a_graph_that_was_read_back_shares_checkpoints_with_its_program(s, path, saved_by_the_copy):
    program = model().then(hs.layers.dense(2, 2))
    copy = hs.add_graph_def(hs.GraphDef.from_bytes(hs.as_graph_def(program).to_bytes()))
    w, (_, step) = hs.eval_build(model())
    with hs.open_session() as trainer:
        trainer.perform(program)
        trainer.perform(hs.run_(step).then(hs.save(path)))
    saved = safetensors.numpy.load_file(path)
    if saved_by_the_copy:
        hs.run_session(hs.Session.build(copy).then(hs.restore(path)).then(hs.save(path)))
    layer = hs.eval_build(program)
    s.perform(program if saved_by_the_copy else copy)
    s.perform(hs.restore(path))
    assert [x.tolist() for x in s.run([w, layer.kernel])] == [saved["w"].tolist(), saved["#1"].tolist()]


def test_only_a_minimizer_that_misses_its_slots_is_warned_and_once(s, path):
    save(model(), path)
    w, (loss, _) = s.perform(model(trained=False))
    with warnings.catch_warnings(action="error"):
        s.perform(hs.restore(path))
        s.run(s.perform(hs.minimize_with(hs.momentum(0.1), loss, [w])))
    step = s.perform(hs.minimize_with(hs.adam(), loss, [w]))
    with pytest.warns(UserWarning, match="'w:adam_steps'.*make the minimizer first") as caught:
        s.run(step)
        s.run(s.perform(hs.minimize_with(hs.momentum(0.1), loss, [w])))
    assert [each.filename for each in caught] == [__file__]


@pytest.mark.parametrize("again", [False, True])
def test_neither_a_chosen_restore_nor_a_second_one_warns(s, path, again):
    save(hs.initialized_variable(1.0).bind(lambda w: hs.optimizer(hs.adam(), [w])), path)
    w = s.perform(hs.initialized_variable(2.0))
    with warnings.catch_warnings(action="error"):
        s.perform(hs.restore(path, None if again else {"any key": w}))
        s.perform(hs.optimizer(hs.adam(), [w]))
        s.perform(hs.restore(path) if again else hs.extend())
    assert s.run(w) == 1


@pytest.mark.parametrize(("after", "wanted"), [(1, [0, 0, 0]), (2, [1, 2, 3]), (3, [1, 2, 3])])
def test_ctrl_c_leaves_a_large_restore_whole_or_undone(path, monkeypatch, after, wanted):
    def interrupt(run):
        if armed and run.node.op == "AssignVariableOp" and not armed.pop():
            raise KeyboardInterrupt

    save(hs.Build.traverse(hs.initialized_variable, [1, 2, 3]), path)
    monkeypatch.setattr(values, "BATCH_BYTES", 4)
    armed = []
    with hs.open_session(tracer=interrupt) as s:
        made = s.perform(hs.Build.traverse(hs.initialized_variable, [0, 0, 0]))
        s.perform(hs.extend())
        armed += range(after)
        with pytest.raises(KeyboardInterrupt):
            s.perform(hs.restore(path))
        assert s.run(made) == wanted


def test_saving_and_restoring_take_about_one_tensor_of_memory(path, monkeypatch):
    def growth(action):
        before = tracemalloc.get_traced_memory()[0]
        tracemalloc.reset_peak()
        s.perform(action)
        return (tracemalloc.get_traced_memory()[1] - before) / 1e6

    monkeypatch.setattr(values, "BATCH_BYTES", 1_000_000)
    tracemalloc.start()
    try:
        with hs.open_session() as s:
            s.perform(hs.Build.replicate(10, hs.initialized_variable(hs.ones([250_000]))))
            s.perform(hs.extend())
            assert growth(hs.save(path)) < 1
            assert growth(hs.restore(path)) < 1.5
            assert growth(hs.load_variables(path)) < 10.5
    finally:
        tracemalloc.stop()


def test_set_values_converts_and_leaves_no_node(s):
    a, b = s.perform(hs.initialized_variable([1.0, 1.0])), s.perform(hs.ref.variable([], np.int64))
    data = np.array([2.0, 3.0])
    setting, before = hs.set_values({a: data, b: 4}), len(s.perform(hs.get_state()).rendered_node_defs)
    data[:] = 0
    s.perform(setting)
    assert (s.run(a).tolist(), s.run(b)) == ([2, 3], 4)
    assert len(s.perform(hs.get_state()).rendered_node_defs) == before


@pytest.mark.parametrize(("bad", "words"), [([1], r"'b'.*int32\[1\]"), (0.5, "'b'.*without loss")])
def test_set_values_sets_all_or_none(s, bad, words):
    a, b = s.perform(hs.initialized_variable(1)), s.perform(hs.initialized_variable(1, name="b"))
    with pytest.raises(hs.RunError, match=words):
        s.perform(hs.set_values({a: 2, b: bad}))
    assert s.run((a, b)) == (1, 1)
