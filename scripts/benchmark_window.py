"""Times the window on one graph, and takes its peak memory. Linux only.

    .venv/bin/python scripts/benchmark_window.py [PATH]

Each launch is a new process that runs the real `gkviewer` command. With no display it draws offscreen.
"""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from itertools import pairwise
from typing import Any

from benchmark_memory import peaks_of_window_and_workers

LAUNCHES = int(os.environ.get("LAUNCHES", "3"))
PAUSE_MS = int(os.environ.get("PAUSE_MS", "100"))
"""Between one thing being drawn and the next key press."""
STEPS_IN_A_RUN = 12
JUMPS = 30
FRAMES = 100
GROUPS_OPENED = 12
UNITS = {"first picture": "s", "pipeline traced": "s", "peak memory": "MB"}


def watch(launched: float, arguments: list[str]) -> None:
    """Runs the command, with a watcher attached just before its event loop starts."""
    from gkviewer.cli.main import main
    from gkviewer.workers.pool import WorkerPool

    start_workers = WorkerPool.start_for_first_picture

    def start_and_attach(pool: WorkerPool, *given: Any) -> None:
        start_workers(pool, *given)  # Qt must load after this, as it does in the product
        from gkviewer.gui.window import Window

        show = Window.show
        Window.show = lambda window: (show(window), drive(window, launched))

    WorkerPool.start_for_first_picture = start_and_attach
    main(arguments)


def drive(window: Any, launched: float) -> None:
    from PySide6.QtCore import QEventLoop, QPoint, Qt, QTimer
    from PySide6.QtTest import QTest
    from PySide6.QtWidgets import QApplication

    from gkviewer.drawing.scene import Category

    document = window.document
    canvas = window.graph_view.canvas
    figures = defaultdict(list)
    beats = [time.perf_counter()]
    pulse = QTimer(window, timerType=Qt.TimerType.PreciseTimer, interval=5)
    pulse.timeout.connect(lambda: beats.append(time.perf_counter()))

    def wait_until(done: Callable[[], object]) -> None:
        while not done():
            if window.graph_view.banner.isVisible():
                os._exit(print(window.graph_view.message.text(), file=sys.stderr) or 1)
            QApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)

    def drawn() -> None:
        wait_until(lambda: window.scenes.is_current and not window.models.search.is_running)
        QApplication.processEvents()  # paints what has changed

    def timed(name: str, action: Callable[..., object], *arguments: Any, pause_ms: int = PAUSE_MS) -> None:
        pause = QEventLoop()
        QTimer.singleShot(pause_ms, pause.quit)
        pause.exec()
        start = time.perf_counter()
        action(*arguments)
        drawn()
        figures[name].append((time.perf_counter() - start) * 1000)
        if name == "next step":
            wait_until(lambda: not window.passes.following.isActive())
            QApplication.processEvents()
            figures["and its tree row"].append((time.perf_counter() - start) * 1000)

    def step_through_passes() -> None:
        """A run of steps from the start of each pass, and one from its middle."""
        for record in (record for record in document.trace.passes if record.steps):
            for start in {record.steps.start, record.steps.start + len(record.steps) // 2}:
                timed("jump", document.go_to, start - 1)
                for number in range(start, min(start + STEPS_IN_A_RUN, document.last + 1)):
                    timed("next step", QTest.keyClick, window, Qt.Key.Key_Right)
                    assert document.position == number

    def pan_over_open_groups() -> None:
        timed("jump", document.go_to, 0)
        for _ in range(GROUPS_OPENED):
            if closed := [box.key for box, _ in canvas.scene_painter.boxes if box.category is Category.GROUP]:
                timed("group opened", window.navigator.toggle, closed[len(closed) // 2])
        for frame in (canvas.update, canvas.fit):
            frame()
            QTest.mousePress(canvas, Qt.MouseButton.LeftButton, pos=QPoint(200, 200))
            for number in range(FRAMES):
                to = QPoint(210 + abs(number % 40 - 20) * 6, 210 + abs(number % 30 - 15) * 8)
                timed("frame while panning", QTest.mouseMove, canvas, to, pause_ms=8)
            QTest.mouseRelease(canvas, Qt.MouseButton.LeftButton)

    def measure() -> None:
        drawn()
        figures["first picture"].append(time.time() - launched)
        wait_until(lambda: not document.is_tracing)
        figures["pipeline traced"].append(time.time() - launched)
        window.activateWindow()
        QTest.qWaitForWindowActive(window)
        step_through_passes()
        for number in [*random.Random(0).choices(range(document.last + 1), k=JUMPS), document.last]:
            timed("jump", document.go_to, number)
        pan_over_open_groups()
        timed("find", window.finder.setText, "op:Mul dtype:f32")
        figures["longest freeze"].append(1000 * max(b - a for a, b in pairwise(beats)))
        figures["peak memory"].append(sum(peaks_of_window_and_workers()))
        print(json.dumps(figures))
        window.close()

    pulse.start()
    document.asked.connect(lambda: QTimer.singleShot(0, measure), Qt.ConnectionType.SingleShotConnection)


def main() -> None:
    figures = defaultdict(list)
    for _ in range(LAUNCHES):
        with tempfile.TemporaryDirectory() as config:
            shown = {} if os.environ.get("DISPLAY") else {"QT_QPA_PLATFORM": "offscreen"}
            command = [sys.executable, __file__, "--launched", str(time.time()), *sys.argv[1:]]
            environment = os.environ | shown | {"GKVIEWER_CONFIG": config}
            printed = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout
        for name, samples in json.loads(printed).items():
            figures[name] += samples
    print(f"{'':26}{'median':>9}{'95%':>9}{'worst':>9}{'samples':>9}")
    for name, samples in figures.items():
        row = statistics.median(samples), sorted(samples)[len(samples) * 95 // 100], max(samples), len(samples)
        print("{:26}{:9.1f}{:9.1f}{:9.1f}{:9}".format(f"{name}, {UNITS.get(name, 'ms')}", *row))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--launched"]:
        watch(float(sys.argv[2]), sys.argv[3:])
    else:
        main()
