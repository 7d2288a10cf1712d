"""The ONNX forms of the operators that make, move, pick and sort elements."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import numpy_helper

from gkviewer import ops
from gkviewer.formats.onnx.values import DTYPE_CODES
from gkviewer.ir.types import DType, TensorType
from gkviewer.onnx_writer.expressions import FORMS, ExpressionWriter, Names, Written, form
from gkviewer.ops.operator import Expr, constant

Setting = Sequence[int] | Expr
_FAR = 2**63 - 1

FORMS["Shape"] = lambda w, x, start, end: w.op("Shape", x, start=start or None, end=end)
FORMS["Size"] = lambda w, x: w.op("Size", x)
FORMS["Reshape"] = lambda w, x, shape, copy_zeros: w.op("Reshape", x, w.vector(shape), allowzero=not copy_zeros)
FORMS["ExpandDims"] = lambda w, x, axes: w.op("Unsqueeze", x, w.vector(axes)) if axes else x
FORMS["Squeeze"] = lambda w, x, axes: x if axes == () else w.op("Squeeze", x, w.vector(axes))
FORMS["Flatten"] = lambda w, x, axis: w.op("Flatten", x, axis=axis)
FORMS["BroadcastTo"] = lambda w, x, shape: w.op("Expand", x, w.vector(shape))
FORMS["Concat"] = lambda w, *parts, axis: w.op("Concat", *parts, axis=axis)
FORMS["Stack"] = lambda w, *parts, axis: ops.Concat(*(ops.ExpandDims(part, axes=[axis]) for part in parts), axis=axis)
FORMS["Iota"] = lambda w, size, dtype: w.op("Range", *(w.scalar(each, DType(dtype)) for each in (0, size, 1)))
FORMS["Hardmax"] = lambda w, x, axis, onwards: NotImplemented if onwards else w.op("Hardmax", x, axis=axis)
FORMS["TensorScatter"] = lambda w, *operands, axis, circular: w.op(
    "TensorScatter", *operands, axis=axis, mode="circular" if circular else "linear"
)


@form("Transpose")
def _transpose(w: ExpressionWriter, x: Expr, *, perm: Setting | None) -> Names:
    return w.op("Transpose", x, perm=perm if isinstance(perm, Expr | None) else [axis % len(perm) for axis in perm])


@form("Tile")
def _tile(w: ExpressionWriter, x: Expr, *, repeats: Setting) -> Names:
    """ONNX needs one number for each axis."""
    if isinstance(repeats, Expr) or not isinstance(x.type, TensorType):
        return w.op("Tile", x, w.vector(repeats))
    lifted = ops.ExpandDims(x, axes=[*range(len(repeats) - x.rank)])
    return w.op("Tile", lifted, w.vector([*[1] * (x.rank - len(repeats)), *repeats]))


@form("Slice")
def _slice(w: ExpressionWriter, x: Expr, *, starts: Setting, ends: Setting, axes: Any, steps: Any) -> Names | Expr:
    return w.op("Slice", x, *map(w.vector, (starts, ends, axes, steps))) if starts else x


@form("StridedSlice")
def _subscript(w: ExpressionWriter, x: Expr, *, begin: Any, end: Any, strides: Any, **masks: int) -> Any:
    """At open sizes, where it cannot be expanded."""
    if x.tensor.is_static or any(isinstance(each, Expr) for each in (begin, end, strides)):
        return NotImplemented

    def has(mask: str, entry: int) -> bool:
        return bool(masks[f"{mask}_mask"] >> entry & 1)

    axis = 0
    for entry, (start, stop, step) in enumerate(zip(begin, end, strides, strict=True)):
        if has("ellipsis", entry):
            axis += x.rank - axis - sum(not has("new_axis", later) for later in range(entry + 1, len(begin)))
        elif has("new_axis", entry):
            x = ops.ExpandDims(x, axes=[axis])
            axis += 1
        elif has("shrink_axis", entry):
            x = ops.Gather(x, constant((0 if step > 0 else -1) if has("begin", entry) else start, DType.I64), axis=axis)
        else:
            first, last = (0, _FAR) if step > 0 else (-1, -_FAR)
            bounds = {
                "starts": [first if has("begin", entry) else start],
                "ends": [last if has("end", entry) else stop],
            }
            x = ops.Slice(x, axes=[axis], steps=[step], **bounds)
            axis += 1
    return x


@form("Split")
def _split(w: ExpressionWriter, x: Expr, *, parts: int, axis: int, sizes: Setting | None) -> Names:
    return w.ops("Split", parts, x, w.vector(sizes), axis=axis, num_outputs=None if sizes else parts)


@form("Pad")
def _pad(w: ExpressionWriter, x: Expr, *value: Expr, pads: Setting, axes: Setting | None, mode: str) -> Any:
    if mode == "symmetric":
        return NotImplemented
    return w.op("Pad", x, w.vector(pads), w.scalar(value[0], x.dtype) if value else None, w.vector(axes), mode=mode)


FORMS["PadAkg"] = lambda w, x, head, tail, pad_val: ops.Pad(x, constant(pad_val, x.dtype), pads=[*head, *tail])
FORMS["UnPadAkg"] = lambda w, x, tail: ops.Pad(x, pads=[*[0] * len(tail), *(-cut for cut in tail)])


@form("Range")
def _range(w: ExpressionWriter, *, start: Any, limit: Any, delta: Any, dtype: str) -> Names | Expr:
    working = DType(dtype) if dtype in (DType.I32, DType.I64) else DType(dtype).widened
    counted = w.op("Range", *(w.scalar(each, working) for each in (start, limit, delta)))
    return w.cast(Written(counted, TensorType(working, (None,))), DType(dtype))


@form("Fill")
def _fill(w: ExpressionWriter, *, shape: Setting, value: float, dtype: str) -> Names:
    return w.op(
        "ConstantOfShape", w.vector(shape), value=numpy_helper.from_array(np.array([value]).astype(DType(dtype).numpy))
    )


def _random(op: str) -> None:
    @form(op)
    def write(
        w: ExpressionWriter, *like: Expr, seed: int, shape: Setting | None, dtype: str | None, **attrs: float
    ) -> Names:
        model = like[0] if shape is None else w.op("ConstantOfShape", w.vector(shape))
        numbers = {name: float(value) for name, value in attrs.items()}
        return w.op(f"{op}Like", model, dtype=dtype and DTYPE_CODES[DType(dtype)], **numbers)


_random("RandomUniform")
_random("RandomNormal")


@form("Dropout")
def _dropout(w: ExpressionWriter, x: Expr, *, seed: int | None, ratio: Any, training: Any, with_mask: bool) -> Names:
    results = w.ops("Dropout", 1 + with_mask, x, w.scalar(ratio, DType.F32), w.scalar(training, DType.BOOL))
    return results if with_mask else results[0]


def _indices(w: ExpressionWriter, indices: Expr) -> str:
    is_taken = not isinstance(indices.type, TensorType) or indices.dtype is DType.I32
    return w.value(indices) if is_taken else w.cast(indices, DType.I64)


FORMS["Gather"] = lambda w, x, indices, axis: w.op("Gather", x, _indices(w, indices), axis=axis)
FORMS["GatherElements"] = lambda w, x, indices, axis: w.op("GatherElements", x, _indices(w, indices), axis=axis)
FORMS["GatherND"] = lambda w, x, indices, **attrs: w.op("GatherND", x, w.cast(indices, DType.I64), **attrs)


@form("ScatterElements")
def _scatter_elements(w: ExpressionWriter, x: Expr, indices: Expr, updates: Expr, *, axis: int, reduction: str) -> Any:
    if reduction == "mean":
        return NotImplemented
    return w.op("ScatterElements", x, _indices(w, indices), updates, axis=axis, reduction=reduction)


@form("ScatterND")
def _scatter(w: ExpressionWriter, x: Expr, indices: Expr, updates: Expr, *, reduction: str) -> Any:
    if reduction == "mean":
        return NotImplemented
    return w.op("ScatterND", x, w.cast(indices, DType.I64), updates, reduction=reduction)


@form("ScatterRows")
def _scatter_rows(w: ExpressionWriter, x: Expr, rows: Expr, updates: Expr, *, reduction: str) -> Names:
    """By elements, since onnxruntime's ScatterND lets its threads race on a row that is named twice."""
    column = w.value(ops.ExpandDims(ops.Cast(rows, to=DType.I64), axes=[1]))
    return w.op("ScatterElements", x, w.op("Expand", column, w.op("Shape", updates)), updates, reduction=reduction)


