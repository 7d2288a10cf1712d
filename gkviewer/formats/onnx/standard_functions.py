"""The bodies that the standard gives for its operators, for those that have no converter."""

from typing import Any

from gkviewer.formats.onnx.nodes import FileNode
from gkviewer.formats.onnx.values import schema, type_proto
from gkviewer.ir.types import ForeignType

_STANDARD_DOMAINS = ("", "ai.onnx.preview", "ai.onnx.preview.training")


def standard_function(node: FileNode) -> Any | None:
    """The FunctionProto that defines this node, if the standard has one for its attributes and input types."""
    if node.domain not in _STANDARD_DOMAINS or any(each and isinstance(each.type, ForeignType) for each in node.inputs):
        return None
    from onnx import defs  # which takes over a second, and most models never need

    try:
        definition = defs.get_schema(node.op_type, node.opset, node.domain)
        function = schema().FunctionProto.FromString(_serialised_body(definition, node))
    except (defs.SchemaError, ValueError, RuntimeError, TypeError):
        return None
    for attribute in definition.attributes.values():
        if attribute.default_value.type:
            function.attribute_proto.add().ParseFromString(attribute.default_value.SerializeToString())
    return function if function.node else None


def _serialised_body(definition: Any, node: FileNode) -> bytes:
    if definition.has_function:
        return bytes(definition.get_function_with_opset_version(_version(definition.function_opset_versions, node)))
    inputs = [f"input{position}" if source else "" for position, source in enumerate(node.inputs)]
    call = schema().NodeProto(op_type=node.op_type, domain=node.domain, input=inputs, output=node.outputs)
    for name, attribute in node.attributes.items():
        call.attribute.append(attribute)
        call.attribute[-1].name = name
    types = [type_proto(source.type).SerializeToString() if source else b"" for source in node.inputs]
    version = _version(definition.context_dependent_function_opset_versions, node)
    return bytes(definition.get_context_dependent_function_with_opset_version(version, call.SerializeToString(), types))


def _version(versions: list[int], node: FileNode) -> int:
    """The newest of a body's versions that the node's opset has, or else the oldest."""
    return max((version for version in versions if version <= node.opset), default=min(versions))
