"""Which of a graph's library operators the CPU runs by its own routines, and the forms that those need."""

import math
from collections.abc import Sequence
from itertools import pairwise

from gkviewer.analysis.uses import reads_written_parameter
from gkviewer.codegen.routines import blocking
from gkviewer.codegen.routines.attention import attention
from gkviewer.codegen.routines.frames import beats_gathering, framed_convolution
from gkviewer.codegen.routines.library import Routine
from gkviewer.codegen.routines.recurrence import recurrence
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import DType, TensorType, as_tensor
from gkviewer.ops import OPERATORS
from gkviewer.ops.composite import converted
from gkviewer.ops.nn.convolution import transposed_window
from gkviewer.ops.nn.windows import WindowAxis, window_axes
from gkviewer.ops.operator import Expr, Ref
from gkviewer.ops.reductions import MatMul
from gkviewer.rewrite.editor import Editor
from gkviewer.runtime.program import GemmLaunch
from gkviewer.support.errors import IllTyped

_POOLS = {"WindowMax": "window_max", "WindowSum": "window_sum"}
TRANSPOSED_CONVOLUTIONS = ("TransposedConvolution", "ConvInputGrad")
_OPERATORS = ("Convolution", "FusedAttention", "Recurrence", *TRANSPOSED_CONVOLUTIONS, *_POOLS)
_MOST_PIXELS = 2**29
_PASS_TAPS = 16
"""A second pass over an image takes as long as this many taps."""
_NARROW = 8
_SMALL_PRODUCT = 2**16


def routine_for(graph: Graph, node: Node, threads: int = 1) -> Routine | None:
    """The routine for an operator other than a product, as if its floats were f32. None if there is none."""
    if node.op not in _OPERATORS:
        return None
    operands = [as_tensor(graph[source].type) for source in node.inputs]
    result = as_tensor(node.type)
    if not all(type_.size for type_ in (*operands, result)):
        return None
    if node.op == "Recurrence":
        return recurrence(operands, node.attrs)
    if {type_.dtype.widened for type_ in operands} - {DType.BOOL} != {DType.F32}:
        return None
    if node.op == "FusedAttention":
        return attention(operands, result, node.attrs)
    if node.op in TRANSPOSED_CONVOLUTIONS:
        return _spreading(node, operands, result)
    return _windowed(node, operands, threads)


def _spreading(node: Node, operands: Sequence[TensorType], result: TensorType) -> Routine | None:
    """The last of a transposed convolution's routines."""
    attrs = node.attrs
    sizes, taps = (type_.dims[2:] for type_ in operands)
    sliding = attrs["strides"], attrs["dilations"], attrs["pads"], attrs["auto_pad"]
    if node.op == "ConvInputGrad":
        window = window_axes(result.dims[2:], taps, *sliding)
    else:
        window = transposed_window(sizes, taps, *sliding, attrs["output_padding"], attrs["output_shape"])
    return blocking.spreading(math.prod(result.dims[:2]), window) if math.prod(sizes) < _MOST_PIXELS else None


def _window_of(node: Node, operands: Sequence[TensorType]) -> list[WindowAxis]:
    attrs = node.attrs
    taps = attrs["kernel_shape"] if node.op in _POOLS else operands[1].dims[2:]
    sliding = attrs["strides"], attrs["dilations"], attrs["pads"], attrs["auto_pad"], bool(attrs.get("ceil_mode"))
    return window_axes(operands[0].dims[2:], taps, *sliding)


def _in_fewer_axes(window: list[WindowAxis]) -> list[WindowAxis]:
    """Beyond two axes, neighbours along which nothing slides are taken as one."""
    for axis, (first, second) in enumerate(pairwise(window)):
        if len(window) > 2 and first.is_trivial and second.is_trivial:
            return [*window[:axis], WindowAxis.trivial(first.size * second.size), *window[axis + 2 :]]
    return window


def _windowed(node: Node, operands: Sequence[TensorType], threads: int) -> Routine | None:
    images, channels = operands[0].dims[:2]
    window = _in_fewer_axes(_window_of(node, operands))
    if node.op in _POOLS:
        if len(window) > 2 and window[0].is_trivial:
            channels *= window.pop(0).size
        return blocking.sliding(_POOLS[node.op], images, channels, [dim.trimmed() for dim in window])
    groups = node.attrs["groups"]
    filters = operands[1].dims[0]
    if groups == channels == filters and (depthwise := blocking.sliding("depthwise", images, channels, window)):
        return depthwise
    layer = images, groups, channels // groups, filters // groups, window, threads
    gathered, framed = blocking.convolution(*layer), framed_convolution(*layer)
    return framed if gathered is None or (framed and beats_gathering(framed)) else gathered


