"""Cutting a group into kernels that one schedule each can run."""

from collections.abc import Sequence
from typing import NamedTuple

from gkviewer.kernels.groups import Groups
from gkviewer.kernels.plan import MAX_NODES, Misfit, plan_kernel
from gkviewer.kernels.schedule import schedule
from gkviewer.ops.dataflow import Dataflow, Port
from gkviewer.ops.operator import Kind, operator_of

_APART = "nothing that is left of the cluster reads its results directly"


class Piece(NamedTuple):
    members: list[int]
    reason: str
    """Why it is not one kernel with a later piece."""


def misfit(flow: Dataflow, members: Sequence[int]) -> str | None:
    """Why these nodes cannot be one kernel, if they cannot."""
    if len(members) == 1:
        return None
    for node in (flow.graph[id] for id in members):
        if not operator_of(node).fusable:
            return f"{node.shown_op} runs as a kernel of its own"
    try:
        schedule(plan_kernel(flow, set(members)))
    except Misfit as reason:
        return str(reason)
    return None


def _is_plain_arithmetic(flow: Dataflow, id: int) -> bool:
    operator = operator_of(flow.graph[id])
    return operator.kind is Kind.ELEMENTWISE and not operator.writes


def partition(flow: Dataflow, members: Sequence[int]) -> list[Piece]:
    """The pieces in an order that can run. Edges are fused largest first, since they save the most traffic."""
    if misfit(flow, members) is None:
        return [Piece(list(members), "")]
    inside = set(members)
    groups = Groups(flow.needs, ([id] for id in members))
    sizes = {
        (port.node, id): flow.type_of(port).nbytes for id in members for port in flow.ports(id) if port.node in inside
    }
    edges = sorted(sizes, key=lambda edge: (-sizes[edge], flow.position[edge[1]], flow.position[edge[0]]))
    # Planning every attempt would make a long chain slow, and elementwise work of one size always fits.
    flat_sizes = {id: flow.type_of(Port(id)).size for id in members if _is_plain_arithmetic(flow, id)}
    refused: dict[tuple[int, int, int], str] = {}
    while True:
        before = len(groups.members)
        reasons: dict[int, str] = {}
        for producer, consumer in edges:
            first, second = groups.of(producer), groups.of(consumer)
            if first == second or groups.detour(first, second) is not None:
                continue
            union = groups.members[first] + groups.members[second]
            attempt = first, second, len(union)
            flat = len(union) <= MAX_NODES and set(map(flat_sizes.get, union)) == {flat_sizes.get(producer, -1)}
            if not flat and (reason := refused.get(attempt) or misfit(flow, union)):
                refused[attempt] = reason
                reasons.setdefault(first, reason)
            else:
                groups.merge(first, second)
        if len(groups.members) == before:
            return [Piece(group, reasons.get(groups.of(group[0]), _APART)) for group in groups.in_order()]
