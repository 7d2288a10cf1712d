"""The outside optimisers by their names. Each is imported only when it is chosen."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from gkviewer.support.child import install_hint
from gkviewer.support.errors import GkError
from gkviewer.support.text import no_such

if TYPE_CHECKING:
    from gkviewer.optimizers.optimizer import Optimizer

OPTIMIZERS = {
    "onnxruntime": "gkviewer.optimizers.onnxruntime:OnnxRuntimeOptimizer",
    "onnxscript": "gkviewer.optimizers.onnxscript:OnnxScriptOptimizer",
    "onnxoptimizer": "gkviewer.optimizers.onnxoptimizer:OnnxOptimizer",
    "onnxslim": "gkviewer.optimizers.onnxslim:OnnxSlim",
}
OUR_OWN = "gkviewer"
"""The name that stands for our own passes."""
LOAD = "load"
"""The pass for onnxruntime's work that cannot be switched off, such as inlining, and casts around fp16 operators."""


def optimizer_named(text: str) -> Optimizer:
    """From a name, and perhaps a level after a colon."""
    name, _, choices = text.partition(":")
    if name not in OPTIMIZERS:
        raise GkError(no_such("optimizer", name, [OUR_OWN, *OPTIMIZERS]))
    optimizer: Optimizer = resolve_name(OPTIMIZERS[name])(choices)
    if command := install_hint(name):
        raise GkError(f"{name} is not installed; run: {command}")
    return optimizer
