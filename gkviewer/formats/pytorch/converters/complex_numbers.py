"""Operators on complex tensors. Each such tensor is held as real pairs, along an extra last axis of 2."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, TypeAlias

from gkviewer import ops
from gkviewer.formats.pytorch.context import Call, Scalar, Size, scalar
from gkviewer.formats.pytorch.converters import creation, indexing, pointwise  # noqa: F401 (their converters are reused)
from gkviewer.formats.pytorch.converters.layout import padded, permuted, swapped
from gkviewer.formats.pytorch.converters.registry import CONVERTERS, complex_converter
from gkviewer.ir.types import DType
from gkviewer.ops.composite import converted
from gkviewer.ops.operator import Expr, constant
from gkviewer.ops.shapes import axis_in
from gkviewer.support.errors import IllTyped

Number: TypeAlias = Scalar | complex
Parts: TypeAlias = tuple[Expr, Expr]
_AXIS_ARGUMENTS = ("dim", "dim0", "dim1", "dims", "start_dim", "end_dim")
_SIZE_ARGUMENTS = ("size", "shape")
_OPERANDS = ("x", "src", "tensors")


def part(pairs: Expr, index: int) -> Expr:
    """The real parts for 0, and the imaginary ones for 1."""
    return ops.Gather(pairs, constant(index, DType.I64), axis=pairs.rank - 1)


def conjugate(pairs: Expr) -> Expr:
    return _joined(part(pairs, 0), -part(pairs, 1))


def as_pairs(call: Call, value: Number) -> Expr:
    """An operand that may be real, or a Python number, as pairs in the result's precision."""
    if isinstance(value, Expr) and call.is_complex(value):
        return converted(value, call.dtype)
    return _joined(*_parts(call, value))


def _parts(call: Call, value: Number) -> Parts:
    if not isinstance(value, Expr):
        return constant(value.real, call.dtype), constant(value.imag, call.dtype)
    tensor = converted(value, call.dtype)
    return (part(tensor, 0), part(tensor, 1)) if call.is_complex(value) else (tensor, ops.ZerosLike(tensor))


def _joined(real: Expr, imaginary: Expr) -> Expr:
    return ops.Stack(real, imaginary, axis=real.rank)


def _from_polar(length: Expr, angle: Expr) -> Expr:
    return _joined(length * ops.Cos(angle), length * ops.Sin(angle))


def _is_real(call: Call, value: Number) -> bool:
    return not (call.is_complex(value) if isinstance(value, Expr) else isinstance(value, complex))


def _factor(call: Call, value: Any) -> Expr:
    """A real operand, shaped to scale both parts."""
    return ops.ExpandDims(scalar(value, call.dtype), axes=[-1])


def _for_pairs(call: Call, name: str, value: Any) -> Any:
    """One argument of an operator that treats both parts alike, with the axis of the pairs allowed for."""
    if name in _SIZE_ARGUMENTS:
        return [*value, 2]
    if isinstance(value, list):
        return [_for_pairs(call, name, item) for item in value]
    if name in _AXIS_ARGUMENTS and value is not None:
        return value - 1 if value < 0 else value
    return as_pairs(call, value) if name in _OPERANDS else value


def _as_for_reals(name: str) -> None:
    """Registers the converter for real tensors, to be called on the pairs."""
    real = CONVERTERS[name]

    @wraps(real.function)
    def convert(call: Call, **arguments: Any) -> Any:
        if not call.gives_complex:
            raise IllTyped("from complex to real values is not supported")
        return real(call, {key: _for_pairs(call, key, value) for key, value in arguments.items()})

    complex_converter(name, ignores=real.ignores, always_gets_call=True)(convert)


for _name in [
    *["alias", "contiguous", "detach", "lift_fresh", "resolve_conj", "resolve_neg", "clone", "lift_fresh_copy"],
    *["view.default", "_unsafe_view", "reshape", "flatten.using_ints", "unflatten.int", "unsqueeze", "squeeze"],
    *["transpose.int", "expand", "slice.Tensor", "narrow.default", "select.int", "unbind.int", "chunk", "split"],
    *["split_with_sizes", "cat.default", "stack", "flip", "index.Tensor", "index_select", "slice_scatter"],
    *["select_scatter", "copy", "zeros", "new_zeros", "neg"],
]:
    _as_for_reals(_name)

complex_converter("view_as_complex", "view_as_real")(lambda x: x)
complex_converter("real")(lambda x: part(x, 0))
complex_converter("imag")(lambda x: part(x, 1))
complex_converter("conj", "_conj", "conj_physical", "_conj_physical")(lambda x: conjugate(x))
complex_converter("abs")(lambda x: ops.Hypot(part(x, 0), part(x, 1)))
complex_converter("angle")(lambda x: ops.Atan2(part(x, 1), part(x, 0)))
complex_converter("polar")(lambda abs, angle: _from_polar(abs, angle))
complex_converter("complex")(lambda real, imag: _joined(real + ops.ZerosLike(imag), imag + ops.ZerosLike(real)))
complex_converter("permute")(lambda x, dims: permuted(x, [*(axis_in(dim, x.rank - 1) for dim in dims), -1]))
complex_converter("mT")(lambda x: swapped(x, -3, -2))
complex_converter("sym_size.int")(lambda call, x, dim: scalar(call.size(x, axis_in(dim, x.rank - 1)), DType.I64))


