"""Fourier transforms, which run on the host, and what goes with them. A last axis of 2 holds a complex number."""

from typing import Any

import numpy as np

from gkviewer.ir.sizes import floor_quotient, product, total
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import Array, Dim, DType, Shape, TensorType, Type, as_tensor, may_be_equal
from gkviewer.ops.composite import composite
from gkviewer.ops.indexing import Gather, positions
from gkviewer.ops.layout import ExpandDims
from gkviewer.ops.nn.windows import window_count
from gkviewer.ops.operator import Expr, Kind, Operator, constant
from gkviewer.ops.shapes import axis_in, with_unknown_sizes
from gkviewer.support.errors import IllTyped

_MAX_MEL_WEIGHTS = 2**24


def _transform_type(
    x: Type, *, axis: int = -2, length: int | None = None, inverse: bool = False, onesided: bool = False
) -> Type:
    signal = as_tensor(x)
    axis = axis_in(axis, signal.rank)
    has_parts = any(may_be_equal(signal.shape[-1], parts) for parts in (1, 2))
    if not signal.dtype.is_float or not has_parts or axis == signal.rank - 1 or (length or 1) < 1:
        raise IllTyped(f"cannot transform axis {axis} of {x}")
    size: Dim = length or signal.shape[axis]
    if onesided and not inverse:
        size = total(floor_quotient(size, 2), 1)
    elif onesided and not length:
        size = product(2, total(size, -1))
    shape = (*signal.shape[:axis], size, *signal.shape[axis + 1 : -1], 1 if onesided and inverse else 2)
    return TensorType(signal.dtype, shape)


def _transform(x: Array, *, axis: int, length: int | None, inverse: bool, onesided: bool) -> Any:
    axis %= x.ndim
    signal = x[..., 0] + 1j * x[..., 1] if x.shape[-1] == 2 else x[..., 0]
    if onesided and inverse:
        return np.fft.irfft(signal, length, axis)[..., None]
    spectrum = np.fft.ifft(signal, length, axis) if inverse else np.fft.fft(signal, length, axis)
    if onesided:
        spectrum = spectrum.take(range(spectrum.shape[axis] // 2 + 1), axis)
    return np.stack([spectrum.real, spectrum.imag], -1)


def _partial_transform_type(x: TensorType, *, axis: Dim, inverse: bool, onesided: bool, **attrs: Any) -> Type:
    return TensorType(x.dtype, (*with_unknown_sizes(x, [axis]).shape[:-1], 1 if onesided and inverse else 2))


DFT = Operator("DFT", Kind.LIBRARY, _transform_type, _transform, partial_type=_partial_transform_type)


def _frames_type(x: TensorType, *window: Type, **attrs: Any) -> Type:
    return TensorType(x.dtype, (x.shape[0], None, None, 2))


def _frames_shape(x: TensorType, *window: TensorType, step: int, length: int | None = None, **attrs: Any) -> Shape:
    frame = length or (window[0].shape[0] if window else x.shape[1])
    return (x.shape[0], window_count(x.shape[1], frame, step), None, 2)


@composite("STFT", Kind.LIBRARY, open_shape=_frames_shape, partial_type=_frames_type)
def STFT(x: Expr, *window: Expr, step: int, length: int | None = None, onesided: bool = True) -> Expr:
    """From [batch, samples, 1 or 2] to [batch, frames, frequencies, 2]."""
    signal = ExpandDims(x, axes=[2]) if x.rank == 2 else x
    samples = signal.dims[1]
    length = length or (window[0].dims[0] if window else samples)
    if not (0 < length <= samples and step > 0):
        raise IllTyped(f"cannot cut frames of {length}, every {step}, from {x.type}")
    starts = positions((samples - length) // step + 1, 1, reach=samples) * step
    frames = Gather(signal, starts + positions(length), axis=1)
    return DFT(frames * ExpandDims(window[0], axes=[1]) if window else frames, axis=2, onesided=bool(onesided))


@composite("MelWeightMatrix", partial_type=lambda dtype, **attrs: TensorType(DType(dtype), (None, None)))
def MelWeightMatrix(*, bands: int, length: int, rate: int, low: float, high: float, dtype: str) -> Expr:
    """The triangular filters that turn the frequencies of a one-sided DFT of `length` into bands of the mel scale."""
    frequencies = np.arange(length // 2 + 1 if 0 < length * bands < _MAX_MEL_WEIGHTS else 0)[:, None]
    if not frequencies.size:
        raise IllTyped(f"cannot make {bands:,} bands for {length:,} samples: the limit is {_MAX_MEL_WEIGHTS:,} weights")
    low_mel, high_mel = 2595 * np.log10(1 + np.array([low, high]) / 700)
    mels = low_mel + np.arange(bands + 2) * (high_mel - low_mel) / (bands + 2)
    edges = (length + 1) * 700 * (10 ** (mels / 2595) - 1) // rate
    start, peak, end = edges[:-2], edges[1:-1], edges[2:]
    rising = (frequencies - start) / np.maximum(peak - start, 1)
    falling = (end - frequencies) / np.maximum(end - peak, 1)
    weights = np.where(frequencies == peak, 1, np.maximum(np.where(frequencies < peak, rising, falling), 0))
    return constant(Tensor.of(weights.astype(DType(dtype).numpy)))
