import errno
import os
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import tensorflow_hs as hs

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
