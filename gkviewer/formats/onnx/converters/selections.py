"""Operators that pick elements by their values, so that a run may have to tell the size of the result."""

import math

from gkviewer import ops
from gkviewer.formats.onnx.context import NodeContext
from gkviewer.formats.onnx.converters.registry import converter
from gkviewer.ir.types import DType
from gkviewer.ops.operator import Expr, constant
from gkviewer.ops.sorting import unique


def _count_of(mask: Expr) -> Expr:
    return ops.ReduceSum(ops.Cast(mask, to=DType.I64))


@converter("NonZero")
def _non_zero(node: NodeContext) -> Expr:
    mask = ops.Cast(node.input(0), to=DType.BOOL)
    return ops.Transpose(node.call(ops.NonZero, mask, count=_count_of(mask)), perm=[1, 0])


def _along_axis(node: NodeContext) -> tuple[Expr, int]:
    """With no axis, the input is flattened."""
    x = node.input(0)
    return (x, node.attrs["axis"]) if "axis" in node.attrs else (ops.Reshape(x, shape=[-1]), 0)


@converter("Compress")
def _compress(node: NodeContext) -> Expr:
    x, axis = _along_axis(node)
    return node.call(ops.Compress, x, node.input(1), axis=axis, count=_count_of(node.input(1)))


@converter("Unique")
def _unique(node: NodeContext) -> Expr:
    x, axis = _along_axis(node)
    return ops.MakeTuple(*unique(x, axis, bool(node.attrs.get("sorted", 1)), node.call))


@converter("TopK")
def _top(node: NodeContext) -> Expr:
    largest = bool(node.attrs.get("largest", 1))
    return node.call(ops.TopK, node.input(0), k=node.input_or_attr(1, "k"), largest=largest, **node.pick("axis"))


@converter("NonMaxSuppression")
def _suppression(node: NodeContext) -> Expr:
    limits = node.at(2) or constant(0, DType.I64), node.at(3) or constant(0), node.at(4) or constant(-math.inf)
    centred = bool(node.attrs.get("center_point_box"))
    rows = ops.SuppressBoxes(node.input(0), node.input(1), *limits, centred=centred)
    count = _count_of(ops.GreaterOrEqual(ops.Gather(rows, constant(0, DType.I64), axis=1), 0))
    return node.call(ops.Slice, rows, starts=[0], ends=count, axes=[0])


@converter("OneHot")
def _one_hot(node: NodeContext) -> Expr:
    given_labels, depth, values = node.given()
    labels = ops.Cast(given_labels, to=DType.I64)
    whole_depth = depth if depth.dtype is DType.I64 else ops.Cast(depth, to=DType.I64)
    if node.opset >= 11:
        labels = ops.Select(ops.Less(labels, 0), labels + ops.Reshape(whole_depth, shape=[]), labels)
    off, on = (ops.Gather(values, constant(place, DType.I64)) for place in (0, 1))
    return node.call(ops.OneHot, labels, on, off, depth=whole_depth, **node.pick("axis"))


@converter("Hardmax")
def _hardmax(node: NodeContext) -> Expr:
    flattens = node.opset < 13
    return ops.Hardmax(node.input(0), axis=node.attrs.get("axis", 1 if flattens else -1), onwards=flattens)
