from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QNativeGestureEvent, QPointingDevice
from PySide6.QtWidgets import QAbstractButton, QAbstractScrollArea, QApplication, QHeaderView, QLabel, QLineEdit

from gkviewer.gui.dialogs.key_sheet import KeySheet
from gkviewer.gui.model.preferences import Preferences
from gkviewer.gui.window import Window
from gkviewer.workers.pool import WorkerPool


def test_the_panels_come_back_as_they_were_left(user, tmp_path):
    docks = user.window.docks
    user.control("2")
    docks.addDockWidget(Qt.DockWidgetArea.RightDockWidgetArea, docks.panels["Passes"])
    user.window.close()
    user.qtbot.addWidget(again := Window(WorkerPool(), Preferences(tmp_path / "config")))
    assert not again.docks.is_open("Inspector")
    assert again.docks.dockWidgetArea(again.docks.panels["Passes"]) == Qt.DockWidgetArea.RightDockWidgetArea
    again.commands["reset-layout"].trigger()
    assert again.docks.is_open("Inspector")


def test_a_pinch_zooms(user):
    canvas, at = user.window.graph_view.canvas, QPointF(200, 200)
    scale, pad = canvas.camera.scale, QPointingDevice.primaryPointingDevice()
    pinch = QNativeGestureEvent(Qt.NativeGestureType.ZoomNativeGesture, pad, 2, at, at, at, 0.5, QPointF())
    QApplication.sendEvent(canvas, pinch)
    assert canvas.camera.scale == 1.5 * scale


def test_compare_stays_in_sight_in_a_narrow_window_and_the_other_buttons_come_back(user):
    window = user.window
    toolbar = window.compare_button.parent()

    def buttons_at(width):
        window.resize(width, 700)
        QApplication.processEvents()
        return [each for each in toolbar.findChildren(QAbstractButton) if each.isVisible()]

    wide = buttons_at(1500)
    narrow = buttons_at(1000)
    assert window.compare_button in narrow
    assert len(narrow) < len(wide)
    assert buttons_at(1500) == wide


def test_every_control_has_a_name_and_all_fits_a_small_screen(user):
    window = user.window
    window.resize(1280, 720)
    user.control("R")
    assert window.size().toTuple() == (1280, 720)
    assert window.compare_button.isVisible()
    assert not window.windowIcon().isNull()
    for control in (each for each in window.findChildren(QAbstractButton) if each.isVisible()):
        assert control.text() or control.accessibleName(), control
    for view in (*window.findChildren(QLineEdit), *window.findChildren(QAbstractScrollArea)):
        assert view.accessibleName() or isinstance(view, QHeaderView) or not view.isVisible(), view


def test_the_key_sheet_lists_every_command_that_has_a_key(newcomer):
    newcomer.qtbot.keyClick(newcomer.window, Qt.Key.Key_F1)
    listed = " ".join(label.text() for label in newcomer.window.findChild(KeySheet).findChildren(QLabel))
    for command in (command for command in newcomer.window.commands.commands.values() if command.keys):
        assert command.title.rstrip("…") in listed
