"""MindSpore's ArithmeticSimplify2: products with zero, which hold only for finite values."""

from gkviewer.ir.types import as_tensor
from gkviewer.ops.elementwise import Mul
from gkviewer.ops.nn.layers import ZerosLike
from gkviewer.ops.operator import Expr, constant
from gkviewer.passes import arithmetic_simplify
from gkviewer.passes.arithmetic_simplify import exact_constant, finite_operand, x, zero
from gkviewer.rewrite.driver import Driver, Pass
from gkviewer.rewrite.guards import keeps_shape
from gkviewer.rewrite.patterns import ANYTHING
from gkviewer.rewrite.rules import Match, guard, rule


@guard
def known_shape(match: Match) -> str | None:
    """The size of the product is known."""
    return None if as_tensor(match.root.type).is_static else f"the size of {match.root.type} is not known"


def _zeros_for(match: Match) -> Expr:
    product = as_tensor(match.root.type)
    return constant(0, product.dtype, product.shape)


@rule(Mul(x, zero), [exact_constant, finite_operand, known_shape, keeps_shape], numerics="fast-math")
def mul_zero(match: Match, zero: Expr) -> Expr:
    """x * 0 → 0"""
    # MindSpore returns the constant itself, whatever its shape. The guard repairs that instead of refusing.
    return zero if keeps_shape.name in match.guards_off else _zeros_for(match)


@rule(Mul(x, ZerosLike(ANYTHING)), [finite_operand, known_shape], numerics="fast-math")
def mul_zeros_like(match: Match) -> Expr:
    """x * ZerosLike(y) → 0"""
    return _zeros_for(match)


RULES = [mul_zero, mul_zeros_like]


def _run(driver: Driver) -> None:
    """A new zero gives the first simplifier more to do, as in y + x * 0, so the two then run together."""
    steps = len(driver.trace.steps)
    driver.apply_rules(RULES)
    if len(driver.trace.steps) > steps and driver.has_run(arithmetic_simplify.PASS):
        driver.apply_rules([*arithmetic_simplify.PASS.patterns, *RULES])
        driver.drop_repeated_declines()


PASS = Pass(
    "arithmetic-simplify-2",
    "Replaces products with zero, and repeats arithmetic-simplify on what that leaves. For floats it needs fast math.",
    _run,
    tuple(rule.info for rule in RULES),
    patterns=RULES,
)
