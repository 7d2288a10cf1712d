"""MindIR's types, tensors and attributes as our own."""

from typing import Any

from gkviewer.formats.onnx.values import DTYPES as ONNX_DTYPES
from gkviewer.formats.weights import Weights
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import TOKEN, UNKNOWN, DType, ForeignType, TensorType, TupleType, Type

DTYPES = {code: dtype for code, dtype in ONNX_DTYPES.items() if not dtype.is_narrow} | {17: DType.F64}
"""MindIR began as ONNX, and kept its numbers."""
_STRING = 8
_TENSORS = 19
_SEQUENCES = (20, 21)
_MONADS = (23, 24)
_SCALAR = 39
_ANY_RANK = -2
_FOREIGN = {8: "string", 14: "complex64", 15: "complex128"}


def text(raw: bytes) -> str:
    return raw.decode(errors="replace")


def tensor_type(proto: Any) -> Type:
    dims = proto.dims[:]
    if not proto.data_type or _ANY_RANK in dims:
        return UNKNOWN
    if proto.data_type not in DTYPES:
        return ForeignType(f"{_FOREIGN.get(proto.data_type, f'dtype {proto.data_type}')}{dims}")
    return TensorType(DTYPES[proto.data_type], tuple([None if dim < 0 else dim for dim in dims]))


def stated_type(attribute: Any) -> Type:
    if attribute.type in _SEQUENCES and attribute.seq_info.is_dyn_len:
        return UNKNOWN
    if attribute.type in _SEQUENCES:
        return TupleType(tuple(map(stated_type, attribute.values)))
    if attribute.type in _MONADS:
        return TOKEN
    if attribute.type == _SCALAR and attribute.tensors:  # which has one axis of size 0
        dtype = DTYPES.get(attribute.tensors[0].data_type)
        return TensorType(dtype, ()) if dtype else UNKNOWN
    if attribute.tensors:
        return tensor_type(attribute.tensors[0])
    return TensorType(DTYPES[attribute.type], ()) if attribute.type in DTYPES else UNKNOWN


def tensor_data(name: str, proto: Any, weights: Weights) -> Tensor | None:
    type_ = tensor_type(proto)
    if not isinstance(type_, TensorType):
        return None
    if proto.HasField("external_data"):
        place = proto.external_data
        return weights.external(name, type_, text(place.location), place.offset, place.length)
    return weights.embedded(name, type_, proto.raw_data) if proto.HasField("raw_data") else None


def attribute_value(name: str, attribute: Any, weights: Weights) -> Any:
    """A Python scalar, string or tuple; a Tensor; a DType; TOKEN; or None for what has no meaning here."""
    if attribute.type in _SEQUENCES:
        return tuple(attribute_value(name, item, weights) for item in attribute.values)
    if attribute.type in _MONADS:
        return TOKEN
    if attribute.type == _TENSORS and attribute.tensors:
        proto = attribute.tensors[0]
        return tensor_data(name, proto, weights) or DTYPES.get(proto.data_type)
    if attribute.HasField("functor"):
        functor = attribute.functor
        return text(functor.name), *(attribute_value(name, item, weights) for item in functor.values)
    # A lone scalar has a field of its own; within a tuple it is a list of one.
    if attribute.type == _STRING:
        return text(attribute.strings[0] if attribute.strings else attribute.s)
    dtype = DTYPES.get(attribute.type)
    if dtype is None:
        return None
    if dtype.is_float:
        return next(iter([*attribute.floats, *attribute.doubles]), attribute.d or attribute.f)
    number = attribute.ints[0] if attribute.ints else attribute.i
    return bool(number) if dtype is DType.BOOL else number
