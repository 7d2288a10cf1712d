"""Work that can be done before the graph runs, or not at all."""

import numpy as np

from gkviewer.analysis.interpreter import fold
from gkviewer.analysis.memory import largest_tensor
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import TensorType, as_tensor, is_sized
from gkviewer.ops.dynamic import measured, operand_count, specialised
from gkviewer.ops.operator import OPERATORS, Expr, Ref, constant, operator_of
from gkviewer.ops.structure import MakeTuple
from gkviewer.passes import inline, layout_rules
from gkviewer.rewrite.driver import Driver, Pass
from gkviewer.rewrite.guards import NEEDS_VALUE, no_alias_escape
from gkviewer.rewrite.match_result import subject_of
from gkviewer.rewrite.matching import changes_nothing
from gkviewer.rewrite.patterns import Var
from gkviewer.rewrite.rules import Match, Refusal, describe_rule, fixed_guard, guard, rule
from gkviewer.support.errors import GkError
from gkviewer.support.text import byte_size

MAX_FOLDED_BYTES = 4 * 2**20
MAX_TOTAL_BYTES = 16 * 2**20
SMALL_BYTES = 4096
"""Folds this small, such as shape arithmetic, go ahead whatever the total."""
_MEASURES = ("Shape", "Size")
_POSSIBLE_NO_OPS = [name for name, operator in OPERATORS.items() if operator.is_no_op]


def _has_constant_inputs(graph: Graph, node: Node) -> bool:
    for source in node.inputs:
        if graph[source].op != "Const":
            return False
    operator = operator_of(node)
    return operator.can_join_kernel and operator.deterministic and not operator.writes and is_sized(node.type)


@guard
def small_fold(match: Match) -> str | None:
    """No tensor of the fold is over 4 MiB, and all folds together have made under 16 MiB."""
    root = match.root
    if root.op == "Fill":  # one value stands for all its elements
        return None
    largest = largest_tensor(root, [match.graph[source] for source in root.inputs])
    if largest > MAX_FOLDED_BYTES:
        return f"it would work on {byte_size(largest)} of constants, and the limit is {byte_size(MAX_FOLDED_BYTES)}"
    if largest > SMALL_BYTES and match.constants_made > MAX_TOTAL_BYTES:
        made = byte_size(match.constants_made)
        return f"earlier folds have already made {made} of constants, and the limit is {byte_size(MAX_TOTAL_BYTES)}"
    return None


@fixed_guard(NEEDS_VALUE)
def weights_present(match: Match) -> Refusal | None:
    """The constants' data can be read."""
    for source in (match.graph[id] for id in match.root.inputs):
        if not source.attrs["value"].is_available:
            return Refusal(f"the external data of {source.shown_name} is missing", source)
    return None


@fixed_guard(NEEDS_VALUE)
def computable(match: Match) -> str | None:
    """Working it out raises no error. If it does, a run reports that."""
    try:
        return None if match.results else ""
    except GkError as error:
        return str(error)


@rule(Var("node", _has_constant_inputs), guards=[small_fold, weights_present, computable], numerics="rounding")
def fold_constants(match: Match) -> Expr:
    """An operator on constants → its result"""
    root = match.root
    if root.op == "Fill":
        return constant(Tensor.filled(as_tensor(root.type), root.attrs["value"]))
    values = [constant(value) for value in fold(root, [match.graph[source] for source in root.inputs])]
    return values[0] if isinstance(root.type, TensorType) else MakeTuple(*values)


@fixed_guard(NEEDS_VALUE)
def bound_dimensions(match: Match) -> Refusal | None:
    """The sizes that are asked for are known. --dim binds a symbol."""
    operand = match.graph[match.root.inputs[0]]
    if not isinstance(operand.type, TensorType):
        return Refusal(f"the shape of {operand.shown_name} is not known", operand)
    missing = [dim for dim in np.array(measured(match.root, operand.type), object).flat if not isinstance(dim, int)]
    if not missing:
        return None
    dims = missing if match.root.op == "Shape" else operand.type.shape
    symbols = ", ".join(dict.fromkeys(dim for dim in dims if isinstance(dim, str)))
    return Refusal(f"it needs the size of {symbols or operand.type}, which is not bound", operand)


@rule(Var("node", lambda graph, node: node.op in _MEASURES, _MEASURES), guards=[bound_dimensions])
def fold_shape(match: Match) -> Expr:
    """The shape of a tensor of known size → a constant"""
    return constant(Tensor.of(np.array(measured(match.root, match.graph[match.root.inputs[0]].type), np.int64)))


def _has_constant_dynamic_attrs(graph: Graph, node: Node) -> bool:
    if node.op != "Dynamic":
        return False
    sources = [graph[source] for source in node.inputs[operand_count(node) :]]
    return bool(sources) and all(source.op == "Const" and source.attrs["value"].is_available for source in sources)


@rule(Var("node", _has_constant_dynamic_attrs, ["Dynamic"]), guards=[computable])
def fix_settings(match: Match) -> Expr:
    """An operator whose shape, axes or bounds have become constants → the same, with those as attributes"""
    inputs = [match.graph[source] for source in match.root.inputs]
    count = operand_count(match.root)
    values = [source.attrs["value"].array() for source in inputs[count:]]
    return specialised(match.root.attrs, [Ref(source) for source in inputs[:count]], values)


@rule(Var("node", changes_nothing, _POSSIBLE_NO_OPS), guards=[no_alias_escape])
def drop_no_op(match: Match) -> Expr:
    """A Cast, Reshape, BroadcastTo or Slice that changes nothing → its input"""
    return Ref(match.graph[match.root.inputs[0]])


RULES = [drop_no_op, fold_constants, fold_shape, fix_settings, *layout_rules.RULES]
TAKE_BRANCH = describe_rule("take-branch", "An If on a constant → the body of the branch that it takes", "exact")


def _take_known_branches(driver: Driver) -> bool:
    graph = driver.graph
    before = len(driver.trace.steps)
    for id in [node.id for node in graph if node.op == "If"]:
        if id not in graph or (condition := graph[graph[id].inputs[0]]).op != "Const":
            continue
        node = graph[id]
        value = condition.attrs["value"]
        if value.type.size != 1 or not value.is_available:
            continue
        found = inline.callee(graph, graph[node.inputs[1 if value.uniform else 2]])
        if found and inline.fits(graph, *found) and not inline.is_recursive(graph, found[0]):
            with driver.step(TAKE_BRANCH, subject_of(graph, node), [id]) as editor:
                inline.inline_body(editor, node, *found)
    return len(driver.trace.steps) > before


def _run(driver: Driver) -> None:
    driver.apply_rules(RULES)
    while _take_known_branches(driver):
        driver.apply_rules(RULES)


PASS = Pass(
    "constant-fold",
    "Works out what depends only on constants and known sizes.",
    _run,
    (*(each.info for each in RULES), TAKE_BRANCH),
    patterns=RULES,
)
