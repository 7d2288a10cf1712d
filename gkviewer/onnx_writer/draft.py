"""The nodes and the weights of an ONNX model, as it is being written."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from onnx import NodeProto, helper, numpy_helper

from gkviewer.ir.tensor import Tensor
from gkviewer.support.errors import GkError

LEAST_OPSET = 21
"""A model gets a later one only if an operator or a dtype of it needs that."""
_OPSETS = {
    "Attention": 24, "BitCast": 26, "CumProd": 26, "RMSNormalization": 23, "RotaryEmbedding": 23, "TensorScatter": 24,
}  # fmt: skip
_DTYPE_OPSETS = {"float4_e2m1fn": 23, "float8_e8m0fnu": 24, "int2": 25, "uint2": 25}
_FILLED_ELEMENTS = 256
"""A larger tensor of one repeated value is written as the operator that fills it."""


class NoOnnxForm(GkError):
    """Something in the graph cannot be said in standard ONNX. Its text says what."""


class Draft:
    """Collects nodes under names that are unique in the whole model. All weights belong to the main graph."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        """Of the graph or the subgraph that is being written."""
        self.weights: dict[str, Tensor] = {}
        self.opsets = {"": LEAST_OPSET}
        self.stem = "value"
        """What new values and nodes are named after."""
        self._taken: dict[str, int] = {}
        self._constants: dict[Tensor, str] = {}

    def name(self, stem: str) -> str:
        """Takes a name that is still free: the stem, or else the stem with a number."""
        name = stem
        while name in self._taken:
            self._taken[stem] += 1
            name = f"{stem}_{self._taken[stem]}"
        self._taken[name] = 0
        return name

    def add(self, op_type: str, inputs: Sequence[str], outputs: int | Sequence[str], **attrs: Any) -> list[str]:
        """Adds a node, and returns its outputs' names. An attribute that is None or empty is left out."""
        names = [self.name(self.stem) for _ in range(outputs)] if isinstance(outputs, int) else list(outputs)
        given: dict[str, Any] = {key: int(value) if isinstance(value, bool) else value for key, value in attrs.items()}
        given = {key: value for key, value in given.items() if not (value is None or value in ((), []))}
        self.nodes.append(helper.make_node(op_type, inputs, names, name=next(filter(None, names), None), **given))
        if not attrs.get("domain"):
            self.need_opset(_OPSETS.get(op_type, 0))
        return names

    def need_opset(self, version: int) -> None:
        self.opsets[""] = max(self.opsets[""], version)

    def need_dtype(self, dtype: str) -> None:
        self.need_opset(_DTYPE_OPSETS.get(dtype, 0))

    def constant(self, tensor: Tensor, name: str = "") -> str:
        """The name of a value that holds this tensor."""
        self.need_dtype(tensor.type.dtype)
        is_repeated = not tensor.in_file and tensor.held_bytes <= tensor.type.dtype.itemsize
        if is_repeated and tensor.type.size > _FILLED_ELEMENTS:
            shape = self.constant(Tensor.of(np.array(tensor.type.dims, np.int64)))
            value = numpy_helper.from_array(np.array([tensor.array().flat[0]]))
            return self.add("ConstantOfShape", [shape], 1, value=value)[0]
        if tensor not in self._constants:
            self._constants[tensor] = self.name(name or f"{self.stem}_constant")
            self.weights[self._constants[tensor]] = tensor
        return self._constants[tensor]

    @contextmanager
    def subgraph(self) -> Iterator[list[NodeProto]]:
        """Within the block, nodes go to the list that it yields."""
        outer = self.nodes
        self.nodes = []
        try:
            yield self.nodes
        finally:
            self.nodes = outer
