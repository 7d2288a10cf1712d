"""Makes the small pair of models that the walk-through on fp16 uses. It needs onnxruntime.

The model is four gated feed-forward blocks with RMS normalisation, as in T5. As in a trained T5, one late block writes
values into a few channels of the residual stream that fp16 cannot hold.
"""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.transformers.float16 import convert_float_to_float16

EXAMPLES = Path(__file__).resolve().parents[1] / "resources" / "examples"
WIDTH = 16
HIDDEN = 32
LABELS = 10
BLOCKS = 4
LOUD_BLOCK = 2
LOUD_CHANNELS = [3, 11]


class Network:
    """Collects nodes and weights, and names them as PyTorch's exporter does."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self._random = np.random.default_rng(0)

    def node(self, scope: str, op: str, *inputs: str, **attrs: object) -> str:
        name = f"/{scope}/{op}"
        self.nodes.append(helper.make_node(op, inputs, [f"{name}_output"], name, **attrs))  # type: ignore[arg-type]
        return f"{name}_output"

    def constant(self, name: str, values: object) -> str:
        self.weights.append(numpy_helper.from_array(np.asarray(values, np.float32), name))
        return name

    def linear(self, scope: str, x: str, rows: int, columns: int, loud_gain: float = 1) -> str:
        weight = self._random.normal(size=(rows, columns)) / np.sqrt(rows)
        if loud_gain != 1:
            weight[:, LOUD_CHANNELS] *= loud_gain
        return self.node(scope, "MatMul", x, self.constant(f"{scope}.weight", weight))

    def norm(self, scope: str, x: str) -> str:
        squares = self.node(scope, "Pow", x, self.constant(f"{scope}.two", 2))
        mean = self.node(scope, "ReduceMean", squares, axes=[-1])
        root = self.node(scope, "Sqrt", self.node(scope, "Add", mean, self.constant(f"{scope}.eps", 1e-6)))
        return self.node(scope, "Div", x, root)

    def block(self, scope: str, x: str, loud_gain: float) -> str:
        normed = self.norm(f"{scope}/norm", x)
        gate = self.node(f"{scope}/gate", "Relu", self.linear(f"{scope}/gate", normed, WIDTH, HIDDEN))
        hidden = self.node(f"{scope}/up", "Mul", gate, self.linear(f"{scope}/up", normed, WIDTH, HIDDEN))
        return self.node(f"{scope}/down", "Add", x, self.linear(f"{scope}/down", hidden, HIDDEN, WIDTH, loud_gain))


def model() -> onnx.ModelProto:
    network = Network()
    x = "tokens"
    for number in range(BLOCKS):
        x = network.block(f"blocks.{number}", x, 100_000 if number == LOUD_BLOCK else 1)
    network.linear("head", network.norm("norm", x), WIDTH, LABELS)
    network.nodes[-1].output[0] = "logits"
    tokens = helper.make_tensor_value_info("tokens", TensorProto.FLOAT, [32, WIDTH])
    logits = helper.make_tensor_value_info("logits", TensorProto.FLOAT, [32, LABELS])
    graph = helper.make_graph(network.nodes, "gated_blocks", [tokens], [logits], network.weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def main() -> None:
    onnx.save(model(), EXAMPLES / "gated_blocks.onnx")
    onnx.save(convert_float_to_float16(model(), keep_io_types=True), EXAMPLES / "gated_blocks_fp16.onnx")


if __name__ == "__main__":
    main()
