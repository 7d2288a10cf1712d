"""Naming a host that the user's ssh config does not."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QLineEdit, QPushButton, QVBoxLayout, QWidget

from gkviewer.gui.model.models import Models
from gkviewer.gui.widgets.basic import ACROSS, label, stack
from gkviewer.remote.ssh import require_host_name
from gkviewer.runtime.config import AUTO
from gkviewer.support.errors import GkError
from gkviewer.support.text import sentence

_ABOUT = "Runs then go there through your own ssh and keys. The graph, its weights and the inputs are sent once."


class HostDialog(QDialog):
    """Makes the best device of a host that of the next run, and remembers the host."""

    def __init__(self, models: Models, parent: QWidget) -> None:
        super().__init__(parent)
        self.name = QLineEdit(placeholderText="user@host")
        self.problem = label(style="problem", wrap=True)
        self.use = QPushButton("Run there", default=True)
        self._models = models
        self._arrange()
        self.name.textChanged.connect(lambda text: self.use.setEnabled(bool(text.strip())))
        self.use.clicked.connect(self._choose)

    def _arrange(self) -> None:
        self.setWindowTitle("Another host")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(400)
        self.name.setAccessibleName("Host")
        cancel = QPushButton("Cancel", autoDefault=False)
        cancel.clicked.connect(self.reject)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(18, 16, 18, 16)
        layout.setSpacing(9)
        buttons = stack(ACROSS, [None, cancel, self.use], spacing=8)
        for part in (self.name, self.problem, label(_ABOUT, "muted", wrap=True), buttons):
            layout.addWidget(part)
        self.problem.hide()
        self.use.setEnabled(False)

    def _choose(self) -> None:
        host = self.name.text().strip()
        try:
            require_host_name(host)
        except GkError as error:
            self.problem.setText(sentence(str(error)))
            self.problem.show()
            self.adjustSize()
            return
        self._models.preferences.remember_host(host)
        self._models.runs.choose_device(AUTO, host)
        self.accept()
