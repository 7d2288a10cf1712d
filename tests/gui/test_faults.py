import os
import shutil
from pathlib import Path

from gkviewer.drawing.scene import Role, Side
from gkviewer.trace.trace import Options
from gkviewer.workspace.open import FilePair

DATA = Path(__file__).parents[1] / "data"
GRAPH = "a: f32[64] = Input()\nb = Neg(a)\nc = Tanh(b)\nOutput(Exp(c))\n"


def rules_text(body):
    head = "from gkviewer import Var, ops, rule\nx = Var('x')\n"
    return f"{head}@rule(ops.Tanh(x))\ndef mine(x):\n    return {body}\n"


def culprits(user):
    return [box.after.title for box, _ in user.window.graph_view.canvas.scene_painter.boxes if box.role is Role.CULPRIT]


def test_bisect_shows_where_two_graphs_part_and_saves_a_reproducer(newcomer, tmp_path):
    user, window = newcomer, newcomer.window
    window.runs.set_device("numpy")
    first = DATA / "onnx" / "resnet_block_training" / "model.onnx"
    window.open(FilePair(first, DATA / "diff" / "resnet_block_by_onnxscript.onnx"))
    user.settle()
    user.control("R")
    assert "different" in window.results.verdict.text()
    user.click(window.results.bisect)
    assert window.notices.finding.text().startswith("Step 1 is the first that differs")
    assert (culprits(user), user.titles(Side.BEFORE)[0]) == (["Conv"], "BatchNormalization")
    user.press("V")
    assert "different" in user.inspected
    assert "Time after" in user.inspected
    user.click(window.notices.save_reproducer)
    user.save_as(tmp_path / "fault")
    assert {path.name for path in tmp_path.glob("fault*")} == {"fault.gk", "fault-after.gk", "fault.npz"}
    assert "gkviewer compare" in window.notices.evidence.text()


def test_saving_a_rule_traces_again_in_place_and_its_errors_can_be_seen(newcomer, tmp_path):
    user, window, rules = newcomer, newcomer.window, tmp_path / "mine.py"
    window.runs.set_device("numpy")

    def save(text):
        (tmp_path / "draft").write_text(text)
        with user.qtbot.waitSignal(window.document.asked, timeout=10_000):
            os.replace(tmp_path / "draft", rules)
        user.settle()

    (tmp_path / "small.gk").write_text(GRAPH)
    rules.write_text(rules_text("ops.Abs(x)"))
    window.open(tmp_path / "small.gk", Options(rules=(rules,)))
    user.settle()
    user.press("Right")
    assert user.titles(Side.AFTER) == ["Abs"]
    save("def (")
    assert "mine.py, line 1: SyntaxError" in user.error
    assert user.titles(Side.AFTER) == ["Abs"]
    save(rules_text("1 / 0"))
    assert (user.error, user.caption) == ("", "user-rules: c")
    assert "mine.py, line 5: ZeroDivisionError" in user.inspected
    save(rules_text("ops.Sigmoid(x)"))
    assert user.titles(Side.AFTER) == ["Sigmoid"]

    user.control("R")
    kernels = window.runs.comparison.after.listings
    user.press("D")
    user.wait(lambda: window.graph_view.canvas.heatmap)
    heats = {
        window.document.graph[id].op: heat
        for id, heat in window.graph_view.canvas.heatmap.heats.items()
        if isinstance(id, int)
    }
    assert heats["Neg"].level == 0 < 0.9 < heats["Sigmoid"].level
    user.click_box("Sigmoid")
    assert "64 values" in user.inspected
    assert "of the largest value" in user.inspected
    assert window.runs.comparison.after.listings is kernels

    window.commands["no-rules"].trigger()
    user.settle()
    assert "user-rules" not in window.passes.pass_rows


def test_a_folder_of_dumps_is_stepped_through_despite_a_damaged_one(newcomer, tmp_path):
    user, folder = newcomer, shutil.copytree(DATA / "diff" / "arith_dump", tmp_path / "dumps é")
    good = sorted(folder.glob("*.ir"))[0]
    (folder / "99_broken_9999.ir").write_bytes(good.read_bytes()[:-400].rpartition(b"Return")[0])
    user.open(folder)
    steps = user.window.document.trace.steps
    user.window.document.go_to(next(step.number for step in steps if step.subject.startswith("Add(a")) - 1)
    user.press("Right")
    assert user.titles(Side.BEFORE) == ["Add"]
    user.press("End", "W")
    user.click_box("Tanh")
    assert ".py:" in user.inspected
    assert user.window.passes.pass_rows["broken"].text(1) == "failed"
