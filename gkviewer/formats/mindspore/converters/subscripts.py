"""What MindSpore computes at run time to apply a subscript, where a size or an index's shape is open.

It turns every entry of the subscript into a tensor of indices, and then gathers or scatters with them all.
"""

from gkviewer import ops
from gkviewer.formats.mindspore.context import NodeContext
from gkviewer.formats.mindspore.converters.registry import converter
from gkviewer.formats.mindspore.converters.scalars import shape_of, size_along, vector_of
from gkviewer.formats.mindspore.signatures import Sizes, Unused
from gkviewer.ir.types import DType, TupleType
from gkviewer.ops.operator import Expr, constant
from gkviewer.support.errors import IllTyped

# MindSpore's numbers for the kinds of entry. It pads the list with zeros.
_ELLIPSIS = 9
_SLICE = 15
_TENSOR = 17
_WRITES = ("setitem_by_tuple", "setitem_by_tuple_with_tensor")


def _entries(kinds: tuple[int, ...]) -> list[int]:
    entries = [kind for kind in kinds if kind]
    if not set(entries) <= {_ELLIPSIS, _SLICE, _TENSOR}:
        raise IllTyped("with entries other than slices, tensors and an ellipsis is not supported")
    return entries


def _require_no_new_axes(count: int) -> None:
    if count:
        raise IllTyped("with None or True in the subscript is not supported")


def _axis_of(entry: int, kinds: tuple[int, ...], x: Expr, new_axes: int = 0) -> int:
    """The axis that an entry of the subscript applies to."""
    if _ELLIPSIS not in kinds[:entry]:
        return entry
    return x.rank + new_axes - (sum(map(bool, kinds)) - entry)


def _number(vector: Expr) -> Expr:
    return ops.Reshape(vector, shape=[])


@converter("NormalizeDimIndex")
def _axis(x: Expr, *, tuple_index_axis: int, tuple_index_types: tuple[int, ...], expand_dims_cnt: int = 0) -> Expr:
    return constant(_axis_of(tuple_index_axis, tuple_index_types, x, expand_dims_cnt), DType.I64)


@converter("NormalizeTupleIndex")
def _indices_of_entry(
    x: Expr,
    index: Expr,
    *,
    origin_index_type: str,
    tuple_index_axis: int,
    tuple_index_types: tuple[int, ...],
    expand_dims_mask: int = 0,
    node: NodeContext,
) -> Expr:
    """For an integer, its place from the start. For an ellipsis, all the places along one of its axes."""
    _require_no_new_axes(expand_dims_mask)
    if origin_index_type == "int_index":
        size = size_along(x, _axis_of(tuple_index_axis, tuple_index_types, x))
        return ops.Select(ops.Less(index, 0), index + size, index)
    if origin_index_type != "ellipsis_index":
        raise IllTyped(f"of the kind {origin_index_type} is not supported")
    size = size_along(x, tuple_index_types.index(_ELLIPSIS) + tuple_index_axis)
    return node.call(ops.Range, start=0, limit=size, delta=1, dtype=DType.I64)


@converter("SliceToIndices")
def _slice_indices(
    x: Expr,
    start: Sizes,
    stop: Sizes,
    step: Sizes,
    *,
    init_by_none: tuple[int, ...],
    tuple_index_axis: int = 0,
    tuple_index_types: tuple[int, ...] = (),
    expand_dims_mask: int = 0,
    node: NodeContext,
) -> tuple[Expr, ...]:
    """The indices as a column, the shape of what they select, the slice's three numbers, and whether it is empty."""
    _require_no_new_axes(expand_dims_mask)
    axis = _axis_of(tuple_index_axis, tuple_index_types, x)
    bounds = {
        name: () if is_none else bound
        for name, bound, is_none in zip("bcd", (start, stop, step), init_by_none, strict=True)
    }
    indices, shape, *numbers = (
        node.call(ops.ShapeRule, rule="slice_indices", result=result, option=axis, a=shape_of(x), **bounds)
        for result in range(6)
    )
    return ops.ExpandDims(indices, axes=[1]), shape, *map(_number, numbers)


def _axes_of_inputs(entries: list[int], x: Expr) -> list[int]:
    """The axis that each tensor of indices applies to. Those that an ellipsis stands for come last."""
    if _ELLIPSIS not in entries:
        return list(range(len(entries)))
    first = entries.index(_ELLIPSIS)
    end = first + x.rank - (len(entries) - 1)
    return [*range(first), *range(end, x.rank), *range(first, end)]


@converter("GetTupleIndexInfo")
def _arrangement(
    *inputs: Expr,
    tuple_index_types: tuple[int, ...],
    tuple_index_info_type: str = "",
    expand_dims_cnt: int = 0,
    node: NodeContext,
) -> tuple[Expr, ...]:
    """The results of the rule `subscript`, with the slices' shapes in the order of their inputs."""
    x, position, *indices = inputs
    entries = _entries(tuple_index_types)
    axes = _axes_of_inputs(entries, x)
    _require_no_new_axes(expand_dims_cnt if _ELLIPSIS in entries else 0)
    kinds = dict(zip(axes, (kind for kind in entries if kind != _ELLIPSIS), strict=False))
    is_tensor = [int(kinds.get(axis) == _TENSOR) for axis in range(len(axes))]
    shapes = [vector_of(shape_of(indices[axes.index(axis)])) for axis in range(len(axes))]
    joined = [part for shape in shapes for part in (ops.Shape(shape), shape)]
    arguments = {
        "a": is_tensor,
        "b": ops.Concat(*joined, axis=0),
        "c": position if tuple_index_info_type in _WRITES else (),
        "option": int(tuple_index_info_type.endswith("with_tensor")),
    }
    wanted = [0, 1, 2, 3, *(4 + is_tensor[:axis].count(0) for axis in axes if not is_tensor[axis])]
    place, *results = (node.call(ops.ShapeRule, rule="subscript", result=result, **arguments) for result in wanted)
    spare = len(node.stated.items) - len(wanted) if isinstance(node.stated, TupleType) else 0
    return _number(place), *results, *[results[0]] * spare


@converter("RemoveExpandedDims")
def _plan_of_write(
    x: Unused,
    value: Expr,
    empty_slices: Expr,
    broadcast_shape: Unused,
    position: Expr,
    *,
    tuple_index_types: tuple[int, ...],
    empty_indices_out: bool = False,
    has_true: bool = False,
    expand_dims_cnt: int = 0,
) -> tuple[Expr, ...]:
    """Whether to write nothing (0), everything (1) or by indices (-1), the value's shape, and the tensors' position."""
    _require_no_new_axes(expand_dims_cnt + has_true)
    _entries(tuple_index_types)
    plan = ops.Select(ops.Greater(empty_slices, 0), constant(0, DType.I64), 1 if empty_indices_out else -1)
    return plan, vector_of(shape_of(value)), ops.Maximum(position, 0)
