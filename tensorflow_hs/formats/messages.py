"""The protocol buffer messages that TensorFlow's files are made of.

They are declared in a descriptor pool of our own, so they never clash with TensorFlow's when both are loaded.
Text names every field, so a GraphDef is declared whole. Of the other messages only the fields that we read are:
protobuf keeps the rest as unknown fields.
"""

from __future__ import annotations

import re
from typing import Any, TypeAlias

from tensorflow_hs.errors import FormatError, extra

with extra("formats"):
    from google.protobuf import (
        any_pb2,
        descriptor_pb2,
        descriptor_pool,
        message,
        message_factory,
        text_format,
        unknown_fields,
    )

Message: TypeAlias = Any
"""An instance of a class that protobuf makes at run time, which mypy cannot see into."""

_DATA_TYPES = """FLOAT DOUBLE INT32 UINT8 INT16 INT8 STRING COMPLEX64 INT64 BOOL QINT8 QUINT8 QINT32 BFLOAT16 QINT16
    QUINT16 UINT16 COMPLEX128 HALF RESOURCE VARIANT UINT32 UINT64 FLOAT8_E5M2 FLOAT8_E4M3FN FLOAT8_E4M3FNUZ
    FLOAT8_E4M3B11FNUZ FLOAT8_E5M2FNUZ INT4 UINT4 INT2 UINT2 FLOAT4_E2M1FN"""

_FULL_TYPES = {  # Each run of names counts up from its key.
    0: "UNSET VAR ANY PRODUCT NAMED",
    20: "FOR_EACH",
    100: "CALLABLE",
    200: "BOOL UINT8 UINT16 UINT32 UINT64 INT8 INT16 INT32 INT64 HALF FLOAT DOUBLE COMPLEX64 COMPLEX128 STRING",
    215: "BFLOAT16",
    1000: "TENSOR ARRAY OPTIONAL LITERAL ENCODED SHAPE_TENSOR",
    10102: "DATASET RAGGED ITERATOR",
    10202: "MUTEX_LOCK LEGACY_VARIANT",
}


def _numbered(prefix: str, runs: dict[int, str], suffix: str = "") -> dict[int, str]:
    return {n: prefix + name + suffix for start, names in runs.items() for n, name in enumerate(names.split(), start)}


ENUMS = {
    "DataType": _numbered("DT_", {0: "INVALID", 1: _DATA_TYPES}) | _numbered("DT_", {101: _DATA_TYPES}, "_REF"),
    "FullTypeId": _numbered("TFT_", _FULL_TYPES),
}

