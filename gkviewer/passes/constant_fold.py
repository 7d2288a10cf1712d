"""Work that can be done before the graph runs, or not at all."""

from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import TensorType
from gkviewer.ops.dataflow import leaf_types
from gkviewer.ops.interpreter import fold
from gkviewer.ops.operator import Expr, Kind, Ref, constant, operator_of
from gkviewer.ops.structure import MakeTuple
from gkviewer.rewrite.driver import Pass
from gkviewer.rewrite.guards import no_alias_escape
from gkviewer.rewrite.matching import changes_nothing
from gkviewer.rewrite.patterns import Var
from gkviewer.rewrite.rules import Match, guard, rule
from gkviewer.wording import byte_size

MAX_FOLDED_BYTES = 16 * 2**20


def _has_constant_inputs(graph: Graph, node: Node) -> bool:
    operator = operator_of(node)
    if operator.kind in (Kind.SOURCE, Kind.PLUMBING, Kind.OPAQUE) or operator.writes:
        return False
    return all(graph[source].op == "Const" for source in node.inputs)


@guard
def small_fold(match: Match) -> str | None:
    """The inputs and the result are at most 16 MiB each."""
    types = [*leaf_types(match.root.type), *(match.graph[source].type for source in match.root.inputs)]
    largest = max(type_.nbytes for type_ in types if isinstance(type_, TensorType))
    return f"it would work on {byte_size(largest)} of constants" if largest > MAX_FOLDED_BYTES else None


@rule(Var("node", _has_constant_inputs), guards=[small_fold], numerics="rounding")
def fold_constants(match: Match) -> Expr:
    """An operator on constants → its result"""
    values = [constant(value) for value in fold(match.root, [match.graph[source] for source in match.root.inputs])]
    return values[0] if isinstance(match.root.type, TensorType) else MakeTuple(*values)


@rule(Var("node", changes_nothing), guards=[no_alias_escape])
def drop_no_op(match: Match) -> Expr:
    """A Cast, Reshape, BroadcastTo or Slice that changes nothing → its input"""
    return Ref(match.graph[match.root.inputs[0]])


PASS = Pass.of_rules("constant-fold", "Works out what depends only on constants.", [drop_no_op, fold_constants])
