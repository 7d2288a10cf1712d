"""How the second graph holds a value, and the way between that form and real numbers."""

from functools import cached_property

import numpy as np

from gkviewer.analysis.interpreter import fold
from gkviewer.graph_diff.conversions import Scaling
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import Array, DType, TensorType
from gkviewer.ops.narrow import integer_range, is_narrow_float


class Storage:
    """A plain dtype, quantised integers, or floats that have been quantised and dequantised again."""

    def __init__(self, graph: Graph, dtype: DType, scaling: Scaling | None) -> None:
        self.dtype = dtype
        self.scaling = scaling
        self._operands: list[Tensor] = [graph[id].attrs["value"] for id in scaling.operands] if scaling else []

    @property
    def is_quantised_for_all(self) -> bool:
        """Whether a quantiser and a dequantiser stand between the value and all its readers, as in the QDQ format."""
        return self.scaling is not None and self.dtype.is_float

    @property
    def _holds_integers(self) -> bool:
        return self.scaling is not None and not self.dtype.is_float

    def real(self, held: Array) -> Array:
        """The numbers that an array of this form stands for, in f32 or wider."""
        if self._holds_integers:
            return self._dequantised(held)
        return held.astype(self.dtype.numpy, copy=False).astype(self.dtype.widened.numpy, copy=False)

    def held(self, real: Array) -> Array:
        """Real numbers as the second graph would hold them."""
        if self.scaling is None:
            return real.astype(self.dtype.numpy, copy=False)
        quantised = self._apply("QuantizeLinear", real, self.scaling.dtype)
        return quantised if self._holds_integers else self._dequantised(quantised).astype(self.dtype.numpy, copy=False)

    def nearest_operand(self, real: Array) -> Array:
        """Real numbers as exactly as an operator of the second graph can take them."""
        return self.held(real) if self._holds_integers else real

    def clipped(self, real: Array) -> int:
        """How many of these numbers are more than a step outside the quantiser's range."""
        if self._range is None:
            return 0
        low, high = self._range
        return int(np.count_nonzero((real < low) | (real > high)))

    @cached_property
    def _range(self) -> tuple[float, float] | None:
        """Widened by a step. With a scale for each channel, it is that of all together."""
        if self.scaling is None or is_narrow_float(self.scaling.dtype):
            return None
        scale, *zeros = (tensor.array().astype(np.float64).reshape(-1) for tensor in self._operands)
        zero = zeros[0] if zeros else 0
        low, high = integer_range(self.scaling.dtype)
        return float(np.min((low - 1 - zero) * scale)), float(np.max((high + 1 - zero) * scale))

    def _dequantised(self, quantised: Array) -> Array:
        return self._apply("DequantizeLinear", quantised, DType.F32)

    def _apply(self, op: str, array: Array, to: DType) -> Array:
        assert self.scaling
        tensors = [Tensor.of(np.asarray(array)), *self._operands]
        constants = [Node(id, "Const", (), tensor.type, {"value": tensor}) for id, tensor in enumerate(tensors)]
        attrs = {"to": to, "axis": self.scaling.axis, "block_size": self.scaling.block_size}
        node = Node(len(tensors), op, tuple(range(len(tensors))), TensorType(to, array.shape), attrs)
        return fold(node, constants)[0].array()
