"""The memory that it takes to draw a model with 2 GB of external weights. Linux only.

    .venv/bin/python scripts/benchmark_memory.py

It writes the model to a temporary folder, so it needs that much free disk.
"""

import os
import sys
import tempfile
from pathlib import Path

LAYERS = 128
WIDTH = 2048


def write_model(folder: Path) -> None:
    """Each weight is transposed, as some exporters leave it, which tempts constant folding to read it."""
    import numpy as np
    from onnx import TensorProto, helper, save

    weights = []
    nodes = []
    previous = "x"
    block = np.random.default_rng(0).standard_normal((WIDTH, WIDTH), np.float32).tobytes()
    with (folder / "weights.data").open("wb") as data:
        for layer in range(LAYERS):
            weight = TensorProto(name=f"w{layer}", dims=[WIDTH, WIDTH], data_type=TensorProto.FLOAT)
            weight.data_location = TensorProto.EXTERNAL
            for key, value in {"location": "weights.data", "offset": data.tell(), "length": len(block)}.items():
                weight.external_data.add(key=key, value=str(value))
            data.write(block)
            weights.append(weight)
            nodes.append(helper.make_node("Transpose", [weight.name], [f"t{layer}"]))
            nodes.append(helper.make_node("MatMul", [previous, f"t{layer}"], [f"p{layer}"]))
            nodes.append(helper.make_node("Relu", [f"p{layer}"], [previous := f"y{layer}"]))
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [4, WIDTH])] for name in ("x", previous)]
    save(helper.make_model(helper.make_graph(nodes, "large", *ends, weights)), folder / "model.onnx")


def peak_megabytes(process: int) -> float:
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) * 1024 / 1e6


def peaks_of_window_and_workers() -> list[float]:
    statuses = {int(path.parent.name): path.read_text() for path in Path("/proc").glob("[0-9]*/status")}
    workers = [process for process, status in statuses.items() if f"PPid:\t{os.getpid()}\n" in status]
    return list(map(peak_megabytes, (os.getpid(), *workers)))


def open_in_window(folder: Path) -> None:
    from PySide6.QtCore import QEventLoop

    from gkviewer.gui.application import application
    from gkviewer.gui.model.preferences import Preferences
    from gkviewer.gui.window import Window
    from gkviewer.workers.pool import WorkerPool

    app = application(offscreen=not os.environ.get("DISPLAY"))
    window = Window(WorkerPool(), Preferences(folder))
    window.show()
    window.open(folder / "model.onnx")
    for _ in ("as loaded", "the last step"):
        while not (window.document.is_complete and window.scenes.is_current):
            if window.graph_view.banner.isVisible():
                sys.exit(window.graph_view.message.text())
            app.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)
        window.repaint()
        window.document.go_to(window.document.last)
    own, *workers = peaks_of_window_and_workers()
    theirs = sum(workers)
    print(f"peak memory: {own + theirs:.0f} MB in all; window {own:.0f} MB, {len(workers)} workers {theirs:.0f} MB")
    window.close()


if __name__ == "__main__":
    if len(sys.argv) > 1:
        write_model(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as name:
            os.spawnv(os.P_WAIT, sys.executable, [sys.executable, __file__, name])  # so that writing is not counted
            print(f"weights: {(Path(name) / 'weights.data').stat().st_size / 1e9:.2f} GB")
            open_in_window(Path(name))
