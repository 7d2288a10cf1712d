"""The holes that turn an expression into a pattern."""

from collections.abc import Callable

import numpy as np

from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import TensorType
from gkviewer.ops.operator import Expr, subexpressions


class Var(Expr):
    """Matches any node, or any for which `where(graph, node)` holds. Every use must match the same value."""

    def __init__(self, name: str, where: Callable[[Graph, Node], bool] | None = None) -> None:
        super().__init__("Var", is_pattern=True)
        self.name = name
        self.where = where


class Constant(Var):
    """Matches a constant whose value passes `test`."""

    def __init__(self, name: str, test: Callable[[Tensor], bool], shown: str = "") -> None:
        super().__init__(name, lambda graph, node: node.op == "Const" and test(node.attrs["value"]))
        self.shown = shown or name


class Either(Expr):
    def __init__(self, choices: tuple[Expr, ...]) -> None:
        super().__init__("Either", choices, is_pattern=True)


class Named(Expr):
    """A part of a pattern whose node is bound to a name too."""

    def __init__(self, name: str, pattern: Expr) -> None:
        super().__init__("Named", (pattern,), is_pattern=True)
        self.name = name


ANYTHING = Var("")
"""Matches any node, each time afresh."""


def const(value: float | None = None, name: str = "") -> Expr:
    """A constant whose elements all equal `value`; with no value, any constant."""
    if value is None:
        return Constant(name, lambda tensor: True, name or "constant")
    return Constant(name, lambda tensor: all_equal(tensor, value), str(value))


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
        if tensor.type.size == 0 or (tensor.in_file and tensor.uniform is None):
            return False
        elements = np.asarray(tensor.array() if tensor.uniform is None else tensor.uniform, np.float64)
        return not (np.abs(elements - value) > np.finfo(np.float32).eps).any()

    return Constant(name, test)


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


def pattern_text(roots: tuple[Expr, ...]) -> str:
    """One line for each named part and each root. Of several spellings, the first is shown."""
    named = [expr for expr in subexpressions(roots) if isinstance(expr, Named)]
    return "\n".join([*(f"{expr.name} = {_text(expr.args[0])}" for expr in named), *map(_text, roots)])


_INFIX = {"Add": ("+", 1), "Sub": ("-", 1), "Mul": ("*", 2), "Div": ("/", 2)}


def _text(expr: Expr, binding: int = 0) -> str:
    """`binding` is how tightly the surroundings bind, which decides on brackets."""
    if isinstance(expr, Constant):
        return expr.shown
    if isinstance(expr, Var | Named):
        return expr.name or "_"
    if isinstance(expr, Either):
        return _text(expr.args[0], binding)
    if expr.op == "Const":
        return f"{expr.attrs['value'].uniform:g}"
    if expr.op in _INFIX and len(expr.args) == 2:
        sign, level = _INFIX[expr.op]
        text = f"{_text(expr.args[0], level)} {sign} {_text(expr.args[1], level + 1)}"
        return f"({text})" if level < binding else text
    args = [_text(arg) for arg in expr.args if not (arg is ANYTHING and expr.op in ("Load", "Assign"))]
    if expr.op == "Load" and len(args) == 1:
        return args[0]
    return f"{expr.op}({', '.join([*args, *(f'{key}={value}' for key, value in expr.attrs.items())])})"
