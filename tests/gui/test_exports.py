import csv
import shlex
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pygraphviz
import pytest
from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QApplication

import gkviewer
from gkviewer.cli.main import main
from gkviewer.graph_diff.diff import diff_graphs
from gkviewer.workspace.gkv import load_work
from tests.support import assert_results, model
from tests.support_onnx import by_onnxruntime, saved

ODD = Path(__file__).parents[1] / "data" / "traps" / "odd_names" / "model.onnx"
SMALL = "a: f32[4] = Input()\nb = Mul(a, 1.0)\nc = Exp(b)\nOutput(Neg(c))\n"
CONTROL_ALT = Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.AltModifier


def command(*arguments, status=0):
    with pytest.raises(SystemExit) as stopped:
        main([str(argument) for argument in arguments])
    assert stopped.value.code == status


def texts_of(svg):
    return [element.text for element in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


@pytest.fixture
def small(tmp_path, qapp):
    (tmp_path / "small.gk").write_text(SMALL)
    return tmp_path / "small.gk"


def test_saved_work_reopens_with_its_steps_results_kernels_and_view(user, tmp_path):
    window = user.window
    window.runs.set_device("numpy")
    user.control("R")
    user.press("Right", "Right", "2", "O", "T")
    window.document.select(user.window.document.step.bindings["m"])
    seen = user.caption, user.titles(), window.results.summary.text(), window.document.last, user.selected
    user.control("S")
    user.save_as(tmp_path / "run é")
    user.open("arith")
    user.press("1", "O", "T")
    user.open(tmp_path / "run é.gkv")
    assert (user.caption, user.titles(), window.results.summary.text(), window.document.last, user.selected) == seen
    assert (window.graph_view.mode, window.models.kernels.shows_heatmap) == ("side-by-side", True)
    assert window.results.notes.text().startswith("Saved results, from")
    window.document.go_to(window.document.last)
    window.document.select(next(node.id for node in window.document.graph if node.op == "Sqrt"))
    window.inspector.setCurrentWidget(window.inspector.kernel)
    assert "sqrt" in window.inspector.kernel.source.toPlainText()

    (tmp_path / "cut.gkv").write_bytes((tmp_path / "run é.gkv").read_bytes()[:500])
    user.open(tmp_path / "cut.gkv")
    assert "cut.gkv" in user.error
    assert window.document.last == seen[3]


def test_the_copied_command_draws_what_is_in_view(explorer, tmp_path, monkeypatch):
    user = explorer
    user.press("Right", "W", "C", "T")
    user.wait(lambda: user.window.graph_view.canvas.heatmap)
    user.press("C", modifier=CONTROL_ALT)
    user.window.exports.save_picture(user.window.exports.picture(), tmp_path / "window.svg")
    monkeypatch.chdir(tmp_path)
    command(*shlex.split(QApplication.clipboard().text().replace("picture.png", "command.svg"))[1:])
    # The window may cut other long edges to stubs, since its layout serves several steps.
    texts = [
        {text for text in texts_of(Path(name).read_bytes()) if text and text[0] not in "↑↓"}
        for name in ("window.svg", "command.svg")
    ]
    assert len(texts[0]) > 5
    assert texts[0] == texts[1]


def test_the_dialog_exports_a_gif_of_a_range_and_refuses_a_wrong_one(newcomer, small, tmp_path):
    user = newcomer
    user.open(small)
    user.press("E", modifier=CONTROL_ALT)
    dialog = user.window.exports.dialog
    dialog.format.setCurrentText("Animated GIF")
    user.qtbot.keyClicks(dialog.steps, "1-22")
    user.click(dialog.export)
    assert "no step 22" in dialog.problem.text()
    user.qtbot.keyClick(dialog.steps, Qt.Key.Key_Backspace)
    user.click(dialog.export)
    user.save_as(tmp_path / "film")
    with Image.open(tmp_path / "film.gif") as gif:
        assert (gif.size, gif.n_frames) == ((960, 640), 6)


def test_a_picture_can_be_scaled_clear_and_bare(small, tmp_path):
    command("shot", small, "--step", "1", "--scale", "1", "-o", tmp_path / "usual.png")
    bare = "--transparent", "--caption", "", "--no-legend"
    command("shot", small, "--step", "1", "--scale", "3", *bare, "-o", tmp_path / "bare.png")
    command("shot", small, "--pass", "cluster", "--caption", "<My> title", "-o", tmp_path / "own.svg")
    with Image.open(tmp_path / "usual.png") as usual, Image.open(tmp_path / "bare.png") as clear:
        assert (usual.convert("RGBA").getpixel((1, 1))[3], clear.getpixel((1, 1))[3]) == (255, 0)
        assert clear.height == 3 * (usual.height - 62)
    assert "<My> title" in texts_of((tmp_path / "own.svg").read_bytes())


def test_all_steps_go_to_a_folder(small, tmp_path):
    command("shot", small, "--steps", "all", "--format", "svg", "-o", tmp_path / "steps")
    names = sorted(path.name for path in (tmp_path / "steps").iterdir())
    assert names == ["0-as-loaded.svg", "1-arithmetic-simplify.svg", "2-cluster.svg"]
    command("shot", small, "--steps", "all", "-o", tmp_path / "one.png", status=2)


def test_the_file_menu_writes_the_step_in_view_as_onnx(user, tmp_path):
    source = saved("g (float[n] x) => (float[n] y) <float one = {1}> { same = Mul(x, one) y = Exp(same) }", tmp_path)
    user.open(source)
    user.press("End")
    next(action for action in user.window.findChildren(QAction) if "(.onnx)" in action.text()).trigger()
    user.save_as(tmp_path / "modèle 2")
    written = tmp_path / "modèle 2.onnx"
    user.wait(written.exists)
    assert "Mul" not in gkviewer.load(written).file_ops
    inputs = {"x": np.float32([0, 1, -2])}
    assert_results(by_onnxruntime(written, inputs), by_onnxruntime(source, inputs))


@pytest.mark.parametrize("case", ["mlp_train_adam", "control_flow"])
def test_a_step_exported_as_text_reads_back_as_the_same_graph(case, tmp_path):
    command("export", model(case), "-o", tmp_path / "last.gk")
    last = gkviewer.optimize(gkviewer.load(model(case))).graph_at()
    assert diff_graphs(last, gkviewer.load(tmp_path / "last.gk")).trace.steps == []


def test_an_export_never_overwrites_the_graph_itself(small):
    command("export", small, "-o", small, status=2)
    assert small.read_text() == SMALL


def test_odd_names_stay_text_in_dot(tmp_path):
    command("export", ODD, "--step", "0", "-o", tmp_path / "odd.dot")
    drawn = pygraphviz.AGraph(string=(tmp_path / "odd.dot").read_text(encoding="utf-8")).draw(format="svg", prog="dot")
    shown = {text.replace("\xa0", " ") for text in texts_of(drawn)}
    names = {node.name for node in gkviewer.load(ODD) if node.name.isprintable() and 0 < len(node.name) < 200}
    assert len(names) > 4
    assert names <= shown


def test_the_csv_has_the_results_and_no_name_becomes_a_formula(tmp_path):
    (tmp_path / "a.gk").write_text('a: f32[4] = Input()\nb = Exp(a, name="=1+1")\nOutput(b, names=[\'x,"y\'])\n')
    command("compare", tmp_path / "a.gk", "--device", "numpy", "--csv", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(row["kind"], row["name"]) for row in rows[:3]] == [
        ("result", 'out/x,"y'),
        ("total", ""),
        ("launch", "'=1+1"),
    ]
    assert float(rows[1]["time_us"]) > 0


def test_closing_waits_for_a_file_that_is_being_written(newcomer, small, tmp_path):
    window = newcomer.window
    newcomer.open(small)
    window.exports.write(".gkv", False, tmp_path / "late.gkv")
    assert not window.close()
    newcomer.wait(window.isHidden)
    assert len(load_work(tmp_path / "late.gkv").trace.steps) == 2


def test_a_graph_opened_after_a_longer_one_was_compared_saves_without_its_results(user, small, tmp_path):
    user.window.runs.set_device("numpy")
    user.control("R")
    user.open(small)
    user.control("S")
    user.save_as(tmp_path / "small")
    assert user.error == ""
    assert load_work(tmp_path / "small.gkv").comparison is None


def test_the_window_never_writes_over_what_it_reads(user, small):
    user.open(small)
    exports = user.window.exports
    savers = {
        "link.png": partial(exports.save_picture, exports.picture()),
        "link.gkv": partial(exports.write, ".gkv", False),
    }
    for name, save in savers.items():
        link = small.with_name(name)
        link.hardlink_to(small)
        save(link)  # as the file dialog does, once its question about replacing is answered
        user.settle()
        assert f"{name}: this file is in use" in user.error
        assert link.read_text() == SMALL
