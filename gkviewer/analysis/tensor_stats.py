"""What a tensor holds, worked out piece by piece, so that a weight of any size takes little memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import Array

BINS = 32
FIRST_VALUES = 24
_PIECE = 2**20


@dataclass(frozen=True)
class TensorStats:
    first: Sequence[float | int | bool]
    zeros: int = 0
    not_finite: int = 0
    least: float | None = None
    """This and the rest are of the finite values. None where there is none."""
    most: float = 0
    mean: float = 0
    deviation: float = 0
    histogram: Sequence[int] = ()
    """Equal bins from `least` to `most`. Empty where those are the same."""


def values_of(tensor: Tensor) -> TensorStats:
    size = tensor.type.size
    array = tensor.array()
    first = array.flat[:FIRST_VALUES].astype(np.float64 if tensor.type.dtype.is_float else array.dtype).tolist()
    is_uniform = tensor.uniform is not None
    flat, copies = (array.flat[:1], size) if is_uniform else (array.reshape(-1), 1)
    ends = [(piece.min(), piece.max(), piece.size) for piece in _finite_pieces(flat)]
    if not ends:
        return TensorStats(first, not_finite=size)
    lows, highs, sizes = zip(*ends, strict=True)
    least = float(min(lows))
    most = float(max(highs))
    finite = sum(sizes)
    # As shares of the range, so that neither squares nor sums can overflow.
    half_span = most / 2 - least / 2
    histogram = np.zeros(BINS, np.int64)
    total = 0.0
    squares = 0.0
    zeros = 0
    for piece in _finite_pieces(flat):
        shares = (piece / 2 - least / 2) / (half_span or 1)
        histogram += np.histogram(shares, BINS, (0, 1))[0]
        total += shares.sum()
        squares += np.square(shares).sum()
        zeros += piece.size - int(np.count_nonzero(piece))
    centre = total / finite
    return TensorStats(
        first=first,
        zeros=zeros * copies,
        not_finite=size - finite * copies,
        least=least,
        most=most,
        mean=least * (1 - centre) + most * centre,
        deviation=half_span * (2 * max(squares / finite - centre**2, 0) ** 0.5),
        histogram=histogram.tolist() if half_span else (),
    )


def _finite_pieces(flat: Array) -> Iterator[Array]:
    for start in range(0, flat.size, _PIECE):
        piece = flat[start : start + _PIECE].astype(np.float64)
        if (finite := piece[np.isfinite(piece)]).size:
            yield finite
