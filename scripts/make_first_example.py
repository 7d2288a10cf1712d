"""Exports the training step that the window opens with no path, and takes its weights out to keep the file small.

The network is that of MindSpore's quick start, with Adam written out operator by operator.
Run it with a Python that has MindSpore: pip install mindspore==2.10.0. gkviewer is not needed.
"""

import tempfile
from itertools import pairwise
from pathlib import Path

import mindspore
import numpy as np
from mindspore import Tensor, nn, ops
from mindspore.train.mind_ir_pb2 import ModelProto

TARGET = Path(__file__).resolve().parents[1] / "resources" / "examples" / "mlp_train_adam.mindir"
WIDTHS = (784, 512, 512, 10)
BATCH_SIZE = 64


def constant(value: float) -> Tensor:
    return Tensor(np.array([value], np.float32))


def perceptron() -> nn.Cell:
    layers = []
    for inputs, outputs in pairwise(WIDTHS):
        layers += [nn.Dense(inputs, outputs), nn.ReLU()]
    return nn.SequentialCell(layers[:-1])


class TrainingStep(nn.Cell):
    """The loss, its gradients, and an Adam update of each parameter. The matrices decay, and the biases do not."""

    def __init__(self) -> None:
        super().__init__(auto_prefix=False)
        self.network = perceptron()
        self.loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True)
        self.weights = mindspore.ParameterTuple(self.network.trainable_params())
        self.first_moments = self.weights.clone("adam_m", "zeros")
        self.second_moments = self.weights.clone("adam_v", "zeros")
        self.loss_and_gradients = mindspore.value_and_grad(self.forward, None, self.weights)
        self.one = constant(1)
        self.beta1 = constant(0.9)
        self.beta2 = constant(0.999)
        self.epsilon = constant(1e-6)
        self.learning_rate = constant(1e-3)
        self.decay = constant(0.01)

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        return ops.ReduceMean()(self.loss(self.network(images), labels), 0)

    def update(self, weight: Tensor, m: Tensor, v: Tensor, gradient: Tensor) -> Tensor:
        next_m = self.beta1 * m + (self.one - self.beta1) * gradient
        next_v = self.beta2 * v + (self.one - self.beta2) * ops.square(gradient)
        step = next_m / (self.epsilon + ops.sqrt(next_v))
        if weight.ndim > 1:
            step = self.decay * weight + step
        next_weight = weight - self.learning_rate * step
        result = ops.depend(next_weight, ops.assign(weight, next_weight))
        result = ops.depend(result, ops.assign(m, next_m))
        return ops.depend(result, ops.assign(v, next_v))

    def construct(self, images: Tensor, labels: Tensor) -> Tensor:
        loss, gradients = self.loss_and_gradients(images, labels)
        updates = ()
        for n in range(len(self.weights)):
            updates += (self.update(self.weights[n], self.first_moments[n], self.second_moments[n], gradients[n]),)
        return ops.depend(loss, updates)


def exported() -> bytes:
    mindspore.set_context(mode=mindspore.GRAPH_MODE)
    images = Tensor(np.zeros((BATCH_SIZE, WIDTHS[0]), np.float32))
    labels = Tensor(np.zeros(BATCH_SIZE, np.int32))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / TARGET.name
        mindspore.export(TrainingStep().set_train(), images, labels, file_name=str(path), file_format="MINDIR")
        return path.read_bytes()


def without_weights(content: bytes) -> bytes:
    model = ModelProto.FromString(content)
    for parameter in model.graph.parameter:
        parameter.ClearField("raw_data")
    return model.SerializeToString()


if __name__ == "__main__":
    TARGET.write_bytes(without_weights(exported()))