def suits_routine(gemm: GemmLaunch, has_fixed_right: bool) -> bool:
    """BLAS is quicker for f64, for a few columns, and for a few rows times a matrix that would have to be packed."""
    is_thin = gemm.n < _NARROW or (gemm.m < _NARROW and not has_fixed_right)
    return gemm.dtype is DType.F32 and not (is_thin and gemm.m * gemm.n * gemm.k > _SMALL_PRODUCT)


class CpuForms:
    """The `adapt` of `decompose`: it keeps what has a routine, widens 16-bit floats, cuts pools and drops padding."""

    def __init__(self) -> None:
        self.unpadded_products = 0

    def __call__(self, editor: Editor, node: Node) -> bool:
        graph = editor.graph
        if node.op == "MatMul" and _drop_padding(editor, node):
            self.unpadded_products += 1
            return True
        if node.op in _POOLS and _separate_pool(editor, node):
            return True
        if node.op != "MatMul" and routine_for(graph, node) is None:
            return False
        operands = [Ref(graph[source]) for source in node.inputs]
        if all(x.dtype is x.dtype.widened for x in operands):
            return node.op != "MatMul"
        wide = OPERATORS[node.op](*(converted(x, x.dtype.widened) for x in operands), **node.attrs)
        _replace(editor, node, converted(wide, as_tensor(node.type).dtype), node)
        return True


def _replace(editor: Editor, old: Node, new: Expr, operator: Node) -> None:
    """The new nodes stay in the operator's kernel if it has others, since a path must not leave that and come back."""
    shares_kernel = operator.kernel and len(editor.graph.members_of(operator.kernel)) > 1
    editor.replace_uses(old.id, editor.build([new], operator, operator.kernel if shares_kernel else None)[0])


def _separate_pool(editor: Editor, pool: Node) -> bool:
    """Pools along the first axis after the others, if the window has three axes, or is large and overlaps the next."""
    x = Ref(editor.graph[pool.inputs[0]])
    first, *rest = window = _window_of(pool, [x.tensor])
    if x.dtype.widened is not DType.F32 or first.is_trivial or all(dim.is_trivial for dim in rest):
        return False
    down, across = first.trimmed().taps, rest[0].trimmed().taps
    saves_taps = across * first.size / first.outputs + down + _PASS_TAPS < down * across
    if len(window) != 3 and not (len(window) == 2 and saves_taps):
        return False
    inner = _pooled(pool.op, converted(x, DType.F32), [WindowAxis.trivial(first.size), *rest])
    outer = _pooled(pool.op, inner, [first, *(WindowAxis.trivial(dim.outputs) for dim in rest)])
    _replace(editor, pool, converted(outer, x.dtype), pool)
    return True


def _pooled(op: str, x: Expr, window: Sequence[WindowAxis]) -> Expr:
    return OPERATORS[op](
        x,
        kernel_shape=[dim.taps for dim in window],
        strides=[dim.stride for dim in window],
        dilations=[dim.dilation for dim in window],
        pads=[*(dim.pad_before for dim in window), *(max(0, dim.last + 1 - dim.size) for dim in window)],
        auto_pad="NOTSET",
        ceil_mode=False,
    )


def _drop_padding(editor: Editor, product: Node) -> bool:
    """Padding is for tensor cores, and on a CPU only adds copies. It goes where that surely changes no value."""
    graph = editor.graph
    operands = [graph[source] for source in product.inputs]
    unpadded = [graph[node.inputs[0]] if _is_zero_padding(node) else node for node in operands]
    readers = [graph[id] for id in graph.users(product.id)]
    last = readers[0] if len(readers) == 1 and readers[0].op == "UnPadAkg" else product
    if unpadded == operands or any(reads_written_parameter(graph, node.id) for node in unpadded):
        return False
    try:
        plain = MatMul(*map(Ref, unpadded), **product.attrs)
    except IllTyped:
        return False
    if plain.type != last.type or _batches(unpadded) != _batches(operands):
        return False
    _replace(editor, last, plain, product)
    return True


def _is_zero_padding(node: Node) -> bool:
    return node.op == "PadAkg" and not any(node.attrs["head"]) and node.attrs["pad_val"] == 0


def _batches(operands: Sequence[Node]) -> list[tuple[int, ...]]:
    return [as_tensor(node.type).dims[:-2] for node in operands]
