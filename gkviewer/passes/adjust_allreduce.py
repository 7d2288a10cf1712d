"""MindSpore's AdjustAllReduceMulAdd: weight decay moves ahead of the averaging of gradients."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gkviewer.analysis.uses import VARIABLES, is_order_slot, writes_to
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import MAIN, Node
from gkviewer.ir.types import DType, as_tensor, shape_text, surely_same_shape
from gkviewer.ops import OPERATORS
from gkviewer.ops.collectives import AllReduce, ranks_of
from gkviewer.ops.nn.activations import AddN, Sum
from gkviewer.ops.operator import Expr, Kind, underlying_operator
from gkviewer.ops.structure import MakeTuple
from gkviewer.rewrite.driver import Pass
from gkviewer.rewrite.editor import Editor
from gkviewer.rewrite.guards import no_alias_escape
from gkviewer.rewrite.patterns import Named, Var, all_equal, either
from gkviewer.rewrite.rules import ExtraEdit, Match, Refusal, guard, rule
from gkviewer.support.text import count, dtype_text


def _is_scaled_reduction(graph: Graph, node: Node) -> bool:
    return node.op == "Mul" and any(graph[source].op == "AllReduce" for source in node.inputs)


x = Var("x")
y = Var("y", lambda graph, node: node.op != "AllReduce")
z = Var("z", lambda graph, node: not _is_scaled_reduction(graph, node))
mul = Named("mul", Named("reduced", AllReduce(x)) * y)


def _ranks(match: Match) -> int:
    return match["reduced"].attrs["ranks"] or ranks_of(match.graph)


@guard
def reduce_is_sum(match: Match) -> Refusal | None:
    """The AllReduce adds."""
    op = match["reduced"].attrs["op"]
    return None if op == "sum" else Refusal(f"the AllReduce takes the {op}, not the sum", match["reduced"])


@guard
def scale_is_inverse_world(match: Match) -> Refusal | None:
    """y is the constant 1/W for W ranks, which undoes that z is now added W times."""
    factor = match["y"]
    ranks = _ranks(match)
    value = factor.attrs["value"] if factor.op == "Const" else None
    if value and all_equal(value, 1 / ranks):
        return None
    needed = f"with {count(ranks, 'rank')} it must be {1 / ranks:g}"
    if value is None or value.uniform is None:
        return Refusal(f"the factor is not one constant, and {needed}", factor)
    fitting = round(1 / value.uniform) if 2**-20 < value.uniform <= 1 else 0
    advice = f"; it would fit {count(fitting, 'rank')}" if fitting and all_equal(value, 1 / fitting) else ""
    return Refusal(f"the factor is {value.uniform:g}, but {needed}{advice}", factor)


@guard
def addend_replicated(match: Match) -> Refusal | None:
    """z is equal on all ranks: it uses only constants, parameters, and inputs that are declared replicated."""
    graph = match.graph
    pending = [match["z"].id]
    seen = set[int]()
    while pending:
        if (node := graph[pending.pop()]).id in seen or node.op == "AllReduce":
            continue
        seen.add(node.id)
        operator = underlying_operator(node)
        if node.op == "Input" and not (node.function == MAIN and node.attrs.get("replicated")):
            return Refusal(f"the addend uses {node.shown_name}, which is not declared replicated on all ranks", node)
        if not operator.deterministic or operator.kind in (Kind.OPAQUE, Kind.CONTROL):
            return Refusal(f"the addend uses {node.shown_name}, which may differ from rank to rank", node)
        pending += [source for slot, source in enumerate(node.inputs) if not is_order_slot(graph, node, slot)]
        if node.op in VARIABLES:  # it starts equal, but a rank may have written its own values to it since
            pending += [write.id for write in writes_to(graph, node) if graph.reaches([write.id], match["z"].id)]
    return None


@guard
def addend_shape(match: Match) -> Refusal | None:
    """x and z have one shape."""
    own = as_tensor(match["x"].type)
    added = as_tensor(match["z"].type)
    if surely_same_shape(own, added):
        return None
    return Refusal(
        f"the reduced value is {shape_text(own.shape)}, but the addend is {shape_text(added.shape)}", match["z"]
    )


@guard
def addend_dtype(match: Match) -> Refusal | None:
    """x, y and z have one dtype."""
    dtypes = [dtype_text(as_tensor(match[name].type).dtype) for name in "xyz"]
    if len(set(dtypes)) == 1:
        return None
    return Refusal("the reduced value is {}, the factor {} and the addend {}".format(*dtypes), match["z"])


@guard
def private_reduction(match: Match) -> Refusal | None:
    """Nothing else reads the scaled reduction."""
    product = match["mul"]
    if readers := match.outside_readers(product.id):
        return Refusal(f"{product.shown_name} is also read by {readers[0].shown_name}", product, readers[0])
    return None


def _redirect_tuples(match: Match) -> ExtraEdit:
    """MindSpore points every other tuple that held the product at the new AllReduce."""
    graph = match.graph
    product = match["mul"].id
    addend = match["z"].id
    users = (graph[id] for id in sorted(graph.users(product)) if id not in match.inside)
    tuples = [user for user in users if user.op in ("MakeTuple", "Output")]
    holders = [graph[id] for user in tuples for id in sorted(graph.users(user.id))]

    def extra_edit(editor: Editor, values: Sequence[int]) -> None:
        reduced = next(node.id for node in reversed(graph.order(values)) if node.op == "AllReduce")
        for user in tuples:
            slots = zip(user.inputs, graph[user.id].inputs, strict=False)
            editor.rewire(user.id, (reduced if old == product else new for old, new in slots))
        # The engine dissolves a tuple that only ordered, where MindSpore keeps waiting for it.
        for holder in (holder for holder in holders if holder.id == addend):
            total = graph[graph[reduced].inputs[0]]
            terms = graph[total.inputs[0]] if total.op == "AddN" else total
            editor.update(holder.id, inputs=holder.inputs)
            editor.update(terms.id, inputs=(holder.id, terms.inputs[1]))

    return extra_edit


private_reduction = replace(private_reduction, undo_repair=_redirect_tuples)


@guard
def fits_fp16(match: Match) -> Refusal | None:
    """In fp16, W times z stays finite. Known only for a constant; otherwise compare names a value that overflows."""
    addend = match["z"]
    if addend.op != "Const" or as_tensor(addend.type).dtype is not DType.F16 or not addend.attrs["value"].is_available:
        return None
    total = float(np.abs(addend.attrs["value"].array()).max(initial=0)) * _ranks(match)
    if total > DType.F16.normal_range[1]:
        return Refusal(f"the addends of all ranks would sum to {total:g}, which overflows fp16", addend)
    return None


@rule(
    either(AddN(MakeTuple(mul, z)), AddN(MakeTuple(z, mul)), mul + z, Sum(mul, z), Sum(z, mul)),
    [
        reduce_is_sum,
        scale_is_inverse_world,
        addend_replicated,
        addend_shape,
        addend_dtype,
        private_reduction,
        no_alias_escape,
        fits_fp16,
    ],
    numerics="rounding",
)
def allreduce_mul_add(match: Match, x: Expr, y: Expr, z: Expr) -> Expr:
    """AllReduce(x) * y + z → AllReduce(z + x) * y"""
    root = match.root
    total = AddN(MakeTuple(z, x), **root.attrs) if root.op == "AddN" else OPERATORS[root.op](z, x)
    return AllReduce(total, **match["reduced"].attrs) * y


PASS = Pass.of_rules(
    "adjust-allreduce-mul-add", "Adds weight decay before the gradients are averaged across ranks.", [allreduce_mul_add]
)
