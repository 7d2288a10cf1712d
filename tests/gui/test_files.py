import shutil
from pathlib import Path
from xml.etree import ElementTree

from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QImage
from PySide6.QtWidgets import QApplication

from gkviewer.workspace.examples import EXAMPLES

ODD_NAME = '<b>bold</b> & "q" \\ é'


def export(user, path):
    user.control("E")
    user.save_as(path)


def svg_texts(path):
    return [element.text for element in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


def colours_in(image):
    small = image.scaledToWidth(100)
    return {small.pixelColor(x, y).name() for x in range(small.width()) for y in range(small.height())}


def test_export_writes_the_step_as_png_svg_and_pdf_and_to_the_clipboard(user, tmp_path):
    user.press("Right")
    for name in ("step", "step.svg", "step.PDF"):
        export(user, tmp_path / name)
    tints = {user.window.models.themes.theme[name].name() for name in ("added_tint", "removed_tint")}
    assert tints <= colours_in(QImage(str(tmp_path / "step.png")))
    assert {"adam-fusion: 0.weight", "FusedAdamWeightDecay", "Sqrt"} <= set(svg_texts(tmp_path / "step.svg"))
    assert (tmp_path / "step.PDF").read_bytes().startswith(b"%PDF")
    user.press("C", modifier=Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.ShiftModifier)
    assert QApplication.clipboard().image().size() == QImage(str(tmp_path / "step.png")).size()
    export(user, tmp_path / "step.bmp")
    assert "must end in .png, .svg, .pdf" in user.error


def test_a_bad_file_gets_one_message_and_the_open_one_stays(user, tmp_path):
    model = EXAMPLES[0].path.read_bytes()
    files = {
        "missing.mindir": (None, "there is no such file"),
        "empty.mindir": (b"", "the file is empty"),
        "cut.mindir": (model[: len(model) // 2], "cut short"),
        "picture.mindir": (b"\x89PNG\r\n\x1a\n" + bytes(100), "not a MindIR file"),
        "notes.txt": (b"hello", "not a graph format"),
    }
    user.press("Right")
    for name, (content, cause) in files.items():
        if content is not None:
            (tmp_path / name).write_bytes(content)
        user.open(tmp_path / name)
        assert name in user.error
        assert cause in user.error
        assert user.caption == "adam-fusion: 0.weight"
    user.press("Right")
    assert user.caption == "adam-fusion: 0.bias"
    assert not set(user.window.models.preferences.recent) & {tmp_path / name for name in files}


def test_a_dropped_file_opens_and_is_then_a_recent_one(newcomer, tmp_path):
    path = Path(shutil.copy(EXAMPLES[1].path, tmp_path / "mon modèle & co.GK"))
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(path)])
    for event in (QDragEnterEvent, QDropEvent):
        plain = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
        QApplication.sendEvent(newcomer.window, event(QPointF(400, 300), Qt.DropAction.CopyAction, data, *plain))
    newcomer.settle()
    assert newcomer.window.windowTitle().startswith("mon modèle & co.GK")
    newcomer.open("arith")
    menu = newcomer.window.commands.menus["Open recent"]
    menu.aboutToShow.emit()
    menu.actions()[1].trigger()
    newcomer.settle()
    assert newcomer.window.document.graph.path == path


def test_reload_reads_the_file_again_and_names_stay_text(newcomer, tmp_path):
    path = tmp_path / "odd.gk"
    path.write_text("x: f32[3] = Input()\ny = Exp(x)\nOutput(y)\n")
    newcomer.open(path)
    path.write_text(f"x: f32[3] = Input(name={ODD_NAME!r})\ny = Tanh(x)\nOutput(y)\n", encoding="utf-8")
    newcomer.press("F5")
    assert newcomer.titles() == ["Input", "Tanh", "Output"]
    newcomer.click_box("Input")
    assert ODD_NAME in newcomer.inspected
    export(newcomer, tmp_path / "odd.svg")
    assert ODD_NAME in svg_texts(tmp_path / "odd.svg")


def test_a_dropped_pytorch_program_opens(newcomer):
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(next(each.path for each in EXAMPLES if each.path.suffix == ".pt2"))])
    plain = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
    for event in (QDragEnterEvent, QDropEvent):
        QApplication.sendEvent(newcomer.window, event(QPointF(400, 300), Qt.DropAction.CopyAction, data, *plain))
    newcomer.settle()
    assert (newcomer.window.document.graph.path.suffix, newcomer.error) == (".pt2", "")
