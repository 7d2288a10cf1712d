"""MindSpore's primitives and constants as nodes, for MindIR and for `.ir` dumps alike."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from gkviewer.formats.builder import CONVERSION_ERRORS, GraphBuilder, refusal_of
from gkviewer.formats.mindspore.converters import MAJOR_VERSION, OTHER_OP, PRIMITIVES, STATED_TYPE, Primitive, Settings
from gkviewer.ir.node import MAIN, Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import TOKEN, UNKNOWN, TensorType, TupleType, Type, as_tensor, compatible
from gkviewer.ops import OPERATORS
from gkviewer.ops.operator import Expr, Ref
from gkviewer.ops.structure import ELIDED, TupleGetItem
from gkviewer.support.errors import IllTyped

Labels: TypeAlias = Mapping[str, Any]
_PORT_NAMES = ("input_names", "output_names")


@dataclass(eq=False, slots=True)
class PendingConstant:
    """A constant of the file. It gets a node only if it is used as a value, since most become attributes."""

    value: Any


@dataclass(frozen=True)
class ElidedTensor:
    """A tensor whose elements the file leaves out."""

    type: TensorType


Operand: TypeAlias = Node | PendingConstant


class MindSporeNodes:
    """Turns MindSpore's primitives and constants into nodes, by the table of converters or else as opaque ones."""

    def __init__(self, builder: GraphBuilder, major_version: int) -> None:
        self._builder = builder
        self._major_version = major_version
        self._constants: dict[PendingConstant, Node] = {}
        self._elided: Counter[str] = Counter()

    def node(self, operand: Operand) -> Node:
        if isinstance(operand, Node):
            return operand
        if operand not in self._constants:
            self._constants[operand] = self._constant(operand.value)
        return self._constants[operand]

    def input(self, name: str, position: int, type_: Type) -> Node:
        if isinstance(type_, TensorType) and self._builder.function == MAIN:
            dims = (f"{name}_{axis}" if dim is None else dim for axis, dim in enumerate(type_.shape))
            type_ = TensorType(type_.dtype, tuple(dims))
        return self._builder.add("Input", (), {"position": position}, type_, name=name)

    def primitive(
        self, file_op: str, operands: Sequence[Operand], settings: Settings, stated: Type, labels: Labels
    ) -> Node:
        """Adds the primitive as one of our operators if it can be converted, and otherwise as an opaque node."""
        refusal = {}
        if file_op in PRIMITIVES:
            try:
                expr = self._converted(PRIMITIVES[file_op], operands, settings, stated)
                return self._builder.build(expr, file_op, **labels)
            except CONVERSION_ERRORS as error:
                refusal = refusal_of(error)
        return self.opaque(file_op, operands, {**settings, **refusal}, stated, labels)

    def opaque(
        self, file_op: str, operands: Sequence[Operand], settings: Settings, stated: Type, labels: Labels
    ) -> Node:
        attrs = {key: _plain(value) for key, value in settings.items() if key not in _PORT_NAMES}
        return self._builder.add("Opaque", list(map(self.node, operands)), attrs, stated, file_op=file_op, **labels)

    def _constant(self, value: Any) -> Node:
        if value is TOKEN:
            return self._builder.add("Token", name="U", function=MAIN)
        if isinstance(value, tuple) and all(isinstance(item, Tensor | ElidedTensor | int | float) for item in value):
            return self._builder.add("MakeTuple", [self._constant(item) for item in value], function=MAIN)
        if isinstance(value, bool | int | float | Tensor):
            return self._builder.constant(value if isinstance(value, Tensor) else _scalar_tensor(value), function=MAIN)
        if isinstance(value, ElidedTensor):
            return self._stand_in(value.type)
        return self._builder.add("Literal", attrs={"value": _plain(value)}, function=MAIN)

    def _stand_in(self, type_: TensorType) -> Node:
        """As a parameter with no value, no pass can take it for known, and a run makes it up."""
        stem = f"{ELIDED}{type_.dtype}_{'x'.join(map(str, type_.shape)) or 'scalar'}"
        self._elided[stem] += 1
        name = stem if self._elided[stem] == 1 else f"{stem}_{self._elided[stem]}"
        return self._builder.add("Parameter", (), {}, type_, name=name, function=MAIN)

    def _converted(self, primitive: Primitive, operands: Sequence[Operand], settings: Settings, stated: Type) -> Expr:
        operands = _values_first(primitive, operands)
        count = _operand_count(primitive, operands)
        token = operands[-1:] if len(operands) > count and _is_token(operands[-1]) else []
        given = [_setting(operand) for operand in operands[count : len(operands) - len(token)]]
        if len(given) > len(primitive.settings):
            raise IllTyped("has more inputs than are known")
        trailing = dict(zip(primitive.settings, given, strict=False))
        attrs = primitive.attrs({**settings, **trailing, MAJOR_VERSION: self._major_version, STATED_TYPE: stated})
        op = attrs.pop(OTHER_OP, primitive.op)
        inputs = self._completed(op, self._inputs(primitive, [*operands[:count], *token]))
        return _with_stated_type(OPERATORS[op].apply(tuple(map(Ref, inputs)), attrs), stated)

    def _completed(self, op: str, inputs: list[Node]) -> list[Node]:
        """The inputs as `op` takes them. A format that has them in another form overrides this."""
        return inputs

    def _inputs(self, primitive: Primitive, operands: Sequence[Operand]) -> list[Node]:
        if primitive.tuple_operand and not _is_tensor(operands[0]):
            items = self.node(operands[0])
            count = len(items.type.items) if isinstance(items.type, TupleType) else 0
            if items.op == "MakeTuple":
                return [self._builder.graph[id] for id in items.inputs]
            return [self._builder.add("TupleGetItem", [items], {"index": index}) for index in range(count)]
        last = operands[-1] if primitive.scalar_operand else None
        if not (isinstance(last, PendingConstant) and isinstance(scalar := last.value, int | float)):
            return list(map(self.node, operands))
        inputs = list(map(self.node, operands[:-1]))
        dtype = as_tensor(inputs[0].type).dtype
        number = Tensor.filled(TensorType(dtype, ()), scalar)
        return [
            *inputs,
            self._builder.constant(number if dtype.is_float or isinstance(scalar, int) else _scalar_tensor(scalar)),
        ]


