"""One step by itself: its match and its replacement as two small graphs, and the values that really reach them."""

import re
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace

import numpy as np

from gkviewer.analysis.bind_dims import retyped
from gkviewer.analysis.dataflow import leaf_types
from gkviewer.analysis.uses import VARIABLES, handed_on, has_effect, is_order_slot, variable_of, written_by
from gkviewer.analysis.verify import verify
from gkviewer.debug.capture import add_node, add_reading, capture_values, output_producers
from gkviewer.debug.step_site import StepSite
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import TOKEN, Array, TensorType, TupleType
from gkviewer.ops.collectives import ranks_of
from gkviewer.runtime.inputs.feeds import Feeds
from gkviewer.runtime.legalize import specialize_shapes
from gkviewer.runtime.ranks import SAME_AS, tensor_names
from gkviewer.trace.trace import Step

_LARGEST_KEPT_CONSTANT = 4096
"""Elements. A larger constant that the step leaves alone becomes an input."""


@dataclass(frozen=True)
class ExtractedStep:
    """Two graphs that differ by one step, and the inputs to run both on."""

    before: Graph
    after: Graph
    inputs: Mapping[str, Array]
    producers: Mapping[str, int]
    """For the name of each output and written parameter: the node of the whole graph, after the step, that gives it."""


def extract_step(step: Step, before: Graph, after: Graph, feeds: Feeds) -> ExtractedStep | None:
    """Cuts a step out of `before` and `after`, the graphs around it. None if it cannot run without the rest."""
    if verify(after):
        return _match_alone(step, before, feeds)
    before, after = (specialize_shapes(graph, feeds.sizes) for graph in (before, after))
    site = StepSite.of(step, before, after)
    if not site.can_stand_alone(before, after):
        return None
    inside, border = _with_border(site, before, after)
    if not all(id in before and _has_values(before[id]) for id in border):
        return None
    names = _names_for([before[id] for id in sorted(border.union(old for old, _ in site.results))])
    values = _values_at(before, border, inside, names, feeds)
    first_free = max(*before.nodes, *after.nodes) + 1
    sources = _sources([before[id] for id in sorted(border)], names, values, first_free)
    outputs = list(_output_names([names[old] for old, _ in site.results]))
    old_results = [old for old, _ in site.results]
    new_results = [new for _, new in site.results]
    match = _cut(before, inside, sources, outputs, old_results)
    replacement = _cut(after, inside, sources, outputs, new_results)
    if not match.output.inputs:  # shape arithmetic, which binding the sizes has folded away
        return None
    writers = (after[id] for id in sorted(inside) if id in after)
    producers = _state_producers(after, writers, feeds.ranks)
    producers |= output_producers(after, dict(zip(outputs, new_results, strict=True)), feeds.ranks)
    return ExtractedStep(match, replacement, _inputs_of(match, values), producers)


def _state_producers(graph: Graph, writers: Iterable[Node], ranks: int) -> dict[str, int]:
    """For the key of each parameter that these nodes write: the last of them to do so."""
    return {
        f"state/{name}": writer.id
        for writer in writers
        for target in written_by(graph, writer)
        for name in tensor_names(target.shown_name, target.type, ranks)
    }


def _match_alone(step: Step, before: Graph, feeds: Feeds) -> ExtractedStep | None:
    """Cuts out a step that left no valid graph. Both sides are then its match, with the nodes that read it."""
    readers = {user for id in step.matched for user in before.users(id)}
    return extract_step(replace(step, matched=(*step.matched, *sorted(readers)), edit={}), before, before, feeds)


def whole_step(before: Graph, after: Graph, feeds: Feeds) -> ExtractedStep:
    """The two whole graphs, with the weights that they share moved out to the inputs."""
    sized = feeds.sized(before)
    shared = {node.id for node in before.of_op("Parameter") if after.nodes.get(node.id) == node}
    arrays = {}
    for id, array in feeds.by_id(sized).items():
        node = sized[id]
        if SAME_AS not in node.attrs and (id in shared or "value" not in node.attrs):
            arrays[node.shown_name] = array

    def without_weights(graph: Graph) -> Graph:
        return Graph(node.changed(attrs={}) if node.id in shared else node for node in graph)

    return ExtractedStep(without_weights(before), without_weights(after), arrays, producers={})