@form("Trilu")
def _triangle(w: ExpressionWriter, x: Expr, *diagonal: Expr, upper: bool) -> Names:
    return w.op("Trilu", x, w.scalar(diagonal[0]) if diagonal else None, upper=bool(upper))


@form("OneHot")
def _one_hot(w: ExpressionWriter, labels: Expr, on: Expr, off: Expr, *, depth: int | Expr, axis: int) -> Any:
    if not isinstance(depth, Expr):
        return NotImplemented
    # ONNX counts a negative label from the end, where ours is all off.
    placed = w.op("Where", ops.Less(labels, 0), w.scalar(depth), w.cast(labels, DType.I64))
    marks = w.op("OneHot", placed, w.scalar(depth), w.vector([0, 1]), axis=axis)
    return w.op("Where", w.op("Cast", marks, to=DTYPE_CODES[DType.BOOL]), on, off)


@form("EyeLike")
def _eye(w: ExpressionWriter, x: Expr, *, offset: int, dtype: str | None) -> Names:
    return w.op("EyeLike", x, k=offset, dtype=dtype and DTYPE_CODES[DType(dtype)])


@form("ReverseSequence")
def _reverse(w: ExpressionWriter, x: Expr, lengths: Expr, *, time_axis: int, batch_axis: int) -> Any:
    if {time_axis, batch_axis} != {0, 1}:
        return NotImplemented
    return w.op("ReverseSequence", x, w.cast(lengths, DType.I64), time_axis=time_axis, batch_axis=batch_axis)


