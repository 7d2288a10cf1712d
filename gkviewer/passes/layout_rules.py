"""Rules of constant-fold that join rearrangements, which exporters leave in long chains."""

from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import as_tensor, is_sized
from gkviewer.ops.layout import Reshape, Transpose
from gkviewer.ops.operator import OPERATORS, Expr, Kind, Ref, operator_of
from gkviewer.rewrite.guards import no_alias_escape
from gkviewer.rewrite.patterns import Named, Var
from gkviewer.rewrite.rules import Match, rule

x = Var("x")
_VIEWS = [name for name, operator in OPERATORS.items() if operator.kind is Kind.VIEW]


def permutation_of(transpose: Node) -> list[int]:
    """A Transpose's order of axes, spelled out and with none counted from the end."""
    rank = as_tensor(transpose.type).rank
    return [axis % rank for axis in transpose.attrs["perm"] or range(rank)[::-1]]


def _is_view_of_view(graph: Graph, node: Node) -> bool:
    views = operator_of(node).kind is Kind.VIEW and operator_of(graph[node.inputs[0]]).kind is Kind.VIEW
    return views and is_sized(node.type)


@rule(Var("node", _is_view_of_view, _VIEWS), guards=[no_alias_escape])
def join_reshapes(match: Match) -> Expr:
    """A reshape of a reshape → one Reshape"""
    source = Ref(match.graph[match.graph[match.root.inputs[0]].inputs[0]])
    return source if source.type == match.root.type else Reshape(source, shape=as_tensor(match.root.type).dims)


@rule(Transpose(Named("inner", Transpose(x))), guards=[no_alias_escape])
def join_transposes(match: Match, x: Expr) -> Expr:
    """A Transpose of a Transpose → one"""
    inner, outer = (node.attrs["perm"] or range(x.rank)[::-1] for node in (match["inner"], match.root))
    order = [inner[axis] % x.rank for axis in outer]
    return x if order == sorted(order) else Transpose(x, perm=order)


RULES = [join_reshapes, join_transposes]