def _with_stated_type(expr: Expr, stated: Type) -> Expr:
    """Checks a converted primitive against the type that the file states, which also fills in an unknown one."""
    if expr.type is UNKNOWN:
        OPERATORS[expr.op].require_fitting([arg.type for arg in expr.args], expr.attrs)
        return Expr(expr.op, expr.args, stated, expr.attrs)
    if not compatible(_as_stated(expr.op, expr.type, stated), stated) and expr.op not in ("MakeTuple", "Depend"):
        raise IllTyped(f"gives {expr.type}, not {stated}")
    if isinstance(expr.type, TupleType) and isinstance(stated, TensorType):
        return TupleGetItem(expr, index=0)
    return expr


def _values_first(primitive: Primitive, operands: Sequence[Operand]) -> list[Operand]:
    """The inputs in the order that most primitives have them: the values, then the settings, then a token."""
    kept = [operand for place, operand in enumerate(operands) if place not in primitive.shape_only]
    count = _operand_count(primitive, kept)
    if primitive.setting_second and len(kept) > count:
        kept.insert(count, kept.pop(1))
    return kept


def _operand_count(primitive: Primitive, operands: Sequence[Operand]) -> int:
    if primitive.tuple_operand and _is_tensor(operands[0]):  # the back end spreads the tuple out
        return sum(map(_is_tensor, operands))
    return len(operands) if primitive.operands is None else primitive.operands


def _is_tensor(operand: Operand) -> bool:
    if isinstance(operand, PendingConstant):
        return isinstance(operand.value, Tensor | ElidedTensor)
    return isinstance(operand.type, TensorType)


def _is_token(operand: Operand) -> bool:
    return (operand.value if isinstance(operand, PendingConstant) else operand.type) is TOKEN


def _setting(operand: Operand) -> Any:
    if not isinstance(operand, PendingConstant):
        raise IllTyped("with settings that are computed is not supported")
    if isinstance(operand.value, ElidedTensor):
        raise IllTyped("has a setting that the file leaves out")
    return _plain(operand.value)


def _scalar_tensor(value: bool | int | float) -> Tensor:
    return Tensor.of(np.array(value, np.float32 if isinstance(value, float) else None))


def _as_stated(op: str, inferred: Type, stated: Type) -> Type:
    """Here an operator gives every parameter that it writes as a result too, where MindSpore may give fewer."""
    if not (OPERATORS[op].writes and isinstance(inferred, TupleType)):
        return inferred
    return TupleType(inferred.items[: len(stated.items)]) if isinstance(stated, TupleType) else inferred.items[0]


def _plain(value: Any) -> Any:
    """A setting as plain Python, also where MindSpore wrote it as a small tensor."""
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    if isinstance(value, Tensor):
        small = value.type.rank <= 1 and not value.in_file
        items = np.asarray(value.array(), float if value.type.dtype.is_float else None).tolist() if small else None
        return tuple(items) if isinstance(items, list) else items
    if isinstance(value, ElidedTensor):
        return str(value.type)
    return None if value is TOKEN else value
