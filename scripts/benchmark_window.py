"""Times the window: launch to first picture, and key press to drawn step.

    .venv/bin/python scripts/benchmark_window.py [PATH]

Each launch is a new process that runs the real `gkviewer` command. With no display it draws offscreen.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from typing import Any

LAUNCHES = 5
MOST_STEPS = 200
PAUSE_MS = int(os.environ.get("PAUSE_MS", "100"))
"""Between one step being drawn and the next key press."""


def watch(launched: float, arguments: list[str]) -> None:
    """Runs the command, with a watcher attached just before its event loop starts."""
    from gkviewer.cli.main import main
    from gkviewer.documents.crew import Crew

    start_workers = Crew.start_for_first_picture

    def start_and_attach(crew: Crew, path: Any) -> None:
        start_workers(crew, path)  # Qt must load after this, as it does in the product
        from gkviewer.gui.window import Window

        show = Window.show
        Window.show = lambda window: (show(window), drive(window, launched))

    Crew.start_for_first_picture = start_and_attach
    main(arguments)


def drive(window: Any, launched: float) -> None:
    from PySide6.QtCore import QEventLoop, Qt, QTimer
    from PySide6.QtTest import QTest
    from PySide6.QtWidgets import QApplication

    def wait_until(done: Any) -> None:
        while not done():
            if window.stage.banner.isVisible():
                os._exit(print(window.stage.message.text(), file=sys.stderr) or 1)
            QApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)

    def drawn() -> None:
        wait_until(lambda: window.scenes.is_current)
        QApplication.processEvents()  # paints what the step changed

    def measure() -> None:
        drawn()
        first = time.time() - launched
        wait_until(lambda: not window.document.is_tracing)
        window.activateWindow()
        QTest.qWaitForWindowActive(window)
        steps = []
        for number in range(1, min(window.document.last, MOST_STEPS) + 1):
            pause = QEventLoop()
            QTimer.singleShot(PAUSE_MS, pause.quit)
            pause.exec()
            start = time.perf_counter()
            QTest.keyClick(window, Qt.Key.Key_Right)
            drawn()
            steps.append((time.perf_counter() - start) * 1000)
            assert window.document.position == number
        print(json.dumps({"first": first, "steps": steps}))
        window.close()

    QTimer.singleShot(0, measure)


def main() -> None:
    runs = []
    for _ in range(LAUNCHES):
        with tempfile.TemporaryDirectory() as config:
            shown = {} if os.environ.get("DISPLAY") or sys.platform != "linux" else {"QT_QPA_PLATFORM": "offscreen"}
            command = [sys.executable, __file__, "--launched", str(time.time()), *sys.argv[1:]]
            environment = os.environ | shown | {"GKVIEWER_CONFIG": config}
            runs.append(json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout))
    firsts, steps = [run["first"] for run in runs], sorted(step for run in runs for step in run["steps"])
    print(f"first picture: median {statistics.median(firsts):.2f} s, worst {max(firsts):.2f} s, of {LAUNCHES} launches")
    if steps:
        figures = statistics.median(steps), steps[len(steps) * 95 // 100], steps[-1], len(steps)
        print("step drawn: median {:.0f} ms, 95th percentile {:.0f} ms, worst {:.0f} ms, of {} steps".format(*figures))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--launched"]:
        watch(float(sys.argv[2]), sys.argv[3:])
    else:
        main()
