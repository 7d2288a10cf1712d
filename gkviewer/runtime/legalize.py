"""Making any step runnable, on a private copy: sizes settled, only primitives, and products that the library takes."""

import math
from collections.abc import Callable, Iterable, Mapping

from gkviewer.analysis.bind_dims import retyped
from gkviewer.analysis.shape_arithmetic import shape_arithmetic
from gkviewer.analysis.shape_inference import ShapeInference
from gkviewer.analysis.uses import VARIABLES
from gkviewer.analysis.verify import verify
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import MAIN, Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import ForeignType, TokenType, TupleType, as_tensor, is_sized
from gkviewer.ops.dynamic import operand_count, specialised
from gkviewer.ops.layout import BroadcastTo, ExpandDims, Reshape, Transpose
from gkviewer.ops.operator import Expr, Kind, Ref, operator_of
from gkviewer.ops.reductions import MatMul, ReduceSum
from gkviewer.ops.structure import REFUSAL
from gkviewer.rewrite.editor import Editor
from gkviewer.rewrite.expansion import expand
from gkviewer.support.errors import GkError


def live_nodes(graph: Graph) -> list[Node]:
    """What the output needs, in the functions that it calls too."""
    live = []
    functions = {MAIN}
    pending = [graph.output]
    while pending:
        nodes = graph.order([pending.pop().id])
        live += nodes
        called = {node.attrs["target"] for node in nodes if node.op == "Function"} - functions
        functions |= called
        pending += [output for name in sorted(called) for output in graph.of_op("Output", name)]
    return live


def require_supported(nodes: Iterable[Node]) -> None:
    """Raises GkError for the first opaque node, with the reason that its reader gave."""
    opaque = next((node for node in nodes if node.op == "Opaque"), None)
    if opaque is not None:
        cause = opaque.attrs.get(REFUSAL, "it is not known")
        if cause.endswith("is not supported") and cause[0].islower():  # it continues the operator's name
            raise GkError(f"it cannot run {opaque.shown_name}, since {opaque.shown_op} {cause}")
        raise GkError(f"it cannot run, since the {opaque.shown_op} {opaque.shown_name} is not supported: {cause}")


def is_implemented(node: Node) -> bool:
    """Whether our interpreter and our kernels can be given this node.

    A refused node in a function fails only once that is called, since a branch may be there for other sizes.
    """
    if isinstance(node.type, ForeignType):
        return False
    return node.op != "Opaque" or (REFUSAL in node.attrs and node.function != MAIN)


def require_runnable(
    graph: Graph, needs_weights: bool = True, supports: Callable[[Node], bool] = is_implemented
) -> None:
    """Raises GkError, with the cause, unless the graph is valid and `supports` holds for all that it needs."""
    live = live_nodes(graph)
    _refuse([node for node in live if not supports(node)])
    _require_valid(graph, live, needs_weights)


def require_valid(graph: Graph) -> None:
    """Raises GkError, with the cause, if no backend could run the graph."""
    _require_valid(graph, live_nodes(graph), needs_weights=True)


def _refuse(unsupported: list[Node]) -> None:
    if unknown := sorted({node.shown_op for node in unsupported if node.op == "Opaque" and REFUSAL not in node.attrs}):
        raise GkError(f"it cannot run, since there is no implementation of {', '.join(unknown)}")
    if foreign := sorted({node.type.family for node in unsupported if isinstance(node.type, ForeignType)}):
        raise GkError(f"it cannot run, since {', '.join(foreign)} values are not supported")
    require_supported(unsupported)
    if others := sorted({node.shown_op for node in unsupported}):
        raise GkError(f"it cannot run, since this device does not support {', '.join(others)}")


def _require_valid(graph: Graph, live: list[Node], needs_weights: bool) -> None:
    if faults := verify(graph):
        raise GkError(f"it cannot run, since it is invalid: {faults[0]}")
    for node in live:
        is_source = node.op in VARIABLES and not node.function
        if node.op == "Literal" and isinstance(node.type, ForeignType):
            _refuse([node])
        is_used_as_value = node.op == "Literal" and any(graph[user].op != "Opaque" for user in graph.users(node.id))
        if is_used_as_value or (is_source and isinstance(node.type, TupleType | TokenType)):
            raise GkError(f"it cannot run, since {node.shown_name} is not a tensor")
        if needs_weights and node.op == "Const" and not node.attrs["value"].is_available:
            node.attrs["value"].array()  # which raises, with the cause


def is_static(graph: Graph) -> bool:
    """Whether all that it will launch is known before it runs."""
    kinds = (Kind.CONTROL, Kind.DYNAMIC)
    return all(operator_of(node).kind not in kinds and is_sized(node.type) for node in graph.order([graph.output.id]))


