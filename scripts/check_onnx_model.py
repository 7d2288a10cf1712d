"""Runs an ONNX model as loaded and after the last pass, on made-up inputs, against onnxruntime.

.venv/bin/python scripts/check_onnx_model.py MODEL [NAME=SIZE ...]
"""

import sys

import onnxruntime

import gkviewer
from gkviewer.backends.registry import open_device
from gkviewer.comparison.verdict import largest_difference
from gkviewer.runtime.inputs.feeds import prepare_feeds
from gkviewer.runtime.run import build


def main(path: str, *bindings: str) -> None:
    dims = {name: int(size) for name, size in (binding.split("=") for binding in bindings)}
    trace = gkviewer.optimize(gkviewer.load(path), dims=dims)
    device = open_device()
    feeds = prepare_feeds(trace.graph)
    arrays = feeds.by_id(trace.graph)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options)
    expected = session.run(None, {node.name: arrays[node.id] for node in trace.graph.of_op("Input")})
    for step in (0, "last"):
        results = build(trace.graph_at(step), feeds, device).run()
        pairs = zip(session.get_outputs(), expected, strict=True)
        error = max(largest_difference(results[f"out/{output.name}"], value) for output, value in pairs)
        print(f"step {step} on {device.name}: the largest error is {error:.1e}")


if __name__ == "__main__":
    main(*sys.argv[1:])
