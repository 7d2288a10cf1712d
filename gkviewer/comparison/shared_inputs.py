"""The same inputs for two steps of a trace whose sources differ, as those of a diff may. Each keeps its own weights."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from numpy.typing import ArrayLike

from gkviewer.analysis.bind_dims import bind_dims
from gkviewer.graph_diff.signatures import facing_dims
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import TensorType, Type, compatible
from gkviewer.runtime.failures import failing_in
from gkviewer.runtime.inputs.feeds import Feeds, feeds_by_seed, prepare_feeds
from gkviewer.runtime.legalize import live_nodes, require_valid
from gkviewer.runtime.ranks import SAME_AS, STRIDE
from gkviewer.support.errors import GkError


def feeds_for_both(
    before: Graph, after: Graph, given: Mapping[str, ArrayLike] | None = None, seed: int = 0, usual: Feeds | None = None
) -> tuple[Feeds, Feeds]:
    """A weight that the user gives, or that only one side has values for, is the same on both.

    An input whose float dtype differs gets the same values, rounded.

    `usual` are those of `before` alone, where the caller has them already."""
    ours = _sources(before)
    theirs = _sources(after)
    if _has_all(ours, theirs):
        feeds = usual or prepare_feeds(before, given, seed)
        return feeds, feeds
    require_valid(before)
    _require_matching(ours, theirs, after)
    shared = {id: node for id, node in theirs.items() if id in ours and _can_share(ours[id].type, node.type)}
    dims = (pair for id, node in shared.items() for pair in facing_dims(ours[id].type, node.type))
    fixed = {symbol: size for symbol, size in dims if isinstance(symbol, str) and isinstance(size, int)}
    lent = {
        id: node
        for id, node in shared.items()
        if "value" in node.attrs and "value" not in ours[id].attrs and compatible(ours[id].type, node.type)
    }
    filled = bind_dims(before, fixed)
    for id, node in lent.items():
        filled.put(id, filled[id].changed(attrs=node.attrs))
    first = prepare_feeds(filled, given, seed)
    first.sizes |= fixed
    sized = first.sized(filled)
    by_user = set(first.given)
    passed_on = {
        _key(sized[id]): array
        for id, array in first.by_id(sized).items()
        if (twin := shared.get(id % STRIDE)) and SAME_AS not in sized[id].attrs
        if "value" not in twin.attrs or sized[id].name in by_user
    }
    with failing_in(after):
        second = prepare_feeds(after, passed_on, seed)
    made_up = list(dict.fromkeys([*first.made_up, *second.made_up]))
    warnings = [*first.warnings, *(f"in the second graph, {warning}" for warning in second.warnings)]
    # A failure of the second is explained by where the values came from in the first place.
    second = replace(second, made_up=made_up, picked_sizes=first.picked_sizes | second.picked_sizes)
    return replace(first, made_up=made_up, warnings=warnings), second


def _can_share(ours: Type, theirs: Type) -> bool:
    """Whether one array can feed both, if need be rounded to another float dtype."""
    if isinstance(ours, TensorType) and isinstance(theirs, TensorType):
        are_floats = ours.dtype.is_float and theirs.dtype.is_float
        theirs = TensorType(ours.dtype, theirs.shape) if are_floats else theirs
    return compatible(ours, theirs)


def feeds_for_both_by_seed(
    before: Graph, after: Graph, given: Mapping[str, ArrayLike] | None = None
) -> Callable[[int], tuple[Feeds, Feeds]]:
    """As `feeds_for_both`, for several seeds in turn."""
    if _has_all(_sources(before), _sources(after)):
        usual = feeds_by_seed(before, given)
        return lambda seed: feeds_for_both(before, after, given, seed, usual(seed))
    return partial(feeds_for_both, before, after, given)


def _sources(graph: Graph) -> dict[int, Node]:
    return {node.id: node for op in ("Input", "Parameter") for node in graph.of_op(op)}


def _has_all(ours: Mapping[int, Node], theirs: Mapping[int, Node]) -> bool:
    """Whether each of their inputs and parameters is one of ours, so that one set of feeds serves both."""
    return all(id in ours and _is_same(ours[id], node) for id, node in theirs.items())


def _is_same(ours: Node, theirs: Node) -> bool:
    return ours.type == theirs.type and ours.attrs == theirs.attrs


def _key(node: Node) -> str:
    return node.name or str(node.attrs.get("position"))


def _require_matching(ours: Mapping[int, Node], theirs: Mapping[int, Node], after: Graph) -> None:
    live = {node.id for node in live_nodes(after)}
    faults = []
    for id, node in theirs.items():
        if id in live and "value" not in node.attrs:
            if id not in ours:
                faults.append(f"only the second has the {node.op.lower()} {node.shown_name}")
            elif not _can_share(ours[id].type, node.type):
                faults.append(f"{node.shown_name} is {ours[id].type} in the first and {node.type} in the second")
    if faults:
        others = f" (and {len(faults) - 1:,} more)" if len(faults) > 1 else ""
        raise GkError(f"the two graphs cannot be given the same inputs: {faults[0]}{others}")
