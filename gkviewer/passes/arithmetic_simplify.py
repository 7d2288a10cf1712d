"""MindSpore's ArithmeticSimplify, for every dtype and any operand."""

from dataclasses import replace

import numpy as np

from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import DType, as_tensor
from gkviewer.ops.elementwise import Add, Identity, Mul, Pow
from gkviewer.ops.nn.activations import ScalarAdd, ScalarMul
from gkviewer.ops.nn.layers import ZerosLike
from gkviewer.ops.nn.optimisers import ApplyMomentum, Momentum
from gkviewer.ops.operator import Expr, constant
from gkviewer.ops.shapes import broadcast
from gkviewer.ops.structure import Load, MakeTuple
from gkviewer.rewrite.driver import Pass
from gkviewer.rewrite.guards import keeps_dtype, keeps_shape, no_alias_escape
from gkviewer.rewrite.patterns import ANYTHING, Var, about, all_equal, const, either
from gkviewer.rewrite.rules import Match, Refusal, guard, rule

x = Var("x")
zero = about(0, "zero")
one = about(1, "one")
c1 = const(name="c1")
c2 = const(name="c2")


@guard
def exact_constant(match: Match) -> Refusal | None:
    """The constant is exactly 0 or 1, not merely close to it."""
    name, value = ("zero", 0) if "zero" in match.bindings else ("one", 1)
    tensor = match[name].attrs["value"]
    if all_equal(tensor, value):
        return None
    elements = tensor.array()
    return Refusal(f"the constant is {elements[elements != value][0]!s}, not {value}", match[name])


@guard
def finite_operand(match: Match) -> Refusal | None:
    """x holds no Inf or NaN. Known only for integers and constants; fast math assumes it."""
    operand = match["x"]
    if not as_tensor(operand.type).dtype.is_float:
        return None
    if operand.op == "Const" and np.isfinite(operand.attrs["value"].array()).all():
        return None
    return Refusal(
        f"{operand.shown_name} may hold Inf or NaN, and either times 0 is NaN; fast math assumes not", operand
    )


finite_operand = replace(finite_operand, waived_by_fast_math=True)
_IDENTITY_GUARDS = [exact_constant, keeps_shape, keeps_dtype, no_alias_escape]


@rule(Add(x, zero), _IDENTITY_GUARDS)
def add_zero(x: Expr) -> Expr:
    """x + 0 → x"""
    return x


@rule(Mul(x, one), _IDENTITY_GUARDS)
def mul_one(match: Match, x: Expr) -> Expr:
    """x * 1 → x"""
    product = as_tensor(match.root.type)
    if x.op != "Const" or x.type == product or not product.is_static or not x.attrs["value"].is_available:
        return x
    # As in MindSpore, a constant is made anew in the product's shape and dtype, where it has the elements for that.
    elements = x.attrs["value"].array()
    if elements.size == 1:
        return constant(Tensor.filled(product, elements.reshape(())))
    fits = elements.size == product.size
    return constant(Tensor.of(elements.astype(product.dtype.numpy).reshape(product.dims))) if fits else x


@rule(ScalarAdd(zero, x), _IDENTITY_GUARDS)
def scalar_add_zero(x: Expr) -> Expr:
    """0 + x → x, for numbers that are not tensors"""
    return x


@rule(ScalarMul(one, x), _IDENTITY_GUARDS)
def scalar_mul_one(x: Expr) -> Expr:
    """1 * x → x, for numbers that are not tensors"""
    return x


@rule(ScalarMul(zero, x), [exact_constant, finite_operand, keeps_shape, keeps_dtype], numerics="fast-math")
def scalar_mul_zero(match: Match) -> Expr:
    """0 * x → 0, for numbers that are not tensors"""
    # MindSpore's zero is always an int32. The guard repairs that instead of refusing.
    return constant(0, DType.I32 if keeps_dtype.name in match.guards_off else as_tensor(match.root.type).dtype)


@guard
def zero_accumulator(match: Match) -> Refusal | None:
    """The accumulator is zero. Known only for a constant; fast math assumes it."""
    accumulator = match["accumulator"]
    if accumulator.op == "ZerosLike" or (accumulator.op == "Const" and all_equal(accumulator.attrs["value"], 0)):
        return None
    return Refusal(f"{accumulator.shown_name} may not be zero, and it moves the weight with no gradient", accumulator)


zero_accumulator = replace(zero_accumulator, waived_by_fast_math=True)


