import contextlib
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tensorflow_hs.errors import FormatError
from tensorflow_hs.formats import table
from tensorflow_hs.formats.checkpoint import read_checkpoint
from tensorflow_hs.formats.messages import parse
from tests.formats.forging import block_of, damaged, fuzz, table_of
from tests.formats.make_samples import SAMPLES, TENSORS, WEIGHTS

DATA = "v2.data-00000-of-00002"


@pytest.fixture
def folder(samples):
    return samples / "checkpoints"


def assert_holds(found, expected):
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        assert_array_equal(found[name], array, strict=True)
        assert type(found[name]) is np.ndarray
        assert found[name].flags.writeable


@pytest.mark.parametrize(
    "name", ["v1", "v1-?????-of-00002", "v1-00001-of-00002", "v2", "v2.index", DATA, "v1.meta", "v2.meta"]
)
def test_shards_and_slices_are_put_together(name):
    assert_holds(read_checkpoint(SAMPLES / "checkpoints" / name), TENSORS)


@pytest.mark.parametrize("path", ["v2", "/moved/since/v2", "C:\\\\runs\\\\v2"])
def test_a_folder_means_its_latest_checkpoint(folder, path):
    (folder / "checkpoint").write_text(f'model_checkpoint_path: "{path}"\nall_model_checkpoint_paths: "old"')
    assert_holds(read_checkpoint(folder), TENSORS)


def point(folder, path):
    (folder / "checkpoint").write_text(f'model_checkpoint_path: "{path}"')


@pytest.mark.parametrize("path", ["best/v2", "{folder}/best/v2", "/moved/checkpoints/best/v2"])
def test_the_latest_checkpoint_in_a_subfolder_is_not_taken_for_its_namesake(folder, path):
    shutil.copytree(SAMPLES / "checkpoints", folder / "best")
    (folder / DATA).write_bytes(b"another checkpoint's")
    point(folder, path.format(folder=folder.as_posix()))
    assert_holds(read_checkpoint(folder), TENSORS)


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("/renamed/best/v2", "may be .* or "),
        ("../v2", "not in this folder"),
        ("{samples}/module/v2", "not in this folder"),
        ("gone/v2", "no file v2.index"),
    ],
)
def test_a_latest_checkpoint_that_cannot_be_told_is_refused(samples, folder, path, cause):
    shutil.copytree(SAMPLES / "checkpoints", folder / "best")
    point(folder, path.format(samples=samples.as_posix()))
    with pytest.raises(FormatError, match=cause):
        read_checkpoint(folder)


def test_a_model_means_its_variables():
    assert_array_equal(read_checkpoint(SAMPLES / "module")["weights/.ATTRIBUTES/VARIABLE_VALUE"], WEIGHTS)


@pytest.mark.parametrize(
    ("prefix", "file", "damage", "cause"),
    [
        ("v2", DATA, None, f"shard {DATA} is missing"),
        ("v2", DATA, lambda data: data[:-1], "truncated"),
        ("v2", DATA, lambda data: data[:-1] + b"?", "fails its checksum"),
        ("v2", "v2.index", None, "no file v2.index"),
        (DATA, "v2.index", None, ".index file is missing"),
        ("v2", "v2.index", lambda data: data[:-1], "truncated"),
        ("v2", "v2.index", lambda data: data[:9] + b"?" + data[10:], "fails its checksum"),
        ("v1", "v1-00001-of-00002", None, "not one whole set"),
        ("v1", "v1-00001-of-00002", lambda _: b"a picture of a cat" * 9, "another kind of file"),
        (".", "v2.index", None, "no file 'checkpoint'"),
    ],
)
def test_damage_is_named(folder, prefix, file, damage, cause):
    if damage:
        (folder / file).write_bytes(damage((folder / file).read_bytes()))
    else:
        (folder / file).unlink()
    with pytest.raises(FormatError, match=cause):
        read_checkpoint(folder / prefix)


def test_part_of_a_tensor_is_never_given_as_the_whole(folder):
    with pytest.raises(FormatError, match=r"'matrix'.*do not add up"):
        read_checkpoint((folder / "v1-00001-of-00002").rename(folder / "half"))


@pytest.mark.parametrize("name", [b"matrix", b"flags", b"words"])
def test_a_huge_shape_is_refused_before_it_is_allocated(folder, name):
    rows = dict(table.entries((folder / "v2.index").read_bytes()))
    entry = parse("BundleEntryProto", rows[name])
    entry.shape.dim[0].size = 10**15
    (folder / "v2.index").write_bytes(table_of(block_of((rows | {name: entry.SerializeToString()}).items())))
    with pytest.raises(FormatError, match=name.decode()):
        read_checkpoint(folder / "v2")


@fuzz
@given(st.data(), st.sampled_from(["v2.index", "v1-00000-of-00002"]))
@pytest.mark.filterwarnings("ignore:The checkpoint's tensor")
def test_any_entry_is_read_or_refused(folder, data, file):
    rows = dict(table.entries((SAMPLES / "checkpoints" / file).read_bytes()))
    key = data.draw(st.sampled_from(list(rows)))
    rows[key] = data.draw(damaged(rows[key][:100])) + rows[key][100:]
    (folder / file).write_bytes(table_of(block_of(rows.items())))
    with contextlib.suppress(FormatError):
        assert sum(array.nbytes for array in read_checkpoint(folder / file).values()) < 10_000


@pytest.mark.oracle
def test_every_dtype_that_tensorflow_saves_is_read(tf, tmp_path):
    codes = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
    arrays = {f"{code}{shape}": np.full(shape, 3).astype(code) for code in codes for shape in [(), (0, 2), (2, 3)]}
    arrays |= {"no strings": np.empty((0,), object), "é": np.array(b"one", object)}
    arrays |= {f"many/{n}" * 40: np.array(n, np.int32) for n in range(1500)}  # More than one block of the index.
    tensors = {name: tf.constant(x, tf.as_dtype(x.dtype)) for name, x in arrays.items()}
    tensors |= {"brain": tf.constant(-1.5, tf.bfloat16), "dataset": tf.raw_ops.OptionalNone()}
    names, prefix = list(tensors), str(tmp_path / "c")
    tf.raw_ops.SaveV2(
        prefix=prefix, tensor_names=names, shape_and_slices=[""] * len(names), tensors=[*tensors.values()]
    )
    with pytest.warns(UserWarning, match="'dataset' is left out.*DT_VARIANT"):
        assert_holds(read_checkpoint(prefix), arrays | {"brain": np.array(-1.5, np.float32)})


@pytest.mark.oracle
def test_a_checkpoint_that_tensorflow_cut_by_size_is_put_together(tf, tmp_path):
    values = np.arange(60_000, dtype=np.int32).reshape(3, 20_000)
    policy = tf.train.experimental.MaxShardSizePolicy(50_000)
    options = tf.train.CheckpointOptions(experimental_sharding_callback=policy)
    tf.train.Checkpoint(w=tf.Variable(values)).save(str(tmp_path / "c"), options)
    assert len(list(tmp_path.glob("*.data-*"))) > 3
    assert_array_equal(read_checkpoint(tmp_path)["w/.ATTRIBUTES/VARIABLE_VALUE"], values)
