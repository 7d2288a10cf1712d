"""The table of converters, and the two ways to add to it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from gkviewer.formats.mindspore.context import NodeContext
from gkviewer.formats.mindspore.signatures import Parameter, Role, parameters_of, parameters_of_operator
from gkviewer.ops import OPERATORS
from gkviewer.ops.operator import Expr, Operator
from gkviewer.support.errors import GkError

Results: TypeAlias = Expr | tuple[Expr, ...]
_Function = TypeVar("_Function", bound=Callable[..., Results])


@dataclass(frozen=True)
class Converter:
    """How one of MindSpore's primitives becomes an expression of our operators."""

    parameters: Sequence[Parameter]
    convert: Callable[[Mapping[str, Any], NodeContext], Results]
    """From the arguments by name. If it raises IllTyped, the node stays opaque, with the message as the reason."""
    in_place: bool = False
    """Whether the primitive stores its result in its first input."""


CONVERTERS: dict[str, Converter] = {}
"""By the primitive's name."""


def _register(names: str, entry: Converter) -> None:
    for name in names.split():
        if name in CONVERTERS:
            raise GkError(f"MindSpore's {name} has two converters")
        CONVERTERS[name] = entry


def converter(names: str, *, in_place: bool = False) -> Callable[[_Function], _Function]:
    """Registers a function for the primitives in `names`. `signatures.py` says how to declare its parameters."""

    def register(function: _Function) -> _Function:
        parameters = parameters_of(function)

        def convert(arguments: Mapping[str, Any], node: NodeContext) -> Results:
            if parameters[0].role is Role.REST:
                keywords = dict(arguments)
                return function(*keywords.pop(parameters[0].name), **keywords)
            return function(**arguments)

        _register(names, Converter(parameters, convert, in_place))
        return function

    return register


def same_as(
    operator: Operator, names: str, *, numbers: bool = False, in_place: bool = False, **attributes: str
) -> None:
    """Registers primitives whose inputs are the operator's, followed by its attributes in their order.

    With `numbers`, a plain number among the inputs takes the first tensor's dtype. `alpha="slope"` says that MindSpore
    calls the attribute `alpha` by the name `slope`.
    """
    ours = parameters_of_operator(operator)
    theirs = [each._replace(name=attributes.get(each.name, each.name)) for each in ours]
    if numbers:
        theirs = [each._replace(role=Role.NUMBER) if each.role is Role.TENSOR else each for each in theirs]

    def convert(arguments: Mapping[str, Any], node: NodeContext) -> Expr:
        operands = []
        attrs = {}
        for parameter, value in zip(ours, arguments.values(), strict=True):
            if parameter.role is Role.COMPUTABLE:
                attrs[parameter.name] = value
            elif parameter.role is Role.REST:
                operands += value
            else:
                operands.append(value)
        return node.call(operator, *operands, **attrs)

    _register(names, Converter(theirs, convert, in_place))


def namesakes(names: str) -> None:
    """As `same_as`, for primitives that also have our operators' names."""
    for name in names.split():
        same_as(OPERATORS[name], name)
