"""What a file says in its own words, which reading it as our operators would lose. It is only ever shown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


class SchemaKey(NamedTuple):
    """Identifies the definition of an ONNX operator."""

    domain: str
    op_type: str
    opset: int


class WrittenNode(NamedTuple):
    """One node as the file has it."""

    sources: Sequence[int | None]
    """For each input, the node that gives it. None for one that is left out, or that is a plain value."""
    inputs: Sequence[str]
    """For each input, the tensor's name or the plain value. Empty where the node's own name serves."""
    outputs: Sequence[str]
    attributes: Mapping[str, str]
    roles: Sequence[str] = ()
    """What the operator calls its inputs, where the file says."""
    schema: SchemaKey | None = None


@dataclass
class FileFacts:
    metadata: dict[str, str] = field(default_factory=dict)
    """About the whole model: who made it, and what they noted."""
    nodes: dict[int, WrittenNode] = field(default_factory=dict)
    """By the id of the node that bears the file's operator."""

    def tensor_names(self, id: int) -> Sequence[str]:
        """The names of the values that a node gives."""
        written = self.nodes.get(id)
        return written.outputs if written else ()
