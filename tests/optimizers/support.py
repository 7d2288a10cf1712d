"""Models with faults planted for outside optimisers, and an optimiser that plants its own."""

import os
import signal
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import parser

from gkviewer.onnx_writer.store import store_model
from gkviewer.optimizers.optimizer import Optimizer, Stage

EXAMPLE = Path(__file__).parents[2] / "resources" / "examples" / "fourth_power_norm.onnxtxt"
has_known_faults = pytest.mark.skipif(
    not onnxruntime.__version__.startswith("1.32."), reason="another onnxruntime may not have this fault"
)


def saved_text(text, path):
    onnx.save(parser.parse_model('<ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1]>' + text), path)
    return path


def sound_model(folder):
    """The example with a variance in all three of its blocks."""
    model = parser.parse_model(EXAMPLE.read_text().replace("centred2, four", "centred2, two"))
    onnx.save(model, folder / "sound.onnx")
    return folder / "sound.onnx"


def in_onnxruntime(model, inputs, level="ORT_DISABLE_ALL", disabled=()):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    return onnxruntime.InferenceSession(model, options, disabled_optimizers=set(disabled)).run(None, inputs)


def features(rows=8):
    return {"x": np.random.default_rng(0).normal(size=(rows, 4)).astype(np.float32)}


def with_operator(model, node_name, op_type):
    changed = onnx.ModelProto.FromString(model.SerializeToString())
    next(node for node in changed.graph.node if node.name == node_name).op_type = op_type
    return changed


class Careless(Optimizer):
    """Its second and third passes make the same wrong rewrite, so that switching one off does not help."""

    package = "tests"

    def __init__(self, choices=""):
        self.crashes = choices == "crash"

    def stages(self, model, switches):
        if self.crashes:
            os.kill(os.getpid(), signal.SIGSEGV)
        current = onnx.load(model)
        for name in ("idle", "first", "second"):
            if name != "idle" and switches.is_on(name):
                current = with_operator(current, "/block3/Relu", "Abs")
            yield Stage(
                name, store_model(onnx.ModelProto.FromString(current.SerializeToString())), switches.is_on(name)
            )
