"""A node of an exported program as its file wrote it, for showing."""

from collections.abc import Iterator
from typing import Any

from gkviewer.formats.pytorch.program import FileNode, Name
from gkviewer.formats.pytorch.scope import Scope
from gkviewer.ir.file_facts import WrittenNode


def written_node(scope: Scope, node: FileNode) -> WrittenNode:
    """The arguments that are values of the graph are its inputs, and the rest its attributes."""
    inputs = [entry for role, value in node.arguments for entry in _names_in(role, value)]
    return WrittenNode(
        sources=[scope[name].node.id if name in scope else None for _, name in inputs],
        inputs=[name.text for _, name in inputs],
        outputs=[name.text if name else "" for name in node.results],
        attributes={role: str(value) for role, value in node.arguments if role and not any(_names_in(role, value))},
        roles=[role for role, _ in inputs],
    )


def _names_in(role: str, value: Any) -> Iterator[tuple[str, Name]]:
    if isinstance(value, Name):
        yield role, value
    elif isinstance(value, list):
        yield from ((f"{role}[{place}]", item) for place, item in enumerate(value) if isinstance(item, Name))
