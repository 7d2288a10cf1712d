"""The fields of MindIR's protobuf messages that are read here."""

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# A star marks a repeated field. Text is read as bytes, since proto2 does not promise valid UTF-8.
_MESSAGES: dict[str, dict[int, str]] = {
    "Model": {
        1: "bytes ir_version",
        2: "bytes producer_name",
        5: "bytes model_version",
        7: "Graph graph",
        8: "Graph* functions",
        10: "bool little_endian",
        12: "Primitive* primitives",
    },
    "Graph": {1: "Node* node", 2: "bytes name", 3: "Tensor* parameter", 5: "Value* input", 6: "Value* output"},
    "Node": {1: "bytes* input", 2: "bytes* output", 4: "bytes op_type", 5: "Attribute* attribute", 7: "bytes domain"},
    "Primitive": {1: "bytes name", 2: "bytes op_type", 3: "Attribute* attribute"},
    "Value": {1: "bytes name", 2: "Tensor* tensor", 5: "Attribute attr_info"},
    "Tensor": {
        1: "int64* dims",
        2: "int32 data_type",
        7: "bytes name",
        9: "bytes raw_data",
        12: "ExternalData external_data",
        13: "bytes ref_key",
    },
    "ExternalData": {1: "bytes location", 2: "int64 offset", 3: "int64 length"},
    "Attribute": {
        1: "bytes name",
        2: "float f",
        3: "int64 i",
        4: "double d",
        5: "bytes s",
        8: "float* floats",
        9: "double* doubles",
        10: "int64* ints",
        11: "bytes* strings",
        12: "Tensor* tensors",
        16: "int32 type",
        17: "Attribute* values",
        18: "Sequence seq_info",
        19: "Functor functor",
    },
    "Sequence": {1: "bool is_dyn_len"},
    "Functor": {2: "bytes name", 3: "Attribute* values"},
}


@cache
def model_class() -> Any:
    Field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="mindir.proto", package="mindir", syntax="proto2")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for number, declaration in fields.items():
            kind, name = declaration.split()
            label = Field.LABEL_REPEATED if kind.endswith("*") else Field.LABEL_OPTIONAL
            field = message.field.add(name=name, number=number, label=label)
            kind = kind.rstrip("*")
            if kind in _MESSAGES:
                field.type = Field.TYPE_MESSAGE
                field.type_name = f".mindir.{kind}"
            else:
                field.type = getattr(Field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("mindir.Model"))
