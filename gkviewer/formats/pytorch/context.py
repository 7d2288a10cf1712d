"""What a converter knows of one call besides its arguments, and its means of working with dynamic sizes."""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from gkviewer import ops
from gkviewer.formats.pytorch.emitter import Emitter
from gkviewer.formats.pytorch.program import Layout
from gkviewer.ir.types import DType, TensorType, Type, as_tensor
from gkviewer.ops.composite import converted
from gkviewer.ops.operator import Expr, Operator, Ref, constant
from gkviewer.support.errors import IllTyped

Size: TypeAlias = int | Expr
"""An integer, or the i64 scalar that holds it at run time."""
Scalar: TypeAlias = float | Expr
"""A Python number, or a tensor where the overload takes one."""


def scalar(value: Scalar, dtype: DType) -> Expr:
    """A number or a tensor, as a tensor of this dtype."""
    return converted(value, dtype) if isinstance(value, Expr) else constant(value, dtype)


@dataclass
class Call:
    """One call of an operator. The file states the type of each result, so no converter needs to work it out."""

    emitter: Emitter
    result_types: Sequence[Type]
    used: Sequence[bool]
    """For each result, whether anything reads it."""
    find_layout: Callable[[], Layout | None]
    complex_nodes: Set[int] = frozenset()
    """The ids of those of its operands that hold complex numbers, as pairs."""
    gives_complex: bool = False
    writes: dict[str, Expr | list[Expr]] = field(default_factory=dict)
    """The new values of arguments that it updates besides giving its results, by the arguments' names."""

    @property
    def result(self) -> TensorType:
        """The type of the first result."""
        return as_tensor(self.result_types[0])

    @property
    def dtype(self) -> DType:
        return self.result.dtype

    @property
    def layout(self) -> Layout:
        """That of the first argument's storage, for the few operators that look at it."""
        if (found := self.find_layout()) is None:
            raise IllTyped("needs strides that the file does not state")
        return found

    def is_complex(self, operand: Expr) -> bool:
        return isinstance(operand, Ref) and operand.node.id in self.complex_nodes

    def seed(self) -> int:
        """A number that no other random operator of the graph gets."""
        return next(self.emitter.seeds)

    def size(self, x: Expr, axis: int) -> Size:
        known = x.shape[axis]
        return known if isinstance(known, int) else ops.Gather(ops.Shape(x), constant(axis % x.rank, DType.I64))

    def sizes(self, x: Expr) -> list[Size]:
        return [self.size(x, axis) for axis in range(x.rank)]

    def apply(self, operator: Operator, /, *operands: Expr, **attrs: Any) -> Expr:
        """Calls an operator whose attributes may be, or may list, numbers that only a run tells."""
        settings = {name: self._setting(value) for name, value in attrs.items()}
        return self.emitter.builder.call(operator, *operands, **settings)

    def filled(self, sizes: Sequence[Size], value: Scalar, dtype: DType) -> Expr:
        known = tuple(size for size in sizes if isinstance(size, int))
        if len(known) == len(sizes) and not isinstance(value, Expr):
            return constant(value, dtype, known)
        return self.apply(ops.BroadcastTo, scalar(value, dtype), shape=sizes)

    def _setting(self, value: Any) -> Any:
        if isinstance(value, list | tuple) and any(isinstance(item, Expr) for item in value):
            items = [
                ops.Reshape(item, shape=[1]) if isinstance(item, Expr) else constant(item, DType.I64, (1,))
                for item in value
            ]
            value = ops.Concat(*items, axis=0) if len(items) > 1 else items[0]
        # Shape inference follows only what is in the graph.
        return self.emitter.added(value) if isinstance(value, Expr) else value
