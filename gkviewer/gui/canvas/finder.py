"""The field that finds nodes as you type, and goes from one to the next."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent, QPainter, QPaintEvent

from gkviewer.gui.model.document import Document
from gkviewer.gui.model.search import SearchModel
from gkviewer.gui.widgets.basic import Field
from gkviewer.render.theme import font

_HELP = """<p style='white-space:pre'>Find by node or tensor name, operator, scope or type, with regular expressions.
All terms must hold. Enter goes to the next hit, Shift+Enter back.
Esc leaves the field, and a second Esc clears it.

<code>op:Add|Mul dtype:f16</code>
<code>scope:layers.3 shape:*,768</code>
<code>name:weight$</code>   <code>kernel:layer_norm</code></p>"""


class Finder(Field):
    """The toolbar's search field. It shows the number of hits, and Enter goes from one to the next."""

    found = Signal(int)
    status_message = Signal(str)

    def __init__(self, document: Document, search: SearchModel) -> None:
        super().__init__(placeholderText="Find node or tensor")
        self.count_text = ""
        self._document = document
        self._search = search
        self._direction = 0
        """1 or -1 if Enter was pressed while the search was running, to be carried out when it ends."""
        self.setAccessibleName("Find a node")
        self.setToolTip(_HELP)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.setMinimumWidth(152)
        self.setMaximumWidth(340)
        policy = self.sizePolicy()
        policy.setHorizontalStretch(100)  # tensors have long names, so the toolbar's spare room comes here first
        self.setSizePolicy(policy)
        self.textChanged.connect(search.look_for)
        search.changed.connect(self._hits_changed)
        document.selection_changed.connect(self._count)

    def begin(self) -> None:
        self.setFocus()
        self.selectAll()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.go_on(-1 if event.modifiers() & Qt.KeyboardModifier.ShiftModifier else 1)
        else:
            super().keyPressEvent(event)

    def go_on(self, direction: int) -> None:
        hits = self._search.hits
        selected = self._document.selected
        self._direction = direction if self._search.is_running else 0
        if self._search.is_running or not self._search.query:
            return
        if not hits:
            self.status_message.emit("No node of this step is like that")
            return
        number = hits[selected] + direction if selected in hits else min(direction, 0)
        self.found.emit(list(hits)[number % len(hits)])

    def _hits_changed(self) -> None:
        if self._direction:
            self.go_on(self._direction)
        self._count()

    def _count(self) -> None:
        hits = self._search.hits
        selected = self._document.selected
        place = f"{hits[selected] + 1:,}/" if selected in hits else ""
        earlier = self.count_text
        self.count_text = f"{place}{len(hits):,}" if self._search.query else ""
        if self.count_text == earlier:
            return
        self.setTextMargins(0, 0, self.fontMetrics().horizontalAdvance(self.count_text), 0)
        self.setAccessibleDescription(self.count_text and f"{len(hits):,} found")
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        with QPainter(self) as painter:
            painter.setFont(font(11))
            painter.setPen(self.palette().placeholderText().color())
            painter.drawText(
                self.rect().adjusted(0, 0, -8, 0),
                Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter,
                self.count_text,
            )
