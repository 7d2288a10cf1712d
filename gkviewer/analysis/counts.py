"""Counting a graph's nodes, kernels and operators."""

from collections import Counter
from collections.abc import Iterable

from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Edit, Node
from gkviewer.ir.types import ForeignType, TensorType
from gkviewer.ops.operator import Kind, operator_of, underlying_operator
from gkviewer.ops.structure import FAILURE, PICKLED, REFUSAL, UNTYPED
from gkviewer.support.text import count

_ON_THE_HOST = (Kind.CONTROL, Kind.DYNAMIC)


def is_counted(node: Node) -> bool:
    """Inputs, parameters, constants and the output are not counted as nodes."""
    return operator_of(node).kind is not Kind.SOURCE and node.op != "Output"


def launch_of(node: Node) -> tuple[str, str] | int:
    """What it runs as a part of: a launch of several kernels, a kernel, or only itself."""
    if node.launch:
        return "launch", node.launch
    return ("kernel", node.kernel) if node.kernel else node.id


def _launches(node: Node) -> bool:
    operator = underlying_operator(node)
    return operator.computes and operator.kind not in _ON_THE_HOST


class GraphCounts:
    """Counts that follow a graph edit by edit.

    A node that computes outside any kernel is a kernel of its own, and kernels that share a launch count as one.
    """

    def __init__(self, nodes: Iterable[Node]) -> None:
        self.nodes = 0
        self._ops: Counter[str] = Counter()
        self._members: dict[tuple[str, str] | int, int] = {}
        for node in nodes:
            self._count(node, 1)

    @property
    def kernels(self) -> int:
        return len(self._members)

    @property
    def ops(self) -> dict[str, int]:
        return dict(sorted((+self._ops).items()))

    def apply(self, edit: Edit) -> None:
        for old, new in edit.values():
            if old and new and (old.op, old.file_op) == (new.op, new.file_op) and old.attrs is new.attrs:
                if (old.kernel, old.launch) != (new.kernel, new.launch) and _launches(new):
                    self._count_member(old, -1)
                    self._count_member(new, 1)
                continue
            if old:
                self._count(old, -1)
            if new:
                self._count(new, 1)

    def _count(self, node: Node, change: int) -> None:
        if not is_counted(node):
            return
        self.nodes += change
        self._ops[node.shown_op if node.op == "Opaque" else underlying_operator(node).name] += change
        if _launches(node):
            self._count_member(node, change)

    def _count_member(self, node: Node, change: int) -> None:
        unit = launch_of(node)
        if members := self._members.get(unit, 0) + change:
            self._members[unit] = members
        else:
            del self._members[unit]


def file_ops(graph: Graph) -> dict[str, int]:
    """How often each operator occurs, by the file's own names."""
    return dict(sorted((graph.file_ops or Counter(node.shown_op for node in graph if is_counted(node))).items()))


def unsupported_ops(nodes: Iterable[Node]) -> list[str]:
    """The operators and types that stop a run. One that fails only for what those give it is not among them."""
    found = set[str]()
    poisoned = set[int]()
    for node in nodes:
        if node.op == "Opaque" and FAILURE in node.attrs:  # its nodes are calls of Python names, and no operators
            return []
        follows = not poisoned.isdisjoint(node.inputs)
        if node.op == "Opaque" and not (follows and REFUSAL in node.attrs):
            found.add(node.shown_op)
        if isinstance(node.type, ForeignType):
            found.add(node.type.family)
        is_cause = node.op == "Opaque" or isinstance(node.type, ForeignType)
        if (follows or is_cause) and not isinstance(node.type, TensorType):
            poisoned.add(node.id)
    return sorted(found)


def failing_node(nodes: Iterable[Node]) -> Node | None:
    """The one at which MindSpore could not compile the graph, in an `analyze_fail.ir`."""
    return next((node for node in nodes if node.op == "Opaque" and FAILURE in node.attrs), None)


def failure_text(node: Node) -> str:
    """Where MindSpore failed, and its message."""
    place = node.source.partition("\n")[0]
    message = " ".join(node.attrs[FAILURE].split())
    return f"MindSpore failed at {node.shown_name}{f' ({place})' if place else ''}: {message}"


def obstacles(graph: Graph) -> list[str]:
    """What else would stop a run: known operators in a form that is refused, and weights that cannot be read."""
    if failing := failing_node(graph.nodes.values()):
        return [failure_text(failing)]
    refused = {node.shown_op: node for node in graph if node.op == "Opaque" and REFUSAL in node.attrs}
    found = [f"{node.shown_name}: {node.attrs[REFUSAL]}" for node in refused.values()]
    if any(node.attrs[REFUSAL] == UNTYPED for node in refused.values()):
        found = [UNTYPED]  # it is true of nearly every node
    data = (node.attrs["value"] for node in graph if node.op in ("Const", "Parameter") and "value" in node.attrs)
    unavailable = [tensor for tensor in data if not tensor.is_available]
    left_out = sum(tensor.was_left_out for tensor in unavailable)
    if left_out:
        found.append(f"it was saved without {count(left_out, 'weight')}")
    if missing := len(unavailable) - left_out:
        found.append(f"the external data of {count(missing, 'weight')} is missing")
    return found + pickle_warnings(graph)


def pickle_warnings(nodes: Iterable[Node]) -> list[str]:
    """Names the weights among these that were left unread, if there are any."""
    names = [node.name for node in nodes if node.op == "Parameter" and node.attrs.get(PICKLED)]
    if not names:
        return []
    others = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
    return [f"unpickling can run code, so a run makes up {names[0]}{others}, which the file holds only as a pickle"]
