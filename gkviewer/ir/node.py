"""A node of a graph: one operator applied to other nodes, giving one value."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, Final, TypeAlias

from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import Type

MAIN = ""
"""The name of a graph's entry function."""


@dataclass(frozen=True)
class ForeignOp:
    """What it takes, besides an opaque node's inputs and attributes, to write it back as the ONNX node that it was."""

    domain: str
    op_type: str
    opset: int
    """The version of its domain."""
    omitted_inputs: tuple[int, ...] = ()
    """The positions of the optional inputs that it leaves out."""
    subgraphs: tuple[str, ...] = ()
    """The names of its graph attributes, which are the node's last inputs."""
    attrs: Mapping[str, Tensor | bytes] = field(default_factory=dict)
    """Its tensor attributes and, as serialised AttributeProtos, any that have no form here."""


@dataclass(slots=True)
class Node:
    """One operator applied to other nodes. It is immutable: `changed` makes a copy.

    The fields are Final and not frozen, since a frozen dataclass takes four times as long to create.
    """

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
    foreign: Final[ForeignOp | None] = None
    """For an opaque node that was read from ONNX."""
    sealed_op: Final[str | None] = None
    """If its kernel is the expansion of a sealed operator, and so must stay whole and fuse with nothing: that one."""

    @property
    def shown_op(self) -> str:
        return self.file_op or self.op

    @property
    def shown_name(self) -> str:
        return self.name or f"{self.shown_op.lower()}_{self.id}"

    def changed(self, **changes: Any) -> Node:
        """As `dataclasses.replace`, in half the time. A node that leaves its kernel leaves that kernel's seal too."""
        if self.sealed_op and changes.get("kernel", self.kernel) != self.kernel:
            changes.setdefault("sealed_op", None)
        values = list(_values_of(self))
        for name, value in changes.items():
            values[_POSITIONS[name]] = value
        return Node(*values)

    def __reduce__(self) -> tuple[Any, ...]:
        return Node, _values_of(self)


_POSITIONS = {each.name: position for position, each in enumerate(fields(Node))}
_values_of = attrgetter(*_POSITIONS)


def to_columns(nodes: Iterable[Node]) -> list[tuple[Any, ...]]:
    """The nodes as one tuple for each field, which is pickled in half the time."""
    return list(zip(*map(_values_of, nodes), strict=True))


def from_columns(columns: Sequence[Sequence[Any]]) -> Iterable[Node]:
    return map(Node, *columns) if columns else ()


Edit: TypeAlias = dict[int, tuple[Node | None, Node | None]]
"""For each id that a step touched, the node before and after. None where there is none."""
