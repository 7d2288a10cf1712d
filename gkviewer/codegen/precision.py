"""Finding the values of a kernel whose last bits cannot show in its results."""

from gkviewer.codegen.plan import LoopPlan
from gkviewer.ir.types import DType

_HALVES = (DType.F16, DType.BF16)
_SMOOTH = {"Add", "Sub", "Mul", "Neg", "Abs", "Square", "ReLU", "Identity", "Cast", "Tanh", "Erf", "Sigmoid"}
"""Operators that pass a small error on as a small error. Floor, a comparison, Sqrt or Exp can make it a large one."""


def ending_in_16_bits(plan: LoopPlan) -> set[int]:
    """The instructions whose results are always rounded to 16 bits, with only smooth arithmetic on the way.

    Such a value may be computed a few ulps of f32 off. In Floor(6 / 3), by contrast, the quotient must be exact.
    """
    exact = {store.value for store in plan.stores if plan.buffers[store.buffer].dtype not in _HALVES}
    for number in reversed(plan.needed):
        instruction = plan.instructions[number]
        if instruction.op == "Cast" and instruction.dtype in _HALVES:
            continue
        if number in exact or instruction.op not in _SMOOTH or not instruction.dtype.is_float:
            exact.update(instruction.args)
        elif instruction.op in ("Add", "Sub"):  # 1 - x / x is to be 0
            exact.update(arg for arg in instruction.args if plan.instructions[arg].op in ("Div", "Reciprocal"))
    return set(plan.needed) - exact
