import numpy as np
from PySide6.QtCore import Qt

from gkviewer.documents.examples import EXAMPLES
from gkviewer.rewrite.trace import Options


def rows(table):
    return {table.topLevelItem(n).text(0): table.topLevelItem(n) for n in range(table.topLevelItemCount())}


def test_compare_shows_agreement_times_and_each_kernels_source(user):
    user.click(user.window.compare_button)
    results = user.window.results
    assert results.verdict.text() in ("✓ identical", "≈ rounding")
    assert "118 → 16 kernel launches" in results.summary.text()
    assert f"on {user.window.runs.comparison.device}" in results.summary.text()
    assert len(rows(results.outputs)) == 19
    assert rows(results.outputs)["state/adam_v.4.bias"].text(1) == "f32[10]"
    times, launches, traffic = results.plots.bars.values()
    assert min(times) > 0
    assert launches == [118, 16]
    assert traffic[1] < traffic[0] / 2

    user.click(results.tabs, results.tabs.tabRect(2).center())
    after = rows(results.kernels)["After: 16 launches"]
    adam = next(after.child(n) for n in range(16) if after.child(n).text(0).startswith("Launch"))
    results.kernels.scrollToItem(adam)
    user.click(results.kernels.viewport(), results.kernels.visualItemRect(adam).center())
    assert "inout2" in results.source.toPlainText()
    user.press("Return")
    assert user.window.document.node(user.window.document.selected).launch == adam.text(0)


def test_a_miscompile_is_shown_and_new_passes_drop_the_old_result(newcomer, tmp_path):
    path = tmp_path / "widened.gk"
    path.write_text("x: f32[3] = Input()\nzeros: f32[2, 3] = Const(0)\ny = Add(x, zeros)\nOutput(y)\n")
    newcomer.window.open(path, Options(unguard=frozenset({"keeps-shape"})))
    newcomer.settle()
    newcomer.control("R")
    results = newcomer.window.results
    assert results.verdict.text() == "✗ different"
    assert rows(results.outputs)["out/y"].text(6) == "it became f32[3]"
    assert "Guards off: keeps-shape" in newcomer.window.status.setup.text()
    newcomer.click_row(newcomer.window.passes.pass_rows["arithmetic-simplify"], on_switch=True)
    assert not results.isVisible()


def test_the_large_example_is_one_click_away_and_a_run_can_be_cancelled(user):
    user.click(user.window.example_buttons[1])
    assert user.window.document.graph.path == EXAMPLES[1].path
    user.qtbot.mouseClick(user.window.compare_button, Qt.MouseButton.LeftButton)
    user.wait(user.window.status.cancel.isVisible)
    user.click(user.window.status.cancel)
    assert (user.window.results, user.error) == (None, "")
    user.open("adam_single")
    user.control("R")
    assert "15 → 1 kernel " in user.window.results.summary.text()


def test_wrong_inputs_are_named(user, tmp_path):
    np.savez(tmp_path / "inputs.npz", x=np.zeros((3, 20), np.float32))
    user.window.runs.set_inputs(tmp_path / "inputs.npz")
    user.control("R")
    assert "input x must be f32[12, 20], but float32[3, 20] was given" in user.error
