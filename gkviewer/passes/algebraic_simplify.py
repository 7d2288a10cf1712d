"""Simplifies what expansion has brought to light, as MindSpore does inside its graph kernels."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import DType, as_tensor
from gkviewer.ops.elementwise import Add, Cast, Div, Mul, Neg, Pow, Rsqrt, Sqrt, Square, Sub
from gkviewer.ops.layout import Squeeze, Transpose
from gkviewer.ops.operator import Expr, constant
from gkviewer.ops.reductions import MatMul, ReduceSum
from gkviewer.ops.shapes import axes_in
from gkviewer.passes import arithmetic_simplify, arithmetic_simplify_2, cse
from gkviewer.rewrite.driver import MAX_SWEEPS, Driver, Pass
from gkviewer.rewrite.guards import keeps_dtype, keeps_shape, no_alias_escape, no_outside_users
from gkviewer.rewrite.patterns import ConstantPattern, Named, Var, const, either
from gkviewer.rewrite.rules import Match, Refusal, Rule, guard, rule

x, y = Var("x"), Var("y")
_KEEPS = [keeps_shape, keeps_dtype, no_alias_escape]


@guard
def keeps_bits(match: Match) -> Refusal | None:
    """The result is the same to the last bit. Known only for integers; fast math waives it."""
    if not as_tensor(match.root.type).dtype.is_float:
        return None
    return Refusal("in floats the two forms round differently, which only fast math allows")


keeps_bits = replace(keeps_bits, waived_by_fast_math=True)


def _number(name: str, test: Callable[[float, DType], bool], wanted: str) -> Expr:
    """A constant whose elements are all one number, which passes the test."""

    def fits(tensor: Tensor) -> bool:
        return tensor.uniform is not None and test(tensor.uniform, tensor.type.dtype)

    return ConstantPattern(name, fits, wanted=wanted)


def _all_plus_zero(tensor: Tensor) -> bool:
    """Subtracting -0.0 would turn an operand of -0.0 into 0.0."""
    return tensor.uniform == 0 and math.copysign(1, tensor.uniform) > 0


def _has_inverse(number: float, dtype: DType) -> bool:
    if not dtype.is_float or number == 0:
        return False
    low, high = dtype.normal_range
    return low <= abs(1 / number) <= high


def _is_power_of_two(number: float, dtype: DType) -> bool:
    return _has_inverse(number, dtype) and abs(math.frexp(number)[0]) == 0.5


def _inverse(divisor: Expr) -> Expr:
    return constant(1 / divisor.attrs["value"].uniform, divisor.dtype, divisor.shape)


@rule(Neg(Neg(x)), [no_alias_escape])
def double_negation(x: Expr) -> Expr:
    """-(-x) → x"""
    return x


@rule(Sub(x, ConstantPattern("", _all_plus_zero, "0", "the constant 0")), _KEEPS)
def sub_zero(x: Expr) -> Expr:
    """x - 0 → x"""
    return x


@rule(Div(x, const(1)), _KEEPS)
def div_one(x: Expr) -> Expr:
    """x / 1 → x"""
    return x


@rule(Pow(x, const(2)), _KEEPS)
def pow_two(x: Expr) -> Expr:
    """x ** 2 → Square(x)"""
    return Square(x)


@rule(Div(x, _number("c", _is_power_of_two, "a power of two")), _KEEPS)
def div_power_of_two(x: Expr, c: Expr) -> Expr:
    """x / 4 → x * 0.25"""
    return x * _inverse(c)


def _loses_bits(graph: Graph, cast: Node) -> str | None:
    source = as_tensor(graph[cast.inputs[0]].type).dtype
    target = as_tensor(cast.type).dtype
    widens = source.is_float and target.is_float and target.itemsize > source.itemsize
    return None if widens else f"{cast.shown_name} converts {source} to {target}, which is not a wider float"


@rule(Cast(Named("wide", Cast(x), unless=_loses_bits)), [no_alias_escape])
def skip_widening(match: Match, x: Expr) -> Expr:
    """A Cast of a float that was just widened → one Cast, or none"""
    return x if x.type == match.root.type else Cast(x, **match.root.attrs)


def _moves_other_axes(graph: Graph, transpose: Node) -> str | None:
    rank = as_tensor(transpose.type).rank
    order = [axis % rank for axis in transpose.attrs["perm"] or range(rank)[::-1]]
    swaps_last_two = rank >= 2 and order == [*range(rank - 2), rank - 1, rank - 2]
    return None if swaps_last_two else f"{transpose.shown_name} does not just swap the last two axes"


_FLIPPED_X = Named("left", Transpose(x), unless=_moves_other_axes)
_FLIPPED_Y = Named("right", Transpose(y), unless=_moves_other_axes)


@rule(either(MatMul(_FLIPPED_X, y), MatMul(x, _FLIPPED_Y)), [no_alias_escape], numerics="rounding")
def transpose_in_matmul(match: Match, x: Expr, y: Expr) -> Expr:
    """A MatMul of a Transpose → a MatMul that reads its operand transposed"""
    flag = "transpose_a" if "left" in match.bindings else "transpose_b"
    return MatMul(x, y, **{**match.root.attrs, flag: not match.root.attrs[flag]})


_INEXACT = [keeps_bits, *_KEEPS]


@rule(Div(x, _number("c", _has_inverse, "a float with an inverse")), _INEXACT, numerics="fast-math")
def div_constant(x: Expr, c: Expr) -> Expr:
    """x / c → x * (1 / c)"""
    return x * _inverse(c)


@rule(Div(x, Sqrt(y)), [no_outside_users, *_INEXACT], numerics="fast-math")
def div_sqrt(x: Expr, y: Expr) -> Expr:
    """x / Sqrt(y) → x * Rsqrt(y)"""
    return x * Rsqrt(y)


@rule(either(Mul(Sqrt(x), Sqrt(x)), Square(Sqrt(x))), _INEXACT, numerics="fast-math")
def square_of_sqrt(x: Expr) -> Expr:
    """Sqrt(x) * Sqrt(x) → x"""
    return x


def _sum_of_constants(match: Match) -> Tensor:
    first, second = (match[name].attrs["value"] for name in ("c1", "c2"))
    scalar = first.type.dtype.numpy.type
    with np.errstate(all="ignore"):
        return Tensor.filled(first.type, scalar(first.uniform) + scalar(second.uniform))


@guard
def sum_in_range(match: Match) -> Refusal | None:
    """c1 + c2 is finite."""
    if np.isfinite(_sum_of_constants(match).uniform or 0):
        return None
    return Refusal(f"the sum of the constants is outside the range of {as_tensor(match['c1'].type).dtype}", match["c1"])


_C1, _C2 = (_number(name, lambda number, dtype: dtype is not DType.BOOL, "one number") for name in ("c1", "c2"))


@rule(Add(Add(x, _C1), _C2), [arithmetic_simplify.same_dtypes, sum_in_range, *_INEXACT], numerics="fast-math")
def const_add(match: Match, x: Expr) -> Expr:
    """(x + c1) + c2 → x + (c1 + c2)"""
    return x + constant(_sum_of_constants(match))


@rule(ReduceSum(Named("inner", ReduceSum(x))), [no_outside_users, *_INEXACT], numerics="fast-math")
def join_sums(match: Match, x: Expr) -> Expr:
    """A sum of a sum → one"""
    inner, outer = match["inner"].attrs, match.root.attrs
    first = axes_in(inner["axes"], x.rank)
    left = [axis for axis in range(x.rank) if inner["keepdims"] or axis not in first]
    second = [left[axis] for axis in axes_in(outer["axes"], len(left))]
    total = ReduceSum(x, axes=sorted({*first, *second}), keepdims=True)
    dropped = {*(() if inner["keepdims"] else first), *(() if outer["keepdims"] else second)}
    return Squeeze(total, axes=sorted(dropped)) if dropped else total


RULES = [
    double_negation,
    sub_zero,
    div_one,
    pow_two,
    div_power_of_two,
    skip_widening,
    transpose_in_matmul,
    div_constant,
    div_sqrt,
    square_of_sqrt,
    const_add,
    join_sums,
]
_REPEATED = (arithmetic_simplify.PASS, arithmetic_simplify_2.PASS)


def _repeated_rules(driver: Driver) -> list[Rule]:
    """Those of the earlier simplifiers that ran. One that regroups an expansion's arithmetic needs fast math."""
    rules = [rule for pass_ in _REPEATED if driver.has_run(pass_) for rule in pass_.patterns]
    return [rule for rule in rules if rule.info.numerics != "rounding" or driver.trace.options.fast_math]


