"""Types that depend on values: following shape arithmetic as far as it is known.

The contents of a small tensor are kept as an array of objects, each a number, a symbolic size or None.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from gkviewer.analysis.interpreter import fold
from gkviewer.analysis.memory import largest_tensor
from gkviewer.ir import sizes
from gkviewer.ir.node import Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import UNKNOWN, Array, TensorType, Type, as_tensor
from gkviewer.ops.dynamic import MAX_ATTR_ELEMENTS, measured, operand_count, partial_type, specialised
from gkviewer.ops.operator import OPERATORS, Expr, Kind, operator_of
from gkviewer.support.errors import GkError, IllTyped

MAX_TRACKED = 256
_MAX_WORKED_BYTES = 2**20


def is_small(type_: Type) -> bool:
    return isinstance(type_, TensorType) and type_.is_static and type_.size <= MAX_TRACKED


def _objects(array: Array) -> Array:
    return array.astype(np.float64 if array.dtype.kind in "fV" else array.dtype).astype(object)


def _is_number(value: object) -> bool:
    return value is not None and not isinstance(value, str)


class ShapeInference:
    """Propagates the contents of small tensors, such as shapes, so that the types of Dynamic nodes can be inferred.

    Call `note` for each node, after its inputs.
    """

    def __init__(self) -> None:
        self._contents: dict[int, Array] = {}

    def contents(self, node: Node) -> Array | None:
        if node.op == "Const" and is_small(node.type) and node.attrs["value"].is_available:
            return _objects(node.attrs["value"].array())
        return self._contents.get(node.id)

    def value(self, node: Node) -> Array | None:
        """The node's value, if all of it is known."""
        if node.op == "Const":
            tensor = node.attrs["value"]
            return tensor.array() if tensor.is_available and tensor.type.size <= MAX_ATTR_ELEMENTS else None
        known = self._contents.get(node.id)
        if known is None or not all(map(_is_number, known.flat)):
            return None
        with np.errstate(all="ignore"):
            return known.astype(as_tensor(node.type).dtype.numpy)

    def values(self, inputs: Sequence[Node]) -> list[Array] | None:
        """The values of all these nodes, or None unless all are known."""
        values = [value for source in inputs if (value := self.value(source)) is not None]
        return values if len(values) == len(inputs) else None

    def dynamic_type(self, attrs: Mapping[str, Any], inputs: Sequence[Node]) -> Type:
        try:
            count = len(inputs) - len(attrs["settings"])
            operands = [source.type for source in inputs[:count]]
            if (values := self.values(inputs[count:])) is not None:
                return specialised(attrs, [Expr("Input", type=type_) for type_ in operands], values).type
            if not all(is_small(source.type) for source in inputs[count:]):
                return UNKNOWN
            return partial_type(attrs, operands, [self._or_blank(source) for source in inputs[count:]])
        except (TypeError, LookupError, ValueError) as error:
            raise IllTyped(f"{attrs.get('op')} cannot take its settings {attrs.get('settings')}") from error

    def _or_blank(self, node: Node) -> Array:
        known = self.contents(node)
        return np.full(as_tensor(node.type).dims, None, object) if known is None else known

    def note(self, node: Node, inputs: Sequence[Node]) -> None:
        if node.op == "Const" or not is_small(node.type) or not self._has_clues(node, inputs):
            return
        try:
            known = self._derived(node, inputs)
        except (GkError, IndexError):
            return  # such as an index out of range, which a run reports
        if known is not None:
            self._contents[node.id] = np.asarray(known, object).reshape(as_tensor(node.type).dims)

    def _has_clues(self, node: Node, inputs: Sequence[Node]) -> bool:
        """Most operators tell nothing unless something is known of every input."""
        for source in inputs:
            if source.op != "Const" and source.id not in self._contents:
                return node.op in ("Shape", "Size", "Dynamic", "Concat") or as_tensor(node.type).size == 0
        return True

    def _derived(self, node: Node, inputs: Sequence[Node]) -> Any:
        if node.op == "Depend":
            return self.contents(inputs[0])
        if node.op in ("Shape", "Size"):
            return np.array(measured(node, inputs[0].type), object)
        if as_tensor(node.type).size == 0:
            return np.empty(0, object)
        if node.op == "Dynamic":
            operands = inputs[: operand_count(node)]
            values = self.values(inputs[operand_count(node) :])
            if values is None:
                return None
            plain = specialised(node.attrs, [Expr("Input", type=source.type) for source in operands], values)
            node = node.changed(op=plain.op, attrs=plain.attrs, inputs=node.inputs[: len(operands)])
            inputs = operands
        operator = operator_of(node)
        if not operator.can_join_kernel or operator.writes or not operator.deterministic:
            return None
        if not (all(is_small(source.type) for source in inputs) and self._has_clues(node, inputs)):
            return None
        if (values := self.values(inputs)) is not None:
            if largest_tensor(node, inputs) > _MAX_WORKED_BYTES:
                return None
            constants = [
                Node(s.id, "Const", (), s.type, {"value": Tensor.of(v)}) for s, v in zip(inputs, values, strict=True)
            ]
            return _objects(fold(node, constants)[0].array())
        return self._symbolic(node, inputs)

    def _symbolic(self, node: Node, inputs: Sequence[Node]) -> Any:
        operator = operator_of(node)
        parts = [self._or_blank(source) for source in inputs]
        if operator.kind is Kind.VIEW or node.op == "Identity":
            return parts[0]
        if node.op in ("Cast", "ReduceProd", *_ARITHMETIC) and not all(map(_holds_sizes, (node, *inputs))):
            return None
        if node.op == "ReduceProd":
            return np.array(sizes.product(*parts[0].flat), object) if as_tensor(node.type).size == 1 else None
        if node.op == "Cast":  # what does not fit an i32 would wrap
            return np.frompyfunc(lambda x: None if _is_number(x) and abs(x) >= 2**31 else x, 1, 1)(parts[0])
        if node.op == "Gather" and (indices := self.value(inputs[1])) is not None:
            parts[1] = indices
        elif node.op not in ("Concat", "Slice", "Transpose"):
            return np.frompyfunc(_ON_SYMBOLS[node.op], len(parts), 1)(*parts) if node.op in _ON_SYMBOLS else None
        numpy = OPERATORS[node.op].numpy
        return numpy(*parts, **node.attrs) if numpy else None


