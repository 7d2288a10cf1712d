"""ONNX's schema, types, tensors and attributes as our own."""

import math
import re
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

import numpy as np

from gkviewer.formats.weights import Weights, check_type
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import UNKNOWN, Dim, DType, ForeignType, TensorType, Type, shape_text
from gkviewer.support.errors import GkError, IllTyped

DTYPES = {
    1: DType.F32,
    2: DType.U8,
    3: DType.I8,
    4: DType.U16,
    5: DType.I16,
    6: DType.I32,
    7: DType.I64,
    9: DType.BOOL,
    10: DType.F16,
    11: DType.F64,
    12: DType.U32,
    13: DType.U64,
    16: DType.BF16,
    17: DType.F8E4M3,
    18: DType.F8E4M3UZ,
    19: DType.F8E5M2,
    20: DType.F8E5M2UZ,
    21: DType.U4,
    22: DType.I4,
    23: DType.F4E2M1,
    24: DType.F8E8M0,
    25: DType.U2,
    26: DType.I2,
}
DTYPE_CODES = {dtype: code for code, dtype in DTYPES.items()}
_FIELDS = {
    DType.F32: "float_data",
    DType.F64: "double_data",
    DType.I64: "int64_data",
    DType.U32: "uint64_data",
    DType.U64: "uint64_data",
}
OWN_FILE = "place in the model's own file"
"""The key of the note that `wire.py` leaves in place of a large tensor's bytes."""
_EXTERNAL = 1
_MAX_DENSE_ELEMENTS = 2**25


@cache
def schema() -> Any:
    """The onnx package's protobuf module, loaded by itself: importing the package takes well over a second."""
    package = find_spec("onnx")
    if package is None or package.origin is None:
        raise GkError("the onnx package is not installed; run: pip install onnx")
    spec = spec_from_file_location("onnx_ml_pb2", Path(package.origin).with_name("onnx_ml_pb2.py"))
    assert spec and spec.loader
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def text(value: str | bytes) -> str:
    """Protobuf hands a name over as bytes if it is not valid UTF-8."""
    return value if isinstance(value, str) else value.decode(errors="replace")


def texts(values: Any) -> list[str]:
    """Of a repeated field. Slicing one is several times quicker than iterating over it."""
    names: list[Any] = values[:]
    return list(map(text, names)) if bytes in map(type, names) else names


def dtype_name(code: int) -> str:
    names = schema().TensorProto.DataType
    return str(names.Name(code)).lower() if code in names.values() else f"dtype {code}"


def dtype_of(code: int) -> DType:
    if code not in DTYPES:
        raise IllTyped(f"{dtype_name(code)} values are not supported")
    return DTYPES[code]


def _typed(code: int, shape: tuple[Dim, ...]) -> Type:
    return TensorType(DTYPES[code], shape) if code in DTYPES else ForeignType(dtype_name(code) + shape_text(shape))


def _symbol(name: str) -> str | None:
    """Some converters write a placeholder for every unknown size, which does not make the sizes equal."""
    return None if name in ("", "?", "-1", "None") else name


def declared_type(proto: Any) -> Type:
    """Of a TypeProto."""
    kind = proto.WhichOneof("value")
    if kind == "optional_type":  # which must then be given
        return declared_type(proto.optional_type.elem_type)
    if kind != "tensor_type":
        return ForeignType(kind.removesuffix("_type")) if kind else UNKNOWN
    tensor = proto.tensor_type
    if not tensor.elem_type or (tensor.elem_type in DTYPES and not tensor.HasField("shape")):
        return UNKNOWN
    dims = (
        d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else _symbol(text(d.dim_param))
        for d in tensor.shape.dim
    )
    return _typed(tensor.elem_type, tuple(dims))


def type_proto(type_: Type) -> Any:
    """The reverse of `declared_type`, for a tensor. Any other type gives an empty TypeProto."""
    proto = schema().TypeProto()
    if isinstance(type_, TensorType):
        proto.tensor_type.elem_type = DTYPE_CODES[type_.dtype]
        proto.tensor_type.shape.SetInParent()
        for dim in type_.shape:
            field = {} if dim is None else {"dim_value" if isinstance(dim, int) else "dim_param": dim}
            proto.tensor_type.shape.dim.add(**field)
    return proto


