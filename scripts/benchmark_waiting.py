"""Times three waits: for the window's first picture, for a picture of step 0, and for an HTML report.

    .venv/bin/python scripts/benchmark_waiting.py [--beside CHECKOUT] [--only window|shot|report] [PATH ...]

Each run is a new process of the real command. With `--beside`, another checkout takes turns with this one, so that a
busy machine slows both, and the ratio is the median of the turns' own ratios.
Both are copied and compiled first, as an install would. With no display it draws offscreen.
"""

import argparse
import compileall
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
WAITS = ("window", "shot", "report")


def launch_until_first_picture(path: str) -> None:
    """Runs the command in this process, prints the time at which the graph has been painted, and closes the window."""

    def stop(window: Any) -> None:
        window.repaint()
        print(time.time(), flush=True)
        window.close()

    @contextmanager
    def watching() -> Iterator[None]:
        yield  # the command imports the window here, in its own order
        from PySide6.QtCore import Qt

        from gkviewer.gui.window import Window

        show = Window.show
        once = Qt.ConnectionType.SingleShotConnection
        Window.show = lambda window: (window.scenes.ready.connect(lambda: stop(window), once), show(window))

    has_own_start = find_spec("gkviewer.cli.start")  # version 0.1 opens the window among its commands
    import_module("gkviewer.cli.failures" if has_own_start else "gkviewer.cli.commands").needing_qt = watching
    sys.argv[1:] = [path]
    import_module("gkviewer.__main__")


def installed(checkout: Path, folder: Path) -> Path:
    shutil.copytree(checkout / "gkviewer", folder / "gkviewer")
    shutil.copytree(checkout / "resources", folder / "gkviewer" / "resources")
    compileall.compile_dir(folder, quiet=1)
    return folder


def seconds(wait: str, path: Path, packages: Path) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        arguments = {
            "window": [__file__, "--launched", str(path)],
            "shot": ["-m", "gkviewer", "shot", str(path), "--step", "0", "-o", f"{scratch}/step.png"],
            "report": ["-m", "gkviewer", "export", str(path), "-o", f"{scratch}/report.html"],
        }[wait]
        environment = os.environ | {"PYTHONPATH": str(packages), "GKVIEWER_CONFIG": scratch}
        if not os.environ.get("DISPLAY"):
            environment["QT_QPA_PLATFORM"] = "offscreen"
        start = time.time()
        ran = subprocess.run([sys.executable, "-P", *arguments], env=environment, capture_output=True, check=False)
        if ran.returncode:
            sys.exit(ran.stderr.decode(errors="replace"))
        return (float(ran.stdout) if wait == "window" else time.time()) - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="*", type=Path, default=[ROOT / "resources/examples/mlp_train_adam.mindir"])
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT")
    parser.add_argument("--only", choices=WAITS)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    checkouts = {"this": ROOT} | ({"beside": options.beside} if options.beside else {})
    with tempfile.TemporaryDirectory() as folder:
        packages = {name: installed(checkout, Path(folder, name)) for name, checkout in checkouts.items()}
        for path in options.paths:
            for wait in [options.only] if options.only else WAITS:
                rounds = [[seconds(wait, path, each) for each in packages.values()] for _ in range(options.runs)]
                figures = [
                    f"{name} {statistics.median(times):.2f} s ({min(times):.2f} to {max(times):.2f})"
                    for name, times in zip(packages, zip(*rounds, strict=True), strict=True)
                ]
                if options.beside:
                    figures.append(f"ratio {statistics.median(this / beside for this, beside in rounds):.2f}")
                print(f"{path.parent.name}/{path.name}, {wait}: {'; '.join(figures)}", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--launched"]:
        launch_until_first_picture(sys.argv[2])
    else:
        main()
