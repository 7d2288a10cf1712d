"""A comparison's launches, slowest first, each with those that it replaced, beside the source of the chosen one."""

from collections.abc import Callable

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QSplitter, QTreeWidgetItem

from gkviewer.analysis.kernel_names import launch_name
from gkviewer.comparison.profile import RunProfile, replaced_time
from gkviewer.comparison.result import Comparison
from gkviewer.gui.panels.kernel_source import KernelSourceView
from gkviewer.gui.widgets.basic import fit_columns, table
from gkviewer.gui.widgets.markup import tooltip
from gkviewer.ir.read_only import ReadOnlyGraph
from gkviewer.render.theme import Theme, font
from gkviewer.runtime.listing import KernelListing
from gkviewer.support.text import byte_size, count, one_line, size_unit, time_unit

_NAME, _TIME, _BYTES, _RATE, _FLOPS, _REPLACES, _SCHEDULE = range(7)
_FIGURES = _TIME, _BYTES, _RATE, _FLOPS
_IN_SIGHT = 5
"""Rows. The first to be chosen is among them, so that the table does not scroll."""
_ROOM_FOR_SCHEDULE = 1700
_ALONE = "Each launch timed by itself, so the sum is not quite a whole run's time"


class _Row(QTreeWidgetItem):
    def __init__(self, cells: list[str], step: int = 0, listing: KernelListing | None = None) -> None:
        super().__init__(cells)
        self.step = step
        self.listing = listing
        for column in _FIGURES:
            self.setTextAlignment(column, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)


