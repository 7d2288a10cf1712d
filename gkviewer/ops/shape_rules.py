"""The arithmetic on shapes that MindSpore's gradients and subscripts do when sizes are open. Its files only name it.

A rule takes an option and up to four shapes or lists of axes, and gives several lists of numbers.
"""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate, dropwhile, islice
from typing import Any, TypeAlias

import numpy as np

from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import DType, TensorType
from gkviewer.ops.composite import composite
from gkviewer.ops.operator import Expr, constant
from gkviewer.ops.shapes import axes_in

Numbers: TypeAlias = Sequence[int]


def _broadcast_axes(ignored: int, *shapes: Numbers) -> list[Numbers]:
    """For each shape, the axes along which it is broadcast. The last `ignored` axes are left out."""
    rank = max(map(len, shapes))
    padded = [[1] * (rank - len(shape)) + list(shape) for shape in shapes]
    stretched = [axis for axis in range(rank - ignored) if any(shape[axis] != 1 for shape in padded)]
    return [[axis for axis in stretched if shape[axis] == 1] for shape in padded]


def _reduced_shape(skip_mode: int, shape: Numbers, axes: Numbers) -> list[Numbers]:
    """The shape that a reduction keeps, and how often that must be repeated to give the input's."""
    gone = axes_in(axes if axes or skip_mode else None, len(shape))
    kept = [1 if axis in gone else size for axis, size in enumerate(shape)]
    return [kept, [size if axis in gone else 1 for axis, size in enumerate(shape)]]


def _concat_corners(option: int, rank_and_shapes: Numbers, axes: Numbers) -> list[Numbers]:
    rank, *sizes = rank_and_shapes
    axis = axes[0] % rank
    starts = [0, *accumulate(sizes[axis::rank])][:-1]
    return [[start if other == axis else 0 for other in range(rank)] for start in starts]


def _tiles(option: int, shape: Numbers, repeats: Numbers) -> list[Numbers]:
    """A shape that gives each axis's copies an axis of their own, and those axes."""
    rank = max(len(shape), len(repeats))
    pairs = zip([1] * (rank - len(repeats)) + list(repeats), [1] * (rank - len(shape)) + list(shape), strict=True)
    return [[size for pair in pairs for size in pair], range(0, 2 * rank, 2)]


def _transposing(shape: Numbers) -> Numbers:
    rank = len(shape)
    return [*range(rank - 2), rank - 1, rank - 2] if rank > 1 else range(rank)


def _without_leading_ones(shape: Numbers) -> list[int]:
    return list(dropwhile(lambda size: size == 1, shape) if len(shape) > 2 else shape) or [1]


def _product_gradient_shapes(option: int, a: Numbers, b: Numbers, product: Numbers) -> list[Numbers]:
    """How the gradient of a @ b arranges its tensors, so that each half is as plain a product as can be.

    The results are the shapes of b as matrices, of a, of b transposed, of the product's gradient for a and for b, and
    the order of that gradient's axes for a.
    """
    order = list(range(len(product)))
    a = _without_leading_ones(a)
    b = _without_leading_ones(b)
    a = [1, *a] if len(a) == 1 else a
    b = [*b, 1] if len(b) == 1 else b
    dy = [*np.broadcast_shapes(a[:-2], b[:-2]), a[-2], b[-1]]
    if len(a) == 2 and len(b) > 2:  # the batch joins the axis that is summed over
        inner = math.prod(b[:-2]) * b[-1]
        order = [order[-2], *order[:-2], order[-1]] if a[0] > 1 else order
        return [b, a, [inner, b[-2]], [a[0], inner], dy, order]
    transposed = [*b[:-2], b[-1], b[-2]]
    if len(b) == 2:
        rows = math.prod(a[:-1])
        return [b, [rows, a[-1]], transposed, dy, [rows, b[-1]], order]
    return [b, a, transposed, dy, dy, order]


def _batch_axes(option: int, a: Numbers, b: Numbers, da: Numbers, db: Numbers) -> list[Numbers]:
    """The axes over which the gradients for a product's operands must be summed."""
    return [_spread_axes(operand, gradient) for operand, gradient in ((a, da), (b, db))]


