"""Helpers for type rules. They work on symbolic and unknown dimensions too."""

import math
import operator
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from gkviewer.ir.types import Dim, DType, Shape, shape_text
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
        result.append(sizes.pop() if sizes else None if len(dims) > 1 else dims.pop() if dims else 1)
    return tuple(result)


def promote(dtypes: Iterable[DType]) -> DType:
    """Any float wins over any integer, and the wider type over the narrower."""
    distinct = set(dtypes)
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
    if None in whole or None in part:
        return None
    size, divisor = (math.prod(dim for dim in shape if isinstance(dim, int)) for shape in (whole, part))
    symbols = Counter(dim for dim in whole if isinstance(dim, str))
    symbols.subtract(dim for dim in part if isinstance(dim, str))
    if any(symbols.values()):
        lone = [symbol for symbol, power in symbols.items() if power]
        return lone[0] if size == divisor and len(lone) == 1 and symbols[lone[0]] == 1 else None
    if divisor == 0 or size % divisor:
        raise IllTyped(f"cannot divide the elements of {shape_text(whole)} by {divisor}")
    return size // divisor
