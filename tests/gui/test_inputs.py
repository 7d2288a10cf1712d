import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper, save
from PySide6.QtCore import Qt

from gkviewer.drawing.scene import Category


@pytest.fixture
def dialog(newcomer, tmp_path):
    """The inputs of a model that flattens x by its own batch size, and has a scale with a default."""
    nodes = [
        helper.make_node("Shape", ["x"], ["batch"], end=1),
        helper.make_node("Concat", ["batch", "rest"], ["shape"], axis=0),
        helper.make_node("Reshape", ["x", "shape"], ["flat"]),
        helper.make_node("Mul", ["flat", "scale"], ["y"]),
    ]
    x, scale, y = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
        for name, shape in (("x", ["n", 2, 3]), ("scale", []), ("y", ["n", 6]))
    )
    weights = [numpy_helper.from_array(np.array([-1]), "rest"), numpy_helper.from_array(np.float32(2), "scale")]
    graph = helper.make_graph(nodes, "flatten", [x, scale], [y], weights)
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), tmp_path / "flatten.onnx")
    newcomer.open(tmp_path / "flatten.onnx")
    newcomer.control("I")
    return newcomer.window.inputs_dialog


def rows(dialog):
    items = map(dialog.table.topLevelItem, range(dialog.table.topLevelItemCount()))
    return [tuple(item.text(column) for column in range(3)) for item in items]


def folded(user):
    row = user.window.passes.pass_rows["constant-fold"]
    return row.text(1), row.text(2)


def test_the_table_lists_what_the_graph_needs(dialog):
    assert rows(dialog) == [("x", "f32[n, 2, 3]", "made up"), ("scale", "f32[]", "the model's own")]


def test_typing_a_size_folds_the_shape_arithmetic_away(newcomer, dialog):
    assert folded(newcomer) == ("0", "")
    newcomer.qtbot.keyClicks(dialog.sizes["n"], "5")
    newcomer.qtbot.keyClick(dialog.sizes["n"], Qt.Key.Key_Return)
    newcomer.settle()
    assert folded(newcomer) == ("3", "")
    assert "f32[5, 2, 3]" in newcomer.inspected
    assert dialog.isVisible()


def test_a_size_that_the_graph_cannot_take_is_explained_and_not_kept(newcomer, tmp_path):
    (tmp_path / "pairs.gk").write_text("x: f32[n] = Input()\ny = Reshape(x, shape=[-1, 2])\nOutput(y)")
    newcomer.open(tmp_path / "pairs.gk")
    newcomer.control("I")
    dialog = newcomer.window.inputs_dialog
    newcomer.qtbot.keyClicks(dialog.sizes["n"], "7\r")
    newcomer.settle()
    assert "with n=7, y fails" in dialog.problem.text()
    assert dialog.sizes["n"].text() == ""


def test_a_file_is_checked_at_once_and_binds_its_sizes(newcomer, dialog, tmp_path):
    np.savez(tmp_path / "wrong.npz", x=np.zeros((4, 3, 2), np.float32))
    np.savez(tmp_path / "right.npz", x=np.zeros((4, 2, 3), np.float32))
    newcomer.window.runs.set_inputs(tmp_path / "wrong.npz")
    newcomer.settle()
    assert dialog.problem.text() == "input x must be f32[n, 2, 3], but float32[4, 3, 2] was given: axis 1 differs"
    newcomer.window.runs.set_inputs(tmp_path / "right.npz")
    newcomer.settle()
    assert (dialog.problem.text(), dialog.sizes["n"].text(), rows(dialog)[0][2]) == ("", "4", "from your file")
    newcomer.click(dialog.forget)
    assert rows(dialog)[0][2] == "made up"


def test_an_npy_is_taken_with_a_warning_if_it_overflows(newcomer, dialog, tmp_path):
    np.save(tmp_path / "x.npy", np.full((4, 2, 3), 1e39))
    newcomer.window.runs.set_inputs(tmp_path / "x.npy")
    newcomer.settle()
    assert rows(dialog)[0][2] == "from your file"
    assert "overflows on 24 of the 24 values" in dialog.problem.text()


def test_compare_states_the_sizes_that_it_picked_and_follows_the_seed(newcomer, dialog):
    dialog.seed.selectAll()
    newcomer.qtbot.keyClicks(dialog.seed, "7")
    newcomer.click(dialog.done_button)
    newcomer.click(newcomer.window.compare_button)
    assert "Sizes picked: n=8." in newcomer.window.results.notes.text()
    assert "seed 7" in newcomer.window.status.setup.text()


def test_an_unknown_operator_is_drawn_and_only_compare_fails(newcomer, tmp_path):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [2]) for name in "xy")
    nodes = [helper.make_node("Warp", ["x"], ["w"], domain="acme"), helper.make_node("Relu", ["w"], ["y"])]
    save(helper.make_model(helper.make_graph(nodes, "custom", [x], [y])), tmp_path / "custom.onnx")
    newcomer.open(tmp_path / "custom.onnx")
    assert [box.after.title for box, _ in newcomer.window.scenes.scene.boxes if box.category is Category.OPAQUE] == [
        "acme.Warp"
    ]
    assert "CANNOT RUN\nacme.Warp" in newcomer.inspected
    newcomer.control("R")
    assert "no implementation of acme.Warp" in newcomer.error