# A field is `number name:type`. `[type]` repeats, `{key,type}` is a map, and `type?group` is a case of a oneof.
SCHEMA = {
    # Graphs
    "GraphDef": """1 node:[NodeDef] 2 library:FunctionDefLibrary 3 version:int32 4 versions:VersionDef
        5 debug_info:GraphDebugInfo""",
    "VersionDef": "1 producer:int32 2 min_consumer:int32 3 bad_consumers:[int32]",
    "NodeDef": """1 name:string 2 op:string 3 input:[string] 4 device:string 5 attr:{string,AttrValue}
        6 experimental_debug_info:ExperimentalDebugInfo 7 experimental_type:FullTypeDef""",
    "ExperimentalDebugInfo": "1 original_node_names:[string] 2 original_func_names:[string]",
    "FullTypeDef": "1 type_id:FullTypeId 2 args:[FullTypeDef] 3 s:string?attr 4 i:int64?attr",
    "AttrValue": """1 list:ListValue?value 2 s:bytes?value 3 i:int64?value 4 f:float?value 5 b:bool?value
        6 type:DataType?value 7 shape:TensorShapeProto?value 8 tensor:TensorProto?value 9 placeholder:string?value
        10 func:NameAttrList?value""",
    "ListValue": """2 s:[bytes] 3 i:[int64] 4 f:[float] 5 b:[bool] 6 type:[DataType] 7 shape:[TensorShapeProto]
        8 tensor:[TensorProto] 9 func:[NameAttrList]""",
    "NameAttrList": "1 name:string 2 attr:{string,AttrValue}",
    "GraphDebugInfo": """1 files:[string] 2 traces:{string,StackTrace} 4 frames_by_id:{fixed64,FileLineCol}
        5 name_to_trace_id:{string,fixed64} 6 traces_by_id:{fixed64,StackTrace}""",
    "FileLineCol": "1 file_index:int32?a 2 line:int32?b 3 col:int32?c 4 func:string?d 5 code:string?e",
    "StackTrace": "1 file_line_cols:[FileLineCol] 2 frame_id:[fixed64]",
    # Tensors
    "TensorShapeProto": "2 dim:[Dim] 3 unknown_rank:bool",
    "Dim": "1 size:int64 2 name:string",
    "TensorProto": """1 dtype:DataType 2 tensor_shape:TensorShapeProto 3 version_number:int32 4 tensor_content:bytes
        5 float_val:[float] 6 double_val:[double] 7 int_val:[int32] 8 string_val:[bytes] 9 scomplex_val:[float]
        10 int64_val:[int64] 11 bool_val:[bool] 12 dcomplex_val:[double] 13 half_val:[int32]
        14 resource_handle_val:[ResourceHandleProto] 15 variant_val:[VariantTensorDataProto] 16 uint32_val:[uint32]
        17 uint64_val:[uint64] 18 float8_val:bytes""",
    "ResourceHandleProto": """1 device:string 2 container:string 3 name:string 4 hash_code:uint64
        5 maybe_type_name:string 6 dtypes_and_shapes:[DtypeAndShape]""",
    "DtypeAndShape": "1 dtype:DataType 2 shape:TensorShapeProto",
    "VariantTensorDataProto": "1 type_name:string 2 metadata:bytes 3 tensors:[TensorProto]",
    # Functions
    "FunctionDefLibrary": """1 function:[FunctionDef] 2 gradient:[GradientDef]
        3 registered_gradients:[RegisteredGradient]""",
    "FunctionDef": """1 signature:OpDef 3 node_def:[NodeDef] 4 ret:{string,string} 5 attr:{string,AttrValue}
        6 control_ret:{string,string} 7 arg_attr:{uint32,ArgAttrs} 8 resource_arg_unique_id:{uint32,uint32}""",
    "ArgAttrs": "1 attr:{string,AttrValue}",
    "GradientDef": "1 function_name:string 2 gradient_func:string",
    "RegisteredGradient": "1 gradient_func:string 2 registered_op_type:string",
    "OpDef": """1 name:string 2 input_arg:[ArgDef] 3 output_arg:[ArgDef] 4 attr:[AttrDef] 5 summary:string
        6 description:string 8 deprecation:OpDeprecation 16 is_aggregate:bool 17 is_stateful:bool 18 is_commutative:bool
        19 allows_uninitialized_input:bool 20 control_output:[string] 21 is_distributed_communication:bool""",
    "ArgDef": """1 name:string 2 description:string 3 type:DataType 4 type_attr:string 5 number_attr:string
        6 type_list_attr:string 7 handle_data:[DtypeAndShape] 16 is_ref:bool 17 experimental_full_type:FullTypeDef""",
    "AttrDef": """1 name:string 2 type:string 3 default_value:AttrValue 4 description:string 5 has_minimum:bool
        6 minimum:int64 7 allowed_values:AttrValue""",
    "OpDeprecation": "1 version:int32 2 explanation:string",
    # Checkpoints
    "CheckpointState": "1 model_checkpoint_path:string",
    "BundleHeaderProto": "1 num_shards:int32 2 endianness:int32 3 version:VersionDef",
    "BundleEntryProto": """1 dtype:DataType 2 shape:TensorShapeProto 3 shard_id:int32 4 offset:int64 5 size:int64
        6 crc32c:fixed32 7 slices:[TensorSliceProto]""",
    "TensorSliceProto": "1 extent:[Extent]",
    "Extent": "1 start:int64 2 length:int64?has_length",
    "SavedTensorSlices": "1 meta:SavedTensorSliceMeta 2 data:SavedSlice",
    "SavedTensorSliceMeta": "1 tensor:[SavedSliceMeta]",
    "SavedSliceMeta": "1 name:string 2 shape:TensorShapeProto 3 type:DataType",
    "SavedSlice": "1 name:string 2 slice:TensorSliceProto 3 data:TensorProto",
    # Models
    "SavedModel": "1 saved_model_schema_version:int64 2 meta_graphs:[MetaGraphDef]",
    "MetaGraphDef": """1 meta_info_def:MetaInfoDef 2 graph_def:GraphDef 3 saver_def:SaverDef
        4 collection_def:{string,CollectionDef} 5 signature_def:{string,SignatureDef}
        6 asset_file_def:[AssetFileDef] 7 object_graph_def:SavedObjectGraph""",
    "SavedObjectGraph": "1 nodes:[SavedObject] 2 concrete_functions:{string,SavedConcreteFunction}",
    "SavedObject": "12 captured_tensor:CapturedTensor",
    "CapturedTensor": "1 name:string",
    "SavedConcreteFunction": "2 bound_inputs:[int32] 4 output_signature:StructuredValue",
    "StructuredValue": "1 none_value:NoneValue?kind 51 list_value:Values?kind 52 tuple_value:Values?kind",
    "NoneValue": "",
    "Values": "1 values:[StructuredValue]",
    "MetaInfoDef": "2 stripped_op_list:OpList 4 tags:[string]",
    "OpList": "1 op:[OpDef]",
    "SaverDef": "1 filename_tensor_name:string 2 save_tensor_name:string 3 restore_op_name:string 7 version:int32",
    "VariableDef": """1 variable_name:string 2 initializer_name:string 3 snapshot_name:string 5 is_resource:bool
        7 trainable:bool""",
    "CollectionDef": "1 node_list:NodeList?kind 2 bytes_list:BytesList?kind 5 any_list:AnyList?kind",
    "AnyList": "1 value:[google.protobuf.Any]",
    "NodeList": "1 value:[string]",
    "SignatureDef": """1 inputs:{string,TensorInfo} 2 outputs:{string,TensorInfo} 3 method_name:string
        4 defaults:{string,TensorProto}""",
    "TensorInfo": """1 name:string?encoding 2 dtype:DataType 3 tensor_shape:TensorShapeProto
        4 coo_sparse:CooSparse?encoding 5 composite_tensor:CompositeTensor?encoding""",
    "CooSparse": "1 values_tensor_name:string 2 indices_tensor_name:string 3 dense_shape_tensor_name:string",
    "CompositeTensor": "2 components:[TensorInfo]",
    "AssetFileDef": "1 tensor_info:TensorInfo 2 filename:string",
    # Examples
    "Example": "1 features:Features",
    "SequenceExample": "1 context:Features 2 feature_lists:FeatureLists",
    "Features": "1 feature:{string,Feature}",
    "FeatureLists": "1 feature_list:{string,FeatureList}",
    "FeatureList": "1 feature:[Feature]",
    "Feature": "1 bytes_list:BytesList?kind 2 float_list:FloatList?kind 3 int64_list:Int64List?kind",
    "BytesList": "1 value:[bytes]",
    "FloatList": "1 value:[float]",
    "Int64List": "1 value:[int64]",
    # Logs
    "Event": """1 wall_time:double 2 step:int64 3 file_version:string?what 4 graph_def:bytes?what
        5 summary:Summary?what""",
    "Summary": "1 value:[Value]",
    "Value": "1 tag:string 2 simple_value:float?value 4 image:Image?value 5 histo:HistogramProto?value",
    "Image": "1 height:int32 2 width:int32 3 colorspace:int32 4 encoded_image_string:bytes",
    "HistogramProto": """1 min:double 2 max:double 3 num:double 4 sum:double 5 sum_squares:double
        6 bucket_limit:[double] 7 bucket:[double]""",
}

