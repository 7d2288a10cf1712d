"""Nodes from their records, in the terms of this release's operators."""

from collections.abc import Mapping, Sequence
from typing import Any

from gkviewer.formats.gk.sealed_kernels import sealed_op_named_by
from gkviewer.ir.node import ForeignOp, Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import UNKNOWN, TupleType
from gkviewer.ops import OPERATORS
from gkviewer.ops.operator import Kind
from gkviewer.ops.structure import REFUSAL
from gkviewer.support.errors import IllTyped
from gkviewer.workspace.gkv import schema
from gkviewer.workspace.gkv.limits import Damaged, entry
from gkviewer.workspace.gkv.values import ValueReader

SAVED_AS = "saved as"
"""The attribute that keeps an operator which is opaque here, so that saving again gives it back."""
_NEEDED: dict[str, dict[str, type]] = {
    "Const": {"value": Tensor},
    "Function": {"target": str},
    "TupleGetItem": {"index": int},
    "Input": {"position": int},
    "Dynamic": {"op": str, "settings": tuple},
}
"""The attributes that are read just to show a node."""


class SavedNodeReader:
    """Turns records into nodes. An operator that this release lacks, or that has changed, becomes Opaque."""

    def __init__(self, values: ValueReader, texts: Sequence[str]) -> None:
        self._values = values
        self._texts = texts
        self._forms: dict[tuple[str, int, int], tuple[str, Mapping[str, Any]]] = {}

    def node(self, record: schema.Node) -> Node:
        key = record.op, record.attrs, len(record.inputs)
        if key not in self._forms:
            self._forms[key] = self._form(record)
        op, attrs = self._forms[key]
        type_ = entry(self._values.types, record.type, "type")
        if op == "Output" and not isinstance(type_, TupleType):
            raise Damaged(f"node {record.id} is an Output whose type is no tuple")
        return Node(
            id=record.id,
            op=op,
            inputs=record.inputs,
            type=type_,
            attrs=attrs,
            name=record.name,
            scope=entry(self._texts, record.scope, "text"),
            function=record.function,
            kernel=record.kernel,
            file_op=record.file_op if op == record.op else record.file_op or record.op,
            launch=record.launch,
            source=entry(self._texts, record.source, "text"),
            foreign=self._foreign(record.foreign) if record.foreign else None,
            sealed_op=sealed_op_named_by(record.kernel) if record.sealed_op is None else record.sealed_op or None,
        )

    def _foreign(self, record: schema.Foreign) -> ForeignOp:
        attrs = entry(self._values.attrs, record.attrs, "set of attributes")
        return ForeignOp(record.domain, record.op_type, record.opset, record.omitted_inputs, record.subgraphs, attrs)

    def _form(self, record: schema.Node) -> tuple[str, Mapping[str, Any]]:
        """The operator and attributes that a record has in this release."""
        attrs = entry(self._values.attrs, record.attrs, "set of attributes")
        if not _is_well_formed(record.op, len(record.inputs), attrs):
            raise Damaged(f"node {record.id} is no well-formed {record.op}")
        if record.op not in OPERATORS or (record.op == "Dynamic" and attrs["op"] not in OPERATORS):
            return "Opaque", {**attrs, SAVED_AS: record.op}
        if not _fits(record.op, len(record.inputs), attrs):
            return "Opaque", {
                **attrs,
                SAVED_AS: record.op,
                REFUSAL: f"it was saved in a form that {record.op} does not take here",
            }
        return record.op, attrs


def _fits(op: str, inputs: int, attrs: Mapping[str, Any]) -> bool:
    """Whether the operator takes these attributes and this many inputs.

    Types are not inferred again: a step may be ill-typed on purpose, and type rules may change.
    """
    operator = OPERATORS[op]
    try:
        operator.require_fitting([UNKNOWN] * inputs, {key: attrs[key] for key in attrs if key != "is_ref"})
    except IllTyped:
        return False
    return True


def _is_well_formed(op: str, inputs: int, attrs: Mapping[str, Any]) -> bool:
    """Whether the node has what is needed just to show it. That much of its form is part of the format."""
    if not op or not all(isinstance(attrs.get(key), kind) for key, kind in _NEEDED.get(op, {}).items()):
        return False
    if op == "Output":
        names = attrs.get("names")
        is_named = isinstance(names, tuple | list) and len(names) == inputs and all(type(n) is str for n in names)
        return (names is None or is_named) and _fits(op, inputs, attrs)
    if op in ("Const", "Parameter") and not isinstance(attrs.get("value"), Tensor if "value" in attrs else object):
        return False
    if op in OPERATORS and OPERATORS[op].kind is Kind.SOURCE:
        return not inputs
    return op not in OPERATORS or inputs >= OPERATORS[op].min_inputs
