"""Cutting a product, a convolution or a pool into tasks whose data stays in the cache. No cut changes a result."""

import math
from collections.abc import Sequence

from gkviewer.codegen.routines.library import (
    MOST_BLOCK_DEPTH,
    MOST_BLOCK_FILTERS,
    MOST_BLOCK_ROWS,
    MOST_WINDOW_STRIDE,
    PANEL,
    PATCH_FLOATS,
    STRIP,
    TILE_ROWS,
    Convolving,
    Packing,
    Product,
    Routine,
    Sliding,
    SlidingAxis,
    Spreading,
    Transposing,
)
from gkviewer.codegen.schedule import ceil_div
from gkviewer.ops.nn.windows import WindowAxis
from gkviewer.support.text import count

_PRODUCT_DEPTH = 256
"""The rows of a panel that are used at a time."""
_LEFT_BLOCK_FLOATS = 2**17
"""A block of rows is read again for each panel, so it must stay in the L2 cache."""
_FEWEST_BLOCK_ROWS = 48
_NO_AXIS = WindowAxis.trivial(1)


def even_blocks(total: int, most: int, unit: int = 1) -> int:
    """The size of blocks that are as nearly equal as they can be, and a multiple of `unit`, which divides `most`."""
    return ceil_div(ceil_div(total, ceil_div(total, most)), unit) * unit


def packed_floats(depth: int, columns: int) -> int:
    """The size of a matrix in panels."""
    return depth * ceil_div(columns, STRIP) * STRIP


def packing(matrices: int, depth: int, columns: int, is_transposed: bool) -> Routine:
    tasks = matrices * ceil_div(columns, PANEL)
    sizes = Packing(depth, columns, is_transposed)
    floats = matrices * packed_floats(depth, columns)
    return Routine("pack", sizes, tasks, f"{depth} × {columns} into panels", result_floats=floats)


def transposing(matrices: int, rows: int, columns: int) -> Routine:
    floats = matrices * rows * columns
    return Routine(
        "transpose", Transposing(rows, columns), matrices, f"transpose of {rows} × {columns}", result_floats=floats
    )


