"""Finding the values of a kernel whose last bits cannot show in its results."""

from gkviewer.codegen.plan import LoopPlan
from gkviewer.ir.types import DType
from gkviewer.ops import OPERATORS

_HALVES = (DType.F16, DType.BF16)


def ending_in_16_bits(plan: LoopPlan) -> set[int]:
    """The instructions whose results are always rounded to 16 bits, with only smooth arithmetic on the way.

    Such a value may be computed a few ulps of f32 off. In Floor(6 / 3), by contrast, the quotient must be exact.
    """
    exact = {store.value for store in plan.stores if plan.buffers[store.buffer].dtype not in _HALVES}
    for number in reversed(plan.needed):
        instruction = plan.instructions[number]
        if instruction.op == "Cast" and instruction.dtype in _HALVES:
            continue
        is_smooth = instruction.op in OPERATORS and OPERATORS[instruction.op].smooth
        if number in exact or not is_smooth or not instruction.dtype.is_float:
            exact.update(instruction.args)
        elif instruction.op in ("Add", "Sub"):  # 1 - x / x is to be 0
            exact.update(arg for arg in instruction.args if plan.instructions[arg].op in ("Div", "Reciprocal"))
    return set(plan.needed) - exact
