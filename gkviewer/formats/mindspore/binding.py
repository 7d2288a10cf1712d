"""Matching a node's inputs and attributes to its converter's parameters."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from gkviewer import ops
from gkviewer.analysis.uses import VARIABLES, handed_on
from gkviewer.formats.mindspore.context import NodeContext
from gkviewer.formats.mindspore.operands import (
    FIRST_TOKEN,
    ElidedTensor,
    Operand,
    PendingConstant,
    is_none,
    is_tensor,
)
from gkviewer.formats.mindspore.settings import as_declared
from gkviewer.formats.mindspore.signatures import REQUIRED, TAKES_AN_INPUT, Parameter, Role
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import TOKEN, UNKNOWN, DType, TensorType, TupleType
from gkviewer.ops.operator import Expr, Ref, constant
from gkviewer.support.errors import IllTyped


class Binding:
    """The arguments of one call of a converter. `node_of` gives a constant its node."""

    def __init__(
        self,
        parameters: Sequence[Parameter],
        operands: Sequence[Operand],
        context: NodeContext,
        graph: Graph,
        node_of: Callable[[Operand], Node],
    ) -> None:
        self._parameters = parameters
        self._operands = operands
        self._context = context
        self._graph = graph
        self._node_of = node_of
        self._roles = [parameter.role for parameter in parameters]
        self._inputs = deque(operands)
        self._token = self._inputs.pop() if self._ends_with_token() else None

    def _ends_with_token(self) -> bool:
        if Role.REST in self._roles or not self._operands:
            return False
        # MindSpore 1 states no type for a token that a function takes.
        last = self._operands[-1]
        is_untyped = isinstance(last, Node) and last.type is UNKNOWN
        return self._context.has_token or (is_untyped and Role.TOKEN in self._roles and self._has_spare_input(-1))

    def arguments(self) -> dict[str, Any]:
        """By the parameters' names."""
        bound = {parameter.name: self._argument(place) for place, parameter in enumerate(self._parameters)}
        if self._inputs:
            raise IllTyped("has more inputs than are known")
        return bound

    def _argument(self, place: int) -> Any:
        parameter = self._parameters[place]
        match parameter.role:
            case Role.TENSOR:
                return self._tensor(self._next())
            case Role.NUMBER:
                return self._number(self._next())
            case Role.OPTIONAL:
                operand = self._next() if self._has_spare_input(place) else None
                return None if operand is None or is_none(operand) else self._number(operand)
            case Role.ITEMS:
                return self._items()
            case Role.REST:
                return [Ref(self._node_of(self._next())) for _ in range(len(self._inputs))]
            case Role.TOKEN:
                return self._token_of_write()
            case Role.UNUSED:
                self._next()
                return None
            case Role.CONTEXT:
                return self._context
        if parameter.role is not Role.ATTRIBUTE and self._has_spare_input(place):
            return self._setting(self._next(), parameter)
        return self._attribute(parameter)

    def _next(self) -> Operand:
        if not self._inputs:
            raise IllTyped("has too few inputs")
        return self._inputs.popleft()

    def _has_spare_input(self, place: int) -> bool:
        """Whether the parameter at `place` can take an input, and leave one for each later one that needs it."""
        return len(self._inputs) > sum(role in TAKES_AN_INPUT for role in self._roles[place + 1 :])

    def _tensor(self, operand: Operand) -> Expr:
        node = self._node_of(operand)
        # The converter drops the token, so a Load must keep this read in its place among the writes.
        if self._token and Role.TOKEN not in self._roles and node.op in VARIABLES:
            return ops.Load(Ref(node), Ref(self._node_of(self._token)))
        return Ref(node)

    def _number(self, operand: Operand) -> Expr:
        first = next(filter(is_tensor, self._operands), None)
        if not (first and isinstance(operand, PendingConstant) and isinstance(operand.value, int | float)):
            return self._tensor(operand)
        dtype = Ref(self._node_of(first)).dtype
        holds_it = dtype.is_float or (isinstance(operand.value, int) and dtype is not DType.BOOL)
        return constant(operand.value, dtype) if holds_it else self._tensor(operand)

    def _items(self) -> list[Expr]:
        if self._inputs and is_tensor(self._inputs[0]):  # the back end spreads a tuple out
            count = sum(map(is_tensor, self._inputs))
            return [self._tensor(self._next()) for _ in range(count)]
        return self._context.items_of(Ref(self._node_of(self._next())))

    def _token_of_write(self) -> Expr:
        """A write has no token before `auto_monad`, and the back end moves it to a Depend on an operand."""
        if self._token:
            return Ref(self._node_of(self._token))
        depends = (each for each in self._operands if isinstance(each, Node) and each.op == "Depend")
        waited_for = (self._graph[id] for each in depends for id in each.inputs[1:])
        return Ref(self._node_of(next((each for each in waited_for if each.type is TOKEN), FIRST_TOKEN)))

    def _setting(self, operand: Operand, parameter: Parameter) -> Any:
        if isinstance(operand, PendingConstant):
            if isinstance(operand.value, ElidedTensor):
                raise IllTyped("has a setting that the file leaves out")
            return as_declared(operand.value, parameter)
        if (known := self._constant_in(operand)) is not None:
            return as_declared(known, parameter)
        if parameter.role is not Role.COMPUTABLE:
            raise IllTyped(f"whose {parameter.name} is computed is not supported")
        return self._vector(operand) if isinstance(operand.type, TupleType) else Ref(operand)

    def _constant_in(self, node: Node) -> Any:
        """The value of a node that only passes constants on, or else None."""
        while passed := handed_on(self._graph, node):
            node = passed
        if node.op == "MakeTuple":
            items = tuple(self._constant_in(self._graph[id]) for id in node.inputs)
            return None if any(item is None for item in items) else items
        return node.attrs["value"] if node.op in ("Const", "Literal") else None

    def _vector(self, numbers: Node) -> Expr:
        """A tuple of numbers as one tensor."""
        items = self._context.items_of(Ref(numbers))
        if not all(isinstance(item.type, TensorType) for item in items):
            raise IllTyped(f"needs a tuple of numbers, not {numbers.type}")
        return ops.Concat(*(ops.Reshape(item, shape=[1]) for item in items), axis=0)

    def _attribute(self, parameter: Parameter) -> Any:
        if parameter.name in self._context.attrs:
            return as_declared(self._context.attrs[parameter.name], parameter)
        if parameter.default is REQUIRED:
            raise IllTyped(f"has no {parameter.name}")
        return parameter.default
