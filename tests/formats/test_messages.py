import importlib
import subprocess
import sys

import pytest

from tensorflow_hs.formats import messages


def facts(field):
    named = field.message_type or field.enum_type
    return field.number, field.type, field.is_repeated, field.has_presence, named and named.name


@pytest.mark.oracle
def test_each_field_is_declared_as_tensorflow_declares_it(tf):
    roots = {
        "core.protobuf.saved_model_pb2": ["SavedModel"],
        "core.protobuf.tensor_bundle_pb2": ["BundleHeaderProto", "BundleEntryProto"],
        "core.util.saved_tensor_slice_pb2": ["SavedTensorSlices"],
        "core.util.event_pb2": ["Event"],
        "core.example.example_pb2": ["Example", "SequenceExample"],
        "core.framework.variable_pb2": ["VariableDef"],
        "python.training.checkpoint_state_pb2": ["CheckpointState"],
        "core.framework.graph_pb2": ["GraphDef"],
    }
    pending = [
        (messages.new(name).DESCRIPTOR, getattr(importlib.import_module(f"tensorflow.{module}"), name).DESCRIPTOR, name)
        for module, names in roots.items()
        for name in names
    ]
    seen = set()
    while pending:
        ours, theirs, root = pending.pop()
        if ours.full_name in seen:
            continue
        seen.add(ours.full_name)
        if root == "GraphDef":
            assert set(ours.fields_by_name) == set(theirs.fields_by_name)
        for field in ours.fields:
            other = theirs.fields_by_name[field.name]
            if field.name == "endianness" or field.full_name.endswith("SaverDef.version"):  # Enums, kept as numbers.
                assert (field.number, other.type) == (other.number, other.TYPE_ENUM)
                continue
            if ours.GetOptions().map_entry:  # Whether a key can be absent means nothing.
                assert (field.number, field.type) == (other.number, other.type)
            elif field.name in ("list_value", "tuple_value"):  # One message for both, since an attr has a `ListValue`.
                assert facts(field) == (*facts(other)[:-1], "Values")
            else:
                assert facts(field) == facts(other), field.full_name
            if field.enum_type:
                assert {v.name: v.number for v in field.enum_type.values} == {
                    v.name: v.number for v in other.enum_type.values
                }
            if field.message_type:
                pending.append((field.message_type, other.message_type, root))
    assert {f"tensorflow.{name}" for name in messages.SCHEMA} <= seen


def test_the_messages_stay_out_of_the_pool_that_tensorflow_uses():
    script = (
        "import tensorflow_hs.formats.messages; from google.protobuf import descriptor_pool;"
        "descriptor_pool.Default().FindMessageTypeByName('tensorflow.GraphDef')"
    )
    assert "KeyError" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
