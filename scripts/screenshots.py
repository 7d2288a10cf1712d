"""Makes the pictures in docs/images from the real window. Run it with .venv/bin/python."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from PySide6.QtCore import QPoint
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QMenu

import gkviewer
from gkviewer.drawing.diagram.view import View
from gkviewer.drawing.diagram.view_state import ViewState
from gkviewer.drawing.hierarchy.index import TraceIndex
from gkviewer.gui.headless.animation import save_series
from gkviewer.gui.headless.screenshot import save_window, window_screenshots
from gkviewer.passes.pipeline import choose_passes, run_pipeline
from gkviewer.remote.ssh import CONFIG_VARIABLE
from gkviewer.trace.trace import Options, Trace
from gkviewer.workspace.examples import EXAMPLES, resource

IMAGES = Path(__file__).resolve().parents[1] / "docs" / "images"


def main() -> None:
    IMAGES.mkdir(exist_ok=True)
    trace = gkviewer.optimize(gkviewer.load(EXAMPLES[0].path))
    firsts = {step.rule.name: step.number for step in reversed(trace.steps)}
    tour = [firsts["adam-weight-decay"], firsts["expand-operator"] + 3, firsts["fuse-neighbours"], len(trace.steps)]
    print(save_series(trace, tour, ViewState(0, View()), IMAGES / "steps.gif", of_window=True))
    fusions = [step for step in trace.steps if step.rule.name == "fuse-neighbours"]
    shot = ViewState(fusions[0].number, View(), "side-by-side", "dark")
    print(save_window(trace, shot, IMAGES / "compare.png", gkviewer.compare(trace)))
    declined = gkviewer.optimize(gkviewer.load(resource("examples/adam_fp16.mindir")))
    (decline,) = declined.record_of("adam-fusion").declines
    print(save_window(declined, ViewState(decline.step, View()), IMAGES / "why.png", decline=decline))
    large = gkviewer.optimize(gkviewer.load(resource("examples/transformer_train.mindir")))
    print(save_window(large, ViewState(0, View(), query="op:MatMul"), IMAGES / "large.png"))
    print(save_window(trace, ViewState(len(trace.steps), View(whole=True)), IMAGES / "flow.png", actions=["fit"]))
    draw_node_page()
    draw_hosts(trace)
    draw_walkthroughs()


def draw_node_page() -> None:
    trace = gkviewer.optimize(gkviewer.load(resource("examples/gpt2_dynamic.onnx")))
    norm = next(node.id for node in trace.graph if node.shown_op == "LayerNormalization")
    around = View(opened=TraceIndex(trace.graph).group_tree.paths[norm], around=norm)
    with window_screenshots(trace) as screenshots:
        screenshots.picture(ViewState(0, around, selected=norm))
        canvas = screenshots.window.graph_view.canvas
        canvas.zoom(1 / canvas.camera.scale)
        canvas.look_at(canvas.scene_painter.places[norm].center())
        screenshots.window.grab().save(str(IMAGES / "node.png"))


def draw_hosts(trace: Trace) -> None:
    """The window's top right corner, with the device menu open at a host."""
    with TemporaryDirectory() as folder, window_screenshots(trace) as screenshots:
        (config := Path(folder) / "config").write_text("Host lab cluster-07\n")
        os.environ[CONFIG_VARIABLE] = str(config)
        window = screenshots.window
        window.runs.choose_device("gpu", "lab")
        screenshots.picture(ViewState(1, View()))
        menu = window.device_button.menu()
        menu.aboutToShow.emit()
        devices = menu.findChild(QMenu)
        menu.resize(menu.sizeHint())
        devices.resize(devices.sizeHint())
        menu.setActiveAction(devices.menuAction())
        corner = window.device_button.mapTo(window, window.device_button.rect().bottomLeft())
        corner.setX(min(corner.x(), window.width() - menu.width()))
        beside = corner + QPoint(-devices.width(), menu.actionGeometry(devices.menuAction()).top())
        image = window.grab()
        with QPainter(image) as painter:
            painter.drawPixmap(corner, menu.grab())
            painter.drawPixmap(beside, devices.grab())
        scale = int(image.devicePixelRatio())
        image.copy(image.width() - 760 * scale, 0, 760 * scale, 375 * scale).save(str(IMAGES / "hosts.png"))


def with_rules_of(page: str, example: str, without: tuple[str, ...] = ()) -> Trace:
    text = (IMAGES.parent / "walkthroughs" / page).read_text(encoding="utf-8")
    block = text.partition("```python\n")[2].partition("```")[0]
    with TemporaryDirectory() as folder:
        (path := Path(folder) / block.splitlines()[0].removeprefix("# ")).write_text(block, encoding="utf-8")
        return run_pipeline(gkviewer.load(resource(example)), Options(choose_passes(removed=without), rules=(path,)))


def draw_walkthroughs() -> None:
    trace = gkviewer.optimize(gkviewer.load(resource("examples/adam_eps_under_root.gk")))
    (miss,) = trace.record_of("adam-fusion").near_misses
    print(save_window(trace, ViewState(miss.step, View()), IMAGES / "not-fused.png", decline=miss))
    trace = with_rules_of("numbers-changed.md", "examples/tiny_mlp_train_adam.mindir", ("adam-fusion",))
    actions = "compare", "results", "bisect", "check", "tint-error"
    print(save_window(trace, ViewState(0, View(), theme="dark"), IMAGES / "numbers-changed.png", actions=actions))
    trace = with_rules_of("write-a-rule.md", "examples/adam_eps_under_root.gk")
    print(save_window(trace, ViewState(trace.step_number("user-rules"), View()), IMAGES / "write-a-rule.png"))
    trace = gkviewer.open(resource("examples/fourth_power_norm.onnxtxt"), optimizer="onnxruntime:all").trace
    print(save_window(trace, ViewState(0, View()), IMAGES / "onnxruntime.png", actions=("bisect",)))
    pair = gkviewer.open(resource("examples/gated_blocks.onnx"), resource("examples/gated_blocks_fp16.onnx"))
    print(save_window(pair.trace, ViewState(0, View()), IMAGES / "fp16-nan.png", actions=["measure-layers"]))
    trace = gkviewer.optimize(gkviewer.load(resource("examples/convnet_train_adamw.pt2")))
    print(save_window(trace, ViewState(1, View()), IMAGES / "pytorch.png"))


if __name__ == "__main__":
    main()
