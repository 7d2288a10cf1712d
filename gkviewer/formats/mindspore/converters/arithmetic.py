"""Elementwise arithmetic, comparisons and logic, also in place."""

from typing import Any

from gkviewer import ops
from gkviewer.formats.mindspore.context import NodeContext
from gkviewer.formats.mindspore.converters.registry import converter, namesakes, same_as
from gkviewer.formats.mindspore.converters.scalars import shape_of
from gkviewer.formats.mindspore.settings import dtype_of
from gkviewer.formats.mindspore.signatures import Number
from gkviewer.ir.types import DType, TensorType
from gkviewer.ops.composite import converted
from gkviewer.ops.operator import Expr, Operator
from gkviewer.ops.shapes import promote


def _as_result(node: NodeContext, *operands: Expr) -> list[Expr]:
    """The operands, in the result's dtype where MindSpore promotes them further than our operators would.

    It divides integers as floats, for example, and takes the sine of one.
    """
    if not all(isinstance(type_, TensorType) for type_ in (node.stated, *(x.type for x in operands))):
        return list(operands)
    wanted = node.result.dtype
    found = promote(x.dtype for x in operands)
    is_promoted = found != wanted and (not found.is_float or any(x.rank == 0 for x in operands))
    return [converted(x, wanted) for x in operands] if is_promoted else list(operands)


def _are_booleans(*operands: Expr) -> bool:
    return all(isinstance(x.type, TensorType) and x.dtype is DType.BOOL for x in operands)


def _unary(operator: Operator, names: str = "") -> None:
    @converter(names or operator.name)
    def convert(x: Expr, *, node: NodeContext) -> Expr:
        return operator(*_as_result(node, x))


def _binary(operator: Operator, names: str, in_place: str = "", on_booleans: Operator | None = None) -> None:
    def convert(x: Number, y: Number, *, node: NodeContext) -> Expr:
        return on_booleans(x, y) if on_booleans and _are_booleans(x, y) else operator(*_as_result(node, x, y))

    converter(names)(convert)
    converter(in_place, in_place=True)(convert)


def _rounding(operator: Operator) -> None:
    @converter(operator.name)
    def convert(x: Expr) -> Expr:
        return ops.Identity(x) if _is_integer(x) else operator(x)


def _is_integer(x: Expr) -> bool:
    return isinstance(x.type, TensorType) and not x.dtype.is_float


for _name in [
    "Abs",
    "Acosh",
    "Asin",
    "Asinh",
    "Atan",
    "Atanh",
    "Cos",
    "Cosh",
    "Digamma",
    "Erf",
    "Erfc",
    "Erfinv",
    "Exp",
    "Expm1",
    "Lgamma",
    "Log",
    "Log1p",
    "Neg",
    "Reciprocal",
    "Rsqrt",
    "Sign",
    "Sin",
    "Sinc",
    "Sinh",
    "Sqrt",
    "Square",
    "Tan",
]:
    _unary(ops.OPERATORS[_name])
_unary(ops.Acos, "ACos")
_unary(ops.Reciprocal, "Inv")
_unary(ops.BitwiseNot, "Invert")
_rounding(ops.Floor)
_rounding(ops.Ceil)
_rounding(ops.Trunc)

_binary(ops.Add, "Add TensorAdd", on_booleans=ops.Or)
_binary(ops.Sub, "Sub")
_binary(ops.Mul, "Mul Muls", "InplaceMul InplaceMuls", on_booleans=ops.And)
_binary(ops.Div, "Div Divs RealDiv", "InplaceDiv InplaceDivs")
_binary(ops.FloorDiv, "FloorDiv FloorDivScalar", "InplaceFloorDivide InplaceFloorDivides")
_binary(ops.TruncDiv, "TruncateDiv")
_binary(ops.Fmod, "Mod TruncateMod FmodTensor FmodScalar")
_binary(
    ops.Mod,
    "FloorMod RemainderTensorTensor RemainderTensorScalar RemainderScalarTensor",
    "InplaceRemainderTensorTensor InplaceRemainderTensorScalar",
)
_binary(ops.Pow, "Pow PowTensorScalar PowScalarTensor")
_binary(ops.Maximum, "Maximum", on_booleans=ops.Or)
_binary(ops.Minimum, "Minimum", on_booleans=ops.And)
_binary(ops.BitwiseAnd, "BitwiseAnd BitwiseAndTensor BitwiseAndScalar", on_booleans=ops.And)
_binary(ops.BitwiseOr, "BitwiseOr BitwiseOrTensor BitwiseOrScalar", on_booleans=ops.Or)
_binary(ops.BitwiseXor, "BitwiseXor BitwiseXorTensor BitwiseXorScalar", on_booleans=ops.Xor)
_binary(ops.ShiftLeft, "LeftShift")
_binary(ops.ShiftRight, "RightShift")
for _name in ("Atan2", "DivNoNan", "Heaviside", "Hypot", "SquaredDifference", "Xdivy", "Xlogy"):
    _binary(ops.OPERATORS[_name], _name)

