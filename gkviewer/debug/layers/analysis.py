"""`layers`: measures two steps value by value, finds the cause of their difference, and searches for its cure."""

from collections.abc import Set
from dataclasses import replace

from gkviewer.analysis.counts import is_counted
from gkviewer.comparison.fidelity import Fidelity
from gkviewer.debug.layers.causes import Diagnosis
from gkviewer.debug.layers.chain import Chain, Layer
from gkviewer.debug.layers.goal import USUAL_ERRORS, Goal
from gkviewer.debug.layers.keep import KeepSearch
from gkviewer.debug.layers.measure import Measurer
from gkviewer.debug.layers.mixture import Mixture
from gkviewer.debug.layers.recipe import recipe_for
from gkviewer.debug.layers.result import Layers
from gkviewer.graph_diff.conversions import WITH_WEIGHTS, Precision, dtype_of, holds_floats
from gkviewer.ir.graph import post_order
from gkviewer.ir.node import Node
from gkviewer.ir.types import DType
from gkviewer.ops.operator import Kind, operator_of
from gkviewer.runtime.backend import Progress, silently
from gkviewer.runtime.blas_threads import half_the_blas_threads
from gkviewer.runtime.config import DEFAULT_CONFIG, RunConfig
from gkviewer.runtime.error_context import error_context
from gkviewer.support.errors import GkError
from gkviewer.trace.trace import Trace

_CHANGE_NOTHING = ("Identity", "MakeTuple", "TupleGetItem", "Load", "Depend", "UpdateState", "Function", "Partial")


def analyse_layers(
    trace: Trace,
    span: tuple[int, int],
    config: RunConfig = DEFAULT_CONFIG,
    progress: Progress = silently,
    max_error: float | None = None,
) -> Layers:
    """Both steps run on the interpreter. Without `max_error`, the outputs are held to what suits the precision."""
    if span[0] > span[1]:
        raise GkError(f"step {span[0]} comes after step {span[1]}; give the more precise one first")
    if max_error is not None and not 0 < max_error < float("inf"):
        raise GkError(f"the largest error must be a positive number, such as 0.01 for 1%, not {max_error}")
    with error_context(trace.graph), half_the_blas_threads():
        progress("Pairing the values")
        chain = Chain(trace, span, config)
        goal = Goal(max_error or _usual_error(chain), config.tolerance)
        measurer = Measurer(chain, progress)
        if false_pairs := measurer.false_pairs():
            chain.dissolve(false_pairs)
            measurer = Measurer(chain, progress)
        results = {
            layer: (both.original, layer.storage.real(both.converted)) for layer, both in measurer.outputs.items()
        }
        measured = Layers(
            span,
            chain.precision,
            values=[each.value for each in measurer.measurements.values()],
            outputs=[Fidelity.of(layer.output, *pair) for layer, pair in results.items()],
            tolerance=str(goal),
            max_error=goal.max_error,
            is_within=all(goal.is_met(*pair) for pair in results.values()),
            seed=config.seed,
            made_up=tuple(chain.feeds.made_up),
        )
        diagnosis = Diagnosis(chain, measurer.measurements, goal.max_error)
        if measured.is_within and not diagnosis.broken:
            return measured
        mixture = Mixture(chain, diagnosis.must_stay_finite)
        search = KeepSearch(chain, measurer, mixture, goal, progress)
        trial = search.smallest()
    found = _with_cause(replace(measured, runs=search.runs), chain, diagnosis, trial.kept if trial else frozenset())
    if trial is None:
        return found
    is_pair_of_files = trace.is_imported and len(trace.passes) == 1 and span == (0, len(trace.steps))
    if not is_pair_of_files:
        return replace(found, keep=_names(chain, trial.kept), kept_error=trial.error)
    keep = _names(chain, trial.kept | _kept_already(chain, mixture.choices))
    recipe = recipe_for(trace.graph, chain.second, chain.precision, keep, mixture.quantised_ops)
    return replace(found, keep=keep, kept_error=trial.error, recipe=recipe)


