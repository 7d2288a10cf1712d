"""Reading what a file says, binding its sizes, the palette, and room on a laptop's screen."""

import pytest
from PySide6.QtCore import QPoint, QSize, Qt
from PySide6.QtWidgets import QApplication, QStyleOptionViewItem, QToolButton

from gkviewer.gui.dialogs.palette import Choice, matching
from gkviewer.gui.widgets.shortening import shorter_forms
from gkviewer.workspace.open import FilePair
from tests.support_onnx import model_of, saved

RECURRENT = """g (float[steps, batch, 3] x, float[1, 8, 3] w, float[1, 8, 2] r) => (float[1, batch, 2] y) {
    every, last = LSTM <hidden_size = 2> (x, w, r)
    y = Tanh (last)
}"""
TWO_PRODUCTS = "x: f32[4, 5] = Input()\nw: f32[5, 5] = Input()\ny = MatMul(x, w)\nz = MatMul(y, w)\nOutput(z)"


@pytest.fixture
def recurrent(tmp_path):
    model = model_of(RECURRENT)
    model.producer_name = "<b>maker"
    model.metadata_props.add(key="licence", value="<i>MIT")
    model.metadata_props.add(key="tokenizer_vocabulary_and_its_version", value="7")
    model.graph.node[1].name = "squash"
    model.graph.node[1].output[0] = model.graph.output[0].name = "<u>result"
    return saved(model, tmp_path)


def choose(user, words, *keys):
    user.control("K")
    user.qtbot.keyClicks(QApplication.activePopupWidget().field, words)
    for key in (*keys, Qt.Key.Key_Return):
        user.qtbot.keyClick(QApplication.activePopupWidget().field, key)
    user.settle()


def test_the_pages_say_what_the_file_says_and_find_takes_a_tensors_name(newcomer, recurrent):
    newcomer.open(recurrent)
    assert "tokenizer_vocabulary_and_its_version\n7" in newcomer.inspected
    for words in ("<b>maker", "licence\n<i>MIT", "<u>result"):
        assert words in newcomer.inspected
    newcomer.find("<u>result")
    newcomer.press("Return")
    assert newcomer.selected.name == "squash"
    newcomer.find("op:LSTM")
    newcomer.press("Return")
    page = " ".join(newcomer.inspected.split())
    for words in (
        "hidden_size 2",
        "forward, by default",
        "W f32[1, 8, 3] w",
        "Y_h f32[1, batch, 2] last",
        "forget gate",
    ):
        assert words in page


def test_one_click_binds_the_sizes_and_compare_runs_that_graph(newcomer, recurrent):
    newcomer.open(recurrent)
    strip = newcomer.window.notices.sizes
    assert {symbol: field.text() for symbol, field in strip.fields.items()} == {"steps": "8", "batch": "8"}
    strip.fields["batch"].selectAll()
    newcomer.qtbot.keyClicks(strip.fields["batch"], "3")
    strip.fields["batch"].setFocus()
    newcomer.click(strip.bind)
    assert newcomer.window.graph_view.canvas.hasFocus()
    assert (newcomer.window.document.options.dims, strip.isVisible()) == ({"steps": 8, "batch": 3}, False)
    newcomer.window.runs.set_device("numpy")
    newcomer.control("R")
    assert [output.type for output in newcomer.window.runs.comparison.outputs] == ["f32[1, 3, 2]"]


def test_the_sizes_of_a_pair_of_files_can_be_bound_too(newcomer, tmp_path):
    for op in ("Exp", "Tanh"):
        (tmp_path / f"{op}.gk").write_text(f"x: f32[n] = Input()\ny = {op}(x)\nOutput(y)")
    newcomer.window.open(FilePair(tmp_path / "Exp.gk", tmp_path / "Tanh.gk"))
    newcomer.settle()
    newcomer.click(newcomer.window.notices.sizes.bind)
    assert "f32[8]" in newcomer.inspected
    assert newcomer.window.document.last == 1


def test_the_palette_runs_actions_passes_guards_and_examples(user):
    document = user.window.document
    choose(user, "side by")
    assert user.window.graph_view.mode == "side-by-side"
    choose(user, "cluster")
    assert document.whole_pass.name == "cluster"
    choose(user, "cluster", Qt.Key.Key_Down)
    assert not document.trace.record_of("cluster").enabled
    choose(user, "keeps-dtype")
    assert document.options.unguard == {"keeps-dtype"}
    choose(user, "examples insert-pad")
    assert document.example.pass_name == "insert-pad"


