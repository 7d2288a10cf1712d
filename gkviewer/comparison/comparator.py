"""Comparing the results of compiled graphs with those of an original."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from itertools import product

from gkviewer.analysis.verify import check_structure
from gkviewer.comparison.fidelity import distance
from gkviewer.comparison.reference import Reference
from gkviewer.comparison.rounding import RoundingTest, is_lost
from gkviewer.comparison.verdict import Evidence, OutputResult, Verdict, judge, type_text
from gkviewer.graph_diff.conversions import is_quantised_op
from gkviewer.ir.graph import Graph
from gkviewer.ir.types import Array, DType, TensorType, as_tensor
from gkviewer.runtime.backend import Progress, silently
from gkviewer.runtime.config import Tolerance
from gkviewer.runtime.run import CompiledGraph, state_keys

_NO_REFERENCE = "gkviewer lacks an operator, so it cannot tell rounding in float64; --rtol and --atol can"
_BEYOND_ROUNDING = 1e-3
_BEYOND_ROUNDING_ULPS = 100
"""A quantised output with a relative error above both is different. Showing that by disturbed runs takes minutes."""


def new_hazards(before: Graph, after: Graph) -> list[str]:
    """The races between reads and writes of parameters that `after` has and `before` had not."""
    return check_structure(after).beyond(set(check_structure(before).hazards))


class Comparator:
    """Gives a verdict on each output of other graphs. The original's own runs are made once, however many follow."""

    def __init__(
        self, original: CompiledGraph, tolerance: Tolerance | None = None, progress: Progress = silently
    ) -> None:
        self.original = original
        self._tolerance = tolerance
        self._progress = progress
        self._reference = Reference(original, progress)

    @cached_property
    def results(self) -> dict[str, Array]:
        """The original's, on its device."""
        return self.original.run()

    def loses(self, name: str) -> bool:
        """Whether the original's own rounding errors are as large as this output."""
        return name in self.results and is_lost(self._reference, name, self.results[name])

    def is_less_precise(self, other: CompiledGraph, lossy: bool) -> bool:
        """Whether `other` has a coarser dtype than the original, or casts more values down."""
        if lossy or Reference(other, silently).epsilon > self._reference.epsilon:
            return True
        return _narrowing_casts(other.graph) > _narrowing_casts(self.original.graph)

    def judge_outputs(self, other: CompiledGraph, lossy: bool = False) -> list[OutputResult]:
        """A verdict on each output and written parameter. `lossy` says that `other` is meant to round more."""
        self._progress("Running before and after")
        before = self.results
        after = other.run()
        # If only a runtime knows the other's operators, it is allowed the rounding errors that the original could have.
        on_paper = other if other.can_interpret else self.original
        later = Reference(on_paper, self._progress, self._reference)
        test = RoundingTest(self._reference, later, self.is_less_precise(other, lossy))
        conversions = _conversions(self.original, other)
        is_quantised = _has_quantisers(other.graph) and not _has_quantisers(self.original.graph)
        # A parameter that only one side writes keeps its first value on the other.
        stored = self.original.feeds.by_id(self.original.graph)
        first_values = {key: stored[id] for id, key in state_keys(self.original.graph).items() if id in stored}
        results = []
        for name, either in (before | after).items():
            old = before.get(name, first_values.get(name))
            new = after.get(name, first_values.get(name))
            if old is None or new is None:
                results.append(OutputResult(name, type_text(either), Verdict.DIFFERENT, note="only one side has it"))
                continue
            if (DType.of(old.dtype), DType.of(new.dtype)) in conversions:
                new = new.astype(old.dtype)
            if not self.original.can_interpret:
                results.append(self._judge_without_reference(name, old, new, test))
                continue
            exact = self._reference.exact.get(name, old)
            if exact.shape != old.shape:  # in float64, a branch can go the other way
                exact = old
            tolerance = self._tolerance
            if is_quantised and distance(old, new).error > max(_BEYOND_ROUNDING, _BEYOND_ROUNDING_ULPS * test.epsilon):
                tolerance = tolerance or Tolerance()
            results.append(judge(name, old, new, exact, partial(test.examine, name), tolerance))
        return _without_empty_claims(results, self.loses)

    def _judge_without_reference(self, name: str, old: Array, new: Array, test: RoundingTest) -> OutputResult:
        """With no float64 run, nothing shows that a change is rounding, so only the user's tolerance excuses one."""
        result = judge(name, old, new, old, partial(test.examine, name), self._tolerance or Tolerance())
        result = replace(result, error_before=None, error_after=None)
        if result.verdict is Verdict.DIFFERENT and not self._tolerance:
            return replace(result, note=f"{result.note}; {_NO_REFERENCE}")
        return result


def _has_quantisers(graph: Graph) -> bool:
    return any(map(is_quantised_op, graph.nodes.values()))


def _narrowing_casts(graph: Graph) -> int:
    casts = (node for node in graph if node.op == "Cast" and isinstance(graph[node.inputs[0]].type, TensorType))
    types = ((graph[node.inputs[0]].type, node.type) for node in casts)
    return sum(0 < as_tensor(source).dtype.epsilon < as_tensor(result).dtype.epsilon for source, result in types)


def _conversions(before: CompiledGraph, after: CompiledGraph) -> set[tuple[DType, DType]]:
    """The changes of float dtype, old then new, that the model's sources have had. Its outputs may follow them."""
    conversions = set()
    for key in before.feeds.arrays.keys() & after.feeds.arrays.keys():
        old = DType.of(before.feeds.arrays[key].dtype)
        new = DType.of(after.feeds.arrays[key].dtype)
        if old.is_float and new.is_float:
            conversions.add((old, new))
    # Constants have no key to be paired by, so any dtype that has gone may have become any that has come.
    old_dtypes = _source_dtypes(before.graph)
    new_dtypes = _source_dtypes(after.graph)
    return conversions | set(product(old_dtypes - new_dtypes, new_dtypes - old_dtypes))


def _source_dtypes(graph: Graph) -> set[DType]:
    """Lone constants are left out, since a converted model keeps some as they were."""
    sources = (node for node in graph if node.op in ("Input", "Parameter", "Const"))
    tensors = ((node, node.type) for node in sources if isinstance(node.type, TensorType))
    return {type_.dtype for node, type_ in tensors if type_.dtype.is_float and (node.op == "Input" or type_.rank)}


def _without_empty_claims(results: list[OutputResult], is_lost_already: Callable[[str], bool]) -> list[OutputResult]:
    """An output that is all noise passes only beside one that is not, unless the original loses it by itself."""
    if not all(each.evidence.is_weak for each in results):
        return results
    spoilt = {each.name for each in results if each.evidence is Evidence.NOISE and not is_lost_already(each.name)}
    return [replace(each, verdict=Verdict.DIFFERENT) if each.name in spoilt else each for each in results]
