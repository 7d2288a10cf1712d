"""A cheap test that rules out most of the nodes where a pattern cannot match, and never one where it does."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ops.operator import OPERATORS, Expr
from gkviewer.rewrite.matching import changes_nothing
from gkviewer.rewrite.patterns import ConstantPattern, Either, Named, Var

NodeTest: TypeAlias = Callable[[Graph, Node], bool]
_LEVELS = 2


def prefilter_for(pattern: Expr, levels: int = _LEVELS) -> NodeTest | None:
    """A test of the pattern's operator, and of this many levels of operands. None where any node might do."""
    if isinstance(pattern, Var):
        return pattern.where if isinstance(pattern, ConstantPattern) else None
    if isinstance(pattern, Either | Named):
        choices = [test for choice in pattern.args if (test := prefilter_for(choice, levels))]
        return partial(_passes_any, choices) if len(choices) == len(pattern.args) else None
    # The matcher looks through no-ops, so where the pattern has one as an operand, the graph may have any node.
    may_be_no_op = pattern.op == "Depend" or OPERATORS[pattern.op].is_no_op is not None
    if may_be_no_op and levels < _LEVELS:
        return None
    tests = [test for operand in pattern.args if levels and (test := prefilter_for(operand, levels - 1))]
    return partial(_has_op_and_operands, pattern.op, tests)


def _passes_any(tests: Sequence[NodeTest], graph: Graph, node: Node) -> bool:
    return any(test(graph, node) for test in tests)


def _has_op_and_operands(op: str, operand_tests: Sequence[NodeTest], graph: Graph, node: Node) -> bool:
    """Each test must be passed by some input, unless a no-op hides what that really is."""
    if node.op != op:
        return False
    for test in operand_tests:
        for id in node.inputs:
            source = graph.nodes[id]
            if test(graph, source) or source.op == "Depend" or changes_nothing(graph, source):
                break
        else:
            return False
    return True
