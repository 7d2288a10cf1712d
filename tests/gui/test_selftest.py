"""Help › Self-test, and what the status bar says before and after a fit."""

import json

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication

from gkviewer.codegen.cost import reference_rates
from gkviewer.runtime.calibration import Calibration


def start_selftest(user, device):
    window = user.window
    window.commands[f"device-{device}"].trigger()
    menu = window.commands.menus["Help"]
    menu.popup(window.pos())
    user.qtbot.mouseClick(
        menu, Qt.MouseButton.LeftButton, pos=menu.actionGeometry(window.commands["selftest"]).center()
    )
    return window.selftest


def test_checks_are_listed_as_they_end_and_cancel_stops_them(newcomer):
    dialog = start_selftest(newcomer, "cpu")
    newcomer.wait(dialog.table.topLevelItemCount)
    first = dialog.table.topLevelItem(0).child(0)
    assert (first.text(0), first.text(1), first.text(3)[-11:]) == ("bias and GELU", "✓ right", "of a copy's")
    assert (dialog.close_button.text(), dialog.save.isEnabled()) == ("Cancel", False)
    newcomer.qtbot.mouseClick(dialog.close_button, Qt.MouseButton.LeftButton)
    assert not dialog.isVisible()
    assert not dialog.runner.is_busy


@pytest.mark.thorough
def test_a_whole_run_can_be_saved(user, tmp_path):
    dialog = start_selftest(user, "cpu")
    user.qtbot.waitUntil(lambda: not dialog.runner.is_busy, timeout=600_000)
    assert "checks passed on cpu" in dialog.headline.text()
    user.click(dialog.save)
    user.save_as(tmp_path / "results")
    assert json.loads((tmp_path / "results.json").read_text())["ok"] is True


def test_the_status_bar_shows_a_time_only_after_a_fit(user, monkeypatch):
    label = user.window.status.estimate
    user.wait(label.text)
    assert label.text() == "Planned for a GPU: 118 launches, 279 kB moved"
    monkeypatch.setattr(
        "gkviewer.runtime.calibration.load_calibration", lambda: Calibration("<b>a card", "", reference_rates())
    )
    user.window.models.kernels.refresh()
    user.wait(label.text)
    QApplication.processEvents()
    assert "279 kB moved  ·  GPU estimate: " in label.text()
    assert "fitted to &lt;b&gt;a card" in label.toolTip()
