"""Small ONNX models from the standard's text syntax, and onnxruntime as the judge of their values."""

import numpy as np
import onnx
import onnxruntime

from gkviewer.analysis.dataflow import leaf_types
from gkviewer.api import load, optimize
from gkviewer.formats.gk.reader import parse
from gkviewer.formats.gk.writer import to_text
from gkviewer.ir.types import DType, TensorType, compatible
from gkviewer.runtime.inputs.feeds import match_inputs
from tests.support import assert_results, run

HEADER = '<ir_version: 9, opset_import: ["" : 18, "my" : 1]>\n'
FUNCTION = '<domain: "my", opset_import: ["" : 18, "my" : 1]>\n'


def model_of(graph, *functions):
    return onnx.parser.parse_model(HEADER + graph + "".join(f"\n{FUNCTION}{function}" for function in functions))


def saved(model, folder):
    (path := folder / "model.onnx").write_bytes(
        (model_of(model) if isinstance(model, str) else model).SerializeToString()
    )
    return path


def by_onnxruntime(path, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    names = [f"out/{output.name}" for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def assert_agrees(path, inputs, device="numpy", expected=None):
    """As loaded and after the last pass, with sizes bound and not, and again from .gk text."""
    inputs = {name: np.asarray(value) for name, value in inputs.items()}
    graph, expected = load(path), expected or by_onnxruntime(path, inputs)
    sizes = match_inputs(graph, inputs).sizes
    traces = [optimize(graph), *([optimize(graph, dims=sizes)] if sizes else [])]
    assert [problem for trace in traces for problem in trace.problems] == []
    assert [record.failure for trace in traces for record in trace.passes if record.failure] == []
    steps = [graph, *(trace.graph_at() for trace in traces)]
    for step, where in [*((step, device) for step in steps), *((parse(to_text(step)), "numpy") for step in steps)]:
        results = run(step, where, inputs)
        assert_results(results, expected)
        for stated, (name, array) in zip(leaf_types(step.output.type), results.items(), strict=True):
            assert array.dtype == expected[name].dtype, name
            assert compatible(stated, TensorType(getattr(stated, "dtype", DType.F32), array.shape)), (name, stated)
