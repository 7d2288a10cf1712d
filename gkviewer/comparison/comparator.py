"""Judging runs against an original, whose own runs are made once."""

from dataclasses import replace
from functools import cached_property, partial
from itertools import product

from gkviewer.analysis.verify import check_structure
from gkviewer.comparison.reference import Reference
from gkviewer.comparison.rounding import RoundingTest
from gkviewer.comparison.verdict import Evidence, OutputResult, Tolerance, Verdict, judge, type_text
from gkviewer.ir.graph import Graph
from gkviewer.ir.types import Array, DType, TensorType, as_tensor
from gkviewer.runtime.backend import Progress, silently
from gkviewer.runtime.run import CompiledGraph, state_keys


def new_hazards(before: Graph, after: Graph) -> list[str]:
    return check_structure(after).beyond(set(check_structure(before).hazards))


class Comparator:
    def __init__(
        self, original: CompiledGraph, tolerance: Tolerance | None = None, progress: Progress = silently
    ) -> None:
        self._original = original
        self._tolerance = tolerance
        self._progress = progress
        self._reference = Reference(original, progress)

    @cached_property
    def results(self) -> dict[str, Array]:
        """The original's, on its device."""
        return self._original.run()

    def is_less_precise(self, other: CompiledGraph, lossy: bool) -> bool:
        """Whether `other` has a coarser dtype than the original, or casts more values down."""
        if lossy or Reference(other, silently).epsilon > self._reference.epsilon:
            return True
        return _narrowing_casts(other.graph) > _narrowing_casts(self._original.graph)

    def agreements(self, other: CompiledGraph, lossy: bool = False) -> list[OutputResult]:
        """`lossy` says that `other` is meant to round more than the original does."""
        self._progress("Running before and after")
        before = self.results
        after = other.run()
        test = RoundingTest(self._reference, Reference(other, self._progress), self.is_less_precise(other, lossy))
        conversions = _conversions(self._original.graph, other.graph) | _converted_inputs(self._original, other)
        # A parameter that only one side writes keeps its first value on the other.
        stored = self._original.feeds.by_id(self._original.graph)
        first_values = {key: stored[id] for id, key in state_keys(self._original.graph).items() if id in stored}
        agreements = []
        for name, either in (before | after).items():
            old = before.get(name, first_values.get(name))
            new = after.get(name, first_values.get(name))
            if old is None or new is None:
                agreements.append(OutputResult(name, type_text(either), Verdict.DIFFERENT, note="only one side has it"))
                continue
            if (DType.of(old.dtype), DType.of(new.dtype)) in conversions:
                new = new.astype(old.dtype)
            exact = self._reference.exact.get(name, old)
            if exact.shape != old.shape:  # in float64, a branch can go the other way
                exact = old
            agreements.append(judge(name, old, new, exact, partial(test.examine, name), self._tolerance))
        return _without_empty_claims(agreements)


def _narrowing_casts(graph: Graph) -> int:
    casts = (node for node in graph if node.op == "Cast" and isinstance(node.type, TensorType))
    types = ((graph[node.inputs[0]].type, node.type) for node in casts)
    return sum(0 < as_tensor(source).dtype.epsilon < as_tensor(result).dtype.epsilon for source, result in types)


def _converted_inputs(before: CompiledGraph, after: CompiledGraph) -> set[tuple[DType, DType]]:
    """The float dtypes that an input or a parameter had and now has."""
    shared = before.feeds.arrays.keys() & after.feeds.arrays.keys()
    pairs = ((DType.of(before.feeds.arrays[key].dtype), DType.of(after.feeds.arrays[key].dtype)) for key in shared)
    return {(old, new) for old, new in pairs if old.is_float and new.is_float}


def _conversions(before: Graph, after: Graph) -> set[tuple[DType, DType]]:
    """A dtype that no input or weight has any more, with one that none had. The outputs may follow them."""
    old = _source_dtypes(before)
    new = _source_dtypes(after)
    return set(product(old - new, new - old))


def _source_dtypes(graph: Graph) -> set[DType]:
    """Lone constants are left out, since a converted model keeps some as they were."""
    sources = (node for node in graph if node.op in ("Input", "Parameter", "Const"))
    tensors = ((node, node.type) for node in sources if isinstance(node.type, TensorType))
    return {type_.dtype for node, type_ in tensors if type_.dtype.is_float and (node.op == "Input" or type_.rank)}


def _without_empty_claims(agreements: list[OutputResult]) -> list[OutputResult]:
    """An output that is all noise, such as a gradient that is zero on paper, passes only beside one that is not."""
    if not all(each.evidence.is_weak for each in agreements):
        return agreements
    return [
        replace(each, verdict=Verdict.DIFFERENT) if each.evidence is Evidence.NOISE else each for each in agreements
    ]
