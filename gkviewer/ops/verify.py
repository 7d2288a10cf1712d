"""The verifier: types, cycles, kernel labels, and the order of reads against writes."""

from collections import defaultdict
from collections.abc import Iterable, Set
from typing import NamedTuple

from gkviewer.errors import GkError, IllTyped
from gkviewer.ir.graph import CycleError, Graph, post_order
from gkviewer.ir.node import Node
from gkviewer.ir.types import compatible, require_possible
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
    if node.kernel and not operator.takes_label:
        return f"a {node.shown_op} cannot be part of a kernel"
    try:
        require_possible(node.type)
        inferred = operator.result_type([graph[source].type for source in node.inputs], node.attrs)
    except IllTyped as error:
        return str(error)
    return None if compatible(inferred, node.type) else f"it is typed {node.type}, but {node.op} gives {inferred}"


def check_structure(graph: Graph) -> Findings:
    """The checks that need the whole graph."""
    try:
        flow = Dataflow(graph)
    except GkError as error:
        return Findings([str(error)], {})
    hazards: dict[int, str] = {}
    for storage, access, write in flow.hazards:
        names = [graph[id].shown_name for id in (access, storage, write)]
        hazards.setdefault(storage, "{} uses {}, but nothing orders it before the write by {}".format(*names))
    return Findings(_kernel_faults(flow), hazards)


def _kernel_faults(flow: Dataflow) -> list[str]:
    graph = flow.graph
    needs: dict[str | int, set[str | int]] = defaultdict(set)
    functions: dict[str, set[str]] = defaultdict(set)
    for id, earlier in flow.needs.items():
        unit = graph[id].kernel or id
        needs[unit] |= {graph[need].kernel or need for need in earlier} - {unit}
        if isinstance(unit, str):
            functions[unit].add(graph[id].function)
    faults = [f"kernel {kernel} spans several functions" for kernel, found in functions.items() if len(found) > 1]
    try:
        post_order(
            list(needs),
            lambda unit: sorted(needs[unit], key=str),
            lambda unit: f"kernel {unit}" if isinstance(unit, str) else graph[unit].shown_name,
        )
    except CycleError as error:
        faults.append(str(error))
    return faults


def verify(graph: Graph) -> list[str]:
    """Everything that makes `graph` invalid."""
    return check_nodes(graph, graph) or check_structure(graph).faults
