"""The nodes that only change how a value is held: Casts between floats, quantisers and dequantisers."""

from enum import StrEnum
from typing import NamedTuple

from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import DType, TensorType
from gkviewer.ops.operator import Kind, underlying_operator

FLOAT_FORMS = {
    "MatMulInteger": "MatMul",
    "QLinearMatMul": "MatMul",
    "QLinearGemm": "MatMul",
    "ConvInteger": "Conv",
    "QLinearConv": "Conv",
    "DynamicQuantizeLSTM": "Recurrent",
}
"""The operators that compute on quantised values, each with the one that it stands for."""
WITH_WEIGHTS = ("MatMul", "Gemm", "Conv", "Convolution", "ConvTranspose", "TransposedConvolution", "Recurrent")
"""The operators that a network has its weights in."""
_QUANTISERS = ("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear", "DequantizeNBits")
_SCALE_OF_RESULT = {"QuantizeLinear": 1, "QLinearMatMul": 6, "QLinearGemm": 6, "QLinearConv": 6}
"""Which operand is the scale of the result. The zero point follows it."""
_SELECTIONS = ("MaxPool", "Flatten", "Squeeze", "ExpandDims", "Split", "Resize", "TupleGetItem")
_LEAST_CONVERTED = 0.25
"""A model counts as converted to 16 bits if this share of its floats has gone there."""


class Precision(StrEnum):
    """What a second graph holds values in that the first does not."""

    SAME = "same"
    F16 = "f16"
    BF16 = "bf16"
    QUANTISED = "quantised"


class Scaling(NamedTuple):
    """How the elements of a quantised value stand for real numbers."""

    dtype: DType
    operands: tuple[int, ...]
    """The scale and, if there is one, the zero point."""
    axis: int = 1
    block_size: int = 0


def dtype_of(node: Node) -> DType | None:
    """None if the node is not a tensor."""
    return node.type.dtype if isinstance(node.type, TensorType) else None


def holds_floats(node: Node) -> bool:
    dtype = dtype_of(node)
    return dtype is not None and dtype.is_float


def is_quantised_op(node: Node) -> bool:
    return node.op in FLOAT_FORMS or node.op in _QUANTISERS


def ends_quantised_op(node: Node) -> bool:
    """An operator such as QLinearAdd is read as a float one, between dequantisers and this quantiser."""
    return node.op == "QuantizeLinear" and "QLinear" in node.shown_op


def lowered_precision(a: Graph, b: Graph) -> Precision:
    """The precision that b has more values in than a has."""
    if sum(map(is_quantised_op, b)) > sum(map(is_quantised_op, a)):
        return Precision.QUANTISED
    for dtype in (DType.BF16, DType.F16):
        if _count_in(b, dtype) > _count_in(a, dtype):
            return Precision(dtype)
    return Precision.SAME


def is_conversion_of(a: Graph, b: Graph) -> bool:
    """Whether b is a as a converter or a quantiser leaves it, and not just a with a few more Casts or quantisers."""
    precision = lowered_precision(a, b)
    if precision in (Precision.SAME, Precision.QUANTISED):
        return sum(map(is_quantised_op, b)) > 2 * sum(map(is_quantised_op, a))
    return _share_in(b, DType(precision)) - _share_in(a, DType(precision)) >= _LEAST_CONVERTED


def _count_in(graph: Graph, dtype: DType) -> int:
    return sum(dtype_of(node) is dtype for node in graph.nodes.values())


def _share_in(graph: Graph, dtype: DType) -> float:
    return _count_in(graph, dtype) / max(sum(map(holds_floats, graph.nodes.values())), 1)


