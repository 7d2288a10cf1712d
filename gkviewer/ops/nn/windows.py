"""Sliding windows over the axes after the batch and the channels, for convolution and pooling."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from gkviewer.ops.elementwise import And, Equal, Fmod, Select
from gkviewer.ops.indexing import Gather, clamped, inside, positions
from gkviewer.ops.layout import ExpandDims, Reshape
from gkviewer.ops.operator import Expr, constant
from gkviewer.ops.reductions import ReduceSum
from gkviewer.support.errors import IllTyped

Ints = Sequence[int] | None


class WindowAxis(NamedTuple):
    """How a window moves along one axis."""

    size: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int
    stops: int

    @property
    def last(self) -> int:
        return (self.stops - 1) * self.stride + (self.taps - 1) * self.dilation - self.before

    @property
    def overhangs(self) -> bool:
        return self.before > 0 or self.last >= self.size

    @property
    def is_trivial(self) -> bool:
        return (self.taps, self.stride, self.before, self.stops) == (1, 1, 0, self.size)

    def touched(self, trailing: int = 0) -> Expr:
        """[stops, taps]: the position under each tap, which may lie in the padding."""
        reach = self.last + self.before + self.size
        at = (
            positions(self.stops, 1, reach) * self.stride + positions(self.taps, 0, reach) * self.dilation - self.before
        )
        return Reshape(at, shape=[self.stops, self.taps, *[1] * trailing]) if trailing else at


def per_axis(values: Ints, count: int, default: int, least: int) -> Sequence[int]:
    if values and (len(values) != count or min(values) < least):
        raise IllTyped(f"needs {count} values of at least {least}, not {list(values)}")
    return values or [default] * count


def slides_over(
    sizes: Sequence[int], taps: Ints, strides: Ints, dilations: Ints, pads: Ints, auto_pad: str, ceil: bool = False
) -> list[WindowAxis]:
    """The settings are ONNX's."""
    rank = len(sizes)
    if not rank or not taps or auto_pad not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise IllTyped(f"needs a window, an axis to slide it along, and a known way of padding, not {auto_pad!r}")
    pads = per_axis(pads if auto_pad == "NOTSET" else None, 2 * rank, 0, 0)
    settings = zip(
        sizes, *(per_axis(v, rank, 1, 1) for v in (taps, strides, dilations)), pads, pads[rank:], strict=False
    )
    slides = []
    for size, count, stride, dilation, before, after in settings:
        span = (count - 1) * dilation + 1
        if auto_pad.startswith("SAME"):
            total = max((-(-size // stride) - 1) * stride + span - size, 0)
            before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
            after = total - before
        rounds_up = ceil and auto_pad == "NOTSET"
        room = size + before + after - span
        stops = (-(-room // stride) if rounds_up else room // stride) + 1
        stops -= rounds_up and (stops - 1) * stride >= size + before  # none may start in the padding at the end
        if stops < 1 or size < 1:
            raise IllTyped(f"cannot fit a window of {span} in an axis of {size}")
        slides.append(WindowAxis(size, count, stride, dilation, before, after, stops))
    return slides


def touched(slides: Sequence[WindowAxis]) -> list[Expr]:
    """Each axis's positions, shaped to broadcast against the windows."""
    return [slide.touched(2 * (len(slides) - 1 - axis)) for axis, slide in enumerate(slides)]


def within_input(slides: Sequence[WindowAxis]) -> Expr | None:
    """Which taps lie on the input and not in the padding. None if all do."""
    masks = [inside(at, slide.size) for at, slide in zip(touched(slides), slides, strict=True) if slide.overhangs]
    return reduce(And, masks) if masks else None


def tap_axes(slides: Sequence[WindowAxis]) -> list[int]:
    return [3 + 2 * axis for axis in range(len(slides))]


def windows(x: Expr, slides: Sequence[WindowAxis], fill: float = 0, trailing: int = 0) -> Expr:
    """[batch, channels, stops, taps, stops, taps, …], then the `trailing` axes that no window slides along."""
    for axis, slide in reversed(list(enumerate(slides, 2))):
        at = clamped(slide.touched(), slide.size) if slide.overhangs else slide.touched()
        x = ExpandDims(x, axes=[axis + 1]) if slide.is_trivial else Gather(x, at, axis=axis)
    mask = within_input(slides)
    if mask is not None and trailing:
        mask = ExpandDims(mask, axes=[*range(-trailing, 0)])
    return x if mask is None else Select(mask, x, constant(fill, x.dtype))


def summed_back(taps: Expr, slides: Sequence[WindowAxis]) -> Expr:
    """The reverse of `windows`: each position gets the sum of the taps on it. It gathers, so needs no atomics."""
    for axis, slide in enumerate(slides, 2):
        dims = taps.dims
        reach = (slide.last + slide.before + slide.size) * slide.taps
        tap = positions(slide.taps, 0, reach)
        travelled = positions(slide.size, 1, reach) + slide.before - tap * slide.dilation
        stop = travelled / slide.stride
        lands = And(Equal(Fmod(travelled, slide.stride), 0), inside(stop, slide.stops))
        merged = Reshape(taps, shape=[*dims[:axis], slide.stops * slide.taps, *dims[axis + 2 :]])
        found = Gather(merged, clamped(stop, slide.stops) * slide.taps + tap, axis=axis)
        mask = Reshape(lands, shape=[slide.size, slide.taps, *[1] * (len(dims) - 2 - axis)])
        taps = ReduceSum(Select(mask, found, 0), axes=[axis + 1])
    return taps