def _has_values(node: Node) -> bool:
    items = node.type.items if isinstance(node.type, TupleType) else (node.type,)
    return all(isinstance(item, TensorType) for item in items)


def _with_border(site: StepSite, before: Graph, after: Graph) -> tuple[set[int], set[int]]:
    """The nodes to copy, with the constants and tuples that they read, and the nodes whose values enter them."""
    inside = set(site.inside)
    border = set[int]()
    sides = [(graph, [graph[id] for id in site.inside if id in graph]) for graph in (before, after)]
    written = {target.id for graph, nodes in sides for node in nodes for target in written_by(graph, node)}
    for side, (graph, nodes) in enumerate(sides):
        pending = [*(id for node in nodes for id in _read_by(graph, node)), *(pair[side] for pair in site.results)]
        seen = set(site.inside)
        while pending:
            node = graph[pending.pop()]
            if node.id in seen:
                continue
            seen.add(node.id)
            variable = variable_of(graph, node.id) if node.op == "Load" else None
            is_structural = node.op in ("MakeTuple", "Literal") or handed_on(graph, node)
            if is_structural or _is_small_constant(node) or (variable and variable.id in written):
                inside.add(node.id)
                pending += _read_by(graph, node)
            else:
                border.add(node.id)
    return inside, border


def _is_small_constant(node: Node) -> bool:
    value = node.attrs["value"] if node.op == "Const" else None
    return value is not None and (value.type.size <= _LARGEST_KEPT_CONSTANT or value.uniform is not None)


def _read_by(graph: Graph, node: Node) -> list[int]:
    return [id for slot, id in enumerate(node.inputs) if not is_order_slot(graph, node, slot)]


def _names_for(nodes: list[Node]) -> dict[int, str]:
    """A distinct name for each node, by id. Inputs and parameters keep theirs, and others get an identifier."""
    names: dict[str, int] = {}
    for node in sorted(nodes, key=lambda node: node.op != "Parameter"):
        last_part = re.sub(r"\W+", "_", node.shown_name.rpartition("/")[2], flags=re.ASCII).strip("_")
        name = node.shown_name if node.op in VARIABLES else last_part
        if name in names or not name or name.isdecimal():
            name = f"{name}_{node.id}"
        names[name] = node.id
    return {id: name for name, id in names.items()}


def _output_names(names: list[str]) -> dict[str, None]:
    unique: dict[str, None] = {}
    for name in names:
        unique[f"{name}_{len(unique)}" if name in unique else name] = None
    return unique


def _values_at(
    graph: Graph, border: Set[int], inside: Set[int], names: Mapping[int, str], feeds: Feeds
) -> dict[str, Array]:
    """Runs the graph for the values at the border. A parameter's is the one that its first reader in `inside` sees."""
    probe = graph.copy()
    wanted = dict[str, int]()
    for id in sorted(border):
        if graph[id].op in VARIABLES:
            readers = [user for user in graph.users(id) if user in inside]
            after = graph[min(readers, key=graph.depth)].inputs if readers else ()
            wanted[names[id]] = add_reading(probe, graph[id], after)
        else:
            wanted[names[id]] = id
    return capture_values(probe, wanted, feeds) if wanted else {}


