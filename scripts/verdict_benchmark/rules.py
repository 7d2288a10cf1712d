"""Deciding in float64 whether a fault can be seen, and the default rules of two other tools."""

import numpy as np

from gkviewer.ir.types import DType

Results = dict[str, np.ndarray]
SHARE, RELATIVE, ULPS = 0.1, 0.02, 16
_TORCH_RTOL = {DType.F32: 1.3e-6, DType.F16: 1e-3, DType.BF16: 1.6e-2}
_ATOL = 1e-5


def is_visible(exact: Results, faulty: Results, dtype: DType, unit: float) -> bool:
    """Whether a tenth of some output's elements move by over 2% (f32), or by over 16 ulps (16 bits).

    `unit` is the size of an ordinary value. A move of under 10⁻¹² of that is float64's own rounding.
    """
    for name, wanted in exact.items():
        moved = wanted != faulty[name]
        if wanted.dtype.kind == "f":
            _, exponent = np.frexp(np.maximum(np.abs(wanted), dtype.normal_range[0]))
            ulp = np.ldexp(dtype.epsilon, exponent - 1)
            limit = RELATIVE * np.abs(wanted) if dtype is DType.F32 else ULPS * ulp
            moved &= ~(np.abs(faulty[name] - wanted) <= np.maximum(limit, 1e-12 * unit))
        if moved.size and moved.mean() >= SHARE:
            return True
    return False


def _pairs(before: Results, after: Results) -> list[tuple[DType, np.ndarray, np.ndarray]]:
    shared = [name for name in before if name in after]
    return [(DType.of(before[n].dtype), before[n].astype(np.float64), after[n].astype(np.float64)) for n in shared]


def polygraphy_passes(before: Results, after: Results) -> bool:
    """`CompareFunc.simple`: an element fails if it is beyond both an absolute and a relative 10⁻⁵."""
    return all(np.all(np.abs(a - b) <= np.maximum(_ATOL, 1e-5 * np.abs(b))) for _, a, b in _pairs(before, after))


def torch_passes(before: Results, after: Results) -> bool:
    """`torch.testing.assert_close`: the tolerances go by dtype, and integers must be equal."""
    return all(
        np.allclose(b, a, _TORCH_RTOL[dtype], _ATOL) if dtype.is_float else np.array_equal(a, b)
        for dtype, a, b in _pairs(before, after)
    )