same_as(ops.Equal, "Equal EqScalar", numbers=True)
same_as(ops.NotEqual, "NotEqual", numbers=True)
same_as(ops.Less, "Less LessScalar", numbers=True)
same_as(ops.Greater, "Greater", numbers=True)
same_as(ops.LessOrEqual, "LessEqual LessOrEqual", numbers=True)
same_as(ops.GreaterOrEqual, "GreaterEqual GreaterOrEqual GreaterEqualScalar", numbers=True)
same_as(ops.IsNaN, "IsNan")
namesakes("IsClose IsFinite IsInf NanToNum OnesLike Select ZerosLike")

same_as(ops.Clamp, "ClampScalar", low="min", high="max")
same_as(ops.Clamp, "InplaceClampScalar", in_place=True)
same_as(ops.Lerp, "Lerp LerpScalar", numbers=True)
same_as(ops.Addcmul, "Addcmul", numbers=True)
same_as(ops.Addcdiv, "Addcdiv", numbers=True)
same_as(ops.Logit, "Logit", epsilon="eps")
same_as(ops.LogitGrad, "LogitGrad", epsilon="eps")
same_as(ops.AcosGrad, "ACosGrad")
same_as(ops.ReciprocalGrad, "ReciprocalGrad InvGrad")
namesakes("AcoshGrad AsinGrad AsinhGrad AtanGrad RsqrtGrad SqrtGrad")
same_as(ops.Exp, "InplaceExp", in_place=True)


def _logic(operator: Operator, names: str) -> None:
    @converter(names)
    def convert(*operands: Expr) -> Expr:
        return operator(*(converted(x, DType.BOOL) if isinstance(x.type, TensorType) else x for x in operands))


_logic(ops.And, "LogicalAnd")
_logic(ops.Or, "LogicalOr")
_logic(ops.Xor, "LogicalXor")
_logic(ops.Not, "LogicalNot BoolNot")


@converter("AddExt AddScalar")
@converter("InplaceAddExt InplaceAddsExt", in_place=True)
def _add_scaled(x: Number, y: Number, alpha: float = 1, *, node: NodeContext) -> Expr:
    if _are_booleans(x, y) and alpha:
        return ops.Or(x, y)
    x, y = _as_result(node, x, y)
    return x + (y if alpha == 1 else y * alpha)


@converter("SubExt SubScalar")
@converter("InplaceSubExt InplaceSubScalar", in_place=True)
def _subtract_scaled(x: Number, y: Number, alpha: float = 1, *, node: NodeContext) -> Expr:
    x, y = _as_result(node, x, y)
    return x - (y if alpha == 1 else y * alpha)


@converter("DivMod DivMods")
@converter("InplaceDivMod InplaceDivMods", in_place=True)
def _rounded_division(x: Number, y: Number, rounding_mode: int | None = None, *, node: NodeContext) -> Expr:
    operator = {None: ops.Div, 1: ops.TruncDiv, 2: ops.FloorDiv}[rounding_mode]
    return operator(*_as_result(node, x, y))


@converter("ApproximateEqual")
def _is_near(x: Expr, y: Expr, *, tolerance: float = 1e-5) -> Expr:
    return ops.Less(ops.Abs(x - y), tolerance)


@converter("Round Rint")
def _round(x: Expr, decimals: int = 0) -> Expr:
    if decimals:
        return ops.RoundTo(x, decimals=decimals)
    return ops.Identity(x) if _is_integer(x) else ops.Round(x)


@converter("ClampTensor")
@converter("InplaceClampTensor", in_place=True)
def _clamp(x: Expr, low: Expr | None, high: Expr | None) -> Expr:
    if low and high:
        return ops.Clip(x, low, high)
    if low:
        return ops.Maximum(x, low)
    return ops.Minimum(x, high) if high else ops.Identity(x)


@converter("InplaceCopy InplaceFillScalar InplaceFillTensor", in_place=True)
def _overwrite(x: Expr, value: Number, non_blocking: bool = False, *, node: NodeContext) -> Expr:
    return node.call(ops.BroadcastTo, value, shape=shape_of(x))


same_as(ops.ZerosLike, "InplaceZero", in_place=True)


@converter("MaximumGrad MinimumGrad")
def _extreme_gradient(
    x: Expr, y: Expr, dy: Expr, grad_x: bool = True, grad_y: bool = True, *, node: NodeContext
) -> Expr:
    return ops.MaximumGrad(x, y, dy) if node.primitive == "MaximumGrad" else ops.MaximumGrad(-x, -y, dy)


@converter("AddN")
def _add_n(*terms: Expr) -> Expr:
    is_spread_out = isinstance(terms[0].type, TensorType)  # as the back end leaves it
    return ops.AddN(ops.MakeTuple(*terms) if is_spread_out else terms[0], broadcast=False)


@converter("Cast")
def _cast(x: Expr, dst_type: Any = None, *, node: NodeContext) -> Expr:
    # The back end leaves the target out, or spells it in words of its own.
    is_named = isinstance(dst_type, DType | int)
    return ops.Cast(x, to=dtype_of(dst_type) if is_named else node.result.dtype)
