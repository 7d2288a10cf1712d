"""Drives the window with seeded random actions, and stops at an exception, a hang, a stale picture or growing memory.

    .venv/bin/python scripts/stress_window.py [ACTIONS] [SEED] [PATH ...]

With no display it draws offscreen. Linux only, since it reads its memory from /proc.
"""

import faulthandler
import os
import random
import re
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from PySide6.QtCore import QEvent, QEventLoop, QPoint, Qt, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QDialog, QFileDialog

from gkviewer.gui.application import application
from gkviewer.gui.model.preferences import Preferences
from gkviewer.gui.window import Window
from gkviewer.workers.pool import WorkerPool
from gkviewer.workspace.examples import EXAMPLES, MISCOMPILES
from gkviewer.workspace.open import FilePair

PATIENCE_S = 120
MOST_GROWTH_MB = 80
"""From the end of the first third of the run, when the caches are full, to its end."""
DATA = Path(__file__).parents[1] / "tests" / "data"
BLOCKING = {"open", "open-folder", "diff", "rules", "quit", "about"}
"""Their dialogs wait for an answer. What they lead to is done directly."""
RULES = "from gkviewer import Var, ops, rule\nx = Var('x')\n@rule(ops.Sqrt(x))\ndef mine(x):\n    return {}\n"


class Monkey:
    """Works one window at random, and checks after each burst that it has come to rest in a sound state."""

    def __init__(self, folder: Path, seed: int, paths: list[Path]) -> None:
        self.random = random.Random(seed)
        self.folder = folder
        light = [each.path for each in (*EXAMPLES, *MISCOMPILES[::6]) if "16m" not in each.file]
        self.paths = paths or [
            *light,
            *DATA.glob("diff/*"),
            *DATA.glob("mindspore_dumps/*"),
            *DATA.glob("traps/*/*.onnx"),
        ]
        self.window = self.new_window()

    def new_window(self) -> Window:
        window = Window(WorkerPool(), Preferences(self.folder / "config"))
        window.show()
        window.activateWindow()
        window.document.failed.connect(self.heard)
        window.open(self.random.choice(self.paths))
        return window

    def heard(self, message: str) -> None:
        if "internal error" in message or "worker process" in message:
            raise AssertionError(message)

    def command(self) -> str:
        commands = self.window.commands
        ids = [id for id in commands.commands if id not in BLOCKING and not id.startswith("example")]
        commands[id := self.random.choice(ids)].trigger()
        if (dialog := self.window.exports.dialog) and dialog.isVisible():
            for choice in (dialog.extent, dialog.mode, dialog.format):
                choice.setCurrentIndex(self.random.randrange(choice.count()))
            dialog.steps.setText("0-1" if dialog.format.currentData() == ".gif" else "")
            dialog.export.click()
        for dialog in (each for each in self.window.findChildren(QDialog) if each.isVisible()):
            if isinstance(dialog, QFileDialog):
                dialog.fileSelected.emit(str(self.folder / f"out{self.random.randrange(2)}.{dialog.defaultSuffix()}"))
            dialog.close()
        return id

    def step(self) -> None:
        self.window.commands[self.random.choice(["next", "next", "previous", "next-pass"])].trigger()

    def click(self) -> None:
        window = self.window
        widget = self.random.choice([window.graph_view.canvas] * 4 + [window.passes.viewport(), window.timeline])
        at = QPoint(self.random.randrange(widget.width()), self.random.randrange(max(widget.height(), 1)))
        if widget is window.graph_view.canvas and widget.scene_painter and widget.scene_painter.boxes:
            at = widget.position_of(self.random.choice(widget.scene_painter.boxes)[0].key).toPoint()
        QTest.mouseClick(widget, Qt.MouseButton.LeftButton, pos=at)

    def open(self) -> None:
        paths = [*self.paths, *self.folder.glob("out*.gk*"), self.folder / "missing.onnx"]
        first, second = self.random.sample(paths, 2)
        self.window.open(FilePair(first, second) if self.random.random() < 0.25 else first)

    def write_rules(self) -> None:
        (self.folder / "rules.py").write_text(RULES.format(self.random.choice(["ops.Abs(x)", "1 / 0", "(", "x"])))
        self.window.models.rule_files.add(self.folder / "rules.py")

    def switch_tab(self) -> None:
        self.window.inspector.setCurrentIndex(self.random.randrange(3))

    def reopen(self) -> None:
        self.close()
        self.window = self.new_window()

    def close(self) -> None:
        if not self.window.close():  # it waits for a file to be written, unless it is told again
            self.window.close()
        self.window.deleteLater()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)

    def settle(self) -> None:
        window = self.window
        deadline = time.monotonic() + PATIENCE_S
        window.models.player.pause()
        pause(20)
        while window.models.search.is_running or any(runner.status for runner in window.runners):
            assert time.monotonic() < deadline, f"it hangs at {[runner.status for runner in window.runners]}"
            pause(5)
        pause(5)
        scenes = window.scenes
        canvas = window.graph_view.canvas
        if scenes.is_current:
            assert scenes.subject is window.document.subject and canvas.scene_painter.scene is scenes.scene, (
                "a stale picture"
            )
        else:
            pause(400)  # after Cancel, the old picture is taken down
            assert scenes.is_current or canvas.scene_painter is None, "an outdated picture stays up"


def pause(milliseconds: int) -> None:
    loop = QEventLoop()
    QTimer.singleShot(milliseconds, loop.quit)
    loop.exec()


def resident_mb() -> float:
    return int(re.findall(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def main(actions: int = 3000, seed: int = 0, paths: list[Path] | None = None) -> None:
    def stop(*failure: object) -> None:
        sys.__excepthook__(*failure)
        print(f"after {len(log):,} actions, the last of them: {log[-25:]}")
        os._exit(1)

    application(offscreen=not os.environ.get("DISPLAY"))
    sys.excepthook = stop
    log = []
    memory = []
    with tempfile.TemporaryDirectory() as folder:
        monkey = Monkey(Path(folder), seed, paths or [])
        weights = {"command": 50, "step": 20, "click": 20, "switch_tab": 4, "open": 4, "write_rules": 1, "reopen": 0.3}
        for name in monkey.random.choices(list(weights), list(weights.values()), k=actions):
            faulthandler.dump_traceback_later(2 * PATIENCE_S, exit=True)
            log.append(name)
            log[-1] = getattr(monkey, name)() or name
            monkey.settle() if monkey.random.random() < 0.12 else pause(monkey.random.choice([0, 0, 5, 40]))
            memory.append(resident_mb())
        monkey.settle()
        monkey.close()
    third = actions // 3
    early = min(memory[third : third + third // 2])
    late = min(memory[-third // 2 :])
    print(f"{actions:,} actions of {len(Counter(log))} kinds; memory went from {early:.0f} to {late:.0f} MB")
    assert late - early < MOST_GROWTH_MB, "its memory grows"


if __name__ == "__main__":
    main(*map(int, sys.argv[1:3]), paths=list(map(Path, sys.argv[3:])))