FORMS["NonZero"] = lambda w, mask, count: w.op("Transpose", w.op("NonZero", mask))
FORMS["Compress"] = lambda w, x, mask, axis, count: w.op("Compress", x, mask, axis=axis)


@form("MaskedSelect")
def _masked_select(w: ExpressionWriter, x: Expr, mask: Expr, *, count: Any) -> Names:
    whole = w.op("Expand", x, w.op("Shape", mask))
    flat_mask = w.op("Reshape", w.op("Expand", mask, w.op("Shape", whole)), w.vector([-1]))
    return w.op("Compress", whole, flat_mask)


def _size_along(w: ExpressionWriter, x: Expr | str, axis: int) -> str:
    return w.op("Gather", w.op("Shape", x), w.vector([axis]))


@form("TopK")
def _top(w: ExpressionWriter, x: Expr, *, k: int | Expr, axis: int, largest: bool, dtype: str) -> Names:
    count = w.vector(k if isinstance(k, Expr) else [k])
    values, places = w.ops("TopK", 2, x, count, axis=axis, largest=bool(largest))
    return [values, w.op("Cast", places, to=DTYPE_CODES[DType(dtype)])]


@form("ArgSort")
def _order(w: ExpressionWriter, x: Expr, *, axis: int, descending: bool) -> Any:
    return w.ops("TopK", 2, x, _size_along(w, x, axis), axis=axis, largest=bool(descending))[1]


def _lengthened(w: ExpressionWriter, rows: str, length: str, fill: int) -> str:
    pads = w.op("Concat", w.vector([0]), w.op("Sub", length, _size_along(w, rows, 0)), axis=0)
    return w.op("Pad", rows, pads, w.scalar(fill), w.vector([0]))


@form("Distinct")
def _distinct(w: ExpressionWriter, x: Expr, *, axis: int, ascending: bool) -> Names:
    _, *rows = w.ops(
        "Unique", 4, w.cast(x, x.dtype.widened if x.dtype.is_float else DType.I64), axis=axis, sorted=bool(ascending)
    )
    full = (_lengthened(w, row, _size_along(w, x, axis), 0) for row in rows)
    return w.op("Concat", *(w.op("Unsqueeze", row, w.vector([0])) for row in full), axis=0)


@form("SuppressBoxes")
def _suppress(w: ExpressionWriter, boxes: Expr, scores: Expr, *limits: Expr, centred: bool) -> Names:
    rows = w.op("NonMaxSuppression", boxes, scores, *limits, center_point_box=bool(centred))
    return _lengthened(w, rows, w.op("Reshape", w.op("Size", scores), w.vector([1])), -1)
