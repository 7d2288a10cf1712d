"""Turning away, at a glance, most of the nodes where a pattern cannot match. It never turns a match away."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ops.operator import Expr
from gkviewer.rewrite.matching import NO_OPS
from gkviewer.rewrite.patterns import Constant, Either, Named, root_ops

NodeTest: TypeAlias = Callable[[Graph, Node], bool]
_LEVELS = 2


def operand_tests(pattern: Expr, levels: int = _LEVELS) -> list[NodeTest]:
    """One for each operand of the pattern's operator that cannot be just anything."""
    operands = () if isinstance(pattern, Either | Named) or not levels else pattern.args
    return [test for operand in operands if (test := _test_for(operand, levels - 1))]


def _test_for(pattern: Expr, levels: int) -> NodeTest | None:
    if isinstance(pattern, Constant):
        return pattern.where
    if (ops := root_ops(pattern)) is None:
        return None
    tests = operand_tests(pattern, levels)
    return lambda graph, node: node.op in ops and has_operands(graph, node, tests)


def has_operands(graph: Graph, node: Node, tests: Sequence[NodeTest]) -> bool:
    """Whether each test is passed by some input, or might be by what lies behind a no-op."""
    for test in tests:
        for id in node.inputs:
            source = graph.nodes[id]
            if test(graph, source) or source.op in NO_OPS:
                break
        else:
            return False
    return True
