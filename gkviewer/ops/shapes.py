"""Helpers for type rules. They work on symbolic and unknown dimensions too."""

import operator
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from gkviewer.ir.sizes import floor_quotient, larger, product
from gkviewer.ir.types import UNKNOWN, Dim, DType, Shape, TensorType, Type, shape_text
from gkviewer.support.errors import IllTyped


def broadcast(*shapes: Shape) -> Shape:
    if all(shape == shapes[0] for shape in shapes):
        return shapes[0]
    result: list[Dim] = []
    for axis in range(-max(map(len, shapes)), 0):
        dims = {shape[axis] for shape in shapes if len(shape) >= -axis} - {1}
        sizes = {dim for dim in dims if isinstance(dim, int)}
        if len(sizes) > 1:
            raise IllTyped(f"cannot broadcast {' with '.join(map(shape_text, shapes))}")
        if sizes:
            result.append(sizes.pop())
        elif len(dims) > 1:
            result.append(reduce(larger, sorted(dims, key=str)))
        else:
            result.append(dims.pop() if dims else 1)
    return tuple(result)


def promote(dtypes: Iterable[DType]) -> DType:
    """Any float wins over any integer, and the wider type over the narrower."""
    distinct = set(dtypes)
    if len(distinct) > 1 and any(dtype.is_narrow for dtype in distinct):
        raise IllTyped(f"cannot mix {' and '.join(sorted(distinct))}")
    contenders = {dtype for dtype in distinct if dtype.is_float} or distinct
    if len(contenders) == 1:
        return contenders.pop()
    return DType.of(np.result_type(*(dtype.widened.numpy for dtype in contenders)))


def axis_in(axis: int, rank: int) -> int:
    if not -rank <= operator.index(axis) < rank:
        raise IllTyped(f"has axis {axis}, but the rank is {rank}")
    return axis % rank


def axes_in(axes: Sequence[int] | None, rank: int) -> tuple[int, ...]:
    """Sorted and not negative. None means all."""
    if axes is None:
        return tuple(range(rank))
    found = sorted(axis_in(axis, rank) for axis in axes)
    if len(set(found)) < len(found):
        raise IllTyped(f"names an axis twice in {list(axes)}")
    return tuple(found)


def quotient(whole: Shape, part: Shape) -> Dim:
    """The dimension that, with `part`, has as many elements as `whole`."""
    size = product(*whole)
    divisor = product(*part)
    if isinstance(size, int) and isinstance(divisor, int) and (divisor == 0 or size % divisor):
        raise IllTyped(f"cannot divide the elements of {shape_text(whole)} by {divisor}")
    return floor_quotient(size, divisor)


def with_unknown_sizes(x: TensorType, axes: Sequence[Dim] | None) -> TensorType:
    """x with unknown sizes on these axes; on all of them, if the axes are not known themselves."""
    known = [axis % max(x.rank, 1) for axis in axes or () if isinstance(axis, int)]
    changed = known if axes is not None and len(known) == len(axes) else range(x.rank)
    return TensorType(x.dtype, tuple(None if axis in changed else dim for axis, dim in enumerate(x.shape)))


def resized_on_axes(x: TensorType, *others: Type, axes: Sequence[Dim] | None, **attrs: Any) -> Type:
    """The `partial_type` of an operator that changes only the sizes of its `axes`."""
    return with_unknown_sizes(x, axes)


def without_axes(x: TensorType, *, axes: Sequence[Dim] | None, keepdims: bool = False, **attrs: Any) -> Type:
    """The `partial_type` of an operator that removes its `axes`, of which only the number is known."""
    if not axes:
        return UNKNOWN
    return TensorType(x.dtype, (None,) * (x.rank if keepdims else x.rank - len(axes)))


def has_known_shape(x: TensorType, **attrs: Any) -> bool:
    """The `is_no_op` of an operator that changes only the shape. Two unknown sizes need not be equal."""
    return None not in x.shape