_FIELD = re.compile(r"(\d+) (\w+):(\[|\{(\w+),)?([\w.]+)[]}]?(?:\?(\w+))?")


def _add_field(owner: Message, number: int, name: str, kind: str) -> Message:
    field = owner.field.add(name=name, number=number, label="LABEL_OPTIONAL")
    if kind.islower():
        field.type = field.Type.Value(f"TYPE_{kind.upper()}")
    else:
        field.type, field.type_name = field.TYPE_ENUM if kind in ENUMS else field.TYPE_MESSAGE, kind
    return field


def _declare(owner: Message, fields: str) -> None:
    groups: dict[str, int] = {}
    for number, name, repeated, key, kind, group in _FIELD.findall(fields):
        if key:  # A map is a list of key and value pairs.
            entry = owner.nested_type.add(name=name.title().replace("_", "") + "Entry", options={"map_entry": True})
            _add_field(entry, 1, "key", key)
            _add_field(entry, 2, "value", kind)
            kind = entry.name
        field = _add_field(owner, int(number), name, kind)
        if repeated:
            field.label = field.LABEL_REPEATED
        if group:
            field.oneof_index = groups.setdefault(group, len(groups))
    for group in groups:
        owner.oneof_decl.add(name=f"{group}_case")


def _pool() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="tensorflow_hs.proto", package="tensorflow", syntax="proto3")
    for name, values in ENUMS.items():
        file.enum_type.add(name=name, value=[{"name": text, "number": number} for number, text in values.items()])
    for name, fields in SCHEMA.items():
        _declare(file.message_type.add(name=name), fields)
    file.dependency.append(any_pb2.DESCRIPTOR.name)
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(any_pb2.DESCRIPTOR.serialized_pb)
    pool.AddSerializedFile(file.SerializeToString())
    return pool


