"""Matching patterns on data flow: through Depend and other no-ops, and either way round where operands commute."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import TensorType, surely_same_shape
from gkviewer.ops.operator import Expr, operator_of
from gkviewer.ops.uses import accesses, storage_of
from gkviewer.rewrite.patterns import ANYTHING, Either, Named, Var, all_equal


class Found(NamedTuple):
    bound: dict[Expr, Node]
    """For each part of the pattern, its node."""
    inside: tuple[Node, ...]
    """The nodes that the pattern's operators matched, and the no-ops between them."""


def find(graph: Graph, patterns: Sequence[Expr], anchor: Node) -> Iterator[Found]:
    """Every way that the first pattern matches at `anchor` and the others match beside it."""
    for found in _match_here(graph, patterns[0], anchor, Found({}, ())):
        yield from _match_others(graph, patterns[1:], found)


def _match_others(graph: Graph, patterns: Sequence[Expr], found: Found) -> Iterator[Found]:
    if not patterns:
        yield found
        return
    shared = next((found.bound[arg] for arg in patterns[0].args if arg in found.bound), None)
    if shared is None:
        raise ValueError("each further pattern must take, as an input, something that an earlier one binds")
    storage = storage_of(graph, shared.id)
    candidates = accesses(graph, storage) if storage else []
    for id in sorted(graph.users(shared.id) | {node.id for node in candidates}):
        for more in _match_here(graph, patterns[0], graph[id], found):
            yield from _match_others(graph, patterns[1:], more)


def _match(graph: Graph, pattern: Expr, node: Node, found: Found) -> Iterator[Found]:
    if pattern is ANYTHING:
        yield found
    elif pattern in found.bound and not isinstance(pattern, Either):
        if isinstance(pattern, Var) and _same_value(graph, found.bound[pattern], node):
            yield found if node == found.bound[pattern] else _passing(found, _no_ops(graph, node)[:-1])
        elif (chain := _no_ops(graph, node))[-1] == _no_ops(graph, found.bound[pattern])[-1]:
            yield _passing(found, chain[:-1])
    elif isinstance(pattern, Either | Named) or (isinstance(pattern, Var) and pattern.where is None):
        yield from _match_here(graph, pattern, node, found, is_root=False)
    else:
        chain = _no_ops(graph, node)
        for depth, candidate in enumerate(chain):
            yield from _match_here(graph, pattern, candidate, _passing(found, chain[:depth]))


def _match_here(graph: Graph, pattern: Expr, node: Node, found: Found, is_root: bool = True) -> Iterator[Found]:
    if isinstance(pattern, Var):
        if pattern.where is None or pattern.where(graph, node):
            yield Found(found.bound | {pattern: node}, found.inside)
    elif isinstance(pattern, Either | Named):
        for choice in pattern.args:
            for more in (_match_here if is_root else _match)(graph, choice, node, found):
                yield Found(more.bound | {pattern: more.bound.get(choice, node)}, more.inside)
    elif pattern.op == "Const":
        if node.op == "Const" and all_equal(node.attrs["value"], pattern.attrs["value"].uniform):
            yield found
    elif _has_form(pattern, node):
        found = Found(found.bound | {pattern: node}, (*found.inside, node))
        inputs = [graph[source] for source in node.inputs]
        yield from _match_all(graph, pattern.args, inputs, found)
        if operator_of(node).commutative and inputs[0] is not inputs[1]:
            yield from _match_all(graph, pattern.args, inputs[::-1], found)


def _match_all(graph: Graph, patterns: Sequence[Expr], nodes: Sequence[Node], found: Found) -> Iterator[Found]:
    if not patterns:
        yield found
        return
    for more in _match(graph, patterns[0], nodes[0], found):
        yield from _match_all(graph, patterns[1:], nodes[1:], more)


def _has_form(pattern: Expr, node: Node) -> bool:
    return (
        node.op == pattern.op
        and len(node.inputs) == len(pattern.args)
        and all(node.attrs.get(key) == value for key, value in pattern.attrs.items())
    )


def _passing(found: Found, no_ops: Sequence[Node]) -> Found:
    return Found(found.bound, (*found.inside, *no_ops)) if no_ops else found


def changes_nothing(graph: Graph, node: Node) -> bool:
    """Whether the node converts, reshapes or cuts its input to just what it already is."""
    if (
        node.op not in ("Cast", "Reshape", "Flatten", "BroadcastTo", "Tile", "Slice", "Transpose", "Concat")
        or len(node.inputs) != 1
    ):
        return False
    before, after = graph[node.inputs[0]].type, node.type
    if not (isinstance(before, TensorType) and isinstance(after, TensorType)) or before != after:
        return False
    if node.op == "Transpose":
        return bool(node.attrs["perm"] == tuple(range(before.rank)))
    if node.op == "Slice" and min(node.attrs["steps"] or [1]) < 0:
        return False
    return node.op in ("Cast", "Concat") or surely_same_shape(before, after)


def _no_ops(graph: Graph, node: Node) -> list[Node]:
    """The node, and each that it merely hands on, back to the one that makes the value."""
    chain = [node]
    while node.op == "Depend" or changes_nothing(graph, node):
        node = graph[node.inputs[0]]
        chain.append(node)
    return chain


def _same_value(graph: Graph, a: Node, b: Node) -> bool:
    a, b = _no_ops(graph, a)[-1], _no_ops(graph, b)[-1]
    return a.id == b.id or (a.op == b.op and a.op in ("Load", "Const") and (a.inputs, a.attrs) == (b.inputs, b.attrs))
