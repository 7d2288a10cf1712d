"""Fourier transforms, as one DFT for each axis. Complex tensors are real pairs, as in `complex_numbers`."""

from collections.abc import Sequence
from functools import reduce

from gkviewer import ops
from gkviewer.formats.pytorch.context import Call, Size, scalar
from gkviewer.formats.pytorch.converters.complex_numbers import part
from gkviewer.formats.pytorch.converters.layout import swapped
from gkviewer.formats.pytorch.converters.registry import complex_converter, converter
from gkviewer.ops.composite import converted
from gkviewer.ops.operator import Expr
from gkviewer.ops.shapes import axis_in
from gkviewer.support.errors import IllTyped

_FORWARD_POWERS = {None: 0, "backward": 0, "ortho": 0.5, "forward": 1}
"""For each `norm`, the power of the signal's size that divides a forward transform. The inverse takes the rest."""


def _transform(
    call: Call,
    x: Expr,
    axes: Sequence[int],
    lengths: Sequence[Size | None],
    power: float,
    inverse: bool,
    onesided: bool,
) -> Expr:
    """Only the last of the axes is one-sided. The result is divided by the signal's size to this power."""
    y = converted(x if call.is_complex(x) else ops.ExpandDims(x, axes=[x.rank]), call.dtype)
    steps = [(axis_in(axis, y.rank - 1), length) for axis, length in zip(axes, lengths, strict=True)]
    last_axis = steps[-1][0]
    sizes = []
    for axis, given in steps if inverse else steps[::-1]:
        is_halved = onesided and axis == last_axis
        own = (call.size(y, axis) - 1) * 2 if is_halved and inverse else call.size(y, axis)
        length = own if given is None or given == -1 else given
        y = call.apply(ops.DFT, y, axis=axis, length=length, inverse=inverse, onesided=is_halved)
        sizes.append(scalar(length, call.dtype.widened))
    # An inverse DFT has divided by the size already.
    if exponent := inverse - power:
        y = y * ops.Pow(reduce(ops.Mul, sizes), exponent)
    return part(y, 0) if inverse and onesided else y


def _register(name: str, inverse: bool, onesided: bool) -> None:
    def several(call: Call, x: Expr, s: Sequence[Size] | None, dim: Sequence[int] | None, norm: str | None) -> Expr:
        rank = x.rank - call.is_complex(x)
        axes = dim or range(-(len(s) if s else rank), 0)
        power = 1 - _FORWARD_POWERS[norm] if inverse else _FORWARD_POWERS[norm]
        return _transform(call, x, axes, s or [None] * len(axes), power, inverse, onesided)

    def single(call: Call, x: Expr, n: Size | None, dim: int, norm: str | None) -> Expr:
        return several(call, x, None if n is None else [n], [dim], norm)

    # An inverse one-sided transform of a real tensor involves no complex one.
    for register in (complex_converter, converter) if inverse and onesided else (complex_converter,):
        register(f"fft_{name}2", f"fft_{name}n")(several)
        register(f"fft_{name}")(single)


_register("fft", inverse=False, onesided=False)
_register("ifft", inverse=True, onesided=False)
_register("rfft", inverse=False, onesided=True)
_register("irfft", inverse=True, onesided=True)


@complex_converter("_fft_r2c")
def _from_reals(call: Call, x: Expr, dim: Sequence[int], normalization: int, onesided: bool) -> Expr:
    return _transform(call, x, dim, [None] * len(dim), normalization / 2, inverse=False, onesided=onesided)


@complex_converter("_fft_c2c")
def _between_complex(call: Call, x: Expr, dim: Sequence[int], normalization: int, forward: bool) -> Expr:
    return _transform(call, x, dim, [None] * len(dim), normalization / 2, inverse=not forward, onesided=False)


@complex_converter("_fft_c2r")
def _to_reals(call: Call, x: Expr, dim: Sequence[int], normalization: int, last_dim_size: Size) -> Expr:
    lengths = [*[None] * (len(dim) - 1), last_dim_size]
    return _transform(call, x, dim, lengths, normalization / 2, inverse=True, onesided=True)


@converter("stft.default", ignores=["return_complex"])
def _short_time(
    call: Call,
    x: Expr,
    n_fft: int,
    hop_length: int | None,
    win_length: int | None,
    window: Expr | None,
    normalized: bool,
    onesided: bool | None,
) -> Expr:
    """Of a real signal, which `torch.stft` has padded already. A short window lies in the middle of its frame."""
    if call.is_complex(x) or (window and call.is_complex(window)):
        raise IllTyped("of complex values is not supported")
    width = win_length or n_fft
    margin = (n_fft - width) // 2
    weights = ops.Pad(window or call.filled([width], 1, x.dtype), pads=[margin, n_fft - width - margin])
    frames = ops.Unfold(x, axis=-1, size=n_fft, step=hop_length or n_fft // 4) * weights
    spectra = _transform(call, frames, [-1], [None], normalized / 2, inverse=False, onesided=onesided is not False)
    return swapped(spectra, -3, -2)


complex_converter("stft.default", ignores=["return_complex"])(_short_time)
