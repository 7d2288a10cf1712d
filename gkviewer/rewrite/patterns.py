"""Pattern variables, and the other parts that make an expression a pattern."""

from collections.abc import Callable, Iterable

import numpy as np

from gkviewer.ir.graph import Graph, post_order
from gkviewer.ir.node import Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import DType, TensorType
from gkviewer.ops.operator import Expr, subexpressions
from gkviewer.support.errors import GkError

_EPSILON = DType.F32.epsilon


class Var(Expr):
    """Matches any node, or any for which `where(graph, node)` holds. Every use must match the same value.

    `ops` promises that `where` holds for no other operators, so that a rule that starts here is not tried on them.
    """

    def __init__(self, name: str, where: Callable[[Graph, Node], bool] | None = None, ops: Iterable[str] = ()) -> None:
        if not isinstance(name, str):
            raise GkError(f"a pattern variable's name must be a string, not {name!r}")
        if where is not None and not callable(where):
            raise GkError(f"the condition of {name} must be a function of the graph and a node, not {where!r}")
        super().__init__("Var", is_pattern=True)
        self.name = name
        self.where = where
        self.ops = frozenset(ops)


class ConstantPattern(Var):
    """Matches a constant whose value passes `test`."""

    def __init__(self, name: str, test: Callable[[Tensor], bool], shown: str = "", wanted: str = "a constant") -> None:
        super().__init__(name, lambda graph, node: node.op == "Const" and test(node.attrs["value"]))
        self.shown = shown or name
        self.wanted = wanted


class Either(Expr):
    """Alternative spellings of one part of a pattern."""

    def __init__(self, choices: tuple[Expr, ...]) -> None:
        super().__init__("Either", choices, is_pattern=True)


class Named(Expr):
    """A part of a pattern whose node is bound to a name too. `unless` may say why a node of that form is no match."""

    def __init__(self, name: str, pattern: Expr, unless: Callable[[Graph, Node], str | None] | None = None) -> None:
        super().__init__("Named", (pattern,), is_pattern=True)
        self.name = name
        self.unless = unless


ANYTHING = Var("")
"""Matches any node, each time afresh."""
REST = Var("…")
"""As an operator's last argument, matches any further inputs, or none."""


def const(value: float | None = None, name: str = "") -> Expr:
    """A constant whose elements all equal `value`; with no value, any constant."""
    if value is None:
        return ConstantPattern(name, lambda tensor: True, name or "constant")
    if not isinstance(value, int | float | np.number):
        raise GkError(f"const takes a number, not {value!r}; write const(name=...) to match any constant")
    return ConstantPattern(name, lambda tensor: all_equal(tensor, value), str(value), f"the constant {value:g}")


def all_equal(tensor: Tensor, value: float) -> bool:
    """0.1 means the nearest value of the tensor's own dtype."""
    if tensor.type.dtype.is_float:
        value = float(Tensor.filled(TensorType(tensor.type.dtype, ()), value).array())
    if tensor.uniform is not None:
        return tensor.uniform == value
    return not tensor.in_file and tensor.type.size > 0 and bool((tensor.array() == value).all())


def about(value: float, name: str) -> Expr:
    """MindSpore's looser test: no element is further from `value` than f32's epsilon. NaN passes too."""

    def test(tensor: Tensor) -> bool:
        if tensor.uniform is not None:
            return not abs(tensor.uniform - value) > _EPSILON
        if tensor.type.size == 0 or tensor.in_file:
            return False
        return not (np.abs(np.asarray(tensor.array(), np.float64) - value) > _EPSILON).any()

    return ConstantPattern(name, test, wanted=f"the constant {value:g}")


def either(*choices: Expr) -> Expr:
    """The first of several spellings that matches."""
    return Either(choices)


def root_ops(pattern: Expr) -> frozenset[str] | None:
    """The operators that a pattern can start on. None: any."""
    if isinstance(pattern, Var):
        return None
    if isinstance(pattern, Either | Named):
        choices = [root_ops(choice) for choice in pattern.args]
        return None if None in choices else frozenset(op for ops in choices for op in ops or ())
    return frozenset([pattern.op])


def first_spelling(pattern: Expr) -> Expr:
    while isinstance(pattern, Either | Named):
        pattern = pattern.args[0]
    return pattern


def operators_in(patterns: Iterable[Expr]) -> list[Expr]:
    """The parts that stand for operators, each after its arguments. Of several spellings, the first counts."""
    parts = post_order(map(first_spelling, patterns), lambda part: map(first_spelling, part.args))
    return [part for part in parts if part.args]


def pattern_text(roots: tuple[Expr, ...]) -> str:
    """One line for each named part and each root. Of several spellings, the first is shown."""
    named = [expr for expr in subexpressions(roots) if isinstance(expr, Named)]
    lines = [f"{expr.name} = {part_text(expr.args[0])}" for expr in named]
    return "\n".join([*lines, *(part_text(root) for root in roots if root not in named)])


_INFIX = {"Add": ("+", 1), "Sub": ("-", 1), "Mul": ("*", 2), "Div": ("/", 2)}


def part_text(expr: Expr, binding: int = 0) -> str:
    """`binding` is how tightly the surroundings bind, which decides on brackets."""
    if isinstance(expr, ConstantPattern):
        return expr.shown
    if isinstance(expr, Var | Named):
        return expr.name or "_"
    if isinstance(expr, Either):
        return part_text(expr.args[0], binding)
    if expr.op == "Const":
        return f"{expr.attrs['value'].uniform:g}"
    if expr.op in _INFIX and len(expr.args) == 2:
        sign, level = _INFIX[expr.op]
        text = f"{part_text(expr.args[0], level)} {sign} {part_text(expr.args[1], level + 1)}"
        return f"({text})" if level < binding else text
    args = [part_text(arg) for arg in expr.args if not (arg is ANYTHING and expr.op in ("Load", "Assign", "AssignSub"))]
    if expr.op == "Load" and len(args) == 1:
        return args[0]
    return f"{expr.op}({', '.join([*args, *(f'{key}={value}' for key, value in expr.attrs.items())])})"
