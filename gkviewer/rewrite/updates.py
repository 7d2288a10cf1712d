"""Reading what a write does to its parameter as a sum of scaled terms, however the arithmetic is grouped."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from gkviewer.analysis.uses import accesses, value_users, variable_of, writes_to
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import TensorType
from gkviewer.rewrite.matching import changes_nothing, no_ops, same_value
from gkviewer.rewrite.scales import Scale

WRITES = ("Assign", "AssignAdd", "AssignSub")
MAX_DEPTH = 10
"""The most operators on a path that is followed."""
_SUMS = ("Add", "Sub", "Neg", "Cast", "Mul", "Div", "Lerp", "Addcmul", "Addcdiv")
_ONE = Scale()
_MINUS = Scale(-1.0)


@dataclass(frozen=True)
class Term:
    """`scale` times a value."""

    node: Node
    scale: Scale = _ONE
    path: tuple[Node, ...] = ()
    """The nodes that lie between the value and the sum, which the term stands for."""
    is_old: bool = False
    """Whether the value is the parameter itself, before the update."""
    is_part: bool = False
    """Whether the value is only the product in an Addcmul, or the quotient in an Addcdiv."""

    def under(self, nodes: Sequence[Node], scale: Scale = _ONE) -> "Term":
        return replace(self, scale=scale * self.scale, path=(*nodes, *self.path))


@dataclass(frozen=True)
class Update:
    """The new value of a parameter: a multiple of its old one, and other terms."""

    variable: Node
    writes: tuple[Node, ...]
    """In order. There are several where it is updated in stages, as in `m *= b1` and then `m += c1 * g`."""
    old: tuple[Term, ...]
    others: tuple[Term, ...]

    @property
    def nodes(self) -> list[Node]:
        return [*self.writes, *(node for term in (*self.old, *self.others) for node in term.path)]


def has_one_element(node: Node) -> bool:
    return isinstance(node.type, TensorType) and all(dim == 1 for dim in node.type.shape)


def copies(graph: Graph, node: Node) -> list[Node]:
    """As `no_ops`, and on through the copy that MindSpore makes of a Load whose parameter is written later."""
    chain = no_ops(graph, node)
    copied = no_ops(graph, graph[chain[-1].inputs[0]]) if chain[-1].op == "Identity" else []
    return chain + copied if copied and copied[-1].op == "Load" else chain


def write_of(graph: Graph, value: Node) -> Node | None:
    """The Assign that stores this value, perhaps after a Cast."""
    pending = [value]
    while pending:
        node = pending.pop()
        for user in value_users(graph, node.id):
            if user.op == "Assign" and user.inputs[1] == node.id:
                return user
            if user.op in ("Depend", "Cast") or changes_nothing(graph, user):
                pending.append(user)
    return None


def variable_read(graph: Graph, node: Node) -> Node | None:
    """The parameter that the node is, loads, or has just written."""
    is_read = node.op in ("Parameter", "Input", "Load", *WRITES)
    variable = variable_of(graph, node.id) if is_read else None
    return variable if variable and variable.type == node.type else None


def write_before(graph: Graph, variable: Node, reader: Node) -> Node | None:
    """The last write to the parameter that comes before the reader."""
    writes = (write for write in writes_to(graph, variable) if write.id != reader.id)
    earlier = [write for write in writes if graph.reaches([write.id], reader.id)]
    return max(earlier, key=lambda write: graph.depth(write.id), default=None)


def write_seen(graph: Graph, read: Node, reader: Node) -> Node | None:
    """The write whose value `reader` gets from its operand `read`, which `variable_read` knows."""
    variable = variable_read(graph, read)
    assert variable
    return write_before(graph, variable, read if read.op == "Load" else reader)


def hold_one_value(graph: Graph, a: Node, b: Node) -> bool:
    """Whether they are the same value, or Loads of one parameter with no write between them."""
    a, b = (copies(graph, node)[-1] for node in (a, b))
    if same_value(graph, a, b):
        return True
    variable = variable_read(graph, a)
    if not (variable and a.op == b.op == "Load" and variable == variable_read(graph, b)):
        return False
    return write_before(graph, variable, a) == write_before(graph, variable, b)


def updates_ending_in(graph: Graph, write: Node) -> Iterator[Update]:
    """The ways to read a write as old value and one other term: with as many earlier stages as fit, then with fewer."""
    variable = variable_of(graph, write.inputs[0]) if write.op in WRITES else None
    if variable is None:
        return
    found = []
    writes: tuple[Node, ...] = (write,)
    while True:
        terms = _Splitter(graph, variable, writes).of_write(write, MAX_DEPTH)
        old = tuple(term for term in terms if term.is_old)
        others = tuple(term for term in terms if not term.is_old)
        builds_on_each = all(any(stage in term.path for term in old) for stage in writes[:-1])
        if not (old and builds_on_each) or len(others) > 1:
            break
        if others:
            found.append(Update(variable, writes, old, others))
        earlier = write_before(graph, variable, writes[0])
        if earlier is None or not _is_unseen_stage(graph, variable, earlier, writes, terms):
            break
        writes = (earlier, *writes)
    yield from reversed(found)


def _is_unseen_stage(graph: Graph, variable: Node, stage: Node, later: Sequence[Node], terms: Sequence[Term]) -> bool:
    """Whether only the later writes, which these terms describe, see what `stage` wrote."""
    if stage.op not in WRITES or stage.function != later[0].function or len(later) >= MAX_DEPTH:
        return False
    own = {node.id for node in (*later, *(node for term in terms for node in term.path))}
    readers = value_users(graph, stage.id)
    for access in accesses(graph, variable):
        if (
            access.id != stage.id
            and graph.reaches([stage.id], access.id)
            and not graph.reaches([later[0].id], access.id)
        ):
            readers += value_users(graph, access.id) if access.op == "Load" else [access]
    readers += [user for copy in readers if copy.op == "Identity" for user in value_users(graph, copy.id)]
    return bool(readers) and all(reader.id in own for reader in readers)


class _Splitter:
    """Multiplies out the sums that hold one parameter, and leaves the rest as they are."""

    def __init__(self, graph: Graph, variable: Node, writes: Sequence[Node]) -> None:
        self._graph = graph
        self._variable = variable
        self._writes = {write.id for write in writes}

    def of_write(self, write: Node, depth: int) -> list[Term]:
        terms = self._of_operand(write, 1, depth)
        if write.op == "Assign":
            return terms
        sign = _MINUS if write.op == "AssignSub" else _ONE
        old = self._of_version(write_before(self._graph, self._variable, write), depth)
        return [*(term.under([write]) for term in old), *(term.under((), sign) for term in terms)]

    def _of_version(self, write: Node | None, depth: int) -> list[Term]:
        """The parameter after this write."""
        if write and write.id in self._writes:
            return self.of_write(write, depth - 1)
        return [Term(self._variable, is_old=True)]

    def _of_operand(self, reader: Node, slot: int, depth: int) -> list[Term]:
        operand = self._graph[reader.inputs[slot]]
        *passed, node = copies(self._graph, operand)
        terms = self._of_node(node, reader, depth) if depth > 0 else []
        if not any(term.is_old for term in terms):
            return [Term(operand, path=(reader,))]
        return [term.under([reader, *passed]) for term in terms]

    def _of_node(self, node: Node, reader: Node, depth: int) -> list[Term]:
        """Its terms, or none if it is no sum or multiple."""
        graph = self._graph
        if variable_read(graph, node) == self._variable:
            terms = self._of_version(write_seen(graph, node, reader), depth)
            return [term.under([node] if node.op == "Load" else []) for term in terms]
        if node.op not in _SUMS or node.function != reader.function:
            return []
        if (stored := write_of(graph, node)) and variable_of(graph, stored.inputs[0]) != self._variable:
            return []  # another parameter's new value, which may hold this one through weight decay
        operands = [self._of_operand(node, slot, depth - 1) for slot in range(len(node.inputs))]
        if node.op in ("Mul", "Div"):
            return self._of_product(node, operands)
        if node.op in ("Lerp", "Addcmul", "Addcdiv"):
            return self._of_weighted_sum(node, operands)
        if node.op in ("Sub", "Neg"):
            operands[-1] = [term.under((), _MINUS) for term in operands[-1]]
        return [term for terms in operands for term in terms]

    def _of_weighted_sum(self, node: Node, operands: Sequence[list[Term]]) -> list[Term]:
        """For an operator that starts from its first operand, and whose last is a weight."""
        weight = self._graph[node.inputs[-1]]
        factors = operands[2:] if node.op == "Lerp" else operands[1:]
        if not is_plain_number(self._graph, weight) or any(term.is_old for terms in factors for term in terms):
            return []
        share = Scale.of(weight)
        if node.op != "Lerp":
            return [*operands[0], Term(node, share, (node,), is_part=True)]
        rest = Scale.total([_ONE, -share])
        start = [term.under((), rest) for term in operands[0]] if rest else []
        return [*start, *(term.under((), share) for term in operands[1])]

    def _of_product(self, node: Node, operands: Sequence[list[Term]]) -> list[Term]:
        for slot in (0, 1) if node.op == "Mul" else (0,):
            factor = self._graph[node.inputs[1 - slot]]
            holds_old = [any(term.is_old for term in terms) for terms in operands]
            if holds_old[slot] and not holds_old[1 - slot] and is_plain_number(self._graph, factor):
                scale = Scale.of(factor) if node.op == "Mul" else Scale.of(factor).inverse
                return [term.under((), scale) for term in operands[slot]]
        return []


def is_plain_number(graph: Graph, node: Node) -> bool:
    """Whether it has one element, which is the same whenever it is read. A written parameter with no Load is not."""
    source = copies(graph, node)[-1]
    is_bare = source.op in ("Parameter", "Input") and bool(writes_to(graph, source))
    return has_one_element(node) and not is_bare
