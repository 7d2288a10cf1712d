"""Reading the SymPy text of a dynamic size, such as `Mul(Integer(32), Symbol('s27'))`. It is parsed, and never run."""

import ast
import warnings
from collections.abc import Callable
from functools import lru_cache, reduce

from gkviewer.ir import sizes
from gkviewer.ir.types import Dim

_MAX_LENGTH = 2000
_MAX_EXPONENT = 8


def _power(base: Dim, exponent: Dim) -> Dim:
    if isinstance(base, str) and isinstance(exponent, int) and 0 <= exponent <= _MAX_EXPONENT:
        return sizes.product(*[base] * exponent)
    return None


def _remainder(a: Dim, b: Dim) -> Dim:
    return sizes.difference(a, sizes.product(b, sizes.floor_quotient(a, b)))


_FUNCTIONS: dict[str, Callable[[Dim, Dim], Dim]] = {
    "Add": sizes.total,
    "Mul": sizes.product,
    "Pow": _power,
    "PowByNatural": _power,
    "FloorDiv": sizes.floor_quotient,
    "CleanDiv": sizes.floor_quotient,
    "Mod": _remainder,
    "PythonMod": _remainder,
    "Max": sizes.larger,
    "Min": sizes.smaller,
}


@lru_cache(maxsize=4096)
def parsed_size(text: str) -> Dim:
    """The size in our own spelling, or None if it has none."""
    if len(text) > _MAX_LENGTH:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return _size(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _size(node: ast.expr) -> Dim:
    match node:
        case ast.Call(ast.Name("Symbol"), [ast.Constant(str(name))]) if name.isidentifier():
            return name
        case ast.Call(ast.Name("Integer"), [ast.Constant(int(number))]):
            return int(number)
        case ast.Call(ast.Name("Integer"), [ast.UnaryOp(ast.USub(), ast.Constant(int(number)))]):
            return -number
        case ast.Call(ast.Name(function), [_, *_] as arguments) if function in _FUNCTIONS:
            return reduce(_FUNCTIONS[function], map(_size, arguments))
    return None
