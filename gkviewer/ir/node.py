"""One node, one value."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, Final, TypeAlias

from gkviewer.ir.types import Type

MAIN = ""
"""The name of a graph's entry function."""


@dataclass(slots=True)
class Node:
    """Never changed once made. Its fields are final and not frozen, which would make it four times as expensive."""

    id: Final[int]
    op: Final[str]
    inputs: Final[tuple[int, ...]]
    type: Final[Type]
    attrs: Final[Mapping[str, Any]] = field(default_factory=dict)
    name: Final[str] = ""
    scope: Final[str] = ""
    function: Final[str] = MAIN
    kernel: Final[str | None] = None
    """Nodes with the same label are one fused kernel."""
    file_op: Final[str | None] = None
    """What the file calls the operator, where that is not `op`."""
    launch: Final[str | None] = None
    """Independent kernels with the same label run side by side, in one launch."""
    source: Final[str] = ""
    """Where the user's program made it, if the file says: `file:line`, then the code on a line of its own."""

    @property
    def shown_op(self) -> str:
        return self.file_op or self.op

    @property
    def shown_name(self) -> str:
        return self.name or f"{self.shown_op.lower()}_{self.id}"

    def changed(self, **changes: Any) -> Node:
        """As `dataclasses.replace`, in half the time."""
        values = list(_values_of(self))
        for name, value in changes.items():
            values[_POSITIONS[name]] = value
        return Node(*values)

    def __reduce__(self) -> tuple[Any, ...]:
        return Node, _values_of(self)


_POSITIONS = {each.name: position for position, each in enumerate(fields(Node))}
_values_of = attrgetter(*_POSITIONS)


def to_columns(nodes: Iterable[Node]) -> list[tuple[Any, ...]]:
    """Field by field, which is pickled in half the time."""
    return list(zip(*map(_values_of, nodes), strict=True))


def from_columns(columns: Sequence[Sequence[Any]]) -> Iterable[Node]:
    return map(Node, *columns) if columns else ()


Edit: TypeAlias = dict[int, tuple[Node | None, Node | None]]
"""For each id that a step touched, the node before and after. None where there is none."""
