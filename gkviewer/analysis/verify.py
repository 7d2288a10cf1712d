"""The verifier: types, cycles, kernel labels, and the order of reads against writes."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence, Set
from typing import Any, NamedTuple

from gkviewer.analysis.counts import launch_of
from gkviewer.analysis.dataflow import Dataflow
from gkviewer.ir.graph import CycleError, Graph, post_order
from gkviewer.ir.node import MAIN, Edit, Node
from gkviewer.ir.types import TupleType, Type, compatible, require_possible
from gkviewer.ops.operator import OPERATORS, operator_of
from gkviewer.support.errors import GkError, IllTyped


class VerifierReport(NamedTuple):
    faults: list[str]
    """What makes the graph invalid."""
    hazards: dict[int, str]
    """For each parameter with a read that is unordered against its write, the first such read."""

    def beyond(self, known_hazards: Set[int]) -> list[str]:
        return self.faults + [message for variable, message in self.hazards.items() if variable not in known_hazards]


def check_nodes(graph: Graph, nodes: Graph | Sequence[Node]) -> list[str]:
    """The checks that need only a node and its inputs."""
    faults = []
    table = graph.nodes
    known: dict[Hashable, str | None] = {}
    for node in nodes:
        try:
            inputs = [table[source].type for source in node.inputs]
        except KeyError:
            faults.append(f"{node.shown_name}: one of its inputs is not in the graph")
            continue
        # Identical nodes share their attributes, which are compared by identity, since 1 equals 1.0 and True.
        attrs = id(node.attrs) if node.attrs else None
        form = node.op, node.file_op, node.type, attrs, bool(node.kernel or node.launch), *inputs
        if form not in known:
            known[form] = _fault_of(node, inputs)
        if fault := known[form]:
            faults.append(f"{node.shown_name}: {fault}")
    return faults


def _fault_of(node: Node, inputs: Sequence[Type]) -> str | None:
    operator = operator_of(node)
    if len(inputs) < operator.min_inputs:
        return f"{node.op} needs at least {operator.min_inputs} inputs"
    if (node.kernel or node.launch) and not operator.can_join_kernel:
        return f"a {node.shown_op} cannot be part of a kernel"
    try:
        require_possible(node.type)
        inferred = operator.result_type(inputs, node.attrs)
    except IllTyped as error:
        return str(error)
    return None if compatible(inferred, node.type) else f"it is typed {node.type}, but {node.op} gives {inferred}"


def changed_outputs(edit: Edit) -> list[str]:
    """The graph's results that the edit gave another shape or dtype."""
    found = []
    for old, new in edit.values():
        if old and new and old.op == "Output" and old.function == MAIN and old.type != new.type:
            assert isinstance(old.type, TupleType) and isinstance(new.type, TupleType)
            names = old.attrs.get("names") or range(len(old.inputs))
            changes = zip(names, old.type.items, new.type.items, strict=True)
            found += [f"the output {name} was {a}, and is now {b}" for name, a, b in changes if not compatible(a, b)]
    return found


def check_structure(graph: Graph, flow_of: Callable[[Graph], Dataflow] = Dataflow) -> VerifierReport:
    """The checks that need the whole graph."""
    try:
        if not _has_effects_or_labels(graph):
            graph.order()  # a cycle of nodes is then all that can be wrong
            return VerifierReport([], {})
        flow = flow_of(graph)
    except GkError as error:
        return VerifierReport([str(error)], {})
    hazards: dict[int, str] = {}
    for variable, access, write in flow.hazards:
        use = f"{graph[access].shown_name} uses {graph[variable].shown_name}"
        hazards.setdefault(variable, f"{use}, but nothing orders it before the write by {graph[write].shown_name}")
    return VerifierReport(_kernel_faults(flow) or _launch_faults(flow), hazards)


def _has_effects_or_labels(graph: Graph) -> bool:
    nodes = graph.nodes.values()
    return bool(graph.tokens) or any(node.kernel or node.launch or OPERATORS[node.op].writes for node in nodes)


def _kernel_faults(flow: Dataflow) -> list[str]:
    graph = flow.graph
    if not any(node.kernel for node in graph.nodes.values()):
        return []
    units = _kernels_of(flow)
    functions: dict[str, set[str]] = defaultdict(set)
    for id, unit in units.items():
        if isinstance(unit, str):
            functions[unit].add(graph.nodes[id].function)
    faults = [f"kernel {kernel} spans several functions" for kernel, found in functions.items() if len(found) > 1]
    deps = _deps_between(flow, units)
    return faults + _cycles(deps, lambda unit: f"kernel {unit}" if isinstance(unit, str) else graph[unit].shown_name)


def _launch_faults(flow: Dataflow) -> list[str]:
    graph = flow.graph
    if not any(graph.nodes[id].launch for id in flow.deps):
        return []
    units = _kernels_of(flow)
    members = dict[str | int, Node]()
    for id, unit in units.items():
        if members.setdefault(unit, node := graph.nodes[id]).launch != node.launch:
            return [f"kernel {node.kernel} is only partly in its launch"]
    launches = {unit: launch_of(member) for unit, member in members.items()}
    deps: dict[Hashable, set[Hashable]] = defaultdict(set)
    for unit, earlier in _deps_between(flow, units).items():
        deps[launches[unit]].update(map(launches.__getitem__, earlier))
    return _cycles(deps, lambda unit: graph[unit].shown_name if isinstance(unit, int) else " ".join(unit))


def _kernels_of(flow: Dataflow) -> dict[int, str | int]:
    """For each node that computes: its kernel, or itself."""
    nodes = flow.graph.nodes
    return {id: nodes[id].kernel or id for id in flow.deps}


def _deps_between(flow: Dataflow, units: Mapping[int, str | int]) -> dict[str | int, set[str | int]]:
    deps: dict[str | int, set[str | int]] = defaultdict(set)
    for id, earlier in flow.deps.items():
        deps[units[id]].update(map(units.__getitem__, earlier))
    for unit, others in deps.items():
        others.discard(unit)
    return deps


def _cycles(deps: Mapping[Any, Set[Any]], name: Callable[[Any], str]) -> list[str]:
    try:
        post_order(list(deps), deps.__getitem__)
    except CycleError:
        try:  # again in a fixed order, so that every process names the same one
            post_order(list(deps), lambda unit: sorted(deps[unit], key=str), name)
        except CycleError as error:
            return [str(error)]
    return []


def verify(graph: Graph) -> list[str]:
    """Everything that makes `graph` invalid."""
    return check_nodes(graph, graph) or check_structure(graph).faults