class KernelTable(QSplitter):
    """The Kernels tab: a tree of the launches before and after, and the source of the chosen one."""

    kernel_chosen = Signal(int, int)
    """A step, and a node of the kernel at that step."""
    node_chosen = Signal(int, int)
    """The same, for one line's node."""

    def __init__(self, theme: Theme, graph_at: Callable[[int], ReadOnlyGraph]) -> None:
        super().__init__(handleWidth=1, childrenCollapsible=False)
        self.tree = table("Kernels", ["Kernel", "Time", "Moves", "% of a copy", "GFLOP/s", "Replaces", "Schedule"])
        self.source = KernelSourceView(theme)
        self._theme = theme
        self._graph_at = graph_at
        self._time_unit = time_unit(())
        self._size_unit = size_unit(())
        self._bandwidth: float | None = None
        self._rows: dict[tuple[int, int], _Row] = {}
        """By step and node."""
        self.addWidget(self.tree)
        self.addWidget(self.source)
        self.setSizes([880, 560])
        for column in _FIGURES:
            self.tree.headerItem().setTextAlignment(column, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.tree.setExpandsOnDoubleClick(False)
        self.tree.currentItemChanged.connect(self._show_source)
        self.tree.itemActivated.connect(self._go_to_kernel)
        self.source.node_chosen.connect(self._go_to_node)

    def show_comparison(self, comparison: Comparison, steps: tuple[int, int], theme: Theme) -> None:
        self._theme = theme
        self._bandwidth = comparison.bandwidth
        self._rows = {}
        before = comparison.before
        after = comparison.after
        listings = after.listings or before.listings
        self._time_unit = time_unit(each.total_us for each in listings)
        self._size_unit = size_unit(each.bytes_moved * each.times for each in listings)
        self.source.set_theme(theme)
        self.tree.clear()
        self._title_columns(comparison)
        new = self._group("After", after, steps[1])
        self._group("Before", before, steps[0])
        shares = dict(zip(map(id, after.listings), comparison.replaced, strict=False))
        for row in new:
            if replaced := shares.get(id(row.listing)):
                time_us = replaced_time(before.listings, replaced)
                took = f", {self._time_unit.text(time_us)}" if self._is_measured(before) else ""
                row.setText(_REPLACES, count(len(replaced), "launch", "launches") + took)
                row.addChildren(
                    [self._row(steps[0], before.listings[n], "muted", share) for n, share in replaced.items()]
                )
        kept = {number for replaced in comparison.replaced for number in replaced}
        gone = [listing for number, listing in enumerate(before.listings) if number not in kept]
        if comparison.replaced and gone:
            self._group("No longer needed", RunProfile(gone, None, 0), steps[0])
        self.tree.expandItem(self.tree.topLevelItem(0))  # type: ignore[arg-type]
        fit_columns(self.tree, padding=4)
        self.tree.setColumnWidth(_SCHEDULE, 0)  # it takes what is left
        if new:
            generated = [row for row in new[:_IN_SIGHT] if row.listing and not row.listing.flops]
            self.tree.setAutoScroll(False)  # or it would scroll the totals away once it is shown
            self.tree.setCurrentItem((generated or new)[0])
            self.tree.setAutoScroll(True)
            self.tree.scrollToTop()
        self._fit_schedule()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit_schedule()

    def _fit_schedule(self) -> None:
        """A narrow window does without the column, since the source beside it starts with the schedule."""
        self.tree.setColumnHidden(_SCHEDULE, not self.source.isHidden() and self.width() < _ROOM_FOR_SCHEDULE)

    def follow(self, step: int, node: int | None) -> None:
        """Shows the lines of a node that was selected elsewhere."""
        current = self.tree.currentItem()
        is_shown = isinstance(current, _Row) and current.step == step and self.source.has_node(node)
        row = None if node is None else self._rows.get((step, node))
        if row and not is_shown:
            self.tree.setCurrentItem(row)
            is_shown = True
        self.source.mark(node if is_shown else None)

    def _is_measured(self, side: RunProfile) -> bool:
        return any(listing.time_us is not None for listing in side.listings)

    def _title_columns(self, comparison: Comparison) -> None:
        header = self.tree.headerItem()
        measured = self._is_measured(comparison.before)
        header.setText(_TIME, f"{'Time alone' if measured else 'GPU estimate'}, {self._time_unit.name}")
        header.setText(_BYTES, f"Moves, {self._size_unit.name}")
        header.setToolTip(_TIME, _ALONE if measured else "By the cost model; not measured")
        header.setToolTip(_BYTES, "Each input read once and each output written once; counted")
        copy = f", {byte_size(comparison.bandwidth)}/s" if comparison.bandwidth else ""
        header.setToolTip(_RATE, f"Of a large copy's measured speed{copy}. Cached data can pass it")
        are_ours = comparison.before.lists_launches
        self.tree.setColumnHidden(_RATE, not (measured and are_ours))
        has_products = any(each.flops for side in (comparison.before, comparison.after) for each in side.listings)
        self.tree.setColumnHidden(_FLOPS, not (measured and has_products))
        self.source.setVisible(are_ours)
        header.setText(_SCHEDULE, "Schedule" if are_ours else "Operator")
        if not are_ours:
            header.setText(_TIME, f"Time, {self._time_unit.name}")
            header.setToolTip(_TIME, "By the runtime's own profiler, which adds a few microseconds to each node")

    def _group(self, title: str, side: RunProfile, step: int) -> list[_Row]:
        listings = side.listings
        total = self._time_unit.figure(sum(listing.total_us for listing in listings))
        built = f"built in {side.compile_seconds:.2f} s" if side.compile_seconds else ""
        group = _Row(
            [
                f"{title}: {count(side.kernels or 0, 'launch', 'launches')}",
                total,
                self._size_unit.figure(side.bytes_moved),
            ]
        )
        group.setText(_SCHEDULE, built)
        group.setForeground(_SCHEDULE, self._theme["muted"])
        for column in (_NAME, _TIME, _BYTES):
            group.setFont(column, font(13, strong=True))
        rows = [self._row(step, listing) for listing in sorted(listings, key=lambda listing: -listing.total_us)]
        for row in rows:
            assert row.listing
            for node in row.listing.nodes:
                self._rows.setdefault((step, node), row)
        group.addChildren(rows)
        self.tree.addTopLevelItem(group)
        return rows

    def _row(self, step: int, listing: KernelListing, tone: str = "text", share: float = 1) -> _Row:
        title = one_line(launch_name(self._graph_at(step), listing.title, listing.nodes), 40)
        if listing.times > 1:
            title += f" × {listing.times:,}"
        speed = listing.share_of(self._bandwidth)
        figures = (
            self._time_unit.figure(listing.total_us),
            self._size_unit.figure(listing.bytes_moved * listing.times),
            "" if speed is None else f"{100 * speed:.0f}",
            f"{listing.flops / listing.time_us / 1e3:,.1f}" if listing.flops and listing.time_us else "",
        )
        part = f"{share:.0%} of it" if share < 0.995 else ""
        row = _Row([title, *figures, part, listing.summary], step, listing)
        row.setToolTip(_NAME, tooltip(f"{listing.title}. Double-click to see it in the graph."))
        row.setToolTip(_SCHEDULE, listing.summary)
        for column in range(_SCHEDULE + 1):
            row.setForeground(column, self._theme["muted" if column == _SCHEDULE else tone])
        return row

    def _show_source(self, row: QTreeWidgetItem | None) -> None:
        self.source.show_kernels([row.listing] if isinstance(row, _Row) and row.listing else [])

    def _go_to_kernel(self, row: QTreeWidgetItem) -> None:
        if isinstance(row, _Row) and row.listing and row.listing.nodes:
            self.kernel_chosen.emit(row.step, row.listing.nodes[-1])

    def _go_to_node(self, node: int) -> None:
        row = self.tree.currentItem()
        if isinstance(row, _Row):
            self.node_chosen.emit(row.step, node)
