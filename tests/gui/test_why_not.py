from pathlib import Path

import pytest
from PySide6.QtCore import QPoint, Qt, QUrl
from PySide6.QtGui import QContextMenuEvent
from PySide6.QtWidgets import QApplication

from gkviewer.drawing.scene import Role, Side
from gkviewer.workspace.examples import EXAMPLES, MISCOMPILES, resource
from tests.debug.test_already_fused import NOTE, STOCK

TRAP = Path(__file__).parents[1] / "data" / "traps" / "broadcast_identity" / "model.onnx"


def choose_not_applied(user, pass_name):
    """Opens the rows down to the pass's first site that was not applied."""
    row = user.window.passes.pass_rows[pass_name]
    while row.childCount() or row.row_group.sites:
        if not row.isExpanded():
            user.click_row(row)
        row = row.child(0)
    user.click_row(row)


def at_fault(user):
    scene = user.window.scenes.scene
    return [box.after.title for box, _ in scene.boxes if box.role is Role.CULPRIT], sum(
        link.at_fault for link, _ in scene.links
    )


def place_of(user, title):
    canvas = user.window.graph_view.canvas
    return canvas.position_of(
        next(box.key for box, _ in canvas.scene_painter.boxes if box.after.title == title)
    ).toPoint()


def ask_by_menu(user, title, question):
    canvas, menu, at = user.window.graph_view.canvas, user.window.node_menu, place_of(user, title)
    QApplication.sendEvent(canvas, QContextMenuEvent(QContextMenuEvent.Reason.Mouse, at, canvas.mapToGlobal(at)))
    user.wait(menu.isVisible)
    user.click(menu, menu.actionGeometry(next(each for each in menu.actions() if each.text() == question)).center())


def test_a_near_miss_marks_its_node_and_edge_and_cannot_be_forced(newcomer):
    newcomer.open(resource("examples/adam_eps_under_root.gk"))
    choose_not_applied(newcomer, "adam-fusion")
    assert (newcomer.caption, at_fault(newcomer)) == ("adam-fusion: weight, a near miss", (["Sqrt"], 1))
    assert "No eps is added to root" in newcomer.inspected
    assert not newcomer.window.graph_view.apply_anyway.isVisible()


def test_apply_anyway_shows_the_damage_at_its_step_and_can_be_undone(newcomer):
    user, window = newcomer, newcomer.window
    user.open(TRAP)
    choose_not_applied(user, "arithmetic-simplify")
    assert "The shape would change from [3, 4] to [4]." in user.inspected
    user.click(window.graph_view.apply_anyway)
    assert user.caption == "arithmetic-simplify: Add_0, without keeps-shape"
    assert "was f32[3, 4], and is now f32[4]" in user.inspected
    assert (window.notices.warning.isVisible(), "(unguarded)" in window.windowTitle()) == (True, True)
    user.press("End")
    user.control("R")
    assert "different" in window.results.verdict.text()
    user.click(window.results.blamed)
    assert window.document.position == 1
    user.click(window.notices.restore)
    assert (user.caption, window.notices.warning.isVisible()) == (
        "arithmetic-simplify: Add_0, not applied",
        False,
    )


def test_a_right_click_asks_why_a_node_or_a_pair_was_not_fused(newcomer, tmp_path):
    user, window = newcomer, newcomer.window
    (path := tmp_path / "a.gk").write_text(
        "x: f32[5, 5] = Input()\na = Exp(x)\nOutput(ReduceSum(Add(a, MatMul(a, a))))"
    )
    user.open(path)
    ask_by_menu(user, "MatMul", "Why was this not fused?")
    assert "padding pays only for fp16" in user.inspected
    assert "runs as a library call" in user.inspected
    window.inspector.why.anchorClicked.emit(QUrl("reason:1"))
    user.settle()
    assert window.document.decline is window.models.why.answer.reasons[1]
    user.press("Home")
    user.click_box("Exp")
    user.qtbot.mouseClick(
        window.graph_view.canvas, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.ControlModifier, place_of(user, "Add")
    )
    ask_by_menu(user, "Add", "Why are these not one kernel?")
    assert "lies between a and add_3" in user.inspected
    assert at_fault(user)[0] == ["MatMul"]