def _momentum_of_zeros() -> Expr:
    weight, accumulator, lr = map(Var, ("weight", "accumulator", "lr"))
    zeros = either(ZerosLike(ANYTHING), const(0))
    in_place = ApplyMomentum(weight, accumulator, lr, zeros, Var("momentum"), ANYTHING)
    return either(Momentum(zeros, accumulator, weight, lr), in_place)


def _alias_escapes(match: Match) -> Refusal | str | None:
    """ApplyMomentum's results were aliases all along, and become Loads in its place in the order."""
    assert no_alias_escape.check
    return None if match.root.op == "ApplyMomentum" else no_alias_escape.check(match)


@rule(
    _momentum_of_zeros(),
    [zero_accumulator, keeps_shape, keeps_dtype, replace(no_alias_escape, check=_alias_escapes)],
    numerics="fast-math",
)
def momentum_zero(match: Match, accumulator: Expr, weight: Expr, token: Expr) -> Expr:
    """Momentum or ApplyMomentum with a gradient of zeros → the weight and the accumulator as they are"""
    if match.root.op == "ApplyMomentum":
        return MakeTuple(Load(weight, token), Load(accumulator, token))
    return MakeTuple(weight, accumulator)


@rule(Pow(x, one), _IDENTITY_GUARDS)
def pow_one(x: Expr) -> Expr:
    """x ** 1 → x"""
    return x


@rule(Identity(x), [no_alias_escape])
def identity(x: Expr) -> Expr:
    """Identity(x) → x"""
    return x


def _product(first: Tensor, second: Tensor) -> Tensor | None:
    """c1 * c2, where that is no larger than the larger of them."""
    shape = broadcast(first.type.shape, second.type.shape)
    if first.type.dtype != second.type.dtype or shape not in (first.type.shape, second.type.shape):
        return None
    with np.errstate(all="ignore"):
        if first.uniform is not None and second.uniform is not None:
            scalar = first.type.dtype.numpy.type
            larger = first if first.type.shape == shape else second
            return Tensor.filled(larger.type, scalar(first.uniform) * scalar(second.uniform))
        return Tensor.of(np.asarray(first.array() * second.array()))


@guard
def same_dtypes(match: Match) -> Refusal | None:
    """x and both constants have one dtype."""
    dtypes = [as_tensor(match[name].type).dtype for name in ("x", "c1", "c2")]
    if len(set(dtypes)) > 1:
        return Refusal("x is {}, but the constants are {} and {}".format(*dtypes), match["c1"])
    return None


@guard
def fold_in_range(match: Match) -> Refusal | None:
    """c1 * c2 neither overflows nor underflows."""
    dtype = as_tensor(match["c1"].type).dtype
    if not dtype.is_float:
        return None
    tensors = (match[name].attrs["value"] for name in ("c1", "c2"))
    first, second = (np.asarray(t.array() if t.uniform is None else t.uniform, np.float64) for t in tensors)
    with np.errstate(all="ignore"):
        size = np.abs(first * second)
    low, high = dtype.normal_range
    if ((size > high) | ((size < low) & (first != 0) & (second != 0)) | np.isnan(size)).any():
        return Refusal(f"the product of the constants is outside the range of {dtype}", match["c1"])
    return None


@guard
def makes_progress(match: Match) -> Refusal | None:
    """The constants can be folded, or x is not a constant; otherwise the three would swap places for ever."""
    if match["x"].op == "Const" and not _product(match["c1"].attrs["value"], match["c2"].attrs["value"]):
        return Refusal("all three factors are constants that cannot be folded", match["x"])
    return None


@rule(
    Mul(c1, Mul(c2, x)),
    [same_dtypes, fold_in_range, makes_progress, keeps_shape, keeps_dtype, no_alias_escape],
    numerics="rounding",
)
def const_mul(match: Match, c1: Expr, c2: Expr, x: Expr) -> Expr:
    """c1 * (c2 * x) → x * (c1 * c2)"""
    product = _product(c1.attrs["value"], c2.attrs["value"])
    if product and keeps_shape.name in match.guards_off and x.tensor.is_static and product.type.size == x.tensor.size:
        product = Tensor.of(product.array().reshape(x.dims))  # MindSpore gives it x's shape, whatever its own
    return x * (constant(product) if product else c1 * c2)


PASS = Pass.of_rules(
    "arithmetic-simplify",
    "Removes arithmetic that does nothing, and joins constant factors.",
    [
        add_zero,
        scalar_add_zero,
        mul_one,
        scalar_mul_one,
        scalar_mul_zero,
        identity,
        const_mul,
        momentum_zero,
        pow_one,
    ],
)
