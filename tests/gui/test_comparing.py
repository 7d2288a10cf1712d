import re

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QTextCursor
from PySide6.QtWidgets import QToolButton

from gkviewer.trace.trace import Options
from gkviewer.workspace.examples import EXAMPLES


def rows(table):
    return {table.topLevelItem(n).text(0): table.topLevelItem(n) for n in range(table.topLevelItemCount())}


def test_compare_shows_agreement_times_and_each_kernels_source(user):
    user.click(user.window.compare_button)
    results = user.window.results
    assert results.verdict.text() in ("✓ identical", "≈ rounding")
    assert "118 → 13 kernel launches" in results.summary.text()
    assert f"on {user.window.runs.comparison.device}" in results.summary.text()
    assert len(rows(results.outputs)) == 19
    assert rows(results.outputs)["state/adam_v.4.bias"].text(1) == "f32[10]"
    times, launches, traffic, memory = results.plots.bars.values()
    assert min(times) > 0
    assert launches == [118, 13]
    assert min(memory) > 0
    assert traffic[1] < traffic[0] / 2

    user.click(results.tabs, results.tabs.tabRect(2).center())
    tree = results.kernels.tree
    after = rows(tree)["After: 13 launches"]
    adam = max((after.child(n) for n in range(13)), key=lambda row: row.childCount())
    assert (adam.childCount() >= 6 * 15, adam.text(5).startswith(f"{adam.childCount()} launches, ")) == (True, True)
    tree.scrollToItem(adam)
    user.click(tree.viewport(), tree.visualItemRect(adam).center())
    assert "inout2" in results.kernels.source.toPlainText()
    user.press("Return")
    assert user.selected.launch == adam.listing.title
    assert re.fullmatch(r"adam(_weight_decay)? and 5 more", adam.text(0))
    assert all(re.fullmatch(r"<?[\d,.]+", after.child(n).text(column)) for n in range(13) for column in (1, 2))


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


SMALL = (
    "x: f32[512, 512] = Input()\ngrown = Exp(x)\nbent = Tanh(grown)\ntotal = ReduceSum(bent, axes=[1])\nOutput(total)\n"
)


@pytest.fixture
def small(newcomer, tmp_path):
    """A user at the last step of three operators that fuse."""
    (tmp_path / "small.gk").write_text(SMALL)
    newcomer.open(tmp_path / "small.gk")
    newcomer.press("End")
    return newcomer


def click_line(user, view, words):
    number = max(n for n, line in enumerate(view.toPlainText().splitlines()) if words in line)
    view.verticalScrollBar().setValue(number)
    user.click(view.viewport(), view.cursorRect(QTextCursor(view.document().findBlockByNumber(number))).center())


def marked(view):
    return " ".join(view.toPlainText().splitlines()[line] for line in view.marked_lines)


def selected(user):
    return user.window.document.node(user.window.document.selected).shown_name


@pytest.mark.parametrize(("dialect", "sign"), [("CUDA", "__global__"), ("C", "#pragma omp simd")])
def test_in_the_inspector_a_line_leads_to_its_node_and_a_node_to_its_lines(small, dialect, sign):
    inspector = small.window.inspector
    page = inspector.kernel
    small.click(inspector.tabBar(), inspector.tabBar().tabRect(2).center())
    small.click(next(button for button in page.switch.findChildren(QToolButton) if button.text() == dialect))
    assert sign in page.source.toPlainText()
    click_line(small, page.source, "= tanh")
    assert selected(small) == "bent"
    click_line(small, page.source, "x_0 =")
    assert (selected(small), sign in page.source.toPlainText()) == ("x", True)
    small.click_box("Exp")
    assert ("= exp" in marked(page.source), "tanh" in marked(page.source)) == (True, False)


def test_in_the_results_too(small):
    small.control("R")
    results = small.window.results
    small.click(results.tabs, results.tabs.tabRect(2).center())
    small.click_box("Tanh")
    assert "= tanh" in marked(results.kernels.source)
    small.press("Escape", "Home")
    click_line(small, results.kernels.source, "= exp")
    assert (selected(small), small.window.document.position) == ("grown", small.window.document.last)


def test_every_step_has_its_launches_counted_and_the_tint_says_where_its_times_are_from(small):
    window = small.window
    for key, launches in (("Home", 3), ("End", 1)):
        small.press(key)
        small.wait(lambda: window.models.kernels.listings)
        assert len(window.models.kernels.listings) == launches
        assert f" {launches} launch" in window.status.estimate.text()
    plain = window.graph_view.canvas.grab().toImage()
    small.press("T")
    assert window.graph_view.canvas.heatmap.legend.endswith("GPU estimate")
    assert window.graph_view.canvas.grab().toImage() != plain
    small.control("R")
    assert window.graph_view.canvas.heatmap.legend.endswith(f"measured on {window.runs.comparison.device}")
    small.press("T")
    assert window.graph_view.canvas.heatmap is None


def test_the_passes_are_timed_when_their_tab_is_opened(small):
    small.control("R")
    results = small.window.results
    assert not results.waterfall.times
    small.click(results.tabs, results.tabs.tabRect(3).center())
    assert [(each.name, each.kernels) for each in results.waterfall.times] == [("before", 3), ("cluster", 1)]
    small.click(results.waterfall, results.waterfall.column(0).center().toPoint())
    assert small.window.document.position == 0


def test_a_failed_compile_is_one_message_and_the_next_run_works(small, pool, monkeypatch, tmp_path):
    pool.device.retire()  # so that the next starts with this test's environment
    compiler = tmp_path / "cc"
    refusal = 'case $source in *kernel_*) echo "error: no" >&2; exit 1;; esac'
    compiler.write_text(f'#!/bin/sh\nsource=$(cat)\n{refusal}\nprintf %s "$source" | cc "$@"\n')
    compiler.chmod(0o755)
    small.window.commands["device-cpu"].trigger()
    with monkeypatch.context() as patch:
        patch.setenv("CC", str(compiler))
        patch.setenv("GKVIEWER_CACHE", str(tmp_path))
        small.control("R")
    assert small.error.endswith("failed: error: no")
    small.control("R")
    assert (small.error, small.window.runs.comparison.device) == ("", "cpu")
