from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication

from gkviewer.gui.dialogs.onnxruntime import OnnxRuntimeDialog
from tests.optimizers.support import EXAMPLE, has_known_faults


def choose_optimizer(user, presses):
    choice = user.window.optimizer_choice
    choice.showPopup()
    for key in [Qt.Key.Key_Down] * presses + [Qt.Key.Key_Return]:
        user.qtbot.keyClick(choice.view(), key)
    user.window.activateWindow()
    user.settle()


@has_known_faults
def test_onnxruntimes_fault_is_found_and_switched_off_in_the_window(newcomer):
    user = newcomer
    window = user.window
    user.open(EXAMPLE)
    choose_optimizer(user, 2)
    assert window.document.trace.options.optimizer == "onnxruntime:extended"
    assert window.passes.phase_rows[0].idle.text(0).endswith("passes changed nothing")
    assert not window.commands["fast-math"].isEnabled()

    user.control("B")
    assert "LayerNormFusionL1" in window.notices.finding.text()
    assert "block2" in user.caption
    user.click(window.notices.copy_cure)
    assert "disabled_optimizers=['LayerNormFusionL1']" in QApplication.clipboard().text()

    row = window.passes.pass_rows["LayerNormFusionL1"]
    user.click_row(row, on_switch=True)
    assert window.document.trace.options.skipped == {"LayerNormFusionL1"}
    user.control("R")
    assert (window.runs.comparison.device, window.runs.comparison.verdict != "different") == ("onnxruntime", True)
    assert window.results.kernels.source.isHidden()


def test_the_devices_settings_are_chosen_in_a_dialog(newcomer):
    window = newcomer.window
    newcomer.open(EXAMPLE)
    window.commands["onnxruntime-settings"].trigger()
    dialog = window.findChild(OnnxRuntimeDialog)
    newcomer.qtbot.keyClick(dialog.threads, Qt.Key.Key_Up)
    newcomer.click(dialog.use)
    assert window.runs.device == "onnxruntime:threads=1"
    newcomer.click(window.compare_button)
    assert "1 thread," in window.results.summary.text()
