"""One node, one value."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from gkviewer.ir.types import Type

MAIN = ""
"""The name of a graph's entry function."""


@dataclass(frozen=True, slots=True)
class Node:
    id: int
    op: str
    inputs: tuple[int, ...]
    type: Type
    attrs: Mapping[str, Any] = field(default_factory=dict)
    name: str = ""
    scope: str = ""
    function: str = MAIN
    kernel: str | None = None
    """Nodes with the same label are one fused kernel."""
    file_op: str | None = None
    """What the file calls the operator, where that is not `op`."""
    launch: str | None = None
    """Independent kernels with the same label run side by side, in one launch."""

    @property
    def shown_op(self) -> str:
        return self.file_op or self.op

    @property
    def shown_name(self) -> str:
        return self.name or f"{self.shown_op.lower()}_{self.id}"


Edit: TypeAlias = dict[int, tuple[Node | None, Node | None]]
"""For each id that a step touched, the node before and after. None where there is none."""
