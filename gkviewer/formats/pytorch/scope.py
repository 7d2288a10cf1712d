"""Looking up the values of one graph of the file, and their stated types."""

import re
from collections.abc import Callable, Set

from gkviewer.formats.pytorch.aliasing import Value
from gkviewer.formats.pytorch.archive import damaged
from gkviewer.formats.pytorch.program import FileGraph, Name
from gkviewer.ir.types import UNKNOWN, Dim, Type, with_dims

_SYMBOL = re.compile(r"\b[^\W\d]\w*\b(?!\()")


class Scope:
    """The values of one graph of the file, by name."""

    def __init__(
        self, graph: FileGraph, symbols: Set[str], fetch: Callable[[Name], Value | None] | None = None
    ) -> None:
        """`symbols` are the sizes that inputs bind. `fetch` makes a weight's value when it is first used."""
        self.graph = graph
        self.symbols = symbols
        self._fetch = fetch
        self._values: dict[Name, Value] = {}

    def __getitem__(self, name: Name) -> Value:
        value = self._values.get(name) or (self._fetch(name) if self._fetch else None)
        if value is None:
            raise damaged(f"its graph uses the value {name.text}, which nothing defines")
        return value

    def __setitem__(self, name: Name, value: Value) -> None:
        self._values[name] = value

    def __contains__(self, name: Name) -> bool:
        return name in self._values or bool(self._fetch and self._fetch(name))

    def type_of(self, name: Name | None) -> Type:
        """A size that depends on values has a symbol in the file, but no input binds that."""
        return with_dims(self.graph.type_of(name), self._if_bindable) if name else UNKNOWN

    def _if_bindable(self, dim: Dim) -> Dim:
        if not isinstance(dim, str) or dim in self.symbols:
            return dim
        return dim if self.symbols >= set(_SYMBOL.findall(dim)) else None