@complex_converter("to", "_to_copy", "type_as", ignores=["copy", "other"])
def _to(call: Call, x: Expr) -> Expr:
    """Converting to a real dtype drops the imaginary parts."""
    if call.gives_complex:
        return as_pairs(call, x)
    if not call.is_complex(x):
        return x
    return ops.Hypot(part(x, 0), part(x, 1)) if call.dtype is DType.BOOL else part(x, 0)


@complex_converter("full", "new_full", ignores=["x"])
def _full(call: Call, size: Sequence[Size], fill_value: Number) -> Expr:
    return call.apply(ops.BroadcastTo, as_pairs(call, fill_value), shape=[*size, 2])


complex_converter("full_like")(lambda call, x, fill_value: _full(call, _sizes(call, x), fill_value))
complex_converter("zeros_like")(lambda call, x: _full(call, _sizes(call, x), 0))
complex_converter("ones_like")(lambda call, x: _full(call, _sizes(call, x), 1))
complex_converter("scalar_tensor")(lambda call, s: as_pairs(call, s))


def _sizes(call: Call, x: Expr) -> list[Size]:
    """As PyTorch has them, without the axis of the pairs."""
    return call.sizes(x)[: x.rank - call.is_complex(x)]


@complex_converter("pad", "constant_pad_nd")
def _pad(call: Call, x: Expr, pad: Sequence[Size], value: Number | None = None, mode: str = "constant") -> Expr:
    if value:
        raise IllTyped("of complex values is supported only with zeros")
    return padded(call, x, [0, 0, *pad], mode=mode)


@complex_converter("where.self")
def _choose(call: Call, condition: Expr, x: Expr, other: Expr) -> Expr:
    return ops.Select(ops.ExpandDims(condition, axes=[-1]), as_pairs(call, x), as_pairs(call, other))


@complex_converter("exp")
def _exponential(x: Expr) -> Expr:
    return _from_polar(ops.Exp(part(x, 0)), part(x, 1))


@complex_converter("log")
def _logarithm(x: Expr) -> Expr:
    return _joined(ops.Log(ops.Hypot(part(x, 0), part(x, 1))), ops.Atan2(part(x, 1), part(x, 0)))


@complex_converter("pow")
def _power(call: Call, x: Number, exponent: Number) -> Expr:
    """In polar form, which for a real exponent also holds at 0."""
    if not _is_real(call, exponent):
        raise IllTyped("with a complex exponent is not supported")
    real, imaginary = _parts(call, x)
    power, _ = _parts(call, exponent)
    return _from_polar(ops.Pow(ops.Hypot(real, imaginary), power), ops.Atan2(imaginary, real) * power)


@complex_converter("add")
def _add(call: Call, x: Number, other: Number, alpha: Number = 1) -> Expr:
    return as_pairs(call, x) + _scaled(call, other, alpha)


@complex_converter("sub")
def _subtract(call: Call, x: Number, other: Number, alpha: Number = 1) -> Expr:
    return as_pairs(call, x) - _scaled(call, other, alpha)


def _scaled(call: Call, value: Number, alpha: Number) -> Expr:
    return as_pairs(call, value) if alpha == 1 else _multiply(call, value, alpha)


def _product(multiply: Callable[[Expr, Expr], Expr], left: Parts, right: Parts) -> Expr:
    """(a + bi)(c + di) = (ac - bd) + (ad + bc)i, for any product that is linear in both operands."""
    (a, b), (c, d) = left, right
    return _joined(multiply(a, c) - multiply(b, d), multiply(a, d) + multiply(b, c))


@complex_converter("mul")
def _multiply(call: Call, x: Number, other: Number) -> Expr:
    if _is_real(call, other):
        return as_pairs(call, x) * _factor(call, other)
    return _product(ops.Mul, _parts(call, x), _parts(call, other))


@complex_converter("div.Tensor", "div.Scalar")
def _divide(call: Call, x: Number, other: Number) -> Expr:
    """Dividing twice by the divisor's length avoids its square, which could overflow."""
    if _is_real(call, other):
        return as_pairs(call, x) / _factor(call, other)
    real, imaginary = _parts(call, other)
    length = ops.Hypot(real, imaginary)
    return _product(ops.Mul, _parts(call, x), (real / length, -imaginary / length)) / _factor(call, length)


complex_converter("matmul")(lambda call, x, other: _product(ops.MatMul, _parts(call, x), _parts(call, other)))
complex_converter("mm", "bmm")(lambda call, x, mat2: _product(ops.MatMul, _parts(call, x), _parts(call, mat2)))


@complex_converter("einsum", ignores=["path"])
def _einsum(call: Call, equation: str, tensors: Sequence[Expr]) -> Expr:
    if len(tensors) != 2:
        raise IllTyped("of complex tensors is supported only for two")
    left, right = (_parts(call, x) for x in tensors)
    return _product(lambda a, b: ops.Einsum(a, b, equation=equation), left, right)


def _reduction(operator: Callable[..., Expr], name: str) -> None:
    @complex_converter(name)
    def reduce(call: Call, x: Expr, dim: Sequence[int] | None = None, keepdim: bool = False) -> Expr:
        if not call.gives_complex:
            raise IllTyped("from complex to real values is not supported")
        pairs = as_pairs(call, x)
        axes = [axis_in(axis, pairs.rank - 1) for axis in dim or range(pairs.rank - 1)]
        return operator(pairs, axes=axes, keepdims=keepdim) if axes else ops.Identity(pairs)


_reduction(ops.ReduceSum, "sum")
_reduction(ops.ReduceMean, "mean")
