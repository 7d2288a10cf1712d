"""Compares graphs with themselves, and counts how often the timer wrongly reports a difference.

.venv/bin/python scripts/benchmark_timing.py [DEVICE]
"""

import sys

import gkviewer
from gkviewer.backends.registry import open_device
from gkviewer.runtime.backend import silently
from gkviewer.runtime.inputs.feeds import prepare_feeds
from gkviewer.runtime.run import build
from gkviewer.runtime.timing import time_both
from gkviewer.workspace.examples import resource

TRIALS = 20
GRAPHS = ("adam_fp16.mindir", "mlp_train_adam.mindir", "two_normalisations.gk", "odd_matmul_fp16.gk", "adam_16m.gk")


def main() -> None:
    device = open_device(*sys.argv[1:2])
    print(f"{device.name}: {device.hardware}")
    for name in GRAPHS:
        graph = gkviewer.optimize(gkviewer.load(resource(f"examples/{name}"))).graph_at()
        feeds = prepare_feeds(graph)
        alike = 0
        for _ in range(TRIALS):  # each on two new builds, as a comparison has
            first, second = time_both(*(build(graph, feeds, device).executable for _ in range(2)), silently)
            alike += not first.differs_from(second)
        print(f"{name}, {first.median_us:,.2f} µs: no measurable difference in {alike} of {TRIALS}", flush=True)


if __name__ == "__main__":
    main()