def _holds_sizes(node: Node) -> bool:
    return as_tensor(node.type).dtype in ("i32", "i64")


def _less(a: Any, b: Any) -> bool | None:
    if isinstance(a, float) or isinstance(b, float):
        return bool(a < b) if _is_number(a) and _is_number(b) else None
    if sizes.is_at_least(a, b):
        return False
    return True if sizes.is_at_least(b, sizes.total(a, 1)) else None


def _equal(a: Any, b: Any) -> bool | None:
    if a is not None and a == b:
        return True
    # A size is never negative, which is what exporters ask when they spell out Expand.
    return False if (_is_number(a) and _is_number(b)) or _less(a, b) or _less(b, a) else None


def _quotient(a: Any, b: Any) -> Any:
    """Div rounds towards zero, which is down for sizes, and gives 0 for `h - 1` over 2 even where that is negative."""
    if not sizes.is_never_negative(b):
        return None
    if sizes.is_never_negative(a):
        return sizes.floor_quotient(a, b)
    return sizes.floor_quotient(sizes.larger(a, 0), b) if sizes.is_never_negative(sizes.total(a, b, -1)) else None


def _select(condition: Any, a: Any, b: Any) -> Any:
    if condition is None:
        return a if a == b else None
    return a if condition else b


def _unless_huge(operation: Callable[..., Any]) -> Callable[..., Any]:
    """A number that does not fit an i32 may have wrapped."""

    def bounded(*operands: Any) -> Any:
        result = operation(*operands)
        return None if _is_number(result) and abs(result) >= 2**31 else result

    return bounded


_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "Add": sizes.total,
    "Div": _quotient,
    "Maximum": sizes.larger,
    "Minimum": sizes.smaller,
    "Mul": sizes.product,
    "Neg": lambda a: sizes.product(-1, a),
    "ScalarAdd": sizes.total,
    "ScalarMul": sizes.product,
    "Sub": sizes.difference,
}
_ON_SYMBOLS: dict[str, Callable[..., Any]] = {name: _unless_huge(each) for name, each in _ARITHMETIC.items()} | {
    "Equal": _equal,
    "Greater": lambda a, b: _less(b, a),
    "Less": _less,
    "Select": _select,
}
