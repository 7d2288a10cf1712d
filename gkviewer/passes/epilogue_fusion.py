"""Joins a bias, an activation or a residual to the product or the convolution before it."""

from collections.abc import Hashable

from gkviewer.analysis.dataflow import Dataflow, Port
from gkviewer.codegen.plan import Unschedulable, plan_kernel
from gkviewer.codegen.routines.epilogue import obstacle_to_epilogue
from gkviewer.fusion.groups import FusionGroups, by_label
from gkviewer.fusion.signature import GroupSignatures
from gkviewer.ir.node import Node
from gkviewer.ir.types import TensorType
from gkviewer.ops.operator import operator_of
from gkviewer.passes.cluster import label_kernel, summary_of
from gkviewer.passes.split import KNOWN_SIZES, unsized
from gkviewer.rewrite.driver import Driver, Pass
from gkviewer.rewrite.match_result import subject_of
from gkviewer.rewrite.rules import Guard, Refusal, describe_rule

PRODUCERS = ("MatMul", "Convolution", "TransposedConvolution", "WindowMax", "WindowSum")
_NO_KERNEL = "no kernel could be generated"
ONLY_READER = Guard(
    "only-reader", "One kernel reads the product, which then need not be stored.", fixed="nothing would be saved"
)
FREE_KERNEL = Guard(
    "free-kernel", "That kernel writes no parameter, and is no other product's epilogue already.", fixed=_NO_KERNEL
)
ELEMENT_FOR_ELEMENT = Guard(
    "element-for-element",
    "It takes each element of the product where that lies.",
    fixed=_NO_KERNEL,
)
GUARDS = (ONLY_READER, FREE_KERNEL, KNOWN_SIZES, ELEMENT_FOR_ELEMENT)
JOIN = describe_rule(
    "join-epilogue",
    "A product, a convolution or a pool, and the elementwise kernel after it → one kernel",
    "rounding",
    GUARDS,
)


class Epilogues:
    """Decides, for each product of a graph, whether the kernel that reads it can join it."""

    def __init__(self, flow: Dataflow) -> None:
        self.flow = flow
        self.groups = FusionGroups(flow.deps, by_label(flow))
        self._signatures = GroupSignatures(flow)
        self._obstacles: dict[Hashable, str | None] = {}

    def reading_kernel(self, producer: Node) -> list[int] | None:
        """The members of a kernel that reads it and starts with generated work. None if there is none to ask about."""
        flow = self.flow
        is_float = isinstance(producer.type, TensorType) and producer.type.dtype.is_float
        if not is_float or len(self.groups.members[self.groups.of(producer.id)]) > 1:
            return None
        readers = [id for id in sorted(flow.readers[producer.id]) if operator_of(flow.graph[id]).fusable]
        return self.groups.members[self.groups.of(readers[0])] if readers else None

    def objection(self, producer: Node, members: list[int]) -> tuple[Guard, Refusal] | None:
        flow = self.flow
        graph = flow.graph
        if others := sorted(flow.readers[producer.id].difference(members)):
            return ONLY_READER, Refusal(f"{graph[others[0]].shown_name} also reads it", producer, graph[others[0]])
        for node in (graph[id] for id in members):
            if not operator_of(node).fusable:
                return FREE_KERNEL, Refusal(f"its reader is in one kernel with {node.shown_name}", node)
            if operator_of(node).writes or node.sealed_op:
                return FREE_KERNEL, Refusal("its reader updates a parameter", node)
        if self.groups.detour(self.groups.of(producer.id), self.groups.of(members[0])) is not None:
            return FREE_KERNEL, Refusal("a parameter that it reads is updated before its reader runs", producer)
        if refusal := unsized(flow, [producer.id, *members]):
            return KNOWN_SIZES, refusal
        if cut := next((graph[id] for id in flow.readers[producer.id] if graph[id].op == "UnPadAkg"), None):
            return ELEMENT_FOR_ELEMENT, Refusal("it is padded, and its reader must first cut that off", cut)
        if obstacle := self._obstacle(producer, members):
            return ELEMENT_FOR_ELEMENT, Refusal(
                f"its reader cannot be an epilogue, since {obstacle}", graph[members[-1]]
            )
        return None

    def _obstacle(self, producer: Node, members: list[int]) -> str | None:
        """Repeated layers have equal signatures, so each is planned once."""
        flow = self.flow
        port = Port(producer.id)
        slots = tuple(each == port for id in members for each in flow.ports(id))
        key = self._signatures.of(members), slots
        if key not in self._obstacles:
            try:
                self._obstacles[key] = obstacle_to_epilogue(
                    plan_kernel(flow, set(members)), port, flow.type_of(port).size
                )
            except Unschedulable as reason:
                self._obstacles[key] = str(reason)
        return self._obstacles[key]


def _run(driver: Driver) -> None:
    graph = driver.graph
    if not any(node.op in PRODUCERS for node in graph):
        return
    flow = driver.flow
    epilogues = Epilogues(flow)
    # The later of two products that are added together takes the sum, so that the earlier need not wait for it.
    decisions = []
    for producer in (node for node in reversed(flow.order) if node.op in PRODUCERS):
        if (members := epilogues.reading_kernel(producer)) is None:
            continue
        members = list(members)
        objection = epilogues.objection(producer, members)
        if objection is None:
            epilogues.groups.merge(epilogues.groups.of(producer.id), epilogues.groups.of(members[0]))
        decisions.append((producer, members, objection))
    for producer, members, objection in reversed(decisions):
        joined = [producer.id, *members]
        if objection:
            driver.decline(JOIN, *objection, joined, subject=subject_of(graph, producer))
            continue
        earlier = graph.members_of(graph[members[0]].kernel) if graph[members[0]].kernel else []
        with driver.step(JOIN, summary_of(graph, joined), joined) as editor:
            label = graph[producer.id].kernel or graph.new_kernel(producer.op, producer.id)
            label_kernel(editor, flow, [*joined, *earlier], label)


PASS = Pass("epilogue-fusion", "Joins a bias, an activation or a residual to the product before it.", _run, (JOIN,))
