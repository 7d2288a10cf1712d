"""What the installed onnx and onnxruntime packages say of an operator. Both are slow to import."""

from inspect import cleandoc
from typing import Any

from gkviewer.formats.onnx.facts import attribute_text
from gkviewer.formats.operator_doc import OperatorDoc, Port, Setting
from gkviewer.ir.file_facts import SchemaKey


def documentation_of(key: SchemaKey) -> OperatorDoc | None:
    """None for an operator that neither package defines."""
    schema = _standard_schema(key) or _onnxruntime_schema(key)
    if schema is None:
        return None
    return OperatorDoc(
        since_version=schema.since_version,
        text=cleandoc(schema.doc or ""),
        inputs=list(map(_port, schema.inputs)),
        outputs=list(map(_port, schema.outputs)),
        attributes={name: Setting(each.description, _default(each)) for name, each in schema.attributes.items()},
    )


def _standard_schema(key: SchemaKey) -> Any:
    from onnx import defs

    try:
        return defs.get_schema(key.op_type, key.opset, key.domain)
    except (defs.SchemaError, TypeError):  # the second for a version that is no C int
        return None


def _onnxruntime_schema(key: SchemaKey) -> Any:
    try:
        from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema
    except ImportError:  # it is not installed, or was built without them
        return None
    named = (each for each in get_all_operator_schema() if (each.domain, each.name) == (key.domain, key.op_type))
    in_force = (each for each in named if each.since_version <= key.opset)
    return max(in_force, key=lambda each: each.since_version, default=None)


def _port(parameter: Any) -> Port:
    return Port(parameter.name, parameter.description, parameter.option.name == "Variadic")


def _default(attribute: Any) -> str:
    proto = getattr(attribute, "default_value", None)  # onnxruntime's schemas give none
    return attribute_text(proto) if proto is not None and proto.type else ""
