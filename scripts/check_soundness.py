"""Runs the default passes on each model, and checks that no seed makes the verdict `different`.

    .venv/bin/python scripts/check_soundness.py [MODEL ...]

Without models it takes the real exports that the tests have. It exits with 1 on a false alarm.
"""

import argparse
import sys
from pathlib import Path

import gkviewer
from gkviewer.comparison.compare import compare_graphs
from gkviewer.comparison.verdict import Verdict
from gkviewer.runtime.config import RunConfig

_TEST_DATA = Path(__file__).parents[1] / "tests" / "data"
MODELS = sorted(path for path in _TEST_DATA.rglob("model.*") if path.suffix in (".mindir", ".onnx"))


def false_alarms(model: Path, device: str, seeds: int) -> list[int]:
    work = gkviewer.open(model)
    last = work.graph_at()
    verdicts = (
        compare_graphs(work.graph, last, RunConfig(device, seed=seed), timed=False).verdict for seed in range(seeds)
    )
    return [seed for seed, verdict in enumerate(verdicts) if verdict is Verdict.DIFFERENT]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", type=Path, default=MODELS)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    ran = 0
    alarms = 0
    for model in options.models:
        try:
            seeds = false_alarms(model, options.device, options.seeds)
        except gkviewer.GkError as error:
            print(f"cannot run: {error}", flush=True)
            continue
        ran += 1
        alarms += len(seeds)
        print(f"{model}: different on seeds {seeds}" if seeds else f"{model}: sound", flush=True)
    print(f"{alarms} false alarms, on {options.seeds} seeds for each of {ran} of the {len(options.models)} models")
    sys.exit(1 if alarms else 0)


if __name__ == "__main__":
    main()
