"""Operators that compute nothing: sources, tuples, ordering, functions, and the unknown."""

from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import TOKEN, UNKNOWN, TokenType, TupleType, Type, UnknownType
from gkviewer.ops.operator import FIRST_INPUT, Kind, Operator
from gkviewer.support.errors import IllTyped


def require_token(type_: Type) -> None:
    if not isinstance(type_, TokenType | UnknownType):
        raise IllTyped(f"needs a token to order it, not {type_}")


def _const(*, value: Tensor) -> Type:
    return value.type


def _item(items: Type, *, index: int) -> Type:
    if items == UNKNOWN:
        return UNKNOWN
    if not isinstance(items, TupleType):
        raise IllTyped(f"needs a tuple, not {items}")
    if not -len(items.items) <= index < len(items.items):
        raise IllTyped(f"asks for item {index} of a tuple of {len(items.items)}")
    return items.items[index]


def _load(parameter: Type, token: Type) -> Type:
    require_token(token)
    return parameter


def _update_state(token: Type, *after: Type) -> Type:
    require_token(token)
    return TOKEN


Input = Operator("Input", Kind.SOURCE)
Parameter = Operator("Parameter", Kind.SOURCE)
Const = Operator("Const", Kind.SOURCE, _const, instructions=0)
Token = Operator("Token", Kind.SOURCE, lambda: TOKEN)
Literal = Operator("Literal", Kind.SOURCE)  # a string, a dtype or a list that an opaque operator takes
Function = Operator("Function", Kind.SOURCE)

Output = Operator("Output", Kind.STRUCTURAL, lambda *results, names=None: TupleType(results))
MakeTuple = Operator("MakeTuple", Kind.STRUCTURAL, lambda *items: TupleType(items))
TupleGetItem = Operator("TupleGetItem", Kind.STRUCTURAL, _item, copied_inputs=FIRST_INPUT)
Load = Operator("Load", Kind.STRUCTURAL, _load, copied_inputs=FIRST_INPUT)
UpdateState = Operator("UpdateState", Kind.STRUCTURAL, _update_state)
Depend = Operator("Depend", Kind.STRUCTURAL, lambda value, *after: value, copied_inputs=FIRST_INPUT)

# A function's result is its Output's one input, or a tuple of several.
Call = Operator("Call", Kind.CONTROL, min_inputs=1)  # function, arguments
Partial = Operator("Partial", Kind.CONTROL, min_inputs=1)  # function, its first arguments
Switch = Operator("Switch", Kind.CONTROL, min_inputs=3)  # condition, two functions to choose from
If = Operator("If", Kind.CONTROL, min_inputs=3)  # the same, and calls the chosen one
Loop = Operator("Loop", Kind.CONTROL, min_inputs=3)  # body, most iterations, condition, carried values, as in ONNX
Opaque = Operator("Opaque", Kind.OPAQUE)
BY_VALUE = "by_value"
"""The attribute of a function's Input that gets its own copy of the argument, which the function may write."""
REFUSAL = "unsupported"
"""The attribute that says why a known operator was left opaque."""
UNTYPED = "it was dumped before MindSpore inferred types"
"""The REFUSAL of the nodes of an early dump. Saved files hold these words and are recognised by them."""
FAILURE = "failure"
"""The attribute that marks the node at which MindSpore could not compile the graph, and holds its message."""
ELIDED = "elided_"
"""The prefix of a parameter that stands in for a constant whose elements the file leaves out."""
PICKLED = "pickled"
"""The attribute of a parameter that has no value because only unpickling would give it."""
