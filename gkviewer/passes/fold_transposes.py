"""Transposes that a product can do as it reads, or that undo each other, need no copy of their own."""

import math

from gkviewer.analysis.uses import reads_written_parameter
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import TensorType, as_tensor, is_sized
from gkviewer.ops import OPERATORS
from gkviewer.ops.einsum import as_one_product
from gkviewer.ops.layout import Reshape, Transpose
from gkviewer.ops.operator import Expr, Ref
from gkviewer.ops.reductions import MatMul
from gkviewer.passes.layout_rules import join_reshapes, join_transposes, permutation_of
from gkviewer.rewrite.driver import Pass
from gkviewer.rewrite.guards import no_alias_escape
from gkviewer.rewrite.patterns import Var
from gkviewer.rewrite.rules import Match, Refusal, fixed_guard, rule

_FLAGS = ("transpose_a", "transpose_b")


def _swaps_last_axes(graph: Graph, id: int) -> bool:
    node = graph[id]
    if node.op != "Transpose" or not isinstance(node.type, TensorType) or node.type.rank < 2:
        return False
    rank = node.type.rank
    return permutation_of(node) == [*range(rank - 2), rank - 1, rank - 2]


def _reads_transposed_matrix(graph: Graph, node: Node) -> bool:
    is_product = node.op in ("MatMul", "Gemm") and None not in map(node.attrs.get, _FLAGS)
    return is_product and any(_swaps_last_axes(graph, source) for source in node.inputs[:2])


@fixed_guard("the product would read the parameter later, when it may have been written")
def unwritten_operand(match: Match) -> Refusal | None:
    """What is transposed is no parameter that the graph writes."""
    graph = match.graph
    for source in match.root.inputs[:2]:
        if _swaps_last_axes(graph, source) and reads_written_parameter(graph, graph[source].inputs[0]):
            return Refusal(f"{graph[source].shown_name} copies a parameter that is updated", graph[source])
    return None


@rule(Var("product", _reads_transposed_matrix, ["MatMul", "Gemm"]), [unwritten_operand], numerics="rounding")
def transpose_into_product(match: Match) -> Expr:
    """A product of a transposed matrix → a product that reads that matrix transposed"""
    graph = match.graph
    product = match.root
    operands = list(product.inputs)
    attrs = dict(product.attrs)
    for slot, flag in enumerate(_FLAGS):
        if _swaps_last_axes(graph, operands[slot]):
            operands[slot] = graph[operands[slot]].inputs[0]
            attrs[flag] = not attrs[flag]
    return OPERATORS[product.op](*(Ref(graph[source]) for source in operands), **attrs)


def _is_reshaped_transpose(graph: Graph, node: Node) -> bool:
    """As PyTorch's exporter writes the transpose of attention's keys: the batch is merged for it, and split again."""
    if node.op != "Reshape" or not _swaps_last_axes(graph, node.inputs[0]):
        return False
    merged = graph[graph[node.inputs[0]].inputs[0]]
    if merged.op != "Reshape" or not all(is_sized(each.type) for each in (node, merged, graph[merged.inputs[0]])):
        return False
    *_, rows, columns = as_tensor(merged.type).dims
    return as_tensor(node.type).dims[-2:] == (columns, rows) and as_tensor(node.type).size > 0


def _in_shape(node: Node, shape: tuple[int, ...]) -> Expr:
    return Ref(node) if as_tensor(node.type).shape == shape else Reshape(Ref(node), shape=shape)


@rule(Var("node", _is_reshaped_transpose, ["Reshape"]), [no_alias_escape])
def transpose_through_reshapes(match: Match) -> Expr:
    """A transpose of matrices, between Reshapes that merge their batch and split it again → the transpose alone"""
    source = match.root
    for _ in range(3):
        source = match.graph[source.inputs[0]]
    *batch, columns, rows = as_tensor(match.root.type).dims
    x = _in_shape(source, (*batch, rows, columns))
    return Transpose(x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])


def _splits_batch_of_product(graph: Graph, node: Node) -> bool:
    """As PyTorch decomposes a product of more than three axes: the batch is merged for it, and split again."""
    product = graph[node.inputs[0]]
    if product.op != "MatMul" or len(graph.users(product.id)) > 1:
        return False
    operands = [graph[source] for source in product.inputs]
    if any(each.op != "Reshape" or not is_sized(each.type) for each in (node, *operands)):
        return False
    whole, merged, *matrices = (as_tensor(each.type).dims for each in (node, product, *operands))
    has_one_batch = all(len(dims) == 3 and dims[0] == merged[0] for dims in matrices)
    return has_one_batch and len(whole) > 3 and whole[-2:] == merged[-2:] and math.prod(whole) > 0


@fixed_guard("the product would read the parameter later, when it may have been written")
def unwritten_matrices(match: Match) -> Refusal | None:
    """What is reshaped is no parameter that the graph writes."""
    graph = match.graph
    for reshape in (graph[source] for source in graph[match.root.inputs[0]].inputs):
        if reads_written_parameter(graph, reshape.inputs[0]):
            return Refusal(f"{reshape.shown_name} reads a parameter that is updated", reshape)
    return None


@rule(Var("node", _splits_batch_of_product, ["Reshape"]), [unwritten_matrices])
def product_through_reshapes(match: Match) -> Expr:
    """A product between Reshapes that merge its batch and split it again → a product of the whole batch"""
    graph = match.graph
    product = graph[match.root.inputs[0]]
    batch = as_tensor(match.root.type).dims[:-2]
    operands = []
    for reshape in (graph[source] for source in product.inputs):
        shape = *batch, *as_tensor(reshape.type).dims[-2:]
        operands.append(_in_shape(graph[reshape.inputs[0]], shape))
    return MatMul(*operands, **product.attrs)


def _product_for(graph: Graph, einsum: Node) -> Expr | None:
    operands = [graph[source] for source in einsum.inputs]
    if len(operands) != 2 or not all(isinstance(each.type, TensorType) for each in (einsum, *operands)):
        return None
    product = as_one_product(Ref(operands[0]), Ref(operands[1]), einsum.attrs["equation"])
    return product if product is not None and product.type == einsum.type else None


def _is_one_product(graph: Graph, node: Node) -> bool:
    return node.op == "Einsum" and _product_for(graph, node) is not None


@rule(Var("node", _is_one_product, ["Einsum"]), [no_alias_escape], numerics="rounding")
def einsum_as_product(match: Match) -> Expr:
    """An Einsum that is one product of matrices → a MatMul, with the transposes that it needs"""
    product = _product_for(match.graph, match.root)
    assert product is not None
    return product


def _moves_nothing(graph: Graph, node: Node) -> bool:
    if node.op != "Transpose" or not is_sized(node.type):
        return False
    dims = as_tensor(graph[node.inputs[0]].type).dims
    moved = [axis for axis in permutation_of(node) if dims[axis] > 1]
    return math.prod(dims) > 0 and moved == sorted(moved)


@rule(Var("node", _moves_nothing, ["Transpose"]), [no_alias_escape])
def transpose_as_reshape(match: Match) -> Expr:
    """A Transpose that moves only axes of size 1 → a Reshape, which costs nothing"""
    return Reshape(Ref(match.graph[match.root.inputs[0]]), shape=as_tensor(match.root.type).dims)


PASS = Pass.of_rules(
    "fold-transposes",
    "Folds transposes into products and into each other.",
    [
        einsum_as_product,
        transpose_through_reshapes,
        product_through_reshapes,
        join_transposes,
        transpose_into_product,
        transpose_as_reshape,
        join_reshapes,
    ],
)
