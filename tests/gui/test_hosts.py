"""Comparing on a host, from the window."""

import pytest
from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QMenu

from gkviewer.gui.dialogs.host import HostDialog
from gkviewer.workers.pool import WorkerPool
from tests.support_ssh import wait_until


@pytest.fixture
def pool(lab):
    """Fresh workers, which know the tests' ssh config."""
    return WorkerPool()


def choose(user, *titles):
    """Clicks the device button, and then keys through its menus. Returns the first menu's entries."""
    listed = []

    def click_through():
        menu = user.window.device_button.menu()
        listed.extend(action.text() for action in menu.actions() if action.text())
        for title in titles:
            action = next(action for action in menu.actions() if action.text() == title)
            while menu.activeAction() is not action:
                user.qtbot.keyClick(menu, Qt.Key.Key_Down)
            user.qtbot.keyClick(menu, Qt.Key.Key_Return)
            menu = next((inner for inner in menu.findChildren(QMenu) if inner.menuAction() is action), None)

    QTimer.singleShot(0, click_through)
    user.qtbot.mouseClick(user.window.device_button, Qt.MouseButton.LeftButton)
    user.wait(lambda: listed)
    user.window.activateWindow()
    return listed


def start_hanging(user, lab):
    lab.hang()
    user.qtbot.mouseClick(user.window.compare_button, Qt.MouseButton.LeftButton)
    user.wait(lambda: user.window.runs.runner.status == "lab: Hanging")


def test_compare_runs_on_a_host_and_survives_a_lost_connection_and_a_cancel(user, lab):
    window = user.window
    assert choose(user, "lab", "numpy")[:7] == ["auto", "gpu", "cpu", "numpy", "onnxruntime", "lab", "Another host…"]
    assert window.device_button.text() == "numpy at lab"
    user.click(window.compare_button)
    first = window.runs.comparison
    assert (first.host, first.device, user.error) == ("lab", "numpy", "")
    assert "Device: numpy at lab" in window.status.setup.text()

    start_hanging(user, lab)
    lab.cut_connection()
    user.wait(lambda: "connection to lab was lost" in user.error)
    assert window.runs.comparison is first
    wait_until(lambda: not lab.is_working)

    start_hanging(user, lab)
    user.press("Escape")
    wait_until(lambda: not lab.is_working)

    lab.run_with()
    user.click(window.compare_button)
    assert window.runs.comparison is not first and window.runs.comparison.outputs == first.outputs
    choose(user, "cpu")
    assert (window.runs.host, window.device_button.text()) == (None, "cpu")


def test_a_typed_host_is_checked_and_remembered(newcomer):
    window = newcomer.window
    choose(newcomer, "Another host…")
    dialog = window.findChild(HostDialog)
    newcomer.qtbot.keyClicks(dialog.name, "me @ box\r")
    assert dialog.problem.isVisible() and window.runs.host is None
    dialog.name.clear()
    newcomer.qtbot.keyClicks(dialog.name, "me@box\r")
    assert window.device_button.text() == "me@box"
    choose(newcomer, "auto")
    assert "me@box" in choose(newcomer, "auto")
