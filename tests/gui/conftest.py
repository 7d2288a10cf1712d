from pathlib import Path

import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtWidgets import QApplication, QDialogButtonBox, QFileDialog, QLineEdit

from gkviewer.drawing.scene import Side
from gkviewer.gui.model.preferences import Preferences
from gkviewer.gui.window import Window
from gkviewer.workers.pool import WorkerPool
from tests.support import layers_text

CASES = Path(__file__).parents[1] / "data" / "mindspore"
PATIENCE_MS = 60_000


class User:
    """Works the window by keys and clicks, and reads what it shows."""

    def __init__(self, qtbot, window):
        self.qtbot = qtbot
        self.window = window

    def wait(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=PATIENCE_MS)

    def settle(self):
        window = self.window
        self.wait(lambda: not self.is_busy and (window.scenes.is_current or self.error))
        QApplication.processEvents()

    def open(self, case):
        self.window.open(case if isinstance(case, Path) else CASES / case / "model.mindir")
        self.settle()

    def press(self, *keys, modifier=Qt.KeyboardModifier.NoModifier):
        for key in keys:
            self.qtbot.keyClick(QApplication.focusWidget() or self.window, getattr(Qt.Key, f"Key_{key}"), modifier)
        self.settle()

    def control(self, key):
        self.press(key, modifier=Qt.KeyboardModifier.ControlModifier)

    def click(self, widget, at=None):
        self.qtbot.mouseClick(widget, Qt.MouseButton.LeftButton, pos=at or widget.rect().center())
        self.settle()

    def click_box(self, title):
        canvas = self.window.graph_view.canvas
        box = next(box for box, _ in canvas.scene_painter.boxes if box.after.title == title)
        self.click(canvas, canvas.position_of(box.key).toPoint())

    def click_key(self, key):
        """A closed box anywhere, and an open one on its title."""
        canvas = self.window.graph_view.canvas
        place, is_box = canvas.scene_painter.places[key], any(box.key == key for box, _ in canvas.scene_painter.boxes)
        canvas.look_at(place.center() if is_box else place.topLeft() + QPointF(30, 10))
        self.click(canvas)

    def click_link(self, words):
        page = self.window.inspector.currentWidget()
        cursor = page.document().find(words)
        cursor.setPosition(cursor.selectionStart() + 1)
        page.setTextCursor(cursor)
        self.click(page.viewport(), page.cursorRect().center())

    def save_as(self, path):
        """In the file dialog that is open."""
        dialog = next(dialog for dialog in self.window.findChildren(QFileDialog) if dialog.isVisible())
        dialog.findChild(QLineEdit, "fileNameEdit").setText(str(path))
        self.click(dialog.findChild(QDialogButtonBox).button(QDialogButtonBox.StandardButton.Save))
        self.window.activateWindow()
        self.wait(self.window.isActiveWindow)

    def find(self, query):
        self.control("F")
        self.qtbot.keyClicks(self.window.finder, query)
        self.settle()

    @property
    def selected(self):
        document = self.window.document
        return document.node(document.selected)

    def click_row(self, row, on_switch=False):
        tree = self.window.passes
        tree.scrollToItem(row)
        rect = tree.visualItemRect(row)
        self.click(tree.viewport(), QPoint(rect.left() + 18, rect.center().y()) if on_switch else rect.center())

    def titles(self, side=Side.BOTH):
        return [box.after.title for box, _ in self.window.graph_view.canvas.scene_painter.boxes if box.side is side]

    @property
    def is_busy(self):
        window = self.window
        return (
            window.models.search.is_running
            or window.passes.following.isActive()
            or window.inspector.docs.runner.is_busy
            or window.models.sizes.runner.is_busy
            or any(runner.status for runner in window.runners)
        )

    @property
    def caption(self):
        return self.window.graph_view.title.text()

    @property
    def inspected(self):
        return self.window.inspector.currentWidget().toPlainText()

    @property
    def error(self):
        return self.window.graph_view.message.text() if self.window.graph_view.banner.isVisible() else ""


class ThriftyPool(WorkerPool):
    """Hands its idle processes on to the next test's, since starting them is most of a test's time."""

    def __init__(self, spares):
        super().__init__()
        self._spares = spares
        for number, worker in enumerate(self.workers):
            worker._process = spares.pop(number, None)

    def close(self):
        for number, worker in enumerate(self.workers):
            with worker._changed:
                if worker._process and not (worker._running or worker._waiting):
                    self._spares[number], worker._process = worker._process, None
        super().close()


@pytest.fixture(scope="session")
def spare_processes():
    yield (spares := {})
    WorkerPool.close(ThriftyPool(spares))


@pytest.fixture
def pool(spare_processes):
    return ThriftyPool(spare_processes)


@pytest.fixture
def newcomer(qtbot, tmp_path, pool):
    """A user before an empty window."""
    window = Window(pool, Preferences(tmp_path / "config"))
    qtbot.addWidget(window)
    window.show()
    with qtbot.waitActive(window):
        window.activateWindow()
    yield User(qtbot, window)
    window.close()


@pytest.fixture
def user(newcomer):
    """A user with the real training step open."""
    newcomer.open("mlp_train_adam")
    return newcomer


@pytest.fixture
def explorer(newcomer, tmp_path):
    """A user with sixty identical layers open, which are too many to draw unfolded."""
    (tmp_path / "layers.gk").write_text(layers_text(60))
    newcomer.open(tmp_path / "layers.gk")
    return newcomer
