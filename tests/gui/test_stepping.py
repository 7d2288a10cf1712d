from collections import Counter

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QApplication

from gkviewer.drawing.scene import Role, Side
from gkviewer.workspace.examples import EXAMPLES
from tests.support import model


def test_the_file_opens_as_loaded_under_its_own_operator_names(user):
    assert user.caption == "As loaded"
    shown = Counter(user.titles())
    assert (shown["MatMul"], shown["Assign"], shown["SoftmaxCrossEntropyWithLogits"]) == (8, 18, 1)
    assert user.window.status.counts.text() == "184 nodes  ·  118 kernels"


def test_right_shows_an_adam_update_fused_and_left_takes_it_back(user):
    before = user.titles()
    user.press("Right")
    assert user.caption == "adam-fusion: 0.weight"
    assert user.titles(Side.AFTER) == ["FusedAdamWeightDecay"]
    removed = Counter(Mul=6, Add=4, Assign=3, Load=2, Square=1, Sqrt=1, Div=1, Sub=1)
    assert Counter(user.titles(Side.BEFORE)) == removed
    assert "adam-fusion, 1 of 6" in user.inspected
    assert "fp32-only" in user.inspected
    assert user.window.passes.currentItem().text(0) == "0.weight"
    user.press("Right")
    assert user.titles(Side.AFTER) == ["FusedAdam"]
    user.press("Left", "Left")
    assert (user.caption, user.titles()) == ("As loaded", before)


def test_every_step_draws_its_change(user):
    for step in user.window.document.trace.steps:
        user.press("Right")
        assert user.caption.startswith(step.pass_name)
        assert user.window.scenes.scene.shows_change
    assert not user.window.commands["next"].isEnabled()


def test_page_keys_skip_the_passes_that_changed_nothing(user):
    passes = []
    for key in ["PageDown"] * 5 + ["PageUp", "Home", "End"]:
        user.press(key)
        passes.append(user.caption.partition(":")[0])
    assert passes == [
        "adam-fusion",
        "constant-fold",
        "expand",
        "cluster",
        "split",
        "cluster",
        "As loaded",
        "parallel-fusion",
    ]


def test_space_plays_and_pauses(user):
    user.press("Space")
    user.wait(lambda: user.window.document.position >= 2)
    user.press("Space")
    assert not user.window.models.player.isActive()


def test_the_timeline_and_the_tree_go_to_a_step(user):
    timeline = user.window.timeline
    user.click(timeline, QPoint(round(timeline.x_of(4)), 30))
    assert user.caption == "adam-fusion: 2.bias"
    assert (timeline.kernels[0], timeline.kernels[-1]) == (118, 13)
    user.click_row(user.window.passes.pass_rows["adam-fusion"].child(5))
    assert user.caption == "adam-fusion: 4.bias"


def test_a_click_selects_a_node_and_the_kernel_page_has_its_source(user):
    user.press("Right")
    user.click_box("Sqrt")
    assert "Removed by this step" in user.inspected
    assert "f32[33, 20]" in user.inspected
    user.click_box("FusedAdamWeightDecay")
    assert "adam_v.0.weight" in user.inspected
    tabs = user.window.inspector.tabBar()
    user.click(tabs, tabs.tabRect(2).center())
    source = user.window.inspector.kernel.source.toPlainText()
    assert "__global__" in source
    assert "sqrt(" in source


def test_a_switch_turns_a_pass_off_and_on(user):
    rows = user.window.passes
    user.click_row(rows.pass_rows["adam-fusion"], on_switch=True)
    assert rows.pass_rows["adam-fusion"].text(1) == "off"
    user.press("Right")
    assert user.caption.startswith("constant-fold")
    rows.setCurrentItem(rows.pass_rows["adam-fusion"])
    user.press("Return")
    assert rows.pass_rows["adam-fusion"].text(1) == "6"
    assert (user.caption.partition(":")[0], user.window.document.position) == ("constant-fold", 7)


def test_a_declined_match_is_drawn_with_its_reason(newcomer):
    newcomer.open("adam_fp16")
    adam = newcomer.window.passes.pass_rows["adam-fusion"]
    newcomer.click_row(adam)
    newcomer.click_row(adam.child(0))
    newcomer.click_row(adam.child(0).child(0))
    assert "The weight is fp16; FusedAdam needs fp32." in newcomer.inspected
    boxes = [box for box, _ in newcomer.window.scenes.scene.boxes]
    assert [box.after.subtitle for box in boxes if box.role is Role.CULPRIT] == ["w"]


