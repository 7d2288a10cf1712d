"""The part of a graph's interface that only looks nodes up."""

from collections.abc import Iterator, Set
from typing import Protocol

from gkviewer.ir.node import Node


class ReadOnlyGraph(Protocol):
    """Nodes by id, and their users. Both `Graph` and a trace's `Snapshot` provide this.

    A function that needs no more should ask for this type, so that the window can call it on any step of a trace
    without building that step's graph.
    """

    def __getitem__(self, id: int) -> Node: ...

    def __contains__(self, id: object) -> bool: ...

    def __iter__(self) -> Iterator[Node]: ...

    def __len__(self) -> int: ...

    def users(self, id: int) -> Set[int]: ...