_POOL = _pool()
_CLASSES = {name: message_factory.GetMessageClass(_POOL.FindMessageTypeByName(f"tensorflow.{name}")) for name in SCHEMA}


def new(kind: str, /, **fields: object) -> Message:
    """A message of the named kind."""
    return _CLASSES[kind](**fields)


def parse(kind: str, data: bytes) -> Message:
    """The message that these bytes hold."""
    try:
        return _CLASSES[kind].FromString(data)
    except (message.DecodeError, UnicodeDecodeError) as error:
        raise FormatError(
            f"the bytes are not a binary {kind}: they are cut short, corrupt or something else."
        ) from error


def serialize(proto: Message) -> bytes:
    """The bytes of a message, which are the same each time."""
    try:
        data: bytes = proto.SerializeToString(deterministic=True)
    except (message.EncodeError, ValueError) as error:
        raise FormatError(f"the {proto.DESCRIPTOR.name} is past protobuf's limit of 2 GiB.") from error
    return data


def parse_text(kind: str, text: str, *, skip_unknown: bool = False) -> Message:
    """The message that this text spells out."""
    try:
        proto = text_format.Parse(text, new(kind), descriptor_pool=_POOL, allow_unknown_field=skip_unknown)
    except RecursionError:
        raise FormatError("the text is past protobuf's limit of 100 nested messages.") from None
    except (text_format.ParseError, ValueError) as error:
        reason = str(error)  # It quotes the line, which may hold a whole tensor.
        reason = reason if len(reason) < 300 else f"{reason[:150]} ... {reason[-150:]}"
        raise FormatError(f"the text is not a whole {kind}: {reason}") from None
    return parse(kind, serialize(proto))  # The binary parser is the one that enforces the limit on nesting.


def as_text(proto: Message) -> str:
    """The text of a message. It is an error if the text would lose a field."""
    known = type(proto)()
    known.CopyFrom(proto)
    known.DiscardUnknownFields()
    if known.ByteSize() != proto.ByteSize():
        raise FormatError("some fields are known only by number, so text would lose them. Write a binary .pb file.")
    return text_format.MessageToString(proto)


def has_misfit_fields(proto: Message) -> bool:
    """Whether a declared field came with another wire type: the sign of a message of another kind."""
    declared = proto.DESCRIPTOR.fields_by_number
    unknown: Any = unknown_fields.UnknownFieldSet(proto)
    return any(field.field_number in declared for field in unknown)
