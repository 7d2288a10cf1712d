"""The table of values, which sorts by any column."""

from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, QSortFilterProxyModel, Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QHeaderView, QTreeView

from gkviewer.debug.layers.result import Layers, LayerValue
from gkviewer.gui.widgets.markup import tooltip
from gkviewer.render.theme import Theme, font
from gkviewer.support.text import one_line

HEADERS = ("#", *LayerValue.HEADERS)
_ORDER, _NAME, _OP, _HELD, _ERROR, _OWN, _COSINE, _LARGEST, _RANGE = range(len(HEADERS))
_FIGURES = (_ERROR, _OWN, _COSINE, _LARGEST)
_WIDTHS = {_ORDER: 50, _OP: 104, _HELD: 66, _ERROR: 88, _OWN: 92, _COSINE: 72, _LARGEST: 78, _RANGE: 132}
_LEAST_NAME_WIDTH = 190
_HINTS = {
    _ORDER: "Its place in the run",
    _HELD: "The dtype that the second graph rounds it to",
    _ERROR: "What has built up by here: the norm of the difference, as a share of the original's",
    _OWN: "What this operator adds when it is given the original's values",
    _LARGEST: "The largest magnitude in the original",
    _RANGE: "How many elements overflow, underflow or are clipped. A mask is no fault",
}
_Role = Qt.ItemDataRole
_SORT_KEY = _Role.UserRole
_Index = QModelIndex | QPersistentModelIndex
_ROOT = QModelIndex()


class _Values(QAbstractTableModel):
    """Cells are made when they are seen, since a model can have tens of thousands of values."""

    def __init__(self, found: Layers, theme: Theme) -> None:
        super().__init__()
        self._found = found
        self._theme = theme
        self.marks: dict[int, str] = {}
        """What follows the title of the column that it is sorted by."""

    def rowCount(self, parent: _Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self._found.values)

    def columnCount(self, parent: _Index = _ROOT) -> int:
        return len(HEADERS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole) -> Any:
        if role == _Role.TextAlignmentRole:
            return _alignment(section)
        if role == _Role.ToolTipRole:
            return _HINTS.get(section)
        return HEADERS[section] + self.marks.get(section, "") if role == _Role.DisplayRole else None

    def data(self, index: _Index, role: int = _Role.DisplayRole) -> Any:
        row = index.row()
        column = index.column()
        value = self._found.values[row]
        is_first = row == self._found.first_index
        if role == _Role.DisplayRole:
            return one_line([str(row + 1), *value.cells][column], 200)
        if role == _SORT_KEY:
            return _sort_key(value, row, column)
        if role == _Role.ForegroundRole:
            return self._theme["removed" if value.fault or is_first else "muted" if column == _ORDER else "text"]
        if role == _Role.FontRole:
            return font(12 if column in _FIGURES else 13, strong=is_first)
        if role == _Role.ToolTipRole and column in (_NAME, _OP, _RANGE):
            return tooltip(value.cells[column - 1])
        return _alignment(column) if role == _Role.TextAlignmentRole else None


def _alignment(column: int) -> Qt.AlignmentFlag:
    across = Qt.AlignmentFlag.AlignRight if column in _FIGURES else Qt.AlignmentFlag.AlignLeft
    return across | Qt.AlignmentFlag.AlignVCenter


def _sort_key(value: LayerValue, row: int, column: int) -> float | str:
    """A first click sorts upwards, so figures are turned round to bring the worst to the top."""
    figures = {
        _ORDER: row,
        _ERROR: -value.error,
        _OWN: -value.own_error,
        _COSINE: 2 if value.cosine is None else value.cosine,
        _LARGEST: -value.largest,
        _RANGE: -(value.overflow + value.underflow + value.clipped),
    }
    return float(figures[column]) if column in figures else value.cells[column - 1]


class ValueTable(QTreeView):
    """A row for each value. Moving to a row chooses its value."""

    value_chosen = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self._sorted = QSortFilterProxyModel(self)
        self._values: _Values | None = None
        self._is_following = False
        self._sorted.setSortRole(_SORT_KEY)
        self.setModel(self._sorted)
        self.setAccessibleName("Values")
        self.setUniformRowHeights(True)
        self.setRootIsDecorated(False)
        self.setTextElideMode(Qt.TextElideMode.ElideLeft)
        self.setSortingEnabled(True)
        self.sortByColumn(_ORDER, Qt.SortOrder.AscendingOrder)
        self.header().setSortIndicatorShown(False)  # it would cover a title that stands on the right
        self.header().sortIndicatorChanged.connect(self._show_order)
        self.header().setStretchLastSection(False)
        self.selectionModel().currentRowChanged.connect(self._announce)

    def show_layers(self, found: Layers, theme: Theme) -> None:
        is_the_first = self._values is None
        values = _Values(found, theme)
        self._sorted.setSourceModel(values)
        self._values = values
        if is_the_first:
            for column, width in _WIDTHS.items():
                self.setColumnWidth(column, width)
        self.header().setSectionResizeMode(_NAME, QHeaderView.ResizeMode.Stretch)
        self._show_order(self.header().sortIndicatorSection(), self.header().sortIndicatorOrder())

    def _show_order(self, column: int, order: Qt.SortOrder) -> None:
        if self._values:
            self._values.marks = {column: " ↓" if order is Qt.SortOrder.AscendingOrder else " ↑"}
            self.header().viewport().update()

    def resizeEvent(self, event: QResizeEvent) -> None:
        """The names get their room first, and the columns that say least give way."""
        super().resizeEvent(event)
        lacking = sum(_WIDTHS.values()) + _LEAST_NAME_WIDTH - self.viewport().width()
        self.setColumnWidth(_OP, _WIDTHS[_OP] + min(max(-lacking // 3, 0), _WIDTHS[_OP]))
        for column in (_HELD, _LARGEST, _COSINE):
            self.setColumnHidden(column, lacking > 0)
            lacking -= _WIDTHS[column]

    def mark(self, index: int) -> None:
        """Moves to a value that was chosen elsewhere."""
        assert self._values
        row = self._sorted.mapFromSource(self._values.index(index, _NAME))
        if row.row() == self.currentIndex().row():
            return
        self._is_following = True
        self.setCurrentIndex(row)
        self._is_following = False
        self.scrollTo(row, QTreeView.ScrollHint.PositionAtCenter)

    def _announce(self, current: QModelIndex) -> None:
        if current.isValid() and not self._is_following:
            self.value_chosen.emit(self._sorted.mapToSource(current).row())
