"""Giving several graphs the same sizes and ranks, where not each of them has every symbol or input."""

from dataclasses import replace
from pathlib import Path

from gkviewer.analysis.bind_dims import symbols_of
from gkviewer.ir.graph import Graph
from gkviewer.passes.pipeline import as_traced
from gkviewer.runtime.error_context import error_context
from gkviewer.support.errors import GkError
from gkviewer.support.text import no_such
from gkviewer.trace.trace import Options


class DimBinder:
    """Gives each graph the sizes and ranks that apply to it, and notices any that apply to none."""

    def __init__(self, options: Options) -> None:
        self.options = Options(dims=options.dims, ranks=options.ranks, replicated=options.replicated)
        self._symbols: set[str] = set()
        self._inputs: set[str] = set()

    def applied_to(self, graph: Graph) -> Graph:
        if self.options == Options():
            return graph
        sources = (*graph.of_op("Input"), *graph.of_op("Parameter"))
        inputs = {name for node in sources for name in (node.name, str(node.attrs.get("position", node.name)))}
        symbols = symbols_of(graph)
        self._symbols.update(symbols)
        self._inputs |= inputs
        dims = {name: size for name, size in self.options.dims.items() if name in symbols}
        with error_context(graph):
            return as_traced(graph, replace(self.options, dims=dims, replicated=self.options.replicated & inputs))

    def require_all_used(self, source: Path | str) -> None:
        if unused := sorted(self.options.dims.keys() - self._symbols):
            raise GkError(f"{source}: {no_such('symbolic dimension', unused[0], sorted(self._symbols))}")
        if unused := sorted(self.options.replicated - self._inputs):
            raise GkError(f"{source}: {no_such('input', unused[0], sorted(self._inputs))}")
