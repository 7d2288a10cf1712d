"""What a file says in its own words, which reading it as our operators would lose. It is only ever shown."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

_EXAMPLE_SIZE = "example size of "
_MAX_SIZE_DIGITS = 9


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


Describe: TypeAlias = Callable[[Any], WrittenNode]


@dataclass
class FileFacts:
    """A graph's metadata, and its nodes as the file wrote them.

    Describing every node would slow reading by a quarter, so a reader only notes how, and the first use does it.
    """

    metadata: dict[str, str] = field(default_factory=dict)
    """About the whole model: who made it, and what they noted."""
    _described: dict[int, WrittenNode] = field(default_factory=dict)
    _noted: list[tuple[int, Describe, Any]] = field(default_factory=list)

    def note_example_size(self, symbol: str, size: int) -> None:
        """The size that a symbol had when the model was exported."""
        self.metadata[_EXAMPLE_SIZE + symbol] = str(size)

    @property
    def example_sizes(self) -> dict[str, int]:
        """By symbol."""
        return {
            key.removeprefix(_EXAMPLE_SIZE): int(text)
            for key, text in self.metadata.items()
            if key.startswith(_EXAMPLE_SIZE) and text.isdecimal() and len(text) <= _MAX_SIZE_DIGITS
        }

    def note(self, id: int, describe: Describe, raw: Any) -> None:
        """`raw` is what the reader has of the node. Only the first note of a node counts."""
        self._noted.append((id, describe, raw))

    @property
    def nodes(self) -> dict[int, WrittenNode]:
        """By the id of the node that bears the file's operator."""
        noted, self._noted = self._noted, []
        for id, describe, raw in noted:
            if id not in self._described:
                self._described[id] = describe(raw)
        return self._described

    def __reduce__(self) -> tuple[Any, ...]:
        return FileFacts, (self.metadata, self.nodes)

    @contextmanager
    def without_nodes(self) -> Iterator[None]:
        """Leaves them out for the block, so that a graph can be sent ahead of them."""
        kept = self._described, self._noted
        self._described, self._noted = {}, []
        try:
            yield
        finally:
            self._described, self._noted = kept

    def tensor_names(self, id: int) -> Sequence[str]:
        """The names of the values that a node gives."""
        written = self.nodes.get(id)
        return written.outputs if written else ()
