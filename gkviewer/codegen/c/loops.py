"""A schedule as loops for a CPU: which axes there are, and how they are cut into tasks for its threads."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from gkviewer.codegen.axes import Axis, finer_axes_of
from gkviewer.codegen.plan import COLUMN, ROW
from gkviewer.codegen.schedule import SLICE, Schedule, ceil_div
from gkviewer.support.text import count

TASK_ELEMENTS = 8192
TILE_EDGE = 32
VECTOR = 8
"""A loop shorter than this gains nothing from SIMD."""
COLUMN_BLOCK = 2048
"""How many rows a task reduces side by side. Long runs stream best."""
REVISITED_COLUMN_BLOCK = 64
"""The same, where the rows are read again and must still be in the cache."""


@dataclass(frozen=True)
class LoopNest:
    """The loops of a C kernel, and how they are cut into tasks for the CPU's threads."""

    kind: Literal["flat", "tile", "row", "column"]
    """row: lanes share a row. column: they take neighbouring rows."""
    rows: list[Axis]
    columns: list[Axis]
    blocks: dict[Axis, int]
    """The axes that tasks are spread over, outermost first, and how much of each one task takes."""
    sliced: Axis | None = None
    """The axis of columns that is cut into the schedule's slices."""

    @property
    def counts(self) -> list[int]:
        return [ceil_div(axis.size, block) for axis, block in self.blocks.items()]

    @property
    def tasks(self) -> int:
        return math.prod(self.counts)

    @property
    def summary(self) -> str:
        rows = _sizes_text(self.rows)
        if self.kind == "flat":
            work = f"elementwise over {rows}"
        elif self.kind == "tile":
            work = f"transpose of {rows}, in tiles"
        else:
            work = f"{self.kind} reduction of {rows} rows of {_sizes_text(self.columns)}"
        return f"{work}; {count(self.tasks, 'task')}"


def _sizes_text(axes: Sequence[Axis]) -> str:
    return " × ".join(f"{axis.size:,}" for axis in axes)


def loop_nest_of(schedule: Schedule) -> LoopNest:
    if schedule.tiles:
        rows = schedule.tiles.axes
        tiled = schedule.tiles.read_along, rows[-1]
        return LoopNest("tile", rows, [], {axis: min(TILE_EDGE, axis.size) if axis in tiled else 1 for axis in rows})
    rows = finer_axes_of(schedule.plan, ROW, "i", 2 * VECTOR)
    if schedule.kind == "flat":
        return LoopNest("flat", rows, [], _blocks_of_about(TASK_ELEMENTS, rows))
    columns = finer_axes_of(schedule.plan, COLUMN, "j", 2 * VECTOR)
    blocks = dict.fromkeys(rows, 1)
    # A GPU may go across rows for the sake of scattered loads. A CPU would then not hold a row that it stores.
    stores_rows = any(store.offset.stride(COLUMN) == 1 for store in schedule.plan.stores)
    is_by_column = schedule.kind == "column" and not stores_rows
    across = rows[-1].size > 1 if is_by_column else columns[-1].size < VECTOR <= rows[-1].size
    if across:
        most = REVISITED_COLUMN_BLOCK if schedule.phases.revisits_rows or schedule.kind == "row" else COLUMN_BLOCK
        if schedule.slices == 1:  # so that there are tasks to share
            most = min(most, max(REVISITED_COLUMN_BLOCK, rows[-1].size // 128 * 16))
        blocks[rows[-1]] = min(most, rows[-1].size)
    sliced = None
    if schedule.slices > 1:
        blocks = {Axis(SLICE, schedule.slices): 1, **blocks}
        sliced = next((axis for axis in columns if axis.size >= schedule.slices), max(columns, key=lambda a: a.size))
    return LoopNest("column" if across else "row", rows, columns, blocks, sliced)


def _blocks_of_about(elements: int, axes: Sequence[Axis]) -> dict[Axis, int]:
    inside = (math.prod(axis.size for axis in axes[after:]) for after in range(1, len(axes) + 1))
    return {axis: max(1, min(axis.size, elements // size)) for axis, size in zip(axes, inside, strict=True)}
