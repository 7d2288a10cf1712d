"""Sliding windows over the axes after the batch and the channels, for convolution and pooling."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

from gkviewer.ir.sizes import difference, floor_quotient, larger, product, total
from gkviewer.ir.types import Dim, Shape, TensorType
from gkviewer.ops.elementwise import And, Equal, Fmod, Select
from gkviewer.ops.indexing import Gather, clamped, inside, positions
from gkviewer.ops.layout import ExpandDims, Reshape
from gkviewer.ops.operator import Expr, constant
from gkviewer.ops.reductions import ReduceSum
from gkviewer.support.errors import IllTyped

Ints = Sequence[int] | None


class WindowAxis(NamedTuple):
    """How a window slides along one axis. A *tap* is one element of the window."""

    size: int
    """Of the input."""
    taps: int
    stride: int
    dilation: int
    pad_before: int
    pad_after: int
    outputs: int
    """How many positions the window takes, which is the size of the output."""

    @staticmethod
    def trivial(size: int) -> "WindowAxis":
        """An axis along which each window is one element."""
        return WindowAxis(size, taps=1, stride=1, dilation=1, pad_before=0, pad_after=0, outputs=size)

    @property
    def last(self) -> int:
        """The last position in the input that any tap reads. It may lie in the padding."""
        return (self.outputs - 1) * self.stride + (self.taps - 1) * self.dilation - self.pad_before

    @property
    def overhangs(self) -> bool:
        return self.pad_before > 0 or self.last >= self.size

    @property
    def is_trivial(self) -> bool:
        return (self.taps, self.stride, self.pad_before, self.outputs) == (1, 1, 0, self.size)

    def trimmed(self) -> "WindowAxis":
        """Without the taps at its end that lie beyond the input in every position, which add nothing to a pool."""
        return self._replace(taps=min(self.taps, (self.pad_before + self.size - 1) // self.dilation + 1))

    def touched(self, trailing: int = 0) -> Expr:
        """[outputs, taps]: the position under each tap, which may lie in the padding."""
        reach = self.last + self.pad_before + self.size
        at = (
            positions(self.outputs, 1, reach) * self.stride
            + positions(self.taps, 0, reach) * self.dilation
            - self.pad_before
        )
        return Reshape(at, shape=[self.outputs, self.taps, *[1] * trailing]) if trailing else at


def per_axis(values: Ints, count: int, default: int, least: int) -> Sequence[int]:
    if values and (len(values) != count or min(values) < least):
        raise IllTyped(f"needs {count} values of at least {least}, not {list(values)}")
    return values or [default] * count


def window_axes(
    sizes: Sequence[int], taps: Ints, strides: Ints, dilations: Ints, pads: Ints, auto_pad: str, ceil: bool = False
) -> list[WindowAxis]:
    """A window's geometry along each axis, from attributes as ONNX defines them."""
    rank = len(sizes)
    if not rank or not taps or auto_pad not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise IllTyped(f"needs a window, an axis to slide it along, and a known way of padding, not {auto_pad!r}")
    pads = per_axis(pads if auto_pad == "NOTSET" else None, 2 * rank, default=0, least=0)
    taps = per_axis(taps, rank, default=1, least=1)
    strides = per_axis(strides, rank, default=1, least=1)
    dilations = per_axis(dilations, rank, default=1, least=1)
    window = []
    for axis, size in enumerate(sizes):
        stride = strides[axis]
        span = (taps[axis] - 1) * dilations[axis] + 1
        before = pads[axis]
        after = pads[rank + axis]
        if auto_pad.startswith("SAME"):
            padding = max((-(-size // stride) - 1) * stride + span - size, 0)
            before = padding // 2 if auto_pad == "SAME_UPPER" else padding - padding // 2
            after = padding - before
        room = size + before + after - span
        outputs = room // stride + 1
        if ceil and auto_pad == "NOTSET":
            outputs = -(-room // stride) + 1
            if (outputs - 1) * stride >= size + before:  # none may start in the padding at the end
                outputs -= 1
        if outputs < 1 or size < 1:
            raise IllTyped(f"cannot fit a window of {span} in an axis of {size}")
        window.append(WindowAxis(size, taps[axis], stride, dilations[axis], before, after, outputs))
    return window


def window_count(size: Dim, span: Dim, stride: int, padding: int = 0) -> Dim:
    """How many whole windows fit along an axis, whose size may be symbolic."""
    return floor_quotient(difference(total(size, padding + stride), span), stride)


def windowed_shape(
    x: TensorType,
    *,
    kernel_shape: Shape,
    strides: Ints = None,
    dilations: Ints = None,
    pads: Ints = None,
    auto_pad: str = "NOTSET",
    ceil_mode: bool = False,
    **others: Any,
) -> Shape:
    """The shape of a pool's result at symbolic sizes, as `window_axes` gives it at known ones."""
    rank = x.rank - 2
    pads = per_axis(pads if auto_pad == "NOTSET" else None, 2 * rank, default=0, least=0)
    strides = per_axis(strides, rank, default=1, least=1)
    dilations = per_axis(dilations, rank, default=1, least=1)
    counts = []
    for axis, (size, taps, stride) in enumerate(zip(x.shape[2:], kernel_shape, strides, strict=True)):
        span = total(product(taps, dilations[axis]), 1 - dilations[axis])
        before, after = pads[axis], pads[rank + axis]
        if auto_pad.startswith("SAME"):
            counts.append(window_count(size, 1, stride))
        elif ceil_mode and auto_pad == "NOTSET":
            # The last window may hang over the end, but must start before the padding there.
            counts.append(window_count(size, larger(difference(span, after + stride - 1), 1), stride, before))
        else:
            counts.append(window_count(size, span, stride, before + after))
    return (*x.shape[:2], *counts)


def touched(window: Sequence[WindowAxis]) -> list[Expr]:
    """Each axis's positions, shaped to broadcast against the windows."""
    return [dim.touched(2 * (len(window) - 1 - axis)) for axis, dim in enumerate(window)]


def within_input(window: Sequence[WindowAxis]) -> Expr | None:
    """Which taps lie on the input and not in the padding. None if all do."""
    masks = [inside(at, dim.size) for at, dim in zip(touched(window), window, strict=True) if dim.overhangs]
    return reduce(And, masks) if masks else None


def tap_axes(window: Sequence[WindowAxis]) -> list[int]:
    return [3 + 2 * axis for axis in range(len(window))]


def windows(x: Expr, window: Sequence[WindowAxis], fill: float = 0, trailing: int = 0) -> Expr:
    """The elements under every window, as [batch, channels, outputs, taps, outputs, taps, …].

    Padding reads as `fill`. The `trailing` axes, along which no window slides, come last.
    """
    for axis, dim in reversed(list(enumerate(window, 2))):
        at = clamped(dim.touched(), dim.size) if dim.overhangs else dim.touched()
        x = ExpandDims(x, axes=[axis + 1]) if dim.is_trivial else Gather(x, at, axis=axis)
    mask = within_input(window)
    if mask is not None and trailing:
        mask = ExpandDims(mask, axes=[*range(-trailing, 0)])
    return x if mask is None else Select(mask, x, constant(fill, x.dtype))


def summed_back(taps: Expr, window: Sequence[WindowAxis]) -> Expr:
    """The reverse of `windows`: each position gets the sum of the taps on it. It gathers, so needs no atomics."""
    for axis, dim in enumerate(window, 2):
        dims = taps.dims
        reach = (dim.last + dim.pad_before + dim.size) * dim.taps
        tap = positions(dim.taps, 0, reach)
        travelled = positions(dim.size, 1, reach) + dim.pad_before - tap * dim.dilation
        output = travelled / dim.stride
        lands = And(Equal(Fmod(travelled, dim.stride), 0), inside(output, dim.outputs))
        merged = Reshape(taps, shape=[*dims[:axis], dim.outputs * dim.taps, *dims[axis + 2 :]])
        found = Gather(merged, clamped(output, dim.outputs) * dim.taps + tap, axis=axis)
        mask = Reshape(lands, shape=[dim.size, dim.taps, *[1] * (len(dims) - 2 - axis)])
        taps = ReduceSum(Select(mask, found, 0), axes=[axis + 1])
    return taps
