"""The strip that invites the user to bind a model's symbolic sizes."""

from PySide6.QtCore import Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFrame, QHBoxLayout, QLineEdit

from gkviewer.gui.model.document import Document
from gkviewer.gui.model.sizes import SizesModel
from gkviewer.gui.widgets.basic import ACROSS, ElidedLabel, button, label, push_button, size_field, stack
from gkviewer.gui.widgets.markup import tooltip
from gkviewer.support.text import count, one_line

_MOST_FIELDS = 3
_FIELD_WIDTH = 58


def _symbol_label(symbol: str) -> ElidedLabel:
    made = ElidedLabel()
    made.setText(one_line(symbol, 60))
    made.setToolTip(tooltip(symbol))
    return made


class SizesStrip(QFrame):
    """A field for each of the first few symbols, filled with a size that works, and one button that binds them all."""

    done = Signal()
    """The user has answered, and the keys should step again."""

    def __init__(self, document: Document, sizes: SizesModel) -> None:
        super().__init__()
        self.reason = ElidedLabel()
        self.fields: dict[str, QLineEdit] = {}
        self.more = push_button("", "small")
        self.bind = push_button("Bind sizes", "inviting")
        self.dismiss = QAction("Keep them symbolic", self)
        self._document = document
        self._sizes = sizes
        self._is_dismissed = False
        self._fields_row = stack(ACROSS, [])
        self.setObjectName("sizes")
        self._layout = QHBoxLayout(self)
        self._layout.setContentsMargins(16, 2, 8, 2)
        self._layout.setSpacing(12)
        title = label("Symbolic sizes", "strong")
        for part in (title, self.reason, self._fields_row, self.more, self.bind, button(self.dismiss)):
            self._layout.addWidget(part, int(part is self.reason))
        self.bind.clicked.connect(self._bind)
        self.dismiss.triggered.connect(self._dismiss)
        document.opened.connect(self._rebuild)
        sizes.suggested.connect(self._suggest)

    def _rebuild(self) -> None:
        symbols = self._sizes.unbound
        self._is_dismissed &= self._document.is_same_file
        self.setVisible(bool(symbols) and not self._is_dismissed)
        if self._document.runs_our_passes:
            self.reason.setText("Bind them first: the passes then fold and fuse more.")
        else:
            self.reason.setText("Bind them, and Compare runs the graph that you see.")
        others = len(symbols) - _MOST_FIELDS
        self.more.setText(f"and {count(others, 'other')}…")
        self.more.setVisible(others > 0)
        self.fields = {symbol: self._field_for(symbol) for symbol in symbols[:_MOST_FIELDS]}
        parts = [part for symbol, field in self.fields.items() for part in (_symbol_label(symbol), field)]
        row = stack(ACROSS, parts, spacing=7)
        self._layout.replaceWidget(self._fields_row, row)
        self._fields_row.hide()
        self._fields_row.deleteLater()
        self._fields_row = row
        self._enable_binding()

    def _field_for(self, symbol: str) -> QLineEdit:
        field = size_field("…")
        field.setAccessibleName(symbol)
        field.setFixedWidth(_FIELD_WIDTH)
        field.textChanged.connect(self._enable_binding)
        field.returnPressed.connect(self._bind)
        return field

    def _suggest(self) -> None:
        suggestion = self._sizes.suggestion or {}
        for symbol, field in self.fields.items():
            if not field.text():
                field.setText(str(suggestion.get(symbol, "")))
        self.more.setToolTip(tooltip(", ".join(f"{symbol} = {size}" for symbol, size in suggestion.items())))

    def _enable_binding(self) -> None:
        self.bind.setEnabled(any(field.text() for field in self.fields.values()))

    def _bind(self) -> None:
        """An emptied field leaves its symbol unbound. The others' suggestions may not fit sizes that were typed."""
        typed = {symbol: int(field.text()) for symbol, field in self.fields.items() if field.text()}
        suggestion = self._sizes.suggestion or {}
        is_as_suggested = all(typed.get(symbol) == suggestion.get(symbol) for symbol in self.fields)
        if typed:
            self._sizes.bind(suggestion if is_as_suggested else typed)
            self.done.emit()

    def _dismiss(self) -> None:
        self._is_dismissed = True
        self.hide()
        self.done.emit()