class Conversions:
    """Sees through the conversions of one graph, to the operators that do the model's work."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.fixed: set[int] = set()
        """Weights and constants, what is worked out from them alone, and a dynamic quantiser's scale."""
        self.converts: dict[int, int] = {}
        """For each conversion, the operand that it converts."""
        self._origins: dict[int, int] = {}
        for node in graph.order():
            if self._is_fixed(node):
                self.fixed.add(node.id)
            elif (operand := self._converted_operand(node)) is not None:
                self.converts[node.id] = operand
                self._origins[node.id] = self.origin(operand)

    def origin(self, id: int) -> int:
        """The node that computed a value, before any conversion."""
        return self._origins.get(id, id)

    def as_read(self, id: int) -> int | None:
        """A value in the form that all its readers share, after the conversions that come first for each of them.

        None if it is only ever an integer sum, or otherwise stands for no real numbers.
        """
        graph = self.graph
        chain = [self.origin(id)]
        while len(users := graph.users(chain[-1])) == 1 and self.converts.get(user := min(users)) == chain[-1]:
            if self._begins_quantised_op(graph[user]):
                break
            chain.append(user)
        real = [each for each in chain if holds_floats(graph[each]) or self.scaling(each)]
        if real:
            return real[-1]
        return None if graph[chain[0]].op in FLOAT_FORMS else chain[0]

    def _begins_quantised_op(self, node: Node) -> bool:
        readers = (self.graph[far] for near in self.graph.users(node.id) for far in self.graph.users(near))
        return node.op == "DequantizeLinear" and not node.name and any(map(ends_quantised_op, readers))

    def scaling(self, id: int) -> Scaling | None:
        """The fixed scale that a value has been quantised with, whether or not it is floats again."""
        node = self.graph[id]
        while node.op in ("Cast", "Identity") and node.id in self.converts:
            node = self.graph[self.converts[node.id]]
        if node.op == "DequantizeLinear":
            return self._scaling_at(node, 1, self.graph[node.inputs[0]])
        if holds_floats(node):
            return None
        while passes_on(node):
            node = self.graph[node.inputs[0]]
        if node.op in _SCALE_OF_RESULT:
            return self._scaling_at(node, _SCALE_OF_RESULT[node.op], node)
        readers = (self.graph[user] for user in sorted(self.graph.users(id)))
        reader = next((each for each in readers if each.op == "DequantizeLinear" and each.inputs[0] == id), None)
        return self._scaling_at(reader, 1, self.graph[id]) if reader else None

    def _scaling_at(self, node: Node, slot: int, quantised: Node) -> Scaling | None:
        operands = node.inputs[slot : slot + 2]
        dtype = dtype_of(quantised)
        if dtype is None or any(self.graph[id].op != "Const" for id in operands):
            return None
        return Scaling(dtype, operands, node.attrs.get("axis", 1), node.attrs.get("block_size", 0))

    def _is_fixed(self, node: Node) -> bool:
        if node.op == "TupleGetItem" and self.graph[node.inputs[0]].op == "DynamicQuantizeLinear":
            return node.attrs["index"] > 0 or node.inputs[0] in self.fixed
        if node.op == "Const":
            return True
        return bool(node.inputs) and node.op != "Output" and self.fixed.issuperset(node.inputs)

    def _converted_operand(self, node: Node) -> int | None:
        if not node.inputs:
            return None
        source = self.graph[node.inputs[0]]
        if node.op in _QUANTISERS or node.op == "Identity":
            return source.id
        if node.op == "TupleGetItem" and source.op == "DynamicQuantizeLinear":
            return source.id
        if node.op == "Cast" and holds_floats(node) and (holds_floats(source) or source.op in FLOAT_FORMS):
            return source.id
        if node.op == "Mul" and self._is_unscaled_sum(source) and node.inputs[1] in self.fixed:
            return source.id
        return None

    def _is_unscaled_sum(self, node: Node) -> bool:
        return node.op == "Cast" and self.graph[node.inputs[0]].op in FLOAT_FORMS


def passes_on(node: Node) -> bool:
    """Whether its elements are some of those of its first operand."""
    operator = underlying_operator(node)
    moves = operator.kind in (Kind.VIEW, Kind.DATA_MOVEMENT) or operator.name in _SELECTIONS
    return moves and bool(node.inputs)
