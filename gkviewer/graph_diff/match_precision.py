"""Which value of a model is which in its fp16, bf16 or quantised form.

Both graphs are reduced to skeletons, with no conversions, dtypes or weights. Those are matched as any two graphs are.
"""

from gkviewer.graph_diff.conversions import FLOAT_FORMS, Conversions, dtype_of, holds_floats
from gkviewer.graph_diff.fingerprints import Fingerprints, Numbering
from gkviewer.graph_diff.match import pair_up
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import MAIN, Node
from gkviewer.ir.types import DType, TensorType, TupleType, Type, compatible

_FAMILIES = FLOAT_FORMS | {op: op for op in FLOAT_FORMS.values()} | {"Gemm": "MatMul", "Convolution": "Conv"}
_INDEX_DTYPES = (DType.I64, DType.BOOL)


class PrecisionMatch:
    """The pairs of operators and of values between graph a and its converted form b."""

    def __init__(self, a: Conversions, b: Conversions) -> None:
        self._a = a
        self._b = b
        numbering = Numbering()
        self._pairs = pair_up(Fingerprints(_skeleton(a), numbering), Fingerprints(_skeleton(b), numbering))

    @property
    def operators(self) -> dict[int, int]:
        """For each node of a, the node of b that does the same work."""
        return self._pairs.to_b

    @property
    def functions(self) -> dict[str, str]:
        return self._pairs.functions

    def values(self) -> dict[int, int]:
        """For each tensor of a's main function, the node of b that holds it as its readers get it.

        What a reader takes counts for more than what made it. A quantiser drops a Relu that its range implies, so the
        Conv before it then stands for the Relu, and it splits a Gemm, so an Add stands for that.
        """
        operators = self.operators
        read = [pair for x, y in operators.items() for pair in self._pairs.operands(x, y)]
        agreed = [(x, y) for x, y in read if operators.get(x) == y]
        values: dict[int, int] = {}
        taken: set[int] = set()
        for x, y in (*agreed, *read, *(self._after_biases(x, y) for x, y in operators.items())):
            if x in values or y in taken or x in self._a.fixed or y in self._b.fixed:
                continue
            held = self._b.as_read(y)
            if held is not None and stands_for(self._b, held, self._a.graph[x]):
                values[x] = held
                taken.add(y)
        return values

    def _after_biases(self, x: int, y: int) -> tuple[int, int]:
        """Where a Gemm with a bias faces a MatMul, its value is that of the Add which follows the MatMul."""
        if _has_bias(self._a.graph[x]):
            return x, _bias_add(self._b, y)
        return (_bias_add(self._a, x), y) if _has_bias(self._b.graph[y]) else (x, y)


def _has_bias(node: Node) -> bool:
    return node.op == "Gemm" and len(node.inputs) > 2


def _bias_add(side: Conversions, id: int) -> int:
    """The Add of a constant that is a MatMul's only reader. Otherwise the node itself."""
    users = [side.graph[user] for user in side.graph.users(id)]
    if (
        side.graph[id].op == "MatMul"
        and len(users) == 1
        and users[0].op == "Add"
        and side.fixed.intersection(users[0].inputs)
    ):
        return users[0].id
    return id


def stands_for(b: Conversions, id: int, original: Node) -> bool:
    """Whether the elements of a node of b can be set against those of `original`."""
    node = b.graph[id]
    if not (isinstance(original.type, TensorType) and isinstance(node.type, TensorType)):
        return False
    if original.function != MAIN or node.function != MAIN or not compatible(_erased(original.type), _erased(node.type)):
        return False
    if holds_floats(original):
        return holds_floats(node) or b.scaling(id) is not None
    return dtype_of(node) is dtype_of(original)


def _skeleton(conversions: Conversions) -> Graph:
    graph = conversions.graph
    kept = (node for node in graph if node.id not in conversions.converts and node.id not in conversions.fixed)
    bones = [_bone(conversions, node) for node in kept]
    indices = {id for node in bones for id in node.inputs if id in conversions.fixed}
    return Graph([*bones, *map(graph.nodes.__getitem__, indices)], graph.format)


def _bone(conversions: Conversions, node: Node) -> Node:
    """A node with only what conversion leaves alone. Constant indices stay, since they tell like nodes apart."""
    graph = conversions.graph

    def is_index(id: int) -> bool:
        return graph[id].op == "Const" and dtype_of(graph[id]) in _INDEX_DTYPES

    if node.op == "Output":
        return _output_bone(conversions, node)
    inputs = tuple(conversions.origin(id) for id in node.inputs if id not in conversions.fixed or is_index(id))
    attrs = {key: value for key, value in node.attrs.items() if _survives_conversion(key, value)}
    return node.changed(
        op=_FAMILIES.get(node.op, node.op),
        inputs=inputs,
        type=_erased(node.type),
        attrs={} if node.op in _FAMILIES else attrs,
        file_op=node.file_op if node.op == "Opaque" else None,
    )


def _output_bone(conversions: Conversions, output: Node) -> Node:
    """Constant results are left out, with their names."""
    places = [place for place, id in enumerate(output.inputs) if id not in conversions.fixed]
    names = output.attrs.get("names")
    attrs = {"names": tuple(names[place] for place in places if place < len(names)) if names else None}
    inputs = tuple(conversions.origin(output.inputs[place]) for place in places)
    return output.changed(inputs=inputs, attrs=attrs, type=_erased(output.type))


def _survives_conversion(key: str, value: object) -> bool:
    return key not in ("to", "dtype", "value") and not isinstance(value, float)


def _erased(type_: Type) -> Type:
    if isinstance(type_, TupleType):
        return TupleType(tuple(map(_erased, type_.items)))
    return TensorType(DType.F32, type_.shape) if isinstance(type_, TensorType) else type_