def _usual_error(chain: Chain) -> float:
    """That of the second graph's precision, even if the first has it too: its rounding errors may be other ones."""
    if chain.precision is Precision.SAME:
        dtypes = {dtype_of(node) for node in chain.second}
        for dtype in (DType.BF16, DType.F16):
            if dtype in dtypes:
                return USUAL_ERRORS[Precision(dtype)]
    return USUAL_ERRORS[chain.precision]


def _with_cause(measured: Layers, chain: Chain, diagnosis: Diagnosis, kept: Set[Layer]) -> Layers:
    """Marks the values that are at fault, and the first of them."""
    pairs = zip(chain.layers, measured.values, strict=True)
    found = replace(measured, values=[replace(value, fault=diagnosis.faults[layer]) for layer, value in pairs])
    cause = diagnosis.first(kept)
    if cause is None:
        return replace(found, cause=diagnosis.without_a_fault())
    cast = cause.cast.shown_name if cause.cast else None
    return replace(found, first_index=chain.layers.index(cause.layer), cause=cause.text, cast=cast)


def _names(chain: Chain, layers: Set[Layer]) -> tuple[str, ...]:
    """Those of the first graph's operators in these layers, in run order."""
    nodes = (node for layer in chain.layers if layer in layers for node in _nodes_to_name(chain, layer))
    work = (node for node in nodes if is_counted(node) and node.op not in _CHANGE_NOTHING)
    on_floats = (node for node in work if _may_work_on_floats(chain, node))
    return tuple(dict.fromkeys(node.shown_name for node in on_floats if node.name or chain.first.format != "onnx"))


def _nodes_to_name(chain: Chain, layer: Layer) -> list[Node]:
    """The converter leaves the body of a blocked node alone, but a quantiser has to be told of each node in it."""
    if chain.precision is not Precision.QUANTISED:
        return [each for node in layer.original.nodes for each in _folded_into(chain, node)]
    return [*layer.original.nodes, *(node for node in layer.original.inner_nodes if node.op in WITH_WEIGHTS)]


def _folded_into(chain: Chain, node: Node) -> list[Node]:
    """The node itself or, for a float that was worked out from the sizes, the nodes that compute it in the file."""
    graph = chain.unsized
    if node.op != "Const" or node.id not in graph or not holds_floats(node):
        return [node]
    ids = post_order([node.id], lambda id: [source for source in graph[id].inputs if holds_floats(graph[source])])
    return [graph[id] for id in ids]


def _may_work_on_floats(chain: Chain, node: Node) -> bool:
    has_a_body = operator_of(node).kind is Kind.CONTROL
    operands = (chain.first[id] for id in node.inputs if id in chain.first)
    return has_a_body or any(map(holds_floats, (node, *operands)))


def _kept_already(chain: Chain, converted: Set[Layer]) -> set[Layer]:
    """The layers that the second graph has in full precision, and that a new conversion must therefore leave too."""
    floats = [layer for layer in chain.layers if holds_floats(layer.original.result) and not layer.is_input]
    if chain.precision is Precision.SAME:
        return set()
    if chain.precision is Precision.QUANTISED:
        quantised_kinds = {_kind_of(chain, layer) for layer in converted if _is_quantised_itself(layer)}
        return {layer for layer in floats if layer not in converted and _kind_of(chain, layer) in quantised_kinds}
    origins = {layer: chain.second[chain.conversions.origin(layer.converted.result.id)] for layer in floats}
    return {layer for layer, node in origins.items() if dtype_of(node) is DType.F32}


def _is_quantised_itself(layer: Layer) -> bool:
    """As opposed to only reading a constant that was looked up in a quantised table."""
    return layer.storage.scaling is not None or layer.node.op in WITH_WEIGHTS


def _kind_of(chain: Chain, layer: Layer) -> tuple[str, bool]:
    """Its operator and whether it has a weight, which is what a quantiser chooses nodes by."""
    constants = (chain.first[id] for id in layer.node.inputs if id in chain.originals.fixed)
    return layer.node.op, any(map(holds_floats, constants))
