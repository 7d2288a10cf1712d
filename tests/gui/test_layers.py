from pathlib import Path

from PySide6.QtCore import QPoint
from PySide6.QtGui import QGuiApplication

from gkviewer.workspace.open import FilePair

EXAMPLES = Path(__file__).parents[2] / "resources" / "examples"
PAIR = FilePair(EXAMPLES / "gated_blocks.onnx", EXAMPLES / "gated_blocks_fp16.onnx")
FIRST = "/blocks.2/down/MatMul"


def name_in(table, row=None):
    return table.model().index(table.currentIndex().row() if row is None else row, 1).data()


def test_the_plot_the_table_and_the_graph_follow_each_other_and_are_saved(newcomer, tmp_path):
    user, window = newcomer, newcomer.window
    window.open(PAIR)
    user.settle()
    user.press("L")
    panel, table = window.layers.panel, window.layers.panel.table
    assert panel.headline.text() == f"It first goes wrong at {FIRST}"
    assert user.selected.name == name_in(table) == FIRST
    assert window.models.heatmap.heats[user.selected.id].text == "Inf or NaN"

    user.click(panel.plot.viewport(), panel.plot.position_of(6))
    assert user.selected.name == name_in(table) == "/blocks.0/gate/MatMul"
    user.click_box("Relu")
    assert (name_in(table), panel.plot.cursor_line.value()) == ("/blocks.0/gate/Relu", 7)

    header = table.header()
    user.click(header.viewport(), QPoint(header.sectionViewportPosition(5) + 30, 8))
    assert name_in(table, 0) == FIRST
    table.scrollToTop()
    user.click(table.viewport(), table.visualRect(table.model().index(0, 1)).center())
    user.press("Down")
    assert user.selected.name == name_in(table, 1) == "/blocks.2/down/Add"

    user.click(panel.tabs, panel.tabs.tabRect(1).center())
    user.click(panel.copy)
    assert f"'{FIRST}'" in QGuiApplication.clipboard().text()
    user.control("3")
    assert window.models.heatmap is None

    user.control("S")
    user.save_as(tmp_path / "work.gkv")
    user.open(EXAMPLES / "left_to_simplify.gk")
    assert window.models.layers.found is None
    user.open(tmp_path / "work.gkv")
    assert window.docks.is_open("Layers")
    assert panel.headline.text().endswith(FIRST)
    assert name_in(table) == "/blocks.2/down/Add"


def test_a_comparison_leads_to_the_layers_and_a_tighter_bound_keeps_more(newcomer):
    user, window = newcomer, newcomer.window
    window.runs.set_device("numpy")
    window.open(PAIR)
    user.settle()
    user.control("R")
    user.click(window.results.layers)
    assert (window.docks.is_open("Layers"), window.docks.is_open("Results")) == (True, False)
    kept = set(window.models.layers.found.keep)
    window.layers.panel.bound.setFocus()
    user.press("Up")
    assert window.layers.panel.bound.currentText() == "Allow 0.5%"
    assert set(window.models.layers.found.keep) > kept
