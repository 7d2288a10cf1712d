"""Matching patterns on data flow: through Depend and other no-ops, and either way round where operands commute."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from gkviewer.analysis.uses import accesses, value_users, variable_of
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import TensorType
from gkviewer.ops.operator import OPERATORS, Expr, operator_of, subexpressions
from gkviewer.rewrite.patterns import ANYTHING, REST, Either, Named, Var, all_equal
from gkviewer.support.errors import GkError

MANY_USERS = 24


class Mismatch(NamedTuple):
    """A place where the graph departs from the pattern."""

    kind: Literal["form", "extra", "swapped", "value", "repeat", "absent"]
    """form: another operator. extra: one more on the way. swapped: operands in the other order. value: a constant or
    a variable does not fit. repeat: a part that is used twice meets two nodes. absent: a further root is missing.
    """
    pattern: Expr
    node: Node
    """For an absent pattern, the node that it was looked for beside."""


class PartialMatch(NamedTuple):
    bound: dict[Expr, Node]
    """For each part of the pattern, its node."""
    inside: tuple[Node, ...]
    """The nodes that the pattern's operators matched, and the no-ops between them."""
    mismatch: Mismatch | None = None
    computed: Mapping[str, Expr] = {}
    """From a rule's own search: the values of the pattern's variables that no one node holds."""

    def binding(self, pattern: Expr, node: Node) -> "PartialMatch":
        return PartialMatch(self.bound | {pattern: node}, self.inside, self.mismatch)

    def passing(self, nodes: Sequence[Node]) -> "PartialMatch":
        return PartialMatch(self.bound, (*self.inside, *nodes), self.mismatch) if nodes else self


