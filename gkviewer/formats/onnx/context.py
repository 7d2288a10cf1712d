"""What an ONNX converter is given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gkviewer.formats.builder import GraphBuilder
from gkviewer.ir.types import Array, DType, TensorType
from gkviewer.ops.operator import Expr, Operator, Ref
from gkviewer.support.errors import IllTyped


@dataclass
class NodeContext:
    """One node of the file, with its inputs as expressions that operators can be called on.

    The reader reuses a conversion for later nodes with the same attributes and input types. Anything else that a
    conversion depends on must therefore come through `call`, `value` or `seed`, which record that it was used.
    """

    op_type: str
    opset: int
    """The version of the node's own domain."""
    inputs: Sequence[Ref | None]
    """None where an optional input is omitted."""
    attrs: Mapping[str, Any]
    outputs: int
    _builder: GraphBuilder
    _seed: int
    values_used: set[Expr] = field(default_factory=set)
    """The inputs whose values the conversion depends on."""
    uses_seed: bool = False

    def at(self, position: int) -> Ref | None:
        """An optional input."""
        return self.inputs[position] if position < len(self.inputs) else None

    def input(self, position: int) -> Ref:
        """A required input."""
        if (found := self.at(position)) is None:
            raise IllTyped(f"has no input {position}")
        return found

    def given(self) -> list[Ref]:
        """All the inputs that are not omitted."""
        return [each for each in self.inputs if each is not None]

    def optional(self, start: int, names: str) -> tuple[list[Ref], list[str]]:
        """The inputs from `start` on that are given, and their names. A `_` is left out, and any later one refused."""
        wanted = names.split()
        if any(self.inputs[start + len(wanted) :]):
            raise IllTyped(f"with more than {start + len(wanted)} inputs is not supported")
        found = {name: each for name, each in zip(wanted, self.inputs[start:], strict=False) if each and name != "_"}
        return list(found.values()), list(found)

    def require_default(self, **defaults: Any) -> None:
        """Refuses a node that sets any of these attributes to something else."""
        for name, default in defaults.items():
            if self.attrs.get(name, default) != default:
                raise IllTyped(f"with {name}={self.attrs[name]} is not supported")

    def added(self, expr: Expr) -> Ref:
        return Ref(self._builder.build(expr, expr.op))

    def items_of(self, items: Expr) -> list[Expr]:
        return self._builder.items_of(items)

    def dtype(self, position: int = 0) -> DType:
        return self.input(position).dtype

    def pick(self, *names: str, **renamed: str) -> dict[str, Any]:
        """Those of these attributes that the node has. `groups="group"` gives ONNX's `group` under the key `groups`."""
        wanted = {name: name for name in names} | renamed
        return {ours: self.attrs[theirs] for ours, theirs in wanted.items() if theirs in self.attrs}

    def input_or_attr(self, position: int, name: str) -> Any:
        """What newer opsets give as an input and older ones as an attribute. An empty tensor counts as omitted."""
        found = self.at(position)
        if found is None or (isinstance(found.type, TensorType) and 0 in found.shape):
            return self.attrs.get(name)
        return found

    def value(self, position: int) -> Array:
        """The value of an input that has to be a constant."""
        source = self.input(position)
        self.values_used.add(source)
        if (array := self._builder.constant_value(source)) is None:
            raise IllTyped(f"needs a constant as input {position}")
        return array

    def seed(self) -> int:
        """A number that no other node of the graph gets, for a random operator."""
        self.uses_seed = True
        return self._seed

    def call(self, operator: Operator, /, *operands: Expr, **attrs: Any) -> Expr:
        """Calls an operator with attributes that may be tensors, as in `call(Reshape, x, shape=node.input(1))`."""
        self.values_used.update(value for value in attrs.values() if isinstance(value, Expr))
        return self._builder.call(operator, *operands, **attrs)