def test_the_inspector_draws_the_rule(user):
    user.press("Right")
    inspector = user.window.inspector
    user.wait(lambda: f"picture:{Side.AFTER}" in inspector.step.toHtml())
    step = user.window.document.step
    assert f"picture:{Side.BOTH}" in inspector.step.toHtml()
    assert ([part.op for part in step.rule.preview].count("Assign"), len(step.rule.preview)) == (3, 17)
    assert [(part.op, part.operands[-3:]) for part in step.replacement] == [("FusedAdamWeightDecay", ("v", "g", "wd"))]


def test_the_start_page_opens_an_example_with_its_options_which_the_next_file_does_not_keep(user):
    window, example = user.window, MISCOMPILES[0]
    user.press("E")
    assert len(window.start_page.cards) == len(EXAMPLES) + len(MISCOMPILES)
    user.click(window.start_page.gallery_button)
    user.click(next(card for card in window.start_page.cards if card.example is example))
    assert (window.start_page.isVisible(), window.document.trace.options) == (False, example.options)
    assert (user.caption, window.notices.story.text()) == ("adam-fusion: p", " ".join(example.story))
    user.open("adam_single")
    assert (window.document.trace.options.unguard, window.document.trace.options.passes) == (frozenset(), None)


@pytest.mark.parametrize("case", ["allreduce_cycle", "pad_only_b_has_a_batch", "constants_rotate"])
def test_a_broken_graph_is_drawn_compared_and_asked_about(newcomer, case):
    window, example = newcomer.window, next(each for each in MISCOMPILES if each.path.stem == case)
    window.commands[f"example {example.title}"].trigger()
    newcomer.settle()
    newcomer.press("End", "3", "W", "O", "2")
    assert "VERIFIER" in newcomer.inspected
    newcomer.control("R")
    newcomer.click_box("Output")
    newcomer.press("Y")
    assert (newcomer.error, window.results.isVisible(), newcomer.inspected[:7]) == ("", True, "Why was")


def test_ranks_and_the_tick_box_let_the_addend_move(newcomer):
    user, window = newcomer, newcomer.window
    user.open(resource("examples/allreduce.mindir"))
    user.control("I")
    dialog = window.inputs_dialog
    dialog.ranks.selectAll()
    user.qtbot.keyClicks(dialog.ranks, "8")
    user.qtbot.keyClick(dialog.ranks, Qt.Key.Key_Return)
    user.settle()
    assert [each.guard for each in window.document.trace.record_of("adjust-allreduce-mul-add").declines] == [
        "addend-replicated"
    ]
    cell = dialog.table.visualRect(dialog.table.model().index(1, 3))
    user.click(dialog.table.viewport(), QPoint(cell.left() + 14, cell.center().y()))
    assert len(window.document.trace.record_of("adjust-allreduce-mul-add").steps) == 1


def test_the_guards_menu_switches_a_guard_that_repairs(newcomer):
    newcomer.open("bn_train")
    menu = newcomer.window.commands.menus["Guards"]
    menu.aboutToShow.emit()
    submenu = next(each.menu() for each in menu.actions() if each.text() == "batch-norm-fusion")
    assert "constant-factor" not in [action.text() for action in submenu.actions()]
    next(action for action in submenu.actions() if action.text() == "stable-variance").trigger()
    newcomer.settle()
    assert newcomer.window.document.trace.steps[0].guards_off == {"stable-variance"}


def test_a_pass_that_found_the_graph_already_fused_says_so(newcomer, tmp_path):
    (tmp_path / "stock.gk").write_text(STOCK)
    newcomer.open(tmp_path / "stock.gk")
    row = newcomer.window.passes.pass_rows["adam-fusion"]
    assert row.text(1) == "fused"
    newcomer.click_row(row)
    assert NOTE in newcomer.inspected
    newcomer.click_box("Adam")
    newcomer.press("Y")
    assert "is already one fused Adam" in newcomer.inspected
