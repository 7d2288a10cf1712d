"""Sizes, and Python's arithmetic on numbers that only a run tells. Each such number is a tensor of rank 0 here."""

from functools import reduce

from gkviewer import ops
from gkviewer.formats.pytorch.context import Call, Scalar, scalar
from gkviewer.formats.pytorch.converters.registry import converter
from gkviewer.ir.sizes import is_never_negative
from gkviewer.ir.types import DType
from gkviewer.ops.operator import Expr, Operator, Ref, constant
from gkviewer.support.errors import IllTyped


def _in_result_dtype(operator: Operator, name: str) -> None:
    converter(name)(lambda call, a, b: operator(scalar(a, call.dtype), scalar(b, call.dtype)))


def _comparison(operator: Operator, name: str) -> None:
    @converter(f"_operator.{name}")
    def compare(a: Scalar, b: Scalar) -> Expr:
        has_float = any(x.dtype.is_float if isinstance(x, Expr) else isinstance(x, float) for x in (a, b))
        dtype = DType.F64 if has_float else DType.I64
        return operator(scalar(a, dtype), scalar(b, dtype))


_in_result_dtype(ops.Add, "_operator.add")
_in_result_dtype(ops.Sub, "_operator.sub")
_in_result_dtype(ops.Mul, "_operator.mul")
_in_result_dtype(ops.Div, "_operator.truediv")
_in_result_dtype(ops.Mod, "_operator.mod")
_in_result_dtype(ops.Pow, "_operator.pow")
_in_result_dtype(ops.ShiftLeft, "_operator.lshift")
_in_result_dtype(ops.ShiftRight, "_operator.rshift")
_in_result_dtype(ops.Maximum, "torch.sym_max")
_in_result_dtype(ops.Minimum, "torch.sym_min")
_comparison(ops.Equal, "eq")
_comparison(ops.NotEqual, "ne")
_comparison(ops.Less, "lt")
_comparison(ops.LessOrEqual, "le")
_comparison(ops.Greater, "gt")
_comparison(ops.GreaterOrEqual, "ge")

converter("_operator.neg")(lambda a: -a)
converter("_operator.and_")(lambda call, a, b: (ops.And if call.dtype is DType.BOOL else ops.BitwiseAnd)(a, b))
converter("_operator.or_")(lambda call, a, b: (ops.Or if call.dtype is DType.BOOL else ops.BitwiseOr)(a, b))
converter("torch.sym_not")(lambda a: ops.Not(a))
converter("torch.sym_ite")(lambda call, a, b, c: ops.Select(a, scalar(b, call.dtype), scalar(c, call.dtype)))
converter("torch.sym_sqrt", "torch._sym_sqrt")(lambda a: ops.Sqrt(scalar(a, DType.F64)))
# Every result is converted to its stated dtype, which is all that these do.
converter("_operator.pos", "math.trunc", "torch.sym_int", "torch.sym_float")(lambda a: a)


@converter("_operator.floordiv")
def _floor_divide(call: Call, a: Scalar, b: Scalar) -> Expr:
    """Shape inference follows Div, which is the same for sizes."""
    operator = ops.Div if _is_size(call, a) and _is_size(call, b) else ops.FloorDiv
    return operator(scalar(a, call.dtype), scalar(b, call.dtype))


def _is_size(call: Call, value: Scalar) -> bool:
    if not isinstance(value, Ref):
        return isinstance(value, int) and value >= 0
    known = call.emitter.builder.inference.contents(value.node)
    return value.dtype is DType.I64 and known is not None and is_never_negative(known.item())


converter("item", "_local_scalar_dense")(lambda x: ops.Reshape(x, shape=[]))
converter("sym_size.int")(lambda call, x, dim: scalar(call.size(x, dim), DType.I64))
converter("sym_numel")(lambda x: ops.Size(x))


@converter("sym_stride.int")
def _stride(call: Call, x: Expr, dim: int) -> Expr:
    """In a tensor without gaps, it is the product of the sizes of the axes that lie further in."""
    place = call.layout
    if x.tensor.is_static:
        return constant(place.strides[dim], DType.I64)
    if not place.is_dense:
        raise IllTyped("of a dynamic tensor with gaps in its storage is not supported")
    order = place.axes_in_memory
    inner = order[order.index(dim % x.rank) + 1 :]
    return reduce(ops.Mul, (scalar(call.size(x, axis), DType.I64) for axis in inner), constant(1, DType.I64))


@converter("sym_storage_offset")
def _offset(call: Call, x: Expr) -> Expr:
    if call.layout.offset and not x.tensor.is_static:
        raise IllTyped("of a dynamic view is not supported")
    return constant(call.layout.offset, DType.I64)


converter("sym_is_contiguous")(lambda call, x: constant(call.layout.is_contiguous, DType.BOOL))
