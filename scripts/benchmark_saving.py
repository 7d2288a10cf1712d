"""Times saving a model's trace, opening it again, and writing its report, in processor time.

.venv/bin/python scripts/benchmark_saving.py MODEL [MODEL ...]
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import gkviewer
from gkviewer.support.text import byte_size


def seconds(action: Callable[[], object]) -> str:
    start = time.process_time()
    action()
    return f"{time.process_time() - start:.1f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    models = parser.parse_args().models
    print("| Model | Steps | Save | Open | `.gkv` | Write a report | `.html` |\n" + "|---" * 7 + "|")
    for model in models:
        work = gkviewer.open(model)
        with tempfile.TemporaryDirectory() as folder:
            saved = Path(folder, "work.gkv")
            report = Path(folder, "report.html")
            cells = [
                model.name,
                f"{len(work.steps):,}",
                seconds(partial(gkviewer.save, work, saved)),
                seconds(partial(gkviewer.open, saved)),
                byte_size(saved.stat().st_size),
                seconds(partial(gkviewer.save, work, report)),
                byte_size(report.stat().st_size),
            ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