def _sources(border: list[Node], names: Mapping[int, str], values: Mapping[str, Array], next_id: int) -> list[Node]:
    """The inputs and parameters that stand in for the border's nodes, under the same ids."""
    sources = list[Node]()
    positions = iter(range(len(values)))

    def add_input(id: int, name: str, attrs: Mapping[str, object]) -> None:
        type_ = Tensor.of(values[name]).type
        sources.append(Node(id, "Input", (), type_, {**attrs, "position": next(positions)}, name))

    for node in border:
        name = names[node.id]
        if node.op == "Parameter":
            sources.append(node.changed(attrs={}, name=name, type=Tensor.of(values[name]).type))
        elif isinstance(node.type, TupleType):
            ids = tuple(range(next_id, next_id + len(leaf_types(node.type))))
            next_id += len(ids)
            for position, id in enumerate(ids):
                add_input(id, f"{name}.{position}", {})
            sources.append(Node(node.id, "MakeTuple", ids, node.type))
        else:
            add_input(node.id, name, node.attrs if node.op == "Input" else {})
    return sources


def _cut(graph: Graph, inside: Set[int], sources: list[Node], names: list[str], results: list[int]) -> Graph:
    """A graph of the nodes `inside`, which reads `sources` and gives `results` under `names`."""
    own = [node for node in graph.order() if node.id in inside]
    cut = Graph([*sources, *own, graph.output], path=graph.path)
    _replace_outside_tokens(cut, graph, own, inside)

    effects = [node.id for node in own if has_effect(graph, node)]
    if effects:  # they must stay live, so the first result waits for them
        if not results:
            names = ["done"]
            results = [_add_true(cut)]
        results = [add_node(cut, "Depend", [results[0], *effects], like=cut[results[0]]), *results[1:]]
    cut.put(graph.output.id, graph.output.changed(inputs=tuple(results), attrs={"names": names}))

    live = {node.id for node in cut.order([graph.output.id])}
    kept = Graph((node for node in cut if node.id in live or node.op in VARIABLES), path=graph.path)
    return retyped(kept, {})[0]


def _add_true(graph: Graph) -> int:
    id = graph.new_id()
    value = Tensor.of(np.array(True))
    graph.put(id, Node(id, "Const", (), value.type, {"value": value}))
    return id


def _replace_outside_tokens(cut: Graph, graph: Graph, own: Sequence[Node], inside: Set[int]) -> None:
    """Replaces what orders the nodes `own` from outside by new tokens, which keep only their order among themselves."""
    waits = _ordered_before(graph, inside)
    tokens = {0: add_node(cut, "Token", [])}
    for node in own:
        inputs = list(node.inputs)
        for slot, id in enumerate(inputs):
            if id in inside or not is_order_slot(graph, node, slot):
                continue
            mask = waits.get(id, 0)
            if mask not in tokens:
                earlier = [each.id for place, each in enumerate(own) if mask >> place & 1]
                tokens[mask] = add_node(cut, "UpdateState", [tokens[0], *earlier])
            inputs[slot] = tokens[mask]
        cut.put(node.id, node.changed(inputs=tuple(inputs)))


def _ordered_before(graph: Graph, inside: Set[int]) -> dict[int, int]:
    """For each node of the graph: its ancestors in `inside` that may touch a parameter.

    They are given as a bit set, in which a node's bit is its place among `inside` in the graph's order.
    """
    masks: dict[int, int] = {}
    place = 0
    for node in graph.order():
        mask = 0
        for id in node.inputs:
            mask |= masks.get(id, 0)
        if node.id in inside:
            is_stateful = node.type != TOKEN and any(graph[id].type == TOKEN for id in node.inputs)
            if is_stateful or any(variable_of(graph, id) for id in node.inputs):
                mask |= 1 << place
            place += 1
        if mask:
            masks[node.id] = mask
    return masks


def _inputs_of(graph: Graph, values: Mapping[str, Array]) -> dict[str, Array]:
    """The values that the graph takes. Other ranks' are needed only with an AllReduce, for unreplicated inputs."""
    stored = [node for node in graph if node.op in VARIABLES]
    apart = [node.name for node in stored if node.op == "Input" and not node.attrs.get("replicated")]
    names = [
        *(node.name for node in stored),
        *(f"{name}@{rank}" for name in apart for rank in range(1, ranks_of(graph))),
    ]
    return {name: np.ascontiguousarray(values[name]).reshape(values[name].shape) for name in names}
