"""Makes the pictures in docs/images from the real window. Run it with .venv/bin/python."""

from pathlib import Path

import gkviewer
from gkviewer.documents.examples import EXAMPLES, resource
from gkviewer.drawing.view import View
from gkviewer.gui.shot import Shot, save_window

IMAGES = Path(__file__).resolve().parents[1] / "docs" / "images"


def main() -> None:
    IMAGES.mkdir(exist_ok=True)
    trace = gkviewer.optimize(gkviewer.load(EXAMPLES[0].path))
    print(save_window(trace, Shot(1, View()), IMAGES / "window.png"))
    fusions = [step for step in trace.steps if step.rule.name == "fuse-neighbours"]
    shot = Shot(fusions[0].number, View(), "side-by-side", "dark")
    print(save_window(trace, shot, IMAGES / "compare.png", gkviewer.compare(trace)))
    declined = gkviewer.optimize(gkviewer.load(resource("examples/adam_fp16.mindir")))
    (decline,) = declined.record_of("adam-fusion").declines
    print(save_window(declined, Shot(decline.step, View()), IMAGES / "why.png", decline=decline))
    large = gkviewer.optimize(gkviewer.load(resource("examples/transformer_train.mindir")))
    print(save_window(large, Shot(0, View(), query="op:MatMul"), IMAGES / "large.png"))


if __name__ == "__main__":
    main()