def _spared(graph: Graph) -> set[int]:
    """FusedAdam's expansion, and the arithmetic on Iota with which windows and padding are written.

    A kernel works out such indices as it goes. Shared between two kernels, they would have to be stored.
    """
    indices = set[int]()
    for node in graph.order():
        operands = [id for id in node.inputs if graph[id].op != "Const"]
        if node.op == "Iota" or (operands and indices.issuperset(operands)):
            indices.add(node.id)
    return indices | {node.id for node in graph.nodes.values() if node.sealed_op}


def _run(driver: Driver) -> None:
    rules = [*_repeated_rules(driver), *RULES]
    spared = _spared(driver.graph)
    for _ in range(MAX_SWEEPS):
        driver.apply_rules(rules, spared)
        steps = len(driver.trace.steps)
        if driver.has_run(cse.PASS):
            cse.merge_duplicates(driver, spared)
        if len(driver.trace.steps) == steps:
            break
    driver.drop_repeated_declines()


PASS = Pass(
    "algebraic-simplify",
    "Simplifies the expanded graph, and repeats the earlier simplifiers and cse if they are on, until nothing changes.",
    _run,
    tuple(rule.info for rule in RULES),
    # Attention's Transposes move other axes by design, and are no near misses.
    patterns=[rule for rule in RULES if rule is not transpose_in_matmul],
)
