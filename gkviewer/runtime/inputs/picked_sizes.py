"""Sizes for the symbolic dimensions that nobody bound."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from gkviewer.analysis.bind_dims import symbols_of
from gkviewer.ir.graph import Graph
from gkviewer.ir.sizes import evaluated, factors_of
from gkviewer.ir.types import Dim, TensorType
from gkviewer.runtime.inputs.index_ranges import IndexRanges
from gkviewer.runtime.inputs.value_flow import ValueFlow
from gkviewer.runtime.legalize import specialize_shapes
from gkviewer.support.errors import IllTyped

BATCH_SIZE = 8
OTHER_SIZES = (8, 32, 224, 1)
"""Tried in order for the symbols that do not lead an input's shape, since a deep network needs a large picture."""
_MOST_GUESSES = 12
_PAST_NAME = re.compile(r"past|cache|prev|history", re.IGNORECASE)
_TOTAL_NAME = re.compile(r"total|present|full|mask|(?<![a-z])all(?![a-z])", re.IGNORECASE)


def pick_sizes(graph: Graph, bound: Mapping[str, int]) -> dict[str, int]:
    """Sizes for the symbols that are left, with which the graph's types work out and its positions are in range."""
    free = [symbol for symbol in symbols_of(graph) if symbol not in bound]
    if not free:
        return {}
    tries = [_with_sums(sizes, bound) for sizes in (*_examples(graph, free), *_candidates(graph, free, bound))]
    well_typed = []
    for sizes in tries:
        try:
            sized = specialize_shapes(graph, {**bound, **sizes})
        except IllTyped:
            continue
        if not IndexRanges(ValueFlow(sized)).overruns():
            return sizes
        well_typed.append(sizes)
    return (well_typed or tries)[0]


def _examples(graph: Graph, free: Sequence[str]) -> list[dict[str, int]]:
    """The sizes that the model was exported with, if its file gives them all. Those meet whatever it assumes."""
    sizes = graph.facts.example_sizes
    return [{symbol: sizes[symbol] for symbol in free}] if sizes.keys() >= set(free) else []


def _candidates(graph: Graph, free: Sequence[str], bound: Mapping[str, int]) -> list[dict[str, int]]:
    """The likeliest come first."""
    leading = {shape[0] for shape in _input_shapes(graph) if shape}
    usual, *others = (
        {symbol: min(size, BATCH_SIZE) if symbol in leading else size for symbol in free} for size in OTHER_SIZES
    )
    cache = _CacheLengths(graph)
    added_up = [usual | lengths for lengths in islice(cache.guesses(usual, bound), _MOST_GUESSES)]
    empty_past = {symbol: 0 if symbol in cache.pasts else size for symbol, size in usual.items()}
    if cache.totals:
        return [*added_up[:1], usual, *added_up[1:], *others, empty_past]
    return [usual, *added_up, *others, empty_past]


class _CacheLengths:
    """The lengths of a decoder with a KV cache, where past + new = total. Each exporter has its own names for them."""

    def __init__(self, graph: Graph) -> None:
        symbols = [symbol for symbol in symbols_of(graph) if "+" not in symbol]
        joins = _joined_lengths(graph)
        joined_first = [symbol for symbol in symbols if any(join[0] == symbol for join in joins)]
        named = [symbol for symbol in symbols if _PAST_NAME.search(symbol) and not _TOTAL_NAME.search(symbol)]
        self.pasts = [symbol for symbol in named if symbol in joined_first] or named or joined_first
        added = [length for join in joins if join[0] in self.pasts for length in join[1:]]
        self._fixed_additions = [length for length in added if isinstance(length, int)]
        # The batch leads a shape, so it is the least likely to be a length.
        leading = {shape[0] for shape in _input_shapes(graph) if len(shape) > 1}
        others = (symbol for symbol in symbols if symbol not in self.pasts)
        self._others = sorted(others, key=lambda symbol: (symbol not in added, symbol in leading))
        self.totals = [symbol for symbol in self._others if _TOTAL_NAME.search(symbol)]
        """Those that are named as such."""
        self._possible_totals = [symbol for symbol in self._others if symbol not in added]

    def guesses(self, picked: Mapping[str, int], bound: Mapping[str, int]) -> Iterator[dict[str, int]]:
        """Changes to the picked sizes that make the lengths add up, for each guess at which symbol is the total."""
        if not self.pasts:
            return
        unnamed = [[symbol] for symbol in self._possible_totals if symbol not in self.totals]
        for totals in filter(None, (self.totals, *unnamed)):
            yield from self._solutions(totals, picked, bound)

    def _solutions(
        self, totals: Sequence[str], picked: Mapping[str, int], bound: Mapping[str, int]
    ) -> Iterator[dict[str, int]]:
        sizes = {**picked, **bound}
        new_lengths = [symbol for symbol in self._others if symbol not in totals]
        past = next((bound[symbol] for symbol in self.pasts if symbol in bound), None)
        total = next((bound[symbol] for symbol in totals if symbol in bound), None)
        free_pasts = [symbol for symbol in self.pasts if symbol in picked]
        free_totals = [symbol for symbol in totals if symbol in picked]

        def solution(past: int, total: int) -> dict[str, int]:
            return dict.fromkeys(free_pasts, past) | dict.fromkeys(free_totals, total)

        for new in dict.fromkeys([*self._fixed_additions, *(sizes[symbol] for symbol in new_lengths), 1]):
            if total is None:
                start = sizes[self.pasts[0]] if past is None else past
                yield solution(start, start + new)
            elif past is None and new <= total:
                yield solution(total - new, total)
        if total is not None:
            start = total // 2 if past is None else past
            for symbol in (symbol for symbol in new_lengths if symbol in picked and start <= total):
                yield solution(start, total) | {symbol: total - start}


def _input_shapes(graph: Graph) -> list[tuple[Dim, ...]]:
    return [node.type.shape for node in graph.of_op("Input") if isinstance(node.type, TensorType)]


def _joined_lengths(graph: Graph) -> list[list[Dim]]:
    """For each Concat, the lengths of its operands along the axis that it joins."""
    joins = []
    for node in (node for node in graph.nodes.values() if node.op == "Concat" and len(node.inputs) > 1):
        axis = node.attrs["axis"]
        types = (graph[id].type for id in node.inputs)
        shapes = (type_.shape if isinstance(type_, TensorType) else () for type_ in types)
        joins.append([shape[axis] if -len(shape) <= axis < len(shape) else None for shape in shapes])
    return joins


def _with_sums(sizes: Mapping[str, int], bound: Mapping[str, int]) -> dict[str, int]:
    """Exporters name some dimensions by a sum, such as "past + 1", or by a multiple, such as "2*n"."""
    known = {**sizes, **bound}
    summed = {}
    for symbol in sizes:
        terms = [term.strip() for term in symbol.split("+")]
        if len(terms) > 1 and all(term in known or (term.isdecimal() and len(term) < 10) for term in terms):
            summed[symbol] = sum(known[term] if term in known else int(term) for term in terms)
        elif "*" in symbol and all(factor.isidentifier() for factor in factors_of(symbol)):
            factors = {factor: known.get(factor, sizes[symbol]) for factor in factors_of(symbol)}
            summed[symbol] = max(evaluated(symbol, factors), 0)
    return {**sizes, **summed}
