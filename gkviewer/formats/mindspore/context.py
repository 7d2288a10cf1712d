"""What a converter may ask of a node of the file, besides its inputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gkviewer.formats.builder import GraphBuilder
from gkviewer.ir.types import TensorType, TupleType, Type, as_tensor
from gkviewer.ops.operator import Expr, Operator


@dataclass(frozen=True)
class NodeContext:
    """One use of a primitive. A converter gets it by having a parameter of this type."""

    primitive: str
    attrs: Mapping[str, Any]
    stated: Type
    """The type that the file states for the result."""
    has_token: bool
    """Whether its last input is a token."""
    major_version: int
    """Of the MindSpore that wrote the file."""
    seed: int
    """For a random operator. It follows from how many of the same primitive came before, so dumps agree on it."""
    _builder: GraphBuilder

    @property
    def result(self) -> TensorType:
        """The stated type of the result, or of the first of several."""
        return as_tensor(self.stated.items[0] if isinstance(self.stated, TupleType) else self.stated)

    def call(self, operator: Operator, /, *operands: Expr, **attrs: Any) -> Expr:
        """Calls an operator with attributes that may be computed at run time."""
        return self._builder.call(operator, *operands, **attrs)

    def items_of(self, items: Expr) -> list[Expr]:
        return self._builder.items_of(items)
