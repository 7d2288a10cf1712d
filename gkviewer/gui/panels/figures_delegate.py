"""Drawing a row's figures at its right end, so that its name has all the room that they leave."""

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, Qt
from PySide6.QtGui import QFontMetrics, QPainter
from PySide6.QtWidgets import QStyle, QStyledItemDelegate, QStyleOptionViewItem, QTreeWidget

from gkviewer.gui.widgets.shortening import shorter_forms
from gkviewer.render.theme import font

_FIGURE_COLUMNS = (1, 2)
"""From right to left."""
_GAP = 6
_TEXT_MARGINS = 6


class FiguresDelegate(QStyledItemDelegate):
    """In columns of their own, the widest figure of any row would shorten every name."""

    def __init__(self, tree: QTreeWidget) -> None:
        super().__init__(tree)
        self._tree = tree

    def _figures(self, index: QModelIndex | QPersistentModelIndex) -> list[tuple[int, int]]:
        """The column and the width of each figure that the row has."""
        row = self._tree.itemFromIndex(index)
        metrics = QFontMetrics(font(12))
        return [(n, metrics.horizontalAdvance(row.text(n)) + _GAP) for n in _FIGURE_COLUMNS if row.text(n)]

    def shown_name(self, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex) -> str:
        """The row's name as it is drawn, which is shortened if it must be. Fills in `option`."""
        self.initStyleOption(option, index)
        place = self._tree.style().subElementRect(QStyle.SubElement.SE_ItemViewItemText, option, self._tree)
        room = place.width() - _TEXT_MARGINS - sum(width for _, width in self._figures(index))
        metrics = QFontMetrics(option.font)
        for form in shorter_forms(option.text):
            if metrics.horizontalAdvance(form) < room:
                return form
        return metrics.elidedText(form, Qt.TextElideMode.ElideMiddle, room)

    def paint(
        self, painter: QPainter, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex
    ) -> None:
        own = QStyleOptionViewItem(option)
        own.text = self.shown_name(own, index)
        self._tree.style().drawControl(QStyle.ControlElement.CE_ItemViewItem, own, painter, self._tree)
        row = self._tree.itemFromIndex(index)
        place = option.rect.adjusted(0, 0, -_GAP, 0)
        painter.save()
        painter.setFont(font(12))
        for column, width in self._figures(index):
            brush = row.foreground(column)
            painter.setPen(option.palette.text().color() if brush.style() is Qt.BrushStyle.NoBrush else brush.color())
            painter.drawText(place, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter, row.text(column))
            place.setRight(place.right() - width)
        painter.restore()
