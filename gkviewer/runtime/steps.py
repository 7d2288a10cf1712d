"""The order of a lowered graph's kernels, and which of them need to run only once."""

from collections import defaultdict
from collections.abc import Sequence

from gkviewer.analysis.counts import launch_of
from gkviewer.analysis.dataflow import Dataflow, Port
from gkviewer.fusion.candidates import Candidate
from gkviewer.fusion.groups import FusionGroups, by_label
from gkviewer.fusion.partition import Partitioner
from gkviewer.ops.operator import Kind, operator_of

Steps = list[list[Candidate]]
"""What runs, in order. The kernels of one step are independent, and may share a launch."""


def steps_of(flow: Dataflow) -> Steps:
    """Each launch's kernels, with any group that is too large for one kernel cut up."""
    graph = flow.graph
    kernels = {members[0]: members for members in by_label(flow)}
    launches: dict[object, list[int]] = defaultdict(list)
    for leader, members in kernels.items():
        launches[launch_of(graph[leader])] += members
    steps: Steps = []
    partitioner = Partitioner(flow)
    for launch in FusionGroups(flow.deps, launches.values()).in_order():
        cut = [partitioner.candidates(kernels[id]) for id in launch if id in kernels]
        together: list[Candidate] = []
        for candidates in cut:
            if len(candidates) == 1 and operator_of(graph[candidates[0].members[0]]).fusable:
                together += candidates
            else:
                steps += [[candidate] for candidate in candidates]
        if together:
            steps.append(together)
    return steps


def is_weight(flow: Dataflow, port: Port) -> bool:
    """Whether it is a constant, or a parameter that the graph never writes."""
    op = flow.graph[port.node].op
    return op == "Const" or (op == "Parameter" and port.node not in flow.versions)


def work_on_weights(flow: Dataflow, steps: Steps) -> list[Candidate]:
    """The kernels that only prepare weights for library operators, as casts, padding and transposes do, in order."""
    fixed = set[int]()
    found = []
    for candidate in (candidate for step in steps for candidate in step):
        if _is_plain(flow, candidate):
            ports = {
                port for id in candidate.computed for port in flow.ports(id) if port.node not in candidate.computed
            }
            if all(port.node in fixed or is_weight(flow, port) for port in ports):
                fixed.update(candidate.members)
                found.append(candidate)
    kept: list[Candidate] = []
    prepared = set[int]()
    for candidate in reversed(found):
        readers = {reader for id in candidate.members for reader in flow.readers[id]}.difference(candidate.members)
        if readers & prepared or all(operator_of(flow.graph[reader]).kind is Kind.LIBRARY for reader in readers):
            prepared.update(candidate.members)
            kept.append(candidate)
    return kept[::-1]


def _is_plain(flow: Dataflow, candidate: Candidate) -> bool:
    operators = (operator_of(flow.graph[id]) for id in candidate.computed)
    return all(operator.fusable and operator.deterministic and not operator.writes for operator in operators)


def without(steps: Steps, gone: Sequence[Candidate]) -> Steps:
    leaders = {candidate.members[0] for candidate in gone}
    remaining = ([candidate for candidate in step if candidate.members[0] not in leaders] for step in steps)
    return [step for step in remaining if step]