def test_the_views_show_the_same_step(user):
    canvas = user.window.graph_view.canvas
    user.press("Right", "2")
    assert canvas.sides == (Side.BEFORE, Side.AFTER)
    gradient = user.window.document.step.bindings["g"]
    assert canvas.position_of(gradient, 1).y() == canvas.position_of(gradient, 0).y()
    for number, pane in enumerate(canvas.panes):
        shown = [box for box, _ in canvas.scene_painter.boxes if pane.side.includes(box.side)]
        assert all(pane.rect.contains(canvas.position_of(box.key, number)) for box in shown)
    user.press("B")
    assert canvas.sides == (Side.BEFORE,)
    user.press("B")
    assert canvas.sides == (Side.AFTER,)
    user.press("3")
    lines = user.window.graph_view.text.toPlainText().splitlines()
    assert sum(line.startswith("−") and "Assign(" in line for line in lines) == 3
    assert sum(line.startswith("+") and "FusedAdamWeightDecay(" in line for line in lines) == 1
    user.press("1", "W")
    assert user.titles().count("MatMul") == 8
    assert "UpdateState" not in user.titles()
    user.press("O")
    assert "UpdateState" in user.titles()


def test_drag_pans_the_wheel_zooms_about_the_pointer_and_f_fits(user):
    canvas, node = user.window.graph_view.canvas, user.window.document.trace.graph.of_op("Input")[0].id
    start = canvas.position_of(node)
    user.qtbot.mousePress(canvas, Qt.MouseButton.LeftButton, pos=QPoint(20, 200))
    user.qtbot.mouseMove(canvas, QPoint(80, 240))
    user.qtbot.mouseRelease(canvas, Qt.MouseButton.LeftButton, pos=QPoint(80, 240))
    at, scale = canvas.position_of(node), canvas.camera.scale
    assert (at - start).toPoint() == QPoint(60, 40)
    plain = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase, False
    QApplication.sendEvent(canvas, QWheelEvent(at, at, QPoint(), QPoint(0, 240), *plain))
    assert canvas.camera.scale > scale
    assert (canvas.position_of(node) - at).manhattanLength() < 0.01
    user.press("F")
    assert all(canvas.rect().contains(canvas.position_of(box.key).toPoint()) for box, _ in canvas.scene_painter.boxes)


def test_find_brings_a_node_into_a_focused_picture(user):
    user.press("Right")
    user.control("F")
    user.qtbot.keyClicks(user.window.finder, "crossentropy")
    user.press("Return")
    assert "SoftmaxCrossEntropyWithLogits" in user.titles()
    assert "SoftmaxCrossEntropyWithLogits" in user.inspected


def test_the_dark_theme_repaints_the_canvas_and_is_remembered(user):
    def lightness():
        return user.window.graph_view.canvas.grab().toImage().pixelColor(2, 2).lightness()

    assert lightness() > 200
    user.window.commands["dark"].trigger()
    assert lightness() < 50
    assert user.window.models.preferences.theme == "dark"


def test_a_cancelled_layout_never_leaves_the_last_steps_picture(user):
    scenes, canvas = user.window.scenes, user.window.graph_view.canvas
    scenes.runner.status_changed.connect(lambda: scenes.runner.status and user.window.cancel())
    user.qtbot.keyClick(user.window, Qt.Key.Key_End)
    user.wait(lambda: canvas.scene_painter is None)
    assert canvas.placeholder.startswith("No picture")
    assert not user.window.commands["export"].isEnabled()


def test_a_cancelled_trace_says_so_and_f5_finishes_it(newcomer):
    window = newcomer.window
    window.document.grew.connect(window.cancel, Qt.ConnectionType.SingleShotConnection)
    window.open(model("mlp_train_adam"))
    newcomer.wait(lambda: window.document.trace and not window.document.is_tracing)
    assert "not traced" in window.passes.topLevelItem(window.passes.topLevelItemCount() - 1).text(0)
    assert not window.compare_button.isEnabled()
    newcomer.press("F5")
    assert (window.timeline.kernels[-1], window.compare_button.isEnabled()) == (13, True)


def test_the_first_example_says_that_its_weights_are_random_and_one_press_fuses_adam(newcomer):
    newcomer.open(EXAMPLES[0].path)
    story, document = newcomer.window.notices.story, newcomer.window.document
    assert (story.isVisible(), "random weights" in story.text(), document.position) == (True, True, 0)
    newcomer.press("Right")
    assert document.step.pass_name == "adam-fusion"
    newcomer.open("adam_single")
    assert not story.isVisible()
