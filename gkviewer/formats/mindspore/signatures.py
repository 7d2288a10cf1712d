"""How a converter's signature says what each of a primitive's inputs is.

Parameters stand in the order of the primitive's inputs, and their annotations give their roles. Any other positional
parameter is a *setting*. MindSpore 2 gives most settings as constant inputs, and MindSpore 1 as attributes of the same
name, so either is accepted. A keyword-only parameter is always an attribute.
"""

import inspect
from collections.abc import Callable, Sequence
from enum import Enum, auto
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, TypeAlias, get_args, get_origin

from gkviewer.formats.mindspore.context import NodeContext
from gkviewer.ops.operator import Expr, Operator


class Role(Enum):
    """What a converter's parameter is given."""

    TENSOR = auto()  # Expr
    OPTIONAL = auto()  # Expr | None
    NUMBER = auto()
    ITEMS = auto()  # list[Expr]: the tensors of a tuple
    REST = auto()  # *inputs: all of them, a token too
    TOKEN = auto()
    UNUSED = auto()
    SETTING = auto()
    COMPUTABLE = auto()  # a setting that is an expression where the graph computes it
    ATTRIBUTE = auto()
    CONTEXT = auto()


Number: TypeAlias = Annotated[Expr, Role.NUMBER]
"""A tensor, or a plain number, which takes the dtype of the first tensor."""
Token: TypeAlias = Annotated[Expr, Role.TOKEN]
"""What orders a write among the other uses of its parameter."""
Unused: TypeAlias = Annotated[None, Role.UNUSED]
"""An input that the result does not depend on."""
Sizes: TypeAlias = Annotated[tuple[int, ...] | Expr, Role.COMPUTABLE]
"""Integers that the graph may compute. Pass them on with `NodeContext.call`."""
Count: TypeAlias = Annotated[int | Expr, Role.COMPUTABLE]
"""One such integer."""

TAKES_AN_INPUT = (Role.TENSOR, Role.NUMBER, Role.ITEMS, Role.UNUSED)
REQUIRED = inspect.Parameter.empty


class Parameter(NamedTuple):
    """One parameter of a converter."""

    name: str
    role: Role
    default: Any = REQUIRED
    is_sequence: bool | None = None
    """Whether a setting is a tuple or one value. None where it may be either."""


def _is_sequence(annotation: Any) -> bool | None:
    if get_origin(annotation) is Annotated:
        annotation = get_args(annotation)[0]
    choices = get_args(annotation) if get_origin(annotation) is UnionType else (annotation,)
    answers = {get_origin(each) in (tuple, Sequence) for each in choices if each not in (NoneType, Expr)}
    return answers.pop() if len(answers) == 1 and annotation is not Any else None


def _role_of(parameter: inspect.Parameter) -> Role:
    annotation = parameter.annotation
    if parameter.kind is parameter.VAR_POSITIONAL:
        return Role.REST
    if get_origin(annotation) is Annotated:
        return Role(get_args(annotation)[1])
    roles = {Expr: Role.TENSOR, Expr | None: Role.OPTIONAL, list[Expr]: Role.ITEMS, NodeContext: Role.CONTEXT}
    return roles.get(annotation, Role.ATTRIBUTE if parameter.kind is parameter.KEYWORD_ONLY else Role.SETTING)


def parameters_of(convert: Callable[..., Any]) -> list[Parameter]:
    declared = inspect.signature(convert).parameters.values()
    return [Parameter(each.name, _role_of(each), each.default, _is_sequence(each.annotation)) for each in declared]


def parameters_of_operator(operator: Operator) -> list[Parameter]:
    """For a primitive that takes an operator's inputs, and then its attributes in their order."""
    if operator.signature is None:
        return [Parameter("inputs", Role.REST)]
    found = []
    for each in operator.signature.parameters.values():
        if each.kind is each.KEYWORD_ONLY:
            found.append(Parameter(each.name, Role.COMPUTABLE, each.default, _is_sequence(each.annotation)))
        elif each.kind is each.VAR_POSITIONAL:
            found.append(Parameter(each.name, Role.REST))
        else:
            found.append(Parameter(each.name, Role.TOKEN if found and each.name == "token" else Role.TENSOR))
    return found