def test_the_palette_puts_first_what_can_be_run_and_starts_with_the_words():
    choices = [Choice("Compare", "Run", "", print, False), Choice("Tint to compare", "View", "", print)]
    choices += [Choice("Compare here", "Run", "", print), Choice("Fit", "View", "", print)]
    assert [each.title for each in matching(choices, "COMP")] == ["Compare here", "Tint to compare", "Compare"]
    assert [each.title for each in matching(choices, "view fit")] == ["Fit"]


def test_a_laptops_screen_has_room_for_every_pass_name_and_for_the_step_beside_the_results(newcomer, tmp_path):
    window = newcomer.window
    window.resize(1366, 768)
    (tmp_path / "products.gk").write_text(TWO_PRODUCTS)
    newcomer.open(tmp_path / "products.gk")
    window.runs.set_device("numpy")
    newcomer.control("R")
    tree = window.passes
    for name, row in tree.pass_rows.items():
        option = QStyleOptionViewItem()
        tree.initViewItemOption(option)
        option.rect = tree.visualItemRect(row)
        assert tree.delegate.shown_name(option, tree.indexFromItem(row)) == name
    results = window.docks.panels["Results"]
    assert results.height() < 768 / 6
    assert window.results.outputs.verticalScrollBar().maximum() == 0

    edge = QPoint(600, results.geometry().top() - 1)
    newcomer.qtbot.mousePress(window.docks, Qt.MouseButton.LeftButton, pos=edge)
    newcomer.qtbot.mouseMove(window.docks, edge - QPoint(0, 90))
    newcomer.wait(lambda: results.height() > 768 / 6)
    newcomer.qtbot.mouseRelease(window.docks, Qt.MouseButton.LeftButton, pos=edge - QPoint(0, 90))
    chosen = results.height()
    newcomer.control("R")
    assert results.height() == chosen


def test_on_a_low_screen_results_show_whole_rows_and_their_plots_leave_the_step_most_of_the_room(user):
    window = user.window
    window.resize(1366, 748)
    window.runs.set_device("numpy")
    user.control("R")
    outputs = window.results.outputs
    assert outputs.verticalScrollBar().maximum() > 0
    assert outputs.viewport().height() % outputs.sizeHintForRow(0) < 3
    window.results.tabs.setCurrentIndex(1)
    user.settle()
    assert window.graph_view.canvas.height() > 1.5 * window.docks.panels["Results"].height()


@pytest.mark.parametrize(("screen", "is_filled"), [((1920, 1080), False), ((1680, 960), True), ((1366, 768), True)])
def test_a_new_window_fills_a_screen_that_has_no_room_for_its_title_bar(newcomer, screen, is_filled):
    newcomer.window.maximize_if_tight(QSize(*screen))
    assert newcomer.window.isMaximized() == is_filled


@pytest.mark.parametrize("width", [1024, 1280, 1366])
def test_a_narrow_toolbar_drops_buttons_and_not_their_words(newcomer, width):
    window = newcomer.window
    window.resize(width, 720)
    QApplication.processEvents()
    buttons = window.compare_button.parent().findChildren(QToolButton)
    bare = {each.defaultAction() for each in buttons if each.isVisible() and is_bare(each)}
    assert bare <= {window.commands[id] for id in ("first", "previous", "play", "next", "last")}
    assert window.compare_button.isVisible()
    assert window.device_button.isVisible()


def is_bare(button):
    return button.toolButtonStyle() == Qt.ToolButtonStyle.ToolButtonIconOnly and not button.icon().isNull()


def test_a_name_is_shortened_by_whole_folders_or_words():
    assert list(shorter_forms("/layer.0/attention/self/Mul"))[1:] == ["layer.0/…/self/Mul", "layer.0/…/Mul", "…/Mul"]
    assert list(shorter_forms("bias_gelu and 2 more"))[1:] == ["bias_gelu and 2 …", "bias_gelu and …", "bias_gelu …"]
    assert list(shorter_forms("Gemm at fc/0"))[1:] == ["Gemm … fc/0", "… fc/0", "…/0"]
    assert list(shorter_forms("cluster")) == ["cluster"]


def test_sites_with_one_cause_are_one_quiet_row_that_shows_the_first(newcomer, tmp_path):
    (tmp_path / "products.gk").write_text(TWO_PRODUCTS)
    newcomer.open(tmp_path / "products.gk")
    row = newcomer.window.passes.pass_rows["insert-pad"]
    assert row.text(2) == ""
    newcomer.click_row(row)
    newcomer.click_row(row.child(0))
    (cause,) = row.child(0).rows
    assert (cause.text(0), cause.text(1)) == ("half-precision-only", "×2")
    newcomer.click_row(cause)
    assert "stops 1 other site" in newcomer.inspected
    assert newcomer.window.passes.currentItem() is cause
