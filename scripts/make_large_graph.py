"""Writes a transformer's training step as ONNX, with tiny tensors and about as many nodes as are asked for.

    .venv/bin/python scripts/make_large_graph.py 10000 large.onnx

The benchmarks of the window, of diffs and of saved work take such a file.
"""

import argparse
from pathlib import Path

import onnx
from kernel_benchmark.libraries import OnnxRecorder
from kernel_benchmark.transformer import training_step


def model_of(layers: int) -> onnx.ModelProto:
    return OnnxRecorder(training_step(batch=2, length=4, width=8, heads=2, layers=layers)).model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("nodes", type=int)
    parser.add_argument("output", type=Path)
    options = parser.parse_args()
    nodes_in_a_layer = len(model_of(2).graph.node) - len(model_of(1).graph.node)
    model = model_of(max(1, round(options.nodes / nodes_in_a_layer)))
    onnx.save(model, options.output)
    print(f"{options.output}: {len(model.graph.node):,} nodes")


if __name__ == "__main__":
    main()