def product(batch: int, m: int, k: int, n: int, transposes_left: bool, batched: tuple[bool, bool]) -> Routine:
    """The right-hand matrix must have been packed. `batched` says which of the two differ along the batch."""
    most_rows = min(MOST_BLOCK_ROWS, max(_FEWEST_BLOCK_ROWS, _LEFT_BLOCK_FLOATS // k // TILE_ROWS * TILE_ROWS))
    sizes = Product(
        rows=m,
        columns=n,
        depth=k,
        row_stride=1 if transposes_left else k,
        depth_stride=m if transposes_left else 1,
        left_batch_stride=m * k if batched[0] else 0,
        right_batch_stride=packed_floats(k, n) if batched[1] else 0,
        block_rows=even_blocks(m, most_rows, TILE_ROWS),
        block_depth=even_blocks(k, _PRODUCT_DEPTH),
    )
    tasks = batch * ceil_div(m, sizes.block_rows) * ceil_div(n, PANEL)
    work = f"product, {m} × {k} by {k} × {n}" + (f", batch {batch}" if batch > 1 else "")
    return Routine("product", sizes, tasks, f"{work}; {count(tasks, 'task')}", 2 * batch * m * n * k, n)


def in_three_axes(window: Sequence[WindowAxis]) -> list[WindowAxis]:
    return [_NO_AXIS, _NO_AXIS, *window][-3:]


def _as_recorded(axis: WindowAxis) -> SlidingAxis:
    return SlidingAxis(axis.size, axis.taps, axis.stride, axis.dilation, axis.pad_before, axis.outputs)


def _geometry(window: Sequence[WindowAxis]) -> list[int]:
    """As the records have it. A window of one axis is one row."""
    return [size for axis in in_three_axes(window)[1:] for size in _as_recorded(axis)]


def window_text(window: Sequence[WindowAxis]) -> str:
    return " × ".join(str(dim.taps) for dim in window)


def filters_in_block(filters: int, panels: int, threads: int) -> int:
    """Each block of filters reads the image again, so there are only as many as the threads need."""
    blocks = min(ceil_div(threads, panels), ceil_div(filters, _FEWEST_BLOCK_ROWS))
    blocks = max(blocks, ceil_div(filters, MOST_BLOCK_FILTERS))
    return ceil_div(ceil_div(filters, blocks), TILE_ROWS) * TILE_ROWS


def convolution(
    images: int, groups: int, channels: int, filters: int, window: Sequence[WindowAxis], threads: int
) -> Routine | None:
    """`channels` and `filters` are those of one group. None if the routine cannot take such a window."""
    taps = math.prod(dim.taps for dim in window)
    pixels = math.prod(dim.outputs for dim in window)
    if taps > MOST_BLOCK_DEPTH or not _is_within_reach(window):
        return None
    panels = images * groups * ceil_div(pixels, PANEL)
    block_filters = filters_in_block(filters, panels, threads)
    block_channels = even_blocks(channels, MOST_BLOCK_DEPTH // taps)
    counts = images * groups, groups, channels, filters
    sizes = Convolving._make([*counts, *_geometry(window), block_filters, block_channels])
    tasks = panels * ceil_div(filters, block_filters)
    work = f"{window_text(window)} convolution, {groups * channels} to {groups * filters} channels"
    flops = 2 * images * groups * filters * channels * taps * pixels
    return Routine("convolve", sizes, tasks, f"{work}; {count(tasks, 'task')}", flops, pixels)


def pointwise(images: int, groups: int, channels: int, filters: int, pixels: int, threads: int) -> Routine | None:
    """A convolution of one tap."""
    return convolution(images, groups, channels, filters, [WindowAxis.trivial(pixels)], threads)


def spreading(planes: int, window: Sequence[WindowAxis]) -> Routine | None:
    """Sums a plane for each tap onto the places that the windows cover. None if it cannot take such a window."""
    z, y, x = map(_as_recorded, in_three_axes(window))
    if len(window) > 3 or x.stride > PATCH_FLOATS // 2:
        return None
    columns = even_blocks(x.size, PATCH_FLOATS // 2)
    rows = even_blocks(y.size, PATCH_FLOATS // (columns + x.stride)) if columns == x.size else 1
    tasks = planes * z.size * ceil_div(y.size, rows) * ceil_div(x.size, columns)
    summary = f"sum of {window_text(window)} taps onto {count(planes, 'plane')}; {count(tasks, 'task')}"
    return Routine("spread", Spreading(z, y, x, rows, columns), tasks, summary, 0, z.size * y.size * x.size)


def sliding(function: str, images: int, channels: int, window: Sequence[WindowAxis]) -> Routine | None:
    """For `depthwise`, `window_max` and `window_sum`. None if the routine cannot take such a window."""
    if not _is_within_reach(window) or window[-1].stride > MOST_WINDOW_STRIDE:
        return None
    down, across = [_NO_AXIS, *window][-2:]
    widest = PATCH_FLOATS // _reach(down, 1) // STRIP * STRIP
    columns = min(across.outputs, _outputs_within(across, widest))
    if columns < 1:
        return None
    width = packed_floats(1, _reach(across, columns))
    rows = even_blocks(down.outputs, _outputs_within(down, PATCH_FLOATS // width)) if columns == across.outputs else 1
    is_whole = (rows, columns) == (down.outputs, across.outputs)
    planes = max(1, PATCH_FLOATS // 2 // (_reach(down, rows) * width)) if is_whole else 1
    sizes = Sliding._make([images * channels, channels, *_geometry(window), planes, rows, columns])
    tasks = ceil_div(sizes.planes, planes) * ceil_div(down.outputs, rows) * ceil_div(across.outputs, columns)
    work = f"{window_text(window)} {function.replace('_', ' ')} of {count(sizes.planes, 'plane')}"
    return Routine(function, sizes, tasks, f"{work}; {count(tasks, 'task')}", 0, down.outputs * across.outputs)


def _is_within_reach(window: Sequence[WindowAxis]) -> bool:
    """The routines take one or two axes, and hold a place along one in 32 bits."""
    return len(window) <= 2 and all(dim.last + dim.pad_before + dim.size < 2**30 for dim in window)


def _reach(axis: WindowAxis, outputs: int) -> int:
    """How much of the input, with its padding, so many neighbouring windows cover."""
    return (outputs - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1


def _outputs_within(axis: WindowAxis, reach: int) -> int:
    return (reach - _reach(axis, 1)) // axis.stride + 1
