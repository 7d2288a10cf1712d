"""Laying out the padded copy of an image that a convolution reads in place, and deciding whether that pays."""

import math
from collections.abc import Sequence

from gkviewer.codegen.routines.blocking import even_blocks, filters_in_block, in_three_axes, packed_floats, window_text
from gkviewer.codegen.routines.library import MOST_FRAMED_TAPS, PANEL, STRIP, FramedAxis, Framing, Routine
from gkviewer.codegen.schedule import ceil_div
from gkviewer.ops.nn.windows import WindowAxis
from gkviewer.support.text import count

_BLOCK_DEPTH = 256
_GATHERING = 24
"""Gathering a float of a panel takes as long as this many multiply-adds."""
_FRAMING = 24
"""The same, for making a float of a frame."""


def _overreach(axis: WindowAxis) -> int:
    """How many places lie between a window's first tap and its last, in a phase."""
    return (axis.taps - 1) * axis.dilation // axis.stride


def _framed(axis: WindowAxis) -> FramedAxis:
    """The padding before one row serves as that after the row before it too."""
    needed = axis.outputs + _overreach(axis)
    filled = min(needed, ceil_div(axis.pad_before + axis.size, axis.stride))
    pitch = max(axis.outputs, filled, needed - axis.pad_before // axis.stride)
    phases = min(axis.stride, (axis.taps - 1) * axis.dilation + 1)
    return FramedAxis(axis.size, axis.taps, axis.stride, axis.dilation, axis.pad_before, axis.outputs, phases, pitch)


def _floats_of_plane(sizes: Framing) -> int:
    return sizes.z.phases * sizes.y.phases * sizes.x.phases * sizes.phase_floats


def framed_convolution(
    images: int, groups: int, channels: int, filters: int, window: Sequence[WindowAxis], threads: int
) -> Routine | None:
    """`channels` and `filters` are those of one group. None if the routine cannot take such a window."""
    taps = math.prod(dim.taps for dim in window)
    if taps > MOST_FRAMED_TAPS or len(window) > 3:
        return None
    axes = in_three_axes(window)
    z, y, x = map(_framed, axes)
    steps = y.pitch * x.pitch, x.pitch, 1
    places = 1 + sum((axis.outputs - 1) * step for axis, step in zip(axes, steps, strict=True))
    last_tap = sum(_overreach(axis) * step for axis, step in zip(axes, steps, strict=True))
    # An odd number of lines keeps the channels from competing for the same sets of the cache.
    lines = ceil_div(max(packed_floats(1, places) + last_tap, z.pitch * steps[0]), STRIP) | 1
    panels = images * groups * ceil_div(places, PANEL)
    block_filters = filters_in_block(filters, panels, threads)
    block_channels = even_blocks(channels, max(1, _BLOCK_DEPTH // taps))
    sizes = Framing(groups, channels, filters, z, y, x, places, lines * STRIP, block_filters, block_channels)
    planes = images * groups * channels
    copying = Routine("frame", sizes, planes, "padding", result_floats=planes * _floats_of_plane(sizes))
    tasks = panels * ceil_div(filters, block_filters)
    pixels = math.prod(dim.outputs for dim in window)
    work = f"{window_text(window)} convolution of a padded copy, {groups * channels} to {groups * filters} channels"
    flops = 2 * planes * filters * taps * pixels
    return Routine("convolve_frames", sizes, tasks, f"{work}; {count(tasks, 'task')}", flops, pixels, packing=copying)


def beats_gathering(framed: Routine) -> bool:
    """A frame is made once for all the taps, but sums are then worked out for its padding too."""
    sizes = framed.sizes
    taps = sizes.z.taps * sizes.y.taps * sizes.x.taps
    with_frame = taps * packed_floats(1, sizes.places) * sizes.filters + _FRAMING * _floats_of_plane(sizes)
    return bool(with_frame < taps * max(STRIP, framed.row_length) * (sizes.filters + _GATHERING))