def tensor_of(name: str, proto: Any, weights: Weights) -> Tensor | ForeignType:
    type_ = _typed(proto.data_type, tuple(proto.dims[:]))
    if not isinstance(type_, TensorType):
        return ForeignType(str(type_))
    place = {text(entry.key): text(entry.value) for entry in proto.external_data[:]}
    if OWN_FILE in place and (span := re.fullmatch(r"(\d{1,18}) (\d{1,18})", place[OWN_FILE])):
        return weights.in_own_file(name, type_, int(span[1]), int(span[2]))
    if proto.data_location == _EXTERNAL:
        if not place.get("location") or not all(place.get(key, "0").isdecimal() for key in ("offset", "length")):
            raise GkError(f"{name} does not say where its external data lies")
        length = int(place["length"][:30]) if "length" in place else None
        return weights.external(name, type_, place["location"], int(place.get("offset", "0")[:30]), length)
    if proto.HasField("raw_data"):
        return weights.embedded(name, type_, proto.raw_data)
    values = getattr(proto, _FIELDS.get(type_.dtype, "int32_data"))
    check_type(name, type_)
    if type_.dtype.is_narrow:  # each value is a byte of the raw form
        return Weights(None).embedded(name, type_, np.array(values, np.int32).astype(np.uint8).tobytes())
    if len(values) != type_.size:
        raise GkError(f"{name} is {type_}, but has {len(values):,} values")
    if type_.dtype is not type_.dtype.widened:  # 16-bit floats are stored as their bits
        return Tensor.of(np.array(values, np.int32).astype(np.uint16).view(type_.dtype.numpy).reshape(type_.dims))
    wide: np.dtype[Any] = np.dtype(np.float64 if type_.dtype.is_float else np.int64)
    if _FIELDS.get(type_.dtype) == "uint64_data":
        wide = np.dtype(np.uint64)
    return Tensor.of(np.array(values, wide).astype(type_.dtype.numpy).reshape(type_.dims))


def stripped_type(proto: Any) -> TensorType | None:
    """The type of a tensor that has elements but no data, as a tool that strips a model's weights leaves it."""
    if proto.raw_data or any(getattr(proto, field) for field in ("external_data", "int32_data", *_FIELDS.values())):
        return None
    type_ = _typed(proto.data_type, tuple(proto.dims[:]))
    return type_ if isinstance(type_, TensorType) and min(type_.dims, default=1) > 0 else None


def dense_of(name: str, sparse: Any, weights: Weights) -> Tensor | ForeignType:
    values, indices = (tensor_of(name, part, weights) for part in (sparse.values, sparse.indices))
    dims = tuple(sparse.dims)
    if isinstance(values, ForeignType) or isinstance(indices, ForeignType):
        return ForeignType(f"sparse{shape_text(dims)}")
    if math.prod(dims) > _MAX_DENSE_ELEMENTS:
        return ForeignType(f"sparse{shape_text(dims)}, over the limit of {_MAX_DENSE_ELEMENTS:,} elements")
    try:
        dense = np.zeros(dims, values.type.dtype.numpy)
        at = indices.array()
        dense.reshape(-1)[at if at.ndim == 1 else np.ravel_multi_index(tuple(at.T), dims)] = values.array()
    except (ValueError, IndexError, TypeError):
        raise GkError(f"the indices of the sparse tensor {name} do not fit it") from None
    return Tensor.of(dense)


def plain_attribute(proto: Any) -> Any:
    """A number, a string or a tuple of them. None for a tensor, a graph or a type."""
    kinds = schema().AttributeProto
    readers: dict[int, Callable[[], Any]] = {
        kinds.FLOAT: lambda: proto.f,
        kinds.INT: lambda: proto.i,
        kinds.STRING: lambda: text(proto.s),
        kinds.FLOATS: lambda: tuple(proto.floats),
        kinds.INTS: lambda: tuple(proto.ints),
        kinds.STRINGS: lambda: tuple(map(text, proto.strings)),
    }
    return readers[proto.type]() if proto.type in readers else None
