"""Calling the converter of one operator, and holding its results to the types that the file states."""

from collections.abc import Mapping, Sequence
from typing import Any

from gkviewer import ops
from gkviewer.formats.pytorch.context import Call
from gkviewer.formats.pytorch.converters.layout import unchanged
from gkviewer.formats.pytorch.converters.registry import Converter
from gkviewer.formats.pytorch.schemas import REQUIRED, Schema
from gkviewer.ir.types import UNKNOWN, ForeignType, TensorType, TupleType, Type, compatible, refined
from gkviewer.ops.composite import converted
from gkviewer.ops.operator import Expr, Ref
from gkviewer.support.errors import IllTyped

IGNORED = frozenset(
    [
        "dtype",
        "layout",
        "device",
        "pin_memory",
        "memory_format",
        "non_blocking",
        "out",
        "out_dtype",
        "generator",
        "cudnn_enable",
        "cudnn_enabled",
        "half_to_float",
        "sparse",
        "sparse_grad",
        "implicit",
    ]
)
"""Arguments that change no value, or whose only effect is on the result's type."""
_OWN_NAMES = {"self": "x", "input": "x", "from": "from_"}


def parameter_name(argument: str) -> str:
    """What converters call a schema's argument."""
    return _OWN_NAMES.get(argument, argument)


def with_defaults(schema: Schema, given: Mapping[str, Any]) -> dict[str, Any]:
    """Every argument, in the schema's order. A list that the file gives as one number is filled with it."""
    declared = {argument.name for argument in schema.arguments}
    if unknown := [name for name in given if name not in declared]:
        raise IllTyped(f"with the argument {unknown[0]} is not supported")
    arguments = {}
    for argument in schema.arguments:
        value = given.get(argument.name, argument.default)
        if value is REQUIRED:
            raise IllTyped(f"is not given its {argument.name}")
        if argument.length and isinstance(value, int):
            value = [value] * argument.length
        arguments[argument.name] = value
    return arguments


def parameters_for(converter: Converter, schema: Schema, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that the converter takes, under its names. Any other must be at its default."""
    parameters = {}
    for argument in schema.arguments:
        name = parameter_name(argument.name)
        value = arguments[argument.name]
        if name in converter.parameters:
            parameters[name] = value
        elif name not in IGNORED and name not in converter.ignores and value != argument.default:
            raise IllTyped(f"with the argument {argument.name} is not supported")
    return parameters


def convert(converter: Converter, call: Call, parameters: Mapping[str, Any]) -> list[Expr | None]:
    """An expression for each result. It is None for one that is not used."""
    for type_ in (*(tensor.type for tensor in tensors_in(list(parameters.values()))), *call.result_types):
        if isinstance(type_, ForeignType):
            raise IllTyped(f"with {type_} values is not supported")
    if converter.casts:
        parameters = {name: _in_result_dtype(value, call) for name, value in parameters.items()}
    is_lifted = converter.lifts_scalars and parameters["x"].rank == 0
    if is_lifted:
        parameters = {name: _as_vector(value) for name, value in parameters.items()}
    made = converter(call, parameters)
    results = _items(made, len(call.result_types))
    wanted = call.used if any(call.used) else [True]
    fitted: list[Expr | None] = [None] * len(call.result_types)
    for position, (type_, is_wanted) in enumerate(zip(call.result_types, wanted, strict=False)):
        if is_wanted and type_ is not UNKNOWN:
            fitted[position] = _fitted(results[position], type_, is_lifted)
    return fitted


def tensors_in(value: Any) -> list[Expr]:
    if isinstance(value, list):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, Expr) else []


def _in_result_dtype(value: Any, call: Call) -> Any:
    """Only floats are converted, so that indices and masks stay as they are."""
    is_float = isinstance(value, Expr) and value.dtype.is_float and call.dtype.is_float
    return converted(value, call.dtype) if is_float else value


def _as_vector(value: Any) -> Any:
    return ops.Reshape(value, shape=[1]) if isinstance(value, Expr) and value.rank == 0 else value


def _items(made: Expr | Sequence[Expr | None], count: int) -> Sequence[Expr | None]:
    if not isinstance(made, Expr):
        return made
    if isinstance(made.type, TupleType):
        return [ops.TupleGetItem(made, index=index) for index in range(len(made.type.items))]
    if made.type is UNKNOWN and count > 1:
        return [ops.TupleGetItem(made, index=index) for index in range(count)]
    return [made]


def _fitted(result: Expr | None, stated: Type, is_lifted: bool) -> Expr:
    """The result in the stated dtype. A shape other than the stated one would be a mistake of ours, and is refused."""
    if result is None or not isinstance(stated, TensorType):
        raise IllTyped("with this result is not supported")
    if result.type is not UNKNOWN:
        result = converted(result, stated.dtype)
    if is_lifted and result.rank != stated.rank:
        result = ops.Reshape(result, shape=stated.dims)
    if isinstance(result, Ref):
        result = unchanged(result)
    if not compatible(result.type, stated):
        raise IllTyped(f"would give {result.type} here, where PyTorch gives {stated}")
    # PyTorch has simplified its symbolic sizes with what it knows of their ranges, so they are preferred.
    return Expr(result.op, result.args, refined(stated, result.type), result.attrs)
