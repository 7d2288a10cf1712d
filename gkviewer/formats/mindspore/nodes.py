"""MindSpore's primitives and constants as nodes, for MindIR and for `.ir` dumps alike."""

import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from gkviewer.analysis.uses import variable_of
from gkviewer.formats.builder import CONVERSION_ERRORS, GraphBuilder, refusal_of
from gkviewer.formats.mindspore.binding import Binding
from gkviewer.formats.mindspore.context import NodeContext
from gkviewer.formats.mindspore.converters import CONVERTERS
from gkviewer.formats.mindspore.converters.structure import STRUCTURAL
from gkviewer.formats.mindspore.facts import PORT_NAMES, written_primitive
from gkviewer.formats.mindspore.in_place import Versions
from gkviewer.formats.mindspore.operands import (
    FIRST_TOKEN,
    ElidedTensor,
    Operand,
    PendingConstant,
    is_token,
    plain,
    scalar_tensor,
)
from gkviewer.formats.mindspore.shared_tensors import settle_shared_tensors
from gkviewer.ir.node import MAIN, Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import TOKEN, UNKNOWN, DType, TensorType, TupleType, Type, compatible
from gkviewer.ops import OPERATORS
from gkviewer.ops.composite import converted
from gkviewer.ops.elementwise import Assign, Identity
from gkviewer.ops.operator import Expr, Ref
from gkviewer.ops.structure import ELIDED, MakeTuple, TupleGetItem
from gkviewer.support.errors import IllTyped

Labels: TypeAlias = Mapping[str, Any]
Attributes: TypeAlias = Mapping[str, Any]


class MindSporeNodes:
    """Turns MindSpore's primitives and constants into nodes, by their converters or else as opaque ones."""

    def __init__(self, builder: GraphBuilder, major_version: int) -> None:
        self._builder = builder
        self._major_version = major_version
        self._constants: dict[tuple[PendingConstant, str], Node] = {}
        self._elided: Counter[str] = Counter()
        self._seen: Counter[str] = Counter()
        self._versions = Versions(builder)

    def node(self, operand: Operand) -> Node:
        if isinstance(operand, Node):
            return operand
        # All functions share a plain constant, but a tuple is built by a node, which belongs to one.
        key = operand, self._builder.function if isinstance(operand.value, tuple) else MAIN
        if key not in self._constants:
            self._constants[key] = self._constant(operand.value)
        return self._constants[key]

    def input(self, name: str, position: int, type_: Type) -> Node:
        if isinstance(type_, TensorType) and self._builder.function == MAIN:
            dims = (f"{name}_{axis}" if dim is None else dim for axis, dim in enumerate(type_.shape))
            type_ = TensorType(type_.dtype, tuple(dims))
        return self._builder.add("Input", (), {"position": position}, type_, name=name)

    def primitive(
        self, file_op: str, operands: Sequence[Operand], attrs: Attributes, stated: Type, labels: Labels
    ) -> Node:
        """Adds the primitive as our operators if it can be converted, and otherwise as an opaque node."""
        operands = self.as_read(operands, file_op)
        node = self._converted_or_opaque(file_op, operands, attrs, stated, labels)
        if file_op not in STRUCTURAL:
            self._builder.note_written(node, operands, written_primitive, (file_op, operands, attrs))
        return node

    def _converted_or_opaque(
        self, file_op: str, operands: Sequence[Operand], attrs: Attributes, stated: Type, labels: Labels
    ) -> Node:
        refusal = {}
        if file_op in CONVERTERS:
            try:
                return self._convert(file_op, operands, attrs, stated, labels)
            except CONVERSION_ERRORS as error:
                refusal = refusal_of(error)
        return self.opaque(file_op, operands, {**attrs, **refusal}, stated, labels)

    def call(self, operands: Sequence[Operand], stated: Type, labels: Labels) -> Node:
        """Calls the first operand with the others."""
        node = self._builder.add("Call", list(map(self.node, self.as_read(operands))), {}, stated, **labels)
        self._versions.note_call(node)
        return node

    def finish(self) -> None:
        """For when every function has been read."""
        settle_shared_tensors(self._builder.graph, self._versions)

    def as_read(self, operands: Sequence[Operand], file_op: str = "Call") -> Sequence[Operand]:
        """The operands with what in-place operators have done to them, if a token puts this node after those."""
        if file_op == "UpdateState" or not any(map(is_token, operands)):
            return operands
        read = 1 if file_op == "Depend" else len(operands)
        newest = [self._versions.newest(each) if isinstance(each, Node) else each for each in operands[:read]]
        return [*newest, *operands[read:]]

    def opaque(
        self, file_op: str, operands: Sequence[Operand], attrs: Attributes, stated: Type, labels: Labels
    ) -> Node:
        shown = {key: plain(value) for key, value in attrs.items() if key not in PORT_NAMES}
        name = _custom_name(attrs) if file_op == "Custom" else file_op
        return self._builder.add("Opaque", list(map(self.node, operands)), shown, stated, file_op=name, **labels)

    def _constant(self, value: Any) -> Node:
        if value is TOKEN:
            return self._builder.add("Token", name="U", function=MAIN)
        if isinstance(value, tuple) and all(isinstance(item, Tensor | ElidedTensor | int | float) for item in value):
            return self._builder.add("MakeTuple", [self._constant(item) for item in value])
        if isinstance(value, bool | int | float | Tensor):
            return self._builder.constant(value if isinstance(value, Tensor) else scalar_tensor(value), function=MAIN)
        if isinstance(value, ElidedTensor):
            return self._stand_in(value.type)
        return self._builder.add("Literal", attrs={"value": plain(value)}, function=MAIN)

    def _stand_in(self, type_: TensorType) -> Node:
        """As a parameter with no value, no pass can take it for known, and a run makes it up."""
        stem = f"{ELIDED}{type_.dtype}_{'x'.join(map(str, type_.shape)) or 'scalar'}"
        self._elided[stem] += 1
        name = stem if self._elided[stem] == 1 else f"{stem}_{self._elided[stem]}"
        return self._builder.add("Parameter", (), {}, type_, name=name, function=MAIN)

    def _convert(
        self, file_op: str, operands: Sequence[Operand], attrs: Attributes, stated: Type, labels: Labels
    ) -> Node:
        converter = CONVERTERS[file_op]
        seed = zlib.crc32(file_op.encode()) + self._seen[file_op]
        self._seen[file_op] += 1
        has_token = bool(operands) and is_token(operands[-1])
        context = NodeContext(file_op, attrs, stated, has_token, self._major_version, seed, self._builder)
        arguments = Binding(converter.parameters, operands, context, self._builder.graph, self.node).arguments()
        results = converter.convert(arguments, context)
        expr = MakeTuple(*results) if isinstance(results, tuple) else results
        self._require_variables(expr)
        if converter.in_place:
            return self._write(operands, expr, file_op, labels)
        typed = _with_stated_type(expr, stated, is_several=isinstance(results, tuple))
        node = self._builder.build(typed, file_op, **labels)
        self._note_shared_memory(file_op, operands, node)
        return node

    def _note_shared_memory(self, file_op: str, operands: Sequence[Operand], node: Node) -> None:
        if file_op.endswith(("View", "ViewAs")):
            self._versions.note_view(self.node(operands[0]), node)
        elif file_op == "Contiguous":
            self._versions.note_contiguous(self.node(operands[0]), node)
        writer = (
            self._builder.graph[node.inputs[0]] if node.op == "TupleGetItem" and file_op not in STRUCTURAL else node
        )
        if OPERATORS[writer.op].writes:
            self._versions.note_update(writer)

    def _write(self, operands: Sequence[Operand], value: Expr, file_op: str, labels: Labels) -> Node:
        """Gives the first operand a new value."""
        target = self.node(operands[0])
        self._versions.require_writable(target)
        if isinstance(value.type, TensorType) and isinstance(target.type, TensorType):
            value = converted(value, target.type.dtype)
        if not compatible(value.type, target.type):
            raise IllTyped(f"cannot write {value.type} to {target.type}")
        original = self._versions.original(target)
        is_ordered = is_token(operands[-1])
        if original.op == "Parameter" or (original.op == "Input" and is_ordered):
            token = self.node(operands[-1] if is_ordered else FIRST_TOKEN)
            value = Assign(Ref(original), value, Ref(token))
        result = self._builder.build(Identity(value) if isinstance(value, Ref) else value, file_op, **labels)
        # A gradient changes fresh copies with no token, and reads only the results.
        if is_ordered:
            self._versions.note_write(target, result)
        return result

    def _require_variables(self, expr: Expr) -> None:
        for target in (expr.args[slot] for slot in OPERATORS[expr.op].writes if expr.args):
            if not (isinstance(target, Ref) and variable_of(self._builder.graph, target.node.id)):
                raise IllTyped("that writes to something other than a parameter is not supported")


