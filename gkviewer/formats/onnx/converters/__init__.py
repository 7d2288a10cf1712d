"""ONNX's operators in terms of ours, for opset 6 and later, one file for each family."""

from gkviewer.formats.onnx.converters import (  # noqa: F401
    onnxruntime_layers,
    quantised,
    selections,
    sequences,
    specialised,
    standard,
)
from gkviewer.formats.onnx.converters.registry import CONVERTERS as CONVERTERS
