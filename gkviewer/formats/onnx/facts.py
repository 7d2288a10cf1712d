"""An ONNX file's metadata and attributes as text, for showing."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from gkviewer.formats.onnx.scopes import opsets_of
from gkviewer.formats.onnx.values import dtype_name, plain_attribute, text
from gkviewer.ir.file_facts import SchemaKey, WrittenNode
from gkviewer.support.text import count

if TYPE_CHECKING:
    from gkviewer.formats.onnx.nodes import FileNode

_MOST_ITEMS = 40
_shared_key = cache(SchemaKey)
"""One object for each operator, which is then sent to the window once."""


def metadata_of(model: Any) -> dict[str, str]:
    opsets = (f"{domain or 'ai.onnx'} {version}" for domain, version in opsets_of(model).items())
    entries = {
        "Producer": f"{text(model.producer_name)} {text(model.producer_version)}".strip(),
        "Opsets": ", ".join(opsets),
        "IR version": str(model.ir_version or ""),
        "Graph": text(model.graph.name),
        "Domain": text(model.domain),
        "Version": str(model.model_version or ""),
        "Description": text(model.doc_string) or text(model.graph.doc_string),
    }
    for entry in model.metadata_props:
        key = text(entry.key)
        entries[f"{key} (metadata)" if key in entries else key] = text(entry.value)
    return {key: value for key, value in entries.items() if value}


def written_node(read: tuple["FileNode", Sequence[str]]) -> WrittenNode:
    """From a node, and the names of its inputs."""
    node, input_names = read
    return WrittenNode(
        sources=[source.id if source else None for source in node.inputs],
        inputs=input_names,
        outputs=node.outputs,
        attributes={name: attribute_text(proto) for name, proto in node.attributes.items()},
        schema=_shared_key(node.domain, node.op_type, node.opset),
    )


def attribute_text(proto: Any) -> str:
    value = plain_attribute(proto)
    if isinstance(value, tuple):
        more = [f"… {len(value):,} in all"] if len(value) > _MOST_ITEMS else []
        return f"[{', '.join([*map(_item_text, value[:_MOST_ITEMS]), *more])}]"
    if value is not None:
        return _item_text(value)
    if proto.HasField("t"):
        return f"a tensor, {dtype_name(proto.t.data_type)}{list(proto.t.dims)}"
    if proto.HasField("g"):
        return f"a graph of {count(len(proto.g.node), 'node')}"
    return str(proto.AttributeType.Name(proto.type)).lower().replace("_", " ")


def _item_text(value: float | str) -> str:
    """The file's floats have 32 bits, so 1e-05 is not written as 9.999999747378752e-06."""
    return str(np.float32(value)) if isinstance(value, float) else str(value)