def _custom_name(attrs: Attributes) -> str:
    """A user's own operator is shown with the name of its function."""
    function = attrs.get("func_name") or attrs.get("uniq_name")
    return f"Custom({function})" if isinstance(function, str) else "Custom"


def _with_stated_type(expr: Expr, stated: Type, is_several: bool) -> Expr:
    """Checks a converted primitive against the type that the file states, which also fills in an unknown one."""
    if isinstance(expr, Ref) or (expr.op in ("MakeTuple", "Depend") and not is_several):
        return expr
    stated = _numbers_as_vectors(stated, expr.type)
    if expr.type is UNKNOWN:
        if expr.op != "Dynamic":
            OPERATORS[expr.op].require_fitting([arg.type for arg in expr.args], expr.attrs)
        return Expr(expr.op, expr.args, stated, expr.attrs)
    if not compatible(_as_stated(expr.op, expr.type, stated), stated):
        raise IllTyped(f"gives {expr.type}, not {stated}")
    if isinstance(expr.type, TupleType) and isinstance(stated, TensorType):
        return TupleGetItem(expr, index=0)
    return expr


def _numbers_as_vectors(stated: Type, inferred: Type) -> Type:
    """A computed tuple of numbers, such as a shape, is a vector here."""
    if not isinstance(stated, TupleType):
        return stated
    if isinstance(inferred, TupleType) and len(inferred.items) == len(stated.items):
        return TupleType(tuple(map(_numbers_as_vectors, stated.items, inferred.items)))
    are_numbers = all(item == TensorType(DType.I64, ()) for item in stated.items)
    return TensorType(DType.I64, (len(stated.items),)) if are_numbers and isinstance(inferred, TensorType) else stated


def _as_stated(op: str, inferred: Type, stated: Type) -> Type:
    """Here an operator gives every parameter that it writes as a result too, where MindSpore may give fewer."""
    if not (OPERATORS[op].writes and isinstance(inferred, TupleType)):
        return inferred
    return TupleType(inferred.items[: len(stated.items)]) if isinstance(stated, TupleType) else inferred.items[0]
