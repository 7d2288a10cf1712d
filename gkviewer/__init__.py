"""A debugger for graph optimisation. docs/python.md describes the names that are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gkviewer.api import GkError, Var, compare, const, guard, load, optimize, rule, show

__all__ = ["GkError", "Var", "compare", "const", "guard", "load", "optimize", "rule", "show"]


def __getattr__(name: str) -> Any:
    # On first use, so that worker processes and `--help` load only what they need.
    if name not in __all__:
        raise AttributeError(f"module 'gkviewer' has no attribute {name!r}")
    return getattr(import_module("gkviewer.api"), name)