class Matcher:
    """Finds every way in which patterns match at a node, by backtracking.

    Each method takes the match so far and yields its extensions. The search for near misses overrides `on_mismatch`.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def find(self, patterns: Sequence[Expr], anchor: Node) -> Iterator[PartialMatch]:
        """Every way that the first pattern matches at `anchor` and the others match beside it."""
        for found in self.match_here(patterns[0], anchor, PartialMatch({}, ())):
            yield from self._match_others(patterns[1:], found, {anchor.id})

    def on_mismatch(self, mismatch: Mismatch, found: PartialMatch) -> Iterator[PartialMatch]:
        """The ways to go on where the graph departs from the pattern. For a real match there are none."""
        return iter(())

    def _match_others(self, patterns: Sequence[Expr], found: PartialMatch, roots: set[int]) -> Iterator[PartialMatch]:
        if not patterns:
            yield found
            return
        pattern = patterns[0]
        rest = patterns[1:]
        if pattern in found.bound:
            yield from self._match_others(rest, found, roots)
            return
        shared = _nearest_bound(self.graph, pattern, found)
        if shared is None and found.mismatch is None:
            raise GkError("each further pattern must take, as an input, something that an earlier one binds")
        is_input = any(arg in found.bound for arg in pattern.args)
        candidates = self.candidates_near(pattern, shared, is_input) if shared else []
        for node in candidates:
            if node.id in roots:
                continue
            for more in self.match_here(pattern, node, found):
                yield from self._match_others(rest, more, roots | {node.id})
        for more in self.on_mismatch(Mismatch("absent", pattern, shared or found.inside[0]), found):
            yield from self._match_others(rest, more, roots)

    def candidates_near(self, pattern: Expr, shared: Node, is_input: bool) -> list[Node]:
        """The nodes where a further pattern may match, given one node that it uses."""
        graph = self.graph
        variable = variable_of(self.graph, shared.id)
        if variable and is_input:
            near = accesses(graph, variable)
        else:
            near = users_within(graph, shared, 1 if is_input else height_of(pattern))
        return [graph[id] for id in sorted(graph.users(shared.id) | {node.id for node in near})]

    def match(self, pattern: Expr, node: Node, found: PartialMatch) -> Iterator[PartialMatch]:
        """Matches an operand, looking through any no-ops in front of it."""
        graph = self.graph
        if pattern is ANYTHING:
            yield found
        elif pattern in found.bound and not isinstance(pattern, Either):
            if isinstance(pattern, Var) and same_value(graph, found.bound[pattern], node):
                yield found if node == found.bound[pattern] else found.passing(no_ops(graph, node)[:-1])
            elif (chain := no_ops(graph, node))[-1] == no_ops(graph, found.bound[pattern])[-1]:
                yield found.passing(chain[:-1])
            else:
                yield from self.on_mismatch(Mismatch("repeat", pattern, chain[-1]), found)
        elif isinstance(pattern, Either | Named) or (isinstance(pattern, Var) and pattern.where is None):
            yield from self.match_here(pattern, node, found, is_root=False)
        else:
            chain = no_ops(graph, node)
            for depth, candidate in enumerate(chain):
                if candidate is chain[-1] or _fits(graph, pattern, candidate):
                    yield from self.match_here(pattern, candidate, found.passing(chain[:depth]))

    def match_here(
        self, pattern: Expr, node: Node, found: PartialMatch, is_root: bool = True
    ) -> Iterator[PartialMatch]:
        """Matches the node itself."""
        if isinstance(pattern, Either | Named):
            yield from self._match_choices(pattern, node, found, is_root)
        elif not _fits(self.graph, pattern, node):
            yield from self.on_mismatch(Mismatch("form" if pattern.args else "value", pattern, node), found)
        elif isinstance(pattern, Var):
            yield found.binding(pattern, node)
        elif pattern.op == "Const":
            yield found
        else:
            yield from self.match_inputs(pattern, node, found.binding(pattern, node).passing([node]))

    def _match_choices(
        self, pattern: Either | Named, node: Node, found: PartialMatch, is_root: bool
    ) -> Iterator[PartialMatch]:
        match = self.match_here if is_root else self.match
        unless = pattern.unless if isinstance(pattern, Named) else None
        for choice in pattern.args:
            for more in match(choice, node, found):
                matched = more.bound.get(choice, node)
                more = more.binding(pattern, matched)
                if unless and any(matched is each for each in more.inside) and unless(self.graph, matched):
                    yield from self.on_mismatch(Mismatch("value", pattern, matched), more)
                else:
                    yield more

    def match_inputs(self, pattern: Expr, node: Node, found: PartialMatch) -> Iterator[PartialMatch]:
        patterns = [arg for arg in pattern.args if arg is not REST]
        inputs = [self.graph[source] for source in node.inputs]
        yield from self._match_all(patterns, inputs, found)
        commutes = operator_of(node).commutative or OPERATORS[pattern.op].commutative
        if commutes and inputs[0] is not inputs[1]:
            yield from self._match_all(patterns, inputs[::-1], found)

    def _match_all(
        self, patterns: Sequence[Expr], nodes: Sequence[Node], found: PartialMatch
    ) -> Iterator[PartialMatch]:
        if not patterns:
            yield found
            return
        for more in self.match(patterns[0], nodes[0], found):
            yield from self._match_all(patterns[1:], nodes[1:], more)


def _fits(graph: Graph, pattern: Expr, node: Node) -> bool:
    """Whether the node itself is as the pattern wants it, whatever its inputs are."""
    if isinstance(pattern, Var):
        return pattern.where is None or pattern.where(graph, node)
    if pattern.op == "Const":
        return node.op == "Const" and all_equal(node.attrs["value"], pattern.attrs["value"].uniform)
    return node.op == pattern.op and has_arity(pattern, node) and wrong_attribute(pattern, node) is None


def has_arity(pattern: Expr, node: Node) -> bool:
    wanted = len(pattern.args)
    return len(node.inputs) >= wanted - 1 if pattern.args[-1] is REST else len(node.inputs) == wanted


def wrong_attribute(pattern: Expr, node: Node) -> str | None:
    return next((key for key, value in pattern.attrs.items() if node.attrs.get(key) != value), None)


def _nearest_bound(graph: Graph, pattern: Expr, found: PartialMatch) -> Node | None:
    """The matched node that is closest to the pattern's root, from which to look for that.

    Of several that are as close it takes one with few users, since a constant may serve every site in the graph.
    """
    ring = list(pattern.args)
    while ring and not any(part in found.bound for part in ring):
        ring = [arg for part in ring for arg in part.args]
    nodes = (found.bound[part] for part in ring if part in found.bound)
    return min(nodes, key=lambda node: len(graph.users(node.id)) > MANY_USERS, default=None)


def height_of(pattern: Expr) -> int:
    """The most operators on a path from its root to a hole."""
    heights: dict[Expr, int] = {}
    for part in subexpressions([pattern]):
        below = max((heights[arg] for arg in part.args), default=-1)
        heights[part] = below if isinstance(part, Either | Named) else below + 1
    return heights[pattern]


def users_within(graph: Graph, node: Node, reach: int) -> list[Node]:
    """The nodes that read this one's value through at most `reach` operators, not counting no-ops."""
    found: dict[int, Node] = {}
    ring = [node]
    for _ in range(reach):
        pending = ring
        ring = []
        while pending:
            for user in value_users(graph, pending.pop().id):
                if user.id not in found:
                    found[user.id] = user
                    if user.op == "Depend" or changes_nothing(graph, user):
                        pending.append(user)
                    else:
                        ring.append(user)
    return [found[id] for id in sorted(found)]


def changes_nothing(graph: Graph, node: Node) -> bool:
    """Whether the node is a no-op: it converts, reshapes or cuts its input to just what that already is."""
    is_no_op = OPERATORS[node.op].is_no_op
    if is_no_op is None or len(node.inputs) != 1:
        return False
    type_ = node.type
    return isinstance(type_, TensorType) and graph[node.inputs[0]].type is type_ and is_no_op(type_, **node.attrs)


def no_ops(graph: Graph, node: Node) -> list[Node]:
    """The node, and each that it merely hands on, back to the one that makes the value."""
    chain = [node]
    while node.op == "Depend" or changes_nothing(graph, node):
        node = graph[node.inputs[0]]
        chain.append(node)
    return chain


def same_value(graph: Graph, a: Node, b: Node) -> bool:
    a = no_ops(graph, a)[-1]
    b = no_ops(graph, b)[-1]
    return a.id == b.id or (a.op == b.op and a.op in ("Load", "Const") and (a.inputs, a.attrs) == (b.inputs, b.attrs))