def _without_dead_functions(graph: Graph) -> Graph:
    """A call whose result nothing needs would otherwise bring its body into a run that is static."""
    if len(graph.body(MAIN)) == len(graph):
        return graph
    live = {node.id: node for node in live_nodes(graph)}
    called = {MAIN} | {node.function for node in live.values()}
    kept = (node for node in graph if node.id in live or (node.op in VARIABLES and node.function in called))
    return Graph(kept, graph.format, graph.path, graph.file_ops)


def specialize_shapes(graph: Graph, sizes: Mapping[str, int]) -> Graph:
    """A copy with these sizes, and with the shape arithmetic that they decide worked out."""
    graph, inference = retyped(_without_dead_functions(graph), sizes)
    ordered = graph.order()
    arithmetic = shape_arithmetic(graph, ordered)
    editor = Editor(graph)
    for node in ordered:
        if node.id in arithmetic and (value := inference.value(node)) is not None:
            editor.update(node.id, op="Const", attrs={"value": Tensor.of(value)}, inputs=(), kernel=None, launch=None)
        elif node.op == "Dynamic" and (plain := _static_form(graph, node, inference)):
            editor.update(node.id, op=plain.op, attrs=plain.attrs, inputs=node.inputs[: len(plain.args)])
    editor.finish()
    return graph


def _static_form(graph: Graph, node: Node, inference: ShapeInference) -> Expr | None:
    """The plain operator that a Dynamic one stands for. None if that depends on the run."""
    inputs = [graph[source] for source in node.inputs]
    operands = [Ref(operand) for operand in inputs[: operand_count(node)]]
    settings = inference.values(inputs[len(operands) :])
    return None if settings is None else specialised(node.attrs, operands, settings)


def decompose(graph: Graph, adapt: Callable[[Editor, Node], bool] | None = None) -> tuple[Graph, dict[int, int]]:
    """The copy, and for each new node the one that it came from.

    `adapt` lets a device treat an operator in its own way. It returns whether it has rewritten it, or wants it kept.
    """
    graph = graph.copy()
    origins = dict[int, int]()

    def rewrite(id: int) -> list[int]:
        editor = Editor(graph)
        node = graph[id]
        if not (adapt and adapt(editor, node)):
            _lower_one(editor, node)
        made = [new for new, (old, _) in editor.finish()[0].items() if old is None]
        origins.update(dict.fromkeys(made, origins.get(id, id)))
        return made

    pending = [node.id for node in graph.order([graph.output.id])][::-1]
    while pending:
        node = graph.nodes.get(pending.pop())
        if node and (operator_of(node).expand or node.op == "MatMul"):
            pending += rewrite(node.id)[::-1]
    return graph, origins


def _lower_one(editor: Editor, node: Node) -> None:
    if node.op == "MatMul":
        _fit_to_library(editor, node)
    else:
        expand(editor, node)


def _fit_to_library(editor: Editor, product: Node) -> None:
    """cuBLAS takes matrices of floats that are not empty, and a batch of each that is whole or one matrix."""
    a, b = (Ref(editor.graph[source]) for source in product.inputs)
    dims = as_tensor(product.type).dims
    shares_kernel = product.kernel and len(editor.graph.members_of(product.kernel)) > 1
    kernel = product.kernel if shares_kernel else None  # a path must not leave that kernel and come back
    result: Expr
    if 1 in (a.rank, b.rank):
        matrices = ExpandDims(a, axes=[0]) if a.rank == 1 else a, ExpandDims(b, axes=[1]) if b.rank == 1 else b
        result = Reshape(MatMul(*matrices, **product.attrs), shape=dims)
    elif not a.dtype.is_float or 0 in (*a.shape, *b.shape):
        left, right = (_swapped(x) if product.attrs[key] else x for x, key in ((a, "transpose_a"), (b, "transpose_b")))
        result = ReduceSum(ExpandDims(left, axes=[-1]) * ExpandDims(right, axes=[-3]), axes=[-2])
        kernel = kernel or editor.graph.new_kernel(product.op, product.id)
    elif any(partial := [math.prod(x.dims[:-2]) not in (1, math.prod(dims[:-2])) for x in (a, b)]):
        whole = [
            BroadcastTo(x, shape=dims[:-2] + x.dims[-2:]) if cut else x for x, cut in zip((a, b), partial, strict=True)
        ]
        result = MatMul(*whole, **product.attrs)
    else:
        return
    editor.replace_uses(product.id, editor.build([result], product, kernel)[0])


def _swapped(x: Expr) -> Expr:
    return Transpose(x, perm=[*range(x.rank - 2), -1, -2])
