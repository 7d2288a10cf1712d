"""The verifier: types, cycles, kernel labels, and the order of reads against writes."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Set
from typing import Any, NamedTuple

from gkviewer.errors import GkError, IllTyped
from gkviewer.ir.graph import CycleError, Graph, post_order
from gkviewer.ir.node import MAIN, Edit, Node
from gkviewer.ir.types import TupleType, compatible, require_possible
from gkviewer.ops.census import launch_of
from gkviewer.ops.dataflow import Dataflow
from gkviewer.ops.operator import Kind, operator_of

_LEAST_INPUTS = {"Call": 1, "Partial": 1, "Switch": 3, "If": 3, "Loop": 3}


class Findings(NamedTuple):
    faults: list[str]
    """What makes the graph invalid."""
    hazards: dict[int, str]
    """For each parameter with a read that is unordered against its write, the first such read."""

    def beyond(self, known_hazards: Set[int]) -> list[str]:
        return self.faults + [message for storage, message in self.hazards.items() if storage not in known_hazards]


def check_nodes(graph: Graph, nodes: Iterable[Node]) -> list[str]:
    """The checks that need only a node and its inputs."""
    return [f"{node.shown_name}: {fault}" for node in nodes if (fault := _fault_of(graph, node))]


def _fault_of(graph: Graph, node: Node) -> str | None:
    if any(source not in graph for source in node.inputs):
        return "one of its inputs is not in the graph"
    operator = operator_of(node)
    if operator.kind is Kind.CONTROL and len(node.inputs) < _LEAST_INPUTS[node.op]:
        return f"{node.op} needs at least {_LEAST_INPUTS[node.op]} inputs"
    if (node.kernel or node.launch) and not operator.takes_label:
        return f"a {node.shown_op} cannot be part of a kernel"
    try:
        require_possible(node.type)
        inferred = operator.result_type([graph[source].type for source in node.inputs], node.attrs)
    except IllTyped as error:
        return str(error)
    return None if compatible(inferred, node.type) else f"it is typed {node.type}, but {node.op} gives {inferred}"


def changed_outputs(edit: Edit) -> list[str]:
    """The graph's results that the edit gave another shape or dtype."""
    found = []
    for old, new in edit.values():
        if old and new and (old.op, old.function) == ("Output", MAIN):
            assert isinstance(old.type, TupleType) and isinstance(new.type, TupleType)
            names = old.attrs.get("names") or range(len(old.inputs))
            changes = zip(names, old.type.items, new.type.items, strict=True)
            found += [f"the output {name} was {a}, and is now {b}" for name, a, b in changes if not compatible(a, b)]
    return found


def check_structure(graph: Graph, flow_of: Callable[[Graph], Dataflow] = Dataflow) -> Findings:
    """The checks that need the whole graph."""
    try:
        flow = flow_of(graph)
    except GkError as error:
        return Findings([str(error)], {})
    hazards: dict[int, str] = {}
    for storage, access, write in flow.hazards:
        names = [graph[id].shown_name for id in (access, storage, write)]
        hazards.setdefault(storage, "{} uses {}, but nothing orders it before the write by {}".format(*names))
    return Findings(_kernel_faults(flow) or _launch_faults(flow), hazards)


def _kernel_faults(flow: Dataflow) -> list[str]:
    graph = flow.graph
    if len(graph.members_of(None)) == len(graph):
        return []
    needs: dict[str | int, set[str | int]] = defaultdict(set)
    functions: dict[str, set[str]] = defaultdict(set)
    for id, earlier in flow.needs.items():
        unit = graph[id].kernel or id
        needs[unit] |= {graph[need].kernel or need for need in earlier} - {unit}
        if isinstance(unit, str):
            functions[unit].add(graph[id].function)
    faults = [f"kernel {kernel} spans several functions" for kernel, found in functions.items() if len(found) > 1]
    return faults + _cycles(needs, lambda unit: f"kernel {unit}" if isinstance(unit, str) else graph[unit].shown_name)


def _launch_faults(flow: Dataflow) -> list[str]:
    graph = flow.graph
    if not any(graph[id].launch for id in flow.needs):
        return []
    launches: dict[str | int, str | None] = {}
    needs: dict[Hashable, set[Hashable]] = defaultdict(set)
    for id, earlier in flow.needs.items():
        node = graph[id]
        if launches.setdefault(node.kernel or id, node.launch) != node.launch:
            return [f"kernel {node.kernel} is only partly in its launch"]
        others = (graph[need] for need in earlier if (graph[need].kernel or need) != (node.kernel or id))
        needs[launch_of(node)].update(map(launch_of, others))
    return _cycles(needs, lambda unit: graph[unit].shown_name if isinstance(unit, int) else " ".join(unit))


def _cycles(needs: Mapping[Any, Set[Any]], name: Callable[[Any], str]) -> list[str]:
    try:
        post_order(list(needs), needs.__getitem__)
    except CycleError:
        try:  # again in a fixed order, so that every process names the same one
            post_order(list(needs), lambda unit: sorted(needs[unit], key=str), name)
        except CycleError as error:
            return [str(error)]
    return []


def verify(graph: Graph) -> list[str]:
    """Everything that makes `graph` invalid."""
    return check_nodes(graph, graph) or check_structure(graph).faults
