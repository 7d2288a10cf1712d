"""A debugger for graph optimisation. docs/python.md describes the names that are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gkviewer.api import (
        GkError,
        Var,
        bisect,
        compare,
        const,
        diff,
        guard,
        layers,
        load,
        optimize,
        rule,
        run,
        save,
        show,
        why,
    )
    from gkviewer.api import open as open

__all__ = [
    "GkError",
    "Var",
    "bisect",
    "compare",
    "const",
    "diff",
    "guard",
    "layers",
    "load",
    "optimize",
    "rule",
    "run",
    "save",
    "show",
    "why",
]
_PUBLIC = (*__all__, "open")
"""`from gkviewer import *` leaves `open` out, since it would hide Python's own."""


def __getattr__(name: str) -> Any:
    # On first use, so that worker processes and `--help` load only what they need.
    if name not in _PUBLIC:
        raise AttributeError(f"module 'gkviewer' has no attribute {name!r}")
    return getattr(import_module("gkviewer.api"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_PUBLIC})
