"""Writing an expression of our operators as ONNX nodes: each by its form, or else by its expansion."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from gkviewer.formats.onnx.values import DTYPE_CODES
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import DType, TensorType, Type
from gkviewer.onnx_writer.draft import Draft, NoOnnxForm
from gkviewer.ops import OPERATORS
from gkviewer.ops.operator import Expr, subexpressions
from gkviewer.support.errors import NeedsSizes

Names: TypeAlias = str | list["Names"]
"""The ONNX value of a tensor, or those of a tuple's items."""
Form: TypeAlias = Callable[..., "Names | Expr"]
"""Takes the writer, an operator's inputs and its attributes, of which a computed one is an expression. It adds nodes
and returns their names, or returns another expression to be written. NotImplemented asks for the expansion."""

FORMS: dict[str, Form] = {}


def form(names: str) -> Callable[[Form], Form]:
    """Registers a function as the way to write these operators of ours."""

    def register(function: Form) -> Form:
        FORMS.update(dict.fromkeys(names.split(), function))
        return function

    return register


class Written(Expr):
    """An expression that stands for values which the model has already."""

    def __init__(self, names: Names, type: Type) -> None:
        super().__init__("Input", (), type)
        self.names = names


class ExpressionWriter:
    """Adds the ONNX nodes for expressions to a draft. Each form is handed one, as `w`."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self._names: dict[Expr, Names] = {}

    def write(self, result: Expr) -> Names:
        for expr in subexpressions([result]):
            if expr not in self._names and expr.op != "Const":  # a constant is written only if it is used as a value
                self._names[expr] = self._write_one(expr)
        return self._names_of(result)

    def _names_of(self, expr: Expr) -> Names:
        return self.draft.constant(expr.attrs["value"]) if expr.op == "Const" else self._names[expr]

    def _write_one(self, expr: Expr) -> Names:
        if isinstance(expr, Written):
            return expr.names
        if expr.op == "MakeTuple":
            return [self._names_of(item) for item in expr.args]
        if expr.op == "TupleGetItem":
            return self._names_of(expr.args[0])[expr.attrs["index"]]
        if expr.op in ("Depend", "Load"):
            return self._names_of(expr.args[0])
        op, operands, attrs = expr.op, expr.args, dict(expr.attrs)
        if op == "Dynamic":
            op, settings = attrs.pop("op"), attrs.pop("settings")
            operands, computed = operands[: -len(settings)], operands[-len(settings) :]
            attrs = OPERATORS[op].complete(attrs) | dict(zip(settings, computed, strict=True))
        try:
            result = FORMS[op](self, *operands, **attrs) if op in FORMS else NotImplemented
            if result is NotImplemented:
                result = _expansion(op, operands, attrs)
        except NeedsSizes:
            raise NoOnnxForm(f"{op} at sizes that are not known (--dim gives them)") from None
        return self.write(result) if isinstance(result, Expr) else result

    def value(self, operand: "Expr | str | None") -> str:
        """The name of a tensor. None is an input that is left out."""
        names = self.write(operand) if isinstance(operand, Expr) else operand or ""
        assert isinstance(names, str)
        return names

    def op(self, op_type: str, *inputs: "Expr | str | None", **attrs: Any) -> str:
        """Adds an ONNX node with one output, and returns that output's name."""
        return str(self.ops(op_type, 1, *inputs, **attrs)[0])

    def ops(self, op_type: str, outputs: int, *inputs: "Expr | str | None", **attrs: Any) -> list[Any]:
        """Adds an ONNX node with so many outputs, and returns their names."""
        if computed := [name for name, value in attrs.items() if isinstance(value, Expr)]:
            raise NoOnnxForm(f"{op_type} whose {computed[0]} is computed")
        names = list(map(self.value, inputs))
        while names and not names[-1]:
            names.pop()
        return self.draft.add(op_type, names, outputs, **attrs)

    def cast(self, x: Expr, dtype: DType) -> str:
        self.draft.need_dtype(dtype)
        if isinstance(x.type, TensorType) and x.dtype == dtype:
            return self.value(x)
        return self.op("Cast", x, to=DTYPE_CODES[dtype])

    def vector(self, setting: Sequence[Any] | Expr | None, dtype: DType = DType.I64) -> str | None:
        """A setting as an input with one axis."""
        if not isinstance(setting, Expr):
            return (
                None if setting is None else self.draft.constant(Tensor.of(np.array(setting, dtype.numpy).reshape(-1)))
            )
        is_vector = isinstance(setting.type, TensorType) and setting.rank == 1
        return (
            self.cast(setting, dtype) if is_vector else self.op("Reshape", self.cast(setting, dtype), self.vector([-1]))
        )

    def scalar(self, setting: float | Expr | None, dtype: DType = DType.I64) -> str | None:
        """A setting as an input with no axes."""
        if not isinstance(setting, Expr):
            return None if setting is None else self.draft.constant(Tensor.filled(TensorType(dtype, ()), setting))
        is_scalar = isinstance(setting.type, TensorType) and setting.rank == 0
        return (
            self.cast(setting, dtype) if is_scalar else self.op("Reshape", self.cast(setting, dtype), self.vector([]))
        )


def _expansion(op: str, operands: Sequence[Expr], attrs: dict[str, Any]) -> Expr:
    expand = OPERATORS[op].expand
    if expand is None:
        raise NoOnnxForm(op)
    if any(isinstance(value, Expr) for value in attrs.values()):
        raise NeedsSizes
    result = expand(*operands, **attrs)
    return OPERATORS["MakeTuple"](*result) if isinstance(result, tuple) else result