def _spread_axes(shape: Numbers, spread: Numbers) -> Numbers:
    own = [*[1] * len(spread), *shape][-len(spread) :]
    return [axis for axis in range(len(spread) - 2) if own[axis] != spread[axis]]


def _around_narrowed(option: int, shape: Numbers, axes: Numbers, starts: Numbers, lengths: Numbers) -> list[Numbers]:
    """The shapes of the parts before and after a stretch of one axis."""
    axis = axes[0] % len(shape)
    before = starts[0] + shape[axis] if starts[0] < 0 else starts[0]
    return [[*shape[:axis], size, *shape[axis + 1 :]] for size in (before, shape[axis] - before - lengths[0])]


def _slice_indices(axis: int, shape: Numbers, *bounds: Numbers) -> list[Numbers]:
    """A slice's indices, the shape of the rows that they select, its start, stop and step, and whether it is empty.

    A bound that the slice leaves out is an empty list.
    """
    taken = range(shape[axis])[slice(*(bound[0] if bound else None for bound in bounds))]
    stop = taken.stop if taken else taken.start
    return [taken, [len(taken), *shape[1:]], [taken.start], [stop], [taken.step], [not taken]]


def _subscript(is_two_axes: int, is_tensor: Numbers, ranks_and_shapes: Numbers, given: Numbers) -> list[Numbers]:
    """How a subscript's tensors and slices broadcast to the shape of what it selects, as in NumPy.

    The results are where the tensors' axes stand among the slices' (unless that is `given`), the tensors' common shape,
    that shape in its place, the shape selected, and the shape of each slice in its place.
    """
    numbers = iter(ranks_and_shapes)
    shapes = [list(islice(numbers, rank)) for rank in numbers]
    places = [place for place, flag in enumerate(is_tensor) if flag]
    lengths = [math.prod(shape) for shape, flag in zip(shapes, is_tensor, strict=True) if not flag]
    common = list(np.broadcast_shapes(*(shapes[place] for place in places)))
    if is_two_axes and len(common) < 2:
        common.insert(0, 1)
    are_adjacent = bool(places) and places[-1] - places[0] == len(places) - 1
    position = min(given[0], len(lengths)) if given else places[0] if are_adjacent else 0

    def arranged(of_slices: Numbers, of_tensors: Numbers) -> Numbers:
        return [*of_slices[:position], *of_tensors, *of_slices[position:]]

    ones = [1] * len(lengths)
    alone = [arranged([*ones[:n], length, *ones[n + 1 :]], [1] * len(common)) for n, length in enumerate(lengths)]
    return [[position], common, arranged(ones, common), arranged(lengths, common), *alone]


SHAPE_RULES: dict[str, Callable[..., list[Numbers]]] = {
    "BroadcastGradientArgs": _broadcast_axes,
    "ReduceShape": _reduced_shape,
    "calc_num_segment": lambda option, shape, axes: [[shape[axes[0]]]],
    "concat": _concat_corners,
    "dyn_size": lambda option, shape: [[math.prod(shape)]],
    "equal": lambda option, a, b: [[tuple(a) == tuple(b)]],
    "matmul_ext_bprop_bc_shapecalc": _batch_axes,
    "matmul_ext_bprop_shapecalc": _product_gradient_shapes,
    "matmul_ext_transpose_perm_shapecalc": lambda option, shape: [_transposing(shape)],
    "narrow": _around_narrowed,
    "select_broadcast": _broadcast_axes,
    "slice_indices": _slice_indices,
    "subscript": _subscript,
    "tile": _tiles,
}


def _vector_type(**attrs: Any) -> TensorType:
    return TensorType(DType.I64, (None,))


@composite("ShapeRule", partial_type=_vector_type)
def ShapeRule(
    *,
    rule: str,
    result: int,
    option: int = 0,
    a: Numbers | None = None,
    b: Numbers | None = None,
    c: Numbers | None = None,
    d: Numbers | None = None,
) -> Expr:
    """One result of a rule. Dynamic passes the shapes in."""
    results = SHAPE_RULES[rule](option, *(each for each in (a, b, c, d) if each is not None))
    return constant(Tensor.of(np.array(results[result], np.int64)))
